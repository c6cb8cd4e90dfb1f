"""onnxruntime's answers, at opset 22."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from tools.oracles import Answer, Entry, only_if, require

_AUTO_PAD = {"same": "SAME_UPPER", "same_upper": "SAME_UPPER", "same_lower": "SAME_LOWER"}
_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_PLAIN = {
    **{name: {} for name in ("identity", "relu", "selu", "mish", "sigmoid", "hard_swish", "tanh")},
    **{name: {} for name in ("softplus", "softsign")},
    **{name: {"slope": "alpha"} for name in ("leaky_relu", "hard_sigmoid")},
    **{name: {"axis": "axis"} for name in ("softmax", "log_softmax")},
    "elu": {"alpha": "alpha"},
    "gelu": {"approximate": "approximate"},
}
_MERGES = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max", "minimum": "Min"}
_FLOATS = ("alpha", "beta", "bias", "epsilon")


def answer(entry, arrays, channels_last=False):
    only_if(not channels_last)
    layer = _Layer(entry, arrays[0].ndim - 2)
    y = getattr(layer, layer.family, layer.plain)(*arrays)
    if "activation" in entry and layer.family != "activation":
        y = layer.activation(y)
    return Answer(y if isinstance(y, list) else [y], layer.weights, sum(w.size for w in layer.weights.values()))


def op(name, *arrays, outputs=1, **attributes):
    """Run one operator. Its first input is fed, and the others are stored, as weights are."""
    names = ["" if array is None else f"x{index}" for index, array in enumerate(arrays)]
    results = [f"y{index}" for index in range(outputs)]
    attributes = {key: float(value) if key in _FLOATS else value for key, value in attributes.items()}
    graph = helper.make_graph(
        [helper.make_node(name, names, results, **attributes)],
        name,
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, arrays[0].shape)],
        [helper.make_tensor_value_info(result, TensorProto.FLOAT, None) for result in results],
        [
            numpy_helper.from_array(np.asarray(array), key)
            for key, array in zip(names[1:], arrays[1:], strict=True)
            if key
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    found = session.run(None, {"x0": arrays[0]})
    return found if outputs > 1 else found[0]


def _flat(pairs):
    return [pair[side] for side in (0, 1) for pair in pairs]


class _Layer(Entry):
    @property
    def channel_axis(self):
        return min(self.rank + 1, 1)

    def plain(self, x, *others):
        if self.family in _MERGES:
            for other in others:
                x = op(_MERGES[self.family], x, other)
            return x
        only_if(self.family in _PLAIN)
        return op(self.family.title().replace("_", ""), x, **self.only(**_PLAIN[self.family]))

    def activation(self, x):
        return answer({"type": self.get("activation")}, [x]).outputs[0]

    def dropout(self, x):
        return op("Dropout", x, *map(np.float32, self.given("rate").values()))

    def relu6(self, x):
        return op("Clip", x, np.float32(0), np.float32(6))

    def clip(self, x):
        return op("Clip", x, *(None if self.get(key) is None else np.float32(self.get(key)) for key in ("min", "max")))

    def silu(self, x):
        return op("Mul", x, op("Sigmoid", x))

    def window(self, x):
        names = {
            "kernel": "kernel_shape",
            "stride": "strides",
            "dilation": "dilations",
            "output_padding": "output_padding",
        }
        found = {theirs: self.each(key) for key, theirs in names.items() if key in self.options}
        if isinstance(padding := self.get("padding"), str) and padding in _AUTO_PAD:
            return found | {"auto_pad": _AUTO_PAD[padding]}
        return found | {"pads": _flat(self.pairs(x.shape[2:]))}

    def bias(self, filters):
        return [self.weight("bias", [filters])] if self.get("bias", True) else []

    def convolved(self, x, name, filters, groups, bias):
        window, channels = self.window(x), self.get("in_channels", x.shape[1])
        require(channels == x.shape[1])
        if (mode := self.get("padding_mode", "zeros")) != "zeros":
            only_if("auto_pad" not in window)
            x = self.padded(x, self.pairs(x.shape[2:]), mode)
            del window["pads"]
        weight = self.weight(name, [filters, max(channels // groups, 1), *self.each("kernel")])
        return op("Conv", x, weight, *bias, group=groups, **window)

    def conv(self, x):
        return self.convolved(x, "weight", self.get("filters"), self.get("groups", 1), self.bias(self.get("filters")))

    def depthwise_conv(self, x):
        filters = x.shape[1] * self.get("multiplier", 1)
        require(self.get("filters", filters) == filters)
        return self.convolved(x, "weight", filters, x.shape[1], self.bias(filters))

    def separable_conv(self, x):
        y = self.convolved(x, "depthwise.weight", x.shape[1] * self.get("multiplier", 1), x.shape[1], [])
        weight = self.weight("pointwise.weight", [self.get("filters"), y.shape[1], *[1] * self.rank])
        return op("Conv", y, weight, *self.bias(self.get("filters")))

    def conv_transpose(self, x):
        filters, groups = self.get("filters"), self.get("groups", 1)
        require(filters % groups == 0)
        weight = self.weight("weight", [self.get("in_channels", x.shape[1]), filters // groups, *self.each("kernel")])
        return op("ConvTranspose", x, weight, *self.bias(filters), group=groups, **self.window(x))

    def max_pool(self, x, name="MaxPool"):
        only_if(self.get("padding") not in ("full", "causal") or set(self.each("dilation")) == {1})
        flags = {key: int(flag) for key, flag in self.given("ceil_mode", "count_include_pad").items()}
        window = self.window(x)
        y = op(name, x, **window, **flags)
        if "pads" in window and not self.get("ceil_mode"):
            # The specification gives size 0 for a window that does not fit, though onnxruntime runs it.
            axes = zip(x.shape[2:], self.pairs(x.shape[2:]), self.each("kernel"), self.each("dilation"), strict=True)
            require(all(n + a + b > d * (k - 1) for n, (a, b), k, d in axes))
        return y

    def avg_pool(self, x):
        return self.max_pool(x, "AveragePool")

    def global_avg_pool(self, x, name="GlobalAveragePool"):
        return op(name, x) if self.get("keepdims") else op("Flatten", op(name, x))

    def global_max_pool(self, x):
        return self.global_avg_pool(x, "GlobalMaxPool")

    def padded(self, x, pairs, mode="zeros", value=0):
        return op("Pad", x, _flat([[0, 0], [0, 0], *pairs]), np.float32(value), mode=_MODES[mode])

    def pad(self, x):
        return self.padded(x, self.border(x.shape[2:]), **self.given("mode", "value"))

    def crop(self, x, like=None):
        kept = self.kept(x.shape[2:], None if like is None else like.shape[2:])
        return op("Slice", x, [part.start for part in kept], [part.stop for part in kept], list(range(2, x.ndim)))

    def upsample(self, x, like=None):
        mode = {} if self.get("mode", "nearest") == "nearest" else {"mode": "linear"}
        mode |= {"coordinate_transformation_mode": "align_corners"} if self.get("align_corners") else {}
        mode |= {} if self.get("half_pixel", True) else {"coordinate_transformation_mode": "asymmetric"}
        if "scale" in self.options:
            return op("Resize", x, None, np.float32([1, 1, *self.each("scale")]), **mode)
        size = self.each("size") if like is None else like.shape[2:]
        return op("Resize", x, None, None, [*x.shape[:2], *size], **mode)

    def pixel_shuffle(self, x):
        return op("DepthToSpace", x, blocksize=self.get("factor"))

    def pixel_unshuffle(self, x):
        return op("SpaceToDepth", x, blocksize=self.get("factor"))

    def concat(self, *arrays):
        return op("Concat", *arrays, axis=self.get("axis", self.channel_axis))

    def split(self, x):
        only_if("chunks" not in self.options)
        axis, parts = self.get("axis", self.channel_axis), self.get("parts")
        if not parts:
            return op("Split", x, self.get("sizes"), outputs=len(self.get("sizes")), axis=axis)
        require(x.shape[axis] % parts == 0)
        return op("Split", x, outputs=parts, num_outputs=parts, axis=axis)

    def flatten(self, x):
        only_if(self.get("axis", 1) == 1)  # ONNX's own `axis` also merges the axes before it
        return op("Flatten", x)

    def reshape(self, x):
        only_if("shape" in self.options)
        return op("Reshape", x, [n or 0 for n in self.get("shape")])

    def permute(self, x):
        only_if("axes" in self.options and min(self.get("axes")) >= 0)
        return op("Transpose", x, perm=self.get("axes"))

    def slice(self, x):
        step = self.get("step", 1)
        first, last = (0, 2**62) if step > 0 else (2**62, -(2**62))
        bounds = [self.get("start", first)], [self.get("stop", last)]
        return op("Slice", x, *bounds, [self.get("axis", self.channel_axis)], [step])

    def squeeze(self, x):
        return op("Squeeze", x, *self.given("axes").values())

    def unsqueeze(self, x):
        return op("Unsqueeze", x, self.get("axes"))

    def dense(self, x):
        y = op("MatMul", x, self.weight("weight", [self.get("in_features", x.shape[-1]), self.get("units")]))
        return op("Add", y, *bias) if (bias := self.bias(self.get("units"))) else y

    def learned(self, shape):
        present = [self.get(key, self.get("affine", True)) for key in ("scale", "center")]
        return [
            self.weight(name, shape) if there else np.full(shape, neutral, np.float32)
            for name, neutral, there in zip(("weight", "bias"), (1, 0), present, strict=True)
        ]

    def norm(self, name, x, *more, **attributes):
        only_if(self.rank >= 0)
        require(self.get("in_channels", x.shape[1]) == x.shape[1])
        return op(name, x, *self.learned(x.shape[1:2]), *more, **self.given(eps="epsilon"), **attributes)

    def batch_norm(self, x):
        statistics = (self.weight(name, x.shape[1:2]) for name in ("running_mean", "running_var"))
        return self.norm("BatchNormalization", x, *statistics)

    def instance_norm(self, x):
        return self.norm("InstanceNormalization", x)

    def group_norm(self, x):
        return self.norm("GroupNormalization", x, **self.given(groups="num_groups"))

    def layer_norm(self, x):
        only_if("normalized_shape" not in self.options)
        axes = sorted(range(x.ndim)[axis] for axis in self.get("axes", [-1]))
        require(axes == list(range(axes[0], x.ndim)))
        axis = {"axis": axes[0]} if "axes" in self.options else {}
        return op("LayerNormalization", x, *self.learned(x.shape[axes[0] :]), **self.given(eps="epsilon"), **axis)

    def local_response_norm(self, x):
        return op("LRN", x, **self.given("size", "alpha", "beta", k="bias"))

    def prelu(self, x):
        only_if("shared_axes" not in self.options and self.rank >= 0)
        y = op("PRelu", x, self.weight("weight", [self.get("num_parameters", 1)]).reshape(-1, *[1] * self.rank))
        require(y.shape == x.shape)  # the specification broadcasts only the slope
        return y

    def matmul(self, a, b):
        return op("MatMul", a, b)
