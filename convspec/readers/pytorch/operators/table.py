"""PyTorch's operators by name. A rule takes the tracer, then the operator's own arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch

from convspec.readers.pytorch.memory import Order
from convspec.readers.pytorch.sizes import plain
from convspec.readers.pytorch.tensor import Traced, leaves

Value: TypeAlias = Any
"""A tensor, traced or real, or whatever else an operator is given."""
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Value])

_AUGMENTED = ("add", "sub", "mul", "div", "truediv", "pow", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift")
_ASSIGNMENTS = {f"__i{name}__": name for name in _AUGMENTED} | {"__setitem__": "setitem"}
_RANDOM = {
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "normal", "bernoulli"),
    *("uniform", "random", "exponential", "poisson", "multinomial", "cauchy", "geometric", "log_normal"),
}


class TorchCall(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        """As PyTorch has it, such as `add_`, `__eq__`, or `T` for that attribute."""
        name: str = self.function.__name__
        return str(getattr(self.function.__self__, "__name__", "attribute")) if name == "__get__" else name

    @property
    def shown(self) -> str:
        """For a message."""
        return self.name.strip("_")

    @property
    def operation(self) -> str:
        """The same for a function, its method, its operator and its form in place."""
        return _ASSIGNMENTS.get(self.name) or self.shown

    @property
    def target(self) -> Any:
        """The tensor that it writes to, if any."""
        name = self.function.__name__
        in_place = name in _ASSIGNMENTS or (name.endswith("_") and name[-2] != "_") or self.kwargs.get("inplace")
        first = self.args[0] if self.args else self.kwargs.get("tensor")
        target = first if in_place else self.kwargs.get("out")
        return target if isinstance(target, torch.Tensor) else None

    @property
    def is_random(self) -> bool:
        """Apart from the first values of a weight."""
        return self.function.__name__.removesuffix("_") in _RANDOM and not isinstance(self.target, torch.nn.Parameter)

    @property
    def inputs(self) -> list[Traced]:
        return self.arguments(Traced)

    def arguments(self, kind: type[T]) -> list[T]:
        """Those of one type, however deeply they are nested."""
        return [leaf for leaf in leaves((self.args, self.kwargs)) if isinstance(leaf, kind)]

    def argument(self, position: int, *names: str) -> Any:
        by_name = next((self.kwargs[name] for name in names if name in self.kwargs), None)
        return self.args[position] if position < len(self.args) else by_name


class OperatorRule(NamedTuple):
    translate: Callable[..., Value] | None = None
    family: Callable[..., Value] | None = None
    """A rule that many operators share, for where `translate` has none. It gets the call and its `probe`."""
    view: bool = False
    """The result may share the memory of the first argument. The rule gives its strides."""
    layout: Order | None = None
    """The result's order in memory. With None, it is not known unless the rule gives the strides."""
    stores: bool = False
    """A real first operand is stored in the layer, and is no layer of its own."""
    reads: int | None = None
    """How many of its arguments give values to the result, if not all do. With 0, its rule says what that holds."""


OPERATORS: dict[str, OperatorRule] = {}


def _register(name: str, **fields: Any) -> None:
    OPERATORS[name] = OPERATORS.get(name, OperatorRule())._replace(**fields)


def translates(names: str, **traits: Any) -> Callable[[F], F]:
    """Register a rule under names split at spaces. A name with `{n}` passes the number of spatial axes first.

    `F.name` is the function of `torch.nn.functional` alone, where another operator has the same name.
    """

    def register(translate: F) -> F:
        for name in names.split():
            for n in (1, 2, 3) if "{n}" in name else (0,):
                _register(name.format(n=n), translate=partial(translate, n) if n else translate, **traits)
        return translate

    return register


def family(names: str, **traits: Any) -> Callable[[F], F]:
    """Register one shape rule for many operators, as `OperatorRule.family`."""

    def register(rule: F) -> F:
        for name in names.split():
            _register(name, family=rule, **traits)
        return rule

    return register


def find(call: TorchCall) -> OperatorRule | None:
    home = getattr(call.function, "__module__", None) or "torch"
    name = call.name if call.name in OPERATORS else call.operation.removeprefix("special_")
    if home == "torch.nn.functional" and f"F.{name}" in OPERATORS:
        return OPERATORS[f"F.{name}"]
    # Another library's function of the same name may do anything.
    if home.startswith("torch._ops.") or home.partition(".")[0] != "torch":
        return OPERATORS.get(f"{home.removeprefix('torch._ops.')}.{name}")
    return OPERATORS.get(name) or (OPERATORS["pointwise"] if has_tag(call.operation, "pointwise") else None)


@cache
def has_tag(name: str, tag: str) -> bool:
    """Whether PyTorch's own declaration of an operator says so."""
    packet = getattr(torch.ops.aten, name, None) if name.isidentifier() else None
    overloads = packet.overloads() if hasattr(packet, "overloads") else ()  # type: ignore[union-attr]
    return any(getattr(torch.Tag, tag) in getattr(packet, overload).tags for overload in overloads)


def listed(*arguments: Any) -> list[Any]:
    """PyTorch takes `x.view(a, b)` and `x.view((a, b))` alike, and one axis or a list of them."""
    return list(arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple) else arguments)


def per_axis(value: Any, n: int) -> list[Any]:
    """One size for each of `n` axes, where one may serve them all."""
    sizes: list[Any] = plain(listed(value))
    return sizes * n if len(sizes) == 1 else sizes
