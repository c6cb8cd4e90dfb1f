"""Operators that reduce some axes, or take the first few along one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import Shape, all_of, at_least, at_most, maximum, product
from convspec.graph import Tensor
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import replaced
from convspec.readers.pytorch.operators.table import TorchCall, Value, family, listed, translates
from convspec.readers.pytorch.sizes import plain
from convspec.readers.pytorch.tensor import Traced, leaves, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


_DIM_THIRD = ("norm", "linalg_norm", "linalg_vector_norm", "linalg_matrix_norm", "quantile", "nanquantile")
_DEFAULT_DIM = {"linalg_matrix_norm": (-2, -1), "mode": -1}
_NEED_VALUES = ("max", "min", "amax", "amin", "aminmax", "argmax", "argmin", "mode", "quantile", "nanquantile")


@family(
    """mean sum prod nansum nanmean var std var_mean std_mean logsumexp all any count_nonzero median nanmedian
    is_all_true is_any_true""",
    layout="contiguous",
)
@family("max min quantile nanquantile", layout="probed")
@family(" ".join((*_DIM_THIRD, *_NEED_VALUES)), layout="contiguous")
def reduction(t: Tracer, call: TorchCall, probe: Value) -> Value:
    name, x = call.operation, t.traced(call.argument(0, "input"))
    dim = call.argument(2 if name in _DIM_THIRD else 1, "dim", "other")
    if isinstance(dim, torch.Tensor):  # `torch.max(x, y)`
        return t.result(t.broadcast(*map(sizes_of, call.arguments(torch.Tensor))), pointwise=True)
    quantiles = call.argument(1, "q")
    front = sizes_of(quantiles) if isinstance(quantiles, torch.Tensor) else ()
    axes = _axes(t, x, _DEFAULT_DIM.get(name) if dim is None else dim)
    order = call.argument(1, "p", "ord") if name in ("norm", "linalg_vector_norm") else None
    has_no_identity = isinstance(order, int | float) and not 0 <= order < math.inf
    if name in _NEED_VALUES or has_no_identity or (name.endswith("median") and dim is not None):
        _require_values(t, x, axes)
    kept = next(leaves(probe)).ndim == x.ndim + len(front)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.sizes) if kept or axis not in axes]
    return t.results_like(probe, [(*front, *shape)])


def _axes(t: Tracer, input: Value, dim: Value) -> list[int]:
    """Those that a reduction's `dim` names. In `x.var(False)` it names none."""
    axes = [] if dim is None or isinstance(dim, bool) else [t.axis(each, input.ndim) for each in listed(dim)]
    return (axes or list(range(input.ndim))) if input.ndim else []


def _require_values(t: Tracer, x: Traced, axes: Sequence[int]) -> None:
    for axis in axes:
        message = f"`{t.calls[-1].operation}` has no values to choose from in {{shape}}"
        t.require(at_least(x.sizes[axis], 1), message, rule="input-too-small", axis=axis, shape=x.sizes)


def _reduce(op: str, t: Tracer, input: Value, dim: Value = None, keepdim: bool = False, *, dtype: Any = None) -> Value:
    if not input.ndim:  # as in `loss.mean()`
        return t.alias(input)
    axes = _axes(t, input, dim)
    _require_values(t, input, axes if op in ("max", "min") else ())
    has_values = t.never_empty(input.sizes)
    if sorted(axes) == [*range(2, input.ndim)] and op in ("mean", "max") and (has_values or t.network.needs_values):
        return t.layer("global_avg_pool" if op == "mean" else "global_max_pool", input, keepdims=keepdim)
    return t.layer("reduce", input, op=op, axes=axes if dim is None else plain(listed(dim)) or axes, keepdims=keepdim)


for _name, _op in {"mean": "mean", "sum": "sum", "amax": "max", "amin": "min"}.items():
    translates(_name)(partial(_reduce, _op))


def _extreme(op: str, t: Tracer, input: Value, dim: Value = None, keepdim: bool = False) -> Value:
    if isinstance(dim, torch.Tensor):
        return getattr(torch, f"{op}imum")(input, dim)
    values = _reduce(op, t, input, dim, keepdim)
    if dim is None:
        return values
    # Most callers drop the indices, so they become a layer only once they are read.
    indices = Traced(t, Tensor(values.tensor.name, values.sizes, values.tensor.node, "int64"))
    indices.stale = f"`arg{op}`"
    return getattr(torch.return_types, op)((values, indices))


for _name in ("max", "min"):
    translates(_name)(partial(_extreme, _name))


@translates("norm linalg_vector_norm")
def norm(t: Tracer, input: Value, p: Any = 2, dim: Value = None, keepdim: bool = False, **others: Any) -> Value:
    p = others.get("ord", p)
    if p not in (1, 2, "fro") or input.is_complex():
        raise Unsupported(f"with `p` {p}")
    if p == 1:
        return _reduce("sum", t, input.abs(), dim, keepdim)
    return _reduce("sum", t, input.square(), dim, keepdim).sqrt()


@translates("dist")
def distance(t: Tracer, input: Value, other: Value, p: Any = 2) -> Value:
    return (input - other).norm(p)


@translates("var")
def variance(
    t: Tracer, input: Value, dim: Value = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Value:
    if input.is_complex() or not input.ndim:
        raise Unsupported
    if isinstance(dim, bool):  # `x.var(False)`
        dim, unbiased = None, dim
    squares = (input - _reduce("mean", t, input, dim, keepdim=True)).square()
    biased = _reduce("mean", t, squares, dim, keepdim)
    if not (correction := int(unbiased) if correction is None else correction):
        return biased
    count = product(input.sizes[axis] for axis in _axes(t, input, dim))
    if isinstance(count, int):
        return biased * (count / (count - correction) if count > correction else math.nan)
    counted = _reduce("sum", t, squares * 0 + 1, dim, keepdim)  # no option can hold a free size as a number
    return biased * counted / (counted - correction).clamp(min=0)


@translates("std")
def deviation(
    t: Tracer, input: Value, dim: Value = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Value:
    return variance(t, input, dim, unbiased, keepdim, correction=correction).sqrt()


@translates("topk", layout="contiguous")
def top_k(t: Tracer, input: Value, k: Value, dim: Value = -1, largest: bool = True, sorted: bool = True) -> Value:
    axis = _ranked(t, input, k, dim, least=0)
    return _with_indices(t, "topk", replaced(input.sizes, axis, plain(k)) if input.ndim else ())


@translates("kthvalue", layout="contiguous")
def kth_value(t: Tracer, input: Value, k: Value, dim: Value = -1, keepdim: bool = False) -> Value:
    axis = _ranked(t, input, k, dim, least=1)
    return _with_indices(t, "kthvalue", replaced(input.sizes, axis, *[1] * keepdim) if input.ndim else ())


def _ranked(t: Tracer, input: Value, k: Value, dim: Value, least: int) -> int:
    axis = t.axis(dim, input.ndim)
    k, size = plain(k), input.sizes[axis] if input.ndim else 1
    fits = all_of([at_least(k, least), at_most(k, size)])
    t.require(fits, "`k` is {k}, but the axis has {size}", rule="input-too-small", axis=axis, k=k, size=size)
    return axis


def _with_indices(t: Tracer, name: str, shape: Shape) -> Value:
    values, indices = t.result(shape, shape)
    indices.tensor.dtype = "int64"
    return getattr(torch.return_types, name)((values, indices))


@translates("diff", layout="probed")
def difference(
    t: Tracer, input: Value, n: int = 1, dim: Value = -1, prepend: Value = None, append: Value = None
) -> Value:
    t.require(input.ndim > 0 and n >= 0, "`diff` takes no scalar, and no negative order")
    y = torch.cat([x for x in (prepend, input, append) if x is not None], dim)
    axis = t.axis(dim, y.ndim)
    return t.operator("diff", [y], replaced(y.sizes, axis, maximum(y.sizes[axis] - n, 0)) if n else input.sizes)
