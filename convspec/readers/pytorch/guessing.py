"""Works out the rank and the channels of a module's input, when nobody has given them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from torch import nn

from convspec.dims import Undecided, all_of, shape_text
from convspec.dims.condition import Condition
from convspec.dims.solver import Solver
from convspec.graph import Graph, Node
from convspec.readers.pytorch.inputs import GivenShape
from convspec.readers.pytorch.network import TorchNetwork

_Shape = tuple[int | str, ...]

_OPEN = "C"
_BY_RANK: dict[int, _Shape] = {1: ("N", _OPEN, "L"), 2: ("N", _OPEN, "H", "W"), 3: ("N", _OPEN, "D", "H", "W")}
_FEATURES, _SEQUENCE, _TOKENS = ("N", _OPEN), ("N", "L", _OPEN), ("N", "L")
_USUAL_CHANNELS = (3, 1)
_WINDOWED = (nn.modules.conv._ConvNd,)


class _Candidate(NamedTuple):
    network: TorchNetwork
    shapes: Sequence[_Shape]
    first: Node | None
    """The first layer with weights, if the input gets through it."""
    works: bool


def guessed(
    module: Any, reading: Callable[[Sequence[GivenShape]], TorchNetwork], given: Collection[str]
) -> tuple[TorchNetwork, str] | None:
    """The network with the likeliest input, and that input in words. `given` names the arguments that have values.

    A broken model works for no input, so one that gets through the first layer with weights will do.
    """
    parameters = inspect.signature(module.forward).parameters.values()
    variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    count = sum(
        each.default is each.empty and each.kind not in variable and each.name not in given for each in parameters
    )

    def tried(shapes: Sequence[_Shape]) -> _Candidate:
        network = reading([GivenShape(None, shape) for shape in shapes])
        graph = network.graph
        first = next((node for node in graph.nodes if _has_weights(node)), None)
        if any(_OPEN in shape for shape in shapes):
            channels = _channels(graph, first)
            closed = (
                [tuple(channels if size == _OPEN else size for size in shape) for shape in shapes] if channels else ()
            )
            return tried(closed) if closed else _Candidate(network, shapes, None, False)
        passes = first is not None and _can_hold(graph, _up_to(graph, first))
        return _Candidate(network, shapes, first if passes else None, _can_hold(graph, _up_to(graph, None)))

    trials: list[_Candidate] = []
    for shape in dict.fromkeys(_candidates(module)):
        # Further inputs are like the first, or a label or a time for each sample.
        for other in (shape, ("N",))[: 1 + (count > 1)]:
            trials.append(trial := tried([shape, *[other] * (count - 1)]))
            is_settled = count <= 1 and trial.first is not None and trial.first.type.startswith("conv")
            if (trial.works and not trial.network.graph.unchecked) or (is_settled and _reads_input(trial)):
                return _described(trial)
    likely = [trial for trial in trials if trial.first and (trial.works or count <= 1)]
    if not likely:
        return None
    return _described(max(likely, key=lambda trial: (trial.works, sum(map(_has_weights, trial.network.graph.nodes)))))


def _candidates(module: Any) -> Iterator[_Shape]:
    """The likeliest first: that which the first layer would take, then any channels at each rank."""
    layers = [each for each in module.modules() if isinstance(each, (*_WINDOWED, nn.Linear, nn.Embedding, nn.RNNBase))]
    first = layers[0] if layers else None
    if isinstance(first, _WINDOWED) and first.in_channels:
        yield ("N", first.in_channels, *_BY_RANK[len(first.kernel_size)][2:])
    elif isinstance(first, nn.RNNBase):
        yield (*(("N", "L") if first.batch_first else ("L", "N")), first.input_size)
    elif isinstance(first, nn.Embedding):
        yield _TOKENS
    elif isinstance(first, nn.Linear):
        yield _FEATURES
    yield from (_BY_RANK[len(each.kernel_size)] for each in layers if isinstance(each, _WINDOWED))
    yield from (_BY_RANK[2], _FEATURES, _SEQUENCE, _TOKENS, _BY_RANK[1], _BY_RANK[3])


def _has_weights(node: Node) -> bool:
    return node.params not in (None, 0)


def _reads_input(trial: _Candidate) -> bool:
    """Whether the first layer sees the input's own rank, rather than what a reshape has made of it."""
    return trial.first is not None and len(trial.first.input_shapes[0]) == len(trial.shapes[0])


def _up_to(graph: Graph, node: Node | None) -> Condition:
    return all_of(each.condition for each in graph.requirements if node is None or each.position <= node.index)


def _can_hold(graph: Graph, condition: Condition) -> bool:
    if isinstance(condition, bool):
        return condition
    try:
        return (
            not condition.names <= graph.domains.keys()
            or Solver(seconds=graph.seconds).smallest(condition, graph.domains) is not None
        )
    except Undecided:
        return True


def _channels(graph: Graph, first: Node | None) -> int | None:
    """Those that get through the first layer: the usual number if several do, and else the least."""
    condition = _up_to(graph, first)
    if isinstance(condition, bool) or _OPEN not in condition.names or not condition.names <= graph.domains.keys():
        return _USUAL_CHANNELS[0] if condition is not False else None
    try:
        values = Solver(seconds=graph.seconds).values(_OPEN, condition, graph.domains)
    except Undecided:
        return _USUAL_CHANNELS[0]
    features = first.input_shapes[0][-1] if first and first.type == "dense" and len(graph.sizes) == 2 else None
    if isinstance(features, int) and features in values:
        return features
    return next((each for each in _USUAL_CHANNELS if each in values), values.min) if values else None


def _described(trial: _Candidate) -> tuple[TorchNetwork, str]:
    network = trial.network
    shapes = [shape_text(shape) for shape in trial.shapes]
    typed = [
        f"{shape} of {dtype}" if (dtype := network.dtypes.get(name)) else shape
        for name, shape in zip(network.graph.inputs, shapes, strict=True)
    ]
    return network, f"the input{'s' * (len(typed) > 1)} {' and '.join(typed)}"
