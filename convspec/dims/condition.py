"""Conditions on sizes. One that holds always or never is a plain `bool`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypeGuard

from convspec.dims.size import Size

if TYPE_CHECKING:
    from convspec.dims.comparison import Comparison

Relation: TypeAlias = Literal["zero", "nonnegative", "multiple"]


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


Open: TypeAlias = "Comparison | Junction"
"""A condition that depends on names."""
Condition: TypeAlias = "bool | Comparison | Junction"


def is_related(value: int, relation: Relation, modulus: int) -> bool:
    if relation == "multiple":
        return value % modulus == 0
    return value == 0 if relation == "zero" else value >= 0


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
    denials = (part for part in parts if not isinstance(part, Junction) and not part.affirmed)
    if any(denial._replace(affirmed=True) in parts for denial in denials):
        return not every
    return Junction(every, tuple(parts)) if len(parts) > 1 else next(iter(parts), every)


def negated(condition: Condition) -> Condition:
    if isinstance(condition, bool):
        return not condition
    if isinstance(condition, Junction):
        return _junction(not condition.every, map(negated, condition.parts))
    return condition.negated()


def affirms(condition: Condition, relation: Relation) -> TypeGuard[Comparison]:
    """Whether `condition` is one comparison, which says that this relation holds."""
    return not isinstance(condition, bool | Junction) and condition.relation == relation and condition.affirmed


def conjuncts(condition: Open) -> tuple[Open, ...]:
    return condition.parts if isinstance(condition, Junction) and condition.every else (condition,)


def comparisons_in(condition: Open) -> Iterator[Comparison]:
    for part in condition.parts if isinstance(condition, Junction) else (condition,):
        yield from comparisons_in(part) if isinstance(part, Junction) else (part,)


def given(condition: Condition, values: Mapping[str, Size]) -> Condition:
    """What is left of `condition` once names are replaced."""
    if isinstance(condition, bool) or condition.names.isdisjoint(values):
        return condition
    if isinstance(condition, Junction):
        return condition.with_parts(given(part, values) for part in condition.parts)
    return condition.with_value(condition.value.substitute(values))


def holds(condition: Condition, values: Mapping[str, int]) -> bool:
    """Whether `condition` is true, given a value for every name in it."""
    if isinstance(condition, bool):
        return condition
    if isinstance(condition, Junction):
        return (all if condition.every else any)(holds(part, values) for part in condition.parts)
    return is_related(condition.value.evaluate(values), condition.relation, condition.modulus) == condition.affirmed
