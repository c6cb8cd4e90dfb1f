"""Seeded random networks that use every built-in layer, for testing the code that is generated from them."""

import json
import random
from functools import cache

import convspec
from convspec.layers.activations import ACTIVATIONS
from tests.support.layer_cases import FRAMEWORKS

LAYOUTS = ["channels_first", "channels_last"]
MOST_VALUES = 20_000


def load(spec):
    return convspec.loads(json.dumps({"convspec": 1, **spec}))


def each(rng, rank, *values):
    return rng.choice(values) if rng.random() < 0.5 else [rng.choice(values) for _ in range(rank)]


def amounts(rng, rank, most=3):
    if rng.random() < 0.5:
        return each(rng, rank, *range(most))
    return [[rng.randint(0, most), rng.randint(0, most)] for _ in range(rank)]


def some(rng, **options):
    """Each option half of the time."""
    return {name: value for name, value in options.items() if rng.random() < 0.5}


def flip(rng):
    return rng.random() < 0.5


def window(rng, rank):
    words = ["valid", "same", "same", "same_upper", "same_lower", "full", "causal"]
    return {
        "kernel": each(rng, rank, 1, 2, 3, 3, 4),
        "padding": rng.choice(words) if flip(rng) else amounts(rng, rank),
        **some(rng, stride=each(rng, rank, 1, 2, 2, 3), dilation=each(rng, rank, 1, 1, 2, 3)),
    }


def spatial_layers(rng, rank, names):
    modes = ["zeros", "reflect", "replicate", "circular"]
    learned = some(rng, bias=False, activation=rng.choice(list(ACTIVATIONS)))
    forward = window(rng, rank) | learned | some(rng, padding_mode=rng.choice(modes))
    pooling = window(rng, rank) | some(rng, ceil_mode=True)
    filters, groups = rng.choice([2, 4, 8]), some(rng, groups=2)
    like = rng.choice(names)
    target = rng.choice(
        [
            {"scale": each(rng, rank, 1, 2, 3)},
            {"scale": each(rng, rank, 0.5, 0.7, 1.05, 1.4, 1.5, 2, 2.1)},
            {"size": each(rng, rank, 1, 3, 6, 7, 12, "H")},
            {"like": like},
        ]
    )
    linear = {1: "linear", 2: "bilinear", 3: "trilinear"}.get(rank, "linear")
    shuffle = {"factor": rng.choice([1, 2, 2, 2]), **some(rng, order=rng.choice(["crd", "dcr"]))}
    extra = some(rng, output_padding=each(rng, rank, 0, 1, 1, 2, 4))
    return [
        {"type": f"conv{rank}d", "filters": filters, **forward, **groups},
        {"type": f"depthwise_conv{rank}d", **forward, **some(rng, multiplier=2)},
        {"type": f"separable_conv{rank}d", "filters": filters, **forward, **some(rng, multiplier=2)},
        {"type": f"conv_transpose{rank}d", "filters": filters, **window(rng, rank), **learned, **groups, **extra},
        {"type": f"max_pool{rank}d", **pooling},
        {"type": f"avg_pool{rank}d", **pooling, **some(rng, count_include_pad=flip(rng))},
        {"type": "upsample", **target, **some(rng, nearest=rng.choice(["floor", "centre", "round"]))},
        {"type": "upsample", **target, "mode": rng.choice([linear, linear, "nearest"]), "align_corners": flip(rng)},
        {"type": "upsample", **target, "mode": linear, "half_pixel": flip(rng)},
        {"type": f"adaptive_{rng.choice(['avg', 'max'])}_pool{rank}d", "size": each(rng, rank, 1, 2, 3, 5, "_")},
        {"type": f"global_{rng.choice(['avg', 'max'])}_pool", "keepdims": flip(rng)},
        {"type": "pad", "padding": amounts(rng, rank, 4), "mode": rng.choice(modes), **some(rng, value=-1.5)},
        {"type": "pad", "to_multiple_of": each(rng, rank, 2, 4, 5), "mode": rng.choice(modes)},
        {"type": "crop", **rng.choice([{"cropping": amounts(rng, rank, 2)}, {"like": like}])},
        {"type": "pixel_shuffle", **shuffle},
        {"type": "pixel_unshuffle", **shuffle},
        {"type": "channel_shuffle", "groups": 2},
        {"type": "instance_norm", **norm(rng)},
        {"type": "local_response_norm", "size": rng.choice([2, 3, 5]), "alpha": 0.5, **some(rng, beta=0.5, k=2)},
    ]


def norm(rng):
    return {"eps": 0.1} | rng.choice([{}, {}, {"affine": flip(rng)}, {"scale": False}, {"center": False}])


def other_layers(rng, shape, names):
    rank = len(shape)
    axis = rng.randrange(-rank, rank)
    axes = rng.sample(range(1, rank), rng.randint(1, rank - 1))
    order = [0, *rng.sample(range(1, rank), rank - 1)] if rng.random() < 0.8 else rng.sample(range(rank), rank)
    pair = {"from": rng.sample([names[-1], rng.choice(names)], 2)}
    operand = rng.choice([{"value": 2}, {"shape": [rng.choice([1, n]) for n in shape[rng.randrange(1, rank) :]]}])
    operation = rng.choice(["add", "subtract", "multiply", "maximum", "minimum"])
    target = rng.choice([["_", -1], ["_", 2, -1], [-1, 2], ["N", -1, "H"], ["_", -1, "H + 1", 2], ["_", "_", -1]])
    ends = some(rng, start=rng.choice([1, -2, "H // 4"]), stop=rng.choice([3, -1]), step=rng.choice([2, -1, -2]))
    return [
        {"type": rng.choice(list(ACTIVATIONS))},
        {"type": "activation", "activation": rng.choice(list(ACTIVATIONS))},
        rng.choice(
            [
                {"type": "leaky_relu", "slope": rng.choice([0.1, -0.5])},
                {"type": "elu", "alpha": 0.5},
                {"type": "gelu", "approximate": "tanh"},
                {"type": "hard_sigmoid", "slope": 0.3},
                {"type": "clip", **some(rng, min=-0.25, max=0.5)},
                {"type": "dropout", "rate": 0.25},
            ]
        ),
        {"type": rng.choice(["softmax", "log_softmax"]), "axis": axis},
        {"type": "prelu", **rng.choice([{}, {"num_parameters": "channels"}, {"shared_axes": axes}])},
        {"type": "batch_norm", **norm(rng)},
        {"type": "group_norm", "groups": rng.choice([1, 2]), **norm(rng)},
        {"type": "layer_norm", **norm(rng), **some(rng, axes=axes)},
        {"type": "scale"},
        {"type": "dense", "units": 4, **some(rng, bias=False, activation=rng.choice(list(ACTIVATIONS)))},
        {"type": "flatten", **some(rng, axis=axis)},
        {"type": "reshape", "shape": target},
        {"type": "permute", "axes": order},
        {"type": "slice", **some(rng, axis=axis), **ends},
        {"type": "squeeze", **some(rng, axes=axis)},
        {"type": "unsqueeze", "axes": rng.sample(range(1, rank + 1), rng.randint(1, 2))},
        {"type": "concat", **pair, **some(rng, axis=axis)},
        {
            "type": "split",
            **some(rng, axis=axis),
            **rng.choice([{"parts": 2}, {"sizes": [1, 3]}, {"sizes": [2, "H - 2"]}]),
        },
        {"type": operation, **pair},
        {"type": operation, **pair},
        {"type": "matmul", **pair},
        {"type": "arithmetic", "op": operation, **operand, "reverse": flip(rng), "learned": flip(rng)},
        {"type": "expand", "shape": rng.choice([[3, *["_"] * rank], ["H"], [2, "_"]])},
        {"type": "math", "op": rng.choice(["abs", "erf", "sin", "cos"])},
        {"type": "reduce", "op": rng.choice(["mean", "sum", "max", "min"]), "axes": axes, "keepdims": flip(rng)},
    ]


def shapes_at(spec, sizes):
    """The shapes of the last layer's outputs, or None if the network does not run or grows large."""
    try:
        network = load(spec)
        report = convspec.shapes(network.with_settings(sizes))
    except convspec.ConvspecError:
        return None
    if not report.ok:
        return None
    shapes = [tensor.shape for tensor in report.graph.nodes[-1].outputs]
    sound = 1 < len(shapes[0]) < 6 and convspec.dims.product(shapes[0]) < MOST_VALUES
    return shapes if sound else None


def can_be_built(spec, sizes):
    """Whether the last layer avoids what the writers refuse: free sizes in what it holds, or a norm of one value."""
    network = load(spec).with_settings(sizes)
    report = convspec.shapes(network)
    if not report.ok:
        return False
    node = report.graph.nodes[-1]
    layer, x = node.layer, node.input_shapes[0]
    if node.type == "instance_norm" and set(layer.space(x)) == {1}:
        return False
    held = [size for shape in layer.weights(*node.input_shapes).values() for size in shape]
    held += [layer.channels(x)] if "_norm" in node.type or "pixel" in node.type else []
    return all(isinstance(size, int) for size in held)


@cache
def random_network(seed, length=6):
    """A spec whose every layer is an output, and sizes at which it runs: odd and even ones, or one fixed set."""
    rng = random.Random(seed)
    framework, layout = FRAMEWORKS[seed % 4], LAYOUTS[seed // 4 % 2]
    rank = rng.choice([1, 2, 2, 2, 3])
    space = ["H", "W", "D"][:rank]
    first = {"N": 2} | {name: rng.randint(3, 7 if rank == 3 else 12) for name in space}
    samples = [first, {name: size + 1 for name, size in first.items()}][: rng.choice([1, 2, 2])]
    spec = {"layout": layout, "input": ["N", 4, *space] if layout == LAYOUTS[0] else ["N", *space, 4], "layers": []}
    spec |= {"framework": framework} if framework else {}
    names = ["input"]
    shape = [first.get(size, size) for size in spec["input"]]
    for _ in range(length * 20):
        choices = spatial_layers(rng, len(shape) - 2, names) if len(shape) > 2 and rng.random() < 0.6 else []
        layer = {"name": f"l{len(names)}", "from": names[-1], **rng.choice(choices or other_layers(rng, shape, names))}
        longer = spec | {"layers": [*spec["layers"], layer]}
        found = [shapes_at(longer, sizes) for sizes in samples]
        if None in found or not can_be_built(longer, first if len(samples) == 1 else {}):
            continue
        spec, shape = longer, found[0][-1]
        names.append(layer["name"] + (f".{len(found[0]) - 1}" if len(found[0]) > 1 else ""))
        if len(names) > length:
            break
    spec["outputs"] = names[1:]
    if len(samples) == 1:
        return spec | {"constants": first}, [{}]
    return spec, samples


def random_paths(seed, length=14):
    """Simple layers under dotted names that nest, repeat and interleave, with branches and dead ends."""
    rng = random.Random(seed)
    parts = ["a", "b", "x", "y", "pad", "0", "0", "1", "1", "2"]
    names, layers, outer = ["input"], [], []
    while len(layers) < length:
        if rng.random() < 0.35:
            outer = [*outer[: rng.randint(0, 3)], *rng.choices(parts, k=rng.randint(0, 2))]
        name = ".".join([*outer, rng.choice(parts)])
        if name in names:
            continue
        source = names[-1] if rng.random() < 0.8 else rng.choice(names)
        conv = {"type": "conv1d", "filters": 2, "kernel": rng.randint(1, 3), "padding": "causal", "from": source}
        others = [{"type": kind, "from": source} for kind in ("tanh", "batch_norm", "identity")]
        merge = {"type": "subtract", "from": [source, rng.choice(names)]}
        layers.append({"name": name, **rng.choice([conv, conv, merge, *others])})
        names.append(name)
    return {"input": [2, 2, 5], "layers": layers, "outputs": sorted({names[-1], rng.choice(names[1:])})}
