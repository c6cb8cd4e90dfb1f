"""Modules that are a convolution or little more, and those that pool or change the size."""

from typing import Any

from convspec.dims import Size, equal
from convspec.graph import Tensor
from convspec.readers.yolo.toolkit.arguments import Act, Count, Counts, Kernel, PadAmount, Padding, Pair, Times, Width
from convspec.readers.yolo.toolkit.call import Module, RowCall, args_only, channels, pair


def conv(
    call: RowCall,
    x: Tensor,
    c2: Width,
    k: Kernel = 1,
    s: Pair = 1,
    p: Padding = None,
    g: Count = 1,
    d: Count = 1,
    act: Act = True,
) -> Tensor:
    return call.conv_bn(x, c2, k, s, p, g, d)


def dw_conv(call: RowCall, x: Tensor, c2: Width, k: Kernel = 1, s: Pair = 1, d: Count = 1, act: Act = True) -> Tensor:
    x, groups = call.common_groups(x, c2)
    return call.conv_bn(x, c2, k, s, None, groups, d)


def ghost_conv(
    call: RowCall, x: Tensor, c2: Width, k: Kernel = 1, s: Pair = 1, g: Count = 1, act: Act = True
) -> Tensor:
    half = call.conv_bn(x, c2 // 2, k, s, g=g)
    return call.concat(half, call.depthwise(half, 5))


def focus(
    call: RowCall, x: Tensor, c2: Width, k: Kernel = 1, s: Pair = 1, p: Padding = None, g: Count = 1, act: Act = True
) -> Tensor:
    return call.conv_bn(call.layer("pixel_unshuffle", x, factor=2), c2, k, s, p, g)


def transposed(call: RowCall, x: Tensor, c: Size, k: Kernel, s: Pair, p: PadAmount = 0, **options: object) -> Tensor:
    shape = {"kernel": pair(k), "stride": pair(s), "padding": pair(p)}
    return call.layer("conv_transpose2d", x, filters=call.positive_channels(c), **shape, **options)


def conv_transpose(
    call: RowCall, x: Tensor, c2: Width, k: Kernel = 2, s: Pair = 2, p: PadAmount = 0, bn: Any = True, act: Act = True
) -> Tensor:
    y = transposed(call, x, c2, k, s, p, bias=not bn)
    return call.layer("batch_norm", y) if bn else y


def dw_conv_transpose(
    call: RowCall, x: Tensor, c2: Width, k: Kernel = 1, s: Pair = 1, p: PadAmount = 0, output_padding: PadAmount = 0
) -> Tensor:
    x, groups = call.common_groups(x, c2)
    return transposed(call, x, c2, k, s, p, output_padding=pair(output_padding), groups=groups)


def sc_down(call: RowCall, x: Tensor, c2: Width, k: Kernel, s: Pair) -> Tensor:
    return call.depthwise(call.conv_bn(x, c2), k, s)


def a_conv(call: RowCall, x: Tensor, c2: Width) -> Tensor:
    return call.conv_bn(call.layer("avg_pool2d", x, kernel=2, stride=1), c2, 3, 2)


def a_down(call: RowCall, x: Tensor, c2: Width) -> Tensor:
    call.require_multiple(channels(x), 2, "the channels that come in", "from")
    first, second = call.layers("split", call.layer("avg_pool2d", x, kernel=2, stride=1), parts=2)
    return call.concat(call.conv_bn(first, c2 // 2, 3, 2), call.conv_bn(call.max_pool(second, 3, 2), c2 // 2))


def pooling_pyramid(call: RowCall, x: Tensor, kernels: Counts) -> Tensor:
    for k in kernels:
        call.require_odd(k)
    return call.concat(x, *(call.max_pool(x, k) for k in kernels))


def _chained_pools(call: RowCall, x: Tensor, k: int, count: int) -> Tensor:
    if count > 0:
        call.require_odd(k)
    return call.concat(*call.chain_to_join(x, count, lambda y: call.max_pool(y, k), "n"))


def spp(call: RowCall, x: Tensor, c2: Width, k: Counts = (5, 9, 13)) -> Tensor:
    return call.conv_bn(pooling_pyramid(call, call.conv_bn(x, channels(x) // 2), k), c2)


def sppf(call: RowCall, x: Tensor, c2: Width, k: Count = 5, n: Times = 3, shortcut: Any = False) -> Tensor:
    y = call.conv_bn(_chained_pools(call, call.conv_bn(x, channels(x) // 2), k, n), c2)
    return call.add(x, y) if shortcut and channels(x) == c2 else y


def sppelan(call: RowCall, x: Tensor, c2: Width, c3: Count, k: Count = 5) -> Tensor:
    return call.conv_bn(_chained_pools(call, call.conv_bn(x, c3), k, 3), c2)


def rep_branches(call: RowCall, x: Tensor, c: Size, s: Pair = 1, g: int = 1, *, norm: bool = False) -> Tensor:
    """A 3x3 and a 1x1 convolution side by side, and perhaps a batch norm of the input itself."""
    branches = [call.conv_bn(x, c, 3, s, g=g), call.conv_bn(x, c, 1, s, g=g)]
    if norm and s == 1 and equal(channels(x), c) is True:
        branches.append(call.layer("batch_norm", x))
    return call.add(*branches)


def rep_conv(
    call: RowCall,
    x: Tensor,
    c1: Count,
    out: Count,
    k: Any = 3,
    s: Pair = 1,
    p: Any = 1,
    g: Count = 1,
    d: Any = 1,
    act: Act = True,
    bn: Any = False,
    deploy: Any = False,
) -> Tensor:
    call.require_in_channels(x, c1, "c1")
    call.require_valid(k == 3 and p == 1, "`k` must be 3 and `p` must be 1", "k" if k != 3 else "p")
    return rep_branches(call, x, out, s, g, norm=bool(bn))


def conv2(
    call: RowCall,
    x: Tensor,
    c1: Count,
    out: Count,
    k: Kernel = 3,
    s: Pair = 1,
    p: Padding = None,
    g: Count = 1,
    d: Count = 1,
    act: Act = True,
) -> Tensor:
    call.require_in_channels(x, c1, "c1")
    return call.add(call.conv_bn(x, out, k, s, p, g, d), call.conv(x, out, 1, s, p, g, bias=False))


def rep_vgg_dw(call: RowCall, x: Tensor, c1: Count) -> Tensor:
    call.require_in_channels(x, c1, "c1")
    return call.add(call.depthwise(x, 7), call.depthwise(x, 3))


def hg_stem(call: RowCall, x: Tensor, cm: Count, c2: Count) -> Tensor:
    def padded(y: Tensor) -> Tensor:
        return call.layer("pad", y, padding=[[0, 1], [0, 1]])

    y = padded(call.conv_bn(x, cm, 3, 2))
    side = call.conv_bn(padded(call.conv_bn(y, cm // 2, 2, p=0)), cm, 2, p=0)
    return call.conv_bn(call.conv_bn(call.concat(call.max_pool(y, 2, 1, 0), side), cm, 3, 2), c2)


MODULES = {
    "Conv": Module(conv),
    "DWConv": Module(dw_conv),
    "GhostConv": Module(ghost_conv),
    "Focus": Module(focus),
    "ConvTranspose": Module(conv_transpose),
    "DWConvTranspose2d": Module(dw_conv_transpose),
    "SCDown": Module(sc_down),
    "AConv": Module(a_conv),
    "ADown": Module(a_down),
    "SPP": Module(spp),
    "SPPF": Module(sppf),
    "SPPELAN": Module(sppelan),
    "HGStem": Module(hg_stem),
    "RepConv": args_only(rep_conv),
    "Conv2": args_only(conv2),
    "RepVGGDW": args_only(rep_vgg_dw),
}
