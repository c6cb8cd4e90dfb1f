"""Check the schema, the shapes for every claimed size, and the lint rules."""

from __future__ import annotations

import argparse

from convspec.cli import batch, options
from convspec.render.formats import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [PATH ...] [options]"
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files or directories (default: .)")
    options.add_for_files(parser, FORMATS)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--diff", action="store_true", help="print the best fixes as a patch, and change nothing")
    add("--fix", action="store_true", help="apply the best fix for each error, and with --strict for each warning")


def run(args: argparse.Namespace) -> int:
    check = batch.LazyWork("check")
    if args.fix or args.diff:
        from convspec.cli import fixing

        return fixing.fix(args, check) if args.fix else fixing.diff(args, check)
    return batch.check_files(args, check)
