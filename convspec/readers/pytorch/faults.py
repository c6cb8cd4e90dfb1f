"""What went wrong in the user's code, and where."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from traceback import walk_tb
from types import FrameType
from typing import Any

from convspec.diagnostics.words import listed, shortened
from convspec.graph import Origin, Tensor
from convspec.layers.needs import Need
from convspec.readers.python.syntax import python_file
from convspec.readers.pytorch.frames import is_model_file, is_users_file, origin_of_error, value_of
from convspec.readers.pytorch.sizes import FreeInt
from convspec.readers.pytorch.tensor import Traced

RULE = "model-error"

_MOST_VALUES = 3


def described(error: BaseException) -> str:
    return f"{type(error).__name__}{place(origin_of_error(error))}{_text(error)}"


def place(origin: Origin) -> str:
    """As ` at model.py:12`, or nothing."""
    return f" at {origin.span.file}:{origin.span.line}" if origin.span else ""


def _text(error: BaseException) -> str:
    text = shortened(" ".join(str(error).split()), 300)
    return text and f": {text}"


def as_need(error: BaseException, inputs: Sequence[Tensor]) -> tuple[Need, Sequence[Tensor]]:
    """An exception of `forward` as a failed requirement, with the tensor that it is about, or else `inputs`."""
    running = [each for each in walk_tb(error.__traceback__) if is_model_file(each[0].f_code.co_filename)]
    guard = _guard(*running[-1]) if running else None
    values = dict(_values(guard.test, running[-1][0])) if guard else {}
    # A library's variables mean nothing to its user, and a size that is still free tells nothing.
    is_library = bool(running) and not is_users_file(running[-1][0].f_code.co_filename)
    numbers = {
        text: _shown(value) for text, value in values.items() if not isinstance(value, Traced) and not is_library
    }
    shown = [f"`{text}` is {number}" for text, number in numbers.items() if not number.isidentifier()]
    reason = f", since {listed(shown[:_MOST_VALUES])}" if shown else ""
    if isinstance(guard, ast.Assert) and isinstance(error, AssertionError):
        message = f"`assert {shortened(ast.unparse(guard.test), 80)}` fails{reason}{_text(error)}"
    else:
        # einops wraps its complaint in a repetition of the call.
        inner = error.__context__ if is_library and type(error.__context__) is type(error) else None
        message = f"`forward` raises {type(error).__name__}{reason}{_text(inner or error)}"
    read = [at for value in values.values() for size in _items(value) if (at := getattr(size, "read_at", None))]
    held = [x.tensor for frame, _ in running[::-1] for x in _latest(frame)]
    tensors = [*(at.tensor for at in read), *(x.tensor for x in values.values() if isinstance(x, Traced)), *held]
    axis = read[0].position if len(set(read)) == 1 else None
    return Need(False, RULE, "{error}", {"error": message}, axis=axis), tensors[:1] or inputs


def _guard(frame: FrameType, line: int) -> ast.Assert | ast.If | None:
    """The `assert` at this line, or the `if` that leads straight to its `raise`."""
    for node in python_file(frame.f_code.co_filename).nodes:
        last = node.body[-1] if isinstance(node, ast.If) else node
        if isinstance(node, ast.Assert | ast.If) and isinstance(last, ast.Assert | ast.Raise):
            is_check = last is node or isinstance(last, ast.Raise)
            if is_check and last.lineno <= line <= (last.end_lineno or 0):
                return node
    return None


def _values(node: ast.AST, frame: FrameType) -> Iterator[tuple[str, Any]]:
    """The numbers, shapes and tensors that a test names."""
    value = None
    match node:
        # Looking at a size changes nothing, where indexing a tensor would add a layer.
        case ast.Name() | ast.Attribute() | ast.Subscript(ast.Attribute(attr="shape")):
            value = value_of(node, frame)
        case ast.Call(ast.Attribute(tensor, "size"), [ast.Constant() | ast.UnaryOp() as axis]):
            value = value_of(ast.parse(f"({ast.unparse(tensor)}).shape[{ast.unparse(axis)}]", mode="eval").body, frame)
    if isinstance(value, Traced) or (_items(value) and all(isinstance(item, int) for item in _items(value))):
        yield ast.unparse(node), value
    elif not isinstance(node, ast.Attribute) or node.attr in ("size", "dim", "numel"):
        for child in ast.iter_child_nodes(node):
            yield from _values(child, frame)


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else [value]


def _shown(value: Any) -> str:
    sizes = [str(size.size if isinstance(size, FreeInt) else size) for size in _items(value)]
    return f"[{', '.join(sizes)}]" if isinstance(value, tuple | list) else sizes[0]


def _latest(frame: FrameType) -> list[Any]:
    """Of the tensors that a function holds, the one that was made last."""
    held = (x for x in frame.f_locals.values() if isinstance(x, Traced))
    return sorted(held, key=lambda x: x.tensor.node.index if x.tensor.node else -1)[-1:]
