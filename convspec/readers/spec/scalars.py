"""What a scalar means in a spec, and typos in one. YAML 1.1's own rules would make `no` false and `010` eight."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from convspec import limits
from convspec.diagnostics import Diagnostic, fault
from convspec.diagnostics.words import shortened
from convspec.readers.yaml.document import Items, Node, Scalar, Table, walk

FLAG_WORDS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}

_NULLS = ("null", "none", "~")
_INTEGER = re.compile(r"[-+]?[0-9]+(_[0-9]+)*")
_FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[1-9][0-9]?(,[0-9]{3})+|[1-9][0-9]{2},0[0-9]{2}(,[0-9]{3})*")  # but not `224,224`
_THOUSANDS_POINT = re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3})+")
_TIMES = re.compile(r"([0-9]{1,9}) ?\* ?([0-9]{1,9})")
_AFTER_COMMA = re.compile(r"[0-9]+([eE][-+]?[0-9]+)?")
_BY = re.compile(r"\s*[x×]\s*")
_NUMBERS_BY = re.compile(r"[0-9]+(\s*[xX×]\s*[0-9]+)+")
_SHAPE_BY = re.compile(r"([0-9]+|[A-Z]+|None|_)(\s*[x×]\s*([0-9]+|[A-Z]+|None|_))+")
_TUPLE = re.compile(r"\((.*,.*)\)|\[(.*)\]", re.DOTALL)
_NO_SPACE = re.compile(r"(\w+):(\S.*)")


def value_of(scalar: Scalar, *, shape: bool = False) -> Any:
    """A number, a flag, None, a list for `(3, 3)` or `3x3`, or else the text."""
    return _value(scalar.text.strip().replace("\N{MINUS SIGN}", "-"), scalar, shape, 0)


def check_integer(scalar: Scalar, *, is_window: bool) -> None:
    """Refuse what would be read as one integer, though it was likely meant as another, or as a height and a width."""
    text = scalar.text.strip()
    if len(text) <= limits.EXPRESSION_CHARACTERS and _THOUSANDS_POINT.fullmatch(text):
        message = f"the point in `{shortened(text)}` could mark thousands or decimals"
        raise fault(
            "schema", message, scalar.span, f"write a whole number, such as `{shortened(text.replace('.', ''))}`"
        )
    if is_window and (match := _TIMES.fullmatch(text)):
        a, b = int(match[1]), int(match[2])
        if (a == b or 1 in (a, b)) and a * b > 1:
            raise fault(
                "schema", f"`{text}` could be {a} by {b}, or {a * b}", scalar.span, f"write `{a}x{b}` or `{a * b}`"
            )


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
        hint = f"write `{text.replace(',', '')}`, a decimal with a point, or a list in square brackets"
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


def typos(root: Node) -> Iterator[Diagnostic]:
    """Typing slips that are valid YAML but cannot mean what was typed."""
    for node in walk(root):
        if isinstance(node, Scalar):
            continue
        children = node.items if isinstance(node, Items) else node.values.values()
        if node.flow and (cut := next(filter(_is_cut_at_comma, children), None)):
            yield _cut_at_comma(cut)
        elif isinstance(node, Table):
            yield from _bad_keys(node)
        elif node.flow:
            yield from _cut_thousands(node)


def _cut_thousands(node: Items) -> Iterator[Diagnostic]:
    for a, b in pairwise(node.items):
        if not (isinstance(a, Scalar) and isinstance(b, Scalar) and b.text.startswith("0")):
            continue
        touching = (a.span.end_line, a.span.end_column + 1) == (b.span.line, b.span.column)
        if touching and _THOUSANDS.fullmatch(text := f"{a.text},{b.text}"):
            message = f"inside brackets YAML ends a value at a comma, so `{shortened(text)}` is two numbers"
            yield Diagnostic("yaml-syntax", message, a.span, help=(f"write `{shortened(a.text + b.text)}`",))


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
    for before, (name, value) in zip([None, *table.values.values()], table.values.items(), strict=False):
        if not isinstance(value, Scalar) or value.text:
            continue
        if table.flow and _AFTER_COMMA.fullmatch(name):
            message = f"inside braces YAML ends a value at a comma, so `{shortened(name)}` is left on its own"
            whole = shortened(before.text) if isinstance(before, Scalar) and _INTEGER.fullmatch(before.text) else "1"
            last = shortened(name)
            hint = f"write a list in square brackets, as in `[{whole}, {last}]`, a decimal as `{whole}.{last}`, "
            hint += "and a large number without commas"
            yield Diagnostic("yaml-syntax", message, table.keys[name].span, help=(hint,))
        elif match := _NO_SPACE.fullmatch(name):
            message = f"`{shortened(name)}` needs a space after the colon, or YAML reads it all as one key"
            hint = f"write `{shortened(match[1])}: {shortened(match[2])}`"
            yield Diagnostic("yaml-syntax", message, table.keys[name].span, help=(hint,))
