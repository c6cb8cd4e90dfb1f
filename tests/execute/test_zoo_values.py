"""The zoo's specs compute what the models that they describe do."""

import numpy as np
import pytest

import convspec
from convspec.execute.weights import weight_shapes
from tests.support import ROOT

pytestmark = pytest.mark.frameworks

EXAMPLES = ROOT / "examples"


def assert_same_logits(network, x, weights, wanted):
    (found,) = convspec.run(network, x, weights).values()
    assert wanted.std() > 0
    np.testing.assert_allclose(found, wanted, atol=1e-3 * wanted.std())


@pytest.mark.parametrize("name", ["alexnet", "vgg16", "resnet18", "resnet50", "mobilenet_v2", "densenet121"])
def test_torchvision(name):
    import torch
    import torchvision

    torch.manual_seed(0)
    model, x = torchvision.models.get_model(name), torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
            norm.momentum = 1  # real statistics, or the signal would fade away
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.uniform_(-0.5, 0.5)
        model(x)
        wanted = model.eval()(x).numpy()
    network, weights = convspec.load(EXAMPLES / f"{name}.yaml"), model.state_dict()
    if not name.startswith("resnet"):  # those have torchvision's own names
        tensors = [tensor for tensor in weights.values() if tensor.ndim]
        weights = dict(zip(weight_shapes(network.graph), tensors, strict=True))
    assert_same_logits(network, x.numpy(), weights, wanted)


def test_keras_mobilenet():
    import keras

    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNet(weights=None)
    x = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    model(x, training=True)
    network = convspec.load(EXAMPLES / "keras_mobilenet.yaml")
    weights = dict(zip(weight_shapes(network.graph), model.get_weights(), strict=True))
    assert_same_logits(network, x, weights, np.asarray(model(x)))


@pytest.mark.parametrize("name", ["alexnet", "vgg16", "unet_2015"])
def test_the_largest_networks_verify(name):
    report = convspec.verify(convspec.load(EXAMPLES / f"{name}.yaml"))
    assert report.ok and report.confirmed_at
