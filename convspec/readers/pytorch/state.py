"""Lends a module to the tracer, and gives it back as it was."""

from __future__ import annotations

import copy
import dis
import operator
import sys
import warnings
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from enum import Enum
from functools import lru_cache
from io import StringIO
from itertools import chain
from logging import Logger
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from convspec.readers.pytorch.frames import is_installed, is_model_file
from convspec.readers.pytorch.sizes import FixedInt, Sizes, Symbolic

Container = list[Any] | deque[Any] | dict[Any, Any] | set[Any]


def containers_in(*values: Any, in_objects: bool = False) -> list[Container]:
    """The lists, dicts and sets that code could change, at any depth. An object's attributes are such a dict.

    A library's objects, such as a log writer with its thread, are left alone unless `in_objects` is given.
    """
    found, pending = {}, [*values]
    while pending:
        kind: Any = type(value := pending.pop())
        if isinstance(value, tuple):
            pending += value
        elif isinstance(value, list | deque | dict | set):
            if id(value) not in found:
                found[id(value)] = value
                pending += value.values() if isinstance(value, dict) else value
        elif (_holds_state(kind) and hasattr(value, "__dict__")) or (in_objects and is_plain_object(value)):
            pending.append(vars(value))
    return [*found.values()]


@lru_cache(maxsize=2**10)
def _holds_state(kind: Any) -> bool:
    """Whether its objects are the user's own, or bare records. A module's attributes are kept apart from those."""
    if issubclass(kind, torch.nn.Module | torch.Tensor | Enum | type):
        return False
    if issubclass(kind, SimpleNamespace | Namespace) or kind.__module__ == "__main__":
        return True
    home = sys.modules.get(kind.__module__)  # a user's file need not stay there
    return _is_users(getattr(home, "__file__", None) or "") if home else kind.__module__ not in sys.stdlib_module_names


def _is_users(file: str) -> bool:
    return bool(file) and is_model_file(file) and not is_installed(file)


def shared_containers(kind: Any) -> list[Container]:
    """Those that a module's `forward` can change besides its attributes: globals, closures and class attributes."""
    found, rebound, pending = {}, [], [getattr(kind, "forward", None)]
    classes = [vars(base) for base in kind.__mro__ if not issubclass(torch.nn.Module, base)]
    while pending:
        if id(value := pending.pop()) in found:
            continue
        found[id(value)] = value
        if isinstance(value, FunctionType | staticmethod | classmethod) and hasattr(value, "__wrapped__"):
            pending.append(value.__wrapped__)
        if isinstance(value, FunctionType) and _is_users(value.__code__.co_filename):
            names, rebinds = _names_in(value.__code__)
            pending += (space[name] for space in (value.__globals__, *classes) for name in names if name in space)
            pending += (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # it has no value yet
                    pending.append(cell.cell_contents)
            rebound += [value.__globals__] * rebinds
    return [*rebound, *containers_in(*found.values())]


@lru_cache(maxsize=2**10)
def _names_in(code: CodeType) -> tuple[frozenset[str], bool]:
    """The globals and attributes that a function names, and whether it assigns to a global."""
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    rebinds = dis.opmap["STORE_GLOBAL"] in code.co_code[::2] or any(each for _, each in inner)
    return frozenset(code.co_names).union(*(names for names, _ in inner)), rebinds


def distinct(containers: Iterable[Container]) -> list[Container]:
    return [*{id(each): each for each in containers}.values()]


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
        if _differs(container, items):
            container.clear()
            container.extend(items) if isinstance(container, list | deque) else container.update(items)


def _differs(container: Container, items: Any) -> bool:
    """By identity, since comparing tensors or free sizes would be a part of the trace."""
    if len(container) != len(items) or not items:
        return len(container) != len(items)
    if isinstance(container, dict) and any(map(operator.is_not, container.values(), items.values())):
        return True
    return any(map(operator.is_not, container, items))


class ModuleState:
    """All that a module and the modules in it keep between calls. Their tensors are still the module's own."""

    def __init__(self, root: Any, *, training: bool) -> None:
        self._root = root
        self._training = training
        shared = chain.from_iterable(map(shared_containers, {*map(type, root.modules())}))
        self._containers = distinct([*containers_in(*map(vars, root.modules())), *shared])
        self._copies = copies_of(self._containers)
        self.is_lazy = any(map(torch.nn.parameter.is_lazy, (*root.parameters(), *root.buffers())))

    def watch(self) -> Callable[[], bool]:
        """Gives a function that tells whether anything has changed since now."""
        copies = copies_of(self._containers)
        return lambda: any(map(_differs, self._containers, copies))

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
