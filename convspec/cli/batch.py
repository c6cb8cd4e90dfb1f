"""Runs a command on every network in the paths that it is given."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from convspec.analysis.report import Report
from convspec.cli.options import ONE_SETTING_EACH, code_options, settings_of
from convspec.cli.printing import print_reports, style_of, warn_of_plugins
from convspec.diagnostics import NetworkError, UsageError
from convspec.project.settings import only_one
from convspec.readers.python.target import CodeOptions, named_by
from convspec.render.formats import Output, no_data

if TYPE_CHECKING:
    from convspec.graph.network import Network
    from convspec.project.cache import Cache
    from convspec.project.files import ProjectFile
    from convspec.project.job import Job

Work: TypeAlias = Callable[["Network"], Report]
Prepare: TypeAlias = Callable[["Network"], "Network"]
Visit: TypeAlias = Callable[["Job", "ProjectFile"], list[Report]]
Data: TypeAlias = Callable[[Report], dict[str, Any]]


class LazyWork:
    """A function of `convspec.checking`, which is imported only if there is work to do. Its results are cached."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __call__(self, network: Network) -> Any:
        from convspec import checking

        return getattr(checking, self.name)(network)


def check_files(args: argparse.Namespace, work: Work, data: Data = no_data, visit: Visit | None = None) -> int:
    """The whole of a command that applies every rule, and says whether networks are sound."""
    from convspec.render.outcomes import outcomes

    style = style_of(args)
    output = Output(style, data, lambda reports: outcomes(reports, style), summary=True, quiet=args.skip_other)
    with closing(each_file(args, args.paths, work, lints=True, visit=visit)) as files:
        return print_reports(args, files, output)


def describe_files(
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


def one_network(args: argparse.Namespace, path: str, work: Work, code: CodeOptions) -> Report:
    """For a command that needs the network itself, which for a Python model is in another process."""
    if named_by(path):
        return one_file(args, path, work, code=code._replace(only_one=True))[0]
    report = only_one(one_file(args, path, _unchecked, code=code))
    try:
        return work(report.made) if report.made else report
    except NetworkError as error:
        return Report(report.path, error.diagnostics, source=report.source)


def _unchecked(network: Network) -> Report:
    return Report(network.path, network=network, source=network.source, made=network)


def one_file(
    args: argparse.Namespace, path: str, work: Work, prepare: Prepare | None = None, *, code: CodeOptions | None = None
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
    code: CodeOptions | None = None,
) -> Generator[list[Report], None, None]:
    """Each file's reports, made as they are asked for. Closing it clears the progress bar.

    `visit` takes the place of `Job.reports`, as when files are to be fixed first.
    """
    from convspec.project.files import discover

    if args.set and any("=" in path and not os.path.lexists(path) and not named_by(path) for path in paths):
        raise UsageError(ONE_SETTING_EACH)
    code, settings = code or code_options(args), settings_of(args)
    files = discover(paths or ["."], skip_other=args.skip_other, run_code=args.run_code)
    is_for_python = code.inputs or code.claims or code.expects or code.training
    if is_for_python and not args.skip_other and not any(file.target for file in files):
        options = "`--input`, `--claim`, `--expect` and `--training`"
        raise UsageError(f"{options} are for a PyTorch module, such as model.py:Net; fix a file's sizes with `--set`")
    cache = None if visit else _cache(args, (work, prepare, lints, settings, code))
    known = [cache.get(file) if cache else None for file in files]
    if known and all(known) and not settings:
        yield from filter(None, known)
        return

    from convspec import worker
    from convspec.cli.progress import Progress
    from convspec.project.job import Job

    job = Job(work, settings, args.scale, lints=lints, for_hook=args.skip_other, prepare=prepare, code=code)
    left = [file for file, reports in zip(files, known, strict=True) if not reports]
    worker.shared().watches = cache is not None
    job.start(left)
    with cache.for_all() if cache else nullcontext():
        if warn_of_plugins() and cache:
            cache.may_store = False  # so that every run warns
        job.check_options(left, [report for reports in known for report in reports or ()])
    with Progress(files) as each, closing(cache) if cache else nullcontext():
        for file, reports in zip(each, known, strict=True):
            run = partial(visit or Job.reports, job, file)
            yield reports or (cache.made(file, run) if cache else run())


def _cache(args: argparse.Namespace, question: tuple[Work, *tuple[object, ...]]) -> Cache | None:
    """Only `LazyWork` work can be told from other work. Whether a scale applies to any file takes reading them."""
    is_off = args.no_cache or os.environ.get("CONVSPEC_NO_CACHE", "").lower() not in ("", "0", "false", "no")
    if is_off or not isinstance(work := question[0], LazyWork) or (args.scale and not args.skip_other):
        return None
    from convspec.project.cache import Cache

    return Cache((question, args.scale, args.skip_other), with_graphs=work.name != "check")
