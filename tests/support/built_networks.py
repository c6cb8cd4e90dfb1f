"""Graphs that only a model's reader can make, built by hand."""

from convspec.graph.network import Network
from convspec.layers.dialects import PYTORCH


class Built(Network):
    """`build` takes the builder and gives the outputs."""

    dialect = PYTORCH
    allows_empty = True

    def __init__(self, build):
        self._build = build

    def names(self):
        return {"H"}

    def lower(self, builder):
        for index, tensor in enumerate(self._build(builder)):
            builder.output(f"out{index}", tensor)


def unusual_operators(builder):
    """One with no input, one with two scalar outputs, and one whose output is empty."""
    size = builder.size("H")
    x = builder.input("x", (1, 4, size))
    (zeros,) = builder.add_shape_only("zeros", [], [(1, 4, size)], "zeros")
    (total,) = builder.add("add", [x, zeros], {}, "total")
    largest = builder.add_shape_only("max", [total], [(), ()], "largest")
    return [*largest, *builder.add_shape_only("narrow", [total], [(1, 0, size)], "nothing")]
