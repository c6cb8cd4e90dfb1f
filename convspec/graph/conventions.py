"""How unusual a layer's numbers are. A slip nearly always makes them more so, and undoing it less.

The scale is rough: 0 for what most networks use, 1 for what some do, and 2 or more for what few would write on purpose.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from convspec.dims import names_in
from convspec.layers import Layer
from convspec.layers.options import sizes_in
from convspec.layers.windowed import Windowed

WINDOW_OPTIONS = ("kernel", "stride", "padding", "dilation", "output_padding")
FACTORS = ("scale", "factor")
SPATIAL_OPTIONS = (*WINDOW_OPTIONS, *FACTORS, "size", "cropping")
COUNTS = ("filters", "units", "groups")


LIKE_A_SIBLING = 1.0
"""What a layer gains by being written like another."""
PER_STEP = 0.15
"""What an edit costs for each step of 1, and for doubling or halving."""
LARGEST_KERNEL = 15

_MAKES_POINTWISE = 2.0


class Geometry(NamedTuple):
    """One axis of a window."""

    kind: str
    """`conv`, `causal`, `pool` or `transposed`."""
    kernel: int
    stride: int
    dilation: int
    padded: int
    """Both sides together."""
    output_padding: int = 0

    @property
    def oddness(self) -> float:
        kind, kernel, stride, dilation, padded, output_padding = self
        span = dilation * (kernel - 1) + 1
        odd = 0.0 if stride <= 2 else 0.8 if stride == 4 or kernel == 2 * stride else 1.5
        odd += 0 if dilation == 1 else 2 if kernel == 1 else 0.7
        odd += 3 if kernel > max(LARGEST_KERNEL, 2 * stride) else 0
        if stride > span and (kernel > 1 or stride > 2):  # it skips input, which only a shortcut's projection means to
            odd += 2
        if kind == "transposed":
            scales = span + output_padding - padded == stride
            projects = stride == 1 and padded == 0 and kernel > 2  # as a generator's first layer does
            return odd + (0 if scales else 1 if projects else 2) + (0.7 if kernel % stride else 0)
        if kind == "pool":
            odd += 3 if kernel == 1 else 0 if kernel <= 3 or kernel == stride else 1
            keeps_size = stride == 1 and padded == span - 1
            odd += 1.5 if stride == 1 and not keeps_size else 0.3 if kernel != stride else 0
            return odd + (0 if padded in (0, span - 1) else 2)
        odd += _kernel(kernel, stride, is_causal=kind == "causal")
        return odd + (0 if padded in (span - 1, span - stride) else 0.8 if padded == 0 else 2 if padded < span else 3)


def near(old: int, least: int = 0) -> list[int]:
    """What a kernel, a stride or the like may have been meant to be."""
    return sorted(new for new in {*range(8), *range(old - 2, old + 3), 2 * old, old // 2} - {old} if new >= least)


def edit_cost(old: int, new: int, *, of_kernel: bool = False) -> float:
    """How far apart two numbers are for a typist. A kernel of 1 is usual, but it is another kind of layer."""
    steps = 1 if old == 2 * new or new == 2 * old else min(abs(new - old), 4)
    return PER_STEP * steps + _MAKES_POINTWISE * (of_kernel and new == 1 and old > 2)


def oddness(layer: Layer, option: str) -> float:
    """How unusual `option` is, together with the options that must suit it."""
    value = layer.option(option)
    if (value is None and option in (*COUNTS, *FACTORS)) or names_in(*sizes_in(pattern(layer, option))):
        return 0
    if option in COUNTS:
        return _count(value)
    if option in FACTORS:
        return max(factor_oddness(each) for each in (value if isinstance(value, tuple) else [value]))
    if option in WINDOW_OPTIONS and isinstance(layer, Windowed):
        return max(_geometry(layer, axis).oddness for axis in range(layer.rank))
    return 0


def pattern(layer: Layer, option: str) -> tuple[Hashable, ...]:
    """What sibling layers have in common, as far as `option` goes."""
    if option in WINDOW_OPTIONS and isinstance(layer, Windowed):
        axes = tuple((k, s, d, _padded(p, d * (k - 1) + 1)) for k, s, d, p in layer.per_axis())
        return layer.type, axes, _output_padding(layer)
    return option, layer.option(option)


def _count(count: int) -> float:
    if count <= 4 or count % 8 == 0 or count in (10, 100):
        return 0
    return 0.7 if count % 2 == 0 else 1.5


def factor_oddness(factor: float) -> float:
    return {2: 0, 4: 1, 0.5: 1}.get(factor, 2)


def _padded(padding: str | tuple[int, int], span: int) -> int:
    """Both sides together."""
    if isinstance(padding, str):
        return {"valid": 0, "full": 2 * (span - 1)}.get(padding, span - 1)
    return sum(padding)


def _output_padding(layer: Windowed) -> tuple[int, ...]:
    return ("output_padding" in layer.declared and layer.option("output_padding")) or (0,) * layer.rank


def _geometry(layer: Windowed, axis: int) -> Geometry:
    kernel, stride, dilation, padding = layer.per_axis()[axis]
    span = dilation * (kernel - 1) + 1
    if "output_padding" in layer.declared:
        padded = span - stride if layer.pads_same else _padded(padding, span)
        return Geometry("transposed", kernel, stride, dilation, padded, _output_padding(layer)[axis])
    kind = "pool" if "ceil_mode" in layer.declared else "causal" if padding == "causal" else "conv"
    return Geometry(kind, kernel, stride, dilation, _padded(padding, span))


def _kernel(kernel: int, stride: int, *, is_causal: bool) -> float:
    if kernel in (1, 3):
        return 0
    if is_causal or (stride > 1 and kernel in (stride, 2 * stride)):
        return 0.4
    if kernel % 2 == 0:
        return 2.5
    return 0.5 if kernel <= 7 else 1.2
