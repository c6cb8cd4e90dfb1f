"""The answer to a question about one layer, as JSON data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from convspec.render.data import ranges_data, shape_data, size_data
from convspec.solve.question import Answer, AxisValues, Question, Solution


def answers_data(answers: Sequence[Answer]) -> dict[str, Any]:
    """With several inputs, the best solution for each comes first."""
    best = [solution for answer in answers for solution in answer.solutions[:1]]
    others = [solution for answer in answers for solution in answer.solutions[1:]]
    data: dict[str, Any] = {
        "solutions": [_solution_data(answers[0].question, solution) for solution in best + others],
        "confirmed": all(answer.confirmed for answer in answers),
        "notes": list(dict.fromkeys(note for answer in answers for note in answer.notes)),
    }
    if samples := [dict(sample) for answer in answers for sample in answer.confirmed_at]:
        data["confirmed_at"] = samples
    if len(answers) == 1 and answers[0].ranges:
        data["ranges"] = [ranges_data(members) for members in answers[0].ranges]
    return data


def quantities(question: Question) -> list[str]:
    """The names of those that this kind of layer has."""
    return [name for name in AxisValues._fields if name != "output_padding" or question.transposed]


def values_of(axes: Sequence[AxisValues], quantity: str) -> list[Any]:
    """One for each axis. An output padding that nothing settles is 0."""
    values = (getattr(axis, quantity) for axis in axes)
    return [0 if value is None else value for value in values]


def _solution_data(question: Question, solution: Solution) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for name in quantities(question):
        values = values_of(solution.axes, name)
        data[name] = [shape_data(value) if name == "padding" else size_data(value) for value in values]
    if solution.when is not True:
        data["when"] = str(solution.when)
    if solution.remark:
        data["remark"] = solution.remark
    return data
