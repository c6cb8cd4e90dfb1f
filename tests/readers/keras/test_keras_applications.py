"""Keras's own image models: every layer's shape, the parameter count, and the values from a `.keras` file."""

import keras
import numpy as np
import pytest

import convspec
from tests.readers.keras.comparing import assert_same_layers

pytestmark = pytest.mark.models

NAMES = (
    *("VGG16", "ResNet50", "ResNet50V2", "InceptionV3", "InceptionResNetV2", "Xception", "DenseNet121"),
    *("MobileNet", "MobileNetV2", "MobileNetV3Large", "EfficientNetB0", "EfficientNetV2B0", "NASNetMobile"),
    "ConvNeXtTiny",
)


@pytest.mark.parametrize("name", NAMES)
def test_application(name, tmp_path):
    model = getattr(keras.applications, name)(weights=None, input_shape=(99, 96, 3), classifier_activation=None)
    assert_same_layers(model)
    model.save(tmp_path / "model.keras")
    x = np.random.default_rng(0).uniform(0, 255, (1, 99, 96, 3)).astype("float32")
    (y,), expected = convspec.run(convspec.load(tmp_path / "model.keras"), x).values(), np.asarray(model(x))
    np.testing.assert_allclose(y, expected, atol=1e-3 * abs(expected).max())
