"""Validates a spec with the JSON Schema, and words each violation in the spec's own terms.

Each layer meets only its own type's schema. That is several times quicker than one schema with a
branch for each type, and leaves no doubt about which branch was meant.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from convspec import limits
from convspec.diagnostics import Diagnostic, Span
from convspec.diagnostics.words import closest, did_you_mean, listed, quoted, shortened
from convspec.layers.options import Schema
from convspec.layers.registry import COMMON_KEYS, registry
from convspec.readers.spec import schema
from convspec.readers.spec.model import Entry, Parsed, Where

_REMEMBERED = 10_000
_TYPE_WORDS = {
    "integer": "an integer",
    "number": "a number",
    "string": "a name",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}


class _CachedValidator:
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
    uses: dict[str, _CachedValidator | None] = {}
    for name, block in parsed.blocks.items():
        params = block.get("params", {}) if isinstance(block, dict) else None
        uses[name] = _CachedValidator(schema.block_use_schema(params)) if isinstance(params, dict) else None
    for entries in parsed.entries.values():
        for entry in entries:
            yield from _entry_problems(entry, parsed, uses)


@cache
def _outline() -> Draft202012Validator:
    return Draft202012Validator(schema.outline(None))


@cache
def _validator(type_name: str) -> _CachedValidator:
    return _CachedValidator(schema.layer_schema(registry().types[type_name].cls))


def _entry_problems(entry: Entry, parsed: Parsed, uses: Mapping[str, _CachedValidator | None]) -> list[Diagnostic]:
    data: Any = entry.data
    if not isinstance(data, dict) or not isinstance(data.get("type"), str) or not data["type"]:
        return [_without_type(data, parsed.span(entry.where))]
    if entry.kind is None and entry.type not in uses:
        return [_unknown_type(entry, parsed)]
    validator = _validator(entry.kind.name) if entry.kind else uses[entry.type]
    if validator is None or validator.accepts(data):
        return []
    return violations(validator.whole.iter_errors(data), parsed, entry)


def _without_type(data: Any, span: Span) -> Diagnostic:
    if not isinstance(data, dict):
        name = data.removeprefix("type:") if isinstance(data, str) and data else "..."
        hint = f"write `{{type: {shortened(name)}}}`"
        return Diagnostic("schema", "a layer must be a mapping with a `type`", span, help=(hint,))
    keys = list(islice(data, limits.ERRORS))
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


def violations(errors: Iterable[ValidationError], parsed: Parsed, entry: Entry | None = None) -> list[Diagnostic]:
    """Word the schema's `errors`, which are about one layer's `entry`, or else about the whole spec."""
    found: dict[object, Diagnostic] = {}
    for error in islice(errors, limits.ERRORS):
        violation = _Violation(error, parsed, entry)
        if error.validator == "additionalProperties":
            found |= {each.span: each for each in violation.unknown_keys()}
        elif error.validator in ("required", "oneOf"):
            found |= {(each.span, each.message): each for each in violation.missing_keys()}
        else:  # a value may break several rules, and gets one message
            wrong = violation.wrong_value()
            found[wrong.span] = wrong
    return [each._replace(layer=entry.name if entry else None) for each in found.values()]


class _Violation:
    def __init__(self, error: ValidationError, parsed: Parsed, entry: Entry | None) -> None:
        self._error: Any = error
        self._parsed = parsed
        self._entry = entry
        self._where: Where = (*(entry.where if entry else ()), *error.absolute_path)
        self._span = parsed.span(self._where)
        self._key = next((part for part in reversed(error.absolute_path) if isinstance(part, str)), None)
        owner = self._key or (entry and entry.type)
        self._owner = f"`{shortened(owner)}`" if owner else "the spec"

    def _extra_keys(self) -> Iterator[str]:
        known = self._error.schema["properties"]
        return islice((name for name in self._error.instance if name not in known), limits.ERRORS)

    def unknown_keys(self) -> Iterator[Diagnostic]:
        known = self._error.schema["properties"]
        own = [name for name in known if self._entry is None or name not in COMMON_KEYS]
        takes = f"{self._owner} takes {quoted(own)}" if own else f"{self._owner} has no options"
        for name in self._extra_keys():
            hint = did_you_mean(name, known)
            span = self._parsed.key_spans.get((*self._where, name), self._span)
            yield Diagnostic("schema", f"unknown key `{shortened(name)}`{hint}", span, help=() if hint else (takes,))

    def missing_keys(self) -> Iterator[Diagnostic]:
        """The keys that are missing, less those that are there but misspelt, which have their own finding."""
        error = self._error
        misspelt = {closest(name, error.schema["properties"]) for name in self._extra_keys()}
        if error.validator == "oneOf":
            choices = [case["required"][0] for case in error.validator_value]
            if misspelt.isdisjoint(choices):
                yield Diagnostic("schema", f"{self._owner} needs exactly one of {quoted(choices, 'or')}", self._span)
        elif missing := [name for name in error.validator_value if name not in error.instance and name not in misspelt]:
            yield Diagnostic("schema", f"{self._owner} needs {quoted(missing)}", self._span)

    def wrong_value(self) -> Diagnostic:
        error, value, where = self._error, self._error.instance, self._where
        if "propertyNames" in error.absolute_schema_path:
            message = (
                f"`{shortened(value)}` cannot be a name here: use letters, digits and `_`, and start with a letter"
            )
            return Diagnostic("schema", message, self._parsed.key_spans[*where, value])
        if self._entry and (kind := self._entry.kind_of(self._key)):
            return Diagnostic("schema", f"{self._owner} {kind.wrong(_shown(value))}", self._span)
        subject = f"each item of {self._owner}" if isinstance(where[-1], int) else self._owner
        message = f"{subject} {_expectation(error.validator, error.validator_value, value)}"
        return Diagnostic("schema", message, self._span, help=tuple(_advice(where, value)))


def _advice(where: Where, value: Any) -> Iterator[str]:
    if value == -1 and (where[0] in ("input", "inputs") or "expect" in where):
        yield "use `_` for any size" if "expect" in where else "use a name such as `N` for a free size"
    elif where == ("input",) and isinstance(value, dict):
        yield "named inputs go under `inputs`"
    elif where == ("inputs",) and isinstance(value, list):
        yield "one shape goes under `input`; several need names, as in `inputs: {image: [N, 3, H, W]}`"
    elif where[0] == "blocks" and isinstance(value, list) and len(where) == 2:
        yield "put the block's layers under `layers`"
    elif where[0] == "blocks" and isinstance(value, list) and where[2:] == ("params",):
        yield "give each parameter a default or the word `required`, as in `{c: required, k: 3}`"


def _expectation(keyword: str, wanted: Any, value: Any) -> str:
    if keyword == "type":
        words = [_TYPE_WORDS[name] for name in ([wanted] if isinstance(wanted, str) else wanted) if name in _TYPE_WORDS]
        return f"must be {listed(words, 'or')}, not `{_shown(value)}`"
    if keyword == "enum":
        return f"must be {quoted(wanted, 'or')}, not `{_shown(value)}`{did_you_mean(str(value), wanted)}"
    return f"must be at least {wanted}, not {value}" if keyword == "minimum" else "must not be empty"


def _shown(value: Any) -> str:
    return shortened(value or '""' if isinstance(value, str) else json.dumps(value))
