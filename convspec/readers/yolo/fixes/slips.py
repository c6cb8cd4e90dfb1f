"""Finds the row that was mistyped: the small change that leaves it most like the other rows and custom."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from convspec import limits
from convspec.graph.conventions import LIKE_A_SIBLING, PER_STEP, Geometry, edit_cost, factor_oddness, near
from convspec.limits import Budget
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.rows import Row, replaced, unused_rows
from convspec.readers.yolo.values import is_integer, is_number

KERNEL, STRIDE, PADDING = ("k", "kernel_size"), ("s", "stride"), ("p", "padding", "p1")
_DILATION, _EXTRA, _SCALE = ("d", "dilation"), ("output_padding", "p2"), ("scale_factor",)
_FLAGS = ("shortcut", "c3k")

# On the scale of `oddness`.
_RESIZES_AGAIN = 2.0
_UNUSED_ROW = 2.0
_SHIFT = 0.3
_MISREAD = 2.0
"""Of a kernel or a flag that is as large as a count of channels."""
_NOT_WRITTEN = 0.3

_FEWEST_CHANNELS = 16


class RowSlip(NamedTuple):
    score: float
    """Below 0 if the row gains more in plausibility than the edit costs."""
    row: Row
    """As it may have been meant."""
    why: str = ""


class RowSlips:
    """Scores each change of one number, or of the arguments' places, by how much more usual it makes its row."""

    def __init__(self, file: ModelFile, budget: Budget) -> None:
        self._file, self._rows, self._budget = file, file.rows, budget
        self._patterns = Counter(map(self._pattern, self._rows))

    def ranked(self, numbers: Iterable[int]) -> list[RowSlip]:
        """The slips in the rows with these numbers, likeliest first. Of equals, the last row comes first."""
        rows = [self._rows[number] for number in sorted(numbers, reverse=True)]
        found = [slip for row in rows for slip in self._arguments(row)] + list(self._indices(rows))
        return sorted((slip for slip in found if slip.score < 0), key=lambda slip: round(slip.score, 2))

    # What might have been meant

    def _indices(self, rows: list[Row]) -> Iterator[RowSlip]:
        """Wrong indices that may have meant the row above: it is the usual input, or nothing else reads it."""
        unused = unused_rows(self._rows)
        nearest = self._budget.shortlist(rows, limits.FIX_ROWS)
        for row in (row for row in nearest if row.number - 1 not in row.reads):
            for position, index in enumerate(self._budget.shortlist(row.indices, limits.FIX_CANDIDATES)):
                new = row.repointed(position, row.number - 1)
                is_usual = new.indices[position] == -1
                revives = unused and unused_rows(replaced(self._rows, new)) < unused
                mends = bool(revives or (is_usual and row.reads[position] is None))
                if gain := _UNUSED_ROW * mends + LIKE_A_SIBLING * is_usual:
                    yield RowSlip(edit_cost(index, new.indices[position]) - gain, new)

    def _arguments(self, row: Row) -> Iterator[RowSlip]:
        before = self._oddness(row)

        def slip(new: Row, cost: float, why: str = "") -> RowSlip:
            return RowSlip(self._oddness(new) - before + cost, new, why)

        for names in (KERNEL, STRIDE, PADDING, _DILATION, _EXTRA, _SCALE):
            if (found := self._file.argument(row, *names)) and is_integer(old := found.value):
                cost = _NOT_WRITTEN * max(found.position + 1 - len(row.args), 0)
                slips = []
                for new in near(old, least=int(names not in (PADDING, _EXTRA))):
                    why = {STRIDE: f"give row {row.number} stride {new}", _SCALE: f"upsample by {new}"}.get(names, "")
                    changed = self._file.with_argument(row, found.position, new)
                    slips.append(slip(changed, cost + edit_cost(old, new, of_kernel=names == KERNEL), why))
                likely = sorted((each for each in slips if each.score < 0), key=lambda each: each.score)
                yield from self._budget.shortlist(likely, limits.FIX_ROW_VALUES)
        kernel, stride = self._file.argument(row, *KERNEL), self._file.argument(row, *STRIDE)
        if kernel and stride and stride.position < len(row.args):
            half = self._file.with_argument(row, kernel.position, stride.value)
            swapped = self._file.with_argument(half, stride.position, kernel.value)
            yield slip(swapped, 2 * PER_STEP, "the kernel comes before the stride")
        if row.repeats > 1:
            yield slip(row._replace(repeats=1), PER_STEP, f"each repeat of row {row.number} resizes again")
        second = self._file.argument(row, *KERNEL, *_FLAGS)
        is_misread = second is not None and second.position == 1 and is_integer(second.value, _FEWEST_CHANNELS)
        for args, why in self._shifted(row):
            yield slip(row._replace(args=args), _SHIFT - _MISREAD * is_misread, why)

    def _shifted(self, row: Row) -> Iterator[tuple[list[Any], str]]:
        """The arguments with one more or one fewer at the front, which puts all the others in their places."""
        args, takes_channels = row.args, self._file.argument(row, "c2", "in_channels") is not None
        if len(args) < 2:
            return
        if not takes_channels and is_integer(args[0], _FEWEST_CHANNELS):
            yield args[1:], "it keeps its channels, so leave them out"
        elif self._file.argument(row, "c2") and is_integer(args[1], _FEWEST_CHANNELS):
            yield args[1:], "the input channels are supplied, so leave them out"
        elif self._file.argument(row, "c2") and is_integer(args[0]) and args[0] < _FEWEST_CHANNELS // 2:
            nearest = [*self._rows[row.number + 1 : row.number + 2], *reversed(self._rows[: row.number])]
            if count := next(filter(None, (self._file.argument(other, "c2") for other in nearest)), None):
                yield [count.value, *args], "the output channels come first"

    # How unusual a row is

    def _oddness(self, row: Row) -> float:
        pattern = self._pattern(row)
        if pattern is None:
            return 0
        others = self._patterns[pattern] - (pattern == self._pattern(self._rows[row.number]))
        kernel, module = self._file.argument(row, *KERNEL), self._file.module(row)
        is_default = kernel and 1 != kernel.value == self._file.parameters(row)[kernel.position].default
        odd = pattern.oddness if isinstance(pattern, Geometry) else factor_oddness(pattern)
        resizes = (pattern.stride if isinstance(pattern, Geometry) else pattern) != 1
        stacked = row.repeats > 1 and module is not None and not module.signature.takes_repeats
        return odd + _RESIZES_AGAIN * (resizes and stacked) - LIKE_A_SIBLING * bool(others or is_default)

    def _pattern(self, row: Row) -> Geometry | float | None:
        """Its window or its scale, if those are plain numbers."""

        def value(names: tuple[str, ...], otherwise: Any = None) -> Any:
            found = self._file.argument(row, *names)
            return otherwise if found is None or found.value in (None, "None") else found.value

        if is_number(scale := value(_SCALE)):
            return float(scale)
        kind = "transposed" if "Transpose" in row.module else "pool" if "Pool" in row.module else "conv"
        kernel = value(KERNEL)
        stride, dilation = value(STRIDE, kernel if kind == "pool" else 1), value(_DILATION, 1)
        if not all(is_integer(each, 1) for each in (kernel, stride, dilation)):
            return None
        padding, extra = value(PADDING, (dilation * (kernel - 1) + 1) // 2), value(_EXTRA, 0)
        is_plain = is_integer(padding) and is_integer(extra)
        return Geometry(kind, kernel, stride, dilation, 2 * padding, extra) if is_plain else None
