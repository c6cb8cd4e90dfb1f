"""What a statement would do if it ran, as far as its text tells: the names it binds, the objects it changes, and
whether it trains or loads data. That decides what is run; `skipped` looks at the rest."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from convspec.readers.python.source import Definition

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef

# Each of these is matched against the last name of what is called.
_TRAINS = re.compile("backward|fit|fit_generator|train_on_batch|apply_gradients|zero_grad")
_LOADS = re.compile(r"(?i)\w*(datasets?|data_?loaders?|image_?folder|_from_directory)|(get|load)_(data|loaders?)")
_CHANGES = re.compile(
    "append|extend|insert|add|update|setdefault|pop|remove|clear|sort|reverse|half|float|double|bfloat16|build"
    r"|(add|set|merge|replace|register|read)_\w+|register|read|__setattr__|__setitem__"
)
_GIVES_A_PART = re.compile(
    r"(named_)?(modules|children)|get(_submodule|_layer)?|items|values|setdefault|to|cuda|cpu|eval|train|half|float"
    r"|add_\w+|getattr|vars|enumerate|zip|reversed|list|iter|next|sorted"
)
# Where their result is kept, these make a new object.
_MAY_COPY = re.compile(r"add|sort|half|float|double|bfloat16|to|build|read\w*")
DTYPE = re.compile(r"b?float\d*|half|double|\w*dtype")
NOT_OF_SHAPES = {"requires_grad", "trainable", "grad", "data"}

GLOBALS = "globals()"
"""Stands for a variable, in a change to the table of globals itself."""


class Mutation(NamedTuple):
    """A change to an object in place."""

    name: str
    """Of the variable that holds the object."""
    key: str | None = None
    """Its attribute or item that is changed, if it is only that one."""


class Resolver:
    """Tells what a call's function is. This one knows nothing; a file's `DataFlow` knows its definitions."""

    def summary_of(self, function: ast.expr) -> Summary | None:
        """None unless it is the user's own."""
        return None

    def library_name(self, node: ast.AST) -> str:
        """Its full name if it is a library's, such as `torch.nn.Conv2d`. Otherwise empty."""
        return ""


class Effects:
    """What one statement, or a function's body, would do."""

    def __init__(self, nodes: Sequence[ast.AST], resolver: Resolver) -> None:
        self.binds: set[str] = set()
        self.changes: set[Mutation] = set()
        self.parts: dict[str, set[str]] = {}
        """For a name that is bound to another variable's object, or to a part of it: that variable."""
        self.work: str | None = None
        """`trains` or `loads data`."""
        self.other_globals: set[str] = set()
        """The globals that it changes in others of the user's files."""
        self._resolver = resolver
        every = list(running(nodes))
        bare = {node.value for node in every if isinstance(node, ast.Expr)}
        for node in every:
            self._add(node, is_bare=node in bare)
        for node in every if not self.work else ():  # in training, new data has the old shape
            for target in node.targets if isinstance(node, ast.Assign) else ():
                if isinstance(target, ast.Attribute) and target.attr == "data":
                    self._change(target)
        self.changes = _with_wholes(self.changes, self.parts)

    def _add(self, node: ast.AST, *, is_bare: bool) -> None:
        match node:
            case ast.Name(name, ast.Store()) | ast.ClassDef(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                self.binds.add(name)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
                self.binds.add(name)
            case ast.alias(name, asname) if name != "*":
                self.binds.add(asname or name.partition(".")[0])
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                if NOT_OF_SHAPES.isdisjoint(dotted(node)[1:][-1:]) or len(dotted(node)) == 2:
                    self._change(node)
            case ast.AugAssign(ast.Name() as target, ast.Add() | ast.BitOr(), value) if type(value) is not ast.Constant:
                self._change(target)  # as it does to a list or a dict
            case ast.Assign(targets, value):
                self._note_parts(targets, value)
            case ast.AnnAssign(target, _, value) | ast.For(target, value) | ast.comprehension(target, value) if value:
                self._note_parts([target], value)
            case ast.Call(ast.Attribute(layer, "apply"), [function]) if self._resolver.summary_of(function):
                self._call(ast.Call(function, [layer], []), is_bare=True)
            case ast.Call():
                self._call(node, is_bare=is_bare)

    def _note_parts(self, targets: Iterable[ast.expr], value: ast.expr) -> None:
        for target in targets:
            for name in ast.walk(target):
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                    self.parts.setdefault(name.id, set()).update(holders(value))

    def _change(self, node: ast.expr, key: str | None = None) -> None:
        key = key if isinstance(node, ast.Name) else next(iter(dotted(node)[1:]), None) or None
        self.changes.update(Mutation(name, key) for name in holders(node))

    def _call(self, call: ast.Call, *, is_bare: bool) -> None:
        *owner, name = path = dotted(call.func)
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        arguments, keywords = call.args, {each.arg: each.value for each in call.keywords}
        if _TRAINS.fullmatch(name):
            self.work = "trains"
        elif _LOADS.fullmatch(name) or "datasets" in owner or "download" in keywords:
            self.work = self.work or "loads data"
        if own := self._resolver.summary_of(call.func):
            self._take_on(own, [*receiver, *arguments] if own.is_method else arguments, keywords)
            if not own.is_method:
                return
        is_bare |= "inplace" in keywords
        is_cast = name == "to" and any(map(DTYPE.fullmatch, words(call)))
        is_change = (is_cast or _CHANGES.fullmatch(name)) and (is_bare or not _MAY_COPY.fullmatch(name))
        if arguments and (name in ("setattr", "delattr") or (path == ["next"] and isinstance(arguments[0], ast.Name))):
            self._change(arguments[0])
        elif receiver and is_change:
            self._change(receiver[0])

    def _take_on(self, own: Summary, arguments: Sequence[ast.expr], keywords: dict[str | None, ast.expr]) -> None:
        """Add what a call of the user's own function does."""
        given = dict(zip(own.parameters, arguments, strict=False)) | keywords
        self.work = self.work or own.work
        outer = {change for change in own.changes if change.name not in own.parameters}
        for change in own.changes - outer:
            if change.name in given:
                self._change(given[change.name], change.key)
        if own.is_elsewhere:
            self.other_globals |= own.binds | {change.name for change in outer}
        else:
            self.binds |= own.binds
            self.changes |= outer
        self.other_globals |= own.other_globals


class Summary(NamedTuple):
    """What calling a function does outside itself."""

    parameters: Sequence[str]
    binds: frozenset[str] = frozenset()
    changes: frozenset[Mutation] = frozenset()
    """To its parameters and to globals."""
    work: str | None = None
    other_globals: frozenset[str] = frozenset()
    is_method: bool = False
    is_elsewhere: bool = False
    """Its globals are those of another file."""


def summary(function: Function, resolver: Resolver) -> Summary:
    parameters = parameters_of(function)
    found = Effects([each for statement in function.body for each in _inlined(statement)], resolver)
    outer = {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}
    changes = (each for each in found.changes if each.name not in found.binds - outer - {*parameters})
    return Summary(
        parameters, frozenset(found.binds & outer), frozenset(changes), found.work, frozenset(found.other_globals)
    )


def parameters_of(function: Function | ast.Lambda) -> list[str]:
    return [each.arg for each in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def _inlined(statement: ast.stmt) -> Sequence[ast.AST]:
    """A function that another defines is taken to be called."""
    return statement.body if isinstance(statement, Function) else [statement]


def _with_wholes(changes: Iterable[Mutation], parts: dict[str, set[str]]) -> set[Mutation]:
    """A change to a part of an object is a change to the object."""
    found, pending = set(), list(changes)
    while pending:
        if (change := pending.pop()) not in found:
            found.add(change)
            wholes = (name for name in parts.get(change.name, ()) if name != change.name)
            pending += (Mutation(name) for name in wholes)
    return found


def running(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that may run as these do, in the order written. What is inside a definition is left out."""
    pending = list(reversed(nodes))
    while pending:
        yield (node := pending.pop())
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, Definition | ast.Lambda):
            children = list(getattr(node, "decorator_list", ()))
        elif isinstance(node, ast.comprehension):
            children.remove(node.target)
        pending += reversed(children)


def dotted(node: ast.AST) -> list[str]:
    """The names in a chain: `a.b["c"][0].d()` is `a`, `b`, `c`, an empty name and `d`."""
    names = []
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        if isinstance(node, ast.Attribute):
            names.append(node.attr)
        elif isinstance(node, ast.Subscript):
            key = getattr(node.slice, "value", None)
            names.append(key if isinstance(key, str) else "")
        node = node.func if isinstance(node, ast.Call) else node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(names)]


def holders(node: ast.expr) -> set[str]:
    """The variables whose object, or a part of it, the expression may give."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Attribute(value) | ast.Subscript(value) | ast.Starred(value):
            return holders(value)
        case ast.Call(ast.Name("globals" | "locals" | "vars"), []):
            return {GLOBALS}
        case ast.Call(function, arguments) if _GIVES_A_PART.fullmatch(dotted(function)[-1]):
            return holders(function) if isinstance(function, ast.Attribute) else holders(ast.Tuple(arguments))
        case ast.Tuple(items) | ast.List(items) | ast.BoolOp(_, items):
            return {name for item in items for name in holders(item)}
        case ast.IfExp(_, one, other):
            return holders(one) | holders(other)
    return set()


def whole_uses(node: ast.AST) -> list[ast.Name]:
    """Where it hands on a variable's whole object, rather than calling it or naming a part."""
    every = list(running([node]))
    owners = {each.value for each in every if isinstance(each, ast.Attribute | ast.Subscript)}
    owners |= {each.func for each in every if isinstance(each, ast.Call)}
    return [each for each in every if isinstance(each, ast.Name) and each not in owners and type(each.ctx) is ast.Load]


def words(node: ast.AST) -> set[str]:
    """Every name, attribute, parameter and text in it."""
    found = (getattr(each, field, None) for each in ast.walk(node) for field in ("id", "name", "attr", "arg", "value"))
    return {word for word in found if isinstance(word, str)}
