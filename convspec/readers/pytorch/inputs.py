"""The shapes of a module's inputs, as people give them."""

from __future__ import annotations

import json
import keyword
import operator
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from convspec import limits
from convspec.diagnostics import NetworkError, Span, UsageError
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import did_you_mean, shortened
from convspec.dims.expression import ExpressionError, names_used
from convspec.graph import Declared
from convspec.readers import read_text

_UNNAMED = ("none", "null", "_", "?", "-1")
_SYNONYMS = {"long": "int64", "int": "int32", "float": "float32", "double": "float64", "half": "float16"}
DTYPES = (*_SYNONYMS.values(), "bfloat16", "bool", "uint8", "int8", "int16", "complex64", "complex128")


class GivenShape(NamedTuple):
    """One input, or an output that is expected."""

    name: str | None
    sizes: tuple[int | str | None, ...]
    """A number, a name or an expression in names; or None for a free size without a name."""
    dtype: str | None = None
    span: Span | None = None
    """Where it is declared."""


def shapes_of(given: Any) -> list[GivenShape]:
    """A shape, its text or an example tensor; or a list of these; or a mapping from names to them."""
    if isinstance(given, Mapping):
        found = [parsed(value)._replace(name=str(name)) for name, value in given.items()]
    elif isinstance(given, list | tuple) and all(map(_is_whole_shape, given)):
        found = [parsed(value) for value in given]
    else:
        found = [parsed(given)]
    names = [each.name for each in found if each.name is not None]
    if not found:
        raise UsageError("a module needs the shape of its input, such as 1x3xHxW")
    if len(set(names)) != len(names) or len(names) not in (0, len(found)):
        raise UsageError("give every input a name of its own, or none of them")
    return found


def dtype_named(word: str) -> str | None:
    word = word.strip().lower().removeprefix("torch.")
    return word if word in DTYPES else _SYNONYMS.get(word)


def claims_of(sizes: Mapping[str, Any], names: Collection[str]) -> Mapping[str, Declared]:
    """`sizes` is written as in a spec, so the reader of specs reads it."""
    if unknown := [name for name in sizes if name not in names]:
        raise UsageError(f"the input has no free size `{unknown[0]}`{did_you_mean(str(unknown[0]), names)}")
    spec = {"convspec": 1, "input": [*sizes], "sizes": sizes, "layers": [{"type": "identity"}]}
    try:
        (network,) = read_text(Source(json.dumps(spec, default=list)))
        return {name: claim._replace(span=None) for name, claim in network.graph.claims.items()}
    except NetworkError as error:
        raise UsageError(f"cannot read `sizes`: {error.diagnostics[0].message}") from None


def _is_whole_shape(value: Any) -> bool:
    if isinstance(value, str):
        return "=" in value or (len(parts := _parts(value)) > 1 and (not value.isidentifier() or _are_short(parts)))
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))


def _are_short(parts: list[str]) -> bool:
    """Whether text such as `Nx3xH` is a shape, where `pixels` is one name."""
    return all(part.isdigit() or part.isupper() for part in parts)


def _parts(text: str) -> list[str]:
    inner = re.sub(r"\s*([+*/])\s*", r"\1", re.sub(r"^[\[(](.*)[\])]$", r"\1", text.strip()).strip().removesuffix(","))
    return [part.strip() for part in re.split("," if "," in inner else r"\s*[xX×]\s*|\s+", inner)]


def parsed(value: Any) -> GivenShape:
    if isinstance(value, GivenShape):
        return value
    name = None
    dtype = str(value.dtype).removeprefix("torch.") if hasattr(value, "is_floating_point") else None
    sizes = getattr(value, "shape", value)
    if isinstance(value, str):
        name, _, text = value.rpartition("=")
        text, colon, word = text.partition(":")
        if colon and (dtype := dtype_named(word)) is None:
            raise UsageError(f"`{shortened(word)}` is not an element type{did_you_mean(word, DTYPES)}")
        sizes = _parts(text)
    if not isinstance(sizes, list | tuple) or not 0 < len(sizes) <= limits.RANK:
        raise UsageError(f"`{shortened(str(value))}` is not a shape such as 1x3xHxW")
    return GivenShape((name and name.strip()) or None, tuple(_size(size, value) for size in sizes), dtype)


def _size(size: Any, whole: Any) -> int | str | None:
    text = str(operator.index(size) if hasattr(size, "__index__") else size)
    if text.lower() in _UNNAMED:
        return None
    if text.isdecimal() and len(text) < 19 and int(text) > 0:
        return int(text)
    if text.isidentifier() and not keyword.iskeyword(text) and text.lower() not in ("true", "false"):
        return text
    with suppress(ExpressionError):
        if re.search(r"\w\W*[-+*/]\W*\w", text) and names_used(text):
            return text
    raise UsageError(f"in the shape `{shortened(str(whole))}`, `{shortened(text)}` is not a number from 1 or a name")
