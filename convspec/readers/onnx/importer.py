"""Walks an ONNX graph: constants are folded, and every other node becomes layers."""

from __future__ import annotations

from typing import Any

from convspec.diagnostics import Diagnostic
from convspec.dims import NotFixed, Shape, names_in, shape_text
from convspec.graph import Tensor
from convspec.graph.builder import Builder
from convspec.readers.importing.context import ImportContext
from convspec.readers.importing.inputs import free_sizes
from convspec.readers.importing.links import LayerSpec, link
from convspec.readers.importing.names import identifier
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.importing.weights import StoredWeights
from convspec.readers.onnx.call import TRANSLATIONS, NodeCall, Value, translates
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.definitions import NEWEST_OPSET
from convspec.readers.onnx.folding import wholes
from convspec.readers.onnx.model import Body, Model, Operator
from convspec.readers.onnx.names import layer_names
from convspec.readers.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    generators,
    indexing,
    products,
    rearranging,
    windows,
)


class OnnxImporter(ImportContext):
    def __init__(self, builder: Builder, model: Model) -> None:
        super().__init__(builder, model.inputs)
        self.model = model
        self.values: dict[str, Value] = dict(builder.graph.inputs)
        self.merged: dict[str, Tensor] = {}
        """The outputs of nodes that have become a part of an earlier node's layer."""
        self._free = free_sizes(model.inputs)
        self._given: dict[Constant, Tensor] = {}

    def run(self) -> StoredWeights:
        body = self.model.body
        for name, value in zip(body.outputs, self.walk(body), strict=True):
            if isinstance(value, Constant):
                value = self._constant_output(name)
            self.builder.output(name, value)
            self._compare(name, value)
        return self.weights

    def walk(self, body: Body) -> list[Value]:
        self.values |= body.constants
        read = {*body.readers, *body.outputs}
        paths = [self.names.claim(name) for name in layer_names(body.operators)]
        for operator, path in zip(body.operators, paths, strict=True):
            if operator.outputs and operator.outputs[0] in self.merged:
                self.values[operator.outputs[0]] = self.merged[operator.outputs[0]]
            else:
                self._translate(operator, path, read)
        return [self.values[name] for name in body.outputs]

    def _translate(self, operator: Operator, path: str, read: set[str]) -> None:
        call = NodeCall(self, operator, path)
        # An output that nothing reads, such as a dropout's mask, needs no layer.
        last = max((index for index, name in enumerate(operator.outputs) if name in read), default=0)
        wanted = operator.outputs[: last + 1]
        translate = TRANSLATIONS.get(operator.type)
        if translate and operator.flaw:
            translate = _refuse_flaw
        elif translate and last and operator.type not in ("Split", "If"):
            translate = _refuse_further_outputs
        stored = (value for value in call.values if isinstance(value, Constant) and value.learned)
        params = sum(constant.size for constant in stored if len(constant.shape) > 1 or not constant.is_loaded)
        declared = [self._declared(name) for name in wanted] or [None]
        results = call.attempt(translate, declared, params=params, node=operator.name)
        for index, name in enumerate(operator.outputs):
            self.values[name] = results[index] if index < len(results) else Tensor(path, None)

    def tensor_of(self, constant: Constant, call: NodeCall) -> Tensor:
        if constant not in self._given:
            self._given[constant] = call.add_intermediate(self._anchor(call), *_giving(constant))
        return self._given[constant]

    def _anchor(self, call: NodeCall) -> Tensor:
        """A `constant` layer needs an input, though it does not read it."""
        return next(iter([*call.tensors, *self.builder.graph.inputs.values()]))

    def _constant_output(self, name: str) -> Tensor:
        call = NodeCall(self, Operator("Constant", name, (name,), (), {}, ()), self.names.claim(identifier(name)))
        found: Tensor = call.attempt(lambda _: call.add(self._anchor(call), *_giving(call.constant(0, name))))[0]
        return found

    def _declared(self, name: str) -> Shape | None:
        shape = self.model.declared.get(name)
        if shape is None or not all(isinstance(size, int) or size in self._free for size in shape):
            return None
        return tuple(self.builder.size(size) if isinstance(size, str) else size or 0 for size in shape)

    def _compare(self, name: str, tensor: Tensor) -> None:
        """Warn if an output's declared shape cannot be its real one. Runtimes go by the real one."""
        declared, shape = self.model.declared.get(name), tensor.shape
        if not declared or shape is None or self.builder.settings or not self.as_declared:
            return
        pairs = zip(declared, shape, strict=False)
        if len(declared) != len(shape) or any(isinstance(a, int) and not names_in(b) and a != b for a, b in pairs):
            shown = shape_text("_" if size is None else size for size in declared)
            message = f"the file declares the output `{name}` as {shown}, but it is {shape_text(shape)}"
            layer = tensor.node.path if tensor.node else None
            self.builder.note(Diagnostic("stale-shape", message, None, "warning", layer))


def _refuse_flaw(call: NodeCall) -> Value:
    if call.opset > NEWEST_OPSET:  # the operator may have changed since
        raise Unsupported(f"as operator set {call.opset} has it")
    raise ValueError(call.node.flaw)


def _refuse_further_outputs(call: NodeCall) -> Value:
    raise Unsupported("with more than one output")


def _giving(constant: Constant) -> list[LayerSpec]:
    if constant.is_symbolic:
        raise NotFixed(next(size for size in wholes(constant) if not isinstance(size, int | float)))
    stored = constant.reshaped(*constant.shape or [1])
    options = {"shape": stored.shape, "learned": None if stored.learned else False}
    giving = LayerSpec("constant", options, {"weight": stored.weight()})
    return [giving] if constant.shape else [giving, link("squeeze")]


@translates("If")
def _branch(call: NodeCall) -> Any:
    """Exporters write one where the rank depends on a size."""
    branch = call.attributes["then_branch" if call.constant(0, "cond").items()[0] else "else_branch"]
    if len(branch.outputs) != len(call.node.outputs):
        raise ValueError("it has another number of outputs than its branch")
    return call.importer.walk(branch)
