"""A change to layers' options, in words and as edits; and the changes to counts that might mend a failure."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

from convspec.analysis.verdict import Failure
from convspec.diagnostics import Span, TextEdit
from convspec.diagnostics.words import assignments, listed, quoted
from convspec.dims import names_in, product
from convspec.fixes.causes import Cause, branches, sources
from convspec.graph import Node
from convspec.graph.edits import Edit, Place
from convspec.graph.network import Network
from convspec.layers import Layer
from convspec.layers.needs import DeclaredSize, Divisor, Merge
from convspec.layers.reshape import Reshape
from convspec.layers.spelling import option_text, shortest
from convspec.readers.python.syntax import file_at
from convspec.readers.spec.network import Spec

CHECKED_OPTIONS = ("in_features", "in_channels", "normalized_shape", "num_parameters")
"""Those that only describe a layer's input, so that changing one changes no output's shape."""
_LITERAL = re.compile(r"[\d\s,()\[\]]+")
_LARGEST_GROUP_COUNT = 4096
_MOST_LISTED = 8
_MOST_NAMED = 4


class Change(NamedTuple):
    """A candidate for a fix, which has yet to be checked."""

    text: str
    edits: Mapping[Place, Edit] = {}
    retyped: TextEdit | None = None
    """In place of `edits`: another number in a spec's text."""


def set_options(network: Network, nodes: Sequence[Node], options: Mapping[str, Any], tail: str = "") -> Change:
    """The change that gives `nodes` these options, of which None removes one. `tail` ends its sentence."""
    places = {network.place(node) for node in nodes}
    layers = [node.layer for node in network.graph.nodes if network.place(node) in places]
    every = {key: shortest(key, value) for key, value in options.items()}
    written = {
        key: value for key, value in every.items() if not all(_has(each, key, value) for each in layers)
    } or every
    spellings = nodes[0].origin.spellings if nodes else {}
    spelt = {spellings.get(key, key): value for key, value in written.items()}
    what = listed(f"`{key}: {option_text(value)}`" for key, value in spelt.items() if value is not None)
    dropped = quoted(key for key, value in spelt.items() if value is None)
    action = f"set {what} in place of {dropped}" if what and dropped else f"set {what}" if what else f"drop {dropped}"
    return Change(f"{action} on {_layer_names(network, nodes)}{tail}", dict.fromkeys(places, Edit(written)))


def _has(layer: Layer | None, key: str, value: Any) -> bool:
    if layer is None or value is None or key not in layer.declared:
        return False
    now = shortest(key, layer.option(key))
    # A pool's stride follows its kernel unless it is written.
    return (now == value and key in layer.given) or (value == 0 and now in ("valid", None))


def _layer_names(network: Network, nodes: Iterable[Node]) -> str:
    """The places to edit. One that a block or a repeat uses several times is named by its line."""
    first: dict[Place, Node] = {}
    for node in sorted(nodes, key=lambda node: node.index):
        first.setdefault(network.place(node), node)
    shared = {network.place(node) for node in network.graph.nodes if first.get(network.place(node), node) is not node}
    names = [
        f"the `{node.type}` on line {place.line}" if isinstance(place, Span) and place in shared else f"`{node.path}`"
        for place, node in first.items()
    ]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"the {len(names) - _MOST_NAMED + 1} other layers written like them"]
    return listed(names)


class WrittenOptions:
    """How a network's options are written, and which of them one edit would change together."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def key(self, node: Node, option: str) -> Hashable:
        """The same for all the layers that take an option from one place."""
        if self._network.is_code:
            return node.origin.declared(option) or node.origin.name
        return node.origin.options.get(option) or self._network.place(node)

    def is_computed(self, node: Node, option: str) -> bool:
        network, span = self._network, node.origin.options.get(option)
        if isinstance(network, Spec):
            return any(network.numbers.behind(node.origin, [option]))
        return network.is_code and span is not None and not _LITERAL.fullmatch(file_at(span).text(span))

    def is_given(self, node: Node, option: str) -> bool:
        return option in (node.origin.options if self._network.is_code else node.layer.given if node.layer else ())

    def linked(self, nodes: Sequence[Node], options: Mapping[str, Any]) -> dict[Node, dict[str, Any]]:
        """The options that change together. In code one number may be several, as a block's width is."""
        found = {node: dict(options) for node in nodes}
        for option, value in options.items() if self._network.is_code else ():
            for node, other in self._by_place.get(self._place(nodes[0], option), ()):
                found.setdefault(node, {})[other] = value
        return found

    @cached_property
    def _by_place(self) -> dict[Hashable, list[tuple[Node, str]]]:
        found: dict[Hashable, list[tuple[Node, str]]] = {}
        for node in self._network.graph.nodes:
            for option in node.origin.options:
                if place := self._place(node, option):
                    found.setdefault(place, []).append((node, option))
        return found

    def _place(self, node: Node, option: str) -> Hashable:
        """In a loop, one expression has many values."""
        span, layer = node.origin.options.get(option), node.layer
        return span and layer and option in layer.declared and (span, str(shortest(option, layer.option(option))))

    def change(self, nodes: Sequence[Node], options: Mapping[str, Any]) -> Change:
        """The change that gives `nodes` these options. They share the place where the first is written."""
        if self._network.is_code:
            edits: dict[Place, Edit] = {node.path: Edit(each) for node, each in self.linked(nodes, options).items()}
            return Change("", edits)
        return set_options(self._network, nodes, options)


def with_later_uses(change: Change, failed: Network, whole: Network) -> Change:
    """`change`, extended to the layers of the `whole` network that the same line builds and `failed` never reached."""
    reached = {node.path: node for node in failed.graph.nodes}

    def setting(node: Node, option: str) -> Hashable:
        span, layer = node.origin.declared(option), node.layer
        return span and layer and option in layer.declared and (span, node.type, str(layer.option(option)))

    later: dict[Place, Edit] = {
        node.path: edit
        for path, edit in change.edits.items()
        if isinstance(path, str) and (changed := reached.get(path)) and edit.options
        for node in whole.graph.nodes
        if node.path not in reached
        and all((own := setting(node, option)) and own == setting(changed, option) for option in edit.options)
    }
    return change._replace(edits={**change.edits, **later})


def count_changes(failure: Failure, node: Node | None, cause: Cause) -> Iterator[Change]:
    """Other channels, features, groups or reshapes that may mend the failure at `node`."""
    need = failure.requirement.need
    if failure.network.is_code and need.option in CHECKED_OPTIONS and (view := _spilling_into(node)):
        yield from _reshapes(failure.network, view, of_source=False)
    elif node is not None and need.option in CHECKED_OPTIONS and need.mismatch:
        only = f", which fits {assignments(failure.example)}" if failure.conflict and failure.example else ""
        yield set_options(failure.network, [node], {need.option: need.mismatch.actual}, only)
    if node is not None and isinstance(need.about, Divisor) and need.option in ("groups", "factor"):
        yield from _divisible(failure, node, cause)
    if node is not None and isinstance(node.layer, Reshape) and isinstance(need.about, DeclaredSize | Divisor):
        yield from _reshapes(failure.network, node)
    if cause.axis == "channels" and need.rule == "shape-mismatch":
        wanted = need.about[:2] if isinstance(need.about, Merge) else [need.mismatch.declared] if need.mismatch else []
        for source in cause.blamed:
            for count in wanted:
                yield from _channels(failure.network, source, count)
    if cause.axis == "batch":
        for source in cause.blamed:
            if isinstance(source.layer, Reshape):
                yield from _reshapes(failure.network, source)


def _divisible(failure: Failure, node: Node, cause: Cause) -> Iterator[Change]:
    need = failure.requirement.need
    count, divisor, of_output = need.about
    if not isinstance(count, int) or not isinstance(divisor, int) or not divisor or not node.layer or not node.inputs:
        return
    for source in [node] if of_output else cause.blamed:
        for multiple in filter(None, (count - count % divisor, count + -count % divisor)):
            yield from _channels(failure.network, source, multiple)
    counts = node.layer.channels(node.input_shapes[0]), node.layer.given.get("filters", count)
    if need.option == "groups" and not names_in(*counts) and any(counts):
        common = math.gcd(*counts)
        divisors = [d for d in range(1, min(common, _LARGEST_GROUP_COUNT) + 1) if common % d == 0]
        shown = ", ".join(map(str, divisors[:_MOST_LISTED])) + (", ..." if len(divisors) > _MOST_LISTED else "")
        tail = f"; the counts that divide its channels are {shown}" if len(divisors) > 1 else ""
        nearest = min(divisors, key=lambda d: abs(d - divisor))
        yield set_options(failure.network, [node], {"groups": nearest}, tail)


def _channels(network: Network, node: Node, count: object) -> Iterator[Change]:
    """Change a channel count where it is really set, which may be a constant."""
    key = "units" if node.type == "dense" else "filters"
    if not node.layer or key not in node.layer.given or not isinstance(count, int) or count == node.layer.option(key):
        return
    if isinstance(network, Spec):
        for number in network.numbers.behind(node.origin, [key]):
            if number.value == node.layer.option(key):
                edit = TextEdit(number.span, str(count))
                yield Change(network.numbers.advice(number, edit), retyped=edit)
                return
    # A number in place of an expression would give every use of a block the channels of this one.
    options = WrittenOptions(network)
    uses = sum(network.place(each) == network.place(node) for each in network.graph.nodes)
    if uses == 1 or not options.is_computed(node, key):
        yield options.change([node], {key: count})


def _reshapes(network: Network, node: Node, *, of_source: bool = True) -> Iterator[Change]:
    layer, (x,) = node.layer, node.input_shapes
    assert isinstance(layer, Reshape)
    if network.is_code:
        # A linear layer gives what the `view` unflattens.
        if of_source and len(x) == 2 and (sizes := _sample_sizes(node)):
            for step in [step for step in branches(node.inputs, 1)[0].steps if step.node.type == "dense"][:1]:
                yield from _channels(network, step.node, math.prod(sizes[1]))
        yield from (Change("", {node.path: Edit({"shape": shape})}) for shape in _other_shapes(network, node))
        return
    rest = layer.option("shape")[2:]
    if x and -1 not in rest and None not in rest and not names_in(*x[1:], *rest) and all(rest):
        sample = (product(x[1:]) // product(rest), *rest)
        options = {"shape": (x[0], *sample)} if layer.key == "shape" else {layer.key: sample}
        yield set_options(network, [node], options, ", which keeps the batch and puts the rest in the next axis")


# Other sizes for a `view` in code, which keep its author's way of writing the batch


def _other_shapes(network: Network, node: Node) -> Iterator[tuple[Any, ...]]:
    """Shapes that give each sample a row of its own. Squares come first."""
    if (sizes := _sample_sizes(node)) is None:
        return
    assert node.layer is not None
    have, want = sizes
    count, found = math.prod(have), [have] if len(have) == len(want) else []
    for axis in range(len(want)):
        found.append([*want[:axis], count * want[axis] // math.prod(want), *want[axis + 1 :]])
    if len(want) == 3:
        found.append([want[0], *[math.isqrt(count // want[0])] * 2])
    # A size that the code works out from the input's is no number to change.
    freed = (each.layer for each in network.with_sizes_unset().freed().graph.nodes if each.path == node.path)
    written = node.layer.option("shape")
    is_number = [isinstance(size, int) for size in (next(freed, None) or node.layer).option("shape")[1:]]
    for shape in sorted(found, key=lambda shape: len(shape) > 2 and shape[-1] != shape[-2]):
        if math.prod(shape) == count and all(
            a == b or free for a, b, free in zip(shape, want, is_number, strict=False)
        ):
            yield written[0], *(old if a == b else a for a, b, old in zip(shape, want, written[1:], strict=True))


def _spilling_into(node: Node | None) -> Node | None:
    """The `view` that gives a layer its input, if its rows are neither the samples nor whole axes of them."""
    for source in sources(node.inputs[0], 1) if node and node.inputs else ():
        if (view := source.node) and view.type == "reshape" and source.shape:
            (x,) = view.input_shapes
            return None if source.shape[0] in accumulate(x, mul) else view
        if view and view.params:
            break
    return None


def _sample_sizes(node: Node) -> tuple[Sequence[int], Sequence[int]] | None:
    """The shape of one sample before a `view`, and as the `view` has it, if both are plain numbers."""
    (x,) = node.input_shapes
    target: Sequence[Any] = node.layer.option("shape") if node.layer else ()
    if min(len(x), len(target)) < 2 or target[0] not in (-1, None, x[0]) or None in target[len(x) :]:
        return None
    have: list[Any] = [*x[1:]]
    want: list[Any] = [x[axis] if size is None else size for axis, size in enumerate(target) if axis]
    return (have, want) if all(isinstance(size, int) and size > 0 for size in have + want) else None
