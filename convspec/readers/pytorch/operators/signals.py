"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import Size, all_of, any_of, at_least, at_most, equal
from convspec.readers.importing.errors import Unsupported
from convspec.readers.pytorch import memory
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.probing import probe_order
from convspec.readers.pytorch.sizes import plain
from convspec.readers.pytorch.tensor import sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def _transform(kind: str, rank: int | None, t: Tracer, input: Value, *args: Value, **options: Any) -> Value:
    """`rank` is how many axes it transforms by default; None for all."""
    call = t.calls[-1]._replace(kwargs=options)
    lengths, dim = call.argument(1, "n", "s"), call.argument(2, "dim")
    wanted = None if lengths is None else plain(listed(lengths))
    dims = listed(dim) if dim is not None else range(-(rank or len(wanted or input.sizes)), 0)
    axes = [t.axis(each, input.ndim) for each in dims]
    t.require(
        input.ndim > 0 and len({*axes}) == len(axes) == len(wanted or axes), "it needs a length for each axis, once"
    )
    from_real, to_real = kind in ("rfft", "ihfft"), kind in ("irfft", "hfft")
    t.require(not from_real or not input.is_complex(), f"`{kind}` takes real numbers")
    shape = [*input.sizes]
    for axis, length in zip(axes, wanted or [-1] * len(axes), strict=True):
        is_last = axis == axes[-1]
        points = length if length != -1 else 2 * (shape[axis] - 1) if to_real and is_last else shape[axis]
        message = "a transform of {points} points is not possible"
        t.require(at_least(points, 1), message, rule="input-too-small", axis=axis, points=points)
        shape[axis] = points // 2 + 1 if from_real and is_last else points
    _require_signals(t, [size for axis, size in enumerate(shape) if axis not in axes])
    real = input.dtype.to_real() if input.is_floating_point() or input.is_complex() else torch.get_default_dtype()
    y = t.result(shape, dtype=real if to_real else real.to_complex())
    if wanted is None or memory.is_dense(input):  # or else its order depends on whether the input is padded
        probe_order(t, [y], call)
    return y


def _require_signals(t: Tracer, batch: Sequence[Size]) -> None:
    t.require(all_of(at_least(size, 1) for size in batch), "there is no signal to transform", rule="input-too-small")


for _kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    for _suffix, _rank in {"": 1, "2": 2, "n": None}.items():
        translates(f"fft_{_kind}{_suffix}")(partial(_transform, _kind, _rank))


def _frames(t: Tracer, n_fft: Value, hop: Value, win_length: Value, window: Value) -> tuple[Size, Size]:
    points = plain(n_fft)
    step, length = points // 4 if hop is None else plain(hop), points if win_length is None else plain(win_length)
    fits = all_of([at_least(step, 1), at_least(length, 1), at_most(length, points)])
    t.require(fits, "`hop_length` must be positive, and `win_length` from 1 to `n_fft`")
    if window is not None:
        t.require_same(sizes_of(window), [length], "the window's shape and `win_length`")
    return points, step


@translates("stft")
def stft(
    t: Tracer,
    input: Value,
    n_fft: Value,
    hop_length: Value = None,
    win_length: Value = None,
    window: Value = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Value:
    if align_to_window:
        raise Unsupported("with `align_to_window`")
    t.require(input.ndim in (1, 2), "`stft` takes 1 or 2 axes, but gets {shape}", shape=input.sizes)
    is_complex = input.is_complex() or (window is not None and window.is_complex())
    t.require(is_complex or return_complex is not None, "`stft` needs `return_complex`")
    points, step = _frames(t, n_fft, hop_length, win_length, window)
    batch, x = input.sizes[:-1], input
    if center:
        x = torch.nn.functional.pad(input[(None,) * (3 - input.ndim)], [n_fft // 2] * 2, pad_mode)
    message = "a frame of {points} does not fit a length of {length}"
    t.require(
        at_most(points, x.sizes[-1]),
        message,
        rule="input-too-small",
        axis=len(batch),
        points=points,
        length=x.sizes[-1],
    )
    _require_signals(t, batch)
    bins = points // 2 + 1 if (not is_complex if onesided is None else onesided) else points
    shape = (*batch, bins, (x.sizes[-1] - points) // step + 1, *[2] * (return_complex is False))
    return t.operator(
        "stft", [x, window], shape, dtype=input.dtype.to_real() if return_complex is False else input.dtype.to_complex()
    )


@translates("istft")
def istft(
    t: Tracer,
    input: Value,
    n_fft: Value,
    hop_length: Value = None,
    win_length: Value = None,
    window: Value = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Value = None,
    return_complex: bool = False,
) -> Value:
    message = "`istft` takes complex numbers on 2 or 3 axes, but gets {shape}"
    t.require(input.ndim in (2, 3) and input.is_complex(), message, shape=input.sizes)
    points, step = _frames(t, n_fft, hop_length, win_length, window)
    t.require(at_most(step, plain(win_length or n_fft)), "`hop_length` must not be above `win_length`")
    *batch, bins, frames = input.sizes
    counts = [points // 2 + 1] * (onesided is not False) + [points] * (not onesided)
    message = "{bins} frequencies do not fit an `n_fft` of {points}"
    t.require(any_of(equal(bins, count) for count in counts), message, axis=len(batch), bins=bins, points=points)
    size = plain(length) if length is not None else step * (frames - 1) + (points % 2 if center else points)
    _require_signals(t, [*batch, frames, size])
    return t.result((*batch, size), dtype=input.dtype if return_complex else input.dtype.to_real())
