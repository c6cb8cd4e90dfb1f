"""Operators, reductions, and the casts that change no value."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import equal
from convspec.readers.importing.idioms import ORDER_MATTERS
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.proxy import Traced, Unfollowed
from convspec.readers.pytorch.sizes import plain

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def _binary(op: str, t: Tracer, input: Value, other: Value) -> Value:
    if isinstance(input, Traced) and isinstance(other, Traced):
        if op == "power":
            raise Unsupported("with an exponent that depends on the input")
        return t.layer(op, input, other)
    swapped = not isinstance(input, Traced)
    x, operand = (other, input) if swapped else (input, other)
    reverse = swapped and op in ORDER_MATTERS
    if isinstance(operand, torch.Tensor):
        return t.layer("arithmetic", x, op=op, reverse=reverse, **t.stored(operand))
    value = plain(operand)
    if isinstance(value, complex):
        raise Unsupported("with a complex number")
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


@translates("matmul")
def matmul(t: Tracer, input: Value, other: Value) -> Value:
    if min(input.ndim, other.ndim) < 2:
        raise Unsupported("of a vector")
    return t.layer("matmul", input, other)


@translates("mm")
def matrix_product(t: Tracer, input: Value, mat2: Value) -> Value:
    t.require(input.ndim == mat2.ndim == 2, "`mm` takes two matrices")
    return matmul(t, input, mat2)


@translates("bmm")
def batched_product(t: Tracer, input: Value, mat2: Value) -> Value:
    t.require(input.ndim == mat2.ndim == 3, "`bmm` takes two shapes of 3 axes")
    a, b = plain(input.shape[0]), plain(mat2.shape[0])
    t.require(equal(a, b), "`bmm` does not broadcast, and the batches are {a} and {b}", a=a, b=b)
    return matmul(t, input, mat2)


def _axes(input: Value, dim: Value) -> list[int]:
    """Those that a reduction's `dim` names."""
    axes: list[int] = [] if dim is None else plain(listed(dim))
    return axes or list(range(input.ndim))


def _reduce(op: str, t: Tracer, input: Value, dim: Value = None, keepdim: bool = False, *, dtype: Any = None) -> Value:
    if not input.ndim and dim in (None, 0, -1):  # as in `loss.mean()`
        return t.alias(input)
    axes = _axes(input, dim)
    spatial = sorted(axis + input.ndim * (axis < 0) for axis in axes) == [*range(2, input.ndim)]
    if spatial and axes and op in ("mean", "max"):
        return t.layer("global_avg_pool" if op == "mean" else "global_max_pool", input, keepdims=keepdim)
    return t.layer("reduce", input, op=op, axes=axes, keepdims=keepdim)


for _name, _op in {"mean": "mean", "sum": "sum", "amax": "max", "amin": "min"}.items():
    translates(_name)(partial(_reduce, _op))


def _extreme(op: str, t: Tracer, input: Value, dim: Value = None, keepdim: bool = False) -> Value:
    if isinstance(dim, torch.Tensor):
        return _binary(f"{op}imum", t, input, dim)
    values = _reduce(op, t, input, dim, keepdim)
    if dim is None:
        return values
    indices = t.alias(values)
    indices.unsupported = Unfollowed(f"arg{op}")
    return getattr(torch.return_types, op)((values, indices))


for _name in ("max", "min"):
    translates(_name)(partial(_extreme, _name))


@translates("norm")
def norm(t: Tracer, input: Value, p: Any = "fro", dim: Value = None, keepdim: bool = False, **others: Any) -> Value:
    if others.get("out") is not None:
        raise Unsupported("with `out`")
    if p not in (1, 2, "fro"):
        raise Unsupported(f"with `p` {p}")
    if p == "fro" and dim is not None and len(listed(dim)) > 2:
        t.refuse("PyTorch's default `norm` takes at most 2 axes; pass `p=2`")
    if p == 1:
        return _reduce("sum", t, input.abs(), dim, keepdim)
    return _reduce("sum", t, input.square(), dim, keepdim).sqrt()


@translates("var")
def variance(
    t: Tracer, input: Value, dim: Value = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Value:
    if isinstance(dim, bool):  # `x.var(False)`
        dim, unbiased = None, dim
    squares = (input - _reduce("mean", t, input, dim, keepdim=True)).square()
    biased = _reduce("mean", t, squares, dim, keepdim)
    if not (correction := int(unbiased) if correction is None else correction):
        return biased
    count = plain(math.prod(input.shape[axis] for axis in _axes(input, dim)))
    if not isinstance(count, int):  # no option can hold a free size as a number, so layers count the values
        count = _reduce("sum", t, squares * 0 + 1, dim, keepdim)
        return biased * count / (count - correction).clamp(min=0)
    return biased * (count / (count - correction) if count > correction else math.nan)


@translates("std")
def deviation(
    t: Tracer, input: Value, dim: Value = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Value:
    return variance(t, input, dim, unbiased, keepdim, correction=correction).sqrt()


@translates("clone")
def clone(t: Tracer, input: Value, *, memory_format: Any = None) -> Value:
    return t.alias(input)


@translates("to type type_as float double half bfloat16 cpu cuda contiguous detach requires_grad pos", view=True)
def cast(t: Tracer, input: Value, *args: Any, **kwargs: Any) -> Value:
    for argument in (*args, *kwargs.values()):
        kind = getattr(argument, "dtype", argument)
        if isinstance(kind, torch.dtype) and not kind.is_floating_point:
            raise Unsupported(f"with the type {kind}")
    if not isinstance(input, Traced):  # as in `self.mean.to(x)`
        return input.to(t.example.dtype)
    return t.alias(input)


@translates("new_tensor")
def new_tensor(t: Tracer, input: Value, data: Value, **placement: Any) -> Value:
    if isinstance(data, Traced):
        return t.alias(data)
    return torch.tensor(data, dtype=placement.get("dtype") or input.dtype, device=input.device)


@translates("is_floating_point")
def is_floating_point(t: Tracer, input: Value) -> bool:
    return True


@translates("is_complex")
def is_complex(t: Tracer, input: Value) -> bool:
    return False
