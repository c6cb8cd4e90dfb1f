"""Names for the layers of an ONNX graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from convspec import limits
from convspec.readers.importing.names import identifier
from convspec.readers.onnx.model import Operator


def layer_names(operators: Sequence[Operator]) -> list[str]:
    """Each node's own name, or else its output's, or else its type and number."""
    paths = (operator.name.split("/")[: limits.NESTING] for operator in operators if operator.type != "Constant")
    nodes_inside = Counter("/".join(path[:depth]) for path in paths for depth in range(len(path)))
    names = []
    for index, operator in enumerate(operators):
        name = operator.name or next(iter(operator.outputs), "")
        if name.startswith("/"):
            name = _after_module(name, operator.type, nodes_inside)
        names.append(identifier(name if any(map(str.isalpha, name)) else f"{operator.type.lower()}_{index}"))
    return names


def _after_module(name: str, type: str, nodes_inside: Counter[str]) -> str:
    """PyTorch's `/layer1/layer1.0/conv1/Conv` is `/layer1.0/conv1`, if that module has no other node."""
    scope, _, last = name.rpartition("/")
    is_whole_module = scope and nodes_inside[scope] == 1 and last == type
    parts = (scope if is_whole_module else name).split("/")
    return "/".join(part for part, inner in pairwise([*parts, ""]) if not inner.startswith(f"{part}."))
