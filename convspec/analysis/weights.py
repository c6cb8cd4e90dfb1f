"""A weight has one shape, so it cannot follow the size of the input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from convspec.analysis.space import SizeSpace
from convspec.dims import (
    NotFixed,
    Shape,
    Size,
    Undecided,
    all_of,
    equal,
    evaluate,
    names_in,
    substitute,
    symbol,
    unequal,
)
from convspec.dims.condition import given
from convspec.dims.guarded import guarded, guarding, unguarded
from convspec.graph import Graph, Node, Requirement
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers import Layer
from convspec.layers.needs import Need
from convspec.layers.registry import registry


class LayerWeight(NamedTuple):
    node: Node
    name: str
    shape: Shape
    is_known: bool = True
    """If not, `shape` holds the free sizes whose values a plugin asked for."""

    def shape_at(self, sizes: Mapping[str, int]) -> Shape:
        return tuple(substitute(size, sizes) for size in self.shape)


class VaryingWeight(NamedTuple):
    weight: LayerWeight
    first: Mapping[str, int]
    second: Mapping[str, int] | None
    """Sizes that run, like `first`, but give it another shape. None if it is undecided whether there are any."""
    claimed: bool
    """Whether a claim is what admits both shapes."""


def weights_of(graph: Graph) -> Iterator[LayerWeight]:
    for node in graph.nodes:
        if node.layer is not None and node.solved:
            try:
                yield from (LayerWeight(node, *each) for each in _shapes(node.layer, node).items())
            except NotFixed as error:
                yield LayerWeight(node, "weights", tuple(map(symbol, sorted(error.names))), is_known=False)


def _shapes(layer: Layer, node: Node) -> dict[str, Shape]:
    """The shapes of a layer's weights. A plugin gets guarded sizes, as in its shape rule."""
    kind = registry().types.get(node.type)
    if kind is None or not kind.is_plugin or not any(names_in(*shape) for shape in node.input_shapes):
        return layer.weights(*node.input_shapes)
    with guarding():
        shapes: dict[str, Shape] = unguarded(layer.weights(*guarded(node.input_shapes)))
    return shapes


def varying_weights(space: SizeSpace, channels: Set[str]) -> list[VaryingWeight]:
    """The weights whose shapes vary with a size, one for each formula. Sizes in `channels` are fixed once built."""
    found: dict[object, VaryingWeight] = {}
    seen: set[tuple[Size, bool]] = set()
    for weight in weights_of(space.graph):
        for size in weight.shape:
            names = names_in(size)
            if names - channels and names <= space.domains.keys() and (size, weight.is_known) not in seen:
                seen.add((size, weight.is_known))
                place = weight.node.origin.written or weight.node.path
                varying = _varying(space, weight, size, channels)
                if varying and (place not in found or varying.claimed > found[place].claimed):
                    found[place] = varying
    return list(found.values())


def _varying(space: SizeSpace, weight: LayerWeight, size: Size, channels: Set[str]) -> VaryingWeight | None:
    from convspec.dims.solver import clusters

    own = names_in(size)
    # A size with no claim may be held to one that has, as by a concat.
    linked = next(names for names in clusters([own, *(each.names for each, _ in space.open)]) if names >= own)
    claimed = (linked & space.graph.claims.keys()) - channels
    if not weight.is_known:
        return VaryingWeight(weight, {}, None, bool(claimed))
    runs = not space.always_fails and all_of(each for each, _ in space.open if each.names <= linked)
    try:
        if (first := space.complete(runs, {})) is None:  # that nothing runs is an error of its own
            return None
        value, built = evaluate(size, first), {name: first[name] for name in channels}
        differs = all_of([runs, unequal(size, value)])
        if (second := space.complete(differs, built)) is None:
            return None
        unclaimed = {name: first[name] for name in first if name not in claimed}
        by_claim = space.complete(differs, unclaimed) if claimed else None
        for name in sorted(claimed) if by_claim is None else ():
            keeps_shape = space.values(name, given(all_of([runs, equal(size, value)]), built))
            if (other := (space.values(name, given(runs, built)) - keeps_shape).after(0)) is not None:
                by_claim = space.complete(differs, built | {name: other})
                break
    except Undecided:
        return VaryingWeight(weight, {}, None, bool(claimed))
    second = by_claim or second
    shown = [name for name in first if name in names_in(*weight.shape) or first[name] != second[name]]
    return VaryingWeight(weight, {n: first[n] for n in shown}, {n: second[n] for n in shown}, by_claim is not None)


class WithWeights(Network):
    """A spec with its input's sizes freed, whose weights keep the shapes that they had, as a model's own do."""

    def __init__(self, spec: Network) -> None:
        freed = spec.freed()
        vars(self).update({name: getattr(freed, name) for name in Network.__annotations__})
        self._spec = spec

    def names(self) -> set[str]:
        return self._spec.names()

    def lower(self, builder: Builder) -> None:
        self._spec.lower(builder)
        # A constant that has been set since, such as a number of filters, builds other weights.
        since = dict(builder.settings.items() - self._spec.settings.items())
        spec = self._spec.with_settings({name: since[name] for name in since.keys() - builder.graph.freed.keys()})
        shapes = {(each.node.path, each.name): each.shape for each in weights_of(spec.with_sizes_unset().graph)}
        message = "its `{name}` is {built} at the input size in the file, but would have to be {shape}"
        for node, name, shape, is_known in weights_of(builder.graph):
            if not is_known:
                builder.unchecked(f"the weights of `{node.path}` could not be worked out for free sizes")
                continue
            built = shapes.get((node.path, name), shape)
            same = len(shape) == len(built) and all_of(map(equal, shape, built))
            if same is not True:
                need = Need(same, "varying-weight", message, {"name": name, "built": built, "shape": shape})
                builder.record(Requirement(need, node.path, node.origin, node.inputs, node.index))
