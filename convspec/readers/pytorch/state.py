"""Lends a module to the tracer, and gives it back as it was."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from typing import Any

import torch


class ModuleState:
    """The attributes of a module and of every module in it. Their tensors are still the module's own."""

    def __init__(self, root: Any, *, training: bool) -> None:
        self._root = root
        self._training = training
        self._attributes = {module: _copied(vars(module)) for module in root.modules()}
        for module, attributes in self._attributes.items():
            attributes.pop("_compiled_call_impl", None)
            if "_orig_mod" in module._modules:  # the wrapper of `torch.compile`
                attributes["forward"] = module._orig_mod
        self.is_lazy = any(map(torch.nn.parameter.is_lazy, (*root.parameters(), *root.buffers())))

    @contextmanager
    def in_place(self, *, own_weights: bool = False, as_at_inference: bool = False) -> Iterator[Any]:
        """Meanwhile the modules have copies of their attributes, and are in the mode that was asked for."""
        own = {module: vars(module) for module in self._attributes}
        try:
            for module, attributes in self._attributes.items():
                object.__setattr__(module, "__dict__", _copied(attributes))
            # A lazy module changes its class and its weights when it is first called.
            root = copy.deepcopy(self._root) if self.is_lazy or own_weights else self._root
            if not (self._training and root.training):  # a model in training may have parts that were frozen
                root.train(self._training)
            for module in root.modules() if as_at_inference else ():
                module.training &= bool(module._modules)  # those with no parts are the norms and dropouts
            yield root
        finally:
            for module, attributes in own.items():
                object.__setattr__(module, "__dict__", attributes)


@contextmanager
def quietly() -> Iterator[None]:
    """Run a module with no gradients, warnings or printing, and leave PyTorch's random numbers as they were."""
    with (
        torch.no_grad(),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(StringIO()),  # each path would print again, and not what a real run prints
    ):
        yield


def _copied(value: Any, depth: int = 3) -> Any:
    if not depth or not isinstance(value, list | dict | set):
        return value
    result = value.copy() if type(value) in (list, dict, set) else copy.copy(value)
    if not isinstance(value, set):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if (new := _copied(item, depth - 1)) is not item:
                result[key] = new  # type: ignore[index]
    return result
