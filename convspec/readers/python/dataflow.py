"""Which steps of a file write each of its globals. It is filled in as the file is imported."""

from __future__ import annotations

import ast
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

from convspec.folders import is_installed
from convspec.readers.python import effects
from convspec.readers.python.effects import Function, Mutation, Summary, running, whole_uses, words
from convspec.readers.python.source import Definition, statements
from convspec.readers.python.steps import STAR, Import, ScriptStep


class GlobalWrite(NamedTuple):
    step: ScriptStep
    change: Mutation | None = None
    """None if it binds the name."""
    star: ModuleType | None = None
    """The module that has the name, if the step is `from module import *`."""


class DataFlow:
    def __init__(self, tree: ast.Module, package: str, others: Mapping[str, DataFlow]) -> None:
        """`others` are those of the user's files, by the names of their modules."""
        self.writes: dict[str, list[GlobalWrite]] = {}
        self.stars: list[str] = []
        """The modules from which it imports every name."""
        self._package, self._others = package, others
        self._imported: dict[str, str] = {}
        """The full name of what each imported name stands for."""
        self._libraries: dict[str, str] = {}
        """Those of them that are not the user's own."""
        self._objects: dict[str, set[object]] = {}
        """For a name, a token for each object that it may be, or be a part of."""
        self._held: dict[str, set[object]] = {}
        """The same, with the objects that it was made from, and may still hold."""
        self._holders: dict[object, set[str]] = {}
        """For a token, the names that have ever had it."""
        every = list(statements(tree.body))
        self._functions = {each.name: each for each in every if isinstance(each, Function)}
        self._classes = [each for each in every if isinstance(each, ast.ClassDef)]
        self._methods = {each.name: each for cls in self._classes for each in cls.body if isinstance(each, Function)}
        self._summaries: dict[Function, Summary | None] = {}

    def written_by(self, step: ScriptStep) -> list[tuple[str, GlobalWrite]]:
        """To be asked once of each step, in order."""
        node, found = step.node, step.effects
        for each in running([node]):
            if isinstance(each, Import):
                self._note_import(each)
        before, held = self._of(self._objects), self._of(self._held)
        taken = held(each.id for each in whole_uses(node))
        now = {name: before(found.parts.get(name, ())) | {object()} for name in found.binds}
        is_replaced = isinstance(node, ast.Assign | Definition | Import) and not step.within and not step.is_main
        for name, objects in now.items():
            self._objects[name] = objects if is_replaced else objects | before([name])
            self._hold(name, objects | taken | (set() if is_replaced else held([name])))
        writes = [(name, GlobalWrite(step)) for name in found.binds]
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "eval"))):  # a later statement may call the model
                writes.append((name, GlobalWrite(step, Mutation(name, "training"))))
        for change in found.changes:
            if change.is_inner:
                inside = taken if change.name == effects.NEW else held([change.name]) - before([change.name])
                writes += ((name, GlobalWrite(step, change)) for name, each in self._objects.items() if each & inside)
                continue
            is_sure = change.is_sure and change.name not in self._libraries  # as with `os.remove(...)`
            reached = self._sharing(change.name, self._held if is_sure else self._objects)
            writes += ((name, GlobalWrite(step, change._replace(is_sure=is_sure))) for name in reached)
            for name in reached if is_sure else ():
                self._hold(name, held([name]) | taken)
        return writes

    @staticmethod
    def _of(table: Mapping[str, set[object]]) -> Callable[[Iterable[str]], set[object]]:
        return lambda names: {token for name in names for token in table.get(name, ())}

    def _hold(self, name: str, objects: set[object]) -> None:
        self._held[name] = objects
        for token in objects:
            self._holders.setdefault(token, set()).add(name)

    def _sharing(self, name: str, table: Mapping[str, set[object]]) -> set[str]:
        """The names that a change to this one's object may show through."""
        tokens = self._objects.get(name, ())
        return {name} | {other for token in tokens for other in self._holders[token] if token in table.get(other, ())}

    def reaches_out(self, step: ScriptStep) -> bool:
        """Whether it matters even if none of this file's code reads what it writes."""
        sure = (each.name for each in step.effects.changes if each.is_sure)
        changed = {name for each in sure for name in self._sharing(each, self._objects)}
        imports = [each for each in running([step.node]) if isinstance(each, Import)]
        return (
            bool(step.effects.reaches_out)
            or not changed.isdisjoint({effects.GLOBALS, *self._imported} - self._libraries.keys())
            or step.sets_up(self._libraries)
            or STAR in step.calls
            or (isinstance(step.node, ast.Try) and any(is_own(self.module_of(each)) for each in imports))
        )

    @cached_property
    def class_words(self) -> set[str]:
        return {word for each in self._classes for word in words(each)}

    def module_of(self, node: Import) -> str:
        if isinstance(node, ast.Import):
            return node.names[0].name
        above = self._package.rsplit(".", node.level - 1)[0] if node.level else ""
        return ".".join(filter(None, (above, node.module)))

    def _note_import(self, node: Import) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            is_whole = isinstance(node, ast.Import)
            full = (alias.name if alias.asname else name) if is_whole else f"{self.module_of(node)}.{alias.name}"
            self._imported[name] = full
            if not is_own(full):
                self._libraries[name] = full

    def lookup(self, path: Sequence[str], depth: int = 0) -> Summary | None:
        """Of the user's own function or constructor, or of a method of that name in any of the user's classes."""
        first, *rest = path
        if not rest and first in self._functions:
            return self._summary(self._functions[first])
        for cls in (each for each in self._classes if [each.name] == path):
            methods = {each.name: each for each in cls.body if isinstance(each, Function)}
            if "__init__" in methods and (found := self._summary(methods["__init__"])):
                return effects.of_constructor(found, is_model=bool(cls.bases))
        if first in self._libraries or depth > len(self._others):
            return None
        for origin in (
            [self._imported[first]] if first in self._imported else [f"{each}.{first}" for each in self.stars]
        ):
            module, _, name = ".".join([origin, *rest]).rpartition(".")
            if module in self._others and (found := self._others[module].lookup([name], depth + 1)):
                return found._replace(is_elsewhere=True)
        if rest and rest[-1] not in ("train", "eval"):  # every PyTorch module has those
            for dataflow in (self, *self._others.values()):
                if (method := dataflow._methods.get(rest[-1])) and (found := dataflow._summary(method)):
                    return found._replace(is_method=True, is_elsewhere=dataflow is not self)
        return None

    def _summary(self, function: Function) -> Summary | None:
        if function not in self._summaries:
            self._summaries[function] = Summary(())  # for a function that calls itself
            found = effects.summary(function, self.lookup)
            own = frozenset(each for each in found.changes if each.name not in self._libraries)
            self._summaries[function] = found._replace(changes=own)
        return self._summaries[function]


def is_own(module: str) -> bool:
    """Whether it is in the user's files. This imports nothing."""
    top = module.partition(".")[0]
    if top in sys.modules:
        places = [vars(sys.modules[top]).get("__file__"), *vars(sys.modules[top]).get("__path__", ())]
    else:
        spec = importlib.util.find_spec(top) if top else None
        places = [spec.has_location and spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(place and not is_installed(place) for place in places)
