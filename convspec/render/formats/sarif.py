"""SARIF 2.1.0, for code scanning services and editors."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from convspec import __version__
from convspec.diagnostics import Diagnostic, Fix, Span, file_of
from convspec.render.data import json_text
from convspec.render.findings import FAULTS, distinct, message_lines
from convspec.render.formats import Files, Output
from convspec.render.outcomes import partly_checked
from convspec.rules import catalog

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def render(files: Files, output: Output) -> str:
    results, notifications = [], []
    for reports in files:
        path = reports[0].path
        results += [_result(found, path) for found in distinct(reports, show_info=output.style.show_info)]
        notifications += [
            {"level": "warning", "message": _message(text), "locations": [_location(path, None)]}
            for text in partly_checked(reports)
        ]
    names = sorted({result["ruleId"] for result in results})
    driver = {"name": "convspec", "version": __version__, "rules": [_rule(name) for name in names]}
    invocation = {"executionSuccessful": not FAULTS & {*names}, "toolExecutionNotifications": notifications}
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": [result | {"ruleIndex": names.index(result["ruleId"])} for result in results],
    }
    return json_text({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(name: str) -> dict[str, Any]:
    if name not in catalog.names():  # a plugin's own
        return {"id": name}
    rule = catalog.rule(name)
    return {
        "id": name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": rule.text, "markdown": rule.text},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
    }


def _result(found: Diagnostic, path: str) -> dict[str, Any]:
    layer = {"logicalLocations": [{"fullyQualifiedName": found.layer}]} if found.layer else {}
    return {
        "ruleId": found.rule,
        "level": _LEVELS[found.severity],
        "message": _message("\n".join(message_lines(found._replace(labels=()), path))),
        "locations": [_location(path, found.span) | layer],
        "relatedLocations": [
            {"id": number, **_location(path, label.span), "message": _message(label.text)}
            for number, label in enumerate(dict.fromkeys(found.labels))
        ],
        "fixes": [_fix(fix, path) for fix in found.fixes if fix.edits],  # SARIF has no fix without a change
    }


def _message(text: str) -> dict[str, str]:
    """Braces would make a placeholder, and `[words](address)` a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}


def _fix(fix: Fix, path: str) -> dict[str, Any]:
    changes: dict[str, list[object]] = {}
    for span, text in fix.edits:
        replacement = {"deletedRegion": _region(span), "insertedContent": {"text": text}}
        changes.setdefault(file_of(span, path), []).append(replacement)
    return {
        "description": _message(fix.message),
        "artifactChanges": [
            {"artifactLocation": _artifact(file), "replacements": own} for file, own in changes.items()
        ],
    }


def _location(path: str, span: Span | None) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": _artifact(file_of(span, path)), "region": _region(span)}}


def _artifact(path: str) -> dict[str, str]:
    file = Path(path)
    return {"uri": file.as_uri() if file.is_absolute() else quote(os.fsencode(file.as_posix()))}


def _region(span: Span | None) -> dict[str, object]:
    return dict(zip(("startLine", "startColumn", "endLine", "endColumn"), span or (1,), strict=False))
