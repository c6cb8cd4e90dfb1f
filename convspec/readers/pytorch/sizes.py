"""What `x.shape` holds while tracing: real integers where sizes are fixed, and formulas where they are free."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import torch

from convspec.dims import Condition, NotFixed, Size, at_least, ceil_div, equal, maximum, unequal
from convspec.dims.size import EXACT_DENOMINATOR
from convspec.graph import Tensor

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


class Axis(NamedTuple):
    """Where a size was read. It lets a spec say `like: skip` or `_` instead of a number."""

    tensor: Tensor
    position: int


class Fixed(int):
    read_at: Axis

    @classmethod
    def of(cls, size: int, read_at: Axis) -> Self:
        made = cls(size)
        made.read_at = read_at
        return made


class Free(torch.fx.Proxy):  # type: ignore[misc]
    """A formula over a whole number. That is 1, except between `h / 2` and the `math.ceil` around it."""

    def __init__(self, tracer: Tracer, above: Any, below: int = 1, read_at: Axis | None = None) -> None:
        self.tracer = tracer
        self.above = above
        self.below = below
        self.read_at = read_at

    def _made(self, above: Size, below: int = 1) -> Any:
        if isinstance(above, int):
            return above if below == 1 else above / below
        return Free(self.tracer, above, below)

    def _ratio(self, value: Any) -> tuple[Any, int]:
        """Only a fraction that floats hold exactly, so that arithmetic on it is the same as Python's."""
        above, below = (value.above, value.below) if isinstance(value, Free) else value.as_integer_ratio()
        if below.bit_count() != 1 or below > EXACT_DENOMINATOR:
            self._needs_value()
        return above, below

    def _needs_value(self, *_: object) -> NoReturn:
        self.tracer.give_up(NotFixed(self.above))

    def _combined(self, name: str, first: Any, second: Any) -> Any:
        if not all(isinstance(value, int | float | Free) for value in (first, second)):
            if isinstance(first, list | tuple) or isinstance(second, list | tuple):
                self._needs_value()
            return NotImplemented
        (a, b), (c, d) = self._ratio(first), self._ratio(second)
        if name == "mul":
            return self._made(a * c, b * d)
        if name == "truediv":
            return self._made(a * d, b * c) if isinstance(c, int) and c > 0 else self._needs_value()
        if name == "pow":
            return math.prod([first] * c) if isinstance(c, int) and d == 1 and 0 <= c < 64 else self._needs_value()
        return self._made(getattr(operator, name)(a * d, c * b), 1 if name == "floordiv" else b * d)

    def _compared(self, test: Callable[[Size], Condition], other: Any) -> Any:
        if not isinstance(other, int | float | Free):
            return NotImplemented
        above, below = self._ratio(other)
        return self.tracer.branches.decide(test(self.above * below - above * self.below))

    def __eq__(self, other: object) -> Any:
        return self._compared(lambda excess: equal(excess, 0), other)

    def __ne__(self, other: object) -> Any:
        return self._compared(lambda excess: unequal(excess, 0), other)

    def __lt__(self, other: Any) -> Any:
        return self._compared(lambda excess: at_least(-1, excess), other)

    def __le__(self, other: Any) -> Any:
        return self._compared(lambda excess: at_least(0, excess), other)

    def __gt__(self, other: Any) -> Any:
        return self._compared(lambda excess: at_least(excess, 1), other)

    def __ge__(self, other: Any) -> Any:
        return self._compared(lambda excess: at_least(excess, 0), other)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return self._made(-self.above, self.below)

    def __abs__(self) -> Any:
        return self._made(maximum(self.above, -self.above), self.below)

    def __floor__(self) -> Any:
        return self._made(self.above // self.below)

    def __ceil__(self) -> Any:
        return self._made(ceil_div(self.above, self.below))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    __index__ = __int__ = __float__ = __round__ = __trunc__ = _needs_value

    def __hash__(self) -> int:
        return hash((self.above, self.below))

    def __repr__(self) -> str:
        return str(self.above) if self.below == 1 else f"({self.above})/{self.below}"

    def __format__(self, _: str) -> str:
        return repr(self)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a free size has no `{name}`")


def _define(name: str) -> None:
    setattr(Free, f"__{name}__", lambda self, other: self._combined(name, self, other))
    setattr(Free, f"__r{name}__", lambda self, other: self._combined(name, other, self))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    _define(_name)


class Sizes(tuple[Any, ...]):
    """`torch.Size` holds only integers."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Sizes(found) if isinstance(index, slice) else found

    def numel(self) -> Any:
        return math.prod(self)


def shape_of(tracer: Tracer, tensor: Tensor) -> Any:
    sizes = [
        Fixed.of(size, Axis(tensor, axis)) if isinstance(size, int) else Free(tracer, size, 1, Axis(tensor, axis))
        for axis, size in enumerate(tensor.shape or ())
    ]
    return Sizes(sizes) if any(isinstance(size, Free) for size in sizes) else torch.Size(sizes)


def plain(value: Any) -> Any:
    """An argument as a layer takes it: numbers, formulas and lists of them."""
    if isinstance(value, Free):
        if value.below != 1:
            raise NotFixed(value.above)
        return value.above
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, slice):
        return slice(plain(value.start), plain(value.stop), plain(value.step))
    if isinstance(value, Fixed):
        return int(value)
    # NumPy's numbers, and tensors that hold one.
    return value.item() if hasattr(value, "item") and not isinstance(value, torch.fx.Proxy) else value


def read_from(sizes: Any) -> Tensor | None:
    """The tensor whose spatial sizes these are, if they were read from one."""
    axes: list[Any] = [getattr(size, "read_at", None) for size in sizes] if isinstance(sizes, list | tuple) else []
    if not axes or None in axes:
        return None
    tensor: Tensor = axes[0].tensor
    return tensor if axes == [Axis(tensor, axis) for axis in range(2, len(tensor.shape or ()))] else None
