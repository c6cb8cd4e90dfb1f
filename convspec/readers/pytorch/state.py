"""Lends a module to the tracer, and gives it back as it was."""

from __future__ import annotations

import copy
import dis
import operator
import sys
import warnings
from argparse import Namespace
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, redirect_stdout, suppress
from enum import Enum
from functools import lru_cache
from io import StringIO
from itertools import chain
from logging import Logger
from queue import Queue, SimpleQueue
from threading import Condition, Event, Thread
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from convspec import limits
from convspec.readers.pytorch.frames import is_users_file
from convspec.readers.pytorch.sizes import FixedInt, Sizes, Symbolic

Container = list[Any] | deque[Any] | dict[Any, Any] | set[Any]

_BUILT_INS = (OrderedDict, dict, list, deque, set, tuple)
_OF_A_THREAD = (Thread, Executor, Queue, SimpleQueue, Condition, Event)


def containers_in(*values: Any, in_objects: bool = False) -> list[Container]:
    """The lists, dicts and sets that code could change, at any depth. An object's attributes are such a dict.

    A library's objects are left alone unless `in_objects` is given. So are those that work with another thread, whose
    changes must not be undone, and the items of a container as large as a dataset.
    """
    found, pending = {}, [*values]
    while pending:
        kind: Any = type(value := pending.pop())
        if base := _built_in(kind):
            if id(value) in found:
                continue
            if base is not tuple:
                found[id(value)] = value
            if base.__len__(value) <= limits.STATE_ITEMS:
                pending += dict.values(value) if isinstance(value, dict) else base.__iter__(value)
            if base not in (kind, tuple) and hasattr(value, "__dict__"):  # an `EasyDict` keeps each item twice
                pending.append(vars(value))
        elif (_holds_state(kind) and hasattr(value, "__dict__")) or (in_objects and is_plain_object(value)):
            has_a_thread = any(issubclass(type(each), _OF_A_THREAD) for each in [*vars(value).values()])
            pending += () if has_a_thread else [vars(value)]
    return [*found.values()]


@lru_cache(maxsize=2**10)
def _built_in(kind: Any) -> Any:
    """The container that it derives from, whose methods are called: its own may load, convert or refuse."""
    return next((base for base in _BUILT_INS if issubclass(kind, base)), None)


@lru_cache(maxsize=2**10)
def _holds_state(kind: Any) -> bool:
    """Whether its objects are the user's own, or bare records. A module's attributes are kept apart from those."""
    if issubclass(kind, torch.nn.Module | torch.Tensor | Enum | type):
        return False
    if issubclass(kind, SimpleNamespace | Namespace) or kind.__module__ == "__main__":
        return True
    home = sys.modules.get(kind.__module__)  # a user's file need not stay there
    if not home:
        return kind.__module__ not in sys.stdlib_module_names
    return bool(file := getattr(home, "__file__", "")) and is_users_file(file)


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
        if isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename):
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
    return [_copy(each) if _built_in(type(each)).__len__(each) else () for each in containers]


def _copy(container: Container) -> Container:
    base = _built_in(type(container))
    if isinstance(container, dict):  # where it can be, it is copied whole, which hashes no free size
        return dict(container if type(container).__iter__ is dict.__iter__ else base.items(container))
    return set(container) if base is set else [*base.__iter__(container)]


def put_back(containers: Sequence[Container], copies: Sequence[Any]) -> None:
    """In place, since modules and closures may share a container."""
    for container, items in zip(containers, copies, strict=True):
        if _differs(container, items):
            (base := _built_in(type(container))).clear(container)
            (base.extend if base in (list, deque) else base.update)(container, items)


def _differs(container: Container, items: Any) -> bool:
    """By identity, since comparing tensors or free sizes would be a part of the trace."""
    base = _built_in(type(container))
    if (size := base.__len__(container)) != len(items) or not size:
        return bool(size != len(items))
    if isinstance(container, set):  # a copy may have another order
        return {*map(id, base.__iter__(container))} != {*map(id, items)}
    if isinstance(container, dict) and any(map(operator.is_not, base.values(container), items.values())):
        return True
    return any(map(operator.is_not, base.__iter__(container), items))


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
                _set_mode(root, self._training)
            for module in root.modules() if as_at_inference else ():
                module.training &= bool(module._modules)  # those with no parts are the norms and dropouts
            yield root
        finally:
            put_back(self._containers, before)


def _set_mode(root: Any, training: bool) -> None:
    try:
        root.train(training)
    except Exception:  # some give that name to their training loop
        for module in root.modules():
            module.training = training


@contextmanager
def quietly() -> Iterator[None]:
    """Run a module with no gradients, warnings or printing, and leave PyTorch's random numbers as they were."""
    with (
        torch.no_grad(),
        _autocast_without_data(),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(StringIO()),  # each path would print again, and not what a real run prints
    ):
        yield


@contextmanager
def _autocast_without_data() -> Iterator[None]:
    """A large model has its tensors on the meta device, for which `autocast(x.device.type)` would raise."""
    real = torch.autocast.__init__

    def as_on_cpu(self: Any, device_type: str, *args: Any, **options: Any) -> None:
        real(self, "cpu" if device_type == "meta" else device_type, *args, **options)

    torch.autocast.__init__ = as_on_cpu
    try:
        yield
    finally:
        torch.autocast.__init__ = real
