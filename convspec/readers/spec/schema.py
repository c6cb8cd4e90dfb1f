"""The JSON Schema of a spec, generated from the layers' declarations."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from convspec.layers.base import Layer
from convspec.layers.dialects import DIALECTS
from convspec.layers.options import REQUIRED, Schema
from convspec.layers.registry import COMMON_KEYS
from convspec.readers.spec import model


def _described(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


def _record(properties: Mapping[str, Any], *required: str) -> Schema:
    schema = {"type": "object", "properties": dict(properties), "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def _integer(minimum: int) -> Schema:
    return {"type": ["integer", "string"], "minimum": minimum}


def _mapping(values: Schema, names: Schema) -> Schema:
    return {"type": "object", "propertyNames": names, "additionalProperties": values}


def _value(depth: int) -> Schema:
    """Anything but a mapping. Lists deeper than this are refused when they are evaluated."""
    return {"type": ["number", "string", "boolean", "array", "null"]} | ({"items": _value(depth - 1)} if depth else {})


def _ranges(minimum: int) -> Schema:
    """An integer, a range, or a list of these."""
    fields = {
        "min": _described("The lowest value. The default is 1.", _integer(minimum)),
        "max": _described("The highest value.", _integer(minimum)),
        "step": _described("The step, counted from `min`.", _integer(1)),
        "multiple_of": _described("Only multiples of this.", _integer(1)),
    }
    one: Schema = _record(fields) | {"type": ["integer", "string", "object"], "minimum": minimum}
    return one | {"type": [*one["type"], "array"], "items": one, "minItems": 1}


_NAME: Schema = {"type": "string", "minLength": 1}
_NAMES: Schema = {"type": ["string", "array"], "minLength": 1, "items": _NAME, "minItems": 1}
_IDENTIFIER: Schema = {"pattern": r"^[^\s\d!-/:-@\[-^`{-~][^\s!-/:-@\[-^`{-~]*$"}
_SHAPE: Schema = {
    "type": ["array", "string"],
    "items": {"type": ["integer", "string", "null"], "minimum": 1},
    "minItems": 1,
}
_VALUE = _value(model.LIST_DEPTH)

COMMON: dict[str, Schema] = {
    "type": _described("A built-in layer, a block, or a plugin's layer.", _NAME),
    "name": _described("The name by which later layers read this one. The default is `<type>_<index>`.", _NAME),
    "from": _described(
        "The earlier layers to read: `prev` by default, or `input` for the network's or block's input.", _NAMES
    ),
    "expect": _described("The shape that the output must have, with `_` for any size.", _SHAPE),
    "repeat": _described("Chain this many copies, with `i` counting from 0.", _integer(0)),
    "when": _described("Skip the layer, passing its input on, unless this is true.", {"type": ["boolean", "string"]}),
}
assert tuple(COMMON) == COMMON_KEYS


def outline(layer: Schema | None) -> Schema:
    """The schema of a whole spec, given the schema of an item of `layers`. None leaves the items unchecked."""
    layers = {"type": "array", **({"items": layer} if layer else {}), "minItems": 1}
    block = {
        "description": _described("What the block is for.", {"type": "string"}),
        "params": _described(
            "Its parameters, each with a default or the word `required`.", _mapping(_VALUE, _IDENTIFIER)
        ),
        "inputs": _described("Names for its inputs, if it has several.", _NAMES),
        "layers": _described("Its layers. The last is its output.", layers),
    }
    fields = {
        "$schema": _described("The address of this schema, for editors.", {"type": "string"}),
        "convspec": _described("The format version.", {"const": model.VERSION}),
        "name": _described("The network's name.", {"type": "string"}),
        "description": _described("What the network is for.", {"type": "string"}),
        "framework": _described("Whose defaults, numbers and refusals apply.", {"enum": list(DIALECTS)}),
        "layout": _described(
            "Where the channel axis is: first, except under Keras.", {"enum": ["channels_first", "channels_last"]}
        ),
        "input": _described("The input's shape, batch included. A name is a free size.", _SHAPE),
        "inputs": _described(
            "Several inputs: names mapped to shapes.", _mapping(_SHAPE, {"minLength": 1}) | {"minProperties": 1}
        ),
        "constants": _described("Names for values.", _mapping(_VALUE, _IDENTIFIER)),
        "sizes": _described(
            "The values that each free size is claimed to work for.", _mapping(_ranges(1), _IDENTIFIER)
        ),
        "unknowns": _described(
            "Names for `convspec solve` to find, each with its range.", _mapping(_ranges(0), _IDENTIFIER)
        ),
        "causal": _described(
            "Claims that no output depends on a later position of the first spatial axis.", {"type": "boolean"}
        ),
        "blocks": _described("Reusable lists of layers.", _mapping(_record(block, "layers"), {"minLength": 1})),
        "layers": _described("The layers, in order.", layers),
        "outputs": _described("The names of the output layers. The default is the last layer.", _NAMES),
    }
    return _record(fields, "convspec", "layers") | _exactly_one("input", "inputs")


def _exactly_one(*keys: str) -> Schema:
    return {"oneOf": [{"required": [key]} for key in keys]} if keys else {}


def layer_schema(cls: type[Layer], common: Mapping[str, Any] = COMMON) -> Schema:
    options = {}
    for key, option in cls.declared.items():
        default = {} if option.default is None or option.default is REQUIRED else {"default": option.default}
        options[key] = _described(option.doc, option.kind.schema()) | default
    required = [key for key, option in cls.declared.items() if option.default is REQUIRED]
    return _described(summary(cls), _record({**common, **options}, "type", *required)) | _exactly_one(*cls.one_of)


def block_use_schema(params: Mapping[str, Any]) -> Schema:
    required = [name for name, default in params.items() if default == model.REQUIRED]
    return _record(dict.fromkeys(params, _VALUE) | COMMON, "type", *required)


def summary(cls: type[Layer]) -> str:
    return " ".join((inspect.getdoc(cls) or "").split())
