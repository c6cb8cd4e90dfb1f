"""Follows a layer's options back to the numbers that they are worked out from."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from convspec import limits
from convspec.diagnostics import Span, TextEdit
from convspec.diagnostics.source import Source
from convspec.graph import Origin
from convspec.limits import Budget
from convspec.readers.spec.model import Entry, Parsed, Where, texts_in

_WHOLE_NUMBER = re.compile(r"(?<![\w.])\d{1,18}(?![\w.])")
_NAME = re.compile(r"[A-Za-z_]\w*")
_STRUCTURE = ("repeat", "when")


class WrittenNumber(NamedTuple):
    """A whole number in a spec's text."""

    span: Span
    value: int
    where: Where
    """The option, argument, default or constant that it is part of."""
    is_compared: bool

    @property
    def is_structural(self) -> bool:
        """Whether it decides which layers there are, or which of them is like which."""
        return self.is_compared or self.where[-1] in _STRUCTURE


class Numbers:
    def __init__(self, source: Source, parsed: Parsed) -> None:
        self._source, self._parsed = source, parsed
        self._entries = {parsed.spans[entry.where]: entry for entries in parsed.entries.values() for entry in entries}

    def behind(self, origin: Origin, options: Collection[str], budget: Budget | None = None) -> Iterator[WrittenNumber]:
        """The numbers in those `options` that are expressions, and in the arguments and constants that they name."""
        chain = self._chain(origin)
        for key in options:
            if chain and any(texts_in(chain[0].data.get(key), ())):
                yield from self._follow((*chain[0].where, key), chain[1:], budget)

    def around(self, origin: Origin, budget: Budget, keys: Sequence[str] = _STRUCTURE) -> Iterator[WrittenNumber]:
        """The numbers that decide how often a layer is there, and which others its blocks have."""
        chain = self._chain(origin)
        for depth, entry in enumerate(chain):
            uses = chain[depth + 1 :]
            for each in self._parsed.entries[uses[0].type] if uses else [entry]:
                for key in (key for key in keys if key in each.data):
                    yield from self._follow((*each.where, key), uses, budget)

    def text(self, number: WrittenNumber, edit: TextEdit | None = None) -> str:
        """The whole value that `number` is in, as it is written or as `edit` leaves it."""
        whole = self._parsed.spans[number.where]
        if edit is None:
            return self._source.at(whole)
        before, after = whole.start.to(edit.span.start), edit.span.end.to(whole.end)
        return self._source.at(before) + edit.text + self._source.at(after)

    def advice(self, number: WrittenNumber, edit: TextEdit) -> str:
        (*owner, key), text, line = number.where, self.text(number, edit), number.span.line
        if "\n" in text:
            return f"change {number.value} to {edit.text} in `{key}` on line {line}"
        if owner == ["constants"]:
            return f"set the constant `{key}` to {text}"
        if owner[-1] == "params":
            return f"set the default `{key}: {text}` in the block `{owner[-2]}`"
        entry = self._entries[self._parsed.spans[tuple(owner)]]
        key = self._parsed.spellings.get(entry.where, {}).get(str(key), key)
        return f"set `{key}: {text}` on the `{entry.type}` on line {line}"

    def _chain(self, origin: Origin) -> list[Entry]:
        """A layer, and the uses of the blocks around it."""
        return [self._entries[span] for span in (origin.span, *origin.used_at) if span in self._entries]

    def _follow(self, start: Where, uses: Sequence[Entry], budget: Budget | None) -> Iterator[WrittenNumber]:
        places = self._places(start, uses)
        for where in budget.shortlist(places, limits.FIX_NUMBERS) if budget else places:
            span = self._parsed.spans[where]
            for line in range(span.line, span.end_line + 1):
                text = self._source.line(line)[: span.end_column - 1 if line == span.end_line else None]
                first = span.column - 1 if line == span.line else 0
                text = text[:first] + text[first:].partition("#")[0]
                for match in _WHOLE_NUMBER.finditer(text, first):
                    is_compared = text[: match.start()].rstrip().endswith(("=", "<", ">"))
                    place = Span(line, match.start() + 1, line, match.end() + 1)
                    yield WrittenNumber(place, int(match[0]), where, is_compared)

    def _places(self, start: Where, uses: Sequence[Entry]) -> Iterator[Where]:
        """A value, then the arguments, defaults and constants that it names."""
        seen, pending = set(), [(start, uses)]
        while pending:
            where, uses = pending.pop()
            if (span := self._parsed.spans.get(where)) is None or (where, len(uses)) in seen:
                continue
            seen.add((where, len(uses)))
            yield where
            params = self._parsed.blocks[uses[0].type].get("params", {}) if uses else {}
            for name in reversed(dict.fromkeys(_NAME.findall(self._source.at(span)))):
                if name not in params:
                    pending.append((("constants", name), ()))
                elif name in uses[0].data:
                    pending.append(((*uses[0].where, name), uses[1:]))
                else:
                    pending.append((("blocks", uses[0].type, "params", name), uses))
