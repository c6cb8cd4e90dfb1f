"""For the authors of layers: hold a shape rule against the forward pass."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from convspec.diagnostics.words import assignments
from convspec.dims import Shape, evaluate, fixed, shape_text
from convspec.dims.condition import holds
from convspec.execute.run import REFUSALS
from convspec.graph import Graph
from convspec.graph.builder import Builder
from convspec.layers import Layer
from convspec.layers.dialects import DIALECTS, GENERIC, Dialect
from convspec.layers.registry import LayerType

__all__ = ["Tally", "check_layer"]

Shapes = list[tuple[int, ...]]
Outcome = Shapes | str
"""The outputs' shapes, or why there are none."""

_FRAMEWORK = "unsupported-by-framework"


class Tally(NamedTuple):
    """How many sizes ran, and how many were refused."""

    ran: int
    refused: int


def check_layer(
    layer: type[Layer],
    *shapes: Sequence[int | str],
    options: Mapping[str, Any] | None = None,
    framework: str | None = None,
    channels_last: bool | None = None,
    sizes: Iterable[int] = range(1, 13),
    must_run: bool = True,
) -> Tally:
    """Raise `AssertionError` unless the layer's shape rule and its forward pass agree, refusals included.

    There is one shape for each input. Every name in them takes every one of `sizes`. Each time, the rule is
    asked with numbers, its formulas for free sizes are evaluated, and the forward pass runs on real arrays.
    Without `must_run`, it is no fault if every size is refused.
    """
    __tracebackhide__ = True
    dialect = DIALECTS[framework] if framework else GENERIC
    if channels_last is not None:
        dialect = dialect._replace(channels_last=channels_last)
    case = _LayerCase(layer, shapes, options or {}, dialect)
    free = case.graph({})
    outcomes = []
    for values in itertools.product(sizes, repeat=len(free.sizes)):
        setting = dict(zip(free.sizes, values, strict=True))
        outcomes.append(case.compare(free, setting))
    ran = sum(not isinstance(outcome, str) for outcome in outcomes)
    if must_run and not ran:
        reason = outcomes[-1] if outcomes else "`sizes` is empty"
        raise AssertionError(f"`{layer.name}` ran at no size, so nothing was compared: {reason}")
    return Tally(ran, len(outcomes) - ran)


class _LayerCase(NamedTuple):
    layer: type[Layer]
    shapes: Sequence[Sequence[int | str]]
    options: Mapping[str, Any]
    dialect: Dialect

    def graph(self, setting: Mapping[str, int]) -> Graph:
        builder = Builder(self.dialect, setting)
        inputs = [
            builder.input(str(index), tuple(builder.size(n) if isinstance(n, str) else n for n in shape))
            for index, shape in enumerate(self.shapes)
        ]
        rank = len(self.shapes[0]) - 2 if "{n}" in self.layer.name else None
        builder.add(LayerType(self.layer.name.format(n=rank), self.layer, rank), inputs, self.options, "layer")
        return builder.graph

    def compare(self, free: Graph, setting: Mapping[str, int]) -> Outcome:
        graph = self.graph(setting)
        (node,) = graph.nodes

        def fail(problem: str) -> NoReturn:
            inputs = " and ".join(map(shape_text, node.input_shapes))
            raise AssertionError(f"`{node.type}` on {inputs} ({assignments(setting) or 'fixed sizes'}): {problem}")

        ruled = _ruled(graph, {})
        if not free.unchecked and not _same(formulas := _ruled(free, setting), ruled):
            fail(f"its shape rule {_told(ruled)}, but with free sizes it {_told(formulas)}")
        # What a framework will not run may well make sense in NumPy.
        if node.layer is None or any(found.need.rule == _FRAMEWORK for found in graph.requirements):
            return ruled
        try:
            real = _real(node.layer, node.input_shapes)
        except _Fault as fault:
            fail(str(fault))
        if not _same(ruled, real):
            fail(f"its shape rule {_told(ruled)}, but its forward pass {_told(real)}")
        if not isinstance(real, str) and (windows := node.layer.windows(*node.input_shapes)):
            reach = tuple(fixed(window.output) for window in windows)
            # Broadcasting may stretch an axis of size 1.
            if len(node.inputs) == 1 and reach != node.layer.space(real[0]):
                fail(f"its windows give {shape_text(reach)}, but its forward pass {_told(real)}")
        return real


class _Fault(Exception):
    """A forward pass breaks its contract."""


def _ruled(graph: Graph, setting: Mapping[str, int]) -> Outcome:
    for requirement in graph.requirements:
        if not holds(requirement.condition, setting):
            return requirement.need.message
    return [tuple(evaluate(size, setting) for size in tensor.shape or ()) for tensor in graph.nodes[0].outputs]


def _real(layer: Layer, shapes: Sequence[Shape]) -> Outcome:
    def forbidden(*_: object) -> NoReturn:
        raise _Fault("its forward pass calls its shape rule, so their agreement proves nothing")

    witness = copy.copy(layer)
    vars(witness).update(shape=forbidden, windows=forbidden)
    arrays = [np.zeros([fixed(size) for size in shape], np.float32) for shape in shapes]  # valid indices too
    for array in arrays:
        array.flags.writeable = False
    try:
        weights = {
            name: np.ones([fixed(n) for n in shape], np.float32) for name, shape in layer.weights(*shapes).items()
        }
        with np.errstate(all="ignore"):
            result = witness.forward(weights, *arrays)
    except REFUSALS as error:
        if "read-only" in str(error):
            raise _Fault("its forward pass writes to its input, which other layers may still read") from None
        return str(error)
    results = result if isinstance(result, list) else [result]
    return [y.shape for y in results] if all(y.size for y in results) else "its output is empty"


def _same(one: Outcome, other: Outcome) -> bool:
    return one == other or (isinstance(one, str) and isinstance(other, str))


def _told(outcome: Outcome) -> str:
    return f"refuses ({outcome})" if isinstance(outcome, str) else f"gives {' and '.join(map(shape_text, outcome))}"
