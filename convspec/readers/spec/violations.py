"""Says what the JSON Schema finds wrong in the spec's own terms, at its line and column."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from jsonschema import ValidationError

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import closest, did_you_mean, listed, quoted, shortened
from convspec.layers.registry import COMMON_KEYS
from convspec.readers.spec.model import MOST_PROBLEMS, Entry, Parsed, Where

_TYPE_WORDS = {
    "integer": "an integer",
    "number": "a number",
    "string": "a name",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}


def violations(errors: Iterable[ValidationError], parsed: Parsed, entry: Entry | None = None) -> list[Diagnostic]:
    """`errors` are about one layer's `entry`, or else about the whole spec."""
    found: dict[object, Diagnostic] = {}
    for error in islice(errors, MOST_PROBLEMS):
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

    def _strangers(self) -> Iterator[str]:
        known = self._error.schema["properties"]
        return islice((name for name in self._error.instance if name not in known), MOST_PROBLEMS)

    def unknown_keys(self) -> Iterator[Diagnostic]:
        known = self._error.schema["properties"]
        own = [name for name in known if self._entry is None or name not in COMMON_KEYS]
        takes = f"{self._owner} takes {quoted(own)}" if own else f"{self._owner} has no options"
        for name in self._strangers():
            hint = did_you_mean(name, known)
            span = self._parsed.key_spans.get((*self._where, name), self._span)
            yield Diagnostic("schema", f"unknown key `{shortened(name)}`{hint}", span, help=() if hint else (takes,))

    def missing_keys(self) -> Iterator[Diagnostic]:
        """A misspelt key is one fault, not also a missing key."""
        error = self._error
        misspelt = {closest(name, error.schema["properties"]) for name in self._strangers()}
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
