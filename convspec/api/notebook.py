"""What `print` and a notebook show. They ask the object itself, so networks and reports get their renderers here."""

from __future__ import annotations

import shutil
from functools import partial

from convspec.analysis.report import Report
from convspec.diagnostics import NetworkError
from convspec.graph.network import Network


def with_picture(network: Network) -> Network:
    network.to_svg = _picture
    return network


def with_renderers(report: Report, command: str) -> Report:
    return report._replace(to_html=_table, to_text=partial(_text, command))


def _text(command: str, report: Report) -> str:
    from convspec.render import formats, outcomes, sizes, table
    from convspec.render.terminal import Style

    style = Style(width=shutil.get_terminal_size().columns)
    lines = {
        "check": outcomes.outcomes([report], style),
        "shapes": table.shapes_text(report, style),
        "sizes": sizes.sizes_text(report),
        "solve": outcomes.solutions_text(report),
    }[command]
    return formats.render("text", [[report]], formats.Output(style, text=lambda _: lines, summary=command == "check"))


def _picture(network: Network) -> str | None:
    from convspec.api.drawing import draw

    try:
        return draw(network)
    except NetworkError:
        return None  # the notebook falls back on text


def _table(report: Report) -> str:
    from convspec.render.pictures.notebook import report_html

    return report_html(report)
