"""Print each layer's shape, padding, parameters, receptive field and cost."""

from __future__ import annotations

import argparse
from functools import partial

from convspec.cli import batch, options
from convspec.cli.printing import style_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH ... [options]"
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files or directories")
    parser.add_argument("--expand", action="store_true", help="also list the layers inside blocks and repeats")
    options.add_for_files(parser)


def run(args: argparse.Namespace) -> int:
    from convspec.render.table import graph_data, shapes_text

    text = partial(shapes_text, style=style_of(args), expand=args.expand)
    return batch.describe_files(args, batch.LazyWork("shapes"), lambda report: graph_data(report.graph), text)
