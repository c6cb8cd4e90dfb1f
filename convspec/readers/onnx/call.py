"""One ONNX node with its arguments, and the table of functions that translate nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from convspec.dims import Shape, fixed
from convspec.graph import Origin, Tensor
from convspec.readers.importing.links import Link
from convspec.readers.importing.step import Step, Translations
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.model import Operator
from convspec.readers.unsupported import Unsupported

if TYPE_CHECKING:
    from convspec.readers.onnx.lower import Lowering

Value: TypeAlias = Tensor | Constant

TRANSLATIONS: Translations[Call] = Translations()
translates = TRANSLATIONS.register


class Call(Step):
    def __init__(self, lowering: Lowering, node: Operator, path: str) -> None:
        self.lowering = lowering
        self.node = node
        self.opset = lowering.model.opset
        self.attributes = node.attributes
        self.values = [lowering.values[name] if name else None for name in node.inputs]
        read = (lowering.values[name] for name in node.reads)
        super().__init__(lowering, node.type, path, [value for value in read if isinstance(value, Tensor)], Origin())

    def optional(self, index: int) -> Value | None:
        return self.values[index] if index < len(self.values) else None

    def value(self, index: int = 0) -> Value:
        if (value := self.optional(index)) is None:
            raise KeyError(f"input {index + 1}")
        return value

    def every_value(self) -> list[Value]:
        return [self.value(index) for index in range(len(self.values) or 1)]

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
        return value if isinstance(value, Tensor) else self.lowering.tensor_of(value, self)

    def constant(self, index: int, what: str) -> Constant:
        if isinstance(value := self.value(index), Tensor):
            raise Unsupported(f"with `{what}` computed at run time")
        return value

    def sizes(self, index: int, name: str) -> list[Any] | None:
        """A list that older operator sets have as an attribute, and newer ones as an input."""
        if name in self.attributes:
            value = self.attributes[name]
            return value if isinstance(value, list) else [value]
        return None if self.optional(index) is None else self.constant(index, name).items()

    def needed(self, index: int, name: str) -> list[Any]:
        if (found := self.sizes(index, name)) is None:
            raise KeyError(name)
        return found

    def axes(self, index: int, rank: int) -> list[int] | None:
        axes = self.sizes(index, "axes")
        return [self.axis(fixed(axis), rank) for axis in axes] if axes else None

    def number(self, index: int, name: str) -> Any:
        return (self.sizes(index, name) or [None])[0]

    def choice(self, name: str, default: str, known: dict[str, Any]) -> Any:
        """What an attribute's word stands for."""
        if (word := self.attributes.get(name, default)) not in known:
            raise Unsupported(f"with `{name}` {word}")
        return known[word]

    def learned(self, type: str, options: dict[str, Any], **weights: Constant | None) -> Link:
        """A layer with weights. It shares them with an earlier layer that is the same in all else."""
        stored = {name: constant.weight() for name, constant in weights.items() if constant is not None}
        source = type, repr(options), tuple(value for value in self.values if isinstance(value, Constant))
        # Exporters also merge weights that are only equal, as those of untrained norms are.
        is_matrix = any(len(weight.shape or ()) > 1 for weight in stored.values())
        return Link(type, options, stored, source=source if is_matrix else None)
