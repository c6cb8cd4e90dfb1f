"""Write a network as a spec, or as PyTorch or Keras code."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from convspec.analysis.report import Report
from convspec.cli import batch, options
from convspec.cli.destinations import check_destination, saved_to
from convspec.cli.printing import exit_code, print_file, print_findings, print_json, warn_of_plugins
from convspec.diagnostics import NetworkError, UsageError
from convspec.project.saving import save
from convspec.render import arrays
from convspec.writers import TARGETS

if TYPE_CHECKING:
    from convspec.layers import Array
    from convspec.readers.pytorch.factory import Factory

_PICKLES = (".pt", ".pth", ".ckpt", ".pkl")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s SOURCE --to {'|'.join(TARGETS)} [-o FILE] [options]"
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a spec, a YOLO file, an ONNX file or a Keras model; or a PyTorch module, "
        "as package.module:factory or path/to/file.py:factory, which runs that code",
    )
    add("--to", required=True, type=str.lower, choices=TARGETS, help="what to write")
    add("-o", "--output", type=Path, metavar="FILE", help="where to write it (default: standard output)")
    add("--weights", type=Path, metavar="FILE", help="save the source's weights for the spec, as .safetensors or .npz")
    add("--force", action="store_true", help="overwrite files that exist")
    add(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]SHAPE",
        help="the shape of a PyTorch module's input, such as 1x3xHxW; repeat it for each input",
    )
    add("--training", action="store_true", help="also read the branches that a PyTorch module takes only in training")
    options.add_for_network(parser)


def run(args: argparse.Namespace) -> int:
    from convspec.project.config import config_for
    from convspec.project.selection import selected

    if not args.output and not args.weights:
        options.refuse(args, "without `-o` nothing is saved, so it", "force")
    _check_weights(args)
    _check_destinations(args, Path(args.source))
    config = config_for(args.source)
    with redirect_stdout(sys.stderr):  # what a module prints must not end up in the converted text
        report, text, weights = _converted(args)
    (report,) = selected([report], config)
    if status := exit_code(args, [report], config):
        _print(args, report, None)
        return status
    if args.weights:
        arrays.save_arrays(args.weights, weights, "weights from convspec convert")
    if args.output:
        save(args.output, text.encode())
    _print(args, report, text)
    return 0


def _converted(args: argparse.Namespace) -> tuple[Report, str, dict[str, Array]]:
    """The report, the text and any weights to save. After an error there is only the report."""
    from convspec.api.converting import conversion

    report = Report(args.source)
    try:
        factory = _factory(args)
        report = _module(args, factory) if factory else batch.one_network(args, args.source)
        if report.network is None:
            return report, "", {}
        converted = conversion(report.network, args.to)
        weights = converted.weights() if args.weights else {}
    except NetworkError as error:
        return Report(args.source, error.diagnostics, source=report.source), "", {}
    unchecked = tuple(report.network.graph.unchecked)
    return report._replace(diagnostics=converted.warnings, unchecked=unchecked), converted.text, weights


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


def _factory(args: argparse.Namespace) -> Factory | None:
    """The code that the source names, or None if it is a file to read."""
    from convspec.readers.pytorch.factory import Factory

    exists, suffix = os.path.lexists(args.source), Path(args.source).suffix.lower()
    if not exists and (factory := Factory.named_by(args.source)):
        return factory
    if suffix == ".py" or (args.input and not exists):
        raise UsageError(f"name the class or function that builds the module, as in {args.source}:Net")
    if suffix in _PICKLES:
        raise UsageError(f"{args.source} would have to be unpickled; name the code that builds it, as in model.py:Net")
    if args.input or args.training:
        raise UsageError("`--input` and `--training` are for a PyTorch module; fix a file's sizes with `--set`")
    return None


def _module(args: argparse.Namespace, factory: Factory) -> Report:
    from convspec.api.converting import from_torch
    from convspec.project.settings import settled
    from convspec.readers.pytorch.inputs import parsed

    options.refuse(args, "a PyTorch module", "scale")
    if not args.input:
        raise UsageError("a PyTorch module needs the shape of its input, such as `--input 1x3xHxW`")
    inputs, settings = list(map(parsed, args.input)), options.settings_of(args)
    warn_of_plugins()
    code = factory.load()
    _check_destinations(args, Path(code.__file__ or ""))
    network = from_torch(factory.build(code), inputs, training=args.training)
    return Report(args.source, network=settled(network, settings))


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
