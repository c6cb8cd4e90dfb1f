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
from convspec.project.autofix import Fixer, FixResult, project_roots
from convspec.project.config import Configs
from convspec.project.files import ProjectFile
from convspec.project.job import Job
from convspec.render.terminal import harmless, remark


def fix(args: argparse.Namespace, work: batch.Work) -> int:
    """Save each file's fixes, and report on what is left."""
    fixer = Fixer()
    unsaved: list[ProjectFile] = []

    def visit(job: Job, file: ProjectFile) -> list[Report]:
        fixed = _fixed(args, fixer, job, file)
        try:
            fixer.save()
        except UsageError as error:
            unsaved.append(file)
            remark(f"error: {error}; nothing was changed")
            return job.reports(file)
        for each in fixed.fixes:
            remark(f"fixed {file.path}: {each.message}")
        return fixed.reports

    code = batch.check_files(args, work, visit=visit)
    return 2 if unsaved else code


def diff(args: argparse.Namespace, work: batch.Work) -> int:
    """Print the patch alone on standard output, and what it would leave on standard error."""
    if args.format != "text":
        raise UsageError("`--diff` prints a patch, so it takes no `--format`; JSON and SARIF carry the edits anyway")
    fixer, configs, codes = Fixer(), Configs(), {0}

    def visit(job: Job, file: ProjectFile) -> list[Report]:
        fixed = _fixed(args, fixer, job, file)
        for each in fixed.fixes:
            remark(f"would fix {file.path}: {each.message}")
        return fixed.reports

    with closing(batch.each_file(args, args.paths, work, lints=True, visit=visit)) as files:
        for reports in files:
            codes.add(code := exit_code(args, reports, configs.of_file(reports[0].path)))
            if code:
                print_findings(args, next((each for each in reports if not each.ok), reports[0]), sys.stderr)
    patch = fixer.patch()
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        for line in patch.decode(errors="replace").splitlines():
            print(harmless(line.expandtabs()))
    else:
        sys.stdout.buffer.write(patch)
    return max(*codes, int(bool(patch)))


def _fixed(args: argparse.Namespace, fixer: Fixer, job: Job, file: ProjectFile) -> FixResult:
    """Only what fails the check is fixed, so a warning changes a network only under `--strict`."""
    strict = file.config.strict if args.strict is None else args.strict
    # To check the others with the new texts also discards what was started for them on the old.
    others = [partial(job.reports, other) for other in job.python_files if file.target and other != file]
    roots = project_roots(file.path, args.paths)
    fixed = fixer.fix(partial(job.reports, file), roots, warnings=strict, others=others)
    while fixer.refusals:
        remark(fixer.refusals.pop(0))
    warnings = (found for report in fixed.reports for found in report.diagnostics if found.severity == "warning")
    if not strict and any(found.fixes and found.fixes[0].edits for found in warnings):
        remark(f"{file.path} has warnings that `--strict` would fix too")
    return fixed
