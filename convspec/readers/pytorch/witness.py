"""The second witness: the real module, run at sizes that convspec has given a verdict on."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from convspec import limits
from convspec.diagnostics import Diagnostic, Span
from convspec.diagnostics.words import assignments
from convspec.dims import evaluate, shape_text
from convspec.dims.condition import holds
from convspec.graph import Graph
from convspec.graph.network import STATEFUL
from convspec.layers.needs import IndexRange
from convspec.readers.pytorch import faults, frames
from convspec.readers.pytorch.outputs import flattened
from convspec.readers.pytorch.state import quietly

if TYPE_CHECKING:
    from convspec.readers.pytorch.network import TorchNetwork

_STEPS_PER_VALUE = 30  # making a value takes about as long as so many multiply-adds


def disagreement(
    network: TorchNetwork, works: Sequence[Mapping[str, int]], fails: Sequence[Mapping[str, int]]
) -> Diagnostic | None:
    """The first of each kind is run if PyTorch can count its values, and the others while they are cheap."""
    graph, spent = network.graph, 0
    changing = []
    for sizes in {tuple(each.items()): each for each in (*works[:1], *fails[:1], *works[1:], *fails[1:])}.values():
        steps, where = _cost(graph, sizes), f" at {assignments(sizes)}" if sizes else ""
        if spent + steps > (limits.INTEGER if sizes in (*works[:1], *fails[:1]) else limits.WITNESS_STEPS):
            continue
        spent += steps
        found, changed, has_data = _run(network, [sizes], steps)
        if changed and sizes in (*works[:1], *fails[:1]):
            changing.append((sizes, changed))
        if isinstance(found, BaseException) and sizes in works:
            span = frames.origin_of_error(found).span
            if not sizes:
                return Diagnostic(faults.RULE, f"`forward` raised {faults.described(found)}", span)
            return _disagrees(f"PyTorch raises {faults.described(found)}{where}, and convspec found no fault", span)
        if isinstance(found, list) and sizes in fails:
            broken = (each.need.about for each in graph.requirements if not holds(each.condition, sizes))
            if not has_data and isinstance(next(broken, None), IndexRange):  # there was no index to look at
                continue
            return _disagrees(f"PyTorch runs it{where}, and convspec found that it fails")
        if isinstance(found, list) and not graph.unchecked:
            said = [tuple(evaluate(size, sizes) for size in y.shape or ()) for y in graph.outputs.values()]
            if (other := next((shape for shape in found if shape not in said), None)) is not None:
                return _disagrees(f"PyTorch gives an output of {shape_text(other)}{where}, and convspec does not")
    return next(filter(None, (_after_effect(network, *each, works) for each in changing)), None)


def covers(graph: Graph) -> bool:
    """Whether the real run will be the only one possible, on data: no size is free, and no branch reads values."""
    return not graph.sizes and not graph.beyond_layers and _cost(graph, {}) <= limits.WITNESS_STEPS


def _after_effect(
    network: TorchNetwork, first: Mapping[str, int], changed: Sequence[str], works: Sequence[Mapping[str, int]]
) -> Diagnostic | None:
    """A trace speaks of a first call. Does the module still work after one that has changed it?"""
    if (then := next((sizes for sizes in works if sizes != first), None)) is None:
        return None
    steps = _cost(network.graph, first) + _cost(network.graph, then)
    error = _run(network, [first, then], steps).outcome
    if not isinstance(error, BaseException) or not isinstance(_run(network, [then], steps).outcome, list):
        return None
    message = f"a call at {assignments(first)} changes {changed[0]}, and it then fails at {assignments(then)}"
    note = f"PyTorch raises {faults.described(error)}"
    return Diagnostic(STATEFUL, message, frames.origin_of_error(error).span, "warning", notes=(note,))


def _disagrees(message: str, span: Span | None = None) -> Diagnostic:
    return Diagnostic("pytorch-disagrees", message, span, "warning")


def _cost(graph: Graph, sizes: Mapping[str, int]) -> int:
    """Of a real run, in multiply-adds."""
    shapes = [y.shape for y in chain(graph.inputs.values(), *(node.outputs for node in graph.nodes)) if y.shape]
    values = sum(math.prod(abs(evaluate(size, _Defaulted(sizes))) for size in shape) for shape in shapes)
    return values * _STEPS_PER_VALUE + sum(
        abs(evaluate(macs, _Defaulted(sizes))) for node in graph.nodes if (macs := node.macs) is not None
    )


class _Defaulted(dict[str, int]):
    def __missing__(self, _: str) -> int:
        """For a size that depends on values."""
        return 1


class _Run(NamedTuple):
    outcome: list[tuple[int, ...]] | BaseException | None
    """The outputs' shapes, or what the module raises. None if it is too large to run, and cannot run without data."""
    changed: list[str]
    """What the calls changed, in words."""
    has_data: bool


def _run(network: TorchNetwork, calls: Sequence[Mapping[str, int]], steps: int) -> _Run:
    """Call a fresh module at each of these sizes, for the outcome of the last."""
    root = network.snapshot.root
    may_write = network.writes_weights or network.graph.unchecked
    with network.snapshot.in_place() as log, quietly():
        stored = (x for x in (*root.parameters(), *root.buffers()) if not torch.nn.parameter.is_lazy(x))
        device = "meta" if steps > limits.WITNESS_STEPS else next(stored, torch.empty(0)).device.type
        _prepare(root, device)
        before, has_changed = _attributes(root), network.snapshot.watch()
        with log if may_write or network.snapshot.is_lazy else nullcontext():  # a mode turns PyTorch's fused paths off
            outcomes = [_call(network, root, sizes, device) for sizes in calls]
        changed = [f"`{name}`" for name, value in _attributes(root).items() if value is not before.get(name)]
        changed = changed or ["what the module keeps between calls"] * (network.writes_weights or has_changed())
        return _Run(outcomes[-1], [] if network.snapshot.is_lazy else changed, device != "meta")


def _call(network: TorchNetwork, root: Any, sizes: Mapping[str, int], device: str) -> Any:
    inputs = {}
    for name, tensor in network.graph.inputs.items():
        shape, dtype = [evaluate(size, sizes) for size in tensor.shape or ()], getattr(torch, tensor.dtype or "")
        inputs[name] = torch.rand(shape, device=device).to(dtype)  # as an index, 0
    args, kwargs = network.as_arguments(inputs)
    try:
        with torch.device("meta") if device == "meta" else nullcontext():
            result = frames.run_model(partial(root, *args, **kwargs))
    except (Exception, SystemExit) as error:
        needs_data = device == "meta" and (isinstance(error, NotImplementedError) or "meta" in str(error).lower())
        return None if needs_data else error
    return [tuple(y.shape) for _, y in flattened(result) if isinstance(y, torch.Tensor)]


def _attributes(root: Any) -> dict[str, Any]:
    return {
        f"{path}.{name}".removeprefix("."): value
        for path, module in root.named_modules()
        for name, value in (*vars(module).items(), *module._buffers.items())
    }


def _prepare(root: Any, device: str) -> None:
    """Give the module's copies of its attributes tensors that a run may change, or that have no data."""
    for module in root.modules():
        for table in (module._buffers, *((module._parameters, vars(module)) if device == "meta" else ())):
            for name, value in table.items():
                if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
                    copy = value.detach().to(device, copy=True)
                    table[name] = torch.nn.Parameter(copy, False) if table is module._parameters else copy
