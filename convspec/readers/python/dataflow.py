"""Which steps of a file write each of its globals, and what its names refer to. Importing the file fills it in."""

from __future__ import annotations

import ast
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

from convspec.folders import is_installed
from convspec.readers.python import effects
from convspec.readers.python.effects import Function, Mutation, Resolver, Summary, dotted, running, whole_uses, words
from convspec.readers.python.source import Definition, statements
from convspec.readers.python.steps import STAR, Import, ScriptStep


class GlobalWrite(NamedTuple):
    """A step that binds a global, or changes its object."""

    step: ScriptStep
    change: Mutation | None = None
    """None if it binds the name."""
    star: ModuleType | None = None
    """The module that has the name, if the step is `from module import *`."""
    source: str = ""
    """The full name of what it imports under the name, if it does."""


class OwnFunction(NamedTuple):
    """The user's own code that a call runs."""

    dataflow: DataFlow
    """Of the file that defines it."""
    node: Function
    is_method: bool = False
    makes: ast.ClassDef | None = None
    """The class, if the call is of one and this is its `__init__`."""


class DataFlow(Resolver):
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
        self.methods = {each.name: each for cls in self._classes for each in cls.body if isinstance(each, Function)}
        self._summaries: dict[Function, Summary] = {}

    def written_by(self, step: ScriptStep) -> list[tuple[str, GlobalWrite]]:
        """The globals that a step binds or changes, through aliases too. Call it once for each step, in order."""
        node, found = step.node, step.effects
        imports = (each for each in running([node]) if isinstance(each, Import))
        imported = {name: full for each in imports for name, full in self.imports(each).items()}
        self._imported |= imported
        self._libraries |= {name: full for name, full in imported.items() if not is_own(full)}
        before, held = self._of(self._objects), self._of(self._held)
        taken = held(each.id for each in whole_uses(node))
        now = {name: before(found.parts.get(name, ())) | {object()} for name in found.binds}
        is_replaced = isinstance(node, ast.Assign | Definition | Import) and not step.within and not step.is_main
        for name, objects in now.items():
            self._objects[name] = objects if is_replaced else objects | before([name])
            self._hold(name, objects | taken | (set() if is_replaced else held([name])))
        writes = [(name, GlobalWrite(step, source=imported.get(name, ""))) for name in found.binds]
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "eval"))):  # a later statement may call the model
                writes.append((name, GlobalWrite(step, Mutation(name, "training"))))
        for change in (each for each in found.changes if each.name not in self._libraries):  # as `os.remove(...)` is
            for name in self._sharing(change.name, self._held):
                writes.append((name, GlobalWrite(step, change)))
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

    def has_side_effects(self, step: ScriptStep) -> bool:
        """Whether it matters even if none of this file's code reads what it writes."""
        changed = {name for each in step.effects.changes for name in self._sharing(each.name, self._objects)}
        imports = [each for each in running([step.node]) if isinstance(each, Import)]
        return (
            bool(step.effects.other_globals)
            or not changed.isdisjoint({effects.GLOBALS, *self._imported} - self._libraries.keys())
            or step.sets_up(self)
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

    def imports(self, node: Import) -> dict[str, str]:
        """The full name of what it binds to each name."""
        if isinstance(node, ast.ImportFrom):
            return {each.asname or each.name: f"{self.module_of(node)}.{each.name}" for each in node.names}
        tops = {each: each.name.partition(".")[0] for each in node.names}
        return {each.asname or top: each.name if each.asname else top for each, top in tops.items()}

    # What its names refer to

    def library_name(self, node: ast.AST) -> str:
        first, *rest = dotted(node)
        return ".".join([self._libraries[first], *rest]) if first in self._libraries else ""

    def _origins(self, node: ast.AST) -> list[tuple[DataFlow, str]]:
        """The globals in others of the user's files that a dotted name may stand for."""
        first, *rest = dotted(node)
        imports = [self._imported[first]] if first in self._imported else [f"{each}.{first}" for each in self.stars]
        places = (".".join([each, *rest]).rpartition(".") for each in imports if first not in self._libraries)
        return [(self._others[module], name) for module, _, name in places if module in self._others]

    def own_function(self, function: ast.expr, depth: int = 0) -> OwnFunction | None:
        """A method goes by its name alone, in any of the user's classes."""
        first, *rest = path = dotted(function)
        if not rest and first in self._functions:
            return OwnFunction(self, self._functions[first])
        for cls in (each for each in self._classes if [each.name] == path):
            if methods := [each for each in cls.body if isinstance(each, Function) and each.name == "__init__"]:
                return OwnFunction(self, methods[-1], makes=cls)
        if first in self._libraries or depth > len(self._others):
            return None
        for other, name in self._origins(function):
            if found := other.own_function(ast.Name(name), depth + 1):
                return found
        if rest and rest[-1] not in ("train", "eval"):  # every PyTorch module has those
            for each in (self, *self._others.values()):
                if method := each.methods.get(rest[-1]):
                    return OwnFunction(each, method, is_method=True)
        return None

    def summary_of(self, function: ast.expr) -> Summary | None:
        if (own := self.own_function(function)) is None:
            return None
        found = own.dataflow._summary(own.node)._replace(is_method=own.is_method, is_elsewhere=own.dataflow is not self)
        if own.makes is None:
            return found
        new, *parameters = found.parameters or [""]
        changes = frozenset(each for each in found.changes if each.name != new)
        work = None if own.makes.bases else found.work  # building a model is never taken for work
        return found._replace(parameters=parameters, changes=changes, work=work)

    def _summary(self, function: Function) -> Summary:
        if function not in self._summaries:
            self._summaries[function] = Summary(())  # for a function that calls itself
            found = effects.summary(function, self)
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
