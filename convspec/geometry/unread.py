"""The input positions that no output depends on, and the layer that leaves them out."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from convspec import limits
from convspec.dims import Condition, Undecided, all_of, any_of, at_least, fixed, names_in
from convspec.geometry import positions
from convspec.geometry.flow import Flow, Flows
from convspec.graph import Node, Tensor, upstream
from convspec.layers import Window
from convspec.layers.axes import Move, Resample


class LeftOut(NamedTuple):
    """Some of the positions along one axis of a tensor."""

    tensor: Tensor
    bits: int
    size: int

    @property
    def total(self) -> int:
        return self.bits.bit_count()

    @property
    def ends(self) -> tuple[int, int]:
        """How many in a row there are at the start, and at the end."""
        kept = positions.everything(self.size) & ~self.bits
        return (positions.lowest(kept), self.size - 1 - positions.highest(kept)) if kept else (0, self.size)

    @property
    def at_border(self) -> int:
        return sum(self.ends)


class Unread(NamedTuple):
    """The unread positions on one axis of an input, and their cause."""

    flow: Flow
    input: LeftOut
    culprit: Node
    dropped: LeftOut
    """What the culprit leaves out of its own input, and no other layer reads."""

    @property
    def is_serious(self) -> bool:
        return self.dropped.at_border > 1 or self.input.at_border < self.input.total


def unread(flows: Flows, sample: Mapping[str, int] = {}) -> Iterator[Unread]:
    """What no output reads, on each axis of each input, at the free sizes in `sample`. Raises `Undecided`."""
    for flow in (each.at(sample) if sample else each for each in flows.each):
        needed = positions.reaching(flow, flows.graph.outputs.values())
        for start in (tensor for tensor in flow.starts if tensor in needed):
            missed = _left_out(flow, start, needed[start])
            if missed.bits and (cause := _cause(flow, missed, _drops(flow, needed, flows.graph.outputs.values()))):
                yield Unread(flow, missed, *cause)


def _cause(flow: Flow, missed: LeftOut, drops: Iterable[tuple[Node, LeftOut]]) -> tuple[Node, LeftOut] | None:
    """The widest drop that leads back to what is unread. Overlapping windows can make up for the others."""
    widest = sorted(drops, key=lambda drop: -drop[1].at_border)

    def any_leads_back(last: int) -> bool:
        dropped = {each.tensor: each.bits for _, each in widest[: last + 1]}
        return bool(positions.needed(flow, dropped).get(missed.tensor, 0) & missed.bits)

    index = bisect_left(range(len(widest)), True, key=any_leads_back)
    return widest[index] if index < len(widest) else None


def _drops(flow: Flow, needed: dict[Tensor, int], outputs: Iterable[Tensor]) -> Iterator[tuple[Node, LeftOut]]:
    """What the layers would leave out of each tensor even if all their own outputs were needed."""
    read = dict.fromkeys(outputs, -1)
    readers: dict[Tensor, Node] = {}
    for target, steps in flow.steps.items():
        for step in steps if target in needed else ():
            is_meant = isinstance(step.move, Resample)  # resizing to fewer pixels skips some on purpose
            reads = -1 if is_meant else positions.read_by(step, positions.whole(flow, target), flow)
            read[step.source] = read.get(step.source, 0) | reads
            readers.setdefault(step.source, step.node)
    found = ((node, _left_out(flow, tensor, read[tensor])) for tensor, node in readers.items())
    return ((node, dropped) for node, dropped in found if dropped.bits)


def _left_out(flow: Flow, tensor: Tensor, read: int) -> LeftOut:
    return LeftOut(tensor, positions.whole(flow, tensor) & ~read, fixed(flow.size(tensor)))


def sizes_to_try(flows: Flows, dropped: int) -> Iterator[dict[str, int]]:
    """The smallest sizes at which each layer leaves out `dropped` positions at a border, or any between its windows."""
    found: list[dict[str, int]] = []
    for windows in _windows_alone(flows):
        example = flows.facts.example(all_of(_may_drop(window, dropped) for window in windows))
        if example is not None and example not in found:
            if len(found) == limits.UNREAD_SIZES:
                raise Undecided("there are too many sizes to try")
            found.append(example)
            yield example


def _windows_alone(flows: Flows) -> list[tuple[Window, ...]]:
    """For each axis of a tensor that only windows read, those windows."""
    used = upstream(flows.graph.outputs.values())
    moves: dict[tuple[int, Tensor], list[Move]] = {}
    for index, flow in enumerate(flows.each):
        for step in (step for steps in flow.steps.values() for step in steps if step.node in used):
            moves.setdefault((index, step.source), []).append(step.move)
    windows = {key: tuple(move for move in each if isinstance(move, Window)) for key, each in moves.items()}
    return list(dict.fromkeys(each for key, each in windows.items() if len(each) == len(moves[key])))


def _may_drop(window: Window, count: int) -> Condition:
    """That a window leaves out `count` positions at the border, or may leave out any between."""
    if names_in(window.kernel, window.dilation):
        return False
    kernel, stride, dilation = map(fixed, (window.kernel, window.stride, window.dilation))
    # A dilation skips positions of a short axis. Some values of a free size always are that short.
    if dilation > 1 and isinstance(window.size, int):
        return True
    if window.transposed:
        return any_of(at_least(crop, window.span) for crop in (window.before, window.after))
    gaps = stride > kernel or math.gcd(stride, dilation) > 1
    at_the_end = at_least(window.slack + window.before, count)
    return any_of([at_the_end, at_least(-window.before, 1), gaps and at_least(window.output, 2)])
