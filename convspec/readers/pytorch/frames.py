"""What the model's own Python code is doing at this moment: where it is, and what it would catch."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import inspect
import sysconfig
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from convspec.diagnostics import Span
from convspec.folders import is_in_site_packages
from convspec.graph import Origin
from convspec.readers.python.syntax import PythonFile, called, python_file

Position = tuple[CodeType, int]
"""A function's code, and the offset of an instruction in it."""

UNKNOWN = object()
_PURE = (ast.Name, ast.Attribute, ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Subscript, ast.UnaryOp, ast.BinOp)


def run_model(call: Any) -> Any:
    """Everything that this calls is the model's, and nothing that calls it is."""
    return call()


def model_frames() -> list[FrameType]:
    """The running frames that are neither PyTorch's nor convspec's, innermost first. None, if no model is running."""
    found, frame = [], inspect.currentframe()
    while frame is not None and frame.f_code is not run_model.__code__:
        if is_model_file(frame.f_code.co_filename):
            found.append(frame)
        frame = frame.f_back
    return found if frame else []


@cache
def is_model_file(file: str) -> bool:
    specs = map(importlib.util.find_spec, ("convspec", "torch"))
    packages = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    in_python = Path(file).is_relative_to(sysconfig.get_path("stdlib")) and not is_in_site_packages(file)
    return not in_python and not file.startswith("<frozen") and not any(map(Path(file).is_relative_to, packages))


@cache
def is_users_file(file: str) -> bool:
    """Whether it is a model's file and no installed library's."""
    return is_model_file(file) and not is_in_site_packages(file)


def origin_now() -> Origin:
    return origin_of(_positions())


def _positions() -> tuple[Position, ...]:
    return tuple((frame.f_code, frame.f_lasti) for frame in model_frames())


def origin_of_error(error: BaseException) -> Origin:
    positions, entry = [], error.__traceback__
    while entry is not None:
        if is_model_file(entry.tb_frame.f_code.co_filename):
            positions.append((entry.tb_frame.f_code, entry.tb_lasti))
        entry = entry.tb_next
    return origin_of((*positions[::-1], *_positions()))


def origin_of(positions: tuple[Position, ...]) -> Origin:
    """The innermost expression in the user's own files, or in a library's if the whole model is the library's."""
    own = [position for position in positions if is_users_file(position[0].co_filename)]
    spans = [span for position in own or positions if (span := span_at(*position))]
    return Origin(spans[0], used_at=tuple(spans[1:])) if spans else Origin()


def span_at(code: CodeType, offset: int) -> Span | None:
    return _span(python_file(code.co_filename), code, offset)


@lru_cache(maxsize=2**14)
def _span(file: PythonFile, code: CodeType, offset: int) -> Span | None:
    line, end_line, start, end = next(islice(code.co_positions(), max(offset, 0) // 2, None))
    if line is None or end_line is None or not 0 < line <= len(file.lines):
        return None
    return file.span(line, start or 0, end_line, len(file.lines[line - 1].encode()) if end is None else end)


def expression_at(frame: FrameType) -> ast.AST | None:
    """The expression that a frame is working out."""
    span = span_at(frame.f_code, frame.f_lasti)
    return span and python_file(frame.f_code.co_filename).expression(span)


def value_of(node: ast.expr, frame: FrameType) -> Any:
    """The value of an expression that calls nothing, or else `UNKNOWN`."""
    if not all(isinstance(part, _PURE) for part in ast.walk(node) if isinstance(part, ast.expr)):
        return UNKNOWN
    try:
        return eval(compile(ast.Expression(node), "<model>", "eval"), frame.f_globals, dict(frame.f_locals))
    except Exception:
        return UNKNOWN


def searched_by(node: ast.AST) -> ast.expr | None:
    """The container in which an expression looks a key up."""
    match node:
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[container]) | ast.Subscript(value=container):
            return container
        case ast.Call(func=ast.Attribute(value=container, attr="get" | "pop" | "setdefault" | "add")):
            return container
        case ast.Call(func=ast.Name(id="set" | "frozenset"), args=[container]):
            return container
    return None


def is_caught(kind: type[BaseException]) -> bool:
    """Whether the model would catch such an exception if it were raised now, and carry on."""
    for frame in model_frames():
        code = frame.f_code
        for node in _guards(python_file(code.co_filename), code, frame.f_lineno) if code.co_exceptiontable else ():
            if isinstance(node, ast.Call):
                if value_of(node.func, frame) is contextlib.suppress and _catches(node.args, kind, frame):
                    return True
                continue
            handler = next(
                (each for each in node.handlers if not each.type or _catches([each.type], kind, frame)), None
            )
            if handler and not only_raises(handler.body):
                return True
    return False


@lru_cache(maxsize=1024)
def _guards(file: PythonFile, code: CodeType, line: int) -> list[ast.Try | ast.Call]:
    """The `try` statements around a line of a function, and what its `with` statements call."""
    found: list[ast.Try | ast.Call] = []
    for node in file.nodes:
        if not isinstance(node, ast.Try | ast.With) or node.lineno < code.co_firstlineno:
            continue
        if node.body[0].lineno <= line <= (node.body[-1].end_lineno or 0):
            contexts = [item.context_expr for item in node.items] if isinstance(node, ast.With) else [node]
            found += [each for each in contexts if isinstance(each, ast.Try | ast.Call)]
    return found


def _catches(kinds: list[ast.expr], kind: type[BaseException], frame: FrameType) -> bool:
    return any(value is UNKNOWN or issubclass(kind, value) for value in (value_of(node, frame) for node in kinds))


def only_raises(block: list[ast.stmt]) -> bool:
    leaves = any(isinstance(node, ast.Return | ast.Continue | ast.Break) for each in block for node in ast.walk(each))
    return bool(block) and isinstance(block[-1], ast.Raise) and not leaves


def names_unpacked(function: str) -> int | None:
    """2 if the model is at `a, b = x.function(...)`."""
    frame = next(iter(model_frames()), None)
    if frame is None or (span := span_at(frame.f_code, frame.f_lasti)) is None:
        return None
    match next(python_file(frame.f_code.co_filename).around(span, ast.stmt), None):
        case ast.Assign([ast.Tuple(names)], ast.Call() as call) if called(call) == function:
            is_exact = call is expression_at(frame) and not any(isinstance(name, ast.Starred) for name in names)
            return len(names) if is_exact else None
    return None
