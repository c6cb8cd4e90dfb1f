"""A PyTorch module as a network. Each lowering traces it afresh, so it takes the branches that those sizes take."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from convspec.diagnostics import UsageError, fault
from convspec.diagnostics.words import counted
from convspec.graph import Tensor
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import PYTORCH
from convspec.readers.importing.inputs import Input, free_sizes
from convspec.readers.pytorch.faults import RULE, described
from convspec.readers.pytorch.inputs import Given
from convspec.readers.pytorch.state import Snapshot
from convspec.readers.pytorch.tracer import Tracer

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class TorchNetwork(Network):
    dialect = PYTORCH

    def __init__(self, module: Any, inputs: Sequence[Given], *, training: bool) -> None:
        module = getattr(module, "_orig_mod", module)  # from under `torch.compile`
        if not isinstance(module, torch.nn.Module):
            raise UsageError(f"a `torch.nn.Module` is needed, not an object of type `{type(module).__name__}`")
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise UsageError("a TorchScript module cannot be traced; give the module that it was made from")
        self.name = self.path = type(module).__name__
        self.training = training
        self._by_keyword, self._inputs = _bound(module, inputs)
        self.snapshot = Snapshot(self._initialised(module), training=training)

    def _initialised(self, module: Any) -> Any:
        """A lazy module learns its shapes from its first input, so a copy of it is given one."""
        if not any(map(torch.nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
            return module
        if self.names():
            raise UsageError("the module has lazy layers, so it needs fixed sizes, or to have been called once")
        try:
            module = copy.deepcopy(module).eval()
            args, kwargs = self._as_arguments({name: torch.zeros(x.shape) for name, x in self._inputs.items()})
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                module(*args, **kwargs)
        except Exception as error:
            raise fault(RULE, f"the first call of its lazy layers raised {described(error)}") from error
        return module

    def names(self) -> set[str]:
        return free_sizes(self._inputs.values())

    def arguments(self, builder: Builder, wrap: Callable[[Tensor], Any]) -> tuple[list[Any], dict[str, Any]]:
        """Add the inputs, and give what to call the module with."""
        tensors = {name: given.add_to(builder) for name, given in self._inputs.items()}
        return self._as_arguments({name: wrap(tensor) for name, tensor in tensors.items()})

    def _as_arguments(self, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        return ([], values) if self._by_keyword else (list(values.values()), {})

    def lower(self, builder: Builder) -> None:
        Tracer(self, builder).run()

    def tracer(self) -> Tracer:
        """For a trace apart from the one that makes `graph`."""
        return Tracer(self, self.builder())

    def stored_weights(self) -> Mapping[str, Any] | None:
        tracer = self.tracer()  # again, so that no graph keeps a copy of the weights alive
        tracer.run()
        if any(weight.is_meta for weight in tracer.weights.values()):
            return None
        return {name: _array(weight) for name, weight in tracer.weights.items()}


def _array(weight: Any) -> Any:
    return weight.detach().to("cpu", torch.float64 if weight.dtype == torch.float64 else torch.float32).numpy()


def _bound(module: Any, inputs: Sequence[Given]) -> tuple[bool, dict[str, Input]]:
    """Whether `forward` takes the inputs by keyword, and each under the name that `forward` has for it."""
    signature = inspect.signature(module.forward)
    names = [given.name for given in inputs if given.name is not None]
    by_keyword = any(name in signature.parameters for name in names)
    try:
        if by_keyword:
            signature.bind(**dict.fromkeys(names))
        else:
            signature.bind(*inputs)
    except TypeError as error:
        raise UsageError(f"cannot call `forward` with {counted(len(inputs), 'input')}: {error}") from None
    names = names or _default_names(signature, len(inputs))
    return by_keyword, {name: _named(name, given) for name, given in zip(names, inputs, strict=True)}


def _default_names(signature: inspect.Signature, count: int) -> list[str]:
    if count == 1:
        return ["input"]
    positional = [name for name, parameter in signature.parameters.items() if parameter.kind in _POSITIONAL]
    return [*positional[:count], *(f"input{index + 1}" for index in range(len(positional), count))]


def _named(name: str, given: Given) -> Input:
    stem = name if name.isidentifier() else "input"
    shape = tuple(f"{stem}_{axis}" if size is None else size for axis, size in enumerate(given.sizes))
    return Input("previous" if name == "prev" else name, shape)  # in a spec, `prev` is the layer before
