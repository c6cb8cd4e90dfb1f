"""`convspec lsp` as an editor meets it, with files that need no framework."""

import json
import os

import pytest

from tests.support import ROOT
from tests.support.editor import Editor
from tests.support.specs import BROKEN, PARTIAL, SOUND, WARNED, YOLO_WITH_NECK, results, spec

STRIDE = (ROOT / "examples/broken/mistyped_stride.yaml").read_text("utf-8")
BLOCKS = """\
convspec: 1
input: [N, 3, H, W]
sizes: {H: {multiple_of: 4}, W: {multiple_of: 4}}
blocks:
  down:
    params: {c: required}
    layers:
      - type: conv2d
        filters: c
        kernel: 2
        stride: 2
layers:
  - {name: first, type: down, c: 8}
  - {name: second, type: down, c: 16}
  - {name: up, type: upsample, scale: 4}
  - {name: join, type: concat, from: [input, up]}
"""
TELLTALE = """\
import pathlib

# convspec:
#   input: [N, 3, H, W]
def build():
    pathlib.Path(__file__).with_name("ran").touch()
"""


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    # Nothing that a client says may allow code to run.
    root = tmp_path_factory.mktemp("my project é")
    (root / "yaml.py").write_text("raise SystemExit")  # nor may the project's files stand in for a library
    env = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}"}
    with Editor(root, env=env, initializationOptions={"runCode": True}) as started:
        started.notify("workspace/didChangeConfiguration", settings={"convspec": {"runCode": True}})
        yield started


def test_a_broken_spec_is_marked_and_mended_by_its_quick_fix(editor):
    (found,) = editor.open("stride.yaml", STRIDE)
    assert (found["severity"], found["code"]) == (1, "shape-mismatch")
    assert editor.at("stride.yaml", found["range"]) == "[down1, up]"
    (cli,) = results("check", editor.root / "stride.yaml")[1][0]["diagnostics"]
    assert found["message"].splitlines()[0] == cli["message"]
    related = found["relatedInformation"]
    assert [each["message"] for each in related] == [label["message"] for label in cli["labels"]] != []
    best, *others = editor.fixes("stride.yaml", found["range"])
    assert best["isPreferred"] and not any(each["isPreferred"] for each in others)
    assert editor.fixes("stride.yaml", related[0]["location"]["range"])[0] == best
    editor.apply(best)
    assert [each["severity"] for each in editor.diagnostics("stride.yaml")] == [4]  # a remark on its centres
    assert editor.texts["stride.yaml"] == STRIDE.replace("stride: 3", "stride: 2")
    assert (editor.root / "stride.yaml").read_text("utf-8") == STRIDE


def test_hints_give_each_layers_shape_and_every_use_of_a_block(editor):
    assert editor.open("blocks.yaml", BLOCKS) == []
    assert editor.hints("blocks.yaml") == [
        "stride: 2«[N, 8, H//2, W//2] | [N, 16, H//4, W//4]»",
        "- {name: first, type: down, c: 8}«[N, 8, H//2, W//2]»",
        "- {name: second, type: down, c: 16}«[N, 16, H//4, W//4]»",
        "- {name: up, type: upsample, scale: 4}«[N, 16, 4*(H//4), 4*(W//4)]»",
        "- {name: join, type: concat, from: [input, up]}«[N, 19, H, W]»",
    ]
    editor.type("blocks.yaml", BLOCKS.replace("c: 16", "c: 5"))
    assert editor.hints("blocks.yaml")[-1].endswith("«[N, 8, H, W]»")


def test_hover_gives_a_layers_row_and_the_sizes_that_work(editor):
    editor.open("hover.yaml", STRIDE)
    # 3*3*16*32 + 32 parameters. The field is 3 + 2*(3 - 1), and the strides 2 and 3 make 6.
    row = editor.hover("hover.yaml", "kernel: 3, stride: 3").splitlines()[2]
    assert row.split("  ")[0] == "down2" and row.split()[-5:] == ["(1,", "1)", "4,640", "7", "6"]
    assert editor.hover("hover.yaml", "framework") is None
    editor.type("hover.yaml", BLOCKS.replace("multiple_of: 4", "multiple_of: 8"))
    assert "H is any multiple of 4" in editor.hover("hover.yaml", "3, H")


def test_a_name_cannot_break_out_of_a_hover(editor):
    editor.open("name.yaml", spec('{name: "```\\n![x](y)", type: relu}'))
    first, *inside, last = editor.hover("name.yaml", "relu").splitlines()
    assert (first, last, len(inside)) == ("````text", "````", 2)


def test_a_yolo_file_and_plans_are_served(editor):
    name = "yolo.yaml"
    (found,) = editor.open(name, YOLO_WITH_NECK % "nn.Upsample, [None, 4, nearest]")
    editor.apply(editor.fixes(name, found["range"])[0])
    assert editor.diagnostics(name) == []
    assert editor.hints(name)[0] == "- [-1, 1, Conv, [64, 3, 2]]«[N, 16, (H + 1)//2, (W + 1)//2]»"
    assert [line.split()[:4:3] for line in editor.hover(name, "Conv").splitlines()[2:4]] == [["n", "16,"], ["s", "32,"]]
    plans = (ROOT / "examples/broken/nnunet_patch.json").read_text("utf-8")
    found = next(each for each in editor.open("plans.json", plans) if each["severity"] == 1)
    editor.apply(editor.fixes("plans.json", found["range"])[0])
    assert [each for each in editor.diagnostics("plans.json") if each["severity"] == 1] == []


def test_no_character_misplaces_a_mark(editor):
    odd = STRIDE.replace("down2", "🙂é下").replace("join", "𝒋").replace("# The second", "# 🙂\u2028# \x85#")
    for index, text in enumerate([odd, odd.replace("\n", "\r\n"), odd.replace("\n", "\r"), f"\ufeff{odd}"]):
        (found,) = editor.open(name := f"odd {index} #%.yaml", text)
        assert editor.at(name, found["range"]) == "[down1, up]"
        assert editor.hints(name)[1].endswith("stride: 3, padding: 1}«[1, 32, 11, 11]»")
        place = editor.ask("definition", name, position=editor.position(name, text.index("up]")))["range"]
        assert editor.offsets(name, place)[0] == text.index("up, type")
        editor.apply(editor.fixes(name, found["range"])[0])
        assert editor.texts[name] == text.replace("stride: 3", "stride: 2")


def test_stale_work_is_dropped(editor):
    editor.open("typing.yaml", SOUND)
    editor.type("typing.yaml", spec("{type: conv2d, filters: 3, kernel: 2, repeat: 90000}"))
    editor.type("typing.yaml", BROKEN)
    editor.type("typing.yaml", WARNED)
    assert [each["code"] for each in editor.diagnostics("typing.yaml")] == ["accidental-broadcast"]


def test_a_half_typed_file_stops_nothing(editor):
    editor.open("half.yaml", "")
    for end in (*range(0, len(BLOCKS), 23), len(BLOCKS)):
        editor.type("half.yaml", text := BLOCKS[:end] + "\ud83d" * (end == 46))
        found = editor.diagnostics("half.yaml")
        assert "internal-fault" not in [each["code"] for each in found], text
        for method in ("hover", "completion", "definition"):
            editor.ask(method, "half.yaml", position={"line": text.count("\n"), "character": 999})
    assert found == []


def test_the_projects_settings_and_comments_apply(editor):
    (editor.root / "own").mkdir()
    settings = editor.root / "own/pyproject.toml"
    settings.write_text('[tool.convspec]\nexclude = ["old.yaml"]\nignore = ["accidental-broadcast"]')
    assert editor.open("own/old.yaml", BROKEN) == editor.open("own/new.yaml", WARNED) == []
    assert editor.open("quiet.yaml", WARNED[:-1] + "  # convspec: ignore[accidental-broadcast]\n") == []
    settings.write_text("[tool.convspec]\nstrikt = true")
    editor.notify("workspace/didChangeWatchedFiles", changes=[{"uri": settings.as_uri(), "type": 2}])
    assert "strikt" in editor.diagnostics("own/new.yaml")[0]["message"]
    assert editor.open("own/other.yaml", "jobs: {}") == []


def test_other_files_are_left_alone_and_a_partial_result_says_so(editor):
    for name, text in {"a.json": json.dumps({"a": 1}), "b.yaml": "steps: [", "c.py": "def f(:\n"}.items():
        assert editor.open(name, text) == editor.hints(name) == []
        assert editor.ask("completion", name, position={"line": 0, "character": 1}) == []
    assert "only partly checked" in editor.open("partial.yaml", PARTIAL)[-1]["message"]
    assert editor.close("partial.yaml") == []


def test_code_does_not_run_unless_the_server_was_started_to(editor):
    (found,) = editor.open("model.py", TELLTALE)
    editor.save("model.py")
    assert editor.diagnostics("model.py") == [found]
    assert "--run-code" in found["message"] and editor.at("model.py", found["range"]) == "def build():"
    assert editor.hover("model.py", "build") is None
    assert not (editor.root / "ran").exists()
