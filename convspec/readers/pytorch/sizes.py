"""The numbers that `forward` computes from free sizes. They pass for `int` and `float`, in Python and in PyTorch."""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch

from convspec.dims import Condition, Size, all_of, at_least, ceil_div, divisible, equal, maximum, minimum, scaled
from convspec.dims.formula import Formula
from convspec.dims.operations import isqrt
from convspec.graph import Tensor
from convspec.readers.pytorch import quotients, size_text
from convspec.readers.pytorch.quotients import Quotient

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

_HIGHEST_POWER = 64


class TensorAxis(NamedTuple):
    """Where a size was read. It lets a spec say `like: skip` or `_` instead of a number."""

    tensor: Tensor
    position: int


class FixedInt(int):
    """A number that remembers where it was read."""

    read_at: TensorAxis

    @classmethod
    def of(cls, size: int, read_at: TensorAxis) -> Self:
        made = cls(size)
        made.read_at = read_at
        return made


class Symbolic:
    """What `FreeInt` and `FreeFloat` share."""

    tracer: Tracer
    quotient: Quotient | None
    """None for a float of which nothing is known."""

    def concrete(self) -> Any:
        """The real number, which takes one path for each value."""
        raise NotImplementedError

    def __trunc__(self) -> Any:
        return self

    def _needed(self) -> Any:
        self.tracer.shadows.install_for_caller()
        return self.concrete()

    def _compared(self, name: str, other: Any) -> Any:
        if not is_number(other):
            return NotImplemented
        if isinstance(other, float) and not isinstance(other, Symbolic) and not math.isfinite(other):
            return getattr(operator, name)(0, other)
        condition = _comparison(self.tracer, name, self, other)
        if condition is None:
            if any(getattr(each, "from_data", False) for each in (self, other)):
                return self.tracer.builder.guess(on_data=True)
            return getattr(operator, name)(self._needed(), concrete(other))
        if name not in ("eq", "ne") and not isinstance(self.tracer.builder.assumed.reduced(condition), bool):
            self.tracer.shadows.install_for_caller()  # it may be `min` or `max` that asks
        return self.tracer.builder.decide(condition)

    def __bool__(self) -> bool:
        return bool(self._compared("ne", 0))

    def __int__(self) -> int:
        if size_text.is_printing():
            return 0
        self.tracer.shadows.install_for_caller()
        return int(concrete(math.trunc(self)))

    def __float__(self) -> float:
        return 0.0 if size_text.is_printing() else float(self._needed())

    def __neg__(self) -> Any:
        return arithmetic("sub", 0, self)

    def __pos__(self) -> Self:
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return arithmetic("floordiv", self, other), arithmetic("mod", self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return arithmetic("floordiv", other, self), arithmetic("mod", other, self)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self.tracer.shadows.ufunc(function, method, inputs, options)

    def __format__(self, spec: str) -> str:
        is_read = size_text.needs_the_number(sys._getframe(1), self.tracer.memos)
        return format(self.concrete(), spec) if is_read else self._text()

    def __repr__(self) -> str:
        return (
            repr(self.concrete()) if size_text.needs_the_number(sys._getframe(1), self.tracer.memos) else self._text()
        )

    def _text(self) -> str:
        raise NotImplementedError

    def __deepcopy__(self, _: object) -> Self:
        return self

    def item(self) -> Self:
        """As for NumPy's numbers, whose place it may have taken."""
        return self

    def astype(self, kind: Any) -> Any:
        import numpy as np

        return math.trunc(self) if np.issubdtype(np.dtype(kind), np.integer) else arithmetic("mul", self, 1.0)

    @property
    def node(self) -> Any:
        """PyTorch's own C++ asks for this where no `__torch_function__` comes first, as in `torch.Tensor(h, w)`."""
        self.tracer.shadows.install_for_caller(for_constructor=True)
        return self.tracer.builder.give_up(f"`{self}` is not a fixed number")


class FreeInt(Symbolic, torch.SymInt):  # type: ignore[misc]
    def __init__(self, tracer: Tracer, formula: Formula, read_at: TensorAxis | None = None) -> None:
        self.tracer = tracer
        self.formula = formula
        self.read_at = read_at

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    @property
    def size(self) -> Size:
        return self.tracer.builder.assumed.simplified(self.formula)

    @property
    def quotient(self) -> Quotient:  # type: ignore[override]
        return Quotient(self.size)

    def concrete(self) -> int:
        return self.tracer.builder.number(self.formula)

    def __index__(self) -> int:
        return size if isinstance(size := self.size, int) else int(self._needed())

    def __hash__(self) -> int:
        return hash(size) if isinstance(size := self.size, int) else self.tracer.shadows.hash_of(self)

    def __abs__(self) -> Any:
        return as_number(self.tracer, maximum(self.size, -self.size))

    def __round__(self, digits: int | None = None) -> Any:
        return self if not digits or digits > 0 else round(self.concrete(), digits)

    __floor__ = __ceil__ = Symbolic.__trunc__

    def __lshift__(self, bits: Any) -> Any:
        return self * 2 ** operator.index(bits)

    def __rshift__(self, bits: Any) -> Any:
        return self // 2 ** operator.index(bits)

    def __rlshift__(self, number: int) -> int:
        return number << self.concrete()

    def __rrshift__(self, number: int) -> int:
        return number >> self.concrete()

    def __and__(self, mask: Any) -> Any:
        """`n & 7` and `n & ~7` are arithmetic. Any other mask needs the number."""
        mask = operator.index(mask)
        if (mask + 1).bit_count() == 1 and mask >= 0:
            return self % (mask + 1)
        return self - self % -mask if mask.bit_count() == 1 and mask < 0 else self.concrete() & mask

    def __or__(self, mask: Any) -> Any:
        return self + mask - (self & mask)

    def __xor__(self, mask: Any) -> Any:
        return self + mask - 2 * (self & mask)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Any:
        return -1 - self

    def bit_length(self) -> int:
        return self.concrete().bit_length()

    def _text(self) -> str:
        return str(self.size)


class FreeFloat(Symbolic, torch.SymFloat):  # type: ignore[misc]
    """Most only ever scale a tensor, so nothing need be known of one until it is rounded or compared."""

    def __init__(
        self,
        tracer: Tracer,
        quotient: Quotient | None,
        compute: Callable[[], float],
        *,
        floor: Callable[[], Size] | None = None,
        square: Size | None = None,
        from_data: bool = False,
    ) -> None:
        self.tracer = tracer
        self.quotient = quotient
        self.concrete = compute  # type: ignore[method-assign]
        self.floor = floor
        """Its floor, where a formula follows the rounding of floats."""
        self.square = square
        """The size that it is the square root of."""
        self.from_data = from_data

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def _roundable(self, offset: Fraction = Fraction(0)) -> Quotient | None:
        """The quotient, if rounding errors cannot carry it across an integer plus `offset`."""
        if (q := self.quotient) is None or q.faithful:
            return q
        near = divisible(
            q.numerator * offset.denominator - q.denominator * offset.numerator, q.denominator * offset.denominator
        )
        return None if self.tracer.builder.assumed.possible(near) else q

    def __floor__(self) -> Any:
        if q := self._roundable():
            return as_number(self.tracer, q.numerator // q.denominator)
        if self.square is not None:
            return as_number(self.tracer, isqrt(self.square))
        return as_number(self.tracer, self.floor()) if self.floor else math.floor(self.concrete())

    def __ceil__(self) -> Any:
        if q := self._roundable():
            return as_number(self.tracer, ceil_div(q.numerator, q.denominator))
        if self.square is not None and self.tracer.builder.decide(at_least(self.square, 1)):
            return as_number(self.tracer, isqrt(self.square - 1) + 1)
        return math.ceil(self.concrete())

    def __trunc__(self) -> Any:
        if not self.quotient and not self.floor:
            return math.trunc(self.concrete()) if self.square is None else math.floor(self)
        same_sign = self.quotient.numerator if self.quotient else plain(math.floor(self))
        return math.floor(self) if self.tracer.builder.decide(at_least(same_sign, 0)) else math.ceil(self)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            return applied(lambda value: round(value, digits), self)
        if q := self._roundable(Fraction(1, 2)):  # a half goes to the even side
            n, d = q.numerator, q.denominator
            return as_number(self.tracer, (2 * n + d) // (4 * d) + (2 * n + 3 * d - 1) // (4 * d))
        if self.square is not None:
            return as_number(self.tracer, (isqrt(4 * self.square) + 1) // 2)
        return round(self.concrete())

    def __abs__(self) -> Any:
        q = self.quotient
        return _float(self.tracer, q and q._replace(numerator=maximum(q.numerator, -q.numerator)), abs, self)

    def is_integer(self) -> bool:
        return bool(math.floor(self) == math.ceil(self))

    def __hash__(self) -> int:
        return self.tracer.shadows.hash_of(self)

    def _text(self) -> str:
        return f"({self.quotient.numerator})/({self.quotient.denominator})" if self.quotient else "a float"


def _define(name: str) -> None:
    setattr(Symbolic, f"__{name}__", lambda self, other: arithmetic(name, self, other))
    setattr(Symbolic, f"__r{name}__", lambda self, other: arithmetic(name, other, self))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    _define(_name)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Symbolic, f"__{_name}__", lambda self, other, name=_name: self._compared(name, other))


def is_number(value: Any) -> bool:
    return isinstance(value, Symbolic | numbers.Real)


def as_number(tracer: Tracer, size: Size) -> Any:
    size = tracer.builder.assumed.simplified(size)
    return size if isinstance(size, int) else FreeInt(tracer, size)


def concrete(value: Any) -> Any:
    return value.concrete() if isinstance(value, Symbolic) else value


def applied(function: Callable[..., float], *operands: Any) -> Any:
    """A float of which only the way to compute it is known."""
    tracer = next(each.tracer for each in operands if isinstance(each, Symbolic))
    return _float(tracer, None, function, *operands)


def _extremum(real: Callable[..., Any], formula: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Python's `max` or `min`. Of whole numbers it gives a formula, where comparing them would be a branch."""
    items = [*args[0]] if len(args) == 1 else [*args]
    free = [item for item in items if isinstance(item, FreeInt)]
    if free and "key" not in options and all(isinstance(item, numbers.Integral) for item in items):
        return as_number(free[0].tracer, reduce(formula, plain(items)))
    return real(items, **options)


greatest, least = partial(_extremum, max, maximum), partial(_extremum, min, minimum)


def square_root(value: Any) -> Any:
    root, q = applied(math.sqrt, value), _quotient(value)
    if q and q.faithful and q.denominator == 1:
        if isinstance(q.numerator, int) or not value.tracer.builder.decide(at_least(q.numerator, 0)):
            return math.sqrt(concrete(value) if isinstance(q.numerator, int) else -1)
        root.square = q.numerator
    return root


def _float(tracer: Tracer, quotient: Quotient | None, function: Callable[..., float], *operands: Any) -> Any:
    def compute() -> float:
        return function(*map(concrete, operands))

    if quotient and quotient.faithful and isinstance(quotient.numerator, int) and isinstance(quotient.denominator, int):
        return quotient.numerator / quotient.denominator
    return FreeFloat(tracer, quotient, compute, from_data=any(getattr(each, "from_data", False) for each in operands))


def _quotient(value: Any) -> Quotient | None:
    return value.quotient if isinstance(value, Symbolic) else quotients.of_number(value)


def arithmetic(name: str, a: Any, b: Any) -> Any:
    """One of Python's operators, where at least one operand is symbolic."""
    tracer = (a if isinstance(a, Symbolic) else b).tracer
    if not is_number(a) or not is_number(b):
        return NotImplemented
    if name in ("floordiv", "mod") and isinstance(b, FreeInt) and not (isinstance(a, int) and plain(a) in (0, b.size)):
        b = as_number(tracer, tracer.builder.without_choices(b.size))
        if not isinstance(a, Symbolic) and not isinstance(b, Symbolic):
            return getattr(operator, name)(a, b)
    function, p, q = getattr(operator, name), _quotient(a), _quotient(b)
    if name in ("truediv", "floordiv", "mod") and q and tracer.builder.decide(equal(q.numerator, 0)):
        raise ZeroDivisionError("division by zero")
    if name == "pow":
        return _power(a, b)
    are_whole = isinstance(a, numbers.Integral) and isinstance(b, numbers.Integral)
    if p and q and are_whole and name != "truediv":
        return as_number(tracer, function(p.numerator, q.numerator))
    made = _float(tracer, p and q and quotients.combined(tracer.builder, name, p, q), function, a, b)
    size, scale = (a, b) if isinstance(a, FreeInt) else (b, a)
    if name == "mul" and isinstance(size, FreeInt) and isinstance(made, FreeFloat) and type(scale) is float:
        made.floor = (lambda: scaled(size.size, scale)) if 0 < scale < math.inf else None
    return made


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Symbolic):
        return base ** concrete(exponent) if isinstance(exponent, FreeInt) else applied(operator.pow, base, exponent)
    if exponent == 0.5:
        return square_root(base)
    if exponent in range(_HIGHEST_POWER):
        return math.prod([base] * int(exponent), start=1 if isinstance(exponent, numbers.Integral) else 1.0)
    return applied(operator.pow, base, exponent)


def _comparison(tracer: Tracer, name: str, a: Any, b: Any) -> Condition | None:
    """None if only the floats themselves can tell."""
    assumed, (p, q) = tracer.builder.assumed, (_quotient(a), _quotient(b))
    if getattr(a, "square", None) is not None and q and q.is_exact and assumed.always(at_least(q.numerator, 0)):
        p, q = Quotient(a.square), Quotient(q.numerator * q.numerator, q.denominator * q.denominator)
    elif getattr(b, "square", None) is not None and isinstance(a, FreeInt):
        return _comparison(tracer, {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}.get(name, name), b, a)
    return p and q and quotients.compared(assumed, name, p, q)


class Sizes(tuple[Any, ...]):
    """A `torch.Size` with free sizes. Comparing two is one branch, not one for each axis."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return torch.Size

    @property
    def _tracer(self) -> Tracer:
        return next(size for size in self if isinstance(size, FreeInt)).tracer

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return as_shape(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> Any:
        return Sizes((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __eq__(self, other: object) -> bool:
        if (
            not isinstance(other, tuple)
            or len(self) != len(other)
            or not all(isinstance(n, int) for n in (*self, *other))
        ):
            return tuple(self) == other
        builder = self._tracer.builder
        return bool(builder.decide(all_of(map(builder.assumed.equal, plain(self), plain(other)))))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def numel(self) -> Any:
        return math.prod(self)

    def __repr__(self) -> str:
        is_read = size_text.needs_the_number(sys._getframe(1), self._tracer.memos)
        return f"torch.Size({[concrete(size) if is_read else size for size in self]})"


def as_shape(sizes: Any) -> Any:
    return Sizes(sizes) if any(isinstance(size, FreeInt) for size in sizes) else torch.Size(sizes)


def plain(value: Any) -> Any:
    """An argument as a layer takes it: numbers, formulas and lists of them. A symbolic float stays as it is."""
    if type(value) is int or isinstance(value, FreeFloat):
        return value
    if isinstance(value, FreeInt):
        return value.size
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, slice):
        return slice(plain(value.start), plain(value.stop), plain(value.step))
    if isinstance(value, FixedInt):
        return int(value)
    return plain(value.tolist()) if hasattr(value, "tolist") else value  # NumPy's numbers, and tensors


def read_from(sizes: Any) -> Tensor | None:
    """The tensor whose spatial sizes these are, if they were read from one."""
    axes: list[Any] = [getattr(size, "read_at", None) for size in sizes] if isinstance(sizes, list | tuple) else []
    if not axes or None in axes:
        return None
    tensor: Tensor = axes[0].tensor
    return tensor if axes == [TensorAxis(tensor, axis) for axis in range(2, len(tensor.shape or ()))] else None
