"""Reports as JSON data."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import Any

from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic, file_of
from convspec.dims import Size
from convspec.dims.intset import IntSet
from convspec.dims.ranges import as_ranges


def json_text(document: object) -> str:
    return json.dumps(document, indent=2 if sys.stdout.isatty() else None)


def size_data(size: Size | None) -> int | str | None:
    return size if size is None or isinstance(size, int) else str(size)


def shape_data(shape: Sequence[Size] | None) -> list[int | str | None] | None:
    return None if shape is None else [size_data(size) for size in shape]


def ranges_data(members: IntSet) -> list[dict[str, Any]]:
    return [span._asdict() for span in as_ranges(members)]


def report_data(report: Report) -> dict[str, Any]:
    return {
        "path": report.path,
        "variant": report.variant,
        **({"model": report.model, "assumed": list(report.assumed)} if report.model else {}),
        "status": report.status,
        "diagnostics": [diagnostic_data(found, report.path) for found in report.diagnostics],
        "unchecked": list(report.unchecked),
        "claims": {claim.size: claim.verdict for claim in report.claims},
    }


def diagnostic_data(found: Diagnostic, path: str) -> dict[str, Any]:
    return {
        "rule": found.rule,
        "severity": found.severity,
        "message": found.message,
        "help": "\n".join(found.help) or None,
        "file": file_of(found.span, path),
        "line": found.span.line if found.span else None,
        "column": found.span.column if found.span else None,
        "layer": found.layer,
        "counterexample": dict(found.counterexample) if found.counterexample else None,
        "notes": list(found.notes),
        "labels": [
            {"file": file_of(span, path), "line": span.line, "column": span.column, "message": text}
            for span, text in found.labels
        ],
        "causes": list(found.causes),
        "fixes": [
            {
                "message": fix.message,
                "edits": [span._asdict() | {"file": file_of(span, path), "text": text} for span, text in fix.edits],
            }
            for fix in found.fixes
        ],
    }


def confirmation_data(report: Report) -> dict[str, Any]:
    return {
        "confirmed": bool(report.confirmed_at) and report.status != "error",
        "confirmed_at": [dict(at) for at in report.confirmed_at if at],
    }
