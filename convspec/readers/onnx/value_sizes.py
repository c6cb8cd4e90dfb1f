"""Sizes that depend on an input's values, such as the number of boxes that `NonMaxSuppression` keeps."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from convspec import limits
from convspec.diagnostics import Diagnostic
from convspec.dims import Size, Undecided, all_of, fixed, names_in
from convspec.dims.condition import Open
from convspec.dims.intset import EVERYTHING
from convspec.dims.solver import Solver, connected
from convspec.graph import Tensor
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.names import UniqueNames, identifier
from convspec.readers.onnx.call import TRANSLATIONS, NodeCall, is_integer
from convspec.readers.onnx.constants import ConstTensor

if TYPE_CHECKING:
    from convspec.readers.onnx.importer import OnnxImporter

_SHAPE_ARITHMETIC = {
    *("Concat", "Unsqueeze", "Squeeze", "Reshape", "Gather", "Slice", "Cast", "Identity"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Max", "Min"),
}


class ValueSizes:
    """Gives such sizes their names, and decides what the requirements on them mean for the verdict."""

    def __init__(self, importer: OnnxImporter) -> None:
        self._importer = importer
        self._builder = importer.builder
        self._names = UniqueNames([*importer.builder.graph.sizes, *importer.builder.graph.fixed])
        self._lists: dict[Tensor, ConstTensor] = {}
        self._counts: dict[Tensor, Size] = {}
        self.of_control_flow: set[str] = set()
        """The names that choose a branch or change within a loop. The input's values cannot be picked to suit them."""

    def new(self, path: str, noun: str) -> Size:
        return self._builder.value_size(self._names.claim(identifier(f"{path}_{noun}")), path)

    def nonzero_count(self, mask: Tensor, call: NodeCall) -> Size:
        """The number of a mask's true values. Its copies share the name, since exporters repeat `NonZero`."""
        while (producer := self._importer.producers.get(mask)) and producer.operator in ("Expand", "Identity", "Cast"):
            source = producer.value()
            if not isinstance(source, Tensor) or source.shape != mask.shape or source.dtype != "bool":
                break
            mask = source
        if mask not in self._counts:
            self._counts[mask] = call.value_size()
        return self._counts[mask]

    def read(self, tensor: Tensor, what: str, depth: int = 0) -> ConstTensor:
        """A short list of integers as sizes. Arithmetic is followed back to the values that only a run can tell."""
        if tensor not in self._lists:
            if not _is_list(tensor):
                raise Unsupported(f"with `{what}` computed at run time")
            self._lists[tensor] = self._recomputed(tensor, what, depth) or self._named(tensor, what)
            self._lists[tensor].dtype = tensor.dtype
        return self._lists[tensor]

    def _recomputed(self, tensor: Tensor, what: str, depth: int) -> ConstTensor | None:
        producer = self._importer.producers.get(tensor)
        if not producer or producer.operator not in _SHAPE_ARITHMETIC:
            return None
        if depth > limits.NESTING:
            raise Undecided(f"its `{what}` comes from more than {limits.NESTING} steps of arithmetic on values")
        if not all(_is_list(value) for value in producer.values if isinstance(value, Tensor)):
            return None
        lists = [self.read(x, what, depth + 1) if isinstance(x, Tensor) else x for x in producer.values]
        call = producer.with_inputs(lists)
        call.path = self._importer.names.claim(producer.path)
        result = TRANSLATIONS[call.operator](call)
        return result if isinstance(result, ConstTensor) else None

    def _named(self, tensor: Tensor, what: str) -> ConstTensor:
        if tensor in self._importer.from_sizes:
            raise Undecided(f"its `{what}` comes from `{tensor.name}`, whose values no formula gives")
        shape = tuple(map(fixed, tensor.shape or ()))
        nouns = map(str, range(math.prod(shape))) if math.prod(shape) > 1 else ["value"] * math.prod(shape)
        return ConstTensor.of(np.array([self.new(tensor.name, noun) for noun in nouns], object).reshape(shape))

    def settle(self) -> None:
        """Make the result partial if requirements on these sizes may rule out an input size.

        Otherwise they only say which values the model takes, as an embedding's length does.
        """
        graph = self._builder.graph
        stated = [
            (each.condition, each)
            for each in graph.requirements
            if not isinstance(each.condition, bool) and not each.condition.names.isdisjoint(graph.value_sizes)
        ]
        for names, group in connected(stated, lambda item: item[0].names.intersection(graph.value_sizes)):
            if names & self.of_control_flow or not self._can_always_hold([condition for condition, _ in group]):
                condition, requirement = max(group, key=lambda item: len(item[0].names - names))
                clause = f"`{requirement.layer}` needs {condition}, which depends on an input's values"
                self._builder.unchecked(clause)
                self._builder.note(Diagnostic("undecided", f"layer {clause}", None, "warning", requirement.layer))

    def _can_always_hold(self, conditions: list[Open]) -> bool:
        """Whether some values satisfy the conditions, whatever the input's sizes are."""
        graph, solver, whole = self._builder.graph, Solver(limits.ONNX_VALUE_STEPS), all_of(conditions)
        if isinstance(whole, bool):
            return whole
        domains = graph.domains | dict.fromkeys(graph.value_sizes, EVERYTHING)
        inputs = whole.names.intersection(graph.sizes)
        with suppress(Undecided):
            if not inputs:
                return solver.smallest(whole, domains) is not None
            if len(inputs) == 1:
                return solver.values(min(inputs), whole, domains) == domains[min(inputs)]
        return False


def _is_list(tensor: Tensor) -> bool:
    shape = tensor.shape
    is_short = shape is not None and not names_in(*shape) and math.prod(map(fixed, shape)) <= 2 * limits.RANK
    return is_short and is_integer(tensor)
