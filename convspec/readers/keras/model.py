"""A Keras model as plain values, in which Sequential and Functional models are both a list of calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

from convspec import limits
from convspec.diagnostics.words import shortened
from convspec.graph import Origin
from convspec.layers import Array
from convspec.readers.importing.errors import invalid

DeclaredShape: TypeAlias = tuple[int | None, ...]
"""A shape in the config. It is empty if the config has none."""


class TensorRef(NamedTuple):
    """One output of one call of a layer."""

    layer: str
    call: int
    output: int

    @classmethod
    def of(cls, value: Any) -> TensorRef:
        layer, call, output = value
        if not 0 <= output < limits.LAYERS:
            raise ValueError(f"`{layer}` has no output {output}")
        return cls(str(layer), int(call), int(output))


class KerasLayer(NamedTuple):
    """A layer or an operation, with its config."""

    name: str
    kind: str
    """Its class. That of a `keras.ops` operation starts with `ops.`, and a custom one with its module."""
    config: Mapping[str, Any]
    built: Any = None
    """The input shape that its weights were made for, if the config says."""
    store: str = ""
    """Where a `.keras` file has its variables. This also tells whether two layers are the same one."""
    owners: tuple[str, ...] = ()
    """The names that lead to it through nested models, by which an `.h5` file has its variables."""
    model: KerasModel | None = None
    parts: Mapping[str, list[KerasLayer]] = {}
    """The layers in its config, by their key: what it wraps, its cells, or its activation."""
    is_keras2: bool = False
    depth: int = 0
    """How many models and wrappers are nested in each other inside it."""

    def input_shape(self) -> DeclaredShape:
        shape = self.config.get("batch_shape") or (self.config.get("batch_size"), *self.config["shape"])
        if not all(size is None or type(size) is int for size in shape):
            raise invalid(f"the shape of the input `{shortened(self.name)}` must hold whole numbers or null")
        return tuple(shape)


class InboundNode(NamedTuple):
    """One call of a layer. A shared layer has several, numbered from 0."""

    layer: KerasLayer
    number: int
    args: list[Any]
    kwargs: Mapping[str, Any]
    origin: Origin | None = None
    """Where it is in Python code."""


class KerasModel(NamedTuple):
    """A model's inputs, and its calls in an order in which they can run."""

    name: str
    inputs: list[KerasLayer]
    input_keys: list[str]
    """What a dict of inputs calls each."""
    calls: list[InboundNode]
    outputs: dict[str, TensorRef]
    declared: Mapping[TensorRef, DeclaredShape]
    """Every tensor that is read, with its shape if the config has it."""
    checks_inputs: bool = True
    """Whether Keras holds it to its inputs' shapes when it is called."""
    reads_sizes: bool = False
    """Whether it was traced from a layer's own code that read its input's sizes, and so may differ at others."""


class VariableStore(Protocol):
    def variable(self, layer: KerasLayer, index: int) -> Array:
        """One of a layer's variables, which count in Keras's order."""


# The nested values of a config, which wraps those that JSON lacks


def leaves(value: Any) -> Iterator[Any]:
    """The values inside lists, dicts and slices, in Keras's order, which sorts a dict by its keys."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, slice):
        yield from (value.start, value.stop, value.step)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """`value` with each of its leaves changed, and the bounds of its slices."""
    if isinstance(value, dict):
        return {key: mapped(change, item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*map(change, (value.start, value.stop, value.step)))
    return [mapped(change, item) for item in value] if isinstance(value, list) else change(value)


def nested_shape(values: Any) -> tuple[int, ...]:
    return (len(values), *nested_shape(values[0])) if isinstance(values, list) else ()


def declared_shape(shape: Any) -> DeclaredShape:
    known = isinstance(shape, list) and all(size is None or (type(size) is int and size > 0) for size in shape)
    return tuple(shape) if known else ()


def decoded(value: Any, declared: dict[TensorRef, DeclaredShape] | None = None) -> Any:
    """Unwrap a value. Tuples and arrays become lists, and tensors `TensorRef`s, whose shapes go to `declared`."""
    if isinstance(value, list):
        return [decoded(item, declared) for item in value]
    if not isinstance(value, dict):
        return value
    match value.get("class_name"):
        case "__tuple__":
            return decoded(value["config"]["value"] if "config" in value else value["items"], declared)
        case "TensorShape":
            return value["items"]
        case "__numpy__" | "__tensor__":
            return value["config"]["value"]
        case "__slice__":
            return slice(*(decoded(value["config"][key], declared) for key in ("start", "stop", "step")))
        case "__ellipsis__":
            return ...
        case "__keras_tensor__" if declared is not None:
            ref = TensorRef.of(decoded(value["config"]["keras_history"]))
            declared[ref] = declared_shape(decoded(value["config"].get("shape")))
            return ref
    return {key: decoded(item, declared) for key, item in value.items()}


def with_lists(value: Any) -> Any:
    """`value` with lists for its tuples, as in a config."""
    if isinstance(value, Mapping):
        return {key: with_lists(item) for key, item in value.items()}
    return [with_lists(item) for item in value] if isinstance(value, list | tuple) else value
