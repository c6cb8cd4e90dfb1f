"""Operators that keep their input's shape, or broadcast several: arithmetic, comparisons and casts."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import all_of, any_of, divisible, equal, negated, product, unequal
from convspec.graph import strides
from convspec.readers.importing import idioms
from convspec.readers.importing.errors import Unsupported
from convspec.readers.pytorch import contents, memory
from convspec.readers.pytorch.operators.table import TorchCall, Value, family, listed, translates
from convspec.readers.pytorch.sizes import FreeInt, Symbolic, plain
from convspec.readers.pytorch.tensor import Traced, leaves, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


# PyTorch tags most of these itself. They are named here to be tried as built-in layers first, or for lack of a tag.
_POINTWISE = """pointwise add sub subtract mul multiply div divide truediv true_divide floor_divide floordiv mod
pow float_power maximum minimum fmax fmin addcmul neg negative square rsqrt reciprocal abs absolute sqrt exp log erf sin
cos floor round fix clamp clip clamp_min clamp_max eq ne lt le gt ge greater less greater_equal less_equal not_equal and
or xor __rand__ ror rxor invert lshift rshift isfinite isreal isinf isneginf isposinf polar complex
copysign expit
logit ndtr arccos arcsin arctan arctan2 arccosh arcsinh arctanh heaviside where lerp copy conj resolve_conj
resolve_neg positive relu relu6 selu celu silu mish sigmoid tanh softsign softplus hardsigmoid hardswish hardtanh
leaky_relu elu gelu log_sigmoid hardshrink softshrink threshold rrelu fake_quantize_per_tensor_affine"""
_DIVISIONS = ("div", "divide", "floor_divide", "floordiv", "mod", "remainder", "fmod")


@family("rsub mvlgamma isclose", layout="probed", stores=True)
@family("masked_fill", layout="contiguous", stores=True)
@family(_POINTWISE, layout="like all", stores=True)
def pointwise(t: Tracer, call: TorchCall, probe: Value) -> Value:
    operands = call.arguments(torch.Tensor)
    if call.operation == "where" and len(operands) == len(call.args) + len(call.kwargs) == 1:
        return t.traced(operands[0]).nonzero(as_tuple=True)
    shape = t.broadcast(*map(sizes_of, operands)) if operands else ()
    divisor = call.argument(1, "other") if call.operation in _DIVISIONS else None
    if isinstance(divisor, FreeInt) and not probe.is_floating_point() and not probe.is_complex():
        fits = any_of([unequal(divisor.size, 0), equal(product(shape), 0)])
        t.require(fits, "it divides whole numbers by {divisor}", rule="input-too-small", divisor=divisor.size)
    return t.result(*[shape] * len([*leaves(probe)]), pointwise=True)


@family("softmax log_softmax softmin tril triu renorm", layout="contiguous")
@family("cumsum cumprod cummax cummin logcumsumexp bernoulli poisson isin", layout="contiguous")
@family("flip fliplr flipud sort argsort msort", layout="like the first")
@family("uniform random exponential cauchy geometric log_normal")
def same_shape(t: Tracer, call: TorchCall, probe: Value) -> Value:
    """Each result has the shape of the input, whatever the other arguments are."""
    return t.results_like(probe, [sizes_of(call.argument(0, "input"))])


@family("roll fft_fftshift fft_ifftshift")
def roll(t: Tracer, call: TorchCall, probe: Value) -> Value:
    is_flat = call.operation == "roll" and call.argument(2, "dims") in (None, (), [])  # it rolls a flat copy
    order: memory.Order = "contiguous" if is_flat else "format"
    y = memory.follow(t, same_shape(t, call, probe), order, [call.argument(0, "input")])
    if memory.is_dense(y) or call.operation != "roll":
        return y if memory.is_dense(y) else y.lay_out(None)
    # It joins two pieces, and an empty one does not pass for channels last.
    pairs = zip(plain(listed(call.argument(1, "shifts"))), listed(call.argument(2, "dims")), strict=True)
    moves = all_of(negated(divisible(shift, y.sizes[t.axis(dim, y.ndim)])) for shift, dim in pairs)
    return y.lay_out(y.strides, y, where=moves)


@translates("fill zero", reads=0, layout="like the first")
def fill(t: Tracer, input: Value, value: Value = 0) -> Value:
    y = t.result(input.sizes, pointwise=True)
    y.contents = contents.of(value)._replace(values=None)
    return y


def _binary(op: str, t: Tracer, input: Value, other: Value) -> Value:
    if isinstance(input, Traced) and isinstance(other, Traced):
        if op == "power":
            raise Unsupported("with an exponent that depends on the input")
        return t.layer(op, input, other)
    swapped = not isinstance(input, Traced)
    x, operand = (other, input) if swapped else (input, other)
    reverse = swapped and op in idioms.ORDER_MATTERS
    if isinstance(operand, Symbolic) or not isinstance(x, Traced):
        raise Unsupported("with a number that is computed from sizes")
    if isinstance(operand, torch.Tensor):
        if not operand.numel():
            raise Unsupported("with an empty tensor")
        if not x.ndim and not operand.ndim:
            raise Unsupported("of scalars")
        return t.layer("arithmetic", x, op=op, reverse=reverse, **t.stored(operand))
    value = plain(operand)
    if not math.isfinite(value):
        raise Unsupported("with a number that is not finite")
    if (op, value) in (("add", 0), ("multiply", 1)):  # as `sum` starts
        return t.alias(x)
    return t.layer("arithmetic", x, op=op, reverse=reverse, value=int(value) if isinstance(value, bool) else value)


translates("mul multiply")(partial(_binary, "multiply"))
translates("maximum")(partial(_binary, "maximum"))
translates("minimum")(partial(_binary, "minimum"))


@translates("add")
def add(t: Tracer, input: Value, other: Value, *, alpha: float = 1) -> Value:
    return _binary("add", t, input, other if alpha == 1 else other * alpha)


@translates("sub subtract")
def subtract(t: Tracer, input: Value, other: Value, *, alpha: float = 1) -> Value:
    return _binary("subtract", t, input, other if alpha == 1 else other * alpha)


@translates("rsub")
def subtract_from(t: Tracer, input: Value, other: Value) -> Value:
    return _binary("subtract", t, other, input)


@translates("div divide truediv true_divide")
def divide(t: Tracer, input: Value, other: Value, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode is not None:
        raise Unsupported("with a `rounding_mode`")
    return _binary("divide", t, input, other)


@translates("pow")
def power(t: Tracer, input: Value, exponent: Value) -> Value:
    return _binary("power", t, input, exponent)


@translates("addcmul")
def add_product(t: Tracer, input: Value, tensor1: Value, tensor2: Value, *, value: float = 1) -> Value:
    return add(t, input, tensor1 * tensor2, alpha=value)


def _with_number(op: str, value: float, t: Tracer, input: Value) -> Value:
    return _binary(op, t, input, value)


translates("neg negative")(partial(_with_number, "multiply", -1))
translates("square")(partial(_with_number, "power", 2))
translates("rsqrt")(partial(_with_number, "power", -0.5))
translates("reciprocal")(partial(_with_number, "power", -1))


def _function(op: str, t: Tracer, input: Value) -> Value:
    return t.layer("math", input, op=op)


for _name in ("abs", "sqrt", "exp", "log", "erf", "sin", "cos", "floor"):
    translates(_name)(partial(_function, _name))


@translates("clone")
def clone(t: Tracer, input: Value, *, memory_format: Any = None) -> Value:
    if memory_format not in (None, torch.preserve_format):
        return contiguous(t, input, memory_format)
    return memory.follow(t, t.alias(input), "like the first", [input])


@translates("contiguous", view=True)
def contiguous(t: Tracer, input: Value, memory_format: Any = torch.contiguous_format) -> Value:
    if memory_format != torch.contiguous_format:
        rank = 4 if memory_format == torch.channels_last else 5
        t.require(input.ndim == rank, f"`{memory_format}` takes {rank} axes, but gets {{shape}}", shape=input.sizes)
    # A tensor that is in this order already stays as it is, with whatever strides its axes of size 1 have.
    wanted = memory.in_format(input.sizes, memory_format)
    if input.strides_hold is not True:
        return t.alias(input).lay_out(wanted, units=False)
    layout = input.sizes, tuple(map(t.builder.assumed.simplified, input.strides))
    units = input.unit_strides_hold if layout[1] == wanted else negated(memory.lies_as(layout, wanted))
    return t.alias(input).lay_out(wanted, units=units)


@translates("detach data requires_grad pos cpu cuda pin_memory as_subclass", view=True, reads=1)
def unchanged(t: Tracer, input: Value, *args: Any, **kwargs: Any) -> Value:
    return t.alias(input)


@translates("to type type_as", view=True, reads=1)
def cast(t: Tracer, input: Value, *args: Any, memory_format: Any = None, **kwargs: Any) -> Value:
    if t.calls[-1].name == "type" and not args and not kwargs:
        return torch.empty(0, dtype=input.dtype, device=input.device).type()
    given = [
        each for each in (*args, *kwargs.values()) if hasattr(each, "dtype") or isinstance(each, torch.dtype | type)
    ]
    if t.calls[-1].name == "type" and isinstance(name := [*args, *kwargs.values()][0], str):
        given = [getattr(torch, name.rpartition(".")[2])]
    wanted = given[0] if given else input.dtype
    is_python = isinstance(wanted, type) and wanted.__name__ in ("int", "float", "bool")
    dtype = (
        getattr(torch, {"int": "int64", "float": "float64", "bool": "bool"}[wanted.__name__]) if is_python else wanted
    )
    y = t.typed(input, getattr(dtype, "dtype", dtype))
    y = y if y.tensor is input.tensor else memory.follow(t, y, "like the first", [input])
    if memory_format in (None, torch.preserve_format):
        return y
    z = contiguous(t, y, memory_format)  # but `to` leaves a tensor as it is if it merely passes for that format
    if y.tensor is input.tensor:
        z.lay_out(z.strides if y.strides in (z.strides, strides.dense(y.sizes)) else None, y, z)
    return z


def _cast_to(dtype: Any, t: Tracer, input: Value, memory_format: Any = None) -> Value:
    return cast(t, input, dtype, memory_format=memory_format)


for _name in ("float", "double", "half", "bfloat16", "cfloat", "cdouble", "long", "int", "short", "bool"):
    translates(_name, view=True)(partial(_cast_to, getattr(torch, _name)))
translates("byte", view=True)(partial(_cast_to, torch.uint8))
translates("char", view=True)(partial(_cast_to, torch.int8))
