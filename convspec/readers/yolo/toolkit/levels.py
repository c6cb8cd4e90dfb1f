"""Each map's stride. After a module with no rule, a stride counts from that module's output."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from convspec.graph import Node, Tensor

_ONE = Fraction(1)


class Level(NamedTuple):
    """A feature pyramid level: how many input pixels one position of a map stands for."""

    stride: Fraction = _ONE
    base: int | None = None
    """The row of unknown size that the stride counts from; None for the image."""

    @property
    def short(self) -> str:
        return f"stride {self.stride}" + ("" if self.base is None else f" from row {self.base}")

    def __str__(self) -> str:
        power = self.stride.numerator.bit_length() - 1
        return self.short + (f", P{power}" if self.base is None and power > 0 and self.stride == 2**power else "")


class Levels:
    """The level of every tensor. A join *ties* an unknown module's output to the level of what it meets."""

    def __init__(self) -> None:
        self.found: dict[Tensor, Level | None] = {}
        """As first worked out. `of` applies the ties too."""
        self.ties: dict[int, tuple[Level, int]] = {}
        """For a row of unknown size: the level that a later join needs it to have, and that join's row."""

    def of(self, tensor: Tensor) -> Level | None:
        """A map's level. None if its size does not follow the image's."""
        level = self.found.get(tensor)
        while level and level.base is not None and level.base in self.ties:
            outer = self.ties[level.base][0]
            level = Level(level.stride * outer.stride, outer.base)
        return level

    def follow(self, node: Node) -> None:
        level = self.found.get(node.inputs[0])
        if level and (step := _step(node)) != 1:
            level = None if step is None else Level(level.stride * step, level.base)
        for tensor in node.outputs:
            self.found[tensor] = level

    def tie(self, a: Tensor, b: Tensor, row: int) -> bool:
        """Record that `row` needs two maps to have one size. False if their strides rule that out."""
        first, second = self.of(a), self.of(b)
        if first is None or second is None:
            return True
        if first.base == second.base:
            return first == second
        earlier, later = sorted((first, second), key=lambda level: -1 if level.base is None else level.base)
        assert later.base is not None
        self.ties[later.base] = Level(earlier.stride / later.stride, earlier.base), row
        return True


def _step(node: Node) -> Fraction | int | None:
    """What a layer multiplies the stride of the height by."""
    layer, before, after = node.layer, node.inputs[0].shape, node.outputs[0].shape
    if layer is None or before is None or after is None or len(before) != 4 or len(after) != 4:
        return None
    if before[2] == after[2] and before[2] != 1:
        return 1
    if node.type == "upsample" and (scale := layer.option("scale")):
        return 1 / Fraction(scale[0]).limit_denominator()
    windows = layer.windows(*node.input_shapes)
    if not windows or not isinstance(stride := windows[0].stride, int):
        return 1 if before[2] == after[2] else None
    return Fraction(1, stride) if windows[0].transposed else stride
