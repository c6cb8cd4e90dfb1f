"""Reads a Keras config, which is JSON, into a `KerasModel`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from convspec import limits
from convspec.diagnostics import fault
from convspec.diagnostics.words import shortened
from convspec.graph.builder import too_many_layers
from convspec.readers.detect import Unchecked
from convspec.readers.importing.errors import in_running_order, invalid
from convspec.readers.importing.names import UniqueNames
from convspec.readers.keras import keras2
from convspec.readers.keras.model import (
    DeclaredShape,
    InboundNode,
    KerasLayer,
    KerasModel,
    TensorRef,
    declared_shape,
    decoded,
    leaves,
    mapped,
)

PARTS = ("layer", "backward_layer", "cell", "cells", "activation")
"""The keys of a config that may hold other layers."""
_MODELS = ("Sequential", "Functional")


def is_model(data: Any) -> bool:
    """Whether JSON is a model: a class and its config from `to_json`, or the config alone from `get_config`."""
    config = data.get("config", data) if isinstance(data, dict) else None
    # Up to Keras 2.2, a Sequential model's config is its list of layers.
    layers = config.get("layers") if isinstance(config, dict) else config and data.get("class_name") and config
    return isinstance(layers, list) and any(isinstance(layer, dict) and "class_name" in layer for layer in layers)


def parsed(data: Mapping[str, Any], version: str) -> tuple[KerasModel, ModelParser]:
    """The model, and the parser with what it noted. `version` is that of the Keras that wrote it, if known."""
    config = data.get("config", data)
    if version.startswith(("0", "1")):
        raise _too_old()
    if "class_name" in data and kind_of(data) not in _MODELS:
        message = f"the model is a `{shortened(str(data['class_name']))}`, whose class may do more than its config says"
        raise Unchecked(*invalid(message, "save `keras.Model(model.inputs, model.outputs)`").diagnostics)
    parser = ModelParser(is_keras2=version.startswith("2") or keras2.is_keras2(config), is_saved=bool(version))
    model = parser.model(config, _built(data), "", ())
    if not model.inputs[0].config:
        raise Unchecked(*invalid("the model has no input shape", "start it with `keras.Input(shape)`").diagnostics)
    return model, parser


class ModelParser:
    """Reads a model's config and those of the models inside it, which may share layers."""

    def __init__(self, *, is_keras2: bool, is_saved: bool = False) -> None:
        """`is_saved` says that Keras wrote the config, so that nothing is left out of it."""
        self.data_format: str | None = None
        """The `data_format` of the first layer that has one."""
        self.layer_names: Counter[str] = Counter()
        self._is_keras2, self._is_saved = is_keras2, is_saved
        self._count = 0
        self._shared: dict[Any, KerasLayer] = {}

    def model(self, config: Any, built: Any, store: str, owners: tuple[str, ...]) -> KerasModel:
        config = {"layers": config} if isinstance(config, list) else config
        self._count += len(config["layers"])
        if self._count > limits.LAYERS:
            raise too_many_layers(None)
        counts: Counter[str] = Counter()
        layers = [self.layer(entry, store + _place(entry, counts), owners) for entry in config["layers"]]
        name = str(config.get("name") or "model")
        if "input_layers" in config:
            return _functional(name, config, layers, is_keras2=self._is_keras2)
        if self._is_keras2 and layers:
            built = decoded(config["layers"][0]["config"]).get("batch_input_shape") if not layers[0].model else built
        return _sequential(name, layers, built or decoded(config.get("build_input_shape")))

    def layer(self, entry: Mapping[str, Any], store: str, owners: tuple[str, ...], *, named: bool = True) -> KerasLayer:
        """Read one layer. A wrapped one is not `named` in the path to its weights in an `.h5` file."""
        check_depth(store.count("/") // 2)
        kind, config, identity = kind_of(entry), entry["config"], entry.get("shared_object_id")
        if identity in self._shared:  # one layer in two models, which is saved where it comes first
            return self._shared[identity]
        name = str(entry.get("name") or (isinstance(config, dict) and config.get("name")) or store.rpartition("/")[2])
        self.layer_names[name] += 1
        owners = (*owners, name) if named else owners
        layer = KerasLayer(name, kind, {}, _built(entry), store, owners)
        if kind in _MODELS:
            layer = layer._replace(model=self.model(config, None, f"{store}/", owners))
        else:
            layer = self._configured(layer, entry)
        # What is shared is parsed once, so it may be nested deeper than the text is.
        inside = [call.layer for call in layer.model.calls] if layer.model else chain(*layer.parts.values())
        layer = layer._replace(depth=max((each.depth + 1 for each in inside), default=0))
        check_depth(layer.depth)
        if identity is not None:
            self._shared[identity] = layer
        return layer

    def _configured(self, layer: KerasLayer, entry: Mapping[str, Any]) -> KerasLayer:
        kind, config, parts = layer.kind, entry["config"], {}
        for key in PARTS:
            inner = config.get(key) if isinstance(config.get(key), list) else [config.get(key)]
            if all(isinstance(each, dict) and isinstance(each.get("config"), dict | list) for each in inner):
                stores = (f"{layer.store}/{key}" + f"/{index}" * (key == "cells") for index in range(len(inner)))
                parts[key] = [
                    self.layer(each, store, layer.owners, named=key != "layer")
                    for each, store in zip(inner, stores, strict=True)
                ]
        config = {key: None if key in parts else decoded(value) for key, value in config.items()}
        if self._is_keras2:
            if keras2.is_keras1(entry):
                raise _too_old()
            kind, config = keras2.upgraded(kind, config)
        elif self._is_saved and not {"module", "trainable", "batch_shape"} & {*entry, *config}:
            # In an `.h5` file, only this tells `ops.add` from the layer `Add`. One layer leaves the key out too.
            kind = kind if kind.startswith("SpatialDropout") else f"ops.{kind}"
        if kind != "Flatten":
            self.data_format = self.data_format or config.get("data_format")
        return layer._replace(kind=kind, config=config, parts=parts, is_keras2=self._is_keras2)


def _too_old() -> Unchecked:
    message = "this is a Keras 1 model, and convspec reads those of Keras 2 and 3"
    return Unchecked(*invalid(message, "load it in Keras 2.2 and save it again").diagnostics)


def _place(entry: Mapping[str, Any], counts: Counter[str]) -> str:
    """Keras saves the layers of one class as `conv2d`, `conv2d_1` and so on; `counts` says how far each has got."""
    word = _snake_case(entry["class_name"])
    place = f"layers/{word}" + (f"_{counts[word]}" if counts[word] else "")
    counts[word] += not kind_of(entry).startswith("ops.")
    return place


def check_depth(depth: int) -> None:
    if depth > limits.BLOCK_DEPTH:
        raise fault("limit-exceeded", f"models are nested deeper than the limit of {limits.BLOCK_DEPTH}")


def kind_of(entry: Mapping[str, Any]) -> str:
    name, module = str(entry["class_name"]), entry.get("module", "keras")
    if not isinstance(module, str) or not re.match(r"(tf_|tensorflow\.(python\.)?)?keras\b", module):
        return f"{module or 'custom'}.{name}"
    if module.startswith(("keras.src.ops", "keras.src.activations", "keras.ops")):
        return f"ops.{name}"
    return "Functional" if name == "Model" else name


def _built(entry: Mapping[str, Any]) -> Any:
    build = entry.get("build_config") or {}
    return decoded(build.get("input_shape") or (build.get("shapes_dict") or {}).get("sequences_shape"))


def _snake_case(name: str) -> str:
    """As Keras names the place of a class's weights: `Conv2DTranspose` is `conv2d_transpose`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", re.sub(r"\W", "", name)).lower()


def _sequential(name: str, layers: list[KerasLayer], built: Any) -> KerasModel:
    if layers and layers[0].kind == "InputLayer":
        first, *layers = layers
    else:
        inner = layers[0].model if layers else None
        built = built or (layers and layers[0].built) or (inner and inner.inputs[0].config.get("batch_shape"))
        first = KerasLayer("input", "InputLayer", {"batch_shape": built} if built else {})
    uses = Counter([first.name])
    last, calls, declared = TensorRef(first.name, 0, 0), [], {}
    for layer in layers:
        calls.append(InboundNode(layer, uses[layer.name], [last], {}))
        declared[last] = declared_shape(layer.built)
        last = TensorRef(layer.name, uses[layer.name], 0)
        uses[layer.name] += 1
    is_shaped = bool(first.config and first.input_shape())
    return KerasModel(name, [first], [first.name], calls, {last.layer: last}, declared, is_shaped)


def _functional(name: str, config: Mapping[str, Any], layers: list[KerasLayer], *, is_keras2: bool) -> KerasModel:
    for twice, count in Counter(layer.name for layer in layers).items():
        if count > 1:
            raise invalid(f"two layers are called `{shortened(twice)}`")
    by_name = {layer.name: layer for layer in layers}
    declared: dict[TensorRef, DeclaredShape] = {}
    calls = {}
    for layer, entry in zip(layers, config["layers"], strict=True):
        for number, node in enumerate(entry.get("inbound_nodes", ())):
            if is_keras2:
                args, kwargs = keras2.arguments(node)
            else:
                args, kwargs = (decoded(part, declared) for part in (node["args"], node.get("kwargs", {})))
            calls[layer.name, number] = InboundNode(layer, number, list(args), dict(kwargs))
    inputs, names = list(_ends(decoded(config["input_layers"]))), UniqueNames()
    outputs = {names.claim(key): ref for key, ref in _ends(decoded(config["output_layers"]))}
    # A nested model's calls may count from 1. In Keras 3, a Functional one's do so among the outputs alone.
    if is_keras2:
        read = {ref[:2] for ref in (*outputs.values(), *_reads(*calls.values()))}
        late = {layer.name for layer in layers if layer.model and (layer.name, 0) not in read}
        for key, call in calls.items():
            calls[key] = call._replace(args=_from_0(call.args, late), kwargs=_from_0(call.kwargs, late))
    else:
        late = {layer.name for layer in layers if layer.kind == "Functional"}
    outputs = _from_0(outputs, late)
    declared = dict.fromkeys([*outputs.values(), *_reads(*calls.values())], ()) | declared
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
    return KerasModel(name, input_layers, [key for key, _ in inputs], _in_order(calls), outputs, declared)


def _reads(*calls: InboundNode) -> list[TensorRef]:
    return [ref for call in calls for ref in leaves([call.args, call.kwargs]) if isinstance(ref, TensorRef)]


def _from_0(value: Any, layers: set[str]) -> Any:
    def earlier(ref: Any) -> Any:
        return (
            ref._replace(call=ref.call - 1) if isinstance(ref, TensorRef) and ref.layer in layers and ref.call else ref
        )

    return mapped(earlier, value)


def _ends(value: Any, key: str = "") -> Iterator[tuple[str, TensorRef]]:
    """A model's inputs or outputs, each with its key in a dict or else its layer's name."""
    if isinstance(value, dict):
        for inner in sorted(value):
            yield from _ends(value[inner], inner)
    elif value and isinstance(value[0], str):
        yield key or value[0], TensorRef.of(value)
    else:
        for item in value:
            yield from _ends(item, key)


def _in_order(calls: Mapping[tuple[str, int], InboundNode]) -> list[InboundNode]:
    """The config's own order, unless a layer that is called twice needs a later layer in between."""
    reads = {key: [ref[:2] for ref in _reads(call) if ref[:2] in calls] for key, call in calls.items()}
    return [calls[key] for key in in_running_order(reads, lambda key: f"the layer `{shortened(key[0])}`")]
