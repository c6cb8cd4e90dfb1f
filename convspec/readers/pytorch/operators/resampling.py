"""Operators that change the resolution, or sample at given places."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch

from convspec.diagnostics.words import shortened
from convspec.dims import all_of, at_least, equal, scaled
from convspec.readers.pytorch import memory
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.operators.windows import adaptive_pool
from convspec.readers.pytorch.sizes import Symbolic, plain, read_from
from convspec.readers.pytorch.tensor import sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}
_WITHOUT_CORNERS = ("nearest", "nearest-exact", "area")


@translates("interpolate")
def interpolate(
    t: Tracer,
    input: Value,
    size: Value = None,
    scale_factor: Value = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Value:
    n = input.ndim - 2
    t.require(1 <= n <= 3, "`interpolate` takes 3 to 5 axes, but gets {rank}", rank=input.ndim)
    if mode not in _WITHOUT_CORNERS and _RANKS.get(mode) != n:
        t.refuse(f"PyTorch has no `{shortened(str(mode))}` interpolation of {input.ndim} axes")
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        t.refuse("`interpolate` takes either a `size`, or a `scale_factor` that it may recompute")
    if align_corners is not None and mode in _WITHOUT_CORNERS:
        t.refuse(f"PyTorch refuses `align_corners` with `{mode}`")
    if antialias and _RANKS.get(mode) != 2:
        t.refuse(f"PyTorch refuses `antialias` with `{mode}`")
    given = size if scale_factor is None else scale_factor
    given = given.tolist() if hasattr(given, "tolist") else given
    each = (
        [x.item() if isinstance(x, torch.Tensor) else x for x in given]
        if isinstance(given, list | tuple)
        else [given] * n
    )
    t.require(len(each) == n, f"`interpolate` needs {n} sizes or scales for {{shape}}", shape=input.sizes)
    if size is not None and any(isinstance(x, float) for x in each):
        t.refuse("`size` must hold whole numbers")
    form = "with `antialias`" if antialias else f"with `mode` {mode}" if mode in ("bicubic", "lanczos") else ""
    if scale_factor is not None and any(isinstance(scale, Symbolic) for scale in each):
        size = [math.floor(own * scale) for own, scale in zip(input.shape[2:], each, strict=True)]
        scale_factor, form = None, form or "with a scale that is computed from sizes"
    elif scale_factor is not None and (recompute_scale_factor or mode == "area"):
        size, scale_factor = [scaled(*pair) for pair in zip(input.sizes[2:], plain(each), strict=True)], None
    if mode == "area":
        return adaptive_pool("avg", n, t, input, size)
    options: dict[str, Any] = {"mode": "bilinear" if form and n == 2 else mode, "align_corners": align_corners}
    options = {"mode": "nearest", "nearest": "centre"} if mode == "nearest-exact" else options
    like = read_from(listed(size) if n == 1 else size)
    if like:
        y = t.layer("upsample", input, like, like=True, **options)
    else:
        y = t.layer("upsample", input, size=size, scale=scale_factor, **options)
    return memory.follow(t, t.without_values(y, form) if form else y, "format", [input])


@translates("pixel_shuffle", layout="format")
def pixel_shuffle(t: Tracer, input: Value, upscale_factor: Value) -> Value:
    return t.layer("pixel_shuffle", input, factor=upscale_factor)


@translates("pixel_unshuffle", layout="format")
def pixel_unshuffle(t: Tracer, input: Value, downscale_factor: Value) -> Value:
    return t.layer("pixel_unshuffle", input, factor=downscale_factor)


@translates("grid_sampler", layout="contiguous")
def grid_sample(t: Tracer, input: Value, grid: Value, mode: int, *options: Any) -> Value:
    x, places = input.sizes, sizes_of(grid)
    message = "a grid of {places} does not fit an input of {x}"
    fits = len(x) == len(places) in (4, 5) and all_of([equal(x[0], places[0]), equal(places[-1], len(x) - 2)])
    t.require(fits, message, places=places, x=x)
    t.require(
        all_of(at_least(size, 1) for size in x[2:]), "there is nothing to sample in {x}", rule="input-too-small", x=x
    )
    t.require_same_type(input, grid)
    return t.result((*x[:2], *places[1:-1]))


@translates("affine_grid_generator", layout="contiguous")
def affine_grid(t: Tracer, theta: Value, size: Value, align_corners: bool) -> Value:
    """`affine_grid`'s own Python has already checked the matrices."""
    batch, _, *space = plain(size)
    t.require_same(theta.sizes[:1], [batch], "the batches of `theta` and `size`")
    return t.result((batch, *space, len(space)))


@translates("torchvision.roi_align", layout="contiguous")
def roi_align(t: Tracer, input: Value, boxes: Value, scale: float, height: Value, width: Value, *_: Any) -> Value:
    t.require(input.ndim == 4, "`roi_align` takes 4 axes, but gets {shape}", shape=input.sizes)
    return t.result((sizes_of(boxes)[0], input.sizes[1], *plain([height, width])))
