"""Looks through the statements that did not run for any that may change a layer which has been built.

`effects` has to judge a statement from its text alone, before any model exists. Afterwards it is known which globals
hold layers, and which attributes lead to others. So this follows them through variables, containers, attributes and the
user's own functions, to each place where one is stored into or handed to code that cannot be read.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from types import ModuleType
from typing import Any

from convspec.readers.python.dataflow import DataFlow, OwnFunction
from convspec.readers.python.effects import CHANGES, GIVES_A_PART, LEAVES, NOT_OF_SHAPES, dotted, parameters_of
from convspec.readers.python.execution import Execution, Halted
from convspec.readers.python.script import Script, is_layer

# By their full names: libraries that know nothing of layers, and the frameworks' own that only keep or call them.
_HARMLESS = re.compile(
    r"(copy|re|os|math|time|json|pickle|logging|numpy|pandas|matplotlib|tqdm|wandb|mlflow)\..*"
    r"|torch\.(jit|autograd|func|utils\.checkpoint)\..*|torch\.vmap"
    r"|functools\.partial|(torch|keras|tf_keras|tensorflow)\.(?!.*(prun|quant))(.*\.)?[A-Z]\w*"
)
# By the last name of what is called: the frameworks' own methods that only look, and what most likely does.
_LOOKS = re.compile(
    r"(named_)?(parameters|buffers)|state_dict|keys|forward\w*|call|__call__|extra_repr|no_sync"
    r"|count_params|get_(weights|config)|to_json"
)
_LIKELY_LOOKS = re.compile(
    r"[A-Z]\w*|\w*(optimizer|param_groups|params|parameters|config|weights|checkpoint)\w*"
    r"|\w*(infer|count|unwrap|from_keras|clone)\w*|accumulate|data_parallel|update_bn|function"
)
_RESULT = "return"  # stands for a variable
_CONTAINER = ast.List | ast.Tuple | ast.Set | ast.Dict | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class _Reach(IntEnum):
    """How near a value may be to a layer."""

    OTHER = 0
    HOLDER = 1
    """A container or an object with a layer in it."""
    LAYER = 2


_Names = ChainMap[str, _Reach]
"""A function's variables, and then those around it."""


def review(scripts: Collection[Script], execution: Execution) -> None:
    """Once the model has run: doubt each statement that may change it, and name those that are trusted not to."""
    steps = sorted(((step, script) for script in scripts for step in script.steps), key=lambda pair: pair[0].index)
    values = [value for step, _ in steps for value in (step.bound or {}).values()]
    fields = [_fields_of(value) for value in values]
    if not (layers := [*_layers_in(values + fields)]):
        return
    search = _LayerSearch(layers, {name for each in fields for name in each})
    needs_main = any(step.is_main and step.bound for step, _ in steps)
    for step, script in steps:
        if step.is_main and not needs_main:
            continue
        changes, trusts = search.through(step.node, script.dataflow)
        span, names = script.span(step), search.globals[script.dataflow]
        if step.bound is not None:
            names.update({name: _reach_of(_fields_of(value) or value) for name, value in step.bound.items()})
        elif (changes or trusts) and not execution.doubts_line(span) and script.may_be_reached(step):
            if changes:
                execution.doubt(Halted(span, "may change a layer"))
            else:
                execution.assume(f"that {span.file}:{span.line} leaves the model as it is")


def _layers_in(values: Iterable[Any], *, deep: bool = True) -> Iterator[Any]:
    """Those in containers, and if `deep` those inside other layers."""
    pending, seen = list(values), set()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        if is_layer(value):
            yield value
            pending += getattr(value, "__dict__", {}).values() if deep else ()
        elif isinstance(value, dict | list | tuple):
            pending += dict.values(value) if isinstance(value, dict) else value
        seen.add(id(value))


def _fields_of(value: Any) -> dict[str, Any]:
    """The attributes in which an object, such as a trainer, keeps layers."""
    own = {} if is_layer(value) or isinstance(value, ModuleType) else getattr(value, "__dict__", {})
    return {name: member for name, member in own.items() if _reach_of(member)}


def _reach_of(value: Any) -> _Reach:
    return _Reach.LAYER if is_layer(value) else _Reach.HOLDER if [*_layers_in([value], deep=False)] else _Reach.OTHER


class _LayerSearch:
    def __init__(self, layers: Sequence[Any], fields: set[str]) -> None:
        self.globals: dict[DataFlow, _Names] = defaultdict(ChainMap)
        self._parts = {"layers", "module"}
        """The attributes that lead from a layer to others. Keras's `layers` is a property; wrappers have `module`."""
        self._attributes: set[str] = set()
        for layer in layers:
            own = getattr(layer, "__dict__", {})
            tables = (own, *(own.get(name, {}) for name in ("_modules", "_parameters", "_buffers")))
            members = {name: member for table in tables for name, member in table.items()}
            self._attributes.update(members)
            self._parts.update(name for name, member in members.items() if _reach_of(member))
        classes = {cls for each in {*map(type, layers)} for cls in each.__mro__}
        self._attributes.update(name for cls in classes for name in vars(cls))
        self._methods = {name for cls in classes for name, member in vars(cls).items() if callable(member)}
        self._fields = {"model", "module", *fields}
        """The attributes in which other objects keep layers."""
        self._results: dict[object, _Reach] = {}
        self._changes = self._trusts = False

    def through(self, node: ast.AST, dataflow: DataFlow) -> tuple[bool, bool]:
        """Whether a step may change a layer, and whether it hands one to code that most likely does not."""
        self._changes, self._trusts, self._results = False, False, {}
        try:
            self._visit(node, dataflow, self.globals[dataflow])
        except RecursionError:
            return True, False
        return self._changes, self._trusts

    def _visit(self, node: ast.AST | None, dataflow: DataFlow, names: _Names) -> _Reach:
        def visit(*nodes: ast.AST | None) -> _Reach:
            return max([self._visit(each, dataflow, names) for each in nodes], default=_Reach.OTHER)

        match node:
            case None | ast.Constant():
                pass
            case ast.Name(name) if name in names:
                return names[name]
            case ast.Attribute(ctx=ast.Del()) | ast.Subscript(ctx=ast.Del()):
                self._assign(node, _Reach.OTHER, dataflow, names)
            case ast.Name() | ast.Attribute() if any(name in self.globals[x] for x, name in dataflow.origins(node)):
                return max(self.globals[other].get(name, _Reach.OTHER) for other, name in dataflow.origins(node))
            case ast.Attribute(value, name):
                if (owner := visit(value)) is _Reach.LAYER and name in self._methods:
                    self._use(name)
                is_part = name in self._parts or (owner is _Reach.HOLDER and name in self._fields)
                return _Reach.LAYER if owner and is_part else _Reach.OTHER
            case ast.Subscript(value) | ast.Starred(value):
                return _item_of(visit(value))
            case ast.Call():
                return max([self._call(call, dataflow, names) for call in dataflow.direct_calls(node)])
            case ast.Assign(targets, value):
                reach = visit(value)
                for target in targets:
                    self._assign(target, reach, dataflow, names)
            case ast.AnnAssign(target, _, value) | ast.AugAssign(target, _, value) | ast.NamedExpr(target, value):
                self._assign(target, reach := visit(value), dataflow, names)
                return reach
            case ast.For(target, value) | ast.comprehension(target, value):
                has_keys = re.fullmatch(r"named_\w+|items|enumerate", dotted(value)[-1])
                item = target.elts[-1] if has_keys and isinstance(target, ast.Tuple) and target.elts else target
                self._assign(item, _item_of(visit(value)), dataflow, names)
                visit(*(child for child in ast.iter_child_nodes(node) if child not in (target, value)))
            case ast.Return(value):
                names[_RESULT] = max(visit(value), names.get(_RESULT, _Reach.OTHER))
            case ast.FunctionDef(body=body) | ast.Lambda(body=body) if _RESULT in names:
                # One that a function defines is taken to be called.
                inner = names.new_child(dict.fromkeys((*parameters_of(node), _RESULT), _Reach.OTHER))
                for each in body if isinstance(body, list) else [body]:
                    self._visit(each, dataflow, inner)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Lambda():
                visit(*getattr(node, "decorator_list", ()))
            case ast.IfExp(test, one, other):
                visit(test)
                return visit(one, other)
            case ast.BoolOp(_, values):
                return visit(*values)
            case _:
                generators = getattr(node, "generators", ())
                most = visit(*generators, *(child for child in ast.iter_child_nodes(node) if child not in generators))
                return min(most, _Reach.HOLDER) if isinstance(node, _CONTAINER) else _Reach.OTHER
        return _Reach.OTHER

    def _assign(self, target: ast.expr, reach: _Reach, dataflow: DataFlow, names: _Names) -> None:
        scope = names.maps[0]
        match target:
            case ast.Name(name):
                scope[name] = max(reach, scope.get(name, reach))
            case ast.Tuple(items) | ast.List(items):
                # In `model, history = train(model)` only the first is a layer.
                known = [item for item in items if isinstance(item, ast.Name) and scope.get(item.id)]
                for item in items:
                    self._assign(item, _item_of(reach) if item in (known or items) else _Reach.OTHER, dataflow, names)
            case ast.Attribute(value) | ast.Subscript(value):
                root, *path = dotted(target)
                is_in_layer = self._visit(value, dataflow, names) is _Reach.LAYER
                if isinstance(target, ast.Subscript):
                    self._changes |= is_in_layer
                elif is_in_layer or (names.get(root) and path[1:]):  # as in `trainer.net.fc = ...`
                    self._changes |= target.attr in self._attributes and target.attr not in NOT_OF_SHAPES
                if reach:
                    self._fields.add(path[-1])
                    scope[root] = max(_Reach.HOLDER, names.get(root, _Reach.OTHER))

    def _call(self, call: ast.Call, dataflow: DataFlow, names: _Names) -> _Reach:
        function, (root, *_), name = call.func, dotted(call.func), dotted(call.func)[-1]
        given = [self._visit(each, dataflow, names) for each in call.args]
        keywords = {each.arg: self._visit(each.value, dataflow, names) for each in call.keywords}
        handed = max((*given, *keywords.values()), default=_Reach.OTHER)
        for callback in dataflow.callbacks(call):
            self._call(callback, dataflow, names)
        receiver = self._visit(function.value if isinstance(function, ast.Attribute) else None, dataflow, names)
        if own := dataflow.own_function(function):
            given = [receiver, *given] if own.is_method or own.makes else given
            result = self._run(own, dict(zip(parameters_of(own.node), given, strict=False)) | keywords, handed)
            return max(result, min(handed, _Reach.HOLDER)) if own.makes and own.makes.bases else result
        if not isinstance(function, ast.Attribute):
            self._visit(function, dataflow, names)
        elif receiver is _Reach.LAYER and name in self._methods:
            self._use(name)
        library = dataflow.library_name(function)
        if name in ("setattr", "delattr"):
            self._changes |= given[:1] == [_Reach.LAYER]
        elif isinstance(function, ast.Name) and not library and name in vars(builtins):
            is_container = GIVES_A_PART.fullmatch(name) or name in ("dict", "tuple", "set")
            return _item_of(handed) if name in ("getattr", "next") else min(handed, _Reach(bool(is_container)))
        elif handed and not library and isinstance(function, ast.Attribute) and CHANGES.fullmatch(name):
            self._assign(ast.Name(root), _Reach.HOLDER, dataflow, names)  # as `models.append(model)` does
        elif handed and not _HARMLESS.fullmatch(library):
            self._use(name, is_object=isinstance(function, ast.Name) and not library)
        if GIVES_A_PART.fullmatch(name) or name == "pop":
            return _item_of(receiver)
        return min(handed, _Reach.HOLDER) if name[:1].isupper() or name == "compile" else _Reach.OTHER

    def _use(self, name: str, *, is_object: bool = False) -> None:
        """Code that cannot be read gets a layer. `is_object` is for a variable that is called, as a loss is."""
        is_getter = GIVES_A_PART.fullmatch(name) and not CHANGES.fullmatch(name)
        if LEAVES.fullmatch(name) or _LOOKS.fullmatch(name) or is_getter:
            return
        if is_object or _LIKELY_LOOKS.fullmatch(name):
            self._trusts = True
        else:
            self._changes = True

    def _run(self, own: OwnFunction, given: Mapping[str | None, _Reach], handed: _Reach) -> _Reach:
        """Go through the user's own function, and give what it returns or makes. `handed` is any argument's most."""
        parameters, args = parameters_of(own.node), own.node.args
        scope = {name: given.get(name, _Reach.OTHER) for name in (*parameters, _RESULT)}
        scope |= {each.arg: min(handed, _Reach.HOLDER) for each in (args.vararg, args.kwarg) if each}
        if (key := (own.node, *scope.values())) not in self._results:
            self._results[key] = _Reach.OTHER  # for a function that calls itself
            for statement in own.node.body:
                self._visit(statement, own.dataflow, self.globals[own.dataflow].new_child(scope))
            self._results[key] = scope[parameters[0] if own.makes and parameters else _RESULT]
        return self._results[key]


def _item_of(whole: _Reach) -> _Reach:
    return _Reach.LAYER if whole else _Reach.OTHER
