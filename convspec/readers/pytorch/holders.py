"""Copies what a list, a variable or anything else that code can change now holds, and puts that back in place."""

from __future__ import annotations

import gc
import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import _lru_cache_wrapper, lru_cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np


class Variables(NamedTuple):
    """Some globals, given their dict, or some attributes that are in no dict of an object's own, such as a class's."""

    owner: Any
    names: Collection[str] = ("cell_contents",)
    """By default, the variable that the cell of a closure is."""

    def read(self) -> dict[str, Any]:
        space = vars(self.owner) if isinstance(self.owner, type) else self.owner
        look_up = (
            space.__getitem__ if type(space) in (dict, MappingProxyType) else partial(object.__getattribute__, space)
        )
        found = {}
        for name in self.names:
            with suppress(LookupError, AttributeError, ValueError):  # it has no value yet
                found[name] = look_up(name)
        return found

    def write(self, values: dict[str, Any]) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        is_dict = type(self.owner) is dict
        for name in self.read().keys() - values.keys():
            (dict.__delitem__ if is_dict else base.__delattr__)(self.owner, name)
        for name, value in values.items():
            (dict.__setitem__ if is_dict else base.__setattr__)(self.owner, name, value)


class Access(NamedTuple):
    read: Callable[[Any], Any]
    """Gives a new list, dict or array."""
    write: Callable[[Any, Any], object]


def _container(base: Any, read: Callable[[Any], Any]) -> Access:
    """With the methods of `base`, since a subclass's own may load, convert or refuse."""

    def write(holder: Any, items: Any) -> None:
        base.clear(holder)
        (base.extend if hasattr(base, "extend") else base.update)(holder, items)

    return Access(read, write)


def _entries(holder: Any) -> dict[Any, Any]:
    """Where it can be, it is copied whole, which hashes no free size."""
    return dict(holder if type(holder).__iter__ is dict.__iter__ else dict.items(holder))


def _value_of(variable: ContextVar[Any]) -> list[Any]:
    with suppress(LookupError):
        return [variable.get()]
    return [None]


def _memoized(function: Any) -> list[Any]:
    """The results that it has cached. Its table is left out, since only the function itself may change that."""
    held = gc.get_referents(function)
    *_, table = (each for each in held if type(each) is dict and each is not vars(function))
    return sorted((each for each in (*held, *table.values()) if each is not table), key=id)


_ACCESS: dict[type, Access] = {
    dict: _container(dict, _entries),
    OrderedDict: _container(OrderedDict, lambda holder: dict(OrderedDict.items(holder))),
    list: _container(list, list.copy),
    deque: _container(deque, lambda holder: [*deque.__iter__(holder)]),
    bytearray: _container(bytearray, list),
    set: _container(set, lambda holder: sorted(set.__iter__(holder), key=id)),
    Variables: Access(Variables.read, Variables.write),
    ContextVar: Access(_value_of, lambda variable, values: variable.set(*values)),
    _lru_cache_wrapper: Access(_memoized, lambda function, _: function.cache_clear()),
    np.ndarray: Access(np.array, np.copyto),
}


@lru_cache(maxsize=2**10)
def access(kind: Any) -> Any:
    """Its `Access`, or None if it is no holder."""
    return next((_ACCESS[base] for base in kind.__mro__ if base in _ACCESS), None)


def read(holder: Any) -> Any:
    kind: Any = type(holder)
    if kind is dict or (kind is OrderedDict and not holder):  # nearly all are a module's tables
        return dict(holder)
    return access(kind).read(holder)


def write(holder: Any, copy: Any) -> None:
    kind: Any = type(holder)
    access(kind).write(holder, copy)


def copies_of(holders: Iterable[Any]) -> list[Any]:
    return [*map(read, holders)]


def changes(holders: Sequence[Any], copies: Sequence[Any]) -> dict[int, Any]:
    """A new copy of each that differs from its old one, by its position."""
    return {index: now for index, now in enumerate(copies_of(holders)) if _differ(now, copies[index])}


def put_back(holders: Sequence[Any], copies: Sequence[Any]) -> dict[int, Any]:
    """Gives the `changes` that it has undone. A memoized function can only be emptied, and computes them again."""
    undone = changes(holders, copies)
    for index in undone:
        write(holders[index], copies[index])
    return {index: now for index, now in undone.items() if type(holders[index]) is not _lru_cache_wrapper}


def _differ(a: Any, b: Any) -> bool:
    """By identity, since comparing tensors or free sizes would be a part of the trace."""
    if isinstance(a, np.ndarray):
        return bool(a.tobytes() != b.tobytes())
    if len(a) != len(b) or not a:
        return len(a) != len(b)
    return any(map(operator.is_not, a, b)) or (
        isinstance(a, dict) and any(map(operator.is_not, a.values(), b.values()))
    )
