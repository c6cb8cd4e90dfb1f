"""Writes the difference between a spec and a changed copy of it as edits to the spec's text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from convspec.diagnostics import NetworkError, Span, TextEdit
from convspec.diagnostics.source import Source
from convspec.dims.intset import IntSet
from convspec.dims.ranges import Range
from convspec.graph import Graph
from convspec.graph.edits import Edit, Edits, Insertion
from convspec.graph.network import Network
from convspec.layers.spelling import claim_data, option_text
from convspec.readers.spec.model import Entry, Parsed, Where, as_list, texts_in

_FLOW_MAPPING = re.compile(r"(&\S+\s+)?\{")
_DASH = re.compile(r"\s*-\s+")
_ALIAS = re.compile(r"\s*:\s*\*[^\s,\]}]+")
_PLAIN = re.compile(r"\w[\w .*/()+-]*")


class _Unwritable(Exception):
    """The text cannot say the change."""


def text_edits(
    spec: Network,
    parsed: Parsed,
    changed: Network,
    claims: Mapping[str, Sequence[Range]],
    read: Callable[[Source], Network],
) -> tuple[TextEdit, ...]:
    """The edits that make `spec` read as `changed` with `claims`. Empty if they do not, as with an anchor."""
    editor = _Editor(spec, parsed)
    try:
        editor.follow(changed)
        editor.claim(claims)
        graph = read(editor.source.edited(editor.edits)).changed(settings=spec.settings, mode=spec.mode).graph
    except (_Unwritable, NetworkError):
        return ()
    wanted = {name: claim.members for name, claim in spec.graph.claims.items()}
    wanted |= {name: IntSet.covering(ranges) for name, ranges in claims.items()}
    same_claims = wanted == {name: claim.members for name, claim in graph.claims.items()}
    return editor.edits if same_claims and _meaning(graph) == _meaning(changed.graph) else ()


def _meaning(graph: Graph) -> list[object]:
    """What a graph computes, whatever its layers are called."""
    found: list[object] = [sum(requirement.condition is False for requirement in graph.requirements)]
    for node in graph.nodes:
        options = node.layer and [node.layer.option(name) for name in node.layer.declared]
        inputs = [(tensor.node.index if tensor.node else tensor.name, tensor.shape) for tensor in node.inputs]
        found.append((node.type, options, inputs, [tensor.shape for tensor in node.outputs]))
    return found


class _Editor:
    """Changes keys and layers in flow or block style, and leaves the rest of the text as it is."""

    def __init__(self, spec: Network, parsed: Parsed) -> None:
        assert spec.source is not None
        self.source, self._spec, self._parsed = spec.source, spec, parsed
        self._is_json = re.match(r'\s*\{\s*"', self.source.text) is not None
        self._texts: dict[Span, str] = {}

    @property
    def edits(self) -> tuple[TextEdit, ...]:
        return tuple(TextEdit(span, text) for span, text in sorted(self._texts.items()))

    # What differs

    def follow(self, changed: Network) -> None:
        spec = self._spec
        if changed.mode.free_inputs or changed.edits.input_shapes:
            self._resize_inputs(changed.graph)
        if changed.dialect.channels_last != spec.dialect.channels_last:
            self._set(("layout",), "channels_last" if changed.dialect.channels_last else "channels_first")
        if changed.mode.free_expects or not changed.edits.expects:
            self._update_expects(changed.graph)
        for entries in self._parsed.entries.values():
            self._change_layers(entries, changed.edits)

    def claim(self, claims: Mapping[str, Sequence[Range]]) -> None:
        values = {name: claim_data(ranges) for name, ranges in claims.items()}
        if "sizes" in self._parsed.data:
            for name, value in values.items():
                self._set(("sizes", name), value)
        elif values:
            self._set(("sizes",), values)

    def _resize_inputs(self, graph: Graph) -> None:
        for name, where, written in self._parsed.inputs():
            old, new = (each.inputs[name].shape for each in (self._spec.graph, graph))
            if old is None or new is None or not isinstance(written, list):
                raise _Unwritable
            items = list(written)
            for axis, (before, after) in enumerate(zip(old, new, strict=True)):
                if before == after:
                    continue
                if items[axis] in self._parsed.data.get("constants", ()) and isinstance(after, int):
                    self._set(("constants", items[axis]), after)
                elif isinstance(before, int) and items[axis] != before:  # an expression, or a size from `--set`
                    raise _Unwritable
                else:
                    items[axis] = after if isinstance(after, int) else str(after)
            self._set_items(where, written, items)

    def _update_expects(self, graph: Graph) -> None:
        shapes = {layer.origin.span: layer.outputs[0].shape for layer in graph.nodes}
        shapes |= {block.origin.span: block.outputs[0].shape for block in reversed(list(graph.blocks()))}
        for entry in (entry for entries in self._parsed.entries.values() for entry in entries):
            written, shape = entry.data.get("expect"), shapes.get(self._parsed.spans[entry.where])
            if isinstance(written, list) and shape and len(shape) == len(written):
                pairs = zip(written, shape, strict=True)
                items = [new if isinstance(old, int) and isinstance(new, int) else old for old, new in pairs]
                self._set_items((*entry.where, "expect"), written, items)

    def _change_layers(self, entries: Sequence[Entry], changes: Edits) -> None:
        edits = [changes.at(self._parsed.spans[entry.where]) for entry in entries]
        texts = texts_in([self._parsed.data.get("outputs"), *(entry.data for entry in entries)], ())
        named = {text.partition(".")[0] for text, _ in texts}
        has_moved = False
        for index, (entry, edit) in enumerate(zip(entries, edits, strict=True)):
            self._change_layer(entry, edit, entries[index - 1].name if index else "input")
            has_moved |= edit.before is not None
            following = edits[index + 1].before if index + 1 < len(edits) else None
            is_read = entry.name in named or (following and _keeps_prev(entries[index + 1], following))
            # A default name holds the layer's position, so one that is referred to is written out.
            if has_moved and is_read and "name" not in entry.data:
                self._set((*entry.where, "name"), entry.name)
            has_moved |= edit.after is not None

    def _change_layer(self, entry: Entry, edit: Edit, previous: str) -> None:
        options = dict(edit.options)
        if edit.before:
            sources = as_list(entry.data.get("from", "prev"))
            self._insert_before(entry, _layer(edit.before, sources))
            # The new layer is now `prev`.
            names = [previous if name == "prev" else name for name in sources]
            names[edit.before.reads[0]] = "prev"
            if names != sources:
                self._set_items((*entry.where, "from"), sources, names)
        if edit.after:
            moved = {key: entry.data[key] for key in ("name", "expect") if key in entry.data}
            options |= dict.fromkeys(moved)
        for key, value in options.items():
            if value is not None:
                self._set((*entry.where, key), value)
            elif (*entry.where, key) in self._parsed.key_spans:
                self._remove((*entry.where, key))
        if edit.after:
            self._insert_after(entry, _layer(edit.after, ["prev"]) | moved)

    # How to write it

    def _set(self, where: Where, value: Any) -> None:
        text = self._text(value)
        if where not in self._own_keys(where[:-1]):
            self._add(where[:-1], f"{self._text(where[-1])}: {text}")
        elif (span := self._parsed.spans[where]) == self._value(where) and span.line == self._key(where).line:
            self._texts[span] = text if self.source.at(span) else f" {text}"
        else:  # an alias, or a value that starts on a line of its own
            self._texts[self._key(where).end.to(self._value(where))] = f": {text}"

    def _set_items(self, where: Where, old: list[Any], new: list[Any]) -> None:
        if old == new:
            return
        spans = self._parsed.spans
        if (*where, 0) in spans and where in self._own_keys(where[:-1]) and spans[where] == self._value(where):
            changes = (index for index in range(len(old)) if old[index] != new[index])
            self._texts |= {spans[*where, index]: self._text(new[index]) for index in changes}
        else:
            self._set(where, new[0] if where[-1] == "from" and len(new) == 1 else new)

    def _add(self, mapping: Where, pair: str) -> None:
        keys = self._own_keys(mapping)
        if not keys:
            raise _Unwritable
        # A setting of the whole spec goes under its version.
        last = self._value(keys[-1] if mapping else ("convspec",))
        if self._is_flow(mapping):
            self._insert(last.end, f", {pair}")
        else:
            indent = " " * (self._key(keys[0]).column - 1)
            self._insert(self._line_end(last.end_line), self.source.newline + indent + pair)

    def _remove(self, where: Where) -> None:
        keys = self._own_keys(where[:-1])
        if where not in keys or len(keys) == 1:
            raise _Unwritable
        key, value, index = self._key(where), self._value(where), keys.index(where)
        if index == 0:
            self._texts[key.to(self._key(keys[1]).start)] = ""
        elif self._is_flow(where[:-1]):
            self._texts[self._value(keys[index - 1]).end.to(value)] = ""
        else:
            self._texts[self._line_end(key.line - 1).to(self._line_end(value.end_line))] = ""

    def _insert_before(self, entry: Entry, layer: Mapping[str, Any]) -> None:
        dash = self._dash(entry)
        gap = self.source.newline + dash if dash else ", "
        self._insert(self._parsed.spans[entry.where].start, self._text(layer) + gap)

    def _insert_after(self, entry: Entry, layer: Mapping[str, Any]) -> None:
        span = self._parsed.spans[entry.where]
        if dash := self._dash(entry):
            self._insert(self._line_end(span.end_line), self.source.newline + dash + self._text(layer))
        else:
            self._insert(span.end, f", {self._text(layer)}")

    def _insert(self, at: Span, text: str) -> None:
        self._texts[at] = self._texts.get(at, "") + text

    def _text(self, value: Any) -> str:
        if self._is_json:
            return json.dumps(value)
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key}: {self._text(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._text, value))}]"
        return json.dumps(value) if isinstance(value, str) and not _PLAIN.fullmatch(value) else option_text(value)

    # Where things are

    def _key(self, where: Where) -> Span:
        return self._parsed.key_spans[where]

    def _value(self, where: Where) -> Span:
        """The text after a key. The reader's span for an alias is that of its anchor."""
        key, value = self._key(where), self._parsed.spans[where]
        alias = _ALIAS.match(self.source.line(key.end_line), key.end_column - 1) if value < key else None
        return key.end._replace(end_column=alias.end() + 1) if alias else value

    def _own_keys(self, mapping: Where) -> list[Where]:
        """A mapping's keys in the order written, without those that `<<` merges in from an earlier place."""
        start = self._parsed.spans[mapping].start
        keys = (where for where, span in self._parsed.key_spans.items() if where[:-1] == mapping and span >= start)
        return sorted(keys, key=self._key)

    def _is_flow(self, mapping: Where) -> bool:
        return _FLOW_MAPPING.match(self.source.at(self._parsed.spans[mapping])) is not None

    def _dash(self, entry: Entry) -> str:
        """The indent and dash that start a layer in a block list; nothing in a flow list."""
        span = self._parsed.spans[entry.where]
        before = self.source.line(span.line)[: span.column - 1]
        return before if _DASH.fullmatch(before) else ""

    def _line_end(self, line: int) -> Span:
        column = len(self.source.line(line)) + 1
        return Span(line, column, line, column)


def _keeps_prev(entry: Entry, insertion: Insertion) -> bool:
    """Whether a layer reads `prev` beside the tensor that a new layer before it replaces."""
    sources = enumerate(as_list(entry.data.get("from", "prev")))
    return any(name == "prev" and index != insertion.reads[0] for index, name in sources)


def _layer(insertion: Insertion, sources: Sequence[str]) -> dict[str, Any]:
    """An inserted layer as data. `sources` are the names of the tensors at the place where it goes."""
    if max(insertion.reads) >= len(sources):
        raise _Unwritable
    source, *like = (sources[index] for index in insertion.reads)
    reads = {} if source == "prev" else {"from": source}
    return {"type": insertion.type, **reads, **insertion.options} | ({"like": like[0]} if like else {})
