"""`causal: true` is proved or refuted as the executor says, and is never passed in silence."""

import json
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import convspec
from tests.support.impulses import conv, dependence, random_layers
from tests.support.networks import spec

MODES = ("zeros", "zeros", "zeros", "reflect", "replicate", "circular")
CAUSAL = conv(3, padding="causal", name="first")


def errors(layers, shape=(1, 1, "T"), **top):
    report = convspec.check(spec(layers, shape, causal=True, **top))
    return [found for found in report.diagnostics if found.severity == "error"]


def verdict(layers, shape=(1, 1, "T"), **top):
    return " ".join(found.rule for found in errors(layers, shape, **top)) or "causal"


def stride_of(layers):
    total = Fraction(1)
    for layer in layers:
        step = layer.get("stride") or layer.get("step") or 1
        total *= Fraction(1, layer.get("scale", step)) if layer["type"] in ("upsample", "conv_transpose1d") else step
    return total


def leaks(layers, length):
    matrix = dependence(layers, length)
    stride = stride_of(layers)
    return None if matrix is None else any(int(i) > int(o) * stride for o, i in np.argwhere(matrix))


def test_fixed_lengths_are_decided_as_the_executor_says():
    rng, seen = random.Random(4), Counter()
    for _ in range(300):
        layers, length = random_layers(rng, causal=True, modes=MODES), rng.randint(2, 30)
        if (leaking := leaks(layers, length)) is not None:
            assert verdict(layers, [1, 1, length]) == ("not-causal" if leaking else "causal"), (layers, length)
            seen[leaking] += 1
    assert min(seen[True], seen[False]) > 50


def test_a_proof_holds_at_every_length_and_a_refutation_at_its_own():
    rng, seen = random.Random(5), Counter()
    for _ in range(60):
        layers = random_layers(rng, causal=True, modes=MODES)
        found = errors(layers)
        seen[found[0].rule if found else "causal"] += 1
        if not found:
            assert not any(leaks(layers, length) for length in (2, 3, 5, 8, 13, 36, 37)), layers
        elif found[0].rule == "not-causal":
            assert found[0].counterexample["T"] < 2000, layers
            assert leaks(layers, found[0].counterexample["T"]), layers
    assert min(seen["causal"], seen["not-causal"]) > 15
    assert seen["undecided"] <= 3


def gated(*layers):
    return [CAUSAL, *layers, {"type": "multiply", "from": ["first", "prev"]}]


SWAP = {"type": "permute", "axes": [0, 2, 1]}


@pytest.mark.parametrize(
    ("expected", "layers"),
    [
        ("causal", [conv(3, padding=2), {"type": "crop", "cropping": [[0, 2]]}]),
        ("causal", [conv(3, padding=2), {"type": "slice", "axis": 2, "stop": -2}]),
        ("causal", [conv(3, padding=2, name="wide"), {"type": "slice", "axis": 2, "stop": "T"}]),
        ("causal", [conv(4, stride=2, padding="causal"), {"type": "upsample", "scale": 2}]),
        ("causal", [conv(3, padding="causal", padding_mode="replicate")]),
        ("causal", [CAUSAL, {"type": "batch_norm"}, {"type": "softmax", "axis": 1}]),
        ("causal", [CAUSAL, SWAP, {"type": "layer_norm"}, {"type": "dense", "units": 4}, SWAP, conv(1)]),
        ("causal", [CAUSAL, {"type": "unsqueeze", "axes": [1]}, {"type": "squeeze", "axes": [1]}]),
        ("not-causal", [conv(3, padding=2), {"type": "crop", "cropping": [[1, 1]]}]),
        ("not-causal", [conv(2)]),
        ("not-causal", [{"type": "max_pool1d", "kernel": 2}, {"type": "upsample", "scale": 2}]),
        ("not-causal", [conv(3, padding="causal", padding_mode="reflect")]),
        ("not-causal", [conv(3, padding="causal", padding_mode="circular")]),
        ("not-causal", [CAUSAL, {"type": "upsample", "scale": 2, "mode": "linear"}]),
        ("not-causal", [CAUSAL, {"type": "instance_norm"}]),
        ("not-causal", [CAUSAL, {"type": "group_norm", "groups": 1}]),
        ("not-causal", [CAUSAL, {"type": "layer_norm"}]),
        ("not-causal", [CAUSAL, {"type": "softmax", "axis": 2}]),
        ("not-causal", [CAUSAL, {"type": "dense", "units": 4}]),
        ("not-causal", [CAUSAL, SWAP, conv(1)]),
        ("not-causal", [CAUSAL, {"type": "global_avg_pool"}]),
        ("not-causal", gated({"type": "global_avg_pool", "keepdims": True})),
        ("not-causal", gated({"type": "global_max_pool"}, {"type": "unsqueeze", "axes": [2]})),
        ("not-causal", gated({"type": "adaptive_avg_pool1d", "size": 1})),
        ("not-causal", gated({"type": "opaque"}, conv(3, padding=1, **{"from": "first"}))),
        ("undecided", [CAUSAL, {"type": "opaque"}]),
        ("undecided", [CAUSAL, {"type": "slice", "axis": 2, "step": -1}]),
        ("undecided", [conv(1, filters=2), {"type": "flatten"}]),
    ],
)
@pytest.mark.parametrize("length", [40, "T"])
def test_verdicts(expected, layers, length):
    top = {} if length == "T" else {"constants": {"T": length}}
    assert verdict(layers, [1, 1, "T"], **top) == expected


def test_a_crop_that_looks_ahead_only_at_some_lengths():
    layers = [conv(3, stride=3, padding="causal"), {"type": "upsample", "scale": 3}, {"type": "crop", "like": "input"}]
    (found,) = errors(
        [{"type": "crop", "cropping": [[0, 2]], "name": "short"}, *layers[:2], {**layers[2], "like": "short"}]
    )
    assert (found.rule, found.counterexample["T"] % 3) == ("not-causal", 0)
    assert verdict(layers, sizes={"T": {"multiple_of": 3}}) == "causal"


def test_an_activation_over_time_counts():
    layers = [conv(1, activation="softmax")]
    assert verdict(layers, framework="onnx") == "not-causal"
    assert verdict(layers, [1, "T", 1], framework="keras") == "causal"


def test_time_before_an_embedding():
    embed = {"type": "embedding", "num_embeddings": 9, "embedding_dim": 4}
    assert verdict([embed, CAUSAL], [1, "T"], framework="keras") == "causal"
    assert verdict([embed, conv(3, padding="same")], [1, "T"], framework="keras") == "not-causal"


def test_time_that_is_permuted_into_place():
    assert verdict([{"type": "dense", "units": 4}, SWAP, CAUSAL], [1, "T", 8]) == "causal"
    assert verdict([{"type": "dense", "units": 4}, SWAP, conv(3, padding=1)], [1, "T", 8]) == "not-causal"


def test_a_claim_without_a_time_axis_is_not_passed():
    assert verdict([{"type": "dense", "units": 2}], [1, 8]) == "undecided"


def test_only_the_first_spatial_axis_is_time():
    layer = {"type": "conv2d", "filters": 1, "kernel": 3}
    assert verdict([{**layer, "padding": [[2, 0], 1]}], [1, 1, "T", 8]) == "causal"
    assert verdict([{**layer, "padding": [1, [2, 0]]}], [1, 1, "T", 8]) == "not-causal"


def test_the_finding_gives_the_reach_and_a_checked_fix():
    layers = [conv(2, dilation=d, padding="same", name=f"d{d}") for d in (1, 2, 4)]
    (found,) = errors(layers, [1, 1, 64])
    assert "t-3 to t+4" in found.message
    assert found.causes == ("d1", "d2", "d4")
    assert found.help == ("set `padding: causal` on `d1`, `d2` and `d4`; output t then depends on t-7 to t",)


def test_a_layer_whose_reach_is_cropped_away_is_not_blamed():
    chomped = [conv(3, padding=1, name="fine"), {"type": "pad", "padding": [[1, 0]]}]
    (found,) = errors([*chomped, conv(3, padding=1, name="leak")])
    assert (found.layer, found.causes) == ("leak", ("leak",))


def test_a_shape_error_is_reported_alone():
    assert verdict([conv(9), conv(3, padding=1)], [1, 1, 4]) == "input-too-small"


TO_CHANNELS_FIRST = {"type": "permute", "axes": [0, 2, 1]}


@pytest.mark.parametrize(
    ("shape", "before"),
    [
        ([1, "T"], [{"type": "unsqueeze", "axes": [1]}]),
        ([1, "T", 1], [{"type": "reshape", "shape": [1, 1, "T"]}]),
        ([1, "T", 1], [{"type": "dense", "units": 1}, {"type": "add", "from": ["input", "prev"]}, TO_CHANNELS_FIRST]),
        ([1, "T", 4], [{"type": "relu"}, {"type": "concat", "axis": 2, "from": ["input", "prev"]}, TO_CHANNELS_FIRST]),
        ([1, "T", 4], [{"name": "s", "type": "split", "axis": 2, "parts": 2}, {**TO_CHANNELS_FIRST, "from": "s.0"}]),
    ],
)
def test_time_is_the_axis_that_the_windows_slide_along(shape, before):
    assert verdict([*before, conv(5, padding="causal")], shape) == "causal"
    assert verdict([*before, conv(5, padding="same")], shape) == "not-causal"


def test_a_claim_about_no_time_axis_is_not_proved():
    assert verdict([{"type": "conv2d", "filters": 1, "kernel": [1, 5]}], [1, 1, 1, "T"]) == "undecided"


@pytest.mark.parametrize(
    ("shape", "to_maps", "rules"),
    [
        ([1, 2], {"type": "unsqueeze", "axes": [2]}, []),  # an embedding, broadcast over time
        ([1, 16], {"type": "unsqueeze", "axes": [1]}, ["not-causal"]),
        ([1, 32], {"type": "reshape", "shape": [1, 2, 16]}, ["undecided"]),
    ],
)
def test_a_second_input_with_no_spatial_axis_of_its_own(shape, to_maps, rules):
    layers = [{**to_maps, "from": "other"}, conv(5, padding="same", filters=2), {"type": "add", "from": ["x", "prev"]}]
    data = {"convspec": 1, "causal": True, "inputs": {"x": [1, 2, 16], "other": shape}, "layers": layers}
    report = convspec.check(convspec.loads(json.dumps(data)))
    assert [found.rule for found in report.diagnostics if found.severity == "error"] == rules


EMBEDDING = {"type": "embedding", "num_embeddings": 5, "embedding_dim": 2}


@pytest.mark.parametrize(
    ("shape", "start"),
    [
        (["N", "T"], [EMBEDDING]),
        (["T", "N"], [{"type": "permute", "axes": [1, 0]}, EMBEDDING]),
        (["T", "N"], [EMBEDDING, {"type": "permute", "axes": [1, 0, 2]}]),
    ],
)
@pytest.mark.parametrize(("padding", "errors"), [("causal", []), ("same", ["not-causal"])])
def test_time_in_indices_is_the_axis_that_the_first_window_slides_along(shape, start, padding, errors):
    layers = [*start, {"type": "permute", "axes": [0, 2, 1]}, conv(3, padding=padding)]
    report = convspec.check(spec(layers, shape, causal=True))
    assert [found.rule for found in report.diagnostics if found.severity == "error"] == errors


@pytest.mark.parametrize("width", [3, 100_000])
@pytest.mark.parametrize(("step", "start", "expected"), [(1, 0, "causal"), (1, 1, "not-causal"), (2, 0, "causal")])
def test_channels_that_look_ahead_count_only_if_a_slice_keeps_one(width, step, start, expected):
    layers = [
        {"type": "conv1d", "filters": width, "kernel": 2, "padding": "causal", "name": "past"},
        {"type": "conv1d", "filters": 1, "kernel": 3, "padding": 1, "from": "input", "name": "ahead"},
        {"type": "concat", "from": ["past", "ahead"]},
        {
            "type": "slice",
            "axis": 1,
            "start": start + (width + 1) % step,
            "stop": width + start + step - 1,
            "step": step,
        },
    ]
    assert verdict(layers) == expected
