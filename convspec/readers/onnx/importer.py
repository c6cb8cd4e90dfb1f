"""Walks an ONNX graph: constants are folded, and every other node becomes layers."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from convspec import limits
from convspec.diagnostics import Diagnostic
from convspec.dims import NotFixed, Shape, equal, names_in, shape_text, unequal
from convspec.dims.assumptions import Assumptions
from convspec.graph import Origin, Tensor
from convspec.graph.builder import Builder, too_many_layers
from convspec.layers.needs import NoShape
from convspec.layers.registry import LayerType, registry
from convspec.readers.importing.context import ImportContext
from convspec.readers.importing.errors import UNSUPPORTED, Unsupported
from convspec.readers.importing.layer_spec import LayerSpec, builtin
from convspec.readers.importing.names import free_sizes, identifier
from convspec.readers.onnx import operators  # noqa: F401  # it fills in the table
from convspec.readers.onnx.baked import note_baked_sizes
from convspec.readers.onnx.call import TRANSLATIONS, AnyValue, NodeCall, TensorSequence, Value
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.definitions import NEWEST_OPSET, WrongType, expanded, has_function, output_types
from convspec.readers.onnx.indices import Indices
from convspec.readers.onnx.loading import check_loading
from convspec.readers.onnx.model import DeclaredShape, OnnxGraph, OnnxModel, OnnxNode
from convspec.readers.onnx.parsing import body_of
from convspec.readers.onnx.runtime_layers import restore_built_in, runtime_variant
from convspec.readers.onnx.value_sizes import ValueSizes


class OnnxImporter(ImportContext):
    """One reading of a model into a builder. `new_builder` makes others like it, for trial readings."""

    def __init__(self, model: OnnxModel, new_builder: Callable[[], Builder], builder: Builder) -> None:
        super().__init__(builder, model.inputs)
        for name in model.unshaped:
            builder.input(name, (), dtype=model.types.get(name)).shape = None
        builder.assumed = Assumptions(builder.graph.domains)
        builder.graph.seconds = limits.ONNX_SECONDS
        self.model = model
        self.allows_empty = builder.needs().allows_empty
        self.body = model.body
        """The graph or subgraph that is being walked."""
        self.values: ChainMap[str, AnyValue] = ChainMap({**builder.graph.inputs})
        self.anchor = next(iter(builder.graph.inputs.values()))
        """The input that a layer is attached to if it reads none, since every layer needs one."""
        self.producers: dict[Tensor, NodeCall] = {}
        self.from_sizes: set[Tensor] = set()
        """The tensors whose values depend on sizes and constants alone, such as a `Range`."""
        self.batchless = {builder.graph.inputs[given.name] for given in model.inputs if given.shape in ((), (1,))}
        """The tensors that have no axis of an input's: those from sizes, from single numbers and from constants."""
        self._named: dict[str, Value] = {}  # what the main graph's nodes give
        self.may_not_load = any(node.subgraphs for node in model.body.nodes)
        """Whether it has a node that onnxruntime may refuse on loading, though it could run. A rule may set this."""
        self.pinned: set[str] = set()
        """The free sizes that a constant pins."""
        self.value_sizes = ValueSizes(self)
        self.indices = Indices(self)
        self.forced_branches: dict[str, bool] = {}
        """The branch that each of these `If`s must take."""
        self._new_builder = new_builder
        self._is_trial = False
        self._calls: list[NodeCall] = []  # for each layer of the graph, the node that made it
        self._given: dict[ConstTensor, Tensor] = {}  # the constants that have a layer
        self._counted: set[ConstTensor] = set()
        self._steps = 0

    def run(self) -> None:
        for name in self.model.unshaped:
            clause = f"the input `{name}` is not a tensor with a declared rank"
            note = "the layers that read it are not checked"
            self.builder.note(Diagnostic(UNSUPPORTED, clause, None, "warning", notes=(note,)))
            self.builder.unchecked(clause)
        for name, value in zip(self.body.outputs, self.walk(self.body), strict=True):
            if isinstance(value, TensorSequence):
                for index, item in enumerate(value.items):
                    self._output(f"{name}.{index}", item)
            else:
                self._output(name, value)
        if not self._is_trial:
            self.value_sizes.settle()
            self._note_stale_shape()
            if self.may_not_load and not self.builder.graph.unchecked and not self.fails:
                check_loading(self.builder, self.model, self._named)
            self.pinned = note_baked_sizes(self.builder, self._calls)

    @property
    def fails(self) -> bool:
        """Whether no size meets the requirements so far."""
        graph, assumed = self.builder.graph, self.builder.assumed
        return any(each.condition is False for each in graph.requirements) or bool(assumed and assumed.impossible)

    def walk(self, body: OnnxGraph, inputs: Mapping[str, AnyValue] = {}, prefix: str = "") -> list[AnyValue]:
        """Add a graph's layers, and give its outputs. A subgraph sees the values around it."""
        outer = self.body, self.values
        self.body, self.values = body, self.values.new_child({**body.constants, **inputs})
        self._steps += 1 + len(body.nodes)
        if self._steps > limits.LAYERS:
            raise too_many_layers(None)
        try:
            paths = [self.names.claim(prefix + node.layer_name) for node in body.nodes]
            for node, path in zip(body.nodes, paths, strict=True):
                # Skip a node that an earlier one has absorbed, as a `MatMul` does the `Add` of its bias.
                if not node.outputs or node.outputs[0] not in self.values.maps[0]:
                    self._translate(node, path)
            return [self.values[name] for name in body.outputs]
        finally:
            self.body, self.values = outer

    def _translate(self, node: OnnxNode, path: str) -> None:
        # An output that nothing reads, such as a dropout's mask, needs no layer.
        read = (i for i, name in enumerate(node.outputs) if name in self.body.consumers or name in self.body.outputs)
        call = NodeCall(self, node, path, wanted=max(read, default=0) + 1)
        if node.type in TRANSLATIONS or has_function(node) or node.schema_error:
            declared: list[Shape | None] = [None] * call.wanted
            results = call.attempt(self._apply_rule, declared, params=None, node=node.name)
        else:
            declared = [self._trusted_shape(name) for name in node.outputs[: call.wanted]] or [None]
            results = call.attempt(None, declared, params=self.new_parameters(call), node=node.name)
        self._calls += [call] * (len(self.builder.graph.nodes) - len(self._calls))
        for index, name in enumerate(node.outputs):
            result = results[index] if index < len(results) else Tensor(path, None)
            if isinstance(result, Tensor) and result.node and result.node.layer and result.node.layer.on_trust:
                result.dtype = self.model.types.get(name)
            if name:
                self.values[name] = result

    def _apply_rule(self, call: NodeCall) -> list[AnyValue]:
        """Hold a node to its definition, apply its rule, and note what is known of its outputs."""
        node = call.node
        if node.schema_error:
            if call.opset > NEWEST_OPSET:  # the operator may have changed since
                raise Unsupported(f"as operator set {call.opset} has it")
            raise ValueError(node.schema_error)
        try:
            types = [value.dtype if isinstance(value, Tensor | ConstTensor) else None for value in call.values]
            call.types = output_types(node, types)
            with call.reading_values():
                found = TRANSLATIONS.get(node.type, _by_function)(call)
                results: list[AnyValue] = found if isinstance(found, list) else [found]
                for name, result, dtype in zip(node.outputs, results, call.types, strict=False):
                    self._note_output(call, name, result, dtype)
                return results
        except WrongType as error:
            self.builder.fail("type-mismatch", str(error), call.path, call.origin, help="add a `Cast`")
        except NotFixed as error:
            if error.names.isdisjoint(self.builder.graph.value_sizes):
                raise
            raise Unsupported("with an argument that depends on an input's values") from None
        raise NoShape

    def _note_output(self, call: NodeCall, name: str, value: AnyValue, dtype: str | None) -> None:
        if isinstance(value, TensorSequence):
            self.from_sizes.update(item for item in value.items if isinstance(item, Tensor) and call.is_from_sizes)
            return
        value.dtype = dtype or value.dtype
        if self.body is self.model.body:
            self._named[name] = value
            if dtype and (declared := self.model.types.get(name, dtype)) != dtype:
                raise WrongType(f"it gives {dtype}, but the file declares `{name}` as {declared}")
        if isinstance(value, Tensor) and value not in self.producers and value not in call.tensors and value.node:
            self.producers[value] = call
            if value.shape == () or self.batchless.issuperset(x for x in call.values if isinstance(x, Tensor)):
                self.batchless.add(value)
            if call.is_from_sizes:
                self.from_sizes.add(value)

    def is_from_sizes(self, value: AnyValue | None) -> bool:
        """Whether values are settled by the input's sizes and by the model's constants."""
        if isinstance(value, ConstTensor):
            return value.has_values and value.names.isdisjoint(self.builder.graph.value_sizes)
        if isinstance(value, TensorSequence):
            return all(map(self.is_from_sizes, value.items))
        return value is None or value in self.from_sizes

    # For the rules

    def layer_type(self, name: str) -> LayerType:
        return runtime_variant(name) if self.allows_empty else registry().types[name]

    def add(self, spec: LayerSpec, inputs: Sequence[Tensor], path: str, origin: Origin) -> tuple[Tensor, ...]:
        outputs = super().add(spec, inputs, path, origin)
        restore_built_in(self.builder.graph.nodes[-1])
        return outputs

    def tensor_of(self, constant: ConstTensor, call: NodeCall) -> Tensor:
        """A layer that gives `constant`. It is added on first use."""
        if constant not in self._given:
            if constant.is_symbolic or not constant.size:
                (tensor,) = call.add_beside(call.tensors[:1], constant.shape, role="constant")
            else:
                tensor = call.add_intermediate(next(iter(call.tensors), self.anchor), *_constant_layers(constant))
            tensor.dtype, self._given[constant] = constant.dtype, tensor
        return self._given[constant]

    def new_parameters(self, call: NodeCall) -> int:
        """The number of values in a node's weights, without those that an earlier node has counted."""
        stored = (value for value in call.values if isinstance(value, ConstTensor) and value.learned)
        weights = {each for each in stored if len(each.shape) > 1 or not each.is_loaded} - self._counted
        self._counted |= weights
        return sum(constant.size for constant in weights)

    def only_working_branch(self, path: str) -> bool | None:
        """The branch of an `If` that must be taken, if the model fails at every size after the other."""
        if path in self.forced_branches:
            return self.forced_branches[path]
        if self._is_trial or len(self.forced_branches) >= limits.ONNX_RANK_CHOICES:
            return None
        working = []
        for branch in (True, False):
            trial = OnnxImporter(self.model, self._new_builder, self._new_builder())
            trial.forced_branches, trial._is_trial = {**self.forced_branches, path: branch}, True
            trial.run()
            working += [] if trial.fails else [branch]
        if len(working) == 1:
            return self.forced_branches.setdefault(path, working[0])
        return None

    # What the file declares

    def _output(self, name: str, value: Value) -> None:
        if isinstance(value, ConstTensor):
            constant = value
            call = NodeCall(self, OnnxNode("Constant", name, (), (name,)), self.names.claim(identifier(name)))
            if constant.is_symbolic or not constant.size:
                (value,) = self.builder.add_shape_only("Constant", [self.anchor], [constant.shape], call.path)
            else:
                value = call.attempt(lambda _: call.add(self.anchor, *_constant_layers(constant)))[0]
            value.dtype = constant.dtype
        assert isinstance(value, Tensor)
        self.builder.output(name, value)
        if self._is_stale(name, value) and not self.builder.settings and self.as_declared:
            path = value.node.path if value.node else None
            self.builder.note(Diagnostic("stale-shape", self._declaration(name, value), None, "warning", path))

    def _is_stale(self, name: str, tensor: Tensor) -> bool:
        """Whether a tensor's declared shape cannot be its real one. Runtimes go by the real one."""
        declared, shape = self.model.shapes.get(name), tensor.shape
        if not declared or shape is None:
            return False
        pairs = zip(declared, shape, strict=False)
        return len(declared) != len(shape) or any(isinstance(a, int) and not names_in(b) and a != b for a, b in pairs)

    def _note_stale_shape(self) -> None:
        """onnxruntime takes a declared number for a free size, which does harm in three ways.

        It folds the number into nodes that read shapes, holds later nodes to it, and has like tensors share memory.
        """
        if not (assumed := self.builder.assumed) or not self.as_declared or not free_sizes(self.model.inputs):
            return
        reads_shapes = any(node.type in ("Shape", "Size", "Expand") for node in self.body.nodes)
        real: dict[DeclaredShape | None, set[Shape | None]] = {}
        for name, tensor in self._named.items():
            real.setdefault(self.model.shapes.get(name), set()).add(tensor.shape)
        for name, tensor in self._named.items():
            if name not in self.body.consumers or not (declared := self.model.shapes.get(name)) or not tensor.shape:
                continue
            pairs = [(a, b) for a, b in zip(declared, tensor.shape, strict=False) if isinstance(a, int)]
            is_stale = any(assumed.satisfiable(unequal(a, b)) for a, b in pairs)
            is_ruled_out = any(names_in(b) and not assumed.possible(equal(a, b)) for a, b in pairs)
            has_twin = len(pairs) == len(declared) and len(real[declared]) > 1
            if is_ruled_out or (is_stale and (reads_shapes or has_twin)):
                clause = f"{self._declaration(name, tensor)}, and onnxruntime may go by the declaration"
                hint = "export it again, or delete the graph's `value_info`"
                self.builder.note(Diagnostic("stale-shape", clause, None, "warning", help=(hint,)))
                self.builder.unchecked(clause)
                return

    def _declaration(self, name: str, tensor: Value) -> str:
        shown = shape_text("_" if size is None else size for size in self.model.shapes[name])
        what = f"the output `{name}`" if name in self.model.body.outputs else f"`{name}`"
        return f"the file declares {what} as {shown}, but it is {shape_text(tensor.shape or ())}"

    def _trusted_shape(self, name: str) -> Shape | None:
        """The declared shape of an unknown operator's output, unless it may be left over from other input sizes.

        So it must be written in all the input's free sizes, and every shape so far must be as it is declared.
        """
        shape = self.model.shapes.get(name)
        if shape is None or {size for size in shape if not isinstance(size, int)} != free_sizes(self.model.inputs):
            return None
        if any(isinstance(value, Tensor) and self._is_stale(each, value) for each, value in self.values.items()):
            return None
        return tuple(self.builder.size(size) if isinstance(size, str) else size or 0 for size in shape)


def _by_function(call: NodeCall) -> Any:
    """An operator that has no rule here becomes a block of the operators by which ONNX defines it."""
    inputs = [
        (value.dtype, call.shape_of(value)) if isinstance(value, Tensor | ConstTensor) else (None, None)
        for value in call.values
    ]
    body = body_of(expanded(call.node, inputs))
    # A node that reads only constants is folded, and so has no layers for a block to hold.
    with call.builder.block(call.path, call.operator, call.tensors) if call.tensors else nullcontext() as block:
        given = dict(zip(body.outputs, call.importer.walk(body, prefix=f"{call.path}."), strict=True))
    if block and (tensors := tuple(value for value in given.values() if isinstance(value, Tensor))):
        block.outputs = tensors
    return [given.get(name, Tensor(call.path, None)) for name in call.node.outputs]


def _constant_layers(constant: ConstTensor) -> list[LayerSpec]:
    """The layers that give a constant. A scalar is stored as a list of one."""
    stored = constant.reshaped(*constant.shape or [1])
    options = {"shape": stored.shape, "learned": None if stored.learned else False}
    giving = LayerSpec("constant", options, {"weight": stored.weight()})
    return [giving] if constant.shape else [giving, builtin("squeeze")]
