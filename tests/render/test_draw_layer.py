"""The picture of one layer."""

import random

import numpy as np
import pytest

import convspec
from convspec.api.drawing import draw_layer
from tests.support.svg_geometry import Picture


def counts(**given):
    return [[int(text) for text in row] for row in Picture(draw_layer(**given)).grid("counts")]


def executed(size, layer="conv", **options):
    """With weights of 1, the output's sum for a single pixel of 1 is how often that pixel is read."""
    kind = "conv_transpose2d" if layer == "transposed" else "conv2d"
    written = ", ".join(f"{name}: {value}" for name, value in options.items())
    network = convspec.loads(
        f"convspec: 1\ninput: [N, 1, {size[0]}, {size[1]}]\n"
        f"layers: [{{name: y, type: {kind}, filters: 1, bias: false, {written}}}]"
    )
    weights = {"y.weight": np.ones((1, 1, *options["kernel"]), np.float32)}
    if layer == "transposed":
        return convspec.run(network, np.ones((1, 1, *size), np.float32), weights)["y"][0, 0]
    pixels = np.eye(size[0] * size[1], dtype=np.float32).reshape(-1, 1, *size)
    return convspec.run(network, pixels, weights)["y"].sum(axis=(1, 2, 3)).reshape(size)


def test_a_corner_is_read_once_without_padding_and_four_times_with_it():
    bare, padded = (counts(input="6x6", kernel=3, padding=amount) for amount in (0, 1))
    assert (bare[0][0], bare[2][3], padded[0][0], padded[2][3]) == (1, 9, 4, 9)


@pytest.mark.parametrize("kind", ["zeros", "reflect", "replicate", "circular", "transposed"])
def test_counts_agree_with_the_executor(kind):
    rng = random.Random(kind)
    for _ in range(12):
        size, kernel, stride, dilation = (
            [rng.randint(*ends) for _ in "hw"] for ends in ((7, 9), (1, 4), (1, 3), (1, 2))
        )
        padding = [[rng.randint(0, 3), rng.randint(0, 3)] for _ in "hw"]
        options = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding}
        if kind == "transposed":
            options |= {"layer": kind, "output_padding": [rng.randrange(step) for step in stride]}
        else:
            options |= {"padding_mode": kind}
        assert counts(input=size, **options) == executed(size, **options).tolist(), (size, options)


def test_a_long_axis_shows_the_counts_at_both_ends():
    real = executed((1, 224), kernel=[1, 7], stride=[1, 2], padding=[0, 3])[0].tolist()
    (shown,) = counts(input=224, kernel=7, stride=2, padding=3)
    half = len(shown) // 2
    assert 7 <= half < 20
    assert shown == real[:half] + real[-half:]


@pytest.mark.parametrize(("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
def test_padding_names_the_pixel_that_it_copies(mode, numpy_mode):
    names = np.array([[f"{column}{row}" for column in "abcde"] for row in (1, 2, 3, 4)])
    picture = Picture(draw_layer(input="4x5", kernel=3, padding=[[2, 1], [0, 3]], padding_mode=mode))
    assert picture.grid("input") == np.pad(names, [(2, 1), (0, 3)], numpy_mode).tolist()


def test_a_pool_steps_by_its_kernel_and_leaves_the_rest():
    assert counts(input=5, kernel=2, layer="pool") == [[1, 1, 1, 1, 0]]
    assert "never read" in draw_layer(input=5, kernel=2, layer="pool")
    assert "never read" not in draw_layer(input=4, kernel=2, layer="pool")


def test_an_output_in_place_of_padding_is_solved_for():
    assert draw_layer(input=6, kernel=3, output="same") == draw_layer(input=6, kernel=3, padding=1)


@pytest.mark.parametrize(
    "given",
    [
        {"input": "6x6", "kernel": 3, "padding": 1},
        {"input": "1x1", "kernel": 1},
        {"input": "9x3", "kernel": 3},
        {"input": 3, "kernel": 2, "padding": "causal", "padding_mode": "replicate"},
        {"input": "8x8", "kernel": 3, "stride": 2, "dilation": 2, "padding": [[0, 1], [2, 0]]},
        {"input": "3x3", "kernel": 3, "stride": 2, "padding": 1, "output_padding": 1, "layer": "transposed"},
        {"input": "2x50", "kernel": 2, "stride": 3, "layer": "transposed", "framework": "keras"},
        {"input": f"{10**12}x{10**6}", "kernel": 3, "padding": 1, "padding_mode": "circular"},
    ],
)
def test_nothing_overlaps_or_is_cut_off(given):
    assert Picture(draw_layer(**given)).faults() == []


@pytest.mark.parametrize(
    ("given", "rule"),
    [
        ({"input": 2, "kernel": 3}, "unsolvable"),
        ({"input": 2, "kernel": 3, "padding": 2, "padding_mode": "reflect"}, "input-too-small"),
        (
            {"input": 8, "kernel": 3, "padding": 1, "padding_mode": "circular", "framework": "keras"},
            "unsupported-by-framework",
        ),
        ({"input": 10**12, "kernel": 10**9}, "limit-exceeded"),
        ({"input": 4, "kernel": 1, "padding": 10**12}, "limit-exceeded"),
    ],
)
def test_a_layer_that_cannot_be_drawn_is_refused(given, rule):
    with pytest.raises(convspec.NetworkError) as refusal:
        draw_layer(**given)
    assert refusal.value.diagnostics[0].rule == rule
