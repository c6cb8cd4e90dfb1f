"""`convspec draw`."""

import json
import re
import shlex
from pathlib import Path

import pytest

from convspec.cli import main
from tests.support import ROOT
from tests.support.specs import YOLO_WITH_NECK
from tests.support.svg_geometry import Picture

UNET = str(ROOT / "examples" / "unet.yaml")
LAYER = ["--input", "6x6", "--kernel", "3", "--padding", "1"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_pictures_in_the_docs_are_current(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    commands = re.findall(r"convspec (draw .*) -o (\S+)", (ROOT / "make" / "pictures.mk").read_text())
    assert {Path(path) for _, path in commands} == set(Path("docs/images").glob("*.svg")) != set()
    for command, path in commands:
        fresh = tmp_path / Path(path).name
        main([*shlex.split(command), "-o", str(fresh)])
        assert fresh.read_text() == Path(path).read_text(), f"{path} is stale: run `make pictures`"


def test_the_name_chooses_the_format(capsys):
    assert main(["draw", UNET, "-o", "a.SVG"]) == main(["draw", "-o", "a.mmd", UNET]) == 0
    assert capsys.readouterr().out == "saved to a.SVG\nsaved to a.mmd\n"
    for options, name in (([], "a.mmd"), (["--format", "svg"], "a.SVG")):
        assert main(["draw", UNET, *options]) == 0
        assert capsys.readouterr().out == Path(name).read_text(encoding="utf-8")


def test_a_broken_network_is_drawn_and_reported_apart(capsys):
    assert main(["draw", UNET, "--set", "H=100", "--format", "svg"]) == 1
    out, err = capsys.readouterr()
    assert Picture(out).words("failing")
    assert "error[shape-mismatch]" in err


def test_json_holds_the_findings_and_the_picture(capsys):
    assert main(["draw", UNET, "--set", "H=100", "--format", "json"]) == 1
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert (result["status"], result["diagnostics"][0]["layer"]) == ("error", "dec3.concat")
    assert ":::failing" in result["picture"]


def test_of_several_scales_the_first_is_drawn_and_named(capsys):
    Path("net.yaml").write_text(YOLO_WITH_NECK % "nn.Upsample, [None, 2, nearest]")
    assert main(["draw", "net.yaml", "-o", "a.svg"]) == 0
    assert "drawing scale n" in capsys.readouterr().err
    assert "scale n" in Path("a.svg").read_text()


def test_a_malformed_file_leaves_the_old_picture(capsys):
    Path("bad.yaml").write_text("convspec: 1\ninput: [1, 3, 8, 8]\nlayers: [{type: cnov2d}]")
    main(["draw", UNET, "-o", "a.svg"])
    old = Path("a.svg").read_text()
    assert main(["draw", "bad.yaml", "-o", "a.svg"]) == 1
    assert "cnov2d" in capsys.readouterr().out
    assert Path("a.svg").read_text() == old


def test_a_layer_is_printed_as_its_counts(capsys):
    assert main(["draw", "--input", "3x4", "--kernel", "2"]) == 0
    assert capsys.readouterr().out.splitlines()[-3:] == ["1  2  2  1", "2  4  4  2", "1  2  2  1"]


def test_an_impossible_layer_is_an_error(capsys):
    assert main(["draw", "--input", "2x2", "--kernel", "3", "-o", "a.svg"]) == 1
    assert "smaller than the window" in capsys.readouterr().err
    assert not Path("a.svg").exists()


def test_mermaid_past_its_own_limit_gets_a_note(capsys):
    Path("long.yaml").write_text("convspec: 1\ninput: [1, 3]\nlayers: [{type: relu, repeat: 500}]")
    assert main(["draw", "long.yaml", "--expand"]) == 0
    assert "larger than Mermaid" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give either"),
        ([UNET, *LAYER], "give either"),
        ([UNET, "a.svg"], "put `-o` before"),
        (["."], "one network file"),
        (["missing.yaml"], "missing.yaml"),
        ([UNET, "-o", "a.png"], ".svg or .mmd"),
        ([UNET, "-o", "a.mmd", "--format", "svg"], "does not match"),
        ([UNET, "-o", "no/such/a.svg"], "cannot write"),
        ([*LAYER, "-o", "a.mmd"], "not as `mermaid`"),
        ([*LAYER, "--input", "7"], "one `--input`"),
        ([*LAYER, "--output", "6"], "not both"),
        ([*LAYER, "--padding-mode", "reflekt"], "reflect"),
        ([*LAYER, "--padding-mode", "reflect", "--layer", "pool"], "only `--layer conv`"),
        (["--kernel", "3"], "needs `--input`"),
        (["--input", "n", "--kernel", "3"], "in place of `n`"),
        (["--input", "4x4x4", "--kernel", "3"], "one axis or two"),
    ],
)
def test_bad_usage_names_the_cause(arguments, words, capsys):
    assert main(["draw", *arguments]) == 2
    assert words in "".join(capsys.readouterr())
    assert not list(Path().iterdir())
