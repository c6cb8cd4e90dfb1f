"""Holds a node to ONNX's definition of its operator, as a runtime does when it loads a model."""

from __future__ import annotations

from collections import Counter
from functools import cache
from typing import Any

import onnx

from convspec.diagnostics.words import counted, shortened
from convspec.readers.onnx.tensors import text

NEWEST_OPSET: int = onnx.defs.onnx_opset_version()


def flaw_in(node: Any, opset: int) -> str:
    """What is wrong with a node of the standard domain, as a clause; or nothing."""
    type = text(node.op_type)
    if not onnx.defs.has(type):
        return ""
    definition = _definition(type, opset)
    if definition is None:
        return f"operator set {opset} does not have it"
    for noun, count, fewest, most in (
        ("input", len(node.input), definition.min_input, definition.max_input),
        ("output", len(node.output), definition.min_output, definition.max_output),
    ):
        if not fewest <= count <= most:
            bound = f"at least {fewest}" if count < fewest else f"at most {most}"
            return f"it has {counted(count, noun)}, but in operator set {opset} it has {bound}"
    return _flaw_in_attributes(node, definition.attributes, opset)


def _flaw_in_attributes(node: Any, defined: dict[str, Any], opset: int) -> str:
    given = Counter(text(attribute.name) for attribute in node.attribute)
    for attribute in node.attribute:
        name = text(attribute.name)
        if name in defined:
            if given[name] > 1:
                return f"it has `{name}` twice"
            if attribute.type != int(defined[name].type):
                return f"`{name}` must be of the type {defined[name].type.name}"
        # Tools keep notes under names with two underscores, and `LayerNormalization` may have any attribute.
        elif not name.startswith("__") and node.op_type != "LayerNormalization":
            return f"in operator set {opset} it has no attribute `{shortened(name)}`"
    return next((f"`{name}` is missing" for name, each in defined.items() if each.required and name not in given), "")


@cache
def _definition(type: str, opset: int) -> Any:
    if type == "LayerNormalization":  # onnxruntime had it before the standard did, and its tools write it
        opset = max(opset, 17)
    if type == "Upsample" and opset >= 10:  # withdrawn for `Resize`
        return None
    try:
        return onnx.defs.get_schema(type, min(opset, NEWEST_OPSET))
    except onnx.defs.SchemaError:
        return None
