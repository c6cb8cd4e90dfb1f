"""Comments that silence a rule: `# convspec: ignore[rule]` on a layer, `# convspec: ignore-file[rule]` anywhere."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from convspec.diagnostics import Diagnostic, Span
from convspec.diagnostics.source import Source
from convspec.project.config import rule_problem
from convspec.readers.python import source as python
from convspec.readers.yaml import document
from convspec.readers.yaml.document import Items, Table

_LAYER_LISTS = ("layers", "backbone", "head")
# Whatever looks like an attempt counts, so that a slip is reported. `# convspec: 1` and prose do not.
_ATTEMPT = re.compile(r"(?<!#)#++\s*+convspec\s*+:?\s*+(?=ignore|disable|noqa|suppress|[\w-]{1,20}\[)", re.IGNORECASE)
_DIRECTIVE = re.compile(r"ignore(?P<file>[-_]file)?\s*\[(?P<rules>[^\]]*)\]", re.IGNORECASE)
_RULE = re.compile(r"[^\s,]+")
_HOW = "write `# convspec: ignore[RULE]` on a layer, or `# convspec: ignore-file[RULE]` for the whole file"


class Suppression(NamedTuple):
    rule: str
    span: Span
    """Of the rule's name in the comment."""
    lines: range | None
    """None for the whole file."""


def suppressions_in(source: Source) -> tuple[list[Suppression], list[Diagnostic]]:
    """A file's suppressions, and a finding for each that is malformed."""
    if "#" not in source.text or not any(map(_ATTEMPT.search, source.lines)):
        return [], []
    found: list[Suppression] = []
    problems: list[Diagnostic] = []
    is_python = source.path.endswith(".py")
    extents = _PythonExtents(source) if is_python else _Extents(source)
    in_python = (each._replace(file=python.shown(source.path)) for each in python.comments(source))
    for comment in in_python if is_python else document.comments(source):
        for each in _in_comment(comment, source.line(comment.line), extents):
            if isinstance(each, Suppression):
                found.append(each)
            else:
                problems.append(each)
    return found, problems


def _in_comment(comment: Span, text: str, extents: _Extents | _PythonExtents) -> Iterator[Suppression | Diagnostic]:
    """`text` is the comment's whole line."""
    line, start = comment.line, comment.column - 1
    for attempt in _ATTEMPT.finditer(text, start):
        # On a line of its own it must come first, so that commenting out a layer takes its suppression along.
        if attempt.start() > start and not text[:start].strip():
            return
        directive = _DIRECTIVE.match(text, attempt.end())
        names = list(_RULE.finditer(text, *directive.span("rules"))) if directive else []
        if not directive or not names:
            yield _invalid("this comment suppresses nothing", comment._replace(column=attempt.start() + 1), _HOW)
            continue
        for name in names:
            rule, span = name[0].lower(), Span(line, name.start() + 1, line, name.end() + 1, comment.file)
            if problem := rule_problem(rule, silenced=True):
                yield _invalid(problem, span)
            else:
                yield Suppression(rule, span, None if directive["file"] else extents.around(line))


def _invalid(message: str, span: Span, *help: str) -> Diagnostic:
    return Diagnostic("invalid-suppression", message, span, "warning", help=help)


class _Extents:
    """The lines that a comment speaks for."""

    def __init__(self, source: Source) -> None:
        self._written = [number for number, text in enumerate(source.lines, 1) if text.lstrip(" \t-")[:1] not in "#"]
        """The lines that hold more than a dash or a comment."""
        self._layers: dict[int, range] = {}
        self._keys: dict[int, range] = {}
        for table in _tables(source):
            for name, value in table.values.items():
                line = table.keys[name].span.line
                self._keys.setdefault(line, range(line, max(value.span.end_line, line) + 1))
                if name.lower() in _LAYER_LISTS and isinstance(value, Items):
                    for layer in value.items:
                        lines = range(layer.span.line, layer.span.end_line + 1)
                        self._layers.update(dict.fromkeys(lines, lines))

    def around(self, line: int) -> range:
        """The layer on that line or, for a comment alone, on the next; failing that, the key and its value."""
        index = bisect_left(self._written, line)
        target = self._written[index] if index < len(self._written) else line
        return self._layers.get(target) or self._keys.get(target) or range(target, target + 1)


class _PythonExtents:
    def __init__(self, source: Source) -> None:
        every = [each for each in ast.walk(python.parse(source)) if isinstance(each, ast.stmt | ast.Call)]
        self._lines = sorted({range(each.lineno, (each.end_lineno or 0) + 1) for each in every}, key=_outer_first)
        self._source = source

    def around(self, line: int) -> range:
        """What starts on that line or, for a comment alone, on the next; failing that, what ends on it."""
        index = bisect_left(self._lines, line, key=lambda lines: lines.start)
        following = self._lines[index] if index < len(self._lines) else None
        if following and (following.start == line or self._source.line(line).lstrip().startswith("#")):
            return following
        return next((each for each in reversed(self._lines[:index]) if line in each), range(line, line + 1))


def _outer_first(lines: range) -> tuple[int, int]:
    return lines.start, -lines.stop


def _tables(source: Source) -> Iterator[Table]:
    for root in document.parse(source):
        yield from (node for node in document.walk(root) if isinstance(node, Table))
