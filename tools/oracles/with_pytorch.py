"""PyTorch's answers."""

import operator
from functools import partial, reduce

import torch
from torch import nn
from torch.nn import functional as F

from tools.oracles import Answer, Entry, only_if, require

_MODULES = {name.lower(): getattr(nn, name) for name in dir(nn)}
_OPTIONS = {
    "leaky_relu": {"slope": "negative_slope"},
    "hard_tanh": {"min": "min_val", "max": "max_val"},
    "elu": {"alpha": "alpha"},
    "gelu": {"approximate": "approximate"},
    "softmax": {"axis": "dim"},
    "log_softmax": {"axis": "dim"},
    "dropout": {"rate": "p"},
    "flatten": {"axis": "start_dim"},
    "channel_shuffle": {"groups": "groups"},
    "pixel_shuffle": {"factor": "upscale_factor"},
    "pixel_unshuffle": {"factor": "downscale_factor"},
    "local_response_norm": {key: key for key in ("size", "alpha", "beta", "k")},
}
_OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
_OPERATORS |= {"maximum": torch.maximum, "minimum": torch.minimum}


@torch.no_grad()
def answer(entry, arrays, channels_last=False):
    only_if(not channels_last)
    layer = _Layer(entry, arrays[0].ndim - 2)
    y = getattr(layer, layer.family, layer.plain)(*map(torch.tensor, arrays))
    if "activation" in entry and layer.family != "activation":
        y = layer.activation(y)
    return Answer([piece.numpy() for piece in (y if isinstance(y, tuple) else [y])], layer.weights, layer.params)


def _module(family):
    name = family.replace("_", "")
    only_if(name in _MODULES)
    return _MODULES[name]


class _Layer(Entry):
    params = 0

    def run(self, module, x, prefix=""):
        for name, tensor in module.state_dict().items():
            if name != "num_batches_tracked":
                tensor.copy_(torch.from_numpy(self.weight(prefix + name, tensor.shape)))
        self.params += sum(parameter.numel() for parameter in module.parameters())
        return module.eval()(x)

    def ranked(self, name):
        require(1 <= self.rank <= 3)
        return getattr(nn, f"{name}{self.rank}d")

    def plain(self, x, *others):
        if self.family in _OPERATORS:
            return reduce(_OPERATORS[self.family], others, x)
        return self.run(_module(self.family)(**self.only(**_OPTIONS.get(self.family, {}))), x)

    def activation(self, x):
        name = self.get("activation")
        features = {"dim": -1 if self.family == "dense" or x.ndim < 2 else 1} if name.endswith("softmax") else {}
        return _module(name)(**features)(x)

    def padded(self, x, pairs, mode="zeros", value=None):
        amounts = [amount for pair in reversed(pairs) for amount in pair]
        return F.pad(x, amounts, "constant" if mode == "zeros" else mode, value)

    def own_padding(self, x, stride=1):
        """The `padding` argument, or else the pairs for an explicit pad."""
        if self.get("padding") == "same":
            return "same", None
        pairs = self.pairs(x.shape[2:], stride=stride)
        if self.get("padding") in ("same_upper", "same_lower", "full", "causal") or any(a != b for a, b in pairs):
            return 0, pairs
        return [before for before, _ in pairs], None

    def conv(self, x, prefix="", **settings):
        padding, pairs = self.own_padding(x)
        if pairs:
            x = self.padded(x, pairs, self.get("padding_mode", "zeros"))
        given = self.given("stride", "dilation", "groups", "bias", "padding_mode", filters="out_channels") | settings
        channels = self.get("in_channels", x.shape[1])
        return self.run(
            self.ranked("Conv")(channels, kernel_size=self.get("kernel"), padding=padding, **given), x, prefix
        )

    def depthwise_conv(self, x):
        filters = x.shape[1] * self.get("multiplier", 1)
        require(self.get("filters", filters) == filters)
        return self.conv(x, groups=x.shape[1], out_channels=filters)

    def separable_conv(self, x):
        y = self.conv(
            x, "depthwise.", groups=x.shape[1], out_channels=x.shape[1] * self.get("multiplier", 1), bias=False
        )
        y = self.run(self.ranked("Conv")(y.shape[1], self.get("filters"), 1, **self.given("bias")), y, "pointwise.")
        if "pointwise.bias" in self.weights:
            self.weights["bias"] = self.weights.pop("pointwise.bias")
        return y

    def conv_transpose(self, x):
        only_if(self.get("padding") not in ("same_upper", "same_lower"))
        padding, pairs = self.own_padding(x)
        given = self.given("stride", "dilation", "groups", "bias", "output_padding", kernel="kernel_size")
        channels = self.get("in_channels", x.shape[1])
        y = self.run(self.ranked("ConvTranspose")(channels, self.get("filters"), padding=padding, **given), x)
        if pairs:
            y = y[..., *(slice(a, max(n - b, 0)) for n, (a, b) in zip(y.shape[2:], pairs, strict=True))]
        return y

    def pool(self, name, x, fill):
        padding, pairs = self.own_padding(x, self.get("kernel"))
        given = self.given("stride", "dilation", "ceil_mode", "count_include_pad", kernel="kernel_size")
        if self.each("dilation") == [1] * self.rank:
            given.pop("dilation", None)
        if pairs:  # after an explicit pad, PyTorch no longer knows what is padding
            only_if(not self.get("ceil_mode") and self.get("count_include_pad", True))
            x = self.padded(x, pairs, value=fill)
        return self.ranked(name)(padding=padding, **given)(x)

    def max_pool(self, x):
        return self.pool("MaxPool", x, -torch.inf)

    def avg_pool(self, x):
        return self.pool("AvgPool", x, 0)

    def adaptive_avg_pool(self, x, name="AdaptiveAvgPool"):
        size = self.each("size")
        return self.ranked(name)(x.shape[2] if size == [None] else size)(x)

    def adaptive_max_pool(self, x):
        return self.adaptive_avg_pool(x, "AdaptiveMaxPool")

    def global_avg_pool(self, x, name="AdaptiveAvgPool"):
        y = self.ranked(name)(1)(x)
        return y if self.get("keepdims") else y.flatten(1)

    def global_max_pool(self, x):
        return self.global_avg_pool(x, "AdaptiveMaxPool")

    def pad(self, x):
        return self.padded(x, self.border(x.shape[2:]), **self.given("mode", "value"))

    def crop(self, x, like=None):
        return x[..., *self.kept(x.shape[2:], None if like is None else like.shape[2:])]

    def upsample(self, x, like=None):
        given = self.given("size", "mode", "half_pixel", scale="scale_factor") | (
            {} if like is None else {"size": like.shape[2:]}
        )
        return F.interpolate(x, **given, align_corners=self.get("align_corners"))

    def concat(self, *tensors):
        return torch.cat(tensors, self.get("axis", min(self.rank + 1, 1)))

    def split(self, x):
        axis = self.get("axis", min(self.rank + 1, 1))
        if chunks := self.get("chunks"):
            require(len(x.chunk(chunks, axis)) == chunks)
            return x.chunk(chunks, axis)
        require(x.shape[axis] % self.get("parts", 1) == 0)
        return x.split(self.get("sizes"), axis) if self.get("sizes") else x.chunk(self.get("parts"), axis)

    def reshape(self, x):
        only_if("shape" in self.options)
        return x.reshape([x.shape[axis] if n is None else n for axis, n in enumerate(self.get("shape"))])

    def permute(self, x):
        only_if("axes" in self.options)
        return x.permute(self.get("axes"))

    def slice(self, x):
        index = [slice(None)] * x.ndim
        index[self.get("axis", min(self.rank + 1, 1))] = slice(*map(self.get, ("start", "stop", "step")))
        return x[tuple(index)]

    def squeeze(self, x):
        return x.squeeze(**self.given(axes="dim"))

    def unsqueeze(self, x):
        only_if(len(self.get("axes")) == 1)
        return x.unsqueeze(*self.get("axes"))

    def dense(self, x):
        return self.run(nn.Linear(self.get("in_features", x.shape[-1]), self.get("units"), **self.given("bias")), x)

    def embedding(self, x):
        return self.run(nn.Embedding(**self.given("num_embeddings", "embedding_dim")), x.long())

    def norm(self, make, x, affine="affine"):
        only_if("scale" not in self.options and ("center" not in self.options or self.family == "layer_norm"))
        return self.run(make(**self.given("eps", affine=affine, center="bias")), x)

    def channels(self, x):
        require(self.get("in_channels", x.shape[1]) == x.shape[1])  # PyTorch checks only where there are weights
        return x.shape[1]

    def batch_norm(self, x):
        only_if(self.rank <= 3)
        return self.norm(partial(getattr(nn, f"BatchNorm{max(self.rank, 1)}d"), self.channels(x)), x)

    def instance_norm(self, x):
        return self.norm(partial(self.ranked("InstanceNorm"), self.channels(x)), x)

    def group_norm(self, x):
        return self.norm(partial(nn.GroupNorm, self.get("groups"), self.channels(x)), x)

    def layer_norm(self, x):
        axes = sorted(range(x.ndim)[axis] for axis in self.get("axes", [-1]))
        require(axes == list(range(axes[0], x.ndim)))
        shape = self.get("normalized_shape", x.shape[axes[0] :])
        return self.norm(partial(nn.LayerNorm, shape), x, "elementwise_affine")

    def prelu(self, x):
        only_if("shared_axes" not in self.options)
        return self.run(nn.PReLU(**self.given("num_parameters")), x)

    def clip(self, x):
        return x.clamp(**self.given("min", "max"))

    def matmul(self, a, b):
        return a @ b
