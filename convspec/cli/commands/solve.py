"""Solve one layer for a quantity, or a spec for its unknowns."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec.analysis.report import Report
from convspec.cli import batch, options
from convspec.cli.printing import print_json, style_of
from convspec.diagnostics import UsageError, fault
from convspec.diagnostics.words import assignments, did_you_mean, listed
from convspec.readers.python.target import named_by
from convspec.solve.question import QUANTITIES, ask

if TYPE_CHECKING:
    from convspec.graph.network import Network

_QUANTITIES = tuple(name.replace("_", "-") for name in QUANTITIES)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s QUANTITY [--input VALUE] [--kernel VALUE] [options]\n"
        "       %(prog)s PATH ... [--all] [--write] [options]"
    )
    parser.epilog = "For example: convspec solve padding --input 224 --kernel 3 --stride 2"
    parser.add_argument(
        "paths", nargs="+", metavar="QUANTITY|PATH", help=f"{listed(_QUANTITIES, 'or')}; or specs with `unknowns`"
    )
    parser.add_argument("--all", action="store_true", help="list every solution of a spec, not only the best")
    parser.add_argument("--write", action="store_true", help="put the best solution into the spec's file")
    options.add_for_layer(
        parser,
        "A value is an integer, one per axis (224x225), a name (f) or an expression (2*n). "
        "By default the input is n and the output `same`. --input may be repeated.",
    )
    options.add_for_files(parser, models=False)


def run(args: argparse.Namespace) -> int:
    first = args.paths[0]
    quantity = first.lower().replace("_", "-")
    if quantity in _QUANTITIES:
        subject = f"`solve {quantity}` is about one layer, so it"
        if len(args.paths) > 1:
            raise UsageError(f"{subject} takes no path")
        options.refuse(args, subject, "all", "write", "set", "scale", "strict", "show_info", "skip_other", "run_code")
        return _one_layer(quantity, args)
    hint = did_you_mean(first, _QUANTITIES)
    if any(map(named_by, args.paths)):  # a model in Python has an input too
        args.shapes, args.input = args.input, []
    if options.describes_a_layer(args):
        raise UsageError(f"options for one layer need a quantity to solve for: {listed(_QUANTITIES, 'or')}{hint}")
    if hint and quantity.replace("-", "").isalpha() and not os.path.lexists(first):
        raise UsageError(f"`{first}` is neither a quantity nor a file{hint}")
    return _specs(args)


def _one_layer(quantity: str, args: argparse.Namespace) -> int:
    from convspec.render.answer import answers_data, answers_text
    from convspec.render.pictures.sketch import sketch
    from convspec.solve.layer import answer

    answers = [answer(ask(quantity, **given)) for given in options.layer_keywords(args)]
    if args.format == "json":
        print_json(answers_data(answers))
    else:
        lines = list(answers_text(answers))
        first = answers[0]
        wants_picture = sys.stdout.isatty() and len(answers) == 1 and first.solutions
        if wants_picture and (picture := sketch(first.question, first.solutions[0], style_of(args).width)):
            lines += ["", *picture]
        print("\n".join(lines))
    return int(not all(found.solutions for found in answers))


def _specs(args: argparse.Namespace) -> int:
    from convspec.render.data import confirmation_data
    from convspec.render.outcomes import solutions_text, title

    def data(report: Report) -> dict[str, Any]:
        solutions = list(report.solutions or ())
        return {"solutions": solutions, "written": bool(report.made), **confirmation_data(report)}

    def text(report: Report) -> Iterator[str]:
        yield from solutions_text(report)
        if report.made:
            yield f"written to {title(report)}"

    return batch.describe_files(args, partial(_solved, every=args.all, write=args.write), data, text)


def _solved(network: Network, *, every: bool, write: bool) -> Report:
    """It has `made` something if it has written the solution."""
    from convspec.solve.unknowns import solve

    report = solve(network, every=every)
    if write and report.status != "error" and report.solutions and report.solutions[0]:
        _write(network, report.solutions[0])
        return report._replace(made=True)
    return report


def _write(network: Network, solution: Mapping[str, int]) -> None:
    """A solution found under `--set` is written only if it also serves the file as it stands."""
    from convspec.checking import check
    from convspec.solve.write import write_solution

    if not Path(network.path).is_file():
        raise fault("unwritable", "the spec comes from a pipe, so there is no file to put the solution in")
    if network.settings and check(network.changed(settings=solution)).status == "error":
        message = f"{assignments(solution)} works only under `--set`, so it was not written"
        raise fault("unwritable", message, None, "put those settings in the file, or leave them out")
    write_solution(Path(network.path), solution)
