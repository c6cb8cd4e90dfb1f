"""What the cursor stands on in a spec, which may be half typed, and where that is defined."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from convspec.diagnostics import NetworkError, Span
from convspec.diagnostics.source import Source
from convspec.layers.options import LayerName
from convspec.readers.spec import READER
from convspec.readers.spec.model import Entry, Parsed, Where, free_sizes, texts_in
from convspec.readers.spec.tidy import tidy
from convspec.readers.yaml.document import Table, parse

_WORD_BEFORE, _WORD_AFTER = re.compile(r"\w*$"), re.compile(r"\w*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_NEXT_KEY = re.compile(r" +\w+:")
_BLANK = "zz"  # stands for the word that is being typed
_LONGEST_WORD = 200


class Cursor(NamedTuple):
    """A key or a value in a parsed spec."""

    parsed: Parsed
    where: Where
    is_key: bool

    @property
    def block(self) -> str | None:
        return str(self.where[1]) if self.where[0] == "blocks" and len(self.where) > 2 else None

    @property
    def entry(self) -> Entry | None:
        """The layer that it is in."""
        entries = self.parsed.entries.get(self.block, ())
        return next((each for each in entries if self.where[: len(each.where)] == each.where), None)

    @property
    def key(self) -> str | None:
        """The key of that layer."""
        rest = self.where[len(entry.where) :] if (entry := self.entry) else ()
        return str(rest[0]) if rest else None

    @property
    def names_a_layer(self) -> bool:
        entry = self.entry
        is_option = entry is not None and (self.key == "from" or isinstance(entry.kind_of(self.key), LayerName))
        return not self.is_key and (is_option or self.where[0] == "outputs")

    def layers(self) -> dict[str, Where]:
        """The inputs and earlier layers that it can read, each with where it is written."""
        block = self.block
        if block is None:
            found: dict[str, Where] = {"input": ("input",)} if "input" in self.parsed.data else {}
            found |= {name: ("inputs", name) for name in section(self.parsed.data, "inputs")}
        else:
            where: Where = ("blocks", block, "inputs")
            found = dict(texts_in(section(self.parsed.blocks, block).get("inputs"), where)) or {"input": where[:2]}
        if len(found) == 1:
            found |= dict.fromkeys(("input", "prev"), *found.values())
        own = self.entry
        for entry in self.parsed.entries.get(block, ()):
            if entry is own:
                break
            if _is_whole(entry):
                found |= dict.fromkeys((entry.name, "prev"), (*entry.where, "name"))
        return found

    def names(self) -> dict[str, Where]:
        """Those that an expression here can use."""
        data, found = self.parsed.data, {}
        with suppress(AttributeError):  # `inputs` is no mapping yet
            found = {name: next(self.parsed.inputs())[1] for name in free_sizes(self.parsed) if name != _BLANK}
        found |= {name: (key, name) for key in ("constants", "unknowns") for name in section(data, key)}
        if (block := self.block) is not None:
            found |= {name: ("blocks", block, "params", name) for name in params_of(self.parsed, block)}
        return found


def section(data: Any, key: str) -> dict[str, Any]:
    """Empty until it has been typed as a mapping."""
    found = data.get(key) if isinstance(data, dict) else None
    return found if isinstance(found, dict) else {}


def params_of(parsed: Parsed, block: str) -> dict[str, Any]:
    return section(parsed.blocks.get(block), "params")


def _is_whole(entry: Entry) -> bool:
    return isinstance(entry.data, dict) and "type" in entry.data


def word_at(source: Source, offset: int) -> tuple[int, int]:
    before = _WORD_BEFORE.search(source.text[max(offset - _LONGEST_WORD, 0) : offset].rpartition("\n")[2])
    after = _WORD_AFTER.match(source.text, offset)
    assert before and after
    return offset - len(before[0]), after.end()


def typing_at(source: Source, offset: int) -> Cursor | None:
    """With the word there blanked out, and its line finished in whichever way makes the text a spec."""
    start, end = word_at(source, offset)
    head, tail = source.text[:start], source.text[end:]
    rest = match[0] if (match := _REST_OF_LINE.match(tail)) else ""
    rest, below = ("," * bool(_NEXT_KEY.match(rest)) + rest), tail[len(rest) :]
    # The lines below may be as broken as this one, so the last tries do without them.
    texts = (
        f"{head}{_BLANK}{line}{others}"
        for others in (below, "")
        for line in (rest, f": 0{rest}", f"{rest} }}", f"{rest}]", f"{rest}]}}")
    )
    return next((found for text in texts if (found := _cursor(Source(text), start))), None)


def _cursor(source: Source, offset: int) -> Cursor | None:
    try:
        roots = parse(source) if READER.may_own(source.text) else []
        if not (roots and isinstance(root := roots[0], Table) and READER.owns_yaml(root)):
            return None
        parsed = tidy(root)
    except NetworkError:
        return None
    at = source.span_at(offset)
    for spans in (parsed.key_spans, parsed.spans):
        if around := [where for where, span in spans.items() if where and span.holds(at)]:
            return Cursor(parsed, max(around, key=len), is_key=spans is parsed.key_spans)
    return None


def value_at(data: Any, where: Where) -> Any:
    for part in where:
        try:
            data = data[part]
        except (LookupError, TypeError):
            return None
    return data


def definition(source: Source, offset: int) -> Span | None:
    """Of the layer, block, parameter, constant or size that is named there."""
    start, end = word_at(source, offset)
    if start == end or not (cursor := _cursor(source, start)):
        return None
    parsed, entry, value = cursor.parsed, cursor.entry, value_at(cursor.parsed.data, cursor.where)
    where: Where | None
    if entry and entry.kind is None and _is_whole(entry) and (cursor.is_key or cursor.key == "type"):
        where = ("blocks", entry.type) if cursor.key == "type" else ("blocks", entry.type, "params", str(cursor.key))
        return parsed.key_spans.get(where)
    if cursor.is_key or cursor.key in ("type", "name"):
        return None
    if cursor.names_a_layer:
        where = next(_layers_along(cursor, str(value)), None)
    else:
        where = cursor.names().get(source.text[start:end])
    if where is None:
        return None
    return parsed.span(where) if where[-1] == "name" else parsed.key_spans.get(where) or parsed.span(where)


def _layers_along(cursor: Cursor, path: str) -> Iterator[Where]:
    """The layer with this path, and then those around it."""
    layers, parsed = cursor.layers(), cursor.parsed
    first, *inner = [path] if path in layers else path.split(".")
    if (where := layers.get(first) or layers.get(first.lower())) is None:
        return
    found = [where]
    for part in inner:
        inside = parsed.entries.get(str(value_at(parsed.data, (*found[-1][:-1], "type"))), ())
        found += [(*entry.where, "name") for entry in inside if _is_whole(entry) and entry.name == part]
    yield from reversed(found)
