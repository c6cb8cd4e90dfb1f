"""What the names in a spec's expressions stand for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from convspec import limits
from convspec.diagnostics import Span, fault
from convspec.diagnostics.words import shortened
from convspec.dims import Condition
from convspec.dims.expression import Evaluator, ExpressionError, Value
from convspec.readers.spec.model import LIST_DEPTH, words

Require: TypeAlias = Callable[[Condition, str], None]


class ValueCount:
    """Counts the values that a spec expands to. A short one can repeat a long list or expression very often."""

    def __init__(self) -> None:
        self.left = limits.YAML_VALUES
        self.span: Span | None = None
        """What is being expanded."""

    def spend(self, values: int) -> None:
        self.left -= values
        if self.left < 0:
            limit = f"the limit of {limits.YAML_VALUES:,} values"
            raise fault(
                "limit-exceeded", f"with blocks and repeats expanded, the spec has more than {limit}", self.span
            )


class Scope:
    """The names that an expression can see. Each is worked out on first use, so they may be declared in any order."""

    def __init__(
        self, parent: Scope | None = None, channels: Callable[[], Value] | None = None, **values: Value
    ) -> None:
        self.values = values
        self.expanded: ValueCount = parent.expanded if parent else ValueCount()
        self._parent = parent
        self._channels = channels
        self._pending: dict[str, Callable[[], Value]] = {}
        self._open: list[str] = []

    def define(self, name: str, compute: Callable[[], Value]) -> None:
        self.expanded.spend(1)
        self._pending[name] = compute

    def evaluate(self, value: Any, require: Require, wanted: type | None = None) -> Value:
        """`value` with every expression in it worked out. `wanted` is int or float, if it is known which."""
        try:
            result = self._evaluate(value, require, wanted)
        except RecursionError:  # each expression is shallow enough, but not all that name one another
            raise _too_deep() from None
        self._measure(result)
        return result

    def _evaluate(self, value: Any, require: Require, wanted: type | None) -> Value:
        if isinstance(value, list):
            return [self._evaluate(item, require, wanted) for item in value]
        if not isinstance(value, str):
            return value
        if value.isidentifier():
            return self.lookup(value)
        self.expanded.spend(len(value) // 2)
        return Evaluator(self.lookup, require, wanted)(value)

    def _measure(self, value: Value, depth: int = 0) -> None:
        """Count a value against the limit. Lists that name other lists could otherwise double with each name."""
        if isinstance(value, list):
            if depth == LIST_DEPTH:
                raise ExpressionError(f"lists are nested deeper than the limit of {LIST_DEPTH}", "limit-exceeded")
            self.expanded.spend(len(value))
            for item in value:
                self._measure(item, depth + 1)
        elif not depth:
            self.expanded.spend(1)

    def lookup(self, name: str) -> Value:
        scope: Scope | None = self
        while scope is not None:
            # In a block's `params: {width: width}` the default is the name outside.
            is_own_default = scope._open[-1:] == [name] and scope._parent is not None
            if not is_own_default and (name in scope.values or name in scope._pending):
                return scope._own(name)
            scope = scope._parent
        if name.lower() == "channels" and self._channels is not None:
            return self._channels()
        if name.lower() in words():
            return words()[name.lower()]
        if name in self._open:
            raise _circular(name)
        raise ExpressionError(f"unknown name `{shortened(name)}`", "unknown-name")

    def _own(self, name: str) -> Value:
        if name not in self.values:
            if name in self._open:
                raise _circular(name)
            if len(self._open) > limits.NESTING:
                raise _too_deep()
            self._open.append(name)
            try:
                self.values[name] = self._pending[name]()
            finally:
                self._open.pop()
        return self.values[name]


def _circular(name: str) -> ExpressionError:
    return ExpressionError(f"`{shortened(name)}` is defined in terms of itself", "unknown-name")


def _too_deep() -> ExpressionError:
    message = f"names and their expressions are nested deeper than the limit of {limits.NESTING}"
    return ExpressionError(message, "limit-exceeded")
