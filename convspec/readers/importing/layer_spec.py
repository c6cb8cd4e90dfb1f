"""Describes a layer before it is added. A framework's operator becomes a chain of such layers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from convspec.graph import Tensor
from convspec.readers.importing.weights import Weight


class LayerSpec(NamedTuple):
    """A layer to apply to the result so far."""

    type: str
    options: Mapping[str, Any] = {}
    """None leaves an option at its default."""
    weights: Mapping[str, Weight] = {}
    others: tuple[Tensor, ...] = ()
    """Its further inputs."""
    source: Hashable = None
    """Equal for layers whose weights are the very same ones in the file."""
    extra_params: int = 0


def builtin(type: str, *others: Tensor, **options: Any) -> LayerSpec:
    """A built-in layer with no weights, by its type and options as a spec writes them."""
    return LayerSpec(type, options, others=others)
