"""Finds a wrong index that an unknown module would hide.

An unknown module may resize its map, so a `Concat` after it fits any index. Most such modules keep the size, though.
If the file fails on that assumption, and other indices would mend it, the indices are probably wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import quoted, shortened
from convspec.dims import symbol
from convspec.graph import Tensor
from convspec.readers.yolo import wiring
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fixes.candidates import Candidates
from convspec.readers.yolo.fixes.checker import RowChecker
from convspec.readers.yolo.lower import lowered
from convspec.readers.yolo.rows import Row
from convspec.readers.yolo.toolkit.call import Module, RowCall

_RESIZES = re.compile(r"down|(?<!gro)up|sampl|pool(?!ing|former)|stem|embed|merg|focus|spd|depth$|carafe", re.I)
_KEEPS_SIZE = "keeps its size"


def warnings(file: ModelFile, checker: RowChecker) -> Iterator[Diagnostic]:
    """At most one, for the first join that fails on the assumption. `checker` is that of the file as it is."""
    assumed = {row.number for row in file.rows if _likely_keeps_size(file, row)}
    if not assumed:
        return
    rows = (_keeping_size(row) if row.number in assumed else row for row in file.rows)
    modules = {**file.modules, _KEEPS_SIZE: Module(_same_size, given_channels=False, opaque=True)}
    copy = file._replace(rows=tuple(rows), modules=modules)
    model = lowered(copy, file.scales[0], {})
    for row in filter(copy.joins, copy.rows):
        levels = [model.level(number) for number in row.reads]
        wanted = levels[row.indices.index(-1) if -1 in row.indices else 0]
        for place, level in enumerate(levels):
            if level and wanted and level.base == wanted.base and level != wanted:
                make = Candidates(model)
                candidates = chain(make.renumbered(lambda one: one.moved > 1), make.repointed(row, place, wanted))
                fix = RowChecker(copy).first_that_mends(candidates)
                if fix and checker.mends(file.rows, {}):  # otherwise an error already speaks of the indices
                    above = sorted(assumed & wiring.upstream(file.rows, row.number))
                    names = quoted(dict.fromkeys(shortened(file.rows[number].module) for number in above), "or")
                    clash = f"row {row.reads[place]} has {level.short}, where {wanted.short} is needed"
                    message = f"{row}: unless {names} changes the size, {clash}"
                    mended = tuple(old.reading(new.indices) for old, new in zip(file.rows, fix.rows, strict=True))
                    found = Diagnostic(
                        "unknown-module", message, row.spans[f"from#{place}"], "warning", str(row.number)
                    )
                    yield found.with_help(
                        [fix._replace(rows=mended).written(file), "or declare the module that resizes"]
                    )
                return


def _likely_keeps_size(file: ModelFile, row: Row) -> bool:
    """An unknown module with one input, of which nothing suggests a stride: its name, a 2, or a join right after it."""
    unknown = file.module(row) is None and not isinstance(row.source, list) and row.number > 0
    before_join = any(map(file.joins, file.rows[row.number + 1 : row.number + 2]))
    return unknown and not before_join and not _RESIZES.search(row.module) and 2 not in row.args


def _keeping_size(row: Row) -> Row:
    return row._replace(module=_KEEPS_SIZE, repeats=1, args=[], is_redefined=False)


def _same_size(call: RowCall, x: Tensor) -> Tensor:
    call.declared = symbol(f"c{call.row.number}")
    return call.extra_params(x, None, call.declared)
