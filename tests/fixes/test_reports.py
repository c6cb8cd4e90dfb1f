"""What convspec tells the authors of real bug reports, and that each fix it offers is one."""

import json
import os
from pathlib import Path

import pytest

import convspec
from tests.support import ROOT
from tests.support.commands import run
from tests.support.networks import conv, spec
from tests.support.specs import BROKEN, PARTIAL, SOUND

REPORTS = Path(__file__).parent / "reports"


@pytest.mark.parametrize("path", sorted(REPORTS.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_output_is_the_snapshot(path, monkeypatch):
    monkeypatch.chdir(REPORTS)
    text, snapshot = run("check", "--show-info", path.name)[1], path.with_suffix(".txt")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text, encoding="utf-8")
    assert text == snapshot.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "offered", "old", "new"),
    [
        ("vocoder-odd-rate", "`padding: 3` and `output_padding: 1`", "padding: 2", "padding: 3, output_padding: 1"),
        ("vocoder-odd-rate", "`kernel: 11` and `padding: 3`", "10, stride: 5, padding: 2", "11, stride: 5, padding: 3"),
        ("unet-concat-700", "688 or 704", "700, 700", "688, 704"),
        ("flatten-dense-28", "`in_features: 256`", "in_features: 400", "in_features: 256"),
        ("flatten-dense-28", "`padding: 2` on `first`", " 6, kernel: 5", " 6, kernel: 5, padding: 2"),
        ("groups-divisibility", "`inner` to 88", "inner: 90", "inner: 88"),
        ("shortcut-pool-ceil-mode", "`ceil_mode: true`", "kernel: 2}", "kernel: 2, ceil_mode: true}"),
        ("waveform-too-short", "length 465", "400]", "465]"),
    ],
)
def test_a_fix_typed_into_the_file_runs_in_numpy(name, offered, old, new):
    text = (REPORTS / f"{name}.yaml").read_text()
    assert offered in " ".join(convspec.check(convspec.loads(text)).diagnostics[0].help)
    assert convspec.verify(convspec.loads(text.replace(old, new))).ok


def errors(network):
    return [found for found in convspec.shapes(network).diagnostics if found.severity == "error"]


def test_independent_faults_are_all_reported_and_what_follows_them_is_quiet():
    layers = [
        conv(99, name="a", **{"from": "input"}),
        conv(3, name="b", groups=3, **{"from": "input"}),
        {"name": "c", "type": "concat", "from": ["a", "b"]},
        conv(3, name="d", stride=2, padding="same"),
    ]
    assert [found.layer for found in errors(spec(layers, [1, 2, 8], framework="pytorch"))] == ["a", "b", "d"]


def test_a_faulty_block_is_one_error_however_often_it_is_used():
    blocks = {"down": {"layers": [conv(3, stride=2, padding="same")]}}
    (found,) = errors(spec([{"type": "down", "repeat": 3}], [1, 2, 64], framework="pytorch", blocks=blocks))
    assert "in the block used here" in [label.text for label in found.labels]


def test_a_failure_that_the_claimed_sizes_never_reach_is_not_a_second_error():
    layers = [
        conv(2, name="less"),
        {"type": "max_pool1d", "kernel": 2},
        {"type": "upsample", "scale": 2},
        {"name": "first", "type": "concat", "from": ["less", "prev"]},
        {"name": "second", "type": "concat", "from": ["input", "prev"]},
    ]
    assert [found.layer for found in errors(spec(layers, sizes={"H": {"min": 4}}))] == ["first"]


def test_a_fault_behind_a_failed_merge_is_reported_with_its_own_fix():
    def residual(name, source):
        return [conv(3, **{"from": source}), {"name": name, "type": "add", "from": ["prev", source]}]

    layers = residual("a", "input") + residual("b", "a")
    layers[2]["kernel"] = 5
    layers.append(conv(1, name="c", in_channels=5))
    found = errors(spec(layers, [1, 2, 32]))
    assert [(each.layer, each.help[0]) for each in found] == [
        ("a", "set `padding: 1` on `conv1d_0`"),
        ("b", "set `padding: 2` on `conv1d_2`"),
        ("c", "set `in_channels: 2` on `c`"),
    ]


def test_a_failure_at_every_size_says_so_and_one_of_channels_names_no_size():
    claim = {"H": {"min": 4}}
    (always,) = errors(spec([conv(2), {"type": "concat", "from": ["input", "prev"]}], sizes=claim))
    assert always.message.endswith("length 4 with length 3 when H=4, and at every other size")
    (channels,) = errors(spec([conv(1, groups=3)], sizes=claim))
    assert channels.counterexample is None


def test_it_says_when_it_has_no_fix():
    (found,) = errors(spec([{"type": "dense", "units": 3, "expect": [2, 2, 3]}, {"type": "relu"}], [1, 2, 8]))
    assert found.help[0].startswith("no other input size")
    assert found.help[0].endswith("the batch must be 2, not 1")


def test_another_fault_does_not_take_away_the_nearest_sizes():
    layers = [{"type": "max_pool1d", "kernel": 2}, {"type": "upsample", "scale": 2}]
    layers += [{"type": "concat", "from": ["input", "prev"]}, conv(1, in_channels=5)]
    assert errors(spec(layers, [1, 2, 33]))[0].help[0] == "make the input's length 32 or 34"


def test_a_wrong_feature_count_is_traced_along_the_axis_that_does_not_fit():
    layers = [
        {"name": "narrow", "type": "conv2d", "filters": 2, "kernel": [1, 3]},
        {"type": "flatten"},
        {"type": "dense", "units": 1, "in_features": 2 * 4 * 9},
    ]
    (found,) = errors(spec(layers, [1, 1, 4, 9]))
    assert "width: 9 (`input`) -> 7 (`narrow`)" in found.notes
    assert "set `padding: [0, 1]` on `narrow`" in found.help


def test_a_merge_that_no_size_passes_is_not_echoed_by_the_merges_after_it():
    def stage(name, kernel, **more):
        return {"name": name, "type": "avg_pool1d", "kernel": kernel, "stride": 2, **more}

    def up(name):
        return {"name": name, "type": "upsample", "scale": 2}

    layers = [
        stage("half", 2),
        stage("quarter", 2),
        stage("unpadded", 8),
        up("back"),
        {"name": "inner", "type": "add", "from": ["quarter", "back"]},
        up("again"),
        {"name": "outer", "type": "concat", "from": ["half", "again"]},
    ]
    assert [found.layer for found in errors(spec(layers, [1, 2, "L"]))] == ["inner"]
    layers[-1] = conv(1, name="grouped", groups=3)
    assert [found.layer for found in errors(spec(layers, [1, 2, "L"]))] == ["inner", "grouped"]


def test_a_size_set_to_zero_is_one_error():
    status, printed = run("check", ROOT / "examples/unet.yaml", "--set", "H=0")
    assert (status, printed.count("error[")) == (1, 1)


def test_a_report_is_true_only_if_it_is_ok():
    reports = [convspec.check(convspec.loads(text)) for text in (SOUND, PARTIAL, BROKEN)]
    assert list(map(bool, reports)) == [True, False, False]


@pytest.mark.parametrize(
    ("layers", "help"),
    [
        ([{"type": "reshape", "target_shape": [5, 2]}], "set `target_shape: [3, 2]` on `reshape_0`"),
        ([{"type": "reshape", "shape": [2, 5, 2]}], "set `shape: [2, 3, 2]` on `reshape_0`"),
        ([{"type": "reduce", "op": "sum", "axes": [0, 1]}, {"type": "reshape", "shape": [1, 3, 1]}], "no other input"),
    ],
)
def test_the_fix_for_a_reshape_is_in_the_spelling_that_it_has(layers, help):
    (found,) = errors(spec(layers, [2, 6], framework="keras"))
    assert found.help[0].startswith(help)


def test_no_batch_size_rescues_a_claim():
    """`view(-1, 400)`: 25 images of any size have a multiple of 400 values."""
    layers = [{"type": "reshape", "shape": [-1, 400]}]
    (found,) = errors(spec(layers, ["N", 16, "H", "H"], sizes={"H": {"min": 5}}))
    assert found.counterexample == {"N": 1, "H": 6}
    assert not errors(spec(layers, ["N", 16, "H", "H"], sizes={"H": {"multiple_of": 5}}))


def test_a_claim_holds_at_the_smallest_batch_that_works():
    assert not errors(spec([{"type": "reshape", "shape": [-1, 2, "H"]}], ["N", 1, "H"], sizes={"H": {"min": 1}}))


def test_a_count_that_no_size_gives_is_shown_at_the_nearest_size():
    layers = [{"type": "flatten"}, {"type": "dense", "units": 1, "in_features": 1000}]
    (found,) = errors(spec(layers, [1, 1, "H", "H"]))
    assert found.help == ("set `in_features: 1024` on `dense_1`, which fits H=32",)


def test_a_fixed_size_is_advised_where_no_batch_works():
    (found,) = errors(spec([{"type": "reshape", "shape": ["N", -1, 64]}], ["N", 8, 9, 9]))
    assert found.help == ("make the input's height and width 8 or 12",)


def test_a_fix_uses_the_files_own_spelling():
    layers = [
        {"name": "c", "type": "Conv1d", "out_channels": 16, "kernel": 1},
        {"type": "batch_norm", "num_features": 8},
    ]
    (found,) = errors(spec(layers, [1, 2, 8]))
    assert found.help == ("set `num_features: 16` on `batch_norm_1`", "set `out_channels: 8` on `c`")


def test_a_size_is_advised_for_the_input_that_has_it():
    inputs = {"image": [1, 3, 64, 64], "mask": [1, 1, 4, 4]}
    text = json.dumps({"convspec": 1, "inputs": inputs, "layers": [conv(7, rank=2, **{"from": "mask"})]})
    (found,) = errors(convspec.loads(text))
    assert found.help[0] == "make the height and width of `mask` 7"


def test_a_residual_that_runs_only_by_accident_is_an_error():
    layers = [conv(3, name="body"), {"type": "add", "from": ["input", "prev"]}]
    (found,) = convspec.check(spec(layers)).diagnostics
    assert (found.rule, found.help[0]) == ("shape-mismatch", "set `padding: 1` on `body`")
    assert convspec.check(spec(layers, sizes={"H": 3})).ok
    assert list(convspec.sizes(spec(layers)).sizes.accidental["H"]) == [3]


def test_a_free_size_that_must_be_1_broadcasts_on_purpose():
    layers = [{"type": "identity", "from": "mask", "expect": [1, 1, 8]}, {"type": "multiply", "from": ["x", "prev"]}]
    text = json.dumps({"convspec": 1, "inputs": {"x": [1, 4, 8], "mask": [1, "K", 8]}, "layers": layers})
    assert convspec.check(convspec.loads(text)).ok


def test_a_size_set_to_a_mistyped_name_does_not_lose_its_claim():
    status, printed = run("check", ROOT / "examples/broken/false_claim.yaml", "--set", "H=h")
    assert status == 2
    assert "did you mean `H`?" in printed


def test_an_expect_that_comes_to_zero_at_some_size():
    (found,) = errors(spec([conv(1, padding=1, expect=[1, 2, "H // 2"])]))
    assert found.rule == "shape-mismatch"


def test_a_repeated_merge_is_offered_a_fix():
    layers = [conv(3, name="short"), {"type": "concat", "from": ["input", "short"], "repeat": 2}]
    (found,) = errors(spec(layers, [1, 2, 8]))
    assert found.help[0] == "set `padding: 1` on `short`"


def test_a_size_that_fails_past_an_undecided_layer_is_not_the_executors_fault():
    layers = [{"type": "relu", "when": "H > 8"}, {"type": "dense", "units": 1, "in_features": 64}]
    assert [found.rule for found in convspec.verify(spec(layers)).diagnostics] == ["undecided"]


def test_fixes_are_sought_while_an_unknown_is_open():
    layers = [
        {"type": "conv2d", "filters": "u", "kernel": [5, 1]},
        {"type": "multiply", "from": ["input", "prev"]},
        {"type": "reshape", "shape": ["_", 4, 2]},
    ]
    network = spec(layers, ["N", 9, 128, 1], framework="keras", unknowns={"u": {"min": 0, "max": 4}})
    assert [found.layer for found in errors(network)] == ["multiply_1"]
