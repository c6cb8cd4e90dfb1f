"""Builds the layer of a question for real: would its framework take a solution, and does the executor agree?"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from convspec import limits
from convspec.diagnostics import NetworkError
from convspec.dims import Condition, Undecided, names_in
from convspec.dims.condition import holds
from convspec.dims.solver import Solver
from convspec.execute.run import check_footprint, execute
from convspec.execute.weights import RandomWeights
from convspec.graph import Graph
from convspec.graph.builder import Builder
from convspec.layers.needs import Need
from convspec.layers.options import sizes_in
from convspec.solve.question import LAYERS, AxisValues, Question, Solution

_SAMPLES_PER_SOLUTION = 3
_TRIES_PER_SOLUTION = 200
_STEPS_PER_SAMPLE = 500


def refusal(question: Question, axes: Sequence[AxisValues], **options: Any) -> Need | None:
    """The first requirement that the layer fails whatever its names are. `options` go to the layer, and win."""
    return next(
        (found.need for found in _graph(question, axes, **options).requirements if found.condition is False), None
    )


def framework_needs(question: Question, axes: Sequence[AxisValues]) -> list[Condition]:
    """What must hold for the framework to run the layer."""
    needs = (requirement.need for requirement in _graph(question, axes).requirements)
    return [need.condition for need in needs if need.rule == "unsupported-by-framework"]


def confirmed_at(question: Question, solution: Solution) -> list[dict[str, int]]:
    """The values of the names at which the executor gave the wanted output; none if it ever did not."""
    agreed: list[dict[str, int]] = []
    for sample in _samples(question, solution.when):
        if sample in agreed:
            continue
        axes = [axis.given(sample) for axis in solution.axes]
        if isinstance(question.axes[0].padding, str) and not _takes_amounts(question, axes):
            axes = [_as_asked(question, *pair, sample) for pair in zip(axes, question.axes, strict=True)]
        # Axes do not affect each other, so each runs alone and a large image costs only its edges.
        if refusal(question, axes) or not all(_real_output(question, axis) == axis.output for axis in axes):
            return []
        agreed.append(sample)
        if len(agreed) == _SAMPLES_PER_SOLUTION:
            break
    return agreed


def _samples(question: Question, when: Condition) -> Iterator[dict[str, int]]:
    """Values of the names at which `when` holds: random ones, small first, and then the solver's."""
    least = {name: members.min for name, members in question.domains.items()}
    lengths = names_in(*(size for axis in question.axes for size in sizes_in((axis.input, axis.output))))
    rng = random.Random(0)
    for attempt in range(_TRIES_PER_SOLUTION if least else 0):
        most = 6 + attempt // 20
        sample = {name: rng.randint(low, most + 2 * attempt * (name in lengths)) for name, low in least.items()}
        if holds(when, sample):
            yield sample
    with suppress(Undecided):
        if (smallest := Solver(_STEPS_PER_SAMPLE).smallest(when, question.domains)) is not None:
            yield least | smallest


def _takes_amounts(question: Question, axes: Sequence[AxisValues]) -> bool:
    """A padding word may come to amounts that the layer would refuse as numbers."""
    return min(amount for axis in axes for amount in axis.padding) >= 0 and not refusal(question, axes)


def _as_asked(question: Question, axis: AxisValues, asked: AxisValues, sample: dict[str, int]) -> AxisValues:
    extra = axis if question.quantity == "output_padding" else asked.given(sample)
    return axis._replace(padding=asked.padding, output_padding=extra.output_padding)


def _real_output(question: Question, axis: AxisValues) -> int | None:
    graph = _graph(question, [axis])
    try:
        check_footprint(graph)
        if axis.kernel * max(axis.input, axis.output) > limits.SOLVE_CONFIRMATION:
            return None
        *_, (_, output) = execute(graph, {"input": np.zeros((1, 1, axis.input), np.float32)}, RandomWeights())
    except NetworkError:
        return None
    return int(output.shape[-1])


def _graph(question: Question, axes: Sequence[AxisValues], **more: Any) -> Graph:
    options: dict[str, Any] = {
        name: [getattr(axis, name) for axis in axes] for name in ("kernel", "stride", "dilation")
    }
    options["padding"] = axes[0].padding if isinstance(axes[0].padding, str) else [axis.padding for axis in axes]
    if any(axis.output_padding is not None for axis in axes):
        options["output_padding"] = [0 if axis.output_padding is None else axis.output_padding for axis in axes]
    if question.layer != "pool":
        options["filters"] = 1
    builder = Builder(question.dialect._replace(channels_last=False), {})
    x = builder.input("input", (1, 1, *(axis.input for axis in axes)))
    builder.add(LAYERS[question.layer].format(n=len(axes)), [x], options | more, "layer")
    return builder.graph


def reason(unmet: Need) -> str:
    return unmet.message + (f": {unmet.fill(unmet.help)}" if unmet.help else "")
