"""Turns the YAML parser's complaint into the slip that was most likely made."""

from __future__ import annotations

import re

import yaml

from convspec import limits
from convspec.diagnostics import NetworkError, Span, fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import shortened

_NO_SPACE = re.compile(r"[ -]*(\w+):([^\s/].*)")
_ODD_SPACE = re.compile(r"[ -]*(?:\w+:)?([\xa0\u2000-\u200b\u202f\u3000])")
_FOREIGN = re.compile(r"\s*(```|//)")
_HINTS = {
    "mapping values are not allowed": "check this line's indentation, and quote a value that holds `: `",
    "expected ','": "check for a missing comma or bracket; a value that holds `[`, `?` or `: ` needs quotes here",
}


def syntax_error(error: yaml.MarkedYAMLError, source: Source) -> NetworkError:
    mark = error.problem_mark or error.context_mark
    line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    span = Span(line, column, line, column + 1)
    text = source.line(line)
    if "\t" in text[: len(text) - len(text.lstrip(" \t-"))]:
        return fault("yaml-syntax", "this line is indented with a tab", span, "indent with spaces")
    if "depth" in str(error.problem) or "nesting" in str(error.problem):
        return too_deep(span)
    start = error.context_mark
    # YAML takes each of these slips for plain text, and may notice only on the next line.
    for number in (start.line + 1 if start else line, line - 1, line):
        if slip := _slip(source.line(number), number, in_flow="flow" in str(error.context)):
            return slip
    context = f" ({error.context} from line {start.line + 1})" if error.context and start else ""
    hints = [hint for sign, hint in _HINTS.items() if sign in str(error.problem)]
    return fault("yaml-syntax", f"this is not valid YAML: {error.problem}{context}", span, *hints)


def too_deep(span: Span) -> NetworkError:
    return fault("limit-exceeded", f"the YAML is nested deeper than the limit of {limits.NESTING}", span)


def _slip(text: str, line: int, *, in_flow: bool) -> NetworkError | None:
    def at(start: int, end: int) -> Span:
        return Span(line, start + 1, line, end + 1)

    if match := _ODD_SPACE.match(text):
        message = f"this is the character U+{ord(match[1]):04X}, which looks like a space but is not one"
        return fault("yaml-syntax", message, at(*match.span(1)), "type a plain space")
    if match := _FOREIGN.match(text):
        hint = "remove the Markdown fence" if match[1] == "```" else "a comment starts with `#`"
        return fault("yaml-syntax", "this line is not YAML", at(*match.span(1)), hint)
    if not in_flow and (match := _NO_SPACE.fullmatch(text)):
        key, value = shortened(match[1]), shortened(match[2])
        span = at(match.start(1), match.end())
        return fault("yaml-syntax", f"`{key}:` needs a space after the colon", span, f"write `{key}: {value}`")
    return None
