"""What `x.shape` holds while tracing: real integers where sizes are fixed, and formulas where they are free."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self, TypeVar

import torch

from convspec.dims import Condition, NotFixed, Size, at_least, ceil_div, equal, maximum, unequal
from convspec.graph import Tensor
from convspec.readers.importing.ratios import Operand, Ratio, aligned, not_fixed, over, times

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


T = TypeVar("T")
_HIGHEST_POWER = 64


class Axis(NamedTuple):
    """Where a size was read. It lets a spec say `like: skip` or `_` instead of a number."""

    tensor: Tensor
    position: int


class Fixed(int):
    """A number that remembers where it was read."""

    read_at: Axis

    @classmethod
    def of(cls, size: int, read_at: Axis) -> Self:
        made = cls(size)
        made.read_at = read_at
        return made


class Free(torch.fx.Proxy):  # type: ignore[misc]
    """A formula. It is a whole number, except between `h / 2` and the `math.ceil` around it."""

    def __init__(self, tracer: Tracer, ratio: Ratio, read_at: Axis | None = None, *, is_float: bool = False) -> None:
        self.tracer = tracer
        self.ratio = ratio
        self.read_at = read_at
        self.is_float = is_float
        """Even a whole float, such as `h * 2.0`, is no size to PyTorch."""

    def _made(self, ratio: Ratio, *, is_float: bool = False) -> Any:
        if not isinstance(ratio.numerator, int):
            return Free(self.tracer, ratio, is_float=is_float)
        return ratio.numerator / ratio.denominator if is_float else ratio.numerator

    def _needs_value(self, *_: object) -> NoReturn:
        self.tracer.give_up(not_fixed(self.ratio))

    def _exactly(self, function: Callable[[Operand, Operand], T], *operands: int | float | Free) -> T:
        try:
            return function(*(each.ratio if isinstance(each, Free) else each for each in operands))
        except NotFixed as error:
            self.tracer.give_up(error)

    def _combined(self, name: str, first: Any, second: Any) -> Any:
        if isinstance(first, list | tuple) or isinstance(second, list | tuple):
            self._needs_value()
        if not all(isinstance(value, int | float | Free) for value in (first, second)):
            return NotImplemented
        if name == "pow":
            if isinstance(second, Free) or second not in range(_HIGHEST_POWER):
                self._needs_value()
            return math.prod([first] * int(second))
        is_float = name == "truediv" or any(
            x.is_float if isinstance(x, Free) else isinstance(x, float) for x in (first, second)
        )
        if name in ("mul", "truediv"):
            return self._made(self._exactly(times if name == "mul" else over, first, second), is_float=is_float)
        a, b, below = self._exactly(aligned, first, second)
        return self._made(Ratio(getattr(operator, name)(a, b), 1 if name == "floordiv" else below), is_float=is_float)

    def _compared(self, test: Callable[[Size], Condition], other: Any) -> Any:
        if not isinstance(other, int | float | Free):
            return NotImplemented
        own, others, _ = self._exactly(aligned, self, other)
        return self.tracer.branches.decide(test(own - others))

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
        return self._made(Ratio(-self.ratio.numerator, self.ratio.denominator), is_float=self.is_float)

    def __abs__(self) -> Any:
        return self._made(
            Ratio(maximum(self.ratio.numerator, -self.ratio.numerator), self.ratio.denominator), is_float=self.is_float
        )

    def __floor__(self) -> Any:
        return self._made(Ratio(self.ratio.numerator // self.ratio.denominator))

    def __ceil__(self) -> Any:
        return self._made(Ratio(ceil_div(self.ratio.numerator, self.ratio.denominator)))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    __index__ = __int__ = __float__ = __round__ = __trunc__ = _needs_value

    def __hash__(self) -> int:
        return hash((self.ratio.numerator, self.ratio.denominator))

    def __repr__(self) -> str:
        return str(self.ratio)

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
        Fixed.of(size, Axis(tensor, axis)) if isinstance(size, int) else Free(tracer, Ratio(size), Axis(tensor, axis))
        for axis, size in enumerate(tensor.shape or ())
    ]
    return Sizes(sizes) if any(isinstance(size, Free) for size in sizes) else torch.Size(sizes)


def plain(value: Any) -> Any:
    """An argument as a layer takes it: numbers, formulas and lists of them."""
    if isinstance(value, Free):
        if value.is_float:
            raise not_fixed(value.ratio)
        return value.ratio.numerator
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
