"""Tries a fix on a copy of the rows, at every scale and every claimed size, before it is offered."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import groupby
from typing import NamedTuple

from convspec import limits
from convspec.diagnostics import ConvspecError, Fix, NetworkError, TextEdit
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import listed
from convspec.graph import Requirement
from convspec.graph.network import Settings
from convspec.limits import Budget
from convspec.readers.yaml.document import Table, parse
from convspec.readers.yolo import trial_run
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.keys import ModelScale
from convspec.readers.yolo.lower import lowered, row_of
from convspec.readers.yolo.rows import Row, Rows, number_comments, read_rows
from convspec.readers.yolo.values import is_list

_MOST_FIXES = 2
_DASH = re.compile(r"\s*-\s+")
_PLAIN = re.compile(r"[A-Za-z_][\w.]*")


class RowFix(NamedTuple):
    """Other rows for a file, which may or may not mend it."""

    text: str
    rows: Rows
    cause: int | None = None
    """The row that it says is to blame."""
    note: str | None = None
    alone: bool = False
    """Whether it explains so much that no other fix is worth offering."""

    def with_edits(self, file: ModelFile) -> Fix:
        return Fix(self.text, _text_edits(file, self.rows))


class _EarlierSearch(NamedTuple):
    """What came of looking for fixes for one failure, which other scales may have too."""

    whole: Sequence[RowFix] = ()
    rejected: Set[str] = frozenset()
    """The keys of the fixes that were tried and not offered."""


class RowChecker:
    """Tries fixes on copies of a file's rows. All its scales share one, and with it the results and the budget."""

    def __init__(self, file: ModelFile, budget: Budget) -> None:
        self._file = file
        self.budget = budget
        self._cost = limits.FIX_LAYERS // limits.FIX_FORK_MODELS if file.traces else len(file.rows)
        """The layers in the last copy, which the next is taken to have too."""
        self._results: dict[object, int | None] = {}
        self._searches: dict[object, _EarlierSearch] = {}

    def offer(
        self, kinds: Iterable[Iterable[RowFix]], failure: Requirement, scale: ModelScale, settings: Settings
    ) -> list[RowFix]:
        """The first fix of each kind that mends the whole file; failing that, one that gets past the failing row."""
        key = failure.span, failure.need.rule, failure.need.option
        if key not in self._searches and not self.budget.spend(self._cost):  # making candidates takes time too
            return []
        earlier = self._searches.get(key, _EarlierSearch())
        whole: list[RowFix] = []
        passing: list[RowFix] = []
        tried = set(earlier.rejected)
        for kind in [[fix] for fix in earlier.whole] or kinds:
            for fix in self.budget.shortlist(kind, limits.FIX_CANDIDATES):
                if _key(fix.rows) in earlier.rejected or any(fix.rows == other.rows for other in whole):
                    continue
                tried.add(_key(fix.rows))
                stop = self._failing_row(fix.rows, scale, settings)
                if stop is None and self.mends(fix.rows, settings):
                    whole.append(fix)
                    break
                if stop is None:
                    passing.insert(0, fix)
                elif self._as_numbered_now(stop, fix) > row_of(failure.layer):
                    passing.append(fix)
            if len(whole) == _MOST_FIXES or (whole and whole[0].alone):
                break
        self._searches[key] = _EarlierSearch(whole, tried - {_key(fix.rows) for fix in whole or passing[:1]})
        qualified = [] if whole else [self._qualified(fix, scale, settings) for fix in passing[:1]]
        return whole or ([] if self.budget.cut_short else qualified)  # a copy that was refused seems to fail

    def first_that_mends(self, candidates: Iterable[RowFix]) -> RowFix | None:
        likeliest = self.budget.shortlist(candidates, limits.FIX_CANDIDATES)
        return next((fix for fix in likeliest if self.mends(fix.rows, {})), None)

    def mends(self, rows: Rows, settings: Settings) -> bool:
        return all(self._failing_row(rows, scale, settings) is None for scale in self._file.scales)

    def works_at_multiples(self, multiple: int, scale: ModelScale, settings: Settings) -> bool:
        sizes = {"H": f"{multiple} * rows", "W": f"{multiple} * columns"}
        return self._failing_row(self._file.rows, scale, {**settings, **sizes}) is None

    def _qualified(self, fix: RowFix, scale: ModelScale, settings: Settings) -> RowFix:
        """A fix that does not mend the whole file, with words that say how far it gets."""
        if (stop := self._failing_row(fix.rows, scale, settings)) is not None:
            row = self._as_numbered_now(stop, fix)
            return fix._replace(text=f"{fix.text}; the next error is then in what is now row {row}")
        works = [other.name for other in self._file.scales if self._failing_row(fix.rows, other, settings) is None]
        return fix._replace(text=f"{fix.text}, which mends only scale {listed(works)}")

    def _as_numbered_now(self, number: int, fix: RowFix) -> int:
        """The present number of a row that comes below any that the fix inserts."""
        return number - (len(fix.rows) - len(self._file.rows))

    def _failing_row(self, rows: Rows, scale: ModelScale, settings: Settings) -> int | None:
        """The first row that fails, or None. Whatever cannot be tried fails at once."""
        key = _key(rows), scale, tuple(settings.items())
        if key not in self._results:
            is_traced_anyway = self._file.traces and rows == self._file.rows and not settings
            if not is_traced_anyway and not self.budget.spend(self._cost):
                return 0
            try:
                model = lowered(self._file._replace(rows=rows), scale, settings)
                trial_run.check(model)
                self._cost = self._cost if self._file.traces else len(model.builder.graph.nodes)
                self._results[key] = model.first_failing_row()
            except ConvspecError:
                self._results[key] = 0
        return self._results[key]


def _key(rows: Rows) -> str:
    return repr([row.items for row in rows])


# From changed rows to edits of the text


def _text_edits(file: ModelFile, rows: Rows) -> tuple[TextEdit, ...]:
    """The edits that make the text read as `rows`. Empty if they do not: an anchor, say, may carry one further."""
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
    for name, before, after in zip(("from", "repeats", "module", "args"), old.items, new.items, strict=True):
        if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
            pairs = {f"{name}#{position}": pair for position, pair in enumerate(zip(before, after, strict=True))}
        else:
            pairs = {name: (before, after)}
        yield from (TextEdit(old.spans[key], _text(b)) for key, (a, b) in pairs.items() if _text(a) != _text(b))


def _row_text(row: Row) -> str:
    return _text(row.items)


def _text(value: object) -> str:
    if is_list(value):
        return f"[{', '.join(map(_text, value))}]"
    return json.dumps(value) if isinstance(value, str) and not _PLAIN.fullmatch(value) else str(value)
