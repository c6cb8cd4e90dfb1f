"""What `solve padding` says to write in each framework runs there, and gives the padding that it stands for."""

import random

import keras
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import convspec
from convspec.render.spellings import spellings
from tools.oracles.with_onnx import op

pytestmark = pytest.mark.frameworks


class Case:
    """A solution on two axes, with an input and a kernel to try it on. Arrays have their channels first."""

    def __init__(self, layer, solution):
        self.layer, axes = layer, solution.axes
        self.kernel, self.stride, self.dilation = zip(*((a.kernel, a.stride, a.dilation) for a in axes), strict=True)
        self.pairs, self.extras = [a.padding for a in axes], [a.output_padding or 0 for a in axes]
        self.x = torch.rand(1, 1, *(a.input for a in axes))
        self.weight = torch.rand(1, 1, *self.kernel)

    def wanted(self):
        """The padding done by hand, around a layer that has none."""
        (top, bottom), (left, right) = self.pairs
        if self.layer != "transposed":
            fill = -np.inf if self.layer == "pool" else 0
            return self.torch_layer(F.pad(self.x, (left, right, top, bottom), value=fill))
        return F.pad(self.torch_layer(self.x), (-left, self.extras[1] - right, -top, self.extras[0] - bottom))

    def torch_layer(self, x, **options):
        options |= {"stride": self.stride, "dilation": self.dilation}
        if self.layer == "pool":
            return F.max_pool2d(x, self.kernel, **options)
        return (F.conv2d if self.layer == "conv" else F.conv_transpose2d)(x, self.weight, **options)

    def in_pytorch(self, text):
        before, options, after = steps(text)
        y = self.torch_layer(eval(before, {"F": F, "x": self.x}) if before else self.x, **options)
        return eval(after, {"y": y}) if after else y

    def in_keras(self, text):
        before, options, after = steps(text)
        x = self.x.permute(0, 2, 3, 1).numpy()
        if before:
            x = eval(before, {"ops": keras.ops, "x": x}) if "ops." in before else eval(f"keras.layers.{before}")(x)
        if self.layer == "pool":
            assert self.dilation == (1, 1), "Keras has no such argument"
            layer = keras.layers.MaxPooling2D(self.kernel, self.stride, **options)
        else:
            kind = keras.layers.Conv2D if self.layer == "conv" else keras.layers.Conv2DTranspose
            layer = kind(1, self.kernel, self.stride, dilation_rate=self.dilation, use_bias=False, **options)
            layer.build(x.shape)
            layer.set_weights([self.weight.permute(2, 3, 0, 1).numpy()])
        y = eval(f"keras.layers.{after}")(layer(x)) if after else layer(x)
        return keras.ops.convert_to_numpy(y).transpose(0, 3, 1, 2)

    def in_onnx(self, text):
        options = eval(f"dict({text})") | {"strides": self.stride, "dilations": self.dilation}
        if self.layer == "pool":
            return op("MaxPool", self.x.numpy(), kernel_shape=self.kernel, **options)
        return op("Conv" if self.layer == "conv" else "ConvTranspose", self.x.numpy(), self.weight.numpy(), **options)


def steps(text):
    """The code before the layer, the layer's options, and the code after it."""
    first, _, second = text.partition(", then ")
    if first.startswith("padding="):
        return "", eval(f"dict({first})"), second
    return first, eval(f"dict({second})"), ""


def cases(layer):
    rng = random.Random(layer)
    for _ in range(100):
        size, kernel, stride = ([rng.randint(*ends) for _ in "hw"] for ends in ((6, 9), (1, 4), (1, 3)))
        given = {"input": size, "kernel": kernel, "stride": stride, "dilation": rng.choice([1, 1, 2])}
        same = [n * s if layer == "transposed" else -(-n // s) for n, s in zip(size, stride, strict=True)]
        answer = convspec.solve_padding(layer=layer, output=[n + rng.choice([0, 0, -1, 1]) for n in same], **given)
        yield from ((Case(layer, each), dict(spellings(answer.question, each))) for each in answer.solutions)


@pytest.mark.parametrize("framework", ["PyTorch", "Keras", "ONNX"])
@pytest.mark.parametrize("layer", ["conv", "pool", "transposed"])
def test_a_spelling_gives_its_padding(layer, framework):
    offered = [(case, texts[framework]) for case, texts in cases(layer) if not texts[framework].startswith("none:")]
    assert len(offered) > 30
    for case, text in offered:
        found, wanted = np.asarray(getattr(case, f"in_{framework.lower()}")(text)), case.wanted().numpy()
        assert found.shape == wanted.shape, text
        # A window of padding alone is the lowest float in one framework, and minus infinity in another.
        np.testing.assert_allclose(found.clip(-1), wanted.clip(-1), atol=1e-5, err_msg=text)
