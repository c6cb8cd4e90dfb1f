"""Sizes in generated code: a number where one is needed, and otherwise read from a tensor at run time."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from convspec.analysis.space import SizeSpace
from convspec.dims import Size, Undecided, all_of, evaluate, names_in, substitute, symbol, unequal


def only_value(size: Size, space: SizeSpace) -> int | None:
    """The value of `size`, if it is the same at all sizes at which the network runs."""
    if isinstance(size, int):
        return size
    try:
        example = space.complete(space.runs, {})
        if example is None:
            return None
        value = evaluate(size, example)
        return value if space.smallest(all_of([space.runs, unequal(size, value)])) is None else None
    except Undecided:
        return None


def expression(size: Size, axes: Iterable[tuple[Size, str]], function: Callable[[str], str]) -> str | None:
    """`size` as code, from code for some axes and for `min`, `max` and `floor`. None if the axes do not settle it."""
    solved: dict[str, Size] = {}
    code: dict[str, str] = {}
    for length, text in axes:
        if len(names := names_in(length)) != 1 or not names <= names_in(size) - solved.keys():
            continue
        (name,) = names
        offset = evaluate(length, {name: 0})
        factor = evaluate(length, {name: 1}) - offset
        if factor > 0 and length == symbol(name) * factor + offset:
            stand_in = f"axis{len(code)}_"
            solved[name], code[stand_in] = (symbol(stand_in) - offset) // factor, text
    if solved.keys() != names_in(size):
        return None
    tree = ast.parse(str(substitute(size, solved)), mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = code.get(node.id) or function(node.id)
    return ast.unparse(tree)
