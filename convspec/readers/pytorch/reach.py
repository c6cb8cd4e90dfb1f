"""Finds the state that a model's `forward` may change.

Objects are followed whole. A module's attributes, classes and globals are entered only by the names that the model's
code uses, unless it can compute a name. So a dataset or a trainer that a model merely holds seldom costs anything.
"""

from __future__ import annotations

import gc
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache, partial
from logging import Logger
from queue import Queue, SimpleQueue
from threading import Condition, Event, Thread, local
from types import BuiltinMethodType, CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.nn.modules.lazy import LazyModuleMixin

from convspec import limits
from convspec.readers.importing.context import RuleContext
from convspec.readers.pytorch import holders
from convspec.readers.pytorch.code import ModelCode, kept_by
from convspec.readers.pytorch.constructors import Sites
from convspec.readers.pytorch.frames import is_model_file
from convspec.readers.pytorch.holders import Variables
from convspec.readers.pytorch.sizes import Sizes, Symbolic
from convspec.readers.pytorch.tensor import Traced

_ATOMS = frozenset((int, float, bool, str, type(None), Traced))
_STATELESS = (Symbolic, Sizes, RuleContext, Sites, Enum, Logger, int)
_WRAPPERS = (tuple, frozenset, MethodType, partial, property, staticmethod, classmethod)
_OF_A_THREAD = (Thread, Executor, Queue, SimpleQueue, Condition, Event)
_BOOKKEEPING = {*vars(torch.nn.Module())}
_TABLES = [name for name, value in vars(torch.nn.Module()).items() if isinstance(value, dict | set)]
_CALLED_OR_READ = {"_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks"}
_BY_ANY_NAME = {"getattr", "attrgetter", "vars", "__dict__"}


@dataclass
class State:
    objects: dict[int, Any] = field(default_factory=dict)
    """All that was reached, by `id`."""
    holders: list[Any] = field(default_factory=list)
    copies: list[Any] = field(default_factory=list)
    tensors: list[Any] = field(default_factory=list)
    """The real ones, which are copied only once they are written to."""
    irreversible: str | None = None
    """In words, something whose changes cannot be undone."""

    @property
    def is_empty(self) -> bool:
        return not (self.holders or self.tensors or self.irreversible)

    def hold(self, holder: Any) -> Any:
        self.holders.append(holder)
        self.copies.append(copy := holders.read(holder))
        return copy


class Reach:
    def __init__(self, root: torch.nn.Module) -> None:
        self.code = code = ModelCode(root)
        self.objects: dict[int, Any] = {}
        """All that the code can reach, by `id`."""
        pending: list[Any] = [root]
        while pending and len(self.objects) <= limits.STATE_OBJECTS:
            if type(value := pending.pop()) not in _ATOMS and id(value) not in self.objects:
                self.objects[id(value)] = value
                code.add(value)
                pending += self._inside(value, State())
            if not pending and code.read():  # it has found more names
                held = (each for module in code.modules for each in self._inside(module, State()))
                pending = [*held, *code.shared()]
        self._shared = [each for each in code.shared() if not self.state(each).is_empty]

    def state(self, *values: Any, with_globals: bool = False) -> State:
        """What can be changed through these values, as it is now."""
        state, pending = State(), [*values, *(self._shared if with_globals else ())]
        seen = state.objects
        while pending and len(seen) <= limits.STATE_OBJECTS:
            if type(value := pending.pop()) not in _ATOMS and id(value) not in seen:
                seen[id(value)] = value
                pending += self._inside(value, state)
        if max(len(seen), len(self.objects)) > limits.STATE_OBJECTS:
            state.irreversible = f"more than {limits.STATE_OBJECTS:,} objects"
        return state

    def _inside(self, value: Any, state: State) -> Iterable[Any]:
        """The objects that a value refers to. If it is a holder, `state` gets it."""
        kind: Any = type(value)
        if issubclass(kind, torch.nn.Module):
            return self._in_module(value, state)
        if issubclass(kind, torch.Tensor):
            state.tensors.append(value)
            return ()
        if issubclass(kind, np.ndarray):
            if value.flags.writeable and value.nbytes > limits.STATE_ARRAY_BYTES:
                state.irreversible = f"an array of more than {limits.STATE_ARRAY_BYTES // 2**20} MiB"
            elif value.flags.writeable:
                state.hold(value)
            return value.flat if value.dtype == object else ()
        if holders.access(kind):
            items = state.hold(value)
            return [*(items.values() if isinstance(items, dict) else items), _attributes(value)]
        if issubclass(kind, _WRAPPERS):
            return [each for each in gc.get_referents(value) if each is not kind]
        if issubclass(kind, type | ModuleType):
            return [Variables(value, self.code.stored)] if self.code.stored else ()
        if kind is BuiltinMethodType:  # as in `self.push = stack.append`
            return [value.__self__] if not isinstance(value.__self__, ModuleType) else ()
        if kind is weakref.ref:
            return [value()]
        if kind is CellType:
            return [Variables(value)]
        if kind is FunctionType:
            return [vars(value), *(kept_by(value) if is_model_file(value.__code__.co_filename) else ())]
        if issubclass(kind, _STATELESS):
            pass
        elif any(issubclass(type(each), _OF_A_THREAD) for each in (value, *(_attributes(value) or {}).values())):
            state.irreversible = "an object that works with another thread"
        elif _attributes(value) is not None or _slots(kind):
            return [_attributes(value), Variables(value, _slots(kind)) if _slots(kind) else None]
        elif hasattr(kind, "__next__"):
            state.irreversible = "an iterator"
        return ()

    def _in_module(self, module: Any, state: State) -> list[Any]:
        attributes = state.hold(vars(module))
        names = self.code.names if self.code.names.isdisjoint(_BY_ANY_NAME) else attributes
        inside = [attributes[name] for name in (attributes.keys() & names) - _BOOKKEEPING]
        inside += (each for each in attributes.values() if issubclass(type(each), torch.Tensor))
        for name in _TABLES:
            if type(table := attributes.get(name)) in (dict, OrderedDict, set):  # a scripted module's are not
                items = state.hold(table)
                inside += items.values() if name in _CALLED_OR_READ else ()
        if isinstance(module, LazyModuleMixin):
            state.hold(Variables(module, ("__class__",)))
        return inside


def _attributes(value: Any) -> dict[str, Any] | None:
    with suppress(Exception):  # a proxy's object may be gone, or have no dict
        return vars(value) if type(value).__dictoffset__ or type(value) in (local, *weakref.ProxyTypes) else None
    return None


@lru_cache(maxsize=2**10)
def _slots(kind: Any) -> list[str]:
    members = (each for base in kind.__mro__ if "__slots__" in vars(base) for each in vars(base).items())
    return [name for name, member in members if type(member) is MemberDescriptorType and getattr(kind, name) is member]
