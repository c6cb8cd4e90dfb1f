"""For people: the findings, then what was established about each file, then a summary."""

from __future__ import annotations

from convspec.render.findings import diagnostic_text, distinct
from convspec.render.formats import Files, Output
from convspec.render.outcomes import RunSummary


def render(files: Files, output: Output) -> str:
    findings: list[str] = []
    outcomes: list[str] = []
    summary = RunSummary()
    for reports in files:
        shown = distinct(reports, show_info=output.style.show_info)
        first = reports[0]
        findings += [diagnostic_text(found, first.path, first.source, output.style) + "\n" for found in shown]
        outcomes += output.text([report for report in reports if not (output.quiet and report.ok)])
        summary.add(reports, shown)
    lines = findings + outcomes
    if output.summary and (bool(lines) if output.quiet else not summary.is_one_clean_file):
        lines.append(str(summary))
        if summary.has_no_network:
            lines.append("for a model in Python, name its file; `--run-code` finds those that are declared")
    return "\n".join(lines).rstrip("\n")
