"""Faults in code where every number is right, and a call is missing or is of the wrong kind.

Another count would hide such a fault: a `Linear` that lacks its `flatten` runs on one row of the image at a time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from convspec.analysis.verdict import Failure
from convspec.diagnostics import Fix
from convspec.diagnostics.words import counted
from convspec.dims import Shape, Size, product, shape_text
from convspec.fixes.causes import flatten_before, sources
from convspec.fixes.changes import CHECKED_OPTIONS
from convspec.fixes.checker import FixChecker
from convspec.fixes.in_code import if_it_gets_past
from convspec.graph import Node, Origin, Requirement, Tensor
from convspec.graph.edits import Edits
from convspec.layers.needs import DeclaredSize, Divisor, Needs
from convspec.layers.reshape import Reshape, filled_in
from convspec.readers.python import idioms

_RANKED = re.compile(r"([A-Z]\w+)(\d)d")


class _Suspicion(NamedTuple):
    as_code: Fix | None
    hint: str
    """For where the code cannot be edited, or cannot be built again."""


def omission(checker: FixChecker, failure: Failure) -> Fix | str | None:
    """The fix or hint for a missing or wrong call. If there is one, no other fix should be offered."""
    for as_code, hint in _suspicions(failure):
        if as_code is None or not checker.network.can_be_rewritten:
            return hint
        if fix := if_it_gets_past(checker, failure, as_code, checker.network.rewritten(as_code.edits)):
            return fix
    return next(filter(None, (_with_input(checker, failure, *each) for each in _layouts(failure))), None)


def _suspicions(failure: Failure) -> Iterator[_Suspicion]:
    requirement, layer = failure.requirement, node.layer if (node := failure.node) else None
    need, origin = requirement.need, requirement.origin
    if not requirement.tensors or not (shape := (x := requirement.tensors[0]).shape):
        return
    declared, kind = need.mismatch.declared if need.mismatch else None, origin.kind or ""
    if need.rule == "unsupported-by-framework" and kind in ("view", "view_as"):
        fix = idioms.renamed(origin, other := kind.replace("view", "reshape"))
        fix = fix and fix._replace(message=f"{fix.message}, which copies if it must")
        yield _Suspicion(fix, f"use `{other}`, which copies if it must")
    elif (ranked := _RANKED.fullmatch(kind)) and (need.rule == "model-error" or len(shape) > int(ranked[2]) + 2):
        if (other := f"{ranked[1]}{max(len(shape) - 2, 1)}d") != kind and len(shape) <= 5:
            yield _Suspicion(idioms.renamed(origin, other), f"`{other}` is for {shape_text(shape)}")
    elif need.option == "shape" and isinstance(layer, Reshape) and isinstance(need.about, DeclaredSize | Divisor):
        target = filled_in(Needs(), layer.target, shape)
        is_per_sample = -1 in target or product(target[1:]) == product(shape[1:])
        if len(target) > 1 and target[0] not in (-1, shape[0]) and is_per_sample:
            yield _fixed_batch(origin, target[0], shape[0])
    elif need.option in ("in_channels", "in_features") and declared:
        yield from _wrong_axis(x, declared)
        if need.option == "in_features" and len(shape) > 2 and product(shape[1:]) == declared:
            hint = f"flatten {shape_text(shape)} first, as `x.flatten(1)` does"
            yield _Suspicion(idioms.flattened_before(origin), hint)
    if need.option in CHECKED_OPTIONS and len(shape) > 2:
        yield from _wrong_end(
            requirement, declared[0] if isinstance(declared, tuple) and len(declared) == 1 else declared
        )


def _wrong_end(requirement: Requirement, declared: object) -> Iterator[_Suspicion]:
    """A missing `permute` between a convolution, with its channels at axis 1, and a layer that has them last."""
    origin, x = requirement.origin, requirement.tensors[0]
    shape, takes_first = x.shape or (), requirement.need.option == "in_channels"
    if _channel_axis(x) != (axis := -1 if takes_first else 1) or shape[axis] != declared:
        return
    space = (*range(2, len(shape)),)
    order = (0, len(shape) - 1, *range(1, len(shape) - 1)) if takes_first else (0, *space, 1)
    method = "transpose(1, 2)" if len(shape) == 3 else f"permute{order}"
    where = "to axis 1" if takes_first else "last"
    hint = f"move the {declared} channels of {shape_text(shape)} {where}, as `x.{method}` does"
    if origin.kind in ("Linear", "linear"):
        yield _Suspicion(None, f"pool each channel to one value, as `x.mean({space})` does, or {hint}")
    elif requirement.need.option == "normalized_shape":
        yield _Suspicion(
            None, f"{hint}, and back after it; or use `GroupNorm(1, {declared})`, which takes them at axis 1"
        )
    else:
        yield _Suspicion(idioms.reordered_before(origin, method), hint)


def _channel_axis(x: Tensor) -> int | None:
    """1 or -1: where the latest layer that sets the channels has put them. None if they may have moved since."""
    while (node := x.node) and node.inputs and node.layer:
        if "filters" in node.layer.declared:
            return 1
        if node.type in ("dense", "embedding") or node.origin.kind in ("LSTM", "GRU", "RNN"):
            return -1
        if node.type == "permute" or not (node.layer.spatial or node.inputs[0].shape == x.shape):
            break
        x = node.inputs[0]
    return None


def _wrong_axis(x: Tensor, declared: Size) -> Iterator[_Suspicion]:
    """A `flatten`, a `view` or a `cat` that would give the declared count if it kept to the samples' own axes."""
    while (node := x.node) and node.inputs and not node.params:
        shapes, y = node.input_shapes, x.shape or ()
        if node.origin.kind == "flatten" and len(y) != 2 and product(shapes[0][1:]) == declared:
            yield _Suspicion(idioms.along_axis_1(node.origin), f"let `{node.path}` start at axis 1")
        elif node.type == "concat" and len(y) > 1 and sum(shape[1] for shape in shapes) == declared != y[1]:
            yield _Suspicion(idioms.along_axis_1(node.origin), f"let `{node.path}` join the channels, with `dim=1`")
        elif node.type == "reshape" and node.layer and len(y) == 2 and product(shapes[0][1:]) == declared:
            is_fixed = node.layer.option("shape")[0] not in (-1, None, shapes[0][0])
            yield from [_fixed_batch(node.origin, y[0], shapes[0][0])] * is_fixed
        if node.type in ("flatten", "reshape", "concat"):
            return
        x = node.inputs[0]


def _fixed_batch(origin: Origin, written: Size, batch: Size) -> _Suspicion:
    hint = f"`{origin.name}` is made for a batch of {written}, not {batch}; take that from the tensor, as `x.size(0)`"
    return _Suspicion(idioms.with_any_batch(origin), hint)


def global_pooling(checker: FixChecker, node: Node | None) -> Fix | None:
    """Pool before a flatten whose input has just the expected channels, but more than one position."""
    if node is None or node.layer is None or not node.inputs:
        return None
    is_view = node.type == "reshape"
    flatten = node if is_view else flatten_before(node.inputs[0]) if node.type == "dense" else None
    counts = node.layer.option("shape")[1:] if is_view else (node.layer.given.get("in_features"),)
    shape = flatten.input_shapes[0] if flatten else ()
    if flatten is None or not 3 <= len(shape) <= 5 or tuple(counts) != shape[1:2] or shape[1] == 1:
        return None
    fix = idioms.pooled_before(flatten.origin, len(shape) - 2)
    changed = checker.network.rewritten(fix.edits) if fix else None
    return (
        fix._replace(message=f"{fix.message}, which suits any size")
        if fix and changed and checker.mends(changed)
        else None
    )


# The input itself


def other_channels(checker: FixChecker, failure: Failure) -> Fix | None:
    """Give the input the channels that the first layer is made for."""
    name, shape, channels = _input_at_fault(failure)
    if not name or len(shape) != len(failure.requirement.tensors[0].shape or ()):
        return None
    message = f"give it an input with {counted(channels, 'channel')}"
    return _with_input(checker, failure, name, (shape[0], channels, *shape[2:]), message)


def _layouts(failure: Failure) -> Iterator[tuple[str, Shape, str]]:
    name, shape, channels = _input_at_fault(failure)
    if name and len(shape) < len(failure.requirement.tensors[0].shape or ()):  # PyTorch took it for one sample
        if channels == 1:
            grown = (shape[0], 1, *shape[1:])
            yield name, grown, f"give it {shape_text(grown)}, with an axis of channels, as `x.unsqueeze(1)` adds"
    elif name and len(shape) > 2 and shape[-1] == channels:
        order = (0, len(shape) - 1, *range(1, len(shape) - 1))
        moved = tuple(shape[axis] for axis in order)
        yield name, moved, f"give it {shape_text(moved)}, with the channels first, as `x.permute{order}` puts them"
    for name, tensor in failure.network.graph.inputs.items():
        readers = (node for node in failure.network.graph.nodes if node.inputs == (tensor,))
        if any(node.type == "unsqueeze" and _RANKED.fullmatch(node.origin.kind or "") for node in readers):
            batch = (1, *(tensor.shape or ()))
            yield name, batch, f"give it {shape_text(batch)}, with an axis for the batch, as `x.unsqueeze(0)` adds"


def _input_at_fault(failure: Failure) -> tuple[str, Shape, int]:
    """The input whose own channels fail, its shape, and the channels that are wanted. The name is empty if none."""
    need, tensors = failure.requirement.need, failure.requirement.tensors
    if need.option == "in_channels" and need.mismatch and isinstance(need.mismatch.declared, int):
        chain = sources(tensors[0], 1)
        first = chain[-1].node.inputs[0] if chain[-1].node and chain[-1].node.type == "unsqueeze" else chain[-1]
        if not any(y.node and y.node.params for y in chain):
            for name, tensor in failure.network.graph.inputs.items():
                if tensor is first and tensor.shape:
                    return name, tensor.shape, need.mismatch.declared
    return "", (), 0


def _with_input(checker: FixChecker, failure: Failure, name: str, shape: Shape, message: str) -> Fix | None:
    return if_it_gets_past(
        checker, failure, Fix(message), failure.network.changed(edits=Edits(input_shapes={name: shape}))
    )
