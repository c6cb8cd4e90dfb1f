"""A number as people type it gives the clean number's result, or an error that names the readings."""

import pytest

from tests.support.specs import errors_of, graph_of, shape_of, words_of


def spec(type, *lines, top="", shape="[1, 4, 12, 12]"):
    return f"convspec: 1\n{top}\ninput: {shape}\nlayers:\n  - type: {type}\n" + "".join(f"    {x}\n" for x in lines)


@pytest.mark.parametrize(
    ("scale", "top", "space"),
    [
        ("1/2", "", [6, 6]),
        ("3 / 2", "", [18, 18]),
        ("[1/2, 1/3]", "", [6, 4]),
        ("(1/2, 1/4)", "", [6, 3]),
        ("1.0/2", "", [6, 6]),
        ("a/b", "constants: {a: 3, b: 4}", [9, 9]),
        ("s", "constants: {s: 1/f, f: 4}", [3, 3]),
        ("0,5", "", [6, 6]),
        ("s", "constants: {s: '0,25'}", [3, 3]),
        ("2 * s", "constants: {s: '1,5'}", [36, 36]),
        ("2,2", "", [24, 24]),
        ("1, 5", "", [12, 60]),
    ],
)
def test_scales(scale, top, space):
    assert shape_of(spec("upsample", f"scale: {scale}", top=top))[2:] == space


def test_on_one_axis_a_comma_is_a_decimal_one():
    assert shape_of(spec("upsample", "scale: 1,5", shape="[1, 4, 12]")) == [1, 4, 18]


@pytest.mark.parametrize(
    ("typed", "meant"), [("1/4", 0.25), ("0,1", 0.1), ("0,001", 0.001), ("1,5e-3", 0.0015), ("\N{MINUS SIGN}0.5", -0.5)]
)
def test_single_numbers(typed, meant):
    assert graph_of(spec("leaky_relu", f"slope: {typed}")).nodes[0].layer.slope == meant


@pytest.mark.parametrize(("typed", "top"), [("96 * (1/3)", ""), ("96 * w", "constants: {w: 1/3}"), ("1/2 * 64", "")])
def test_a_fraction_of_a_width(typed, top):
    assert shape_of(spec("dense", f"units: {typed}", top=top))[-1] == 32


def test_a_comma_between_integers_is_a_list():
    assert shape_of(spec("conv2d", "filters: 2", "kernel: 1,5")) == [1, 2, 12, 8]


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        (spec("upsample", "scale: 1,5"), ["1.5", "[1, 5]"]),
        (spec("upsample", "scale: s", top="constants: {s: '2,5'}"), ["2.5", "[2, 5]"]),
        (spec("relu") + "  - {type: dropout, rate: 0,5}", ["0.5", "[0, 5]"]),
        (spec("relu") + "  - {type: batch_norm, eps: 1,0e-5}", ["1.0e-5"]),
        (spec("dense", "units: 1,000"), ["`1000`"]),
        (spec("dense", "units: 128,000"), ["`128000`"]),
        (spec("dense", "units: 1.000"), ["`1000`"]),
        (spec("dense", "units: 7/2"), ["not exact"]),
        (spec("relu", shape="[8, 1,024]"), ["`1024`"]),
        (spec("max_pool2d", "kernel: 3*3"), ["3x3", "`9`"]),
    ],
)
def test_what_is_ambiguous_is_named(text, readings):
    (error,) = errors_of(text)
    assert all(reading in words_of(error) for reading in readings), words_of(error)
