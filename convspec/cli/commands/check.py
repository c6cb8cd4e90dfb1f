"""Check the schema, the shapes for every claimed size, and the lint rules."""

from __future__ import annotations

import argparse

from convspec.cli import batch, options
from convspec.render.formats import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [PATH ...] [options]"
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files or directories (default: .)")
    options.add_for_files(parser, FORMATS)


def run(args: argparse.Namespace) -> int:
    from convspec.checking import check

    return batch.judge(args, check)
