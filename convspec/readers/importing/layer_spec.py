"""A layer before it is added, with the weights that the model holds for it. An operator becomes a chain of these."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from convspec.dims import Shape, equal
from convspec.graph import Node, Tensor
from convspec.graph.builder import Builder
from convspec.layers import Array
from convspec.layers.needs import Need


class StoredWeight(NamedTuple):
    """A weight in the model's file. `load` reads its values."""

    load: Callable[[], Array] | None
    """None if the file has no values for it."""
    shape: Shape | None = None
    """The shape that the file gives it, if it says."""


class LayerSpec(NamedTuple):
    """A layer to apply to the result so far."""

    type: str
    options: Mapping[str, Any] = {}
    """None leaves an option at its default."""
    weights: Mapping[str, StoredWeight] = {}
    others: tuple[Tensor, ...] = ()
    """Its further inputs."""
    source: Hashable = None
    """Equal for layers whose weights are the very same ones in the file."""
    extra_params: int = 0


def builtin(type: str, *others: Tensor, **options: Any) -> LayerSpec:
    """A built-in layer with no weights, by its type and options as a spec writes them."""
    return LayerSpec(type, options, others=others)


class StoredWeights(Mapping[str, Array]):
    """A file's weights by name. Each is read when it is asked for."""

    def __init__(self) -> None:
        self._loaders: dict[str, Callable[[], Array]] = {}

    def add(self, path: str, weights: Mapping[str, StoredWeight]) -> None:
        self._loaders |= {f"{path}.{name}": weight.load for name, weight in weights.items() if weight.load}

    def __getitem__(self, name: str) -> Array:
        return self._loaders[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)


def require_fit(builder: Builder, node: Node, shapes: Mapping[str, Shape | None]) -> None:
    """Require that the weights of the layer just added have the shapes that its input calls for."""
    if node.layer is None or not node.solved or _has_failed(builder, node):
        return
    for name, needed in node.layer.weights(*node.input_shapes).items():
        stored = shapes.get(name)
        if stored is None:
            continue
        message = f"its `{name}` is {{stored}}, but an input of {{shape}} needs {{needed}}"
        values = {"stored": stored, "needed": needed, "shape": node.inputs[0].shape}
        for fits in map(equal, stored, needed) if len(stored) == len(needed) else [False]:
            builder.require(Need(fits, "shape-mismatch", message, values), node.path, node.origin, node.inputs)
            if fits is False:
                break


def _has_failed(builder: Builder, node: Node) -> bool:
    """Whether the layer just added has an error of its own, which a misfit would only repeat."""
    for found in builder.stated():
        if found.position != node.index:
            break
        if found.layer == node.path and found.condition is False and found.need.severity == "error":
            return True
    return False
