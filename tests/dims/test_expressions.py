import random

import pytest

from convspec.dims import NotFixed, symbol
from convspec.dims.expression import Evaluator, ExpressionError, names_used

NAMES = {"a": 7, "b": -3, "in": 2, "µ": 5, "widths": [16, 32], "mode": "same"}


def value_of(text):
    def require(condition, message):
        if not condition:
            raise ExpressionError(message)

    return Evaluator(NAMES.__getitem__, require)(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12 / 4", 3),
        ("2 ** 3 ** 2", 512),
        ("-2 ** 2", -4),
        ("010 + 1", 11),
        ("in * µ", 10),
        ("Max(a, 2, 9)", 9),
        ("widths[-1]", 32),
        ("[1, a][1]", 7),
        ("64 * 0.5", 32),
        ("30 * 0.1", 3),
        ("3 * 0.5", 1.5),
        ("3 * 0.5 // 1", 1),
        ("1 if 0 < a <= 7 and not b > 0 else 1 // 0", 1),
        ("a\n  + 1", 8),
        ("1 ** 1000000000000", 1),
    ],
)
def test_values(text, value):
    assert (value_of(text), type(value_of(text))) == (value, type(value))


def test_arithmetic_agrees_with_python():
    rng = random.Random(0)

    def expression(depth):
        if not depth:
            return rng.choice(["a", "b", str(rng.randint(0, 9))])
        forms = ["{} + {}", "{} - {}", "{} * {}", "({}) // ({})", "{} % ({})", "min({}, {})", "max({}, -{})"]
        return rng.choice([*forms, "({} if a > {} else 4)"]).format(expression(depth - 1), expression(depth - 1))

    for text in (expression(rng.randint(1, 3)) for _ in range(1000)):
        try:
            expected = eval(text, {"a": 7, "b": -3})
        except ZeroDivisionError:
            with pytest.raises(ExpressionError, match="divides by zero"):
                value_of(text)
        else:
            assert value_of(text) == expected, text


@pytest.mark.parametrize(
    "text",
    [
        *("7 / 2", "2 ** -1", "4 ** 0.5", "widths[2]", "widths * 2", "mode + 1", "mode < 1", "min(a)", "0x10", "1j"),
        *("__import__('os')", "a.real", "lambda: 1", "[a for a in widths]", "'text'", "a << 2", "8 # 9", "(a := 1)"),
        *("9**9**9", "1e999", "(" * 400 + "1" + ")" * 400, "-" * 900 + "1", "1+" * 600 + "1", "", "\0"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_anything_else_is_refused(text):
    with pytest.raises(ExpressionError):
        value_of(text)


@pytest.mark.parametrize(("text", "advice"), [("floor(a / 2)", "`//` divides"), ("2*floor(a*1.7)", "fix that size")])
def test_floor_is_refused_with_what_to_write_instead(text, advice):
    with pytest.raises(ExpressionError, match=advice):
        value_of(text)


def test_the_names_used_leave_out_functions_and_literals():
    assert sorted(names_used("max(a, in) if true else a + µ")) == ["a", "in", "µ"]


@pytest.mark.parametrize("text", ["H == 4", "(H, W) == (4, 4)", "[[1, H]] != [[1, W]]"])
def test_a_comparison_of_free_sizes_is_never_guessed(text):
    with pytest.raises(NotFixed):
        Evaluator(symbol, require=None)(text)
