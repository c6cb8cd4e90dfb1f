"""The executor's savings in time and memory change no value, and its limits come before any work."""

import itertools
import json
import tracemalloc
from random import Random

import numpy as np
import pytest

import convspec
from convspec.execute.run import execute
from convspec.execute.weights import RandomWeights
from convspec.layers import sliding
from tests.support.branching_networks import grow
from tests.support.layer_cases import FRAMEWORKS


def network(shape, *layers, **more):
    return convspec.loads(json.dumps({"convspec": 1, "input": shape, "layers": layers, **more}))


def assert_in_place_changes_nothing(network, x):
    graph, before = network.graph, x.copy()
    plain = dict(execute(graph, {"input": x}, RandomWeights()))
    for name, y in convspec.run(network, x).items():
        np.testing.assert_allclose(y, plain[graph.outputs[name]], rtol=1e-4, atol=1e-5)
        assert not np.shares_memory(y, x)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    "view", [{"type": "identity"}, {"type": "slice", "axis": 1}, {"type": "reshape", "shape": [2, 3]}]
)
def test_no_array_is_overwritten_while_a_view_of_it_is_needed(view):
    x = np.random.default_rng(0).standard_normal((2, 3), np.float32)
    for made, changed, read in itertools.product(["input", "a"], ["a", "view"], ["a", "view"]):
        layers = [{"name": "a", "type": "tanh"}, {"name": "view", "from": made, **view}]
        layers += [{"name": "relu", "type": "relu", "from": changed}]
        assert_in_place_changes_nothing(network([2, 3], *layers, {"type": "subtract", "from": ["relu", read]}), x)
        assert_in_place_changes_nothing(network([2, 3], *layers, outputs=["relu", read]), x)


def test_overwriting_in_random_networks():
    for seed in range(40):
        grown = grow(Random(seed), FRAMEWORKS[seed % 4])
        if grown.steps and all(step.entry["type"] != "embedding" for step in grown.steps):
            x = np.random.default_rng(seed).standard_normal([grown.probe.get(n, n) for n in grown.input], np.float32)
            assert_in_place_changes_nothing(grown.network().with_settings(grown.probe), x)


@pytest.mark.parametrize("most", [1, 40, 300, 10**6])
@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_by_tiles_is_the_sum_over_its_taps(monkeypatch, most, groups, stride):
    monkeypatch.setattr(sliding, "_MOST_SCRATCH_VALUES", most)
    random = np.random.default_rng(0)
    x, weight = random.standard_normal((2, 4, 6, 9, 8)), random.standard_normal((8, 4 // groups, 2, 2, 2))
    wanted = np.zeros((2, 8, 5, 7, 7))
    for f, c, i, j, k in np.ndindex(weight.shape):
        channel = f // (8 // groups) * (4 // groups) + c
        wanted[:, f] += weight[f, c, i, j, k] * x[:, channel, i : i + 5, 2 * j : 2 * j + 7, k : k + 7]
    axes = [sliding.Axis(2, stride, dilation, "valid") for dilation in (1, 2, 1)]
    np.testing.assert_allclose(sliding.convolve(x, weight, axes, groups), wanted[..., ::stride, ::stride, ::stride])


def peak(network):
    tracemalloc.start()
    try:
        assert convspec.verify(network).confirmed_at
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ([1, 1, 2**18], {"type": "tanh", "repeat": 50}),
        ([1, 2, 5, 160, 160], {"type": "conv3d", "filters": 2, "kernel": 5}),
        ([1, 1, 1, 5000], {"type": "upsample", "size": [5000, 1]}),
        ([1, 1, 1, 5000], {"type": "adaptive_avg_pool2d", "size": [5000, 1]}),
        ([1, 1, 500, 500], {"type": "max_pool2d", "kernel": 500}),
        ([1, 4, 2, 2], {"type": "local_response_norm", "size": 10**9}),
    ],
)
def test_memory_stays_near_that_of_one_layers_input_and_output(shape, layer):
    convspec.verify(network([1, 1], {"type": "relu"}))  # imports are not counted
    assert peak(network(shape, layer)) < 8 * 2**20


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ([1, 3, 10**6, 10**6], {"type": "relu"}),
        ([1] + [10**18] * 20, {"type": "relu"}),
        ([1, 1, 4], {"type": "upsample", "scale": 10**12}),
        ([1, 1, 4], {"type": "conv1d", "filters": 1, "kernel": 1, "stride": 10**12, "padding": 10**12}),
        ([1, 1, 4], {"type": "max_pool1d", "kernel": 2, "dilation": 10**11, "stride": 10**12, "ceil_mode": True}),
        ([1, 1, 4], {"type": "conv_transpose1d", "filters": 1, "kernel": 1, "stride": 10**12, "padding": 15 * 10**11}),
        ([1, 10**6], {"type": "dense", "units": 10**6}),
        ([1, 1, 2 * 10**6], {"type": "max_pool1d", "kernel": 10**6, "stride": 1}),
        ([1, 1, 4000, 4000], {"type": "conv2d", "filters": 1, "kernel": 2000}),
        ([1, 1, 1, 1], {"type": "conv_transpose2d", "filters": 1, "kernel": 5000}),
    ],
)
def test_too_much_memory_or_work_is_refused(shape, layer):
    huge = network(shape, layer)
    assert convspec.shapes(huge).ok
    assert convspec.verify(huge).diagnostics[0].rule == "limit-exceeded"
