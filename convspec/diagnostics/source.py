"""The text of a file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import cached_property

from convspec import limits
from convspec.diagnostics import Span, TextEdit, fault

LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")  # the breaks that YAML counts
_PYTHON_LINE_BREAK = re.compile("\r\n|[\r\n]")


class Source:
    def __init__(self, text: str, path: str = "<string>", encoding: str = "utf-8") -> None:
        self.text = text.removeprefix("\ufeff")
        self.path = path
        self._break = _PYTHON_LINE_BREAK if path.endswith(".py") else LINE_BREAK
        self.encoding = encoding

    @classmethod
    def decode(cls, data: bytes, path: str) -> Source:
        # YAML and JSON tell their encodings apart in the same way.
        encoding = json.detect_encoding(data)
        return cls(data.decode(encoding, errors="replace"), path, encoding)

    @cached_property
    def lines(self) -> list[str]:
        return self._break.split(self.text)

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 1 <= number <= len(self.lines) else ""

    def span_at(self, offset: int) -> Span:
        *earlier, last = self._break.split(self.text[:offset])
        return Span(len(earlier) + 1, len(last) + 1, len(earlier) + 1, len(last) + 2)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in self._break.finditer(self.text))]

    @property
    def newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def offsets(self, span: Span) -> tuple[int, int]:
        start, end = (self._line_starts[min(line, len(self.lines)) - 1] for line in (span.line, span.end_line))
        return start + span.column - 1, end + span.end_column - 1

    def at(self, span: Span) -> str:
        return self.text[slice(*self.offsets(span))]

    def edited(self, edits: Iterable[TextEdit]) -> Source:
        """With edits that do not overlap."""
        pieces, done = [], 0
        for edit in sorted(edits, key=lambda edit: edit.span):
            start, end = self.offsets(edit.span)
            pieces += [self.text[done:start], edit.text]
            done = end
        return Source("".join(pieces) + self.text[done:], self.path)

    def check_size(self) -> None:
        if len(self.text) > limits.FILE_BYTES:
            raise fault("limit-exceeded", f"the file is larger than the limit of {limits.FILE_BYTES // 2**20} MiB")
