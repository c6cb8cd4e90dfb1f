"""What `forward` returns, and what it never used."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from itertools import chain, count
from typing import TYPE_CHECKING, Any

import torch

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import listed
from convspec.graph import Graph
from convspec.readers.importing.unsupported import stand_in
from convspec.readers.pytorch.proxy import Traced

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

_MOST_NAMED = 5


def add(tracer: Tracer, result: Any) -> None:
    """An output is called after its key or field, or else after the layer that gives it."""
    graph = tracer.builder.graph
    for key, value in _named(result, ""):
        if not isinstance(value, Traced) and not (isinstance(value, torch.Tensor) and value.ndim and value.numel()):
            path, form = key or tracer.scopes.path_for("output"), "as an output that is no tensor from the input"
            stand_in(tracer.builder, type(value).__name__, path, [], [], form=form)
            continue
        y = tracer.traced(value)
        tracer.read(y)
        y = y if y.tensor.node else tracer.layer("identity", y)
        tracer.builder.output(_unused(key or y.tensor.name, graph), y.tensor)
    if not graph.outputs and not graph.unchecked:
        tracer.refuse("`forward` returns no tensor")


def _unused(name: str, graph: Graph) -> str:
    taken = {*graph.outputs, *graph.inputs, "input", "prev"}
    numbered = (f"{name}_{number}" for number in count(1))
    return next(each for each in chain([name], numbered) if each not in taken)


def _named(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _named(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _named(item, name and f"{name}.{index}")
    elif value is not None:
        yield name, value


def compare_parameters(tracer: Tracer) -> None:
    """Say why, if PyTorch counts other parameters than the layers have."""
    root, graph = tracer.network.snapshot.root, tracer.builder.graph
    theirs, ours = sum(tensor.numel() for tensor in root.parameters()), graph.params
    if not isinstance(ours, int) or ours == theirs or graph.unchecked:
        return
    used = {id(tensor) for weight in tracer.weights.values() for tensor in (weight, weight._base)}
    idle = [f"`{name}`" for name in _idle(root, "", tracer.scopes.called, used)]
    help: tuple[str, ...] = ()
    if idle:
        if len(idle) > _MOST_NAMED:
            idle[_MOST_NAMED:] = [f"{len(idle) - _MOST_NAMED} more"]
        reason = f"`forward` does not use {listed(idle)}"
        if not tracer.network.training:
            reason += " in eval mode"
            help = ("to read the branches that only training takes, pass `--training` (`training=True`)",)
    else:
        reason = "some weights are computed from parameters, are buffers, or are shared in part"
    message = f"PyTorch counts {theirs:,} parameters, and the layers have {ours:,}: {reason}"
    tracer.builder.note(Diagnostic("parameters-differ", message, severity="warning", help=help))


def _idle(module: Any, prefix: str, called: set[Any], used: set[int]) -> Iterator[str]:
    """The outermost modules that have parameters, and of which nothing was called or used."""
    for name, child in module.named_children():
        ids = {id(tensor) for tensor in child.parameters()}
        if ids and ids.isdisjoint(used) and called.isdisjoint(child.modules()):
            yield prefix + name
        else:
            yield from _idle(child, f"{prefix}{name}.", called, used)
