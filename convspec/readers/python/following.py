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
    is_class,
    layers_in,
    one,
    union,
)
from convspec.readers.python.script import Script

Keywords: TypeAlias = Mapping[str | None, Value]

_RESULT, _RAISED = "return", "raise"  # they stand for variables
_STORES = {"setattr", "delattr", "__setattr__", "__delattr__"}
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
        self._spend(1 + len(value))
        return value

    def _spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooLong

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
            case ast.Await(value):
                return visit(value)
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
                methods = self._own(found, "__enter__", "__exit__", "__aenter__", "__aexit__")
                entered = self._call(methods, [], {}, value) if methods else heap.items(found)  # a generator's
                self._assign(target, found | entered, scope)
            case ast.For(target, value) | ast.AsyncFor(target, value) | ast.comprehension(target, value):
                self._assign(target, self._iterate(visit(value), value), scope)
                visit(*(child for child in ast.iter_child_nodes(node) if child not in (target, value)))
            case ast.Match(value, cases):
                found = heap.reach(visit(value))
                for name in Effects([each.pattern for each in cases], Resolver()).binds:
                    heap.add(scope, name, found)
                visit(*cases)
            case ast.Raise(value):
                heap.add(_RAISED, None, visit(value))
            case ast.ExceptHandler(_, str(name), block):
                heap.add(scope, name, heap.items(one(_RAISED)))
                visit(*block)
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
                found = one(Closure(node, scope))
                for decorator in reversed(node.decorator_list):  # a library's is taken to keep the function
                    found |= self._call(frozenset(filter(_is_own, visit(decorator))), [found], {}, decorator)
                heap.add(scope, name, found)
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
                parts = [(_key(key), value if key else heap.items(value)) for key, value in pairs]
                return heap.new(node, [*parts, (None, visit(*keys))])
            case ast.ListComp(item, loops) | ast.SetComp(item, loops) | ast.GeneratorExp(item, loops):
                visit(*loops)
                return heap.new(node, [(None, visit(item))])
            case ast.DictComp(item, value, loops):
                visit(*loops)
                return heap.new(node, [(None, visit(item, value))])
            case _:
                visit(*ast.iter_child_nodes(node))
        return NOTHING

    def _attribute(self, owner: Value, name: str, site: ast.expr) -> Value:
        found = self._heap.attribute(owner, name)
        getters = _decorated(found, "property", "cached_property")
        return found - getters - _decorated(found, "setter") | self._call(getters, [], {}, site)

    def _iterate(self, whole: Value, site: ast.expr) -> Value:
        """Its items. An iterator is used up."""
        self._found |= {Store(x, None) for x in whole if isinstance(x, Real) and isinstance(x.value, Iterator)}
        whole |= self._call(self._own(whole, "__iter__", "__aiter__"), [], {}, site)
        return self._heap.items(whole) | self._call(self._own(whole, "__next__", "__anext__"), [], {}, site)

    def _own(self, value: Value, *names: str) -> Value:
        """The user's own methods of those names."""
        return frozenset(each for name in names for each in self._heap.attribute(value, name) if _is_own(each))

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
                owners = self._visit(owner, scope)
                self._call(_decorated(self._heap.methods(owners, name), "setter"), [value], {}, target)
                self._store(owners, name, value)
            case ast.Subscript(owner, index):
                self._visit(index, scope)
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
        self._spend(len(function) * sum(map(len, (*args, *keywords.values()))))
        return union([self._call_one(each, args, keywords, site) for each in function])

    def _call_one(self, function: Hashable, args: Sequence[Value], keywords: Keywords, site: ast.expr) -> Value:
        heap = self._heap
        if isinstance(function, Bound):
            keywords = {**dict(function.keywords), **keywords}
            return self._call_one(function.function, [*function.args, *args], keywords, site)
        if isinstance(function, Closure):
            return self._call_own(function, args, keywords, site)
        if isinstance(function, str):
            return self._call_library(function, args, keywords, site)
        if is_class(function):
            made = heap.new(site, [], function)
            if not self._own(made, "__init__"):  # as for a dataclass
                heap.new(site, [*keywords.items(), (None, union(args))], function)
            self._call(heap.attribute(made, "__init__") | self._own(made, "__post_init__"), args, keywords, site)
            return made
        # What a layer's own `forward` does is read with the model.
        other = one(function) - layers_in(one(function))
        methods = self._own(other, "__call__") or self._own(other, "forward") or one("__call__")
        return self._call(methods, args, keywords, site)

    def _call_own(self, function: Closure, args: Sequence[Value], keywords: Keywords, site: ast.expr) -> Value:
        """All calls from one place share their variables, so that recursion comes to an end."""
        heap, node, signature = self._heap, function.node, function.node.args
        scope = Scope((node, site), function.outer)
        names, count = parameters_of(node), len(signature.posonlyargs + signature.args)
        given = dict[str | None, Value]([*zip(names[:count], args, strict=False), *keywords.items()])
        defaults = [None] * (count - len(signature.defaults)) + [*signature.defaults, *signature.kw_defaults]
        for name, written in zip(names, defaults, strict=True):
            default = heap.stored[function.outer].get(f"{name}=") or self._visit(written, function.outer)
            heap.add(scope, name, given.get(name, default | given.get(None, NOTHING)))
        heap.add(scope, 0, union(args[:1]))  # for `super()`
        rest = union([*args[count:], *(value for key, value in keywords.items() if key not in names)])
        for each in filter(None, (signature.vararg, signature.kwarg)):
            heap.add(scope, each.arg, rest and heap.new((scope, each), [(None, rest)]))
        if scope not in self._called:
            self._called.add(scope)
            for statement in node.body if isinstance(node.body, list) else [ast.Return(node.body)]:
                self._visit(statement, scope)
        return heap.stored[scope].get(_RESULT, NOTHING)

    def _call_library(self, name: str, args: Sequence[Value], keywords: Keywords, site: ast.expr) -> Value:
        heap, last = self._heap, name.rpartition(".")[2]
        first, rest = union(args[:1]), union([*args[1:], *keywords.values()])
        handed = first | rest
        if name == "functools.partial":
            return frozenset(Bound(each, (*args[1:],), (*keywords.items(),)) for each in first)
        if name == "builtins.getattr":
            key, default = _named(site), union([*args[2:], keywords.get(None, NOTHING)])
            return default | (self._attribute(first, key, site) if isinstance(key, str) else heap.any_attribute(first))
        if last in _STORES:
            self._store(first, _named(site) if last in ("setattr", "delattr") else None, union(args[2:]))
            return NOTHING
        if name in ("builtins.vars", "builtins.type"):
            return heap.attribute(first, "__dict__" if last == "vars" else CLASS)
        results = self._call_back(name, first, rest, site)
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

    def _call_back(self, name: str, first: Value, rest: Value, site: ast.expr) -> Value:
        """A library may call any function of the user's that it is given, with anything else that it is given."""
        handed = first | rest
        callbacks, given = frozenset(filter(_is_own, handed)), handed | self._heap.items(handed)
        if name.rpartition(".")[2] == "apply":
            callbacks, given = callbacks | rest, layers_in(self._heap.reach(first))
        elif name in ("builtins.map", "builtins.filter"):
            callbacks |= first
        return self._call(callbacks, [], {None: given - callbacks}, site)

    def _parts(self, method: str, parts: Value, site: ast.expr) -> Value:
        """What a method gives that takes them out of a container."""
        if method == "items" or method.startswith("named_"):
            parts = self._heap.new((site, 0), [(1, parts)])
        is_one = method.startswith(("get", "pop", "setdefault", "__getitem__"))
        return parts if is_one else self._heap.new(site, [(None, NOTHING if method == "keys" else parts)])


def _decorated(value: Value, *names: str) -> Value:
    """The methods in it that have one of these decorators."""
    return frozenset(each for each in value if isinstance(each, Bound) and decorators_of(each.function) & {*names})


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


def _named(call: ast.expr) -> Key:
    """The attribute that a call such as `getattr` names."""
    return _key(call.args[1]) if isinstance(call, ast.Call) and call.args[1:] else None


def _script_of(scope: Scope | Script) -> Script:
    return _script_of(scope.outer) if isinstance(scope, Scope) else scope
