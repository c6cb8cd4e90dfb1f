"""What is said about a faulty file, and that the fixes offered work."""

import re

import pytest

import convspec
from convspec import limits
from tests.readers.yolo.models import (
    ANCHORED,
    DETECT,
    EXAMPLE,
    OLDER,
    PYRAMID,
    UP,
    check,
    errors,
    join,
    networks,
    rules,
    text,
)
from tests.support.commands import run

LINES = EXAMPLE.read_text().splitlines(keepends=True)
BARE = [re.sub(r" # \d.*", "", line) for line in LINES]
FIRST_ROW = next(number for number, line in enumerate(LINES) if "Focus" in line)
PATCHES = "[-1, 1, Conv, [16, 8, 8, 0]]"
"""A first row of stride 8 that looks like no slip."""


def example(lines, scale="n"):
    return convspec.check(networks("".join(lines), scale=scale)[0])


def with_rows(lines, at, count):
    return [*lines[: FIRST_ROW + at], *["  - [-1, 1, Conv, [64]]\n"] * count, *lines[FIRST_ROW + at :]]


def test_a_bad_concat_names_rows_strides_and_the_row_to_read():
    (found,) = check(*PYRAMID, UP, join(0), DETECT).diagnostics
    assert found.message == "row 4 (Concat): row 3 (stride 16) meets row 0 (stride 8); row 1 has stride 16"
    assert (found.layer, found.help[0], found.span[:2]) == ("4", "read `[-1, 1]`", (8, 11))
    assert "row 0: stride 8, P3" in [label.text for label in found.labels]


@pytest.mark.parametrize("lines", [LINES, BARE], ids=["comments", "bare"])
def test_inserted_rows_explain_every_index(lines):
    found = errors(example(with_rows(lines, 2, 2)))[0]
    assert found.help == ("renumber: read `[-1, 7]` in row 11, `[-1, 5]` in row 14 and `[15, 12]` in row 16",)
    assert "2 rows were inserted" in found.notes[0] and "4 wrong indices" in found.notes[0]


def test_a_deleted_row_explains_every_index():
    found = errors(example([line for line in BARE if "GhostConv" not in line]))[0]
    assert found.help == ("renumber: read `[-1, 4]` in row 8, `[-1, 2]` in row 11 and `[12, 9]` in row 13",)
    assert "deleted" in found.notes[0]


def test_an_insertion_that_breaks_no_shape_shows_as_an_unused_row():
    report = example(with_rows(BARE, 2, 1))
    assert report.status == "ok" and rules(report) == ["unused-layer"]
    assert report.diagnostics[0].help[0].endswith("`[-1, 6]` in row 10, `[-1, 4]` in row 13 and `[14, 11]` in row 15")


def test_stale_comments_are_reported_once_for_a_run():
    (found,) = (one for one in example(with_rows(LINES, 6, 1)).diagnostics if one.rule == "stale-comment")
    assert found.message == "the comment says 6, but this is row 7; it is the first of 9 that are out by 1"


def test_sizes_in_comments_are_not_row_numbers():
    assert not check(*(f"{row}  # {size}" for row, size in zip(PYRAMID, (16, 8, 4), strict=True)), DETECT).diagnostics


@pytest.mark.parametrize(
    ("rows", "stops_at", "mended"),
    [
        ([UP, "[-1, 1, Conv, [32, 3, 2]]", join(1)], 5, 4),
        (["[-1, 1, nn.ConvTranspose2d, [32, 3, 2]]", join(1)], 4, 3),
        (["[-1, 1, Conv, [32, 2]]", UP, join(1)], 5, 3),
        (["[-1, 2, Conv, [32]]"], 3, 3),
        ([UP, "[[-1, 1], 1, Concat, [2]]"], 4, 4),
        (["[-1, 1, Conv, [64, 32, 3, 1, None]]"], 3, 3),
        (["[-1, 1, Conv, [64, 3, 1, None, 5]]"], 3, 3),
        (["[-1, 1, C2PSA, [128]]"], 3, 3),
        (["[-1, 1, A2C2f, [80, True, 1]]"], 3, 3),
        (["[-1, 1, A2C2f, [64, True, 4]]"], 3, 3),
        (["[-1, 1, SPPF, [64, 4]]"], 3, 3),
        (["[-1, 1, nn.Conv2d, [32, 32, 1]]"], 3, 3),
        (["[-1, 1, nn.Conv2d, [64, 32, 1]]", UP, "[-1, 1, Conv, [8]]"], 5, 3),
    ],
)
def test_the_first_fix_mends_the_file_as_it_is_printed(rows, stops_at, mended):
    rows = [PATCHES, *PYRAMID[1:], *rows, DETECT]
    found = errors(check(*rows))[0]
    number, row = next(filter(None, (re.search(r"write row (\d+) as `(.*)`$", help) for help in found.help))).groups()
    assert (found.layer, int(number)) == (str(stops_at), mended)
    rows[mended] = row
    assert check(*rows).ok


def test_a_fix_is_not_held_to_a_size_that_only_the_fault_made_claimed():
    rows = (
        *PYRAMID[:2],
        "[-1, 1, Conv, [64, 3, 3]]",
        "[-1, 1, ConvTranspose, [8]]",
        join(1),
        "[[4, 2], 1, Detect, [nc]]",
    )
    (found,) = errors(check(*rows))
    assert found.counterexample["H"] == 48
    assert "give row 2 stride 2: write row 2 as `[-1, 1, Conv, [64, 3, 2]]`" in found.help


def test_the_row_where_declared_and_real_channels_part_is_blamed():
    (found,) = errors(check(*PYRAMID, "[-1, 1, nn.PixelShuffle, [2]]", join(1), "[-1, 1, C2f, [64]]", DETECT))
    assert (found.layer, found.causes) == ("5", ("3",))
    assert "built for 96 channels but gets 48" in found.message


def test_three_levels_are_brought_to_one():
    (found,) = check(*PYRAMID, "[[0, 1, 2], 1, Concat, [1]]", DETECT).diagnostics
    ups = re.findall(r"`(\[\d, 1, nn.Upsample.*?)`", found.help[0])
    assert "read `[0, 3, 4]`" in found.help[0]
    assert check(*PYRAMID, *ups, "[[0, 3, 4], 1, Concat, [1]]", DETECT).ok


def test_an_index_past_the_end_is_not_mended_by_a_row_that_a_fix_inserts():
    found = errors(check(*PYRAMID, "[[0, 1, 2], 1, Concat, [1]]", "[[4], 1, Detect, [nc]]"))[0]
    assert found.help[0].endswith("the next error is then in what is now row 4")


DEEP = (PATCHES, *PYRAMID[1:], "[-1, 1, Conv, [64, 3, 2]]", UP, join(2))


def test_the_claim_is_every_multiple_of_the_heads_stride():
    assert check(*DEEP, DETECT, H=256, W=256).ok
    (found,) = check(*DEEP, DETECT).diagnostics
    assert found.counterexample == {"H": 32} and "multiples of 64; training rounds" in found.help[0]
    assert check(*DEEP, "[[-1, 3], 1, Detect, [nc]]").claims[0].members.min == 64


def test_strides_that_meet_only_at_the_given_size_still_fail_the_trial_run():
    rows = (*PYRAMID[:2], "[-1, 1, Conv, [64, 5, 1, 0]]", UP, join(1), DETECT)
    assert [found.layer for found in errors(check(*rows, H=128, W=128))] == ["4"]


def test_a_stride_whose_multiples_all_work_can_fail_the_trial_run():
    rows = (PYRAMID[0], "[-1, 1, Conv, [32, 3, 7]]", PYRAMID[2], UP, join(1), "[[4, 2], 1, Detect, [nc]]")
    for sizes in ({}, {"H": 224, "W": 224}):  # at 256, row 1 gives 5, and row 3 gives 6
        (found,) = check(*rows, **sizes).diagnostics
        assert (found.layer, found.causes) == ("4", ("1",)) and "trial run" in found.message
        assert found.help == ("give row 1 stride 2: write row 1 as `[-1, 1, Conv, [32, 3, 2]]`",)
    assert check(*rows[:3], DETECT).ok


def test_the_first_row_can_fail_the_trial_run():
    rows = ("[-1, 1, nn.PixelUnshuffle, [3]]", "[-1, 1, nn.Conv2d, [27, 3, 1]]", "[-1, 1, Conv, [64, 3, 16]]", DETECT)
    (found,) = check(*rows).diagnostics  # every multiple of 48 works
    assert found.layer == "0" and "trial run" in found.message


@pytest.mark.parametrize(
    ("row", "rule"),
    [("A2C2f, [64, True, 5]", "not-divisible"), ("nn.LayerNorm, [[64, 20, 20]]", "shape-mismatch")],
)
def test_a_row_that_suits_only_the_given_size_fails_the_trial_run(row, rule):
    """At stride 32 the map is 20 by 20, and 8 by 8 in that run."""
    (found,) = check(*PYRAMID, f"[-1, 1, {row}]", DETECT, H=640, W=640).diagnostics
    assert (found.layer, found.rule) == ("3", rule) and "in the trial run at 256×256" in found.message


def test_a_batch_norm_that_gets_one_value_only_in_the_trial_run():
    rows = (*PYRAMID, "[-1, 1, Conv, [64, 8, 1, 0]]")  # it leaves 13 of 20, and 1 of 8
    assert rules(check(*rows, ANCHORED, top=OLDER, H=640, W=640)) == ["input-too-small"]
    assert check(*rows, DETECT, H=640, W=640).ok  # the package makes that run in eval mode


def test_a_yoloe_model_has_no_pose():
    rows = (*PYRAMID, "[[2], 1, Pose, [nc, kpt_shape]]")
    assert rules(check(*rows, top="kpt_shape: [2, 2]", name="yoloema.yaml")) == ["unsupported-by-framework"]
    assert check(*PYRAMID, DETECT, name="yoloema.yaml").ok


def test_a_fault_is_shown_once_with_the_scales_that_have_it(tmp_path):
    top = "scales: {n: [1, 0.25, 999], s: [1, 0.5, 999], m: [1, 1, 999]}"
    path = tmp_path / "model.yaml"
    path.write_text(text(*PYRAMID, "[-1, 1, nn.Conv2d, [16, 16, 1]]", DETECT, top=top))
    status, printed = run("check", path)
    assert status == 1 and printed.count("error[") == 1
    assert "scales s and m" in printed and "(scale n): ok" in printed and "use `Conv`" in printed


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ("Conv, [64, 1, 1, None, 1, 1, nn.ReLU()]", "a.yaml"),
        ("HGBlock, [8, 64]", "a.yaml"),
        ("SPPF, [64, 5, False]", "a.yaml"),
        ("A2C2f, [64, False]", "yolo12l.yaml"),
    ],
)
def test_arguments_that_are_misread(row, name):
    assert rules(check(*PYRAMID, f"[-1, 1, {row}]", DETECT, name=name)) == ["misread-argument"]


def is_cut_short(found):
    return any("stopped at its limit" in note for note in found.notes)


@pytest.mark.parametrize("limit", [None, "FIX_LAYERS", "FIX_CANDIDATES", "FIX_RENUMBERING"])
@pytest.mark.parametrize(("inserted", "rule"), [(1, "unused-layer"), (2, "shape-mismatch")])
def test_a_search_that_ends_at_a_limit_says_so(monkeypatch, limit, inserted, rule):
    if limit:
        monkeypatch.setattr(limits, limit, 0)
    (found, *_) = (one for one in example(with_rows(BARE, 2, inserted)).diagnostics if one.rule == rule)
    assert is_cut_short(found) == (not found.fixes)
    assert bool(limit) != any(help.startswith("renumber") for help in found.help)


@pytest.mark.parametrize("limit", [None, "FIX_LAYERS", "FIX_CANDIDATES"])
def test_an_index_behind_an_unknown_module_is_doubted_though_the_search_ends(monkeypatch, limit):
    if limit:
        monkeypatch.setattr(limits, limit, 0)
    report = check(*PYRAMID, "[-1, 1, Gate, []]", UP, join(0), DETECT)
    (found,) = (one for one in report.diagnostics if "unless `Gate` changes the size" in one.message)
    assert is_cut_short(found) == bool(limit) != bool(found.fixes)
