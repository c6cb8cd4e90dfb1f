"""What names a model: `file.py`, `file.py:Net`, `file.py:Net(3, classes=2)` or `package.module:factory`."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from convspec.diagnostics import UsageError
from convspec.diagnostics.words import shortened

if TYPE_CHECKING:
    from convspec.diagnostics.source import Source

_IMPORT = r"^[ \t]*+(?:import|from)\s+(?:{})\b"
_NAME = r"[^\W\d]\w*(?:\.\w+)*"
_REFERENCE = re.compile(rf"(.+?\.py|{_NAME})::?\s*({_NAME})\s*(\(.*)?", re.DOTALL)


class Target(NamedTuple):
    """A model as the command line names it."""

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

    @property
    def call(self) -> str:
        """Its name, with any arguments."""
        words = [*map(repr, self.args or ()), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return self.name + (f"({', '.join(words)})" if words else "")

    def framework(self, source: Source | None) -> str:
        """Which to import ahead of it: `keras` if that is all that its file imports, and else `torch`."""
        text = source.text if source else f"import {self.place}"
        keras, torch = (
            re.search(_IMPORT.format(names), text, re.M) for names in ("keras|tf_keras|tensorflow", "torch")
        )
        return "keras" if keras and not torch else "torch"

    def __str__(self) -> str:
        return self.place + (self.name and f":{self.call}")


class CodeOptions(NamedTuple):
    """What a command says about the user's code. The first four take the place of what is declared."""

    inputs: Sequence[Any] = ()
    claims: Sequence[str] = ()
    expects: Sequence[str] = ()
    training: bool = False
    run_code: bool = False
    """Code may run that nobody named: the models that are declared under a directory, and a fork's own modules."""
    whole: bool = False
    """Run the whole file, with its real weights and no time limit, and pass on what it prints."""
    only_one: bool = False
    """A file with several models is refused."""


NO_OPTIONS = CodeOptions()


def named_by(text: str) -> Target | None:
    """None if the text is the path of something else."""
    if os.path.lexists(text) or not (match := _REFERENCE.fullmatch(text)):
        return Target(text) if text.endswith(".py") and not os.path.isdir(text) else None  # noqa: PTH112
    place, name, brackets = match.groups()
    if not place.endswith(".py"):  # a module of the user's own is its file, with what that declares
        stem = place.replace(".", os.sep)
        place = next(filter(os.path.isfile, (f"{stem}{os.sep}__init__.py", f"{stem}.py")), place)
    if not brackets:
        return Target(place, name)
    try:
        call = ast.parse(f"f{brackets}", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        call = None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and all(k.arg for k in call.keywords)):
        raise UsageError(f"cannot read `{shortened(name + brackets)}`; write a call such as `{name}(3, classes=2)`")
    return Target(place, name, tuple(map(_literal, call.args)), {str(k.arg): _literal(k.value) for k in call.keywords})


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, MemoryError, RecursionError):
        text = shortened(ast.unparse(node))
        hint = f'for text write "{text}", and put the whole target in single quotes; ' * isinstance(node, ast.Name)
        raise UsageError(f"the argument `{text}` is not a literal; {hint}for anything else, name a factory") from None
