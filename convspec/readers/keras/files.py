"""Makes a network of each kind of file that holds a Keras config: `.keras`, `.h5` and JSON."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from convspec.diagnostics import NetworkError, Span, fault
from convspec.diagnostics.source import LINE_BREAK, Source
from convspec.graph.network import Network
from convspec.readers.detect import Unchecked
from convspec.readers.importing.errors import INVALID, MALFORMED, invalid, problem
from convspec.readers.keras.config import is_model, parsed
from convspec.readers.keras.network import KerasNetwork
from convspec.readers.keras.stores import Archive, Hdf5

_BY_KERAS = re.compile(r'"module"\s*:\s*"keras[".]|"batch_input_shape\\?"')
_OTHER_NETWORK = re.compile(r'"convspec"\s*:')
_NAME = re.compile(r'"name"\s*:\s*("([^"\\\n]*)")')


def read_saved(path: Path, *, is_hdf5: bool) -> Network:
    store = Hdf5(path) if is_hdf5 else Archive(path)
    config, version = store.config()
    data = _loaded(config)
    with _well_formed():
        if not is_model(data):
            message = "the file does not hold the model's layers: those of a subclassed model exist only as Python code"
            raise Unchecked(*invalid(message, "check that code, as in `convspec check model.py:build`").diagnostics)
        model, parser = parsed(data, version)
        return KerasNetwork(str(path), model, parser.data_format, store)


def read_json(source: Source) -> Network | None:
    is_by_keras = _BY_KERAS.search(source.text)
    if _OTHER_NETWORK.search(source.text) or not (is_by_keras or '"layers' in source.text):
        return None
    try:
        source.check_size()
        data = _loaded(source.text)
        data = _loaded(data) if isinstance(data, str) else data  # as `json.dump(model.to_json(), file)` writes it
    except NetworkError:
        if is_by_keras:
            raise
        return None
    if not is_model(data):
        return None
    with _well_formed():
        model, parser = parsed(data, str(data.get("keras_version", "")))
        network = KerasNetwork(source.path, model, parser.data_format)
    return network.changed(source=source, places=_name_spans(parser.layer_names, source))


def _loaded(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        span = Span(error.lineno, error.colno, error.lineno, error.colno + 1)
        raise fault(INVALID, f"the model's config is not valid JSON, or is cut short: {error.msg}", span) from None
    except (RecursionError, ValueError):
        raise fault("limit-exceeded", "the model's config is nested too deeply, or holds too long a number") from None


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise invalid(f"the model's config is malformed: {problem(error)}") from None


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
