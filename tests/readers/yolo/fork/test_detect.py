"""Signs of a changed parser, and the slips that must not be taken for one."""

import pytest

import convspec
from tests.readers.yolo.models import ANCHORED, DETECT, OLDER, PYRAMID, UP, check, errors, join, networks, rules, text

UNKNOWN = "[-1, 1, Odd, []]"
HALF = "width_multiple: 0.5"
LEVELS = "depth_multiple: 1.0\nwidth_multiple: 1.0\nanchors: [[4, 4], [8, 8]]"
FUSED = ("[2, 1, CBLinear, [[64]]]", "[1, 1, Conv, [64, 3, 2]]", "[[3, -1], 1, CBFuse, [[0]]]")


def sign_of(report):
    (found,) = (each for each in report.diagnostics if each.rule == "changed-parser")
    assert report.status == "partial" and "--run-code" in found.help[0]
    assert {claim.verdict for claim in report.claims} == {"undecided"}
    return found


@pytest.mark.parametrize(
    ("rows", "stock"),
    [
        (["[-1, 1, RepConv, [64, 3, 1]]"], "`k` must be 3"),
        (["[-1, 1, Conv2, [64, 3, 1]]"], "built for 64 channels but gets 3"),
        (["[-1, 1, C2f, [64, True, 1, 0.5, 7]]"], "takes at most 4 arguments"),
        (["[-1, 1, GhostBottleneck, [64, 128, 3, 1]]"] * 2, "takes at most 3 arguments"),
        (["[-1, 1, DWConv, [64, 3, 1, 0.5]]"] * 2, "`d` must be a whole number"),
    ],
)
def test_other_arguments_and_the_declaration_that_settles_them(rows, stock):
    found = sign_of(check(*PYRAMID, *rows, DETECT))
    assert stock in found.notes[0]
    name, declaration = found.help[1].split('"')[1:4:2]
    assert check(*PYRAMID, *rows, DETECT, config={"modules": {name: declaration}}).status == "ok"


@pytest.mark.parametrize(
    "rows",
    [
        ["[-1, 1, C2f, [64, 64, True, 1, 0.5]]", DETECT],
        ["[-1, 1, Conv, [64, 3, 1, 0.5]]", DETECT],
        ["[-1, 1, RepConv, [32, 64, 3]]", DETECT],
        ["[-1, 1, nn.Flatten, [1, 2, 3]]", DETECT],
        ["[-4, 1, Conv, [64]]", DETECT],
        [ANCHORED],
    ],
)
def test_a_slip_stays_an_error(rows):
    assert check(*PYRAMID, *rows).status == "error"


def test_a_sign_hides_no_wrong_index():
    rows = *PYRAMID, "[-1, 1, RepConv, [64, 3, 1]]", UP, join(1), UP, join(1), DETECT
    assert [found.layer for found in errors(check(*rows))] == ["7"]


@pytest.mark.parametrize(
    ("rows", "top"),
    [
        ([*FUSED, DETECT], HALF),
        (["[-1, 1, nn.ConvTranspose2d, [64, 4, 2, 1, 0, 64]]", DETECT], HALF),
        (["[-1, 1, nn.Conv2d, [32, 1, 1]]", DETECT], ""),
        (["[[1, 2, 1, 2], 1, Detect, [nc, anchors]]"], LEVELS),
    ],
)
def test_what_is_also_a_common_slip_needs_more_evidence(rows, top, tmp_path):
    name = str(tmp_path / "cfg" / "model.yaml")
    assert check(*PYRAMID, *rows, top=top, name=name).status == "error"
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "yolo.py").write_text("def parse_model(d, ch): ...")
    sign_of(check(*PYRAMID, *rows, top=top, name=name))


def test_rows_that_the_stock_parser_takes_are_no_sign():
    rows = "[2, 1, CBLinear, [[32]]]", *FUSED[1:], UNKNOWN, DETECT
    assert rules(check(*PYRAMID, *rows, top=HALF)) == ["unknown-module"]


def test_four_numbers_in_every_scale():
    report = check(*PYRAMID, DETECT, top="scales: {n: [1, 0.5, 512, 8]}")
    assert "[depth, width, max_channels]" in sign_of(report).notes[0]
    assert report.graph.layers[2].outputs[0].shape[1] == 32
    with pytest.raises(convspec.NetworkError, match="three numbers"):
        networks(text(*PYRAMID, DETECT, top="scales: {n: [1, 0.5, 512], s: [1, 0, 5, 512]}"))


def test_another_key_for_the_classes_and_several_heads():
    (network,) = networks("t" + text(*PYRAMID, "[[1, 2], 1, Detect, [1]]", "[[0], 1, Segment, [1, 32, 64]]"))
    report = convspec.check(network)
    assert "`tnc`" in sign_of(report).message and len(report.diagnostics) == 1


@pytest.mark.parametrize(("source", "stock"), [(-4, "would stop"), (-2, "would give it row 1")])
def test_a_second_input(source, stock):
    second = PYRAMID[0].replace("-1", str(source)), *PYRAMID[1:]
    report = check(*PYRAMID, *second, join(2), UNKNOWN, ANCHORED, top=OLDER)
    assert stock in sign_of(report).notes[0]
    assert errors(check(*PYRAMID, *second, join(1), UNKNOWN, ANCHORED, top=OLDER))


def test_an_unknown_module_is_evidence_of_a_fork():
    sign_of(check(*PYRAMID, *FUSED, UNKNOWN, DETECT, top=HALF))
