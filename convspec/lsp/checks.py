"""Asks the command line's questions about one file, in processes that can be stopped."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from convspec import checking, limits, worker
from convspec.analysis.report import Report
from convspec.diagnostics import ConvspecError, Diagnostic, UsageError
from convspec.diagnostics.source import Source
from convspec.folders import is_installed
from convspec.project import python_models
from convspec.project.config import DEFAULT, config_for
from convspec.project.failures import failure
from convspec.project.files import ProjectFile, is_excluded, with_target
from convspec.project.job import Job
from convspec.readers.models.finding import PythonModel, models_of
from convspec.readers.python.comments import may_declare
from convspec.readers.python.source import read
from convspec.readers.python.target import CodeOptions, Target

_T = TypeVar("_T")
_WARM = ("convspec.lsp.checks", "convspec.lsp.warm")
_POLL = 0.01  # seconds between interrupts, since one that comes before a call has begun does nothing


class CheckRequest(NamedTuple):
    """One command to run on one file. It is pickled, and answered in a worker."""

    path: Path
    text: str | None
    """None for what is saved."""
    run_code: bool = False
    command: Literal["check", "sizes"] = "check"

    def reports(self) -> list[Report]:
        """A file that is excluded, or is no network, has none."""
        work, prepare = (checking.check, None) if self.command == "check" else (checking.sizes, checking.for_sizes)
        job = Job(work, lints=prepare is None, prepare=prepare, code=CodeOptions(run_code=self.run_code))
        try:
            config, misconfigured = config_for(self.path), []
        except UsageError as error:
            config, misconfigured = DEFAULT, [failure(str(self.path), error)]
        file = with_target(ProjectFile(self.path, config, may_be_other=True))
        if is_excluded(self.path, config) or (file.target and is_installed(self.path)):
            return []
        unsaved = {} if self.text is None else {self.path.resolve(): self.text}
        found = _of_python(job, file, unsaved, run_code=self.run_code) if file.target else job.reports(file, unsaved)
        found = [report for report in found if not report.skipped]
        return found and (misconfigured or found)


def _of_python(job: Job, file: ProjectFile, unsaved: dict[Path, str], *, run_code: bool) -> list[Report]:
    """Most Python has no model in it. So unless one is declared, what cannot be built is only remarked on."""
    source, models = _models(file.path, unsaved)
    if not run_code:
        declared = (model for model in models if not model.is_guess)
        return [Report(str(file.path), source=source, model=each.title, defined_at=each.span) for each in declared]
    if not any(model.is_guess for model in models):
        return job.reports(file, unsaved) if models or may_declare(file.path) else []
    return [
        each
        if each.network
        else each._replace(diagnostics=tuple(d._replace(severity="info") for d in each.diagnostics))
        for each in job.reports(file._replace(may_be_other=False), unsaved)
    ]


def _models(path: Path, unsaved: dict[Path, str]) -> tuple[Source | None, list[PythonModel]]:
    try:
        return (source := read(path, unsaved)), models_of(Target(str(path)), source)
    except ConvspecError:
        return None, []


class _Lane:
    """One piece of work at a time for a worker. Cancelling the wait for it stops the work."""

    def __init__(self, own: worker.Worker) -> None:
        self.worker = own
        self._lock = asyncio.Lock()

    async def run(self, work: Callable[[], _T]) -> _T:
        async with self._lock:
            future = asyncio.get_running_loop().run_in_executor(None, work)
            try:
                return await asyncio.shield(future)
            finally:
                while not future.done():
                    self.worker.interrupt()
                    with suppress(asyncio.CancelledError):
                        await asyncio.wait([future], timeout=_POLL)


class Checks:
    """Text and code have a worker each, so that a model that hangs holds up no spec."""

    def __init__(self) -> None:
        self._text, self._code = _Lane(worker.Worker()), _Lane(worker.shared())

    async def ask(self, request: CheckRequest) -> list[Report]:
        lane, preload = (self._code, (*worker.TORCH, *_WARM)) if request.run_code else (self._text, _WARM)

        def answer() -> list[Report]:
            try:
                if request.run_code and request.path.suffix == ".py":  # the job takes each model to the worker
                    return request.reports()
                return lane.worker.call(request.reports, preload=preload, seconds=limits.DATA_FILE_SECONDS)
            except worker.Died as error:
                return [Report(str(request.path), (Diagnostic("unreadable", f"the check {error}"),))]
            except Exception as error:
                return [failure(str(request.path), error)]

        return await lane.run(answer)

    async def warm_up(self, path: Path) -> None:
        """Import the framework of a file's models ahead of the first save. None of the user's code runs."""

        def load() -> None:
            source, models = _models(path, {})
            if frameworks := {model.target.framework(source) for model in models}:
                with suppress(ConvspecError):  # the first save meets the same error, and reports it
                    self._code.worker.call(int, preload=python_models.preload(frameworks))

        await self._code.run(load)

    def close(self) -> None:
        self._text.worker.close()
        self._code.worker.close()
