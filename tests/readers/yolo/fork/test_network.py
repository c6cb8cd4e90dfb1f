"""`--run-code` on forks. Each file is read in a process of its own, so few files import the whole package."""

import json

import pytest

from tests.readers.yolo import forks
from tests.readers.yolo.models import ANCHORED, DETECT, OLDER, PYRAMID, UP, join, plain, text, unit
from tests.support.commands import run

pytestmark = pytest.mark.frameworks

SCALES = "scales: {n: [1, 0.5, 512, 8]}"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    (tmp_path / ".git").mkdir()
    (tmp_path / "cfg").mkdir()


def results(tmp_path, *rows, top=OLDER, words=("check",)):
    (tmp_path / "cfg" / "model.yaml").write_text(text(*rows, top=top))
    return json.loads(run(*words, "cfg/model.yaml", "--run-code", "--format", "json")[1])["results"]


def error_of(result):
    (found,) = (each for each in result["diagnostics"] if each["severity"] == "error")
    return found


def test_a_fork_of_the_package_is_read_whole(tmp_path):
    forks.of_ultralytics(tmp_path)
    rows = "[-1, 1, Thin, [128, 3, 2]]", "[-1, 1, Gate, [64]]", UP, "[[-1, 2], 1, Blend, []]"
    words = "shapes", "--set", "H=128", "--set", "W=64"
    (found,) = results(tmp_path, *PYRAMID, *rows, "[-1, 1, RepConv, [64, 3, 1]]", DETECT, top=SCALES, words=words)
    assert (found["status"], found["variant"], found["diagnostics"]) == ("ok", "n", [])
    shapes = [[64, 2, 1], [64, 2, 1], [64, 4, 2], [96, 4, 2], [32, 4, 2]]
    assert [row["shape"][1:] for row in found["layers"][3:8]] == shapes
    params = [32 * 64 * 9 + 2, plain(64, 64), 0, 0, unit(96, 32, 3) + unit(96, 32)]
    assert [row["params"] for row in found["layers"][3:8]] == params


@pytest.mark.parametrize(
    ("rows", "row", "says", "fix"),
    [
        (["[-1, 1, Gate, [64]]"], "3", "in `fc`", "`[-1, 1, Gate, [32]]`"),
        ([UP, "[[-1, 0], 1, Blend, []]"], "4", "row 3 (stride 16) meets row 0 (stride 8)", "read `[-1, 1]`"),
        (["[-1, 1, Thin, [64, 3, 2]]", join(2)], "4", "row 3 (stride 64) meets row 2", "`[-1, 1, Thin, [64, 3, 1]]`"),
        (["[-1, 2, Conv, [128]]"], "3", "repeats stack copies", "`[-1, 1, Conv, [128]]`"),
    ],
)
def test_faults_in_a_fork_of_the_package(tmp_path, rows, row, says, fix):
    forks.of_ultralytics(tmp_path)
    (result,) = results(tmp_path, *PYRAMID, *rows, DETECT, top=SCALES)
    found = error_of(result)
    assert found["layer"] == row and says in found["message"] and fix in found["help"]


def neck(skip):
    return "[-1, 1, Pyramid, [8]]", "[-1, 1, Conv, [8]]", UP, join(skip), "[[5, 3], 1, Detect, [nc, anchors]]"


def test_a_backbone_that_takes_several_numbers(tmp_path):
    forks.of_yolov5(tmp_path)
    (found,) = results(tmp_path, *neck(1), words=["shapes"])
    assert (found["status"], [row["name"] for row in found["layers"]]) == ("ok", ["2", "3", "4", "5", "6"])


def test_a_wrong_index_is_mended_in_the_file(tmp_path):
    forks.of_yolov5(tmp_path)
    found = error_of(*results(tmp_path, *neck(0)))
    assert found["message"].startswith("row 5 (Concat): row 4 (stride 16) meets row 0 (stride 8)")
    assert run("check", "cfg", "--run-code", "--fix")[0] == 0
    assert (tmp_path / "cfg" / "model.yaml").read_text() == text(*neck(1), top=OLDER)


@pytest.mark.parametrize(
    ("row", "rule", "says"),
    [
        ("[-1, 1, Cnov, [8]]", "unknown-name", "the parser has no `Cnov`; did you mean `Conv`?"),
        ("[-1, 1, Conv, [8, 1, 1, 0]]", "model-error", "the parser raised TypeError"),
        ("[7, 1, Conv, [8]]", "unknown-name", "row 7, which does not exist"),
    ],
)
def test_what_the_parser_raises_is_at_its_row(tmp_path, row, rule, says):
    forks.of_yolov5(tmp_path)
    found = error_of(*results(tmp_path, *PYRAMID, row, ANCHORED))
    assert (found["rule"], found["layer"]) == (rule, "3") and says in found["message"]


def test_a_claimed_size_fails_though_the_trial_run_passes(tmp_path):
    forks.of_yolov5(tmp_path)
    found = error_of(*results(tmp_path, *PYRAMID, "[-1, 1, Conv, [8, 3, 2]]", UP, join(2), ANCHORED))
    assert found["layer"] == "5" and "multiples of 64" in found["help"]


@pytest.mark.parametrize(
    ("module", "status", "says"),
    [
        ("Mirror, [64]", "ok", "only those from 256 are claimed"),
        ("Placed, [64, 400]", "ok", "only those from 256 to 640 are claimed"),
        ("Placed, [64, 399]", "error", "when H="),
    ],
)
def test_a_module_that_does_not_take_every_size(tmp_path, module, status, says):
    forks.of_yolov5(tmp_path)
    (result,) = results(tmp_path, *PYRAMID, f"[-1, 1, {module}]", ANCHORED)
    (found,) = result["diagnostics"]
    assert (result["status"], found["layer"]) == (status, "3") and says in found["message"]


def test_what_cannot_be_decided_is_not_said_to_fail(tmp_path):
    forks.of_yolov5(tmp_path)
    (result,) = results(tmp_path, *PYRAMID, "[-1, 1, Cut, [64]]", ANCHORED)
    (found,) = result["diagnostics"]
    assert found["message"] == "not every size could be shown to work, so only those from 256 to 640 are claimed"


def test_sizes_and_pictures(tmp_path):
    forks.of_yolov5(tmp_path)
    (found,) = results(tmp_path, *neck(1), words=["sizes"])
    assert found["status"] == "ok"
    assert "H is 17 to 32, plus any multiple of 32" in run("sizes", "cfg/model.yaml", "--run-code")[1]
    status, picture = run("draw", "cfg/model.yaml", "--run-code")
    assert status == 0 and "Pyramid" in picture


@pytest.mark.parametrize(("code", "status"), [("import not_installed_here", "partial"), ("1 / 0", "error")])
def test_a_parser_that_cannot_be_imported(tmp_path, code, status):
    forks.of_yolov5(tmp_path, f"{code}\n{forks.OLDER}")
    assert results(tmp_path, *PYRAMID, ANCHORED)[0]["status"] == status


def test_the_fork_is_found_from_the_working_directory(tmp_path, tmp_path_factory):
    forks.of_yolov5(tmp_path)
    (path := tmp_path_factory.mktemp("elsewhere") / "model.yaml").write_text(text(*neck(1), top=OLDER))
    assert run("check", path, "--run-code", "--strict")[0] == 0


def test_nothing_runs_unless_asked(tmp_path):
    forks.of_yolov5(tmp_path, f"open('ran', 'w')\n{forks.OLDER}")
    (tmp_path / "cfg" / "model.yaml").write_text(text(*neck(1), top=OLDER))
    (tmp_path / "pyproject.toml").write_text("[tool.convspec]\nrun-code = true\n")
    run("check", "cfg")
    (tmp_path / "pyproject.toml").unlink()
    assert run("check", "cfg")[0] == 0 and not (tmp_path / "ran").exists()
