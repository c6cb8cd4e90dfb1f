"""What a notebook shows. It asks the object itself, so networks and reports are handed their renderer here."""

from __future__ import annotations

from convspec.analysis.report import Report
from convspec.diagnostics import NetworkError
from convspec.graph.network import Network


def with_picture(network: Network) -> Network:
    network.to_svg = _picture
    return network


def with_table(report: Report) -> Report:
    return report._replace(to_html=_table)


def _picture(network: Network) -> str | None:
    from convspec.api.drawing import draw

    try:
        return draw(network)
    except NetworkError:
        return None  # the notebook falls back on text


def _table(report: Report) -> str:
    from convspec.render.pictures.notebook import report_html

    return report_html(report)
