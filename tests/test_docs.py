"""Every command that the README and the manual show prints what they say it prints."""

import re
import shlex
import shutil

import pytest

import convspec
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


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy, since some commands write files."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("steps", list(shown_commands()))
def test_a_shown_command_prints_what_is_shown(steps, checkout):
    run_as_shown(steps)


def run_as_shown(steps):
    for command, shown in steps:
        program, *words = shlex.split(command)
        assert program == "convspec"
        printed = "".join(f"{line}\n" for line in lines_of(run(*words)[1]))
        pattern = "".join(r"(?:.*\n)*" if line.strip() == "..." else re.escape(line) + "\n" for line in lines_of(shown))
        assert re.fullmatch(pattern, printed), f"$ {command}\n{printed}"


def test_the_python_page_runs(checkout):
    names = {}
    for block in fenced(ROOT / "docs/python.md", "python"):
        exec(block, names)
    assert isinstance(names["report"], convspec.Report)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
