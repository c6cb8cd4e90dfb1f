"""Modules that are a convolution or little more, and those that pool or change the size."""

from typing import Any

from convspec.dims import Size, equal
from convspec.graph import Tensor
from convspec.readers.yolo.toolkit.arguments import Act, Count, Counts, Kernel, PadAmount, Padding, Pair, Times, Width
from convspec.readers.yolo.toolkit.call import Kit, Module, channels, pair


def conv(
    kit: Kit,
    x: Tensor,
    c2: Width,
    k: Kernel = 1,
    s: Pair = 1,
    p: Padding = None,
    g: Count = 1,
    d: Count = 1,
    act: Act = True,
) -> Tensor:
    return kit.conv_bn(x, c2, k, s, p, g, d)


def dw_conv(kit: Kit, x: Tensor, c2: Width, k: Kernel = 1, s: Pair = 1, d: Count = 1, act: Act = True) -> Tensor:
    x, groups = kit.common_groups(x, c2)
    return kit.conv_bn(x, c2, k, s, None, groups, d)


def ghost_conv(kit: Kit, x: Tensor, c2: Width, k: Kernel = 1, s: Pair = 1, g: Count = 1, act: Act = True) -> Tensor:
    half = kit.conv_bn(x, c2 // 2, k, s, g=g)
    return kit.concat(half, kit.depthwise(half, 5))


def focus(
    kit: Kit, x: Tensor, c2: Width, k: Kernel = 1, s: Pair = 1, p: Padding = None, g: Count = 1, act: Act = True
) -> Tensor:
    return kit.conv_bn(kit.layer("pixel_unshuffle", x, factor=2), c2, k, s, p, g)


def transposed(kit: Kit, x: Tensor, c: Size, k: Kernel, s: Pair, p: PadAmount = 0, **options: object) -> Tensor:
    shape = {"kernel": pair(k), "stride": pair(s), "padding": pair(p)}
    return kit.layer("conv_transpose2d", x, filters=kit.positive_channels(c), **shape, **options)


def conv_transpose(
    kit: Kit, x: Tensor, c2: Width, k: Kernel = 2, s: Pair = 2, p: PadAmount = 0, bn: Any = True, act: Act = True
) -> Tensor:
    y = transposed(kit, x, c2, k, s, p, bias=not bn)
    return kit.layer("batch_norm", y) if bn else y


def dw_conv_transpose(
    kit: Kit, x: Tensor, c2: Width, k: Kernel = 1, s: Pair = 1, p: PadAmount = 0, output_padding: PadAmount = 0
) -> Tensor:
    x, groups = kit.common_groups(x, c2)
    return transposed(kit, x, c2, k, s, p, output_padding=pair(output_padding), groups=groups)


def sc_down(kit: Kit, x: Tensor, c2: Width, k: Kernel, s: Pair) -> Tensor:
    return kit.depthwise(kit.conv_bn(x, c2), k, s)


def a_conv(kit: Kit, x: Tensor, c2: Width) -> Tensor:
    return kit.conv_bn(kit.layer("avg_pool2d", x, kernel=2, stride=1), c2, 3, 2)


def a_down(kit: Kit, x: Tensor, c2: Width) -> Tensor:
    kit.need_multiple(channels(x), 2, "the channels that come in", "from")
    first, second = kit.layers("split", kit.layer("avg_pool2d", x, kernel=2, stride=1), parts=2)
    return kit.concat(kit.conv_bn(first, c2 // 2, 3, 2), kit.conv_bn(kit.max_pool(second, 3, 2), c2 // 2))


def pooling_pyramid(kit: Kit, x: Tensor, kernels: Counts) -> Tensor:
    for k in kernels:
        kit.need_odd(k)
    return kit.concat(x, *(kit.max_pool(x, k) for k in kernels))


def _chained_pools(kit: Kit, x: Tensor, k: int, count: int) -> Tensor:
    if count > 0:
        kit.need_odd(k)
    return kit.concat(*kit.every_step(x, count, lambda y: kit.max_pool(y, k), "n"))


def spp(kit: Kit, x: Tensor, c2: Width, k: Counts = (5, 9, 13)) -> Tensor:
    return kit.conv_bn(pooling_pyramid(kit, kit.conv_bn(x, channels(x) // 2), k), c2)


def sppf(kit: Kit, x: Tensor, c2: Width, k: Count = 5, n: Times = 3, shortcut: Any = False) -> Tensor:
    y = kit.conv_bn(_chained_pools(kit, kit.conv_bn(x, channels(x) // 2), k, n), c2)
    return kit.add(x, y) if shortcut and channels(x) == c2 else y


def sppelan(kit: Kit, x: Tensor, c2: Width, c3: Count, k: Count = 5) -> Tensor:
    return kit.conv_bn(_chained_pools(kit, kit.conv_bn(x, c3), k, 3), c2)


def rep_branches(kit: Kit, x: Tensor, c: Size, s: Pair = 1, g: int = 1, *, norm: bool = False) -> Tensor:
    """A 3x3 and a 1x1 convolution side by side, and perhaps a batch norm of the input itself."""
    branches = [kit.conv_bn(x, c, 3, s, g=g), kit.conv_bn(x, c, 1, s, g=g)]
    if norm and s == 1 and equal(channels(x), c) is True:
        branches.append(kit.layer("batch_norm", x))
    return kit.add(*branches)


def rep_conv(
    kit: Kit,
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
    kit.need_written(x, c1, "c1")
    kit.need(k == 3 and p == 1, "schema", "`k` must be 3 and `p` must be 1", "k" if k != 3 else "p")
    return rep_branches(kit, x, out, s, g, norm=bool(bn))


def conv2(
    kit: Kit,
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
    kit.need_written(x, c1, "c1")
    return kit.add(kit.conv_bn(x, out, k, s, p, g, d), kit.conv(x, out, 1, s, p, g, bias=False))


def rep_vgg_dw(kit: Kit, x: Tensor, c1: Count) -> Tensor:
    kit.need_written(x, c1, "c1")
    return kit.add(kit.depthwise(x, 7), kit.depthwise(x, 3))


def hg_stem(kit: Kit, x: Tensor, cm: Count, c2: Count) -> Tensor:
    def padded(y: Tensor) -> Tensor:
        return kit.layer("pad", y, padding=[[0, 1], [0, 1]])

    y = padded(kit.conv_bn(x, cm, 3, 2))
    side = kit.conv_bn(padded(kit.conv_bn(y, cm // 2, 2, p=0)), cm, 2, p=0)
    return kit.conv_bn(kit.conv_bn(kit.concat(kit.max_pool(y, 2, 1, 0), side), cm, 3, 2), c2)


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
    "RepConv": Module(rep_conv, given_channels=False),
    "Conv2": Module(conv2, given_channels=False),
    "RepVGGDW": Module(rep_vgg_dw, given_channels=False),
}
