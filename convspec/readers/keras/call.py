"""One call of a Keras layer with its arguments, and the table of functions that translate calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from convspec.dims import Shape, Size, equal
from convspec.graph import Origin, Tensor
from convspec.layers import Array, np
from convspec.layers.needs import DeclaredSize
from convspec.readers.importing.context import OperatorCall, Translations
from convspec.readers.importing.idioms import by_number, by_stored, with_channels_at
from convspec.readers.importing.links import LayerSpec
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.importing.weights import Weight
from convspec.readers.keras.config import Layer
from convspec.readers.keras.values import leaves, nested_shape

if TYPE_CHECKING:
    from convspec.readers.keras.lower import KerasImporter

TRANSLATIONS: Translations[LayerCall] = Translations()
translates = TRANSLATIONS.register


class LayerCall(OperatorCall):
    importer: KerasImporter

    def __init__(
        self,
        importer: KerasImporter,
        layer: Layer,
        path: str,
        args: list[Any],
        kwargs: Mapping[str, Any],
        origin: Origin,
    ) -> None:
        tensors = [value for value in leaves([args, kwargs]) if isinstance(value, Tensor)]
        super().__init__(importer, layer.kind, path, tensors, origin)
        self.layer = layer
        self.config = layer.config
        self.args = args
        self.kwargs = kwargs

    @property
    def x(self) -> Tensor:
        if len(self.tensors) != 1:
            raise Unsupported(f"with {len(self.tensors)} tensors as arguments")
        return self.tensors[0]

    @property
    def x_shape(self) -> Shape:
        return self.shape(self.x)

    @property
    def rank(self) -> int:
        """The number of spatial axes that the class's name gives."""
        return next(n for n in (1, 2, 3) if f"{n}D" in self.operator)

    @property
    def channel_axis(self) -> int:
        match self.config.get("data_format", "channels_last"):
            case "channels_last":
                return -1
            case "channels_first":
                return 1
            case None:  # an operation writes this for Keras's own setting
                return self.dialect.channel_axis
        raise ValueError("`data_format` must be `channels_last` or `channels_first`")

    @property
    def in_models_layout(self) -> bool:
        """Whether this layer's `data_format` is the model's."""
        return (self.channel_axis == -1) == self.dialect.channels_last

    def setting(self, name: str) -> Any:
        """None if the config leaves it out. Keras does not take null for its default."""
        if name in self.config and self.config[name] is None:
            raise ValueError(f"`{name}` is null")
        return self.config.get(name)

    def integers(self, name: str, least: int) -> list[int]:
        """For where a layer of convspec's would read a meaning into a value that Keras refuses."""
        values = list(leaves(self.config[name]))
        if not all(isinstance(value, int) and value >= least for value in values):
            raise ValueError(f"`{name}` must hold integers from {least}")
        return values

    def argument(self, index: int, name: str) -> Any:
        return self.args[index] if index < len(self.args) else self.kwargs.get(name)

    def laid_out(self, rank: int, *links: LayerSpec) -> list[LayerSpec]:
        """Layers for `rank` spatial axes, in this layer's own `data_format`."""
        self.require_rank(self.x, rank + 2)
        return with_channels_at(self.channel_axis, rank + 2, self.dialect, *links)

    def refuse_training(self) -> None:
        if self.kwargs.get("training") is True:
            raise Unsupported("with `training=True`", self.x_shape)

    def built_size(self, axis: int) -> Size | None:
        """The size on one axis of the input that the weights were made for."""
        built = self.layer.built
        return built[axis] if isinstance(built, list) and -len(built) <= axis < len(built) else None

    def require_as_built(self, *axes: int) -> None:
        shape = self.x_shape
        for axis in (self.axis(axis, len(shape)) for axis in axes):
            if (built := self.built_size(axis - len(shape))) is not None:
                message = f"its weights are for a size of {{declared}} on axis {axis}, but it gets {{actual}}"
                self.require(equal(shape[axis], built), message, axis=axis, about=DeclaredSize(shape[axis], built))

    def variable(self, index: int) -> Callable[[], Array] | None:
        """What reads one of this layer's variables; None if there is only a config."""
        archive = self.importer.archive
        self.importer.has_every_value &= archive is not None
        return partial(archive.variable, self.layer.store, index) if archive else None

    def learned(self, type: str, options: Mapping[str, Any], *names: str | None) -> LayerSpec:
        """A layer whose weights are this one's variables, in Keras's order. None is one that it lacks."""
        dtype = self.config.get("dtype")
        if self.config.get("lora_rank") or (isinstance(dtype, dict) and "Quantized" in dtype.get("class_name", "")):
            raise Unsupported("with LoRA or quantized weights")
        weights = {name: Weight(self.variable(index)) for index, name in enumerate(filter(None, names))}
        return LayerSpec(type, options, weights, source=self.layer.store)


def only_tensors(value: Any) -> list[Tensor]:
    if not all(isinstance(each, Tensor) for each in leaves(value)):
        raise Unsupported("of a constant")
    return list(leaves(value))


def with_values(op: str, values: Any, *, shape: tuple[int, ...] = (), reverse: bool = False) -> LayerSpec:
    """Arithmetic with a number or nested lists from the config, which may be given another `shape`."""
    numbers = [float(number) for number in leaves(values)]
    shape = shape or nested_shape(values)
    if len(numbers) == 1 and len(shape) <= 1:
        return by_number(op, numbers[0], reverse=reverse)
    if len(numbers) != math.prod(shape):
        raise ValueError(f"{len(numbers)} values do not make a tensor of shape {list(shape)}")
    weight = Weight(lambda: np.array(numbers, np.float32).reshape(shape), shape)
    return by_stored(op, weight, learned=False, reverse=reverse)
