"""Convolution, pooling, padding and resizing."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.diagnostics.words import quoted, shortened
from convspec.dims import at_least, at_most, maximum, scaled
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.sizes import plain, read_from

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

_CONVOLUTIONS = {torch.nn.Conv1d: 1, torch.nn.Conv2d: 2, torch.nn.Conv3d: 3}
_PAD_MODES = ("constant", "reflect", "replicate", "circular")


def _per_axis(**options: Any) -> dict[str, Any]:
    """In PyTorch a list of one serves every axis, and an empty one means the default."""
    short = {key: value for key, value in options.items() if isinstance(value, list | tuple) and len(value) < 2}
    return options | {key: value[0] if value else None for key, value in short.items()}


def _batched(t: Tracer, type: str, n: int, input: Value, **options: Any) -> Value:
    """PyTorch convolves and pools without a batch axis too. The network's own input must have one."""
    if input.ndim == n + 1 and isinstance(input, torch.fx.Proxy) and input.tensor.node is not None:
        return t.layer(type, input.unsqueeze(0), **options).squeeze(0)
    return t.layer(type, input, **options)


@translates("conv{n}d")
def conv(
    n: int,
    t: Tracer,
    input: Value,
    weight: Value,
    bias: Value = None,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
    groups: Value = 1,
    padding_mode: str = "zeros",
) -> Value:
    if isinstance(padding, str) and padding not in ("same", "valid"):
        t.refuse(f"PyTorch's padding words are `same` and `valid`, not `{shortened(padding)}`")
    return _batched(
        t,
        f"conv{n}d",
        n,
        input,
        weights={"weight": weight, "bias": bias},
        filters=weight.shape[0],
        in_channels=weight.shape[1] * groups,
        kernel=weight.shape[2:],
        groups=groups,
        bias=bias is not None,
        padding_mode=padding_mode,
        **_per_axis(stride=stride, padding=padding, dilation=dilation),
    )


def keep_padding_mode(t: Tracer, root: Any) -> None:
    """A convolution with a `padding_mode` is one layer, although PyTorch makes two calls of it."""

    def whole(module: Any, n: int, input: Value, weight: Value, bias: Value) -> Value:
        if not isinstance(input, torch.fx.Proxy):
            return type(module)._conv_forward(module, input, weight, bias)
        options = module.stride, module.padding, module.dilation, module.groups, module.padding_mode
        return t.create_proxy("call_function", getattr(torch, f"conv{n}d"), (input, weight, bias, *options), {})

    for module in root.modules():
        for kind, n in _CONVOLUTIONS.items():
            if getattr(type(module), "_conv_forward", None) is kind._conv_forward and module.padding_mode != "zeros":
                vars(module)["_conv_forward"] = partial(whole, module, n)


@translates("conv_transpose{n}d")
def conv_transpose(
    n: int,
    t: Tracer,
    input: Value,
    weight: Value,
    bias: Value = None,
    stride: Value = 1,
    padding: Value = 0,
    output_padding: Value = 0,
    groups: Value = 1,
    dilation: Value = 1,
) -> Value:
    return _batched(
        t,
        f"conv_transpose{n}d",
        n,
        input,
        weights={"weight": weight, "bias": bias},
        filters=weight.shape[1] * groups,
        in_channels=weight.shape[0],
        kernel=weight.shape[2:],
        groups=groups,
        bias=bias is not None,
        **_per_axis(stride=stride, padding=padding, output_padding=output_padding, dilation=dilation),
    )


def _window_pool(t: Tracer, kind: str, n: int, input: Value, kernel: Value, **options: Any) -> Value:
    options = _per_axis(kernel=kernel, **options)
    whole = read_from(listed(kernel)) is input.tensor and input.ndim == n + 2
    if whole and plain(options["padding"]) == 0 and plain(options.get("dilation", 1)) == 1:
        return t.layer(f"global_{kind}_pool", input, keepdims=True)
    return _batched(t, f"{kind}_pool{n}d", n, input, **options)


@translates("max_pool{n}d")
def max_pool(
    n: int,
    t: Tracer,
    input: Value,
    kernel_size: Value,
    stride: Value = None,
    padding: Value = 0,
    dilation: Value = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Value:
    options = {"stride": stride, "padding": padding, "dilation": dilation, "ceil_mode": ceil_mode}
    return _window_pool(t, "max", n, input, kernel_size, **options)


@translates("avg_pool{n}d")
def avg_pool(
    n: int,
    t: Tracer,
    input: Value,
    kernel_size: Value,
    stride: Value = None,
    padding: Value = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Value = None,
) -> Value:
    if divisor_override is not None:
        raise Unsupported("with `divisor_override`")
    options = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _window_pool(t, "avg", n, input, kernel_size, **options)


@translates("adaptive_avg_pool{n}d")
def adaptive_avg_pool(n: int, t: Tracer, input: Value, output_size: Value) -> Value:
    return _batched(t, f"adaptive_avg_pool{n}d", n, input, size=output_size)


@translates("adaptive_max_pool{n}d")
def adaptive_max_pool(n: int, t: Tracer, input: Value, output_size: Value, return_indices: bool = False) -> Value:
    return _batched(t, f"adaptive_max_pool{n}d", n, input, size=output_size)


@translates("pad")
def pad(t: Tracer, input: Value, pad: Value, mode: str = "constant", value: Value = None) -> Value:
    if mode not in _PAD_MODES:
        t.refuse(f"PyTorch's modes of padding are {quoted(_PAD_MODES)}, not `{shortened(mode)}`")
    amounts = plain(pad)
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        t.refuse(f"`pad` takes two amounts for each of at most {input.ndim} axes, but gets {len(amounts)}")
    count = len(amounts) // 2
    if mode != "constant" and (count > 3 or input.ndim - count not in (1, 2)):
        t.refuse(f"PyTorch has no `{mode}` padding of the last {count} of {input.ndim} axes")
    # PyTorch lists the last axis first. A negative amount crops.
    pairs = [[0, 0]] * (input.ndim - count) + [amounts[2 * n : 2 * n + 2] for n in reversed(range(count))]
    grow = [[_positive_part(t, amount) for amount in pair] for pair in pairs]
    cut = [[_positive_part(t, -amount) for amount in pair] for pair in pairs]
    crops = any(pair != [0, 0] for pair in cut)
    if crops and mode != "constant":
        raise Unsupported(f"with `{mode}` and a negative amount")
    if mode != "constant" and value:
        t.refuse(f"PyTorch refuses a `value` with `{mode}`")
    if all(pair == [0, 0] for pair in pairs):
        return t.layer("identity", input)
    for size, removed, added in zip(plain(input.shape), map(sum, cut), map(sum, grow), strict=True):
        if removed != 0 and added != 0:  # PyTorch crops first, though it may leave nothing
            t.require(at_most(removed, size), "cannot crop {removed} from a size of {size}", removed=removed, size=size)
    # Only spatial axes can be padded, so new axes in front make the others spatial.
    extra = max(2 - next(axis for axis, pair in enumerate(pairs) if pair != [0, 0]), 0)
    y = t.layer("unsqueeze", input, axes=[*range(extra)]) if extra else input
    if any(pair != [0, 0] for pair in grow):
        y = t.layer("pad", y, padding=grow[2 - extra :], mode=mode, value=value)
    if crops:
        y = t.layer("crop", y, cropping=cut[2 - extra :])
    return t.layer("squeeze", y, axes=[*range(extra)]) if extra else y


def _positive_part(t: Tracer, amount: Any) -> Any:
    if t.branches.always(at_most(amount, 0)):
        return 0
    return amount if t.branches.always(at_least(amount, 0)) else maximum(amount, 0)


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
    if mode == "bicubic" or antialias:
        raise Unsupported("with `antialias`" if antialias else f"with `mode` {mode}")
    message = "`interpolate` takes 3 to 5 axes, but gets {rank}"
    t.require(3 <= input.ndim <= 5, message, rank=input.ndim)
    if size is not None and recompute_scale_factor:
        t.refuse("PyTorch refuses `recompute_scale_factor` with `size`")
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        t.refuse(f"PyTorch refuses `align_corners` with `{mode}`")
    if size is None and scale_factor is not None and (recompute_scale_factor or mode == "area"):
        scales = scale_factor if isinstance(scale_factor, list | tuple) else [scale_factor] * (input.ndim - 2)
        size, scale_factor = [scaled(*pair) for pair in zip(plain(input.shape[2:]), plain(scales), strict=True)], None
    if mode == "area":
        return t.layer(f"adaptive_avg_pool{input.ndim - 2}d", input, size=size)
    exact = mode == "nearest-exact"
    options = {"mode": "nearest", "nearest": "centre"} if exact else {"mode": mode, "align_corners": align_corners}
    if like := read_from(listed(size) if input.ndim == 3 else size):
        return t.layer("upsample", input, like, like=True, scale=scale_factor, **options)
    return t.layer("upsample", input, size=size, scale=scale_factor, **options)


@translates("pixel_shuffle")
def pixel_shuffle(t: Tracer, input: Value, upscale_factor: Value) -> Value:
    return t.layer("pixel_shuffle", input, factor=upscale_factor)


@translates("pixel_unshuffle")
def pixel_unshuffle(t: Tracer, input: Value, downscale_factor: Value) -> Value:
    return t.layer("pixel_unshuffle", input, factor=downscale_factor)
