"""Where each module of a model was constructed, and where the values of its arguments are written."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, wraps
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any, NamedTuple, Self

import torch

from convspec.diagnostics import Span
from convspec.readers.python.syntax import PythonFile, arguments, called, file_at, python_file
from convspec.readers.pytorch.frames import Position, is_model_file, is_users_file, span_at

_ATTRIBUTE = "_convspec_built_at"


class Site(NamedTuple):
    """One call on the way to a module's construction."""

    position: Position
    callee: CodeType
    is_inner: bool
    """It is in the module's own `__init__`, as `super().__init__(...)` is."""

    @property
    def is_own(self) -> bool:
        return is_users_file(self.position[0].co_filename)


class Sites:
    """Kept on the module itself, so that a deep copy of a layer still knows its line."""

    def __init__(self, sites: Sequence[Site]) -> None:
        self.sites = sites

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Code cannot be pickled, and a saved model must load without convspec."""
        return tuple, ()


@contextmanager
def recording() -> Iterator[None]:
    """Meanwhile, every `nn.Module` notes where it is constructed."""
    original, outside = torch.nn.Module.__init__, {*_stack()}

    @wraps(original)
    def noting(module: Any, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        sites = []
        for callee, frame in pairwise(_stack()):
            if is_model_file(frame.f_code.co_filename):
                sites.append(Site((frame.f_code, frame.f_lasti), callee.f_code, _initializes(frame, module)))
            if frame in outside or frame.f_code.co_name == "<module>":
                break
        vars(module)[_ATTRIBUTE] = Sites(sites)

    torch.nn.Module.__init__ = noting
    try:
        yield
    finally:
        torch.nn.Module.__init__ = original


def _stack() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _initializes(frame: FrameType, module: Any) -> bool:
    code = frame.f_code
    return code.co_name == "__init__" and code.co_argcount > 0 and frame.f_locals.get(code.co_varnames[0]) is module


def sites_of(module: Any, parent: Any = None, attribute: str = "") -> Sequence[Site | Span]:
    """Innermost first. For a module that was built unwatched, the one place that assigns it in its parent's class."""
    recorded = getattr(vars(module).get(_ATTRIBUTE), "sites", None)
    if recorded is not None:
        return [*recorded]
    span = assignment(parent, attribute)
    call = file_at(span).expression(span) if span else None
    return [span] if span and isinstance(call, ast.Call) and called(call) == type(module).__name__ else ()


def assignment(owner: Any, attribute: str) -> Span | None:
    """The value of the one statement in the user's `__init__` that sets an attribute."""
    code = getattr(type(owner).__init__, "__code__", None)
    if code is None or not is_users_file(code.co_filename):
        return None
    file = python_file(code.co_filename)
    values = [
        node.value
        for node in _body(file, code)
        if isinstance(node, ast.Assign) and any(ast.unparse(each) == f"self.{attribute}" for each in node.targets)
    ]
    return file.span_of(values[0]) if len(values) == 1 else None


def argument_span(sites: Sequence[Site], parameter: str, parameters: Sequence[str] = ()) -> Span | None:
    """Where the user gives a parameter of the first call. One that a helper only passes on is followed outwards.

    `parameters` stand in for those of a function that takes only `*args`.
    """
    site, *outer = sites
    code, offset = site.position
    file = python_file(code.co_filename)
    if (call := _call_at(file, code, offset)) is None:
        return None
    names = site.callee.co_varnames[: site.callee.co_argcount]
    passes_self = called(call) == "__init__" and not isinstance(getattr(call.func, "value", None), ast.Call)
    positional = names[names[:1] in (("self",), ("cls",)) and not passes_self :]
    argument = arguments(call, positional or parameters).get(parameter)
    name = argument.id if isinstance(argument, ast.Name) else ""
    is_passed_on = outer and outer[0].callee is code and name in _unchanged(file, code)
    if is_passed_on and (found := argument_span(outer, name)):
        return found
    return file.span_of(argument) if argument and site.is_own else None


@lru_cache(maxsize=1024)
def _call_at(file: PythonFile, code: CodeType, offset: int) -> ast.Call | None:
    span = span_at(code, offset)
    return call if span and isinstance(call := file.expression(span), ast.Call) else None


@lru_cache(maxsize=1024)
def _unchanged(file: PythonFile, code: CodeType) -> set[str]:
    """The parameters that a function never assigns to."""
    stored = {node.id for node in _body(file, code) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} - stored


def _body(file: PythonFile, code: CodeType) -> Iterator[ast.AST]:
    function = file.functions.get((code.co_name, code.co_firstlineno))
    return ast.walk(function) if function else iter(())
