"""A set of sizes as few ranges, and in words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

from convspec.diagnostics.words import listed

if TYPE_CHECKING:
    from convspec.dims.intset import IntSet

_MOST_TO_SEARCH = 64  # members of a finite set whose every progression is tried
_MOST_STEPS = 8
_MOST_TO_NAME = 8
_FEWEST_IN_STEPS = 4  # fewer members are named one by one


class Range(NamedTuple):
    """`min`, `min + step`, ... up to `max`, or without end."""

    min: int
    max: int | None = None
    step: int = 1


def as_ranges(members: IntSet) -> list[Range]:
    """Few ranges whose union is exactly `members`. They may overlap."""
    endless = _endless(members)
    *_, tail = members.pieces()
    rest = members.within(0, tail.start - 1)
    for span in endless:
        if span.min < tail.start:
            rest -= rest.within(*span)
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
        best = max(spans, key=lambda span: needed.within(*span).count())
        found.append(best)
        needed -= needed.within(*best)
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


# In words


def describe(members: IntSet) -> str:
    """Words that follow "H is": "any size from 188", "188, 204, 220, … (188 + 16k)"."""
    if not members:
        return "no size"
    spans = as_ranges(members)
    endless = [span for span in spans if span.max is None]
    bounded = listed(_bounded_texts(members, [span for span in spans if span.max is not None]), "or")
    if not endless:
        return bounded
    rest = _range_text(endless[0]) if len(endless) == 1 else _repeating_text(members, endless)
    return f"{bounded}, or {rest}" if bounded else rest


def _bounded_texts(members: IntSet, spans: list[Range]) -> list[str]:
    """In rising order. Scattered sizes read better as runs than as the few progressions that cover them."""
    if len(spans) == 1 and members.within(*spans[0]).count() >= _FEWEST_IN_STEPS:
        return [_range_text(spans[0])]
    members = members.covering(spans)
    runs = [_range_text(run) for run in islice(_runs(members), _MOST_TO_NAME + 1)]
    return runs if len(runs) <= _MOST_TO_NAME else [*runs[:-1], f"others up to {members.max}"]


def _runs(members: IntSet) -> Iterator[Range]:
    """The stretches of consecutive members of a finite set."""
    gaps = ~members
    low = members.after(0)
    while low is not None and (gap := gaps.after(low)) is not None:
        yield Range(low, gap - 1)
        low = members.after(gap)


def _range_text(span: Range) -> str:
    low, high, step = span
    if high is None and step == 1:
        return "any size" if low <= 1 else f"any size from {low}"
    if high is None and low % step == 0:
        return f"any multiple of {step}" + (f" from {low}" if low > step else "")
    if high is None:
        return f"{low}, {low + step}, {low + 2 * step}, … ({low} + {step}k)"
    if high == low:
        return str(low)
    return f"{low} to {high}" + (f" in steps of {step}" if step > 1 else "")


def _repeating_text(members: IntSet, endless: list[Range]) -> str:
    """One period's runs, then "and so on"."""
    *_, (tail, _, pattern) = members.pieces()
    period = len(pattern)
    start = tail
    while (earlier := members.before(start - 1)) is not None and earlier >= endless[0].min:
        if any((n in members) != (pattern[n % period] == 1) for n in range(earlier, start)):
            break
        start = earlier
    window = b"\0" + pattern[start % period :] + pattern[: start % period] + b"\0"
    edges = [start + index for index, (a, b) in enumerate(pairwise(window)) if a != b]
    runs = [_range_text(Range(low, high - 1)) for low, high in zip(edges[::2], edges[1::2], strict=True)]
    if len(runs) > _MOST_TO_NAME:
        runs[_MOST_TO_NAME:] = [f"others up to {edges[-1] - 1}"]
    early = [n for span in endless for n in range(span.min, start, span.step)]
    before = f"{members.of(early)}, or " if early else ""
    return f"{before}{listed(runs, 'or')}, plus any multiple of {period}"
