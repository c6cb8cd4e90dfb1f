"""`pytest --convspec` collects network files as tests.

pytest imports this module in every run, so the rest of convspec is imported only once the option is seen.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from convspec.project.files import Found
    from convspec.project.job import Job


class NetworkWarning(UserWarning):
    """A finding that does not fail the test."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("convspec").addoption("--convspec", action="store_true", help="check network files, as tests")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("convspec"):
        config.addinivalue_line("markers", "convspec: a network file, checked by convspec")
        config.pluginmanager.register(_Collection(), "convspec-collection")


class _Collection:
    def __init__(self) -> None:
        from convspec.project.config import Configs

        self._configs = Configs()

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> NetworkFile | None:
        from convspec.diagnostics import UsageError
        from convspec.project.files import SUFFIXES, Found, is_excluded

        if not file_path.name.lower().endswith(SUFFIXES):
            return None
        try:
            project = self._configs.of_file(file_path)
        except UsageError as error:
            raise parent.CollectError(f"convspec: {error}") from None
        if is_excluded(file_path, project) and not parent.session.isinitpath(file_path):
            return None
        file = Found(file_path, project, may_be_other=True)
        return NetworkFile.from_parent(parent, path=file_path, file=file)


class NetworkFile(pytest.File):
    def __init__(self, *, file: Found, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.file = file

    def collect(self) -> Iterator[NetworkCheck]:
        if not _job().skips(self.file):
            yield NetworkCheck.from_parent(self, name="convspec", file=self.file)


class NetworkCheck(pytest.Item):
    def __init__(self, *, file: Found, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.add_marker("convspec")
        self.file = file

    def runtest(self) -> None:
        from convspec.project.selection import fails
        from convspec.render.findings import diagnostic_text, distinct
        from convspec.render.outcomes import partly_checked
        from convspec.render.terminal import Style

        reports = _job().reports(self.file)
        path, source = os.path.relpath(self.path, self.config.rootpath), reports[0].source
        findings = [diagnostic_text(found, path, source, Style()) for found in distinct(reports, show_info=False)]
        partial = partly_checked(reports)
        if any(fails(report, strict=self.file.config.strict) for report in reports):
            pytest.fail("\n\n".join(findings + partial), pytrace=False)
        for text in findings:
            warnings.warn_explicit(text, NetworkWarning, str(self.path), 0)
        if partial:
            pytest.skip(partial[0])

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"convspec: {self.path.name}"


def _job() -> Job:
    from convspec.checking import check
    from convspec.project.job import Job

    return Job(check, lints=True)
