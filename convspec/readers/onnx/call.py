"""One ONNX node with its arguments, and the table of functions that translate nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from convspec.dims import Shape, Size, all_of, any_of, equal, fixed, shape_text
from convspec.graph import Origin, Tensor
from convspec.readers.importing.context import OperatorCall, Translations
from convspec.readers.importing.links import LayerSpec
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.model import Operator

if TYPE_CHECKING:
    from convspec.readers.onnx.importer import OnnxImporter

Value: TypeAlias = Tensor | Constant

TRANSLATIONS: Translations[NodeCall] = Translations()
translates = TRANSLATIONS.register


class NodeCall(OperatorCall):
    importer: OnnxImporter

    def __init__(self, importer: OnnxImporter, node: Operator, path: str) -> None:
        self.node = node
        self.opset = importer.model.opset
        self.attributes = node.attributes
        self.values = [importer.values[name] if name else None for name in node.inputs]
        read = (importer.values[name] for name in node.reads)
        super().__init__(importer, node.type, path, [value for value in read if isinstance(value, Tensor)], Origin())

    def optional(self, index: int) -> Value | None:
        return self.values[index] if index < len(self.values) else None

    def value(self, index: int = 0) -> Value:
        if (value := self.optional(index)) is None:
            raise KeyError(f"input {index + 1}")
        return value

    def every_value(self) -> list[Value]:
        return [self.value(index) for index in range(len(self.values))]

    def shape_of(self, value: Value) -> Shape:
        return self.shape(value) if isinstance(value, Tensor) else value.shape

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

    def optional_constant(self, index: int, what: str) -> Constant | None:
        return None if self.optional(index) is None else self.constant(index, what)

    def constant(self, index: int, what: str) -> Constant:
        if isinstance(value := self.value(index), Tensor):
            raise Unsupported(f"with `{what}` computed at run time")
        return value

    def sizes(self, index: int, name: str) -> list[Any] | None:
        """A list that older operator sets have as an attribute, and newer ones as an input."""
        if name in self.attributes:
            value = self.attributes[name]
            return value if isinstance(value, list) else [value]
        if self.optional(index) is None:
            return None
        constant = self.constant(index, name)
        if len(constant.shape) > 1:
            raise ValueError(f"`{name}` must be a number or a list, but has the shape {shape_text(constant.shape)}")
        return constant.items()

    def needed(self, index: int, name: str) -> list[Any]:
        """`sizes`, for a list that cannot be left out."""
        if (found := self.sizes(index, name)) is None:
            raise KeyError(name)
        return found

    def require_lists(self) -> None:
        """For an operator whose inputs after the first are lists, and that takes no bare number for a list of one."""
        if any(value is not None and not self.shape_of(value) for value in self.values[1:]):
            raise ValueError("it gets a number where it takes a list")

    def axes(self, index: int, rank: int) -> list[int] | None:
        axes = self.sizes(index, "axes")
        return self.distinct_axes(axes, rank) if axes else None

    def distinct_axes(self, axes: Iterable[Size], rank: int) -> list[int]:
        found = [self.axis(fixed(axis), rank) for axis in axes]
        self.require(len(set(found)) == len(found), "`axes` names an axis twice")
        return found

    def number(self, index: int, name: str) -> Any:
        """`sizes`, for one number."""
        first, *others = self.sizes(index, name) or [None]
        if others:
            raise ValueError(f"`{name}` must be one number")
        return first

    def require_within(self, name: str, shape: Shape, target: Shape) -> None:
        """Require that an operand broadcasts to `target`, without making that any larger."""
        pairs = zip(reversed(shape), reversed(target), strict=False)
        fits = len(shape) <= len(target) and all_of(any_of([equal(a, b), equal(a, 1)]) for a, b in pairs)
        self.require(fits, f"its `{name}` is {{shape}}, which does not fit {{target}}", shape=shape, target=target)

    def choice(self, name: str, default: str, known: dict[str, Any]) -> Any:
        """What an attribute's word stands for."""
        if (word := self.attributes.get(name, default)) not in known:
            raise Unsupported(f"with `{name}` {word}")
        return known[word]

    def learned(self, type: str, options: dict[str, Any], **weights: Constant | None) -> LayerSpec:
        """A layer with weights. It shares them with an earlier layer that is the same in all else."""
        stored = {name: constant.weight() for name, constant in weights.items() if constant is not None}
        source = type, repr(options), tuple(value for value in self.values if isinstance(value, Constant))
        # Exporters also merge weights that are only equal, as those of untrained norms are.
        is_matrix = any(len(weight.shape or ()) > 1 for weight in stored.values())
        return LayerSpec(type, options, stored, source=source if is_matrix else None)
