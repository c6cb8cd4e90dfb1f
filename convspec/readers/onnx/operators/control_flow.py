"""ONNX's `If`, `Loop` and `Scan`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from convspec.dims import Condition, NotFixed, Shape, Size, Undecided, at_least, maximum, names_in, negated
from convspec.dims.cases import where
from convspec.graph import Tensor
from convspec.layers.needs import NoShape
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import replaced
from convspec.readers.onnx.call import AnyValue, NodeCall, TensorSequence, Value, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.folding import condition_of, elementwise, selected, truth
from convspec.readers.onnx.indices import Bounds
from convspec.readers.onnx.model import OnnxGraph

_UNROLLED = 32  # a loop of at most so many rounds is read round by round
_TWO_RANKS = "its branches give different ranks"


@contextmanager
def _in_control_flow(call: NodeCall) -> Iterator[None]:
    """Mark the sizes that are named meanwhile as choosing a branch, or as differing from round to round."""
    names = call.builder.graph.value_sizes
    before = set(names)
    try:
        yield
    finally:
        call.importer.value_sizes.of_control_flow |= names.keys() - before


def _values(outputs: Sequence[AnyValue]) -> list[Value]:
    if any(isinstance(output, TensorSequence) for output in outputs):
        raise Unsupported("of a sequence whose length is not known")
    return [output for output in outputs if not isinstance(output, TensorSequence)]


def _add_outputs(
    call: NodeCall, inner: Sequence[Value], shapes: Sequence[Shape], like: Sequence[Value], by_sizes: bool = True
) -> list[Tensor]:
    """The node's own layer, which reads what its subgraphs give. Its outputs are of the kinds in `like`.

    `by_sizes` says that no input's values choose the branch or the number of rounds.
    """
    call.tensors = [*call.tensors, *(value for value in inner if isinstance(value, Tensor))] or [call.importer.anchor]
    outputs = call.add_shape_only(*shapes)
    for output, value in zip(outputs, like, strict=True):
        output.dtype = value.dtype
        if by_sizes and call.importer.is_from_sizes(value):
            call.importer.from_sizes.add(output)
    return outputs


# If


@translates("If")
def _if(call: NodeCall) -> Any:
    importer, condition = call.importer, _condition(call)
    branches = {True: call.attributes["then_branch"], False: call.attributes["else_branch"]}
    if any(len(branch.outputs) != len(call.node.outputs) for branch in branches.values()):
        raise ValueError("it has another number of outputs than a branch")
    if isinstance(condition, bool):
        return importer.walk(branches[condition])
    if call.path in importer.forced_branches:
        return importer.walk(branches[call.require_one_rank(condition, call.path, _TWO_RANKS)])
    outputs = {}
    for taken, branch in branches.items():
        with call.builder.supposing(condition if taken else negated(condition)):
            outputs[taken] = _values(importer.walk(branch))
    for taken in branches:  # a branch that fails at every size has ruled itself out
        if not call.possible(negated(condition) if taken else condition):
            return outputs[taken]
    pairs = list(zip(outputs[True], outputs[False], strict=True))
    if any(len(call.shape_of(a)) != len(call.shape_of(b)) for a, b in pairs):
        # As after PyTorch's `squeeze(dim)` of a free size. The layers that follow seldom take both ranks.
        return outputs[call.require_one_rank(condition, call.path, _TWO_RANKS)]
    results = [_either_constant(call, condition, a, b) for a, b in pairs]
    if rest := [pair for pair, result in zip(pairs, results, strict=True) if result is None]:
        shapes = [tuple(map(where, [condition] * len(call.shape_of(a)), *map(call.shape_of, (a, b)))) for a, b in rest]
        inner, like = (
            [value for pair in rest for value in pair],
            [max(pair, key=importer.is_from_sizes) for pair in rest],
        )
        merged = iter(_add_outputs(call, inner, shapes, like, importer.is_from_sizes(call.value())))
        return [result or next(merged) for result in results]
    return results


def _condition(call: NodeCall) -> Condition:
    test = call.value()
    if any(size != 1 for size in call.x_shape if isinstance(size, int)):
        raise ValueError("its condition must be one value")
    if isinstance(test, ConstTensor):
        return condition_of(truth(condition_of(test.items()[0]), call.builder.needs()))
    if call.importer.is_from_sizes(test):
        raise Undecided(f"its condition comes from `{test.name}`, whose values no formula gives")
    with _in_control_flow(call):
        return at_least(call.importer.value_sizes.nonzero_count(test, call), 1)


def _either_constant(call: NodeCall, condition: Condition, a: Value, b: Value) -> ConstTensor | None:
    if isinstance(a, ConstTensor) and isinstance(b, ConstTensor) and a.shape == b.shape and a.is_loaded and b.is_loaded:
        with suppress(NotFixed, Unsupported):
            test = truth(condition, call.builder.needs())
            result = elementwise(lambda x, y: selected(test, x, y), a, b)
            result.dtype = a.dtype
            return result
    return None


# Loops


def _scalar(value: Any, dtype: str) -> ConstTensor:
    return ConstTensor.of(np.array(value, dtype), dtype)


def _walk_body(call: NodeCall, inputs: Sequence[AnyValue]) -> list[AnyValue]:
    """Walk the body once."""
    body: OnnxGraph = call.attributes["body"]
    if len(body.inputs) != len(inputs):
        raise ValueError(f"its body takes {len(body.inputs)} inputs, but gets {len(inputs)}")
    outputs = call.importer.walk(body, dict(zip(body.inputs, inputs, strict=True)))
    if any(isinstance(output, Tensor) and output.shape is None for output in outputs):
        raise NoShape
    if call.operator == "Loop" and _values(outputs[:1])[0].dtype not in ("bool", None):
        raise ValueError("its body must first give a condition")
    return outputs


def _body_inputs(call: NodeCall, like: Sequence[Value], shapes: Sequence[Shape], role: str) -> list[Tensor]:
    """What the body gets in any one round."""
    tensors = call.add_beside(like, *shapes, role=role) if shapes else []
    for tensor, value in zip(tensors, like, strict=True):
        tensor.dtype = value.dtype
        if call.importer.is_from_sizes(value):
            call.importer.from_sizes.add(tensor)
    return tensors


def _never_breaks(call: NodeCall) -> bool:
    """Whether the loop's condition is true at first, and the body only hands it on or gives another true one."""
    body: OnnxGraph = call.attributes["body"]
    copies = {node.outputs[0]: node.inputs[0] for node in body.nodes if node.type in ("Identity", "Cast")}
    name = body.outputs[0]
    while name in copies:
        name = copies[name]
    first = call.optional(1) or _scalar(True, "bool")
    later = first if name == body.inputs[1] else body.constants.get(name) or call.importer.values.get(name)
    return all(isinstance(test, ConstTensor) and test.is_loaded and test.items() == [True] for test in (first, later))


@translates("Loop")
def _loop(call: NodeCall) -> Any:
    rounds = call.number(0, "M") if _never_breaks(call) else None
    carried = [value for value in call.values[2:] if value is not None]
    if isinstance(rounds, int) and 0 < rounds <= _UNROLLED:
        return _unrolled(call, rounds, carried)
    rounds = call.value_size("rounds") if rounds is None else call.simplified(maximum(rounds, 0))
    is_counted = not call.depends_on_values(rounds)
    first, going = _values(carried), _scalar(True, "bool")
    shapes = [call.shape_of(value) for value in first]
    with _in_control_flow(call), _unless_skipped(call, not is_counted or at_least(rounds, 1)):
        (number,) = _body_inputs(call, [_scalar(0, "int64")], [()], "round")
        call.importer.indices.known[number, None] = Bounds(0, rounds - 1, exact=True)
        test, *inner = _values(_walk_body(call, [number, going, *_body_inputs(call, first, shapes, "state")]))
        if not is_counted and all(map(call.importer.is_from_sizes, (test, *call.values[:2]))):
            call.leave_unchecked(
                f"no formula gives the rounds of `{call.path}`, though no input's values bear on them", ()
            )
        if [call.shape_of(value) for value in inner[: len(first)]] != shapes:
            inner, shapes = _growing(call, [number, going], first, inner, rounds)
    stacked = [(rounds, *call.shape_of(value)) for value in inner[len(first) :]]
    return _add_outputs(call, inner, [*shapes, *stacked], inner, is_counted)


@contextmanager
def _unless_skipped(call: NodeCall, runs: Condition) -> Iterator[None]:
    """Require what the body needs only where `runs` holds. If it can never work, it gives no shapes to go on with."""
    try:
        with call.builder.supposing(runs):
            yield
    except NoShape:
        if call.possible(negated(runs)) and not call.builder.graph.unchecked:
            raise Unsupported("whose body cannot run") from None
        raise


def _unrolled(call: NodeCall, rounds: int, carried: list[AnyValue]) -> list[Any]:
    collected = []
    for number in range(rounds):
        outputs = _walk_body(call, [_scalar(number, "int64"), _scalar(True, "bool"), *carried])[1:]
        carried = outputs[: len(carried)]
        collected.append(_values(outputs[len(carried) :]))
    shapes = []
    for first, *later in zip(*collected, strict=True):
        for value in later:
            call.with_inputs([value]).require_shape(0, *call.shape_of(first))
        shapes.append((rounds, *call.shape_of(first)))
    every = [value for values in collected for value in values]
    return [*carried, *(_add_outputs(call, every, shapes, collected[0]) if shapes else ())]


def _growing(
    call: NodeCall, counters: list[Value], first: list[Value], second: list[Value], rounds: Size
) -> tuple[list[Value], list[Shape]]:
    """For carried values that change their shapes: the body's outputs in any later round, and the last shapes."""
    starts, seconds = ([call.shape_of(value) for value in values[: len(first)]] for values in (first, second))
    if [*map(len, starts)] != [*map(len, seconds)]:
        raise Undecided("a value that it carries changes its rank")
    known = {*call.builder.graph.sizes, *call.builder.graph.value_sizes}
    anys = [
        tuple(a if a == b else call.value_size("size") for a, b in zip(start, second, strict=True))
        for start, second in zip(starts, seconds, strict=True)
    ]
    inner = _values(_walk_body(call, [*counters, *_body_inputs(call, first, anys, "state")])[1:])

    def last(start: Size, before: Size, after: Size) -> Size:
        if names_in(step := after - before) <= known - call.importer.value_sizes.of_control_flow:
            return start + rounds * step
        if start == before:
            raise Undecided("a value that it carries changes its shape in a later round")
        return call.value_size("size")

    return inner, [
        tuple(map(last, *shapes, call.shape_of(value))) for *shapes, value in zip(starts, anys, inner, strict=False)
    ]


@translates("Scan")
def _scan(call: NodeCall) -> Any:
    given, is_batched = call.attributes, call.opset < 9
    values = [call.value(index) for index in range(is_batched, len(call.values))]
    shapes = [call.shape_of(value) for value in values]
    batch = shapes[0][:is_batched]
    for shape in shapes if is_batched else ():
        call.same(batch[0], shape[0], "batch sizes")
    shapes, kept = [shape[is_batched:] for shape in shapes], len(values) - given["num_scan_inputs"]
    if {*given["body"].outputs[kept:]} & {*given["body"].inputs}:
        raise ValueError("its body stacks one of its own inputs, which in onnxruntime takes an `Identity`")
    lengths = []
    for index, axis in enumerate(given.get("scan_input_axes") or [0] * (len(values) - kept), start=kept):
        axis = call.axis(axis, len(shapes[index]))
        lengths.append(shapes[index][axis])
        shapes[index] = replaced(shapes[index], axis)
        call.same(lengths[0], lengths[-1], "sequences' lengths")
    with _in_control_flow(call):
        inner = _values(_walk_body(call, _body_inputs(call, values, shapes, "step")))
    for value, shape in zip(inner[:kept], shapes, strict=False):
        call.with_inputs([value], "state").require_shape(0, *shape)
    results = shapes[:kept]
    for value, axis in zip(inner[kept:], given.get("scan_output_axes") or [0] * len(inner[kept:]), strict=True):
        shape = call.shape_of(value)
        axis = call.axis(axis, len(shape) + 1)
        results.append((*shape[:axis], lengths[0], *shape[axis:]))
    return _add_outputs(call, inner, [(*batch, *shape) for shape in results], inner)
