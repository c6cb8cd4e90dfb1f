"""Files that Keras 2 writes, against Keras 2 itself."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

import convspec
from tests.readers.keras import random_layers
from tests.readers.keras.comparing import assert_same_values, flat, saved

pytestmark = pytest.mark.frameworks

IMAGE = (8, 9, 4)


def sequential():
    return keras.Sequential(
        [
            layers.Conv2D(4, 3, activation="hard_sigmoid", input_shape=IMAGE),
            layers.BatchNormalization(scale=False),
            layers.DepthwiseConv2D(2, activation=layers.LeakyReLU(0.1)),
            layers.SpatialDropout2D(0.1),
            layers.SeparableConv2D(3, 2, strides=2, padding="same"),
            layers.ThresholdedReLU(0.2),
            layers.Conv2DTranspose(2, 4, 2, "same"),
            layers.Conv1D(2, 2),
            layers.TimeDistributed(layers.Conv1D(2, 2)),
            layers.Flatten(),
            layers.Dense(3, "softmax"),
        ]
    )


def nested():
    """Its models' calls count from 1, but for the one that has no input of its own when it is made."""
    x, inner = keras.Input(IMAGE), keras.Input(IMAGE)
    late = keras.Sequential([layers.Conv2D(4, 1), layers.BatchNormalization(), layers.Conv2D(4, 1)])
    early = keras.Sequential([layers.Dense(4, input_shape=IMAGE)])
    pair = keras.Model(inner, [layers.Dense(4)(inner), layers.ReLU(6)(inner)])
    a, b = pair(early(late(x)))
    return keras.Model(x, [layers.Add()([a, early(b)]), pair(late(b))[1], early(a)])


def functions():
    x = keras.Input(IMAGE)
    y = tf.concat([3 - x * np.arange(4, dtype="float32"), tf.nn.leaky_relu(x) / 2], -1)[:, 1:, ::2]
    y = tf.pad(tf.clip_by_value(y, -1, 2), [[0, 0], [1, 0], [0, 1], [0, 0]], "REFLECT")
    a, b = tf.split(y - tf.reduce_mean(y, axis=[1, 2], keepdims=True), [-1, 3], axis=-1)
    b = tf.reshape(tf.image.resize(tf.nn.gelu(b), (4, 5)), (tf.shape(x)[0], tf.shape(x)[1] // 2, -1))
    return keras.Model(x, [tf.transpose(tf.expand_dims(a, 1), [0, 2, 1, 3, 4]), tf.matmul(b, b, transpose_b=True)])


@pytest.mark.parametrize("suffix", ["h5", "keras"])
@pytest.mark.parametrize("make", [sequential, nested, functions])
def test_values_and_parameters_are_kerass(make, suffix, tmp_path):
    model = make()
    assert_same_values(model, saved(model, tmp_path, suffix))


def test_json_has_kerass_shapes_and_parameters():
    words, frames = keras.Input((7,)), keras.Input((5, 6, 6, 1))
    x, *states = layers.Bidirectional(layers.GRU(3, return_state=True))(layers.Embedding(9, 4, mask_zero=True)(words))
    y = layers.TimeDistributed(layers.Flatten())(layers.ConvLSTM2D(2, 3, return_sequences=True)(frames))
    y = layers.LSTM(3, return_sequences=True)(y, initial_state=states)
    model = keras.Model([words, frames], [x, layers.MultiHeadAttention(2, 3)(y, y), layers.Attention()([y, y])])
    report = convspec.check(convspec.loads(model.to_json(), settings={"N": 2}))
    assert (report.status, report.graph.params) == ("ok", model.count_params())
    assert [y.shape for y in report.graph.outputs.values()] == [(2, *y.shape[1:]) for y in flat(model.outputs)]


@pytest.mark.parametrize("family", [random_layers.recurrent, random_layers.multi_head, random_layers.attention])
def test_random_layers_have_kerass_shapes_and_parameters_or_are_refused_alike(family):
    random_layers.assert_random_layers_agree(keras, family, range(90, 97))
