"""`pytest --convspec` collects network files and declared Python models as tests.

pytest imports this module in every run, so the rest of convspec is imported only once the option is seen.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from convspec.analysis.report import Report
    from convspec.project.files import ProjectFile


class NetworkWarning(UserWarning):
    """A finding that does not fail the test."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("convspec").addoption(
        "--convspec", action="store_true", help="check networks and declared models, as tests"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("convspec"):
        config.addinivalue_line("markers", "convspec: a network file, checked by convspec")
        config.pluginmanager.register(_Collection(), "convspec-collection")


class _Collection:
    def __init__(self) -> None:
        from convspec.checking import check
        from convspec.project.config import Configs
        from convspec.project.job import Job
        from convspec.readers.python.target import CodeOptions

        self._configs = Configs()
        self.job = Job(check, lints=True, code=CodeOptions(run_code=True))
        self._has_started = False

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
        from convspec.diagnostics import UsageError
        from convspec.project.files import SUFFIXES, ProjectFile, is_excluded, with_target
        from convspec.readers.python.comments import may_declare

        others = yield
        if not (may_declare(file_path) if file_path.suffix == ".py" else file_path.name.lower().endswith(SUFFIXES)):
            return others
        try:
            project = self._configs.of_file(file_path)
        except UsageError as error:
            raise parent.CollectError(f"convspec: {error}") from None
        if is_excluded(file_path, project) and not parent.session.isinitpath(file_path):
            return others
        if not any(map(file_path.match, parent.config.getini("python_files"))):
            # pytest imports any file that it is given by name, which would run a training script.
            others = [each for each in others if type(each) is not pytest.Module]
        file = with_target(ProjectFile(file_path, project, may_be_other=True))
        return [*others, NetworkFile.from_parent(parent, path=file_path, file=file, collection=self)]

    def reports(self, file: ProjectFile, session: pytest.Session) -> list[Report]:
        """The first test sets every model going, unless xdist is sharing the tests out."""
        if not self._has_started and not hasattr(session.config, "workerinput"):
            self._has_started = True
            files = dict.fromkeys(each.parent for each in session.items)
            self.job.start([each.file for each in files if isinstance(each, NetworkFile)])
        return self.job.reports(file)


class NetworkFile(pytest.File):
    def __init__(self, *, file: ProjectFile, collection: _Collection, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.file = file
        self._collection = collection

    def collect(self) -> Iterator[NetworkCheck]:
        """A test for a file of data, or for each model that a Python file declares. Nothing is run yet."""
        from convspec.diagnostics import ConvspecError
        from convspec.readers.models.finding import models_of
        from convspec.readers.python import source

        if self.file.target is None:
            if not self._collection.job.skips(self.file):
                yield NetworkCheck.from_parent(self, name="convspec", file=self)
            return
        try:
            found = models_of(self.file.target, source.read(self.path), only_declared=True)
        except ConvspecError:  # the test says what is wrong
            yield NetworkCheck.from_parent(self, name="convspec", file=self)
        else:
            for index, model in enumerate(found):
                yield NetworkCheck.from_parent(self, name=model.title or "convspec", file=self, index=index)

    def reports(self, index: int | None) -> list[Report]:
        """Of one model, or of the whole file, which is not kept."""
        if index is None:
            return self._collection.reports(self.file, self.session)
        return self._of_models[index : index + 1] or self._of_models

    @cached_property
    def _of_models(self) -> list[Report]:
        return self.reports(None)


class NetworkCheck(pytest.Item):
    def __init__(self, *, file: NetworkFile, index: int | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.add_marker("convspec")
        self._file, self._index = file, index

    def runtest(self) -> None:
        from convspec.render.findings import diagnostic_text, distinct
        from convspec.render.outcomes import partly_checked
        from convspec.render.terminal import Style

        reports = self._file.reports(self._index)
        path, source = os.path.relpath(self.path, self.config.rootpath), reports[0].source
        findings = [diagnostic_text(found, path, source, Style()) for found in distinct(reports, show_info=False)]
        partial = partly_checked(reports)
        if any(report.fails(strict=self._file.file.config.strict) for report in reports):
            pytest.fail("\n\n".join(findings + partial), pytrace=False)
        for text in findings:
            warnings.warn_explicit(text, NetworkWarning, str(self.path), 0)
        if partial:
            pytest.skip(partial[0])

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"convspec: {self.path.name}{'' if self._index is None else f':{self.name}'}"
