"""What the YOLOv5, YOLOv7 and YOLOv9 repositories share, where the ultralytics package lacks it or differs."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

from convspec.diagnostics.words import counted
from convspec.graph import Tensor
from convspec.readers.yolo.modules import blocks, convolutions, routing, torch_nn
from convspec.readers.yolo.modules.heads import flatten_levels
from convspec.readers.yolo.toolkit.arguments import Count, Number, Width
from convspec.readers.yolo.toolkit.call import Module, RowCall, args_only, channels
from convspec.readers.yolo.values import is_integer, is_list, is_number

# Up to these, the 32-bit floats with which `MixConv2d` shares out its channels agree with exact arithmetic.
_MOST_MIXED_KERNELS = 9
_MOST_MIXED_CHANNELS = 4096


def contract(call: RowCall, x: Tensor, gain: Count) -> Tensor:
    call.declared = call.inputs[0].declared * gain**2
    return call.layer("pixel_unshuffle", x, factor=gain)


def expand(call: RowCall, x: Tensor, gain: Count) -> Tensor:
    call.declared = call.inputs[0].declared // gain**2
    return call.layer("pixel_shuffle", x, factor=gain)


def bottleneck(call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: Count = 1, e: Number = 0.5) -> Tensor:
    return blocks.bottleneck(call, x, c2, shortcut, g, (1, 3), e)


def cross_conv(
    call: RowCall,
    x: Tensor,
    c2: Width,
    k: Count = 3,
    s: Count = 1,
    g: Count = 1,
    e: Number = 1.0,
    shortcut: Any = False,
) -> Tensor:
    y = call.conv_bn(call.conv_bn(x, int(c2 * e), (1, k), (1, s)), c2, (k, 1), (s, 1), g=g)
    return call.add(x, y) if shortcut and channels(x) == c2 else y


def masks(call: RowCall, x: Tensor, nm: int, npr: int) -> None:
    call.outputs["masks"] = call.conv_bn(
        call.conv_bn(call.layer("upsample", call.conv_bn(x, npr, 3), scale=2), npr, 3), nm
    )


# Mixed kernels


def mixed_kernels(
    call: RowCall, x: Tensor, c2: int, kernels: Sequence[int], equal_ch: object, branch: Callable[[int, int], Tensor]
) -> Tensor:
    """One convolution for each kernel, side by side. `branch` makes one from its channels and its kernel."""
    call.require_valid(bool(kernels), "`k` needs at least one kernel", "k")
    if len({k % 2 for k in kernels}) > 1:
        call.refuse("shape-mismatch", "odd and even kernels give different sizes, which cannot be joined", "k")
    shares = _equal_channels(c2, len(kernels)) if equal_ch else _equal_weights(c2, kernels)
    if shares is None:
        return call.unknown([x], c2)
    message = f"its kernels get {' + '.join(map(str, shares))} channels, which is not {c2}"
    call.require(sum(shares) == c2, message, option="c2")
    return call.layer("batch_norm", call.concat(*map(branch, shares, kernels)))


def _equal_channels(c2: int, count: int) -> list[int] | None:
    """Each kernel's equal share of the channels. None if the shares hang on rounding errors."""
    if count > _MOST_MIXED_KERNELS or c2 > _MOST_MIXED_CHANNELS:
        return None
    ends = [share * (c2 - 1) // count + 1 for share in range(1, count + 1)]
    return [end - start for start, end in pairwise([0, *ends])]


def _equal_weights(c2: int, kernels: Sequence[int]) -> list[int] | None:
    """The channels that give each kernel as many weights. None if a share ends in a half, so rounding errors decide."""
    parts = [Fraction(1, k * k) for k in kernels]
    whole = sum(parts)
    shares = [c2 * part / whole for part in parts]
    return None if any(share.denominator == 2 for share in shares) else list(map(round, shares))


# Heads with anchors


def anchors_per_level(call: RowCall, anchors: Any, inputs: int, groups: int = 1) -> int:
    """Check `anchors` against the inputs, and give the count for a level. After several `groups`, further ones pass."""
    if is_integer(anchors, 1):
        return int(anchors)
    nested = is_list(anchors) and all(is_list(level) and all(map(is_number, level)) for level in anchors)
    message = "`anchors` must be a count, or a list of widths and heights for each level"
    call.require_valid(bool(nested and anchors), message, "anchors")
    lengths = {len(level) for level in anchors}
    message = "the lists in `anchors` must all hold the same number of width and height pairs"
    call.require_valid(len(lengths) == 1 and min(lengths) > 0 and min(lengths) % 2 == 0, message, "anchors")
    wanted = groups * len(anchors)
    message = (
        f"`anchors` has {counted(len(anchors), 'level')}, so it needs {counted(wanted, 'input')}, but gets {inputs}"
    )
    call.require(wanted == inputs or (groups > 1 and wanted < inputs), message, option="from")
    return min(lengths) // 2


def by_anchor(call: RowCall, maps: Sequence[Tensor], anchors: int) -> Tensor:
    """From maps with the values of every anchor in their channels, to `[N, anchors * positions, values]`."""
    every = flatten_levels(call, maps)
    batch, both, places = every.shape or ()
    values = both // anchors
    parted = call.layer("reshape", every, shape=[batch, anchors, values, places])
    values_last = call.layer("permute", parted, axes=[0, 1, 3, 2])
    return call.layer("reshape", values_last, shape=[batch, anchors * places, values])


def detect(call: RowCall, xs: list[Tensor], nc: Count, anchors: Any) -> Tensor:
    count = anchors_per_level(call, anchors, len(xs))
    return by_anchor(call, [call.conv(x, count * (nc + 5)) for x in xs], count)


MODULES = {
    **{name: module for name, module in torch_nn.MODULES.items() if name.startswith("nn.")},
    "Concat": routing.MODULES["Concat"],
    "Contract": args_only(contract),
    "Expand": args_only(expand),
    "SPP": Module(convolutions.spp),
    "SPPF": Module(convolutions.sppf).without("n", "shortcut"),
}
