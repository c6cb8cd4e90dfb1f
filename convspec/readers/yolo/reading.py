"""A model file as one network for each of its scales, by the stock rules or by its project's own parser."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from convspec import worker
from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.readers.yaml.document import Table
from convspec.readers.yolo import findings, wiring
from convspec.readers.yolo.file import ModelFile, read_file
from convspec.readers.yolo.fixes.checker import RowChecker, RowFix
from convspec.readers.yolo.fork import parsers, signs
from convspec.readers.yolo.lower import lowered
from convspec.readers.yolo.network import Yolo


def read_yolo(source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
    file = read_file(source, root, scale, config)
    file = _run(file) if config.get("run-code") else signs.with_signs(file)
    checker = RowChecker(file)
    warnings = [
        *file.signs,
        *findings.missing_keys(file),
        *findings.unused_rows(file, lambda: _putting_rows_to_use(file, checker)),
        *findings.stale_comments(file, lambda: checker.mends(file.rows, {})),
    ]
    if file.traces:
        from convspec.readers.yolo.fork.network import ForkYolo

        return [ForkYolo(file, one, checker, warnings) for one in file.scales]
    warnings += [*findings.unknown_modules(file), *findings.unknown_activation(file), *findings.ignored_keys(file)]
    if any(file.module(row) is None for row in file.rows):
        from convspec.readers.yolo import hidden_indices

        warnings += hidden_indices.warnings(file, checker)
    if config.get("run-code"):
        warnings = [each._replace(help=tuple(filter(findings.RUN_CODE.__ne__, each.help))) for each in warnings]
    return [Yolo(file, one, checker, warnings) for one in file.scales]


def _run(file: ModelFile) -> ModelFile:
    """With the project's own parser. Failing that, the stock rules serve, and a warning says why."""
    module = parsers.PACKAGE if file.repository.is_package else parsers.REPOSITORY
    own = sorted(parsers.around(file.source.path), key=lambda parser: parser.module != module)
    stock = signs.with_signs(file)
    if not own and not (stock.signs or stock.activation_is_unknown or any(findings.unknown_modules(stock))):
        return stock
    from convspec.readers.yolo.fork.build import Unreadable
    from convspec.readers.yolo.fork.network import with_its_code

    try:
        if not (found := own or (parsers.installed() if file.repository.is_package else [])):
            raise Unreadable("no `ultralytics/nn/tasks.py` or `models/yolo.py` is above it or the working directory")
        worker.require(*parsers.LIBRARIES[found[0].module])
        return with_its_code(file, found[0], is_its_own=bool(own))
    except Unreadable as error:
        warning = error.diagnostics[0]._replace(span=file.keys.span("backbone"), severity="warning")
        return stock._replace(signs=(warning, *stock.signs))


def _putting_rows_to_use(file: ModelFile, checker: RowChecker) -> RowFix | None:
    """An inserted row often leaves every index at the right stride, and shows only as rows that nothing reads."""
    from convspec.readers.yolo.fixes.candidates import Candidates

    make = Candidates(lowered(file, file.scales[0], {}))
    fix = checker.first_that_mends(make.renumbered(lambda one: not wiring.dead(one.rows)))
    return fix if fix and checker.mends(file.rows, {}) else None  # if the file has errors, they speak of the indices
