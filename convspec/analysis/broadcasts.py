"""Broadcasts that always work, and those that work only because a window shrank an axis to 1."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from convspec.dims import Condition, NotFixed, Size, Undecided, any_of, equal, names_in
from convspec.graph import Graph, Node, Requirement, Tensor
from convspec.layers import Window
from convspec.layers.merge import Elementwise, Multiply
from convspec.layers.needs import ACCIDENTAL, Merge
from convspec.layers.pool import AvgPool, MaxPool

if TYPE_CHECKING:
    from convspec.analysis.space import SizeSpace


class Accident(NamedTuple):
    """An input of an elementwise layer that broadcasts only because a window shrank one of its axes to 1."""

    node: Node
    tensor: Tensor
    axis: int
    shrunk_by: Node
    window: Window

    @property
    def is_meant(self) -> Condition:
        """A pool as large as its input is global pooling written out, if it makes a gate or an average for context."""
        pool, kernel = self.shrunk_by.layer, self.window.kernel
        if not isinstance(pool, AvgPool | MaxPool):
            return False
        if not isinstance(kernel, int):  # it is taken from a size, as in `avg_pool2d(x, x.size(2))`
            return True
        is_context = isinstance(pool, AvgPool) and kernel != 2
        return (is_context or isinstance(self.node.layer, Multiply)) and equal(self.window.size, kernel)


def broadcast_cautions(graph: Graph) -> list[Requirement]:
    """The cautions that two free sizes are equal, or else broadcast on purpose. None is on sizes from values."""
    found = []
    for caution in graph.cautions:
        need = caution.need
        if need.rule == ACCIDENTAL and need.names.isdisjoint(graph.value_sizes):
            merges = (
                node for node in graph.nodes[caution.position : caution.position + 1] if node.path == caution.layer
            )
            shrunk = (each for node in merges for each in _shrunk_inputs(node, (need.about.a, need.about.b)))
            if (condition := any_of([need.condition, *(each.is_meant for each in shrunk)])) is not True:
                found.append(caution._replace(need=need._replace(condition=condition)))
    return found


def always_broadcasts(requirement: Requirement, space: SizeSpace) -> bool:
    """Whether it broadcasts input sizes that are each claimed to be 1 or one shared value, and so always holds.

    The solver would go case by case, and take 2**n steps for n such inputs.
    """
    merge = requirement.need.about
    if not isinstance(merge, Merge) or not (_is_largest_input(merge.a) and _is_largest_input(merge.b)):
        return False
    domains = {space.domains[name] for name in names_in(merge.a, merge.b)}
    values = {value for domain in domains for value in islice(domain, 3)}
    broadcast = any_of([equal(merge.a, merge.b), equal(merge.a, 1), equal(merge.b, 1)])
    return len(values - {1}) <= 1 and requirement.condition == broadcast


def _is_largest_input(size: Size) -> bool:
    """Whether it is a free size, or the largest of several."""
    from convspec.dims.operations import Greater

    if isinstance(size, int):
        return False
    expr = size.expr
    return all(map(_is_largest_input, expr.operands)) if isinstance(expr, Greater) else bool(expr.is_Symbol)


def possible_accidents(graph: Graph) -> Iterator[Requirement]:
    """The cautions that two free sizes must be equal, where a window may have shrunk one of them to 1."""
    cautions = broadcast_cautions(graph)
    shrunk = _shrunk_names(graph) if cautions else frozenset()
    for caution in cautions:
        sizes = caution.need.about.a, caution.need.about.b
        if any(not shrunk.isdisjoint(names_in(size)) and str(size) not in graph.sizes for size in sizes):
            yield caution


def _shrunk_names(graph: Graph) -> frozenset[str]:
    """The free sizes in whatever a sliding window may have made shorter."""
    found: set[str] = set()
    for node in graph.nodes:
        try:
            windows = node.layer.windows(*node.input_shapes) if node.layer and node.solved else None
            found |= names_in(*(window.output for window in windows or () if _may_shrink(window)))
        except (NotFixed, Undecided):
            found |= names_in(*node.outputs[0].shape or ())
    return frozenset(found)


def _may_shrink(window: Window) -> bool:
    return window.output not in (window.size, window.size * window.stride)


def needed_accidents(space: SizeSpace) -> frozenset[str | None]:
    """The merges that may broadcast by accident, if no value of the unclaimed sizes works unless one does."""
    graph = space.graph
    cautions = [each for each in possible_accidents(graph) if each.need.names.isdisjoint(graph.claims)]
    with suppress(Undecided):
        as_meant = (caution.condition for caution in cautions)
        if cautions and not space.satisfiable([space.runs, *as_meant]) and space.satisfiable([space.runs]):
            return frozenset(caution.layer for caution in cautions)
    return frozenset()


def accidents(graph: Graph) -> Iterator[Accident]:
    """The accidental broadcasts in a graph with fixed sizes."""
    return (each for node in graph.nodes for each in _shrunk_inputs(node, (1,)))


def _shrunk_inputs(node: Node, sizes: Collection[Size]) -> Iterator[Accident]:
    """The axes of an elementwise layer's inputs to which a window gave one of these sizes, and not the result's."""
    if isinstance(node.layer, Elementwise) and (result := node.outputs[0].shape):
        for tensor in node.inputs:
            shape = tensor.shape or ()
            for axis in range(len(shape) if len(shape) == len(result) else 0):
                if shape[axis] in sizes and shape[axis] != result[axis] and (culprit := _shrunk_by(tensor, axis)):
                    yield Accident(node, tensor, axis, *culprit)


def _shrunk_by(tensor: Tensor, axis: int) -> tuple[Node, Window] | None:
    """The last window that changed this axis. None if its size is by design, as after global pooling or a reshape."""
    size = (tensor.shape or ())[axis]
    while (node := tensor.node) is not None and node.layer is not None and node.inputs:
        source = node.inputs[0]
        try:
            windows = node.layer.windows(*node.input_shapes)
        except (NotFixed, Undecided):
            return None
        if not windows and source.shape == tensor.shape:  # a norm, say
            tensor = source
            continue
        index = axis - node.layer.space_axis(0)
        if not windows or not 0 <= index < len(windows) or len(source.shape or ()) != len(tensor.shape or ()):
            return None
        if windows[index].size != size:
            return None if node.type == "slice" else (node, windows[index])
        tensor = source
    return None
