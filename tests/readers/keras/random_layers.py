"""Random layers on random shapes, about half of which Keras refuses, held against Keras on real data."""

import json
import random
import warnings

import numpy as np

import convspec
from tests.readers.keras.comparing import flat


def _size(rng):
    return rng.choice([1, 2, 2, 3, 3, 4])


def _shape(rng, rank):
    """With a batch of 2. Now and then it has another rank than was asked for."""
    rank = max(rank + rng.choice([0] * 10 + [-1, 1]), 2)
    return (2, *(_size(rng) + 2 * (axis < rank - 1) * rng.randrange(2) for axis in range(1, rank)))


def _like(rng, shape, *free):
    """`shape` with the axes in `free` drawn again, and now and then another."""
    changes = (
        axis in free or axis - len(shape) in free or (axis and rng.random() < 0.08) for axis in range(len(shape))
    )
    return tuple(_size(rng) if changed else size for changed, size in zip(changes, shape, strict=True))


def _flags(rng, *names):
    return {name: rng.random() < 0.5 for name in names}


def _window(rng):
    return {"kernel_size": rng.randint(1, 4), "strides": rng.randint(1, 2), "padding": rng.choice(["same", "valid"])}


def _one_way(layers, rng):
    """A recurrent layer, the rank of its input, and its states' sizes."""
    options = _flags(rng, "return_sequences", "return_state")
    units, kind = _size(rng), rng.choice(["LSTM", "GRU", "SimpleRNN", "RNN", "ConvLSTM1D", "ConvLSTM2D"])
    if kind == "RNN":
        cells = [layers.GRUCell(_size(rng), **_flags(rng, "reset_after")), layers.LSTMCell(units)][rng.randrange(2) :]
        return layers.RNN(cells if len(cells) > 1 else cells[0], **options), 3, [units] * 2 * (len(cells) == 1)
    options |= _flags(rng, "use_bias", *["reset_after"] * (kind == "GRU"))
    if kind.startswith("Conv"):
        return getattr(layers, kind)(units, **_window(rng), **options), 3 + int(kind[-2]), []
    return getattr(layers, kind)(units, **options), 3, [units] * (1 + (kind == "LSTM"))


def recurrent(layers, rng):
    layer, rank, states = _one_way(layers, rng)
    if rng.random() < 0.4:
        layer = layers.Bidirectional(layer, merge_mode=rng.choice(["concat", "sum", "ave", "mul", None]))
        states *= 2
    shapes = [_shape(rng, rank), *((2, size + (rng.random() < 0.1)) for size in states if rng.random() < 0.95)]
    if len(shapes) == 1 or rng.random() < 0.5:
        return layer, shapes[:1], layer
    return layer, shapes, lambda x, *states: layer(x, initial_state=list(states))


def time_distributed(layers, rng):
    inner, rank = rng.choice(
        [
            (layers.Dense(3), 3),
            (layers.Conv2D(2, **_window(rng)), 5),
            (layers.MaxPooling1D(3), 4),
            (layers.Flatten(), 5),
            (layers.GlobalAveragePooling2D(), 5),
            (layers.BatchNormalization(), 4),
            (layers.LSTM(2), 4),
            (layers.Reshape((2, -1)), 4),
        ]
    )
    # Keras 3 skips the inner layer's check of its rank. A pool then runs over other axes, which convspec refuses.
    shape = (*_shape(rng, rank), 2)[:rank] if "Pool" in type(inner).__name__ else _shape(rng, rank)
    return (layer := layers.TimeDistributed(inner)), [shape], layer


def multi_head(layers, rng):
    rank = rng.choice([3, 3, 4])
    if hasattr(layers, "GroupQueryAttention") and rng.random() < 0.3:
        layer, rank = layers.GroupQueryAttention(_size(rng), 4, rng.choice([1, 2]), **_flags(rng, "use_bias")), 3
    else:
        layer = layers.MultiHeadAttention(
            *(_size(rng), _size(rng), rng.choice([None, 5])),
            output_shape=rng.choice([None, None, (5,), (2, 3)]),
            attention_axes=rng.choice([None, None, (1,), (rank - 2,)]),
            **_flags(rng, "use_bias"),
        )
    query = _shape(rng, rank)
    value = _like(rng, query, 1, *[-1] * rng.randrange(2))
    shapes = {"query": query, "value": value, "key": _like(rng, value, -1)}
    if rng.random() < 0.3:
        shapes["attention_mask"] = _like(rng, (2, query[1], value[1]))
    options = _flags(rng, "return_attention_scores")
    return layer, [*shapes.values()], lambda x, *xs: layer(x, **dict(zip([*shapes][1:], xs, strict=True)), **options)


def attention(layers, rng):
    scale, mode = _flags(rng, "use_scale"), rng.choice(["dot", "concat", None])
    layer = layers.Attention(score_mode=mode, **scale) if mode else layers.AdditiveAttention(**scale)
    query, options = _shape(rng, 3), _flags(rng, "return_attention_scores")
    key = _like(rng, query, -2 if len(query) > 2 else 1)
    shapes = rng.choice([[query, key], [query, _like(rng, key, -1), key]])
    return layer, shapes, lambda *xs: layer(list(xs), **options)


def products(layers, rng):
    if rng.random() < 0.5:
        layer, a = layers.Dot(rng.choice([1, 2, -1, (1, 2), (2, 1)])), _shape(rng, rng.randint(2, 4))
        return layer, [a, _like(rng, a)], lambda *xs: layer(list(xs))
    equation, rank, output = rng.choice(
        [("ab,bc->ac", 2, 3), ("abc,cde->abde", 3, (None, 2, 3)), ("...x,xc->...c", 4, 2), ("abc,bd->adc", 3, (2, 3))]
    )
    layer = layers.EinsumDense(equation, output, "relu", bias_axes=rng.choice([None, equation[-1]]))
    return layer, [_shape(rng, rank)], layer


def others(layers, rng):
    n, axis = rng.randint(1, 3), rng.choice([-1, 1, 2, 3])
    makers = [
        (lambda: getattr(layers, f"SpatialDropout{n}D")(0.1), n + 2),
        (
            lambda: getattr(layers, f"Conv{n}DTranspose")(2, **_window(rng), output_padding=rng.choice([None, 0, 1])),
            n + 2,
        ),
        (lambda: getattr(layers, f"Cropping{n}D")(1), n + 2),
        (lambda: layers.DepthwiseConv2D(**_window(rng), depth_multiplier=n), 4),
        (lambda: layers.SeparableConv1D(2, **_window(rng)), 3),
        (lambda: layers.Activation(rng.choice(["glu", "celu", "sparsemax", "softmax"])), n + 1),
        (lambda: layers.Dense(n, activation=layers.LeakyReLU()), n + 1),
        (lambda: layers.RMSNormalization(axis), 3),
        (lambda: layers.UnitNormalization(axis), 3),
        (lambda: layers.LayerNormalization(axis), 3),
        (lambda: layers.BatchNormalization(axis), 3),
        (lambda: layers.GroupNormalization(n, axis), 4),
        (lambda: layers.SpectralNormalization(layers.Conv1D(n, **_window(rng))), 3),
        (lambda: layers.Softmax((1, axis)[: min(n, 2)]), 4),
        (lambda: layers.CenterCrop(n + 1, 3), 4),
        (lambda: layers.RandomCrop(n + 1, 3), 4),
        (lambda: layers.Resizing(n, 3, "bicubic"), 4),
        (lambda: rng.choice([layers.RandomFlip(), layers.RandomZoom(0.1), layers.RandomContrast(0.1)]), 4),
        (layers.Masking, 3),
        (layers.PReLU, 3),
    ]
    make, rank = rng.choice(makers)
    return (layer := make()), [_shape(rng, rank)], layer


FAMILIES = (recurrent, time_distributed, multi_head, attention, products, others)


def _answer(keras, family, seed):
    """The outputs' shapes and the number of parameters; None if Keras cannot build the layer, or run it."""
    layer, shapes, apply = family(keras.layers, random.Random(seed))
    try:
        inputs = [keras.Input(batch_shape=shape) for shape in shapes]
        outputs = keras.Model(inputs, apply(*inputs))([np.ones(shape, "float32") for shape in shapes])
    except Exception:
        return None
    found = [tuple(y.shape) for y in flat(outputs)]
    return (found, layer.count_params()) if all(map(all, found)) else None


def _config(keras, family, seed, outputs):
    """The layer is never built: a stand-in notes its arguments, so that there is a config where Keras refuses."""
    layer, shapes, apply = family(keras.layers, random.Random(seed))
    is_keras2, entry, calls = not hasattr(keras, "ops"), keras.layers.serialize(layer), []
    names = [f"x{index}" for index in range(len(shapes))]
    layer.__class__ = type("Spy", (type(layer),), {"__call__": lambda _, x, **kwargs: calls.append((x, kwargs))})
    tensors = [{"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}} for name in names]
    apply(*([[name, 0, 0] for name in names] if is_keras2 else tensors))
    ((first, kwargs),) = calls
    if is_keras2:
        node = [[*ref, kwargs] for ref in (first if isinstance(first[0], list) else [first])]
    else:
        node = {"args": [first], "kwargs": kwargs}
    key = "batch_input_shape" if is_keras2 else "batch_shape"
    inputs = [{"class_name": "InputLayer", "name": n, "config": {key: s}} for n, s in zip(names, shapes, strict=True)]
    return {
        "layers": [*inputs, entry | {"name": "y", "inbound_nodes": [node]}],
        "input_layers": [[name, 0, 0] for name in names],
        "output_layers": [["y", 0, index] for index in range(outputs)],
    }


def compared(keras, family, seed):
    """Keras's answer, convspec's, and the config. convspec's is "partial" if it has none."""
    with warnings.catch_warnings(action="ignore"):
        wanted = _answer(keras, family, seed)
        config = _config(keras, family, seed, len(wanted[0]) if wanted else 1)
    report = convspec.shapes(convspec.loads(json.dumps(config)))
    found = [tensor.shape for tensor in report.graph.outputs.values()], report.graph.params
    return wanted, {"ok": found, "error": None, "partial": "partial"}[report.status], config


def assert_random_layers_agree(keras, family, seeds):
    answers = [compared(keras, family, seed) for seed in seeds]
    assert [each for each in answers if each[1] not in (each[0], "partial")] == []
    assert sum(found == "partial" for _, found, _ in answers) <= len(answers) / 5
