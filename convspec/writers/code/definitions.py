"""The helpers and imports that a generated file may need. It gets only those that it uses."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from textwrap import dedent

from convspec.writers.code.names import PYTHON, Namespace


class Definitions:
    def __init__(self, package: str, imports: Sequence[tuple[str, str]]) -> None:
        """`imports` are names with their lines, in the order that they are written."""
        self._imports = imports
        self._sources: dict[str, str] = {}
        self._uses: dict[str, set[str]] = {}
        self._made: dict[tuple[str, str], str] = {}
        self.names = Namespace(PYTHON, dict(imports), self._sources, joiner="")
        """The file's global names."""
        self.add(resources.files(package).joinpath("helpers.py.in").read_text("utf-8"))

    def add(self, source: str) -> None:
        source = dedent(source)
        lines = source.splitlines()
        for node in ast.parse(source).body:
            if not isinstance(node, ast.ClassDef | ast.FunctionDef):
                raise TypeError("`define` takes only classes and functions; put an import inside the one that needs it")
            first = min(part.lineno for part in (node, *node.decorator_list))
            text = "\n".join(lines[first - 1 : node.end_lineno])
            if node.name in self.names and self._sources.get(node.name) != text:
                raise TypeError(f"the generated file already has another `{node.name}`")
            self._sources[node.name], self._uses[node.name] = text, _names_read(node)

    def once(self, wanted: str, source: str) -> str:
        """Define `source`, with a free name for its `$name`, unless the same is already there. Gives that name."""
        if (wanted, source) not in self._made:
            name = self._made[wanted, source] = Namespace(self.names, joiner="").take(wanted)
            self.add(source.replace("$name", name))
        return self._made[wanted, source]

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def file(self, docstring: str, parts: Sequence[str]) -> str:
        used = self._closure(_names_read(ast.parse("\n".join(parts))))
        imports = "\n".join(line for name, line in self._imports if name in used)
        imports = re.sub(r"(from \w+ import )(.+)\n\1", r"\1\2, ", imports)
        helpers = [source for name, source in self._sources.items() if name in used]
        return "\n\n\n".join([f'"""{docstring}"""\n\n{imports}', *helpers, *parts]) + "\n"

    def _closure(self, names: Iterable[str]) -> set[str]:
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._uses.get(name, ())
        return found


def _names_read(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
