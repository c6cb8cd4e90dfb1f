"""Activations and dropout."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.readers.importing.errors import Unsupported
from convspec.readers.pytorch.operators.table import Value, translates
from convspec.readers.pytorch.sizes import Symbolic, plain

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def _activation(type: str, t: Tracer, input: Value) -> Value:
    return t.layer(type, input)


for _name in ("relu", "relu6", "selu", "silu", "mish", "sigmoid", "tanh", "softsign"):
    translates(_name)(partial(_activation, _name))
translates("hardsigmoid")(partial(_activation, "hard_sigmoid"))
translates("hardswish")(partial(_activation, "hard_swish"))


@translates("leaky_relu")
def leaky_relu(t: Tracer, input: Value, negative_slope: float = 0.01) -> Value:
    return t.layer("leaky_relu", input, slope=negative_slope)


@translates("elu")
def elu(t: Tracer, input: Value, alpha: float = 1) -> Value:
    return t.layer("elu", input, alpha=alpha)


@translates("gelu")
def gelu(t: Tracer, input: Value, *, approximate: str = "none") -> Value:
    return t.layer("gelu", input, approximate=approximate)


@translates("prelu", layout="like the first")
def prelu(t: Tracer, input: Value, weight: Value) -> Value:
    t.require_same_type(input, weight)
    count = weight.numel()
    weights = {"weight": weight if weight.ndim else weight[None]}
    return t.layer("prelu", input, weights=weights, num_parameters=None if count == 1 else count)


@translates("softplus")
def softplus(t: Tracer, input: Value, beta: float = 1, threshold: float = 20) -> Value:
    if threshold < 20:  # from there on it makes no difference that a float can show
        raise Unsupported("with a `threshold` below 20")
    return t.layer("softplus", input) if beta == 1 else t.layer("softplus", input * beta) / beta


@translates("glu", layout="probed")
def glu(t: Tracer, input: Value, dim: int = -1) -> Value:
    t.require(input.ndim > 0, "`glu` takes no scalar")
    values, gates = t.layer("split", input, parts=2, axis=dim)
    return values * gates.sigmoid()


@translates("hardtanh")
def hardtanh(t: Tracer, input: Value, min_val: float = -1, max_val: float = 1) -> Value:
    return t.layer("relu6", input) if (min_val, max_val) == (0, 6) else clamp(t, input, min_val, max_val)


@translates("clamp clip clamp_min")
def clamp(t: Tracer, input: Value, min: Value = None, max: Value = None) -> Value:
    if isinstance(min, torch.Tensor) or isinstance(max, torch.Tensor):
        y = input if min is None else input.maximum(min)
        return y if max is None else y.minimum(max)
    if isinstance(min, Symbolic) or isinstance(max, Symbolic) or (None not in (min, max) and min > max):
        raise Unsupported("with such bounds")
    low, high = plain(min), plain(max)
    return t.layer("clip", input, min=None if low == -math.inf else low, max=None if high == math.inf else high)


@translates("clamp_max")
def clamp_max(t: Tracer, input: Value, max: Value) -> Value:
    return clamp(t, input, None, max)


def _softmax(type: str, t: Tracer, input: Value, dim: Value = None, _stacklevel: int = 3, dtype: Any = None) -> Value:
    if not input.ndim:
        raise Unsupported("of a scalar")
    return t.layer(type, input, axis=dim)


for _name in ("softmax", "log_softmax"):
    translates(_name)(partial(_softmax, _name))


@translates("dropout dropout2d dropout3d alpha_dropout feature_dropout feature_alpha_dropout", view=True)
def dropout(t: Tracer, input: Value, p: float = 0.5, training: bool = True, train: bool = True) -> Value:
    if not 0 <= p <= 1:
        t.refuse(f"PyTorch refuses a dropout rate of {p}")
    y = t.layer("dropout", input, rate=p).lay_out(input.strides, input)
    return note_dropout(t, y, p if training and train else 0)


@translates("dropout1d", view=True)
def dropout1d(t: Tracer, input: Value, p: float = 0.5, training: bool = True) -> Value:
    t.require(input.ndim in (2, 3), "`dropout1d` takes 2 or 3 axes, but gets {rank}", rank=input.ndim)
    return dropout(t, input, p, training)


def note_dropout(t: Tracer, y: Value, rate: float) -> Value:
    form = "that drops values in eval mode too; make that depend on `self.training`"
    return t.without_values(y, form) if rate and not t.network.training else y
