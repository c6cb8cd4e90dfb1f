"""Quantized operators, ONNX's and onnxruntime's. Most have the layers of a float operator, without its values."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from convspec.dims import all_of, any_of, at_least, ceil_div, equal, fixed, product
from convspec.graph import Tensor
from convspec.readers.importing.idioms import moving, replaced
from convspec.readers.onnx.call import TRANSLATIONS, NodeCall, is_integer, translates
from convspec.readers.onnx.signatures import MS


class _Quantized(NamedTuple):
    """A float operator with scales and zero points among its inputs. The numbers are indices of inputs."""

    operator: str
    operands: tuple[int, ...]
    per_channel: tuple[int, ...] = ()
    """The scales and zero points that may have a value for each output channel. Any other has one value."""


_QUANTIZED = {
    "ConvInteger": _Quantized("Conv", (0, 1), (3,)),
    "QLinearConv": _Quantized("Conv", (0, 3, 8), (4, 5)),
    "MatMulInteger": _Quantized("MatMul", (0, 1), (3,)),
    "QLinearMatMul": _Quantized("MatMul", (0, 3), (4, 5)),
    MS + "QLinearConv": _Quantized("Conv", (0, 3, 8), (4, 5)),
    MS + "QGemm": _Quantized("Gemm", (0, 3, 6), (4, 5)),
    MS + "MatMulIntegerToFloat": _Quantized("MatMul", (0, 1), (2, 3, 5, 6)),
    MS + "DynamicQuantizeMatMul": _Quantized("MatMul", (0, 1), (2, 3, 4)),
    MS + "QLinearAdd": _Quantized("Add", (0, 3)),
    MS + "QLinearMul": _Quantized("Mul", (0, 3)),
    MS + "QLinearWhere": _Quantized("Where", (0, 1, 4)),
    **{
        f"{MS}QLinear{name}": _Quantized(name, (0,))
        for name in ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")
    },
}


def apply_rule_of(call: NodeCall, operator: str, *places: int) -> Tensor:
    """Apply another operator's rule to some of the inputs."""
    x, rank = call.tensor(call.value(places[0])), len(call.shape_at(places[0]))
    if channels_last := call.attributes.get("channels_last"):
        call.at_least_rank(3, places[0])
        x = call.add_intermediate(x, moving(rank, [rank - 1], [1]))
    other = call.with_inputs([x, *map(call.optional, places[1:])], operator)
    if channels_last:
        other.path = call.importer.names.claim(f"{call.path}_{operator}")
    found = TRANSLATIONS[operator](other)
    y = found[0] if isinstance(found, list) else found
    return call.without_values(call.add(y, moving(rank, [1], [rank - 1])) if channels_last else y)


@translates(*_QUANTIZED)
def _as_float_operator(call: NodeCall) -> Any:
    operator, operands, per_channel = _QUANTIZED[call.operator]
    if operator == "GlobalAveragePool":
        batch, *rest = call.at_least_rank(3)
        if not call.is_unknown(1, 3):
            _require_rescaling(call)
        if rest[channels := -1 if call.attributes.get("channels_last") else 0] == 0:  # which the float one refuses
            return call.result((batch, *replaced((1,) * len(rest), channels % len(rest), 0)))
    y = apply_rule_of(call, operator, *operands)
    if operator == "Gemm":
        call.types[0] = call.types[0] or "float32"  # without a zero point
        call.require_shape(5, *call.shape_at(4, 0, 1))
    weight = call.shape_at(operands[1]) if per_channel else ()
    for index in (index for index in range(len(call.values)) if index not in operands and call.optional(index)):
        if index not in per_channel:
            _require_one_value(call, index)
        elif operator == "Conv":
            call.require_within(index, weight[:1])
        elif operator != "MatMul" or not (is_integer(call.value(index)) or call.operator == "QLinearMatMul"):
            call.require_within(index, call.shape(y))
        elif len(call.shape_at(index)) > 1:  # one for each column
            call.require_shape(index, *weight[:-2], 1, weight[-1])
        else:
            call.require_within(index, weight[1:] if len(weight) == 2 else (1,))
    return y


def _require_one_value(call: NodeCall, index: int) -> None:
    """onnxruntime checks this of its own operators on loading, so there a free size will not do."""
    call.require_within(index, (1,))
    if call.operator.startswith(MS + "QLinear"):
        call.require(call.shape_at(index) in ((), (1,)), f"its {call.input_name(index)} must be one number")


def _require_rescaling(call: NodeCall) -> None:
    """The factor that turns a sum into a quantized mean must be positive, and below 256."""
    before, after, shape = call.number(1, "scale"), call.number(3, "scale"), call.x_shape
    call.require(after != 0 and 0 < before / after < math.inf, "its scales must be positive")
    count = product(shape[1:-1] if call.attributes.get("channels_last") else shape[2:])
    message = "its scales are too far apart for a mean of {count} values"
    call.require(at_least(count, int(before / after / 256) + 1), message, count=count)


@translates(MS + "QLinearConcat")
def _concat(call: NodeCall) -> Any:
    return apply_rule_of(call, "Concat", *range(2, len(call.values), 3))


@translates("QuantizeLinear", "DequantizeLinear", MS + "QuantizeLinear", MS + "DequantizeLinear")
def _quantize(call: NodeCall) -> Any:
    """There is one scale for the tensor, one for each position on an axis, or one for each block of them."""
    shape, scale = call.x_shape, call.shape_at(1)
    if call.operator == MS + "QuantizeLinear" and not call.optional(2):
        call.types[0] = "uint8"
    if block := call.attributes.get("block_size"):
        axis = call.axis_attribute(1)
        call.require_shape(1, *replaced(shape, axis, ceil_div(shape[axis], block)))
    else:
        axis = call.attributes.get("axis", 1)
        call.require_within(1, (shape[axis] if -len(shape) <= axis < len(shape) else 1,))
    if scale in ((), (1,)):
        call.require_within(2, (1,))
    else:
        call.require_shape(2, *scale)
    return call.like_input()


@translates("DynamicQuantizeLinear")
def _dynamic_quantize(call: NodeCall) -> Any:
    y = call.without_values(call.add(call.x))
    return call.with_other_outputs(y, (), ())


@translates("DequantizePacked")
def _dequantize_packed(call: NodeCall) -> Any:
    call.shape_at(0, 1)
    return call.result(tuple(call.attributes["shape"]))


@translates(MS + "MatMulNBits", MS + "MatMulBnb4")
def _packed_product(call: NodeCall) -> Any:
    *rows, features = call.at_least_rank(1)
    call.same(features, call.attributes["K"], "input's and weight's features")
    if call.operator.endswith("NBits"):
        _require_blocks(call)
    else:  # two values in each byte of its weight, and a scale for each block
        for index, per_item in ((1, 2), (2, call.attributes["block_size"])):
            count, least = (
                product(call.shape_at(index)),
                ceil_div(call.attributes["K"] * call.attributes["N"], per_item),
            )
            message = f"its {call.input_name(index)} has {{count}} values, but needs at least {{least}}"
            call.require(at_least(count, least), message, count=count, least=least)
    call.require_shape(5, call.attributes["N"])
    return call.result((*rows, call.attributes["N"]))


def _require_blocks(call: NodeCall) -> None:
    """`MatMulNBits` has each row of its weight in blocks, with a scale and perhaps a zero point for each."""
    given, weight = call.attributes, call.shape_at(1)
    rows, size, bits = given["N"], given["block_size"], given.get("bits", 4)
    blocks = ceil_div(given["K"], size)
    wanted = rows, blocks, size * bits // 8
    if len(weight) == 3 and 0 in weight:  # onnxruntime gives zeros, and reads no scales
        call.require_shape(1, *(0 if own == 0 else other for own, other in zip(weight, wanted, strict=True)))
        return
    call.require_shape(1, *wanted)
    call.require_indices(4, blocks, least=0)
    is_packed = (zero_points := call.optional(3)) and zero_points.dtype == "uint8"
    columns = ceil_div(blocks * bits, 8) if is_packed else blocks
    for index, (a, b) in {
        2: ((rows * blocks,), (rows, blocks)),
        3: ((rows * columns,), (rows, columns)),
        4: ((given["K"],), (blocks * size,)),  # the block of each feature
    }.items():
        if call.optional(index):
            shape = call.shape_at(index)
            fits = any_of(len(shape) == len(each) and all_of(map(equal, shape, each)) for each in (a, b))
            message = f"its {call.input_name(index)} is {{shape}}, but must be {{a}}" + " or {b}" * (a != b)
            call.require(fits, message, shape=shape, a=a, b=b)


@translates(MS + "GatherBlockQuantized")
def _packed_gather(call: NodeCall) -> Any:
    *rows, last = call.at_least_rank(1)
    per_item = 8 // call.attributes.get("bits", 4) if call.value().dtype == "uint8" else 1
    shape, axis = (*rows, last * per_item), call.axis(call.attributes.get("gather_axis", 0), len(rows) + 1)
    call.require_indices(1, shape[axis])
    in_blocks = call.axis(call.attributes.get("quantize_axis", 1), len(shape))
    blocks = ceil_div(shape[in_blocks], call.attributes.get("block_size", 128))
    for index in filter(call.optional, (2, 3)):  # onnxruntime compares these on loading
        fixed(product(replaced(call.shape_at(index), in_blocks)))
    call.require_shape(2, *replaced(shape, in_blocks, blocks))
    call.require_shape(3, *replaced(shape, in_blocks, ceil_div(blocks, per_item)))
    return call.result(replaced(shape, axis, *call.shape_at(1)))
