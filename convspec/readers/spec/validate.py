"""Holds a spec against the JSON Schema.

Each layer meets only its own type's schema. That is several times quicker than one schema with a
branch for each type, and leaves no doubt about which branch was meant.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator

from convspec.diagnostics import Diagnostic, Span
from convspec.diagnostics.words import closest, did_you_mean, shortened
from convspec.layers.options import Schema
from convspec.layers.registry import registry
from convspec.readers.spec import schema
from convspec.readers.spec.model import MOST_PROBLEMS, Entry, Parsed
from convspec.readers.spec.violations import violations

_REMEMBERED = 10_000


class _Checker:
    """Validates mappings key by key and remembers the answers, since layers mostly repeat one another."""

    def __init__(self, rules: Schema) -> None:
        self.whole = Draft202012Validator(rules)
        self._rules = rules
        self._keys = Draft202012Validator(rules | {"properties": dict.fromkeys(rules["properties"], True)})
        self._values: dict[str, Draft202012Validator] = {}
        self._valid: set[object] = set()

    def accepts(self, data: dict[str, Any]) -> bool:
        if len(self._valid) > _REMEMBERED:
            self._valid.clear()
        if tuple(data) not in self._valid:
            if not self._keys.is_valid(data):
                return False
            self._valid.add(tuple(data))
        return all(map(self._accepts_value, data, data.values()))

    def _accepts_value(self, key: str, value: Any) -> bool:
        is_name = key in ("name", "from") and value and isinstance(value, str)  # one is as good as another
        fact = f"{key}: {'name' if is_name else repr(value)}"
        if fact not in self._valid:
            if key not in self._values:
                self._values[key] = Draft202012Validator(self._rules["properties"][key])
            if not self._values[key].is_valid(value):
                return False
            self._valid.add(fact)
        return True


def problems(parsed: Parsed) -> Iterator[Diagnostic]:
    yield from violations(_outline().iter_errors(parsed.data), parsed)
    uses: dict[str, _Checker | None] = {}
    for name, block in parsed.blocks.items():
        params = block.get("params", {}) if isinstance(block, dict) else None
        uses[name] = _Checker(schema.block_use_schema(params)) if isinstance(params, dict) else None
    for entries in parsed.entries.values():
        for entry in entries:
            yield from _entry_problems(entry, parsed, uses)


@cache
def _outline() -> Draft202012Validator:
    return Draft202012Validator(schema.outline(None))


@cache
def _checker(type_name: str) -> _Checker:
    return _Checker(schema.layer_schema(registry().types[type_name].cls))


def _entry_problems(entry: Entry, parsed: Parsed, uses: Mapping[str, _Checker | None]) -> list[Diagnostic]:
    data: Any = entry.data
    if not isinstance(data, dict) or not isinstance(data.get("type"), str) or not data["type"]:
        return [_without_type(data, parsed.span(entry.where))]
    if entry.kind is None and entry.type not in uses:
        return [_unknown_type(entry, parsed)]
    checker = _checker(entry.kind.name) if entry.kind else uses[entry.type]
    if checker is None or checker.accepts(data):
        return []
    return violations(checker.whole.iter_errors(data), parsed, entry)


def _without_type(data: Any, span: Span) -> Diagnostic:
    if not isinstance(data, dict):
        name = data.removeprefix("type:") if isinstance(data, str) and data else "..."
        hint = f"write `{{type: {shortened(name)}}}`"
        return Diagnostic("schema", "a layer must be a mapping with a `type`", span, help=(hint,))
    keys = list(islice(data, MOST_PROBLEMS))
    message = "this layer needs a `type`"
    if "type" not in data and (slip := next((key for key in keys if closest(key, ["type"])), None)):
        message += f"; is `{shortened(slip)}` meant to be that?"
    nested = len(keys) == 1 and registry().find(keys[0])
    return Diagnostic("schema", message, span, help=(f"write `{{type: {keys[0]}, ...}}`",) if nested else ())


def _unknown_type(entry: Entry, parsed: Parsed) -> Diagnostic:
    hint = did_you_mean(entry.type, [*islice(parsed.blocks, 500), *registry().types])
    message = f"unknown layer type `{shortened(entry.type)}`{hint}"
    help = () if hint else ("define it under `blocks`, install its plugin, or stand in for it with `opaque`",)
    span = parsed.span((*entry.where, "type"))
    return Diagnostic("unknown-name", message, span, layer=entry.name, notes=tuple(registry().problems), help=help)
