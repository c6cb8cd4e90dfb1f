"""Convolution, pooling, unfolding and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.diagnostics.words import quoted, shortened
from convspec.dims import Shape, Size, all_of, any_of, at_least, at_most, divisible, maximum, product
from convspec.layers.window import slide, span_of
from convspec.readers.importing.idioms import replaced
from convspec.readers.pytorch import memory
from convspec.readers.pytorch.operators.table import Value, listed, per_axis, translates
from convspec.readers.pytorch.sizes import Symbolic, plain, read_from
from convspec.readers.pytorch.tensor import Traced, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


Amounts = Sequence[Sequence[Size]]
"""For each axis, the sizes before and after."""
_PAD_MODES = ("constant", "reflect", "replicate", "circular")


def _per_axis(**options: Any) -> dict[str, Any]:
    """In PyTorch a list of one serves every axis, and an empty one means the default."""
    short = {key: value for key, value in options.items() if isinstance(value, list | tuple) and len(value) < 2}
    return options | {key: value[0] if value else None for key, value in short.items()}


def _batched(t: Tracer, type: str, n: int, input: Value, order: memory.Order = "format", **options: Any) -> Value:
    """PyTorch convolves and pools without a batch axis too."""
    x = input.unsqueeze(0) if input.ndim == n + 1 else input
    operands = [x]
    if weights := options.get("weights"):
        t.require_same_type(input, *weights.values())
        t.require(weights["weight"].ndim == n + 2, f"the weight of a `{type}` has {n + 2} axes")
        # In one dimension the input is made contiguous first, and the weight is not.
        order, operands = ("pooled format", [weights["weight"]]) if n == 1 else (order, [x, weights["weight"]])
    y = memory.follow(t, t.layer(type, x, **options), order, operands)
    if weights and n == 3 and not memory.is_dense(y):  # PyTorch picks a kernel by the sizes
        y.lay_out(None)
    return y if x is input else y.squeeze(0)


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
        return memory.follow(t, t.layer(f"global_{kind}_pool", input, keepdims=True), "contiguous")
    order: memory.Order = (
        "pooled format" if kind == "avg" or (n == 1 and t.calls[-1].name.endswith("with_indices")) else "format"
    )
    return _batched(t, f"{kind}_pool{n}d", n, input, order, **options)


@translates("max_pool{n}d max_pool{n}d_with_indices")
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
    return _with_indices(t, _window_pool(t, "max", n, input, kernel_size, **options))


def _with_indices(t: Tracer, y: Traced) -> Value:
    call = t.calls[-1]
    if not call.name.endswith("with_indices") and call.function is not torch.adaptive_max_pool1d:
        return y
    return y, t.operator(call.name, [y], y.sizes, dtype=torch.int64).lay_out(y.strides, y)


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
    t.require(divisor_override != 0, "`divisor_override` must not be 0")
    options = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    y = _window_pool(t, "avg", n, input, kernel_size, **options)
    return y if divisor_override is None else t.without_values(y, "with `divisor_override`")


def adaptive_pool(
    kind: str, n: int, t: Tracer, input: Value, output_size: Value, return_indices: bool = False
) -> Value:
    sizes = per_axis(output_size, n)
    if t.network.needs_values or t.never_empty(size for size in sizes if size is not None):
        return _with_indices(t, _batched(t, f"adaptive_{kind}_pool{n}d", n, input, "pooled format", size=output_size))
    _require_image(t, input, n)
    t.require(len(sizes) == n, f"`output_size` must have {n} sizes")
    shape = [own if size is None else size for own, size in zip(input.sizes[-n:], sizes, strict=True)]
    return _with_indices(t, t.result((*input.sizes[:-n], *shape)))


translates("adaptive_avg_pool{n}d")(partial(adaptive_pool, "avg"))
translates("adaptive_max_pool{n}d adaptive_max_pool{n}d_with_indices")(partial(adaptive_pool, "max"))


def _require_image(t: Tracer, x: Traced, n: int) -> None:
    """Channels and `n` spatial axes, none of them empty, with a batch or without."""
    message = f"`{t.calls[-1].operation}` takes {n + 1} or {n + 2} axes, but gets {{shape}}"
    t.require(x.ndim - n in (1, 2), message, shape=x.sizes)
    for axis in range(x.ndim - n - 1, x.ndim):
        t.require(at_least(x.sizes[axis], 1), "{shape} is empty", rule="input-too-small", axis=axis, shape=x.sizes)


@translates("max_unpool{n}d")
def max_unpool(
    n: int,
    t: Tracer,
    input: Value,
    indices: Value,
    kernel_size: Value,
    stride: Value = None,
    padding: Value = 0,
    output_size: Value = None,
) -> Value:
    _require_image(t, input, n)
    t.require_same(input.sizes, sizes_of(indices), "the shapes of the input and the indices")
    axes = list(
        zip(
            input.sizes[-n:],
            *(per_axis(each, n) for each in (kernel_size, stride or kernel_size, padding)),
            strict=True,
        )
    )
    usual = [(size - 1) * step + kernel - 2 * pad for size, kernel, step, pad in axes]
    shape = usual if output_size is None else plain(output_size)[2 if len(output_size) == n + 2 else 0 :]
    t.require(len(shape) == n, f"`output_size` must have {n} sizes, or {n + 2}")
    for size, wanted, (_, _, step, _) in zip(usual, shape, axes, strict=True):
        message = "`output_size` is {wanted}, but must be less than {step} away from {size}"
        t.require(
            all_of([at_least(wanted, size - step + 1), at_most(wanted, size + step - 1)]),
            message,
            wanted=wanted,
            step=step,
            size=size,
        )
    _require_indices_fit(t, indices, shape)
    order: memory.Order = "format" if n == 2 else "contiguous"
    return memory.follow(t, t.result((*input.sizes[:-n], *shape)), order, [input])


def _require_indices_fit(t: Tracer, indices: Value, shape: Sequence[Size]) -> None:
    """Each index counts positions in the map that was pooled. In a smaller map, whether it fits is up to the values."""
    node = indices.tensor.node if isinstance(indices, Traced) else None
    pool = node.inputs[0].node if node and node.type.endswith("with_indices") else None
    pooled = pool.inputs[0].shape[-len(shape) :] if pool and pool.inputs[0].shape else shape
    if t.builder.assumed.possible(any_of(at_most(size, old - 1) for size, old in zip(shape, pooled, strict=True))):
        t.doubt_unless_required(
            all_of(map(at_least, shape, pooled)), "whether the indices of `max_unpool` fit depends on the values"
        )


def _blocks(t: Tracer, sizes: Sequence[Size], *options: Value) -> tuple[Size, Size]:
    """The values in one block, and the number of blocks. `options` are the kernel, dilation, padding and stride."""
    kernels, dilations, paddings, steps = (per_axis(option, 2) for option in options)
    fits = all(len(each) == 2 for each in (sizes, kernels, dilations, paddings, steps))
    positive = [*(at_least(n, 1) for n in (*kernels, *dilations, *steps)), *(at_least(n, 0) for n in paddings)]
    t.require(fits and all_of(positive), "it takes two sizes for each option, all positive but the padding")
    counts = []
    for size, kernel, dilation, pad, step in zip(sizes, kernels, dilations, paddings, steps, strict=True):
        message, span = "a size of {size} is smaller than the window, {span}", span_of(kernel, dilation)
        t.require(at_least(size + 2 * pad, span), message, rule="input-too-small", size=size + 2 * pad, span=span)
        counts.append(slide(size, kernel, step, dilation, (pad, pad)).output)
    return product(kernels), product(counts)


@translates("F.unfold", layout="contiguous")
def unfold(
    t: Tracer, input: Value, kernel_size: Value, dilation: Value = 1, padding: Value = 0, stride: Value = 1
) -> Value:
    _require_image(t, input, 2)
    block, count = _blocks(t, input.sizes[-2:], kernel_size, dilation, padding, stride)
    return t.result((*input.sizes[:-3], input.sizes[-3] * block, count))


@translates("F.fold", layout="contiguous")
def fold(
    t: Tracer,
    input: Value,
    output_size: Value,
    kernel_size: Value,
    dilation: Value = 1,
    padding: Value = 0,
    stride: Value = 1,
) -> Value:
    _require_image(t, input, 1)
    sizes, (values, given) = per_axis(output_size, 2), input.sizes[-2:]
    block, count = _blocks(t, sizes, kernel_size, dilation, padding, stride)
    message = "{values} channels do not divide into blocks of {block}"
    t.require(divisible(values, block), message, rule="not-divisible", values=values, block=block)
    message = "an output of {sizes} has {count} blocks, but {given} come in"
    t.require(
        t.builder.assumed.equal(given, count),
        message,
        axis=input.ndim - 1,
        sizes=tuple(sizes),
        count=count,
        given=given,
    )
    return t.result((*input.sizes[:-2], values // block, *sizes))


@translates("torchvision.deform_conv2d", layout="contiguous")
def deformable(t: Tracer, input: Value, weight: Value, offset: Value, mask: Value, bias: Value, *options: Any) -> Value:
    stride, padding, dilation, (groups, offset_groups, has_mask) = options[:2], options[2:4], options[4:6], options[6:]
    y = t.without_values(conv(2, t, input, weight, bias, stride, padding, dilation, groups), "with offsets")
    taps = offset_groups * product(sizes_of(weight)[2:])
    for name, x, channels in [("offsets", offset, 2 * taps), *[("mask", mask, taps)] * has_mask]:
        t.require_same(sizes_of(x), replaced(y.sizes, 1, channels), f"the shape of the {name} and the one it needs")
    return t.operator("deform_conv2d", [y, offset, mask], y.sizes)


@translates("pad constant_pad_nd")
def pad(t: Tracer, input: Value, pad: Value, mode: Value = "constant", value: Value = None) -> Value:
    if t.calls[-1].operation == "constant_pad_nd":
        mode, value = "constant", value if isinstance(mode, str) else mode
    if mode not in _PAD_MODES:
        t.refuse(f"PyTorch's modes of padding are {quoted(_PAD_MODES)}, not `{shortened(mode)}`")
    amounts = plain(pad)
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        t.refuse(f"`pad` takes two amounts for each of at most {input.ndim} axes, but gets {len(amounts)}")
    if any(isinstance(amount, float) for amount in amounts):
        t.refuse("`pad` takes whole numbers")
    count = len(amounts) // 2
    if mode != "constant" and (not 0 < count <= 3 or input.ndim - count not in (1, 2)):
        t.refuse(f"PyTorch has no `{mode}` padding of the last {count} of {input.ndim} axes")
    if mode != "constant" and value:
        t.refuse(f"PyTorch refuses a `value` with `{mode}`")
    # PyTorch lists the last axis first. A negative amount crops.
    pairs = [[0, 0]] * (input.ndim - count) + [amounts[2 * n : 2 * n + 2] for n in reversed(range(count))]
    shape = tuple(size + before + after for size, (before, after) in zip(input.sizes, pairs, strict=True))
    grow, cut = (
        [[t.builder.assumed.simplified(maximum(sign * n, 0)) for n in pair] for pair in pairs] for sign in (1, -1)
    )
    crops = any(pair != [0, 0] for pair in cut)
    for axis, (size, removed) in enumerate(zip(input.sizes, map(sum, cut), strict=True)):
        if mode == "constant":  # PyTorch crops first, though it may leave nothing
            message = "cannot crop {removed} from a size of {size}"
            t.require(at_most(removed, size), message, rule="input-too-small", axis=axis, removed=removed, size=size)
    has_values = t.never_empty((*shape, *input.sizes))
    is_plain = not isinstance(value, Symbolic | torch.Tensor) and math.isfinite(value or 0)
    if (crops and mode != "constant") or not is_plain or not (has_values or t.network.needs_values):
        y = _padded_shape(t, input, pairs, mode, shape)
    elif all(pair == [0, 0] for pair in (*grow, *cut)):
        y = t.layer("identity", input)
    else:
        y = _padding_layers(t, input, grow, cut, mode, value)
        y.tensor.shape = y.tensor.shape if t.network.needs_values else tuple(map(t.builder.assumed.simplified, shape))
    if mode != "constant":
        return memory.follow(t, y, "format" if mode != "circular" and y.ndim == count + 2 else "contiguous", [input])
    # Where nothing is added, PyTorch only copies what is left, which keeps its order.
    adds = any_of(at_least(amount, 1) for pair in grow for amount in pair)
    copied = memory.follow(t, y, "like the first", [t.alias(y).lay_out(input.strides, input)]).strides
    if t.builder.assumed.possible(adds):
        memory.follow(t, y, "format", [input]).lay_out(y.strides, y, where=y.strides == copied or adds)
    return y


def _padding_layers(t: Tracer, x: Traced, grow: Amounts, cut: Amounts, mode: str, value: Value) -> Value:
    # Only spatial axes can be padded, so new axes in front make the others spatial.
    extra = max(2 - next(axis for axis in range(x.ndim) if not grow[axis] == cut[axis] == [0, 0]), 0)
    y = t.layer("unsqueeze", x, axes=[*range(extra)]) if extra else x
    if any(pair != [0, 0] for pair in grow):
        y = t.layer("pad", y, padding=grow[2 - extra :], mode=mode, value=value and float(value))
    if any(pair != [0, 0] for pair in cut):
        y = t.layer("crop", y, cropping=cut[2 - extra :])
    return t.layer("squeeze", y, axes=[*range(extra)]) if extra else y


def _padded_shape(t: Tracer, x: Traced, pairs: Amounts, mode: str, shape: Shape) -> Value:
    """For padding that no built-in layer does."""
    count = len(t.calls[-1].argument(1, "pad")) // 2
    if mode in ("reflect", "replicate"):
        _require_image(t, x, count)
        t.require(
            (any_of if mode == "reflect" else all_of)(at_least(size, 1) for size in shape[-count:]),
            "{shape} would be empty",
            rule="input-too-small",
            shape=shape,
        )
    for axis in range(x.ndim - count, x.ndim) if mode in ("reflect", "circular") else ():
        fits = all_of(at_most(amount, x.sizes[axis] - (mode == "reflect")) for amount in pairs[axis])
        message = f"a size of {{size}} is too small for `{mode}` padding of {{amounts}}"
        t.require(fits, message, rule="input-too-small", axis=axis, size=x.sizes[axis], amounts=tuple(pairs[axis]))
    return t.without_values(t.result(shape), f"with `{mode}` and these amounts")
