"""A set of sizes as few ranges."""

from __future__ import annotations

import math
from itertools import islice

from convspec.dims.intset import IntSet, Range

_MOST_TO_SEARCH = 64  # members of a finite set whose every progression is tried
_MOST_STEPS = 8


def as_ranges(members: IntSet) -> list[Range]:
    """Few ranges whose union is exactly `members`. They may overlap."""
    endless = _endless(members)
    *_, tail = members.pieces()
    rest = members & IntSet.between(0, tail.start - 1)
    for span in endless:
        if span.min < tail.start:
            rest -= IntSet.between(*span)
    return sorted([*_bounded(rest, members), *endless], key=lambda span: (span.min, span.step))


def _endless(members: IntSet) -> list[Range]:
    """Cover the last piece with whole residue classes, coarsest first, each traced back to its start."""
    *_, (start, _, pattern) = members.pieces()
    period, uncovered, classes = len(pattern), bytearray(pattern), []
    small = [step for step in range(1, math.isqrt(period) + 1) if period % step == 0]
    for step in sorted({*small, *(period // step for step in small)}):
        residue = uncovered.find(1, 0) if step * pattern.count(1) >= period else -1
        while residue >= 0:
            if 0 not in pattern[residue % step :: step]:
                uncovered[residue % step :: step] = bytes(period // step)
                classes.append((start + (residue - start) % step, step))
            residue = uncovered.find(1, residue + 1)
    return [Range(_first(members, n, step), None, step) for n, step in classes]


def _first(members: IntSet, n: int, step: int) -> int:
    """Where the progression through `n` starts, walking back while it stays among `members`."""
    if n - step not in members:
        return n
    gap = (~members.along(step, n % step)).before(n // step)
    return n % step + step * (0 if gap is None else gap + 1)


def _longest(members: IntSet, n: int, step: int) -> Range:
    """The longest bounded progression from `n`."""
    if n + step not in members:
        return Range(n, n)
    length = (~members.along(step, n)).after(0)
    return Range(n, n) if length is None else Range(n, n + step * (length - 1), step)


def _bounded(needed: IntSet, members: IntSet) -> list[Range]:
    """Cover the finite set `needed` with progressions inside `members`, taking the most useful first."""
    if needed.count() <= _MOST_TO_SEARCH:
        return _smallest_cover(list(needed), members)
    if sum(1 for _ in needed.pieces()) > _MOST_TO_SEARCH:
        return _in_one_pass(needed)
    found = []
    while needed:
        n = needed.min
        steps = {m - n for m in islice(needed, 1, _MOST_STEPS)} | {len(piece.pattern) for piece in needed.pieces()}
        spans = (_longest(members, n, step) for step in sorted(steps))
        best = max(spans, key=lambda span: (needed & IntSet.between(*span)).count())
        found.append(best)
        needed -= IntSet.between(*best)
    return found


def _in_one_pass(needed: IntSet) -> list[Range]:
    """For a large set with no pattern to it: extend the last range for as long as its step holds."""
    found: list[Range] = []
    for n in needed:
        low, high, step = found[-1] if found else (n, None, 1)
        if high is not None and (low == high or n - high == step):
            found[-1] = Range(low, n, n - high)
        else:
            found.append(Range(n, n))
    return found


def _smallest_cover(needed: list[int], members: IntSet) -> list[Range]:
    """Search the covers of a small set, keeping the best found within a fixed effort."""
    best = [Range(n, n) for n in needed]
    effort = 40

    def options(left: list[int]) -> list[tuple[Range, list[int]]]:
        found = []
        for step in [m - left[0] for m in left[1:]] or [1]:
            last = left[0]
            while last + step <= left[-1] and last + step in members and last - left[0] < step * _MOST_TO_SEARCH:
                last += step
            rest = [m for m in left if m > last or (m - left[0]) % step]
            found.append((Range(left[0], last, step if last > left[0] else 1), rest))
        return sorted(found, key=lambda option: len(option[1]))

    def search(left: list[int], chosen: list[Range]) -> None:
        nonlocal best, effort
        if not left:
            best = chosen if len(chosen) < len(best) else best
        elif len(chosen) + 1 < len(best) and effort > 0:
            effort -= 1
            for span, rest in options(left):
                search(rest, [*chosen, span])

    search(needed, [])
    return best
