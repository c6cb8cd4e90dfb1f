"""Weights for a run: all of them given, or all of them random."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from convspec.diagnostics import Diagnostic, NetworkError, fault
from convspec.diagnostics.words import did_you_mean, shortened
from convspec.dims import fixed, shape_text
from convspec.graph import Graph, Node
from convspec.layers import Array, Weights

_IGNORED = "num_batches_tracked"
_MOST_PROBLEMS = 20
_NO_BFLOAT16 = "`.npy` and `.npz` cannot hold bfloat16: use float32 or `.safetensors`"


def weight_shapes(graph: Graph) -> dict[str, tuple[int, ...]]:
    """Every weight's name and shape. The sizes that they depend on must be fixed."""
    return {
        f"{node.path}.{name}": tuple(map(fixed, shape))
        for node in graph.nodes
        if node.layer is not None
        for name, shape in node.layer.weights(*node.input_shapes).items()
    }


def real_array(value: Any, what: str, rule: str) -> Array:
    """`value` as an array of real numbers, of any precision."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:  # a tensor on a GPU, say, or ragged lists
        raise fault(rule, f"{what} cannot be made a NumPy array: {shortened(str(error), 200)}") from None
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        hints = [_NO_BFLOAT16] if array.dtype == "V2" else []
        raise fault(rule, f"{what} holds `{shortened(array.dtype.name)}`, not real numbers", None, *hints)
    return array


def random_weight(name: str, shape: tuple[int, ...], fan_in: int, seed: int = 0) -> Array:
    """Seeded by its name, so that one layer's weights do not change when another does."""
    values = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))]).random(shape, np.float32)
    if len(shape) == 1 and name.endswith((".weight", ".running_var")):
        values += 0.5
    else:  # scaled so that values neither explode nor vanish in a deep network
        values -= 0.5
        values *= 0.2 if len(shape) == 1 else 2 * math.sqrt(3 / fan_in)
    return values


class RandomWeights:
    """Seeded random weights, made layer by layer for the arrays that really arrive."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed

    def __call__(self, node: Node, arrays: list[Array]) -> Weights:
        assert node.layer is not None
        made = {}
        for name, sizes in node.layer.weights(*(array.shape for array in arrays)).items():
            shape = tuple(map(fixed, sizes))
            outputs = (shape or (1,))[-1 if node.layer.dialect.kernel_first else 0]
            fan_in = math.prod(shape) // max(outputs, 1) or 1
            made[name] = random_weight(f"{(node.shares or node).path}.{name}", shape, fan_in, self._seed)
        return made


class GivenWeights:
    """The user's weights, held to the names and shapes that the graph needs."""

    def __init__(self, graph: Graph, weights: Mapping[str, Any], dtype: Any) -> None:
        if not isinstance(weights, Mapping):
            raise fault("weights", f"the weights must map names to arrays, but they are a `{type(weights).__name__}`")
        self._weights = {
            str(name): real_array(value, f"the weight `{shortened(str(name))}`", "weights")
            for name, value in weights.items()
            if not str(name).endswith(_IGNORED)
        }
        self._dtype = dtype
        for node in graph.nodes:  # a layer that is used twice is stored once, under the path of its first use
            if node.layer and node.shares:
                for name in node.layer.weights(*node.input_shapes):
                    if (first := f"{node.shares.path}.{name}") in self._weights:
                        self._weights.setdefault(f"{node.path}.{name}", self._weights[first])
        if problems := self._problems(weight_shapes(graph)):
            if len(problems) > _MOST_PROBLEMS:
                problems[_MOST_PROBLEMS:] = [f"and {len(problems) - _MOST_PROBLEMS} more weights are at fault"]
            raise NetworkError(*(Diagnostic("weights", message) for message in problems))

    def _problems(self, wanted: Mapping[str, tuple[int, ...]]) -> list[str]:
        missing = [name for name in wanted if name not in self._weights]
        problems = [f"the weight `{name}` {shape_text(wanted[name])} is missing" for name in missing]
        surplus: list[str] = []
        for name, array in self._weights.items():
            shape = array.shape
            if name not in wanted:
                hint = did_you_mean(name, missing) if len(surplus) < _MOST_PROBLEMS else ""
                surplus.append(f"no layer has the weight `{shortened(name)}`{hint}")
            elif shape != wanted[name]:
                hint = "; is it in another framework's axis order?" if sorted(shape) == sorted(wanted[name]) else ""
                problems.append(
                    f"the weight `{name}` is {shape_text(shape)}, but must be {shape_text(wanted[name])}{hint}"
                )
        return [*surplus[: _MOST_PROBLEMS // 2], *problems, *surplus[_MOST_PROBLEMS // 2 :]]

    def __call__(self, node: Node, arrays: list[Array]) -> Weights:
        assert node.layer is not None
        names = node.layer.weights(*node.input_shapes)
        return {name: np.asarray(self._weights[f"{node.path}.{name}"], self._dtype) for name in names}
