"""Keras's answers. Each layer is built for known sizes, and then called."""

import keras
import numpy as np
from keras import layers, ops

from tools.oracles import Answer, Entry, only_if, require

_NAMES = {
    **dict.fromkeys(("kernel", "gamma", "alpha", "embeddings"), "weight"),
    "bias": "bias",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
    "depthwise_kernel": "depthwise.weight",
    "pointwise_kernel": "pointwise.weight",
}
_PLAIN = {
    **{name: (name.title(), {}) for name in ("add", "subtract", "multiply", "maximum", "minimum", "identity")},
    "relu": ("ReLU", {key: key for key in ("max_value", "negative_slope", "threshold")}),
    "leaky_relu": ("LeakyReLU", {"slope": "negative_slope"}),
    "elu": ("ELU", {"alpha": "alpha"}),
    "softmax": ("Softmax", {"axis": "axis"}),
    "embedding": ("Embedding", {"num_embeddings": "input_dim", "embedding_dim": "output_dim"}),
}
_WINDOW = {"stride": "strides", "dilation": "dilation_rate"}


def answer(entry, arrays, channels_last=True):
    layer = _Layer(entry, arrays[0].ndim - 2)
    layer.last = channels_last
    y = getattr(layer, layer.family, layer.plain)(*arrays)
    return Answer([np.asarray(piece) for piece in (y if isinstance(y, list) else [y])], layer.weights, layer.params)


class _Layer(Entry):
    params = 0

    @property
    def layout(self):
        return {"data_format": "channels_last" if self.last else "channels_first"}

    @property
    def channel_axis(self):
        return -1 if self.last or self.rank < 0 else 1

    def space(self, x):
        return x.shape[1:-1] if self.last else x.shape[2:]

    def everywhere(self, spatial, other):
        return [other, *spatial, other] if self.last else [other, other, *spatial]

    def run(self, layer, *arrays):
        inputs = [keras.Input(batch_shape=x.shape) for x in arrays]
        layer(inputs if len(inputs) > 1 else inputs[0])
        for variable in getattr(layer, "weights", ()):
            if variable.name in _NAMES:
                variable.assign(self.weight(_NAMES[variable.name], variable.shape))
        self.params += layer.count_params() if isinstance(layer, keras.Layer) else 0
        tensors = [ops.convert_to_tensor(x) for x in arrays]
        return layer(tensors if len(tensors) > 1 else tensors[0])

    def ranked(self, name):
        only_if(hasattr(layers, name.format(self.rank)))
        return getattr(layers, name.format(self.rank))

    def plain(self, *arrays):
        if self.family in _PLAIN:
            name, options = _PLAIN[self.family]
            return self.run(getattr(layers, name)(**self.only(**options)), *arrays)
        only_if(hasattr(keras.activations, self.family))
        return getattr(keras.activations, self.family)(ops.convert_to_tensor(arrays[0]), **self.only(axis="axis"))

    def gelu(self, x):
        tanh = {"approximate": True} if self.get("approximate") == "tanh" else {}
        return keras.activations.gelu(ops.convert_to_tensor(x), **tanh)

    def named_activation(self):
        name = {"identity": "linear"}.get(self.get("activation"), self.get("activation"))
        only_if(name is None or hasattr(keras.activations, name))
        return {"activation": name}

    def activation(self, x):
        return self.run(layers.Activation(**self.named_activation()), x)

    def dropout(self, x):
        return self.run(layers.Dropout(self.get("rate", 0.5)), x)

    def padded(self, x, pairs, mode="zeros", value=None):
        only_if(mode in ("zeros", "reflect"))
        return np.asarray(ops.pad(x, self.everywhere(pairs, [0, 0]), "constant" if mode == "zeros" else mode, value))

    def filtering(self, name, x, **settings):
        require(self.get("in_channels", x.shape[self.channel_axis]) == x.shape[self.channel_axis])
        given = self.given(**_WINDOW, kernel="kernel_size", bias="use_bias", multiplier="depth_multiplier")
        return self.run(self.ranked(name)(**given, **self.named_activation(), **self.layout, **settings), x)

    def forward(self, name, x, **settings):
        padding, mode = self.get("padding", "valid"), self.get("padding_mode", "zeros")
        own = ("valid", "same", "causal") if name == "Conv{}D" and self.rank == 1 and self.last else ("valid", "same")
        if padding not in own or mode != "zeros":
            x, padding = self.padded(x, self.pairs(self.space(x)), mode), "valid"
        return self.filtering(name, x, padding=padding, **settings)

    def conv(self, x):
        return self.forward("Conv{}D", x, **self.given("filters", "groups"))

    def depthwise_conv(self, x):
        filters = x.shape[self.channel_axis] * self.get("multiplier", 1)
        require(self.get("filters", filters) == filters)
        return self.forward("DepthwiseConv{}D", x)

    def separable_conv(self, x):
        return self.forward("SeparableConv{}D", x, **self.given("filters"))

    def conv_transpose(self, x):
        only_if(self.get("padding", "valid") in ("valid", "same"))
        groups = {} if self.get("groups", 1) == 1 else self.given("groups")
        return self.filtering("Conv{}DTranspose", x, **self.given("filters", "padding", "output_padding"), **groups)

    def max_pool(self, x, name="MaxPooling{}D"):
        only_if(self.get("padding", "valid") in ("valid", "same") and not self.get("count_include_pad"))
        lacking = self.given("ceil_mode") if self.get("ceil_mode") else {}
        lacking |= self.given("dilation") if set(self.each("dilation")) != {1} else {}
        given = self.given("padding", kernel="pool_size", stride="strides")
        return self.run(self.ranked(name)(**given, **lacking, **self.layout), x)

    def avg_pool(self, x):
        return self.max_pool(x, "AveragePooling{}D")

    def adaptive_avg_pool(self, x, name="AdaptiveAveragePooling{}D"):
        size = [wanted or n for wanted, n in zip(self.each("size"), self.space(x), strict=True)]
        return self.run(self.ranked(name)(size[0] if self.rank == 1 else tuple(size), **self.layout), x)

    def adaptive_max_pool(self, x):
        return self.adaptive_avg_pool(x, "AdaptiveMaxPooling{}D")

    def global_avg_pool(self, x, name="GlobalAveragePooling{}D"):
        return self.run(self.ranked(name)(**self.given("keepdims"), **self.layout), x)

    def global_max_pool(self, x):
        return self.global_avg_pool(x, "GlobalMaxPooling{}D")

    def pad(self, x):
        return self.padded(x, self.border(self.space(x)), **self.given("mode", "value"))

    def crop(self, x, like=None):
        if like is not None:
            return x[*self.everywhere(self.kept(self.space(x), self.space(like)), slice(None))]
        pairs = tuple(map(tuple, self.pairs(self.space(x), "cropping")))
        only_if(self.last or self.rank > 1)
        layer = layers.Cropping1D(*pairs) if self.rank == 1 else self.ranked("Cropping{}D")(pairs, **self.layout)
        return self.run(layer, x)

    def upsample(self, x, like=None):
        linear = self.get("mode", "nearest") != "nearest"
        mode = {"interpolation": "bilinear"} if linear else {}
        mode |= self.given("align_corners") if self.get("align_corners") else {}
        mode |= self.given("half_pixel")
        if "scale" not in self.options:
            size = self.each("size") if like is None else self.space(like)
            require(len(size) == self.rank)
            only_if(self.rank == 2)
            return self.run(layers.Resizing(*size, **{"interpolation": "nearest"} | mode, **self.layout), x)
        only_if(all(isinstance(scale, int) for scale in self.each("scale")) and (self.last or self.rank > 1))
        if self.rank == 1:
            return self.run(layers.UpSampling1D(*self.each("scale"), **mode), x)
        return self.run(self.ranked("UpSampling{}D")(tuple(self.each("scale")), **mode, **self.layout), x)

    def pixel_shuffle(self, x):
        return ops.depth_to_space(x, self.get("factor"), **self.layout)

    def pixel_unshuffle(self, x):
        return ops.space_to_depth(x, self.get("factor"), **self.layout)

    def concat(self, *arrays):
        return self.run(
            layers.Concatenate(**({} if self.last else {"axis": self.channel_axis}) | self.given("axis")), *arrays
        )

    def split(self, x):
        only_if("chunks" not in self.options)
        axis, sizes = self.get("axis", self.channel_axis), self.get("sizes")
        require(not sizes or sum(sizes) == x.shape[axis])
        return list(ops.split(x, np.cumsum(sizes)[:-1].tolist() if sizes else self.get("parts"), axis))

    def flatten(self, x):
        only_if(self.get("axis", 1) == 1)
        return self.run(layers.Flatten(**self.layout), x)

    def reshape(self, x):
        if "target_shape" in self.options:
            return self.run(layers.Reshape(**self.given("target_shape")), x)
        shape = [x.shape[axis] if n is None else n for axis, n in enumerate(self.get("shape"))]
        return self.run(layers.Reshape(shape[1:]), x) if shape[0] == len(x) else ops.reshape(x, shape)

    def permute(self, x):
        first, *others = self.get("axes") or [0, *self.get("dims")]
        only_if(first == 0 and others)
        return self.run(layers.Permute(others), x)

    def slice(self, x):
        index = [slice(None)] * x.ndim
        index[self.get("axis", self.channel_axis)] = slice(*map(self.get, ("start", "stop", "step")))
        return ops.convert_to_tensor(x)[tuple(index)]

    def squeeze(self, x):
        only_if(len({axis % x.ndim for axis in self.get("axes", [])}) == len(self.get("axes", [])))
        return ops.squeeze(x, **self.given(axes="axis"))

    def unsqueeze(self, x):
        only_if(len({axis % (x.ndim + len(self.get("axes"))) for axis in self.get("axes")}) == len(self.get("axes")))
        return ops.expand_dims(x, self.get("axes"))

    def dense(self, x):
        require(self.get("in_features", x.shape[-1]) == x.shape[-1])
        return self.run(layers.Dense(**self.given("units", bias="use_bias"), **self.named_activation()), x)

    def norm(self, make, x, **settings):
        learned = dict.fromkeys(("scale", "center"), self.get("affine")) if "affine" in self.options else {}
        return self.run(make(**learned, **self.given("scale", "center", eps="epsilon"), **settings), x)

    def batch_norm(self, x, make=layers.BatchNormalization, **settings):
        only_if(self.rank >= 0)
        require(self.get("in_channels", x.shape[self.channel_axis]) == x.shape[self.channel_axis])
        return self.norm(make, x, **({} if self.last else {"axis": 1}), **settings)

    def group_norm(self, x):
        return self.batch_norm(x, layers.GroupNormalization, **self.given("groups"))

    def instance_norm(self, x):
        return self.batch_norm(x, layers.GroupNormalization, groups=-1)

    def layer_norm(self, x):
        only_if("normalized_shape" not in self.options)
        return self.norm(layers.LayerNormalization, x, **self.given(axes="axis"))

    def prelu(self, x):
        only_if("num_parameters" not in self.options)
        return self.run(layers.PReLU(**self.given("shared_axes")), x)
