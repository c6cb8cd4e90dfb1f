"""The modules of the YOLOv5 repository."""

from typing import Any

from convspec.graph import Tensor
from convspec.readers.yolo.modules import attention, blocks, convolutions, older
from convspec.readers.yolo.modules.heads import head
from convspec.readers.yolo.toolkit.arguments import Count, Counts, Integer, Number, Pair, Width
from convspec.readers.yolo.toolkit.call import Module, RowCall


def bottleneck_csp(
    call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: Count = 1, e: Number = 0.5, *, n: int
) -> Tensor:
    return blocks.csp_block(call, x, c2, int(c2 * e), n, blocks.same_width_bottleneck(call, shortcut, g, (1, 3)))


def c3spp(
    call: RowCall,
    x: Tensor,
    c2: Width,
    k: Counts = (5, 9, 13),
    n: Integer = 1,
    shortcut: Any = True,
    g: Count = 1,
    e: Number = 0.5,
) -> Tensor:
    """Unlike the other C3 blocks it is stacked: the parser does not give it the repeats."""
    c = int(c2 * e)
    blocks.require_groups(call, c, g, n)
    return blocks.c3_block(call, x, c2, c, 1, lambda y: convolutions.spp(call, y, c, k))


def mix_conv(call: RowCall, x: Tensor, c2: Width, k: Counts = (1, 3), s: Pair = 1, equal_ch: Any = True) -> Tensor:
    def branch(c: int, kernel: int) -> Tensor:
        y, groups = call.common_groups(x, c)
        return call.conv(y, c, kernel, s, g=groups, bias=False)

    return older.mixed_kernels(call, x, c2, k, equal_ch, branch)


def segment(call: RowCall, xs: list[Tensor], nc: Count, anchors: Any, nm: Count, npr: Width) -> Tensor:
    older.masks(call, xs[0], nm, npr)
    count = older.anchors_per_level(call, anchors, len(xs))
    return older.by_anchor(call, [call.conv(x, count * (nc + 5 + nm)) for x in xs], count)


MODULES = older.MODULES | {
    "Conv": Module(convolutions.conv),
    "DWConv": Module(convolutions.dw_conv),
    "DWConvTranspose2d": Module(convolutions.dw_conv_transpose),
    "GhostConv": Module(convolutions.ghost_conv),
    "Focus": Module(convolutions.focus),
    "CrossConv": Module(older.cross_conv),
    "MixConv2d": Module(mix_conv),
    "Bottleneck": Module(older.bottleneck),
    "BottleneckCSP": Module(bottleneck_csp),
    "GhostBottleneck": Module(blocks.ghost_bottleneck),
    "C3": Module(blocks.c3),
    "C3x": Module(blocks.c3x),
    "C3Ghost": Module(blocks.c3_ghost),
    "C3SPP": Module(c3spp),
    "C3TR": Module(attention.c3tr),
    "Detect": head(older.detect),
    "Segment": head(segment),
}
