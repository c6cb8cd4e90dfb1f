"""Reads the layers that Keras has joined up in memory into a `KerasModel`, whether or not it made a model of them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from convspec.diagnostics import Span
from convspec.layers import Array, np
from convspec.readers.importing.errors import in_running_order
from convspec.readers.importing.names import UniqueNames
from convspec.readers.keras.config import ModelParser, check_depth, kind_of
from convspec.readers.keras.model import (
    InboundNode,
    KerasLayer,
    KerasModel,
    TensorRef,
    declared_shape,
    mapped,
    with_lists,
)
from convspec.readers.keras.origins import origin_of
from convspec.readers.keras.recording import LiveCall, Recorder, node_of


class LiveReader:
    """Reads the layers and calls that a `Recorder` saw. It is also the model's `VariableStore`."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._keras = recorder, recorder.keras
        self.parser = ModelParser(is_keras2=recorder.is_keras2)
        self.places: dict[str, Span] = {}
        """Where each input is written."""
        self._layers: dict[str, Any] = {}
        self._weights_seen: set[int] = set()
        self._depth = 0

    def model(self, name: str, inputs: Sequence[Any], outputs: Any) -> KerasModel:
        """The model from `inputs` to `outputs`. With no `inputs`, it has those that `outputs` depend on."""
        recorder, names, uses = self._recorder, UniqueNames(), Counter[int]()
        check_depth(self._depth)
        nodes = self._nodes(inputs, recorder.tensors(outputs))
        inputs = inputs or [recorder.tensors(node.outputs)[0] for node in nodes if node.is_input]
        refs = {id(x): TensorRef(names.claim(x._keras_history[0].name), 0, 0) for x in inputs}
        first = [KerasLayer(refs[id(x)].layer, "InputLayer", {"batch_shape": tuple(x.shape)}) for x in inputs]
        self.places |= {refs[id(x)].layer: at[0] for x in inputs if (at := recorder.built_at.get(x._keras_history[0]))}
        by_node = {node_of(x): refs[id(x)] for x in inputs}

        def plain(value: Any) -> Any:
            if recorder.tensors(value):
                return by_node[node_of(value)]._replace(output=0 if id(value) in refs else value._keras_history[2])
            return np.asarray(value).tolist() if hasattr(value, "dtype") and hasattr(value, "shape") else value

        calls, declared = [], {}
        layer_names: dict[int, str] = {}
        for node in (node for node in nodes if node not in by_node):
            call = self._call_of(node)
            own = layer_names[id(call.layer)] = layer_names.get(id(call.layer)) or names.claim(call.layer.name)
            layer, args, kwargs = self._layer(call, node)
            ref = by_node[node] = TensorRef(own, uses[id(call.layer)], 0)
            uses[id(call.layer)] += 1
            origin = origin_of(call.layer, recorder.built_at.get(call.layer, ()), recorder.called_at.get(node, ()))
            args, kwargs = mapped(plain, with_lists([args, kwargs]))
            calls.append(InboundNode(layer._replace(name=own), ref.call, args, kwargs, origin))
            for index, y in enumerate(recorder.tensors(node.outputs)):
                declared[ref._replace(output=index)] = () if id(y) in recorder.guessed else declared_shape([*y.shape])
        keys, ends = UniqueNames(), list(map(plain, recorder.tensors(outputs)))
        words = sorted(outputs) if isinstance(outputs, dict) and len(outputs) == len(ends) else [y.layer for y in ends]
        named = {keys.claim(str(word)): ref for word, ref in zip(words, ends, strict=True)}
        return KerasModel(name, first, [each.name for each in first], calls, named, declared)

    def _nodes(self, inputs: Sequence[Any], outputs: list[Any]) -> list[Any]:
        """Keras's nodes between these tensors, in the order in which the code made them."""
        given, pending = {node_of(x) for x in inputs}, list(map(node_of, outputs))
        reads: dict[Any, list[Any]] = {}
        while pending:
            if (node := pending.pop()) not in reads:
                tensors = () if node in given or node.is_input else self._recorder.tensors([*self._call_of(node)[1:]])
                reads[node] = list(map(node_of, tensors))
                pending += reads[node]
        order = {node: index for index, node in enumerate(self._recorder.called_at)}
        return in_running_order({node: reads[node] for node in sorted(reads, key=lambda n: order.get(n, -1))}, str)

    def _call_of(self, node: Any) -> LiveCall:
        if self._recorder.is_keras2:
            call = LiveCall(node.layer, node.call_args, node.call_kwargs)
        else:
            call = LiveCall(node.operation, node.arguments.args, node.arguments.kwargs)
        layer, args, kwargs = call = self._recorder.failed.get(call.layer, call)
        if type(layer).__name__ in ("TFOpLambda", "SlicingOpLambda"):  # as they are saved: all but the first by name
            named = dict(zip(layer._call_spec.arg_names[1:], args[1:], strict=False))
            return LiveCall(layer, args[:1], {**named, **kwargs})
        return call

    def _layer(self, call: LiveCall, node: Any) -> tuple[KerasLayer, Any, Any]:
        """A layer as plain values, and the arguments that it takes in that form."""
        live, store = call.layer, str(id(call.layer))
        self._layers[store] = live
        entry = {"module": type(live).__module__, "class_name": type(live).__name__, "name": live.name, "config": {}}
        opaque = KerasLayer(live.name, kind_of(entry), {}, store=store)
        self._depth += 1
        try:
            if isinstance(live, self._keras.layers.Layer) and self._recorder.is_custom(live):
                if model := self._traced(call, node):
                    tensors = self._recorder.tensors([call.args, call.kwargs])
                    return opaque._replace(model=model), [tensors], {}
                return opaque, call.args, call.kwargs
            self._weights_seen |= set(map(id, getattr(live, "weights", ())))
            if isinstance(live, self._keras.Model):
                return opaque._replace(kind="Functional", model=self.whole(live)), call.args, call.kwargs
        finally:
            self._depth -= 1
        with suppress(Exception):  # it may wrap a layer that has no config
            entry["config"] = json.loads(json.dumps(self._keras.saving.serialize_keras_object(live)["config"]))
            return self.parser.layer(entry, store, ())._replace(built=None), call.args, call.kwargs
        return opaque._replace(kind=f"custom.{opaque.kind}"), call.args, call.kwargs

    def whole(self, model: Any) -> KerasModel:
        """Read a finished Functional or Sequential model."""
        is_sequential = isinstance(model, self._keras.Sequential)
        outputs = model.outputs if is_sequential else model.output
        found = self.model(model.name, model.inputs, outputs)
        keys = None if is_sequential else model.input
        return found._replace(input_keys=sorted(keys)) if isinstance(keys, dict) else found

    def _traced(self, call: LiveCall, node: Any) -> KerasModel | None:
        """A layer of the user's as the calls that it makes, if those account for its weights and its outputs."""
        recorder = self._recorder
        tensors = recorder.tensors([call.args, call.kwargs])
        inputs = {id(x): self._keras.Input(x.shape[1:], x.shape[0], dtype=x.dtype) for x in tensors}
        args, kwargs = mapped(lambda value: inputs.get(id(value), value), with_lists([call.args, call.kwargs]))
        recorder.goes_on = recorder.has_read_sizes = False
        try:
            with recorder.watching():
                outputs = recorder.inside(LiveCall(call.layer, args, kwargs))
            reads_sizes = recorder.has_read_sizes
            model = self.model(call.layer.name, [inputs[id(x)] for x in tensors], recorder.tensors(outputs))
        except Exception:  # it needs real tensors
            return None
        shapes, wanted = ([tuple(y.shape) for y in recorder.tensors(each)] for each in (outputs, node.outputs))
        is_open = any(None in tuple(x.shape)[1:] for x in tensors)
        if shapes != wanted or (reads_sizes and is_open) or not self._weights_seen >= set(map(id, call.layer.weights)):
            return None
        return model._replace(checks_inputs=False, reads_sizes=reads_sizes)

    def variable(self, layer: KerasLayer, index: int) -> Array:
        outermost = self._layers[layer.store.partition("/")[0]]
        inner = (each for each in outermost._flatten_layers() if each.name == layer.name)
        return np.asarray((next(inner) if "/" in layer.store else outermost).weights[index].numpy())
