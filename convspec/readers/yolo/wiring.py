"""Questions and edits that concern only which row reads which."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from convspec.diagnostics import Span
from convspec.diagnostics.source import Source
from convspec.readers.yolo.rows import Row

Rows = tuple[Row, ...]

_NUMBER_COMMENT = re.compile(r"[\s,\]]*#\s*(\d{1,4})(?=\s*$|\s*[-(]\s*(?:P\d|stage)|,\s|\s+<)")
_MOST_MOVED = 16
_MOST_TO_RENUMBER = 20_000  # rows times distinct indices
_SHIFTS = (1, -1, 2, -2, 3, -3)


def dead(rows: Sequence[Row]) -> set[int]:
    """The rows that the last one does not depend on."""
    live = {len(rows) - 1}
    for row in reversed(rows):
        if row.number in live or row.module == "ImagePoolingAttn":  # it hands the text on, outside the rows
            live.update([row.number, *(number for number in row.reads if number is not None)])
    return set(range(len(rows))) - live


def upstream(rows: Sequence[Row], number: int) -> set[int]:
    """A row and all that it depends on."""
    return set(range(number + 1)) - dead(rows[: number + 1]) if number >= 0 else set()


def replaced(rows: Rows, row: Row) -> Rows:
    return (*rows[: row.number], row, *rows[row.number + 1 :])


def inserted(rows: Rows, new: Sequence[Row]) -> Rows:
    """With the rows in `new`, which have their numbers already. Every index, even a wrong one, follows its row."""
    start = new[0].number

    def moved(number: int) -> int:
        return number + len(new) if number >= start else number

    def renumbered(row: Row) -> Row:
        number = moved(row.number)
        indices = [moved(index) if index >= 0 else moved(row.number + index) - number for index in row.indices]
        return row._replace(number=number).reading(indices)

    return (*rows[:start], *new, *map(renumbered, rows[start:]))


class NumberComment(NamedTuple):
    row: int
    says: int
    span: Span


def number_comments(rows: Sequence[Row], source: Source) -> list[NumberComment]:
    """Comments such as `# 9` and `# 3-P3/8`, unless the file's numbers are plainly something else, such as sizes."""
    found = []
    numbers = Counter(row.span for row in rows)  # a row that takes several may be marked with any of them
    for row in rows:
        line = row.span.end_line
        if numbers[row.span] == 1 and (match := _NUMBER_COMMENT.match(source.line(line), row.span.end_column - 1)):
            found.append(
                NumberComment(row.number, int(match[1]), Span(line, match.start(1) + 1, line, match.end(1) + 1))
            )
    rising = sum(a.says < b.says for a, b in pairwise(found))
    return [one for one in found if abs(one.row - one.says) <= _MOST_MOVED] if 2 * rising >= len(found) - 1 else []


class Renumbering(NamedTuple):
    rows: Rows
    changed: list[Row]
    moved: int
    """How many indices change."""
    reason: str
    by_comments: bool


def renumberings(rows: Rows, comments: Sequence[NumberComment]) -> Iterator[Renumbering]:
    """What the indices would be if rows had been inserted or deleted and nobody had brought them up to date."""
    indices = sorted({index for row in rows for index in row.indices if index >= 0})
    if len(indices) * len(rows) > _MOST_TO_RENUMBER:
        return
    if stale := [comment for comment in comments if comment.row != comment.says]:
        by_comments = {index: index + _shift_at(index, comments) for index in indices}
        shifts = {comment.row - comment.says for comment in stale}
        reason = _reason(min(shifts), stale[0].says) if len(shifts) == 1 else "rows were inserted or deleted"
        yield from _applied(rows, by_comments, reason, by_comments=True)
    for shift in _SHIFTS:
        for first in indices:
            moves = {index: index + shift for index in indices if index >= first}
            yield from _applied(rows, moves, _reason(shift, first), by_comments=False)


def _shift_at(index: int, comments: Sequence[NumberComment]) -> int:
    """How far the row that had this number has moved, going by the nearest comment at or above it."""
    return next((comment.row - comment.says for comment in reversed(comments) if comment.says <= index), 0)


def _reason(shift: int, first: int) -> str:
    """`first` is the old number of the first row that is known to have moved."""
    were = "a row was" if abs(shift) == 1 else f"{abs(shift)} rows were"
    return f"{were} inserted above row {first + shift}" if shift > 0 else f"{were} deleted near row {first + shift}"


def _applied(rows: Rows, moves: Mapping[int, int], reason: str, *, by_comments: bool) -> Iterator[Renumbering]:
    if min(moves.values(), default=0) < 0:
        return
    whole = [row.reading([moves.get(index, index) for index in row.indices]) for row in rows]
    # People often bring the head up to date and forget the rest.
    for new in (whole, [*whole[:-1], rows[-1]]) if whole[-1] != rows[-1] else (whole,):
        changed = [row for row, old in zip(new, rows, strict=True) if row.source != old.source]
        if changed and all(None not in row.reads for row in new):
            count = sum(a != b for row in changed for a, b in zip(row.indices, rows[row.number].indices, strict=True))
            yield Renumbering(tuple(new), changed, count, reason, by_comments)
