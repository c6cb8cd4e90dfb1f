"""Checks that indices lie within their axis, where they come from constants and sizes and not from an input's values.

That is how a table of 512 positions limits a sequence's length: its indices are a `Range` up to that length.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import add, floordiv, mul, sub
from typing import TYPE_CHECKING, NamedTuple

from convspec import limits
from convspec.dims import (
    NotFixed,
    Size,
    all_of,
    any_of,
    at_least,
    at_most,
    ceil_div,
    equal,
    fixed,
    maximum,
    minimum,
    names_in,
    negated,
    product,
    unequal,
)
from convspec.graph import Tensor, upstream
from convspec.layers import Needs
from convspec.readers.importing.errors import Unsupported
from convspec.readers.onnx.call import NodeCall, Value, is_integer
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.folding import plain, rounded

if TYPE_CHECKING:
    from convspec.readers.onnx.importer import OnnxImporter

_SAME_ORDER = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Floor", "Ceil", "Round")
_SAME_VALUES = (*_SAME_ORDER, "Expand", "Transpose", "Tile")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
_SOME_VALUES = ("Slice", "Split", "Gather", "GatherND", "GatherElements", "ReduceMax", "ReduceMin")
_POINTWISE = ("Cast", "Add", "Sub", "Mul", "Div", "Log", "Abs", "Neg", "Min", "Max")
_SHORT_CHAIN = 10  # past it, the test of a `Where` no longer narrows the bounds


class Bounds(NamedTuple):
    """The least and the greatest that a tensor's values can be. None is no bound."""

    low: Size | None = None
    high: Size | None = None
    exact: bool = False
    """Whether both are among its values, unless it is empty."""


_ZERO = Bounds(0, 0, True)


class AxisPosition(NamedTuple):
    """The values at one position of an axis, such as the rows among stacked coordinates."""

    axis: int
    position: int


class Indices:
    """Works out bounds of tensors from the nodes that made them, by interval arithmetic."""

    def __init__(self, importer: OnnxImporter, *, in_a_branch: bool = False) -> None:
        self._importer = importer
        self._in_a_branch = in_a_branch
        self.known: dict[tuple[Value, AxisPosition | None], Bounds] = {}
        """For a whole tensor, or for a part of it."""

    def require_inside(
        self,
        call: NodeCall,
        indices: Value,
        size: Size,
        column: int | None = None,
        least: Size | None = None,
        length: Size | None = None,
    ) -> None:
        """Require that `indices`, or those in one `column` of the last axis, fit an axis of `size`.

        They may count from its end, unless `least` says where they start. Each may start a run of `length` positions.
        """
        empty = [equal(each, 0) for each in call.shape_of(indices)]
        if least is None:
            call.require(any_of([at_least(size, 1), *empty]), "there is no position to take from an axis of size 0")
        if True in empty:
            return
        with call.reading_values():
            low, high, exact = self._bounds(indices, None if column is None else _column(indices, column), 0)
            if low is not None and high is not None:
                high += 0 if length is None else length - 1
                fits = all_of([at_least(low, -size if least is None else least), at_most(high, size - 1)])
                if exact and (self._importer.is_from_sizes(indices) or not call.depends_on_values(low, high)):
                    noun, last = ("length", high + 1) if length == 0 else ("position", high)
                    taken = f"{noun} {{last}}" if low == last else f"{noun}s from {{low}} to {{last}}"
                    message = f"it takes {taken}, but the axis has {{size}}"
                    message += "" if least is None else ", and none below {least} may be taken"
                    call.require(any_of([fits, *empty]), message, low=low, last=last, size=size, least=least)
                    return
                if call.builder.assumed and not call.builder.assumed.satisfiable(negated(fits)):
                    return
            self._leave_open(call, indices, "indices", "lie within their axis")

    def joined_in(self, indices: Value) -> list[Value]:
        """The parts of indices that a `Concat` has made of an input's values and of others, which can be checked."""
        parts = [indices]
        for part in parts:
            producer = self._importer.producers.get(part) if isinstance(part, Tensor) else None
            if producer and producer.operator == "Concat" and not self._importer.is_from_sizes(part):
                parts += [each for each in dict.fromkeys(producer.every_value()) if each not in parts]
        return parts

    def require_nonzero(self, call: NodeCall, divisor: Value) -> None:
        with call.reading_values():
            if isinstance(divisor, ConstTensor) and divisor.is_readable:
                for size in map(plain, divisor.array.flat) if divisor.is_symbolic else [int(divisor.array.all())]:
                    call.require(unequal(size, 0), "it divides by {size}, which must not be 0", size=size)
            elif self._importer.is_from_sizes(divisor) and not self.are_all_positive(call, divisor):
                self._leave_open(call, divisor, "divisors", "differ from 0")

    def _leave_open(self, call: NodeCall, value: Value, noun: str, claim: str) -> None:
        """Make the result partial, unless an input's values settle the matter."""
        if isinstance(value, ConstTensor) and not value.is_readable:
            call.leave_unchecked(f"`{call.path}` has too many {noun} to read", hints=())
        elif self._importer.is_from_sizes(value):
            call.leave_unchecked(f"the {noun} of `{call.path}` could not be shown to {claim}")

    def are_all_positive(self, call: NodeCall, value: Value) -> bool:
        return self._importer.is_from_sizes(value) and _is_from(call, 1, self._bounds(value, None, 0).low)

    def _bounds(self, value: Value, part: AxisPosition | None, depth: int) -> Bounds:
        if part and (part.axis < 0 or (value.shape or ())[part.axis] == 1):  # it broadcasts along that axis
            part = None
        if (value, part) not in self.known:
            found = Bounds()
            with suppress(NotFixed, Unsupported):
                if isinstance(value, ConstTensor):
                    found = _of_constant(value, part)
                elif value in self._importer.producers and depth < limits.NESTING:
                    found = self._of_output(value, part, depth + 1)
            self.known[value, part] = found
        return self.known[value, part]

    def _of_output(self, y: Tensor, part: AxisPosition | None, depth: int) -> Bounds:
        call = self._importer.producers[y]
        operator, shape = call.operator, call.shape(y)

        def of(index: int, at: AxisPosition | None = None) -> Bounds:
            return self._bounds(call.value(index), at, depth)

        if y.dtype == "bool" and operator not in (*_SAME_VALUES, "ConstantOfShape"):
            return Bounds(0, 1)
        if part is not None:
            return self._of_part(y, part, depth)
        if operator == "Gather" and (index := call.stored(1)) and index.size == 1:
            axis, length = call.axis_attribute(0), call.x_shape[call.axis_attribute(0)]
            if isinstance(length, int) and length:
                return of(0, AxisPosition(axis, index.items()[0] % length))
        if operator == "ReduceSum" and len(axes := call.axes(1, len(call.x_shape))) == 1:
            count = fixed(call.x_shape[axes[0]])
            terms = (of(0, AxisPosition(axes[0], position)) for position in range(count))
            return reduce(partial(_arithmetic, call, "Add"), terms, _ZERO) if count <= limits.RANK else Bounds()
        if operator in _SAME_VALUES:
            return _after_cast(of(0), y)
        if operator in _SOME_VALUES:
            return of(0)._replace(exact=False)
        if operator == "Range":
            start, step = call.number(0, "start"), call.number(2, "delta")
            if not isinstance(start, float) and isinstance(step, int):
                last = start + step * (shape[0] - 1)
                return Bounds(start, last, True) if step > 0 else Bounds(last, start, True)
            return _union([of(0), of(1)])
        if operator == "NonZero" and len(call.x_shape) == 1:
            return Bounds(0, call.x_shape[0] - 1, exact=shape[1:] == call.x_shape)
        if operator == "ConstantOfShape":
            return _of_constant(call.attributes.get("value", ConstTensor.of(0)), None)
        if operator == "Concat":
            return _union([of(index) for index in range(len(call.values))])
        if operator in ("ScatterND", "ScatterElements") and _replaces(call):
            return _union([of(0), of(2)])
        if operator == "Where":
            return _union([self._where_chosen(call, index, depth) for index in (1, 2)])
        if operator == "Abs":
            low, high, _ = of(0)
            return Bounds(0, _both(maximum, _both(sub, 0, low), high))
        if operator == "Log":
            return Bounds(0 if _is_from(call, 1, of(0).low) else None)
        if operator == "Clip" and not call.attributes:
            raised = _arithmetic(call, "Max", of(0), of(1)) if call.optional(1) else of(0)
            return _arithmetic(call, "Min", raised, of(2)) if call.optional(2) else raised
        if operator == "Neg":
            return _arithmetic(call, "Sub", _ZERO, of(0))
        if len(call.values) != 2 or operator not in _ARITHMETIC:
            return Bounds()
        is_table = all(1 in pair for pair in zip(call.x_shape[::-1], call.shape_at(1)[::-1], strict=False))
        return _arithmetic(call, operator, of(0), of(1), every_pair=is_table)

    def _of_part(self, y: Tensor, part: AxisPosition, depth: int) -> Bounds:
        call, shape, (axis, position) = self._importer.producers[y], y.shape or (), part
        operator = call.operator

        def of(index: int, axis: int = axis, position: int = position) -> Bounds:
            return self._bounds(call.value(index), AxisPosition(axis, position), depth)

        def broadcast(index: int) -> Bounds:
            return of(index, axis + len(call.shape_at(index)) - len(shape))

        if operator in _SAME_ORDER:
            for old, size in enumerate(call.x_shape):
                if size == shape[axis] and product(call.x_shape[:old]) == product(shape[:axis]):
                    return _after_cast(of(0, old), y)
        elif operator == "Transpose":
            return of(0, (call.attributes.get("perm") or range(len(shape))[::-1])[axis])
        elif operator == "Expand" or (operator in _ARITHMETIC and len(call.values) == 2 and call.opset > 6):
            operands = range(1 if operator == "Expand" else 2)
            # A free size may be 1, and then every position has the first one's values.
            lengths = (call.shape_at(index)[axis - len(shape) :][:1] for index in operands)
            if not any(names_in(*length) for length in lengths):
                return reduce(partial(_arithmetic, call, operator), map(broadcast, operands))
        elif operator == "Concat" and call.axis_attribute(0) == axis:
            for index in range(len(call.values)):
                if position < (width := fixed(call.shape_at(index)[axis])):
                    return of(index, axis, position)
                position -= width
        elif operator == "ScatterND" and _replaces(call) and axis < fixed(call.shape_at(1)[-1]):
            low, high, _ = self._bounds(call.value(1), _column(call.value(1), axis), depth)
            if isinstance(low, int) and isinstance(high, int) and low >= 0 and not low <= position <= high:
                return of(0)
            return _union([of(0), self._bounds(call.value(2), None, depth)])
        return self._bounds(y, None, depth)._replace(exact=False)

    def _where_chosen(self, call: NodeCall, index: int, depth: int) -> Bounds:
        """An operand of `Where`, at the places that take it. A test of `x < n` bounds `x` there, as in T5's buckets."""
        test = self._importer.producers.get(condition) if isinstance(condition := call.value(), Tensor) else None
        y = call.value(index)
        if self._in_a_branch or not test or test.operator != "Less" or not self._is_in_place(y, x := test.value()):
            return self._bounds(y, None, depth)
        (low, high, _), limit = (self._bounds(each, None, depth) for each in (x, test.value(1)))
        if index == 1:
            high = _either(minimum, high, _both(sub, limit.high, int(is_integer(x))))
        else:
            low = _either(maximum, low, limit.low)
        inner = Indices(self._importer, in_a_branch=True)
        inner.known[x, None] = Bounds(low, high)
        return inner._bounds(y, None, depth)

    def _is_in_place(self, y: Value, x: Value, depth: int = 0) -> bool:
        """Whether `y` reads `x` only through operators that leave each value where it is."""
        if y is x or not isinstance(y, Tensor) or (producer := self._importer.producers.get(y)) is None:
            return True
        if producer.operator not in _POINTWISE or depth > _SHORT_CHAIN:
            return not isinstance(x, Tensor) or x.node not in upstream([y])
        return all(self._is_in_place(each, x, depth + 1) for each in producer.tensors)


def _column(indices: Value, position: int) -> AxisPosition:
    return AxisPosition(len(indices.shape or ()) - 1, position)


def _replaces(scatter: NodeCall) -> bool:
    return bool(scatter.attributes.get("reduction", "none") == "none")


def _of_constant(constant: ConstTensor, part: AxisPosition | None) -> Bounds:
    if not constant.size or not constant.is_readable:
        return Bounds()
    array = constant.array if part is None else constant.array.take([part.position], part.axis)
    values = list(array.flat) if constant.is_symbolic else [array.min().item(), array.max().item()]
    if any(isinstance(each, float) and not math.isfinite(each) for each in values):
        return Bounds()
    lows, highs = ([rounded(each, how, Needs()) for each in values] for how in ("Floor", "Ceil"))
    return Bounds(reduce(minimum, lows), reduce(maximum, highs), exact=is_integer(constant))


def _after_cast(bounds: Bounds, y: Tensor) -> Bounds:
    if y.dtype != "bool":
        return bounds
    return Bounds(int(isinstance(bounds.low, int) and bounds.low > 0), 1)


def _both(function: Callable[[Size, Size], Size], a: Size | None, b: Size | None) -> Size | None:
    """`function` of two bounds, or no bound if either is missing."""
    return None if a is None or b is None else function(a, b)


def _either(function: Callable[[Size, Size], Size], a: Size | None, b: Size | None) -> Size | None:
    """`function` of two bounds, or the one that is there."""
    return b if a is None else a if b is None else function(a, b)


def _is_from(call: NodeCall, least: int, size: Size | None) -> bool:
    """Whether `size` is known to be at least `least`."""
    return size is not None and not call.possible(at_most(size, least - 1))


def _union(parts: Sequence[Bounds]) -> Bounds:
    return reduce(lambda a, b: Bounds(_both(minimum, a.low, b.low), _both(maximum, a.high, b.high)), parts)


def _arithmetic(call: NodeCall, operator: str, a: Bounds, b: Bounds, *, every_pair: bool = False) -> Bounds:
    """Interval arithmetic. Bounds stay exact if each value meets every other: a row and a column, or one number."""
    from_ = partial(_is_from, call)
    exact = a.exact and b.exact and (every_pair or a.low == a.high or b.low == b.high)
    if operator == "Sub":
        operator, b = "Add", Bounds(_both(sub, 0, b.high), _both(sub, 0, b.low))
    match operator:
        case "Add":
            return Bounds(_both(add, a.low, b.low), _both(add, a.high, b.high), exact)
        case "Max":
            return Bounds(_either(maximum, a.low, b.low), _both(maximum, a.high, b.high), exact)
        case "Min":
            return Bounds(_both(minimum, a.low, b.low), _either(minimum, a.high, b.high), exact)
        case "Mul" if from_(0, a.low) and from_(0, b.low):
            return Bounds(_both(mul, a.low, b.low), _both(mul, a.high, b.high), exact)
        case "Mul" if b.low == b.high and from_(0, b.low):
            return Bounds(_both(mul, a.low, b.low), _both(mul, a.high, b.low), exact)
        case "Div" if from_(0, a.low) and from_(1, b.low) and is_integer(call.value()):
            return Bounds(_both(floordiv, a.low, b.high), _both(floordiv, a.high, b.low), exact)
        case "Div" if from_(0, a.low) and from_(1, b.low):
            return Bounds(_both(floordiv, a.low, b.high), _both(ceil_div, a.high, b.low))
        case "Mod" if from_(1, b.low) and b.high is not None and is_integer(call.value()):
            return Bounds(0 if from_(0, a.low) or not call.attributes.get("fmod") else 1 - b.high, b.high - 1)
    return Bounds()
