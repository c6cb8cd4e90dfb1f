"""The terminal picture of one layer."""

import itertools

import pytest

import convspec
from convspec.render.pictures.sketch import sketch
from convspec.render.pictures.strip import Strip


def drawn(quantity="output", width=80, **given):
    answer = convspec.solve_layer(quantity, **given)
    return sketch(answer.question, answer.solutions[0], width)


def test_touches_agree_with_counting():
    for windows, kernel, stride, dilation in itertools.product(range(1, 6), range(1, 6), range(1, 7), range(1, 7)):
        taps = [start * stride + tap * dilation for start in range(windows) for tap in range(kernel)]
        strip = Strip(0, max(taps) + 9, 0, windows, kernel, stride, dilation)
        assert [strip.touches(cell) for cell in range(strip.length)] == [taps.count(c) for c in range(strip.length)]


def test_padding_windows_and_an_unread_pixel():
    assert drawn(input=7, kernel=3, stride=2, padding=[[1, 0]]) == [
        "3 windows over 1 + 7 + 0",
        "input         . # # # # # # x",
        "first window  ^ ^ ^",
        "last window           ^ ^ ^",
        "              . padding   # read   x never read",
    ]


def test_dilation_shows_its_taps():
    assert drawn(input=7, kernel=2, stride=2, dilation=2)[1:4] == [
        "input         # x # x # x #",
        "first window  ^ - ^",
        "last window           ^ - ^",
    ]


def test_transposed_shows_what_is_cropped_and_never_written():
    assert drawn(layer="transposed", input=3, kernel=2, stride=3, padding=1) == [
        "3 windows over 1 + 6 + 1",
        "output        . # x # # x # .",
        "first window  ^ ^",
        "last window               ^ ^",
        "              . cropped   # written   x never written",
    ]


def test_axes_that_are_alike_are_drawn_once():
    assert [line for line in drawn(input="8x8x9", kernel=3) if ":" in line] == [
        "depth and height: 6 windows over 0 + 8 + 0",
        "width: 7 windows over 0 + 9 + 0",
    ]


def test_a_long_axis_keeps_both_ends():
    assert drawn("padding", input=225, kernel=4, stride=2)[1:4] == [
        "input         . # # # # # # # ~ # # # # # # . .",
        "first window  ^ ^ ^ ^",
        "last window                             ^ ^ ^ ^",
    ]


@pytest.mark.parametrize("width", [40, 60, 80, 200])
@pytest.mark.parametrize(
    "given",
    [
        {"input": 10**15, "kernel": 10**9, "stride": 10**6, "padding": 10**5},
        {"input": "224x225", "kernel": 11, "stride": 4, "padding": 2},
        {"input": 16000, "kernel": 2, "dilation": 512, "padding": "causal"},
        {"input": 100, "kernel": 16, "stride": 8, "padding": 4, "layer": "transposed"},
    ],
)
def test_it_fits_the_terminal(given, width):
    lines = drawn(width=width, **given)
    assert max(map(len, lines)) <= width
    assert "~" in "".join(lines)


def test_an_answer_with_names_has_no_picture():
    assert drawn("padding", kernel=3) == []
