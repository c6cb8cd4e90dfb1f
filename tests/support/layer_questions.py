"""Random questions about one layer in names, held against the same questions in numbers."""

import re
from random import Random

import convspec
from convspec.dims import evaluate
from convspec.dims.condition import holds
from convspec.solve.question import QUANTITIES

_LETTERS = dict(zip(QUANTITIES, "ponksdq", strict=True))
_RANGES = {"input": (1, 12), "kernel": (1, 5), "stride": (1, 4), "dilation": (1, 3), "output": (1, 12)}
_RANGES |= {"padding": (0, 3), "output_padding": (0, 3)}
_LARGEST = 60  # of the values that are compared


def random_question(rng):
    quantity = rng.choice(QUANTITIES)
    layer = "transposed" if quantity == "output_padding" else rng.choice(["conv", "pool", "transposed"])
    given = {name: rng.randint(*ends) for name, ends in _RANGES.items() if name != quantity}
    if layer != "transposed" or rng.random() < 0.4:
        given.pop("output_padding", None)
    for name in rng.sample(sorted(given), rng.randint(1, 3)):
        given[name] = rng.choice([_LETTERS[name]] * 8 + [f"{_LETTERS[name]} - 1", f"2*{_LETTERS[name]}"])
    if "padding" in given and rng.random() < 0.3:
        given["padding"] = rng.choice(["same", "same_upper", "same_lower", "valid", "full", "causal"])
    if "output" in given and quantity not in ("input", "stride") and rng.random() < 0.3:
        given["output"] = "same"
    return quantity, {"layer": layer, "framework": rng.choice([None, "pytorch", "keras", "onnx"])}, given


def disagreement(seed, tally, points=6):
    """An account of the first point at which the two answers differ, or None."""
    rng = Random(seed)
    quantity, kind, given = random_question(rng)
    try:
        symbolic = convspec.solve_layer(quantity, **kind, **given)
    except convspec.UsageError as error:
        assert "no closed form" in str(error), (seed, error)
        tally["no closed form"] += 1
        return None
    tally["unconfirmed"] += bool(symbolic.solutions) and not symbolic.confirmed
    ends = {_LETTERS[name]: ends for name, ends in _RANGES.items()}
    for _ in range(points if symbolic.question.domains else 0):
        point = {name: rng.randint(*ends[name]) for name in symbolic.question.domains}
        numbers = {
            name: eval(value, dict(point)) if isinstance(value, str) and re.search(r"\b[a-z]\b", value) else value
            for name, value in given.items()
        }
        valid = all(isinstance(value, str) or value >= _RANGES[name][0] for name, value in numbers.items())
        wanted = _offered(convspec.solve_layer(quantity, **kind, **numbers), {}) if valid else set()
        tally["solved" if wanted else "unsolvable"] += 1
        if (found := _offered(symbolic, point)) != wanted:
            return f"seed {seed}: {quantity} {kind} {given} at {point}: {sorted(found)}, not {sorted(wanted)}"
    return None


def _offered(answer, point):
    """The values that an answer offers at `point`, as a person would read it."""
    quantity, found = answer.question.quantity, set()
    for solution in answer.solutions:
        if not holds(solution.when, point):
            continue
        (axis,) = solution.axes
        if quantity == "padding":  # only the best is promised
            axis = axis.given(point)
            return {(axis.padding, axis.output_padding or 0)}
        if answer.ranges:
            return {n for n in range(_LARGEST) if n in answer.ranges[0]}
        value = evaluate(getattr(axis, quantity), point)
        if solution.remark == "the least":
            least = value
        found |= {value, *range(least, value)} if solution.remark == "the most" else {value}
        found |= set(range(value, _LARGEST)) if solution.remark.startswith("or any larger") else set()
    return {value for value in found if value < _LARGEST}
