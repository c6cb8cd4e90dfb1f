"""Say exactly which input sizes work."""

from __future__ import annotations

import argparse
import sys
from functools import partial

from convspec import limits
from convspec.cli import batch, options
from convspec.cli.printing import exit_code, print_file, print_findings, print_json
from convspec.diagnostics import NetworkError, UsageError
from convspec.writers import SIZES_AS_CODE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH ... [--near N | --emit FORM] [options]"
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files or directories")
    parser.add_argument("--near", type=int, metavar="N", help="also give the nearest size that works on each side of N")
    parser.add_argument(
        "--emit",
        type=str.lower,
        choices=SIZES_AS_CODE,
        help="print them as code: a guard with `accepts` and `fit`, or `dynamic_shapes` for torch.export",
    )
    options.add_for_files(parser)


def run(args: argparse.Namespace) -> int:
    from convspec.render.sizes import sizes_data, sizes_text

    if args.emit:
        return _emit(args)
    if args.near is not None and not 1 <= args.near <= limits.INTEGER:
        raise UsageError(f"`--near` must be a size, from 1 to {limits.INTEGER:,}")
    data, text = partial(sizes_data, near=args.near), partial(sizes_text, near=args.near)
    return batch.describe_files(args, batch.LazyWork("sizes"), data, text, prepare=batch.LazyWork("for_sizes"))


def _emit(args: argparse.Namespace) -> int:
    """Only the code goes to standard output, and none if the command fails."""
    from convspec.checking import for_sizes, sizes
    from convspec.project.config import config_for
    from convspec.project.settings import only_one
    from convspec.render.data import report_data
    from convspec.render.sizes import sizes_data
    from convspec.render.terminal import remark
    from convspec.writers.sizes import SizesCode, emit

    options.refuse(args, "`--emit`", "near", "skip_other")
    if len(args.paths) > 1:
        raise UsageError("`--emit` writes code for one network, so give one path")
    models = options.code_options(args)._replace(only_one=True)
    report, code = only_one(batch.one_file(args, args.paths[0], sizes, for_sizes, code=models)), SizesCode("", ())
    try:
        code = code if report.status == "error" else emit(report, args.emit)
    except NetworkError as error:
        report = report.with_diagnostics(*error.diagnostics)
    status = exit_code(args, [report], config_for(report.path))
    if args.format == "json":
        emitted = {"emit": args.emit, "text": None if status else code.text, "left_out": code.left_out}
        print_json({"results": [report_data(report) | sizes_data(report, None) | emitted]})
        return status
    print_findings(args, report, sys.stderr)
    if not status:
        print_file(code.text)
        for sentence in code.left_out:
            remark(sentence)
    return status
