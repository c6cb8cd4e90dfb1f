"""ONNX's matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from convspec.dims import Shape
from convspec.graph import Tensor
from convspec.readers.importing.einsum import einsum_shape
from convspec.readers.importing.idioms import by_number, swapping
from convspec.readers.importing.layer_spec import LayerSpec, builtin
from convspec.readers.importing.names import free_sizes
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.operators.arithmetic import with_constant


def _dense(call: NodeCall, weight: ConstTensor, bias: ConstTensor | None) -> LayerSpec:
    features, units = weight.shape
    options = {"units": units, "in_features": features, "bias": None if bias else False}
    return call.with_weights("dense", options, weight=weight, bias=bias)


def _times(constant: ConstTensor, factor: float) -> ConstTensor:
    return constant if factor == 1 else constant.mapped(lambda array: array * factor)


@translates("Gemm")
def _gemm(call: NodeCall) -> Value:
    alpha, beta = call.attributes.get("alpha", 1), call.attributes.get("beta", 1)
    call.shape_at(1, 2)
    b, c = (call.stored(index) or ((given := call.optional(index)) and call.tensor(given)) for index in (1, 2))
    assert b is not None
    c = c if beta else None
    rank = len(call.x_shape)
    if call.opset < 7 and rank > 2:  # as Caffe2 wrote it, to flatten by itself
        chain = [builtin("flatten")]
    elif rank == 1 and _has_open_rank(call):
        call.importer.may_not_load = True
        chain = [builtin("unsqueeze", axes=[call.attributes.get("transA", 0)])]
    else:
        if call.opset < 29:
            call.require_rank(call.x, 2)
        chain = [swapping(rank, -2, -1)] if call.attributes.get("transA") and rank > 1 else []
    if isinstance(b, ConstTensor):
        weight = _times(ConstTensor.rearranged(np.transpose, b) if call.attributes.get("transB") else b, alpha)
        bias = None
        if isinstance(c, ConstTensor) and c.shape in (weight.shape[1:], (1, *weight.shape[1:])):
            bias, c = _times(c.reshaped(c.size), beta), None
        chain.append(_dense(call, weight, bias))
    else:
        chain += _product(call, call.add_intermediate(b, swapping(2, 0, 1)) if call.attributes.get("transB") else b)
        chain += [] if alpha == 1 else [by_number("multiply", alpha)]
    if c is None:
        return call.add(call.x, *chain)
    y = call.add_intermediate(call.x, *chain)
    call.require_within(2, call.shape(y))
    if isinstance(c, ConstTensor):
        return call.add(y, with_constant("add", _times(c, beta), min(rank, 2)))
    return call.add(y, builtin("add", c if beta == 1 else call.add_intermediate(c, by_number("multiply", beta))))


def _has_open_rank(call: NodeCall) -> bool:
    """Whether the input's rank may depend on free sizes. onnxruntime refuses a vector only if it can foresee one."""
    model = call.importer.model
    return bool(free_sizes(model.inputs)) and any(
        node.type == "If" or (node.type == "Squeeze" and not node.attributes and not any(node.inputs[1:]))
        for node in model.body.nodes
    )


@translates("MatMul")
def _matmul(call: NodeCall) -> Any:
    b = call.stored(1)
    if not call.tensors:
        return call.result(product_shape(call, call.x_shape, call.shape_at(1)))
    if b is None or len(b.shape) != 2:
        return call.add(call.x, *_product(call, call.tensor(call.value(1))))
    total, bias = _added_bias(call, b)
    y = call.add(call.x, _dense(call, b, bias))
    if total:
        call.importer.values[total] = y
    return y


def product_shape(call: NodeCall, a: Shape, b: Shape) -> Shape:
    """The shape of a matrix product, by the rules of `numpy.matmul`."""
    shape = call.shape_after(builtin("matmul"), (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b)
    return (*shape[:-2], *a[-2:-1], *b[1:][-1:])


def _product(call: NodeCall, b: Tensor) -> list[LayerSpec]:
    """The layers that multiply by `b`. A vector counts as a row on the left, and as a column on the right."""
    before, added_axes = [], []
    if len(call.x_shape) == 1:
        before.append(builtin("unsqueeze", axes=[0]))
        added_axes.append(-2)
    if len(call.shape(b)) == 1:
        b = call.add_intermediate(b, builtin("unsqueeze", axes=[-1]))
        added_axes.append(-1)
    after = [builtin("squeeze", axes=added_axes)] if added_axes else []
    return [*before, builtin("matmul", b), *after]


def _added_bias(call: NodeCall, weight: ConstTensor) -> tuple[str, ConstTensor | None]:
    """If the product goes only to an `Add` of a bias: the name of that sum, and the bias."""
    body, product = call.importer.body, call.node.outputs[0]
    consumers = body.consumers.get(product, ())
    if call.node.type != "MatMul" or product in body.outputs or [each.type for each in consumers] != ["Add"]:
        return "", None
    (add,) = consumers
    bias = (
        None
        if add.schema_error or add.attributes
        else call.importer.values.get(add.inputs[1 - add.inputs.index(product)])
    )
    fits = isinstance(bias, ConstTensor) and bias.shape == weight.shape[1:] and bias.dtype == weight.dtype
    if not isinstance(bias, ConstTensor) or bias.is_symbolic or not fits:
        return "", None
    return add.outputs[0], bias


@translates("Einsum")
def _einsum(call: NodeCall) -> Any:
    shapes = [call.shape_of(value) for value in call.every_value()]
    return call.result(einsum_shape(call, call.attributes["equation"], shapes))


@translates("Det", "com.microsoft.Inverse")
def _of_square_matrices(call: NodeCall) -> Any:
    *batch, rows, columns = call.at_least_rank(2)
    side = call.same(rows, columns, "numbers of rows and columns")
    return call.result((*batch,) if call.operator == "Det" else (*batch, side, side))
