"""Workflow commands, which GitHub Actions shows as annotations on a pull request."""

from __future__ import annotations

import os
from pathlib import Path

from convspec.diagnostics import Diagnostic, file_of
from convspec.render.findings import distinct, message_lines, place
from convspec.render.formats import Files, Output
from convspec.render.outcomes import RunSummary, partly_checked
from convspec.render.terminal import harmless

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(files: Files, output: Output) -> str:
    lines: list[str] = []
    summary = RunSummary()
    for reports in files:
        shown = distinct(reports, show_info=output.style.show_info)
        partial = [Diagnostic("partial", text, severity="warning") for text in partly_checked(reports)]
        lines += [_annotation(found, reports[0].path) for found in shown + partial]
        summary.add(reports, shown)
    return "\n".join([*lines, str(summary)]) if lines or not output.quiet else ""


def _annotation(found: Diagnostic, path: str) -> str:
    properties: dict[str, object] = {"file": _in_workspace(file_of(found.span, path))}
    if span := found.span:
        properties |= {"line": span.line, "endLine": span.end_line}
        if span.line == span.end_line:  # GitHub takes columns only within one line
            properties |= {"col": span.column, "endColumn": span.end_column}
    properties["title"] = f"convspec ({found.rule})"
    fields = ",".join(f"{key}={harmless(str(value).translate(_IN_PROPERTY))}" for key, value in properties.items())
    # The job's log shows only the message, so it repeats the place.
    message = f"{place(path, found.span)}: " + "\n".join(message_lines(found, path))
    return f"::{_COMMANDS[found.severity]} {fields}::{message.translate(_IN_MESSAGE)}"


def _in_workspace(path: str) -> str:
    """GitHub wants the path from the repository's root, whatever the step's working directory."""
    workspace, whole = os.environ.get("GITHUB_WORKSPACE"), Path(path).resolve()
    if workspace and whole.is_relative_to(root := Path(workspace).resolve()):
        return whole.relative_to(root).as_posix()
    return Path(path).as_posix()
