"""A Python file's syntax tree, and the places of its expressions as findings count them."""

from __future__ import annotations

import ast
import linecache
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from convspec.diagnostics import Span, TextEdit
from convspec.readers.python.source import shown

N = TypeVar("N", bound=ast.AST)


class PythonFile:
    """One file of the running program, as `linecache` has it."""

    def __init__(self, path: str, lines: Sequence[str]) -> None:
        self.name = path if path.startswith("<") else shown(path)
        self.lines = lines
        self._by_kind: dict[type, list[Any]] = {}

    @cached_property
    def newline(self) -> str:
        """The file's own, which `lines` do not show."""
        try:
            return "\r\n" if b"\r\n" in Path(self.name).read_bytes() else "\n"
        except OSError:  # as for a notebook's cell
            return "\n"

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Each before those inside it."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(ast.walk(ast.parse("".join(self.lines))))
        except SyntaxError:  # the file has changed since it was imported
            return []

    @cached_property
    def _by_last_line(self) -> dict[int | None, list[ast.expr]]:
        found = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.expr):
                found[node.end_lineno].append(node)
        return found

    @cached_property
    def functions(self) -> dict[tuple[str, int], ast.FunctionDef]:
        """By name and first line, as a code object has them."""
        return {(node.name, [*node.decorator_list, node][0].lineno): node for node in self._of_kind(ast.FunctionDef)}

    def span(self, line: int, start: int, end_line: int, end: int | None) -> Span:
        """From Python's columns, which count bytes from 0. With no `end` it takes the rest of the line."""
        column, end_column = (
            len("".join(self.lines[number - 1 : number]).encode()[:count].decode(errors="ignore")) + 1
            for number, count in ((line, start), (end_line, end))
        )
        return Span(line, column, end_line, end_column, self.name)

    def span_of(self, node: Any) -> Span:
        return self.span(node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)

    def expression(self, span: Span) -> ast.expr | None:
        spans = {node: self.span_of(node) for node in self._by_last_line.get(span.end_line, ())}
        ending = [node for node, own in spans.items() if own.end_column == span.end_column]
        # A method call that is spread over lines starts, for Python, at the method's name.
        exact = (node for node in ending if spans[node][:2] == span[:2])
        return next(exact, next((node for node in ending[::-1] if isinstance(node, ast.Call)), None))

    def operation(self, span: Span) -> ast.AST | None:
        """The expression at `span`, or a statement such as `x += y`."""
        in_place = (node for node in self.around(span, ast.AugAssign) if self.span_of(node) == span)
        return next(in_place, None) or self.expression(span)

    def function_around(self, span: Span) -> ast.FunctionDef | None:
        return next(self.around(span, ast.FunctionDef), None)

    def call_around(self, span: Span) -> Span | None:
        calls = map(self.span_of, self.around(span, ast.Call))
        # What is added after an argument that is itself a call belongs to the outer one.
        return next((own for own in calls if span not in (own, own.end)), None)

    def around(self, span: Span, kind: type[N]) -> Iterator[N]:
        """Innermost first."""
        for node in reversed(self._of_kind(kind)):
            if node.lineno <= span.line <= node.end_lineno and self.span_of(node).holds(span):
                yield node

    def _of_kind(self, kind: type) -> list[Any]:
        if kind not in self._by_kind:
            self._by_kind[kind] = [node for node in self.nodes if isinstance(node, kind)]
        return self._by_kind[kind]

    def path_to(self, module: str) -> str | None:
        """The shortest way in which the file's own imports reach a module, as `F` does `torch.nn.functional`."""
        names: dict[str, str] = {}
        for node in (*self._of_kind(ast.Import), *self._of_kind(ast.ImportFrom)):
            for alias in () if node.col_offset else node.names:
                if isinstance(node, ast.ImportFrom):
                    names[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                else:
                    top = alias.name.partition(".")[0]
                    names[alias.asname or top] = alias.name if alias.asname else top
        ways = (name + module.removeprefix(full) for name, full in names.items() if f"{module}.".startswith(f"{full}."))
        return min(ways, key=len, default=None)

    def appended(self, call: ast.Call, argument: str) -> TextEdit:
        """The edit that gives a call one more argument."""
        span = self.span_of(call)
        inside = span._replace(end_column=span.end_column - 1).end
        last = max(map(self.span_of, (*call.args, *call.keywords)), default=None)
        if last is None:
            return TextEdit(inside, argument)
        is_in_brackets = self.text(last.end.to(inside)).lstrip().startswith(")")
        return TextEdit(inside if is_in_brackets else last.end, f", {argument}")

    def text(self, span: Span, edits: Iterable[TextEdit] = ()) -> str:
        """With edits inside it that do not overlap."""
        pieces, rest = [], span
        for edit in sorted(edits):
            pieces += [self.text(rest.to(edit.span.start)), edit.text]
            rest = edit.span.end.to(span)
        lines = list(self.lines[rest.line - 1 : rest.end_line]) or [""]
        lines[-1] = lines[-1][: rest.end_column - 1]
        return "".join(pieces) + "".join(lines)[rest.column - 1 :]


def edited_texts(edits: Sequence[TextEdit]) -> dict[Path, str]:
    """The whole new text of each file, by its resolved path."""
    texts = {}
    for name, file in {edit.span.file: file_at(edit.span) for edit in edits}.items():
        whole = Span(1, 1, len(file.lines), len(file.lines[-1]) + 1, name)
        texts[Path(name).resolve()] = file.text(whole, [edit for edit in edits if edit.span.file == name])
    return texts


_FILES: dict[tuple[str, str], PythonFile] = {}


def python_file(path: str) -> PythonFile:
    """The text that `linecache` has, which is also what a traceback would show."""
    lines, key = linecache.getlines(path), (path, os.getcwd())  # noqa: PTH109 (it is asked for every operator)
    if key not in _FILES or (lines and _FILES[key].lines is not lines):
        _FILES[key] = PythonFile(path, lines)
    return _FILES[key]


def file_at(span: Span) -> PythonFile:
    return python_file(span.file if span.file.startswith("<") else str(Path.cwd() / span.file))


def arguments(call: ast.Call, parameters: Sequence[str]) -> dict[str, ast.expr]:
    """By name, as far as that can be told: `parameters` are those that may be given by position."""
    found = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    for name, argument in zip(parameters, call.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        found[name] = argument
    return found


def called(call: ast.Call) -> str:
    """`Linear` for `nn.Linear(...)`."""
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")
