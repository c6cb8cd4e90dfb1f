"""Gives an expression another value, and keeps the arithmetic that its author wrote it in."""

from __future__ import annotations

import ast
import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Replacements = Mapping[ast.expr, str]

_OPERATIONS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
_MOST_FACTORS = 5


def replacements(node: ast.expr, old: Any, new: Any, parts: Sequence[int] = ()) -> Replacements | None:
    """New texts for parts of `node`, whose value is `old`. None if that value is a variable's.

    `parts` are the sizes that `new` is really made of, as a flattened shape or joined channels are.
    """
    if isinstance(node, ast.Tuple | ast.List) and not isinstance(new, str):
        olds, news = ([*each] if isinstance(each, list | tuple) else [each] * len(node.elts) for each in (old, new))
        if len(node.elts) == len(olds) == len(news):
            return each_of(node.elts, olds, news, parts)
    if all(isinstance(each, list | tuple) and len(each) == 1 for each in (old, new)):  # as in `LayerNorm(48)`
        old, new = old[0], new[0]
    is_count = type(new) is int and type(old) is int
    if (
        is_count
        and isinstance(node, ast.BinOp)
        and (found := _product(node, old, new, parts) or _sum(node, new, parts))
    ):
        return found
    return {node: literal(new)} if is_literal(node) else None


def each_of(
    nodes: Sequence[ast.expr], olds: Sequence[Any], news: Sequence[Any], parts: Sequence[int] = ()
) -> Replacements | None:
    found = [
        replacements(node, old, new, parts) for node, old, new in zip(nodes, olds, news, strict=True) if old != new
    ]
    return None if None in found else {node: text for each in found for node, text in (each or {}).items()}


def literal(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(tuple(value) if isinstance(value, list) else value)


def is_literal(node: ast.expr) -> bool:
    """Whether it is made of numbers alone."""
    kinds = ast.Constant | ast.BinOp | ast.UnaryOp | ast.Tuple | ast.List
    return all(isinstance(part, kinds) for part in ast.walk(node) if isinstance(part, ast.expr))


def _number(node: ast.expr) -> int | None:
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def _factors(node: ast.expr) -> Iterator[tuple[ast.expr, int]]:
    """Each with its power."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        yield from (*_factors(node.left), *_factors(node.right))
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow) and _number(node.right) in (2, 3):
        yield node.left, _number(node.right) or 1
    else:
        yield node, 1


def _product(node: ast.BinOp, old: int, new: int, parts: Sequence[int]) -> Replacements | None:
    """`16 * 5 * 5` becomes `16 * 4 * 4`, and `width * 2` becomes `width * 4`."""
    factors = [*_factors(node)]
    numbers = [(factor, value, power) for factor, power in factors if (value := _number(factor))]
    written = math.prod(value**power for _, value, power in numbers)
    if not 0 < len(numbers) <= _MOST_FACTORS or not old or new * written % old:
        return None
    wanted = new * written // old
    sizes = [*parts, *([math.prod(parts[1:])] if len(parts) > 2 else [])]
    choices = [
        dict.fromkeys([value, *sizes, *([wanted * value // written] if power == 1 else [])])
        for _, value, power in numbers
    ]

    def spelt(values: Sequence[int]) -> list[int]:
        return [value for value, (*_, power) in zip(values, numbers, strict=True) for _ in range(power)]

    def oddness(values: Sequence[int]) -> tuple[int, ...]:
        """The factors should be the real sizes, in their order, and as few as can be should change."""
        changed = [was for value, (_, was, _) in zip(values, numbers, strict=True) if value != was]
        unreal = (Counter(spelt(values)) - Counter(sizes)).total()
        misplaced = sum(a != b for a, b in zip(spelt(values)[::-1], parts[::-1], strict=False))
        return unreal, len(changed), misplaced, len(set(values)), -max(changed, default=0)

    fitting = [values for values in itertools.product(*choices) if math.prod(spelt(values)) == wanted]
    if not fitting:
        return None
    best = min(fitting, key=oddness)
    if list(best) == [1] and len(factors) == 2 and (other := next(f for f, _ in factors if f is not numbers[0][0])):
        return {node: ast.unparse(other)} if factors[0][1] == factors[1][1] == 1 else None
    return {factor: str(value) for value, (factor, was, _) in zip(best, numbers, strict=True) if value != was}


def _sum(node: ast.BinOp, new: int, parts: Sequence[int]) -> Replacements | None:
    """`64 + 32` becomes `64 + 64`: the term changes that is none of the real parts."""
    found = []
    for term in (each for each in ast.walk(node) if isinstance(each, ast.Constant) and _number(each) is not None):
        at_0, at_1 = _value(node, {term: 0}), _value(node, {term: 1})
        if at_0 is not None and at_1 is not None and at_1 != at_0:
            value, rest = divmod(new - at_0, at_1 - at_0)
            if value > 0 and not rest:
                found.append(((value not in parts, term.value in parts, value % 8 != 0), term, value))
    best = min(found, key=lambda each: each[0], default=None)
    return best and {best[1]: str(best[2])}


def _value(node: ast.expr, changed: Mapping[ast.expr, int]) -> int | None:
    if not isinstance(node, ast.BinOp) or type(node.op) not in _OPERATIONS:
        return changed.get(node, _number(node))
    left, right = _value(node.left, changed), _value(node.right, changed)
    return None if left is None or right is None else _OPERATIONS[type(node.op)](left, right)
