"""The values in a Keras config, which wraps those that JSON lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from convspec import limits

Declared: TypeAlias = tuple[int | None, ...]
"""A shape in the config. It is empty if the config has none."""


class Ref(NamedTuple):
    """One output of one call of a layer."""

    layer: str
    call: int
    output: int

    @classmethod
    def of(cls, value: Any) -> Ref:
        layer, call, output = value
        if not 0 <= output < limits.LAYERS:
            raise ValueError(f"`{layer}` has no output {output}")
        return cls(str(layer), int(call), int(output))


def leaves(value: Any) -> Iterator[Any]:
    """In Keras's order, which sorts a dict by its keys."""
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


def declared_shape(shape: Any) -> Declared:
    known = isinstance(shape, list) and all(size is None or (type(size) is int and size > 0) for size in shape)
    return tuple(shape) if known else ()


def decoded(value: Any, declared: dict[Ref, Declared] | None = None) -> Any:
    """Tuples and arrays become lists. Tensors become `Ref`s, and their shapes are noted in `declared`."""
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
            ref = Ref.of(decoded(value["config"]["keras_history"]))
            declared[ref] = declared_shape(decoded(value["config"].get("shape")))
            return ref
    return {key: decoded(item, declared) for key, item in value.items()}
