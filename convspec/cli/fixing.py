"""`check --fix` and `check --diff`."""

from __future__ import annotations

import argparse
import sys
from contextlib import closing
from functools import partial

from convspec.analysis.report import Report
from convspec.cli import batch
from convspec.cli.printing import exit_code, print_findings
from convspec.diagnostics import UsageError
from convspec.project.config import Configs
from convspec.project.files import Found
from convspec.project.job import Job
from convspec.project.mending import Mended, Mender, project_roots
from convspec.render.terminal import harmless, remark


def fix(args: argparse.Namespace, work: batch.Work) -> int:
    """Save each file's fixes, and report on what is left."""
    mender = Mender()
    unsaved: list[Found] = []

    def visit(job: Job, file: Found) -> list[Report]:
        mended = _mend(args, mender, job, file)
        try:
            mender.save()
        except UsageError as error:
            unsaved.append(file)
            remark(f"error: {error}; nothing was changed")
            return job.reports(file)
        for each in mended.fixes:
            remark(f"fixed {file.path}: {each.message}")
        return mended.reports

    code = batch.judge(args, work, visit=visit)
    return 2 if unsaved else code


def diff(args: argparse.Namespace, work: batch.Work) -> int:
    """Print the patch alone on standard output, and what it would leave on standard error."""
    if args.format != "text":
        raise UsageError("`--diff` prints a patch, so it takes no `--format`; JSON and SARIF carry the edits anyway")
    mender, configs, codes = Mender(), Configs(), {0}

    def visit(job: Job, file: Found) -> list[Report]:
        mended = _mend(args, mender, job, file)
        for each in mended.fixes:
            remark(f"would fix {file.path}: {each.message}")
        return mended.reports

    with closing(batch.each_file(args, args.paths, work, lints=True, visit=visit)) as files:
        for reports in files:
            codes.add(code := exit_code(args, reports, configs.of_file(reports[0].path)))
            if code:
                print_findings(args, next((each for each in reports if not each.ok), reports[0]), sys.stderr)
    patch = mender.patch()
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        for line in patch.decode(errors="replace").splitlines():
            print(harmless(line.expandtabs()))
    else:
        sys.stdout.buffer.write(patch)
    return max(*codes, int(bool(patch)))


def _mend(args: argparse.Namespace, mender: Mender, job: Job, file: Found) -> Mended:
    """Only what fails the check is fixed, so a warning changes a network only under `--strict`."""
    strict = file.config.strict if args.strict is None else args.strict
    # To check the others with the new texts also discards what was started for them on the old.
    others = [partial(job.reports, other) for other in job.python_files if file.target and other != file]
    roots = project_roots(file.path, args.paths)
    mended = mender.mend(partial(job.reports, file), roots, warnings=strict, others=others)
    while mender.refusals:
        remark(mender.refusals.pop(0))
    warnings = (found for report in mended.reports for found in report.diagnostics if found.severity == "warning")
    if not strict and any(found.fixes and found.fixes[0].edits for found in warnings):
        remark(f"{file.path} has warnings that `--strict` would fix too")
    return mended
