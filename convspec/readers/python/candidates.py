"""The models of a file that declares none."""

from __future__ import annotations

import ast

from convspec.diagnostics.source import Source


def candidates(source: Source, tree: ast.Module) -> list[str]:
    """The classes that no other uses as a part."""
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.bases]
    used = {n.id for node in classes for n in ast.walk(node) if isinstance(n, ast.Name) and n.id != node.name}
    return [node.name for node in classes if node.name not in used]
