"""The way that one axis took through the network."""

from __future__ import annotations

from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from convspec.dims import Size
from convspec.graph import Node, Tensor
from convspec.layers import Window


class Step(NamedTuple):
    """What one layer does to one axis."""

    node: Node
    before: Size
    after: Size
    window: Window | None

    @property
    def exact(self) -> Fraction | None:
        """The size that the stride alone would give."""
        if self.window is None or not isinstance(self.before, int) or not isinstance(stride := self.window.stride, int):
            return None
        return Fraction(self.before * stride) if self.window.transposed else Fraction(self.before, stride)

    @property
    def rounds(self) -> bool:
        return self.exact is not None and self.exact.denominator != 1

    @property
    def remark(self) -> str | None:
        """What the layer does beyond scaling by its stride, if anything."""
        before, exact, after = self.before, self.exact, self.after
        if exact is None or self.window is None or not isinstance(after, int):
            return f"turns {before} into {after}" if before != after else None
        stride, transposed = self.window.stride, self.window.transposed
        if exact == after:
            return None
        if self.rounds and abs(after - exact) < 1:
            return f"rounds {before} / {stride} {'down' if after < exact else 'up'} to {after}"
        if stride == 1:
            return f"{'adds' if after > exact else 'takes off'} {abs(after - exact)}: {before} becomes {after}"
        return f"gives {after}, where {before} {'*' if transposed else '/'} {stride} is {round(float(exact), 2):.15g}"


class Branch(NamedTuple):
    start: Tensor
    steps: tuple[Step, ...]
    """Latest first."""


def branches(tensors: tuple[Tensor, ...], axis: int) -> list[Branch]:
    """Where each tensor's size on `axis` comes from: since the two parted, or else since the input."""
    chains = [sources(tensor, axis) for tensor in tensors]
    if len(chains) == 2:
        second = set(chains[1])
        if fork := next((tensor for tensor in chains[0] if tensor in second), None):
            chains = [chain[: chain.index(fork) + 1] for chain in chains]
    return [Branch(chain[-1], tuple(_step(new, old, axis) for new, old in pairwise(chain))) for chain in chains]


def sources(tensor: Tensor, axis: int) -> list[Tensor]:
    """`tensor` and the tensors that its size on `axis` comes from, latest first."""
    found = [tensor]
    while (node := tensor.node) is not None and (shape := tensor.shape) is not None:
        inputs = [source for source in node.inputs if source.shape and (axis == 0 or len(source.shape) == len(shape))]
        if not inputs:
            break
        same = [source for source in inputs if (source.shape or ())[axis] == shape[axis]]
        tensor = min(same, key=lambda source: source.node.index if source.node else -1) if same else inputs[0]
        found.append(tensor)
    return found


def _step(new: Tensor, old: Tensor, axis: int) -> Step:
    node = new.node
    assert node is not None and node.layer is not None and new.shape is not None and old.shape is not None
    windows = (node.layer.windows(*node.input_shapes) if old is node.inputs[0] else None) or ()
    index = axis - node.layer.space_axis(0)
    return Step(node, old.shape[axis], new.shape[axis], windows[index] if 0 <= index < len(windows) else None)
