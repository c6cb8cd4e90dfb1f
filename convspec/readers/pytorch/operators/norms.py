"""Norms, and the layers that hold a matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.pytorch.operators.table import Value, translates

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


@translates("linear")
def linear(t: Tracer, input: Value, weight: Value, bias: Value = None) -> Value:
    if weight.ndim != 2:
        raise Unsupported("with a weight that is no matrix")
    if bias is not None and bias.shape != weight.shape[:1]:  # PyTorch broadcasts it
        return linear(t, input, weight) + bias
    weights, (units, features) = {"weight": weight, "bias": bias}, weight.shape
    return t.layer("dense", input, weights=weights, units=units, in_features=features, bias=bias is not None)


@translates("embedding")
def embedding(t: Tracer, input: Value, weight: Value, *, max_norm: Value = None, **training: Any) -> Value:
    if max_norm is not None:
        raise Unsupported("with `max_norm`")
    rows, length = weight.shape
    return t.layer("embedding", input, weights={"weight": weight}, num_embeddings=rows, embedding_dim=length)


def _norm(t: Tracer, type: str, input: Value, weights: dict[str, Value], **options: Any) -> Value:
    scale, center = (weights[name] is not None for name in ("weight", "bias"))
    if type in ("batch_norm", "instance_norm"):  # PyTorch asks only for the right number of values
        weights = {name: w if w is None or w.ndim == 1 else w.flatten() for name, w in weights.items()}
    if type != "layer_norm":
        options["in_channels"] = next((len(weight) for weight in weights.values() if weight is not None), None)
    options |= {"affine": scale} if scale == center else {"scale": scale, "center": center}
    return t.layer(type, input, weights=weights, **options)


@translates("batch_norm")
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
    if running_mean is None or (training and not t.network.training):
        raise Unsupported("with the batch's own statistics")
    weights = {"weight": weight, "bias": bias, "running_mean": running_mean, "running_var": running_var}
    return _norm(t, "batch_norm", input, weights, eps=eps)


@translates("instance_norm")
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
    return _norm(t, "instance_norm", input, {"weight": weight, "bias": bias}, eps=eps)


@translates("group_norm")
def group_norm(
    t: Tracer, input: Value, num_groups: Value, weight: Value = None, bias: Value = None, eps: float = 1e-5
) -> Value:
    return _norm(t, "group_norm", input, {"weight": weight, "bias": bias}, groups=num_groups, eps=eps)


@translates("layer_norm")
def layer_norm(
    t: Tracer, input: Value, normalized_shape: Value, weight: Value = None, bias: Value = None, eps: float = 1e-5
) -> Value:
    if not isinstance(normalized_shape, list | tuple):
        t.refuse("the function `layer_norm` takes a list as `normalized_shape`")
    return _norm(t, "layer_norm", input, {"weight": weight, "bias": bias}, normalized_shape=normalized_shape, eps=eps)


@translates("local_response_norm")
def local_response_norm(
    t: Tracer, input: Value, size: Value, alpha: float = 1e-4, beta: float = 0.75, k: float = 1
) -> Value:
    return t.layer("local_response_norm", input, size=size, alpha=alpha, beta=beta, k=k)


@translates("normalize")
def normalize(t: Tracer, input: Value, p: float = 2, dim: Value = 1, eps: float = 1e-12, out: None = None) -> Value:
    if out is not None:
        raise Unsupported("with `out`")
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)
