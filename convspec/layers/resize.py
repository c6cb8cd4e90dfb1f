"""Layers that change the resolution: interpolation and pixel shuffles."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from convspec.dims import Shape, Size, divisible, product, scaled, unequal
from convspec.layers.arrays import Array, Refused, Weights, np
from convspec.layers.axes import AxisMap, Edge, Reads, Resample
from convspec.layers.base import Alias, Layer, axis_name
from convspec.layers.border import check_like
from convspec.layers.dialects import Refusal
from convspec.layers.needs import Divisor, Needs
from convspec.layers.options import Choice, Flag, Integer, LayerName, Number, OptionError, PerAxis, option
from convspec.layers.sliding import shrinking_first
from convspec.layers.window import Window

LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}
_FINEST_SCALE = 1000


class Upsample(Layer):
    """Resizes the spatial axes, up or down."""

    name = "upsample"
    aliases = (
        *("resize", "interpolate", "upsampling_nearest2d"),
        Alias("up_sampling{n}d", {"scale": 2}, {"size": "scale"}),
        Alias("upsampling_bilinear2d", {"mode": "bilinear", "align_corners": True}),
    )
    spatial = per_sample = True
    only_as = {"recompute_scale_factor": False, "antialias": False}
    one_of = ("scale", "size", "like")
    scale: tuple[Size | float, ...] = option(
        PerAxis(Number(positive=True)), "The factor; the size is rounded down.", None, "scale_factor"
    )
    size: tuple[Size, ...] = option(PerAxis(Integer()), "The output's size.", None)
    like: bool = option(LayerName(), "Resize to this layer's size.", None)
    mode: str = option(
        Choice("nearest", *LINEAR_MODES.values()), "How values are interpolated.", "nearest", "interpolation"
    )
    align_corners: bool = option(Flag(), "Whether the first and last pixels' centres stay in place.", False)
    half_pixel: bool = option(
        Flag(), "False makes linear output `i` read position `i / scale`, as ONNX's `asymmetric` grid does.", True
    )
    nearest: str = option(
        Choice("floor", "centre", "round"),
        "Which pixel is nearest: `floor` as in PyTorch, `centre` as in Keras, or `round` (ties down) as in ONNX.",
        None,
    )

    def prepare(self) -> None:
        self.nearest = self.nearest or self.dialect.nearest
        if not self.half_pixel and (self.mode == "nearest" or self.align_corners):
            raise OptionError("`half_pixel: false` is for a linear `mode` without `align_corners`", "half_pixel")

    @property
    def fractional(self) -> bool:
        return any(isinstance(scale, float) for scale in self.scale or ())

    def check(self, need: Needs) -> None:
        self.unless_refused(
            need, Refusal.FRACTIONAL_SCALE, not self.fractional, "a fractional scale", "give `size` or `like`", "scale"
        )
        linear = self.mode != "nearest"
        what = f"linear upsampling in {self.rank}-D"
        self.unless_refused(
            need, Refusal.LINEAR_OUTSIDE_2D, not linear or self.rank == 2, what, "use `nearest`", "mode"
        )
        proper = LINEAR_MODES.get(self.rank, "nearest")
        what = f"`{self.mode}` in {self.rank}-D"
        self.unless_refused(
            need, Refusal.LINEAR_MISNAMED, self.mode in ("nearest", proper), what, f"use `{proper}`", "mode"
        )
        what, instead = "`half_pixel: false`, which it lacks", "leave it out"
        self.unless_refused(need, Refusal.ASYMMETRIC_GRID, self.half_pixel, what, instead, "half_pixel")
        if self.align_corners:
            self.unless_refused(need, Refusal.ALIGN_CORNERS, False, "`align_corners`", "leave it out", "align_corners")
        if "align_corners" in self.given:
            what, instead = "`align_corners` with `nearest`, even if it is false", f"leave it out, or use `{proper}`"
            self.unless_refused(need, Refusal.ALIGN_CORNERS_WITH_NEAREST, linear, what, instead, "align_corners")

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        x = inputs[0]
        check_like(need, inputs)
        if not self.scale:
            return self.shaped(x[0], self.channels(x), self.size or self.space(inputs[1]))
        space = [scaled(n, scale, self.dialect.scale_bits) for n, scale in zip(self.space(x), self.scale, strict=True)]
        return self.shaped(x[0], self.channels(x), space)

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        """Only an integer scale is a window: each pixel is repeated, or fades into its neighbours."""
        scales = [scale for scale in self.scale or () if not isinstance(scale, float)]
        if len(scales) < self.rank or self.align_corners:
            return None
        found = []
        for n, scale in zip(self.space(inputs[0]), scales, strict=True):
            fade = 0 if self.mode == "nearest" else scale // 2
            before, after = (fade, fade) if self.half_pixel else (scale - 1, 0)
            found.append(Window(n, n * scale, before + scale + after, scale, 1, before, after, transposed=True))
        return tuple(found)

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        index = self.spatial_index(axis, len(edge.x))
        if index is None or edge.windows:
            return super().axis_map(axis, edge)
        if edge.x[axis] == 1:
            return AxisMap(axis, Reads.ALL)
        if self.scale and isinstance(scale := self.scale[index], float):
            ratio: Fraction | None = 1 / Fraction(scale).limit_denominator(_FINEST_SCALE * math.ceil(1 / scale))
        else:
            ratio = edge.ratio(axis)
        if ratio is None:
            return AxisMap(axis, Reads.UNKNOWN)
        return AxisMap(axis, Reads.SAME if ratio == 1 else self._resample(ratio))

    def _resample(self, ratio: Fraction) -> Resample:
        zero, centre = Fraction(0), (ratio - 1) / 2
        if self.align_corners:  # the place drifts from one end of the axis to the other; this covers all of it
            return Resample.between(ratio, min(ratio - 1, zero), max(ratio - 1, zero), exact=False)
        if self.mode != "nearest":
            place = centre if self.half_pixel else zero
            return Resample.between(ratio, place, place)
        ties_down = Resample.between(ratio, zero, centre - Fraction(1, 2)).high
        place = {"floor": zero, "centre": ratio / 2, "round": ties_down}[self.nearest]
        return Resample(ratio, place, place)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x = self.to_channels_first(inputs[0])
        scales: list[Any] = list(self.scale or [None] * self.rank)
        if self.scale:
            precision = np.float64 if self.dialect.scale_bits == 64 else np.float32
            counts = [math.floor(precision(n) * precision(scale)) for n, scale in zip(x.shape[2:], scales, strict=True)]
        else:
            counts = [int(n) for n in self.size or self.to_channels_first(inputs[1]).shape[2:]]
        interpolates_all = self.dialect.resizes_kept_axes and tuple(counts) != x.shape[2:]
        for axis, length, count in shrinking_first(x, counts):
            scale = scales[axis - 2]
            if count == 0:
                raise Refused("nothing is left")
            if count == length and not interpolates_all and (self.mode, self.nearest) != ("nearest", "floor"):
                continue
            if self.mode == "nearest":
                x = x.take(self._nearest(length, count, scale, counts), axis)
            else:
                x = _blend(x, axis, self._positions(length, count, scale, np.float64))
        return self.to_layout(x)

    def _positions(self, length: int, count: int, scale: float | None, precision: Any) -> Array:
        """Where each output's centre lies among the inputs'."""
        outputs, half = np.arange(count, dtype=precision), 0.5 if self.half_pixel else 0
        if self.align_corners:
            return np.asarray(outputs * (length - 1) / max(count - 1, 1))
        return np.asarray(np.clip((outputs + half) / precision(scale or count / length) - half, 0, length - 1))

    def _nearest(self, length: int, count: int, scale: float | None, counts: list[int]) -> Array:
        """In float32, as the frameworks have it: its rounding decides between two pixels."""
        outputs = np.arange(count, dtype=np.float32)
        if self.nearest == "round" or self.align_corners:
            positions = self._positions(length, count, scale, np.float32).astype(np.float64)
            picks = np.ceil(positions - 0.5 - 1e-6)
        elif self.nearest == "centre":
            picks = (outputs + np.float32(0.5)) * np.float32(1 / scale if scale else length / count)
        else:
            # For small 2-D outputs PyTorch takes a path that ignores the scale when the size is kept or doubled.
            small = self.dialect.scale_bits == 64 and self.rank == 2 and sum(counts) <= 128
            shortcut = small and count in (length, 2 * length)
            picks = outputs * np.float32(1 / scale if scale and not shortcut else length / count)
        return np.clip(picks.astype(np.intp), 0, length - 1)


def _blend(x: Array, axis: int, positions: Array) -> Array:
    below = positions.astype(np.intp)
    share = (positions - below).astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    above = np.minimum(below + 1, x.shape[axis] - 1)
    return np.asarray(x.take(below, axis) * (1 - share) + x.take(above, axis) * share)


class _Shuffle(Layer):
    spatial = per_sample = True
    factor: Size = option(
        Integer(), "The factor on each spatial axis.", aliases="upscale_factor downscale_factor block_size blocksize"
    )
    order: str = option(
        Choice("crd", "dcr"),
        "Whether a channel's pixels lie together (`crd`, PyTorch) or apart (`dcr`, Keras and ONNX).",
        None,
    )

    def prepare(self) -> None:
        self.order = self.order or self.dialect.shuffle_order
        # PyTorch takes the last three axes for channels, height and width, whatever the rank.
        last_three = self.dialect.shuffle_last_three and not self.dialect.channels_last
        self._moved = 2 if last_three else self.rank
        """The number of axes whose resolution changes."""

    def check(self, need: Needs) -> None:
        what = f"`{self.type}` in {self.rank}-D"
        self.unless_refused(
            need, Refusal.SHUFFLE_OUTSIDE_2D, self.rank == 2, what, "use `reshape` and `permute`", "factor"
        )
        self.unless_refused(
            need, Refusal.SHUFFLE_BY_ONE, unequal(self.factor, 1), "a factor of 1", "remove the layer", "factor"
        )

    def axes(self, rank: int) -> tuple[int, range]:
        """The channel axis and the spatial axes."""
        if self.dialect.channels_last:
            return rank - 1, range(1, rank - 1)
        return rank - self._moved - 1, range(rank - self._moved, rank)

    def fine_order(self) -> list[int]:
        """From (rest, channels and offsets in `order`, *space) to (rest, channels, each axis with its offset)."""
        n = self._moved
        channels, first_offset = (1, 2) if self.order == "crd" else (n + 1, 1)
        return [0, channels, *(axis for index in range(n) for axis in (n + 2 + index, first_offset + index))]


def _with_sizes(x: Shape, sizes: dict[int, Size]) -> Shape:
    return tuple(sizes.get(axis, size) for axis, size in enumerate(x))


class PixelShuffle(_Shuffle):
    """Trades channels for resolution."""

    name = "pixel_shuffle"
    aliases = (Alias("depth_to_space", {"order": "dcr"}),)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        channel_axis, space = self.axes(len(x))
        block = product([self.factor] * len(space))
        message, count = (
            "{count} channels do not divide by {divisor}, the pixels that each position becomes",
            x[channel_axis],
        )
        need(divisible(count, block), "not-divisible", message, option="factor", about=Divisor(count, block))
        return _with_sizes(x, {channel_axis: count // block} | {axis: x[axis] * self.factor for axis in space})

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        r = self.factor
        found = tuple(Window(n, n * r, r, r, transposed=True) for n in self.space(inputs[0]))
        return found if self._moved == self.rank else None

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x, r, n = self.to_channels_first(inputs[0]), int(self.factor), self._moved
        rest, space = x.shape[: -n - 1], x.shape[-n:]
        channels = (-1, *[r] * n) if self.order == "crd" else (*[r] * n, -1)
        fine = x.reshape(math.prod(rest), *channels, *space).transpose(self.fine_order())
        return self.to_layout(fine.reshape(*rest, -1, *(length * r for length in space)))


class PixelUnshuffle(_Shuffle):
    """Trades resolution for channels."""

    name = "pixel_unshuffle"
    aliases = (Alias("space_to_depth", {"order": "dcr"}),)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        channel_axis, space = self.axes(len(x))
        factor, message = self.factor, "the {name} is {size}, which does not divide by {factor}"
        for axis in space:
            name = axis_name(axis, x, self.dialect)
            need(
                divisible(x[axis], factor), "not-divisible", message, axis=axis, name=name, size=x[axis], factor=factor
            )
        channels = x[channel_axis] * product([factor] * len(space))
        return _with_sizes(x, {channel_axis: channels} | {axis: x[axis] // factor for axis in space})

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        r = self.factor
        return tuple(Window(n, n // r, r, r) for n in self.space(inputs[0])) if self._moved == self.rank else None

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x, r, n = self.to_channels_first(inputs[0]), int(self.factor), self._moved
        rest, space = x.shape[: -n - 1], [length // r for length in x.shape[-n:]]
        fine = x.reshape(math.prod(rest), x.shape[-n - 1], *(size for length in space for size in (length, r)))
        return self.to_layout(fine.transpose(np.argsort(self.fine_order())).reshape(*rest, -1, *space))
