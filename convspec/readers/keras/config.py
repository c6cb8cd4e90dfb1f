"""A Keras config as plain values. Sequential and Functional models both become a list of calls."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from convspec import limits
from convspec.diagnostics import fault
from convspec.diagnostics.words import shortened
from convspec.readers.detect import NotANetwork
from convspec.readers.importing.faults import in_running_order, invalid
from convspec.readers.importing.names import Names
from convspec.readers.keras.values import Declared, Ref, declared_shape, decoded, leaves

_MODELS = ("Sequential", "Functional", "Model")


class Layer(NamedTuple):
    name: str
    kind: str
    """Its class. That of a `keras.ops` operation starts with `ops.`, and a custom one with its module."""
    config: Mapping[str, Any]
    built: Any
    """The input shape that its weights were made for, if the config says."""
    store: str
    """Where a `.keras` file has its variables. This also tells whether two layers are the same one."""
    model: Model | None = None

    def input_shape(self) -> Declared:
        shape = self.config.get("batch_shape") or (self.config.get("batch_size"), *self.config["shape"])
        if not all(size is None or type(size) is int for size in shape):
            raise invalid(f"the shape of the input `{shortened(self.name)}` must hold whole numbers or null")
        return tuple(shape)


class InboundNode(NamedTuple):
    """One call of a layer. A shared layer has several, numbered from 0."""

    layer: Layer
    number: int
    args: list[Any]
    kwargs: Mapping[str, Any]


class Model(NamedTuple):
    name: str
    inputs: list[Layer]
    input_keys: list[str]
    """What a dict of inputs calls each."""
    calls: list[InboundNode]
    outputs: dict[str, Ref]
    declared: Mapping[Ref, Declared]
    """Every tensor that is read, with its shape if the config has it."""
    depth: int
    """How many models are nested in each other here, with this one."""


def is_model(data: Any) -> bool:
    """`to_json` writes a class and its config; `get_config` gives that config alone."""
    config = data.get("config", data) if isinstance(data, dict) else None
    layers = config.get("layers") if isinstance(config, dict) else None
    return isinstance(layers, list) and any(isinstance(layer, dict) and "class_name" in layer for layer in layers)


class Parser:
    def __init__(self) -> None:
        self.data_format: str | None = None
        """That of the first layer that has one."""
        self.layer_names: Counter[str] = Counter()
        self._shared: dict[Any, Layer] = {}

    def model(self, data: Mapping[str, Any]) -> Model:
        if "class_name" in data and _kind(data) not in _MODELS:
            raise invalid(
                f"the model is a `{shortened(str(data['class_name']))}`, whose class may do more than its config says",
                "save `keras.Model(model.inputs, model.outputs)`",
            )
        model = self._model(data.get("config", data), _built(data), "")
        if not model.inputs[0].config:
            raise invalid("the model has no input shape", "start it with `keras.Input(shape)`")
        return model

    def _model(self, config: Mapping[str, Any], built: Any, store: str) -> Model:
        _check_depth(store.count("layers/"))
        counts: Counter[str] = Counter()
        layers = [self._layer(entry, store, counts) for entry in config["layers"]]
        name = str(config.get("name") or "model")
        if "input_layers" in config:
            return _functional(name, config, layers)
        return _sequential(name, layers, built or config.get("build_input_shape"))

    def _layer(self, entry: Mapping[str, Any], outer: str, counts: Counter[str]) -> Layer:
        """Keras saves the layers of one class as `conv2d`, `conv2d_1` and so on; `counts` says how far each has got."""
        kind, config, word = _kind(entry), entry["config"], _snake_case(entry["class_name"])
        if "batch_input_shape" in config or any(isinstance(node, list) for node in entry.get("inbound_nodes", ())):
            message = "this is a Keras 2 model, and convspec reads those of Keras 3"
            raise NotANetwork(*invalid(message, "load it in Keras 3 and save it again").diagnostics)
        store = f"{outer}layers/{word}" + (f"_{counts[word]}" if counts[word] else "")
        if not kind.startswith("ops."):
            counts[word] += 1
        identity = entry.get("shared_object_id")
        if identity in self._shared:  # one layer in two models, which is saved where it comes first
            return self._shared[identity]
        name = str(entry.get("name") or config.get("name") or store.rpartition("/")[2])
        self.layer_names[name] += 1
        if kind in _MODELS:
            layer = Layer(name, kind, {}, _built(entry), store, self._model(config, None, f"{store}/"))
        else:
            layer = Layer(name, kind, {key: decoded(value) for key, value in config.items()}, _built(entry), store)
            if kind != "Flatten":
                self.data_format = self.data_format or layer.config.get("data_format")
        if identity is not None:
            self._shared[identity] = layer
        return layer


def _depth(layers: list[Layer]) -> int:
    """A shared model is parsed once, so the models inside it may be nested deeper than the text is."""
    inside = max((layer.model.depth for layer in layers if layer.model), default=0)
    _check_depth(inside)
    return inside + 1


def _check_depth(depth: int) -> None:
    if depth > limits.BLOCK_DEPTH:
        raise fault("limit-exceeded", f"models are nested deeper than the limit of {limits.BLOCK_DEPTH}")


def _kind(entry: Mapping[str, Any]) -> str:
    name, module = str(entry["class_name"]), entry.get("module", "keras")
    if not isinstance(module, str) or module.partition(".")[0] != "keras":
        return f"{module or 'custom'}.{name}"
    return f"ops.{name}" if module.startswith(("keras.src.ops", "keras.src.activations", "keras.ops")) else name


def _built(entry: Mapping[str, Any]) -> Any:
    return decoded((entry.get("build_config") or {}).get("input_shape"))


def _snake_case(name: str) -> str:
    """As Keras names the place of a class's weights: `Conv2DTranspose` is `conv2d_transpose`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", re.sub(r"\W", "", name)).lower()


def _sequential(name: str, layers: list[Layer], built: Any) -> Model:
    if layers and layers[0].kind == "InputLayer":
        first, *layers = layers
    else:
        built = built or (layers and layers[0].built)
        first = Layer("input", "InputLayer", {"batch_shape": built} if built else {}, None, "")
    uses = Counter([first.name])
    last, calls, declared = Ref(first.name, 0, 0), [], {}
    for layer in layers:
        calls.append(InboundNode(layer, uses[layer.name], [last], {}))
        declared[last] = declared_shape(layer.built)
        last = Ref(layer.name, uses[layer.name], 0)
        uses[layer.name] += 1
    return Model(name, [first], [first.name], calls, {last.layer: last}, declared, _depth(layers))


def _functional(name: str, config: Mapping[str, Any], layers: list[Layer]) -> Model:
    for twice, count in Counter(layer.name for layer in layers).items():
        if count > 1:
            raise invalid(f"two layers are called `{shortened(twice)}`")
    by_name = {layer.name: layer for layer in layers}
    declared: dict[Ref, Declared] = {}
    calls = {}
    for layer, entry in zip(layers, config["layers"], strict=True):
        for number, node in enumerate(entry.get("inbound_nodes", ())):
            args, kwargs = (decoded(part, declared) for part in (node["args"], node.get("kwargs", {})))
            calls[layer.name, number] = InboundNode(layer, number, list(args), dict(kwargs))
    inputs, names = list(_ends(decoded(config["input_layers"]), by_name)), Names()
    outputs = {names.claim(key): ref for key, ref in _ends(decoded(config["output_layers"]), by_name)}
    declared = dict.fromkeys(outputs.values(), ()) | declared
    given = {(ref.layer, 0) for _, ref in inputs}
    for ref in (*declared, *(ref for _, ref in inputs)):
        if ref.layer not in by_name or not (ref[:2] in calls or ref[:2] in given):
            raise invalid(f"the model reads an output of `{shortened(ref.layer)}` that no layer gives")
    if not inputs or not outputs:
        raise invalid(f"the model `{shortened(name)}` has no {'outputs' if inputs else 'inputs'}")
    input_layers = [by_name[ref.layer] for _, ref in inputs]
    for layer in input_layers:
        if layer.kind != "InputLayer":
            raise invalid(f"the input `{shortened(layer.name)}` is not an `InputLayer`")
        layer.input_shape()  # refuses a malformed one now, in a nested model too
    return Model(name, input_layers, [key for key, _ in inputs], _in_order(calls), outputs, declared, _depth(layers))


def _ends(value: Any, layers: Mapping[str, Layer], key: str = "") -> Iterator[tuple[str, Ref]]:
    """A model's inputs or outputs, each with its key in a dict or else its layer's name."""
    if isinstance(value, dict):
        for inner in sorted(value):
            yield from _ends(value[inner], layers, inner)
    elif isinstance(value[0], str):
        ref = Ref.of(value)
        # Here, though not in a call's arguments, a Functional model's calls count from 1.
        if ref.call and ref.layer in layers and layers[ref.layer].kind == "Functional":
            ref = ref._replace(call=ref.call - 1)
        yield key or ref.layer, ref
    else:
        for item in value:
            yield from _ends(item, layers, key)


def _in_order(calls: Mapping[tuple[str, int], InboundNode]) -> list[InboundNode]:
    """The config's own order, unless a layer that is called twice needs a later layer in between."""
    reads = {
        key: [ref[:2] for ref in leaves([call.args, call.kwargs]) if isinstance(ref, Ref) and ref[:2] in calls]
        for key, call in calls.items()
    }
    return [calls[key] for key in in_running_order(reads, lambda key: f"the layer `{shortened(key[0])}`")]
