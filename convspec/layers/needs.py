"""How a shape rule states what it requires."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from convspec.diagnostics import Severity
from convspec.dims import (
    Condition,
    Size,
    all_of,
    any_of,
    divisible,
    equal,
    maximum,
    names_in,
    shape_text,
    simplest,
    unequal,
)
from convspec.layers.options import sizes_in


class Need(NamedTuple):
    """A condition, and what to say when it fails. `{name}` in the texts is filled from `values`."""

    condition: Condition
    rule: str
    template: str
    values: Mapping[str, Any]
    option: str | None = None
    """The option at fault."""
    axis: int | None = None
    """The axis of the first input at fault."""
    help: str | None = None
    severity: Severity = "error"

    @property
    def message(self) -> str:
        return self.fill(self.template)

    @property
    def names(self) -> frozenset[str]:
        """The names in the sizes that it speaks of, even when the condition is plainly false."""
        return names_in(*sizes_in(tuple(self.values.values())))

    def fill(self, template: str) -> str:
        shown = {name: shape_text(value) if isinstance(value, tuple) else value for name, value in self.values.items()}
        return template.format_map(shown) if shown else template


class NoShape(Exception):
    """Leaves a shape rule once a requirement has failed at every size."""


class Needs:
    """Collects requirements. A rule calls it, and may then go on as if the condition held."""

    def __init__(self, unknowns: Collection[str] = (), *, past_merges: bool = False) -> None:
        self.found: list[Need] = []
        self.implied: list[Size] = []
        """Sizes of the output that are positive whenever the rule's requirements hold."""
        self._unknowns = unknowns
        self._past_merges = past_merges
        """Whether a merge goes on past sizes that differ. Its requirements are those that name their `operands`."""

    def __call__(
        self,
        condition: Condition,
        rule: str,
        message: str,
        *,
        option: str | None = None,
        axis: int | None = None,
        help: str | None = None,
        stops: bool = True,
        **values: Any,
    ) -> None:
        """Require `condition`. Pass `stops=False` if the output's shape is clear even when it fails."""
        if condition is not True:
            self.found.append(Need(condition, rule, message, values, option, axis, help))
            if condition is False and stops and not (self._past_merges and "operands" in values):
                raise NoShape

    def as_declared(self, option: str, declared: Size, actual: Size, found: str, **more: Any) -> None:
        """Require that an option which only describes a size is right. `found` says what `{actual}` is."""
        message = f"`{option}` is {{declared}}, but {found}"
        matches = equal(actual, declared)
        self(matches, "shape-mismatch", message, option=option, declared=declared, actual=actual, **more)

    def same_size(self, a: Size, b: Size, message: str, *, axis: int, **values: Any) -> None:
        """Require that two inputs agree on an axis. `message` may use `{a}` and `{b}`."""
        self(equal(a, b), "shape-mismatch", message, option="from", axis=axis, a=a, b=b, **values)

    def in_groups(self, count: Size, noun: str, groups: Size) -> None:
        message = "{count} {noun} do not divide into {groups} groups"
        sizes: dict[str, Any] = {"count": count, "noun": noun, "groups": groups}
        self(divisible(count, groups), "not-divisible", message, option="groups", stops=False, **sizes)

    def prefer(
        self, condition: Condition, rule: str, message: str, *, option: str | None = None, **values: Any
    ) -> None:
        """Warn if `condition` fails at a size at which the network runs."""
        if condition is not True:
            self.found.append(Need(condition, rule, message, values, option, severity="warning"))

    def prefer_same(self, a: Size, b: Size, option: str) -> None:
        """Warn if two sizes broadcast without being equal."""
        message = "{a} and {b} broadcast only because one of them shrank to 1"
        self.prefer(equal(a, b), "accidental-broadcast", message, option=option, a=a, b=b)

    def possible(self, condition: Condition) -> bool:
        """False only if `condition` fails whenever its one free size is positive."""
        if isinstance(condition, bool):
            return condition
        from convspec.dims.single import possible

        return not condition.names.isdisjoint(self._unknowns) or possible(condition)

    def broadcast(self, a: Size, b: Size, message: str, *, axis: int, **values: Any) -> Size:
        """Require that two sizes broadcast, and give the result. `message` may use `{a}` and `{b}`."""
        if b in (a, 1):
            return a
        if a == 1:
            return b
        if self._unknowns:  # they are never solved by way of an accidental broadcast
            self.same_size(a, b, message, axis=axis, **values)
            return simplest((a, b))
        fits = any_of([equal(a, b), equal(a, 1), equal(b, 1)])
        self(fits, "shape-mismatch", message, option="from", axis=axis, a=a, b=b, **values)
        self.prefer_same(a, b, "from")
        whole = [size for size, other in ((a, b), (b, a)) if not self._may_stretch(size, other)]
        return simplest(whole) if whole else maximum(a, b)

    def _may_stretch(self, size: Size, other: Size) -> bool:
        return self.possible(all_of([equal(size, 1), unequal(other, 1), unequal(other, 0)]))
