"""The warning `baked-size`: an axis is declared dynamic, but a constant from the export pins it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import assignments, listed, shortened
from convspec.dims import Condition, Size, Undecided, all_of, equal, evaluate, names_in, shape_text, substitute, symbol
from convspec.dims.assumptions import Assumptions
from convspec.dims.condition import affirms, given
from convspec.dims.solver import Solver
from convspec.graph import Graph, Requirement, Tensor
from convspec.graph.builder import Builder
from convspec.layers.needs import DeclaredSize, Divisor, Merge
from convspec.layers.reshape import Reshape
from convspec.readers.onnx.call import NodeCall
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.folding import plain_items

_TAKE_SIZES = ("Reshape", "Expand", "Resize", "Split", "Tile", "Slice", "ConstantOfShape")
_LARGE = 2**10 * 3**3 * 5 * 7  # an input size that the usual strides divide
_STEPS = 2_000  # to guess the size of the export. Past it, the warning gives the condition instead.
_HELP = "export it again with that size computed from the input's shape, or declare the axis as fixed"


class _Pin(NamedTuple):
    """A constant, and the conditions by which it pins free sizes."""

    call: NodeCall
    name: str
    constant: ConstTensor
    conditions: list[Condition]
    spills: bool
    """Whether other sizes get through a -1 in the batch's place."""

    @property
    def is_list(self) -> bool:
        """Whether the constant's values are the sizes, as in a `Reshape`. Otherwise its shape is."""
        return self.call.operator in _TAKE_SIZES and self.constant is not self.call.values[0]


def note_baked_sizes(builder: Builder, calls: Sequence[NodeCall]) -> set[str]:
    """Warn of the first constant that pins each size, and give those sizes. `calls` has each layer's node."""
    graph, pinned = builder.graph, set[str]()
    if graph.freed or builder.assumed is None or builder.assumed.impossible:
        return pinned
    pins: dict[ConstTensor, _Pin] = {}
    # A broadcast with a stored tensor has its two sizes in the caution that they be equal.
    for requirement in sorted((*graph.requirements, *graph.cautions), key=lambda each: each.position):
        if requirement.condition is False or requirement.position >= len(calls):
            continue
        size, number = _equation(graph, requirement)
        if (names := names_in(size)) <= pinned or not names <= set(graph.sizes):
            continue
        if not builder.assumed.possible(equal(size, number)):  # it is a window's size, say, and no input's
            continue
        if culprit := _pinning_constant(calls[requirement.position], requirement.tensors, names, calls):
            pinned |= names
            new = _Pin(*culprit, [], isinstance(requirement.need.about, Divisor))
            pins.setdefault(new.constant, new).conditions.append(equal(size, number))
    graph.findings += (_warning(pin, graph, builder.assumed) for pin in pins.values())
    return pinned


def _warning(pin: _Pin, graph: Graph, assumed: Assumptions) -> Diagnostic:
    call, condition = pin.call, all_of(pin.conditions)
    sizes = [name for name in graph.sizes if not isinstance(condition, bool) and name in condition.names]
    verb, them = ("are", "them") if sizes[1:] else ("is", "it")
    what = shape_text(plain_items(pin.constant)) if pin.is_list else f"of shape {shape_text(pin.constant.shape)}"
    found = _exported_at(condition, sizes, pin, assumed)
    node = f" (node `{shortened(call.node.name)}`)" if call.node.name not in ("", call.path) else ""
    how = f"to the size of the export, {found}" if found else f"so that {condition}"
    message = f"layer `{call.path}`{node}: {listed(sizes)} {verb} declared dynamic, "
    message += f"but the constant `{shortened(pin.name)}`, {what}, pins {them} {how}"
    notes = ("a larger size may run, but only by spilling into the batch",) if pin.spills else ()
    return Diagnostic("baked-size", message, None, "warning", call.path, notes=notes, help=(_HELP,))


def _equation(graph: Graph, requirement: Requirement) -> tuple[Size, Size]:
    """A formula that grows with its sizes, and the number that it must equal; or two zeros."""
    about, layer = requirement.need.about, graph.nodes[requirement.position].layer
    if about is None and affirms(test := requirement.condition, "zero"):
        about = Merge(test.value - test.value.constant, -test.value.constant) if test.value.constant < -1 else None
    # A -1 in the batch's place hides a fixed shape.
    target = layer.target if isinstance(layer, Reshape) and isinstance(about, Divisor) else ()
    if not (isinstance(about, Merge | DeclaredSize) or target[:1] == (-1,)) or isinstance(about[0], tuple):
        return 0, 0
    pair = about[:2]
    if names_in(*pair) - graph.batch_sizes:
        pair = [substitute(each, dict.fromkeys(graph.batch_sizes, 1)) for each in pair]
    size, number = sorted(pair, key=lambda each: isinstance(each, int))
    counts_frames = len(target) == 2 and len(names_in(size)) == 1  # as `[-1, 160]` does after a signal
    if not isinstance(number, int) or counts_frames:
        return 0, 0
    return (size, number) if evaluate(size, dict.fromkeys(names_in(size), _LARGE)) > number else (0, 0)


def _pinning_constant(
    call: NodeCall, tensors: Sequence[Tensor], names: frozenset[str], calls: Sequence[NodeCall]
) -> tuple[NodeCall, str, ConstTensor] | None:
    """The node's own constant, or else that of the node where its other operand lost the free sizes."""

    def fixed_operand(operands: Sequence[Tensor]) -> Tensor | None:
        return next((x for x in operands if names.isdisjoint(names_in(*x.shape or ()))), None)

    while (tensor := fixed_operand(tensors)) and tensor.node and tensor.node.index < len(calls):
        call, tensors = calls[tensor.node.index], tensor.node.inputs[:1]
    if tensor is not None and tensor.node is None and tensor in call.values:  # another input is declared as fixed
        return None
    pairs = zip(call.node.inputs, call.values, strict=True)
    constants = [(name, value) for name, value in pairs if isinstance(value, ConstTensor)]
    if not constants:
        return None
    by_size = max(constants, key=lambda pair: pair[1].size)
    return call, *(constants[-1] if call.operator in _TAKE_SIZES and constants[-1][1].is_loaded else by_size)


def _exported_at(pinned: Condition, names: list[str], pin: _Pin, assumed: Assumptions) -> str:
    """The likeliest sizes that the constant allows: as it spells them, or else square; and as round as can be."""
    solver, ties = Solver(_STEPS), [tie for tie in assumed.ties if tie.names <= set(names)]
    square = all_of(equal(symbol(a), symbol(b)) for a, b in pairwise(names))
    for guess in dict.fromkeys([*_as_spelled(pin, names), square, True]):
        condition, found = all_of([pinned, guess, *ties]), {}
        is_sure = len(names) == 1 or guess != square
        with suppress(Undecided):
            for name in names:
                if not (choices := list(islice(solver.values(name, condition, assumed.domains), _STEPS))):
                    break
                found[name] = max(choices, key=lambda n: (n & -n, n))
                is_sure &= len(choices) == 1
                condition = given(condition, {name: found[name]})
            else:
                if is_sure or guess is not True or len(names) == 1:
                    return assignments(found) if is_sure else f"probably {assignments(found)}"
    return ""


def _as_spelled(pin: _Pin, names: list[str]) -> Iterator[Condition]:
    """That the input's free axes are a run of the sizes that the constant spells, from its end."""
    numbers = [
        size for size in (plain_items(pin.constant) if pin.is_list else pin.constant.shape) if isinstance(size, int)
    ]
    free = [size for x in pin.call.tensors[:1] for size in x.shape or () if not names_in(size).isdisjoint(names)]
    if free and len(free) == len(names):
        for start in reversed(range(len(numbers) - len(free) + 1)):
            if min(run := numbers[start : start + len(free)]) > 1:
                yield all_of(map(equal, free, run))
