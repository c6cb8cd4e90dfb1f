"""Questions about one layer, held against counting windows by hand."""

import json
import random
from collections import Counter

import pytest

import convspec
from convspec.diagnostics import NetworkError, UsageError
from convspec.dims.condition import holds
from tests.support.commands import run
from tests.support.layer_questions import disagreement


def counted(layer, n, k, s, d, before, after, extra=0):
    """The output's size, from the positions themselves."""
    if layer == "transposed":
        last = max(i * s + t * d for i in range(n) for t in range(k))
        return last + 1 - before - after + extra
    return sum(start + (k - 1) * d < n + after for start in range(-before, n + after, s))


def random_layer(rng):
    values = {"input": rng.randint(1, 30), "kernel": rng.randint(1, 5), "stride": rng.randint(1, 4)}
    return values | {"dilation": rng.randint(1, 3), "padding": rng.randint(0, 3)}


def output_of(layer, values):
    n, k, s, d, p = (values[name] for name in ("input", "kernel", "stride", "dilation", "padding"))
    return counted(layer, n, k, s, d, p, p, values.get("output_padding", 0))


@pytest.mark.parametrize("layer", ["conv", "pool", "transposed"])
@pytest.mark.parametrize("quantity", ["input", "kernel", "stride", "dilation"])
def test_a_numeric_question_gets_every_answer(layer, quantity):
    rng = random.Random(f"{layer} {quantity}")
    for _ in range(12):
        values = random_layer(rng)
        output = max(output_of(layer, values) + rng.choice([0, 0, 0, 1]), 1)
        want = [x for x in range(1, 50) if output_of(layer, values | {quantity: x}) == output]
        del values[quantity]
        answer = convspec.solve_layer(quantity, layer=layer, output=output, **values)
        assert [x for x in range(1, 50) if x in answer.ranges[0]] == want, (values, output)
        assert answer.confirmed == bool(answer.ranges[0])


def test_the_first_padding_is_the_least_with_the_odd_pixel_after():
    rng = random.Random(0)
    for _ in range(60):
        n, k, s, d = rng.randint(1, 30), rng.randint(1, 6), rng.randint(1, 4), rng.randint(1, 3)
        output = rng.choice([-(-n // s), rng.randint(1, 12)])
        totals = [total for total in range(90) if counted("conv", n, k, s, d, 0, total) == output]
        answer = convspec.solve_padding(input=n, kernel=k, stride=s, dilation=d, output=output)
        want = [(total // 2, total - total // 2) for total in totals[:1]]
        want += [(total // 2,) * 2 for total in totals[1:2] if totals[0] % 2]
        assert [solution.axes[0].padding for solution in answer.solutions] == want


@pytest.mark.parametrize("layer", ["conv", "transposed"])
@pytest.mark.parametrize("quantity", ["padding", "output", "input", "kernel", "stride", "dilation"])
def test_an_answer_in_names_is_right_at_every_value_tried(layer, quantity):
    rng = random.Random(f"{layer} {quantity}")
    letters = {"input": "n", "kernel": "f", "stride": "s", "dilation": "d", "padding": "p", "output": "o"}
    served = 0
    for _ in range(6):
        numbers = random_layer(rng)
        named = {"output", *rng.sample(sorted(numbers), 2)} - {quantity}
        given = {name: letters[name] if name in named else numbers[name] for name in letters if name != quantity}
        answer = convspec.solve_layer(quantity, layer=layer, **given)
        for _ in range(15):
            point = numbers | {name: value for name, value in random_layer(rng).items() if name in {*named, quantity}}
            point["output"] = output_of(layer, point)
            if point["output"] < 1:
                continue
            sample = {letters[name]: point[name] for name in named}
            axes = [s.axes[0].given(sample) for s in answer.solutions if holds(s.when, sample)]
            assert axes, (given, sample)
            served += 1
            for axis in axes:
                real = counted(layer, *axis[:4], *axis.padding, axis.output_padding or 0)
                assert real == axis.output == point["output"], (given, sample)
    assert served


def test_any_kernel_gets_half_its_excess_and_an_even_one_an_uneven_split():
    status, text = run("solve", "padding", "--kernel", "f")
    assert status == 0
    assert "when f is odd (f % 2 == 1): padding (f - 1)/2 on each side" in text
    assert "when f is even (f % 2 == 0): padding (f - 2)/2 before, f/2 after" in text
    assert "uneven" in text


def test_a_stride_with_no_input_gives_the_cases_by_remainder():
    answer = json.loads(run("solve", "padding", "--kernel", "3", "--stride", "2", "--format", "json")[1])
    assert {s["when"]: s["padding"] for s in answer["solutions"]} == {"n % 2 == 0": [[0, 1]], "n % 2 == 1": [[1, 1]]}
    assert answer["confirmed"]
    assert {sample["n"] % 2 for sample in answer["confirmed_at"]} == {0, 1}


def test_the_general_formula_is_the_least_same_padding():
    answer = json.loads(run("solve", "padding", "--kernel", "f", "--stride", "s", "--format", "json")[1])
    (solution,) = answer["solutions"]
    for n in range(1, 13):
        for f in range(1, 6):
            for s in range(1, 5):
                least = next(t for t in range(9) if counted("conv", n, f, s, 1, 0, t) == -(-n // s))
                got = [eval(side, {"n": n, "f": f, "s": s}) for side in solution["padding"][0]]
                assert got == [least // 2, least - least // 2]


def test_a_numeric_padding_is_spelled_for_each_framework():
    text = run("solve", "padding", "--input", "224x225", "--kernel", "3", "--stride", "2")[1]
    for spelling in ("padding: [[0, 1], 1]", "F.pad(x, (1, 1, 0, 1))", 'padding="same"', "pads=[0, 1, 1, 1]"):
        assert spelling in text
    assert "its values differ" in text


def test_several_inputs_make_one_table():
    text = run("solve", "padding", "--kernel", "7", "--stride", "2", "--input", "200", "--input", "301")[1]
    assert [line.split()[0] for line in text.splitlines()] == ["input", "200", "301", "confirmed"]


def test_the_kernels_and_paddings_that_double_a_size():
    answer = convspec.solve_layer("kernel", layer="transposed", stride=2)
    assert [(s.axes[0].kernel, s.axes[0].padding[0]) for s in answer.solutions][:3] == [(2, 0), (4, 1), (6, 2)]
    assert answer.notes == ("in general, padding p goes with kernel 2*p + 2",)


def test_a_framework_refuses_what_it_would_not_run():
    question = {"input": 12, "kernel": 3, "stride": 2, "padding": 1, "output": 25}
    assert convspec.solve_layer("output-padding", **question).best["output_padding"] == [2]
    refused = convspec.solve_layer("output-padding", framework="pytorch", **question)
    assert not refused.solutions
    assert "use at most 1" in refused.notes[0]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("padding", "needs `--kernel`"),
        ("padding --kernel 0", "an integer from 1"),
        ("padding --kernel 3 --padding 1", "cannot be given"),
        ("padding --kernel 3x3 --stride 1x1x1", "one value for all axes"),
        ("input --kernel 3 --output same", "give the output as a size"),
        ("padding --kernel 9**9**9", "above the limit"),
        ("padding --kernel 2.5", "an integer from 1"),
        ("pading --kernel 3", "did you mean `padding`"),
    ],
)
def test_a_question_that_makes_no_sense_is_a_usage_error(words, complaint):
    status, text = run("solve", *words.split())
    assert status == 2
    assert complaint in text


def test_a_misspelled_quantity_is_named():
    with pytest.raises(UsageError, match="did you mean `kernel`"):
        convspec.solve_padding(kernel_size=3)


def test_the_best_of_no_solutions_says_why_there_are_none():
    with pytest.raises(NetworkError, match="even with no padding the output is 6"):
        _ = convspec.solve_padding(input=8, kernel=3, output=2).best


def test_a_named_output_padding_goes_with_a_padding_word():
    answer = convspec.solve_layer(
        "output", layer="transposed", kernel=3, stride=2, padding="causal", output_padding="q"
    )
    assert answer.confirmed


def test_a_kernel_is_found_however_much_padding_it_takes():
    first = convspec.solve_layer("kernel", input=8, output=30).solutions[0].axes[0]
    assert (first.kernel, first.padding) == (1, (11, 11))


def test_a_name_shared_by_two_axes_gives_no_impossible_case():
    answer = convspec.solve_padding(kernel="f", input="HxW")
    assert len(answer.solutions) == 2
    assert answer.confirmed


def test_the_zeros_that_keras_adds_count_as_output_padding():
    answer = convspec.solve_layer("output", layer="transposed", framework="keras", input=5, kernel=1, stride=2)
    assert (answer.best["output"], answer.best["output_padding"]) == ([10], [1])


def test_an_answer_in_names_offers_exactly_what_the_answers_in_numbers_do():
    tally = Counter()
    assert [found for seed in range(120) if (found := disagreement(seed, tally))] == []
    assert min(tally["solved"], tally["unsolvable"]) > 150
    assert tally["no closed form"] + tally["unconfirmed"] < 4


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("output --input 5 --kernel k --stride 3 --dilation 3", "when k <= 2: "),
        ("output --input n/2 --kernel 1", "n % 2 == 0"),
        ("input --kernel 1 --stride 1001 --output 1", "only the first 1,000"),
        ("input --kernel 3x3 --stride 2 --output o", "each may also take a different one"),
    ],
)
def test_an_answer_says_where_it_stops(words, said):
    assert said in run("solve", *words.split())[1]


def test_a_stride_is_found_above_those_that_the_framework_refuses():
    question = {"layer": "transposed", "framework": "onnx", "input": 1, "kernel": 1, "output_padding": 8, "output": 1}
    assert convspec.solve_layer("stride", padding=4, **question).best["stride"] == [9]
    (solution,) = convspec.solve_layer("stride", padding="p", **question).solutions
    assert (solution.axes[0].stride, str(solution.when)) == (9, "p == 4")


def test_an_endless_list_is_said_to_be_cut():
    """One window fits into 8 positions at every stride from 6."""
    answer = convspec.solve_layer("stride", input=[8, "n"], kernel=3, output=1)
    assert [solution.axes[0].stride for solution in answer.solutions] == [6, 7, 8, 9, 10]
    assert answer.notes == ("of an endless range, only the first 5 values are listed",)


def test_an_answer_too_large_to_run_is_not_confirmed():
    answer = convspec.solve_layer("output", input=10**6, kernel=10**4)
    assert answer.best["output"] == [10**6 - 10**4 + 1] and not answer.confirmed


def test_paddings_that_are_tried_one_by_one_are_said_to_be_cut():
    answer = convspec.solve_layer(
        "kernel", layer="transposed", framework="keras", input=8, output=3, stride=2, dilation="d"
    )
    assert len({solution.axes[0].padding for solution in answer.solutions}) == 5
    assert answer.notes[-1] == "only the first 5 paddings are listed"
