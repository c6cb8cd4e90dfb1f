"""Counts a spec's layers without building them, so that one with far too many is refused at once."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

from convspec import limits
from convspec.dims import NotFixed, Undecided
from convspec.dims.expression import ExpressionError, Value
from convspec.graph.builder import too_many_layers
from convspec.layers.needs import NoShape
from convspec.readers.spec.model import REQUIRED, Entry, Parsed
from convspec.readers.spec.scope import Scope

_UNKNOWN = object()


def check_extent(parsed: Parsed, names: Scope) -> None:
    """Refuse a spec that surely has too many layers. What depends on a shape or on `i` counts as the least it can."""
    _Counter(parsed, names).count(None, {})


class _Counter:
    def __init__(self, parsed: Parsed, names: Scope) -> None:
        self._parsed = parsed
        self._names = names
        self._counts: dict[tuple[str | None, str], int] = {}

    def count(self, block: str | None, arguments: Mapping[str, Value]) -> int:
        key = block, repr(arguments)
        if key not in self._counts:
            scope = self._scope(block, arguments)
            total = 0
            for entry in self._parsed.entries[block]:
                total += self._entry(entry, scope)
                if total > limits.LAYERS:
                    raise too_many_layers(self._parsed.span((*entry.where, "repeat")))
            self._counts[key] = total
        return self._counts[key]

    def _scope(self, block: str | None, arguments: Mapping[str, Value]) -> Scope:
        scope = Scope(self._names, _unknown)
        for param, default in self._parsed.blocks.get(block or "", {}).get("params", {}).items():
            if param in arguments and arguments[param] is not _UNKNOWN:
                scope.values[param] = arguments[param]
            elif param in arguments or default == REQUIRED:
                scope.define(param, _unknown)
            else:
                scope.define(param, partial(scope.evaluate, default, _accept))
        return scope

    def _entry(self, entry: Entry, scope: Scope) -> int:
        if "repeat" not in entry.data:
            return self._copy(entry, scope)
        copies = _value(entry.data["repeat"], scope)
        if type(copies) is not int or copies < 1:
            return 1
        inner = Scope(scope, _unknown)
        inner.define("i", _unknown)
        return 1 + copies * self._copy(entry, inner)

    def _copy(self, entry: Entry, scope: Scope) -> int:
        if entry.kind is not None or _value(entry.data.get("when", True), scope) != 1:
            return 1
        return 1 + self.count(entry.type, {key: _value(value, scope) for key, value in entry.options.items()})


def _value(written: Any, scope: Scope) -> Value:
    try:
        return scope.evaluate(written, _accept)
    except (NoShape, NotFixed, Undecided, ExpressionError):
        return _UNKNOWN


def _unknown() -> NoReturn:
    raise NoShape


def _accept(*_: object) -> None:
    """Drop a requirement. It is stated when the layers are built."""
