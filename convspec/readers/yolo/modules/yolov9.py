"""The modules of the YOLOv9 repository."""

from collections.abc import Iterable
from itertools import product

from convspec.diagnostics.words import counted
from convspec.dims import ceil_div, maximum
from convspec.graph import Tensor
from convspec.readers.yolo.modules import blocks, convolutions, older, pointwise, routing, yolov7
from convspec.readers.yolo.modules.heads import Branch, box_tower, head, predictions, task_tower, tower
from convspec.readers.yolo.toolkit.arguments import Count, Width
from convspec.readers.yolo.toolkit.call import Module, RowCall, channels
from convspec.readers.yolo.toolkit.layers import BOX_BINS

_BINS = 16


def _grouped_box(call: RowCall, xs: list[Tensor]) -> Branch:
    hidden = ceil_div(maximum(channels(xs[0]) // 4, 4 * _BINS), 4) * 4
    return lambda x: call.conv(call.conv_bn(call.conv_bn(x, hidden, 3), hidden, 3, g=4), 4 * _BINS, g=4)


def _branches(call: RowCall, xs: list[Tensor], nc: int, *, grouped: bool) -> list[Branch]:
    box = _grouped_box(call, xs) if grouped else box_tower(call, xs, _BINS)
    return [box, tower(call, maximum(channels(xs[0]), min(2 * nc, 128)), nc)]


def _boxes(call: RowCall, xs: list[Tensor], nc: int, *branches: Branch, grouped: bool = False) -> Tensor:
    every = [*_branches(call, xs, nc, grouped=grouped), *branches]
    return call.layer(BOX_BINS, predictions(call, xs, every), bins=_BINS)


def _groups(
    call: RowCall, xs: list[Tensor], nc: int, count: int, *, grouped: bool, then: str = ""
) -> list[list[Tensor]]:
    """The inputs of each of `count` heads."""
    each = len(xs) // count
    call.require_valid(each > 0, f"its inputs must be {count} equal groups{then}", "from")
    call.ignore(range(count * each, len(xs)), f"it reads {count} groups of {counted(each, 'input')}")
    first, *others = groups = [xs[start : start + each] for start in range(0, count * each, each)]
    for other in others:  # all are decoded on the first one's grid
        for a, b in _paired(call, first, other):
            call.require_same_size(a, b, f"each of its {count} groups of inputs must have the same sizes")
    if count == 2:  # unlike a triple head, a dual one builds branches for the input that is left over
        for x, branch in product(xs[count * each :], _branches(call, groups[-1], nc, grouped=grouped)):
            branch(x)
    return groups


def _paired(call: RowCall, *groups: list[Tensor]) -> Iterable[tuple[Tensor, ...]]:
    """The maps that must have one size. A group may be in any order, which an unknown module can hide."""
    levels = {x: level for group in groups for x in group if (level := call.importer.levels.of(x))}
    if any(len({levels[x].base for x in group if x in levels}) > 1 for group in groups):
        return []
    return zip(*(sorted(group, key=lambda x: levels[x].stride if x in levels else 0) for group in groups), strict=True)


def _detect(count: int, *, grouped: bool) -> Module:
    """`count` heads side by side. The output is the last one's."""

    def build(call: RowCall, xs: list[Tensor], nc: Count) -> Tensor:
        return [_boxes(call, maps, nc, grouped=grouped) for maps in _groups(call, xs, nc, count, grouped=grouped)][-1]

    return head(build)


def segment(call: RowCall, xs: list[Tensor], nc: Count, nm: Count, npr: Width) -> Tensor:
    older.masks(call, xs[0], nm, npr)
    return _boxes(call, xs, nc, task_tower(call, xs, nm))


def _d_segment(count: int) -> Module:
    def build(call: RowCall, xs: list[Tensor], nc: Count, nm: Count, npr: Width) -> Tensor:
        groups = _groups(call, xs[:-count], nc, count, grouped=True, then=f", then {counted(count, 'map')} for masks")
        for x in xs[-count:]:
            call.outputs["masks"] = call.conv_bn(x, nm)
        return [_boxes(call, maps, nc, task_tower(call, maps, nm), grouped=True) for maps in groups][-1]

    return head(build)


def panoptic(call: RowCall, xs: list[Tensor], nc: Count, sem_nc: Count, nm: Width, npr: Count) -> Tensor:
    semantic = call.conv(call.conv_bn(xs[0], channels(xs[0]) // 4, 3), sem_nc + nc)
    call.outputs["semantic"] = call.layer("upsample", semantic, scale=2)
    return segment(call, xs, nc, nm, npr)


MODULES = {
    **older.MODULES,
    **yolov7.ALSO_IN_YOLOV9,
    "Silence": pointwise.taking(),
    "Conv": Module(convolutions.conv),
    "DWConv": Module(convolutions.dw_conv),
    "ConvTranspose": Module(convolutions.conv_transpose),
    "DWConvTranspose2d": Module(convolutions.dw_conv_transpose),
    "AConv": Module(convolutions.a_conv),
    "ADown": Module(convolutions.a_down),
    "SPPELAN": Module(convolutions.sppelan).without("k"),
    "Bottleneck": Module(blocks.bottleneck),
    "BottleneckCSP": Module(blocks.bottleneck_csp),
    "RepNCSPELAN4": Module(blocks.rep_ncspelan4),
    "ELAN1": Module(blocks.elan1),
    "CBLinear": routing.MODULES["CBLinear"],
    "CBFuse": routing.MODULES["CBFuse"],
    "Detect": _detect(1, grouped=False),
    "DualDetect": _detect(2, grouped=False),
    "TripleDetect": _detect(3, grouped=False),
    "DDetect": _detect(1, grouped=True),
    "DualDDetect": _detect(2, grouped=True),
    "TripleDDetect": _detect(3, grouped=True),
    "Segment": head(segment),
    "DSegment": _d_segment(1),
    "DualDSegment": _d_segment(2),
    "Panoptic": head(panoptic),
}
