"""The cache gives the answer that a fresh run would, or none."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from convspec import limits
from convspec.project import cache
from convspec.worker import watching
from tests.support.commands import run
from tests.support.specs import BROKEN, SOUND, WARNED, write

FREE = "convspec: 1\ninput: [1, 3, H, 8]\nlayers:\n  - {type: conv2d, filters: 1, kernel: 5}\n"


@pytest.mark.parametrize("command", ["check", "sizes", "shapes"])
@pytest.mark.parametrize("format", ["text", "json"])
def test_a_second_run_prints_the_same_and_does_no_work(cached, command, format):
    write(Path(), {"a.yaml": SOUND, "b.yaml": BROKEN, "c.yaml": WARNED, "d.yaml": FREE, "other.yaml": "a: 1"})
    fresh = run(command, ".", "--format", format, "--no-cache")
    assert not cached.folder.exists()
    assert cached(command, ".", "--format", format) == (*fresh, 5)
    assert cached(command, ".", "--format", format) == (*fresh, 0)


def test_only_the_file_that_changed_is_checked_again(cached):
    write(Path(), {"a.yaml": SOUND, "b.yaml": FREE})
    cached("check")
    before = Path("b.yaml").stat()
    write(Path(), {"b.yaml": FREE.replace("5", "9")})
    os.utime("b.yaml", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached("check")[::2] == (1, 1)


def test_options_and_configuration_are_part_of_the_question(cached):
    write(Path(), {"net.yaml": FREE, "warned.yaml": WARNED})
    assert [cached("check", "net.yaml", "--set", f"H={size}")[::2] for size in (5, 4, 5)] == [(0, 1), (1, 1), (0, 0)]
    assert cached("check", "net.yaml", "--set", "G=5")[0] == 2
    assert "accidental-broadcast" in cached("check", "warned.yaml")[1]
    assert cached("check", "warned.yaml", "--strict")[::2] == (1, 0)
    write(Path(), {"pyproject.toml": '[tool.convspec]\nignore = ["accidental-broadcast"]'})
    assert "accidental-broadcast" not in cached("check", "warned.yaml")[1]


def test_installing_a_package_or_changing_a_module_starts_afresh(cached, tmp_path, monkeypatch):
    write(tmp_path, {"project/net.yaml": SOUND, "site-packages/a_library.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.setattr(cache, "_TICK_NS", 0)
    monkeypatch.setitem(sys.modules, "a_library", __import__("a_library"))
    assert [cached("check")[2], cached("check")[2]] == [1, 0]
    (tmp_path / "site-packages/plugin-1.0.dist-info").mkdir()
    assert [cached("check")[2], cached("check")[2]] == [1, 0]
    write(tmp_path, {"site-packages/a_library.py": "changed = True"})
    assert cached("check")[2] == 1
    monkeypatch.undo()
    sys.modules.pop("a_library")


@pytest.mark.parametrize(
    "harm",
    [
        lambda entry: entry.write_bytes(b""),
        lambda entry: entry.write_bytes(entry.read_bytes()[:-9]),
        lambda entry: entry.write_bytes(entry.read_bytes().replace(b"\x78", b"\x79")),
        lambda entry: entry.chmod(0o666),
        lambda entry: (entry.unlink(), entry.mkdir()),
        lambda entry: (entry.unlink(), os.mkfifo(entry)),
        lambda entry: (entry.unlink(), entry.parent.rmdir(), entry.parent.write_text("in the way")),
    ],
)
def test_a_damaged_or_shared_entry_is_not_used(cached, harm):
    write(Path(), {"net.yaml": BROKEN})
    first = cached("check")
    harm(*cached.folder.iterdir())
    assert cached("check") == first


def test_an_entry_is_not_taken_for_another(cached):
    write(Path(), {"net.yaml": SOUND})
    cached("check")
    (sound,) = cached.folder.iterdir()
    write(Path(), {"net.yaml": BROKEN})
    cached("check")
    sound.replace(next(each for each in cached.folder.iterdir() if each != sound))
    assert cached("check")[0] == 1


def test_its_size_is_bounded(cached, monkeypatch):
    monkeypatch.setattr(limits, "CACHE_BYTES", 2**18)
    write(Path(), {f"{index}.yaml": "a: 1" for index in range(80)})
    cached("check")
    assert 0 < sum(max(each.stat().st_size, 4096) for each in cached.folder.iterdir()) <= 2**18


def test_the_variable_turns_it_off(cached, monkeypatch):
    monkeypatch.setenv("CONVSPEC_NO_CACHE", "1")
    write(Path(), {"net.yaml": SOUND})
    assert (cached("check")[0], cached.folder.exists()) == (0, False)


def test_watching_sees_what_is_read_asked_after_and_listed(tmp_path):
    write(tmp_path, {"read.txt": "", "folder/a": ""})
    with watching.watched(reads := watching.Dependencies()):
        (tmp_path / "read.txt").read_text()
        (tmp_path / "absent").exists()
        list((tmp_path / "folder").iterdir())
        os.getenv("WIDTH")
        (tmp_path / "scratch").write_text("")
        (tmp_path / "scratch").read_text()
    assert {*reads.contents} == {str(tmp_path / name) for name in ("read.txt", "absent")}
    assert ({*reads.listings}, reads.variables, reads.is_complete) == ({str(tmp_path / "folder")}, {"WIDTH"}, True)


def test_a_program_may_read_anything_unless_python_asks_it_about_the_machine(monkeypatch):
    monkeypatch.setattr(platform, "_uname_cache", None)
    with watching.watched(reads := watching.Dependencies()):
        platform.processor()
        assert reads.is_complete
        subprocess.run([sys.executable, "-SV"], capture_output=True)
    assert not reads.is_complete


def test_a_variable_is_noted_however_many_files_came_before():
    for _ in range(400):
        with watching.watched(reads := watching.Dependencies()):
            os.environ.get("WIDTH")
        assert reads.variables == {"WIDTH"}
        for _ in range(100):  # so that Python specializes the lookup
            os.environ.get("HEIGHT")
