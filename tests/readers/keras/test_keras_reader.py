"""Saved Keras models against Keras itself: shapes, parameter counts and values."""

import inspect
import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
from keras import layers, ops
from tensorflow.errors import InvalidArgumentError

import convspec
from convspec.diagnostics import NetworkError
from convspec.readers.keras.keys import is_slip, keys_of
from tests.readers.keras.comparing import assert_same_layers, assert_same_values, saved
from tests.readers.keras.random_layers import FAMILIES, assert_random_layers_agree

pytestmark = pytest.mark.frameworks

FIRST = {"data_format": "channels_first"}


def chain(*steps):
    def build(x):
        for step in steps:
            x = step()(x)
        return x

    return build


def shared(x):
    conv, norm = layers.Conv2D(4, 3, padding="same", name="conv"), layers.BatchNormalization()
    return conv(layers.Conv2D(4, 1, name="conv_2")(norm(conv(x)))) + norm(x)


def nested(x):
    inner = keras.Sequential([layers.Conv2D(4, 3, padding="same"), layers.BatchNormalization(scale=False)])
    a, b = keras.Input((None, None, 4), name="b"), keras.Input((None, None, 4), name="a")
    pair = keras.Model({"b": a, "a": b}, [inner(a) - b, layers.Conv2D(2, 1)(b)])
    first, second = pair({"a": inner(x), "b": x})
    return [layers.Concatenate()([first, second]), pair({"a": first, "b": x})[1]]


def merges(x):
    y, gate = layers.Conv2D(4, 1)(x), layers.GlobalAveragePooling2D()(x)
    kinds = (layers.Add, layers.Subtract, layers.Multiply, layers.Average, layers.Maximum, layers.Minimum)
    return layers.Concatenate(axis=1)([*(kind()([x, y]) for kind in kinds), layers.Multiply()([x, gate])])


def operators(x):
    y = (2 - x) * np.arange(4, dtype="float32") / (1 + ops.square(x)) - ops.mean(x, axis=(0, 1)) + -(ops.abs(x) ** 1.5)
    return ops.maximum(ops.clip(y, -3, 2), ops.max(x, axis=-1, keepdims=True)) + 1 / ops.sqrt(ops.exp(x))


def rearranging(x):
    a, b, c = ops.split(x, [1, 3], axis=-1)
    y = ops.stack([a, c, b[..., :1]], axis=1)[:, -1, None, 1:, ::-2]
    y = ops.pad(ops.moveaxis(ops.squeeze(y, 1), 1, -1), [(0, 0), (1, 0), (0, 2), (1, 1)], constant_values=2.0)
    y = ops.swapaxes(ops.expand_dims(y, 1), 1, 2)[:, :, 0]
    return ops.matmul(y, ops.transpose(y, (0, 1, 3, 2)))


def activations(x):
    names = ["relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "swish", "mish", "sigmoid", "tanh", "softmax"]
    names += ["hard_sigmoid", "hard_swish", "softplus", "softsign", "log_softmax", "exponential", "hard_tanh"]
    names += ["log_sigmoid", "linear", ops.gelu, ops.relu6, layers.LeakyReLU(0.1)]
    kinds = [layers.ReLU(), layers.ReLU(6), layers.ReLU(0.5, 0.1), layers.LeakyReLU(), layers.ELU(0.5)]
    kinds += [layers.ReLU(threshold=0.2), layers.ReLU(0.5, 0.1, 0.2), ops.hard_tanh]
    kinds += [layers.PReLU(), layers.PReLU(shared_axes=[1, 2]), layers.Softmax(1), layers.Softmax((2, 3))]
    kinds += [
        ops.gelu,
        ops.leaky_relu,
        ops.hard_swish,
        ops.softmax,
        keras.activations.relu,
        layers.Activation("glu"),
        ops.glu,
    ]
    kinds += [kind for name in names for kind in (layers.Activation(name), layers.Dense(4, activation=name))]
    return [kind(x) for kind in kinds]


IMAGE = (9, 10, 4)
CASES = {
    "convolutions": (
        IMAGE,
        chain(
            lambda: layers.Conv2D(6, (4, 3), strides=2, padding="same", groups=2, activation="relu"),
            lambda: layers.DepthwiseConv2D(2, depth_multiplier=2, padding="same", dilation_rate=2),
            lambda: layers.SeparableConv2D(5, 2, depth_multiplier=2, use_bias=False),
            lambda: layers.Conv2DTranspose(3, 3, strides=2, padding="same"),
            lambda: layers.Conv2DTranspose(3, 2, strides=3, output_padding=1),
        ),
    ),
    "pooling and borders": (
        IMAGE,
        chain(
            lambda: layers.ZeroPadding2D(((0, 1), (2, 0))),
            lambda: layers.AveragePooling2D(3, 2, "same"),
            lambda: layers.UpSampling2D((2, 3), interpolation="bilinear"),
            lambda: layers.Cropping2D((1, 2)),
            lambda: layers.MaxPooling2D(),
            lambda: layers.Resizing(7, 9, "nearest"),
            lambda: layers.CenterCrop(4, 6),
            lambda: layers.AdaptiveAveragePooling2D(3),
            lambda: layers.GlobalMaxPooling2D(keepdims=True),
        ),
    ),
    "sequences": (
        (11, 3),
        chain(
            lambda: layers.Conv1D(4, 3, padding="causal", dilation_rate=2),
            lambda: layers.ZeroPadding1D((1, 2)),
            lambda: layers.Cropping1D((2, 0)),
            lambda: layers.UpSampling1D(2),
            lambda: layers.Conv1DTranspose(2, 3, strides=2),
            lambda: layers.Permute((2, 1)),
            lambda: layers.Reshape((-1, 2)),
            layers.GlobalAveragePooling1D,
            lambda: layers.RepeatVector(3),
        ),
    ),
    "volumes": (
        (4, 5, 6, 2),
        chain(lambda: layers.Conv3D(3, 2), layers.UpSampling3D, lambda: layers.MaxPooling3D(3), layers.Flatten),
    ),
    "norms": (
        IMAGE,
        chain(
            lambda: layers.Rescaling([1, 2, 3, 4], -1),
            layers.Normalization,
            lambda: layers.Normalization(axis=None),
            lambda: layers.Normalization(axis=1, mean=list(range(9)), variance=[2] * 9, invert=True),
            lambda: layers.BatchNormalization(center=False),
            lambda: layers.BatchNormalization(axis=1, renorm=True),
            lambda: layers.GroupNormalization(-1),
            lambda: layers.LayerNormalization(axis=(1, 3), scale=False),
            layers.RandomFlip,
            lambda: layers.SpatialDropout2D(0.3),
        ),
    ),
    "channels first": (
        (4, 9, 10),
        chain(
            lambda: layers.ZeroPadding2D(1, **FIRST),
            lambda: layers.Conv2D(5, 3, strides=2, activation="softmax", **FIRST),
            lambda: layers.BatchNormalization(axis=1),
            lambda: layers.UpSampling2D(**FIRST),
            lambda: layers.MaxPooling2D(**FIRST),
            lambda: lambda x: ops.concatenate([layers.Flatten(**FIRST)(x), layers.Flatten()(x)], 1),
            lambda: layers.Dense(3),
        ),
    ),
    "both formats": (
        IMAGE,
        chain(
            lambda: layers.Conv2D(6, 3),
            lambda: layers.Conv2D(3, 2, activation="softmax", **FIRST),
            lambda: lambda x: [layers.Flatten(**FIRST)(x), layers.GlobalAveragePooling2D(**FIRST)(x)],
        ),
    ),
    "image operations": (
        (8, 6, 4),
        lambda x: ops.image.resize(ops.space_to_depth(ops.max_pool(ops.depth_to_space(x, 2), 2), 2), (5, 7)),
    ),
    "frames": (
        (3, 6, 7, 2),
        chain(
            lambda: layers.TimeDistributed(keras.Sequential([layers.Conv2D(3, 2), layers.BatchNormalization()])),
            lambda: layers.TimeDistributed(layers.MaxPooling2D()),
            lambda: layers.TimeDistributed(layers.Flatten()),
            lambda: layers.TimeDistributed(layers.Dense(2, "tanh")),
        ),
    ),
    **{build.__name__: (IMAGE, build) for build in (shared, nested, merges, operators, rearranging, activations)},
}


def functional(shape, build):
    x = keras.Input(shape)
    return keras.Model(x, build(x))


@pytest.mark.parametrize("name", CASES)
def test_values_and_parameters_are_kerass(name, tmp_path):
    model = functional(*CASES[name])
    assert_same_values(model, saved(model, tmp_path))


@pytest.mark.parametrize("name", ["convolutions", "norms", "frames", "shared"])
def test_an_h5_file_reads_the_same(name, tmp_path):
    model = functional(*CASES[name])
    assert_same_values(model, saved(model, tmp_path, "h5"))


@pytest.mark.parametrize("family", FAMILIES)
def test_random_layers_have_kerass_shapes_and_parameters_or_are_refused_alike(family):
    assert_random_layers_agree(keras, family, range(12))


def test_einsum_dots_that_stand_for_no_axis():
    def both(output_shape):
        x = keras.Input(batch_shape=(2, 3))
        model = keras.Model(x, layers.EinsumDense("...ab,bc->...ac", output_shape)(x))
        return model, convspec.check(convspec.loads(model.to_json()))

    assert_same_layers(both((5,))[0])
    model, report = both((2, 5))  # Keras puts the batch first all the same, so `c` is 2 and the 5 is lost
    assert (model(np.zeros((2, 3))).shape, report.status) == ((2, 2), "partial")


def test_masks_are_followed():
    words, other = keras.Input((None,), dtype="int32"), keras.Input((None, 4))
    x = layers.Embedding(9, 4, mask_zero=True)(words)
    x = layers.Concatenate()([x, layers.Dense(2)(x)]) + layers.Dense(6)(layers.GRU(3)(layers.Masking()(other)))[:, None]
    x = layers.Add()([y := layers.Embedding(9, 6, mask_zero=True)(words), layers.MultiHeadAttention(2, 3)(y, x)])
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(layers.Concatenate()([x, y]))
    model = keras.Model([words, other], layers.GlobalAveragePooling1D()(x))
    report = convspec.check(convspec.loads(model.to_json(), settings={"N": 2}))
    assert (report.status, report.graph.params) == ("ok", model.count_params())
    assert [tensor.shape for tensor in report.graph.outputs.values()] == [(2, 6)]


@pytest.mark.parametrize("name", ["ResNet50", "InceptionV3", "MobileNetV3Small"])
def test_applications_have_kerass_shapes_and_parameters(name):
    assert_same_layers(getattr(keras.applications, name)(weights=None))


def test_get_config_reads_as_to_json_does():
    for model in (keras.Sequential([keras.Input(IMAGE), layers.Conv2D(3, 2)]), functional(IMAGE, shared)):
        graph = convspec.loads(json.dumps(model.get_config()), settings={"N": 1}).graph
        assert [tensor.shape[1:] for tensor in graph.outputs.values()] == [model.output_shape[1:]]
        assert graph.params == model.count_params()


def test_sizes_are_those_that_the_weights_fit():
    steps = chain(lambda: layers.Conv2D(2, 3, strides=2), layers.MaxPooling2D, layers.Flatten, lambda: layers.Dense(2))
    model = functional((28, 28, 1), steps)
    values = convspec.sizes(convspec.loads(model.to_json()).freed().with_settings({"W": 28})).sizes.values["H"]

    def runs(height):
        x = np.zeros((1, height, 28, 1), "float32")
        try:
            for layer in model.layers[1:]:
                x = layer(x)
        except ValueError:
            return False
        return True

    assert [n for n in range(8, 40) if n in values] == [n for n in range(8, 40) if runs(n)] != []


def test_code_in_a_model_is_named_and_never_run(tmp_path):
    class Conv2D(layers.Layer):
        def call(self, x):
            return x[:, ::2]

    steps = chain(Conv2D, lambda: layers.Lambda(lambda x: x * 2, name="double"), lambda: layers.Conv2D(2, 3))
    model = functional(IMAGE, steps)
    network = convspec.load(saved(model, tmp_path), settings={"N": 1})
    report = convspec.verify(network)
    assert report.status == "partial"
    assert [found.layer for found in report.diagnostics] == sorted([model.layers[1].name, "double"])
    assert [tensor.shape[1:] for tensor in network.graph.outputs.values()] == [model.output_shape[1:]]


@pytest.mark.parametrize("fault", ["missing", "link", "oversized", "garbage"])
def test_bad_weights_are_refused_and_never_replaced_by_random_ones(fault, tmp_path):
    good = zipfile.ZipFile(saved(functional((3,), layers.Dense(2)), tmp_path))
    weights = tmp_path / "model.weights.h5"
    for copy in (weights, tmp_path / "other.h5"):
        copy.write_bytes(good.read(weights.name))
    with h5py.File(weights, "a") as file:
        del file[name := "layers/dense/vars/0"]
        if fault == "link":
            file[name] = h5py.ExternalLink(tmp_path / "other.h5", name)
        elif fault == "oversized":
            file.create_dataset(name, (10**6, 10**6), "float32", chunks=(10, 10))
    with zipfile.ZipFile(tmp_path / "bad.keras", "w") as bad:
        bad.writestr("config.json", good.read("config.json"))
        bad.writestr(weights.name, b"garbage" if fault == "garbage" else weights.read_bytes())
    network = convspec.load(tmp_path / "bad.keras")
    assert convspec.check(network).ok
    with pytest.raises(NetworkError, match=name):
        convspec.run(network, np.zeros((1, 3)))


@pytest.mark.parametrize("kind", [kind for kind in dir(layers) if keys_of(kind)])
def test_every_key_that_keras_takes_is_known_and_would_be_no_slip_if_it_were_new(kind):
    taken = inspect.signature(getattr(layers, kind)).parameters.keys() - {"kwargs"}
    assert taken <= keys_of(kind)
    assert not [(key, other) for key in taken for other in keys_of(kind) - {key} if is_slip(key, other)]


EDGES = {
    "one amount": lambda x: ops.pad(x, 1),
    "one pair": lambda x: ops.pad(x, (1, 2)),
    "a whole mirror image": lambda x: ops.pad(x, [(0, 0), (4, 0), (0, 0)], "symmetric"),
    "more than a mirror image": lambda x: ops.pad(x, [(0, 0), (0, 5), (0, 0)], "symmetric"),
    "flipped twice": lambda x: ops.flip(x, (1, 1)),
    "reduced twice": lambda x: ops.prod(x, (1, -2)),
    "rolled twice": lambda x: ops.roll(x, (1, 2), (1, 1)),
    "tiled to more axes": lambda x: ops.tile(x, [3, 1, 2, 1]),
    "repeated": lambda x: ops.repeat(ops.cast(x, "int32"), 2, axis=-2),
    "chosen from a larger constant": lambda x: ops.where(x > np.ones((5, 1, 1, 3), "float32"), 1.0, x),
    "a scalar and a list of one": lambda x: ops.sum(x) + np.ones(1, "float32"),
}


@pytest.mark.parametrize("name", EDGES)
def test_an_operation_that_keras_builds_is_sound_only_if_it_runs(name):
    model = keras.Model(x := keras.Input(batch_shape=(2, 4, 3)), EDGES[name](x))
    report = convspec.shapes(convspec.loads(model.to_json()))
    try:
        real = "ok", [tuple(model(np.ones(x.shape, "float32")).shape)]
    except InvalidArgumentError:
        real = "error", [None]
    assert (report.status, [y.shape for y in report.graph.outputs.values()]) == real


@pytest.mark.parametrize(
    "empty", [lambda x: x[..., 3:], lambda x: ops.split(x, [3], -1)[1], lambda x: ops.repeat(x, 0, -1)]
)
def test_an_empty_tensor_that_keras_runs_is_no_error(empty):
    model = keras.Model(x := keras.Input((4, 3)), ops.concatenate([x, empty(x)], -1))
    assert model(np.zeros((1, 4, 3))).shape == (1, 4, 3)
    assert convspec.check(convspec.loads(model.to_json())).status == "partial"
