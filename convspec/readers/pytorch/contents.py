"""Follows what is known of tensors' values: sizes that pass through a tensor, and the range of an index."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from convspec.dims import at_least, maximum, minimum
from convspec.readers.pytorch.sizes import (
    FreeFloat,
    Symbolic,
    concrete,
    greatest,
    is_number,
    least,
    plain,
    square_root,
)
from convspec.readers.pytorch.tensor import RANDOM, Bounds, Contents, Traced, leaves, mapped, mixed, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.operators import TorchCall

MOST_VALUES = 32

# Operators whose results hold only values that went in: all of them, or some.
_KEEP_ALL = {
    *("view", "reshape", "view_as", "reshape_as", "flatten", "unflatten", "ravel", "squeeze", "unsqueeze", "permute"),
    *("transpose", "t", "T", "mT", "movedim", "expand", "expand_as", "broadcast_to", "repeat", "tile", "flip", "roll"),
    *("contiguous", "clone", "detach", "data", "cpu", "cuda", "repeat_interleave"),
}
_KEEP_SOME = {"getitem", "select", "narrow", "split", "chunk", "unbind", "index_select", "gather", "cat", "stack"}
_WRITES = {"setitem": 2, "scatter": 3, "masked_fill": 2}  # where each has the values that it puts among its input's
_CASTS = {"to", "type", "type_as", "int", "long", "short", "float", "double", "half", "bfloat16", "as_tensor"}


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    return a / b if rounding_mode is None else a // b if rounding_mode == "floor" else math.trunc(a / b)


def _clamp(value: Any, min: Any = None, max: Any = None) -> Any:
    value = value if min is None else greatest(value, min)
    return value if max is None else least(value, max)


_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "pow", "mod", "floordiv")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "remainder": operator.mod,
    "floor_divide": operator.floordiv,
    "rsub": lambda a, b: b - a,
    "div": _divide,
    "truediv": _divide,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": round,
    "trunc": math.trunc,
    "maximum": greatest,
    "minimum": least,
    "max": greatest,
    "min": least,
    "clamp": _clamp,
    "clip": _clamp,
    "sqrt": lambda n: square_root(n) if isinstance(n, Symbolic) else math.sqrt(n),
    "reciprocal": lambda n: 1 / n,
}
_OVER_ALL: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": greatest,
    "min": least,
}
_OVER_ALL |= {"all": lambda a, b: a and b, "any": lambda a, b: a or b}


def of_real(tensor: Any) -> Contents:
    if tensor.is_meta or not tensor.numel() or tensor.is_complex() or tensor.layout != torch.strided:
        return Contents()
    values = of_numbers(tensor.tolist()).values if tensor.numel() <= MOST_VALUES else None
    if tensor.is_floating_point():
        return Contents(values=values)
    return Contents(values=values, bounds=(int(tensor.min()), int(tensor.max())), tight=True)


def shape_of(numbers: Any) -> tuple[int, ...]:
    return (len(numbers), *shape_of([*numbers, None][0])) if isinstance(numbers, list | tuple) else ()


def of_numbers(numbers: Any) -> Contents:
    """Of a number, or of nested lists of them."""
    shape, flat = shape_of(numbers), list(leaves(numbers))
    if any(getattr(number, "from_data", False) for number in flat):
        return RANDOM  # they may be
    values = np.empty(len(flat), object)
    for index, number in enumerate(flat):
        values[index] = number
    whole = [size for number in flat if (size := _whole(number)) is not None]
    if not flat or len(whole) < len(flat):
        return Contents(values=values.reshape(shape))
    return Contents(False, values.reshape(shape), (reduce(minimum, whole), reduce(maximum, whole)), True)


def _whole(number: Any) -> Any:
    """The size that a number stands for, as `2.0` and `h * 1.0` do too."""
    if isinstance(number, FreeFloat):
        return q.numerator if (q := number.quotient) and q.faithful and q.denominator == 1 else None
    if isinstance(number, float):
        return int(number) if number.is_integer() else None
    return plain(number) if isinstance(number, int) else None


def of(value: Any) -> Contents:
    if isinstance(value, Traced):
        return value.contents
    return of_real(value) if isinstance(value, torch.Tensor) else of_numbers(value)


def follow(call: TorchCall, made: Sequence[Traced], reads: int | None) -> None:
    """Note what is known of a call's results. It reads the values of its first `reads` arguments, or of them all."""
    if reads == 0 or not made:  # its rule has said
        return
    read = leaves((call.args, call.kwargs) if reads is None else call.args[:reads])
    name = call.operation
    source = mixed(*(of(x) for x in read if isinstance(x, Traced | Symbolic)), RANDOM if call.is_random else Contents())
    if call.is_random or source.from_input:
        for y in made:
            y.contents = source
    else:
        known = _values(name, call, made)
        bounds, tight = (None, False) if known else _bounds(name, call, made[0].dtype)
        is_tight = tight and (not source.from_data or name in _KEEP_ALL | _CASTS)
        for index, y in enumerate(made):
            y.contents = of_numbers(known[index]) if known else source._replace(bounds=bounds, tight=is_tight)
    if name in ("sort", "argsort") and (order := made[-1]).ndim:  # it holds each position, whatever the values are
        dim = call.argument(1, "dim", "axis")
        length = order.sizes[-1 if dim is None else concrete(dim)]
        order.contents = Contents(source.from_data, order.contents.values, (0, length - 1), tight=True)


def _values(name: str, call: TorchCall, made: Sequence[Traced]) -> list[Any] | None:
    """Each result as nested lists."""
    tensors = call.arguments(torch.Tensor)[: 1 if name in _CASTS or name.endswith("_as") else None]
    small = all(all(isinstance(n, int) for n in y.sizes) and 0 < math.prod(y.sizes) <= MOST_VALUES for y in made)
    if not small or not tensors or any(of(x).values is None for x in tensors):
        return None
    if name in _KEEP_ALL | _KEEP_SOME:
        return _rearranged(call, tensors if name in ("cat", "stack") else tensors[:1])
    dtype = made[0].dtype
    if name in _OVER_ALL and len(tensors) == len(made) == 1 and math.prod(made[0].sizes) == 1:
        numbers = [as_element(dtype, reduce(_OVER_ALL[name], of(tensors[0]).values.flat))]
    elif name in _CASTS:
        numbers = [as_element(dtype, number) for number in of(tensors[0]).values.flat]
    elif name in _ON_NUMBERS and len(made) == 1 and not {"alpha", "dim"} & call.kwargs.keys():
        operands = [np.broadcast_to(of(x).values, made[0].shape).flat for x in call.args]
        options = {key: x.item() if isinstance(x, torch.Tensor) else x for key, x in call.kwargs.items()}
        function = partial(_ON_NUMBERS[name], **options)
        try:
            numbers = [as_element(dtype, *each, function=function) for each in zip(*operands, strict=True)]
        except (ArithmeticError, ValueError):
            if not dtype.is_floating_point:
                raise
            return None  # where Python raises, a tensor of floats gets an infinity or NaN
    else:
        return None
    return [of_numbers(numbers).values.reshape(made[0].sizes).tolist()]


def as_element(dtype: Any, *operands: Any, function: Callable[..., Any] = lambda number: number) -> Any:
    """A number, or a function of numbers, as a tensor of this type holds it."""
    number = function(*operands)
    if not dtype.is_floating_point:
        return bool(number) if dtype == torch.bool else math.trunc(number)

    def in_float32() -> float:  # 90 * 0.7 is 63 there, and just below 63 in Python
        return float(np.float32(function(*(x if x is None else np.float32(concrete(x)) for x in operands))))

    number = number * 1.0
    if dtype == torch.float32 and isinstance(number, FreeFloat):
        return FreeFloat(number.tracer, number.quotient, in_float32, from_data=number.from_data)
    return in_float32() if dtype == torch.float32 and not any(isinstance(x, Symbolic) for x in operands) else number


def _rearranged(call: TorchCall, moved: Sequence[Any]) -> list[Any] | None:
    """PyTorch moves the values' places as it would move the values."""
    pool: list[Any] = []

    def places(value: Any) -> Any:
        if not any(value is x for x in moved):
            return value
        pool.extend(of(value).values.flat)
        return torch.arange(len(pool) - of(value).values.size, len(pool)).reshape(of(value).values.shape)

    args, kwargs = mapped((call.args, call.kwargs), places)
    if call.target is not None or any(isinstance(value, Traced | Symbolic) for value in leaves((args, kwargs))):
        return None
    return [mapped(y.tolist(), pool.__getitem__) for y in leaves(call.function(*args, **kwargs))]


def _bounds(name: str, call: TorchCall, dtype: Any) -> tuple[Bounds | None, bool]:
    """The least and the greatest value of the result, and whether both are reached."""
    if dtype == torch.bool and name in _CASTS:
        return (0, 1), False
    if dtype in (torch.uint8, torch.int8, torch.int16):  # they may wrap around
        return None, False
    if name in ("clamp", "clip"):
        return _clamped(*(call.argument(position, key) for position, key in enumerate(("input", "min", "max"))))
    given = leaves(call.args[:1] if name in _KEEP_SOME else call.args)
    operands = [x for x in given if is_number(x) or isinstance(x, torch.Tensor)]
    if name in _KEEP_ALL | _CASTS and operands:
        return (kept := of(operands[0])).bounds, kept.tight
    if name == "where":  # without its condition, which comes second in the method
        operands = [call.argument(call.function is not torch.Tensor.where, "input"), call.argument(2, "other")]
    if name in _WRITES and "reduce" not in call.kwargs:
        operands = [call.args[0], call.argument(_WRITES[name], "src", "value")]
    known = [of(x) for x in operands]
    ends = [each.bounds for each in known if each.bounds]
    if not ends or len(ends) < len(known):
        return None, False
    (low, high), (other_low, other_high) = ends[0], ends[-1]
    if name in _KEEP_SOME or name == "where" or (name in _WRITES and len(operands) == 2):
        return (reduce(minimum, [end[0] for end in ends]), reduce(maximum, [end[1] for end in ends])), False
    # The extremes of two tensors meet if each varies along axes where the other does not.
    shapes = [sizes_of(x) if isinstance(x, torch.Tensor) else () for x in operands]
    apart = all(1 in pair for pair in zip(shapes[0][::-1], shapes[-1][::-1], strict=False))
    tight = all(each.tight for each in known) and (apart or len(known) == 1)
    assumed = (call.inputs[0].tracer if call.inputs else call.arguments(Symbolic)[0].tracer).builder.assumed
    by_positive = len(ends) == 2 and other_low == other_high and assumed.always(at_least(other_low, 1))
    has_factor = any(map(is_number, call.kwargs.values()))  # `alpha`
    match name, len(ends):
        case "add", 2 if not has_factor:
            return (low + other_low, high + other_high), tight
        case "sub", 2 if not has_factor:
            return (low - other_high, high - other_low), tight
        case "neg", 1:
            return (-high, -low), tight
        case "abs", 1:
            return (0, maximum(high, -low)), False
        case "mul", 2 if by_positive:
            return (low * other_low, high * other_low), tight
        case ("floor_divide" | "floordiv" | "div", 2) if by_positive and (
            name != "div" or call.kwargs.get("rounding_mode") == "floor"
        ):
            return (low // other_low, high // other_low), tight
        case ("remainder" | "mod", 2) if by_positive:
            return (0, other_low - 1), False
        case ("min" | "minimum" | "clamp_max", 2) if name != "min" or isinstance(operands[1], torch.Tensor):
            return (minimum(low, other_low), minimum(high, other_high)), tight
        case ("max" | "maximum" | "clamp_min", 2) if name != "max" or isinstance(operands[1], torch.Tensor):
            return (maximum(low, other_low), maximum(high, other_high)), tight
    return None, False


def _clamped(x: Any, floor: Any, ceiling: Any) -> tuple[Bounds | None, bool]:
    """With both limits, the result has bounds whatever went in."""
    limits = [(of(limit).bounds, pick) for limit, pick in ((floor, maximum), (ceiling, minimum)) if limit is not None]
    ends = [(bounds, pick) for bounds, pick in limits if bounds]
    own = of(x).bounds or ((ends[0][0][0], ends[1][0][1]) if len(ends) == 2 else None)
    if not own or len(ends) < len(limits):
        return None, False
    for (low, high), pick in ends:
        own = pick(own[0], low), pick(own[1], high)
    return own, of(x).tight and not any(isinstance(limit, torch.Tensor) for limit in (floor, ceiling))
