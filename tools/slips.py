"""Makes one slip at a time in sound files, runs `check --fix`, and counts the slips that it undoes.

Run as `python -m tools.slips [--kind KIND] [--count N] [--seed N] [--verbose] [FILE ...]`.
It exits 1 if a file is damaged.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import ndiff
from pathlib import Path
from typing import Any, NamedTuple

from convspec.cli import main as command

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
PYTHON_MODELS = EXAMPLES.parent / "tests" / "data" / "python"

_NUMBER = re.compile(r"(?<![\w.\"])-?\d+(?![\w.\"])")
_NOT_A_LAYERS = re.compile(r"#.*|expect: \[.*?\]")
_LAYER = re.compile(r"\s*- [{\[]|\s*params:|constants:")
_CONVOLUTION = re.compile(r"(?:Conv|SCDown), \[((\d+), (\d+), (\d+))\]")
_COMMENT = re.compile(r"#.*")
_KINDS = ("examples", "small", "YOLO", "Python")
_HABITS = ("CRLF", "BOM", "tabs", "non-ASCII", "no last newline")
_OUTCOMES = ("harmless", "refused", "undone", "mended otherwise", "left", "damaged")
_OWN_FAULTS = {"internal-fault", "unreadable", "yaml-syntax"}
"""No slip spoils the syntax, and no habit should."""
_REFUSALS = {"schema"}
"""A value that no layer takes, such as a stride of 0. The error is on that very number."""


class Slip(NamedTuple):
    name: str
    sound: str
    slipped: str
    line: int
    habits: tuple[str, ...] = ()
    """Those of the editor that saves it."""

    def saved(self, text: str) -> str:
        is_python = self.name.endswith(".py")
        if "non-ASCII" in self.habits:  # on the line of an edit, before it and after it
            text = re.sub(r"(?<=self\.)(?=\w)" if is_python else r"(?=small_)", "größe_", text)
            text = re.sub(r"(?m)^([^#\n]*[\])}])$", "\\1  # 卷积 🙂", text)
        if "tabs" in self.habits:  # YAML cannot be indented with them
            text = text.replace("    ", "\t") if is_python else text.replace(", ", ",\t")
        text = text.rstrip("\n") if "no last newline" in self.habits else text
        return "\ufeff" * ("BOM" in self.habits) + text.replace("\n", "\r\n" if "CRLF" in self.habits else "\n")


def slips_in(name: str, text: str) -> Iterator[Slip]:
    lines, is_python = text.splitlines(keepends=True), name.endswith(".py")
    for index, line in enumerate(lines):
        visible = _NOT_A_LAYERS.sub(lambda match: " " * len(match[0]), line) if is_python or _LAYER.match(line) else ""
        for (start, end), new in _mistyped(visible):
            slipped = [*lines[:index], line[:start] + new + line[end:], *lines[index + 1 :]]
            yield Slip(name, text, "".join(slipped), index)


def _mistyped(line: str) -> Iterator[tuple[tuple[int, int], str]]:
    """Each whole number one more, one less, doubled, halved and unsigned; and a YOLO row's arguments out of place."""
    for match in _NUMBER.finditer(line):
        old = int(match[0])
        for new in sorted({old + 1, old - 1, old * 2, old // 2, abs(old)} - {old, -1}):
            yield match.span(), str(new)
    for match in _CONVOLUTION.finditer(line):
        every, channels, kernel, stride = match.groups()
        for typed in sorted({f"{int(channels) // 2}, {every}", f"{channels}, {stride}, {kernel}"} - {every}):
            yield match.span(1), typed


def detector(rng: random.Random) -> str:
    """A YOLO file: a backbone of four to six strides, a top-down path, and perhaps a bottom-up one."""
    rows: list[str] = []

    def add(source: object, module: str, *args: object, repeats: int = 1) -> int:
        rows.append(f"  - [{source}, {repeats}, {module}, [{', '.join(map(str, args))}]]\n")
        return len(rows) - 1

    block, reduces = rng.choice(["C2f", "C3", "C3k2"]), rng.random() < 0.5
    add(-1, "Conv", 16, 3, 2)
    stages = []
    for level in range(1, rng.choice([4, 5, 5, 6])):
        add(-1, rng.choice(["Conv", "Conv", "Conv", "SCDown"]), 16 << level, 3, 2)
        stages.append(add(-1, block, 16 << level, repeats=rng.choice([1, 2])))
    joins = [add(-1, "SPPF", 256, 5)]
    rows[-1] += "head:\n"
    for skip in stages[-2:0:-1]:
        if reduces:
            joins[-1] = add(-1, "Conv", 64, 1, 1)
        add(-1, "nn.Upsample", None, 2, "nearest")
        add([-1, skip], "Concat", 1)
        joins.append(add(-1, block, 64))
    outputs = joins[::-1]
    if reduces or rng.random() < 0.7:
        outputs = joins[-1:]
        for skip in joins[-2::-1]:
            add(-1, "Conv", 64, 3, 2)
            add([-1, skip], "Concat", 1)
            outputs.append(add(-1, block, 64))
    add(outputs, "Detect", "nc")
    return "nc: 3\nbackbone:\n" + "".join(rows)


def small_network(rng: random.Random) -> str:
    """A spec of one to three halvings, and then a classifier or the way back up with skips."""
    depth, side, width = rng.randint(1, 3), rng.choice([16, 24, 32, 48, 64]), rng.choice([4, 8, 16])
    kernel = rng.choice([3, 3, 5])
    keeps = f"kernel: {kernel}, padding: {kernel // 2}"
    down = rng.choice(["max_pool2d, kernel: 2, stride: 2", "conv2d, filters: C, kernel: 3, stride: 2, padding: 1"])
    up = rng.choice(["upsample, scale: 2", "conv_transpose2d, filters: C, kernel: 4, stride: 2, padding: 1"])
    layers = []
    for level in range(depth):
        layers += [f"conv2d, filters: {width << level}, {keeps}", down.replace("C", str(width << level))]
    if rng.random() < 0.5:
        features = (width << (depth - 1)) * (side >> depth) ** 2
        layers += ["flatten", f"dense, in_features: {features}, units: 10"]
    else:
        for level in reversed(range(depth)):
            layers += [up.replace("C", str(width << level)), f"concat, from: [prev, small_{2 * level}]"]
        layers += [f"conv2d, filters: 2, kernel: 1, expect: [1, 2, {side}, {side}]"]
    rows = (f"  - {{name: small_{index}, type: {layer}}}\n" for index, layer in enumerate(layers))
    return f"convspec: 1\ninput: [1, 3, {side}, {side}]\nlayers:\n{''.join(rows)}"


def _run(path: Path, *words: str) -> list[dict[str, Any]]:
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
        command([*words, str(path), "--format", "json"])
    results: list[dict[str, Any]] = json.loads(printed.getvalue())["results"]
    return results


def _errors(results: list[dict[str, Any]]) -> set[str]:
    return {found["rule"] for result in results for found in result["diagnostics"] if found["severity"] == "error"}


def outcome(slip: Slip, folder: Path) -> tuple[str, str]:
    """What `--fix` made of a slip, and the text that it left.

    A file is damaged if it was changed and yet a fresh `--fix` fails or changes it again, or if its look has changed.
    """
    path, slipped = folder / slip.name, slip.saved(slip.slipped)
    path.write_bytes(slipped.encode())
    errors = _errors(_run(path, "check", "--fix"))
    text = path.read_bytes().decode()
    if errors & _OWN_FAULTS:
        return "damaged", text
    if text == slipped:
        return "left" if errors - _REFUSALS else "refused" if errors else "harmless", text
    if text == slip.saved(slip.sound):
        return "undone", text
    is_sound = all(result["status"] == "ok" for result in _run(path, "check", "--fix"))
    is_whole = path.read_bytes().decode() == text and _look(text) == _look(slipped)
    return "mended otherwise" if is_sound and is_whole else "damaged", text


def _look(text: str) -> tuple[object, ...]:
    """What no fix may change: the comments, the BOM, the last newline, and the kinds of line ending and indentation."""
    endings, indents = set(re.findall(r"\r?\n", text)), set(re.findall(r"(?m)^[ \t]", text))
    comments = [comment.rstrip() for comment in _COMMENT.findall(text)]
    return comments, text.count("\ufeff"), text.endswith("\n"), endings, indents


def measure(slips: Sequence[Slip], *, verbose: bool = False) -> Counter[str]:
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for slip in slips:
            result, text = outcome(slip, Path(folder))
            tally[result] += 1
            if result == "damaged" or (verbose and result in ("mended otherwise", "left")):
                was, typed = (each.splitlines()[slip.line].strip() for each in (slip.sound, slip.slipped))
                changes = ndiff(slip.saved(slip.slipped).splitlines(), text.splitlines())
                wrote = [line[1:].strip() for line in changes if line.startswith("+")]
                print(
                    f"{result}: {slip.name} {slip.habits}\n  was   {was}\n  typed {typed}\n  wrote {wrote[:2]}",
                    flush=True,
                )
    return tally


def sound_files(kind: str, rng: random.Random) -> dict[str, str]:
    if kind == "YOLO":
        return {f"detector{number}.yaml": detector(rng) for number in range(10)}
    if kind == "small":
        return {f"small{number}.yaml": small_network(rng) for number in range(100)}
    return _read(sorted(EXAMPLES.glob("*.yaml") if kind == "examples" else PYTHON_MODELS.glob("*.py")))


def _read(paths: Sequence[Path]) -> dict[str, str]:
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


def sample(texts: Mapping[str, str], count: int, rng: random.Random) -> list[Slip]:
    """Each is saved with some of the habits, at random."""
    every = [slip for name, text in texts.items() for slip in slips_in(name, text)]
    rng.shuffle(every)
    return [slip._replace(habits=tuple(each for each in _HABITS if rng.random() < 0.4)) for slip in every[:count]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="slips in each kind of file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kind", choices=_KINDS, help="Python needs PyTorch, so it is not a default")
    parser.add_argument("--verbose", action="store_true", help="show each slip that is not undone")
    args = parser.parse_args()
    damaged = 0
    for kind in ["files"] if args.files else [args.kind] if args.kind else _KINDS[:-1]:
        rng = random.Random(args.seed)
        texts = _read(args.files) or sound_files(kind, rng)
        tally = measure(sample(texts, args.count, rng), verbose=args.verbose)
        shares = (f"{tally[key]} {key}" for key in _OUTCOMES)
        print(f"{kind}: of {tally.total()} slips, {', '.join(shares)}", flush=True)
        damaged += tally["damaged"]
    return int(damaged > 0)


if __name__ == "__main__":
    raise SystemExit(main())
