"""Print each layer's shape, padding, parameters, receptive field and cost."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from convspec.analysis.report import Report
from convspec.cli import batch, options
from convspec.cli.printing import style_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH ... [options]"
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files or directories")
    parser.add_argument("--expand", action="store_true", help="also list the layers inside blocks and repeats")
    options.add_for_files(parser)


def run(args: argparse.Namespace) -> int:
    from convspec.checking import shapes
    from convspec.render.layer_data import graph_data
    from convspec.render.outcomes import assumptions, outcomes, title
    from convspec.render.table import table_lines, tables

    style = style_of(args)

    def text(report: Report) -> Iterator[str]:
        if report.graph is None:
            return
        yield f"{title(report)}:"
        yield from assumptions(report)
        for table in tables(report.graph, expand=args.expand):
            yield from table_lines(table, style.width)
            yield ""
        if report.unchecked:
            yield from outcomes([report._replace(assumed=())], style)
            yield ""

    return batch.describe(args, shapes, lambda report: graph_data(report.graph), text)
