"""Lends a module to the tracer, and gives it back as it was."""

from __future__ import annotations

import copy
import operator
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from enum import Enum
from io import StringIO
from logging import Logger
from types import ModuleType
from typing import Any

import torch

from convspec.readers.pytorch.sizes import FixedInt, Sizes, Symbolic

Container = list[Any] | deque[Any] | dict[Any, Any] | set[Any]


def containers_in(*values: Any, in_objects: bool = False) -> list[Container]:
    """The lists, dicts and sets that code could change, at any depth. With `in_objects`, attributes count too."""
    found, pending = {}, [*values]
    while pending:
        value = pending.pop()
        if isinstance(value, tuple):
            pending += value
        elif isinstance(value, list | deque | dict | set):
            if id(value) not in found:
                found[id(value)] = value
                pending += value.values() if isinstance(value, dict) else value
        elif in_objects and is_plain_object(value):
            pending.append(vars(value))
    return [*found.values()]


def is_plain_object(value: Any) -> bool:
    """Whether it only holds its attributes, as a `SimpleNamespace` does."""
    others = torch.Tensor | Symbolic | FixedInt | Sizes | Enum | ModuleType | Logger
    return hasattr(value, "__dict__") and not callable(value) and not isinstance(value, others)


def copies_of(containers: Iterable[Container]) -> list[Any]:
    """Most are a module's tables of hooks, which are empty, and for which `()` stands."""
    return [_copy(each) if each else () for each in containers]


def _copy(container: Container) -> Container:
    return (dict if isinstance(container, dict) else set if isinstance(container, set) else list)(container)


def put_back(containers: Sequence[Container], copies: Sequence[Any]) -> None:
    """In place, since modules and closures may share a container. One that has not changed may be read-only."""
    for container, items in zip(containers, copies, strict=True):
        if len(container) != len(items) or (items and _differs(container, items)):
            container.clear()
            container.extend(items) if isinstance(container, list | deque) else container.update(items)


def _differs(container: Container, items: Any) -> bool:
    """By identity, since comparing tensors or free sizes would be a part of the trace."""
    if isinstance(container, dict) and any(map(operator.is_not, container.values(), items.values())):
        return True
    return any(map(operator.is_not, container, items))


class ModuleState:
    """The attributes of a module and of every module in it. Their tensors are still the module's own."""

    def __init__(self, root: Any, *, training: bool) -> None:
        self._root = root
        self._training = training
        self._containers = containers_in(*map(vars, root.modules()))
        self._copies = copies_of(self._containers)
        self.is_lazy = any(map(torch.nn.parameter.is_lazy, (*root.parameters(), *root.buffers())))

    @contextmanager
    def in_place(self, *, own_weights: bool = False, as_at_inference: bool = False) -> Iterator[Any]:
        """Meanwhile the modules have these attributes, and are in the mode that was asked for."""
        before = copies_of(self._containers)
        try:
            put_back(self._containers, self._copies)
            for module in self._root.modules():
                vars(module).pop("_compiled_call_impl", None)
                if "_orig_mod" in module._modules:  # the wrapper of `torch.compile`
                    vars(module)["forward"] = module._orig_mod
            # A lazy module changes its class and its weights when it is first called.
            root = copy.deepcopy(self._root) if self.is_lazy or own_weights else self._root
            if not (self._training and root.training):  # a model in training may have parts that were frozen
                root.train(self._training)
            for module in root.modules() if as_at_inference else ():
                module.training &= bool(module._modules)  # those with no parts are the norms and dropouts
            yield root
        finally:
            put_back(self._containers, before)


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
