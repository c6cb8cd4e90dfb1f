"""Check, then run the network in NumPy and compare every layer's shape."""

from __future__ import annotations

import argparse

from convspec.cli import batch, options
from convspec.render.formats import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH ... [options]"
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files or directories")
    options.add_for_files(parser, FORMATS)


def run(args: argparse.Namespace) -> int:
    from convspec.checking import verify
    from convspec.render.data import confirmation_data
    from convspec.render.table import graph_data

    return batch.check_files(args, verify, lambda report: graph_data(report.graph) | confirmation_data(report))
