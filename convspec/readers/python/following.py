"""Follows a statement without running it, through the user's own functions, to all that it may change."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from convspec import limits
from convspec.readers.python import libraries
from convspec.readers.python.effects import DTYPE, Effects, Resolver, dotted, parameters_of
from convspec.readers.python.heap import (
    CLASS,
    NOTHING,
    Bound,
    Closure,
    Heap,
    Key,
    Real,
    Scope,
    Value,
    decorators_of,
    is_array,
    layers_in,
    one,
    union,
)
from convspec.readers.python.script import Script

Keywords: TypeAlias = Mapping[str | None, Value]

_RESULT = "return"  # stands for a variable
_READS = {"get", "items", "keys", "values", "copy", "index", "count", "__getitem__", "__init__"}


class Store(NamedTuple):
    """An attribute or an item is set or deleted."""

    owner: Hashable
    key: Key


class Handover(NamedTuple):
    """Code that cannot be read is called."""

    name: str
    """Its full name. For what is not even known to be a library's, only the last."""
    first: Value
    """Its first argument, which for a method is the object."""
    rest: Value
    is_for_effect: bool
    """Its result is dropped, or it is told to work in place."""


class TooLong(Exception):
    """The statement leads through more code than the limit allows."""


class Follower:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._found: set[Store | Handover] = set()
        self._called: set[Scope] = set()
        self._outer: dict[tuple[Scope | Script, str], Scope | Script] = {}
        """Where a name that is `global` or `nonlocal` lives."""
        self._dropped: set[ast.expr] = set()
        self._left = 0

    def follow(self, node: ast.AST, script: Script) -> set[Store | Handover]:
        self._found, self._left, self._heap.has_grown = set(), limits.SKIPPED_STEPS, True
        while self._heap.has_grown:
            self._called, self._heap.has_grown = set(), False
            self._visit(node, script)
        return self._found

    def _visit(self, node: ast.AST | None, scope: Scope | Script) -> Value:
        value = self._value_of(node, scope)
        self._left -= 1 + len(value)
        if self._left < 0:
            raise TooLong
        return value

    def _value_of(self, node: ast.AST | None, scope: Scope | Script) -> Value:
        def visit(*nodes: ast.AST | None) -> Value:
            return union([self._visit(each, scope) for each in nodes])

        heap = self._heap
        match node:
            case None | ast.Constant():
                pass
            case ast.Name(name, ast.Load()):
                return heap.variable(scope, name) or (one(f"builtins.{name}") if name in vars(builtins) else NOTHING)
            case ast.Attribute(ctx=ast.Del()) | ast.Subscript(ctx=ast.Del()):
                self._assign(node, NOTHING, scope)
            case ast.Attribute(ast.Constant(str()), name):
                return one(f"builtins.str.{name}")
            case ast.Attribute(ast.Call(ast.Name("super")), name) if isinstance(scope, Scope):
                return heap.attribute(heap.items(one(scope), 0), name, overridden=True)
            case ast.Attribute(value, name):
                return self._attribute(visit(value), name, node)
            case ast.Subscript(value, index):
                visit(index)
                found = heap.items(whole := visit(value), _key(index))
                if isinstance(index, ast.Slice):
                    return heap.new(node, [(None, found)])
                return found | self._call(self._own(whole, "__getitem__"), [], {}, node)
            case ast.Starred(value):
                return self._iterate(visit(value), value)
            case ast.Call():
                return self._visit_call(node, scope)
            case ast.Assign(targets, value):
                found = visit(value)
                for target in targets:
                    self._assign(target, found, scope)
            case ast.AugAssign(target, _, value):
                old = visit(ast.Name(target.id, ast.Load()) if isinstance(target, ast.Name) else target)
                added = heap.items(visit(value))
                self._store(frozenset(each for each in old if _changes_in_place(each)), None, added)
                if not any(map(is_array, old)):
                    self._assign(target, added and heap.new(node, [(None, added)]), scope)
            case ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value) if value:
                self._assign(target, found := visit(value), scope)
                return found
            case ast.withitem(value, target):
                found = visit(value)
                found |= union(self._call(self._own(found, x), [], {}, value) for x in ("__enter__", "__exit__"))
                self._assign(target, found, scope)
            case ast.For(target, value) | ast.comprehension(target, value):
                self._assign(target, self._iterate(visit(value), value), scope)
                visit(*(child for child in ast.iter_child_nodes(node) if child not in (target, value)))
            case ast.Match(value, cases):
                found = heap.reach(visit(value))
                for name in Effects([each.pattern for each in cases], Resolver()).binds:
                    heap.add(scope, name, found)
                visit(*cases)
            case ast.Return(value):
                heap.add(scope, _RESULT, visit(value))
            case ast.Yield(value) | ast.YieldFrom(value):
                found = visit(value)
                heap.add(scope, _RESULT, heap.new(node, [(None, found | heap.items(found))]))
            case ast.Global(names) | ast.Nonlocal(names) if isinstance(scope, Scope):
                outer = _script_of(scope) if isinstance(node, ast.Global) else scope.outer
                self._outer |= {(scope, name): outer for name in names}
            case ast.Import() | ast.ImportFrom():
                for name, full in _script_of(scope).dataflow.imports(node).items():
                    heap.add(scope, name, heap.imported(full) if isinstance(scope, Scope) else NOTHING)
            case ast.Lambda():
                return one(Closure(node, scope))
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                visit(*node.decorator_list)
                heap.add(scope, name, one(Closure(node, scope)))
            case ast.ClassDef(name, bases):
                visit(*node.decorator_list)
                for statement in node.body:
                    self._visit(statement, body := Scope(node, scope))
                for key, found in (*heap.stored[body].items(), (CLASS, visit(*bases))):
                    heap.add(node, key, found)
                heap.add(scope, name, one(node))
            case ast.Expr(value):
                self._dropped.add(value)
                visit(value)
            case ast.IfExp(test, body, otherwise):
                visit(test)
                return visit(body, otherwise)
            case ast.BoolOp(_, values):
                return visit(*values)
            case ast.BinOp(left, _, right):
                found = heap.items(visit(left, right))
                return found and heap.new(node, [(None, found)])
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                is_fixed = isinstance(node, ast.Tuple) and not any(isinstance(each, ast.Starred) for each in items)
                return heap.new(node, [(index if is_fixed else None, visit(x)) for index, x in enumerate(items)])
            case ast.Dict(keys, values):
                pairs = zip(keys, map(visit, values), strict=True)
                return heap.new(node, [(_key(key), value if key else heap.items(value)) for key, value in pairs])
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                visit(*node.generators)
                return heap.new(node, [(None, visit(node.value if isinstance(node, ast.DictComp) else node.elt))])
            case _:
                visit(*ast.iter_child_nodes(node))
        return NOTHING

    def _attribute(self, owner: Value, name: str, site: ast.expr) -> Value:
        found = self._heap.attribute(owner, name)
        is_property = {"property", "cached_property"}.intersection
        getters = frozenset(x for x in found if isinstance(x, Bound) and is_property(decorators_of(x.function)))
        return found - getters | self._call(getters, [], {}, site)

    def _iterate(self, whole: Value, site: ast.expr) -> Value:
        """Its items. An iterator is used up."""
        self._found |= {Store(x, None) for x in whole if isinstance(x, Real) and isinstance(x.value, Iterator)}
        return self._heap.items(whole | self._call(self._own(whole, "__iter__"), [], {}, site))

    def _own(self, value: Value, name: str) -> Value:
        """The user's own methods of that name."""
        return frozenset(filter(_is_own, self._heap.attribute(value, name)))

    def _assign(self, target: ast.expr | None, value: Value, scope: Scope | Script) -> None:
        match target:
            case ast.Name(name) if outer := self._outer.get((scope, name)):
                self._store(one(outer), name, value)
            case ast.Name(name):
                self._heap.add(scope, name, value)
            case ast.Tuple(items) | ast.List(items):
                is_fixed = not any(isinstance(each, ast.Starred) for each in items)
                for index, item in enumerate(items):
                    self._assign(item, self._heap.items(value, index if is_fixed else None), scope)
            case ast.Starred(inner):
                self._assign(inner, self._heap.new(target, [(None, value)]), scope)
            case ast.Attribute(owner, name):
                self._store(self._visit(owner, scope), name, value)
            case ast.Subscript(owner, index):
                self._store(self._visit(owner, scope), _key(index), value)

    def _store(self, owners: Value, key: Key, value: Value) -> None:
        for owner in owners:
            self._found.add(Store(owner, key))
            if not isinstance(owner, str):
                self._heap.add(owner, key, value)

    # Calls

    def _visit_call(self, call: ast.Call, scope: Scope | Script) -> Value:
        heap, function = self._heap, self._visit(call.func, scope)
        args = [self._visit(each, scope) for each in call.args]
        keywords: dict[str | None, Value] = {}
        for each in call.keywords:
            value = self._visit(each.value, scope)
            keywords[each.arg] = value if each.arg else heap.items(value) | keywords.get(None, NOTHING)
        if starred := [index for index, each in enumerate(call.args) if isinstance(each, ast.Starred)]:
            args, keywords[None] = args[: starred[0]], union([*args[starred[0] :], keywords.get(None, NOTHING)])
        if not call.args and function & {"builtins.globals", "builtins.locals", "builtins.vars"}:
            return one(_script_of(scope) if "builtins.globals" in function else scope)
        return self._call(function or one(dotted(call.func)[-1]), args, keywords, call)

    def _call(self, function: Value, args: Sequence[Value], keywords: Keywords, site: ast.expr) -> Value:
        """The keyword None has what `*` and `**` pass, which any parameter may get."""
        return union([self._call_one(each, args, keywords, site) for each in function])

    def _call_one(self, function: Hashable, args: Sequence[Value], keywords: Keywords, site: ast.expr) -> Value:
        heap = self._heap
        if isinstance(function, Bound):
            keywords = {**dict(function.keywords), **keywords}
            return self._call_one(function.function, [*function.args, *args], keywords, site)
        if isinstance(function, Closure):
            return self._call_own(function, args, keywords)
        if isinstance(function, str):
            return self._call_library(function, args, keywords, site)
        if isinstance(function, ast.ClassDef) or (isinstance(function, Real) and isinstance(function.value, type)):
            made = heap.new(site, [], function)
            if not self._own(made, "__init__"):  # as for a dataclass
                heap.new(site, [*keywords.items(), (None, union(args))], function)
            self._call(heap.attribute(made, "__init__") | self._own(made, "__post_init__"), args, keywords, site)
            return made
        # What a layer's own `forward` does is read with the model.
        own = NOTHING if layers_in(one(function)) else self._own(one(function), "__call__")
        if not (own := own or self._own(one(function) - layers_in(one(function)), "forward")):
            return self._call_library("__call__", args, keywords, site)
        return self._call(own, args, keywords, site)

    def _call_own(self, function: Closure, args: Sequence[Value], keywords: Keywords) -> Value:
        heap, node, signature = self._heap, function.node, function.node.args
        scope = Scope((node, *args, *keywords.items()), function.outer)
        if scope not in self._called:
            self._called.add(scope)
            names, count = parameters_of(node), len(signature.posonlyargs + signature.args)
            given = dict[str | None, Value]([*zip(names[:count], args, strict=False), *keywords.items()])
            defaults = [None] * (count - len(signature.defaults)) + [*signature.defaults, *signature.kw_defaults]
            for name, default in zip(names, defaults, strict=True):
                real = heap.stored[function.outer].get(f"{name}=") or self._visit(default, function.outer)
                heap.add(scope, name, given.get(name, real | given.get(None, NOTHING)))
            heap.add(scope, 0, union(args[:1]))  # for `super()`
            rest = union([*args[count:], *(value for key, value in keywords.items() if key not in names)])
            for each in filter(None, (signature.vararg, signature.kwarg)):
                heap.add(scope, each.arg, rest and heap.new(each, [(None, rest)]))
            for statement in node.body if isinstance(node.body, list) else [ast.Return(node.body)]:
                self._visit(statement, scope)
        return heap.stored[scope].get(_RESULT, NOTHING)

    def _call_library(self, name: str, args: Sequence[Value], keywords: Keywords, site: ast.expr) -> Value:
        heap, last, handed = self._heap, name.rpartition(".")[2], union([*args, *keywords.values()])
        first, rest = union(args[:1]), union([*args[1:], *keywords.values()])
        if name == "functools.partial":
            return frozenset(Bound(each, (*args[1:],), (*keywords.items(),)) for each in first)
        # It may call any function that it is given, with anything else.
        callbacks = frozenset(filter(_is_own, handed))
        callbacks |= rest if last == "apply" else first if name in ("builtins.map", "builtins.filter") else NOTHING
        given = layers_in(heap.reach(first)) if last == "apply" else handed | heap.items(handed)
        results = self._call(callbacks, [], {None: given - callbacks}, site)
        if name in ("builtins.getattr", "builtins.setattr", "builtins.delattr"):
            key = _key(site.args[1]) if isinstance(site, ast.Call) and site.args[1:] else None
            if last == "getattr":
                return rest | (self._attribute(first, key, site) if isinstance(key, str) else heap.items(first))
            self._store(first, key, union(args[2:]))
            return NOTHING
        if name in ("builtins.vars", "builtins.type"):
            return heap.attribute(first, "__dict__" if last == "vars" else CLASS)
        if libraries.COLLECTS.fullmatch(name):
            items = self._iterate(union(args), site) | results | keywords.get(None, NOTHING)
            if last in ("zip", "enumerate"):
                parts = enumerate(map(heap.items, args), last == "enumerate")
                items = heap.new((site, 0), [*parts, (None, heap.items(keywords.get(None, NOTHING)))])
            whole = heap.new(site, [*(each for each in keywords.items() if each[0]), (None, items)])
            return whole | items | handed if last in ("max", "min", "next") else whole
        if libraries.CONTAINER_METHOD.fullmatch(name) and name.count(".") > 1:
            if last not in _READS:
                self._store(first, None, rest | heap.items(rest))
            return self._parts(last, heap.items(first) | rest, site)
        if libraries.GIVES_PARTS.fullmatch(name):
            inside = heap.reach(first)
            is_of_tensors = "param" in last or "buffer" in last
            return self._parts(last, frozenset(filter(is_array, inside)) if is_of_tensors else layers_in(inside), site)
        if libraries.GIVES_ITSELF.fullmatch(name) and not any(map(_is_dtype, rest)):
            return first
        if libraries.WRAPS.fullmatch(name):  # what is done to the wrapper may be done to them
            inner = layers_in(handed | heap.items(handed - layers_in(handed)))
            return inner | heap.new(site, [("module", inner)], name) if inner else one(f"{name}()")
        self._store(keywords.get("out", NOTHING), None, NOTHING)
        self._found.add(Handover(name, first, rest, site in self._dropped or "inplace" in keywords))
        result = NOTHING if "()" in name else one(f"{name}()")
        if libraries.LEAVES_ALL.fullmatch(name) or not (layers := layers_in(handed)):
            return result
        return heap.new(site, [("model", layers), ("module", layers)], f"{name}()")

    def _parts(self, method: str, parts: Value, site: ast.expr) -> Value:
        """What a method gives that takes them out of a container."""
        if method == "items" or method.startswith("named_"):
            parts = self._heap.new((site, 0), [(1, parts)])
        is_one = method.startswith(("get", "pop", "setdefault", "__getitem__"))
        return parts if is_one else self._heap.new(site, [(None, NOTHING if method == "keys" else parts)])


def _is_own(token: Hashable) -> bool:
    return _is_own(token.function) if isinstance(token, Bound) else isinstance(token, Closure)


def _changes_in_place(token: Hashable) -> bool:
    """Whether `+=` does that to it."""
    return not isinstance(token, str) and not (isinstance(token, Real) and isinstance(token.value, tuple))


def _is_dtype(token: Hashable) -> bool:
    name = type(token.value).__name__ if isinstance(token, Real) else token
    return isinstance(name, str) and bool(DTYPE.fullmatch(name.rpartition(".")[2]))


def _key(node: ast.expr | None) -> Key:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str | int) else None


def _script_of(scope: Scope | Script) -> Script:
    return _script_of(scope.outer) if isinstance(scope, Scope) else scope
