"""The manual's pages, and the commands that they show."""

import re
import shlex

import pytest

from tests.support import ROOT
from tests.support.commands import run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def fenced(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def shown_commands(*, with_frameworks=False):
    for page in PAGES:
        for block in fenced(page, "console"):
            steps = [step.partition("\n")[::2] for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
            if any(re.search(r"\.py\b|--run-code", command) for command, _ in steps) == with_frameworks:
                yield pytest.param(steps, id=f"{page.name}: {steps[0][0]}")


def lines_of(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def run_as_shown(steps):
    for command, shown in steps:
        program, *words = shlex.split(command)
        assert program == "convspec"
        printed = "".join(f"{line}\n" for line in lines_of(run(*words)[1]))
        pattern = "".join(r"(?:.*\n)*" if line.strip() == "..." else re.escape(line) + "\n" for line in lines_of(shown))
        assert re.fullmatch(pattern, printed), f"$ {command}\n{printed}"
