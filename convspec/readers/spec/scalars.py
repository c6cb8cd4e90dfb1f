"""What a YAML scalar means in a spec. YAML 1.1's own rules would make `no` false and `010` eight."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from convspec import limits
from convspec.diagnostics import Diagnostic, fault
from convspec.diagnostics.words import shortened
from convspec.readers.yaml.document import Items, Node, Scalar, Table, walk

FLAG_WORDS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}

_NULLS = ("null", "none", "~")
_INTEGER = re.compile(r"[-+]?[0-9]+(_[0-9]+)*")
_FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[0-9]{1,2}(,[0-9]{3})+")  # `1,024`, but not `224,224`
_BY = re.compile(r"\s*[x×]\s*")
_NUMBERS_BY = re.compile(r"[0-9]+(\s*[xX×]\s*[0-9]+)+")
_SHAPE_BY = re.compile(r"([0-9]+|[A-Z]+|None|_)(\s*[x×]\s*([0-9]+|[A-Z]+|None|_))+")
_TUPLE = re.compile(r"\((.*,.*)\)|\[(.*)\]", re.DOTALL)
_NO_SPACE = re.compile(r"(\w+):(\S.*)")


def value_of(scalar: Scalar, *, shape: bool = False) -> Any:
    """A number, a flag, None, a list for `(3, 3)` or `3x3`, or else the text."""
    return _value(scalar.text.strip(), scalar, shape, 0)


def layer_names(scalar: Scalar) -> str | list[str]:
    """A layer's name, or several for `(a, b)`."""
    text = scalar.text
    if text.startswith("(") and len(text) <= limits.EXPRESSION_CHARACTERS and (match := _TUPLE.fullmatch(text)):
        return [name.strip() for name in match[1].split(",") if name.strip()]
    return text


def _value(text: str, scalar: Scalar, shape: bool, depth: int) -> Any:
    lower = text.lower()
    if lower in _NULLS or lower in ("true", "false"):
        return FLAG_WORDS.get(lower)
    if len(text) > limits.EXPRESSION_CHARACTERS or depth > 2:
        return text  # the expression parser refuses it
    if _INTEGER.fullmatch(text) or _FLOAT.fullmatch(text):
        number = int(text) if _INTEGER.fullmatch(text) else float(text)
        if abs(number) > limits.INTEGER:
            raise fault("limit-exceeded", f"this number is above the limit of {limits.INTEGER:,}", scalar.span)
        return int(number) if number == int(number) else number
    if _THOUSANDS.fullmatch(text):
        hint = f"write `{text.replace(',', '')}`, or a list in square brackets"
        raise fault("schema", f"`{text}` could be one number or a list", scalar.span, hint)
    if _NUMBERS_BY.fullmatch(text):
        return [_value(part, scalar, False, depth + 1) for part in _BY.split(lower)]
    if shape and _SHAPE_BY.fullmatch(text):
        return [_value(part, scalar, False, depth + 1) for part in _BY.split(text)]
    match = _TUPLE.fullmatch(text)
    parts = _split(match[1] or match[2] or "") if match else None
    if parts and (len(parts) > 1 or text[0] == "["):
        return [_value(part.strip(), scalar, False, depth + 1) for part in parts if part.strip()]
    return text


def _split(text: str) -> list[str] | None:
    """The parts between top-level commas; None if the brackets close early, as in `(a, b) + (c, d)`."""
    parts, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            return None
        if character == "," and depth == 0:
            parts.append(text[start:index])
            start = index + 1
    return [*parts, text[start:]]


def slips(root: Node) -> Iterator[Diagnostic]:
    """Typing slips that are valid YAML but cannot mean what was typed."""
    for node in walk(root):
        if isinstance(node, Scalar):
            continue
        children = node.items if isinstance(node, Items) else node.values.values()
        if node.flow and (cut := next(filter(_is_cut_at_comma, children), None)):
            yield _cut_at_comma(cut)
        elif isinstance(node, Table):
            yield from _bad_keys(node)


def _is_cut_at_comma(node: Node) -> bool:
    return isinstance(node, Scalar) and node.plain and node.text.count("(") > node.text.count(")")


def _cut_at_comma(node: Node) -> Diagnostic:
    text = shortened(node.text) if isinstance(node, Scalar) else ""
    hint = (
        "write a list in square brackets, as in `[3, 3]`, or quote it"
        if text[0] == "("
        else 'quote it, as in `"max(a, b)"`'
    )
    message = f"inside braces or brackets YAML ends a value at a comma, so this one is only `{text}`"
    return Diagnostic("yaml-syntax", message, node.span, help=(hint,))


def _bad_keys(table: Table) -> Iterator[Diagnostic]:
    for key in table.duplicates:
        first = table.keys[key.text].span.line
        message = f"duplicate key `{shortened(key.text)}`; it is already set on line {first}"
        yield Diagnostic("yaml-syntax", message, key.span)
    for name, value in table.values.items():
        if not isinstance(value, Scalar) or value.text:
            continue
        if table.flow and name.isdecimal():
            message = f"inside braces YAML ends a value at a comma, so `{shortened(name)}` is left on its own"
            hint = "write a list in square brackets, as in `[3, 3]`, and a large number without commas"
            yield Diagnostic("yaml-syntax", message, table.keys[name].span, help=(hint,))
        elif match := _NO_SPACE.fullmatch(name):
            message = f"`{shortened(name)}` needs a space after the colon, or YAML reads it all as one key"
            hint = f"write `{shortened(match[1])}: {shortened(match[2])}`"
            yield Diagnostic("yaml-syntax", message, table.keys[name].span, help=(hint,))
