"""PyTorch's operators by name. A translation takes the tracer, then the operator's own arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from convspec.readers.pytorch.witness import Call

Value: TypeAlias = Any
"""A tensor, traced or real, or whatever else an operator is given."""
F = TypeVar("F", bound=Callable[..., Value])

_ASSIGNMENTS = {f"__i{name}__": name for name in ("add", "sub", "mul", "div", "truediv", "pow", "floordiv", "mod")}
_ASSIGNMENTS |= {"__iand__": "and", "__ior__": "or", "__ixor__": "xor", "__setitem__": "setitem"}


class Operator(NamedTuple):
    translate: Callable[..., Value]
    view: bool
    """Whether the result may share the memory of the first argument."""


OPERATORS: dict[str, Operator] = {}


def translates(names: str, *, view: bool = False) -> Callable[[F], F]:
    """Register a translation under names split at spaces. A name with `{n}` passes the rank first."""

    def register(translate: F) -> F:
        for name in names.split():
            if "{n}" in name:
                OPERATORS.update({name.format(n=n): Operator(partial(translate, n), view) for n in (1, 2, 3)})
            else:
                OPERATORS[name] = Operator(translate, view)
        return translate

    return register


def find(call: Call) -> tuple[Operator | None, bool]:
    """The translation, and whether the call writes to its first argument."""
    name = call.name
    in_place = name in _ASSIGNMENTS or (name.endswith("_") and not name.endswith("__") and name not in ("and_", "or_"))
    # Another library's function of the same name may do anything.
    home = "torch" if isinstance(call.target, str) else getattr(call.target, "__module__", None) or "torch"
    known = home.partition(".")[0] in ("torch", "_operator") and not home.startswith("torch._ops")
    found = OPERATORS.get(_ASSIGNMENTS.get(name, name.strip("_"))) if known else None
    return found, in_place or bool(call.kwargs.get("inplace"))


def listed(*arguments: Any) -> list[Any]:
    """PyTorch takes `x.view(a, b)` and `x.view((a, b))` alike, and one axis or a list of them."""
    return list(arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple) else arguments)
