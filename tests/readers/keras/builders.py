"""Keras models as people write them, most of which cannot be built. The tests find lines by their comments."""

import keras
from keras import layers, ops


def unet(size=358):
    x = image = keras.Input((size, size, 1))
    skips = []
    for _ in range(3):
        skips.append(x := layers.Conv2D(2, 3, padding="same")(x))
        x = layers.MaxPool2D(2)(x)  # rounds
    for skip in reversed(skips):
        x = layers.Concatenate()([layers.UpSampling2D()(x), skip])  # joins
    return keras.Model(image, x)


def classifier(size=12):
    model = keras.Sequential([keras.Input((size, size, 1))])
    model.add(layers.Conv2D(2, 5))
    model.add(layers.MaxPooling2D())
    model.add(layers.Conv2D(2, 5))  # runs out
    model.add(layers.MaxPooling2D(3))
    model.add(layers.Flatten())
    model.add(layers.Dense(2))
    return model


class Up(layers.Layer):
    def __init__(self):
        super().__init__()
        self.up, self.conv = layers.UpSampling2D(3), layers.Conv2D(2, 1)

    def call(self, x, skip):
        return self.conv(ops.concatenate([self.up(x), skip], -1)) / x.shape[-1]  # joins inside


def blocks(size=10):
    image = keras.Input((size, size, 1))
    x = layers.MaxPooling2D(3)(layers.Lambda(lambda x: x / 255)(image))
    return keras.Model(image, Up()(x, image))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.down, self.up = layers.MaxPooling2D(3), Up()

    def call(self, x, training):
        return self.up(self.down(x), x)


def reads_sizes(size=10):
    image = keras.Input((size, size, 1))
    x = layers.Add()([image, layers.UpSampling2D(4)(layers.MaxPooling2D(4)(image))])  # adds
    return keras.Model(image, layers.Reshape((x.shape[1] * x.shape[2],))(x))


def residual():
    image = keras.Input((8, 8, 3))
    return keras.Model(image, image + layers.Conv2D(3, 3)(image))


def stacked():
    return keras.Sequential([keras.Input((5, 2)), layers.LSTM(2), layers.LSTM(2)])


def unsized():
    return keras.Sequential([keras.Input((None, None, 1)), layers.Flatten(), layers.Dense(2)])


def misfit():
    image = keras.Input((32, 32, 1))
    return keras.Model(image, classifier(28)(image))


class Fussy(layers.Layer):
    def call(self, x):
        raise ValueError("not today")


def unexplained():
    return keras.Sequential([keras.Input((4,)), Fussy(), layers.Dense(2)])


class Halving(layers.Layer):
    def call(self, x):
        return x[:, : x.shape[1] // 2]


class Weighted(layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[-1:])

    def call(self, x):
        return x * self.gain


def with_layer(name):
    return keras.Sequential([keras.Input((8, 8, 2)), globals()[name](), layers.Conv2D(1, 3)])


def careful():
    x = keras.Input((4, 4, 1))
    try:
        return keras.Model(x, layers.Conv2D(1, 5)(x))
    except ValueError:
        return keras.Model(x, layers.Conv2D(1, 3)(x))
