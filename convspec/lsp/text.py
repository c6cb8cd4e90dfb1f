"""Turns spans in the text that was checked into the editor's positions in the text that it has now."""

from __future__ import annotations

import re
from bisect import bisect_right
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types
from pygls.workspace import PositionCodec

from convspec.diagnostics import Span
from convspec.diagnostics.source import Source

_BREAK = re.compile("\r\n|[\r\n]")  # as the protocol counts lines; YAML has three more


class Text:
    def __init__(self, checked: Source, now: str, codec: PositionCodec) -> None:
        self._checked, self._codec = checked, codec
        self._mark = "\ufeff" * now.startswith("\ufeff")  # no span counts it, but an editor that sends it does
        self._old, self._new = _BREAK.split(checked.text), _BREAK.split(now.removeprefix(self._mark))
        self.is_unchanged = self._old == self._new or [*self._old, ""] == self._new

    def range(self, span: Span) -> types.Range:
        """On a line that has changed, it is only near."""
        return types.Range(*(self._position(*end) for end in self._ends(span)))

    def keeps(self, span: Span) -> bool:
        """Whether its first and last lines are as they were, wherever they have moved to."""
        return all(self._old[line] == self._new[self._moved[line]] for line, _ in self._ends(span))

    def offset(self, position: types.Position) -> int:
        """In the checked text, which must be unchanged."""
        line = min(position.line, len(self._old) - 1)
        mark = self._mark * (line == 0)
        found = self._codec.position_from_client_units(
            [f"{mark}{self._old[line]}\n"], types.Position(0, position.character)
        )
        return self._starts[line] + min(max(found.character - len(mark), 0), len(self._old[line]))

    def _ends(self, span: Span) -> list[tuple[int, int]]:
        """The line and column of each, from 0."""
        offsets = self._checked.offsets(span)
        lines = (bisect_right(self._starts, offset) - 1 for offset in offsets)
        return [(line, offset - self._starts[line]) for line, offset in zip(lines, offsets, strict=True)]

    def _position(self, line: int, column: int) -> types.Position:
        line = self._moved[line]
        return types.Position(line, self._codec.client_num_units(self._mark * (line == 0) + self._new[line][:column]))

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(match.end() for match in _BREAK.finditer(self._checked.text))]

    @cached_property
    def _moved(self) -> list[int]:
        """Each line's number now."""
        if self.is_unchanged:
            return list(range(len(self._old)))
        changes = SequenceMatcher(None, self._old, self._new).get_opcodes()
        return [
            max(min(new + step, new_end - 1), 0)
            for _, old, old_end, new, new_end in changes
            for step in range(old_end - old)
        ]


class EditorFile(NamedTuple):
    """A file that a report speaks of, as the editor knows it."""

    path: Path
    """Resolved."""
    uri: str
    text: Text

    def location(self, span: Span) -> types.Location:
        return types.Location(self.uri, self.text.range(span))
