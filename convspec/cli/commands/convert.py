"""Write a network as a spec, or as PyTorch or Keras code."""

from __future__ import annotations

import argparse
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from convspec.analysis.report import Report
from convspec.cli import batch, options
from convspec.cli.destinations import check_destination, saved_to
from convspec.cli.printing import exit_code, print_file, print_findings, print_json
from convspec.diagnostics import UsageError
from convspec.project.saving import save
from convspec.readers.python.target import named_by
from convspec.render import arrays
from convspec.writers import TARGETS

if TYPE_CHECKING:
    from convspec.graph.network import Network

_PICKLES = (".pt", ".pth", ".ckpt", ".pkl")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s SOURCE --to {'|'.join(TARGETS)} [-o FILE] [options]"
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a spec, a YOLO file, an ONNX file, a Keras model, or a model in Python, whose whole file is then run",
    )
    add("--to", required=True, type=str.lower, choices=TARGETS, help="what to write")
    add("-o", "--output", type=Path, metavar="FILE", help="where to write it (default: standard output)")
    add("--weights", type=Path, metavar="FILE", help="save the source's weights for the spec, as .safetensors or .npz")
    add("--force", action="store_true", help="overwrite files that exist")
    options.add_for_models(parser)
    options.add_for_network(parser)


def run(args: argparse.Namespace) -> int:
    from convspec.project.config import config_for
    from convspec.project.selection import selected

    if not args.output and not args.weights:
        options.refuse(args, "without `-o` nothing is saved, so it", "force")
    _check_weights(args)
    source = target.place if (target := named_by(args.source)) else args.source
    _check_destinations(args, Path(source))
    config = config_for(source)
    _check_source(args)
    work = partial(_converted, args.to, with_weights=bool(args.weights))
    report = batch.one_network(args, args.source, work, options.code_options(args)._replace(whole=True))
    text, weights = report.made or ("", {})
    (report,) = selected([report], config)
    if status := exit_code(args, [report], config):
        _print(args, report, None)
        return status
    if report.source:  # of a module that was named, and found only by importing it
        _check_destinations(args, Path(report.source.path))
    if args.weights:
        arrays.save_arrays(args.weights, weights, "weights from convspec convert")
    if args.output:
        save(args.output, text.encode())
    _print(args, report, text)
    return 0


def _converted(to: str, network: Network, *, with_weights: bool) -> Report:
    """What it has `made` is the text, and any weights to save."""
    from convspec.api.converting import conversion

    converted = conversion(network, to)
    made = converted.text, converted.weights() if with_weights else {}
    return Report(
        network.path, converted.warnings, network, network.source, unchecked=tuple(network.graph.unchecked), made=made
    )


def _check_weights(args: argparse.Namespace) -> None:
    if not args.weights:
        return
    if args.to != "spec":
        raise UsageError("`--weights` saves the weights of a spec, so it needs `--to spec`")
    if args.weights.suffix.lower() not in arrays.SUFFIXES:
        raise UsageError("weights are saved by name, so `--weights` must end in .safetensors or .npz")
    if args.output and os.path.realpath(args.weights) == os.path.realpath(args.output):
        raise UsageError("`-o` and `--weights` name the same file")


def _check_destinations(args: argparse.Namespace, source: Path) -> None:
    """People go on to edit a converted network, so even an earlier conversion takes `--force`."""
    for path in filter(None, (args.output, args.weights)):
        check_destination(path, [source], force=args.force)


def _check_source(args: argparse.Namespace) -> None:
    if named_by(args.source):
        options.refuse(args, "a PyTorch module", "scale")
    elif Path(args.source).suffix.lower() in _PICKLES:
        raise UsageError(f"{args.source} would have to be unpickled; name the code that builds it, as in model.py:Net")
    elif args.shapes and not os.path.lexists(args.source):
        raise UsageError(f"name the class or function that builds the module, as in {args.source}:Net")


def _print(args: argparse.Namespace, report: Report, text: str | None) -> None:
    """`text` is None if the conversion was refused, and nothing was saved."""
    from convspec.render.data import report_data

    files = {"output": args.output, "weights": args.weights}
    if args.format == "json":
        saved = {key: str(path) if path and text else None for key, path in files.items()}
        print_json({"results": [report_data(report) | {"to": args.to, "text": text, **saved}]})
        return
    print_findings(args, report, sys.stderr)
    if text is None:
        return
    if not args.output:
        print_file(text)
    for path in filter(None, files.values()):
        print(saved_to(path), file=sys.stdout if args.output else sys.stderr)
