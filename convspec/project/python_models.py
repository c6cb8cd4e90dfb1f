"""A job's work on the models of a Python file, each in a process of its own."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from convspec import worker
from convspec.analysis.report import Report
from convspec.diagnostics import ConvspecError, Diagnostic, Label, UsageError
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import quoted
from convspec.folders import is_installed
from convspec.project.failures import failure
from convspec.project.files import ProjectFile
from convspec.readers.models.finding import PythonModel, models_of
from convspec.readers.python import source as python
from convspec.readers.python.target import CodeOptions

if TYPE_CHECKING:
    from convspec.graph.network import Network

# Imported once, so that no model pays for them.
_PRELOAD = (
    *("convspec.checking", "convspec.project.job", "convspec.readers.models.building", "convspec.rules.running"),
    *("convspec.dims.solver", "sympy.tensor.tensor"),  # SymPy imports that for its first sum
)
_IN_FULL = "to have it checked in full, name or declare the model's class or factory, with plain values as arguments"


class PendingFile(NamedTuple):
    """One file's models, while the worker checks them."""

    file: ProjectFile
    source: Source | None
    models: Sequence[PythonModel]
    calls: Sequence[worker.PendingCall[Report]] = ()
    failed: Report | None = None
    """Why no model could be found."""

    def reports(self, *, echo: bool) -> list[Report]:
        """`echo` passes on what the user's code prints, to standard error."""
        path = str(self.file.path)
        if self.failed is not None:
            return [self.failed]
        reports = []
        for model, call in zip(self.models, self.calls, strict=True):
            try:
                report = call.result()
            except worker.Died as error:
                report = Report(path, (died(error, call.printed),))
            except UsageError:
                raise
            except Exception as error:
                report = failure(path, error)
            if echo:
                sys.stderr.write(call.printed)
            found = tuple(each._replace(span=each.span or model.span) for each in report.diagnostics)
            report = report._replace(model=report.model or model.title, defined_at=model.span)
            reports.append(report._replace(path=path, diagnostics=found, source=self.source))
        kept = [each for each in reports if not each.skipped]
        if (
            self.models
            and self.models[0].is_guess
            and all(not each.network and each.status != "error" for each in kept)
        ):
            reasons = [
                Diagnostic("unreadable", text, self.models[reports.index(each)].span)
                for each in kept
                for text in each.unchecked
            ]
            none = Diagnostic("unreadable", f"found no model in {path}; name what builds one, as in {path}:Net")
            warnings = (found for each in kept for found in each.diagnostics)
            return [Report(path, (*warnings, *(reasons or [none])), source=self.source)]
        return kept or [Report(path, skipped=True)]


def start(
    files: Iterable[ProjectFile],
    apply: Callable[[Network], Report],
    options: CodeOptions,
    unsaved: Mapping[Path, str] = {},
) -> list[PendingFile]:
    """All at once, so that every core has work."""
    planned = [_planned(file, options, unsaved) for file in files]
    functions = [
        partial(_report, apply, model, each.source, options, unsaved) for each in planned for model in each.models
    ]
    frameworks = {model.target.framework(each.source) for each in planned for model in each.models}
    calls = worker.shared().start(functions, preload=preload(frameworks), patient=options.whole)
    return [each._replace(calls=[calls.popleft() for _ in each.models]) for each in planned]


def preload(frameworks: Container[str]) -> Sequence[str]:
    return (*worker.TORCH * ("torch" in frameworks), *_PRELOAD)


def _planned(file: ProjectFile, options: CodeOptions, unsaved: Mapping[Path, str]) -> PendingFile:
    assert file.target is not None
    try:
        source = python.read(file.path, unsaved) if file.target.is_file else None
        models = models_of(file.target, source, only_declared=file.may_be_other)
        if options.only_one and len(names := [*dict.fromkeys(model.target.name for model in models)]) > 1:
            raise UsageError(f"{file.path} has the models {quoted(names)}; name one, as in {file.path}:{names[0]}")
        return PendingFile(file, source, models[:1] if options.only_one else models)
    except Exception as error:
        return PendingFile(file, None, (), failed=failure(str(file.path), error))


def _report(
    apply: Callable[[Network], Report],
    model: PythonModel,
    source: Source | None,
    options: CodeOptions,
    unsaved: Mapping[Path, str],
) -> Report:
    """In the worker."""
    from convspec.readers.models import building
    from convspec.readers.python import raised, skipped
    from convspec.readers.python.importing import Importer

    path, importer = model.target.place, Importer(unsaved, whole=options.whole)
    execution, name = importer.execution, model.target.name.partition(".")[0]
    with ExitStack() as stack:
        built = None
        try:
            with raised.on_demand(execution):
                built = building.built(model, source, options, importer, stack)
                report = apply(built.network)._replace(model=built.title, assumed=built.assumed)
                skipped.review(importer.scripts, execution, name)
        except Exception as error:
            if built and isinstance(error, UsageError):  # of the command, not of this model
                raise
            if model.is_guess and isinstance(error, building.NotAModel):
                return Report(path, skipped=True)
            if model.is_guess and isinstance(error, building.Incomplete | raised.NotRun):
                return Report(path, unchecked=(getattr(error, "clause", str(error)),))
            report = failure(path, error)
            if isinstance(error, raised.NotRun) or report.diagnostics[0].rule != python.RULE:
                return report
            skipped.review(importer.scripts, execution, name, error)
        return _qualified(report, (*report.assumed, *execution.assumed), execution.doubts).picklable()


def _qualified(report: Report, assumed: tuple[str, ...], doubts: tuple[str, ...]) -> Report:
    """Each error says what it rests on. Under a doubt it is a warning, as the script may never build that model."""
    notes = (*(f"convspec assumed {each}" for each in assumed), *doubts)
    found = []
    for each in report.diagnostics:
        if each.severity == "error":
            each = each._replace(notes=(*each.notes, *notes))
            if doubts:
                each = each._replace(severity="warning", help=(*each.help, _IN_FULL))
        found.append(each)
    claims = tuple(each._replace(verdict="undecided") if doubts else each for each in report.claims)
    return report._replace(
        diagnostics=tuple(found), claims=claims, assumed=assumed, unchecked=report.unchecked + doubts
    )


def died(error: worker.Died, printed: str) -> Diagnostic:
    """At the line of the user's that was running, where that is known."""
    spans = []
    for file, line in dict.fromkeys(place for place in error.stack if not is_installed(place[0])):
        with suppress(ConvspecError):
            spans.append(python.line_span(python.read(file), line))
    last = printed.strip().splitlines()[-1:]
    labels = tuple(Label(span, "reached from here") for span in spans[1:3])
    notes = tuple(f"the last that it printed: {text.strip()}" for text in last)
    return Diagnostic(python.RULE, f"the model's code {error}", spans[0] if spans else None, labels=labels, notes=notes)
