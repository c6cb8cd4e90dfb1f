"""The one graph that every reader lowers to: layers, their solved shapes and what they require."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from convspec.diagnostics import Diagnostic, Label, NetworkError, Span
from convspec.dims import Condition, Shape, Size, names_in, total
from convspec.dims.intset import POSITIVE, IntSet
from convspec.layers import Layer
from convspec.layers.dialects import Dialect
from convspec.layers.needs import Merge, Need

DECLARED_HERE = "declared here"


class Origin(NamedTuple):
    """Where a layer is written."""

    span: Span | None = None
    options: Mapping[str, Span] = {}
    used_at: tuple[Span, ...] = ()
    """The uses of the blocks around it, or in Python the calls that lead to it, innermost first."""
    spellings: Mapping[str, str] = {}
    """The options that the file calls by another name, such as `out_channels` for `filters`."""
    declared_at: tuple[Span, ...] = ()
    """In Python, where `span` is a module's call: the expression that built the module, then the calls around that."""
    name: str | None = None
    """What its author calls it, where its path is convspec's own making, such as `pool` for `pool_1`."""
    kind: str | None = None
    """The framework's word for its type, such as `Linear` for `dense`."""

    @property
    def is_module(self) -> bool:
        """Whether, in code, it is a module with a name of its own, and not a call of a function."""
        return self.name != self.kind

    @property
    def written(self) -> Span | None:
        """Where its options are."""
        return self.declared_at[0] if self.declared_at else self.span

    def at(self, option: str | None) -> Span | None:
        """Where a finding about an option points. In code that is the call which fails, wherever the option is."""
        return self.span if self.kind else self.declared(option)

    def declared(self, option: str | None) -> Span | None:
        return self.options.get(option or "", self.written)

    def labels(self, option: str | None = None) -> list[Label]:
        """Labels for a finding at this layer: where it was built, and how it was reached."""
        found = []
        if self.declared_at:
            built, *outer = self.declared_at
            value = self.options.get(option or "", built)
            if not (self.span and self.span.holds(built)):  # Keras builds a layer and calls it in one expression
                found.append(Label(value if built.holds(value) else built, DECLARED_HERE))
            if not built.holds(value):
                found.append(Label(value, f"its `{self.spellings.get(option or '', option)}` comes from here"))
            elif outer:
                found.append(Label(outer[0], "built through this call"))
        text = "called from here" if self.span and self.span.file else "in the block used here"
        return [label for label in found if label.span != self.span] + [Label(span, text) for span in self.used_at[:2]]


class Tensor:
    __slots__ = ("dtype", "name", "node", "shape")

    def __init__(self, name: str, shape: Shape | None, node: Node | None = None, dtype: str | None = None) -> None:
        self.name = name
        self.shape = shape
        """None after a failure, so that the layers downstream stay quiet."""
        self.node = node
        """None for an input of the network."""
        self.dtype = dtype
        """The element type under NumPy's name for it, such as `float32`; None in a format that has none."""


class Node:
    """One use of a layer. `layer` is None if it could not be built; `outputs` have no shape if it did not run."""

    __slots__ = (
        "extra_params",
        "index",
        "inputs",
        "layer",
        "origin",
        "outputs",
        "path",
        "shape_only",
        "shares",
        "type",
    )

    def __init__(self, index: int, path: str, type: str, inputs: tuple[Tensor, ...], origin: Origin) -> None:
        self.index = index
        self.path = path
        self.type = type
        self.inputs = inputs
        self.origin = origin
        self.layer: Layer | None = None
        self.shares: Node | None = None
        """The earlier use whose weights this one reuses, so that they count once."""
        self.extra_params: Size | None = 0
        """Variables that the framework counts, though no forward pass reads them; None if that is not known."""
        self.shape_only: str | None = None
        """What has a shape rule and no forward pass here, such as "`roll`". It is checked in full, but cannot run."""
        self.outputs: tuple[Tensor, ...] = (Tensor(path, None, self),)

    def fault(self, rule: str, message: str, *help: str) -> NetworkError:
        return NetworkError(Diagnostic(rule, message, self.origin.span, layer=self.path, help=help))

    @property
    def solved(self) -> bool:
        return self.outputs[0].shape is not None

    @property
    def input_shapes(self) -> list[Shape]:
        return [tensor.shape for tensor in self.inputs if tensor.shape is not None]

    @property
    def params(self) -> Size | None:
        if self.layer is None or not self.solved:
            return None
        return 0 if self.shares else sum_known([self.layer.params(*self.input_shapes), self.extra_params])

    @property
    def macs(self) -> Size | None:
        output = self.outputs[0].shape
        return self.layer.macs(output, *self.input_shapes) if self.layer and output is not None else None


class Block:
    """A named run of layers: a block, a repeat, or a row of a YOLO file."""

    __slots__ = ("children", "inputs", "origin", "outputs", "path", "type")

    def __init__(self, path: str, type: str, inputs: tuple[Tensor, ...], origin: Origin) -> None:
        self.path = path
        self.type = type
        self.inputs = inputs
        self.origin = origin
        self.children: list[Node | Block] = []
        self.outputs: tuple[Tensor, ...] = (Tensor(path, None),)

    def nodes(self) -> Iterator[Node]:
        for child in self.children:
            yield from child.nodes() if isinstance(child, Block) else [child]

    @property
    def params(self) -> Size | None:
        return sum_known(node.params for node in self.nodes())


class Requirement(NamedTuple):
    """A `Need`, with the layer that stated it and where that is written."""

    need: Need
    layer: str | None
    origin: Origin
    tensors: tuple[Tensor, ...]
    """What it is about: a layer's inputs, or the output that an `expect` describes."""
    position: int
    """The number of nodes before it, which orders findings."""

    @property
    def condition(self) -> Condition:
        return self.need.condition

    @property
    def span(self) -> Span | None:
        return self.origin.at(self.need.option)

    @property
    def operands(self) -> tuple[int, ...]:
        """For a merge, the two inputs whose sizes it compares."""
        return self.need.about.operands if isinstance(self.need.about, Merge) else ()


class Declared(NamedTuple):
    """The values that a spec claims for a size, or allows for an unknown."""

    members: IntSet
    span: Span | None = None


class Graph:
    """A `Builder` fills one in; after that it is only read."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.inputs: dict[str, Tensor] = {}
        self.input_spans: dict[str, Span | None] = {}
        self.outputs: dict[str, Tensor] = {}
        self.nodes: list[Node] = []
        """In an order in which they can run."""
        self.layers: list[Node | Block] = []
        """The top level, with blocks' layers nested."""
        self.sizes: list[str] = []
        """The free sizes, in order of appearance."""
        self.value_sizes: dict[str, str] = {}
        """Sizes that depend on an input's values, as after `NonZero`, each with the layer that gives it.

        They are in shapes and requirements, but have no domain: nothing lists them, sets them or solves for them.
        """
        self.fixed: dict[str, int] = {}
        """The sizes that a setting gave a number."""
        self.freed: dict[str, int] = {}
        """The numbers that freed sizes have in the file."""
        self.claims: dict[str, Declared] = {}
        self.unknowns: dict[str, Declared] = {}
        self.requirements: list[Requirement] = []
        self.cautions: list[Requirement] = []
        """Conditions whose failure is only a warning."""
        self.findings: list[Diagnostic] = []
        """What the reader has to say, whatever the sizes."""
        self.unchecked: list[str] = []
        """Why the result is only partial, each as a clause."""
        self.seconds = math.inf
        """How long deciding its sizes may take."""
        self.beyond_layers: list[str] = []
        """What the model does that its layers do not say, such as another branch. It is checked, but cannot be run."""
        self.measured: set[str] = set()
        """The tensors, by name, whose sizes the model's code reads. They are in use even if no layer takes them."""
        self.needs_values: set[str] = set()
        """Names that some layer could not work with as symbols."""

    def blocks(self) -> Iterator[Block]:
        """At every depth, each before those inside it."""
        pending = self.layers[::-1]
        while pending:
            if isinstance(layer := pending.pop(), Block):
                yield layer
                pending += reversed(layer.children)

    @property
    def domains(self) -> dict[str, IntSet]:
        """Each free size ranges over what is claimed for it, or else over everything from 1."""
        return {name: self.claims[name].members if name in self.claims else POSITIVE for name in self.sizes}

    @property
    def batch_sizes(self) -> frozenset[str]:
        """The free sizes that are on no input's axis but the first."""
        shapes = [tensor.shape for tensor in self.inputs.values() if tensor.shape]
        return names_in(*(shape[0] for shape in shapes)) - names_in(*(size for shape in shapes for size in shape[1:]))

    @property
    def batch(self) -> str | None:
        """The free size that is the batch of every input."""
        firsts = {str(tensor.shape[0]) for tensor in self.inputs.values() if tensor.shape}
        return min(firsts) if len(firsts) == 1 and firsts <= self.batch_sizes else None

    @property
    def wanted(self) -> list[Tensor]:
        """The outputs, and the tensors whose sizes are read."""
        tensors = (*self.inputs.values(), *(y for node in self.nodes for y in node.outputs)) if self.measured else ()
        return [*self.outputs.values(), *(each for each in tensors if each.name in self.measured)]

    @property
    def params(self) -> Size | None:
        return sum_known(node.params for node in self.nodes)

    @property
    def macs(self) -> Size | None:
        return sum_known(node.macs for node in self.nodes)


def sum_known(sizes: Iterable[Size | None]) -> Size | None:
    """The total, or None if any part is unknown."""
    every = list(sizes)
    known = [size for size in every if size is not None]
    return total(known) if len(known) == len(every) else None


def upstream(tensors: Iterable[Tensor], stop_at: Container[Node] = ()) -> set[Node]:
    """Every node that `tensors` depend on, short of those in `stop_at`."""
    found: set[Node] = set()
    pending = list(tensors)
    while pending:
        node = pending.pop().node
        if node is not None and node not in found and node not in stop_at:
            found.add(node)
            pending += node.inputs
    return found
