"""`check --fix` and `check --diff`: what they change, and what they never do."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic, Fix, Span, TextEdit, UsageError
from convspec.project import saving
from convspec.project.autofix import Fixer
from tests.support.commands import run

SOUND = """\
# Résumé: two residual layers 🙂
convspec:   1
framework: pytorch
input: [1, 4, 16, 16]
layers:
  - {name: "é", type: conv2d, filters: 4, kernel: 3, padding: 1}   # keep
  - {name: first, type: add, from: [input, prev]}

  - type: conv2d
    filters: 4
    kernel:  3  # this too
    padding: 1
  - {type: add, from: [first, prev]}"""
SLIPPED = SOUND.replace("kernel: 3", "kernel: 4")
WARNS = (
    "convspec: 1\nframework: pytorch\ninput: [1, 4, 8, 8]\nlayers:\n"
    "  - {type: conv_transpose2d, filters: 4, kernel: 3, stride: 2, padding: 1, output_padding: 1}\n"
)
SAVED = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "mixed endings": lambda text: text.replace("\n", "\r\n", 3).encode(),
    "latin-1 comment": lambda text: b"# caf\xe9\n" + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.fixture
def net(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    path = Path("my net.yaml")
    path.write_bytes(SLIPPED.encode())
    return path


def test_nothing_is_applied_unasked(net):
    assert run("check", net)[0] == run("check", "--diff", net)[0] == 1
    assert net.read_bytes() == SLIPPED.encode()


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_only_the_edited_span_changes(net, saved):
    net.write_bytes(saved(SLIPPED))
    net.chmod(0o640)
    status, printed = run("check", "--fix", net)
    assert (status, net.read_bytes(), net.stat().st_mode & 0o777) == (0, saved(SOUND), 0o640)
    assert "fixed my net.yaml: set `kernel: 3`" in printed
    assert list(Path().iterdir()) == [net]


@pytest.mark.parametrize("name", ["plain", "windows", "latin-1 comment"])
def test_git_applies_the_patch(net, name):
    net.write_bytes(SAVED[name](SLIPPED.replace("kernel:  3", "kernel:  2")))
    made = subprocess.run([sys.executable, "-m", "convspec", "check", "--diff", net], capture_output=True, check=False)
    assert made.returncode == 1 and made.stderr.count(b"would fix") == 2
    subprocess.run(["git", "apply", "-"], input=made.stdout, check=True)
    assert net.read_bytes() == SAVED[name](SOUND)


def test_a_sound_file_is_not_written(net):
    net.write_bytes(SOUND.encode())
    before = net.stat().st_ino
    assert run("check", "--diff", net) == (0, "")
    assert (run("check", "--fix", net)[0], net.stat().st_ino) == (0, before)


def test_a_warning_is_fixed_only_under_strict(net):
    net.write_text(WARNS)
    assert "`--strict` would fix" in run("check", "--fix", net)[1]
    assert net.read_text() == WARNS
    assert run("check", "--fix", "--strict", net)[0] == 0
    assert "kernel: 4" in net.read_text()


def test_a_lesser_fix_does_not_stand_in_for_one_that_has_no_edits(net):
    layers = "[{type: max_pool1d, kernel: 4}, {type: upsample, scale: 4}, {type: concat, from: [input, prev]}]"
    net.write_text(text := f"convspec: 1\ninput: [1, 3, T]\nlayers: {layers}\n")
    status, printed = run("check", "--fix", "--set", "T=33", net)
    assert (status, net.read_text()) == (1, text)
    assert "32 or 36" in printed and "resize" in printed


def test_a_link_is_followed_only_inside_the_project(net, tmp_path):
    outside = tmp_path / "outside.yaml"
    outside.write_bytes(SLIPPED.encode())
    Path("out.yaml").symlink_to(outside)
    Path("in.yaml").symlink_to(net)
    status, printed = run("check", "--fix", "in.yaml", "out.yaml")
    assert status == 1 and "outside the project" in printed
    assert (outside.read_bytes(), net.read_bytes()) == (SLIPPED.encode(), SOUND.encode())
    assert Path("in.yaml").is_symlink()


def test_an_installed_package_is_left_alone(net):
    Path("site-packages").mkdir()
    installed = net.rename("site-packages/net.yaml")
    assert "installed package" in run("check", "--fix", installed)[1]
    assert installed.read_bytes() == SLIPPED.encode()


def test_a_full_disk_leaves_the_file_whole_and_the_error_reported(net, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    status, printed = run("check", "--fix", net)
    assert status == 2 and "No space left" in printed and "error[shape-mismatch]" in printed
    assert "fixed" not in printed
    assert (list(Path().iterdir()), net.read_bytes()) == ([net], SLIPPED.encode())


def test_it_says_when_it_stops_at_its_limit(net, monkeypatch):
    monkeypatch.setattr("convspec.limits.FIX_ROUNDS", 1)
    assert "has reached the limit" in run("check", "--fix", net)[1]


def test_a_fix_that_fails_its_second_check_is_dropped(net):
    wrong = Fix("wrong", (TextEdit(Span(1, 1, 1, 2), "##"),))
    report = Report(str(net), (Diagnostic("shape-mismatch", "no").with_help([wrong]),))
    fixer = Fixer()
    assert not fixer.fix(lambda _: [report], [Path.cwd()], warnings=False).fixes
    assert fixer.patch() == b"" and "no fewer faults" in fixer.refusals[0]


@pytest.mark.parametrize("fault", ["changed meanwhile", "cannot be replaced"])
def test_files_change_together_or_not_at_all(tmp_path, monkeypatch, fault):
    paths = [tmp_path / name for name in "abc"]
    for path in paths:
        path.write_bytes(b"old")
    replace = Path.replace

    def replace_all_but_b(scratch, target):
        if target.name == "b":
            raise OSError(13, "Permission denied")
        return replace(scratch, target)

    monkeypatch.setattr(Path, "replace", replace_all_but_b if fault == "cannot be replaced" else replace)
    expected = b"older" if fault == "changed meanwhile" else b"old"
    with pytest.raises(UsageError, match="cannot write"):
        saving.save_all({path: (expected if path.name == "b" else b"old", b"new") for path in paths})
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == [b"old"] * 3
