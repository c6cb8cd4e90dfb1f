"""A Python file as text and as a tree. Nothing here runs it."""

from __future__ import annotations

import ast
import codecs
import io
import os
import tokenize
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from convspec import limits
from convspec.diagnostics import NetworkError, Span, UsageError, fault
from convspec.diagnostics.source import Source

RULE = "model-error"
Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def read(path: str | Path, unsaved: Mapping[Path, str] = {}) -> Source:
    if unsaved and (text := unsaved.get(Path(os.path.realpath(path)))) is not None:
        return Source(text, str(path))
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file can raise)
        raise UsageError(f"cannot read {path}: {'it is not a file' if os.path.lexists(path) else 'no such file'}")
    try:
        with Path(path).open("rb") as file:
            data = file.read(4 * limits.PYTHON_CHARACTERS + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    start = Span(1, 1, 1, 1, shown(path))
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        raise fault(RULE, "the file is saved as UTF-16 or UTF-32, which Python cannot run", start, "save it as UTF-8")
    try:
        # Python overlooks bad bytes in a comment, so they must not stop it here.
        lines = (line.decode(errors="replace").encode() for line in io.BytesIO(data))
        return Source(data.decode(tokenize.detect_encoding(lines.__next__)[0], "replace"), str(path))
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise fault(RULE, f"Python cannot read the file: {error}", start) from None


def parse(source: Source) -> ast.Module:
    file = shown(source.path)
    try:
        if len(source.text) > limits.PYTHON_CHARACTERS:
            message = f"the file is longer than the limit of {limits.PYTHON_CHARACTERS:,} characters"
            raise fault("limit-exceeded", message, Span(1, 1, 1, 1, file))
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(source.text)
        except (SyntaxError, ValueError) as error:
            line, column = (max(getattr(error, name, None) or 1, 1) for name in ("lineno", "offset"))
            message = f"this is not valid Python: {type(error).__name__}: {getattr(error, 'msg', error)}"
            raise fault(RULE, message, Span(line, column, line, column + 1, file)) from None
        except (RecursionError, MemoryError):
            raise fault("limit-exceeded", "the file is nested too deeply for Python", Span(1, 1, 1, 1, file)) from None
    except NetworkError as error:
        error.source = source
        raise


def shown(path: str | Path) -> str:
    """A file as findings name it."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)


def line_span(source: Source, line: int) -> Span:
    text = source.line(line)
    return Span(line, len(text) - len(text.lstrip()) + 1, line, len(text.rstrip()) + 1, shown(source.path))


def comments(source: Source) -> Iterator[Span]:
    """Each comment, as far as the text can be read as Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            for token in tokenize.generate_tokens(io.StringIO(source.text, newline=None).readline):
                if token.type == tokenize.COMMENT:
                    yield Span(token.start[0], token.start[1] + 1, token.end[0], token.end[1] + 1)
    except (tokenize.TokenError, SyntaxError, ValueError):
        return


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements that run as part of this one."""
    if isinstance(statement, Definition):
        return []
    parts = (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ()))
    return [block for part in parts for name in ("body", "orelse", "finalbody") if (block := getattr(part, name, None))]


def statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Those of one scope, at any depth, in the order written."""
    pending = list(reversed(body))
    while pending:
        yield (statement := pending.pop())
        pending += sorted((each for block in blocks_of(statement) for each in block), key=lambda each: -each.lineno)


def defined_name(statement: ast.stmt) -> str | None:
    """Of a class, a function, or the one variable that is assigned."""
    match statement:
        case ast.ClassDef(name) | ast.FunctionDef(name):
            return name
        case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name), value=ast.expr()):
            return name
    return None


def is_main_guard(statement: ast.stmt) -> bool:
    if not (isinstance(statement, ast.If) and isinstance(test := statement.test, ast.Compare)):
        return False
    sides = {getattr(side, "id", None) or getattr(side, "value", None) for side in (test.left, *test.comparators)}
    return sides == {"__name__", "__main__"} and isinstance(test.ops[0], ast.Eq | ast.In | ast.Is)
