"""Conditions on sizes. One that holds always or never is a plain `bool`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from convspec.dims.size import NotFixed, Size

if TYPE_CHECKING:
    from convspec.dims.formula import Formula

Relation: TypeAlias = Literal["zero", "nonnegative", "multiple"]


class Comparison(NamedTuple):
    """`value` is zero, is at least zero, or is a multiple of `modulus`; or, if not `affirmed`, it is not."""

    value: Formula
    relation: Relation
    modulus: int = 0
    affirmed: bool = True

    @property
    def names(self) -> frozenset[str]:
        return self.value.names

    def __bool__(self) -> bool:
        raise NotFixed(self.value)

    def __str__(self) -> str:
        from convspec.dims.comparing import comparison_text

        return comparison_text(self)


class Junction(NamedTuple):
    """Every one of `parts` holds, or at least one does."""

    every: bool
    parts: tuple[Comparison | Junction, ...]

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(part.names for part in self.parts))

    def with_parts(self, parts: Iterable[Condition]) -> Condition:
        return _junction(self.every, parts)

    def __bool__(self) -> bool:
        return bool(self.parts[0])  # raises NotFixed

    def __str__(self) -> str:
        texts = (f"({part})" if isinstance(part, Junction) else str(part) for part in self.parts)
        return (" and " if self.every else " or ").join(texts)


Open: TypeAlias = Comparison | Junction
"""A condition that depends on names."""
Condition: TypeAlias = bool | Comparison | Junction


def compare(value: Size, relation: Relation, modulus: int = 0) -> Condition:
    if isinstance(value, int):
        return _test(value, relation, modulus)
    from convspec.dims.comparing import normal_form

    return normal_form(value, relation, modulus)


def _test(value: int, relation: Relation, modulus: int) -> bool:
    if relation == "multiple":
        return value % modulus == 0
    return value == 0 if relation == "zero" else value >= 0


def equal(a: Size, b: Size) -> Condition:
    return a == b or compare(a - b, "zero")


def unequal(a: Size, b: Size) -> Condition:
    return negated(equal(a, b))


def at_least(a: Size, b: Size) -> Condition:
    return compare(a - b, "nonnegative")


def at_most(a: Size, b: Size) -> Condition:
    return compare(b - a, "nonnegative")


def divisible(a: Size, divisor: Size) -> Condition:
    if not isinstance(divisor, int):
        return all_of([unequal(divisor, 0), equal(a % divisor, 0)])
    return divisor != 0 and compare(a, "multiple", abs(divisor))


def all_of(conditions: Iterable[Condition]) -> Condition:
    return _junction(True, conditions)


def any_of(conditions: Iterable[Condition]) -> Condition:
    return _junction(False, conditions)


def _junction(every: bool, conditions: Iterable[Condition]) -> Condition:
    parts: dict[Open, None] = {}  # a set that keeps its order
    for condition in conditions:
        if isinstance(condition, bool):
            if condition != every:
                return condition
        elif isinstance(condition, Junction) and condition.every == every:
            parts.update(dict.fromkeys(condition.parts))
        else:
            parts[condition] = None
    denials = (part for part in parts if isinstance(part, Comparison) and not part.affirmed)
    if any(denial._replace(affirmed=True) in parts for denial in denials):
        return not every
    return Junction(every, tuple(parts)) if len(parts) > 1 else next(iter(parts), every)


def negated(condition: Condition) -> Condition:
    if isinstance(condition, bool):
        return not condition
    if isinstance(condition, Junction):
        return _junction(not condition.every, map(negated, condition.parts))
    if condition.relation == "nonnegative":
        return at_most(condition.value, -1)
    if condition.modulus == 2 and condition.affirmed:
        return divisible(condition.value + 1, 2)
    return condition._replace(affirmed=not condition.affirmed)


def conjuncts(condition: Open) -> tuple[Open, ...]:
    return condition.parts if isinstance(condition, Junction) and condition.every else (condition,)


def comparisons_in(condition: Open) -> Iterator[Comparison]:
    for part in condition.parts if isinstance(condition, Junction) else (condition,):
        yield from comparisons_in(part) if isinstance(part, Junction) else (part,)


def with_value(comparison: Comparison, value: Size) -> Condition:
    """The same comparison, made of another value."""
    condition = compare(value, comparison.relation, comparison.modulus)
    return condition if comparison.affirmed else negated(condition)


def given(condition: Condition, values: Mapping[str, Size]) -> Condition:
    """What is left of `condition` once names are replaced."""
    if isinstance(condition, bool) or condition.names.isdisjoint(values):
        return condition
    if isinstance(condition, Junction):
        return condition.with_parts(given(part, values) for part in condition.parts)
    return with_value(condition, condition.value.substitute(values))


def holds(condition: Condition, values: Mapping[str, int]) -> bool:
    """Whether `condition` is true, given a value for every name in it."""
    if isinstance(condition, bool):
        return condition
    if isinstance(condition, Junction):
        return (all if condition.every else any)(holds(part, values) for part in condition.parts)
    return _test(condition.value.evaluate(values), condition.relation, condition.modulus) == condition.affirmed
