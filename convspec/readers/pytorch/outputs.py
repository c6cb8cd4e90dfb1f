"""What `forward` returns, and what it never used."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from itertools import chain, count
from typing import TYPE_CHECKING, Any

import torch

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import listed
from convspec.dims import names_in
from convspec.graph import Graph, Origin
from convspec.readers.pytorch import interface

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

_MOST_NAMED = 5


def named(tracer: Tracer, result: Any) -> list[tuple[str, Any]]:
    """An output is called after its key or field, or else after the layer that gives it."""
    return [(name, tracer.current(value)) for name, value in flattened(result)]


def flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from flattened(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from flattened(item, name and f"{name}.{index}")
    elif isinstance(value, torch.distributions.Distribution):
        yield from flattened(vars(value), name or "distribution")
    elif value is not None:
        yield name, value


def add(tracer: Tracer, root: Any, outputs: list[tuple[str, Any]]) -> None:
    builder = tracer.builder
    tracer.origin = Origin()
    for name, value in outputs:
        if not isinstance(value, torch.Tensor):
            builder.not_convertible(f"convspec has no layer for a `{value.__class__.__name__}` as an output")
            continue
        y = tracer.traced(value)
        y = y if y.tensor.node else tracer.layer("identity", y)
        builder.output(_unused(name or y.tensor.name, builder.graph), y.tensor)
        if not names_in(*y.sizes) <= {*builder.graph.sizes}:
            builder.unchecked(f"the shape of `{y.tensor.name}` depends on a tensor's values")
    interface.expect(builder, tracer.network.expects)
    if not builder.graph.unchecked:
        _compare_parameters(tracer, root)


def _unused(name: str, graph: Graph) -> str:
    taken = {*graph.outputs, *graph.inputs, "input", "prev"}
    numbered = (f"{name}_{number}" for number in count(1))
    return next(each for each in chain([name], numbered) if each not in taken)


def _compare_parameters(tracer: Tracer, root: Any) -> None:
    """Say why, if PyTorch counts other parameters than the layers have."""
    graph = tracer.builder.graph
    if any(map(torch.nn.parameter.is_lazy, root.parameters())):
        return
    theirs, ours = sum(tensor.numel() for tensor in root.parameters()), graph.params
    if not isinstance(ours, int) or ours == theirs:
        return
    idle = [f"`{name}`" for name in _idle(root, "", tracer.scopes.called, tracer.real.used)]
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
    # It is a loss only where the layers are to stand for the module.
    severity: Any = "warning" if tracer.network.needs_values else "info"
    tracer.builder.note(Diagnostic("parameters-differ", message, severity=severity, help=help))


def _idle(module: Any, prefix: str, called: set[Any], used: set[int]) -> Iterator[str]:
    """The outermost modules that have parameters, and of which nothing was called or used."""
    for name, child in module.named_children():
        ids = {id(tensor) for tensor in child.parameters()}
        if ids and ids.isdisjoint(used) and called.isdisjoint(child.modules()):
            yield prefix + name
        else:
            yield from _idle(child, f"{prefix}{name}.", called, used)
