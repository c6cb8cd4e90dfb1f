"""Follows a wrong size upstream to the layers that made it wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convspec.diagnostics import Label
from convspec.dims import Size, divisible, product, shape_text
from convspec.fixes.naming import tensor_name
from convspec.fixes.steps import Branch, Step, branches, sources
from convspec.graph import Graph, Node, Requirement, Tensor
from convspec.layers.base import axis_name
from convspec.layers.needs import Divisor
from convspec.layers.windowed import Windowed

_MOST_LABELS = 4
_MOST_STEPS = 10


class Cause(NamedTuple):
    labels: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    blamed: tuple[Node, ...] = ()
    steps: tuple[Step, ...] = ()
    """Every step between the point where the size was still right and the failure, latest first."""
    axis: str = ""
    """The name of the axis at fault."""


def cause_of(requirement: Requirement, graph: Graph) -> Cause:
    need, tensors = requirement.need, _tensors_at_fault(requirement)
    if not tensors:
        return Cause()
    if len({len(tensor.shape or ()) for tensor in tensors}) > 1:
        return Cause(notes=tuple(f"`{tensor_name(graph, t)}` is {shape_text(t.shape or ())}" for t in tensors))
    axis, notes = need.axis, []
    if need.option == "in_features" and (flatten := _flatten_before(tensors[0])):
        tensors, axis = flatten.inputs, _suspect_axis(flatten, need.about.declared, graph)
        notes.append(_flattening(flatten, need.about.actual))
    shape = tensors[0].shape or ()
    of_output = isinstance(need.about, Divisor) and need.about.of_output
    if axis is None and need.option in ("groups", "in_channels", "factor") and not of_output:
        axis = len(shape) - 1 if graph.dialect.channels_last else 1
    if axis is None or axis >= len(shape):
        return Cause()

    name, found = axis_name(axis, shape, graph.dialect), branches(tensors, axis)
    steps = tuple(sorted((step for branch in found for step in branch.steps), key=lambda step: -step.node.index))
    if name == "channels":
        return _of_channels(found, steps)
    # Every layer that shrinks the input shares the blame for its being too small, so none is marked.
    suspects = [] if need.rule == "input-too-small" and len(found) == 1 else [step for step in steps if step.remark]
    blamed = sorted(suspects, key=lambda step: not step.rounds)[:_MOST_LABELS]
    notes += _traces(graph, name, found, axis) if any(step.before != step.after for step in steps) else []
    notes += dict.fromkeys(note for step in blamed for note in _parities(step, requirement))
    labels = tuple(label for step in blamed for label in _labels(step, name))
    return Cause(labels, tuple(notes), tuple(step.node for step in blamed), steps, name)


def _tensors_at_fault(requirement: Requirement) -> tuple[Tensor, ...]:
    tensors = requirement.tensors
    if not tensors or tensors[0].shape is None:
        return ()
    if requirement.operands:
        return tuple(tensors[index] for index in requirement.operands)
    return tensors if requirement.need.option == "like" else tensors[:1]


def _of_channels(found: list[Branch], steps: tuple[Step, ...]) -> Cause:
    """Only the last layer to set the channels matters."""
    blamed = [step for branch in found for step in [step for step in branch.steps if step.remark][:1]]
    places = ((step, step.node.origin.at("filters")) for step in blamed)
    labels = tuple(Label(span, f"`{step.node.path}` gives {step.after} channels") for step, span in places if span)
    return Cause(labels, (), tuple(step.node for step in blamed), steps, "channels")


def _flatten_before(tensor: Tensor) -> Node | None:
    first = sources(tensor, len(tensor.shape or ()) - 1)[-1]
    flattens = first.node is not None and first.node.type in ("flatten", "reshape") and first.shape == tensor.shape
    return first.node if flattens else None


def _suspect_axis(flatten: Node, declared: Size, graph: Graph) -> int:
    """The first spatial axis whose size is no factor of the declared count, or else the first."""
    (shape,) = flatten.input_shapes
    spatial = range(len(shape))[graph.dialect.spatial]
    no_factors = [axis for axis in spatial if divisible(declared, shape[axis]) is False]
    return (no_factors or spatial or [1])[0]


def _flattening(flatten: Node, count: Size) -> str:
    (shape,) = flatten.input_shapes
    factors = "*".join(str(size) if str(size).isalnum() else f"({size})" for size in shape[1:])
    working = f"{factors} = " if product(shape[1:]) == count else ""
    return f"`{flatten.path}` flattens {shape_text(shape)} to {working}{count}"


def _labels(step: Step, axis: str) -> Iterator[Label]:
    origin = step.node.origin
    remark = f"changes the batch from {step.before} to {step.after}" if axis == "batch" else step.remark
    if origin.span:
        yield Label(origin.span, f"`{step.node.path}` {remark}")
    yield from (Label(span, "in the block used here") for span in origin.used_at[-1:])


def _traces(graph: Graph, name: str, found: list[Branch], axis: int) -> Iterator[str]:
    leads = [name] if len(found) == 1 else [f"{name} on one branch", f"{name} on the other"]
    for lead, (start, steps) in zip(leads, found, strict=False):
        sizes = [f"{(start.shape or ())[axis]} (`{tensor_name(graph, start)}`)"]
        sizes += [f"{step.after} (`{step.node.path}`)" for step in reversed(steps) if step.before != step.after]
        if len(sizes) > _MOST_STEPS:
            sizes[_MOST_STEPS // 2 : 1 - _MOST_STEPS // 2] = ["..."]
        yield f"{lead}: {' -> '.join(sizes)}" + (", unchanged" if len(sizes) == 1 else "")


def _parities(step: Step, requirement: Requirement) -> Iterator[str]:
    """Where equal amounts on both sides cannot work, so that trying other numbers is no use."""
    window, merge = step.window, requirement.need.about
    if window is None or window.before != window.after:
        return
    if isinstance(step.node.layer, Windowed) and isinstance(excess := window.span - window.stride, int):
        if excess > 0 and excess % 2 and window.transposed:
            yield f"kernel minus stride is odd ({excess}), so symmetric padding alone is always off by one"
        elif excess % 2 and window.stride == 1:
            yield "with an even kernel, no symmetric padding keeps the size"
    elif step.node.type == "crop" and requirement.operands and (merge.a - merge.b) % 2 == 1:
        other = merge.b if merge.a == step.after else merge.a
        yield f"{step.before} and {other} differ by an odd number, so no symmetric crop makes them match"
