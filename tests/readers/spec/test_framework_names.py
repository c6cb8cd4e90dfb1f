"""A framework's name for a layer has its meaning and refusals. `test_own_names.py` asks the frameworks themselves."""

import numpy as np
import pytest

import convspec
from tests.support.specs import errors_of, graph_of, shape_of, words_of

NHWC, VIEW = "permute, dims: [0, 2, 3, 1]", "view, shape: [_, -1]"


def spec(framework, shape, *layers, top=""):
    head = f"convspec: 1\nframework: {framework}\n{top}\ninput: {shape}\nlayers:\n"
    return head + "".join(f"  - {{type: {layer}}}\n" for layer in layers)


@pytest.mark.parametrize(
    ("framework", "shape", "layers", "output"),
    [
        ("pytorch", [2, 3, 8], ["transpose, dims: [1, 2]"], [2, 8, 3]),
        ("pytorch", [2, 3, 4, 5], ["transpose, dim0: -1, dim1: 1"], [2, 5, 4, 3]),
        ("onnx", [2, 3, 4], ["transpose, perm: [2, 0, 1]"], [4, 2, 3]),
        ("pytorch", [2, 3, 4, 5], [NHWC, "view, shape: [_, 20, 3]"], [2, 20, 3]),
        ("pytorch", [2, 3, 4, 5], [NHWC, "dense, units: 2", VIEW], [2, 40]),
        ("pytorch", [2, 3, 1, 1], [NHWC, VIEW], [2, 3]),
        ("pytorch", [2, 1, 4], ["expand, shape: [-1, 3, -1]"], [2, 3, 4]),
        ("onnx", [2, 3, 4, 5], ["GlobalAveragePool"], [2, 3, 1, 1]),
        ("onnx", [2, 3, 4, 5], ["GlobalMaxPool"], [2, 3, 1, 1]),
        ("onnx", [2, 3, 4, 5], ["global_max_pool"], [2, 3]),
        ("onnx", [2, 3, 4, 5], ["flatten, axis: 2"], [2, 3, 20]),
        ("keras", [2, 4, 5, 3], ["ZeroPadding2D, to_multiple_of: 4"], [2, 4, 8, 3]),
    ],
)
def test_meanings(framework, shape, layers, output):
    assert shape_of(spec(framework, shape, *layers)) == output


@pytest.mark.parametrize(
    ("framework", "layers", "words"),
    [
        ("pytorch", [NHWC, VIEW], "use `reshape`"),
        ("", [NHWC, "relu", VIEW], "use `reshape`"),
        ("pytorch", ["slice, axis: 3, stop: 3", VIEW], "use `reshape`"),
        ("pytorch", ["bmm, from: [input, input]"], "use `matmul`"),
        ("pytorch", ["broadcast_to, shape: [4, 4]"], "use `expand`"),
        ("pytorch", ["clamp"], "`min` or `max`"),
        ("pytorch", ["permute, dims: [3, 1, 2]"], "put 0 first"),
        ("pytorch", ["transpose, axes: [1, 2]"], "dims: [1, 2]"),
        ("pytorch", ["transpose, dim0: 1"], "`dim1`"),
        ("pytorch", ["concatenate, from: [input, input]"], "`axis: 1` for the channels, or `axis: 0`"),
        ("pytorch", ["PixelShuffle, downscale_factor: 2"], "use `pixel_unshuffle`"),
        ("keras", ["Permute, dims: [0, 2, 1, 3]"], "leave the batch out"),
        ("onnx", ["Flatten, axis: 2"], "merges the axes before"),
    ],
)
def test_refusals(framework, layers, words):
    (error,) = errors_of(spec(framework, [2, 4, 4, 4], *layers))
    assert words in words_of(error)


def test_a_view_is_proved_or_refuted_for_free_sizes():
    def errors(*layers):
        return errors_of(spec("pytorch", "[N, 3, H, W]", *layers, top="sizes: {H: {min: 1}, W: {min: 1}}"))

    assert not errors(NHWC, "view, shape: [_, H * W, 3]")
    assert not errors("global_avg_pool, keepdims: true", NHWC, VIEW)
    assert [error.rule for error in errors(NHWC, VIEW)] == ["unsupported-by-framework"]


def test_kerass_batch_norm_takes_the_last_axis_whatever_the_layout():
    (error,) = errors_of(spec("keras", [2, 3, 4, 5], "BatchNormalization", top="layout: channels_first"))
    assert "`axis` is -1" in error.message


def test_a_bias_needs_an_affine_norm():
    assert graph_of(spec("pytorch", [2, 5], "LayerNorm, elementwise_affine: false, bias: true")).params == 0


@pytest.mark.parametrize("framework", ["pytorch", ""])
@pytest.mark.parametrize(
    ("shape", "layer", "axis"),
    [
        ((2, 3, 5), "conv1d, filters: 4, kernel: 1", 1),
        ((2, 3, 5), "activation", 1),
        ((2, 3), "activation", 1),
        ((2, 3, 5), "dense, units: 4", 2),
        ((2, 3, 5, 6), "dense, units: 4", 3),
    ],
)
def test_softmax_as_an_activation_runs_over_the_features(framework, shape, layer, axis):
    network = convspec.loads(spec(framework, list(shape), f"{layer}, activation: softmax"))
    (y,) = convspec.run(network, np.random.default_rng(0).random(shape, np.float32)).values()
    np.testing.assert_allclose(y.sum(axis), 1, rtol=1e-5)


@pytest.mark.parametrize(("framework", "axis"), [("pytorch", 0), ("", 1), ("onnx", 2)])
def test_only_pytorch_itself_takes_a_softmax_over_the_batch(framework, axis):
    (y,) = convspec.run(convspec.loads(spec(framework, [2, 3, 4], "softmax")), np.ones((2, 3, 4), np.float32)).values()
    np.testing.assert_allclose(y, 1 / y.shape[axis], rtol=1e-5)


def test_a_transpose_keeps_its_meaning_when_the_spec_is_rewritten():
    network = convspec.loads(spec("pytorch", [2, 3, 8], "transpose, dims: [1, 2]"))
    assert shape_of(convspec.convert(network, "spec")) == [2, 8, 3]


@pytest.mark.parametrize("batch", [2, "N"])
@pytest.mark.parametrize(
    ("layer", "can_view"),  # as in PyTorch 2.14
    [
        *((layer, False) for layer in ("relu", "conv2d, filters: 3, kernel: 1", "max_pool2d, kernel: 2")),
        *((layer, True) for layer in ("softmax, axis: 1", "dense, units: 2")),
    ],
)
def test_some_layers_keep_an_order_in_memory_that_view_refuses(layer, can_view, batch):
    text = spec("pytorch", f"[{batch}, 4, 5, 3]", "permute, dims: [0, 3, 1, 2]", layer, VIEW)
    assert convspec.check(convspec.loads(text)).ok == can_view
