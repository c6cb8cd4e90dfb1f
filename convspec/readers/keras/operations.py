"""Functions of `keras.ops`, and Python's operators on tensors."""

from __future__ import annotations

from itertools import pairwise, zip_longest
from typing import Any

from convspec.dims import Size, at_least, fixed
from convspec.graph import Tensor
from convspec.readers.importing import idioms
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.keras.call import LayerCall, only_tensors, translates
from convspec.readers.keras.model import leaves, nested_shape

_BINARY = {f"ops.{name}": name.lower() for name in ("Add", "Subtract", "Multiply", "Divide", "Power")}
_BINARY |= {"ops.TrueDivide": "divide", "ops.Maximum": "maximum", "ops.Minimum": "minimum"}
_UNARY = {
    **{f"ops.{name.capitalize()}": layer for name, layer in idioms.FUNCTIONS.items()},
    **{f"ops.{name}": builtin(name.lower()) for name in ("Relu", "Relu6", "Selu", "Silu", "Mish", "Sigmoid", "Tanh")},
    **dict.fromkeys(("Identity", "ActivityRegularization", "ops.StopGradient"), builtin("identity")),
    "ops.Absolute": idioms.FUNCTIONS["abs"],
    "ops.Softplus": builtin("softplus"),
    "ops.Softsign": builtin("softsign"),
    "ops.HardSigmoid": builtin("hard_sigmoid"),
    "ops.HardTanh": builtin("hard_tanh"),
    "ops.HardSilu": builtin("hard_swish"),
}
# These have a shape rule and no values.
_POINTWISE = (
    *("Arccos", "Arccosh", "Arcsin", "Arcsinh", "Arctan", "Arctanh", "Ceil", "Cosh", "Erfc", "Erfinv", "Exp2", "Expm1"),
    *("Isfinite", "Isinf", "Isnan", "Log10", "Log1p", "Log2", "LogicalNot", "NanToNum", "Round", "Sign", "Sinh", "Tan"),
    *("OnesLike", "ZerosLike", "Celu", "HardShrink", "LogSigmoid", "SoftShrink", "Squareplus", "TanhShrink"),
)
_ALONG_AXES = ("Flip", "Roll", "Normalize")
_BROADCASTING = (
    *("Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual", "LogicalAnd", "LogicalOr", "LogicalXor"),
    *("Arctan2", "DivideNoNan", "FloorDivide", "Hypot", "Logaddexp", "Mod", "SquaredDifference", "Where"),
)
_REDUCING = ("All", "Any", "Argmax", "Argmin", "Logsumexp", "Median", "Prod", "Std", "Var")


def _listed(value: Any) -> list[Any] | None:
    return None if value is None else list(leaves(value))


@translates(*_BINARY)
def _binary(call: LayerCall) -> Tensor:
    op, a, b = _BINARY[call.operator], call.argument(0, "x1"), call.argument(1, "x2")
    if not isinstance(b, Tensor):
        return call.add(call.x, call.with_values(op, b))
    if not isinstance(a, Tensor):
        return call.add(b, call.with_values(op, a, reverse=True))
    if op == "power":
        return call.result(call.broadcast(call.shape(a), call.shape(b)))[0]
    # Unlike the merging layers, operators match shapes from their last axes, and broadcast the batch.
    rank = max(len(call.shape(a)), len(call.shape(b)))
    a, b = (call.add_intermediate(x, *idioms.raising_rank(len(call.shape(x)), rank)) for x in (a, b))
    return call.add(_with_batch_of(call, a, b), builtin(op, _with_batch_of(call, b, a)))


def _with_batch_of(call: LayerCall, x: Tensor, other: Tensor) -> Tensor:
    shape, wanted = call.shape(x), call.shape(other)
    if shape[:1] != (1,) or wanted[0] == 1:
        return x
    return call.add_intermediate(x, builtin("expand", shape=[wanted[0], *[1] * (len(shape) - 1)]))


@translates(*(f"ops.{name}" for name in _BROADCASTING))
def _broadcast(call: LayerCall) -> Tensor:
    operands = [*call.args, *call.kwargs.values()]
    if call.operator == "ops.Where" and len([each for each in operands if each is not None]) < 3:
        raise Unsupported("of a condition alone")
    shape = call.broadcast(*(call.shape(x) if isinstance(x, Tensor) else nested_shape(x) for x in operands))
    return call.result(shape, pointwise=len(call.tensors) == 1 and shape == call.x_shape)[0]


@translates(*(f"ops.{name}" for name in _POINTWISE + _ALONG_AXES))
def _same_shape(call: LayerCall) -> list[Tensor]:
    _axes(call)
    return call.result(call.x_shape, pointwise=call.operator.removeprefix("ops.") in _POINTWISE)


def _axes(call: LayerCall) -> list[int]:
    """The axes that the operation works along, counted from 0. They are all of them unless `axis` says otherwise."""
    rank, given = len(call.x_shape), _listed(call.config.get("axis"))
    if given and call.operator == "ops.Roll":  # only this may name an axis twice
        return [call.axis(axis, rank) for axis in given]
    return call.distinct_axes(range(rank) if given is None else given, rank)


@translates(*(f"ops.{name}" for name in _REDUCING))
def _reduced_shape(call: LayerCall) -> list[Tensor]:
    return call.result(idioms.reduced_shape(call.x_shape, _axes(call), bool(call.config.get("keepdims"))))


@translates("ops.Tile", "ops.Repeat")
def _repeated(call: LayerCall) -> list[Tensor]:
    shape, counts = call.x_shape, _sizes(call.config["repeats"])
    if call.operator == "ops.Repeat":
        if len(counts) > 1 or call.config.get("axis") is None:
            raise Unsupported("with several counts, or no axis")
        counts = [counts[0] if axis in _axes(call) else 1 for axis in range(len(shape))]
    call.refuse_empty(counts)
    pairs = zip_longest(reversed(shape), reversed(counts), fillvalue=1)
    return call.result(tuple(size * count for size, count in pairs)[::-1])


def _sizes(value: Any) -> list[Size]:
    sizes = list(leaves(value))
    if not sizes or any(size is None or isinstance(size, Tensor) for size in sizes):
        raise Unsupported("with sizes that are not numbers")
    return sizes


@translates(*_UNARY)
def _unary(call: LayerCall) -> Tensor:
    return call.add(call.x, _UNARY[call.operator])


@translates("ops.Clip")
def _clip(call: LayerCall) -> Tensor:
    return call.add(call.x, idioms.clipping(call.config["x_min"], call.config["x_max"]))


@translates("ops.Cast", "ops.ConvertToTensor")
def _cast(call: LayerCall) -> Tensor:
    if "float" not in (call.config.get("dtype") or "float"):
        return call.result(call.x_shape, pointwise=True)[0]
    return call.add(call.x)


@translates("ops.Mean", "ops.Sum", "ops.Max", "ops.Min", "ops.Amax", "ops.Amin")
def _reduce(call: LayerCall) -> Tensor:
    op, config = call.operator.removeprefix("ops.").lower().removeprefix("a"), call.config
    axes = list(range(len(call.x_shape))) if config.get("axis") is None else _listed(config["axis"])
    chain = [builtin("reduce", op=op, axes=axes, keepdims=config.get("keepdims") or None)] if axes else []
    initial = [] if config.get("initial") is None else [idioms.by_number(f"{op}imum", config["initial"])]
    return call.add(call.x, *chain, *initial)


@translates("ops.Matmul")
def _matmul(call: LayerCall) -> Tensor:
    a, b = only_tensors([call.argument(0, "x1"), call.argument(1, "x2")])
    if min(len(call.shape(a)), len(call.shape(b))) < 2:
        raise Unsupported("of a vector")
    return call.add(a, builtin("matmul", b))


@translates("ops.Concatenate", "ops.Stack")
def _join(call: LayerCall) -> Tensor:
    tensors, axis = only_tensors(call.argument(0, "xs" if "xs" in call.kwargs else "x")), call.config.get("axis", 0)
    if call.operator == "ops.Stack":
        tensors = [call.add_intermediate(x, builtin("unsqueeze", axes=[axis])) for x in tensors]
    return call.add(tensors[0], builtin("concat", *tensors[1:], axis=axis))


@translates("ops.Split")
def _split(call: LayerCall) -> list[Tensor]:
    cuts, axis = call.config["indices_or_sections"], call.axis(call.config.get("axis", 0), len(call.x_shape))
    if isinstance(cuts, int):
        return call.add_all(call.x, builtin("split", axis=axis, parts=cuts))
    length = call.x_shape[axis]
    edges = [0, *(cut if cut >= 0 else cut + length for cut in cuts), length]
    call.refuse_empty(sizes := [stop - start for start, stop in pairwise(edges)])
    return call.add_all(call.x, builtin("split", axis=axis, sizes=sizes))


@translates("ops.Reshape")
def _reshape(call: LayerCall) -> Tensor:
    return call.add(call.x, builtin("reshape", shape=_sizes(call.config["newshape"])))


@translates("ops.Transpose")
def _transpose(call: LayerCall) -> Tensor:
    order = call.config.get("axes") or list(reversed(range(len(call.x_shape))))
    return call.add(call.x, builtin("permute", axes=order))


@translates("ops.Swapaxes")
def _swap_axes(call: LayerCall) -> Tensor:
    rank = len(call.x_shape)
    a, b = (call.axis(call.config[key], rank) for key in ("axis1", "axis2"))
    return call.add(call.x, idioms.swapping(rank, a, b))


@translates("ops.Moveaxis")
def _move_axes(call: LayerCall) -> Tensor:
    rank = len(call.x_shape)
    sources = [call.axis(axis, rank) for axis in leaves(call.config["source"])]
    destinations = [call.axis(axis, rank) for axis in leaves(call.config["destination"])]
    return call.add(call.x, idioms.moving(rank, sources, destinations))


@translates("ops.Squeeze", "ops.ExpandDims")
def _squeeze(call: LayerCall) -> Tensor:
    type = "squeeze" if call.operator == "ops.Squeeze" else "unsqueeze"
    return call.add(call.x, builtin(type, axes=_listed(call.config.get("axis"))))


@translates("ops.Pad")
def _pad(call: LayerCall) -> Tensor:
    mode, given, amounts = call.config.get("mode", "constant"), call.config["pad_width"], call.integers("pad_width", 0)
    pairs = [
        (a, b) for a, b in (given if len(nested_shape(given)) > 1 else [amounts * 2 if len(amounts) == 1 else given])
    ]
    if len(pairs) == 1:  # a number or a pair is for every axis
        pairs *= len(call.x_shape)
    call.require_rank(call.x, len(pairs))
    for axis, size in enumerate(call.x_shape) if mode == "symmetric" else ():
        for amount in pairs[axis]:
            message = "a size of {size} is too small for `symmetric` padding of {amount}"
            call.require(at_least(size, amount), message, axis=axis, size=size, amount=amount)
    if mode not in ("constant", "reflect"):
        y = call.add(call.x, *idioms.padding(pairs, call.dialect, "zeros", 0))
        return call.without_values(y, f"with `mode` {mode}")
    value = call.argument(1, "constant_values") or 0
    return call.add(call.x, *idioms.padding(pairs, call.dialect, "zeros" if mode == "constant" else mode, value))


@translates("ops.DepthToSpace", "ops.SpaceToDepth")
def _shuffle(call: LayerCall) -> Tensor:
    type = "pixel_shuffle" if call.operator == "ops.DepthToSpace" else "pixel_unshuffle"
    return call.add(call.x, *call.in_own_layout(2, builtin(type, factor=call.config["block_size"])))


@translates("ops.GetItem")
def _get_item(call: LayerCall) -> Tensor:
    key, shape = call.argument(1, "key"), call.x_shape
    key = key if isinstance(key, list) else [key]
    if not all(item is None or item is ... or isinstance(item, int | slice) for item in key):
        raise Unsupported("with an array of indices")
    rest = len(shape) - sum(item is not None and item is not ... for item in key)
    key = [each for item in key for each in ([slice(None)] * rest if item is ... else [item])]
    on_axes = [item for item in key if item is not None]
    call.require(len(on_axes) <= len(shape), "it has more indices than {shape} has axes", shape=shape)
    chain = []
    for axis, (item, size) in enumerate(zip(on_axes, shape, strict=False)):
        if isinstance(item, int):  # a slice would clamp a position that is out of range, where taking it fails
            message = f"it takes position {item}, but the axis has {{size}}"
            call.require(at_least(size, item + 1 if item >= 0 else -item), message, axis=axis, size=size)
            chain.append(idioms.slicing(axis, slice(item, None if item == -1 else item + 1)))
        elif item.start not in (None, 0) or item.stop is not None or item.step not in (None, 1):
            if all(isinstance(each, int | None) for each in (size, *leaves(item))):
                call.refuse_empty([len(range(fixed(size))[item])])
            backwards = isinstance(item.step, int) and item.step < 0
            start = None if item.start == 0 and not backwards else item.start
            chain.append(idioms.slicing(axis, slice(start, item.stop, item.step)))
    if dropped := [axis for axis, item in enumerate(on_axes) if isinstance(item, int)]:
        chain.append(builtin("squeeze", axes=dropped))
    in_result = [item for item in key if not isinstance(item, int)]
    if added := [axis for axis, item in enumerate(in_result) if item is None]:
        chain.append(builtin("unsqueeze", axes=added))
    return call.add(call.x, *chain)
