"""Applies an operator's rule, and then does what all operators share: element types, strides and writes in place."""

from __future__ import annotations

import inspect
from functools import cache
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import equal
from convspec.readers.importing.errors import Unsupported
from convspec.readers.pytorch import contents, memory, without_rule
from convspec.readers.pytorch.operators import OperatorRule, TorchCall, find
from convspec.readers.pytorch.probing import probe_order
from convspec.readers.pytorch.tensor import Traced, dtype_name, leaves, mixed, traced_in

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_signature = cache(inspect.signature)


def result_of(t: Tracer, call: TorchCall) -> Any:
    operator = find(call)
    if operator is None and without_rule.is_python(t, call):
        return without_rule.traced_through(t, call)
    first = call.args[0] if call.args else None
    if isinstance(first, torch.Tensor) and (call.target is first or not (operator and operator.stores)):
        call = t.calls[-1] = call._replace(args=(first := t.traced(first), *call.args[1:]))
    t.builder.in_place = call.target is first and call.operation in ("add", "sub", "mul", "div", "truediv")
    result = _translated(t, call, operator or OperatorRule())
    made = [y for y in traced_in(result) if not any(y is x for x in call.inputs)]
    if operator and operator.layout == "probed":
        probe_order(t, made, call)
    elif operator and operator.layout:
        for y in made:
            memory.follow(t, y, operator.layout, call.arguments(torch.Tensor))
    elif operator and operator.view and isinstance(first, Traced):
        for y in made:
            y.share_memory_of(first)
    if (reads := operator.reads if operator else None) == 1:  # the others lend their sizes or types, as in `expand_as`
        t.builder.graph.measured.update(x.tensor.name for x in call.inputs if x is not first)
    contents.follow(call, made, reads)
    t.value_sizes.follow(call, result)
    if call.target is None or result is call.target:
        return result
    if call.target is not first and not isinstance(call.target, Traced):  # `out`, which takes any shape
        return result
    return _overwritten(t, t.traced(call.target), result, call.name, is_view=bool(operator and operator.view))


def _translated(t: Tracer, call: TorchCall, operator: OperatorRule) -> Any:
    """By the operator's own rule, or else by its family's, or else by PyTorch itself."""
    keywords = {_NUMPY_KEYWORDS.get(key, key): value for key, value in call.kwargs.items()}
    keywords = {key: value for key, value in keywords.items() if key not in ("inplace", "out")}
    probe = operator.family and without_rule.probe(t, call)
    wanted = [y for y in leaves(probe) if isinstance(y, torch.Tensor)]
    try:
        if not operator.translate or not all(y.is_floating_point() for y in wanted[:1]):
            raise Unsupported
        try:
            _signature(operator.translate).bind(t, *call.args, **keywords)
        except TypeError:
            raise Unsupported("with these arguments") from None
        result = operator.translate(t, *call.args, **keywords)
    except Unsupported as error:
        if not operator.family:
            return without_rule.asked_of_pytorch(t, call, str(error))
        result = operator.family(t, call._replace(kwargs=keywords), probe)
        for y in traced_in(result):
            t.without_values(y, str(error))
    for y, real in zip(traced_in(result), wanted, strict=False):
        if any(y.tensor is x.tensor for x in call.inputs):  # as in `x + 0.0`
            y.tensor = t.typed(y, real.dtype).tensor
        y.tensor.dtype = dtype_name(real.dtype)
    return result


def _overwritten(t: Tracer, x: Traced, result: Any, operator: str, *, is_view: bool) -> Traced:
    """`x`, after an operator has written its result to it."""
    result = t.traced(result)
    # A fix that resizes `x` before `x += y` binds the name to a new tensor.
    insertion = (node := result.tensor.node) and t.builder.edits.at(node.path).before
    if is_view or (insertion and insertion.reads[0] == 0):
        t.change(x, **result.attributes)
        return x
    if t.calls[-1].kwargs.get("out") is None:
        message = f"`{operator}` works in place, so its result {{result}} cannot be larger than {{own}}"
        sizes = {"result": result.sizes, "own": x.sizes}
        for fits in map(t.builder.assumed.equal, x.sizes, result.sizes) if x.ndim == result.ndim else [False]:
            t.require(fits, message, **sizes)
        for size, stride in zip(x.sizes, x.strides or (), strict=False):
            message = f"`{operator}` works in place, but `expand` has made {{size}} positions share each value"
            if stride == 0 and operator not in ("__setitem__", "fill_", "zero_", "masked_fill_"):
                t.require(equal(size, 1), message, size=size)
        if result.tensor is not x.tensor:
            result.tensor.shape = x.tensor.shape
    for view in x.overlapping():
        unknown = mixed(view.contents, result.contents)
        t.change(view, stale=f"`{operator}` in place, through another view", contents=unknown)
    t.change(x, tensor=result.tensor, contents=result.contents)
    return x
