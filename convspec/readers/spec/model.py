"""A spec as clean JSON data, with the place of every key and value, and the names that it uses undeclared."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from convspec import limits
from convspec.diagnostics import Diagnostic, NetworkError, Span
from convspec.dims.expression import ExpressionError, names_used
from convspec.layers.options import Kind
from convspec.layers.registry import COMMON_KEYS, LayerType, registry
from convspec.readers.spec.scalars import FLAG_WORDS

Where: TypeAlias = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

VERSION = 1
REQUIRED = "required"
LIST_DEPTH = 3


class Entry(NamedTuple):
    """One item of a `layers` list."""

    where: Where
    data: dict[str, Any]
    kind: LayerType | None
    """None for the use of a block."""

    @property
    def type(self) -> str:
        return str(self.data["type"])

    @property
    def name(self) -> str:
        return str(self.data.get("name", f"{self.type}_{self.where[-1]}"))

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in self.data.items() if key not in COMMON_KEYS}

    def kind_of(self, key: str | None) -> Kind | None:
        """What an option holds. None for any other key, and for a block's parameter."""
        option = self.kind.cls.declared.get(key or "") if self.kind else None
        return option.kind if option else None


class Parsed(NamedTuple):
    data: dict[str, Any]
    spans: dict[Where, Span]
    key_spans: dict[Where, Span]
    entries: dict[str | None, list[Entry]]
    """The layers of each block, and under None those of the network."""
    spellings: dict[Where, dict[str, str]]
    """For each mapping, how it writes the keys that have another name in `data`."""

    @property
    def blocks(self) -> dict[str, Any]:
        blocks = self.data.get("blocks")
        return blocks if isinstance(blocks, dict) else {}

    @property
    def declared_names(self) -> set[str]:
        return {*self.data.get("constants", ()), *self.data.get("unknowns", ())}

    def inputs(self) -> Iterator[tuple[str, Where, list[Any]]]:
        if "input" in self.data:
            yield "input", ("input",), self.data["input"]
        for name, shape in self.data.get("inputs", {}).items():
            yield name, ("inputs", name), shape

    def inputs_of(self, block: str) -> list[str]:
        return as_list(self.blocks[block].get("inputs", "input"))

    def span(self, where: Where) -> Span:
        """The span of the value there, or of the nearest one around it."""
        while where not in self.spans:
            where = where[:-1]
        return self.spans[where]


def refuse(problems: Iterable[Diagnostic]) -> None:
    """Raise the first so many problems, if there are any."""
    if found := dict.fromkeys(islice(problems, limits.ERRORS)):
        raise NetworkError(*sorted(found, key=lambda diagnostic: diagnostic.span or ()))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def texts_in(value: Any, where: Where) -> Iterator[tuple[str, Where]]:
    """Every string in a value, with its place."""
    if isinstance(value, str):
        yield value, where
    elif isinstance(value, list | dict):
        for key, item in enumerate(value) if isinstance(value, list) else value.items():
            yield from texts_in(item, (*where, key))


@cache
def words() -> dict[str, Any]:
    """What a name stands for when nothing declares it."""
    return registry().words() | FLAG_WORDS | {"none": None, "null": None}


def free_sizes(parsed: Parsed) -> list[str]:
    texts = (text for _, where, shape in parsed.inputs() for text, _ in texts_in(shape, where))
    declared = parsed.declared_names | {"_"}
    return list(dict.fromkeys(name for text in texts for name in names_in_text(text) if name not in declared))


def unnamed_sizes(parsed: Parsed) -> dict[tuple[str, int], str]:
    """A name for each `null` in an input: the input's name and the axis."""
    return {
        (name, axis): f"{name if name.isidentifier() else f'input{number}'}_{axis}"
        for number, (name, _, shape) in enumerate(parsed.inputs())
        for axis, size in enumerate(shape if isinstance(shape, list) else ())
        if size in (None, "_")
    }


def names_in_text(text: str) -> list[str]:
    """The names that an expression uses. Empty if the text is no expression."""
    try:
        return [text] if text.isidentifier() else names_used(text)
    except ExpressionError:
        return []
