"""The names that a spec uses without declaring them: free sizes, and words such as `same`."""

from __future__ import annotations

from functools import cache
from typing import Any

from convspec.dims.expression import ExpressionError, names_used
from convspec.layers.registry import registry
from convspec.readers.spec.model import Parsed, texts_in
from convspec.readers.spec.scalars import FLAG_WORDS


@cache
def words() -> dict[str, Any]:
    """What a name stands for when nothing declares it."""
    return registry().words() | FLAG_WORDS | {"none": None, "null": None}


def free_sizes(parsed: Parsed) -> list[str]:
    texts = (text for _, where, shape in parsed.inputs() for text, _ in texts_in(shape, where))
    declared = parsed.declared_names | {"_"}
    return [name for name in dict.fromkeys(name for text in texts for name in _names_in(text)) if name not in declared]


def unnamed_sizes(parsed: Parsed) -> dict[tuple[str, int], str]:
    """A name for each `null` in an input: the input's name and the axis."""
    return {
        (name, axis): f"{name if name.isidentifier() else f'input{number}'}_{axis}"
        for number, (name, _, shape) in enumerate(parsed.inputs())
        for axis, size in enumerate(shape if isinstance(shape, list) else ())
        if size in (None, "_")
    }


def _names_in(text: str) -> list[str]:
    try:
        return [text] if text.isidentifier() else names_used(text)
    except ExpressionError:
        return []
