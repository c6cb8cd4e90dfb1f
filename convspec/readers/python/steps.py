"""A file's top-level code as steps that can each be run alone, and which are safe to run before they are needed."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator, Sequence
from itertools import count
from types import CodeType
from typing import Any

from convspec.readers.python import libraries
from convspec.readers.python.effects import Effects, Resolver, dotted, running
from convspec.readers.python.source import Definition, is_main_guard

STAR = "__convspec_star__"
"""What is called in place of `from module import *`."""

Import = ast.Import | ast.ImportFrom

_PURE = {
    *("abs", "bool", "dict", "float", "frozenset", "int", "len", "list", "max", "min", "range", "round", "set"),
    *("sorted", "str", "sum", "tuple", "zip", "field", "namedtuple", "partial", "TypeVar"),
}
_order = count()


class ScriptStep:
    """One statement, or the test of an `if`."""

    def __init__(
        self, node: ast.stmt | ast.expr, resolver: Resolver, within: Sequence[Branch], *, is_main: bool
    ) -> None:
        self.node = node
        self.within = within
        self.is_main = is_main
        """It is under `if __name__ == "__main__"`."""
        self.effects = Effects([node], resolver)
        self.index = next(_order)
        """Its place in the order in which Python would run the steps of all files."""
        self.bound: dict[str, Any] | None = None
        """Once it has run, what it gave to names. A test's value is under the empty name."""
        self.code: CodeType | None = None
        """Once it has run, or has begun to because it was needed."""

    @property
    def is_pure(self) -> bool:
        """Whether running it can do nothing but bind names."""
        return _is_pure(self.node)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, Import) or (isinstance(self.node, ast.Expr) and self.calls == {STAR})

    @property
    def calls(self) -> set[str]:
        return {".".join(dotted(node.func)) for node in running([self.node]) if isinstance(node, ast.Call)}

    def sets_up(self, resolver: Resolver) -> bool:
        """Whether it changes a library in a way that a model may feel."""
        in_full = resolver.library_name
        for node in running([self.node]):
            if isinstance(node, ast.Call) and dotted(node.func) == ["setattr"] and node.args:
                name = in_full(node.args[0])
            elif isinstance(node, ast.Call):
                name = in_full(node.func) if libraries.SETS_UP.match(in_full(node.func)) else ""
            else:
                is_store = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
                name = in_full(node) if is_store else ""
            if name and not libraries.NO_SETTING.match(f"{name} {ast.unparse(node)}"):
                return True
        return False


Branch = tuple[ScriptStep, bool]
"""A test, and the value that it must have."""


def steps(
    body: Sequence[ast.stmt], resolver: Resolver, within: Sequence[Branch] = (), *, is_main: bool = False
) -> Iterator[ScriptStep]:
    """Each is made only when it is asked for, so that `resolver` knows what the earlier ones have imported."""
    for node in body:
        match node:
            case ast.If(_, then, otherwise) if is_main_guard(node):
                yield from steps(then, resolver, within, is_main=True)
                yield from steps(otherwise, resolver, within, is_main=is_main)
            case ast.If(condition, then, otherwise):
                yield (test := ScriptStep(condition, resolver, within, is_main=is_main))
                yield from steps(then, resolver, (*within, (test, True)), is_main=is_main)
                yield from steps(otherwise, resolver, (*within, (test, False)), is_main=is_main)
            case ast.Import(names) | ast.ImportFrom(names=names) if names[0].name != "*":
                for name in names:
                    (alone := copy.copy(node)).names = [name]
                    yield ScriptStep(alone, resolver, within, is_main=is_main)
            case _:
                step = ScriptStep(_without_stars(node), resolver, within, is_main=is_main)
                # A model may be built in the same `with` or `try` that trains it.
                if step.effects.work and isinstance(node, ast.With | ast.Try):
                    if isinstance(node, ast.With):  # what it enters is left for `skipped` to look at
                        entered = ast.copy_location(ast.With(node.items, []), node)
                        head = ScriptStep(entered, resolver, within, is_main=is_main)
                        head.effects.work = step.effects.work
                        yield head
                    inner = [each for name in ("body", "orelse", "finalbody") for each in getattr(node, name, ())]
                    yield from steps(inner, resolver, within, is_main=is_main)
                else:
                    yield step


def _without_stars(statement: ast.stmt) -> ast.stmt:
    """`from module import *` would ask the module for every name that it has."""
    for parent in running([root := ast.Module([statement], [])]):
        for block in (value for _, value in ast.iter_fields(parent) if isinstance(value, list)):
            for index, node in enumerate(block):
                if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                    name = ast.Constant("." * node.level + (node.module or ""))
                    call = ast.Expr(ast.Call(ast.Name(STAR, ast.Load()), [name], []))
                    block[index] = ast.fix_missing_locations(ast.copy_location(call, node))
    return root.body[0]


def _is_pure(node: ast.stmt | ast.expr) -> bool:
    if isinstance(node, ast.ClassDef):
        return all(isinstance(each, Definition) or _is_pure(each) for each in node.body)
    if isinstance(node, Definition | Import | ast.Pass):
        return True
    calls = (each for each in running([node]) if isinstance(each, ast.Call))
    is_simple = isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.expr)
    return is_simple and all(dotted(each.func)[-1] in _PURE for each in calls)
