"""Pooling in Keras."""

from __future__ import annotations

import operator

from convspec.dims import fixed
from convspec.layers import pool
from convspec.writers.code.borders import are_numbers
from convspec.writers.code.program import Translations
from convspec.writers.code.syntax import call, literal
from convspec.writers.code.value import Value
from convspec.writers.code.windows import (
    REDUCTIONS,
    Pool,
    covers_everything,
    geometry_of,
    kind_of,
    overhangs,
    pool_by_padding,
)
from convspec.writers.keras.step import POOLS, KerasStep


def _globally(step: KerasStep, kind: str, keepdims: bool) -> Value:
    x = step.native(step.input)
    space = [x.order[axis] for axis in step.space_axes(x)]
    if len(space) > 3:
        return step.reduced(x, REDUCTIONS[kind], space, keepdims)
    built = step.construct(f"layers.Global{POOLS[kind]}{len(space)}D", keepdims=keepdims)
    return step.called(built, [x.code], x if keepdims else x.without(space))


def global_pooling(step: KerasStep, layer: pool.GlobalAvgPool | pool.GlobalMaxPool) -> Value:
    return _globally(step, kind_of(layer), layer.keepdims)


def pooling(step: KerasStep, layer: Pool) -> Value:
    kind = kind_of(layer)
    if covers_everything(step, layer):
        return _globally(step, kind, keepdims=True)
    geometry = geometry_of(step, layer)
    counts_padding = isinstance(layer, pool.AvgPool) and layer.count_include_pad and not geometry.unpadded
    # Without oneDNN, TensorFlow's 3-D `same` pooling starts inside the input when the stride leaves gaps.
    gaps = layer.rank == 3 and any(map(operator.gt, geometry.stride, geometry.kernel))
    plain = not geometry.dilated and set(overhangs(layer, geometry)) == {0}
    if plain and geometry.keras_padding == "same" and not counts_padding and not gaps:
        return step.pooled(step.native(step.input), kind, geometry.kernel, geometry.stride, "same")
    return pool_by_padding(step, layer, geometry)


def adaptive_pooling(step: KerasStep, layer: pool.AdaptiveAvgPool | pool.AdaptiveMaxPool) -> Value:
    kind = kind_of(layer)
    old, new = layer.space(step.input.shape), layer.space(step.shape)
    if set(new) == {1}:
        return _globally(step, kind, keepdims=True)
    x = step.native(step.input)
    if are_numbers(*old, *new) and all(n % m == 0 for n, m in zip(old, new, strict=True)):
        kernel = tuple(fixed(n // m) for n, m in zip(old, new, strict=True))
        return step.pooled(x, kind, kernel, kernel)
    return step.emit(call("adaptive_pool", x.code, [step.size(size, x) for size in new], literal(kind)), x, step.shape)


TRANSLATIONS: Translations = {
    pool.MaxPool: pooling,
    pool.AvgPool: pooling,
    pool.AdaptiveAvgPool: adaptive_pooling,
    pool.AdaptiveMaxPool: adaptive_pooling,
    pool.GlobalAvgPool: global_pooling,
    pool.GlobalMaxPool: global_pooling,
}
