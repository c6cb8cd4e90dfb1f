"""The frameworks' own spellings of options, and what a refusal advises."""

import json
from random import Random

import numpy as np
import pytest

import convspec
from convspec.layers.dialects import DIALECTS, Refusal
from tests.support.layer_cases import CLASSES, random_case
from tests.support.specs import errors_of, shape_of, spec, words_of

KERAS = "convspec: 1\nframework: keras\ninput: [2, 6, 4, 8]\n"
PYTORCH = "convspec: 1\nframework: pytorch\ninput: [2, 8, 6, 4]\n"


def batch_norm(options):
    return convspec.loads(
        f"{{convspec: 1, framework: keras, input: [1, 5, 5, 8], layers: [{{type: batch_norm, {options}}}]}}"
    )


@pytest.mark.parametrize(
    ("options", "vectors"),
    [("axis: -1", 4), ("axis: 3", 4), ("scale: false", 3), ("center: false", 3), ("affine: false, center: true", 3)],
)
def test_keras_spellings_of_batch_norm(options, vectors):
    assert convspec.shapes(batch_norm(options)).graph.params == 8 * vectors


def test_a_norm_over_another_axis_than_the_channels_is_not_passed():
    assert "the channels are axis 3" in convspec.shapes(batch_norm("axis: 1")).diagnostics[0].message


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("{type: Reshape, target_shape: [-1, 8]}", [2, 24, 8]),
        ('{type: Reshape, target_shape: "(192,)"}', [2, 192]),
        ("{type: ReLU, max_value: 6.0, negative_slope: 0.0}", [2, 6, 4, 8]),
        ("{type: ReLU, max_value: None}", [2, 6, 4, 8]),
        ("{type: ReLU, max_value: None, negative_slope: 0.0, threshold: 0.5}", [2, 6, 4, 8]),
        ("{type: Softmax, axis: [-1]}", [2, 6, 4, 8]),
        ("{type: Activation, activation: hard_tanh}", [2, 6, 4, 8]),
        ("{type: GroupNormalization, groups: -1}", [2, 6, 4, 8]),
        ("{type: MaxPooling2D}", [2, 3, 2, 8]),
        ("{type: SpatialDropout2D, rate: 0.1}", [2, 6, 4, 8]),
    ],
)
def test_layers_copied_from_keras_code(layer, shape):
    assert shape_of(spec(layer, head=KERAS)) == shape


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ("{type: Reshape, target_shape: [5, -1]}", "do not divide by"),
        ("{type: Reshape, target_shape: [-1, -1]}", "`target_shape` must hold positive sizes and at most one -1"),
        ("{type: Reshape, target_shape: [-1], shape: [2, -1]}", "exactly one of `shape` or `target_shape`"),
        ("{type: ReLU, max_value: -1}", "`max_value` must not be negative"),
        ("{type: ReLU, threshold: -1}", "`threshold` must not be negative"),
        ("{type: LeakyReLU, negative_slope: -0.1}", "Keras refuses a negative slope"),
        ("{type: GroupNormalization, groups: 0}", "`groups` must be an integer from 1, or -1"),
        ("{type: SpatialDropout1D, rate: 0.1}", "takes [batch, length, channels]"),
        ("{type: Dropout, rate: 50}", "Keras refuses a dropout rate of 50"),
    ],
)
def test_layers_that_keras_refuses(layer, words):
    assert words in words_of(errors_of(spec(layer, head=KERAS))[0])


def test_a_softmax_over_several_axes_says_how_to_write_it():
    assert "merge them with `reshape`" in words_of(errors_of(spec("{type: Softmax, axis: [1, 2]}", head=KERAS))[0])


def test_a_relu_with_a_threshold_gives_kerass_values():
    layer = "{type: ReLU, max_value: 2, negative_slope: 0.5, threshold: 1}"
    network = convspec.loads(spec(layer, head="convspec: 1\nframework: keras\ninput: [1, 6]\n"))
    (y,) = convspec.run(network, np.float32([[-1, 0, 0.5, 1, 1.5, 3]])).values()
    assert y.tolist() == [[-1, -0.5, -0.25, 0, 1.5, 2]]


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ("{type: MaxPool2d}", "`kernel`"),
        ("{type: ReflectionPad2d, padding: [1, 2]}", "one number or `[left, right, top, bottom]`"),
        ("{type: Hardtanh, min_val: 1}", "the lowest value, 1, must be below the highest, 1"),
        ("{type: Hardtanh, min_val: 6, max_val: 0}", "the lowest value, 6, must be below the highest, 0"),
        ("{type: Upsample, scale_factor: 2, align_corners: False}", "PyTorch refuses `align_corners` with `nearest`"),
    ],
)
def test_layers_that_pytorch_refuses(layer, words):
    assert words in words_of(errors_of(spec(layer, head=PYTORCH))[0])


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("{type: nn.ZeroPad2d, padding: [1, 2]}", [2, 8, 6, 7]),
        ("{type: nn.ReflectionPad2d, padding: [1, 2, 3, 4]}", [2, 8, 13, 7]),
        ("{type: nn.ReflectionPad2d, padding: [[1, 2], [0, 1]]}", [2, 8, 9, 5]),
        ("{type: cat, from: [input, input]}", [4, 8, 6, 4]),
        ("{type: cat, from: [input, input], dim: 1}", [2, 16, 6, 4]),
        ("{type: Concatenate, from: [input, input]}", [2, 16, 6, 4]),
        ("{type: permute, dims: [0, 2, 3, 1]}", [2, 6, 4, 8]),
        ("{type: BatchNorm2d, num_features: 8, track_running_stats: True}", [2, 8, 6, 4]),
        ("{type: MaxPool2d, kernel_size: 2, return_indices: False}", [2, 8, 3, 2]),
        ("{type: ConvTranspose2d, out_channels: 1, kernel_size: 2, padding_mode: zeros}", [2, 1, 7, 5]),
        ("{type: Flatten, start_dim: 1, end_dim: -1}", [2, 192]),
    ],
)
def test_layers_copied_from_pytorch_code(layer, shape):
    assert shape_of(spec(layer, head=PYTORCH)) == shape


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ("{type: MaxPool2d, kernel_size: 2, return_indices: True}", "takes `return_indices` only as `false`"),
        ("{type: Flatten, data_format: channels_last}", "takes `data_format` only as `channels_first`"),
        ("{type: chunk, chunks: 4, dim: 2}", "PyTorch cuts 6 into fewer than 4 chunks"),
    ],
)
def test_a_frameworks_meaning_that_is_not_followed_is_named(layer, words):
    assert words in words_of(errors_of(spec(layer, head=PYTORCH))[0])


def test_every_refusal_belongs_to_a_framework():
    assert set().union(*(dialect.refusals for dialect in DIALECTS.values())) == set(Refusal)


@pytest.mark.parametrize("framework", DIALECTS)
def test_a_frameworks_refusal_says_what_it_accepts_and_is_lifted_without_it(framework):
    random, seen = Random(framework), set()
    for family, cls in CLASSES.items():
        for _ in range(2 * len(cls.declared)):
            case = random_case(random, family, framework)
            try:
                graph, loose = (
                    convspec.loads(json.dumps(each.spec())).graph for each in (case, case._replace(framework=None))
                )
            except convspec.NetworkError:
                continue
            for need in (found.need for found in graph.requirements if found.need.rule == "unsupported-by-framework"):
                assert need.message.startswith(DIALECTS[framework].title) and need.help
                seen.add(need.template)
            assert all(found.need.rule != "unsupported-by-framework" for found in loose.requirements)
    assert len(seen) >= 4
