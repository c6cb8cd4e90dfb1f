"""The JSON Schema for editors. They see a spec as it is typed, so it lets pass every spelling that `tidy` reads.

It holds the plain spellings to the reader's own rules, and says nothing of the others.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from convspec.layers.base import Layer
from convspec.layers.options import Schema
from convspec.layers.registry import Registry
from convspec.readers.spec import tidy
from convspec.readers.spec.schema import COMMON, layer_schema, outline, summary

_ODD = r"[A-Z\s-]|^<<$"  # a key or a word that is not in its plain form, and YAML's merge key
_UNSET = r"^\s*([nN][oO][nN][eE]|[nN][uU][lL][lL]|~)?\s*$"
_SET: Schema = {"not": {"type": ["null", "string"], "pattern": _UNSET}}


def full_schema(registry: Registry) -> Schema:
    """A `type` that is no plain name of a layer is taken for a block."""
    names: dict[type[Layer], list[str]] = {}
    for name, found in registry.types.items():
        names.setdefault(found.cls, []).append(name)
    definitions = {cls.name.format(n="N"): _of_layer(cls) for cls in names}
    cases = [
        {"if": {"properties": {"type": {"enum": types}}, "required": ["type"]}, "then": _named(key)}
        for key, types in zip(definitions, names.values(), strict=True)
    ]
    choices = [{"enum": types, "description": summary(cls)} for cls, types in names.items()]
    common = COMMON | {"type": COMMON["type"] | {"anyOf": [*choices, {"description": "A block."}]}}
    layer = _as_typed({"type": "object", "required": ["type"], "properties": common})
    spec = _as_typed(outline(_named("layer")))
    # A block hides a layer of its name. No schema can follow that, so such a spec's options go unchecked.
    hides_none = {"properties": {"blocks": {"propertyNames": {"not": {"enum": list(registry.types)}}}}}
    layers = {"layers": {"items": _named("options")}}
    options = {"properties": layers | {"blocks": {"additionalProperties": {"properties": layers}}}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "convspec network",
        **spec,
        "allOf": [{"if": hides_none | {"propertyNames": {"not": {"pattern": _ODD}}}, "then": options}],
        "$defs": {"set": _SET, "layer": layer, "options": {"allOf": cases}, **definitions},
    }


def schema_text(registry: Registry) -> str:
    return json.dumps(full_schema(registry), indent=2) + "\n"


def _named(definition: str) -> Schema:
    return {"$ref": f"#/$defs/{definition}"}


def _of_layer(cls: type[Layer]) -> Schema:
    aliases = (alias for option in cls.declared.values() for alias in option.aliases)
    ignored = ("data_format", *cls.only_as, *tidy.TRAINING_KEYS, *(f".*{end}" for end in tidy.TRAINING_SUFFIXES))
    return _as_typed(layer_schema(cls, dict.fromkeys(COMMON, True)), (*aliases, *ignored))


def _or_odd(words: Iterable[str]) -> str:
    return _ODD + (f"|^({joined})$" if (joined := "|".join(words)) else "")


def _as_typed(rules: Schema, other_keys: Iterable[str] = ()) -> Schema:
    """Loosen `rules`, which are for clean data, to take what a YAML parser makes of the text."""
    if not isinstance(rules, dict):
        return rules
    found = {key: value for key, value in rules.items() if key != "minLength"}
    found |= {key: _as_typed(rules[key]) for key in ("items", "additionalProperties") if key in rules}
    if "anyOf" in rules:
        found["anyOf"] = [_as_typed(each) if "type" in each else each for each in rules["anyOf"]]
    if "enum" in rules or "const" in rules:
        plain = {key: found.pop(key) for key in ("enum", "const") if key in rules}
        synonyms = (word for word, meant in (tidy.FRAMEWORKS | tidy.LAYOUTS).items() if meant in plain.get("enum", ()))
        spelt = f"{_or_odd(synonyms)}|{_UNSET}" if "enum" in rules else "[0-9]"
        found["anyOf"] = [plain, {"type": ["string", "null"], "pattern": spelt}]
    if "type" in rules:
        types = {rules["type"]} if isinstance(rules["type"], str) else {*rules["type"]}
        if types == {"object"}:
            found["pattern"] = _UNSET
        elif types.isdisjoint(("integer", "number")) and types != {
            "array"
        }:  # a name may look like anything, and a flag may be 0 or 1
            types |= {"number", "boolean"}
        found["type"] = sorted(types | {"string", "null"})
    if "properties" in rules:
        found["properties"] = {key: _as_typed(each) for key, each in rules["properties"].items()}
        found["patternProperties"] = {(others := _or_odd(other_keys)): {}}
        if needs := {key: found.pop(key) for key in ("required", "oneOf") if key in rules}:
            choices = {case["required"][0]: _named("set") for case in needs.get("oneOf", ())}
            is_plain = {"type": "object", "propertyNames": {"not": {"pattern": others}}, "properties": choices}
            found |= {"if": is_plain, "then": needs}
    return found
