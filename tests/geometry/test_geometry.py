"""Receptive fields, strides, offsets and cost, against published figures and the executor."""

import json
import random
from fractions import Fraction

import numpy as np
import pytest

from convspec.render.table import graph_data
from tests.support import ROOT
from tests.support.commands import run
from tests.support.impulses import conv, dependence, random_layers
from tests.support.networks import spec

EXAMPLES = ROOT / "examples"


def rows(layers, shape, **top):
    return graph_data(spec(layers, shape, **top).graph)["layers"]


def zoo(name, *options):
    return json.loads(run("shapes", EXAMPLES / f"{name}.yaml", "--format", "json", *options)[1])["results"][0]


def last_map(layers):
    return [layer for layer in layers if layer.get("total_stride", [None])[0]][-1]


def conv2d(kernel, **options):
    return {"type": "conv2d", "filters": 2, "kernel": kernel, **options}


@pytest.mark.parametrize(("name", "field"), [("vgg16", 212), ("keras_mobilenet", 315), ("resnet50", 427)])
def test_published_fields(name, field):
    last = last_map(zoo(name)["layers"])
    assert (last["receptive_field"], last["total_stride"]) == ([field, field], [32, 32])


def test_alexnet_v2():
    pool = {"type": "max_pool2d", "kernel": 3, "stride": 2}
    same = [conv2d(5, padding="same"), pool, *[conv2d(3, padding="same")] * 3, pool]
    assert rows([conv2d(11, stride=4), pool, *same], [1, 3, 224, 224])[-1]["receptive_field"] == [195, 195]


def test_resnet50_multiply_adds():
    result = zoo("resnet50")
    assert round(result["macs"] / 1e9, 3) == 4.089
    assert sum(layer["macs"] for layer in result["layers"]) == result["macs"]


def interior(matrix, margin):
    """For each output that reads something, and nothing near the border: itself, its first input and its last."""
    spans = ((o, *np.flatnonzero(row)[[0, -1]]) for o, row in enumerate(matrix) if row.any())
    return [(o, first, last) for o, first, last in spans if first >= margin and last < matrix.shape[1] - margin]


def test_fields_match_the_executor():
    rng, compared = random.Random(1), 0
    for _ in range(100):
        layers, length = random_layers(rng), rng.randint(330, 340)
        row = rows(layers, [1, 1, length])[-1]
        (field,), stride = row["receptive_field"], Fraction(row["total_stride"][0])
        if field > 60 or not Fraction(1, 9) <= stride <= 18:
            continue
        spans = interior(dependence(layers, length), 75)
        assert max((last - first + 1 for _, first, last in spans), default=0) == field, layers
        # From the first output to the last, the fields move on by the stride, give or take one field.
        for (o, first, _), (p, later, _) in zip(spans[:1], spans[-1:], strict=True):
            assert abs(int(later - first) - (p - o) * stride) <= field + 9, layers
        compared += 1
    assert compared > 70


def test_offsets_match_the_executor():
    rng = random.Random(2)
    for _ in range(60):
        layers = [conv(rng.randint(2, 4), stride=rng.randint(1, 2), padding=[[rng.randint(0, 3), 0]]) for _ in "ab"]
        layers.insert(rng.randint(0, 2), {"type": "upsample", "scale": 2, "mode": rng.choice(["nearest", "linear"])})
        row = rows(layers, [1, 1, 96])[-1]
        stride, offset = (Fraction(row[key][0]) for key in ("total_stride", "center_offset"))
        period = interior(dependence(layers, 96), 20)[:2]
        mean = sum(Fraction(int(first + last), 2) - o * stride for o, first, last in period) / 2
        # Upsampling before a stride keeps only one of the two phases that the offset is the mean of.
        assert abs(mean - offset) <= (0 if layers[2]["type"] == "upsample" else 1), layers


@pytest.mark.parametrize(
    "layer",
    [
        {"type": "upsample", "scale": 1.5},
        {"type": "upsample", "scale": 0.5, "mode": "linear"},
        {"type": "upsample", "size": 90, "mode": "linear"},
        {"type": "upsample", "size": 84, "nearest": "centre"},
        {"type": "upsample", "size": 45, "nearest": "round"},
        {"type": "upsample", "scale": 2, "mode": "linear", "align_corners": True},
        {"type": "adaptive_avg_pool1d", "size": 25},
        {"type": "adaptive_max_pool1d", "size": 20},
    ],
)
def test_resizing_by_any_ratio(layer):
    layers = [conv(3, padding=1), layer, conv(4, padding=1)]
    widest = max(last - first + 1 for _, first, last in interior(dependence(layers, 60), 3))
    assert rows(layers, [1, 1, 60])[-1]["receptive_field"] == [widest]


def test_axes_are_separate():
    (row,) = rows([conv2d([3, 4], stride=[1, 2], dilation=[2, 1], padding=[2, [0, 1]])], [2, 3, 10, 11])
    assert row["receptive_field"] == [5, 4]
    assert row["total_stride"] == [1, 2]
    assert row["center_offset"] == [0, "3/2"]
    assert row["padding"] == [[2, 2], [0, 1]]
    assert row["activation_bytes"] == 4 * 2 * 2 * 10 * 5
    assert row["macs"] == 2 * 2 * 10 * 5 * 3 * 12


def test_fields_pass_through_a_permute():
    block = [{"type": "permute", "axes": [0, 2, 3, 1]}, {"type": "layer_norm"}, {"type": "dense", "units": 5}]
    found = rows([conv2d([3, 5]), *block, {"type": "permute", "axes": [0, 3, 1, 2]}, conv2d(3)], [1, 3, 16, 16])
    assert [row["receptive_field"] for row in found] == [[3, 5]] * 5 + [[5, 7]]
    assert found[-1]["sees_whole_input"] == [False, False]


def test_global_layers_are_marked():
    gate = [{"type": "global_avg_pool", "keepdims": True}, {"type": "multiply", "from": ["c", "prev"]}]
    found = rows([conv2d(3, name="c"), *gate, conv2d(3)], [1, 3, "H", 16])
    assert [row["receptive_field"] for row in found] == [[3, 3], ["H", 16], [3, 3], [5, 5]]
    assert [row["sees_whole_input"][0] for row in found] == [False, True, True, True]


def test_nothing_is_claimed_after_an_opaque_layer():
    found = rows([conv2d(1, name="c"), {"type": "opaque"}, {"type": "add", "from": ["c", "prev"]}], [1, 3, 8, 8])
    assert found[-1]["receptive_field"] == [None, None]


def test_formulas_agree_with_fixed_sizes():
    rng = random.Random(3)
    for _ in range(25):
        layers = random_layers(rng)
        free = rows(layers, [1, 1, "L"])[-1]
        for length in (200, 201, 202):
            at = rows(layers, [1, 1, length])[-1]
            for key in ("receptive_field", "total_stride", "center_offset"):
                if free[key] != [None]:
                    assert eval(str(free[key][0]), {"L": length}) == pytest.approx(eval(str(at[key][0]))), layers
            assert all(eval(str(free[key]), {"L": length}) == at[key] for key in ("macs", "activation_bytes"))


@pytest.mark.parametrize("options", [(), ("--expand",)])
def test_tables_fit_80_columns(options, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    names = ("unet_2015", "unet_3d", "resnet50", "wavenet")
    status, printed = run("shapes", *(EXAMPLES / f"{name}.yaml" for name in names), *options)
    assert status == 0
    assert max(len(line) for line in printed.splitlines() if not line.endswith(".yaml:")) <= 80
    assert ("layer1.0.conv1" in printed) == bool(options)


def test_padding_by_cases_shows_through_a_folded_block(tmp_path):
    path = tmp_path / "net.yaml"
    layers = [conv2d(3, stride=2, padding="same", repeat=2), conv2d(4, stride=3, padding="same")]
    path.write_text(json.dumps({"convspec": 1, "input": [1, 3, "H", "W"], "layers": layers}))
    printed = " ".join(run("shapes", path)[1].split())
    assert "`same` is (0, 1) on an even size and (1, 1) on an odd one: `conv2d_0.0` and 1 other layer" in printed
    assert "(0, 1) if n % 3 == 0, (1, 2) if n % 3 == 1, (1, 1) if n % 3 == 2" in printed


def test_a_claim_shortens_cost_exactly():
    per_pixel = zoo("unet", "--set", "N=1", "--set", "H=32", "--set", "W=48")["macs"] // (32 * 48)
    assert f" {per_pixel}*N*H*W " in run("shapes", EXAMPLES / "unet.yaml")[1]


def test_an_opaque_layer_leaves_the_multiply_adds_unknown():
    assert spec([{"type": "opaque"}], [1, 2, 8]).graph.macs is None
