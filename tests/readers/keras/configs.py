"""Keras configs, written without Keras."""

import json
import zipfile

import convspec
from tests.support import ROOT

DIGITS = ROOT / "examples/models/digits.json"  # as Keras wrote it
ODD_VALUES = [None, -1, 0, 1.5, 99, "", "x", True, [], [None], [[1]], {}, {"a": 1}]


def tensor(name, call=0, shape=None):
    return {"class_name": "__keras_tensor__", "config": {"shape": shape, "keras_history": [name, call, 0]}}


def layer(kind, name, *calls, module="keras.layers", **config):
    nodes = [{"args": list(args), "kwargs": {}} for args in calls]
    return {
        "module": module,
        "class_name": kind,
        "name": name,
        "config": {"name": name, **config},
        "inbound_nodes": nodes,
    }


def functional(shape, *layers, output=None):
    first = layer("InputLayer", "x", batch_shape=shape)
    last = output or [layers[-1]["name"], len(layers[-1]["inbound_nodes"]) - 1, 0]
    return {"name": "net", "layers": [first, *layers], "input_layers": ["x", 0, 0], "output_layers": last}


def loaded(config, **settings):
    return convspec.loads(json.dumps(config), settings=settings)


def output_shapes(network):
    return [tensor.shape for tensor in network.graph.outputs.values()]


def archive(path, config, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as file:
        file.writestr("metadata.json", "{}")
        file.writestr("config.json", config)
    return path


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        if not str(key).endswith("izer"):
            yield value, key
            yield from places(value[key])
