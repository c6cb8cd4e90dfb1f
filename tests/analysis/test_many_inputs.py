"""Broadcasting many free sizes, which once nested too deep or took exponential time."""

import json

import pytest

import convspec
from convspec.dims import evaluate


def added(count, chain, **top):
    names = [f"x{n}" for n in range(count)]
    groups = [["prev" if n > 1 else "x0", names[n]] for n in range(1, count)] if chain else [names]
    layers = [{"type": "add", "from": group} for group in groups]
    inputs = {name: [1, 3, None] for name in names}
    return convspec.loads(json.dumps({"convspec": 1, "inputs": inputs, "layers": layers, **top}))


@pytest.mark.parametrize("chain", [False, True])
def test_more_inputs_than_a_formula_may_nest(chain):
    report = convspec.shapes(added(45, chain))
    assert report.ok
    (output,) = report.graph.outputs.values()
    ones = dict.fromkeys(report.graph.sizes, 1)
    assert {evaluate(output.shape[2], ones | {name: 7}) for name in ones} == {7}


def test_inputs_that_may_be_given_as_1_have_not_shrunk():
    assert convspec.check(added(3, False)).diagnostics == ()


def test_claims_of_1_or_one_shared_size_are_proved_and_another_size_is_refuted():
    claims = {f"x{n}_2": [1, 8] for n in range(20)}
    assert convspec.shapes(added(20, False, sizes=claims)).ok
    claims = {"x0_2": [1, 8], "x1_2": [1, 8], "x2_2": [1, 9]}
    (error,) = convspec.shapes(added(3, False, sizes=claims)).diagnostics
    assert error.counterexample == {"x0_2": 1, "x1_2": 8, "x2_2": 9}
