"""A model file as one network for each of its scales, by the stock rules or by its project's own parser."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from convspec import worker
from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.limits import Budget
from convspec.readers.yaml.document import Table
from convspec.readers.yolo import findings
from convspec.readers.yolo.file import ModelFile, read_file
from convspec.readers.yolo.fixes.checker import RowChecker
from convspec.readers.yolo.fork import detect
from convspec.readers.yolo.network import Yolo


def read_yolo(source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
    file = read_file(source, root, scale, config)
    file = _by_its_own_parser(file) if file.may_run_code else detect.with_signs(file)
    checker = RowChecker(file, Budget())
    warnings = findings.warnings(file, checker)
    if file.traces:
        from convspec.readers.yolo.fork.network import ForkYolo

        return [ForkYolo(file, one, checker, warnings) for one in file.scales]
    return [Yolo(file, one, checker, warnings) for one in file.scales]


def _by_its_own_parser(file: ModelFile) -> ModelFile:
    """The file, to be read by its project's parser. If that cannot run, the stock rules serve, with a warning."""
    module = detect.PACKAGE if file.repository.is_package else detect.REPOSITORY
    own = sorted(detect.parsers_around(file.source.path), key=lambda parser: parser.module != module)
    stock = detect.with_signs(file)
    if not own and not (stock.signs or stock.activation_is_unknown or any(findings.unknown_modules(stock))):
        return stock
    from convspec.readers.yolo.fork.build import Unreadable
    from convspec.readers.yolo.fork.network import with_its_code

    try:
        if not (found := own or (detect.installed_parsers() if file.repository.is_package else [])):
            raise Unreadable("no `ultralytics/nn/tasks.py` or `models/yolo.py` is above it or the working directory")
        worker.require(*detect.LIBRARIES[found[0].module])
        return with_its_code(file, found[0], is_its_own=bool(own))
    except Unreadable as error:
        warning = error.diagnostics[0]._replace(span=file.keys.span("backbone"), severity="warning")
        return stock._replace(signs=(warning, *stock.signs))
