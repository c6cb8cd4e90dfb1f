"""Walks a Keras model's calls. A nested model becomes a block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import quoted, shortened
from convspec.dims import Shape, Size
from convspec.graph import Node, Origin, Tensor
from convspec.graph.builder import Builder
from convspec.readers.importing.context import ImportContext
from convspec.readers.importing.errors import INVALID
from convspec.readers.importing.layer_spec import LayerSpec, builtin
from convspec.readers.importing.names import identifier
from convspec.readers.keras import (  # noqa: F401
    activations,
    attention,
    layers,
    operations,
    preprocessing,
    recurrent,
    tensorflow,
)
from convspec.readers.keras.call import TRANSLATIONS, LayerCall
from convspec.readers.keras.keys import slips, unknown_keys
from convspec.readers.keras.model import (
    DeclaredShape,
    InboundNode,
    KerasModel,
    TensorRef,
    declared_shape,
    leaves,
    mapped,
)

if TYPE_CHECKING:
    from convspec.readers.keras.network import KerasNetwork

_CHANGED_BY_MASKS = ("GlobalAveragePooling1D", "Softmax", "GroupNormalization")


class KerasImporter(ImportContext):
    """One reading of a model into a builder."""

    def __init__(self, builder: Builder, network: KerasNetwork, unfreed: KerasImporter | None) -> None:
        """If the input's sizes have been freed, `unfreed` has read the model at its own."""
        super().__init__(builder, network.inputs)
        self.network = network
        self.built_for: dict[str, list[Shape]] = dict(unfreed.built_for) if unfreed and network.has_weights else {}
        """The shapes that each layer with weights got in its first call."""
        self.misfits: set[str] = unfreed.misfits if unfreed else set()
        """The nested models that do not take what they get at the model's own size."""
        self.has_every_value = True
        self.last_steps: set[Node | None] = set()
        """The recurrent layers that give only their last step."""
        builder.graph.input_spans |= {given.name: network.places.get(given.name) for given in network.inputs}

    def add(self, spec: LayerSpec, inputs: Sequence[Tensor], path: str, origin: Origin) -> tuple[Tensor, ...]:
        """Add a layer, with any options that a fix is being tried with."""
        options = {**spec.options, **self.builder.edits.at(path).options}
        return super().add(spec._replace(options=options), inputs, path, origin)

    def run(self) -> None:
        model, inputs = self.network.model, [self.builder.graph.inputs[each.name] for each in self.network.inputs]
        for name, tensor in zip(model.outputs, self._walk(model, inputs, "", None), strict=True):
            if not isinstance(tensor, Tensor):
                self.builder.unchecked(f"the output `{name}` is made of sizes")
                tensor = Tensor(name, None)
            self.builder.output(name, tensor)

    def _walk(self, model: KerasModel, inputs: Sequence[Tensor], prefix: str, training: Any) -> list[Tensor]:
        results: dict[tuple[str, int], Sequence[Tensor]] = {
            (layer.name, 0): [tensor] for layer, tensor in zip(model.inputs, inputs, strict=True)
        }
        output_counts = {ref[:2]: ref.output + 1 for ref in sorted(model.declared)}
        places = self.network.places

        def resolved(value: Any) -> Any:
            if not isinstance(value, TensorRef):
                return value
            outputs = results[value[:2]]
            if value.output < len(outputs) or getattr(outputs[0], "shape", ()) is None:
                return outputs[min(value.output, len(outputs) - 1)]
            message = f"the model reads output {value.output} of `{value.layer}`, which has only {len(outputs)}"
            return self.builder.fail(INVALID, message, None, Origin(places.get(value.layer)))

        # A layer's first call keeps its name, so those are named before the later ones.
        first_calls_first = sorted(model.calls, key=lambda node: node.number > 0)
        paths = {_key(node): self.names.claim(prefix + identifier(node.layer.name)) for node in first_calls_first}
        for node in model.calls:
            key, kwargs = _key(node), mapped(resolved, node.kwargs)
            if kwargs.get("training") is None:
                kwargs["training"] = training
            declared = [model.declared.get(TensorRef(*key, index), ()) for index in range(output_counts.get(key, 1))]
            origin = node.origin or Origin(places.get(node.layer.name))
            given = node._replace(args=mapped(resolved, node.args), kwargs=kwargs)
            results[key] = self.call(given, paths[key], origin, declared)
        return [resolved(ref) for ref in model.outputs.values()]

    def call(self, node: InboundNode, path: str, origin: Origin, declared: list[DeclaredShape]) -> Sequence[Tensor]:
        """Add the layers for one call, whose arguments hold tensors."""
        call = LayerCall(self, node, path, origin, declared)
        if node.layer.model and (self.as_declared or not node.layer.model.reads_sizes):
            return self._nested(call, node.layer.model)
        if not declared[0] and call.operator == "Lambda" and (shape := declared_shape(call.config.get("output_shape"))):
            declared = [(None, *shape)]
        translate = TRANSLATIONS.get(call.operator)
        if any(slips(call.layer)):
            translate = _refuse_slip
        else:
            self._note_unknown_keys(call)
        outputs = call.attempt(
            translate, [_complete_shape(shape, call) for shape in declared], params=None, node=node.layer.name
        )
        if call.masks and call.operator in _CHANGED_BY_MASKS:
            call.without_values(outputs[0], "with a mask")
        return outputs

    def _note_unknown_keys(self, call: LayerCall) -> None:
        if keys := quoted(map(shortened, unknown_keys(call.layer))):
            message = f"layer `{call.path}`: convspec knows no {keys} in a `{call.operator}`"
            note = "Keras refuses a key that its own version lacks"
            self.builder.note(Diagnostic(INVALID, message, call.origin.span, "warning", call.path, notes=(note,)))
            self.builder.unchecked(f"`{call.path}` is read without {keys}")

    def _nested(self, call: LayerCall, model: KerasModel) -> Sequence[Tensor]:
        given = call.argument(0, "inputs")
        if isinstance(given, dict) and given.keys() >= set(model.input_keys):
            given = [given[key] for key in model.input_keys]
        inputs = [tensor for tensor in leaves(given) if isinstance(tensor, Tensor)]
        if len(inputs) != len(model.inputs):
            message = f"the model takes {len(model.inputs)} inputs, but gets {len(inputs)}"
            return [self.builder.fail(INVALID, message, call.path, call.origin)]
        with self.builder.block(call.path, call.operator.rpartition(".")[2].lower(), inputs, call.origin) as block:
            if model.checks_inputs:
                pairs = zip(inputs, model.inputs, strict=True)
                inputs = [self._as_input(call, x, layer.input_shape()) for x, layer in pairs]
            block.outputs = tuple(self._walk(model, inputs, f"{call.path}.", call.kwargs["training"]))
        return block.outputs

    def _as_input(self, call: LayerCall, x: Tensor, wanted: DeclaredShape) -> Tensor:
        """Hold `x` to a nested model's own input shape, give or take a last axis of 1, as Keras does."""
        if x.shape and len(x.shape) == len(wanted) + 1 and x.shape[-1] == 1:
            x = call.add_intermediate(x, builtin("squeeze", axes=[-1]))
        elif x.shape and len(x.shape) == len(wanted) - 1 and wanted[-1] == 1:
            x = call.add_intermediate(x, builtin("unsqueeze", axes=[len(x.shape)]))
        if not self.as_declared and call.path not in self.misfits:
            return x  # its sizes follow from the outer model's, and are freed with those
        y = self.builder.expect(x, (None, *wanted[1:]), call.path, call.origin)
        self.misfits |= {call.path} if y is not x else set()
        return y


def _refuse_slip(call: LayerCall) -> Tensor:
    raise ValueError(next(slips(call.layer)))


def _key(node: InboundNode) -> tuple[str, int]:
    return node.layer.name, node.number


def _complete_shape(declared: DeclaredShape, call: LayerCall) -> Shape | None:
    """A declared shape, if all that it leaves open is the batch."""
    shape: list[Size | None] = list(declared)
    if shape and shape[0] is None and call.tensors and call.tensors[0].shape:
        shape[0] = call.tensors[0].shape[0]
    known = tuple(size for size in shape if size is not None)
    return known if known and len(known) == len(shape) else None
