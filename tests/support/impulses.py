"""Random 1-D networks, and the executor as a witness of which inputs each output depends on."""

import numpy as np

import convspec
from convspec.execute.run import execute
from tests.support.networks import spec


def dependence(layers, length):
    """A matrix that says whether output o changes when input i does. None if the network does not run."""
    network = spec(layers, [length + 1, 1, length])
    if not convspec.shapes(network).ok:
        return None

    def positive(node, arrays):
        shapes = node.layer.weights(*node.input_shapes)
        return {name: np.full(shape, 0.0 if name == "bias" else 1.0) for name, shape in shapes.items()}

    impulses = np.eye(length + 1, length)[:, None]  # the last sample is all zeros
    *_, (_, y) = execute(network.graph, {"input": impulses}, positive)
    return (np.abs(y[:-1] - y[-1]) > 1e-12).any(axis=1).T


def conv(kernel, **options):
    return {"type": "conv1d", "filters": 1, "kernel": kernel, **options}


def random_layer(rng, *, causal=False, modes=("zeros",)):
    kernel, stride, dilation = rng.randint(1, 4), rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2, 3])
    pair = [[rng.randint(0, 3), rng.randint(0, 3)]]
    padding = "causal" if causal and rng.random() < 0.8 else rng.choice(["valid", "same", "same_lower", "full", pair])
    window = {"kernel": kernel, "stride": stride, "padding": padding}
    crop = [[0 if causal else rng.randint(0, 2), rng.randint(0, 2)]]
    return rng.choice(
        [
            *[conv(**window, dilation=dilation, padding_mode=rng.choice(modes))] * 4,
            {"type": "avg_pool1d", **window, "ceil_mode": rng.random() < 0.5},
            {"type": "conv_transpose1d", "filters": 1, **window, "dilation": dilation, "padding": crop},
            {"type": "upsample", "scale": rng.choice([2, 3]), "mode": rng.choice(["nearest", "nearest", "linear"])},
            {"type": "pad", "padding": pair, "mode": rng.choice(modes)},
            {"type": "crop", "cropping": crop},
            {"type": "slice", "axis": 2, "start": crop[0][0], "step": stride},
        ]
    )


def random_layers(rng, **options):
    """A chain, in which some links are a branch that goes down and up again beside a shortcut."""
    layers = [{"name": "start", "type": "identity"}]
    for index in range(1, rng.randint(2, 5)):
        if rng.random() < 0.3:
            padding = "causal" if options.get("causal") and rng.random() < 0.8 else "same"
            stride = rng.choice([1, 2, 3])
            layers += [
                conv(rng.randint(1, 4), stride=stride, padding=padding),
                {"type": "upsample", "scale": stride},
                {"type": "crop", "like": layers[-1]["name"]},
                {"type": "add", "from": [layers[-1]["name"], "prev"]},
            ]
        else:
            layers.append(random_layer(rng, **options))
        layers[-1] = {**layers[-1], "name": f"link{index}"}
    return layers
