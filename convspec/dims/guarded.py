"""Free sizes as a plugin's shape rule sees them.

Inside convspec, `==` and `hash` compare formulas as they are written. In a plugin, `size == 1` and `size in {1, 3}`
ask about the value, and an answer of False would prove one branch for every size. So its rule gets sizes that pass
for integers, and that raise `NotFixed` wherever the value is asked for.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from convspec.dims.functions import equal
from convspec.dims.size import NotFixed

if TYPE_CHECKING:
    from convspec.dims.formula import Formula

F = TypeVar("F", bound=Callable[..., Any])

_asked: ContextVar[list[NotFixed] | None] = ContextVar("asked", default=None)
"""While a plugin's rule runs, each time that it has asked for a value."""


@contextmanager
def guarding() -> Iterator[None]:
    """Run a plugin's rule. A question that had no answer counts even if the rule caught the exception."""
    asked: list[NotFixed] = []
    outside = _asked.set(asked)
    try:
        yield
    finally:
        _asked.reset(outside)
        if asked:
            raise asked[0]


class GuardedSize:
    __slots__ = ("formula",)

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(size, int)` takes the branch that every real size takes."""
        return int

    def _needs_value(self, *_: object) -> NoReturn:
        error = NotFixed(self.formula)
        if (asked := _asked.get()) is not None:
            asked.append(error)
        raise error

    __bool__ = __index__ = __float__ = __hash__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_value

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, int | float):
            return False
        answer = None if isinstance(other, float) else equal(self.formula, unguarded(other))
        return answer if isinstance(answer, bool) else self._needs_value()

    def __neg__(self) -> Any:
        return guarded(-self.formula)

    def __repr__(self) -> str:
        return repr(self.formula)


def guarded(value: Any) -> Any:
    """Sizes, however they are nested, as the rule that is now running is to see them."""
    if _asked.get() is None:
        return value
    from convspec.dims.formula import Formula

    return _mapped(value, lambda item: GuardedSize(item) if type(item) is Formula else item)


def unguarded(value: Any) -> Any:
    return _mapped(value, lambda item: item.formula if type(item) is GuardedSize else item)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_mapped(item, change) for item in value)
    if type(value) is dict:
        return {key: _mapped(item, change) for key, item in value.items()}
    return _mapped(list(value), change) if isinstance(value, Iterator) else change(value)


def for_plugins(function: F) -> F:
    """Let a function on sizes be called from a plugin's rule too."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _asked.get() is None:
            return function(*args, **kwargs)
        args, kwargs = unguarded((args, kwargs))
        inside = _asked.set(None)
        try:
            result = function(*args, **kwargs)
        finally:
            _asked.reset(inside)
        return guarded(result)

    return cast(F, call)


for _name in ("add", "sub", "mul", "floordiv", "mod"):
    _apply = for_plugins(getattr(operator, _name))
    setattr(GuardedSize, f"__{_name}__", lambda self, other, apply=_apply: apply(self, other))
    setattr(GuardedSize, f"__r{_name}__", lambda self, other, apply=_apply: apply(other, self))
