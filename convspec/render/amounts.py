"""Counts and memory in a form that fits a table's cell, also when they are formulas."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from itertools import islice

from convspec.dims import Size, Undecided, names_in, substitute, symbol
from convspec.dims.intset import IntSet
from convspec.graph import Graph

_LONGEST = 20
_MOST_TERMS = 12
_LARGEST_STEP = 2**16
_DIVISIBLE = 2**24 * 3**6 * 5**4 * 7**2 * 11 * 13  # by the total stride of any likely network

Polynomial = dict[tuple[str, ...], Fraction]
"""Each product of names, and its factor."""


def count_text(size: Size | None, graph: Graph) -> str:
    """A long formula is shortened by what the spec claims, or else cut to its leading term and marked `~`."""
    if size is None:
        return "?"
    if isinstance(size, int):
        return f"{size:,}"
    if term := _single_term(size, graph):
        return term
    if len(size.terms) <= _MOST_TERMS and len(str(size)) <= _LONGEST:
        return str(size)
    return _leading_terms(size, graph) or str(size)


def _single_term(size: Size, graph: Graph) -> str | None:
    """`size` as one product, if it is one at every claimed size."""
    steps = {name: _common_factor(claim.members) for name, claim in graph.claims.items()}
    exact = _polynomial(size, {name: symbol(name) * step for name, step in steps.items()}, steps)
    if exact and len(exact) == 1:
        names, factor = exact.popitem()
        if factor.denominator <= 2:
            return _term(names, factor, graph)
    return None


def _leading_terms(size: Size, graph: Graph) -> str | None:
    """How `size` grows, judged at large sizes that every stride divides."""
    steps = dict.fromkeys(names_in(size), _DIVISIBLE)
    large = _polynomial(size, {name: (symbol(name) + 1) * _DIVISIBLE for name in steps}, steps)
    if not large:
        return None
    degree = max(map(len, large))
    terms = (_term(names, _rounded(factor), graph) for names, factor in large.items() if len(names) == degree)
    return "~" + " + ".join(terms)


def _rounded(factor: Fraction) -> str:
    return str(round(factor)) if factor > 100 else f"{float(factor):.3g}"


def _common_factor(members: IntSet) -> int:
    """A number that divides all of `members`."""
    guess = math.gcd(*islice(members, 64))
    return guess if 1 < guess <= _LARGEST_STEP and not members - IntSet.between(0, None, guess) else 1


def _polynomial(size: Size, values: Mapping[str, Size], steps: Mapping[str, int]) -> Polynomial | None:
    """`size` where each name is a multiple of its step, if no rounding is then left in it."""
    try:
        result = substitute(size, values)
    except Undecided:
        return None
    if isinstance(result, int) or next(result.operations(), None) is not None:
        return None
    found: Polynomial = {(): Fraction(result.constant)} if result.constant else {}
    for coefficient, atoms in result.terms:
        names = tuple(sorted(atom.name for atom in atoms))
        found[names] = Fraction(coefficient, math.prod(steps.get(name, 1) for name in names))
    return found


def _term(names: tuple[str, ...], factor: Fraction | str, graph: Graph) -> str:
    number, slash, divisor = str(factor).partition("/")
    ordered = sorted(names, key=[*graph.sizes, *names].index)
    powers = [name if power == 1 else f"{name}**{power}" for name, power in Counter(ordered).items()]
    return "*".join(powers if number == "1" else [number, *powers]) + slash + divisor


def memory_text(size: Size | None, graph: Graph) -> str:
    if not isinstance(size, int):
        return "?" if size is None else f"{count_text(size, graph)} B"
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if size >= 1000**power:
            tenths = (size * 10 + 1000**power // 2) // 1000**power
            return f"{tenths // 10:,}.{tenths % 10} {unit}"
    return f"{size} B"
