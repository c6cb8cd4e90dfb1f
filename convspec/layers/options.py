"""The kinds of option that a layer can declare.

A kind gives the option's JSON Schema, and turns a value whose expressions are already evaluated into
the form that the layer works with.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from convspec.diagnostics import ConvspecError
from convspec.diagnostics.words import counted, did_you_mean, quoted, shortened
from convspec.dims import Size, substitute
from convspec.dims.expression import CommaPair

Schema: TypeAlias = dict[str, Any]
Pairs: TypeAlias = tuple[tuple[Size, Size], ...]
Padding: TypeAlias = str | Pairs

PADDING_WORDS = ("valid", "same", "same_upper", "same_lower", "full", "causal")
REQUIRED: Any = type("Required", (), {"__repr__": lambda _: "required"})()

_EXPRESSION: Schema = {"type": "string", "minLength": 1}


class OptionError(ConvspecError):
    def __init__(self, message: str, option: str | None = None, *help: str) -> None:
        super().__init__(message)
        self.option = option
        self.help = help


class Kind:
    summary = "anything"
    """What a value must be, in words."""
    words: Mapping[str, str] = {}
    """Every accepted word, and the one that it stands for."""
    minimum: int | None = None
    number: type = int
    """The type of the numbers in it."""

    def schema(self) -> Schema:
        return {}

    def convert(self, value: Any, rank: int) -> Any:
        """The layer's form of `value`. `rank` is the number of spatial axes."""
        return value

    def wrong(self, value: object) -> OptionError:
        shown = str(value).lower() if isinstance(value, bool) else shortened(str(value))
        hint = did_you_mean(value, self.words.values()) if isinstance(value, str) else ""
        return OptionError(f"must be {self.summary}, not `{shown}`{hint}")


def _is_size(value: object) -> bool:
    return type(value) is int or hasattr(value, "names")


class Integer(Kind):
    def __init__(self, minimum: int | None = 1) -> None:
        self.minimum = minimum
        self.summary = "an integer" if minimum is None else f"an integer from {minimum}"

    def schema(self) -> Schema:
        return {"type": ["integer", "string"]} | ({} if self.minimum is None else {"minimum": self.minimum})

    def convert(self, value: Any, rank: int) -> Any:
        if not _is_size(value) or (isinstance(value, int) and self.minimum is not None and value < self.minimum):
            raise self.wrong(value)
        return value


class IntegerOr(Integer):
    """A positive integer, or a number such as -1 that has a meaning of its own."""

    def __init__(self, special: int) -> None:
        super().__init__()
        self.special = special
        self.summary += f", or {special}"

    def schema(self) -> Schema:
        return {"type": ["integer", "string"], "anyOf": [{"minimum": self.minimum}, {"const": self.special}]}

    def convert(self, value: Any, rank: int) -> Any:
        return value if type(value) is int and value == self.special else super().convert(value, rank)


class Number(Kind):
    number = float

    def __init__(self, positive: bool = False) -> None:
        self.positive = positive
        self.summary = "a number above 0" if positive else "a number"

    def schema(self) -> Schema:
        return {"type": ["number", "string"]} | ({"exclusiveMinimum": 0} if self.positive else {})

    def convert(self, value: Any, rank: int) -> Any:
        if isinstance(value, CommaPair):
            value = value.decimal
        if type(value) not in (int, float) and _is_size(value):  # only a scale may be a formula
            return value if self.positive else int(value)
        if type(value) not in (int, float) or (self.positive and not value > 0):
            raise self.wrong(value)
        return int(value) if float(value).is_integer() else value


class Flag(Kind):
    summary = "true or false"

    def schema(self) -> Schema:
        return {"type": ["boolean", "string"]}

    def convert(self, value: Any, rank: int) -> Any:
        if not isinstance(value, int) or value not in (0, 1):
            raise self.wrong(value)
        return bool(value)


class Choice(Kind):
    def __init__(self, *words: str, **aliases: str) -> None:
        self.choices = words
        self.words = {word: word for word in words} | aliases
        self.summary = f"one of {quoted(words, 'or')}"

    def schema(self) -> Schema:
        # Any other string may be a constant or a block's parameter.
        return {"anyOf": [{"enum": list(self.choices)}, _EXPRESSION]}

    def convert(self, value: Any, rank: int) -> Any:
        if not isinstance(value, str) or value not in self.words:
            raise self.wrong(value)
        return self.words[value]


class ListOf(Kind):
    """A list. One value stands for a list of one."""

    def __init__(self, item: Kind) -> None:
        self.item = item
        self.minimum, self.number = item.minimum, item.number
        self.words = item.words
        self.summary = f"a list whose items are each {item.summary}"

    def schema(self) -> Schema:
        item = self.item.schema()
        return item | {"type": [*item["type"], "array"], "items": item, "minItems": 1}

    def convert(self, value: Any, rank: int) -> Any:
        values = value if isinstance(value, list | tuple) else [value]
        if not values:
            raise OptionError("must not be empty")
        return tuple(self.item.convert(item, rank) for item in values)


class PerAxis(ListOf):
    """One value for all spatial axes, or a list with one for each."""

    def __init__(self, item: Kind) -> None:
        super().__init__(item)
        self.summary = f"{item.summary}, or a list with one for each spatial axis"

    def convert(self, value: Any, rank: int) -> Any:
        if isinstance(value, CommaPair) and self.number is float:
            if rank != 2 or value[0] == 0:
                value = value.decimal
            elif value[0] != value[1]:
                raise OptionError(
                    f"is `{value.text}`, which could be `{value.decimal}` or `{value}`: write one of those"
                )
        if not isinstance(value, list | tuple):
            return (self.item.convert(value, rank),) * rank
        if len(value) != rank:
            raise _wrong_length(value, rank)
        return super().convert(value, rank)


class OrNull(Kind):
    """A list item that may be left open with `null` or `_`."""

    def __init__(self, item: Kind) -> None:
        self.item = item
        self.minimum, self.number = item.minimum, item.number
        self.words = {"_": "_"}
        self.summary = f"{item.summary} or `_`"

    def schema(self) -> Schema:
        item = self.item.schema()
        return item | {"type": [*item["type"], "null"]}

    def convert(self, value: Any, rank: int) -> Any:
        return None if value is None or value == "_" else self.item.convert(value, rank)


class Amounts(Kind):
    """Padding or cropping: before and after each spatial axis, or one of some words."""

    minimum = 0

    def __init__(self, *words: str) -> None:
        self.words = {word: word for word in words}
        numbers = "an integer from 0, or a list with an integer or `[before, after]` for each spatial axis"
        self.summary = f"{quoted(words, 'or')}; or {numbers}" if words else numbers

    def schema(self) -> Schema:
        amount = Integer(0).schema()
        pair = amount | {"type": ["integer", "string", "array"], "items": amount, "minItems": 2, "maxItems": 2}
        examples = {"examples": list(self.words)} if self.words else {}
        return amount | {"type": pair["type"], "items": pair, "minItems": 1} | examples

    def convert(self, value: Any, rank: int) -> Any:
        if isinstance(value, str):
            if value not in self.words:
                raise self.wrong(value)
            return value
        entries = value if isinstance(value, list | tuple) else [value] * rank
        if len(entries) != rank:
            error = _wrong_length(entries, rank)
            if len(entries) == 2 * rank and all(map(_is_size, entries)):
                pairs = "[[before, after], ...]" if rank > 1 else f"[[{entries[0]}, {entries[1]}]]"
                raise OptionError(f"{error}; for different amounts before and after, write `{pairs}`")
            raise error
        both = [entry if isinstance(entry, list | tuple) else (entry, entry) for entry in entries]
        if any(len(pair) != 2 for pair in both):
            raise self.wrong(value)
        return tuple((Integer(0).convert(before, rank), Integer(0).convert(after, rank)) for before, after in both)


class LayerName(Kind):
    """An earlier layer. Its output becomes a further input, and the option itself reads as True."""

    summary = "the name of an earlier layer"

    def schema(self) -> Schema:
        return {"type": "string"}

    def convert(self, value: Any, rank: int) -> Any:
        return True


def _wrong_length(value: Any, rank: int) -> OptionError:
    return OptionError(
        f"has {counted(len(value), 'entry', 'entries')} for {counted(rank, 'spatial axis', 'spatial axes')}"
    )


class Option(NamedTuple):
    kind: Kind
    doc: str
    default: Any
    aliases: tuple[str, ...]
    key: str | None = None
    attribute: str = ""


def option(kind: Kind, doc: str, default: Any = REQUIRED, aliases: str = "", *, key: str | None = None) -> Any:
    """Declare an option in a layer's class body.

    `aliases` are other names for it, split at spaces. `key` is its name in a spec, where that cannot be
    the attribute's because a method has it.
    """
    return Option(kind, doc, default, tuple(aliases.split()), key)


def sizes_in(value: Any) -> Iterator[Size]:
    """Every size in a converted value."""
    if isinstance(value, tuple):
        for item in value:
            yield from sizes_in(item)
    elif _is_size(value):
        yield value


def with_sizes(value: Any, sizes: Mapping[str, int]) -> Any:
    """Options or shapes, however they are nested, with some free sizes given numbers."""
    if isinstance(value, dict):
        return {key: with_sizes(item, sizes) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(with_sizes(item, sizes) for item in value)
    return substitute(value, sizes) if _is_size(value) else value
