"""Which sizes work, and whether a claim about them holds."""

import json
import random
from itertools import product

import pytest

import convspec
from convspec.dims import evaluate
from convspec.dims.intset import IntSet
from tests.support.commands import run
from tests.support.networks import conv, length_after, random_branching, spec

HALVE_AND_JOIN = [
    {"type": "max_pool1d", "kernel": 2},
    {"type": "upsample", "scale": 2},
    {"name": "join", "type": "concat", "from": ["input", "prev"]},
]


def sizes_json(tmp_path, layers, shape, *options, **top):
    path = tmp_path / "net.yaml"
    path.write_text(json.dumps({"convspec": 1, "input": shape, "layers": layers, **top}))
    return json.loads(run("sizes", path, "--format", "json", *options)[1])["results"][0]


@pytest.mark.parametrize("seed", range(6))
def test_valid_sizes_formulas_and_claims_match_brute_force(seed):
    rng = random.Random(seed)
    for _ in range(8):
        layers = random_branching(rng)
        report = convspec.sizes(spec(layers))
        truth = {n: length_after(layers, n) for n in [*range(1, 200), *range(10**6, 10**6 + 60)]}
        assert [n for n in truth if n in report.sizes.values["H"]] == [n for n in truth if truth[n]], layers
        (output,) = report.graph.outputs.values()
        assert all(evaluate(output.shape[2], {"H": n}) == length for n, length in truth.items() if length), layers

        low, step = rng.randint(1, 40), rng.choice([1, 2, 4, 6, 12, 36])
        failing = next((n for n in range(low, 4000, step) if not length_after(layers, n)), None)
        checked = convspec.shapes(spec(layers, sizes={"H": {"min": low, "step": step}}))
        assert checked.claims[0].verdict == ("refuted" if failing else "proved"), layers
        assert min((d.counterexample["H"] for d in checked.diagnostics), default=None) == failing, layers


def test_a_false_claim_gets_its_smallest_failing_size_and_a_claim_that_holds():
    (found,) = convspec.shapes(spec(HALVE_AND_JOIN, sizes={"H": {"min": 16}})).diagnostics
    assert (found.rule, found.layer, found.counterexample) == ("shape-mismatch", "join", {"H": 17})
    assert "length 17 with length 16" in found.message
    assert "`H: {min: 16, multiple_of: 2}`" in found.help[0]


def test_a_claim_that_fails_only_far_away_is_refuted():
    layers = [{"type": "slice", "axis": 2, "stop": 10**9}, {"type": "concat", "from": ["input", "prev"]}]
    (found,) = convspec.shapes(spec(layers, sizes={"H": {"min": 1}})).diagnostics
    assert found.counterexample == {"H": 10**9 + 1}


def test_requirements_that_deny_each_other_refute_a_claim():
    layers = [{"type": "instance_norm"}, {"type": "relu", "expect": [1, 2, 1]}]  # PyTorch's needs two positions
    for least, layer in ((1, "instance_norm_0"), (2, "relu_1")):
        report = convspec.shapes(spec(layers, framework="pytorch", sizes={"H": {"min": least}}))
        assert report.claims[0].verdict == "refuted"
        assert [(found.layer, found.counterexample) for found in report.diagnostics] == [(layer, {"H": least})]


def test_a_normalized_shape_that_conflicts_with_an_expect():
    layers = [{"type": "relu", "expect": [1, 2, 7]}, {"type": "layer_norm", "normalized_shape": [5]}]
    (found,) = convspec.shapes(spec(layers)).diagnostics
    assert (found.rule, found.counterexample) == ("shape-mismatch", {"H": 7})


def test_a_refuted_claim_whose_period_with_the_working_sizes_is_past_the_limit():
    network = spec([{"type": "pixel_unshuffle", "factor": 8192}], sizes={"H": {"multiple_of": 4099}})
    (found,) = convspec.shapes(network).diagnostics
    assert (found.rule, found.counterexample) == ("not-divisible", {"H": 4099})


def test_verify_runs_at_a_square_where_the_least_sizes_are_undecided():
    layers = [conv(40, rank=2), {"type": "reshape", "shape": [1, -1, "(W - 39)*(W - 39)"]}]
    assert convspec.verify(spec(layers, (1, 1, "H", "W"))).confirmed_at[0] == {"H": 40, "W": 40}


def test_ties_that_divide_by_a_formula_are_listed():
    network = spec([{"type": "pad", "to_multiple_of": "H % 3 + 1", "mode": "reflect"}], (1, 2, "H", "W"))
    valid = convspec.sizes(network).sizes
    for h, w in product(range(1, 7), repeat=2):
        assert valid.accepts(H=h, W=w) == all(-n % (h % 3 + 1) < n for n in (h, w))


@pytest.mark.parametrize(("constant", "width"), [("F", "W"), ("W", "W1")])
def test_setting_a_number_of_filters_leaves_the_freed_sizes_alone(tmp_path, constant, width):
    layers = [conv(3, rank=2, filters=constant)]
    found = sizes_json(tmp_path, layers, [1, 3, 32, 32], "--set", f"{constant}=2", constants={constant: 16})
    assert found["words"] == {"H": "any size from 3", width: "any size from 3"}


@pytest.mark.parametrize(
    ("shape", "filters", "constants"), [((1, 2, 33, 33), "W", {"W": 2}), ((1, 2, "H", "W"), 2, {"H": 33, "W": 33})]
)
def test_a_constant_with_the_name_of_an_axis_does_not_hide_the_sizes_that_work(shape, filters, constants):
    layers = [conv(1, rank=2, filters=filters), {"type": "pixel_unshuffle", "factor": 2}]
    (found,) = convspec.shapes(spec(layers, shape, constants=constants)).diagnostics
    assert "make the input's height and width 32 or 34" in " ".join(found.help)


def test_a_setting_overrides_the_claim():
    network = spec(HALVE_AND_JOIN, sizes={"H": {"multiple_of": 2}})
    assert convspec.check(network).ok
    assert not convspec.check(network.with_settings({"H": 7})).ok


def test_twenty_levels_are_decided():
    down = [{"name": f"d{level}", "type": "max_pool1d", "kernel": 2} for level in range(20)]
    skips = ["input", *(layer["name"] for layer in down[:-1])]
    up = [layer for skip in skips[::-1] for layer in (HALVE_AND_JOIN[1], {"type": "concat", "from": [skip, "prev"]})]
    members = convspec.sizes(spec(down + up)).sizes.values["H"]
    assert (members.min, members.after(2**20 + 1), members.period) == (2**20, 2**21, 2**20)


def test_no_size_works_and_the_conflict_is_named(tmp_path):
    odd = [
        conv(2, name="less", **{"from": "input"}),
        *HALVE_AND_JOIN[:2],
        {"name": "odd", "type": "concat", "from": ["less", "prev"]},
    ]
    result = sizes_json(tmp_path, HALVE_AND_JOIN + odd, [1, 2, "H"])
    assert (result["status"], result["sizes"]) == ("error", {"H": []})
    assert {"`join` needs H % 2 == 0", "`odd` needs H % 2 == 1"} <= set(result["diagnostics"][0]["notes"])


def test_a_flatten_ties_height_to_width(tmp_path):
    layers = [
        {"type": "max_pool2d", "kernel": 2},
        {"type": "flatten"},
        {"type": "dense", "units": 1, "in_features": 18},
    ]
    result = sizes_json(tmp_path, layers, [1, 2, "H", "W"])
    assert result["ties"] == ["(H//2)*(W//2) == 9"]
    assert result["words"]["H"] == "2 to 3, 6 to 7 or 18 to 19"
    square = sizes_json(tmp_path, layers, [1, 2, "H", "W"], "--set", "W=H")
    assert (square["sizes"], square["ties"]) == ({"H": [{"min": 6, "max": 7, "step": 1}]}, [])


def test_a_claimed_size_needs_only_some_value_of_a_size_with_no_claim():
    layers = [{"type": "flatten"}, {"type": "dense", "units": 1, "in_features": 12}]
    assert convspec.shapes(spec(layers, [1, 1, "H", "W"], sizes={"H": [2, 3, 4]})).ok
    (found,) = convspec.shapes(spec(layers, [1, 1, "H", "W"], sizes={"H": [2, 5]})).diagnostics
    assert found.counterexample["H"] == 5


def test_two_claimed_inputs_that_must_be_equal_are_refuted():
    network = convspec.loads(
        """{convspec: 1, inputs: {a: [1, 1, A], b: [1, 1, B]}, sizes: {A: {min: 4}, B: {min: 4}},
            layers: [{type: concat, from: [a, b]}]}"""
    )
    assert convspec.shapes(network).diagnostics[0].counterexample == {"A": 4, "B": 5}


def test_a_free_channel_count(tmp_path):
    result = sizes_json(
        tmp_path,
        [conv(1, groups=2), {"type": "concat", "from": ["input", "prev"]}, {"type": "channel_shuffle", "groups": 3}],
        [1, "C", 8],
    )
    assert result["sizes"] == {"C": [{"min": 4, "max": None, "step": 6}]}


def test_accidental_broadcasts_are_listed_but_never_offered(tmp_path):
    layers = [
        conv(2, stride=2, name="a"),
        conv(1, stride=2, name="b", **{"from": "input"}),
        {"type": "add", "from": ["a", "b"]},
    ]
    result = sizes_json(tmp_path, layers, [1, 2, "H"], "--near", "3")
    assert result["accidental"] == {"H": [{"min": 3, "max": 3, "step": 1}]}
    assert result["near"] == {"H": {"below": 2, "above": 4}}
    assert {"min": 3, "max": 3, "step": 1} in result["sizes"]["H"]


def test_a_fixed_input_is_freed(tmp_path):
    assert sizes_json(tmp_path, HALVE_AND_JOIN, [1, 2, 7])["sizes"] == {"L": [{"min": 2, "max": None, "step": 2}]}


def test_an_exact_scale_is_decided():
    layers = [
        {"type": "upsample", "scale": 1.5},
        conv(3, stride=3),
        {"type": "upsample", "scale": 2},
        HALVE_AND_JOIN[2],
    ]
    members = convspec.sizes(spec(layers)).sizes.values["H"]
    assert [n for n in range(1, 99) if n in members] == [n for n in range(2, 99) if int(n * 1.5) // 3 * 2 == n]


def test_an_inexact_scale_is_tried_when_bounded_and_undecided_when_not():
    layers = [{"type": "upsample", "scale": 1.4, "expect": [1, 2, "7 * H // 5"]}]
    assert convspec.shapes(spec(layers, sizes={"H": {"max": 44}})).ok
    assert convspec.shapes(spec(layers, sizes={"H": {"max": 100}})).diagnostics[0].counterexample == {"H": 45}
    tenths = [{"type": "upsample", "scale": 1.1, "expect": [1, 2, "11 * H // 10"]}]
    report = convspec.shapes(spec(tenths, sizes={"H": {"min": 9}}))
    assert [(d.rule, d.severity) for d in report.diagnostics] == [("undecided", "error")]
    assert report.claims[0].verdict == "undecided"
    assert convspec.sizes(spec(layers)).status == "partial"


def test_a_minimum_after_an_inexact_scale_is_decided():
    layers = [{"type": "upsample", "scale": 0.35}, conv(63)]
    least = next(n for n in range(999) if int(n * 0.35) >= 63)
    assert least == 181  # 180 * 0.35 is just under 63 in floats
    assert convspec.sizes(spec(layers)).sizes.values["H"] == IntSet.between(least)
    assert convspec.shapes(spec(layers, sizes={"H": {"min": least}})).claims[0].verdict == "proved"
    assert convspec.shapes(spec(layers, sizes={"H": {"min": 180}})).diagnostics[0].counterexample == {"H": 180}


def test_a_reshape_that_divides_by_a_free_size_is_refuted_at_the_smallest_sizes():
    layers = [{"type": "reshape", "shape": ["_", -1, "H // 2", "W // 2"]}]
    report = convspec.shapes(spec(layers, ["N", 3, "H", "W"], sizes={"H": {"min": 32}, "W": {"min": 32}}))
    failing = next(w for w in range(32, 99) if 3 * 32 * w % (16 * (w // 2)))
    assert report.diagnostics[0].counterexample == {"H": 32, "W": failing}


def test_the_squares_that_such_a_reshape_takes_are_listed():
    report = convspec.sizes(spec([{"type": "reshape", "shape": [1, -1, "H // 2", "H // 2"]}], [1, 4, "H", "H"]))
    assert report.status == "ok"
    want = [n for n in range(2, 999) if 4 * n * n % (n // 2) ** 2 == 0]
    assert [n for n in range(999) if n in report.sizes.values["H"]] == want


def test_verify_runs_odd_and_even_sizes_that_work():
    report = convspec.verify(spec([conv(5, stride=2)]))
    lengths = [sample["H"] for sample in report.confirmed_at]
    assert min(lengths) == 5
    assert {n % 2 for n in lengths} == {0, 1}


@pytest.mark.parametrize(
    "shapes",
    [
        [[-1, 3, "H // 8", 8, "W // 8", 8]],
        [["N", -1, "H // 2", "W // 2"]],
        [["N", 3, "H // 8", 8, "W // 8", 8], [-1, 64, 3], [-1, "H // 8", "W // 8", 8, 8, 3], [-1, 3, "H", "W"]],
    ],
)
def test_reshapes_into_patches_are_proved_for_multiples(shapes):
    claims = {name: {"multiple_of": 8} for name in "HW"}
    network = spec([{"type": "reshape", "shape": shape} for shape in shapes], ["N", 3, "H", "W"], sizes=claims)
    assert convspec.shapes(network).ok


def test_near_tries_a_size_before_it_says_that_it_works():
    layers = [{"type": "upsample", "scale": 1.4, "expect": [1, 2, "7 * H // 5"]}]
    assert convspec.sizes(spec(layers)).sizes.near("H", 45) == (44, 46)


def test_verify_prefers_a_square_under_a_flatten():
    layers = [{"type": "flatten"}, {"type": "dense", "units": 1, "in_features": 36}]
    assert convspec.verify(spec(layers, [1, 1, "H", "W"])).confirmed_at == ({"H": 6, "W": 6},)


def test_a_merge_that_only_tiny_inputs_pass_is_blamed_before_the_layer_that_stops_those():
    layers = [conv(1, stride=2), {"name": "join", "type": "concat", "from": ["input", "prev"]}, conv(3)]
    assert convspec.sizes(spec(layers)).diagnostics[0].layer == "join"
