"""The objects that skipped code may handle: those that exist, and those that it would have made.

A value is the set of all that an expression may be. Stores only add to these sets, so following a statement again and
again comes to an end.
"""

from __future__ import annotations

import ast
import logging
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

from convspec.readers.python.effects import Function
from convspec.readers.python.execution import Halted
from convspec.readers.python.script import Script, is_layer
from convspec.readers.python.steps import Import, ScriptStep

Value: TypeAlias = frozenset[Hashable]
"""Each is one of the classes below, a `Script` for its module, a library's full name, or the node that makes it."""
Key: TypeAlias = str | int | None
"""Of an attribute or an item. None is for any."""

NOTHING: Value = frozenset()
CLASS = "__class__"
"""The key of an object's class, and of a class's bases."""
_INERT = (int, float, complex, str, bytes, type(None), PurePath, logging.Logger)


class Real:
    """An object that exists, by its identity."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Real) and other.value is self.value


class Scope(NamedTuple):
    """The variables of one call."""

    call: Hashable
    outer: Scope | Script


class Closure(NamedTuple):
    """A function of the user's."""

    node: Function | ast.Lambda
    outer: Scope | Script


class Bound(NamedTuple):
    """A method or a partial: a function with its first arguments."""

    function: Hashable
    args: tuple[Value, ...]
    keywords: tuple[tuple[str | None, Value], ...] = ()


def one(token: Hashable) -> Value:
    return frozenset([token])


def union(values: Iterable[Iterable[Hashable]]) -> Value:
    return NOTHING.union(*values)


def layers_in(value: Value) -> Value:
    return frozenset(each for each in value if isinstance(each, Real) and is_layer(each.value))


def is_array(token: Hashable) -> bool:
    return isinstance(token, Real) and hasattr(type(token.value), "shape")


def is_frozen(token: Hashable) -> bool:
    """Whether it is a value such as a device or a tuple: it hashes by its contents, and has no attributes to set."""
    if not isinstance(token, Real) or is_array(token):
        return False
    kind: Any = type(token.value)
    is_mutable = kind.__dictoffset__ or any(vars(each).get("__slots__") for each in kind.__mro__)
    return kind.__hash__ not in (None, object.__hash__) and not is_mutable


def is_class(token: Hashable) -> bool:
    return isinstance(token, ast.ClassDef) or (isinstance(token, Real) and isinstance(token.value, type))


class Heap:
    def __init__(self, scripts: Mapping[str, Script]) -> None:
        self._scripts = scripts
        self.stored: defaultdict[Hashable, dict[Key, Value]] = defaultdict(dict)
        """What skipped code has put in each object or scope."""
        self.has_grown = False
        self._bound_at: dict[tuple[Script, str], int] = {}
        """For a global, the index of the last step that really bound it."""
        self._members: dict[Real, Value] = {}
        self._read: dict[tuple[Real, Key, bool], Value] = {}

    def add(self, owner: Hashable, key: Key, value: Value) -> None:
        old = self.stored[owner].get(key)
        self.has_grown |= not value <= (old or NOTHING)
        self.stored[owner][key] = value | (old or NOTHING)

    def bind(self, script: Script, name: str, value: Any, step: ScriptStep) -> None:
        """A step that ran gave this value to a global, in place of all that it had."""
        found = self.of(value)
        if isinstance(step.node, Import):  # it goes by the name that is imported, such as `pickle.dump` for `_pickle`'s
            found = frozenset(each for each in found if not isinstance(each, str))
        self.stored[script][name], self._bound_at[script, name] = found, step.index

    def new(self, site: Hashable, parts: Iterable[tuple[Key, Value]], cls: Hashable = "builtins.dict") -> Value:
        for key, value in (*parts, (CLASS, one(cls))):
            self.add(site, key, value)
        return one(site)

    def of(self, value: Any) -> Value:
        """An object that exists, as a value."""
        if isinstance(value, _INERT):
            return NOTHING
        if isinstance(value, ModuleType):
            return self.imported(value.__name__)
        if isinstance(value, MethodType):
            value = partial(value.__func__, value.__self__)
        if isinstance(value, partial):
            keywords = tuple((key, self.of(each)) for key, each in value.keywords.items())
            return frozenset(Bound(each, (*map(self.of, value.args),), keywords) for each in self.of(value.func))
        if isinstance(value, FunctionType) and (script := self._scripts.get(value.__globals__.get("__name__", ""))):
            return self._closures(value, script)
        if callable(value) and not is_layer(value) and "__wrapped__" in getattr(value, "__dict__", ()):
            return self.of(value.__wrapped__)
        if isinstance(value, BuiltinFunctionType) and not isinstance(value.__self__, ModuleType | type | None):
            return self.methods(self.of(value.__self__), value.__name__)  # such as `widths.append`
        if isinstance(value, FunctionType | BuiltinFunctionType | type) and value.__module__ not in self._scripts:
            return one(f"{value.__module__}.{value.__qualname__}")
        return one(Real(value))

    def _closures(self, function: FunctionType, script: Script) -> Value:
        """Their scope has the function's cells, and its defaults under keys such as `width=`."""
        code = function.__code__
        if (outer := Scope(function, script)) not in self.stored:
            self.stored[outer] = {}  # for a function that holds itself
            defaults = zip(
                code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False
            )
            for name, default in (*defaults, *(function.__kwdefaults__ or {}).items()):
                self.add(outer, f"{name}=", self.of(default))
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # the cell is empty
                    self.add(outer, name, self.of(cell.cell_contents))
        return frozenset(Closure(node, outer) for node in script.functions_at(code.co_firstlineno))

    def imported(self, name: str, through: Value = NOTHING) -> Value:
        """What a full name stands for. A file of the user's that was never imported is as unknown as a library."""
        module, _, last = name.rpartition(".")
        if name in self._scripts:
            return one(self._scripts[name])
        return self.variable(self._scripts[module], last, through | {name}) if module in self._scripts else one(name)

    def variable(self, scope: Scope | Script, name: str, through: Value = NOTHING) -> Value:
        """`through` has the imports that led here, since two files may import a name from each other."""
        while isinstance(scope, Scope) and name not in self.stored[scope]:
            scope = scope.outer
        found = self.stored[scope].get(name, NOTHING)
        if isinstance(scope, Script):
            # A file is imported after the step that imports it begins, so its globals are looked up only now.
            since = self._bound_at.get((scope, name), -1)
            sources = {each.source for each in scope.dataflow.writes.get(name, ()) if each.step.index >= since}
            return found | union(self.imported(each, through) for each in sources - through if each)
        return found

    def items(self, value: Value, key: Key = None) -> Value:
        return union(self._items(each, key) for each in value)

    def _items(self, owner: Hashable, key: Key) -> Value:
        if owner == "sys.modules":
            return frozenset(self._scripts.values())
        stored = self.stored.get(owner, {}).items()
        found = union(value for each, value in stored if each != CLASS and (key is None or each in (key, None)))
        if not isinstance(owner, Real) or is_array(owner):
            return found
        if key is not None and isinstance(owner.value, Mapping | list | tuple):
            return found | self._really(owner, key, is_item=True)
        return found | (layers_in if is_layer(owner.value) else frozenset)(self._members_of(owner))

    def attribute(self, value: Value, name: str, *, overridden: bool = False) -> Value:
        """`overridden` adds the methods that others hide, which `super()` finds."""
        return union(self._attribute(each, name, overridden) for each in value)

    def _attribute(self, owner: Hashable, name: str, overridden: bool) -> Value:
        if isinstance(owner, str):
            return NOTHING if "()." in owner or owner.count(".") > 8 else one(f"{owner}.{name}")
        if isinstance(owner, Script):
            return self.variable(owner, name)
        stored = self.stored.get(owner, {})
        found = stored.get(name, NOTHING) | stored.get(None, NOTHING)
        if name == "__dict__":
            return one(owner)
        if name == CLASS:
            return self.of(type(owner.value)) if isinstance(owner, Real) else stored.get(CLASS, NOTHING)
        if name in stored and not isinstance(owner, Real | ast.ClassDef):
            return found
        methods = self.methods(one(owner), name, overridden=overridden)
        if isinstance(owner, Real) and (not methods or name in getattr(owner.value, "__dict__", ())):
            found |= self._really(owner, name, is_item=False)
        return found | methods

    def any_attribute(self, value: Value) -> Value:
        """What `getattr` may give for a name that is worked out. Of a layer, that is taken to be one of its layers."""
        names = {name for script in self._scripts.values() for name in script.dataflow.methods if name[:2] != "__"}
        own = union(self.methods(value - layers_in(value), name) for name in names)
        of_libraries = (f"{each}.getattr" for each in value if isinstance(each, str) and "getattr" not in each)
        return self.items(value) | {*of_libraries} | {x for x in own if isinstance(getattr(x, "function", x), Closure)}

    def methods(self, value: Value, name: str, *, overridden: bool = False) -> Value:
        """What the classes of these objects have under that name. A function is bound to its object."""
        found = set()
        for owner in value:
            if is_class(owner):
                classes = one(owner)
            elif isinstance(owner, Real):
                classes = one(Real(type(owner.value)))
            else:
                classes = self.stored.get(owner, {}).get(CLASS, NOTHING)
            for each in self._inherited(classes, name, overridden):
                found.add(Bound(each, (one(owner),)) if _takes_owner(each, owner) else each)
        return frozenset(found)

    def _inherited(self, classes: Value, name: str, overridden: bool, seen: Value = NOTHING) -> Value:
        found: set[Hashable] = set()
        for cls in classes - seen:
            if isinstance(cls, str):
                found.add(f"{cls}.{name}")
            elif isinstance(cls, Real) and isinstance(cls.value, type):
                for base in [each for each in cls.value.__mro__ if name in vars(each)][: None if overridden else 1]:
                    member = vars(base)[name]
                    if base.__module__ in self._scripts:
                        inner = [getattr(member, each, None) for each in ("__func__", "fget", "fset", "func")]
                        found |= union(map(self.of, inner)) or self.of(member)
                    elif callable(member):
                        found.add(f"{base.__module__}.{base.__name__}.{name}")
            else:
                found |= (own := self.stored[cls]).get(name, NOTHING)
                if overridden or name not in own:
                    found |= self._inherited(own.get(CLASS, NOTHING), name, overridden, seen | classes)
        return frozenset(found)

    def _really(self, owner: Real, key: Key, *, is_item: bool) -> Value:
        """Asked only once, since a property may give a new object each time."""
        if (asked := (owner, key, is_item)) not in self._read:
            self._read[asked] = NOTHING
            with suppress(Exception, Halted):
                self._read[asked] = self.of(owner.value[key] if is_item else getattr(owner.value, str(key)))
        return self._read[asked]

    def _members_of(self, owner: Real) -> Value:
        if owner not in self._members:
            value = owner.value
            members = [*(own := getattr(value, "__dict__", {})).values()]
            for table in ("_modules", "_parameters", "_buffers") if is_layer(value) else ():
                members += own.get(table, {}).values()
            if isinstance(value, dict | list | tuple | set | deque):
                members += (*value, *value.values()) if isinstance(value, dict) else value
            self._members[owner] = union(map(self.of, members))
        return self._members[owner]

    def reach(self, value: Value) -> Value:
        """With all that it holds, at any depth. A module's globals are no part of it."""
        found, new = set(value), value
        while new:
            found |= (new := union(map(self._inside, new)) - found)
        return frozenset(found)

    def _inside(self, owner: Hashable) -> Value:
        if isinstance(owner, Bound):
            return union([one(owner.function), *owner.args, *dict(owner.keywords).values()])
        if isinstance(owner, Closure) and isinstance(owner.outer, Scope) and callable(owner.outer.call):
            return one(owner.outer)
        stored = {} if isinstance(owner, Script) else self.stored.get(owner, {})
        found = union(value for key, value in stored.items() if key != CLASS)
        return found | self._members_of(owner) if isinstance(owner, Real) else found


def decorators_of(token: Hashable) -> set[str]:
    nodes = getattr(token.node, "decorator_list", ()) if isinstance(token, Closure) else ()
    return {ast.unparse(each).rpartition(".")[2] for each in nodes}


def _takes_owner(method: Hashable, owner: Hashable) -> bool:
    decorators = decorators_of(method)
    is_function = isinstance(method, Closure | str) and "staticmethod" not in decorators
    return is_function and (not is_class(owner) or "classmethod" in decorators)
