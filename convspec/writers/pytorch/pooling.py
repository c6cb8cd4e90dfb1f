"""Pooling in PyTorch."""

from __future__ import annotations

from convspec.dims import any_of, at_most
from convspec.layers import pool
from convspec.writers.code.program import Translations
from convspec.writers.code.syntax import call, one_or_each
from convspec.writers.code.value import Value
from convspec.writers.code.windows import (
    REDUCTIONS,
    Pool,
    covers_everything,
    geometry_of,
    kind_of,
    may_see_only_padding,
    pool_by_padding,
)
from convspec.writers.pytorch.step import TorchStep


def pooling(step: TorchStep, layer: Pool) -> Value:
    kind = kind_of(layer)
    if covers_everything(step, layer):
        space = [layer.space_axis(index) for index in range(layer.rank)]
        return step.reduced(step.input, REDUCTIONS[kind], space, keepdims=True)
    geometry = geometry_of(step, layer)
    padding = geometry.even_padding
    if padding is None or any(p > k // 2 for p, k in zip(padding, geometry.kernel, strict=True)):
        return pool_by_padding(step, layer, geometry)
    options: dict[str, object] = {"padding": one_or_each(padding), "ceil_mode": layer.ceil_mode and not geometry.word}
    if isinstance(layer, pool.AvgPool):
        too_small = layer.rank == 3 and step.can(any_of(at_most(w.size, w.kernel - 1) for w in geometry.windows))
        if too_small or geometry.dilated:
            return pool_by_padding(step, layer, geometry)
        options["count_include_pad"] = layer.count_include_pad or geometry.unpadded
    elif layer.dialect.empty_max_is_finite and may_see_only_padding(step, geometry):
        return pool_by_padding(step, layer, geometry)
    else:
        options["dilation"] = one_or_each(geometry.dilation)
    arguments = {"kernel_size": one_or_each(geometry.kernel), "stride": one_or_each(geometry.stride)}
    module = step.construct(f"nn.{kind.title()}Pool{layer.rank}d", arguments, **options)
    return step.apply(module, step.native(step.input))


def adaptive_pooling(step: TorchStep, layer: pool.AdaptiveAvgPool | pool.AdaptiveMaxPool) -> Value:
    x, kind = step.native(step.input), kind_of(layer)
    if all(size is None for size in layer.size):
        return x
    if all(size is None or isinstance(size, int) for size in layer.size):
        arguments = {"output_size": one_or_each(layer.size)}
        return step.apply(step.construct(f"nn.Adaptive{kind.title()}Pool{layer.rank}d", arguments), x)
    sizes = [step.size(size, x) for size in layer.space(step.shape)]
    return step.emit(call(f"F.adaptive_{kind}_pool{layer.rank}d", x.code, sizes), x)


def global_pooling(step: TorchStep, layer: pool.GlobalAvgPool | pool.GlobalMaxPool) -> Value:
    return step.reduced(step.input, REDUCTIONS[kind_of(layer)], layer.pooled_axes, layer.keepdims)


TRANSLATIONS: Translations = {
    pool.MaxPool: pooling,
    pool.AvgPool: pooling,
    pool.AdaptiveAvgPool: adaptive_pooling,
    pool.AdaptiveMaxPool: adaptive_pooling,
    pool.GlobalAvgPool: global_pooling,
    pool.GlobalMaxPool: global_pooling,
}
