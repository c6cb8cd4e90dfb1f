"""What the commands that write a file may overwrite, and what they leave behind."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from convspec.project import saving
from tests.support.commands import run
from tests.support.specs import SOUND, spec, write

RUN = ["run", "net.yaml", "--input", "x.npy", "-o"]
REPEATABLE = [
    ["draw", "net.yaml", "-o", "out.svg"],
    ["draw", "net.yaml", "-o", "out.mmd"],
    ["draw", "--input", "6x6", "--kernel", "3", "-o", "out.svg"],
    [*RUN, "out.npz"],
    [*RUN, "out.safetensors"],
]
CONVERT = ["convert", "net.yaml", "--to", "spec", "-o", "out.yaml"]
EVERY = [*REPEATABLE, CONVERT]


def each(commands):
    return pytest.mark.parametrize("words", commands, ids=" ".join)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"net.yaml": SOUND})
    np.save("x.npy", np.zeros((1, 3, 32, 32)))


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def save_users_own(path):
    """A sound file of the format that its name says, which convspec did not write."""
    arrays = {"conv2d_0": np.ones((1, 8, 30, 30))}
    if path.suffix == ".npz":
        np.savez(path, **arrays)
        return
    others = {
        ".safetensors": save(arrays),
        ".svg": b'<svg xmlns="http://www.w3.org/2000/svg"/>',
        ".mmd": b'---\ntitle: "net"\n---\nflowchart TD\n  a --> b\n',
        ".yaml": b"mine: 1\n",
    }
    path.write_bytes(others[path.suffix])


@each(EVERY)
def test_a_users_file_is_overwritten_only_by_force(words):
    save_users_own(Path(words[-1]))
    before = contents()
    status, printed = run(*words)
    assert (status, "`--force`" in printed, contents()) == (2, True, before)
    status, printed = run(*words, "--force")
    assert (status, printed.splitlines()[-1]) == (0, f"saved to {words[-1]}")
    assert contents().keys() == before.keys() and contents() != before


@each(REPEATABLE)
def test_a_command_replaces_its_own_output(words):
    assert run(*words)[0] == run(*words)[0] == 0


def test_a_conversion_may_have_been_edited_so_it_is_not_replaced():
    assert [run(*CONVERT)[0] for _ in range(2)] == [0, 2]


@each(EVERY)
def test_an_empty_file_is_filled_through_its_link_and_keeps_its_permissions(words):
    Path("target").touch(0o600)
    Path(words[-1]).symlink_to("target")
    assert run(*words)[0] == 0
    assert Path(words[-1]).is_symlink()
    assert (Path("target").stat().st_size > 0, Path("target").stat().st_mode & 0o777) == (True, 0o600)


@each([words for words in EVERY if "net.yaml" in words])
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_the_source_is_never_overwritten(words, link):
    link(Path(words[-1]), "net.yaml")
    status, printed = run(*words, "--force")
    assert (status, "would overwrite" in printed, Path("net.yaml").read_text()) == (2, True, SOUND)


@each([*([*words, "--force"] for words in EVERY), ["solve", "open.yaml", "--write"]])
def test_a_write_that_fails_part_way_changes_nothing(words):
    layer = "{type: conv2d, filters: 1, kernel: 3, padding: p, expect: [1, 1, 32, 32]}"
    write(Path(), {"open.yaml": spec(layer, top="unknowns: {p: {min: 0, max: 3}}")})
    write(Path(), {word: "old" for word in words if word.startswith("out.")})
    before = contents()
    done = subprocess.run(
        [sys.executable, "-B", "-m", "convspec", *words],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),  # as a disk that fills up
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "cannot write" in done.stderr, contents()) == (2, True, before)


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("out.yaml")
    reading = os.open("out.yaml", os.O_RDONLY | os.O_NONBLOCK)
    assert run(*CONVERT, "--force")[0] == 0
    assert os.read(reading, 1000).startswith(b"convspec: 1") and Path("out.yaml").is_fifo()
    os.close(reading)


def test_a_solution_is_not_written_to_a_pipe():
    layer = "{type: conv2d, filters: 1, kernel: k, expect: [1, 1, 30, 30]}"
    reading, writing = os.pipe()
    os.write(writing, spec(layer, top="unknowns: {k: {min: 1, max: 5}}").encode())
    os.close(writing)
    status, printed = run("solve", f"/dev/fd/{reading}", "--write")
    os.close(reading)
    assert (status, "comes from a pipe" in printed) == (1, True)


def test_an_output_that_safetensors_cannot_name_is_refused():
    write(Path(), {"net.yaml": spec("{name: __metadata__, type: relu}")})
    before = contents()
    assert (run(*RUN, "out.safetensors")[0], contents()) == (2, before)


def test_a_replaced_file_keeps_its_owner_and_group(tmp_path):
    path = tmp_path / "net.yaml"
    path.write_text("old")
    try:
        os.chown(path, 1234, 5678)
    except OSError:
        pytest.skip("only root may give a file away")
    saving.save(path, b"new")
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == ("new", 1234, 5678)
