"""The heads of the ultralytics package. Each gives its output in eval mode."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from convspec.dims import Size, at_most, maximum, total
from convspec.graph import Tensor
from convspec.readers.yolo.modules.attention import linear_count, require_text_width
from convspec.readers.yolo.modules.convolutions import transposed
from convspec.readers.yolo.toolkit.arguments import Amount, Count, Kernel, Keypoints, Padding, Pair, Width
from convspec.readers.yolo.toolkit.call import Module, RowCall, channels
from convspec.readers.yolo.toolkit.layers import BOX_BINS, DECODER

Branch = Callable[[Tensor], Tensor]

_NON_LEGACY_BLOCKS = ("C3k2", "A2C2f", "C2fCIB")  # after any of these, class branches are the light ones
_TEXT_ENTRIES = 80
_KEYPOINT_FLOW = 53_784  # the parameters of a part of Pose26 that only its loss uses


def tower(call: RowCall, hidden: Size, out: Size) -> Branch:
    """The usual branch of a head: two 3x3 `Conv`s, then a 1x1 convolution to the values that it predicts."""
    return lambda x: call.conv(call.conv_bn(call.conv_bn(x, hidden, 3), hidden, 3), out)


def task_tower(call: RowCall, xs: list[Tensor], out: int) -> Branch:
    return tower(call, maximum(channels(xs[0]) // 4, out), out)


def _light_tower(call: RowCall, hidden: Size, out: Size) -> Branch:
    def step(x: Tensor) -> Tensor:
        return call.conv_bn(call.depthwise(x, 3), hidden)

    return lambda x: call.conv(step(step(x)), out)


def flatten_levels(call: RowCall, maps: Sequence[Tensor]) -> Tensor:
    """Every position of every map, along one axis."""
    return call.layer("concat", *(call.layer("flatten", x, axis=2) for x in maps), axis=2)


def predictions(call: RowCall, xs: Sequence[Tensor], branches: Sequence[Branch]) -> Tensor:
    return flatten_levels(call, [call.concat(*(branch(x) for branch in branches)) for x in xs])


def _class_width(xs: list[Tensor], nc: int) -> Size:
    return maximum(channels(xs[0]), min(nc, 100))


def _class_tower(call: RowCall, xs: list[Tensor], nc: int, out: int) -> Branch:
    light = any(row.module in _NON_LEGACY_BLOCKS for row in call.importer.file.rows[: call.row.number])
    return (_light_tower if light else tower)(call, _class_width(xs, nc), out)


def box_tower(call: RowCall, xs: list[Tensor], bins: int) -> Branch:
    return tower(call, maximum(channels(xs[0]) // 4, max(16, 4 * bins)), 4 * bins)


def _boxes(call: RowCall, xs: list[Tensor], *branches: Branch, **overrides: Any) -> Tensor:
    """A box and the values of `branches` at every position. `overrides` replace the file's `reg_max` and `end2end`."""
    settings = {**call.importer.variables, **overrides}
    bins = settings["reg_max"]
    box = box_tower(call, xs, bins)
    for _ in range(2 if settings["end2end"] else 1):  # the first copy of the branches serves only training
        y = predictions(call, xs, [box, *branches])
    return call.layer(BOX_BINS, y, bins=bins) if bins > 1 else y


def detect(call: RowCall, xs: list[Tensor], nc: Count) -> Tensor:
    return _boxes(call, xs, _class_tower(call, xs, nc, nc))


def v10_detect(call: RowCall, xs: list[Tensor], nc: Count) -> Tensor:
    return _boxes(call, xs, _light_tower(call, _class_width(xs, nc), nc), reg_max=16, end2end=True)


def _masks(call: RowCall, x: Tensor, nm: int, npr: int) -> None:
    call.outputs["masks"] = call.conv_bn(call.conv_bn(transposed(call, call.conv_bn(x, npr, 3), npr, 2, 2), npr, 3), nm)


def _fused_masks(call: RowCall, xs: list[Tensor], nc: int, nm: int, npr: int) -> None:
    fused = xs[0]
    for power, x in enumerate(xs[1:], start=1):
        larger = call.layer("upsample", call.conv_bn(x, channels(xs[0])), scale=2**power)
        call.require_same_size(xs[0], larger, "each input must have half the size of the one before it")
        fused = call.add(fused, larger)
    tower(call, npr, nc)(fused)  # a semantic map, for training
    _masks(call, call.conv_bn(fused, npr, 3), nm, npr)


def segment(call: RowCall, xs: list[Tensor], nc: Count, nm: Count, npr: Width) -> Tensor:
    _masks(call, xs[0], nm, npr)
    return _boxes(call, xs, _class_tower(call, xs, nc, nc), task_tower(call, xs, nm))


def segment26(call: RowCall, xs: list[Tensor], nc: Count, nm: Count, npr: Width) -> Tensor:
    _fused_masks(call, xs, nc, nm, npr)
    return _boxes(call, xs, _class_tower(call, xs, nc, nc), task_tower(call, xs, nm))


def obb(call: RowCall, xs: list[Tensor], nc: Count, ne: Count) -> Tensor:
    call.require(ne == 1, "`ne` must be 1: the boxes cannot be decoded with more than one angle", option="ne")
    return _boxes(call, xs, _class_tower(call, xs, nc, nc), task_tower(call, xs, ne))


def _keypoint_values(call: RowCall, kpt_shape: Sequence[int]) -> int:
    message, help = "a pose model needs the top-level key `kpt_shape`", f"add `kpt_shape: {list(kpt_shape)}`"
    call.require_valid(call.importer.variables["kpt_shape"] is not None, message, "kpt_shape", help)
    return kpt_shape[0] * kpt_shape[1]


def pose(call: RowCall, xs: list[Tensor], nc: Count, kpt_shape: Keypoints) -> Tensor:
    return _boxes(call, xs, _class_tower(call, xs, nc, nc), task_tower(call, xs, _keypoint_values(call, kpt_shape)))


def pose26(call: RowCall, xs: list[Tensor], nc: Count, kpt_shape: Keypoints) -> Tensor:
    values, spreads = _keypoint_values(call, kpt_shape), 2 * kpt_shape[0]
    hidden = maximum(channels(xs[0]) // 4, values + spreads)

    def keypoints(x: Tensor) -> Tensor:
        features = call.conv_bn(call.conv_bn(x, hidden, 3), hidden, 3)
        call.conv(features, spreads)  # for training
        return call.conv(features, values)

    return call.extra_params(_boxes(call, xs, _class_tower(call, xs, nc, nc), keypoints), _KEYPOINT_FLOW)


def _text_similarity(call: RowCall, embedding: Branch, embed: int, with_bn: object, entries: int) -> Branch:
    require_text_width(call, embed, "embed")
    return lambda x: call.extra_params(call.layer("batch_norm", embedding(x)) if with_bn else embedding(x), 2, entries)


def world_detect(call: RowCall, xs: list[Tensor], nc: Count, embed: Count, with_bn: Any) -> Tensor:
    message = f"`nc` must be {_TEXT_ENTRIES}, the number of text entries that the model is first built with"
    help = "keep it; training and `set_classes` replace it"
    call.require(nc == _TEXT_ENTRIES or "nc" in call.builder.settings, message, option="nc", help=help)
    scores = _text_similarity(call, tower(call, _class_width(xs, nc), embed), embed, with_bn, nc)
    if call.importer.variables["end2end"]:  # the copy is made before the class branch is replaced
        predictions(call, xs, [box_tower(call, xs, call.importer.variables["reg_max"]), _class_tower(call, xs, nc, nc)])
    return _boxes(call, xs, scores, end2end=False)


def _yoloe_head(call: RowCall, xs: list[Tensor], nc: int, embed: int, with_bn: object, *branches: Branch) -> Tensor:
    """A YOLOE head. The encoders of its text and visual prompts are only counted."""

    def unit(inputs: Size, outputs: Size, k: int = 1) -> Size:
        return (inputs * k * k + 2) * outputs

    h = _class_width(xs, nc)
    call.require_valid(len(xs) == 3, f"it takes exactly 3 inputs, but gets {len(xs)}", "from")
    call.require_valid(bool(with_bn), "`with_bn` must be true", "with_bn")
    message = f"its first input makes its class branch {h} channels wide, which is more than `embed`"
    call.require(at_most(h, embed), message, option="embed")
    scores = _text_similarity(call, _class_tower(call, xs, nc, embed), embed, with_bn, _TEXT_ENTRIES)
    text = linear_count(embed, 4 * embed) + linear_count(2 * embed, embed)
    visual = total(unit(channels(x), h, 3) + unit(h, h, 3) + unit(channels(x), h) for x in xs)
    visual += linear_count(3 * h, embed) + linear_count(9 * 3 * h, 16) + linear_count(9, 16)
    visual += unit(32, 16, 3) + linear_count(9 * 16, 16)
    return call.extra_params(_boxes(call, xs, scores, *branches), text + visual)


def yoloe_detect(call: RowCall, xs: list[Tensor], nc: Count, embed: Count, with_bn: Any) -> Tensor:
    return _yoloe_head(call, xs, nc, embed, with_bn)


def yoloe_segment(
    call: RowCall, xs: list[Tensor], nc: Count, nm: Count, npr: Width, embed: Count, with_bn: Any
) -> Tensor:
    _masks(call, xs[0], nm, npr)
    return _yoloe_head(call, xs, nc, embed, with_bn, task_tower(call, xs, nm))


def yoloe_segment26(
    call: RowCall, xs: list[Tensor], nc: Count, nm: Count, npr: Width, embed: Count, with_bn: Any
) -> Tensor:
    _fused_masks(call, xs, nc, nm, npr)
    return _yoloe_head(call, xs, nc, embed, with_bn, task_tower(call, xs, nm))


def rtdetr_decoder(
    call: RowCall,
    xs: list[Tensor],
    nc: Count,
    hd: Count = 256,
    nq: Count = 300,
    ndp: Count = 4,
    nh: Count = 8,
    ndl: Count = 6,
    d_ffn: Count = 1024,
    dropout: Any = 0.0,
    act: Any = None,
    eval_idx: Any = -1,
    nd: Amount = 100,
    label_noise_ratio: Any = 0.5,
    box_noise_scale: Any = 1.0,
    learnt_init_query: Any = False,
) -> Tensor:
    message = "an RT-DETR model cannot give its decoder the row -1"
    call.require_valid(-1 not in call.row.indices, message, "from", f"write the row's number, {call.row.number - 1}")
    call.require_divisible(hd, nh, f"{hd} channels do not divide into {nh} heads", "nh")
    square, points = linear_count(hd, hd), nh * len(xs) * ndp
    layer = 6 * square + linear_count(hd, 3 * points) + linear_count(hd, d_ffn) + linear_count(d_ffn, hd) + 6 * hd
    queries = nc * hd + linear_count(4, 2 * hd) + linear_count(2 * hd, hd) + square + 2 * hd
    queries += nq * hd if learnt_init_query else 0
    answers = linear_count(hd, nc) + 2 * square + linear_count(hd, 4)
    positions = flatten_levels(call, [call.conv_bn(x, hd) for x in xs])
    return call.layer(DECODER, positions, queries=nq, classes=nc, count=ndl * layer + queries + (ndl + 1) * answers)


def semantic_segment(call: RowCall, xs: list[Tensor], nc: Count) -> Tensor:
    main, *_ = [call.conv(call.conv_bn(x, channels(xs[0]), 3), nc) for x in xs[:2]]  # the second serves training
    return main


def depth(call: RowCall, xs: list[Tensor], m: Count, *_: Any) -> Tensor:
    *finer, y = [call.conv_bn(x, m) for x in xs]
    for x in reversed(finer):
        larger = call.layer("upsample", y, scale=2)
        call.require_same_size(x, larger, "each input must have half the size of the one before it")
        y = call.conv_bn(call.conv_bn(call.add(x, larger), m, 3), m, 3)
    return call.conv(call.conv_bn(transposed(call, call.conv_bn(y, m // 2, 3), m // 2, 2, 2), m // 4, 3), 1)


def classify(
    call: RowCall, x: Tensor, nc: Count, k: Kernel = 1, s: Pair = 1, p: Padding = None, g: Count = 1
) -> Tensor:
    return call.layer("dense", call.layer("global_avg_pool", call.conv_bn(x, 1280, k, s, p, g)), units=nc)


head = partial(Module, many=True, head=True, sets_stride=True)

MODULES = {
    "Detect": head(detect),
    "v10Detect": head(v10_detect),
    "Segment": head(segment),
    "Segment26": head(segment26),
    "OBB": head(obb),
    "OBB26": head(obb),
    "Pose": head(pose),
    "Pose26": head(pose26),
    "WorldDetect": head(world_detect, file_name="-world"),
    "YOLOEDetect": head(yoloe_detect, file_name="yoloe"),
    "YOLOESegment": head(yoloe_segment, file_name="yoloe"),
    "YOLOESegment26": head(yoloe_segment26, file_name="yoloe"),
    "SemanticSegment": head(semantic_segment),
    "RTDETRDecoder": head(rtdetr_decoder, sets_stride=False),
    "Depth": head(depth, sets_stride=False),
    "Classify": Module(classify, head=True),
}
