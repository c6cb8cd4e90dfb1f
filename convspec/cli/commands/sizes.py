"""Say exactly which input sizes work."""

from __future__ import annotations

import argparse
from functools import partial

from convspec import limits
from convspec.cli import batch, options
from convspec.diagnostics import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH ... [--near N] [options]"
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files or directories")
    parser.add_argument("--near", type=int, metavar="N", help="also give the nearest size that works on each side of N")
    options.add_for_files(parser)


def run(args: argparse.Namespace) -> int:
    from convspec.checking import for_sizes, sizes
    from convspec.render.sizes import sizes_data, sizes_text

    if args.near is not None and not 1 <= args.near <= limits.INTEGER:
        raise UsageError(f"`--near` must be a size, from 1 to {limits.INTEGER:,}")
    data, text = partial(sizes_data, near=args.near), partial(sizes_text, near=args.near)
    return batch.describe(args, sizes, data, text, prepare=for_sizes)
