"""Every command that the README and the manual show prints what they say it prints."""

import re
import shutil

import pytest

import convspec
from tests.support import ROOT
from tests.support.manual import PAGES, fenced, run_as_shown, shown_commands


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy, since some commands write files."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("steps", list(shown_commands()))
def test_a_shown_command_prints_what_is_shown(steps, checkout):
    run_as_shown(steps)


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
