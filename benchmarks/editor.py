"""Times the language server from an edit or a save to its diagnostics, taking turns with the command line."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from run import FRESH, ROOT, measure, row, table

from tests.support.editor import Editor

CASES = [  # the work, the file, and two texts that an edit swaps
    ("an edit to ResNet-50's spec", "examples/resnet50.yaml", "filters: 64", "filters: 32"),
    ("saving a small U-Net in Python", "examples/pytorch/unet.py", "width=16", "width=8"),
]


def busy(pid):
    """Seconds of processor time of a process and all below it, living or ended. It reads Linux's /proc."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    children = (
        each for task in Path(f"/proc/{pid}/task").iterdir() for each in (task / "children").read_text().split()
    )
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(busy, children))


def answer(editor, name, text):
    before, start = busy(editor.process.pid), time.perf_counter()
    editor.type(name, text)
    if name.endswith(".py"):
        editor.save(name)
    found = editor.diagnostics(name)
    cost = time.perf_counter() - start, busy(editor.process.pid) - before
    assert editor.hints(name) and not [each for each in found if each["severity"] == 1]
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the first round compiles, as an install would
    table("work", "answered in", "`convspec check --no-cache`", "ratio")
    with tempfile.TemporaryDirectory() as folder, Editor(folder, "--run-code") as editor:
        for work, file, *words in CASES:
            name, text, costs = Path(file).name, (ROOT / file).read_text(), []
            editor.open(name, text)
            for index in range(rounds + 1):
                ours = answer(editor, name, text.replace(words[0], words[index % 2]))
                command = measure([sys.executable, "-m", "convspec", "check", FRESH, Path(folder, name)])
                costs.append((*ours, command.seconds, command.busy))
            a, b, c, d = map(statistics.median, zip(*costs[1:], strict=True))
            row(work, f"{a:.2f} s ({b:.2f} s)", f"{c:.2f} s ({d:.2f} s)", f"{a / c:.2f} ({b / d:.2f})")


if __name__ == "__main__":
    main()
