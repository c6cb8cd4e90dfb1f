"""Holds the reader against a model in Keras itself."""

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
