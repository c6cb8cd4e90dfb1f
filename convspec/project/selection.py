"""Takes out of a report the findings that the configuration or a comment silences.

Errors are never taken out, and neither is what makes a result partial, so a report's status cannot change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from convspec.analysis.report import Report, in_order
from convspec.diagnostics import ConvspecError, Diagnostic, Span
from convspec.diagnostics.source import Source
from convspec.graph import Block, Node, Origin
from convspec.project.config import Config
from convspec.project.suppressions import Suppression, suppressions_in
from convspec.readers.python import source as python

_Extent = tuple[str, range] | None


def selected(reports: Sequence[Report], config: Config, *, complete: bool = False) -> list[Report]:
    """The reports of one file, less what is silenced.

    `complete` says that they hold every rule's findings on every network of the file. Only then can a
    suppression be called unused.
    """
    source = next((report.source for report in reports if report.network), None)
    suppressions, problems = suppressions_in(source) if source else ([], [])
    index = _Index([*suppressions, *_in_other_files(reports, source)])
    kept = [list(index.unsuppressed(report)) for report in reports]
    # A size set by hand, or a layer that was never reached, may be all that keeps a rule quiet.
    if complete and all(report.ok and report.network and not report.network.settings for report in reports):
        problems += [_unused(each) for each in suppressions if each not in index.used and index.reaches(each)]
    return [
        report._replace(diagnostics=_enabled(found + problems, config))
        for report, found in zip(reports, kept, strict=True)
    ]


def _in_other_files(reports: Sequence[Report], checked: Source | None) -> Iterator[Suppression]:
    """A model in Python may have its layers in several files. A comment there speaks for that file alone."""
    spans = (
        span
        for report in reports
        for found in report.diagnostics
        if found.severity != "error"
        for span in _places(found, None)
    )
    for file in {span.file for span in spans if span.file.endswith(".py")} - {checked and python.shown(checked.path)}:
        with suppress(ConvspecError):
            for each in suppressions_in(source := python.read(file))[0]:
                yield each._replace(lines=each.lines or range(1, len(source.lines) + 1))


def _places(found: Diagnostic | None, origin: Origin | None) -> list[Span]:
    """A comment may be where the finding points, on its layer, or on the use of a block around that."""
    spans = [found and found.span, *((origin.span, *origin.used_at, *origin.declared_at) if origin else ())]
    labels = [label.span for label in found.labels if label.span.file] if found and not origin else []
    return [span for span in (*spans, *labels) if span]


def _enabled(diagnostics: list[Diagnostic], config: Config) -> tuple[Diagnostic, ...]:
    return in_order([found for found in diagnostics if found.severity == "error" or config.enables(found.rule)])


def _unused(suppression: Suppression) -> Diagnostic:
    where = "in this file" if suppression.lines is None else "here"
    message = f"`{suppression.rule}` is suppressed, but finds nothing {where}"
    return Diagnostic("unused-suppression", message, suppression.span, "warning", help=("remove it from the comment",))


class _Index:
    """Finds the suppressions that cover a finding, and remembers which of them have been `used`."""

    def __init__(self, suppressions: Sequence[Suppression]) -> None:
        self.used: set[Suppression] = set()
        self._reached: set[tuple[str, int]] = set()
        """The lines of Python that have a layer."""
        self._by_extent: dict[str, dict[_Extent, list[Suppression]]] = {}
        """By rule, and then by the lines that they speak for."""
        for each in suppressions:
            extent = None if each.lines is None else (each.span.file, each.lines)
            self._by_extent.setdefault(each.rule, {}).setdefault(extent, []).append(each)
        self._extents: dict[tuple[str, str, int], list[_Extent]] = {}
        """By rule, file and line, the extents that hold the line."""
        for rule, extents in self._by_extent.items():
            for file, lines in filter(None, extents):
                for line in lines:
                    self._extents.setdefault((rule, file, line), []).append((file, lines))

    def reaches(self, each: Suppression) -> bool:
        """False for Python that these models do not use, since another file's may."""
        return not (each.span.file and each.lines) or any(
            (each.span.file, n) in self._reached for n in each.lines or ()
        )

    def unsuppressed(self, report: Report) -> Iterator[Diagnostic]:
        origins = dict(_origins(report.graph.layers)) if self._by_extent and report.graph else {}
        self._reached |= {(span.file, span.line) for origin in origins.values() for span in _places(None, origin)}
        for found in report.diagnostics:
            uses = {path: self._matches(found, origins.get(path)) for path in (found.layer or "", *found.also_in)}
            self.used.update(*uses.values())
            left = [path for path, matches in uses.items() if not matches]
            if found.severity == "error" or len(left) == len(uses):
                yield found
            elif left:
                note = f"it is suppressed in only some uses of this layer, and not in `{left[0]}`"
                yield found._replace(notes=(*found.notes, note))

    def _matches(self, found: Diagnostic, origin: Origin | None) -> list[Suppression]:
        keys = ((found.rule, span.file, span.line) for span in _places(found, origin))
        extents = [extent for key in keys for extent in self._extents.get(key, ())]
        return [each for extent in (None, *extents) for each in self._by_extent.get(found.rule, {}).get(extent, ())]


def _origins(layers: Sequence[Node | Block]) -> Iterator[tuple[str, Origin]]:
    for layer in layers:
        yield layer.path, layer.origin
        if isinstance(layer, Block):
            yield from _origins(layer.children)
