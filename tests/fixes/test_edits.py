"""A fix's edits, applied to the text, give a file that passes as the fix promised."""

import json

import pytest
import yaml

import convspec
from convspec import limits
from convspec.diagnostics import Diagnostic, Label, Span
from convspec.diagnostics.source import Source
from convspec.render.findings import diagnostic_text
from convspec.render.terminal import Style
from convspec.rules import catalog
from tests.support import ROOT
from tests.support.commands import run
from tests.support.specs import results, spec

TEXTS = {path.stem: path.read_text() for path in sorted((ROOT / "tests/fixes/reports").glob("*.yaml"))}
TEXTS |= {path.stem: path.read_text() for path in sorted((ROOT / "examples/broken").glob("[!y]*.yaml"))}
TEXTS |= {name: catalog.rule(name).examples[0].text for name in (*catalog.checks(), "varying-weight")}
STYLES = {
    "typed": lambda text: text,
    "block": lambda text: yaml.safe_dump(yaml.safe_load(text), sort_keys=False).replace("\n", "\r\n"),
    "json": lambda text: json.dumps(yaml.safe_load(text), indent=1),
}
RESIDUAL = "{type: add, from: [input, prev]}"
YOLO = """\
nc: 2
backbone:
  - [-1, 1, Conv, [16, 3, 2]]  # 0
  - [-1, 1, Conv, [32, 3, 2]]  # 1
  - [-1, 1, Conv, [32, 3, 2]]  # 2
head:
  - [-1, 1, nn.Upsample, [None, 2, "nearest"]]  # 3
  - [[-1, 1], 1, Concat, [1]]  # 4
  - [[4], 1, Detect, [nc]]  # 5
"""


def findings(text, **settings):
    return convspec.check(convspec.loads(text, settings=settings)).diagnostics


def edited(text, fix):
    return Source(text).edited(fix.edits).text


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", TEXTS)
def test_every_fix_has_edits_that_mend_its_finding(name, style):
    text = STYLES[style](TEXTS[name])
    before = findings(text)
    errors = sum(found.severity == "error" for found in before)
    for found in before:
        for fix in found.fixes:
            assert fix.edits and fix.message in found.help
            new = edited(text, fix)
            after = findings(new)
            assert (found.rule, found.layer) not in [(each.rule, each.layer) for each in after], new
            if "reason of its own" not in fix.message:
                assert sum(each.severity == "error" for each in after) <= errors - (found.severity == "error"), new
            if style == "json":
                json.loads(new)
    assert before


@pytest.mark.parametrize(
    ("layer", "fixed"),
    [
        ("{type: Conv2d, filters: 3, kernel: 3}  # é", "{type: Conv2d, filters: 3, kernel: 3, padding: 1}  # é"),
        ("{type: Conv2d, Out_Channels: 4, kernel: 1}", "{type: Conv2d, Out_Channels: 3, kernel: 1}"),
        (
            "type: conv2d\n    filters: 3\n    kernel: 3  # odd",
            "type: conv2d\n    filters: 3\n    kernel: 3  # odd\n    padding: 1",
        ),
        (
            "{type: conv2d, filters: &n 3, kernel: 3, padding: *n}",
            "{type: conv2d, filters: &n 3, kernel: 3, padding: 1}",
        ),
    ],
)
def test_only_the_option_changes(layer, fixed):
    text = spec(layer, RESIDUAL)
    assert edited(text, findings(text)[0].fixes[0]) == spec(fixed, RESIDUAL)


def test_an_option_is_removed_with_its_line():
    layer = (
        "type: conv_transpose2d\n    filters: 3\n    output_padding: 1\n    kernel: 3\n    stride: 2\n    padding: 1"
    )
    (found,) = findings(spec(layer))
    assert edited(spec(layer), found.fixes[0]) == spec(
        layer.replace("    output_padding: 1\n", "").replace("l: 3", "l: 4")
    )


def test_an_edit_that_an_anchor_would_carry_elsewhere_is_not_given():
    found = findings(spec("{type: conv2d, filters: 3, padding: &p 3, kernel: *p}", RESIDUAL))[0]
    assert (found.fixes[0].message, found.fixes[0].edits) == ("set `padding: 1` on `conv2d_0`", ())


def test_a_size_is_changed_where_it_is_given():
    layers = ("{type: max_pool1d, kernel: 4}", "{type: upsample, scale: 4}", "{type: concat, from: [input, prev]}")
    text = spec(*layers, head="convspec: 1\ninput: [1, 3, T]\n", top="constants: {T: 33}")
    assert edited(text, findings(text)[0].fixes[0]) == text.replace("33", "32")
    fix = findings(spec(*layers, head="convspec: 1\ninput: [1, 3, T]\n"), T=33)[0].fixes[0]
    assert (fix.message, fix.edits) == ("make the input's T 32 or 36", ())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[-1, 1], 1", "[-1, 0], 1"),
        ("None, 2", "None, 8"),
        ("[[4]", "[[7]"),
        ("[32, 3, 2]]  # 2", "[32, 32, 3, 2]]  # 2"),
    ],
)
def test_yolo_fixes_rewrite_rows(old, new):
    text = YOLO.replace(old, new)
    fixes = [fix for fix in findings(text)[0].fixes if fix.edits]
    assert YOLO in [edited(text, fix) for fix in fixes]
    assert all(convspec.check(convspec.loads(edited(text, fix))).ok for fix in fixes)


def test_an_inserted_yolo_row_renumbers_the_indices_and_comments_after_it():
    text = YOLO.replace('nn.Upsample, [None, 2, "nearest"]', "nn.Identity, []").replace("[-1, 1], 1", "[-1, 0], 1")
    (fix,) = [fix for fix in findings(text)[0].fixes if "insert" in fix.message]
    assert edited(text, fix).splitlines()[-3:] == [
        "  - [3, 1, nn.Upsample, [None, 4, nearest]]",
        "  - [[4, 0], 1, Concat, [1]]  # 5",
        "  - [[5], 1, Detect, [nc]]  # 6",
    ]


@pytest.mark.parametrize("text", [TEXTS["unet-concat-700"], TEXTS["checkerboard"], YOLO.replace("[[4]", "[[7]")])
def test_a_spent_budget_is_reported(text, monkeypatch):
    assert not any("stopped at its limit" in note for note in findings(text)[0].notes)
    monkeypatch.setattr(limits, "FIX_LAYERS", 0)
    found = findings(text)[0]
    assert "stopped at its limit" in found.notes[-1]
    assert not found.fixes
    assert not any(line.startswith("no ") for line in found.help)


def test_a_narrowed_search_that_finds_nothing_is_reported(monkeypatch):
    text = """\
convspec: 1
input: [1, 3, 8]
layers:
  - {name: a, type: max_pool1d, kernel: 2, stride: 1}
  - {name: b, type: conv1d, filters: 3, kernel: 3, expect: WANTED}
"""
    texts = [text.replace("WANTED", wanted) for wanted in ("[7, 3, 5]", "[1, 3, 6]")]
    assert not any("stopped at its limit" in note for each in texts for note in findings(each)[0].notes)
    monkeypatch.setattr(limits, "FIX_NUMBERS", 1)
    hopeless, mended = (findings(each)[0] for each in texts)
    assert not hopeless.fixes
    assert "stopped at its limit" in hopeless.notes[-1]
    assert mended.fixes
    assert not any("stopped at its limit" in note for note in mended.notes)


def test_constants_that_are_left_unfollowed_are_reported(monkeypatch):
    text = """\
convspec: 1
constants: {a: b, b: c, c: 5}
input: [1, 3, 8]
layers:
  - {type: max_pool1d, kernel: a, stride: 1, expect: [7, 3, 5]}
"""
    assert not any("stopped at its limit" in note for note in findings(text)[0].notes)
    monkeypatch.setattr(limits, "FIX_NUMBERS", 3)
    assert "stopped at its limit" in findings(text)[0].notes[-1]


def test_json_and_sarif_carry_the_edits(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(spec("{type: conv2d, filters: 3, kernel: 3}", RESIDUAL))
    (found,) = results("check", path)[1][0]["diagnostics"]
    place = {"file": str(path), "line": 5, "column": 41, "end_line": 5, "end_column": 41}
    assert found["fixes"][0] == {
        "message": "set `padding: 1` on `conv2d_0`",
        "edits": [place | {"text": ", padding: 1"}],
    }
    assert found["file"] == found["labels"][0]["file"] == str(path)
    (result,) = json.loads(run("check", path, "--format", "sarif")[1])["runs"][0]["results"]
    (change,) = result["fixes"][0]["artifactChanges"]
    region = {"startLine": 5, "startColumn": 41, "endLine": 5, "endColumn": 41}
    assert change["replacements"] == [{"deletedRegion": region, "insertedContent": {"text": ", padding: 1"}}]


def test_text_shows_spans_in_other_files(tmp_path):
    other = tmp_path / "blocks.py"
    other.write_text("y = a + b\n")
    labels = Label(Span(1, 1, 1, 6), "called here"), Label(Span(3, 1, 3, 2, "gone.py"), "and here")
    found = Diagnostic("shape-mismatch", "no", Span(1, 5, 1, 10, str(other)), labels=labels)
    assert diagnostic_text(found, "net.py", Source("block(x)\n"), Style()).splitlines() == [
        f"{other}:1:5: error[shape-mismatch]: no",
        "1 | y = a + b",
        "  |     ^^^^^",
        "  --> net.py:1:1",
        "1 | block(x)",
        "  | ----- called here",
        "  --> gone.py:3:1: and here",
    ]
