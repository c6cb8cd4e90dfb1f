"""Walks a Keras model's calls. A nested model becomes a block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from convspec.diagnostics import Diagnostic, Span
from convspec.diagnostics.words import quoted, shortened
from convspec.dims import Shape, Size
from convspec.graph import Origin, Tensor
from convspec.graph.builder import Builder
from convspec.readers.importing.context import ImportContext
from convspec.readers.importing.faults import INVALID
from convspec.readers.importing.inputs import Input
from convspec.readers.importing.names import identifier
from convspec.readers.keras import activations, layers, operations, preprocessing  # noqa: F401
from convspec.readers.keras.archive import Archive
from convspec.readers.keras.call import TRANSLATIONS, LayerCall
from convspec.readers.keras.config import InboundNode, Model
from convspec.readers.keras.keys import slips, unknown_keys
from convspec.readers.keras.values import Declared, Ref, declared_shape, leaves


class KerasImporter(ImportContext):
    def __init__(
        self, builder: Builder, inputs: Sequence[Input], archive: Archive | None, places: Mapping[str, Span]
    ) -> None:
        super().__init__(builder, inputs)
        self.archive = archive
        self.has_every_value = True
        self._places = places
        builder.graph.input_spans |= {given.name: places.get(given.name) for given in inputs}

    def run(self, model: Model) -> None:
        inputs = [self.builder.graph.inputs[layer.name] for layer in model.inputs]
        for name, tensor in zip(model.outputs, self._walk(model, inputs, "", None), strict=True):
            self.builder.output(name, tensor)

    def _walk(self, model: Model, inputs: Sequence[Tensor], prefix: str, training: Any) -> list[Tensor]:
        results: dict[tuple[str, int], Sequence[Tensor]] = {
            (layer.name, 0): [tensor] for layer, tensor in zip(model.inputs, inputs, strict=True)
        }
        output_counts = {ref[:2]: ref.output + 1 for ref in sorted(model.declared)}

        def resolved(value: Any) -> Any:
            if isinstance(value, Ref):
                outputs = results[value[:2]]
                if value.output < len(outputs) or outputs[0].shape is None:
                    return outputs[min(value.output, len(outputs) - 1)]
                message = f"the model reads output {value.output} of `{value.layer}`, which has only {len(outputs)}"
                return self.builder.fail(INVALID, message, None, Origin(self._places.get(value.layer)))
            if isinstance(value, dict):
                return {key: resolved(item) for key, item in value.items()}
            return [resolved(item) for item in value] if isinstance(value, list) else value

        # A layer's first call keeps its name, so those are named before the later ones.
        first_calls_first = sorted(model.calls, key=lambda node: node.number > 0)
        paths = {_key(node): self.names.claim(prefix + identifier(node.layer.name)) for node in first_calls_first}
        for node in model.calls:
            key, origin = _key(node), Origin(self._places.get(node.layer.name))
            kwargs = resolved(node.kwargs)
            if kwargs.get("training") is None:
                kwargs["training"] = training
            call = LayerCall(self, node.layer, paths[key], resolved(node.args), kwargs, origin)
            if node.layer.model:
                results[key] = self._nested(call, node.layer.model)
            else:
                declared = [model.declared.get(Ref(*key, index), ()) for index in range(output_counts.get(key, 1))]
                results[key] = self._translate(call, declared)
        return [resolved(ref) for ref in model.outputs.values()]

    def _translate(self, call: LayerCall, declared: list[Declared]) -> Sequence[Tensor]:
        if not declared[0] and call.operator == "Lambda" and (shape := declared_shape(call.config.get("output_shape"))):
            declared = [(None, *shape)]
        shapes = [_known(shape, call) for shape in declared]
        translate = TRANSLATIONS.get(call.operator)
        if any(slips(call.layer)):
            translate = _refuse_slip
        else:
            self._note_unknown_keys(call)
        return call.attempt(translate, shapes, params=None, node=call.layer.name)

    def _note_unknown_keys(self, call: LayerCall) -> None:
        """One that is null or false is taken for a later Keras's feature, switched off."""
        if keys := quoted(shortened(key) for key in unknown_keys(call.layer) if call.config[key]):
            message = f"layer `{call.path}`: convspec knows no {keys} in a `{call.operator}`"
            note = "Keras refuses a key that its own version lacks"
            self.builder.note(Diagnostic(INVALID, message, call.origin.span, "warning", call.path, notes=(note,)))
            self.builder.unchecked(f"`{call.path}` is read without {keys}")

    def _nested(self, call: LayerCall, model: Model) -> Sequence[Tensor]:
        given = call.argument(0, "inputs")
        if isinstance(given, dict) and given.keys() >= set(model.input_keys):
            given = [given[key] for key in model.input_keys]
        inputs = [tensor for tensor in leaves(given) if isinstance(tensor, Tensor)]
        if len(inputs) != len(model.inputs):
            message = f"the model takes {len(model.inputs)} inputs, but gets {len(inputs)}"
            return [self.builder.fail(INVALID, message, call.path, call.origin)]
        with self.builder.block(call.path, call.operator.lower(), inputs, call.origin) as block:
            # Keras holds a nested Functional model to its own input shape. Freeing the sizes lifts that too.
            if self.as_declared and call.operator != "Sequential":
                pairs = zip(inputs, model.inputs, strict=True)
                inputs = [
                    self.builder.expect(x, (None, *layer.input_shape()[1:]), call.path, call.origin)
                    for x, layer in pairs
                ]
            block.outputs = tuple(self._walk(model, inputs, f"{call.path}.", call.kwargs["training"]))
        return block.outputs


def _refuse_slip(call: LayerCall) -> Tensor:
    raise ValueError(next(slips(call.layer)))


def _key(node: InboundNode) -> tuple[str, int]:
    return node.layer.name, node.number


def _known(declared: Declared, call: LayerCall) -> Shape | None:
    """A declared shape, if all that it leaves open is the batch."""
    shape: list[Size | None] = list(declared)
    if shape and shape[0] is None and call.tensors and call.tensors[0].shape:
        shape[0] = call.tensors[0].shape[0]
    known = tuple(size for size in shape if size is not None)
    return known if known and len(known) == len(shape) else None
