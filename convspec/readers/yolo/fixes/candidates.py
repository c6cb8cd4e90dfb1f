"""Candidates for a fix, by kind and likeliest first. None is offered before it has been tried."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from convspec import limits
from convspec.diagnostics.words import listed
from convspec.dims import Size
from convspec.graph.conventions import LARGEST_KERNEL
from convspec.limits import Budget
from convspec.readers.yolo.file import Argument
from convspec.readers.yolo.fixes.checker import RowFix
from convspec.readers.yolo.fixes.slips import KERNEL, PADDING, STRIDE, RowSlips
from convspec.readers.yolo.lower import LoweredModel
from convspec.readers.yolo.rows import (
    NumberComment,
    Row,
    Rows,
    inserted,
    number_comments,
    replaced,
    unused_rows,
    upstream,
)
from convspec.readers.yolo.toolkit.levels import Level
from convspec.readers.yolo.values import is_integer, is_number, written

_MOST_LISTED = 8
_CONVINCING = -1.0
"""The score of a slip below which no other fix is offered beside it."""
_SHIFTS = (1, -1, 2, -2, 3, -3)


def _as_text(row: Row) -> str:
    return f"`[{written(row.source)}, {row.repeats}, {row.module}, {written(row.args)}]`"


class Candidates:
    """Makes fixes to try. Each public method gives those of one kind, lazily."""

    def __init__(self, model: LoweredModel, budget: Budget) -> None:
        self._budget = budget
        self._model = model
        self._file = model.file
        self._rows = model.file.rows

    def of_slips(self, row: Row) -> Iterator[RowFix]:
        """Put right a row that is out of line, at or above `row`."""
        suspects = upstream(self._rows, row.number)
        for score, new, why in RowSlips(self._file, self._budget).ranked(suspects):
            if new.source == self._rows[new.number].source:
                yield self._rewrite(new, why)._replace(alone=score < _CONVINCING)
            elif self._plausible(new):
                where = "" if new.number == row.number else f" in row {new.number}"
                rows = replaced(self._rows, new)
                yield RowFix(f"read `{written(new.source)}`{where}", rows, new.number, alone=score < _CONVINCING)

    # Which row is read

    def _ends_a_stage(self, number: int) -> bool:
        """Whether a row is the last of a run with one stride, as the source of a skip connection nearly always is."""
        after = self._model.level(number + 1)
        return after is None or after != self._model.level(number)

    def _plausible(self, row: Row) -> bool:
        """Whether its `from` is usual: no row twice, one stride for a join, and the finest map first for a head."""
        module = self._file.module(row)
        levels = [level for level in map(self._model.level, row.reads) if level]
        if len(set(row.reads)) < len(set(self._rows[row.number].indices)):
            return False
        if module and module.joins:
            return len(set(levels)) == len({level.base for level in levels})
        return not (module and module.head) or all(levels[0].stride <= one.stride for one in levels[1:2])

    def _mid_stage(self, rows: Sequence[Row]) -> int:
        """How many of their indices name a row that ends no stage."""
        return sum(not self._ends_a_stage(index) for row in rows for index in row.indices if index >= 0)

    def renumbered(self, wanted: Callable[[Renumbering], bool]) -> Iterator[RowFix]:
        """Move the indices as if rows had been inserted or deleted."""
        unread = len(unused_rows(self._rows))

        def likely(one: Renumbering) -> bool:
            old = [self._rows[row.number] for row in one.changed]
            tidier = one.by_comments or self._mid_stage(one.changed) < max(self._mid_stage(old), 1)
            keeps_rows = one.by_comments or len(unused_rows(one.rows)) <= unread
            return tidier and keeps_rows and all(map(self._plausible, one.changed)) and wanted(one)

        def oddness(one: Renumbering) -> tuple[int, bool, int]:
            return len(unused_rows(one.rows)), not one.by_comments, self._mid_stage(one.rows)

        indices = sorted({index for row in self._rows for index in row.indices if index >= 0})
        if len(indices) * len(self._rows) > limits.FIX_RENUMBERING:
            self._budget.narrowed = True
            return
        every = _renumberings(self._rows, indices, number_comments(self._rows, self._file.source))
        for one in sorted(filter(likely, every), key=oddness):
            changes = [f"`{written(row.source)}` in row {row.number}" for row in one.changed]
            if len(changes) > _MOST_LISTED:
                changes[_MOST_LISTED:] = [f"likewise in {len(changes) - _MOST_LISTED} more"]
            if one.moved == 1:
                yield RowFix(f"read {changes[0]}", one.rows, alone=True)
            else:
                note = f"it looks as if {one.reason}, which explains {one.moved} wrong indices at once"
                yield RowFix(f"renumber: read {listed(changes)}", one.rows, note=note, alone=True)

    def targets(self, row: Row, position: int, level: Level | None) -> list[int]:
        """The rows that an index may have meant: those at `level`, or at any that the row does not read yet."""
        others = {number for place, number in enumerate(row.reads) if place != position}
        taken = {self._model.level(number) for number in others}
        index = row.indices[position]
        near = index if index >= 0 else row.number + index

        def suits(number: int) -> bool:
            found = self._model.level(number)
            return number not in others and (found == level if level else found not in taken)

        def oddness(number: int) -> tuple[int, bool, int]:
            rows = replaced(self._rows, row.repointed(position, number))
            return len(unused_rows(rows)), index >= 0 and not self._ends_a_stage(number), abs(number - near)

        nearest = sorted(filter(suits, range(row.number)), key=lambda number: abs(number - near))
        return sorted(self._budget.shortlist(nearest, limits.FIX_ROWS), key=oddness)

    def repointed(self, row: Row, position: int, level: Level | None) -> Iterator[RowFix]:
        """Change one index, without leaving more rows unused."""
        index, before = row.indices[position], len(unused_rows(self._rows))
        for number in self.targets(row, position, level):
            rows = replaced(self._rows, new := row.repointed(position, number))
            if len(unused_rows(rows)) <= before:
                slip = index >= 0 and abs(number - index) == 1 and level is not None
                cause = "inserted" if number > index else "deleted"
                note = f"an index is out by one like this when a row above has been {cause}" if slip else None
                yield RowFix(f"read `{written(new.source)}`", rows, note=note)

    def other_inputs(self, row: Row) -> list[Iterator[RowFix]]:
        """A kind for each index of a row whose inputs need not have one stride."""
        return [self.repointed(row, position, None) for position in range(len(row.reads))]

    def upsampled(self, row: Row) -> Iterator[RowFix]:
        """Bring every input to the finest of their strides."""
        levels = {number: level for number in row.reads if number is not None and (level := self._model.level(number))}
        if levels.keys() != set(row.reads) or len({level.base for level in levels.values()}) > 1:
            return
        finest = min(level.stride for level in levels.values())
        new: list[Row] = []
        moved: dict[int | None, int] = {}
        for number, level in levels.items():
            if level.stride != finest:
                args = ["None", _plain(level.stride / finest), "nearest"]
                new.append(Row(row.number + len(new), number, 1, "nn.Upsample", args, row.span, row.spans))
            moved[number] = number if level.stride == finest else new[-1].number
        if new:
            reads = [moved[number] for number in row.reads]
            rows = inserted(self._rows, new)
            rows = replaced(rows, rows[row.number + len(new)].reading(reads))
            text = f"insert {listed(map(_as_text, new))} above it, read `{written(reads)}`, and renumber the rows after"
            yield RowFix(f"bring them to stride {finest}: {text}", rows)

    # What a row does

    def _rewrite(self, row: Row, why: str = "") -> RowFix:
        text = f"write row {row.number} as {_as_text(row)}"
        return RowFix(f"{why}: {text}" if why else text, replaced(self._rows, row), row.number)

    def _with(self, row: Row, argument: Argument, value: Any, why: str = "") -> RowFix:
        return self._rewrite(self._file.with_argument(row, argument.position, value), why)

    def restrided(self, row: Row, position: int, other: int) -> Iterator[RowFix]:
        """Change one stride on a branch that only one of two inputs comes through."""
        a, b = row.reads[position], row.reads[other]
        first, second = self._model.level(a), self._model.level(b)
        if a is None or b is None or first is None or second is None:
            return
        above_a, above_b = upstream(self._rows, a), upstream(self._rows, b)
        ratio = second.stride / first.stride
        for number in sorted(above_a ^ above_b, reverse=True):
            yield from self._scaled_stride(self._rows[number], ratio if number in above_a else 1 / ratio)

    def _scaled_stride(self, row: Row, ratio: Fraction) -> Iterator[RowFix]:
        kernel = self._file.argument(row, *KERNEL)
        stride, factor = self._file.argument(row, *STRIDE), self._file.argument(row, "scale_factor")
        if factor and is_number(factor.value) and (new := Fraction(factor.value) / ratio) > 1:
            yield self._with(row, factor, _plain(new), f"upsample by {new}")
        if stride and is_integer(stride.value):
            new = stride.value / ratio if "Transpose" in row.module else stride.value * ratio
            if new == 1 or (new == 2 and not (kernel and kernel.value == 1)):  # which would skip half its input
                yield self._with(row, stride, int(new), f"give row {row.number} stride {new}")

    def repadded(self, row: Row) -> Iterator[RowFix]:
        """Make a row's output exactly its input over its stride."""
        kernel, padding = self._file.argument(row, *KERNEL), self._file.argument(row, *PADDING)
        stride = self._file.argument(row, *STRIDE)
        if not kernel or not is_integer(k := kernel.value) or k > LARGEST_KERNEL:
            return
        s = stride.value if stride and is_integer(stride.value) else 1
        amount = (k - s + 1) // 2
        if padding and amount >= 0 and padding.value != amount:
            padded = self._file.with_argument(row, padding.position, amount)
            yield self._rewrite(padded)
            if extra := self._file.argument(row, "output_padding"):
                yield self._with(padded, extra, (k - s) % 2)
        if k % 2 == 0:
            yield self._with(row, kernel, k + 1)

    def changed(self, row: Row, names: Sequence[str], values: Callable[[Any], Sequence[Any]]) -> Iterator[RowFix]:
        """Other values for a number in `args`, which `values` makes from the present one."""
        if (found := self._file.argument(row, *names)) and is_number(found.value):
            for value in dict.fromkeys(values(found.value)):
                if value != found.value:
                    yield self._with(row, found, value)

    def unstacked(self, row: Row) -> Iterator[RowFix]:
        yield self._rewrite(row._replace(repeats=1), "use one copy, and more rows for more")

    def shortened(self, row: Row) -> Iterator[RowFix]:
        yield self._rewrite(row._replace(args=row.args[: len(self._file.parameters(row))]))

    def with_channels(self, row: Row, option: str, have: Size) -> Iterator[RowFix]:
        """Write the channels that really come in, and the same for the output if the two were equal."""
        if found := self._file.argument(row, option):
            position, old = found
            yield self._rewrite(new := self._file.with_argument(row, position, have))
            if row.args[position + 1 : position + 2] == [old]:
                yield self._rewrite(self._file.with_argument(new, position + 1, have))

    def with_piece(self, row: Row, piece: int, count: Size) -> Iterator[RowFix]:
        """Give one piece of a `CBLinear` other channels."""
        if (found := self._file.argument(row, "sizes")) and isinstance(count, int):
            sizes = list(found.value)
            sizes[piece] = count
            yield self._with(row, found, sizes)

    def without_size(self, row: Row) -> Iterator[RowFix]:
        """Put `None` first in an upsampling whose `size` is missing, or is taken for its channels."""
        if len(row.args) > 1 and self._file.argument(row, "scale_factor"):
            rest = row.args[1:] if is_number(row.args[1]) else row.args
            yield self._rewrite(row._replace(args=["None", *rest]), "the output's size comes first")

    def as_conv(self, row: Row) -> Iterator[RowFix]:
        """A plain convolution, as the module whose channels the parser supplies and scales."""
        if row.module in ("nn.Conv2d", "Conv2", "RepConv") and len(row.args) > 1:
            why = "use `Conv`, whose channels the parser supplies and scales"
            yield self._rewrite(row._replace(module="Conv", args=row.args[1:5]), why)

    def keeping_channels(self, row: Row) -> Iterator[RowFix]:
        """Give a row the channels that are written for the nearest row above it that has any."""
        number = row.reads[0]
        while number is not None and number >= 0 and not isinstance(self._rows[number].source, list):
            if found := self._file.argument(self._rows[number], "c2"):
                yield self._rewrite(row._replace(args=[found.value, *row.args[1:]]))
                return
            number = self._rows[number].reads[0]

    def as_c3_ghost(self, row: Row) -> Iterator[RowFix]:
        if row.module == "GhostBottleneck":
            yield self._rewrite(row._replace(module="C3Ghost", args=row.args[:1]))

    def after_a_conv(self, row: Row) -> Iterator[RowFix]:
        conv = row._replace(repeats=1, module="Conv", args=[row.args[0], 1, 1])
        rows = inserted(self._rows, [conv])
        rows = replaced(rows, rows[row.number + 1].reading([-1]))
        yield RowFix(f"insert {_as_text(conv)} above it to change the channels, and renumber the rows after", rows)


def _plain(value: Fraction) -> float:
    """A factor as it would be typed."""
    return int(value) if value.denominator == 1 else float(value)


# Indices that were left as they were when rows were inserted or deleted


class Renumbering(NamedTuple):
    rows: Rows
    changed: list[Row]
    moved: int
    """How many indices change."""
    reason: str
    by_comments: bool


def _renumberings(rows: Rows, indices: Sequence[int], comments: Sequence[NumberComment]) -> Iterator[Renumbering]:
    """What the indices would be if rows had been inserted or deleted and nobody had brought them up to date."""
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
    """Say what moved the rows. `first` is the old number of the first that is known to have moved."""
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
