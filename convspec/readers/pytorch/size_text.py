"""Whether the text that a model makes of a size is only for people to read. If so, its formula can stand in for it."""

from __future__ import annotations

import ast
import re
from collections.abc import Sized
from types import FrameType
from typing import Any

from convspec.diagnostics import Span
from convspec.readers.python.syntax import called, python_file
from convspec.readers.pytorch import frames

_TELLS = re.compile(r"p?print|write|log|debug|info|warn(ing)?(_once)?|error|\w*(_check|assert)\w*")


def needs_the_number(caller: FrameType | None, memos: list[Any]) -> bool:
    """As `self.heads[str(h)]` does, and `assert h > 8, f"got {h}"` does not. `memos` is `Tracer.memos`."""
    running = frames.model_frames()
    harmless = (_is_harmless(each, frames.span_at(each.f_code, each.f_lasti), memos, set()) for each in running)
    return bool(running) and running[0] is caller and not any(harmless)


def is_printing() -> bool:
    """Whether the model is at an expression such as `"%d rows" % h` in a message, where any number would do."""
    running = frames.model_frames()
    match frames.expression_at(running[0]) if running else None:
        case ast.BinOp(ast.Constant(str()), ast.Mod()):
            return not needs_the_number(running[0], [])
    return False


def _is_harmless(frame: FrameType, span: Span | None, memos: list[Any], followed: set[str]) -> bool:
    """Whether the text at `span` can only end up in a message, or as the key of a cache."""
    if span is None:
        return True
    file = python_file(frame.f_code.co_filename)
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
            as_key = _uses_as_memo_key(function, name, frame, memos)
            return name in followed or all(
                node in as_key or _is_harmless(frame, file.span_of(node), memos, followed | {name})
                for node in ast.walk(function)
                if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
            )
    return False


def _uses_as_memo_key(function: ast.FunctionDef, name: str, frame: FrameType, memos: list[Any]) -> set[ast.AST]:
    """Where the function looks a name up in a dict that it then stores under that name, so that it may as well miss.

    A dict that already holds other entries does not count: at some size, one of those would be found.
    """
    uses: set[ast.AST] = set()
    for store in ast.walk(function):
        if isinstance(store, ast.Subscript) and type(store.ctx) is ast.Store and ast.unparse(store.slice) == name:
            memo = frames.value_of(store.value, frame)
            if isinstance(memo, Sized) and not len(memo):
                memos.append(memo)
            for node in ast.walk(function) if any(memo is each for each in memos) else ():
                container = frames.searched_by(node)
                if container and ast.unparse(container).removesuffix(".keys()") == ast.unparse(store.value):
                    uses.update(ast.iter_child_nodes(node))
    return uses
