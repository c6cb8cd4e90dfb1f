"""Networks written to catch particular mistakes in generated code. Each has the sizes to run it at."""

import re
from textwrap import dedent

from convspec import NetworkError
from convspec.graph.network import Network
from convspec.layers import Layer, Pointwise, np
from convspec.layers.activations import ACTIVATIONS
from convspec.layers.options import Number, option
from convspec.layers.registry import LayerType
from tests.support import ROOT
from tests.support.generated_networks import load
from tests.support.layer_cases import CLASSES

ODD_AND_EVEN = [{"N": 2, "H": 9, "W": 12}, {"N": 3, "H": 10, "W": 7}]
FIXED = [{}]
WRITABLE = [family for family, cls in CLASSES.items() if not cls.on_trust]

CASES = {
    "strided same": (
        """
        framework: keras
        input: [N, H, W, 4]
        layers:
          - {type: conv2d, filters: 4, kernel: 3, stride: 2, padding: same}
          - {type: avg_pool2d, kernel: 3, stride: 2, padding: same}
          - {type: conv_transpose2d, filters: 4, kernel: 3, stride: 2, padding: same}
          - {type: max_pool2d, kernel: 2, padding: same}
        """,
        ODD_AND_EVEN,
    ),
    "flatten across layouts": (
        """
        framework: keras
        input: [2, 5, 6, 3]
        layers: [{type: conv2d, filters: 4, kernel: 2}, {type: flatten}, {type: dense, units: 3}]
        """,
        FIXED,
    ),
    "a free size that only has one value": (
        """
        input: [N, C, H, 6]
        layers:
          - {type: conv2d, in_channels: 3, filters: 2, kernel: 2, stride: 2}
          - {type: flatten}
          - {type: dense, in_features: 24, units: 3}
        """,
        [{"N": 2, "C": 3, "H": 8}, {"N": 1, "C": 3, "H": 9}],
    ),
    "a size that a merge settles": (
        """
        inputs: {a: [N, 2, H, 4], b: [N, 2, 4, 4]}
        layers: [{type: concat, from: [a, b]}, {type: flatten}, {type: dense, units: 3}]
        """,
        [{"N": 2, "H": 4}],
    ),
    "ranks that differ": (
        """
        framework: keras
        input: [N, H, W, 4]
        layers:
          - {type: global_avg_pool}
          - {name: gate, type: dense, units: 4, activation: sigmoid}
          - {type: multiply, from: [input, gate]}
          - {type: divide, from: [prev, gate]}
        """,
        ODD_AND_EVEN,
    ),
    "sizes read inside a block": (
        """
        input: [N, 4, 2 * H + 1, W]
        blocks:
          restore: {layers: [{type: max_pool2d, kernel: 2}, {type: upsample, size: [3 * H, W], mode: bilinear}]}
        layers:
          - {type: conv2d, filters: 2, kernel: 3, stride: 2}
          - {type: restore, repeat: 2}
          - {name: pooled, type: avg_pool2d, kernel: [3 * H, W]}
          - {type: adaptive_avg_pool2d, from: input, size: [H, 2]}
          - {name: bordered, type: pad, padding: [[H % 2, 0], 1]}
        outputs: [pooled, bordered]
        """,
        ODD_AND_EVEN,
    ),
    "blocks that others read into": (
        """
        input: [N, 4, H, W]
        blocks:
          unit:
            params: {c: 4, s: 1}
            layers:
              - {name: conv, type: conv2d, filters: c, kernel: 3, stride: s, padding: 1}
              - {name: idle, type: batch_norm}
              - {name: halves, type: split, from: conv, parts: 2}
              - {type: relu, from: halves.1}
          pair:
            inputs: [x, y]
            layers: [{type: subtract, from: [y, x]}, {type: multiply, from: [prev, x]}]
          nothing: {layers: [{type: identity}]}
        layers:
          - {name: stage, type: unit, s: 2 if i == 0 else 1, repeat: 3}
          - {type: nothing}
          - {name: mixed, type: pair, from: [stage.0.halves.0, prev]}
          - {name: twice, type: pair, from: [prev, prev]}
          - {name: unread, type: unit, c: 6}
        outputs: [twice, stage.1.conv, mixed]
        """,
        ODD_AND_EVEN,
    ),
    "paths that interleave": (
        """
        input: [N, 4, H, W]
        layers:
          - {name: ups.0, type: conv2d, filters: 2, kernel: 1}
          - {name: features.0.conv, type: conv2d, filters: 3, kernel: 1}
          - {name: ups.1, type: conv2d, filters: 4, kernel: 1}
          - {name: features.0.bn, type: batch_norm}
          - {name: features.3, type: separable_conv2d, filters: 2, kernel: 3}
          - {name: head.drop, type: dropout}
          - {name: head, type: prelu}
          - {name: _stem, type: scale}
          - {name: größe, type: conv2d, filters: 2, kernel: 1}
        """,
        ODD_AND_EVEN,
    ),
    "a stride with a dilation": (
        """
        input: [N, 4, H, W]
        layers:
          - {type: conv2d, filters: 4, kernel: 3, stride: 2, dilation: 2, padding: 2}
          - {type: conv_transpose2d, filters: 6, kernel: 2, stride: 3, dilation: 2, groups: 2, padding: [[2, 0], 1]}
          - {type: separable_conv2d, filters: 2, kernel: 2, stride: [2, 1], dilation: 2, multiplier: 2}
        """,
        ODD_AND_EVEN,
    ),
    "blocks that pad differently, in nested lists": (
        """
        input: [N, 4, H, W]
        blocks:
          causal:
            params: {d: 1}
            layers: [{name: pad, type: conv2d, filters: 4, kernel: 2, dilation: d, padding: causal}]
        layers:
          - {name: stack, type: causal, d: 2 ** i, repeat: 3}
          - {name: tail.0.0, type: batch_norm}
          - {name: tail.0.1, type: relu}
          - {name: tail.1, type: prelu}
          - {name: open.0, type: scale}
          - {name: open.1, type: scale}
        outputs: [open.0, open.1]
        """,
        ODD_AND_EVEN,
    ),
    "tokens": (
        """
        framework: pytorch
        input: [N, H]
        layers:
          - {type: embedding, num_embeddings: 5, embedding_dim: 4}
          - {type: permute, axes: [0, 2, 1]}
          - {type: conv1d, filters: 3, kernel: 2, padding: causal, dilation: 2}
        """,
        [{"N": 2, "H": 7}, {"N": 2, "H": 8}],
    ),
    "a class token": (
        """
        input: [N, 4, H, W]
        layers:
          - {type: flatten, axis: 2}
          - {name: patches, type: permute, axes: [0, 2, 1]}
          - {type: constant, shape: [1, 1, 4]}
          - {type: expand, shape: [N, _, _]}
          - {type: concat, from: [prev, patches], axis: 1}
          - {type: math, op: exp}
          - {type: arithmetic, op: power, value: 1.5}
          - {type: math, op: sqrt}
          - {type: arithmetic, op: divide, value: 3, reverse: true}
          - {type: math, op: log}
          - {type: arithmetic, op: power, value: 2, reverse: true}
          - {name: smooth, type: identity}
          - {name: steps, type: math, op: floor, from: input}
        outputs: [smooth, steps]
        """,
        ODD_AND_EVEN,
    ),
    "attention": (
        """
        input: [N, 4, H, W]
        layers:
          - {name: values, type: flatten, axis: 2}
          - {type: permute, axes: [0, 2, 1]}
          - {type: matmul, from: [prev, values]}
          - {type: softmax, axis: -1}
          - {type: matmul, from: [values, prev]}
          - {type: reshape, shape: [N, 4, H, W]}
          - {type: add, from: [prev, input]}
        """,
        ODD_AND_EVEN,
    ),
    "a batch that moves": (
        """
        input: [2, 2, 2]
        layers: [{type: permute, axes: [2, 1, 0]}, {type: dense, units: 2}, {type: unsqueeze, axes: 0}]
        """,
        FIXED,
    ),
    "a norm over the batch": (
        """
        input: [2, 3, 4]
        layers: [{type: layer_norm, axes: [0, 2]}]
        """,
        FIXED,
    ),
    "scalars": (
        """
        framework: keras
        input: [1, 3]
        layers:
          - {name: total, type: reduce, op: sum, axes: [0, 1]}
          - {type: multiply, from: [total, total]}
          - {type: subtract, from: [input, prev]}
        """,
        FIXED,
    ),
    "nothing to do": (
        """
        inputs: {used: [2, 3], unused: [2, 5]}
        layers: [{name: a, type: identity, from: used}, {name: b, type: identity}]
        outputs: [a, b]
        """,
        FIXED,
    ),
    "a backward slice from before the start": (
        """
        framework: onnx
        input: [N, 4, H, W]
        layers: [{type: slice, axis: 2, start: -10, step: -1}]
        """,
        ODD_AND_EVEN,
    ),
    "Keras's own spellings": (
        """
        framework: keras
        input: [N, H, W, 4]
        layers:
          - {type: GroupNormalization, groups: -1}
          - {name: both, type: ReLU, max_value: 0.5, negative_slope: 0.25}
          - {name: stack.0, type: ReLU, max_value: 0.25}
          - {name: rows, type: Reshape, target_shape: [-1, 2], from: both}
          - {name: gated, type: ReLU, from: input, threshold: 0.5, negative_slope: 0.25, max_value: 1}
          - {name: shares, type: Softmax, axis: [1]}
        outputs: [stack.0, rows, gated, shares]
        """,
        ODD_AND_EVEN,
    ),
    "PyTorch's own spellings": (
        """
        framework: pytorch
        input: [N, 5, H, W]
        layers:
          - {type: nn.ZeroPad2d, padding: [0, 1, 2, 0]}
          - {name: a, type: chunk, chunks: 2, dim: 1}
          - {name: b, type: chunk, chunks: 2, dim: 2, from: a.1}
          - {name: both, type: cat, from: [b.1, b.1]}
        outputs: [a.0, b.0, both]
        """,
        ODD_AND_EVEN,
    ),
    "names that Keras gives its operations": (
        """
        input: [N, 4, H, W]
        layers:
          - {name: pad, type: conv2d, filters: 2, kernel: 3, padding: 1, padding_mode: reflect}
          - {name: pad_1, type: max_pool2d, kernel: 3, padding: 1}
          - {name: pad_pad, type: conv2d, filters: 2, kernel: 1}
          - {name: a_b, type: conv2d, filters: 2, kernel: 1}
          - {name: a.b, type: conv2d, filters: 2, kernel: 1}
        """,
        ODD_AND_EVEN,
    ),
}

_ONE_OF_EACH = [*ACTIVATIONS, "clip", "dropout", "instance_norm", "global_max_pool"]
CASES["every activation"] = (
    "\ninput: [N, 4, H, W]\nlayers:\n  - {name: wide, type: arithmetic, op: multiply, value: 4}\n"
    + "".join(f"  - {{name: {name}, type: {name}, from: wide}}\n" for name in _ONE_OF_EACH)
    + f"outputs: [{', '.join(_ONE_OF_EACH)}]",
    ODD_AND_EVEN[:1],
)


def case_text(name):
    return "convspec: 1" + dedent(CASES[name][0])


def code_of(case, writer):
    """The code for a random layer, without the shapes in its docstring. None if it does not run or is refused."""
    try:
        return re.sub("Takes .*", "", writer.write(load(case.spec())))
    except NetworkError:
        return None


MARK = "smuggled"
AWKWARD_NAMES = [
    *(
        f'"); {MARK}("',
        f'"""\n{MARK}()\n"""',
        f"x = {MARK}()  #",
        f"{{{MARK}()}}",
        f"\\\n{MARK}()",
        "$t0",
        "$m3",
        "$name",
    ),
    *("class", "None", "lambda", "self", "super", "min", "zip", "float", "x", "y", "name", "inputs", "_", "__class__"),
    *(
        "forward",
        "training",
        "type",
        "to",
        "_modules",
        "keys.items",
        "keys.0",
        "nn",
        "F",
        "torch",
        "keras",
        "layers",
        "ops",
    ),
    *(
        "Model",
        "build_model",
        "crop_like",
        "Scale",
        "a-b",
        "a b",
        "a/b",
        "a_b",
        "0",
        "1st",
        "ﬁ",
        "fi",
        "卷积",
        "\u202e",
    ),
    *("long_" * 30, "filters", "in_channels"),
]


def awkward_spec(names):
    """A sound network whose title, inputs, blocks and layers have these names, as far as the format allows."""
    conv = {"type": "conv2d", "kernel": 1}
    inner = [conv | {"name": name, "filters": "c"} for name in names]
    body = [*inner, {"type": "add", "from": names}] if len(names) > 1 else inner
    blocks = [name for name in names if name.isidentifier() and name not in ("Scale", "_")]
    uses = [{"type": block, "c": c} for block in blocks for c in (2, 3)]
    outer = [conv | {"name": name, "filters": 2, "stride": 1, "padding": 0} for name in names]
    return {
        "name": names[0],
        "inputs": {f"{names[0]} ": ["N", 2, "H", "W"], f"{names[0]}!": ["N", 2, "H", "W"]},
        "blocks": {block: {"params": {"c": 2}, "layers": body} for block in blocks},
        "layers": [
            {"type": "add", "from": [f"{names[0]} ", f"{names[0]}!"]},
            *uses,
            *outer,
            {"type": "max_pool2d", "kernel": 2, "stride": 2, "padding": "same_lower"},
            {"type": "upsample", "like": names[0]},
            {"type": "concat", "from": ["prev", *names]},
        ],
    }


AWKWARD_SPECS = [awkward_spec(AWKWARD_NAMES[start : start + 4]) for start in range(0, len(AWKWARD_NAMES), 4)]


class Gain(Pointwise):
    """The plugin layer of docs/generated-code.md."""

    name = "gain"
    floor: float = option(Number(), "The least factor.", 0.5)

    def weights(self, x):
        return {"weight": (self.channels(x),)}

    def forward(self, weights, x):
        factor = np.maximum(weights["weight"], self.floor)
        return np.moveaxis(np.moveaxis(x, self.channel_axis, -1) * factor, -1, self.channel_axis)

    def write_pytorch(self, step):
        step.define("""
            class Gain(nn.Module):
                def __init__(self, channels, floor):
                    super().__init__()
                    self.weight = nn.Parameter(torch.ones(channels))
                    self.floor = floor

                def forward(self, x):
                    factor = self.weight.clamp(min=self.floor)
                    return x * factor.view(-1, *[1] * (x.ndim - 2))
        """)
        channels = step.fixed(self.channels(step.input.shape), "the number of channels")
        module = step.construct("Gain", {"channels": channels}, floor=self.floor)
        y = step.apply(module, step.native(step.input))
        step.keep("weight")
        return y

    def write_keras(self, step):
        step.define("""
            class Gain(layers.Layer):
                def __init__(self, floor, **kwargs):
                    super().__init__(**kwargs)
                    self.floor = floor

                def build(self, input_shape):
                    self.gain = self.add_weight(input_shape[-1:], "ones")

                def call(self, x):
                    return x * ops.maximum(self.gain, self.floor)
        """)
        y = step.apply(step.construct("Gain", floor=self.floor), step.native(step.input))
        step.keep("weight")
        return y


class ChannelSummary(Layer):
    """Made of several of `step`'s operations: how far the largest channel is above the mean, and the mean."""

    name = "channel_summary"

    def shape(self, need, x):
        return self.shaped(x[0], 2, self.space(x))

    def forward(self, weights, x):
        mean = x.mean(self.channel_axis)
        return np.stack([2 * (x.max(self.channel_axis) - mean), mean], self.channel_axis)

    def write(self, step):
        x, axis = step.input, self.channel_axis
        mean = step.unsqueezed(step.reduced(x, "mean", [axis]), [axis])
        above = step.combined("subtract", [step.reduced(x, "max", [axis], keepdims=True), mean])
        return step.concatenated([step.combined("multiply", [2, above]), mean], axis, step.shape)


def documented_layer():
    """The class in docs/plugins.md."""
    page = (ROOT / "docs" / "plugins.md").read_text("utf-8")
    namespace = {"__name__": "my_package"}
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    return namespace["Decimate"]


def network_of(cls, shape=(2, 3, 5, 4), **options):
    """A network of one layer that need not be registered."""

    class One(Network):
        def lower(self, builder):
            x = builder.input("input", shape)
            builder.output("only", *builder.add(LayerType(cls.name, cls), [x], options, "only"))

        def names(self):
            return set()

    return One()
