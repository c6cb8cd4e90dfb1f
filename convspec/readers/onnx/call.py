"""One ONNX node with its arguments, and the table of the rules that turn nodes into layers."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from convspec.diagnostics import Diagnostic, NetworkError
from convspec.diagnostics.words import listed
from convspec.dims import (
    Condition,
    Shape,
    Size,
    Undecided,
    all_of,
    at_least,
    divisible,
    fixed,
    names_in,
    negated,
    shape_text,
)
from convspec.graph import Origin, Tensor
from convspec.layers.needs import Divisor, Merge
from convspec.readers.importing.context import OperatorCall, Translations
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.layer_spec import LayerSpec
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.definitions import evaluated
from convspec.readers.onnx.folding import plain_items
from convspec.readers.onnx.model import OnnxNode

if TYPE_CHECKING:
    from convspec.readers.onnx.importer import OnnxImporter

Value: TypeAlias = Tensor | ConstTensor
"""A `ConstTensor` has a fixed shape, and values that do not depend on an input's."""


class TensorSequence(NamedTuple):
    """An ONNX sequence of a known length, or an optional that holds nothing."""

    items: tuple[Value, ...] = ()
    is_absent: bool = False


AnyValue: TypeAlias = Value | TensorSequence

TRANSLATIONS: Translations[NodeCall] = Translations()
translates = TRANSLATIONS.register
_RANDOM = ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial")
_VALUES_READ = {"CastLike": 1, "EyeLike": 0}  # of any later input, these read only the type or the shape


class NodeCall(OperatorCall):
    """A node with its inputs' values. A rule states its requirements here, and gives outputs by `add` or `result`."""

    importer: OnnxImporter

    def __init__(self, importer: OnnxImporter, node: OnnxNode, path: str, wanted: int = 1) -> None:
        self.node = node
        self.opset = node.opset
        self.attributes = node.attributes
        self.values: list[AnyValue | None] = [importer.values[name] if name else None for name in node.inputs]
        self.wanted = wanted
        """The number of outputs up to the last that is read."""
        self.types: list[str | None] = [None] * len(node.outputs)
        """The outputs' element types, where they are known."""
        read = _tensors_in(importer.values[name] for name in node.reads)
        super().__init__(importer, node.type, path, read, Origin())

    def with_inputs(self, values: Sequence[AnyValue | None], operator: str = "") -> Self:
        """The same node on other inputs, for another operator's rule."""
        other = copy.copy(self)
        other.values, other.tensors, other.operator = list(values), _tensors_in(values), operator or self.operator
        return other

    # Inputs

    def optional(self, index: int) -> Value | None:
        """An input, or None if it is left out."""
        value = self.values[index] if index < len(self.values) else None
        if isinstance(value, TensorSequence):
            raise ValueError(f"its input {index + 1} must be a tensor")
        return value

    def value(self, index: int = 0) -> Value:
        if (value := self.optional(index)) is None:
            raise KeyError(f"input {index + 1}")
        return value

    def every_value(self) -> list[Value]:
        return [self.value(index) for index in range(len(self.values))]

    def shape_of(self, value: Value) -> Shape:
        return self.shape(value) if isinstance(value, Tensor) else value.shape

    def shape_at(self, index: int, *ranks: int) -> Shape:
        """An input's shape, which must have one of `ranks`, if any are given."""
        shape = self.shape_of(self.value(index))
        if ranks and len(shape) not in ranks:
            wanted = f"{listed(dict.fromkeys(ranks), 'or')} {'axis' if ranks == (1,) else 'axes'}"
            self.require(False, f"its {self.input_name(index)} is {{shape}}, but needs {wanted}", shape=shape)
        return shape

    def at_least_rank(self, rank: int, index: int = 0) -> Shape:
        """An input's shape, which must have at least `rank` axes."""
        shape = self.shape_at(index)
        if len(shape) < rank:
            message = f"its {self.input_name(index)} is {{shape}}, but needs at least {rank} axes"
            self.require(False, message, shape=shape)
        return shape

    def input_name(self, index: int) -> str:
        formal = self.node.schema.inputs if self.node.schema and self.operator == self.node.type else ()
        return f"`{formal[index].name}`" if index < len(formal) else f"input {index + 1}"

    @property
    def x(self) -> Tensor:
        """The first input."""
        return self.tensor(self.value())

    @property
    def x_shape(self) -> Shape:
        return self.shape_of(self.value())

    def tensor(self, value: Value) -> Tensor:
        """`value` as a layer's input, which for a constant takes a layer that gives it."""
        return value if isinstance(value, Tensor) else self.importer.tensor_of(value, self)

    def stored(self, index: int) -> ConstTensor | None:
        """An input that can be a layer's weight or option: it is there, and holds plain numbers."""
        value = self.optional(index)
        return value if isinstance(value, ConstTensor) and not value.is_symbolic and value.size else None

    def is_computed(self, *indices: int) -> bool:
        """Whether any of these inputs is there, but is not `stored`."""
        return any(self.optional(index) is not None and self.stored(index) is None for index in indices)

    def is_unknown(self, *indices: int) -> bool:
        """`is_computed`, for options that no shape depends on. Their external data may be missing too."""
        return self.is_computed(*indices) or not all(each.is_available for each in map(self.stored, indices) if each)

    def sizes(self, index: int, name: str) -> list[Any] | None:
        """A list that older operator sets have as an attribute, and newer ones as an input."""
        if name in self.attributes:
            given = self.attributes[name]
            return given if isinstance(given, list) else [given]
        if (value := self.optional(index)) is None:
            return None
        if len(shape := self.shape_of(value)) > 1:
            raise ValueError(f"`{name}` must be a number or a list, but has the shape {shape_text(shape)}")
        constant = value if isinstance(value, ConstTensor) else self.importer.value_sizes.read(value, name)
        return [each if isinstance(each, float) else self.simplified(each) for each in plain_items(constant)]

    def required_sizes(self, index: int, name: str) -> list[Any]:
        """`sizes`, for a list that cannot be left out."""
        if (found := self.sizes(index, name)) is None:
            raise KeyError(name)
        return found

    def number(self, index: int, name: str) -> Any:
        """`sizes`, for one number."""
        first, *others = self.sizes(index, name) or [None]
        if others:
            raise ValueError(f"`{name}` must be one number")
        return first

    def axes(self, index: int, rank: int) -> list[int]:
        """The axes that `axes` names, each once and counted from 0."""
        self.require_lists()
        return list(dict.fromkeys(self.axis(fixed(axis), rank) for axis in self.sizes(index, "axes") or ()))

    def axis_attribute(self, default: int) -> int:
        """The first input's axis that the attribute `axis` names."""
        return self.axis(self.attributes.get("axis", default), len(self.x_shape))

    def choice(self, name: str, default: str, known: dict[str, Any]) -> Any:
        """What an attribute's word stands for."""
        if (word := self.attributes.get(name, default)) not in known:
            raise Unsupported(f"with `{name}` {word}")
        return known[word]

    # What earlier layers imply

    def possible(self, condition: Condition) -> bool:
        return self.builder.needs().possible(condition)

    def simplified(self, size: Size) -> Size:
        return self.builder.assumed.simplified(size) if self.builder.assumed else size

    @property
    def is_from_sizes(self) -> bool:
        """Whether sizes and constants alone settle its outputs' values."""
        captured = (self.importer.values[name] for name in self.node.captures)
        read = self.values[: _VALUES_READ.get(self.operator)]
        return self.operator not in _RANDOM and all(map(self.importer.is_from_sizes, (*read, *captured)))

    def depends_on_values(self, *sizes: Size) -> bool:
        return not names_in(*sizes).isdisjoint(self.builder.graph.value_sizes)

    def leave_unchecked(self, clause: str, hints: tuple[str, ...] = ("fix the sizes with `--set NAME=VALUE`",)) -> None:
        """Make the result partial."""
        if clause not in self.builder.graph.unchecked:
            self.builder.unchecked(clause)
            self.builder.note(Diagnostic("undecided", clause, None, "warning", self.path, help=hints))

    @contextmanager
    def reading_values(self) -> Iterator[None]:
        """Make the result partial if a constant that is read meanwhile has its external data missing."""
        try:
            yield
        except NetworkError as error:
            if (found := error.diagnostics[0]).rule != "weights":
                raise
            self.leave_unchecked(f"`{self.path}` cannot be checked: {found.message}", tuple(found.help))

    # Requirements

    def require_lists(self) -> None:
        """Require that the inputs after the first are lists, where a bare number cannot stand for a list of one."""
        if any(self.optional(index) and not self.shape_at(index) for index in range(1, len(self.values))):
            raise ValueError("it gets a number where it takes a list")

    def require_positive(self, size: Size, name: str) -> None:
        self.require(at_least(size, 1), f"its `{name}` is {{size}}, but must be positive", size=size)

    def require_filled(self, sizes: Iterable[Size], what: str) -> None:
        self.require(all_of(at_least(size, 1) for size in sizes), f"its {what} cannot be empty")

    def require_indices(self, index: int, size: Size, **options: Any) -> None:
        """`Indices.require_inside`, for an input if it is there."""
        if indices := self.optional(index):
            is_whole = options.get("column") is None or self.shape_of(indices)[-1] == 1
            for part in self.importer.indices.joined_in(indices) if is_whole else [indices]:
                self.importer.indices.require_inside(self, part, size, **options)

    def quotient(self, count: Size, divisor: Size, noun: str, into: str) -> Size:
        """Require that `count` of `noun` divide evenly. `into` says into what, and may use `{divisor}`."""
        message = f"{{count}} {noun} do not divide into {into}"
        self.require(divisible(count, divisor), message, about=Divisor(count, divisor))
        return count // divisor

    def require_one_rank(self, condition: Condition, key: str, why: str) -> bool:
        """Require the outcome of `condition` that gives the rank which later layers can take, and return it."""
        if (only := self.importer.only_working_branch(key)) is None:
            raise Undecided(f"its rank depends on whether {condition}")
        needed = condition if only else negated(condition)
        self.require(needed, f"{why}, and the layers after it work only if {needed}")
        return only

    def require_shape(self, index: int, *wanted: Size | None) -> None:
        """Require an input's shape, if it is there. None stands for any size."""
        if self.optional(index) is None:
            return
        shape, need = self.shape_at(index), self.builder.needs()
        message = f"its {self.input_name(index)} is {{shape}}, but must be {{wanted}}"
        shown = tuple("_" if size is None else size for size in wanted)
        self.require(len(shape) == len(wanted), message, shape=shape, wanted=shown)
        for a, b in zip(shape, wanted, strict=True):
            if b is not None:
                self.require(need.equal(a, b), message, about=Merge(a, b), shape=shape, wanted=shown)

    def require_within(self, index: int, target: Shape) -> None:
        """Require that an input, if it is there, broadcasts to `target` without making that any larger."""
        if self.optional(index) is not None:
            self.require_fit(self.shape_at(index), target, f"its {self.input_name(index)}")

    def shape_after(self, spec: LayerSpec, *shapes: Shape) -> Shape:
        """What a layer would require of these shapes and make of them. No layer is added."""
        layer = self.importer.layer_type(spec.type).cls(self.dialect, max(len(shapes[0]) - 2, 0), **spec.options)
        with self.stating() as need:
            layer.check(need)
            return tuple(layer.shape(need, *shapes))  # type: ignore[arg-type]  # none of these gives a list

    # Outputs

    def with_weights(self, type: str, options: dict[str, Any], **weights: ConstTensor | None) -> LayerSpec:
        """A layer with weights. It shares them with an earlier layer that is the same in all else."""
        stored = {name: constant.weight() for name, constant in weights.items() if constant is not None}
        source = type, repr(options), tuple(value for value in self.values if isinstance(value, ConstTensor))
        # Exporters also merge weights that are only equal, as those of untrained norms are.
        is_matrix = any(len(weight.shape or ()) > 1 for weight in stored.values())
        return LayerSpec(type, options, stored, source=source if is_matrix else None)

    def result(self, *shapes: Shape, form: str = "", pointwise: bool = False) -> list[Value]:
        """The outputs of an operator that has only a shape rule. They are constants if all its inputs are.

        `pointwise` says that each position of the output comes from the same position of the first input.
        """
        shapes = shapes[: self.wanted]
        if self._is_constant and all(isinstance(size, int) and size >= 0 for shape in shapes for size in shape):
            return [self._folded(index, shape) for index, shape in enumerate(shapes)]
        pointwise = pointwise and isinstance(self.values[0], Tensor) and shapes == (self.x_shape,)
        self.tensors = self.tensors or [self.importer.anchor]
        outputs = self.add_shape_only(*shapes, form=form, pointwise=pointwise)
        self.builder.graph.nodes[-1].extra_params = self.importer.new_parameters(self)
        return [*outputs]

    def like_input(self, form: str = "") -> list[Value]:
        """`result`, for an operator that works position by position."""
        return self.result(self.x_shape, form=form, pointwise=True)

    @property
    def _is_constant(self) -> bool:
        given = (value for value in self.values if value is not None)
        plain = all(isinstance(value, ConstTensor) and not value.is_symbolic for value in given)
        is_standard = self.node.schema is not None and self.operator == self.node.type
        return plain and is_standard and not self.tensors and self.operator not in _RANDOM

    def _folded(self, index: int, shape: Shape) -> ConstTensor:
        node, sources = self.node, [value for value in self.values if isinstance(value, ConstTensor)]
        position, dtypes = sum(map(bool, node.outputs[:index])), [source.dtype for source in sources]
        return ConstTensor.deferred(shape, lambda *arrays: evaluated(node, arrays, dtypes)[position], *sources)

    def add_beside(self, inputs: Sequence[Value], *shapes: Shape, role: str) -> list[Tensor]:
        """Add further tensors of this operator, with shapes alone, in a layer named after their `role`."""
        tensors = _tensors_in(inputs) or [self.importer.anchor]
        path = self.importer.names.claim(f"{self.path}_{role}")
        return list(self.builder.add_shape_only(self.node.type, tensors, shapes, path))

    def with_other_outputs(self, y: Value, *shapes: Shape) -> list[Value]:
        """The first output, and those of the others that are read."""
        return [y, *self.add_beside([y], *shapes[: self.wanted - 1], role="more")] if self.wanted > 1 else [y]

    def value_size(self, noun: str = "count") -> Size:
        """A new name for a size that depends on values."""
        if self.is_from_sizes:
            self.leave_unchecked(f"no formula gives a size of `{self.path}`, though no input's values bear on it")
        return self.importer.value_sizes.new(self.path, noun)


def _tensors_in(values: Iterable[AnyValue | None]) -> list[Tensor]:
    every = (each for value in values for each in (value.items if isinstance(value, TensorSequence) else [value]))
    return [value for value in every if isinstance(value, Tensor)]


def is_integer(value: Value) -> bool:
    return "int" in (value.dtype or "")
