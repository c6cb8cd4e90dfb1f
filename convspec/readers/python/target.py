"""What names a model: `file.py`, `file.py:Net`, `file.py:Net(3, classes=2)` or `package.module:factory`."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from convspec.diagnostics import UsageError
from convspec.diagnostics.words import shortened

_NAME = r"[^\W\d]\w*(?:\.\w+)*"
_REFERENCE = re.compile(rf"(.+?\.py|{_NAME})::?\s*({_NAME})\s*(\(.*)?", re.DOTALL)


class Target(NamedTuple):
    place: str
    """A file, or the name of a module."""
    name: str = ""
    """Of a class, a factory or a built model. Empty for all the models of a file."""
    args: tuple[Any, ...] | None = None
    """None if it is written without brackets."""
    kwargs: Mapping[str, Any] = {}

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py")

    def __str__(self) -> str:
        words = [*map(repr, self.args or ()), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return self.place + (self.name and f":{self.name}") + (f"({', '.join(words)})" if words else "")


def named_by(text: str) -> Target | None:
    """None if the text is the path of something else."""
    if os.path.lexists(text) or not (match := _REFERENCE.fullmatch(text)):
        return Target(text) if text.endswith(".py") and not os.path.isdir(text) else None  # noqa: PTH112
    place, name, brackets = match.groups()
    if not brackets:
        return Target(place, name)
    try:
        call = ast.parse(f"f{brackets}", mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        call = None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and all(k.arg for k in call.keywords)):
        raise UsageError(f"cannot read `{shortened(name + brackets)}`; write a call such as `{name}(3, classes=2)`")
    return Target(place, name, tuple(map(_literal, call.args)), {str(k.arg): _literal(k.value) for k in call.keywords})


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        text = shortened(ast.unparse(node))
        hint = f'for text write "{text}", and put the whole target in single quotes; ' * isinstance(node, ast.Name)
        raise UsageError(f"the argument `{text}` is not a literal; {hint}for anything else, name a factory") from None
