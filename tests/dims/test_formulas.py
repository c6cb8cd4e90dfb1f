"""Every rewrite of a formula or condition, held against Python's integers."""

import itertools
import math
import random

import pytest

from convspec import dims
from convspec.dims import NotFixed, symbol
from convspec.dims.bounds import bounds
from convspec.dims.condition import given, holds
from tests.support.random_formulas import random_condition, random_expression

H, W = symbol("H"), symbol("W")
POINTS = list(itertools.product([0, 1, 2, 3, 5, 8, 13, 30, 97], [0, 1, 4, 7, 50]))


@pytest.mark.parametrize("seed", range(8))
def test_a_formula_its_text_and_its_bounds_match_integer_arithmetic(seed):
    rng = random.Random(seed)
    for _ in range(40):
        expression = random_expression(rng, 2, depth=4, products=True)
        formula = expression(H, W)
        low, high = bounds(formula)
        near_low, near_high = bounds(formula, {"H": (2, 30), "W": (1, 7)})
        text = compile(str(formula), "formula", "eval")
        for h, w in POINTS:
            want = expression(h, w)
            assert dims.evaluate(formula, {"H": h, "W": w}) == want, formula
            assert eval(text, {"H": h, "W": w}) == want, formula
            assert low <= want <= high, formula
            if 2 <= h <= 30 and 1 <= w <= 7:
                assert near_low <= want <= near_high, formula


@pytest.mark.parametrize("seed", range(4))
def test_substitution_matches_building_again(seed):
    rng = random.Random(seed)
    for _ in range(40):
        expression = random_expression(rng, 2, depth=3, products=True)
        changed = dims.substitute(expression(H, W), {"H": 3 * W - 7})
        for w in range(3, 20):
            assert dims.evaluate(changed, {"W": w}) == expression(3 * w - 7, w)


@pytest.mark.parametrize("seed", range(8))
def test_a_condition_and_its_text_match_integer_arithmetic(seed):
    rng = random.Random(seed)
    for _ in range(40):
        test = random_condition(rng, 2, products=True)
        condition = test(H, W)
        text = compile(str(condition), "condition", "eval")
        for h, w in POINTS[::3]:
            assert holds(condition, {"H": h, "W": w}) is test(h, w), condition
            assert eval(text, {"H": h, "W": w}) is test(h, w), condition
            assert given(condition, {"H": h, "W": w}) is test(h, w), condition


@pytest.mark.parametrize("seed", range(4))
def test_bounds_and_conditions_on_inexact_scales_match_float_arithmetic(seed):
    rng = random.Random(seed)
    # Past 2**24 and 2**53 the sizes themselves round.
    points = [*POINTS[::2], (45, 180), (2**24 + 1, 3), (10**9 + 7, 10**9), (2**53 + 1, 2**55 + 3)]
    for _ in range(30):
        expression, test = random_expression(rng, 2, depth=3, scales=True), random_condition(rng, 2, scales=True)
        formula, condition = expression(H, W), test(H, W)
        for h, w in points:
            for ranges in (None, {"H": (h, math.inf), "W": (w // 2, w)}, {"H": (h, h), "W": (w, w)}):
                low, high = bounds(formula, ranges)
                assert low <= expression(h, w) <= high, (formula, ranges)
            assert holds(condition, {"H": h, "W": w}) is test(h, w), condition


def test_bounds_do_not_overflow_a_float():
    assert bounds(dims.product([H] * 20) * W - W, {"H": (2**63, 2**64)}) == (-math.inf, math.inf)


def test_floors_merge_into_one_short_formula():
    n = H
    for _ in range(4):
        n = (n - 4) // 2
    for _ in range(4):
        n = (n - 4) * 2
    assert str(n - 4) == "16*((H + 4)//16) - 188"


def test_a_remainder_of_a_remainder_is_right_where_sympy_is_wrong():
    assert dims.evaluate((2 * (H % 5)) % 6, {"H": 2}) == 4


def test_a_common_factor_cancels_from_a_division_by_a_formula():
    assert (6 * H * (W // 2)) // (2 * H) == 3 * (W // 2)


def test_a_condition_and_its_denial_settle_their_junction():
    assert dims.divisible(648 * H, 64 * H) is False
    assert dims.any_of([dims.equal(H, W), dims.unequal(H, W)]) is True


def test_a_product_prints_as_its_factors():
    assert str(16 * (H // 2 - 2) * (W - 1)) == "16*(H//2 - 2)*(W - 1)"


def test_branching_on_a_formula_is_refused_not_guessed():
    with pytest.raises(NotFixed):
        _ = H > 1
    with pytest.raises(NotFixed):
        bool(dims.equal(H, 2))


@pytest.mark.parametrize(("size", "scale", "bits", "want"), [(45, 1.4, 64, 62), (180, 0.35, 32, 63), (30, 2.1, 32, 62)])
def test_inexact_scales_round_as_the_frameworks_do(size, scale, bits, want):
    assert dims.scaled(size, scale, bits) == want
    assert dims.evaluate(dims.scaled(H, scale, bits), {"H": size}) == want


def test_an_operation_that_others_share_is_listed_and_worked_out_once():
    def chain(h, w):
        for n in range(2, 8):
            h = (h + w) // n + (h + 1) // (w + n)
        return h

    operations = [*chain(H, W).operations()]
    assert len(operations) == len({*operations}) == 12
    assert all(chain(H, W).evaluate({"H": h, "W": w}) == chain(h, w) for h, w in POINTS)
