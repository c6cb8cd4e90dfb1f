"""Shapes and parameter counts, against each repository's recorded answers and against worked arithmetic."""

import pytest

import convspec
from convspec.readers.yolo.modules.repositories import NAMES
from tests.readers.yolo.models import (
    ANCHORED,
    DETECT,
    EXAMPLE,
    OLDER,
    PYRAMID,
    check,
    errors,
    networks,
    plain,
    rules,
    text,
    tower,
    unit,
)
from tools import record_yolo as record

CASES = [
    pytest.param(repository, case, id=f"{repository}-{case['rows'][2][2]}-{case['rows'][-1][2]}")
    for repository in NAMES
    for case in record.cases(repository)
]


def as_recorded(repository, case):
    (network,) = networks(record.text_of(case), case["name"], config={"yolo-repository": repository})
    return network.with_settings({"N": 1, "H": record.SIZE, "W": record.SIZE})


@pytest.mark.parametrize(("repository", "case"), CASES)
def test_agrees_with_the_repository(repository, case):
    report = convspec.shapes(as_recorded(repository, case))
    is_refused = report.status == "error" or "changed-parser" in rules(report)  # that warning says that it would stop
    assert report.status == "ok" if case["answer"] else is_refused
    if case["answer"]:
        assert [row.params for row in report.graph.layers] == case["answer"]["params"]
        assert [list(row.outputs[0].shape) for row in report.graph.layers] == case["answer"]["shapes"]


@pytest.mark.parametrize(
    ("repository", "fewest"), [("ultralytics", 61), ("yolov5", 20), ("yolov7", 30), ("yolov9", 25)]
)
def test_numpy_confirms_every_module(repository, fewest):
    cases = record.one_for_each_module(repository)
    for case in cases:
        report = convspec.verify(as_recorded(repository, case))
        assert report.ok and report.confirmed_at, case
    assert len({row[2] for case in cases for row in case["rows"]}) >= fewest


def test_the_example_is_proved_and_confirmed():
    report = convspec.verify(convspec.load(EXAMPLE, scale="n"))
    assert report.ok and not report.diagnostics and len(report.confirmed_at) == 3
    assert [(claim.size, claim.verdict) for claim in report.claims] == [("H", "proved"), ("W", "proved")]


def test_text_guided_rows():
    rows = ["[-1, 1, C2fAttn, [64, 32, 2]]", "[[1, 3], 1, ImagePoolingAttn, [32]]", "[[3], 1, Detect, [nc]]"]
    report = check(*PYRAMID, *rows, name="a-world.yaml")
    guided = unit(64, 64) + unit(4 * 32, 64) + 2 * unit(32, 32, 3) + plain(512, 32) + 2 + unit(32, 32, 3)
    pooling = 2 * 512 + plain(512, 32) + 2 * (64 + plain(32, 32)) + plain(32, 512) + plain(32, 32) + plain(64, 32)
    assert not report.diagnostics
    assert [row.params for row in report.graph.layers[3:5]] == [guided, pooling]
    assert "gives no map" in errors(check(*PYRAMID, *rows[:2], DETECT, name="a-world.yaml"))[0].message
    assert "`-world`" in errors(check(*PYRAMID, *rows))[0].message


def test_a_shared_activation_counts_once():
    assert (
        check(*PYRAMID, DETECT, top="activation: nn.PReLU()").graph.params == check(*PYRAMID, DETECT).graph.params + 1
    )


FORK = 2 * unit(64, 32) + unit(64, 64)


@pytest.mark.parametrize(
    ("row", "head", "shape", "params"),
    [
        ("Bottleneck, [64]", ANCHORED, (64, 4), unit(64, 32) + unit(32, 64, 3)),
        ("Contract, [2]", ANCHORED, (256, 2), 0),
        ("Expand, [2]", ANCHORED, (16, 8), 0),
        ("Conv, ['na * (nc + 5) + 4', 1]", ANCHORED, (24, 4), unit(64, 24)),
        ("ReOrg, []", ANCHORED, (256, 2), 0),
        ("SP, [5]", ANCHORED, (64, 4), 0),
        ("RepConv, [64, 3, 1]", ANCHORED, (64, 4), unit(64, 64, 3) + unit(64, 64) + 128),
        ("Stem, [32]", ANCHORED, (32, 1), unit(64, 16, 3) + unit(16, 16) + unit(16, 16, 3) + unit(32, 32)),
        ("DownC, [32]", ANCHORED, (32, 2), unit(64, 64) + unit(64, 16, 3) + unit(64, 16)),
        ("BottleneckCSPA, [64]", ANCHORED, (64, 4), FORK + unit(32, 32) + unit(32, 32, 3)),
        ("ResXCSPC, [64, True, 16]", ANCHORED, (64, 4), FORK + 3 * unit(32, 32) + unit(32, 32, 3, 16)),
        ("CrossConv, [32, 3, 2]", ANCHORED, (32, 2), 64 * 32 * 3 + 32 * 32 * 3 + 4 * 32),
        ("MixConv2d, [64]", ANCHORED, (64, 4), 32 * 2 + 32 * 2 * 9 + 128),
        ("C3SPP, [64]", ANCHORED, (64, 4), FORK + unit(32, 16) + unit(64, 32)),
        ("Conv, [64, 1, 1, None, 1, nn.LeakyReLU(0.1)]", ANCHORED, (64, 4), unit(64, 64)),
        ("nn.Conv2d, [20, 1]", "[[-1], 1, IDetect, [nc, anchors]]", (24, 4), plain(64, 24)),
        ("Silence, []", DETECT, (64, 4), 0),
    ],
)
def test_older_modules(row, head, shape, params):
    report = check(*PYRAMID, f"[-1, 1, {row}]", head, top=OLDER, N=1, H=128, W=128)
    block = report.graph.layers[3]
    assert not report.diagnostics
    assert (block.outputs[0].shape[1:3], block.params) == (shape, params)


GROUPED = unit(64, 64, 3) + unit(64, 64, 3, 4) + plain(16, 64) + tower(64, 64, 3) + 16
MASKS = unit(64, 16, 3) + unit(16, 16, 3) + unit(16, 8)


@pytest.mark.parametrize(
    ("head", "shape", "params"),
    [
        ("[[1, 2], 1, Detect, [nc, anchors]]", (1, 2 * 80, 8), plain(32, 16) + plain(64, 16)),
        ("[[2], 1, Segment, [nc, anchors, 8, 12]]", (1, 32, 16), plain(64, 32) + MASKS),
        ("[[2], 1, Detect, [nc]]", (1, 7, 16), tower(64, 64, 64) + tower(64, 64, 3) + 16),
        ("[[2, 2], 1, DualDDetect, [nc]]", (1, 7, 16), 2 * GROUPED),
        ("[[2, 0], 1, DSegment, [nc, 8, 16]]", (1, 15, 16), GROUPED + tower(64, 16, 8) + unit(16, 8)),
    ],
)
def test_older_heads(head, shape, params):
    (network,) = networks(text(*PYRAMID, head, top=OLDER))
    report = convspec.verify(network.with_settings({"N": 1, "H": 128, "W": 128}))
    assert report.ok and report.confirmed_at
    assert (report.graph.outputs["output"].shape, report.graph.layers[-1].params) == (shape, params)


def test_an_auxiliary_head_needs_four_levels_unless_it_is_declared():
    def auxiliary(levels, **more):
        top = OLDER.replace("2", str([[1, 2, 3, 4]] * levels))
        return check(
            *PYRAMID, f"[{[2] * 2 * levels}, 1, IAuxDetect, [nc, anchors]]", top=top, N=1, H=128, W=128, **more
        )

    graph = auxiliary(4).graph
    assert (graph.outputs["output"].shape, graph.layers[-1].params) == ((1, 128, 8), 4 * (2 * plain(64, 16) + 64 + 16))
    (found,) = auxiliary(3).diagnostics
    assert found.rule == "unsupported-by-framework" and '`IAuxDetect = "like IAuxDetect"`' in found.help[0]
    assert auxiliary(3, config={"modules": {"IAuxDetect": "like IAuxDetect"}}).status == "ok"


def test_a_dual_head_needs_the_same_sizes_twice_at_every_claimed_size():
    assert check(*PYRAMID, "[[0, 1, 2, 2, 1, 0], 1, DualDDetect, [nc]]", top=OLDER).status == "ok"
    (found,) = errors(check(*PYRAMID, "[[0, 2, 1, 2], 1, DualDDetect, [nc]]", top=OLDER))
    assert "groups of inputs must have the same sizes" in found.message


@pytest.mark.parametrize(
    ("reads", "status"), [("[3, 4, 4, 3]", "partial"), ("[3, 1, 1, 3]", "partial"), ("[3, 4, 4, 4]", "error")]
)
def test_a_dual_head_after_an_unknown_module(reads, status):
    rows = (*PYRAMID, "[-1, 1, Odd, []]", "[-1, 1, Conv, [64, 3, 2]]", f"[{reads}, 1, DualDDetect, [nc]]")
    assert check(*rows, top=OLDER).status == status


@pytest.mark.parametrize(
    ("head", "anchors"),
    [
        ("[[2, 2, 3], 1, DualDDetect, [nc]]", 2),
        ("[[2, 2, 2, 3], 1, TripleDetect, [nc]]", 2),
        ("[[2, 2, 3, 0, 0], 1, DualDSegment, [nc, 8, 16]]", 2),
        (f"[{[2] * 8 + [3]}, 1, IAuxDetect, [nc, anchors]]", [[1, 2]] * 4),
    ],
)
def test_an_input_left_over_is_a_warning_and_does_not_shrink_the_claim(head, anchors):
    report = check(*PYRAMID, "[-1, 1, Conv, [64, 3, 2]]", head, top=OLDER.replace("2", str(anchors)))
    assert (report.status, rules(report), report.claims[0].members.min) == ("ok", ["unused-layer"], 32)
    assert "ignores row 3" in report.diagnostics[0].message


@pytest.mark.parametrize(
    "args", ["[24, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]]", "[8, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1], 1, False]"]
)
def test_mixed_channels_that_hang_on_rounding_errors_are_not_guessed(args):
    assert check(*PYRAMID, f"[-1, 1, MixConv2d, {args}]", ANCHORED, top=OLDER).status == "partial"


@pytest.mark.parametrize("row", ["Silence, []", "torchvision.ops.DropBlock2d, [0.1, 3]"])
def test_names_that_only_the_package_resolves(row):
    rows = (f"[-1, 1, {row}]", *PYRAMID)
    assert not check(*rows, DETECT).diagnostics
    assert rules(check(*rows, ANCHORED, top=OLDER, config={"yolo-repository": "yolov5"})) == ["unknown-module"]


def test_a_width_equal_to_the_outputs_is_not_scaled():
    top = "depth_multiple: 1\nwidth_multiple: 0.5\nanchors: 3\nchannel_multiple: 5\nch: 4"
    report = check("[-1, 1, Conv, [24]]", "[-1, 1, Conv, [26]]", ANCHORED, top=top)
    assert [row.params for row in report.graph.layers[:2]] == [unit(4, 24), unit(24, 15)]


@pytest.mark.parametrize(
    ("anchors", "words"),
    [
        ("[[1, 2, 3, 4]]", "needs 1 input, but gets 2"),
        ("[[1, 2], [1, 2, 3, 4]]", "same number"),
        ("[[1], [2]]", "pairs"),
    ],
)
def test_anchors_must_suit_the_head(anchors, words):
    report = check(*PYRAMID, "[[1, 2], 1, Detect, [nc, anchors]]", top=OLDER.replace("2", anchors))
    assert words in errors(report)[0].message
