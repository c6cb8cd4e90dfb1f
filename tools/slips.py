"""Makes one slip at a time in sound files, runs `check --fix`, and counts the slips that it undoes.

Run as `python -m tools.slips [--count N] [--seed N] [--verbose] [FILE ...]`. It exits 1 if a file is damaged.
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
from collections.abc import Iterator, Sequence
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
_OUTCOMES = ("harmless", "refused", "undone", "mended otherwise", "left", "damaged")
_REFUSALS = {"schema"}
"""A value that no layer takes, such as a stride of 0. The error is on that very number."""


class Slip(NamedTuple):
    name: str
    sound: str
    slipped: str
    line: int

    @property
    def kind(self) -> str:
        return "Python" if self.name.endswith(".py") else "YOLO" if "backbone:" in self.sound else "spec"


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

    A file is damaged if it was changed and yet a fresh check fails, or if it has lost a comment.
    """
    path = folder / slip.name
    path.write_text(slip.slipped, encoding="utf-8")
    errors = _errors(_run(path, "check", "--fix"))
    text = path.read_text(encoding="utf-8")
    if "internal-fault" in errors:
        return "damaged", text
    if text == slip.slipped:
        return "left" if errors - _REFUSALS else "refused" if errors else "harmless", text
    if text == slip.sound:
        return "undone", text
    is_sound = all(result["status"] == "ok" for result in _run(path, "check", "--fix"))
    is_whole = path.read_text(encoding="utf-8") == text and text.count("#") == slip.sound.count("#")
    return "mended otherwise" if is_sound and is_whole else "damaged", text


def measure(slips: Sequence[Slip], *, verbose: bool = False) -> Counter[str]:
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for slip in slips:
            result, text = outcome(slip, Path(folder))
            tally[result] += 1
            if result == "damaged" or (verbose and result in ("mended otherwise", "left")):
                was, typed = (each.splitlines()[slip.line].strip() for each in (slip.sound, slip.slipped))
                changes = ndiff(slip.slipped.splitlines(), text.splitlines())
                wrote = [line[1:].strip() for line in changes if line.startswith("+")]
                print(f"{result}: {slip.name}\n  was   {was}\n  typed {typed}\n  wrote {wrote[:2]}", flush=True)
    return tally


def shuffled(seed: int, files: Sequence[Path] = ()) -> list[Slip]:
    """In `files`, or else in the examples, ten generated YOLO files and the tests' PyTorch models."""
    rng = random.Random(seed)
    texts = {path.name: path.read_text(encoding="utf-8") for path in files or sorted(EXAMPLES.glob("*.yaml"))}
    texts |= {} if files else {f"detector{number}.yaml": detector(rng) for number in range(10)}
    texts |= {} if files else {path.name: path.read_text("utf-8") for path in sorted(PYTHON_MODELS.glob("*.py"))}
    every = [slip for name, text in texts.items() for slip in slips_in(name, text)]
    rng.shuffle(every)
    return every


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="slips in each kind of file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--kind", choices=("spec", "YOLO", "Python"), help="Python needs PyTorch, so it is not a default"
    )
    parser.add_argument("--verbose", action="store_true", help="show each slip that is not undone")
    args = parser.parse_args()
    every, damaged = shuffled(args.seed, args.files), 0
    kinds = sorted({slip.kind for slip in every}) if args.files else ["YOLO", "spec"]
    for kind in [args.kind] if args.kind else kinds:
        tally = measure([slip for slip in every if slip.kind == kind][: args.count], verbose=args.verbose)
        shares = (f"{tally[key]} {key}" for key in _OUTCOMES)
        print(f"{kind}: of {tally.total()} slips, {', '.join(shares)}", flush=True)
        damaged += tally["damaged"]
    return int(damaged > 0)


if __name__ == "__main__":
    raise SystemExit(main())
