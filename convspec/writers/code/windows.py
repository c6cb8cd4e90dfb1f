"""What both targets need to know of a convolution's or a pool's windows, and pooling spelled out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from convspec.dims import Size, any_of, at_least, ceil_div, fixed
from convspec.layers import Layer, conv, pool
from convspec.layers.window import Window, slide, span_of
from convspec.layers.windowed import Windowed
from convspec.writers.code.borders import Pairs, are_fixed, are_numbers, bordered, grown
from convspec.writers.code.step import Step
from convspec.writers.code.syntax import call
from convspec.writers.code.value import Order, Value

Convolution = conv.Conv | conv.DepthwiseConv | conv.ConvTranspose
Pool = pool.MaxPool | pool.AvgPool
Crops = Sequence[tuple[int, int]]

_LOWEST_FLOAT = -3.4028234663852886e38
REDUCTIONS = {"avg": "mean", "max": "max"}


def kind_of(layer: Layer) -> str:
    """Whether a pool of any sort is `avg` or `max`."""
    return "avg" if isinstance(layer, pool.AvgPool | pool.AdaptiveAvgPool | pool.GlobalAvgPool) else "max"


class Geometry(NamedTuple):
    """A layer's windows, with what must be known when it is built as numbers."""

    kernel: Order
    stride: Order
    dilation: Order
    windows: tuple[Window, ...]
    word: str | None
    """The `same` word that the padding was written as."""

    @property
    def pairs(self) -> Pairs:
        return [(window.before, window.after) for window in self.windows]

    @property
    def spans(self) -> Order:
        return tuple(map(fixed, map(span_of, self.kernel, self.dilation)))

    @property
    def strided(self) -> bool:
        return set(self.stride) != {1}

    @property
    def dilated(self) -> bool:
        return set(self.dilation) != {1}

    @property
    def unpadded(self) -> bool:
        return all(pair == (0, 0) for pair in self.pairs)

    @property
    def even_padding(self) -> Order | None:
        """The padding of each axis, if that is a number and the same on both sides."""
        amounts = tuple(before for before, after in self.pairs if isinstance(before, int) and before == after)
        return amounts if len(amounts) == len(self.windows) else None

    @property
    def keras_padding(self) -> str | None:
        """The word for this padding, if Keras has one."""
        if self.unpadded and not self.word:
            return "valid"
        same = [slide(w.size, w.kernel, w.stride, w.dilation, "same") for w in self.windows]
        meant = self.word or not self.strided  # not by luck of the size
        return "same" if meant and self.pairs == [(w.before, w.after) for w in same] else None


def geometry_of(step: Step, layer: Windowed) -> Geometry:
    kernel, stride, dilation = (step.each_fixed(layer.option(n), f"`{n}`") for n in ("kernel", "stride", "dilation"))
    word = str(layer.padding) if layer.pads_same else None
    return Geometry(kernel, stride, dilation, layer.windows(step.input.shape), word)


def padded_for(step: Step, x: Value, geometry: Geometry, mode: str = "zeros", value: float = 0) -> Value:
    """`x` with the padding of a layer's windows."""
    if not geometry.word or are_fixed(geometry.pairs):
        return bordered(step, x, geometry.pairs, mode, value)
    odd_first = geometry.word == "same_lower"
    amounts = call("same_padding", x.code, geometry.spans, geometry.stride, odd_first=odd_first or None)
    return step.padded(x, amounts, grown(step, x, geometry.pairs), mode, value)


def channels_in(step: Step, layer: Convolution) -> int:
    return step.fixed(layer.channels(step.input.shape), "the number of input channels")


def transposed_crops(step: Step, geometry: Geometry) -> Crops:
    """What a transposed convolution cuts off its full result. A negative amount adds zeros, before the bias."""
    return [(step.fixed(before, "its padding"), step.fixed(after, "its padding")) for before, after in geometry.pairs]


def with_room(step: Step, x: Value, crops: Crops, stride: Order) -> tuple[Value, Crops]:
    """Zeros after the input make the full result long enough that every crop is a real one."""
    extra = [max(fixed(ceil_div(-after, s)), 0) for (_, after), s in zip(crops, stride, strict=True)]
    longer = [(before, after + n * s) for (before, after), n, s in zip(crops, extra, stride, strict=True)]
    return bordered(step, x, [(0, n) for n in extra]), longer


def covers_everything(step: Step, layer: Pool) -> bool:
    """Whether the kernel is the whole of an input whose size is free."""
    windows = layer.windows(step.input.shape)
    whole = all(w.kernel == w.size and w.dilation == 1 and w.before == w.after == 0 for w in windows)
    return whole and not are_numbers(*layer.kernel)


def overhangs(layer: Pool, geometry: Geometry) -> list[Size]:
    """The further padding after each axis with which rounding down gives the windows of `ceil_mode`."""
    if not layer.ceil_mode or geometry.word:
        return [0] * layer.rank
    found: list[Size] = []
    for w, span, stride in zip(geometry.windows, geometry.spans, geometry.stride, strict=True):
        after = fixed(w.after)
        needed = (w.output - 1) * stride + span - w.size - w.before - after
        if isinstance(needed, int) and (needed >= 0 or after < span):
            found.append(max(needed, 0))
        else:  # a last window that would start in the padding is dropped
            found.append(max(-1, min(stride - 1, span - 1 - after)))
    return found


def may_see_only_padding(step: Step, geometry: Geometry) -> bool:
    if geometry.dilated:
        return not geometry.unpadded
    sides = ((side, kernel) for pair, kernel in zip(geometry.pairs, geometry.kernel, strict=True) for side in pair)
    return not geometry.word and step.can(any_of(at_least(side, kernel) for side, kernel in sides))


def pool_by_padding(step: Step, layer: Pool, geometry: Geometry) -> Value:
    """Any pool, as an explicit pad and then a pool with no padding."""
    x, extra = step.native(step.input), overhangs(layer, geometry)
    longer = tuple(w._replace(after=w.after + n) for w, n in zip(geometry.windows, extra, strict=True))
    whole = geometry._replace(windows=longer)
    if isinstance(layer, pool.MaxPool):
        finite = layer.dialect.empty_max_is_finite and may_see_only_padding(step, whole)
        return _padded_and_pooled(step, x, whole, "max", _LOWEST_FLOAT if finite else -math.inf)
    uncounted = [max(fixed(n), 0) for n in extra]
    if whole.unpadded or (layer.count_include_pad and not any(uncounted)):
        return _padded_and_pooled(step, x, whole, "avg")
    if layer.count_include_pad:  # the padding counts, so it becomes part of the input; the overhang does not
        x = bordered(step, x, [(a, b - n) for (a, b), n in zip(whole.pairs, uncounted, strict=True)])
        whole = whole._replace(windows=tuple(Window(0, 0, after=n) for n in uncounted))
    return _mean_without_padding(step, x, whole)


def _mean_without_padding(step: Step, x: Value, geometry: Geometry) -> Value:
    """The mean over the whole window, divided by the share of it that is inside `x`."""
    share = _padded_and_pooled(step, step.emit(step.function("ones_like", x.code), x), geometry, "avg")
    if may_see_only_padding(step, geometry):
        share = step.combined("maximum", [share, 0.5 / math.prod(geometry.kernel)])  # a window of padding gives 0
    step.name_result("share")
    return step.combined("divide", [_padded_and_pooled(step, x, geometry, "avg"), share])


def _padded_and_pooled(step: Step, x: Value, geometry: Geometry, kind: str, fill: float = 0) -> Value:
    x = padded_for(step, x, geometry, value=fill)
    if not geometry.dilated:
        return step.pooled(x, kind, geometry.kernel, geometry.stride).with_shape(step.shape)
    code = call(f"dilated_{kind}_pool", x.code, geometry.kernel, geometry.stride, geometry.dilation)
    return step.emit(code, x, step.shape)
