"""A layer written as its framework's code has it computes what it does there, and is refused where that is."""

import keras
import numpy as np
import pytest
import torch

import convspec
from tests.support.generated_networks import load

pytestmark = pytest.mark.frameworks

PADS = [f"{kind}Pad{{}}d" for kind in ("Zero", "Reflection", "Replication", "Circular")]


def assert_same(framework, shape, layer, theirs):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    spec = {"framework": framework, "input": list(shape), "layers": [layer]}
    try:
        wanted = theirs(x)
    except (RuntimeError, ValueError):
        with pytest.raises(convspec.NetworkError, match="left, right"):
            load(spec)
        return
    (found,) = convspec.run(load(spec), x).values()
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("name", PADS)
@pytest.mark.parametrize(("rank", "count"), [(1, 2), (2, 2), (2, 3), (2, 4), (3, 3), (3, 4), (3, 6)])
def test_pytorchs_pads(name, rank, count):
    name, sides = name.format(rank), [1, 2, 3, 0, 2, 1][:count]
    layer = {"type": f"nn.{name}", "padding": sides}
    assert_same(
        "pytorch", (1, 2, 4, 5, 6)[: rank + 2], layer, lambda x: getattr(torch.nn, name)(sides)(torch.tensor(x))
    )


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("ZeroPadding1D", (1, 5, 2), {"padding": [1, 2]}),
        ("ZeroPadding2D", (1, 5, 4, 2), {"padding": [1, 2], "data_format": "channels_last"}),
        ("Cropping1D", (1, 5, 2), {"cropping": [1, 2]}),
        ("Permute", (1, 5, 4, 2), {"dims": [2, 1, 3]}),
        ("MaxPool2D", (1, 5, 4, 2), {}),
    ],
)
def test_kerass_layers(name, shape, options):
    assert_same("keras", shape, {"type": name, **options}, getattr(keras.layers, name)(**options))
