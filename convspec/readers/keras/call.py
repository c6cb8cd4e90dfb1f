"""One call of a Keras layer with its arguments, and the table of functions that translate calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from convspec.dims import Shape, Size, equal
from convspec.graph import Origin, Tensor
from convspec.layers import Array, np
from convspec.layers.needs import DeclaredSize
from convspec.readers.importing.context import OperatorCall, Translations
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import by_number, by_stored, with_channels_at
from convspec.readers.importing.layer_spec import LayerSpec, StoredWeight
from convspec.readers.importing.names import identifier
from convspec.readers.keras.model import DeclaredShape, InboundNode, KerasLayer, declared_shape, leaves, nested_shape

if TYPE_CHECKING:
    from convspec.readers.keras.importer import KerasImporter

TRANSLATIONS: Translations[LayerCall] = Translations()
translates = TRANSLATIONS.register
_MASKS = ("mask", "query_mask", "key_mask", "value_mask")  # Keras passes these on by itself


class LayerCall(OperatorCall):
    """A layer with its config and its arguments. Its rule states requirements and adds layers here."""

    importer: KerasImporter

    def __init__(
        self, importer: KerasImporter, node: InboundNode, path: str, origin: Origin, declared: Sequence[DeclaredShape]
    ) -> None:
        """The node's arguments hold tensors. `declared` has a shape for each output that is read, if one is known."""
        self.layer, self.args, self.kwargs = node.layer, node.args, node.kwargs
        self.config = self.layer.config
        self.declared = declared
        self.masks = _tensors({key: value for key, value in self.kwargs.items() if key in _MASKS})
        tensors = _tensors([self.args, {key: value for key, value in self.kwargs.items() if key not in _MASKS}])
        super().__init__(importer, self.layer.kind, path, tensors, origin)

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
        """A value of the config, or None if it is left out. It must not be null, which Keras refuses."""
        if name in self.config and self.config[name] is None:
            raise ValueError(f"`{name}` is null")
        return self.config.get(name)

    def integers(self, name: str, least: int) -> list[int]:
        """A value of the config as integers from `least`. A built-in layer might accept others that Keras refuses."""
        values = list(leaves(self.config[name]))
        if not all(isinstance(value, int) and value >= least for value in values):
            raise ValueError(f"`{name}` must hold integers from {least}")
        return values

    def argument(self, index: int, name: str) -> Any:
        return self.args[index] if index < len(self.args) else self.kwargs.get(name)

    def require_rank(self, tensor: Tensor, rank: int, help: str | None = None) -> None:
        """Require a rank, with help for the two usual ways to be an axis short."""
        if len(self.shape(tensor)) == rank - 1 and tensor.node is None:
            help = "give the input an axis for its channels or features, of size 1 if there is only one"
        elif len(self.shape(tensor)) == rank - 1 and tensor.node in self.importer.last_steps:
            help = f"build `{tensor.name}` with `return_sequences=True`, to keep its time axis"
        super().require_rank(tensor, rank, help)

    def in_own_layout(self, rank: int, *chain: LayerSpec) -> list[LayerSpec]:
        """Layers for `rank` spatial axes, in this layer's own `data_format`."""
        self.require_rank(self.x, rank + 2)
        return with_channels_at(self.channel_axis, rank + 2, self.dialect, *chain)

    def shape_of_at_least(self, rank: int, tensor: Tensor) -> Shape:
        shape = self.shape(tensor)
        self.require(len(shape) >= rank, f"it takes a shape of at least {rank} axes, but gets {{shape}}", shape=shape)
        return shape

    def inner_layer(self, key: str) -> KerasLayer:
        if len(self.layer.parts.get(key, ())) != 1:
            raise ValueError(f"`{key}` must be a layer")
        return self.layer.parts[key][0]

    def apply(self, layer: KerasLayer, x: Tensor, *, is_last: bool = False, declared: DeclaredShape = ()) -> Tensor:
        """Call another layer as a part of this one. The last has this one's name."""
        path = self.path if is_last else self.importer.names.claim(f"{self.path}_{identifier(layer.name)}")
        node = InboundNode(layer, 0, [x], {"training": self.kwargs.get("training")})
        y, *others = self.importer.call(node, path, self.origin, [declared])
        if others:
            raise Unsupported("of a layer with several outputs")
        return y

    def result(self, *shapes: Shape, params: Size = 0, pointwise: bool = False) -> list[Tensor]:
        """The outputs of a layer that has only a shape rule."""
        outputs = self.add_shape_only(*shapes, pointwise=pointwise)
        node = self.builder.graph.nodes[-1]
        node.extra_params = params
        if params != 0 and (first := self.importer.first_uses.setdefault(self.layer.store, node)) is not node:
            node.shares = first
        return outputs

    def at_inference(self, y: Tensor) -> Tensor:
        """Mark `y` as having no values if the layer is called with `training=True`, which changes them."""
        return self.without_values(y, "with `training=True`") if self.kwargs.get("training") is True else y

    def built_size(self, axis: int, of: int = 0) -> Size | None:
        """The size that the weights were made for, on an axis of one of its tensors. The first call makes them."""
        first_call = self.importer.built_for.setdefault(self.layer.store, list(map(self.shape, self.tensors)))
        built = (not of and declared_shape(self.layer.built)) or first_call[of]
        size = built[axis] if -len(built) <= axis < len(built) else None
        return size if isinstance(size, int) else None

    def require_as_built(self, *axes: int, of: int = 0) -> None:
        """Require that these axes of tensor number `of` have the sizes that the weights were made for."""
        shape = self.shape(self.tensors[of])
        for axis in (self.axis(axis, len(shape)) for axis in axes):
            if (built := self.built_size(axis - len(shape), of)) is not None:
                message = f"its weights are for a size of {{declared}} on axis {axis}, but it gets {{actual}}"
                about = DeclaredSize(shape[axis], built)
                self.require(equal(shape[axis], built), message, axis=None if of else axis, about=about)

    def variable(self, index: int) -> Callable[[], Array] | None:
        """What reads one of this layer's variables; None if there is only a config."""
        store = self.importer.network.store
        self.importer.has_every_value &= store is not None
        return partial(store.variable, self.layer, index) if store else None

    def with_weights(self, type: str, options: Mapping[str, Any], *names: str | None) -> LayerSpec:
        """A layer whose weights are this one's variables, in Keras's order. None is one that it lacks."""
        self.refuse_packed_weights()
        weights = {name: StoredWeight(self.variable(index)) for index, name in enumerate(filter(None, names))}
        return LayerSpec(type, options, weights, source=self.layer.store)

    def with_values(self, op: str, values: Any, *, shape: tuple[int, ...] = (), reverse: bool = False) -> LayerSpec:
        """Arithmetic with a number or nested lists from the config, which may be given another `shape`."""
        numbers = [float(number) for number in leaves(values)]
        shape = shape or nested_shape(values)
        if len(numbers) == 1 and len(shape) <= min(len(self.x_shape), 1):
            return by_number(op, numbers[0], reverse=reverse)
        if len(numbers) != math.prod(shape):
            raise ValueError(f"{len(numbers)} values do not make a tensor of shape {list(shape)}")
        weight = StoredWeight(lambda: np.array(numbers, np.float32).reshape(shape), shape)
        return by_stored(op, weight, learned=False, reverse=reverse)

    def refuse_empty(self, sizes: Sequence[Size]) -> None:
        """Keras makes an empty tensor, but whether the next layer takes it depends on the backend."""
        if 0 in sizes:
            raise Unsupported("that gives an empty tensor")

    def refuse_packed_weights(self) -> None:
        dtype = self.config.get("dtype")
        if self.config.get("lora_rank") or (isinstance(dtype, dict) and "Quantized" in dtype.get("class_name", "")):
            raise Unsupported("with LoRA or quantized weights")


def _tensors(value: Any) -> list[Tensor]:
    return [each for each in leaves(value) if isinstance(each, Tensor)]


def only_tensors(value: Any) -> list[Tensor]:
    if not all(isinstance(each, Tensor) for each in leaves(value)):
        raise Unsupported("of a constant")
    return list(leaves(value))
