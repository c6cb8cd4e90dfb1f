"""What the writers make of operators with no values, and of empty tensors."""

import pytest

from convspec import NetworkError
from convspec.writers import keras, pytorch, spec
from tests.support.built_networks import Built, unusual_operators


def approximated(builder):
    """A reader may use a built-in layer for its shape alone."""
    (y,) = builder.add("relu", [builder.input("x", (1, 4))], {}, "threshold")
    y.node.shape_only = "`threshold`"
    return [y]


@pytest.mark.parametrize("writer", [spec, pytorch, keras])
@pytest.mark.parametrize(("build", "name"), [(unusual_operators, "zeros"), (approximated, "threshold")])
def test_an_operator_with_only_a_shape_is_refused_by_name(writer, build, name):
    with pytest.raises(NetworkError, match=f"the shape of `{name}`, but not its values"):
        writer.write(Built(build))


def test_an_empty_tensor_is_reshaped_with_every_size_given():
    def build(builder):
        size = builder.size("H")
        return builder.add("reshape", [builder.input("x", (0, 2, size))], {"shape": [None, 2 * size]}, "flat")

    assert "x.reshape(x.shape[0], 2 * x.shape[2])" in pytorch.write(Built(build))
