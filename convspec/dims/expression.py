"""Integer expressions in a spec. Python's parser reads them; nothing is ever evaluated as code."""

from __future__ import annotations

import ast
import keyword
import operator
import re
import warnings
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any, TypeAlias

from convspec import limits
from convspec.diagnostics import ConvspecError
from convspec.diagnostics.words import shortened
from convspec.dims.condition import Condition
from convspec.dims.functions import divisible, maximum, minimum, unequal
from convspec.dims.size import Size, fixed, product

Value: TypeAlias = Any
"""What a name can stand for: a size, a float, a bool, a word, or a list of values."""

_ARITHMETIC: dict[type[ast.AST], Callable[[Any, Any], Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS = {"min": minimum, "max": maximum}
_LITERALS = {"true": True, "false": False}
_SYNTAX = (
    *(ast.BinOp, ast.Pow, ast.UnaryOp, ast.USub, ast.UAdd, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.IfExp, ast.Compare, ast.Call, ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Subscript),
    *_ARITHMETIC,
    *_COMPARISONS,
)
_KEYWORDS = ("if", "else", "and", "or", "not", "True", "False")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_LEADING_ZEROS = re.compile(r"(?<![\w.])0+(?=\d)")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?")
_OTHER_BASE = re.compile(r"(?<![\w.])0[xXoObB]\w")


class ExpressionError(ConvspecError):
    def __init__(self, message: str, rule: str = "schema") -> None:
        super().__init__(message)
        self.rule = rule


class CommaPair(list[Value]):
    """`1,5`: a list of two, or 1.5 with a decimal comma. What it is used for tells which, if anything does."""

    text = ""

    @property
    def decimal(self) -> Value:
        return bounded(float(self.text.replace(",", ".")))


@lru_cache(maxsize=2**14)
def parse(text: str) -> ast.expr:
    shown = shortened(text)
    if len(text) > limits.EXPRESSION_CHARACTERS:
        limit = f"{limits.EXPRESSION_CHARACTERS:,} characters"
        raise ExpressionError(f"this expression is longer than the limit of {limit}", "limit-exceeded")
    try:
        tree = _python_tree(_LEADING_ZEROS.sub("", " ".join(text.split())))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExpressionError(f"`{shown}` is not a number or an expression") from None
    if _OTHER_BASE.search(text):
        raise ExpressionError(f"`{shown}` is not a decimal number")
    level: list[ast.AST] = [tree]
    for _ in range(limits.NESTING * 2):
        for node in level:
            _check_syntax(node, shown)
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise ExpressionError(f"`{shown}` is nested deeper than the limit of {limits.NESTING * 2}", "limit-exceeded")


def _python_tree(text: str) -> ast.expr:
    """Python would refuse a name such as `in`, and respell one such as `µ`, so it is shown stand-ins for those."""
    names: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        name = match[0]
        if name in _KEYWORDS or not name.isidentifier() or (name.isascii() and not keyword.iskeyword(name)):
            return name
        names[other := f"{'_' * len(text)}{len(names)}"] = name
        return other

    if "#" in text:
        raise SyntaxError("Python would take the rest for a comment")
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(_NAME.sub(stand_in, text), mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            node.func.id = node.func.id.lower()
    return tree


def _check_syntax(node: ast.AST, shown: str) -> None:
    if isinstance(node, ast.BitXor):
        raise ExpressionError(f"`^` in `{shown}` is not a power; write `{shown.replace('^', '**')}`")
    if isinstance(node, ast.Call):
        function = getattr(node.func, "id", None)
        if function == "floor":  # formulas print with it, so it gets copied into specs
            raise ExpressionError(f"`{shown}` uses `floor`, which an expression lacks: {_instead_of_floor(node)}")
        if function not in _FUNCTIONS or len(node.args) < 2:
            raise ExpressionError(f"`{shown}` may call only `min` and `max`, with two or more values")
    if not isinstance(node, _SYNTAX) or (isinstance(node, ast.Constant) and not isinstance(node.value, int | float)):
        raise ExpressionError(f"`{shown}` may use only names, numbers, `+ - * / // % **`, `min`, `max` and `if`")


def _instead_of_floor(call: ast.Call) -> str:
    if any(isinstance(node, ast.Constant) and isinstance(node.value, float) for node in ast.walk(call)):
        return "a free size times a decimal rounds as the framework's floats do, so fix that size, or use -1 or `like`"
    return "`//` divides and rounds down"


def names_used(text: str) -> list[str]:
    nodes = list(ast.walk(parse(text)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = (node.id for node in nodes if isinstance(node, ast.Name) and node not in called)
    return [name for name in dict.fromkeys(names) if name not in _LITERALS]


class Evaluator:
    """Evaluates expressions. `require` hears what must hold for a division to make sense.

    `wanted` is what the result is for, if that is known. Where it is a float, `/` gives fractions. Elsewhere only
    `3/4` or `1/x` does, and any other division must be exact, as it must be on a free size.
    """

    def __init__(
        self, lookup: Callable[[str], Value], require: Callable[[Condition, str], None], wanted: type | None = int
    ) -> None:
        self._wanted = wanted
        self._lookup = lookup
        self._require = require

    def __call__(self, text: str) -> Value:
        tree = parse(text)
        if _DECIMAL_COMMA.fullmatch(text):
            pair = CommaPair(self._value(tree))
            pair.text = text
            return pair
        if self._wanted is int and isinstance(tree, ast.BinOp):
            return bounded(self._binary(tree, whole=True))
        return self._value(tree)

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value):
                return bounded(value)
            case ast.Name(name):
                return _LITERALS[name] if name in _LITERALS else self._lookup(name)
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
            case ast.Subscript(items, index):
                return self._item(node, self._value(items), fixed(self._integer(index)))
            case ast.UnaryOp(ast.Not(), operand):
                return not self._known(operand)
            case ast.UnaryOp(sign, operand):
                return self._number(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp():
                return bounded(self._binary(node))
            case ast.BoolOp(kind, parts):
                return (all if isinstance(kind, ast.And) else any)(map(self._known, parts))
            case ast.Compare(left, relations, others):
                sides = [_in_numbers(self._value(side)) for side in (left, *others)]
                return all(map(self._compare, relations, sides, sides[1:]))
            case ast.IfExp(test, body, otherwise):
                return self._value(body if self._known(test) else otherwise)
            case ast.Call(ast.Name(name), arguments):
                return reduce(_FUNCTIONS[name], map(self._integer, arguments))
        raise AssertionError(node)

    def _binary(self, node: ast.BinOp, *, whole: bool = False) -> Value:
        if isinstance(node.op, ast.Pow):
            return _power(self._integer(node.left), fixed(self._integer(node.right)))
        a, b = self._number(node.left), self._number(node.right)
        if isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod) and b == 0:
            raise ExpressionError(f"`{ast.unparse(node)}` divides by zero")
        if isinstance(a, float) or isinstance(b, float):
            return _with_floats(node.op, *(x if isinstance(x, float) else fixed(x) for x in (a, b)))
        if isinstance(node.op, ast.Div):
            literal = isinstance(node.left, ast.Constant) and (a == 1 or isinstance(node.right, ast.Constant))
            if isinstance(a, int) and isinstance(b, int) and not whole and (literal or self._wanted is float):
                return _with_floats(node.op, a, b)
            self._require(divisible(a, b), f"`{ast.unparse(node)}` is not exact: {b} does not divide {a}")
        elif isinstance(node.op, ast.FloorDiv | ast.Mod):
            self._require(unequal(b, 0), f"`{ast.unparse(node)}` divides by zero")
        return _ARITHMETIC[type(node.op)](a, b)

    def _item(self, node: ast.expr, items: Value, index: int) -> Value:
        if not isinstance(items, list) or not -len(items) <= index < len(items):
            raise ExpressionError(f"`{ast.unparse(node)}` asks for item {index} of {shortened(str(items))}")
        return items[index]

    def _compare(self, relation: ast.cmpop, a: Value, b: Value) -> bool:
        if not isinstance(relation, ast.Eq | ast.NotEq) and not all(isinstance(x, int | float) for x in (a, b)):
            raise ExpressionError(f"cannot order `{shortened(str(a))}` and `{shortened(str(b))}`")
        return _COMPARISONS[type(relation)](a, b)

    def _known(self, node: ast.expr) -> Value:
        value = self._value(node)
        return value if isinstance(value, list) else _in_numbers(value)

    def _number(self, node: ast.expr) -> Value:
        value = self._value(node)
        if isinstance(value, CommaPair):
            return value.decimal
        if value is None or isinstance(value, str | list | bool):
            raise ExpressionError(f"`{ast.unparse(node)}` is {shortened(str(value))}, where a number is needed")
        return value

    def _integer(self, node: ast.expr) -> Size:
        value: Size | float = self._number(node)
        if isinstance(value, float):
            raise ExpressionError(f"`{ast.unparse(node)}` is {value}, where a whole number is needed")
        return value


def _in_numbers(value: Value) -> Value:
    """`value`, which may hold no formula: `==` would compare those as written."""
    if isinstance(value, list):
        return [_in_numbers(item) for item in value]
    return value if value is None or isinstance(value, float | str) else fixed(value)


def _with_floats(operation: ast.operator, a: float, b: float) -> float:
    """A width multiplier such as `64 * 0.5` gives an integer wherever the result is whole."""
    from fractions import Fraction

    def exact(number: float) -> Fraction:
        simple = Fraction(number).limit_denominator()  # so that a third times 3 is 1
        return simple if float(simple) == number else Fraction(str(number))

    x, y = exact(a), exact(b)
    result = x / y if isinstance(operation, ast.Div) else _ARITHMETIC[type(operation)](x, y)
    bounded(int(result))
    return int(result) if result.denominator == 1 else float(result)


def _power(base: Size, exponent: int) -> Size:
    if exponent < 0:
        raise ExpressionError(f"`{base} ** {exponent}` is not a whole number")
    if base in (-1, 0, 1):
        return int(fixed(base) ** exponent)
    return product([base] * min(exponent, limits.INTEGER.bit_length() + 1))


def bounded(value: Value) -> Value:
    """`value`, unless it holds a number past the limit."""
    numbers = [value] if isinstance(value, int | float) else [value.constant, *(k for k, _ in value.terms)]
    if not all(abs(number) <= limits.INTEGER for number in numbers):
        raise ExpressionError(f"this number is above the limit of {limits.INTEGER:,}", "limit-exceeded")
    return int(value) if isinstance(value, float) and value.is_integer() else value
