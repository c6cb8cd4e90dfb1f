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


def old(kind, name, *nodes, **config):
    return {"class_name": kind, "name": name, "config": {"name": name, **config}, "inbound_nodes": list(nodes)}


OLD_DIGITS = {  # as Keras 2.0 wrote a Sequential model
    "class_name": "Sequential",
    "keras_version": "2.0.6",
    "config": [
        old("Conv2D", "conv", batch_input_shape=[None, 6, 6, 1], filters=2, kernel_size=[3, 3], use_bias=False),
        old("Flatten", "flatten"),
        old("Dense", "dense", units=1, use_bias=False),
    ],
}


def old_functional(*layers):
    first = old("InputLayer", "x", batch_input_shape=[2, 4, 6])
    return {"layers": [first, *layers], "input_layers": [["x", 0, 0]], "output_layers": [[layers[-1]["name"], 0, 0]]}


def graph_node(op, constants, **attributes):
    node = {"op": op, "attr": {"T": {"type": "DT_FLOAT"}, **attributes}}
    return old("TensorFlowOpLayer", "y", [["x", 0, 0, {}]], node_def=node, constants=constants)


def on_x(kind, shape, *args, **config):
    return functional(shape, layer(kind, "a", list(args) or [tensor("x")], **config))


_GRU = layer("GRU", "gru", units=2, return_state=True)
_STACK = layer("StackedRNNCells", "stack", cells=[layer("LSTMCell", "cell", units=2)])
SMALL_CONFIGS = [
    OLD_DIGITS,
    old_functional(graph_node("Mean", {"1": 1}, keep_dims={"b": True})),
    old_functional(old("SlicingOpLambda", "y", ["x", 0, 0, {"slice_spec": [0, 1]}], function="__operators__.getitem")),
    old_functional(
        old("TFOpLambda", "s", ["x", 0, 0, {}], function="compat.v1.shape"),
        old("TFOpLambda", "y", ["x", 0, 0, {"shape": ["s", 0, 0]}], function="reshape"),
    ),
    on_x("Bidirectional", [2, None, 3], layer=_GRU, merge_mode="sum"),
    on_x("RNN", [2, 4, 3], cell=_STACK),
    on_x("ConvLSTM1D", [2, 4, 5, 3], filters=2, kernel_size=[3]),
    on_x("TimeDistributed", [None, 4, 5, 3], layer=layer("Conv1D", "conv", filters=2, kernel_size=3, activation="glu")),
    on_x("MultiHeadAttention", [2, 4, 3], tensor("x"), tensor("x"), num_heads=2, key_dim=3, attention_axes=[1]),
    on_x("Attention", [2, 4, 3], [tensor("x"), tensor("x")], use_scale=True),
    on_x("Dot", [2, 4, 3], [tensor("x"), tensor("x")], axes=[1, 1]),
    on_x("EinsumDense", [2, 4, 3], equation="abc,cd->abd", output_shape=[None, 2], bias_axes="d"),
]
