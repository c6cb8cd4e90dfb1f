"""The models of a file that declares none: the outermost of what its text shows to be one."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from convspec.readers.python.effects import Effects, Function, Resolver, dotted, running
from convspec.readers.python.source import Definition, defined_name, statements

_BASE = re.compile(r"\w*((?<!Data)Module|Sequential|Model|Net\w*|Transformer)")
_NO_MODEL = re.compile(r"\w*(Loss|Criterion|Function)\w*|BaseModel")
_LIBRARY_MAKER = re.compile(r"(.*\.)?(Sequential|Model|create_model|(models|applications|smp)\.[\w.]+)")
_NAMED_AS_ONE = re.compile(r"(?i)((build|create|get|make)_?)?(\w+_)?(model|net|network|generator|discriminator)(_?\w)?")
_ONLY_OF_A_MODEL = ("parameters", "named_parameters")
_WRAPS = ("to", "cuda", "cpu", "eval", "train", "half", "float", "double")


class Guess(NamedTuple):
    """A class, factory or variable that looks like a model."""

    name: str
    line: int
    is_variable: bool
    args: tuple[Any, ...] | None = None
    """With `kwargs`, those of the file's own call, if it needs arguments and that gives literals."""
    kwargs: dict[str, Any] = {}


def candidates(tree: ast.Module) -> list[Guess]:
    """A variable stands for the class or factory that built it, and a factory for its class."""
    every = list(statements(tree.body))
    found: dict[str, list[ast.stmt]] = {}
    for node in every:
        if isinstance(node, ast.ClassDef) and _is_model_class(node, found):
            found[node.name] = [node]
    looped = {each for node in every if isinstance(node, ast.For | ast.While) for each in statements(node.body)}
    outside = (node for node in every if node not in looped and not isinstance(node, ast.ClassDef))
    others = [(name, node) for node in outside if (name := defined_name(node))]
    attributes = (node for node in running(tree.body) if isinstance(node, ast.Attribute))
    used_as_one = {x.value.id for x in attributes if x.attr in _ONLY_OF_A_MODEL and isinstance(x.value, ast.Name)}
    count = -1
    while count < (count := len(found)):  # a factory may call one that comes later
        for name, node in others:
            if node not in found.get(name, ()) and _makes_a_model(name, node, found, used_as_one):
                found.setdefault(name, []).append(node)
    inner = {each for name, nodes in found.items() for node in nodes for each in _inner(node, found) if each != name}
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    kept = [_candidate(name, nodes[0], calls) for name, nodes in found.items() if name not in inner]
    return sorted(kept, key=lambda each: each.line)


def _is_model_class(node: ast.ClassDef, known: Collection[str]) -> bool:
    bases = [dotted(base)[-1] for base in node.bases]
    if not bases or any(map(_NO_MODEL.fullmatch, (node.name, *bases))):
        return False
    return _method(node, "forward") is not None or any(base in known or _BASE.fullmatch(base) for base in bases)


def _method(node: ast.ClassDef, name: str) -> ast.FunctionDef | None:
    return next((each for each in node.body if isinstance(each, ast.FunctionDef) and each.name == name), None)


def _makes_a_model(name: str, node: ast.stmt, known: Mapping[str, list[ast.stmt]], used_as_one: set[str]) -> bool:
    # Calling a variable runs the model that it holds.
    makers = [each for each in _makers(node) if each not in known or isinstance(known[each][0], Definition)]
    is_known = any(each in known or _LIBRARY_MAKER.fullmatch(each) for each in makers)
    is_named = bool(makers and (name in used_as_one or _NAMED_AS_ONE.fullmatch(name)))
    return (is_known or is_named) and not (isinstance(node, Function) and Effects(node.body, Resolver()).work)


def _makers(node: ast.stmt) -> Iterator[str]:
    """What is called to make the variable's value, or what the function returns."""
    values = [node.value] if isinstance(node, ast.Assign | ast.AnnAssign) else []
    if isinstance(node, Function):
        body = list(running(node.body))
        values = [each.value for each in body if isinstance(each, ast.Return)]
        names = {each.id for each in map(_unwrapped, values) if isinstance(each, ast.Name)}
        values += [each.value for each in body if isinstance(each, ast.Assign) and defined_name(each) in names]
    for value in map(_unwrapped, values):
        if isinstance(value, ast.Call) and not isinstance(value.func, ast.Call):
            yield ".".join(dotted(value.func))


def _unwrapped(value: ast.expr | None) -> ast.expr | None:
    while isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr in _WRAPS:
        value = value.func.value
    return value


def _inner(node: ast.stmt, found: dict[str, list[ast.stmt]]) -> set[str]:
    """The others that it has as parts, or stands for. One that can be built stays, if this one cannot."""
    named = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} & found.keys()
    if isinstance(node, Definition):
        named = {each for each in named if not isinstance(found[each][0], ast.Assign)}
    if isinstance(node, ast.ClassDef):
        whole = {each for base in node.bases for each in dotted(base) if each in found}
        whole = {each for each in whole if isinstance(cls := found[each][0], ast.ClassDef) and _method(cls, "forward")}
    elif isinstance(node, Function):
        whole = {*_makers(node)} if _needs_arguments(node) else set()
    else:  # a variable that is bound more than once has only one of its values
        makers = {maker for each in found[str(defined_name(node))] for maker in _makers(each)}
        whole = {*_makers(node)} if len(makers) > 1 else set()
    return {each for each in named if each not in whole or _needs_arguments(found[each][0])}


def _needs_arguments(node: ast.stmt) -> bool:
    function = _method(node, "__init__") if isinstance(node, ast.ClassDef) else node
    if not isinstance(function, Function):
        return False
    args = function.args
    required = len(args.posonlyargs) + len(args.args) - len(args.defaults) - (function is not node)
    return required > 0 or None in args.kw_defaults


def _candidate(name: str, node: ast.stmt, calls: list[ast.Call]) -> Guess:
    for call in calls if _needs_arguments(node) else ():
        if dotted(call.func) == [name] and all(each.arg for each in call.keywords):
            with suppress(ValueError, TypeError):
                kwargs = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
                return Guess(name, node.lineno, False, tuple(map(ast.literal_eval, call.args)), kwargs)
    return Guess(name, node.lineno, isinstance(node, ast.Assign | ast.AnnAssign))
