"""Puts a solution into a spec's file, changing nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from convspec.diagnostics import NetworkError, UsageError, fault
from convspec.diagnostics.source import LINE_BREAK, Source
from convspec.project.saving import save
from convspec.readers import read_text
from convspec.readers.spec.network import Spec

_COMMENT = re.compile(r"(^|[ \t]+)#.*")
_BYTE_ORDERS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


def write_solution(path: Path, solution: Mapping[str, int]) -> None:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    # Naming the byte order keeps the mark as text, and escapes keep any bytes that are not UTF-8.
    encoding = _BYTE_ORDERS.get(data[:2], "utf-8")
    changed = with_solution(data.decode(encoding, "surrogateescape"), solution)
    save(path, changed.encode(encoding, "surrogateescape"))


def with_solution(text: str, solution: Mapping[str, int]) -> str:
    mark, body = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    changed = body
    try:
        for name, colon, start, end in reversed(list(_ranges(_readable(body)))):
            if name in solution:
                value = _replacement(body[colon:start], body[start:end], solution[name], body[end:])
                changed = changed[:colon] + value + changed[end:]
        before, after = (_data(version) for version in (body, changed))
        faithful = after == before | {"unknowns": before["unknowns"] | dict(solution)}
    except (NetworkError, yaml.YAMLError):
        faithful = False
    if not faithful:
        raise fault(
            "unwritable",
            "cannot write the solution without changing something else",
            None,
            "put the values under `unknowns` by hand",
        )
    return mark + changed


def _readable(text: str) -> str:
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _data(text: str) -> dict[str, Any]:
    (spec,) = read_text(Source(_readable(text)))
    assert isinstance(spec, Spec)
    return spec.parsed.data


def _ranges(text: str) -> Iterator[tuple[str, int, int, int]]:
    """Each unknown's name, the end of its key, and where its value starts and ends."""
    events = yaml.parse(text, Loader=yaml.SafeLoader)  # its marks count characters; libyaml's need not
    next(event for event in events if isinstance(event, yaml.MappingStartEvent))
    for key, first in _entries(events):
        if key.value.lower() != "unknowns" or not isinstance(first, yaml.MappingStartEvent):
            _end_of(first, events)
            continue
        for name, value in _entries(events):
            yield name.value, text.index(":", name.end_mark.index) + 1, value.start_mark.index, _end_of(value, events)
        return


def _entries(events: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    """A mapping's keys, each with the first event of its value. The caller reads the rest of the value."""
    while isinstance(key := next(events), yaml.ScalarEvent):
        yield key, next(events)


def _end_of(event: Any, events: Iterator[Any]) -> int:
    """Read a value to its end, and give the offset after its last character."""
    end = int(event.end_mark.index)
    if isinstance(event, yaml.CollectionStartEvent):
        child: Any
        while not isinstance(child := next(events), yaml.CollectionEndEvent):
            end = _end_of(child, events)
        return _end_of(child, events) if event.flow_style else end
    return end


def _replacement(gap: str, old: str, value: int, following: str) -> str:
    """`value` in place of `old`. A range over several lines leaves its comments behind."""
    if not LINE_BREAK.search(gap + old):
        return f"{gap}{value}"
    lines, breaks = LINE_BREAK.split(gap + old), LINE_BREAK.findall(gap + old)
    kept = f" {value}" + (match[0] if (match := _COMMENT.search(lines[0])) else "")
    for line_break, line in zip(breaks, lines[1:-1], strict=False):
        if match := _COMMENT.search(line):
            kept += line_break + _indent(line) + match[0].lstrip()
    # What follows the range on its last line must not run into a comment.
    rest_of_line = LINE_BREAK.split(following, maxsplit=1)[0]
    if "#" in kept and rest_of_line.strip():
        indent = _indent(lines[-1])
        kept += breaks[-1] + indent[: len(indent) - len(_indent(rest_of_line))]
    return kept


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
