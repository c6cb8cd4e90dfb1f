"""Serve findings, shapes and fixes to an editor, on standard input and output."""

from __future__ import annotations

import argparse

from convspec.diagnostics import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help = "when a file is saved, run its models in Python, its YOLO fork's parser or the class in its nnU-Net plans"
    parser.add_argument("--run-code", action="store_true", help=help)


def run(args: argparse.Namespace) -> int:
    from importlib.util import find_spec

    if find_spec("pygls") is None:
        raise UsageError("the language server needs the extra `lsp`: pip install pygls")
    from convspec.lsp.features import serve

    return serve(run_code=args.run_code)
