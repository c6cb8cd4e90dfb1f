"""Integer sets and the decision procedure, held against brute force."""

import random

import pytest

from convspec import dims
from convspec.dims import Undecided, symbol
from convspec.dims.intset import POSITIVE, IntSet
from convspec.dims.ranges import Range, as_ranges, describe
from convspec.dims.solver import Solver
from tests.support.random_formulas import random_condition, random_expression

H, W, D = symbol("H"), symbol("W"), symbol("D")
FREE = {"H": POSITIVE, "W": POSITIVE, "D": POSITIVE}
UP_TO = 400


def members(found, limit=UP_TO):
    return {n for n in range(limit) if n in found}


def random_set(rng):
    spans = [
        Range(low := rng.randint(0, 40), rng.choice([None, low + rng.randint(0, 90)]), rng.choice([1, 2, 3, 4, 6, 8]))
        for _ in range(rng.randint(0, 4))
    ]
    plain = {n for low, high, step in spans for n in range(low, UP_TO if high is None else high + 1, step)}
    return IntSet.covering(spans), plain


@pytest.mark.parametrize("seed", range(4))
def test_integer_sets_behave_as_python_sets(seed):
    rng = random.Random(seed)
    for _ in range(60):
        (a, x), (b, y) = random_set(rng), random_set(rng)
        assert [members(s) for s in (a & b, a | b, a - b, a ^ b)] == [x & y, x | y, x - y, x ^ y]
        assert members(~a) == set(range(UP_TO)) - x
        assert members(a.along(3, 2), 100) == {k for k in range(100) if 3 * k + 2 in x}
        assert members(IntSet.interleaved([a, b])) == {n for n in range(UP_TO) if n // 2 in (y if n % 2 else x)}
        assert members(IntSet.covering(as_ranges(a ^ b))) == x ^ y
        assert describe(a ^ b)
        n = rng.randint(0, 150)
        assert a.after(n) == min((m for m in x if m >= n), default=None)
        assert a.before(n) == max((m for m in x if m <= n), default=None)
        if a.is_finite:
            assert a.count() == len(x)


def test_short_ranges_combine_though_their_steps_share_no_period():
    spans = [Range(100 + step, 2_000, step) for step in (97, 101, 103, 107, 109)]
    found = IntSet.covering(spans)
    assert members(found, 3_000) == {n for low, high, step in spans for n in range(low, high + 1, step)}
    assert describe(found).startswith("197, 201, 203, ")


@pytest.mark.parametrize(
    ("spans", "count", "words"),
    [
        ([Range(188)], 1, "any size from 188"),
        ([Range(188, None, 16)], 1, "188, 204, 220, … (188 + 16k)"),
        ([Range(16, None, 32), Range(32, None, 32)], 1, "any multiple of 16"),
        ([Range(32, 33), Range(34, 35)], 1, "32 to 35"),
        ([Range(n, None, 32) for n in range(25, 33)], 8, "25 to 32, plus any multiple of 32"),
        ([Range(1, 32, 31), Range(7, 8)], 2, "1, 7 to 8 or 32"),
        ([Range(8, 40, 8)], 1, "8 to 40 in steps of 8"),
        ([Range(3, 3), Range(8, None, 2)], 2, "3, or any multiple of 2 from 8"),
    ],
)
def test_a_set_is_told_in_the_fewest_ranges(spans, count, words):
    assert len(as_ranges(IntSet.covering(spans))) == count
    assert describe(IntSet.covering(spans)) == words


@pytest.mark.parametrize("seed", range(8))
def test_conditions_on_one_name_are_solved_exactly(seed):
    rng = random.Random(seed)
    for _ in range(40):
        test = random_condition(rng, 1, products=True)
        found = Solver().values("H", test(H), FREE)
        for n in [*range(1, 150), *range(10**9, 10**9 + 30)]:
            assert (n in found) is test(n), (test(H), n)


@pytest.mark.parametrize("seed", range(8))
def test_ties_are_solved_exactly_or_left_undecided(seed):
    rng = random.Random(seed)
    decided = 0
    for _ in range(15):
        test = random_condition(rng, 2)
        try:
            found = Solver().values("H", test(H, W), FREE)
        except Undecided:
            continue
        decided += 1
        for h in range(1, 16):
            assert (h in found) is any(test(h, w) for w in range(1, 3000)), (test(H, W), h)
    assert decided >= 12


@pytest.mark.parametrize("seed", range(4))
def test_conditions_on_inexact_scales_are_solved_exactly_or_left_undecided(seed):
    rng = random.Random(seed)
    decided = 0
    for _ in range(60):
        test = random_condition(rng, 1, scales=True)
        if "floor" not in str(test(H)):
            continue
        try:
            found = Solver().values("H", test(H), FREE)
        except Undecided:
            continue
        decided += 1
        for n in [*range(1, 300), *range(2**24, 2**24 + 30), *range(10**17, 10**17 + 30)]:
            assert (n in found) is test(n), (test(H), n)
    assert decided >= 5


@pytest.mark.parametrize("seed", range(4))
def test_a_division_by_the_size_itself_is_solved_exactly(seed):
    rng = random.Random(seed)
    for _ in range(12):
        a, b = (random_expression(rng, 1, depth, products=True) for depth in (2, 1))
        c = rng.randint(-3, 3)

        def test(n, a=a, b=b, c=c, exact=rng.random() < 0.5):  # noqa: B008
            if b(n) == 0:
                return False
            result = dims.divisible(a(n) * n, b(n)) if exact else dims.at_least(a(n) // b(n) % 4, c)
            return dims.all_of([dims.unequal(b(n), 0), result])

        found = Solver().values("H", test(H), FREE)
        for n in [*range(1, 300), *range(10**9, 10**9 + 30)]:
            assert (n in found) is test(n), (test(H), n)


@pytest.mark.parametrize("seed", range(4))
def test_polynomial_ties_are_solved_exactly_or_left_undecided(seed):
    rng = random.Random(seed)
    decided = 0
    for _ in range(25):
        a, b, c, d = (rng.randint(-6, 6) for _ in range(4))
        relation = rng.choice([dims.at_least, dims.at_most, dims.unequal])

        def test(h, w, a=a, b=b, c=c, d=d, relation=relation):
            return relation((h + a) * (w + b) * (w + c), 10 * d)

        try:
            found = Solver().values("H", test(H, W), {"H": IntSet.between(5), "W": IntSet.between(4)})
        except Undecided:
            continue
        decided += 1
        for h in range(5, 40):
            assert (h in found) is any(test(h, w) for w in range(4, 100)), (test(H, W), h)
    assert decided >= 15


def test_the_smallest_solution_of_an_undecided_tie_is_found_among_the_first_values():
    tie = dims.equal(H * H, W * W * W + 17)
    with pytest.raises(Undecided):
        Solver().values("H", tie, FREE)
    assert Solver().smallest(tie, FREE) == {"H": 5, "W": 2}


def test_trying_values_one_by_one_has_one_limit_for_all_the_names():
    tie = dims.equal(dims.scaled(H * W + D, 1.4) % 2, 0)
    with pytest.raises(Undecided, match="too many values"):
        Solver().values("H", tie, dict.fromkeys("DHW", IntSet.between(1, 29_000)))


def test_a_flatten_into_a_dense_layer_bounds_both_sizes():
    tie = dims.all_of([dims.equal(16 * (H // 4 - 3) * (W // 4 - 3), 400), dims.at_least(H, 16)])
    assert list(Solver().values("H", tie, FREE)) == [16, 17, 18, 19, 32, 33, 34, 35, 112, 113, 114, 115]


def test_a_product_of_three_large_sizes_is_solved_by_its_divisors():
    found = Solver().values("D", dims.equal(D * H * W, 2**20), FREE)
    assert list(found) == [2**k for k in range(21)]


def test_twenty_halvings_are_decided_level_by_level():
    found = Solver().values("H", dims.at_least(H - 2**20 * ((H + 5) // 2**20), -2), FREE)
    assert [n for n in range(2**20 - 7, 2**20 + 2) if n not in found] == [2**20 - 5, 2**20 - 4, 2**20 - 3]


def test_an_inexact_scale_is_enumerated_when_bounded_and_undecided_when_not():
    condition = dims.equal(dims.scaled(H, 1.4), 7 * H // 5)
    want = [n for n in range(1, 201) if int(n * 1.4) == 7 * n // 5]
    assert list(Solver().values("H", condition, {"H": IntSet.between(1, 200)})) == want
    with pytest.raises(Undecided):
        Solver().values("H", condition, FREE)
    assert Solver().smallest(dims.negated(condition), FREE) == {"H": 45}


def test_a_flattened_size_that_must_fill_whole_rows_takes_few_steps():
    """As `view(-1, 25088)` asks, with D for the batch. The rows are the samples where 512*h*w is 25088."""
    count = D * 512 * (H // 2 - 2) * (W // 2 - 2)
    fills = dims.all_of([dims.at_least(H, 6), dims.at_least(W, 6), dims.divisible(count, 25088)])
    assert Solver(200).values("H", fills, FREE) == IntSet.between(6)
    keeps_batch = dims.all_of([fills, dims.equal(count // 25088, D)])
    assert list(Solver(200).values("H", keeps_batch, FREE)) == [2 * h + odd + 4 for h in (1, 7, 49) for odd in (0, 1)]


@pytest.mark.parametrize("rows", [None, 3])
def test_a_product_in_rows_where_no_factor_can_fill_one_alone(rows):
    def works(h, w):
        count = (h + 1) * w
        return dims.all_of([dims.divisible(count, 12), rows is None or dims.equal(count // 12, rows)])

    found = Solver().values("H", works(H, W), {"H": POSITIVE, "W": IntSet.between(1, None, 2)})
    assert members(found, 60) == {h for h in range(1, 60) if any(works(h, w) for w in range(1, 99, 2))}
