"""Norms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import product, unequal
from convspec.readers.pytorch import memory
from convspec.readers.pytorch.operators.table import Value, translates
from convspec.readers.pytorch.sizes import plain

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def _norm(t: Tracer, type: str, input: Value, weights: dict[str, Value], **options: Any) -> Value:
    if not input.is_floating_point():
        t.refuse(f"`{type}` takes floats, but gets {input.tensor.dtype}")
    if input.dtype.itemsize > 2:  # half precision may be normalised with weights in full precision
        t.require_same_type(input, *weights.values())
    scale, center = (weights[name] is not None for name in ("weight", "bias"))
    if type in ("batch_norm", "instance_norm"):  # PyTorch asks only for the right number of values
        weights = {name: w if w is None or w.ndim == 1 else w.flatten() for name, w in weights.items()}
    if type != "layer_norm":
        options["in_channels"] = next((weight.shape[0] for weight in weights.values() if weight is not None), None)
    options |= {"affine": scale} if scale == center else {"scale": scale, "center": center}
    return t.layer(type, input, weights=weights, **options)


@translates("F.batch_norm", layout="norm format")
def batch_norm(
    t: Tracer,
    input: Value,
    running_mean: Value,
    running_var: Value,
    weight: Value = None,
    bias: Value = None,
    training: bool = False,
    momentum: Value = 0.1,
    eps: float = 1e-5,
) -> Value:
    t.require(input.ndim > 1, "`batch_norm` takes at least 2 axes, but gets {shape}", shape=input.sizes)
    if training:
        message = "in training, batch norm needs more than one value for each channel, but gets {shape}"
        count = product((input.sizes[0], *input.sizes[2:]))
        help = "give it a batch of 2 or more; `drop_last=True` keeps a `DataLoader` from ending on a batch of 1"
        t.require(unequal(count, 1), message, rule="input-too-small", axis=0, help=help, shape=input.sizes)
    elif running_mean is None or running_var is None:
        t.refuse("in eval mode, `batch_norm` needs running statistics")
    weights = {"weight": weight, "bias": bias, "running_mean": running_mean, "running_var": running_var}
    y = _norm(t, "batch_norm", input, weights, eps=eps)
    is_as_at_inference = running_mean is not None and (t.network.training or not training)
    return y if is_as_at_inference else t.without_values(y, "with the batch's own statistics")


@translates("F.instance_norm", layout="contiguous")
def instance_norm(
    t: Tracer,
    input: Value,
    running_mean: Value = None,
    running_var: Value = None,
    weight: Value = None,
    bias: Value = None,
    use_input_stats: bool = True,
    momentum: Value = 0.1,
    eps: float = 1e-5,
) -> Value:
    if not use_input_stats:
        return batch_norm(t, input, running_mean, running_var, weight, bias, eps=eps)
    y = _norm(t, "instance_norm", input, {"weight": weight, "bias": bias}, eps=eps)
    if running_mean is not None:
        t.require_same(running_mean.shape, input.sizes[1:2], "the statistics and the channels")
    return y


@translates("group_norm", layout="format")
def group_norm(
    t: Tracer, input: Value, num_groups: Value, weight: Value = None, bias: Value = None, eps: float = 1e-5
) -> Value:
    return _norm(t, "group_norm", input, {"weight": weight, "bias": bias}, groups=num_groups, eps=eps)


@translates("layer_norm", layout="contiguous")
def layer_norm(
    t: Tracer,
    input: Value,
    normalized_shape: Value,
    weight: Value = None,
    bias: Value = None,
    eps: float = 1e-5,
    *_: bool,
) -> Value:
    if not isinstance(normalized_shape, list | tuple):
        t.refuse("the function `layer_norm` takes a list as `normalized_shape`")
    return _norm(t, "layer_norm", input, {"weight": weight, "bias": bias}, normalized_shape=normalized_shape, eps=eps)


@translates("rms_norm")
def rms_norm(t: Tracer, input: Value, normalized_shape: Value, weight: Value = None, eps: Value = None) -> Value:
    count = len(normalized_shape)
    t.require_same(plain(normalized_shape), input.sizes[-count:], "`normalized_shape` and the last axes")
    if weight is not None:
        t.require_same(plain(normalized_shape), plain(weight.shape), "`normalized_shape` and the weight's shape")
    mean = input.square().mean([*range(-count, 0)], keepdim=True)
    y = input * (mean + (torch.finfo(input.dtype).eps if eps is None else eps)).rsqrt()
    y = y if weight is None else y * weight
    return y if memory.is_dense(input) else y.lay_out(None)  # its order differs between versions of PyTorch


@translates("local_response_norm", layout="like the first")
def local_response_norm(
    t: Tracer, input: Value, size: Value, alpha: float = 1e-4, beta: float = 0.75, k: float = 1
) -> Value:
    return t.layer("local_response_norm", input, size=size, alpha=alpha, beta=beta, k=k)


@translates("normalize")
def normalize(t: Tracer, input: Value, p: float = 2, dim: Value = 1, eps: float = 1e-12) -> Value:
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)
