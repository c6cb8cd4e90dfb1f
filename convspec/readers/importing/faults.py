"""Reports a malformed model file, and sorts one whose operators are out of order."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from convspec.diagnostics import NetworkError, fault
from convspec.diagnostics.words import shortened

Key = TypeVar("Key")

INVALID = "invalid-model"
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What Python raises when a file holds the wrong kind of value. Neither format has a schema that rules that out."""
AGAIN = "download or copy it again"
_NO_MODEL = {  # by how the file starts
    rb"\Z": ("empty", AGAIN),
    rb"\x1f\x8b": ("compressed with gzip", "unpack it"),
    rb"(?i)\s*<(!doctype|html)": ("a web page, not a model", "download the raw file"),
}


def invalid(message: str, *help: str) -> NetworkError:
    return fault(INVALID, message, None, *help)


def mistaken(start: bytes, others: Mapping[bytes, tuple[str, str]] = {}) -> NetworkError | None:
    """What a file that cannot be read is instead, if its start tells. `others` has more patterns, words and advice."""
    for pattern, (what, advice) in {**_NO_MODEL, **others}.items():
        if re.match(pattern, start, re.DOTALL):
            return invalid(f"the file is {what}", advice)
    return None


def problem(error: Exception) -> str:
    """One of `MALFORMED`, as a clause."""
    return f"{error} is missing" if isinstance(error, KeyError) else shortened(str(error), 200)


def in_running_order(reads: Mapping[Key, Collection[Key]], described: Callable[[Key], str]) -> list[Key]:
    """A topological order, given what each operator reads. It is the file's own, if that is one."""
    position = {key: index for index, key in enumerate(reads)}
    if all(position[other] < position[key] for key, others in reads.items() for other in others):
        return list(reads)
    try:
        return list(graphlib.TopologicalSorter(reads).static_order())
    except graphlib.CycleError as error:
        raise invalid(f"{described(error.args[1][0])} depends on its own output") from None
