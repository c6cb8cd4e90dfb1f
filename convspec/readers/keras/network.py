"""A Keras model as a network."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from convspec.diagnostics import NetworkError, Span, fault
from convspec.diagnostics.source import LINE_BREAK, Source
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import KERAS
from convspec.readers.importing.faults import INVALID, MALFORMED, invalid, problem
from convspec.readers.importing.inputs import free_sizes, named_input
from convspec.readers.importing.names import Names
from convspec.readers.keras.archive import Archive
from convspec.readers.keras.config import Parser, is_model
from convspec.readers.keras.lower import KerasImporter

_KERAS_MODULE = re.compile(r'"module"\s*:\s*"keras[".]')
_OTHER_NETWORK = re.compile(r'"convspec"\s*:')
_NAME = re.compile(r'"name"\s*:\s*("([^"\\\n]*)")')


def read_archive(path: Path) -> Network:
    archive = Archive(path)
    data = _parsed(archive.config())
    if not is_model(data):
        raise invalid(
            "the file does not hold the model's layers: those of a subclassed model exist only as Python code",
            "build it as a Sequential or Functional model, or export it to ONNX",
        )
    return KerasNetwork(str(path), data, archive=archive)


def read_json(source: Source) -> Network | None:
    if _OTHER_NETWORK.search(source.text):
        return None
    try:
        source.check_size()
        data = _parsed(source.text)
    except NetworkError:
        if _KERAS_MODULE.search(source.text):
            raise
        return None
    return KerasNetwork(source.path, data, source=source) if is_model(data) else None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        span = Span(error.lineno, error.colno, error.lineno, error.colno + 1)
        raise fault(INVALID, f"the model's config is not valid JSON, or is cut short: {error.msg}", span) from None
    except (RecursionError, ValueError):
        raise fault("limit-exceeded", "the model's config is nested too deeply, or holds too long a number") from None


class KerasNetwork(Network):
    def __init__(self, path: str, data: Any, *, archive: Archive | None = None, source: Source | None = None) -> None:
        self.path = path
        self.source = source
        self._archive = archive
        parser = Parser()
        try:
            self._model = parser.model(data)
            self.dialect = KERAS._replace(channels_last=parser.data_format != "channels_first")
            names = Names(["N"])
            self._inputs = [
                named_input(each.name, each.input_shape(), self.dialect, names) for each in self._model.inputs
            ]
        except MALFORMED as error:
            raise invalid(f"the model's config is malformed: {problem(error)}") from None
        self.name = self._model.name
        self._places = _name_spans(parser.layer_names, source) if source else {}

    def lower(self, builder: Builder) -> None:
        self._lowered(builder)

    def _lowered(self, builder: Builder) -> KerasImporter:
        importer = KerasImporter(builder, self._inputs, self._archive, self._places)
        importer.run(self._model)
        return importer

    def names(self) -> set[str]:
        return free_sizes(self._inputs)

    def stored_weights(self) -> Mapping[str, Any] | None:
        importer = self._lowered(self.builder())
        return importer.weights if importer.weights and (self._archive or importer.has_every_value) else None


def _name_spans(layer_names: Counter[str], source: Source) -> dict[str, Span]:
    """The first `"name": ...` of each layer whose name no other layer has."""
    starts = [0, *(found.end() for found in LINE_BREAK.finditer(source.text))]
    places: dict[str, Span] = {}
    for found in _NAME.finditer(source.text):
        if layer_names[found[2]] == 1:
            line = bisect_right(starts, found.start(1))
            column = found.start(1) - starts[line - 1] + 1
            places.setdefault(found[2], Span(line, column, line, column + len(found[1])))
    return places
