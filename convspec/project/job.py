"""One command's work on one file after another. Whatever goes wrong with a file ends up in its report."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec import limits, readers, worker
from convspec.analysis.report import Report
from convspec.diagnostics import NetworkError, UsageError
from convspec.diagnostics.source import Source
from convspec.project.failures import failure
from convspec.project.files import ProjectFile
from convspec.project.selection import selected
from convspec.project.settings import NO_SCALES, applied, require_known
from convspec.readers import detect
from convspec.readers.python.target import NO_OPTIONS, CodeOptions

if TYPE_CHECKING:
    from convspec.graph.network import Network, Settings
    from convspec.project.python_models import PendingFile


class Job:
    """`lints` says that `work` applies every rule. `prepare` changes each network before the settings apply to it.

    A hook has the same options whatever a commit touches, so `for_hook` lets them name what no file has.
    For the user's code, `work` and `prepare` are pickled and run in the worker, and reports come back `picklable`.
    """

    def __init__(
        self,
        work: Callable[[Network], Report],
        settings: Settings | None = None,
        scale: str | None = None,
        *,
        lints: bool = False,
        for_hook: bool = False,
        prepare: Callable[[Network], Network] | None = None,
        code: CodeOptions = NO_OPTIONS,
    ) -> None:
        self._work = work
        self._settings = settings or {}
        self._scale = scale
        self._for_hook = for_hook
        self._complete = lints and scale is None
        self._prepare = prepare
        self._code = code
        self._read_ahead: dict[Path, list[Network] | Report] = {}
        self._started: dict[str, PendingFile] = {}
        self.python_files: Sequence[ProjectFile] = ()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_read_ahead": {}, "_started": {}, "python_files": ()}

    def start(self, files: Sequence[ProjectFile]) -> None:
        """Set the Python models among `files` going side by side, ahead of `reports`."""
        if own := [file for file in files if file.target]:
            from convspec.project import python_models

            self.python_files = own
            self._started |= {str(each.file.target): each for each in python_models.start(own, self._apply, self._code)}

    def reports(self, file: ProjectFile, unsaved: Mapping[Path, str] = {}) -> list[Report]:
        """One for each network in the file, less what is silenced.

        `unsaved` has texts to read in place of what files hold, by their resolved paths.
        """
        if file.target:
            from convspec.project import python_models

            started = self._started.pop(str(file.target), None)
            if started is None or unsaved:
                (started,) = python_models.start([file], self._apply, self._code, unsaved)
            # One model may be all that a comment is there for.
            complete = self._complete and not (file.target.name or self._code.inputs)
            return selected(started.reports(echo=self._code.whole), file.config, complete=complete)
        try:
            reports = self._of_data(file, unsaved)
        except worker.Needed as needed:
            reports = self._in_worker(file, unsaved, (*worker.TORCH, *needed.args))
        return selected(reports, file.config, complete=self._complete)

    def skips(self, file: ProjectFile) -> bool:
        try:
            read = self._read(file)
        except worker.Needed:
            return False
        return isinstance(read, Report) and read.skipped

    def check_options(self, files: Sequence[ProjectFile], done: Sequence[Report] = ()) -> None:
        """A name or a scale that no network has is a slip, unless a file that might have it cannot be read.

        `done` are the reports on the command's other files.
        """
        if self._for_hook or any(report.network is None and not report.skipped for report in done):
            return
        known = {name for report in done if report.network for name in report.network.settable()}
        scaled = self._scale is None
        for file in files:
            if scaled and self._settings.keys() <= known:
                return
            if file.target:
                for report in self._started[str(file.target)].reports(echo=False) if self._settings else ():
                    if report.network is None and not report.skipped:
                        return
                    known.update(report.network.settable() if report.network else ())
                continue
            try:
                read = self._read(file)
            except worker.Needed:
                return
            if not self._read_ahead or not file.path.is_file():  # the first, for speed; a pipe, of necessity
                self._read_ahead[file.path] = read
            if isinstance(read, Report):
                if read.skipped:
                    continue
                return
            try:
                known.update(*(self._prepared(network).settable() for network in read))
            except Exception:  # the same will happen when the file is worked on, and be reported then
                return
            scaled = scaled or any(network.is_chosen for network in read)
        require_known(self._settings, known)
        if not scaled:
            raise UsageError(NO_SCALES)

    def _of_data(self, file: ProjectFile, unsaved: Mapping[Path, str]) -> list[Report]:
        ahead = self._read_ahead.pop(file.path, None)
        read = self._read(file, unsaved) if ahead is None or (unsaved and file.path.is_file()) else ahead
        reports = [read] if isinstance(read, Report) else [self._apply(network) for network in read]
        return [report.picklable() for report in reports] if worker.is_inside else reports

    def _in_worker(self, file: ProjectFile, unsaved: Mapping[Path, str], preload: Sequence[str]) -> list[Report]:
        """For a data file whose reader has been asked to run the code that it refers to."""
        from convspec.project.python_models import died

        work = partial(self._of_data, file, unsaved)
        (call,) = worker.shared().start([work], preload=preload, seconds=limits.DATA_FILE_SECONDS)
        try:
            return call.result()
        except worker.Died as error:
            return [Report(str(file.path), (died(error, call.printed),))]

    def _read(self, file: ProjectFile, unsaved: Mapping[Path, str] = {}) -> list[Network] | Report:
        """The file's networks, or the report on why there are none."""
        path = str(file.path)
        table = {**file.config.table, "run-code": self._code.run_code}  # no settings file may have this key
        try:
            if unsaved and (text := unsaved.get(Path(os.path.realpath(path)))) is not None:
                return readers.read_text(Source(text, path), self._scale, table)
            return readers.read(file.path, self._scale, table)
        except detect.NotANetwork as other:
            if file.may_be_other:
                return Report(path, skipped=True)
            return Report(path, other.explained().diagnostics, source=other.source)
        except (detect.Unchecked, detect.MissingPackage) as error:
            return Report(path, unchecked=(str(error),)) if file.may_be_other else failure(path, error)
        except Exception as error:
            return failure(path, error)

    def _prepared(self, network: Network) -> Network:
        return self._prepare(network) if self._prepare else network

    def _apply(self, network: Network) -> Report:
        try:
            network = self._prepared(network)
            own = {name: value for name, value in self._settings.items() if name in network.settable()}
            return self._work(applied(network, own, skip_unknown=self._for_hook))
        except UsageError:
            raise
        except NetworkError as error:
            return Report(network.path, error.diagnostics, source=network.source)
        except Exception as error:
            return failure(network.path, error)
