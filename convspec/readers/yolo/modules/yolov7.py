"""The modules of the YOLOv7 repository."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from convspec.graph import Tensor
from convspec.readers.yolo.modules import blocks, convolutions, older, torch_nn
from convspec.readers.yolo.modules.heads import head
from convspec.readers.yolo.toolkit.arguments import Act, Count, Counts, Number, Pair, Width
from convspec.readers.yolo.toolkit.call import Module, RowCall, args_only, channels
from convspec.readers.yolo.values import is_integer

# Convolutions


def rep_conv(
    call: RowCall,
    x: Tensor,
    c2: Width,
    k: Any = 3,
    s: Pair = 1,
    p: Any = None,
    g: Count = 1,
    act: Act = True,
    deploy: Any = False,
) -> Tensor:
    call.require_valid(k == 3 and p in (None, 1), "`k` must be 3 and `p` None or 1", "k" if k != 3 else "p")
    return call.conv(x, c2, 3, s, g=g) if deploy else convolutions.rep_branches(call, x, c2, s, g, norm=True)


def mix_conv(call: RowCall, x: Tensor, c2: Width, k: Counts = (1, 3), s: Pair = 1, equal_ch: Any = True) -> Tensor:
    y = older.mixed_kernels(call, x, c2, k, equal_ch, lambda c, kernel: call.conv(x, c, kernel, s, bias=False))
    if channels(x) != 1:  # one channel would broadcast
        call.require_same_channels(x, c2, "it adds its input to its output")
    return call.add(x, y)


# Pooling and routing


def mp(call: RowCall, x: Tensor, k: Count = 2) -> Tensor:
    return call.max_pool(x, k, k, 0)


def sp(call: RowCall, x: Tensor, k: Count = 3, s: Count = 1) -> Tensor:
    return call.max_pool(x, k, s)


def re_org(call: RowCall, x: Tensor) -> Tensor:
    return older.contract(call, x, 2)


def shortcut(call: RowCall, xs: list[Tensor], dimension: Any = 0) -> Tensor:
    call.require_valid(len(xs) > 1, "it adds two inputs, but gets one", "from")
    return call.add(*xs[:2])


def stem(
    call: RowCall, x: Tensor, c2: Width, k: Any = 1, s: Any = 1, p: Any = None, g: Any = 1, act: Any = True
) -> Tensor:
    y = call.conv_bn(x, c2 // 2, 3, 2)
    return call.conv_bn(call.concat(call.conv_bn(call.conv_bn(y, c2 // 2), c2 // 2, 3, 2), mp(call, y)), c2)


def down_c(call: RowCall, x: Tensor, c2: Width, k: Count = 2, *, n: int) -> Tensor:
    return call.concat(call.conv_bn(call.conv_bn(x, channels(x)), c2 // 2, 3, k), call.conv_bn(mp(call, x, k), c2 // 2))


def sppcspc(
    call: RowCall,
    x: Tensor,
    c2: Width,
    shortcut: Any = False,
    g: Any = 1,
    e: Number = 0.5,
    k: Counts = (5, 9, 13),
    *,
    n: int,
) -> Tensor:
    def pooled(y: Tensor) -> Tensor:
        return call.conv_bn(
            call.conv_bn(convolutions.pooling_pyramid(call, call.conv_bn(call.conv_bn(y, c, 3), c), k), c), c, 3
        )

    call.require(len(k) == 3, f"it is built for 3 kernels, but `k` has {len(k)}", option="k")
    c = int(2 * c2 * e)
    return blocks.c3_block(call, x, c2, c, 1, pooled)


# Cross-stage blocks: three kinds of inner block, each in the forms A, B and C. A kind first builds the inner blocks
# of the kind before it, only to replace them, so `g` must suit those too.


def _bottleneck(call: RowCall, x: Tensor, c: int, shortcut: object, g: int) -> Tensor:
    return older.bottleneck(call, x, c, shortcut, g, e=1.0)


def _res(call: RowCall, x: Tensor, c: int, shortcut: object, g: int, e: float = 0.5) -> Tensor:
    blocks.require_groups(call, c, g)
    blocks.require_groups(call, c // 2, g)
    y = call.conv_bn(call.conv_bn(call.conv_bn(x, int(c * e)), int(c * e), 3, g=g), c)
    return call.add(x, y) if shortcut else y


def _csp(inner: Callable[[RowCall, Tensor, int, object, int], Tensor], form: str, groups: int = 1) -> Module:
    adds = form != "B" or inner is not _bottleneck

    def build(
        call: RowCall, x: Tensor, c2: Width, shortcut: Any = adds, g: Count = groups, e: Number = 0.5, *, n: int
    ) -> Tensor:
        c = c2 if form == "B" else int(c2 * e)
        first = call.conv_bn(x, c)
        deep = call.chain(first, n, lambda y: inner(call, y, c, shortcut, g))[-1]
        side = call.conv_bn(first if form == "B" else x, c)
        return call.conv_bn(call.concat(call.conv_bn(deep, c) if form == "C" else deep, side), c2)

    return Module(build)


# Heads


def _implicit_detect(call: RowCall, xs: Sequence[Tensor], anchors: int, nc: int) -> Tensor:
    """Each convolution has a learned offset before it, and a learned factor after it."""
    c = anchors * (nc + 5)
    return older.by_anchor(call, [call.extra_params(call.conv(x, c), channels(x) + c) for x in xs], anchors)


def i_detect(call: RowCall, xs: list[Tensor], nc: Count, anchors: Any) -> Tensor:
    return _implicit_detect(call, xs, older.anchors_per_level(call, anchors, len(xs)), nc)


def i_aux_detect(call: RowCall, xs: list[Tensor], nc: Count, anchors: Any) -> Tensor:
    message = "a count of anchors makes a level of every input, which leaves no auxiliary ones"
    call.require_valid(not is_integer(anchors), message, "anchors", "list the widths and heights for each level")
    count = older.anchors_per_level(call, anchors, len(xs), groups=2)
    leads, auxiliaries = xs[: len(anchors)], xs[len(anchors) :]
    call.ignore(range(2 * len(leads), len(xs)), f"it reads two groups of {len(leads)} inputs, as `anchors` says")
    for lead, auxiliary in zip(leads, auxiliaries, strict=False):
        call.require_same_size(lead, auxiliary, "the second half of its inputs must have the sizes of the first half")
    for auxiliary in auxiliaries:
        call.conv(auxiliary, count * (nc + 5))  # for training
    return _implicit_detect(call, leads, count, nc)


ALSO_IN_YOLOV9 = {
    "MP": args_only(mp),
    "SP": args_only(sp),
    "ReOrg": args_only(re_org),
    "Shortcut": args_only(shortcut, many=True, joins=True),
    "SPPCSPC": Module(sppcspc),
}
MODULES = {
    **older.MODULES,
    **ALSO_IN_YOLOV9,
    "nn.Conv2d": Module(torch_nn.scaled_conv2d),
    "nn.ConvTranspose2d": torch_nn.as_in_torch(torch_nn.scaled_conv_transpose2d),
    "Conv": Module(convolutions.conv).without("d"),
    "DWConv": Module(convolutions.dw_conv).without("d"),
    "RepConv": Module(rep_conv),
    "GhostConv": Module(convolutions.ghost_conv),
    "Focus": Module(convolutions.focus),
    "CrossConv": Module(older.cross_conv),
    "MixConv2d": Module(mix_conv),
    "Bottleneck": Module(older.bottleneck),
    "Stem": Module(stem),
    "DownC": Module(down_c),
    **{f"BottleneckCSP{form}": _csp(_bottleneck, form) for form in "ABC"},
    **{f"ResCSP{form}": _csp(_res, form) for form in "ABC"},
    **{f"ResXCSP{form}": _csp(partial(_res, e=1.0), form, groups=32) for form in "ABC"},
    "Detect": head(older.detect),
    "IDetect": head(i_detect),
    "IAuxDetect": head(i_aux_detect),
}
