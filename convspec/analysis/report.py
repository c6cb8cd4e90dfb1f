"""What a command found out about one network."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from convspec.diagnostics import Diagnostic, Span, file_of, has_errors

if TYPE_CHECKING:
    from convspec.analysis.picklable import PicklableNetwork
    from convspec.analysis.sizes import ValidSizes
    from convspec.diagnostics.source import Source
    from convspec.dims.intset import IntSet
    from convspec.graph import Graph
    from convspec.graph.network import Network

Status = Literal["ok", "error", "partial", "skipped"]


class Claim(NamedTuple):
    """That the network works whenever the free size called `size` is one of `members`."""

    size: str
    members: IntSet
    verdict: Literal["proved", "refuted", "undecided"]


class Report(NamedTuple):
    path: str
    diagnostics: tuple[Diagnostic, ...] = ()
    network: Network | PicklableNetwork | None = None
    """None if the file could not be read as a network."""
    source: Source | None = None
    skipped: bool = False
    unchecked: tuple[str, ...] = ()
    """What keeps the result from being complete, each as a clause."""
    claims: tuple[Claim, ...] = ()
    confirmed_at: tuple[Mapping[str, int], ...] = ()
    """The sizes at which the executor agreed. One empty mapping stands for a network with fixed sizes."""
    sizes: ValidSizes | None = None
    solutions: tuple[Mapping[str, int], ...] | None = None
    model: str | None = None
    """Which model of a Python file it is, such as `UNet(3, classes=2)`."""
    defined_at: Span | None = None
    """That model's line."""
    assumed: tuple[str, ...] = ()
    """What nobody said about that model, and convspec chose, each as a phrase."""
    made: Any = None
    """What a command made of the network, such as the text that it converts to."""
    to_html: Callable[[Report], str] | None = None
    """Renders it for a notebook."""
    to_text: Callable[[Report], str] | None = None
    """Renders it as the command that made it would."""

    @property
    def status(self) -> Status:
        if self.skipped:
            return "skipped"
        return "error" if has_errors(self.diagnostics) else "partial" if self.unchecked else "ok"

    @property
    def is_unread(self) -> bool:
        """Whether it is `partial` with nothing checked at all."""
        return self.status == "partial" and self.network is None

    @property
    def ok(self) -> bool:
        """Whether everything was checked and nothing is an error."""
        return self.status == "ok"

    def fails(self, *, strict: bool) -> bool:
        doubtful = self.status == "partial" or any(found.severity == "warning" for found in self.diagnostics)
        return self.status == "error" or (strict and doubtful)

    def __bool__(self) -> bool:
        """So that `assert convspec.check(network)` can fail."""
        return self.ok

    @property
    def graph(self) -> Graph | None:
        return self.network.graph if self.network else None

    @property
    def variant(self) -> str | None:
        return self.network.variant if self.network else None

    @property
    def variant_kind(self) -> str:
        return self.network.variant_kind if self.network else ""

    def with_diagnostics(self, *more: Diagnostic) -> Report:
        return self._replace(diagnostics=in_order([*self.diagnostics, *more]))

    def picklable(self, *, with_graph: bool = True) -> Report:
        from convspec.analysis.picklable import PicklableNetwork

        return self._replace(network=self.network and PicklableNetwork(self.network, with_graph=with_graph))

    def _repr_html_(self) -> str | None:
        return self.to_html(self) if self.to_html else None

    def __str__(self) -> str:
        return self.to_text(self) if self.to_text else repr(self)

    def __repr__(self) -> str:
        """It is what pytest shows of a failed `assert report.ok`, so it says why."""
        errors = (
            f"{f'{file_of(span, self.path)}:{span.line}: ' if span else ''}{rule}: {message}"
            for rule, message, span, severity, *_ in self.diagnostics
            if severity == "error"
        )
        if reasons := "; ".join(errors) or "; ".join(self.unchecked):
            return f"<Report {self.path}: {self.status}: {reasons}>"
        return f"<Report {self.path}: {self.status}, diagnostics={[found.rule for found in self.diagnostics]}>"


def in_order(diagnostics: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Errors first, as they come, which is earliest layer first; then the rest by place."""
    errors = [found for found in diagnostics if found.severity == "error"]
    others = [found for found in diagnostics if found.severity != "error"]
    return (*errors, *sorted(others, key=lambda found: (found.severity == "info", found.span or (), found.rule)))
