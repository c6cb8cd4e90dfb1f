"""A report as HTML, for a notebook: its status, its findings and the tables of `shapes`."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from convspec.analysis.report import Report
from convspec.render.findings import diagnostic_text
from convspec.render.outcomes import outcomes, solutions_text, title
from convspec.render.sizes import sizes_text
from convspec.render.table import LayerTable, tables
from convspec.render.terminal import Style, harmless


def report_html(report: Report) -> str:
    style = Style()
    answer = [*sizes_text(report), *solutions_text(report)] or list(outcomes([report], style))
    lines = [
        *(answer or [f"{title(report)}: {report.status}"]),
        *(diagnostic_text(d, report.path, report.source, style) for d in report.diagnostics if d.severity != "info"),
    ]
    text = escape("\n".join(lines))
    shown = "".join(map(_table, tables(report.graph))) if report.graph else ""
    # Without these classes, MathJax would take dollar signs in a name for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><pre>{text}</pre>{shown}</div>'


def _table(table: LayerTable) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        sides = ("right" if index in table.right else "left" for index in range(len(table.header)))
        written = (
            f'<{tag} style="text-align:{side};padding:0.2em 0.6em">{_text(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(written)}</tr>"

    *layers, total = table.rows
    head, body, foot = row("th", table.header), "".join(row("td", cells) for cells in layers), row("th", total)
    notes = "".join(f"<p>{_text(note)}</p>" for note in table.notes)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody><tfoot>{foot}</tfoot></table>{notes}"


def _text(text: str) -> str:
    return escape(harmless(text))
