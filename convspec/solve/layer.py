"""Answers a question about one layer, and has the executor confirm the answer."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np

from convspec.builder import Builder
from convspec.diagnostics import NetworkError, UsageError
from convspec.dims import Condition, Undecided, all_of, equal, maximum, names_in, symbol
from convspec.dims.condition import conjuncts, holds
from convspec.dims.domains import membership
from convspec.dims.intset import EVERYTHING, POSITIVE
from convspec.dims.solver import Solver
from convspec.execute.run import check_memory, execute
from convspec.execute.weights import RandomWeights
from convspec.graph import Graph
from convspec.layers.options import sizes_in
from convspec.layers.window import SAME_WORDS, span_of
from convspec.solve.axis import SYMMETRIC, Case, solve_axis, window_of
from convspec.solve.question import LAYERS, Answer, AxisValues, Question, Solution

_MOST_SOLUTIONS = 1_000
_SAMPLES_PER_SOLUTION = 3
_TRIES_PER_SOLUTION = 200
_MOST_STEPS = 10**9  # past this an answer is left unconfirmed


def answer(question: Question) -> Answer:
    try:
        per_axis = [solve_axis(question, axis) for axis in question.axes]
    except Undecided as error:
        raise UsageError(f"cannot solve this: {error}") from None
    notes = [found.note for found in per_axis if found.note]
    solutions: list[Solution] = []
    refused = False
    for solution in _combined(question, [found.cases for found in per_axis]):
        if refusal := _refusal(question, solution.axes):
            notes += [] if refused or solutions else [refusal]
            refused = True
        else:
            axes = tuple(_in_numbers(question, axis) for axis in solution.axes)
            solutions.append(Solution(axes, all_of([solution.when, *_accepted(question, solution)]), solution.remark))
    if not solutions and not notes:
        notes.append(_why_none(question))
    ranges = () if refused else tuple(found.range for found in per_axis if found.range is not None)
    samples = [_confirm(question, solution) for solution in solutions]
    at = {tuple(sample.items()): sample for found in samples for sample in found or () if sample}
    ranges = ranges if len(ranges) == len(question.axes) else ()
    return Answer(
        question,
        tuple(solutions),
        ranges,
        tuple(dict.fromkeys(notes)),
        bool(samples) and all(samples),
        tuple(at.values()),
    )


def _combined(question: Question, per_axis: list[list[Case]]) -> Iterator[Solution]:
    combinations: Iterator[Sequence[Case]] = product(*per_axis)
    if len(set(question.axes)) == 1 and (question.axes[0].names or question.quantity == "kernel"):
        combinations = ([case] * len(per_axis) for case in per_axis[0])
    for cases in islice(combinations, _MOST_SOLUTIONS):
        remarks = [case.remark for case in cases if case.remark]
        if SYMMETRIC in remarks and len(set(remarks)) > 1:
            continue  # symmetric on one axis only, which helps no one
        if (when := _tidied(question, all_of(case.when for case in cases))) is not False:
            yield Solution(tuple(case.values for case in cases), when, remarks[0] if remarks else "")


def _tidied(question: Question, when: Condition) -> Condition:
    """With several conditions on one name merged, so that an impossible case drops out."""
    if isinstance(when, bool):
        return when
    amounts = names_in(*sizes_in(tuple((axis.padding, axis.output_padding) for axis in question.axes)))
    parts: list[Condition] = [part for part in conjuncts(when) if len(part.names) > 1]
    for name in sorted(when.names):
        own = [part for part in conjuncts(when) if part.names == {name}]
        members = Solver().among(all_of(own), EVERYTHING if name in amounts else POSITIVE)
        if members.count() <= 1:
            parts.append(bool(members) and equal(symbol(name), members.min))
        else:
            parts += own if len(own) <= 1 else [membership(symbol(name), members)]
    return all_of(parts)


def _in_numbers(question: Question, axis: AxisValues) -> AxisValues:
    """With a padding word replaced by its amounts."""
    if question.transposed and question.dialect.transposed_fills_stride and axis.padding not in SAME_WORDS:
        fill = maximum(axis.stride - span_of(axis.kernel, axis.dilation), 0)
        axis = axis._replace(output_padding=fill) if axis.output_padding is None and fill != 0 else axis
    if not isinstance(axis.padding, str):
        return axis
    if axis.padding == "valid":
        return axis._replace(padding=(0, 0))
    window = window_of(question, axis)
    if not question.transposed:
        return axis._replace(padding=(window.before, window.after))
    after = window.after + (axis.output_padding or 0)
    if isinstance(after, int) and after < 0:
        return axis._replace(padding=(window.before, 0), output_padding=-window.after)
    return axis._replace(padding=(window.before, after))


def _graph(question: Question, axes: Sequence[AxisValues]) -> Graph:
    builder = Builder(question.dialect._replace(channels_last=False), {})
    options = {name: [getattr(axis, name) for axis in axes] for name in ("kernel", "stride", "dilation", "padding")}
    if isinstance(axes[0].padding, str):
        options["padding"] = axes[0].padding  # type: ignore[assignment]
    if any(axis.output_padding is not None for axis in axes):
        options["output_padding"] = [0 if axis.output_padding is None else axis.output_padding for axis in axes]
    x = builder.input("input", (1, 1, *(axis.input for axis in axes)))
    builder.add(
        LAYERS[question.layer].format(n=len(axes)),
        [x],
        options | ({} if question.layer == "pool" else {"filters": 1}),
        "layer",
    )
    return builder.graph


def _refusal(question: Question, axes: Sequence[AxisValues]) -> str | None:
    needs = (requirement.need for requirement in _graph(question, axes).requirements if requirement.condition is False)
    return next((need.message + (f": {need.fill(need.help)}" if need.help else "") for need in needs), None)


def _accepted(question: Question, solution: Solution) -> Iterator[Condition]:
    """What the names in a solution must satisfy for the framework to run it."""
    needs = (requirement.need for requirement in _graph(question, solution.axes).requirements)
    return (need.condition for need in needs if need.rule == "unsupported-by-framework")


def _why_none(question: Question) -> str:
    if question.quantity == "output":
        return _refusal(question, question.axes) or "the output would be empty"
    return f"no {question.quantity.replace('_', ' ')} gives this output"


def _confirm(question: Question, solution: Solution) -> list[dict[str, int]] | None:
    """The values of the names at which the executor gave the wanted output; None if it ever did not."""
    names = sorted(frozenset().union(*(axis.names for axis in question.axes)))
    rng = random.Random(0)
    agreed: list[dict[str, int]] = []
    lengths = names_in(*(size for axis in question.axes for size in sizes_in((axis.input, axis.output))))
    for attempt in range(_TRIES_PER_SOLUTION if names else 1):
        # Small values first; a condition that they miss gets ever longer inputs.
        sample = {name: rng.randint(1, 6 + attempt * (2 if name in lengths else 0) + attempt // 20) for name in names}
        axes = [axis.given(sample) for axis in solution.axes]
        if sample in agreed or not holds(solution.when, sample) or _refusal(question, axes):
            continue
        # Axes do not affect each other, so each runs alone and a large image costs only its edges.
        if not all(_real_output(question, axis) == axis.output for axis in axes):
            return None
        agreed.append(sample)
        if len(agreed) == _SAMPLES_PER_SOLUTION:
            break
    return agreed


def _real_output(question: Question, axis: AxisValues) -> int | None:
    graph = _graph(question, [axis])
    try:
        check_memory(graph)
        if axis.kernel * max(axis.input, axis.output) > _MOST_STEPS:
            return None
        *_, (_, output) = execute(graph, {"input": np.zeros((1, 1, axis.input), np.float32)}, RandomWeights())
    except NetworkError:
        return None
    return int(output.shape[-1])
