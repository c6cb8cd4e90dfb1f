"""Norms in Keras."""

from __future__ import annotations

from convspec.layers import norm
from convspec.writers.code.program import Translations
from convspec.writers.code.syntax import call
from convspec.writers.code.value import Value
from convspec.writers.keras.step import KerasStep

_Norm = norm.BatchNorm | norm.InstanceNorm | norm.GroupNorm | norm.LayerNorm


def _per_channel(step: KerasStep, layer: _Norm | norm.Scale) -> Value:
    return step.known(step.native(step.input), [layer.channel_axis], "the number of channels")


def _normalised(step: KerasStep, layer: _Norm, kind: str, x: Value, **options: object) -> Value:
    built = step.construct(
        f"layers.{kind}Normalization", **options, epsilon=layer.eps, center=layer.center, scale=layer.scale
    )
    y = step.apply(built, x)
    step.keep("weight", "bias", "running_mean", "running_var")
    return y


def batch_norm(step: KerasStep, layer: norm.BatchNorm) -> Value:
    return _normalised(step, layer, "Batch", _per_channel(step, layer))


def group_norm(step: KerasStep, layer: norm.GroupNorm | norm.InstanceNorm) -> Value:
    groups = step.fixed(layer.groups, "`groups`") if isinstance(layer, norm.GroupNorm) else -1
    return _normalised(step, layer, "Group", _per_channel(step, layer), groups=groups)


def layer_norm(step: KerasStep, layer: norm.LayerNorm) -> Value:
    x = step.input
    over = layer.sorted_axes(x.rank)
    if [axis for axis in x.order if axis in over] != list(over):
        x = step.as_written(x)
    x = step.known(x, over if layer.affine else (), "the shape of its weights")
    real = tuple(x.axis(axis) - x.rank for axis in over)
    return _normalised(step, layer, "Layer", x, axis=real if len(real) > 1 else real[0])


def scale(step: KerasStep, layer: norm.Scale) -> Value:
    y = step.apply(call("Scale"), _per_channel(step, layer))
    step.keep("weight", "bias")
    return y


def response_norm(step: KerasStep, layer: norm.LocalResponseNorm) -> Value:
    size = {"size": step.fixed(layer.size, "`size`")}
    built = step.construct("LocalResponseNorm", size, alpha=layer.alpha, beta=layer.beta, k=layer.k)
    return step.apply(built, step.native(step.input))


TRANSLATIONS: Translations = {
    norm.BatchNorm: batch_norm,
    norm.InstanceNorm: group_norm,
    norm.GroupNorm: group_norm,
    norm.LayerNorm: layer_norm,
    norm.Scale: scale,
    norm.LocalResponseNorm: response_norm,
}
