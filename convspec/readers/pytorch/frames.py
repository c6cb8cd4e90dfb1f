"""What the model's own Python code is doing at this moment: where it is, and what it would catch."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import inspect
import linecache
import sysconfig
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from convspec.diagnostics import Span
from convspec.graph import Origin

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
    in_python = Path(file).is_relative_to(sysconfig.get_path("stdlib")) and not is_installed(file)
    return not in_python and not file.startswith("<frozen") and not any(map(Path(file).is_relative_to, packages))


@cache
def is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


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
    own = [position for position in positions if not is_installed(position[0].co_filename)]
    spans = [span for position in own or positions if (span := _span(*position))]
    return Origin(spans[0], used_at=tuple(spans[1:])) if spans else Origin()


@lru_cache(maxsize=2**14)
def _span(code: CodeType, offset: int) -> Span | None:
    line, end_line, start, end = _extent(code, offset)
    if line is None or end_line is None or not (first := linecache.getline(code.co_filename, line)):
        return None
    last, file = linecache.getline(code.co_filename, end_line), Path(code.co_filename)
    # Python counts columns in bytes.
    column, end_column = (
        len(text.encode()[:n].decode(errors="ignore")) + 1 for text, n in ((first, start or 0), (last, end))
    )
    return Span(
        line,
        column,
        end_line,
        end_column,
        str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file),
    )


def _extent(code: CodeType, offset: int) -> tuple[int | None, ...]:
    return next(islice(code.co_positions(), max(offset, 0) // 2, None))


def expression_at(frame: FrameType) -> ast.AST | None:
    """The expression that a frame is working out."""
    return _expression(frame.f_code, frame.f_lasti)


@lru_cache(maxsize=1024)
def _expression(code: CodeType, offset: int) -> ast.AST | None:
    _, end_line, _, end = extent = _extent(code, offset)
    nodes = [node for node in _nodes(code.co_filename) if isinstance(node, ast.expr)]
    ending = [node for node in nodes if (node.end_lineno, node.end_col_offset) == (end_line, end)]
    # A method call that is spread over lines starts, for Python, at the method's name.
    exact = (node for node in ending if (node.lineno, node.col_offset) == extent[::2])
    return next(exact, next((node for node in ending[::-1] if isinstance(node, ast.Call)), None))


@lru_cache(maxsize=64)
def _nodes(file: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # the file has changed since it was imported
        return []


def value_of(node: ast.expr, frame: FrameType) -> Any:
    """The value of an expression that calls nothing, or else `UNKNOWN`."""
    if not all(isinstance(part, _PURE) for part in ast.walk(node) if isinstance(part, ast.expr)):
        return UNKNOWN
    try:
        return eval(compile(ast.Expression(node), "<model>", "eval"), frame.f_globals, dict(frame.f_locals))
    except Exception:
        return UNKNOWN


def is_caught(kind: type[BaseException]) -> bool:
    """Whether the model would catch such an exception if it were raised now, and carry on."""
    for frame in model_frames():
        for node in _guards(frame.f_code, frame.f_lineno) if frame.f_code.co_exceptiontable else ():
            if isinstance(node, ast.Call):
                if value_of(node.func, frame) is contextlib.suppress and _catches(node.args, kind, frame):
                    return True
                continue
            handler = next(
                (each for each in node.handlers if not each.type or _catches([each.type], kind, frame)), None
            )
            if handler and not _only_raises(handler):
                return True
    return False


@lru_cache(maxsize=1024)
def _guards(code: CodeType, line: int) -> list[ast.Try | ast.Call]:
    """The `try` statements around a line of a function, and what its `with` statements call."""
    found: list[ast.Try | ast.Call] = []
    for node in _nodes(code.co_filename):
        if not isinstance(node, ast.Try | ast.With) or node.lineno < code.co_firstlineno:
            continue
        if node.body[0].lineno <= line <= (node.body[-1].end_lineno or 0):
            contexts = [item.context_expr for item in node.items] if isinstance(node, ast.With) else [node]
            found += [each for each in contexts if isinstance(each, ast.Try | ast.Call)]
    return found


def _catches(kinds: list[ast.expr], kind: type[BaseException], frame: FrameType) -> bool:
    return any(value is UNKNOWN or issubclass(kind, value) for value in (value_of(node, frame) for node in kinds))


def _only_raises(handler: ast.ExceptHandler) -> bool:
    leaves = any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in ast.walk(handler))
    return isinstance(handler.body[-1], ast.Raise) and not leaves
