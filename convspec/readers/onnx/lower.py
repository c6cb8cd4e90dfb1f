"""Walks an ONNX graph: constants are folded, and every other node becomes layers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from convspec import limits
from convspec.builder import Builder
from convspec.diagnostics import Diagnostic
from convspec.dims import NotFixed, Shape, names_in, shape_text
from convspec.graph import Tensor
from convspec.readers.importing.inputs import free_sizes
from convspec.readers.importing.links import Link
from convspec.readers.importing.names import identifier
from convspec.readers.importing.step import Importer
from convspec.readers.importing.weights import StoredWeights
from convspec.readers.onnx import arithmetic, indexing, learned, rearranging, sizes, spatial  # noqa: F401
from convspec.readers.onnx.call import TRANSLATIONS, Call, Value, translates
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.model import Body, Model, Operator
from convspec.readers.unsupported import Unsupported


class Lowering(Importer):
    def __init__(self, builder: Builder, model: Model) -> None:
        super().__init__(builder, model.inputs)
        self.model = model
        self.values: dict[str, Value] = dict(builder.graph.inputs)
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
        paths = [self.names.claim(name) for name in _layer_names(body.operators)]
        for operator, path in zip(body.operators, paths, strict=True):
            if not self.values.keys() >= set(operator.outputs) or body is not self.model.body:  # else merged
                self._translate(operator, path)
        return [self.values[name] for name in body.outputs]

    def _translate(self, operator: Operator, path: str) -> None:
        call = Call(self, operator, path)
        # An output that nothing reads, such as a dropout's mask, needs no layer.
        last = max((index for index, name in enumerate(operator.outputs) if self.is_read(name)), default=0)
        wanted = operator.outputs[: last + 1]

        translate = TRANSLATIONS.get(operator.type)
        if translate and last and operator.type not in ("Split", "If"):
            translate = _refuse_further_outputs
        stored = (value for value in call.values if isinstance(value, Constant) and value.learned)
        params = sum(constant.size for constant in stored if len(constant.shape) > 1 or not constant.is_loaded)
        declared = [self._declared(name) for name in wanted] or [None]
        results = call.attempt(translate, declared, params=params, node=operator.name)
        for index, name in enumerate(operator.outputs):
            self.values[name] = results[index] if index < len(results) else Tensor(path, None)

    def is_read(self, name: str) -> bool:
        return name in self.model.readers or name in self.model.body.outputs

    def tensor_of(self, constant: Constant, call: Call) -> Tensor:
        if constant not in self._given:
            self._given[constant] = call.aside(self._anchor(call), _giving(constant))
        return self._given[constant]

    def _anchor(self, call: Call) -> Tensor:
        """A `constant` layer needs an input, though it does not read it."""
        return next(iter([*call.tensors, *self.builder.graph.inputs.values()]))

    def _constant_output(self, name: str) -> Tensor:
        call = Call(self, Operator("Constant", name, (name,), (), {}, ()), self.names.claim(identifier(name)))
        found: Tensor = call.attempt(lambda _: call.add(self._anchor(call), _giving(call.constant(0, name))))[0]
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


def _refuse_further_outputs(call: Call) -> Value:
    raise Unsupported("with more than one output")


def _giving(constant: Constant) -> Link:
    if constant.is_symbolic:
        raise NotFixed(next(size for size in sizes.wholes(constant) if not isinstance(size, int | float)))
    constant = constant.reshaped(*constant.shape or [1])
    options = {"shape": constant.shape, "learned": None if constant.learned else False}
    return Link("constant", options, {"weight": constant.weight()})


@translates("If")
def _branch(call: Call) -> Any:
    """Exporters write one where the rank depends on a size."""
    condition = call.constant(0, "cond").items()[0]
    return call.lowering.walk(call.attributes["then_branch" if condition else "else_branch"])


def _layer_names(operators: Sequence[Operator]) -> list[str]:
    """The nodes' own names. PyTorch's `/layer1/layer1.0/conv1/Conv` becomes its module's, `layer1_0_conv1`."""
    paths = (operator.name.split("/")[: limits.NESTING] for operator in operators if operator.type != "Constant")
    scopes = Counter("/".join(path[:depth]) for path in paths for depth in range(len(path)))  # the nodes inside each
    names = []
    for index, operator in enumerate(operators):
        name = operator.name or next(iter(operator.outputs), "")
        if name.startswith("/"):
            scope, _, last = name.rpartition("/")
            parts = [*scope.split("/"), *([] if scope and scopes[scope] == 1 and last == operator.type else [last])]
            after = [*parts[1:], ""]
            name = "/".join(part for part, inner in zip(parts, after, strict=True) if not inner.startswith(f"{part}."))
        names.append(identifier(name if any(map(str.isalpha, name)) else f"{operator.type.lower()}_{index}"))
    return names
