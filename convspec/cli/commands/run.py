"""Compute a network's outputs for given inputs and weights."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from convspec.analysis.report import Report
from convspec.cli import batch, options
from convspec.cli.destinations import check_destination, saved_to
from convspec.cli.printing import print_reports, style_of
from convspec.diagnostics import NetworkError, UsageError, fault
from convspec.diagnostics.words import shortened
from convspec.readers.python.target import named_by
from convspec.render import arrays
from convspec.render.formats import Output
from convspec.render.terminal import harmless

if TYPE_CHECKING:
    from convspec.graph.network import Network
    from convspec.layers import Array
    from convspec.readers.pytorch.inputs import GivenShape

_LABEL = "outputs of convspec run"


class _Result(NamedTuple):
    outputs: Mapping[str, Array] = {}
    random_weights: bool = False
    file: Path | None = None
    """Where the outputs were saved."""

    def data(self) -> dict[str, Any]:
        return {
            "outputs": {name: list(array.shape) for name, array in self.outputs.items()},
            "random_weights": self.random_weights,
            "saved_to": str(self.file) if self.file else None,
        }

    def lines(self) -> Iterator[str]:
        yield from (harmless(f"{name}: {_summary(array)}") for name, array in self.outputs.items())
        if self.random_weights:
            yield "no weights were given, so these come from seeded random ones"
        if self.file:
            yield saved_to(self.file)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH --input [NAME=]FILE [--weights FILE] [-o FILE] [options]"
    add = parser.add_argument
    add("path", metavar="PATH", help="the network")
    add(
        "--input",
        action="append",
        type=_named_file,
        required=True,
        metavar="[NAME=]FILE",
        help="a .npy array, or a .npz or .safetensors file of named inputs; may be repeated",
    )
    add(
        "--weights",
        type=Path,
        metavar="FILE",
        help="a .npz or .safetensors file (default: the file's own, or seeded random numbers)",
    )
    add("-o", "--output", type=Path, metavar="FILE", help="save the outputs by name, as .npz or .safetensors")
    add("--force", action="store_true", help="overwrite a file that does not hold the outputs of an earlier run")
    options.add_for_models(parser, input=False)
    options.add_for_network(parser)


def run(args: argparse.Namespace) -> int:
    if args.output:
        _check_output(args)
    else:
        options.refuse(args, "without `-o` nothing is saved, so it", "force")
    code = options.code_options(args)._replace(whole=True)
    if named_by(args.path):
        try:
            code = code._replace(inputs=_examples(args))
        except NetworkError as error:
            return print_reports(args, [[Report(args.path, error.diagnostics)]], Output(style_of(args)))
    report = batch.one_network(args, args.path, partial(_computed, args), code)
    result: _Result = report.made or _Result()
    if args.output and report.made:
        arrays.save_arrays(args.output, result.outputs, _LABEL)
    return print_reports(args, [[report]], Output(style_of(args), lambda _: result.data(), lambda _: result.lines()))


def _named_file(text: str) -> tuple[str, Path]:
    name, equals, path = text.partition("=")
    return (name, Path(path)) if equals and not os.path.lexists(text) else ("input", Path(text))


def _check_output(args: argparse.Namespace) -> None:
    if args.output.suffix.lower() not in arrays.SUFFIXES:
        raise UsageError("the outputs are saved by name, so `-o` must end in .npz or .safetensors")
    sources = filter(None, [Path(args.path), args.weights, *(path for _, path in args.input)])
    check_destination(args.output, sources, force=args.force, is_own=lambda path: arrays.has_label(path, _LABEL))


def _examples(args: argparse.Namespace) -> list[GivenShape]:
    """The arrays say what a model in Python takes. Its weights say which type of float."""
    from convspec.readers.pytorch.inputs import GivenShape

    arrays = _inputs(args.input)
    return [
        GivenShape(None if [*arrays] == ["input"] else name, x.shape, None if x.dtype.kind == "f" else x.dtype.name)
        for name, x in arrays.items()
    ]


def _computed(args: argparse.Namespace, network: Network) -> Report:
    from convspec import api
    from convspec.execute.files import load_arrays

    weights = load_arrays(args.weights, "weights") if args.weights else None
    if weights is not None and not isinstance(weights, dict):
        raise fault("weights", f"{args.weights} holds one unnamed array; weights need a .npz or .safetensors file")
    outputs = api.run(network, _inputs(args.input), weights)
    random_weights = weights is None and network.stored_weights() is None and _has_weights(network)
    return Report(
        network.path, network=network, source=network.source, made=_Result(outputs, random_weights, args.output)
    )


def _inputs(files: list[tuple[str, Path]]) -> dict[str, Array]:
    from convspec.execute.files import load_arrays

    inputs: dict[str, Array] = {}
    for name, path in files:
        loaded = load_arrays(path, "input")
        named = loaded if isinstance(loaded, dict) else {name: loaded}
        # `np.savez` calls an array that it was given no name for `arr_0`.
        if len(named) == 1 and (name != "input" or "arr_0" in named):
            named = dict.fromkeys([name], *named.values())
        elif name != "input":
            raise UsageError(f"{path} holds {len(named)} arrays, so it cannot be the one input `{shortened(name)}`")
        if twice := sorted(inputs.keys() & named.keys()):
            raise UsageError(f"two files give `{shortened(twice[0])}`; name each input once: `--input NAME=FILE`")
        inputs |= named
    return inputs


def _has_weights(network: Network) -> bool:
    """A layer that has no shape until the sizes are fixed may have some too."""
    return any(
        not node.layer or not node.solved or node.layer.weights(*node.input_shapes) for node in network.graph.nodes
    )


def _summary(array: Array) -> str:
    from convspec.dims import shape_text
    from convspec.layers import np

    if not array.size:
        return shape_text(array.shape)
    with np.errstate(all="ignore"):
        return f"{shape_text(array.shape)}, min {array.min():.6g}, mean {array.mean():.6g}, max {array.max():.6g}"
