"""A size is an `int` or a `Formula`. Both take `+ - * // %`. Nothing here imports SymPy."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

from convspec.diagnostics import ConvspecError

if TYPE_CHECKING:
    from convspec.dims.formula import Formula

Size: TypeAlias = "int | Formula"
Shape: TypeAlias = "tuple[Size, ...]"

# A float with a larger denominator than this is a rounded decimal, not a fraction that someone meant.
EXACT_DENOMINATOR = 2**10

memoized = lru_cache(maxsize=2**16)


class Undecided(ConvspecError):
    """A question about free sizes is beyond the method, or past one of its limits."""


class NotFixed(ConvspecError):
    """Code needed a number and got a formula."""

    def __init__(self, formula: Formula) -> None:
        super().__init__(f"`{formula}` is not a fixed number")
        self.names = formula.names


def fixed(size: Size) -> int:
    if isinstance(size, int):
        return size
    raise NotFixed(size)


def names_in(*sizes: Size) -> frozenset[str]:
    return frozenset().union(*(size.names for size in sizes if not isinstance(size, int)))


def evaluate(size: Size, values: Mapping[str, int]) -> int:
    """The value of `size`, given a value for every name in it."""
    return size if isinstance(size, int) else size.evaluate(values)


def substitute(size: Size, values: Mapping[str, Size]) -> Size:
    return size if isinstance(size, int) else size.substitute(values)


def total(sizes: Iterable[Size]) -> Size:
    number, formulas = 0, []
    for size in sizes:
        if isinstance(size, int):
            number += size
        else:
            formulas.append(size)
    return formulas[0].plus(*formulas[1:]) + number if formulas else number


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def ceil_div(size: Size, divisor: Size) -> Size:
    return (size + divisor - 1) // divisor


def simplest(sizes: Iterable[Size]) -> Size:
    """Of sizes that are required to be equal, the one that is easiest to read and to decide."""
    return min(sizes, key=lambda size: (0, 0) if isinstance(size, int) else size.complexity)


def float_floor(size: int, scale: float, bits: int) -> int:
    """`floor(size * scale)` in floats of that many bits."""
    return math.floor(size * scale if bits == 64 else _single(_single(size) * _single(scale)))


def _single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def shape_text(shape: Iterable[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"
