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
from convspec.readers.keras.config import Call, Model
from convspec.readers.keras.keys import slips, unknown_keys
from convspec.readers.keras.use import TRANSLATIONS, Use
from convspec.readers.keras.values import Declared, Ref, declared_shape, leaves


class Lowering(ImportContext):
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
        first_calls_first = sorted(model.calls, key=lambda call: call.number > 0)
        paths = {_key(call): self.names.claim(prefix + identifier(call.layer.name)) for call in first_calls_first}
        for call in model.calls:
            key, origin = _key(call), Origin(self._places.get(call.layer.name))
            kwargs = resolved(call.kwargs)
            if kwargs.get("training") is None:
                kwargs["training"] = training
            use = Use(self, call.layer, paths[key], resolved(call.args), kwargs, origin)
            if call.layer.model:
                results[key] = self._nested(use, call.layer.model)
            else:
                declared = [model.declared.get(Ref(*key, index), ()) for index in range(output_counts.get(key, 1))]
                results[key] = self._translate(use, declared)
        return [resolved(ref) for ref in model.outputs.values()]

    def _translate(self, use: Use, declared: list[Declared]) -> Sequence[Tensor]:
        if not declared[0] and use.operator == "Lambda" and (shape := declared_shape(use.config.get("output_shape"))):
            declared = [(None, *shape)]
        shapes = [_known(shape, use) for shape in declared]
        translate = TRANSLATIONS.get(use.operator)
        if any(slips(use.layer)):
            translate = _refuse_slip
        else:
            self._note_unknown_keys(use)
        return use.attempt(translate, shapes, params=None, node=use.layer.name)

    def _note_unknown_keys(self, use: Use) -> None:
        """One that is null or false is taken for a later Keras's feature, switched off."""
        if keys := quoted(shortened(key) for key in unknown_keys(use.layer) if use.config[key]):
            message = f"layer `{use.path}`: convspec knows no {keys} in a `{use.operator}`"
            note = "Keras refuses a key that its own version lacks"
            self.builder.note(Diagnostic(INVALID, message, use.origin.span, "warning", use.path, notes=(note,)))
            self.builder.unchecked(f"`{use.path}` is read without {keys}")

    def _nested(self, use: Use, model: Model) -> Sequence[Tensor]:
        given = use.argument(0, "inputs")
        if isinstance(given, dict) and given.keys() >= set(model.input_keys):
            given = [given[key] for key in model.input_keys]
        inputs = [tensor for tensor in leaves(given) if isinstance(tensor, Tensor)]
        if len(inputs) != len(model.inputs):
            message = f"the model takes {len(model.inputs)} inputs, but gets {len(inputs)}"
            return [self.builder.fail(INVALID, message, use.path, use.origin)]
        with self.builder.block(use.path, use.operator.lower(), inputs, use.origin) as block:
            # Keras holds a nested Functional model to its own input shape. Freeing the sizes lifts that too.
            if self.as_declared and use.operator != "Sequential":
                pairs = zip(inputs, model.inputs, strict=True)
                inputs = [
                    self.builder.expect(x, (None, *layer.input_shape()[1:]), use.path, use.origin) for x, layer in pairs
                ]
            block.outputs = tuple(self._walk(model, inputs, f"{use.path}.", use.kwargs["training"]))
        return block.outputs


def _refuse_slip(use: Use) -> Tensor:
    raise ValueError(next(slips(use.layer)))


def _key(call: Call) -> tuple[str, int]:
    return call.layer.name, call.number


def _known(declared: Declared, use: Use) -> Shape | None:
    """A declared shape, if all that it leaves open is the batch."""
    shape: list[Size | None] = list(declared)
    if shape and shape[0] is None and use.tensors and use.tensors[0].shape:
        shape[0] = use.tensors[0].shape[0]
    known = tuple(size for size in shape if size is not None)
    return known if known and len(known) == len(shape) else None
