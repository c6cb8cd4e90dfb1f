"""Slips of the keyboard that are valid YAML but cannot mean what was typed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import shortened
from convspec.readers.yaml.document import Items, Node, Scalar, Table, walk

_NO_SPACE = re.compile(r"(\w+):(\S.*)")


def slips(root: Node) -> Iterator[Diagnostic]:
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
