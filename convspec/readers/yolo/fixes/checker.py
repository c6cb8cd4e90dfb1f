"""Tries a fix on a copy of the rows, at every scale and every claimed size, before it is offered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from itertools import islice
from typing import NamedTuple

from convspec import limits
from convspec.diagnostics import ConvspecError, Fix
from convspec.diagnostics.words import listed
from convspec.graph import Requirement
from convspec.graph.network import Settings
from convspec.limits import Budget
from convspec.readers.yolo import trial_run
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fixes.row_edits import text_edits
from convspec.readers.yolo.lower import lowered, row_of
from convspec.readers.yolo.rows import ModelScale
from convspec.readers.yolo.wiring import Rows

_MOST_FIXES = 2


class RowFix(NamedTuple):
    """Other rows for a file, which may or may not mend it."""

    text: str
    rows: Rows
    cause: int | None = None
    """The row that it says is to blame."""
    note: str | None = None
    alone: bool = False
    """Whether it explains so much that no other fix is worth offering."""

    def written(self, file: ModelFile) -> Fix:
        return Fix(self.text, text_edits(file, self.rows))


class _Tried(NamedTuple):
    """What came of looking for fixes for one failure."""

    whole: Sequence[RowFix] = ()
    set_aside: Set[str] = frozenset()
    """The texts of the fixes that were tried and not offered, which the other scales need not try."""


class RowChecker:
    """All the scales of a file share one, and with it the results and the budget."""

    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self.budget = Budget()
        self._cost = limits.FIX_LAYERS // limits.FIX_FORK_MODELS if file.traces else len(file.rows)
        """The layers in the last copy, which the next is taken to have too."""
        self._stops: dict[object, int | None] = {}
        self._searches: dict[object, _Tried] = {}

    def offer(
        self, kinds: Iterable[Iterable[RowFix]], failure: Requirement, scale: ModelScale, settings: Settings
    ) -> list[RowFix]:
        """The first fix of each kind that mends the whole file; failing that, one that gets past the failing row."""
        key = failure.span, failure.need.rule, failure.need.option
        if key not in self._searches and not self.budget.spend(self._cost):  # making candidates takes time too
            return []
        earlier = self._searches.get(key, _Tried())  # another scale may have failed in the same way
        whole: list[RowFix] = []
        passing: list[RowFix] = []
        tried = set(earlier.set_aside)
        for kind in [[fix] for fix in earlier.whole] or kinds:
            for fix in islice(kind, limits.FIX_CANDIDATES):
                if fix.text in earlier.set_aside or any(fix.rows == other.rows for other in whole):
                    continue
                tried.add(fix.text)
                stop = self._stop(fix.rows, scale, settings)
                if stop is None and self.mends(fix.rows, settings):
                    whole.append(fix)
                    break
                if stop is None:
                    passing.insert(0, fix)
                elif self._as_numbered_now(stop, fix) > row_of(failure.layer):
                    passing.append(fix)
            if len(whole) == _MOST_FIXES or (whole and whole[0].alone):
                break
        self._searches[key] = _Tried(whole, tried - {fix.text for fix in whole or passing[:1]})
        qualified = [] if whole else [self._qualified(fix, scale, settings) for fix in passing[:1]]
        return whole or ([] if self.budget.cut_short else qualified)  # a copy that was refused seems to fail

    def first_that_mends(self, kind: Iterable[RowFix]) -> RowFix | None:
        return next((fix for fix in islice(kind, limits.FIX_CANDIDATES) if self.mends(fix.rows, {})), None)

    def mends(self, rows: Rows, settings: Settings) -> bool:
        return all(self._stop(rows, scale, settings) is None for scale in self._file.scales)

    def works_at_multiples(self, multiple: int, scale: ModelScale, settings: Settings) -> bool:
        sizes = {"H": f"{multiple} * rows", "W": f"{multiple} * columns"}
        return self._stop(self._file.rows, scale, {**settings, **sizes}) is None

    def _qualified(self, fix: RowFix, scale: ModelScale, settings: Settings) -> RowFix:
        """With the words that say how far it falls short."""
        if (stop := self._stop(fix.rows, scale, settings)) is not None:
            row = self._as_numbered_now(stop, fix)
            return fix._replace(text=f"{fix.text}; the next error is then in what is now row {row}")
        works = [other.name for other in self._file.scales if self._stop(fix.rows, other, settings) is None]
        return fix._replace(text=f"{fix.text}, which mends only scale {listed(works)}")

    def _as_numbered_now(self, number: int, fix: RowFix) -> int:
        """For a row below any that the fix inserts."""
        return number - (len(fix.rows) - len(self._file.rows))

    def _stop(self, rows: Rows, scale: ModelScale, settings: Settings) -> int | None:
        """The first row that fails, or None. Whatever cannot be tried fails at once."""
        written = repr([(row.source, row.repeats, row.module, row.args) for row in rows])
        key = written, scale, tuple(settings.items())
        if key not in self._stops:
            is_traced_anyway = self._file.traces and rows == self._file.rows and not settings
            if not is_traced_anyway and not self.budget.spend(self._cost):
                return 0
            try:
                model = lowered(self._file._replace(rows=rows), scale, settings)
                trial_run.check(model)
                self._cost = self._cost if self._file.traces else len(model.builder.graph.nodes)
                self._stops[key] = model.first_failing_row()
            except ConvspecError:
                self._stops[key] = 0
        return self._stops[key]
