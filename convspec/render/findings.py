"""A diagnostic as text: a headline, the source lines with labels, then notes and help."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic, Span, file_of
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import listed, quoted
from convspec.render.terminal import Style, display_width, harmless

FAULTS = {"unreadable", "internal-fault"}
"""The rules that say a file could not be checked, rather than that it is wrong."""

_WIDEST_LINE = 120
_LONGEST_TEXT = 600
_NUMBER = re.compile(r"\d+(,\d{3})*")


class _Mark(NamedTuple):
    """An underline in the source."""

    span: Span
    text: str = ""
    primary: bool = False


def distinct(reports: Sequence[Report], *, show_info: bool) -> list[Diagnostic]:
    """One file's findings. One that several of its variants share is given once, even if its numbers differ."""
    if any(report.model for report in reports):
        return _of_models(reports, show_info=show_info)
    shared: dict[object, dict[str | None, Diagnostic]] = {}
    for report in reports:
        once_each = {(found.rule, found.span, found.message, found.layer): found for found in report.diagnostics}
        seen: Counter[object] = Counter()
        for found in once_each.values():
            if show_info or found.severity != "info":
                kind = found.rule, found.severity, found.span, _NUMBER.sub("", found.message)
                seen[kind] += 1  # so that a variant's second finding of a kind pairs with the others' second
                shared.setdefault((kind, seen[kind]), {})[report.variant] = found
    return [_merged(by_variant, len(reports), reports[0].variant_kind) for by_variant in shared.values()]


def _of_models(reports: Sequence[Report], *, show_info: bool) -> list[Diagnostic]:
    """Models of one file may share a part. A finding in it is given once, and says whose it is."""
    shared: dict[object, tuple[Diagnostic, dict[str | None, None]]] = {}
    for report in reports:
        for found in (each for each in report.diagnostics if show_info or each.severity != "info"):
            shared.setdefault((found.rule, found.span, found.message), (found, {}))[1][report.model] = None
    return [
        found._replace(notes=(f"in {quoted(models)}", *found.notes)) if len(reports) > 1 else found
        for found, models in shared.values()
    ]


def _merged(by_variant: dict[str | None, Diagnostic], count: int, kind: str) -> Diagnostic:
    variant, found = next(iter(by_variant.items()))
    if len(by_variant) < count:
        found = found._replace(message=f"{found.message} ({at_variants(kind, list(by_variant))})")
    if len({(each.message, each.help) for each in by_variant.values()}) > 1:
        where = f"{_at(kind)} every {kind}" if len(by_variant) == count else f"{_at(kind)} each of these {kind}s"
        found = found._replace(
            notes=(*found.notes, f"this happens {where}; the numbers shown are for {kind} {variant}")
        )
    return found


def at_variants(kind: str, names: Sequence[str | None]) -> str:
    return f"{_at(kind)} {kind}{'s' if len(names) > 1 else ''} {listed(names)}"


def _at(kind: str) -> str:
    return "at" if kind == "scale" else "in"


def place(path: str, span: Span | None) -> str:
    return harmless(file_of(span, path)) + (f":{span.line}:{span.column}" if span else "")


def message_lines(diagnostic: Diagnostic, path: str) -> list[str]:
    """A diagnostic for a tool that shows the source itself."""
    here = file_of(diagnostic.span, path)
    labels = [
        f"line {span.line}{'' if file_of(span, path) == here else f' of {file_of(span, path)}'}: {text}"
        for span, text in dict.fromkeys(diagnostic.labels)
        if text
    ]
    rest = [*(f"note: {text}" for text in diagnostic.notes), *(f"help: {text}" for text in diagnostic.help)]
    return [_plain(text) for text in (diagnostic.message, *labels, *rest)]


def diagnostic_text(diagnostic: Diagnostic, path: str, source: Source | None, style: Style) -> str:
    span, severity = diagnostic.span, diagnostic.severity
    kind = style.paint(severity, f"{severity}[{diagnostic.rule}]")
    lines = [f"{place(path, span)}: {kind}: {style.paint('strong', _plain(diagnostic.message))}"]
    marks = [_Mark(span, primary=True)] if span else []
    marks += [_Mark(label.span, label.text) for label in dict.fromkeys(diagnostic.labels)]
    gutter = len(str(max((mark.span.line for mark in marks), default=0)))
    by_file: dict[str, list[_Mark]] = {}
    for mark in marks:
        by_file.setdefault(file_of(mark.span, path), []).append(mark)
    for file, own in by_file.items():
        shown = source if file == path and (source or not own[0].span.file) else _source_of(file)
        if shown is not None and shown.text.strip():
            if file != file_of(span, path):
                lines.append(f"{' ' * gutter} {style.paint('frame', '-->')} {place(path, own[0].span)}")
            lines += _snippet(own, shown, gutter, severity, style)
        else:
            places = (f"{place(path, mark.span)}: {_plain(mark.text)}" for mark in own if mark.text and mark.span.file)
            lines += [f"{' ' * gutter} {style.paint('frame', '-->')} {text}" for text in places]
    for word, texts in (("note", diagnostic.notes), ("help", diagnostic.help)):
        lines += [
            f"{' ' * gutter} {style.paint('frame', '=')} {style.paint('strong', word)}: {_plain(text)}"
            for text in texts
        ]
    return "\n".join(lines)


def _source_of(file: str) -> Source | None:
    try:
        return Source.decode(Path(file).read_bytes(), file)
    except OSError:
        return None


def _plain(text: str) -> str:
    return harmless(text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 100]} ... {text[-80:]}")


def _snippet(marks: list[_Mark], source: Source, gutter: int, severity: str, style: Style) -> Iterator[str]:
    def framed(number: object, text: str) -> str:
        return f"{style.paint('frame', f'{number:>{gutter}} |')} {text}".rstrip()

    last_line, last_left = 0, 0
    for span, text, primary in sorted(marks, key=lambda mark: (mark.span.line, not mark.primary, mark.span.column)):
        whole = source.line(span.line)
        start = span.column - 1
        end = span.end_column - 1 if span.end_line == span.line else len(whole.rstrip())
        # Of a long line, only the part around the mark is shown.
        left = max(start - _WIDEST_LINE // 3, 0) if len(whole) > _WIDEST_LINE and end > _WIDEST_LINE else 0
        right = left + _WIDEST_LINE
        lead, trail = "..." if left else "", "..." if len(whole) > right else ""
        if last_line and span.line > last_line + 1:
            yield style.paint("frame", f"{'':>{gutter}} :")
        if (span.line, left) != (last_line, last_left):
            yield framed(span.line, lead + _visible(whole[left:right]) + trail)
        last_line, last_left = span.line, left
        indent = " " * _width(lead + whole[left:start])
        underline = ("^" if primary else "-") * max(_width(whole[start : min(end, right)]), 1)
        yield framed("", indent + style.paint(severity if primary else "frame", f"{underline} {_plain(text)}".rstrip()))


def _visible(text: str) -> str:
    return harmless(text.replace("\t", "    "))


def _width(text: str) -> int:
    return display_width(_visible(text))
