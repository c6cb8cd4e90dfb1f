import os
import re
import sys

import pytest

os.environ["CONVSPEC_NO_CACHE"] = "1"  # the tests of the cache have folders of their own

_MARKS = ("editors", "frameworks", "models")
_NEEDS_A_FRAMEWORK = re.compile(rf"^pytestmark = pytest\.mark\.({'|'.join(_MARKS)})$", re.MULTILINE)


def pytest_ignore_collect(collection_path, config):
    """A module with one of these marks needs more installed, so it is read only under `-m` of its mark."""
    if not collection_path.match("test_*.py"):
        return None
    mark = _NEEDS_A_FRAMEWORK.search(collection_path.read_text("utf-8"))
    return True if mark and mark[1] not in config.option.markexpr else None


def pytest_collection_modifyitems(config, items):
    """The same for a single test."""
    absent = [mark for mark in _MARKS if mark not in config.option.markexpr]
    items[:] = [item for item in items if not any(map(item.get_closest_marker, absent))]


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Loading a model adds the folders around it to `sys.path`, where they would hide a later test's packages."""
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Runs a command in `project`, with a cache of its own. Gives the status, the text, and the files worked on."""
    from convspec.project.job import Job
    from tests.support.commands import run

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("CONVSPEC_NO_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda *_, **__: str(tmp_path / "cache"))
    worked, reports = [], Job.reports
    monkeypatch.setattr(Job, "reports", lambda *args: worked.append(args) or reports(*args))

    def command(*words):
        worked.clear()
        return *run(*words), len(worked)

    command.folder = tmp_path / "cache"
    return command
