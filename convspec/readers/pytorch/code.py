"""The code that a model's `forward` may run, found by the names that each function uses."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from convspec.readers.pytorch.frames import is_model_file, is_users_file
from convspec.readers.pytorch.holders import Variables

_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_PROTOCOLS = ("call", "enter", "exit", "getattr", "getitem", "setitem", "iter", "next")
_DEFINITIONS = (FunctionType, type, ModuleType, property, staticmethod, classmethod)
_STORES = {dis.opmap[f"{verb}_{place}"] for verb in ("STORE", "DELETE") for place in ("GLOBAL", "ATTR")}


class ModelCode:
    """Its own code is that of the user's files, and of the files that define its modules."""

    def __init__(self, root: torch.nn.Module) -> None:
        self.functions: dict[FunctionType, frozenset[str]] = {}
        """Each with the names that it uses."""
        self.names = {"forward", *(f"__{name}__" for name in _PROTOCOLS)}
        self.stored: set[str] = set()
        """The globals and attributes that its own code assigns to."""
        self.modules: list[torch.nn.Module] = []
        forwards = map(inspect.unwrap, {type(module).forward for module in root.modules()})
        self._files = {each.__code__.co_filename for each in forwards if type(each) is FunctionType}
        self._seen: dict[int, Any] = {}
        self._pending: list[Any] = []
        self._spaces: list[tuple[Any, bool]] = []
        """Classes, functions and Python modules, whose attributes are found by name, and whether each is its own."""
        self._shared: dict[int, Any] = {}
        self._stored_in_classes: set[str] = set()

    def add(self, value: Any) -> None:
        """Note an object that the code can reach, for its methods."""
        kind: Any = type(value)
        if issubclass(kind, torch.nn.Module):
            self.modules.append(value)
        self._pending.append(value if issubclass(kind, (*_DEFINITIONS, torch.jit.ScriptFunction)) else kind)

    def read(self) -> bool:
        """Follow what has been added to all the code that it names. False if none of it is new."""
        known = len(self._seen)
        while self._pending:
            if id(value := self._pending.pop()) not in self._seen:
                self._seen[id(value)] = value
                self._pending += self._next_to(value)
            if not self._pending:
                self._pending = [each for each in self._named_attributes() if id(each) not in self._seen]
        return len(self._seen) > known

    def shared(self) -> list[Any]:
        """The data that its own code reaches other than through a module or an argument, as in globals."""
        classes = (space for space, is_own in self._spaces if is_own and issubclass(type(space), type))
        assigned = (Variables(each, self._stored_in_classes) for each in classes if self._stored_in_classes)
        return [*self._shared.values(), *assigned]

    def _next_to(self, value: Any) -> Iterator[Any]:
        kind: Any = type(value)
        if issubclass(kind, type):
            methods = [each for each in vars(value).values() if type(each) is FunctionType]
            self._spaces.append((value, not methods or any(map(self._is_own, methods))))
            yield from value.__bases__
        elif issubclass(kind, ModuleType):
            self._spaces += [(value, True)] * is_users_file(_file_of(value))
        elif kind is property:
            yield from (value.fget, value.fset)
        elif kind is torch.jit.ScriptFunction:
            yield getattr(value, "_torchdynamo_inline", None)  # the Python that it was compiled from
        elif kind is FunctionType:
            yield from (each for cell in value.__closure__ or () for each in Variables(cell).read().values())
            yield from self._read(value) if is_model_file(value.__code__.co_filename) else ()
        elif callable(value) or kind is classmethod:  # it may wrap a function, as `lru_cache` does
            yield from Variables(value, ("__func__", "__wrapped__", "func")).read().values()

    def _read(self, function: FunctionType) -> Iterator[Any]:
        """Learn the names that a function uses, and give the globals among them."""
        names, stored = _names_in(function.__code__)
        self.functions[function] = names
        self.names |= names - _CONSTRUCTORS
        spaces, named = [function.__globals__], []
        for space in spaces:
            for value in [space[name] for name in names if name in space]:
                named.append((value, space is function.__globals__ or is_users_file(space["__file__"])))
                if not issubclass(type(value), ModuleType):
                    yield value
                elif is_model_file(_file_of(value)) and not any(vars(value) is each for each in spaces):
                    spaces.append(vars(value))
                for base in value.__mro__ if issubclass(type(value), type) else ():
                    yield from map(vars(base).get, _CONSTRUCTORS)
        if self._is_own(function):
            self._spaces.append((function, True))
            self._share(*kept_by(function), *(value for value, is_own in named if is_own))
            if stored:
                owners = (value for value, _ in named if issubclass(type(value), _DEFINITIONS))
                self._share(*(Variables(owner, stored) for owner in (function.__globals__, *owners)))
                self.stored |= stored
            if names & {"type", "__class__"} or "cls" in function.__code__.co_varnames:
                self._stored_in_classes |= stored

    def _named_attributes(self) -> Iterator[Any]:
        for space, is_own in self._spaces:
            values = [vars(space)[name] for name in vars(space).keys() & self.names]
            self._share(*values if is_own else ())
            yield from values

    def _share(self, *values: Any) -> None:
        self._shared |= {id(each): each for each in values if not issubclass(type(each), _DEFINITIONS)}

    def _is_own(self, function: FunctionType) -> bool:
        file = function.__code__.co_filename
        return is_users_file(file) or (file in self._files and is_model_file(file))


def _file_of(module: ModuleType) -> str:
    return vars(module).get("__file__") or "<frozen>"


def kept_by(function: FunctionType) -> list[Any]:
    """Its defaults, and the cells of its closure."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return [function.__defaults__, function.__kwdefaults__, *(cell for name, cell in cells if name != "__class__")]


@lru_cache(maxsize=2**12)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and attributes that a function may use, and those that it may assign to."""
    texts = {each for each in code.co_consts if isinstance(each, str) and each.isidentifier()}
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    steps = () if _STORES.isdisjoint(code.co_code[::2]) else dis.get_instructions(code)
    stored = {step.argval for step in steps if step.opcode in _STORES}
    return (
        frozenset(code.co_names).union(texts, *(names for names, _ in inner)),
        frozenset(stored).union(texts if "setattr" in code.co_names else (), *(each for _, each in inner)),
    )
