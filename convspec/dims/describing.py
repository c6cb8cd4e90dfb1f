"""A set of sizes in words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, pairwise

from convspec.diagnostics.words import listed
from convspec.dims.intset import IntSet, Range, stretch
from convspec.dims.ranges import as_ranges

_MOST_TO_NAME = 8
_FEWEST_IN_STEPS = 4  # fewer members are named one by one


def describe(members: IntSet) -> str:
    """Words that follow "H is": "any size from 188", "188, 204, 220, … (188 + 16k)"."""
    if not members:
        return "no size"
    spans = as_ranges(members)
    endless = [span for span in spans if span.max is None]
    bounded = listed(_bounded_texts([span for span in spans if span.max is not None]), "or")
    if not endless:
        return bounded
    rest = _range_text(endless[0]) if len(endless) == 1 else _repeating_text(members, endless)
    return f"{bounded}, or {rest}" if bounded else rest


def _bounded_texts(spans: list[Range]) -> list[str]:
    """In rising order. Scattered sizes read better as runs than as the few progressions that cover them."""
    if len(spans) == 1 and IntSet.between(*spans[0]).count() >= _FEWEST_IN_STEPS:
        return [_range_text(spans[0])]
    members = IntSet.covering(spans)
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
    window = b"\0" + stretch(pattern, start, period) + b"\0"
    edges = [start + index for index, (a, b) in enumerate(pairwise(window)) if a != b]
    runs = [_range_text(Range(low, high - 1)) for low, high in zip(edges[::2], edges[1::2], strict=True)]
    if len(runs) > _MOST_TO_NAME:
        runs[_MOST_TO_NAME:] = [f"others up to {edges[-1] - 1}"]
    early = [n for span in endless for n in range(span.min, start, span.step)]
    before = f"{describe(IntSet.of(early))}, or " if early else ""
    return f"{before}{listed(runs, 'or')}, plus any multiple of {period}"
