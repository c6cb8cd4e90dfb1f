"""The only way for a spec's text to reach generated code: as an identifier that nothing else has."""

from __future__ import annotations

import builtins
import keyword
import re
import unicodedata
from collections.abc import Container, Iterable

PYTHON = frozenset({*keyword.kwlist, *dir(builtins), "self"})
_LONGEST = 40


def ascii_word(text: str) -> str:
    """The letters and digits of `text`, with an underscore for each gap."""
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub("[^A-Za-z0-9]+", "_", unaccented).strip("_") or "layer"


def identifier(text: str) -> str:
    word = ascii_word(text)[:_LONGEST].rstrip("_")
    return f"layer_{word}" if word[0].isdigit() else word


def snake_case(text: str) -> str:
    return identifier(re.sub("(?<=[a-z])(?=[A-Z])", "_", text)).lower()


def camel_case(text: str) -> str:
    return "".join(part[0].upper() + part[1:] for part in identifier(text).split("_"))


def is_attribute(text: str) -> bool:
    """Whether `self.<text>` means exactly this name. Python normalises some, and mangles others."""
    return text.isidentifier() and unicodedata.is_normalized("NFKC", text) and not text.startswith("__")


class Namespace:
    """Hands out names that differ from each other and from the reserved ones."""

    def __init__(self, *reserved: Container[str], joiner: str = "_") -> None:
        self._reserved = reserved
        self._joiner = joiner
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._taken or any(name in names for names in self._reserved)

    def reserve(self, names: Iterable[str]) -> None:
        self._taken.update(names)

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self:
            count = self._counts[wanted] = self._counts.get(wanted, 1) + 1
            name = f"{wanted}{self._joiner}{count}"
        self._taken.add(name)
        return name
