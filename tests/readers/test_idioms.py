"""What the readers share to turn a framework's call into layers."""

import json

import numpy as np
import pytest

import convspec
from convspec.layers.dialects import PYTORCH
from convspec.readers.importing.idioms import padding


@pytest.mark.parametrize(
    ("mode", "amounts", "as_pytorch"),
    [("reflect", (2, -3), [3, 2, 1]), ("replicate", (-4, 2), [4, 4]), ("zeros", (2, -4), [0, 0])],
)
def test_a_border_is_added_before_the_other_side_is_cropped(mode, amounts, as_pytorch):
    chain = padding([(0, 0), (0, 0), amounts], PYTORCH, mode, 0)
    layers = [{"type": spec.type} | {k: v for k, v in spec.options.items() if v is not None} for spec in chain]
    network = convspec.loads(json.dumps({"convspec": 1, "framework": "pytorch", "input": [1, 1, 4], "layers": layers}))
    (output,) = convspec.run(network, {"input": np.array([[[1, 2, 3, 4]]], "float32")}).values()
    assert output.ravel().tolist() == as_pytorch
