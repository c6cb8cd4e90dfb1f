"""Changes to one row, and the difference between a model file's rows and changed ones as edits to its text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from convspec.diagnostics import NetworkError, TextEdit
from convspec.diagnostics.source import Source
from convspec.readers.yaml.document import Table, parse
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.rows import Row, read_rows
from convspec.readers.yolo.toolkit.arguments import NO_DEFAULT
from convspec.readers.yolo.values import is_list
from convspec.readers.yolo.wiring import Rows, number_comments

_DASH = re.compile(r"\s*-\s+")
_PLAIN = re.compile(r"[A-Za-z_][\w.]*")


class Argument(NamedTuple):
    position: int
    value: Any


def argument(file: ModelFile, row: Row, *names: str) -> Argument | None:
    """The first of these parameters that the module has."""
    for position, parameter in enumerate(file.parameters(row)):
        if parameter.name in names:
            return Argument(position, row.args[position] if position < len(row.args) else parameter.default)
    return None


def with_argument(file: ModelFile, row: Row, position: int, value: Any) -> Row:
    """With one argument set, and the defaults written out for any that are missing before it."""
    missing = file.parameters(row)[len(row.args) : position + 1]
    args = [*row.args, *(None if one.default is NO_DEFAULT else one.default for one in missing)]
    args[position] = value
    return row._replace(args=args)


def repointed(row: Row, position: int, number: int) -> Row:
    """An index that counts back stays one that does. The row above is -1 wherever that is the custom."""
    indices = list(row.indices)
    is_usual = not isinstance(row.source, list) or (position == 0 and row.module == "Concat")
    counts_back = indices[position] < 0 or (number == row.number - 1 and is_usual)
    indices[position] = number - row.number if counts_back else number
    return row.reading(indices)


def text_edits(file: ModelFile, rows: Rows) -> tuple[TextEdit, ...]:
    """No edits, unless the edited text reads as `rows`: an anchor, say, may carry an edit further."""
    edits: list[TextEdit] = []
    written: list[Row] = []
    comments = {comment.row: comment for comment in number_comments(file.rows, file.source)}
    # An inserted row has the span of the row below it. So do the further numbers of a row that takes several.
    olds, news = ([list(run) for _, run in groupby(each, lambda row: row.span)] for each in (file.rows, rows))
    for (old, *further), run in zip(olds, news, strict=True):
        *inserted, new = run[: len(run) - len(further)]
        written += [*inserted, new]
        edits += _insertion(file.source, old, inserted)
        edits += _changes(old, new)
        if (comment := comments.get(old.number)) and comment.says == old.number != new.number:
            edits.append(TextEdit(comment.span, str(new.number)))
    try:
        root, *_ = parse(file.source.edited(edits))
        faithful = isinstance(root, Table) and list(map(_row_text, read_rows(root))) == list(map(_row_text, written))
    except NetworkError:
        return ()
    return tuple(edits) if faithful else ()


def _insertion(source: Source, below: Row, rows: list[Row]) -> list[TextEdit]:
    before = source.line(below.span.line)[: below.span.column - 1]
    dashed = _DASH.fullmatch(before)
    gap = source.newline + before if dashed else f",{source.newline}{' ' * len(before)}"
    return [TextEdit(below.span.start, "".join(_row_text(row) + gap for row in rows))] if rows else []


def _changes(old: Row, new: Row) -> Iterator[TextEdit]:
    for name, before, after in zip(("from", "repeats", "module", "args"), _items(old), _items(new), strict=True):
        if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
            pairs = {f"{name}#{position}": pair for position, pair in enumerate(zip(before, after, strict=True))}
        else:
            pairs = {name: (before, after)}
        yield from (TextEdit(old.spans[key], _text(b)) for key, (a, b) in pairs.items() if _text(a) != _text(b))


def _items(row: Row) -> list[object]:
    return [row.source, row.repeats, row.module, row.args]


def _row_text(row: Row) -> str:
    return _text(_items(row))


def _text(value: object) -> str:
    if is_list(value):
        return f"[{', '.join(map(_text, value))}]"
    return json.dumps(value) if isinstance(value, str) and not _PLAIN.fullmatch(value) else str(value)
