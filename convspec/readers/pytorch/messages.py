"""Whether the text that a model makes of a size is only for people to read. If so, its formula can stand in for it."""

from __future__ import annotations

import ast
import re
from types import FrameType

from convspec.diagnostics import Span
from convspec.readers.python.syntax import PythonFile, called, python_file
from convspec.readers.pytorch import frames

_TELLS = re.compile(r"p?print|write|log|debug|info|warn(ing)?(_once)?|error|\w*(_check|assert)\w*")


def needs_the_number(caller: FrameType | None) -> bool:
    """As `self.heads[str(h)]` does, and `assert h > 8, f"got {h}"` does not."""
    running = frames.model_frames()
    return bool(running) and running[0] is caller and not any(map(_makes_a_message, running))


def is_printing() -> bool:
    """Whether the model is at an expression such as `"%d rows" % h` in a message, where any number would do."""
    running = frames.model_frames()
    match frames.expression_at(running[0]) if running else None:
        case ast.BinOp(ast.Constant(str()), ast.Mod()):
            return not needs_the_number(running[0])
    return False


def _makes_a_message(frame: FrameType) -> bool:
    span = frames.span_at(frame.f_code, frame.f_lasti)
    return span is None or _is_harmless(python_file(frame.f_code.co_filename), span, set())


def _is_harmless(file: PythonFile, span: Span, followed: set[str]) -> bool:
    blocks = (block for node in file.around(span, ast.If) for block in (node.body, node.orelse))
    for block in (*blocks, *(handler.body for handler in file.around(span, ast.ExceptHandler))):
        if frames.only_raises(block) and any(file.span_of(statement).holds(span) for statement in block):
            return True
    match next(file.around(span, ast.stmt), None):
        case ast.Raise():
            return True
        case ast.Assert(test):
            return not file.span_of(test).holds(span)
        case ast.Expr(ast.Call() as call):
            return bool(_TELLS.fullmatch(called(call)))
        case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)) if function := file.function_around(span):
            return (
                name in followed
                or _is_memo_key(function, name)
                or all(
                    _is_harmless(file, file.span_of(node), followed | {name})
                    for node in ast.walk(function)
                    if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
                )
            )
    return False


def _is_memo_key(function: ast.FunctionDef, name: str) -> bool:
    """The function stores under it what it would otherwise look up, so the lookup may as well miss."""
    stores = (node for node in ast.walk(function) if isinstance(node, ast.Subscript) and type(node.ctx) is ast.Store)
    return any(isinstance(node.slice, ast.Name) and node.slice.id == name for node in stores)
