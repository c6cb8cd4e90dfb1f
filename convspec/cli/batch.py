"""Runs a command on every network in the paths that it is given."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeAlias

from convspec.analysis.report import Report
from convspec.cli.options import ONE_SETTING_EACH, code_options, settings_of
from convspec.cli.printing import print_reports, style_of, warn_of_plugins
from convspec.diagnostics import NetworkError, UsageError
from convspec.project.settings import only_one
from convspec.readers.python.target import Options, named_by
from convspec.render.formats import Output, no_data

if TYPE_CHECKING:
    from convspec.graph.network import Network
    from convspec.project.files import Found
    from convspec.project.job import Job

Work: TypeAlias = Callable[["Network"], Report]
Prepare: TypeAlias = Callable[["Network"], "Network"]
Visit: TypeAlias = Callable[["Job", "Found"], list[Report]]
Data: TypeAlias = Callable[[Report], dict[str, Any]]


def judge(args: argparse.Namespace, work: Work, data: Data = no_data, visit: Visit | None = None) -> int:
    """The whole of a command that applies every rule, and says whether networks are sound."""
    from convspec.render.outcomes import outcomes

    style = style_of(args)
    output = Output(style, data, lambda reports: outcomes(reports, style), summary=True, quiet=args.skip_other)
    with closing(each_file(args, args.paths, work, lints=True, visit=visit)) as files:
        return print_reports(args, files, output)


def describe(
    args: argparse.Namespace,
    work: Work,
    data: Data,
    text: Callable[[Report], Iterable[str]],
    prepare: Prepare | None = None,
) -> int:
    """The whole of a command that has something to say about each network, as `data` for JSON or as `text`."""
    output = Output(style_of(args), data, lambda reports: (line for report in reports for line in text(report)))
    with closing(each_file(args, args.paths, work, prepare=prepare)) as files:
        return print_reports(args, files, output)


def one_network(args: argparse.Namespace, path: str, work: Work, code: Options) -> Report:
    """For a command that needs the network itself, which for a Python model is in another process."""
    if named_by(path):
        return one_file(args, path, work, code=code._replace(only_one=True))[0]
    report = only_one(one_file(args, path, _unchecked, code=code))
    try:
        return work(report.network) if report.network else report
    except NetworkError as error:
        return Report(report.path, error.diagnostics, source=report.source)


def _unchecked(network: Network) -> Report:
    return Report(network.path, network=network, source=network.source)


def one_file(
    args: argparse.Namespace, path: str, work: Work, prepare: Prepare | None = None, *, code: Options | None = None
) -> list[Report]:
    """For a command that takes a single file: a report on each of its networks."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
        raise UsageError("give one network file, not a directory")
    (reports,) = each_file(args, [path], work, prepare=prepare, code=code)
    return reports


def each_file(
    args: argparse.Namespace,
    paths: list[str],
    work: Work,
    *,
    lints: bool = False,
    prepare: Prepare | None = None,
    visit: Visit | None = None,
    code: Options | None = None,
) -> Generator[list[Report], None, None]:
    """Each file's reports, made as they are asked for. Closing it clears the progress bar.

    `visit` takes the place of `Job.reports`, as when files are to be fixed first.
    """
    from convspec.cli.progress import Progress
    from convspec.project.files import discover
    from convspec.project.job import Job

    if args.set and any("=" in path and not os.path.lexists(path) and not named_by(path) for path in paths):
        raise UsageError(ONE_SETTING_EACH)
    warn_of_plugins()
    code = code or code_options(args)
    job = Job(work, settings_of(args), args.scale, lints=lints, for_hook=args.skip_other, prepare=prepare, code=code)
    files = discover(paths or ["."], skip_other=args.skip_other, run_code=args.run_code)
    if (
        (code.inputs or code.claims or code.expects or code.training)
        and not args.skip_other
        and not any(file.target for file in files)
    ):
        options = "`--input`, `--claim`, `--expect` and `--training`"
        raise UsageError(f"{options} are for a PyTorch module, such as model.py:Net; fix a file's sizes with `--set`")
    job.start(files)
    job.check_options(files)
    with Progress(files) as each:
        yield from ((visit or Job.reports)(job, file) for file in each)
