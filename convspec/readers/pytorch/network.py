"""A PyTorch module as a network. Each lowering traces it afresh, so it takes the branches that those sizes take."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from convspec.builder import Builder
from convspec.diagnostics import UsageError, fault
from convspec.dialects import PYTORCH
from convspec.graph import Tensor
from convspec.network import Network
from convspec.readers.pytorch.faults import RULE, described
from convspec.readers.pytorch.inputs import Input
from convspec.readers.pytorch.state import Snapshot
from convspec.readers.pytorch.tracer import Tracer
from convspec.words import counted

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class TorchNetwork(Network):
    dialect = PYTORCH

    def __init__(self, module: Any, inputs: Sequence[Input], *, training: bool) -> None:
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
            args, kwargs = self._as_arguments({name: torch.zeros(sizes) for name, sizes in self._inputs.items()})
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                module(*args, **kwargs)
        except Exception as error:
            raise fault(RULE, f"the first call of its lazy layers raised {described(error)}") from error
        return module

    def names(self) -> set[str]:
        return {size for sizes in self._inputs.values() for size in sizes if isinstance(size, str)}

    def arguments(self, builder: Builder, wrap: Callable[[Tensor], Any]) -> tuple[list[Any], dict[str, Any]]:
        """Add the inputs, and give what to call the module with."""
        tensors = {
            # In a spec, `prev` is the layer before.
            name: builder.input("previous" if name == "prev" else name, tuple(_size(builder, size) for size in sizes))
            for name, sizes in self._inputs.items()
        }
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


def _size(builder: Builder, size: int | str) -> Any:
    return size if isinstance(size, int) else builder.size(size)


def _array(weight: Any) -> Any:
    return weight.detach().to("cpu", torch.float64 if weight.dtype == torch.float64 else torch.float32).numpy()


def _bound(module: Any, inputs: Sequence[Input]) -> tuple[bool, dict[str, tuple[int | str, ...]]]:
    """Whether `forward` takes the inputs by keyword, and each one's name and sizes."""
    signature = inspect.signature(module.forward)
    given = [name for name, _ in inputs if name is not None]
    positional = [name for name, parameter in signature.parameters.items() if parameter.kind in _POSITIONAL]
    by_keyword = any(name in signature.parameters for name in given)
    try:
        signature.bind(**dict.fromkeys(given)) if by_keyword else signature.bind(*inputs)
    except TypeError as error:
        raise UsageError(f"cannot call `forward` with {counted(len(inputs), 'input')}: {error}") from None
    numbered = [f"input{n}" for n in range(len(positional) + 1, len(inputs) + 1)]
    names = given or (["input"] if len(inputs) == 1 else [*positional, *numbered])
    return by_keyword, {
        name: tuple(
            f"{name if name.isidentifier() else 'input'}_{axis}" if n is None else n for axis, n in enumerate(sizes)
        )
        for name, (_, sizes) in zip(names, inputs, strict=False)
    }
