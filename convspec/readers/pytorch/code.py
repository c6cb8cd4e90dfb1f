"""The code that a model's `forward` may run, found by the names that each function uses."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import torch

from convspec.readers.pytorch.frames import is_model_file, is_users_file
from convspec.readers.pytorch.holders import Variables

_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_PROTOCOLS = ("call", "enter", "exit", "getattr", "getitem", "setitem", "iter", "next")
_DEFINITIONS = (FunctionType, type, ModuleType, property, staticmethod, classmethod)


class _Uses(NamedTuple):
    """How a function uses its names. `x.data` does not read the global `data`."""

    globals: frozenset[str]
    stored_globals: frozenset[str] = frozenset()
    stored: frozenset[str] = frozenset()
    """The attributes that it may assign to."""
    imports: frozenset[str] = frozenset()


class ModelCode:
    """Its own code is that of the user's files, and of the files that define its modules."""

    def __init__(self, root: torch.nn.Module) -> None:
        self.functions: dict[FunctionType, frozenset[str]] = {}
        """Each with the names that it uses."""
        self.names = {"forward", *(f"__{name}__" for name in _PROTOCOLS)}
        self.stored: set[str] = set()
        """The attributes that its own code assigns to."""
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
        elif callable(value) or hasattr(kind, "__get__"):  # it may wrap a function, as `cached_property` does
            yield from Variables(value, ("__func__", "__wrapped__", "func")).read().values()

    def _read(self, function: FunctionType) -> Iterator[Any]:
        """Learn the names that a function uses, and give what they stand for."""
        self.functions[function] = names = _names_in(function.__code__)
        self.names |= names - _CONSTRUCTORS
        is_own = self._is_own(function)
        # Reading instructions is slow. In a library's code, any name may be a global's.
        uses = _uses_in(function.__code__) if is_own else _Uses(names)
        named = _named_by(function, names, uses)
        for value, _ in named:
            if not issubclass(type(value), ModuleType):
                yield value
            for base in value.__mro__ if issubclass(type(value), type) else ():
                yield from map(vars(base).get, _CONSTRUCTORS)
        if is_own:
            self._spaces.append((function, True))
            self._share(*kept_by(function), *(value for value, is_shared in named if is_shared))
            if uses.stored_globals:
                self._share(Variables(function.__globals__, uses.stored_globals))
            if uses.stored:
                owners = (value for value, _ in named if issubclass(type(value), _DEFINITIONS))
                self._share(*(Variables(owner, uses.stored) for owner in owners))
                self.stored |= uses.stored
            if names & {"type", "__class__"} or "cls" in function.__code__.co_varnames:
                self._stored_in_classes |= uses.stored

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
    """Or its folder, if it is a package without `__init__.py`."""
    return vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "<frozen>")


def imported(name: str, globals: dict[str, Any]) -> ModuleType | None:
    """The module that `import` would give under this name, if it has been loaded."""
    with suppress(ImportError):
        return sys.modules.get(resolve_name(name, globals.get("__package__")))
    return None


def _named_by(function: FunctionType, names: frozenset[str], uses: _Uses) -> list[tuple[Any, bool]]:
    """Its globals and imports, and the attributes that it names of those that are Python modules.

    With each, whether it is in the function's own file or in one of the user's.
    """
    space = function.__globals__
    found = [(space[name], True) for name in uses.globals if name in space]
    found += [(imported(name, space), False) for name in uses.imports]
    entered = set()
    for value, _ in found:  # it grows
        if issubclass(type(value), ModuleType) and value not in entered and is_model_file(file := _file_of(value)):
            entered.add(value)
            found += [(vars(value)[name], is_users_file(file)) for name in names if name in vars(value)]
    return found


def kept_by(function: FunctionType) -> list[Any]:
    """Its defaults, and the cells of its closure."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return [function.__defaults__, function.__kwdefaults__, *(cell for name, cell in cells if name != "__class__")]


def nested(code: CodeType) -> list[CodeType]:
    """It, and the functions and comprehensions in it."""
    return [code, *(each for inner in code.co_consts if isinstance(inner, CodeType) for each in nested(inner))]


def _texts_in(code: CodeType) -> set[str]:
    return {each for each in code.co_consts if isinstance(each, str) and each.isidentifier()}


@lru_cache(maxsize=2**12)
def _names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that a function may use."""
    return frozenset(name for each in nested(code) for name in (*each.co_names, *_texts_in(each)))


@lru_cache(maxsize=2**12)
def _uses_in(code: CodeType) -> _Uses:
    steps = [step for each in nested(code) for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]

    def named_by(*opnames: str) -> frozenset[str]:
        return frozenset(step.argval for step in steps if step.opname in opnames)

    texts = frozenset(text for each in nested(code) for text in _texts_in(each))
    by_text = {name: texts if name in _names_in(code) else frozenset() for name in ("globals", "setattr")}
    imports: set[str] = set()
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":  # `import a.b` gives `a`
            imports |= {"." * level.argval + name for name in (step.argval, step.argval.partition(".")[0])}
    return _Uses(
        globals=named_by("LOAD_GLOBAL", "LOAD_NAME") | by_text["globals"],
        stored_globals=named_by("STORE_GLOBAL", "DELETE_GLOBAL") | by_text["globals"],
        stored=named_by("STORE_ATTR", "DELETE_ATTR") | by_text["setattr"],
        imports=frozenset(imports),
    )
