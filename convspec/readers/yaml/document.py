"""YAML as a tree that keeps lines and columns, and leaves every scalar as it was typed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import yaml

from convspec import limits
from convspec.diagnostics import NetworkError, Span, fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import shortened

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map", "merge")
}
_TUPLE_TAG = "tag:yaml.org,2002:python/tuple"  # what yaml.dump writes for a tuple; read as a list
_CHARACTERS_PER_VALUE = 32  # a long text counts as many values, or aliases could multiply it freely
_SURROGATES = re.compile(r"(\\\\)|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_NO_SPACE = re.compile(r"[ -]*(\w+):([^\s/].*)")
_ODD_SPACE = re.compile(r"[ -]*(?:\w+:)?([\xa0\u2000-\u200b\u202f\u3000])")
_FOREIGN = re.compile(r"\s*(```|//)")
_HINTS = {
    "mapping values are not allowed": "check this line's indentation, and quote a value that holds `: `",
    "expected ','": "check for a missing comma or bracket; a value that holds `[`, `?` or `: ` needs quotes here",
}


class Scalar(NamedTuple):
    text: str
    span: Span
    plain: bool = True
    """Written without quotes."""


class Items(NamedTuple):
    items: list[Node]
    span: Span
    flow: bool = False


class Table(NamedTuple):
    """A mapping, with its merge keys applied."""

    values: dict[str, Node]
    keys: dict[str, Scalar]
    span: Span
    flow: bool = False
    duplicates: tuple[Scalar, ...] = ()
    """Keys written again. The last value stands."""
    merged: frozenset[str] = frozenset()
    """Keys that come from `<<`. They follow the table's own."""


Node: TypeAlias = Scalar | Items | Table


def parse(source: Source, *, any_tag: bool = False) -> list[Node]:
    """The file's documents, without empty ones. `any_tag` overlooks tags, to see what kind of file it is."""
    source.check_size()
    if bad := yaml.reader.Reader.NON_PRINTABLE.search(source.text):
        message = f"the file holds the control character U+{ord(bad[0]):04X}, so it is not YAML text"
        raise fault("yaml-syntax", message, source.span_at(bad.start()))
    try:
        roots = list(_Composer(yaml.parse(_as_yaml(source.text), Loader=_LOADER), any_tag).documents())
    except yaml.MarkedYAMLError as error:
        raise syntax_error(error, source) from None
    return [root for root in roots if not isinstance(root, Scalar) or root.text]


def _as_yaml(text: str) -> str:
    """JSON as YAML takes it. The two differ only in JSON's escape of an emoji as a pair of surrogates."""
    if not text.lstrip().startswith("{"):
        return text
    return _SURROGATES.sub(lambda match: match[1] or ascii(json.loads(f'"{match[0]}"'))[1:-1], text)


def walk(root: Node) -> Iterator[Node]:
    """Every node in the order written, once however many aliases name it."""
    seen, pending = set(), [root]
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            if not isinstance(node, Scalar):
                pending.extend(reversed(node.items if isinstance(node, Items) else node.values.values()))


def comments(source: Source) -> Iterator[Span]:
    """Every comment: a `#` that no token of the YAML covers, and the rest of its line."""
    covered: dict[int, int] = {}  # the column up to which tokens reach on each line
    try:
        token: Any
        for token in yaml.scan(source.text, Loader=_LOADER):
            start, end = token.start_mark, token.end_mark
            if (start.line, start.column) < (end.line, end.column):
                covered.update(dict.fromkeys(range(start.line, end.line), len(source.text)))
                covered[end.line] = end.column
    except yaml.YAMLError:
        return
    for line, text in enumerate(source.lines):
        if (column := text.find("#", covered.get(line, 0))) >= 0:
            yield Span(line + 1, column + 1, line + 1, len(text) + 1)


class _Composer:
    """Builds nodes from parser events, so that limits apply before anything grows."""

    def __init__(self, events: Iterator[Any], any_tag: bool) -> None:
        self._events = events
        self._any_tag = any_tag
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        """Each one's node, the number of values in it, and how deep it nests."""
        self._count = 0
        self._deepest = 0

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._node(next(self._events), 0)

    def _node(self, event: Any, depth: int) -> Node:
        kind = type(event)
        if kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise fault("yaml-syntax", f"no finished anchor is named `{shortened(event.anchor)}`", _span(event))
            node, count, height = self._anchors[event.anchor]
            self._spend(count, depth + height, event)
            return node
        if event.tag and not self._any_tag and event.tag not in (*_STANDARD_TAGS, _TUPLE_TAG, "!"):
            raise fault("yaml-syntax", f"a network file cannot use the tag `{shortened(event.tag)}`", _span(event))
        count, deepest, self._deepest = self._count, self._deepest, 0
        if kind is yaml.ScalarEvent:
            self._spend(1 + len(event.value) // _CHARACTERS_PER_VALUE, depth, event)
            node = Scalar(event.value, _span(event), not event.style)
        else:
            self._spend(1, depth, event)
            node = self._collection(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = node, self._count - count, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return node

    def _collection(self, start: Any, depth: int) -> Node:
        children: list[Node] = []
        most = limits.LAYERS * (1 if isinstance(start, yaml.SequenceStartEvent) else 2)
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if len(children) == most:
                message = f"this has more than the limit of {limits.LAYERS:,} items"
                raise fault("limit-exceeded", message, _span(start))
            children.append(self._node(event, depth + 1))
        span = _span(start, event)
        if not start.flow_style and children and children[-1].span > span:
            span = span._replace(end_line=children[-1].span.end_line, end_column=children[-1].span.end_column)
        if isinstance(start, yaml.SequenceStartEvent):
            return Items(children, span, bool(start.flow_style))
        return _table(children, span, bool(start.flow_style))

    def _spend(self, count: int, depth: int, event: Any) -> None:
        self._count += count
        if depth > self._deepest:
            self._deepest = depth
        if depth > limits.NESTING:
            raise too_deep(_span(event))
        if self._count > limits.YAML_VALUES:
            message = f"with its aliases expanded, the YAML has more than the limit of {limits.YAML_VALUES:,} values"
            raise fault("limit-exceeded", message, _span(event))


def _table(children: list[Node], span: Span, flow: bool) -> Table:
    values: dict[str, Node] = {}
    keys: dict[str, Scalar] = {}
    duplicates: list[Scalar] = []
    merged: list[Node] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, Scalar):
            raise fault("yaml-syntax", "a key must be plain text; is this `{{ ... }}` from a template?", key.span)
        if key.text == "<<" and key.plain:
            merged += value.items if isinstance(value, Items) else [value]
            continue
        if key.text in values:
            duplicates.append(key)
        values[key.text] = value
        keys.setdefault(key.text, key)
    if not merged:
        return Table(values, keys, span, flow, tuple(duplicates))
    own = set(values)
    for other in merged:
        if not isinstance(other, Table):
            raise fault("yaml-syntax", "`<<` merges only mappings", other.span)
        duplicates += other.duplicates
        for name in other.values:
            values.setdefault(name, other.values[name])
            keys.setdefault(name, other.keys[name])
    return Table(values, keys, span, flow, tuple(duplicates), frozenset(values.keys() - own))


def _span(first: Any, last: Any = None) -> Span:
    """The span of a parser's event, or from one to another."""
    start, end = first.start_mark, (last or first).end_mark
    return Span(start.line + 1, start.column + 1, end.line + 1, end.column + 1)


def syntax_error(error: yaml.MarkedYAMLError, source: Source) -> NetworkError:
    mark = error.problem_mark or error.context_mark
    line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    span = Span(line, column, line, column + 1)
    text = source.line(line)
    if "\t" in text[: len(text) - len(text.lstrip(" \t-"))]:
        return fault("yaml-syntax", "this line is indented with a tab", span, "indent with spaces")
    if "depth" in str(error.problem) or "nesting" in str(error.problem):
        return too_deep(span)
    if comment := _comment_in_json(source):
        return fault("yaml-syntax", "JSON has no comments", comment, "take it out")
    start = error.context_mark
    # YAML takes each of these slips for plain text, and may notice only on the next line.
    for number in (start.line + 1 if start else line, line - 1, line):
        if slip := _slip(source.line(number), number, in_flow="flow" in str(error.context)):
            return slip
    context = f" ({error.context} from line {start.line + 1})" if error.context and start else ""
    hints = [hint for sign, hint in _HINTS.items() if sign in str(error.problem)]
    return fault("yaml-syntax", f"this is not valid YAML: {error.problem}{context}", span, *hints)


def _comment_in_json(source: Source) -> Span | None:
    try:
        if source.path.lower().endswith(".json"):
            json.loads(source.text)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and source.text.startswith(("//", "/*"), error.pos):
            return source.span_at(error.pos)
    return None


def too_deep(span: Span) -> NetworkError:
    return fault("limit-exceeded", f"the YAML is nested deeper than the limit of {limits.NESTING}", span)


def _slip(text: str, line: int, *, in_flow: bool) -> NetworkError | None:
    def at(start: int, end: int) -> Span:
        return Span(line, start + 1, line, end + 1)

    if match := _ODD_SPACE.match(text):
        message = f"this is the character U+{ord(match[1]):04X}, which looks like a space but is not one"
        return fault("yaml-syntax", message, at(*match.span(1)), "type a plain space")
    if match := _FOREIGN.match(text):
        hint = "remove the Markdown fence" if match[1] == "```" else "a comment starts with `#`"
        return fault("yaml-syntax", "this line is not YAML", at(*match.span(1)), hint)
    if not in_flow and (match := _NO_SPACE.fullmatch(text)):
        key, value = shortened(match[1]), shortened(match[2])
        span = at(match.start(1), match.end())
        return fault("yaml-syntax", f"`{key}:` needs a space after the colon", span, f"write `{key}: {value}`")
    return None
