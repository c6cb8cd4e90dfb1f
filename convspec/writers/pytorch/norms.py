"""Norms in PyTorch."""

from __future__ import annotations

from convspec.dims import equal, product
from convspec.layers import norm
from convspec.writers.code.program import Translations
from convspec.writers.code.syntax import CallCode, call, literal
from convspec.writers.code.value import Value
from convspec.writers.pytorch.step import TorchStep

_Norm = norm.BatchNorm | norm.InstanceNorm | norm.GroupNorm | norm.LayerNorm


def _normalised(step: TorchStep, layer: _Norm, module: CallCode, x: Value) -> Value:
    if layer.scale != layer.center:
        module = call("without", literal("bias" if layer.scale else "weight"), module)
    y = step.apply(module, x)
    step.keep("weight", "bias", "running_mean", "running_var")
    return y


def _channels(step: TorchStep, layer: _Norm | norm.Scale) -> dict[str, int]:
    return {"channels": step.fixed(layer.channels(step.input.shape), "the number of channels")}


def channel_norm(step: TorchStep, layer: norm.BatchNorm | norm.InstanceNorm) -> Value:
    x, per_batch = step.native(step.input), isinstance(layer, norm.BatchNorm)
    if x.rank > 5:
        raise step.refuse("it has this norm for at most three spatial axes")
    if not per_batch and product(layer.space(x.shape)) == 1:
        raise step.refuse("it refuses to normalise a single position")
    kind = f"nn.{'Batch' if per_batch else 'Instance'}Norm{max(x.rank - 2, 1)}d"
    module = step.construct(kind, _channels(step, layer), eps=layer.eps, affine=layer.affine)
    return _normalised(step, layer, module, x)


def group_norm(step: TorchStep, layer: norm.GroupNorm) -> Value:
    groups = layer.groups_for(step.shape)
    if equal(product(step.shape), groups) is True:
        raise step.refuse("it refuses to normalise a single value for each group")
    arguments = {"groups": step.fixed(groups, "`groups`")} | _channels(step, layer)
    module = step.construct("nn.GroupNorm", arguments, eps=layer.eps, affine=layer.affine)
    return _normalised(step, layer, module, step.native(step.input))


def layer_norm(step: TorchStep, layer: norm.LayerNorm) -> Value:
    over = layer.sorted_axes(step.input.rank)
    x = step.arranged(step.input, (*(axis for axis in step.input.order if axis not in over), *over))
    if not layer.affine and not all(isinstance(x.shape[axis], int) for axis in over):
        return step.emit(call("F.layer_norm", x.code, f"{x.code}.shape[-{len(over)}:]", eps=layer.eps), x)
    shape = step.each_fixed([x.shape[axis] for axis in over], "the shape of its weights")
    arguments = {"features": shape if len(shape) > 1 else shape[0]}
    module = step.construct("nn.LayerNorm", arguments, eps=layer.eps, elementwise_affine=layer.affine)
    return _normalised(step, layer, module, x)


def scale(step: TorchStep, layer: norm.Scale) -> Value:
    y = step.apply(step.construct("Scale", _channels(step, layer)), step.native(step.input))
    step.keep("weight", "bias")
    return y


def response_norm(step: TorchStep, layer: norm.LocalResponseNorm) -> Value:
    x, size = step.native(step.input), {"size": step.fixed(layer.size, "`size`")}
    if x.rank > 4:  # PyTorch takes a view of it
        x = step.emit(call(f"{x.code}.contiguous"), x)
    module = step.construct("nn.LocalResponseNorm", size, alpha=layer.alpha, beta=layer.beta, k=layer.k)
    return step.apply(module, x)


TRANSLATIONS: Translations = {
    norm.BatchNorm: channel_norm,
    norm.InstanceNorm: channel_norm,
    norm.GroupNorm: group_norm,
    norm.LayerNorm: layer_norm,
    norm.Scale: scale,
    norm.LocalResponseNorm: response_norm,
}
