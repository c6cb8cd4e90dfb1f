"""ONNX operators that work along an axis: reductions, running totals and orderings."""

from __future__ import annotations

from typing import Any

import numpy as np

from convspec.dims import any_of, at_least, at_most, product
from convspec.graph import Tensor
from convspec.readers.importing.idioms import FUNCTIONS, reduced_shape, replaced
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.onnx.call import NodeCall, is_integer, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.folding import reduced
from convspec.readers.onnx.operators.arithmetic import on_constants

_ON_FORMULAS = {"prod": "Mul", "sum": "Add", "max": "Max", "min": "Min"}
_WITH_LAYERS = ("Mean", "Sum", "Max", "Min", "L2", "SumSquare")


@translates(*(f"Reduce{name}" for name in (*_WITH_LAYERS, "Prod", "L1", "LogSum", "LogSumExp")))
def _reduce(call: NodeCall) -> Any:
    x, name, rank = call.value(), call.operator.removeprefix("Reduce"), len(call.x_shape)
    axes, op, keepdims = call.axes(1, rank), name.lower(), call.attributes.get("keepdims", 1) == 1
    if not axes and not call.attributes.get("noop_with_empty_axes"):
        axes = list(range(rank))
    shape = reduced_shape(call.x_shape, axes, keepdims)
    if isinstance(x, ConstTensor) and x.size and op in _ON_FORMULAS:
        if not x.is_symbolic:
            return ConstTensor.derived(shape, lambda a: getattr(np, op)(a, (*axes,), keepdims=keepdims), x)
        need = call.builder.needs()
        if constant := on_constants(call, lambda *_: reduced(_ON_FORMULAS[op], x, (*axes,), keepdims, need)):
            return constant
    if not isinstance(x, Tensor) or name not in _WITH_LAYERS or (op in ("mean", "l2") and is_integer(x)):
        return call.result(shape)
    squares = op in ("l2", "sumsquare")
    chain = [FUNCTIONS["square"]] if squares else []
    is_pool = op == "mean" and rank > 2 and sorted(axes) == list(range(2, rank))
    if is_pool and not any(call.possible(at_most(size, 0)) for size in call.x_shape[1:]):
        chain.append(builtin("global_avg_pool", keepdims=keepdims or None))
    elif axes:
        chain.append(builtin("reduce", op="sum" if squares else op, axes=axes, keepdims=keepdims or None))
    if op == "l2":
        chain.append(FUNCTIONS["sqrt"])
    return call.add(x, *chain)


@translates("ArgMax", "ArgMin")
def _position(call: NodeCall) -> Any:
    axis = call.axis_attribute(0)
    shape = reduced_shape(call.x_shape, [axis], call.attributes.get("keepdims", 1) == 1)
    has_answers = any_of([at_least(call.x_shape[axis], 1), *(at_most(size, 0) for size in shape)])
    call.require(has_answers, "it searches an empty axis", axis=axis)
    return call.result(shape)


@translates("CumSum", "CumProd", "LogCumSumExp", "Hardmax", "LpNormalization")
def _along_an_axis(call: NodeCall) -> Any:
    if not isinstance(call.optional(1), Tensor):
        axis = call.number(1, "axis")
        call.axis(-1 if axis is None else axis, len(call.x_shape))
    call.require_within(1, (1,))
    return call.result(call.x_shape)


@translates("TopK")
def _top_k(call: NodeCall) -> Any:
    axis, k = call.axis_attribute(-1), call.number(1, "k")
    call.require_shape(1, 1)
    size = call.x_shape[axis]
    call.require(at_most(k, size), "it takes the top {k}, but the axis has {size}", axis=axis, k=k, size=size)
    return call.result(*[replaced(call.x_shape, axis, k)] * 2)


@translates("Unique")
def _unique(call: NodeCall) -> Any:
    shape = call.x_shape if "axis" in call.attributes else (product(call.x_shape),)
    axis, count = call.axis_attribute(0) if "axis" in call.attributes else 0, call.value_size()
    return call.result(replaced(shape, axis, count), (count,), (shape[axis],), (count,))


@translates("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def _loss(call: NodeCall) -> Any:
    batch, classes, *space = call.at_least_rank(2)
    call.require_shape(1, batch, *space)
    call.require_shape(2, classes)
    call.require_filled([batch] * (call.operator == "SoftmaxCrossEntropyLoss"), "batch")
    labels, ignored = call.value(1), call.attributes.get("ignore_index")
    if ignored is None:
        call.require_indices(1, classes)
    elif stored := call.stored(1):
        counted = stored.mapped(lambda array: np.where(array == ignored, 0, array))
        counted.dtype = stored.dtype
        call.importer.indices.require_inside(call, counted, classes)
    elif call.importer.is_from_sizes(labels):
        call.leave_unchecked(f"the labels of `{call.path}` could not be shown to be among its classes")
    return call.result((batch, *space) if call.attributes.get("reduction") == "none" else (), call.x_shape)
