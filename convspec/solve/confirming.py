"""Builds the layer of a question for real: would its framework take a solution, and does the executor agree?"""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from convspec.diagnostics import NetworkError
from convspec.dims import Condition, names_in
from convspec.dims.condition import holds
from convspec.execute.footprint import check_footprint
from convspec.execute.run import execute
from convspec.execute.weights import RandomWeights
from convspec.graph import Graph
from convspec.graph.builder import Builder
from convspec.layers.needs import Need
from convspec.layers.options import sizes_in
from convspec.solve.question import LAYERS, AxisValues, Question, Solution

_SAMPLES_PER_SOLUTION = 3
_TRIES_PER_SOLUTION = 400
_MOST_STEPS = 10**9  # past this an answer is left unconfirmed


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
    names = {name: members.min for name, members in question.domains.items()}
    lengths = names_in(*(size for axis in question.axes for size in sizes_in((axis.input, axis.output))))
    rng = random.Random(0)
    agreed: list[dict[str, int]] = []
    for attempt in range(_TRIES_PER_SOLUTION if names else 1):
        # Small values first; a condition that they miss gets ever longer inputs.
        most = 6 + attempt // 20
        sample = {name: rng.randint(low, most + 2 * attempt * (name in lengths)) for name, low in names.items()}
        if attempt >= _TRIES_PER_SOLUTION // 2:  # a case may hold only at a name's least value
            sample = {name: rng.choice([low, low + 1, sample[name] // 8 + low]) for name, low in names.items()}
        if sample in agreed or not holds(solution.when, sample):
            continue
        axes = [axis.given(sample) for axis in solution.axes]
        # Axes do not affect each other, so each runs alone and a large image costs only its edges.
        if refusal(question, axes) or not all(_real_output(question, axis) == axis.output for axis in axes):
            return []
        agreed.append(sample)
        if len(agreed) == _SAMPLES_PER_SOLUTION:
            break
    return agreed


def _real_output(question: Question, axis: AxisValues) -> int | None:
    graph = _graph(question, [axis])
    try:
        check_footprint(graph)
        if axis.kernel * max(axis.input, axis.output) > _MOST_STEPS:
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
