"""Completes a spec's keys, types, words and names, from the declarations that validate it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lsprotocol import types
from lsprotocol.types import CompletionItemKind as Kind

from convspec.diagnostics.source import Source
from convspec.layers.options import Schema
from convspec.layers.registry import COMMON_KEYS, registry
from convspec.lsp.cursor import Cursor, params_of, section, typing_at, value_at, word_at
from convspec.lsp.text import Text
from convspec.readers.spec import schema
from convspec.readers.spec.model import Where

Offer = tuple[str, Kind, str]
"""A word, its kind, and what it means."""


def completions(source: Source, text: Text, at: types.Position) -> list[types.CompletionItem]:
    offset = text.offset(at)
    start, end = word_at(source, offset)
    first = source.span_at(start)
    is_in_comment = "#" in source.line(first.line)[: first.column] and not source.text.startswith("{")
    if is_in_comment or not (cursor := typing_at(source, offset)):
        return []
    place = text.range(first.to(source.span_at(end).start))
    colon = "" if source.text[end : end + 1] in (":", '"', "'") else ": "
    offers = {word: (kind, meaning) for word, kind, meaning in _offers(cursor)}
    return [
        types.CompletionItem(
            word,
            kind=kind,
            documentation=meaning or None,
            sort_text=f"{index:05}",
            text_edit=types.TextEdit(place, word + colon * (kind is Kind.Property)),
        )
        for index, (word, (kind, meaning)) in enumerate(offers.items())
    ]


def _offers(cursor: Cursor) -> Iterator[Offer]:
    parsed, entry = cursor.parsed, cursor.entry
    where = cursor.where[:-1] if cursor.is_key else cursor.where
    rules, written = _rules(cursor, where), value_at(parsed.data, where)
    if where == ("sizes",):
        yield from ((name, Kind.Property, "") for name, at in cursor.names().items() if at[0].startswith("input"))  # type: ignore[union-attr]
    elif cursor.is_key or rules.get("type") == "object":  # a first key without its colon reads as a value
        unset = [key for key in rules.get("properties", ()) if not (isinstance(written, dict) and key in written)]
        for key in sorted(unset, key=lambda key: (key not in rules.get("required", ()), key in COMMON_KEYS)):
            yield key, Kind.Property, rules["properties"][key].get("description", "")
    elif not isinstance(written, str):
        return
    elif cursor.names_a_layer:
        for name, at in reversed(cursor.layers().items()):
            yield name, Kind.Reference, str(value_at(parsed.data, (*at[:-1], "type")) or "")
    elif cursor.key == "type":
        for name in (name for name in parsed.blocks if name != cursor.block):
            yield name, Kind.Module, str(section(parsed.blocks, name).get("description", ""))
        hidden = parsed.blocks.keys() - {cursor.block}
        yield from (
            (name, Kind.Class, schema.summary(each.cls))
            for name, each in registry().types.items()
            if name not in hidden
        )
    elif cursor.key != "name":
        option = entry.kind_of(cursor.key) if entry else None
        flags = ("true", "false") * ("boolean" in rules.get("type", ()))
        for word in (*rules.get("enum", ()), *(option.words.values() if option else ()), *flags):
            yield word, Kind.EnumMember, ""
        if entry:
            implicit = ("channels", "i") if "repeat" in entry.data else ("channels",)
            yield from ((name, Kind.Variable, "") for name in (*cursor.names(), *implicit))


def _rules(cursor: Cursor, where: Where) -> Schema:
    """The schema of what is written there."""
    entry, layer = cursor.entry, schema.block_use_schema({})
    if entry and entry.kind:
        layer = schema.layer_schema(entry.kind.cls)
    elif entry and isinstance(entry.data, dict):
        layer = schema.block_use_schema(params_of(cursor.parsed, str(entry.data.get("type"))))
    rules: Any = schema.outline(layer)
    for part in where:
        inner = rules.get("properties", {}).get(part, rules.get("additionalProperties"))
        rules = (rules.get("items") if isinstance(part, int) else inner) or {}
    return dict(rules)
