"""The text of a file."""

from __future__ import annotations

import json
import re
from functools import cached_property

from convspec import limits
from convspec.diagnostics import Span, fault

LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")  # the breaks that YAML counts


class Source:
    def __init__(self, text: str, path: str = "<string>") -> None:
        self.text = text.removeprefix("\ufeff")
        self.path = path

    @classmethod
    def decode(cls, data: bytes, path: str) -> Source:
        # YAML and JSON tell their encodings apart in the same way.
        return cls(data.decode(json.detect_encoding(data), errors="replace"), path)

    @cached_property
    def lines(self) -> list[str]:
        return LINE_BREAK.split(self.text)

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 1 <= number <= len(self.lines) else ""

    def span_at(self, offset: int) -> Span:
        *earlier, last = LINE_BREAK.split(self.text[:offset])
        return Span(len(earlier) + 1, len(last) + 1, len(earlier) + 1, len(last) + 2)

    def check_size(self) -> None:
        if len(self.text) > limits.FILE_BYTES:
            raise fault("limit-exceeded", f"the file is larger than the limit of {limits.FILE_BYTES // 2**20} MiB")
