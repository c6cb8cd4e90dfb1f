"""Holds the reader against a model in Keras itself."""

import numpy as np

import convspec
from convspec.dims import evaluate


def assert_same_layers(model):
    network = convspec.loads(model.to_json())
    assert convspec.check(network).ok
    assert network.graph.params == model.count_params()
    shapes = {entry.path: entry.outputs[0].shape for entry in network.graph.layers}
    sizes = dict.fromkeys(network.graph.sizes, 64)
    for layer in model.layers[1:]:
        solved = [evaluate(size, sizes) for size in shapes[layer.name]]
        assert [n and size for n, size in zip(layer.output.shape, solved, strict=True)] == list(layer.output.shape)


def saved(model, folder, suffix="keras"):
    """With weights that all differ, so that one in the wrong place shows."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        values = random.uniform(0.1 if len(weight.shape) < 2 else -0.5, 0.5, weight.shape)
        weight.assign(np.asarray(values, weight.numpy().dtype))
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()
    model.save(path := folder / f"model.{suffix}")
    return path


def flat(value):
    value = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
    return [leaf for item in value for leaf in flat(item)] if isinstance(value, list | tuple) else [value]


def assert_same_values(model, path):
    network = convspec.load(path)
    assert convspec.verify(network).ok
    assert network.graph.params == model.count_params()
    x = np.random.default_rng(1).normal(size=(2, *model.input_shape[1:])).astype("float32")
    for (output, y), expected in zip(convspec.run(network, x).items(), flat(model(x, training=False)), strict=True):
        np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4, err_msg=output, strict=True)
