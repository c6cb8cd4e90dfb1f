"""A layer written as its framework's code has it computes what it does there, and is refused where that is."""

import random
from contextlib import suppress

import keras
import numpy as np
import pytest
import torch

import convspec
from tests.support.generated_networks import load

pytestmark = pytest.mark.frameworks

PADS = [f"{kind}Pad{{}}d" for kind in ("Zero", "Reflection", "Replication", "Circular")]


def assert_same(framework, shape, layer, theirs):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    spec = {"framework": framework, "input": list(shape), "layers": [layer]}
    try:
        wanted = theirs(x)
    except (RuntimeError, ValueError):
        with pytest.raises(convspec.NetworkError, match="left, right"):
            load(spec)
        return
    (found,) = convspec.run(load(spec), x).values()
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("name", PADS)
@pytest.mark.parametrize(("rank", "count"), [(1, 2), (2, 2), (2, 3), (2, 4), (3, 3), (3, 4), (3, 6)])
def test_pytorchs_pads(name, rank, count):
    name, sides = name.format(rank), [1, 2, 3, 0, 2, 1][:count]
    layer = {"type": f"nn.{name}", "padding": sides}
    assert_same(
        "pytorch", (1, 2, 4, 5, 6)[: rank + 2], layer, lambda x: getattr(torch.nn, name)(sides)(torch.tensor(x))
    )


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("ZeroPadding1D", (1, 5, 2), {"padding": [1, 2]}),
        ("ZeroPadding2D", (1, 5, 4, 2), {"padding": [1, 2], "data_format": "channels_last"}),
        ("Cropping1D", (1, 5, 2), {"cropping": [1, 2]}),
        ("Permute", (1, 5, 4, 2), {"dims": [2, 1, 3]}),
        ("MaxPool2D", (1, 5, 4, 2), {}),
    ],
)
def test_kerass_layers(name, shape, options):
    assert_same("keras", shape, {"type": name, **options}, getattr(keras.layers, name)(**options))


def shape_and_params(framework, shape, *layers):
    """None if the spec is refused."""
    try:
        report = convspec.shapes(load({"framework": framework, "input": list(shape), "layers": list(layers)}))
    except convspec.NetworkError:
        return None
    return (next(iter(report.graph.outputs.values())).shape, report.graph.params) if report.ok else None


def ranked(rows):
    """Each row with `{}` in its name, in 1-D, 2-D and 3-D, on an input of that rank."""
    for name, options in rows:
        for n in (1, 2, 3) if "{}" in name else (2,):
            yield pytest.param(name.format(n), (2, 4, 4, 4, 4)[: n + 2], options, id=f"{name.format(n)}{options}")


FILTERS = {"in_channels": 4, "out_channels": 6, "kernel_size": 3}
PLAIN = "ReLU ReLU6 LeakyReLU PReLU ELU SELU GELU SiLU Mish Sigmoid Hardsigmoid Hardswish Hardtanh Tanh Softplus"
PYTORCH_MODULES = [
    *((name, {}) for name in (*PLAIN.split(), "Softsign", "Identity", "Flatten", "Dropout", "Dropout{}d")),
    *((name, FILTERS | more) for name in ("Conv{}d", "ConvTranspose{}d") for more in ({}, {"groups": 2, "stride": 2})),
    *((f"{kind}Pool{{}}d", {"kernel_size": 3}) for kind in ("Max", "Avg")),
    *((f"Adaptive{kind}Pool{{}}d", {"output_size": 3}) for kind in ("Max", "Avg")),
    *((f"{kind}Norm{{}}d", {"num_features": n}) for kind, n in (("Batch", 4), ("Batch", 3), ("Instance", 4))),
    ("GroupNorm", {"num_groups": 2, "num_channels": 4}),
    ("LayerNorm", {"normalized_shape": [4, 4], "bias": False}),
    ("LayerNorm", {"normalized_shape": 4, "elementwise_affine": False, "bias": True}),
    ("LocalResponseNorm", {"size": 2}),
    ("Linear", {"in_features": 4, "out_features": 3, "device": "cpu"}),
    ("ConstantPad{}d", {"padding": 1, "value": 2}),
    ("Upsample", {"scale_factor": 1.5, "recompute_scale_factor": False}),
    *((f"Upsampling{kind}2d", {"size": 7}) for kind in ("Nearest", "Bilinear")),
    *(
        (name, {key: 2})
        for name in ("PixelShuffle", "PixelUnshuffle")
        for key in ("upscale_factor", "downscale_factor")
    ),
    ("ChannelShuffle", {"groups": 2}),
    ("Flatten", {"start_dim": 2}),
    *((name, {"dim": 2}) for name in ("Softmax", "LogSoftmax")),
]


@pytest.mark.parametrize(("name", "shape", "options"), list(ranked(PYTORCH_MODULES)))
def test_pytorchs_modules(name, shape, options):
    try:
        module = getattr(torch.nn, name)(**options).eval()
        theirs = module(torch.zeros(shape)).shape, sum(weight.numel() for weight in module.parameters())
    except (RuntimeError, ValueError, TypeError):
        theirs = None
    assert shape_and_params("pytorch", shape, {"type": f"nn.{name}", **options}) == theirs


WINDOW = {"kernel_size": 3, "strides": 2}
KERAS_LAYERS = [
    *((name, {}) for name in ("ReLU", "LeakyReLU", "PReLU", "ELU", "Softmax", "Identity", "Flatten")),
    *((f"{name}{{}}D", {}) for name in ("ZeroPadding", "Cropping", "UpSampling", "MaxPooling", "MaxPool")),
    *((f"Global{kind}{{}}D", {}) for kind in ("MaxPooling", "MaxPool", "AveragePooling", "AvgPool")),
    *((f"{name}Normalization", {}) for name in ("Batch", "Layer", "Group")),
    *((name, {"filters": 6, **WINDOW}) for name in ("Conv{}D", "Convolution{}D", "SeparableConv1D", "SeparableConv2D")),
    *((name, {"filters": 6, **WINDOW}) for name in ("Conv{}DTranspose", "Convolution{}DTranspose")),
    ("DepthwiseConv2D", {"depth_multiplier": 2, "use_bias": False, **WINDOW}),
    *((name, {"pool_size": 3}) for name in ("AveragePooling{}D", "AvgPool{}D")),
    *((f"Adaptive{kind}Pooling{{}}D", {"output_size": 2}) for kind in ("Max", "Average")),
    ("UpSampling{}D", {"size": 3}),
    ("SpatialDropout{}D", {"rate": 0.1}),
    ("GroupNormalization", {"groups": -1, "center": False}),
    ("Dense", {"units": 3, "activation": "softmax"}),
    ("Embedding", {"input_dim": 5, "output_dim": 3}),
    ("Reshape", {"target_shape": [8, -1]}),
    *(("Permute", {"dims": dims}) for dims in ([3, 1, 2], [0, 3, 1, 2], [2, 1])),
]


@pytest.mark.parametrize(("name", "shape", "options"), list(ranked(KERAS_LAYERS)))
def test_kerass_shapes_and_parameters(name, shape, options):
    try:
        layer = getattr(keras.layers, name)(**options)
        theirs = tuple(layer(np.zeros(shape, np.float32)).shape), layer.count_params()
    except ValueError:
        theirs = None
    assert shape_and_params("keras", shape, {"type": name, **options}) == theirs


@pytest.mark.parametrize("shape", [(3,), (3, 3), (2, 3, 3), (2, 1, 3, 3)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"from": ["input", "input"]}) for name in ("bmm", "matmul", "mul", "sub", "div", "cat")),
        *(("transpose", {"dim0": a, "dim1": b}) for a, b in ((0, 1), (1, 2), (-1, 1), (0, 0))),
        *(("permute", {"dims": dims}) for dims in ([1, 0], [2, 1], [0, 2, 1])),
        *(("broadcast_to", {"shape": shape}) for shape in ([3], [1, 3], [2, 3, 3], [2, 4, -1, 3])),
        ("clamp", {}),
        ("clamp", {"min": 0}),
    ],
)
def test_pytorchs_functions(name, options, shape):
    x = torch.ones(shape)
    try:
        arguments = ([[x, x]] if name == "cat" else [x, x]) if "from" in options else [x, *options.values()]
        theirs = getattr(torch, name)(*arguments).shape, 0
    except (RuntimeError, IndexError):
        theirs = None
    assert shape_and_params("pytorch", shape, {"type": name, **options}) == theirs


def random_step(rng, x):
    """A layer, and what it does in PyTorch."""
    nn, rank, axis = torch.nn, x.ndim, rng.randrange(x.ndim)
    order = rng.choice([rng.sample(range(rank), rank), [0, rank - 1, *range(1, rank - 1)][:rank]])
    stop, step, dropped = rng.randint(1, 4), rng.randint(1, 2), rng.randrange(rank)
    grown = [3 if n == 1 else n for n in x.shape]
    steps = [
        *[({"type": "permute", "axes": order}, lambda x: x.permute(order))] * 4,
        (
            {"type": "slice", "axis": axis, "stop": stop, "step": step},
            lambda x: x[(*[slice(None)] * axis, slice(0, stop, step))],
        ),
        ({"type": "expand", "shape": grown}, lambda x: x.expand(grown)),
        ({"type": "unsqueeze", "dim": dropped}, lambda x: x.unsqueeze(dropped)),
        ({"type": "flatten", "start_dim": axis}, lambda x: x.flatten(axis)),
        ({"type": "add", "from": ["prev", "prev"]}, lambda x: x + x),
        ({"type": "cat", "from": ["prev", "prev"], "dim": axis}, lambda x: torch.cat([x, x], axis)),
        ({"type": "reduce", "op": "sum", "dim": axis, "keepdim": True}, lambda x: x.sum(axis, keepdim=True)),
    ]
    modules = [(name, {}) for name in ("ReLU", "GELU", "Dropout", "PReLU")]
    modules += [("Softmax", {"dim": axis}), ("LayerNorm", {"normalized_shape": x.shape[-1]})]
    modules += [("Linear", {"in_features": x.shape[-1], "out_features": 3})]
    if 3 <= rank <= 5:
        n, channels = rank - 2, x.shape[1]
        filters = {"in_channels": channels, "out_channels": 3, "kernel_size": 3, "padding": 1}
        modules += [(f"{name}{n}d", filters) for name in ("Conv", "ConvTranspose")]
        modules += [(f"{name}Pool{n}d", {"kernel_size": 1}) for name in ("Max", "Avg")]
        modules += [(f"Adaptive{name}Pool{n}d", {"output_size": 2}) for name in ("Max", "Avg")]
        modules += [(f"{name}Norm{n}d", {"num_features": channels}) for name in ("Batch", "Instance")]
        modules += [(f"{name}Pad{n}d", {"padding": 1}) for name in ("Zero", "Replication", "Circular")]
        modules += [("GroupNorm", {"num_groups": 1, "num_channels": channels}), ("Upsample", {"scale_factor": 2})]
        modules += [("ChannelShuffle", {"groups": 1}), ("PixelShuffle", {"upscale_factor": 1})]
    steps += [({"type": name, **options}, getattr(nn, name)(**options).eval()) for name, options in modules]
    return rng.choice(steps)


def test_view_is_refused_where_pytorch_refuses_it():
    rng, refused, wrong = random.Random(0), 0, []
    for _ in range(600):
        shape = [rng.randint(2, 4) for _ in range(rng.choice((3, 4, 4, 5)))]
        order = rng.choice([rng.sample(range(len(shape)), len(shape)), [0, len(shape) - 1, *range(1, len(shape) - 1)]])
        x, layers = torch.ones(shape).permute(order), [{"type": "permute", "axes": order}]
        for _ in range(rng.randint(0, 2)):
            layer, function = random_step(rng, x)
            with suppress(RuntimeError, ValueError):
                x, layers = function(x), [*layers, layer]
        first = rng.randrange(x.ndim)
        target = [*x.shape[:first], -1, *x.shape[first + rng.randint(2, 3) :]]
        try:
            theirs = x.view(target).shape
        except RuntimeError:
            theirs, refused = None, refused + 1
        ours = shape_and_params("pytorch", shape, *layers, {"type": "view", "shape": target})
        if (ours and ours[0]) != theirs:
            wrong.append((shape, layers, target, theirs))
    assert not wrong, "\n".join(map(str, wrong))
    assert refused > 100
