"""Input past a limit is refused with a clear message, in bounded time and memory."""

import cProfile
import os
import pstats
import resource
import subprocess
import sys

import pytest

import convspec
from convspec import limits
from tests.support.specs import HEAD, errors_of, results, shape_of, spec, write

RELU = "{type: relu}"
ONE_LAYER = "{layers: [{type: relu}]}"


def doubled(first, later, count):
    return "".join(
        f"  n{n}: {(later if n else first).replace('@', f'n{n - 1}').replace('$', f'n{n}')}\n" for n in range(count)
    )


BOMBS = {
    "aliases": (spec(RELU, top="constants:\n" + doubled("&$ [1, 1]", "&$ [*@, *@]", 60)), "1,000,000 values"),
    "aliased-text": (spec(RELU, top=f"name: &a {'x' * 10**6}\nconstants: {{a: [{'*a,' * 1000}]}}"), "1,000,000 values"),
    "brackets": (HEAD + "layers: " + "[" * 100_000 + "]" * 100_000, "limit of 64"),
    "long-list": (spec(RELU, top=f"constants: {{a: [{'1,' * 200_000}]}}"), "100,000 items"),
    "size": (spec(RELU) + "#" * limits.FILE_BYTES, "8 MiB"),
    "power": (spec("{type: dense, units: 9**9**9}"), "9,223,372,036,854,775,807"),
    "digits": (spec(f"{{type: dense, units: {'9' * 5000}}}"), "1,000 characters"),
    "growth": (spec("{type: upsample, scale: 2**40, repeat: 3}"), "9,223"),
    "repeat": (spec("{type: relu, repeat: 1000000000}"), "100,000 layers"),
    "nested-repeats": (
        spec("{type: b, n: 999, repeat: 999}", top="blocks: {b: {params: {n: 1}, layers: [{type: relu, repeat: n}]}}"),
        "100,000 layers",
    ),
    "skipped-layers": (
        spec("{type: b, repeat: 9999}", top="blocks: {b: {layers: [{type: relu, repeat: 9999, when: false}]}}"),
        "100,000 layers",
    ),
    "doubling-blocks": (
        spec("{type: n39}", top="blocks:\n" + doubled(ONE_LAYER, "{layers: [{type: @}, {type: @}]}", 40)),
        "100,000 layers",
    ),
    "deep-blocks": (
        spec(RELU, top="blocks:\n" + doubled(ONE_LAYER, "{layers: [{type: @}]}", 99)),
        "limit of 64",
    ),
    "recursion": (spec("{type: a}", top="blocks: {a: {layers: [{type: b}]}, b: {layers: [{type: a}]}}"), "uses itself"),
    "doubling-lists": (spec(RELU, top="constants:\n" + doubled("[1, 1]", "[@, @]", 60)), "limit of 3"),
    "repeated-list": (
        spec("{type: reshape, shape: long, repeat: 9999}", top=f"constants: {{long: [{'1,' * 9999}]}}"),
        "1,000,000 values",
    ),
    "chained-names": (
        spec(RELU, top="constants:\n" + "".join(f"  n{n}: {'-' * 100}n{n + 1}\n" for n in range(60)) + "  n60: 1"),
        "limit of 64",
    ),
    "long-name": (spec(f"{{type: relu, repeat: 9999, name: {'x' * 9999}}}"), "1,000 characters"),
}  # fmt: skip


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_by_naming_the_limit(name):
    text, words = BOMBS[name]
    found = errors_of(text)[0]
    assert (found.rule, words in found.message) == ("limit-exceeded", True), found.message


def test_the_bombs_together_stay_within_500_megabytes_and_get_short_messages(tmp_path):
    files = {f"{name}.yaml": text for name, (text, _) in BOMBS.items()}
    files["image.yaml"] = spec(
        "{type: conv2d, filters: 8, kernel: 3}", head="convspec: 1\ninput: [1, 3, 100000, 100000]\n"
    )
    write(tmp_path, files)
    done = subprocess.run(
        [sys.executable, "-m", "convspec", "verify", tmp_path],
        capture_output=True,
        text=True,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2),
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.count("error[limit-exceeded]") == len(files)
    assert max(map(len, done.stdout.splitlines())) < 400


@pytest.mark.parametrize(("content", "word"), [(b"", "empty"), (b" \n", "empty"), (bytes(range(256)) * 9, "binary")])
def test_a_file_without_text_is_named_for_what_it_is(tmp_path, content, word):
    write(tmp_path, {"net.yaml": content})
    status, [result] = results("check", tmp_path / "net.yaml")
    assert (status, word in result["diagnostics"][0]["message"]) == (1, True)


def test_20000_layers_are_allowed():
    assert shape_of(spec("{type: b, repeat: 10000}", top=f"blocks: {{b: {{layers: [{RELU}, {RELU}]}}}}")) == [
        1,
        3,
        32,
        32,
    ]


def test_a_flood_of_problems_is_cut_short():
    assert len(errors_of(spec(*(f"{{type: relu, from: gone{n}}}" for n in range(1000))))) == 100


def test_the_work_of_reading_grows_as_the_layers_do():
    def calls(count):
        layers = (f"{{name: c{n}, type: b, from: {f'c{n - 1}' if n else 'input'}, c: {n} + 1}}" for n in range(count))
        text = spec(*layers, top="blocks: {b: {params: {c: required}, layers: [{type: dense, units: c}]}}")
        with cProfile.Profile() as profile:
            assert convspec.loads(text).graph.nodes[-1].outputs[0].shape[-1] == count
        return pstats.Stats(profile).total_calls

    calls(1)  # the imports
    assert 11 * calls(100) > calls(1000)
