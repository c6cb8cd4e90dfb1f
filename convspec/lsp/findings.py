"""Findings as the editor's diagnostics, and their fixes as its quick fixes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from lsprotocol import types

from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic, Fix, Label, Span
from convspec.folders import is_installed
from convspec.lsp.text import EditorFile
from convspec.render.findings import distinct, message_lines
from convspec.render.outcomes import partly_checked
from convspec.render.terminal import harmless

Files: TypeAlias = Callable[[str], EditorFile]
"""By the name in a span, which is empty for the file that was checked."""

_START = Span(1, 1, 1, 2)
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "info": types.DiagnosticSeverity.Hint,
}


def diagnostics(reports: Sequence[Report], files: Files) -> Iterator[tuple[EditorFile, types.Diagnostic]]:
    """Each with the file that it marks."""
    for _, file, shown in _marks(reports, files):
        yield file, shown
    partial = defaultdict(list)
    for report in (each for each in reports if each.status == "partial"):
        partial[_head_of(report)].append(report)
    for span, group in partial.items():
        (sentence,), is_unrun = partly_checked(group), group[0].is_unread and group[0].defined_at
        severity = _SEVERITIES["info"] if is_unrun else types.DiagnosticSeverity.Information
        yield files(""), types.Diagnostic(files("").text.range(span), sentence, severity, source="convspec")


def _head_of(report: Report) -> Span:
    """Where to speak of a network as a whole."""
    inputs = report.graph.input_spans.values() if report.graph else ()
    return report.defined_at or next((span for span in inputs if span and not span.file), _START)


def quick_fixes(reports: Sequence[Report], files: Files, path: Path, at: types.Range) -> Iterator[types.CodeAction]:
    """Those of the findings that are marked or labelled on these lines, best first."""

    def is_here(span: Span) -> bool:
        place = (file := files(span.file)).text.range(span)
        return file.path == path and place.start.line <= at.end.line and at.start.line <= place.end.line

    offered = set()
    for found, _, shown in _marks(reports, files):
        if any(map(is_here, (found.span or _START, *(label.span for label in found.labels)))):
            for fix in found.fixes:
                if fix not in offered and (edit := _edit(fix, files)):
                    offered.add(fix)
                    title, is_best = harmless(fix.message), fix is found.fixes[0]
                    yield types.CodeAction(title, types.CodeActionKind.QuickFix, [shown], is_best, edit=edit)


def _marks(reports: Sequence[Report], files: Files) -> Iterator[tuple[Diagnostic, EditorFile, types.Diagnostic]]:
    own = files("")
    for found in distinct(reports, show_info=True) if reports else ():
        places = [found]
        if found.span and (other := files(found.span.file)).path != own.path:
            # The checked file must not look clean, and a library's file is not the user's to mend.
            here = (span for span, _ in found.labels if files(span.file).path == own.path)
            labels = (Label(found.span, "it is found here"), *found.labels)
            echo = found._replace(span=next(here, None) or _head_of(reports[0]), labels=labels)
            places = [echo] if is_installed(other.path) else [found, echo] if found.severity == "error" else [found]
        for each in places:
            yield each, files((each.span or _START).file), _diagnostic(each, files)


def _diagnostic(found: Diagnostic, files: Files) -> types.Diagnostic:
    span = found.span or _START
    related = [
        types.DiagnosticRelatedInformation(files(label.span.file).location(label.span), harmless(label.text))
        for label in dict.fromkeys(found.labels)
        if label.text and label.span != span
    ]
    message = "\n".join(message_lines(found._replace(labels=()), ""))
    place, severity = files(span.file).text.range(span), _SEVERITIES[found.severity]
    return types.Diagnostic(place, message, severity, found.rule, source="convspec", related_information=related)


def _edit(fix: Fix, files: Files) -> types.WorkspaceEdit | None:
    """A fix has been tried on the text that was checked, and holds for no other."""
    changes: dict[str, list[types.TextEdit]] = {}
    for span, new in fix.edits:
        file = files(span.file)
        if not (file.text.is_unchanged and files("").text.is_unchanged) or (span.file and is_installed(file.path)):
            return None
        changes.setdefault(file.uri, []).append(types.TextEdit(file.text.range(span), new))
    return types.WorkspaceEdit(changes) if changes else None
