"""What the text of a value means: first as YAML 1.1, then as the Python that a parser reads in `args`."""

from __future__ import annotations

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeGuard

import yaml

from convspec import limits
from convspec.diagnostics import fault
from convspec.diagnostics.words import shortened
from convspec.readers.yaml.document import Items, Node, Scalar

_RESOLVER: Any = yaml.resolver.Resolver()
_TYPED = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: base**exponent if abs(exponent) < 64 else math.nan,
}


class Code(str):
    """An expression that a repository would run, such as `nn.LeakyReLU(0.1)`. Here it stays text."""


def value_of(node: Node) -> Any:
    if isinstance(node, Items):
        return [value_of(item) for item in node.items]
    if not isinstance(node, Scalar):
        return {key: value_of(value) for key, value in node.values.items()}
    if len(node.text) > limits.EXPRESSION_CHARACTERS:
        return node.text
    value = _plain(node.text) if node.plain else node.text
    if isinstance(value, int) and abs(value) > limits.INTEGER:
        raise fault("limit-exceeded", f"this number is past the limit of {limits.INTEGER:,}", node.span)
    return value


@lru_cache(maxsize=1024)
def _plain(text: str) -> Any:
    tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))
    try:
        return yaml.safe_load(text) if tag in _TYPED else text
    except ValueError:  # `0x_` looks like a number to the resolver
        return text


def literal(text: str, names: Mapping[str, Any]) -> Any:
    """A string as the ultralytics package reads it: a name, a literal, or else itself. Raises `SyntaxError`."""
    if text in names:
        return names[text]
    try:
        return ast.literal_eval(_parsed(text))
    except (ValueError, TypeError):
        return text


def arithmetic(text: str, names: Mapping[str, Any]) -> Any:
    """A string as the older repositories read it, without running it. Raises `SyntaxError`."""
    tree = _parsed(text)
    try:
        return _computed(tree, names)
    except KeyError:
        return text
    except (ValueError, ArithmeticError):
        return Code(text)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> ast.expr:
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise SyntaxError
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.lstrip(" \t"), mode="eval").body
    except (ValueError, RecursionError, MemoryError):
        raise SyntaxError from None


def _computed(node: ast.expr, names: Mapping[str, Any], depth: int = 0) -> Any:
    def number(operand: ast.expr) -> Any:
        value = _computed(operand, names, depth + 1)
        if not is_number(value):
            raise ValueError
        return value

    match node:
        case _ if depth > limits.NESTING:
            raise ValueError
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names[name]
        case ast.Tuple(items):
            return tuple(_computed(item, names, depth + 1) for item in items)
        case ast.List(items):
            return [_computed(item, names, depth + 1) for item in items]
        case ast.UnaryOp(ast.USub(), operand):
            return -number(operand)
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
            return _OPERATORS[type(operation)](number(left), number(right))
        case ast.Call(ast.Name("int"), [operand], []):
            return int(number(operand))
    raise ValueError


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= limits.INTEGER


def is_integer(value: object, least: float = -math.inf) -> bool:
    """Whether PyTorch takes it for an integer, as it does neither `True` nor `2.0`."""
    return type(value) is int and least <= value <= limits.INTEGER


def is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple)


def written(value: object) -> str:
    """A value as it would be typed in a row."""
    if is_list(value):
        return shortened(f"[{', '.join(map(written, value[:40]))}]", 120)
    return shortened(str(value))
