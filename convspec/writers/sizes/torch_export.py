"""`dynamic_shapes` for `torch.export`, in which each axis is `step*k + offset` for a `Dim` k between two bounds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from convspec.analysis.sizes import ValidSizes
from convspec.analysis.ties import least, ties_in
from convspec.diagnostics import fault
from convspec.diagnostics.words import listed
from convspec.dims import (
    Condition,
    Size,
    Undecided,
    all_of,
    at_least,
    equal,
    evaluate,
    names_in,
    negated,
    substitute,
    symbol,
    unequal,
)
from convspec.dims.condition import conjuncts, given
from convspec.dims.domains import membership
from convspec.dims.intset import EVERYTHING, POSITIVE, IntSet
from convspec.dims.ranges import Range, as_ranges, describe
from convspec.dims.solver import Solver, connected
from convspec.graph import Graph
from convspec.writers.code.names import PYTHON, Namespace, identifier
from convspec.writers.code.syntax import CallCode, Keyword, call, laid_out, literal, tupled

_LINES_TRIED = 8
_TAKEN = ("Dim", "dynamic_shapes", "example_shapes")


class SizeLine(NamedTuple):
    """Sizes that move together: each is its value in `first`, plus k times its step, for `length` values of k."""

    first: Mapping[str, int]
    steps: Mapping[str, int]
    length: float

    @classmethod
    def of(cls, name: str, span: Range) -> SizeLine:
        return cls({name: span.min}, {name: span.step}, IntSet.between(*span).count())

    def members(self, name: str) -> IntSet:
        first, step = self.first[name], self.steps[name]
        return IntSet.between(first, None if self.length == math.inf else first + step * int(self.length - 1), step)


def write(found: ValidSizes, graph: Graph) -> tuple[str, list[str]]:
    """The code, and what it leaves out."""
    members = {name: found.meant(name) for name in found.values}
    wide = _never_one(members, graph)
    even = _rounding_alike(wide, graph)
    try:
        lines = list(_lines(even, found.together, graph))
    except ValueError:  # the ties hold only among the sizes that were left out
        lines = list(_lines(even := (wide := members), found.together, graph))
    return _code(lines, graph), list(_left_out(lines, members, wide, even, found.together))


def _never_one(members: Mapping[str, IntSet], graph: Graph) -> dict[str, IntSet]:
    """`members` without the values at which an inner axis is 1, since `torch.export` traces such an axis apart."""
    members, solver = dict(members), Solver()
    sizes = {size: None for node in graph.nodes for tensor in node.outputs for size in tensor.shape or ()}
    for size in sizes:
        if len(names := names_in(size)) == 1 and (name := min(names)) in members and size != symbol(name):
            with suppress(Undecided):
                members[name] = solver.values(name, at_least(size, 2), members) or members[name]
    return members


def _rounding_alike(members: Mapping[str, IntSet], graph: Graph) -> dict[str, IntSet]:
    """`members` cut to values at which each `ceil_mode` pool rounds alike, or `torch.export` cannot follow it."""
    steps, solver = dict.fromkeys(members, 1), Solver()
    for node in graph.nodes:
        if node.solved and node.layer and getattr(node.layer, "ceil_mode", False):
            for window in node.layer.windows(*node.input_shapes) or ():
                if len(names := names_in(rest := window.size % window.stride)) == 1 and (name := min(names)) in steps:
                    with suppress(Undecided):
                        steps[name] = math.lcm(steps[name], solver.among(equal(rest, 0), POSITIVE).period)
    return {
        name: values & IntSet.between(step, None, step) or values & IntSet.between(values.min, None, step)
        for (name, values), step in zip(members.items(), steps.values(), strict=True)
    }


def _lines(members: Mapping[str, IntSet], together: Condition, graph: Graph) -> Iterator[SizeLine]:
    groups = [] if isinstance(together, bool) else connected(conjuncts(together), lambda tie: tie.names)
    for name, values in members.items():
        names, ties = next((group for group in groups if name in group[0]), (frozenset([name]), []))
        own = {other: members[other] for other in members if other in names}
        if not ties:
            yield SizeLine.of(name, _largest(values, graph.freed.get(name)))
        elif name == next(iter(own)):
            yield from max(_untied(own, all_of(ties), graph), key=_extent)


def _largest(members: IntSet, usual: int | None) -> Range:
    """Of the ranges, the one with the most values; among equals, one that holds the size in the file."""

    def merit(span: Range) -> tuple[float, bool]:
        values = IntSet.between(*span)
        return values.count() if span.max else 2**64 / span.step, usual is not None and usual in values

    spans, gaps = as_ranges(members), ~members
    if usual is not None and usual in members and (end := gaps.after(usual)):
        spans.append(Range((gaps.before(usual) or 0) + 1, end - 1))
    return max(spans, key=merit)


def _extent(lines: list[SizeLine]) -> tuple[int, float]:
    endless = [line for line in lines if line.length == math.inf]
    density = math.prod(1 / min(line.steps.values()) for line in endless)
    return len(endless), density * math.prod(line.length for line in lines if line.length < math.inf)


def _untied(members: Mapping[str, IntSet], ties: Condition, graph: Graph) -> Iterator[list[SizeLine]]:
    """Ways to choose sizes so that `ties` always hold: each size in a range of its own, or all along one line."""
    apart = [SizeLine.of(name, _largest(values, graph.freed.get(name))) for name, values in members.items()]
    with suppress(Undecided):
        box = {name: line.members(name) for name, line in zip(members, apart, strict=True)}
        if Solver().smallest(negated(ties), box) is None:
            yield apart
    steps = ties_in(ties, members)
    start = least({name: graph.freed.get(name, 1) for name in members}, {}, members, steps)
    yield _box_around(start, members, ties)
    with suppress(ValueError, Undecided):
        first = later = least(dict.fromkeys(members, 1), {}, members, steps)
        for _ in range(_LINES_TRIED):
            later = least({name: size + 1 for name, size in later.items()}, {}, members, steps)
            yield [_line_through(first, later, members, ties)]


def _box_around(start: Mapping[str, int], members: Mapping[str, IntSet], ties: Condition) -> list[SizeLine]:
    """Widen one size after another, as far as it works with all that the others have come to hold."""
    box, lines = {name: IntSet.of([size]) for name, size in start.items()}, []
    for name, values in members.items():
        with suppress(Undecided):
            box[name] = values - Solver().values(name, negated(ties), box | {name: values})
        lines.append(SizeLine.of(name, _largest(box[name], start[name])))
        box[name] = lines[-1].members(name)
    return lines


def _line_through(
    first: Mapping[str, int], second: Mapping[str, int], members: Mapping[str, IntSet], ties: Condition
) -> SizeLine:
    steps = {name: second[name] - size for name, size in first.items()}
    along = {name: symbol("k") * steps[name] + size for name, size in first.items()}
    works = all_of([given(ties, along), *(membership(along[name], members[name]) for name in first)])
    return SizeLine(first, steps, Solver().among(negated(works), EVERYTHING).after(0) or math.inf)


def _left_out(
    lines: list[SizeLine],
    members: Mapping[str, IntSet],
    wide: Mapping[str, IntSet],
    even: Mapping[str, IntSet],
    together: Condition,
) -> Iterator[str]:
    tied = frozenset() if isinstance(together, bool) else together.names
    alike: dict[str, list[str]] = {}
    for name, kept in ((name, line.members(name)) for line in lines for name in line.first):
        if members[name] - kept:
            reason = "a dimension is one range in equal steps, and can follow only one other"
            if not wide[name] - kept:
                reason = "at the others an axis shrinks to 1, which torch.export traces apart"
            elif not even[name] - kept:
                reason = "torch.export follows a pool with `ceil_mode` only if it always rounds alike"
            alike.setdefault(f"{describe(kept)}, out of {describe(members[name])}: {reason}.", []).append(name)
    yield from (f"Here {listed(names)} can be {words}" for words, names in alike.items())
    if tied and not alike:
        with suppress(Undecided):
            if all(Solver().smallest(all_of([together, off]), members) is None for off in _off_the_lines(lines)):
                return
        yield f"The network takes more combinations of {listed(sorted(tied))} than dimensions can express."


def _off_the_lines(lines: list[SizeLine]) -> Iterator[Condition]:
    for line in lines:
        lead, *others = ((symbol(name) - size, line.steps[name]) for name, size in line.first.items())
        yield from (unequal(lead[0] * step, way * lead[1]) for way, step in others)


def _code(lines: list[SizeLine], graph: Graph) -> str:
    names, dims, values = Namespace(PYTHON, _TAKEN), [], dict[str, Size]()
    example: dict[str, int] = {}
    for line in lines:
        if line.length == 1:
            values |= line.first
            continue
        low = min(size // line.steps[name] for name, size in line.first.items())  # so that no offset is negative
        low = low if line.length == math.inf else max(low, 2)  # 0 and 1 are not traced, which could leave one value
        high = None if line.length == math.inf else low + int(line.length) - 1
        lead = next(iter(line.first))
        is_plain = (line.steps[lead], line.first[lead]) == (1, low)
        root = names.take(identifier(lead) + ("_dim" if is_plain else "_steps"))
        dims += laid_out(call("Dim", literal(root), min=low, max=high), 0, f"{root} = ")
        values |= {name: (symbol(root) - low) * line.steps[name] + size for name, size in line.first.items()}
        example[root] = max(low, 2)
    shapes = {name: [substitute(size, values) for size in x.shape or ()] for name, x in graph.inputs.items()}
    axes = (
        CallCode(
            "", tuple(Keyword(f"{axis}: ", _axis(size)) for axis, size in enumerate(shape) if names_in(size)), "{}"
        )
        for shape in shapes.values()
    )
    examples = ([evaluate(size, example) for size in shape] for shape in shapes.values())
    return "\n".join(
        [
            *(["from torch.export import Dim", "", *dims, ""] if dims else []),
            "# One entry for each input, in order.",
            *laid_out(tupled(axes), 0, "dynamic_shapes = "),
            "# Inputs to export with. An axis that is 1 in them would be taken as fixed.",
            *laid_out(tupled(examples), 0, "example_shapes = "),
            "",
        ]
    )


def _axis(size: Size) -> str:
    """An input's size may be an expression, which need not be a line."""
    assert not isinstance(size, int)
    (step, atoms), *others = size.terms
    if others or step < 0 or len(atoms) > 1 or not atoms[0].is_Symbol:
        message = "an axis of an input is not a multiple of one size plus a number, which torch.export needs"
        raise fault("not-convertible", message, None, "fix some of its sizes with `--set NAME=VALUE`")
    return str(size).replace("*", " * ")
