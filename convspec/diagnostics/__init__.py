"""Findings and the places in a file that they point at. Rendering happens elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from convspec.diagnostics.source import Source

Severity = Literal["error", "warning", "info"]


class Span(NamedTuple):
    """A stretch of a file. Lines and columns count characters from 1; the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int
    file: str = ""
    """Empty for the file that is being checked. A Python model may be spread over several."""

    @property
    def start(self) -> Span:
        """The empty span before it."""
        return self._replace(end_line=self.line, end_column=self.column)

    @property
    def end(self) -> Span:
        """The empty span after it."""
        return self._replace(line=self.end_line, column=self.end_column)

    def to(self, last: Span) -> Span:
        """From its start to the end of `last`."""
        return self._replace(end_line=last.end_line, end_column=last.end_column)

    def holds(self, other: Span) -> bool:
        return self.file == other.file and self[:2] <= other[:2] and other[2:4] <= self[2:4]


def file_of(span: Span | None, checked: str) -> str:
    return (span and span.file) or checked


class Label(NamedTuple):
    span: Span
    text: str


class TextEdit(NamedTuple):
    """Replace `span` with `text`. An empty span inserts."""

    span: Span
    text: str


class Fix(NamedTuple):
    """A change that has been checked: in words, and as edits where the text of a file can say it."""

    message: str
    edits: tuple[TextEdit, ...] = ()


class Diagnostic(NamedTuple):
    rule: str
    message: str
    span: Span | None = None
    severity: Severity = "error"
    layer: str | None = None
    labels: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    help: tuple[str, ...] = ()
    counterexample: Mapping[str, int] | None = None
    causes: tuple[str, ...] = ()
    """Paths of the layers upstream that are to blame."""
    also_in: tuple[str, ...] = ()
    """Paths of the other uses of the same written layer that it holds for."""
    fixes: tuple[Fix, ...] = ()
    """Best first. Each one's message is also a line of `help`."""

    def with_help(self, advice: Iterable[Fix | str]) -> Diagnostic:
        """With checked fixes and plain hints, in the order in which to show them."""
        every = list(advice)
        lines = tuple(each if isinstance(each, str) else each.message for each in every)
        return self._replace(help=lines, fixes=tuple(each for each in every if isinstance(each, Fix)))


class ConvspecError(Exception):
    """The base of every exception that convspec raises on purpose."""


class UsageError(ConvspecError):
    """A request that makes no sense whatever the files hold."""


class NetworkError(ConvspecError):
    """A network, or the data given for it, is at fault."""

    source: Source | None = None
    """The text that the diagnostics point into, if reading it is what failed."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__("\n".join(map(_one_line, diagnostics)))
        self.diagnostics = diagnostics

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.diagnostics, vars(self)


def _one_line(diagnostic: Diagnostic) -> str:
    span = diagnostic.span
    place = f"line {span.line}, column {span.column}: " if span else ""
    return "; ".join([place + diagnostic.message, *diagnostic.help])


def fault(rule: str, message: str, span: Span | None = None, *help: str) -> NetworkError:
    return NetworkError(Diagnostic(rule, message, span, help=help))


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)
