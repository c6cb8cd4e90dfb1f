"""The answer to a question about one layer, as text and as JSON data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from convspec.diagnostics.words import assignments
from convspec.dims import Condition, Size, divisible, names_in, symbol
from convspec.dims.condition import conjuncts
from convspec.dims.printing import grouped
from convspec.dims.ranges import describe
from convspec.layers.base import AXIS_NAMES
from convspec.layers.options import sizes_in
from convspec.render.data import ranges_data, shape_data, size_data
from convspec.render.spellings import spellings
from convspec.render.terminal import columns
from convspec.solve.question import Answer, AxisValues, Question, Solution

_MOST_ROWS = 12
_MOST_SAMPLES = 4


def answers_text(answers: Sequence[Answer]) -> Iterator[str]:
    """The lines that answer a question, given one answer for each input size that was asked about."""
    first, several = answers[0], len(answers) > 1
    if several or _suits_a_table(first):
        yield from _table(answers)
    else:
        for index, solution in enumerate(first.solutions):
            if index and first.question.quantity == "padding":
                yield ""
            yield from _solution_text(first.question, solution)
    for answer in answers:
        lead = f"input {_cell(answer.question.axes, 'input')}: " if several else ""
        yield from (lead + note for note in _notes(answer))
    if solved := [answer for answer in answers if answer.solutions]:
        yield _confirmation(solved)


def _suits_a_table(answer: Answer) -> bool:
    """Paddings need the room for their spellings, and cases in names read better as sentences."""
    quantity = answer.question.quantity
    in_numbers = not any(axis.names for solution in answer.solutions for axis in solution.axes)
    return len(answer.solutions) > 1 and quantity != "padding" and (in_numbers or quantity == "kernel")


def _notes(answer: Answer) -> Iterator[str]:
    if not answer.solutions:
        yield f"no solution: {'; '.join(answer.notes)}"
        return
    quantity = answer.question.quantity
    if quantity != "padding" and any(members.count() > 1 for members in answer.ranges):
        yield f"the {_label(quantity)} can be {' by '.join(map(describe, answer.ranges))}"
    yield from answer.notes


def _confirmation(solved: Sequence[Answer]) -> str:
    if not all(answer.confirmed for answer in solved):
        return "not confirmed in NumPy"
    samples = [assignments(sample) for answer in solved for sample in answer.confirmed_at]
    if len(samples) > _MOST_SAMPLES:
        samples = [*samples[:_MOST_SAMPLES], "..."]
    return f"confirmed in NumPy at {'; '.join(samples)}" if samples else "confirmed in NumPy"


def _solution_text(question: Question, solution: Solution) -> Iterator[str]:
    quantity, axes = question.quantity, solution.axes
    line = f"{_label(quantity)} {_cell(axes, quantity, solution.when)}"
    if solution.when is not True:
        line = f"{_when(solution)}: {line}"
    chosen_too = question.axes[0].output_padding is None and any(axis.output_padding is not None for axis in axes)
    if quantity == "padding" and chosen_too:
        line += f" with output padding {_cell(axes, 'output_padding')}"
    if quantity not in ("input", "output"):
        line += f"  ({_cell(axes, 'input')} -> {_cell(axes, 'output')})"
    yield line
    if solution.remark:
        yield f"  {solution.remark}"
    amounts = sizes_in(tuple((axis.padding, axis.output_padding) for axis in axes))
    if quantity == "padding" and not names_in(*amounts):
        yield from (f"  {line}" for line in columns(spellings(question, solution)))


def _table(answers: Sequence[Answer]) -> Iterator[str]:
    """The best few solutions of one answer, or the very best of each of several."""
    names = quantities(answers[0].question)
    most = _MOST_ROWS if len(answers) == 1 else 1
    rows = [
        [*(_cell(solution.axes, name, solution.when) for name in names), _remarks(solution)]
        for answer in answers
        for solution in answer.solutions[:most]
    ]
    if rows:
        yield from columns([[*map(_label, names), ""], *rows])
    if len(answers) == 1 and len(answers[0].solutions) > most:
        yield "..."


def _remarks(solution: Solution) -> str:
    return "; ".join(filter(None, [_when(solution), solution.remark]))


def _label(name: str) -> str:
    return name.replace("_", " ")


def _cell(axes: Sequence[AxisValues], name: str, when: Condition = True) -> str:
    values = values_of(axes, name)
    if name != "padding":
        return "x".join(map(grouped if len(values) > 1 else str, values))
    texts = [(_half(before, when), _half(after, when)) for before, after in values]
    amounts = [
        f"{before} on each side" if before == after else f"{before} before, {after} after" for before, after in texts
    ]
    if len(set(amounts)) == 1:
        return amounts[0]
    return "; ".join(f"{axis} {text}" for axis, text in zip(AXIS_NAMES[len(amounts)], amounts, strict=True))


def _half(size: Size, when: Condition) -> str:
    """Under a condition on parity, a rounded half is an exact one: `(f - 1)/2`."""
    if isinstance(size, int) or isinstance(when, bool):
        return str(size)
    for floor in size.floors():
        if floor.divisor == 2 and isinstance(rest := size - floor.of(*floor.operands), int):
            for odd in (0, 1):
                if divisible(floor.dividend - odd, 2) in conjuncts(when):
                    return f"{grouped(floor.dividend - odd + 2 * rest)}/2"
    return str(size)


def _when(solution: Solution) -> str:
    """Its condition as it is written, and in words too if it is one name's parity."""
    if solution.when is True:
        return ""
    for name in () if solution.when is False else solution.when.names:
        for rest, parity in enumerate(("even", "odd")):
            if solution.when == divisible(symbol(name) - rest, 2):
                return f"when {name} is {parity} ({solution.when})"
    return f"when {solution.when}"


# JSON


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
