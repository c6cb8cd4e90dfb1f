"""`convspec convert`, apart from what each reader and writer does."""

import json
from pathlib import Path

import pytest

from convspec.cli import main
from tests.support.specs import YOLO

SPEC = "convspec: 1\ninput: [1, 3, H, 8]\nlayers:\n  - {name: conv, type: conv2d, filters: 2, kernel: 3}\n"


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("net.yaml").write_text(SPEC)

    def run(arguments):
        return main(["convert", *arguments.split()]), *capsys.readouterr()

    return run


def test_the_text_goes_to_standard_output(convert):
    assert convert("net.yaml --to spec") == (0, SPEC, "")
    assert convert("net.yaml --to SPEC --set H=5") == (0, SPEC.replace("H", "5"), "")


def test_a_file_is_overwritten_only_when_asked(convert):
    Path("out.yaml").write_text("mine")
    status, _, error = convert("net.yaml --to spec -o out.yaml")
    assert (status, Path("out.yaml").read_text()) == (2, "mine")
    assert "--force" in error
    assert convert("net.yaml --to spec -o out.yaml --force") == (0, "saved to out.yaml\n", "")
    assert Path("out.yaml").read_text() == SPEC


def test_the_projects_configuration_applies(convert):
    Path("yolo.yaml").write_text(YOLO)
    outcomes = []
    for table in ("", "strict = true", 'ignore = ["lost-in-conversion"]'):
        Path("pyproject.toml").write_text(f"[tool.convspec]\n{table}")
        status, output, error = convert("yolo.yaml --scale n --to spec")
        outcomes.append((status, bool(output), "lost-in-conversion" in error))
    assert outcomes == [(0, True, True), (1, False, True), (0, True, False)]


def test_json(convert):
    status, output, _ = convert("net.yaml --to spec -o out.yaml --format json")
    (result,) = json.loads(output)["results"]
    assert (status, result["status"], result["text"], result["output"]) == (0, "ok", SPEC, "out.yaml")
    status, output, _ = convert("net.yaml --to spec --set H=2 -o bad.yaml --format json")
    (result,) = json.loads(output)["results"]
    assert (status, result["status"], result["text"], result["output"]) == (1, "error", None, None)
    assert result["diagnostics"][0]["rule"] == "input-too-small"


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ("net.yaml --set H=2 -o out.yaml", 1, "net.yaml:4:5: error[input-too-small]"),
        ("net.yaml --weights w.npz -o out.yaml", 1, "holds no weights"),
        ("net.yaml --weights w.pt", 2, ".safetensors or .npz"),
        ("net.yaml --weights w.npz -o w.npz", 2, "the same file"),
        ("net.yaml -o net.yaml --force", 2, "overwrite the source"),
        ("net.yaml -o missing/out.yaml", 2, "no such directory"),
        ("net.yaml -o .", 2, "a directory"),
        ("net.yaml --set K=2", 2, "`K`"),
        ("net.yaml --input 1x3x8x8", 2, "--set"),
        ("missing.yaml", 2, "cannot read"),
        (".", 2, "not a directory"),
    ],
)
def test_a_refusal_gives_the_reason_and_writes_nothing(convert, arguments, status, reason):
    found, output, error = convert(f"{arguments} --to spec")
    assert (found, output) == (status, "")
    assert reason in error
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("net.yaml", SPEC)]
