"""What assumptions make of a size or a condition, held against every point at which they hold."""

import random
from itertools import product

import pytest

from convspec import dims
from convspec.dims import Undecided, evaluate, symbol
from convspec.dims.assumptions import Assumptions
from convspec.dims.cases import where
from convspec.dims.condition import holds
from convspec.dims.intset import POSITIVE
from convspec.dims.operations import isqrt

H, W = symbol("H"), symbol("W")
FREE = Assumptions({"H": POSITIVE, "W": POSITIVE})
POINTS = [{"H": h, "W": w} for h, w in product([*range(1, 19), 32, 49], repeat=2)]


def random_size(rng, depth):
    """As a model computes them: halved, padded, multiplied into tokens, and back from a root."""
    if not depth:
        return rng.choice([H, W, H * W, rng.randint(1, 8)])
    a, b, n = random_size(rng, depth - 1), random_size(rng, rng.randrange(depth)), rng.choice([2, 3, 4])
    forms = [
        lambda: a // n,
        lambda: a + -a % n,
        lambda: a * b,
        lambda: a + b,
        lambda: a // dims.maximum(b, 1),
        lambda: dims.minimum(a, b),
        lambda: isqrt(a),
        lambda: where(dims.divisible(a, n), a, b),
    ]
    return rng.choice(forms)()


def random_condition(rng):
    a, b = random_size(rng, rng.randint(0, 2)), random_size(rng, rng.randint(0, 1))
    return rng.choice([dims.equal(a, b), dims.at_least(a, b), dims.at_most(a, 6), dims.divisible(a, 4)])


@pytest.mark.parametrize("seed", range(2))
def test_nothing_changes_where_the_assumptions_hold(seed):
    rng, settled = random.Random(seed), 0
    for _ in range(25):
        try:
            given = dims.all_of([random_condition(rng), random_condition(rng)])
            a, b, question = random_size(rng, 2), random_size(rng, 1), random_condition(rng)
        except Undecided:
            continue
        assumed = FREE.given(given)
        simpler, reduced, same = assumed.simplified(a), assumed.reduced(question), assumed.equal(a, b)
        few = None if isinstance(a, int) else assumed.values(a, 8)
        settled += simpler != a or reduced != question
        for point in (point for point in POINTS if holds(given, point)):
            assert not assumed.impossible
            assert evaluate(simpler, point) == evaluate(a, point)
            assert holds(reduced, point) == holds(question, point)
            assert holds(same, point) == (evaluate(a, point) == evaluate(b, point))
            assert few is None or evaluate(a, point) in few
    assert settled


def test_a_count_of_windows_is_compared_axis_by_axis():
    assert FREE.equal(H * W, 49 * (H // 7) * (W // 7)) == dims.all_of([dims.divisible(H, 7), dims.divisible(W, 7)])


def test_a_bound_on_the_lesser_of_two_sizes_is_a_bound_on_each():
    assert dims.at_least(dims.minimum(H, W), 5) == dims.all_of([dims.at_least(H, 5), dims.at_least(W, 5)])
    assert dims.at_most(dims.minimum(H, W), 5) == dims.any_of([dims.at_most(H, 5), dims.at_most(W, 5)])
