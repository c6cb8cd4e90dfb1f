"""Each layer's shape as a hint where it is written, and its row of the layer table on hover."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from convspec.analysis.report import Report
from convspec.diagnostics import Span
from convspec.diagnostics.words import listed
from convspec.geometry.measures import Measures
from convspec.graph import Block, Graph, Node
from convspec.lsp.findings import Files
from convspec.lsp.text import Text
from convspec.render.sizes import sizes_text
from convspec.render.table import layer_row, shapes_of
from convspec.render.terminal import columns, harmless

_MOST_ROWS = 16


class Use(NamedTuple):
    """A layer in a block or a loop is written once, and used many times."""

    report: Report
    layer: Node | Block


def written(reports: Sequence[Report], files: Files, path: Path) -> dict[Span, list[Use]]:
    """The solved layers that one file writes, on lines that are as they were when it was checked."""
    found = defaultdict(list)
    for report in reports:
        for span, layer in _places(report.graph) if report.graph else ():
            if all(tensor.shape is not None for tensor in layer.outputs):
                found[span].append(Use(report, layer))
    return {
        span: uses for span, uses in found.items() if (file := files(span.file)).path == path and file.text.keeps(span)
    }


def _places(graph: Graph) -> Iterator[tuple[Span, Node | Block]]:
    built: dict[Span, list[Node | Block]] = defaultdict(list)

    def visit(layers: Sequence[Node | Block], around: tuple[Span, ...]) -> Iterator[tuple[Span, Node | Block]]:
        for layer, following in zip(layers, [*layers[1:], None], strict=False):
            if (calls := _calls(layer)) and calls != around:
                # One call in code may be several layers, of which the last gives its result.
                if not (following and layer.origin.kind and following.origin == layer.origin):
                    yield calls[0], layer
            elif layer.origin.declared_at and layer.origin.is_module:  # as in a `Sequential`
                built[layer.origin.declared_at[0]].append(layer)
            if isinstance(layer, Block):
                yield from visit(layer.children, calls)

    yield from visit(graph.layers, ())
    for span, layers in built.items():
        if len({layer.origin.kind for layer in layers}) == 1:  # or else the call builds a library's whole model
            yield from ((span, layer) for layer in layers)


def _calls(layer: Node | Block) -> tuple[Span, ...]:
    return tuple(filter(None, (layer.origin.span, *layer.origin.used_at)))


def hints(layers: dict[Span, list[Use]], text: Text) -> Iterator[types.InlayHint]:
    """After each layer, and in code after the last call on each line. A file with several scales shows its first."""
    last: dict[object, tuple[Span, str]] = {}
    for span, uses in sorted(layers.items(), key=lambda item: item[0][2:4]):
        first = uses[0].report
        shapes = [shapes_of(layer) for report, layer in uses if report.variant == first.variant]
        # Plans write no layers, so theirs all stand at the patch size.
        if first.graph and span not in first.graph.input_spans.values():
            last[span.end_line if span.file else span] = span, _summary(shapes)
    return (_hint(text, span, label) for span, label in last.values())


def assumed(reports: Sequence[Report], text: Text) -> Iterator[types.InlayHint]:
    """What nobody declared of a model, and its other hints and findings rest on."""
    for report in reports:
        if report.assumed and report.defined_at and text.keeps(report.defined_at):
            yield _hint(text, report.defined_at, f"assuming {listed(report.assumed)}")


def _hint(text: Text, after: Span, label: str) -> types.InlayHint:
    return types.InlayHint(text.range(after).end, harmless(label), types.InlayHintKind.Type, padding_left=True)


def _summary(shapes: list[str]) -> str:
    first, *others = dict.fromkeys(shapes)
    return f"{first} {'…' if len(others) > 1 else '|'} {others[-1]}" if others else first


def innermost(spans: Iterable[Span], text: Text, at: types.Position) -> Span | None:
    around = [span for span in spans if text.keeps(span) and (place := text.range(span)).start <= at <= place.end]
    return max(around, key=lambda span: (span[:2], -span.end_line, -span.end_column), default=None)


def inputs(reports: Sequence[Report]) -> dict[Span, list[Report]]:
    """Where each network's input is given, and the line of a model in Python, which may leave it unsaid."""
    found = defaultdict(list)
    for report in reports:
        for span in {report.defined_at, *report.graph.input_spans.values()} if report.graph else ():
            if span and (span == report.defined_at or not span.file):
                found[span].append(report)
    return found


def table(uses: Sequence[Use]) -> list[str]:
    measures: dict[Graph, Measures] = {}
    rows = []
    for report, layer in uses[:_MOST_ROWS]:
        assert report.graph is not None
        whose = {report.variant_kind: report.variant or "", "model": report.model or ""}
        row = layer_row(measures.setdefault(report.graph, Measures(report.graph)), layer)
        rows.append(whose | row if any(use.report is not report for use in uses) else row)
    header = [key for key in rows[0] if any(row[key] for row in rows)]
    cells = [[harmless(row[key]) for key in header] for row in rows]
    headings = ["receptive field" if key == "field" else key for key in header]
    return columns([headings, *cells]) + [f"and {len(uses) - _MOST_ROWS:,} more"] * (len(uses) > _MOST_ROWS)


def sizes(answers: Sequence[Report], asked: Sequence[Report]) -> list[str]:
    """What `convspec sizes` says of the networks in `asked`, once if it is the same for all."""
    wanted = {(report.model, report.variant) for report in asked}
    alike = defaultdict(list)
    for report in answers:
        if (report.model, report.variant) in wanted and (lines := tuple(sizes_text(report))[1:]):
            alike[lines].append(report.variant or report.model or "")
    return [
        line
        for lines, names in alike.items()
        for line in (harmless(f"sizes that work{' for ' + ', '.join(names) if len(alike) > 1 else ''}:"), *lines)
    ]


def verbatim(lines: Sequence[str]) -> types.MarkupContent:
    """In a fence that no name in the lines can close."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return types.MarkupContent(types.MarkupKind.Markdown, f"{fence}text\n{text}\n{fence}")
