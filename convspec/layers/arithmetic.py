"""Arithmetic with constants, reductions and matrix products: what imported models have between their layers."""

from __future__ import annotations

from convspec.dims import Shape, Size, any_of, equal, fixed, product
from convspec.layers.arrays import Array, Weights, erf, np
from convspec.layers.axes import AxisMap, Edge
from convspec.layers.base import Layer, Pointwise
from convspec.layers.merge import Elementwise
from convspec.layers.needs import Needs
from convspec.layers.options import Choice, Flag, Integer, IntegerOr, ListOf, Number, OrNull, option
from convspec.layers.window import Window
from convspec.layers.writing import Value, WriteStep


class Divide(Elementwise):
    """Divides its first input by its second, broadcasting as the framework does."""

    name = ufunc = "divide"
    aliases = ("div",)
    arity = (2, 2)


class Maximum(Elementwise):
    """The largest of its inputs at each position, broadcasting as the framework does."""

    name = ufunc = "maximum"


class Minimum(Elementwise):
    """The smallest of its inputs at each position, broadcasting as the framework does."""

    name = ufunc = "minimum"


class _Stored(Layer):
    stored: Shape = option(ListOf(Integer()), "The shape of the stored tensor, which is called `weight`.", key="shape")
    learned: bool = option(Flag(), "Whether the stored tensor counts as parameters.", True)

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        return {"weight": self.stored} if self.stored else {}

    def params(self, *inputs: Shape) -> Size | None:
        return super().params(*inputs) if self.learned else 0

    def write_stored(self, step: WriteStep) -> Value:
        return step.stored(step.each_fixed(self.stored, "the shape of its weight"), self.learned)


class Arithmetic(_Stored):
    """Combines its input with a number or a stored tensor. Shapes are matched from their last axes."""

    name = "arithmetic"
    role = "keeps"
    one_of = ("value", "shape")
    op: str = option(Choice("add", "subtract", "multiply", "divide", "power", "maximum", "minimum"), "The operation.")
    value: float | None = option(Number(), "The number.", None)
    stored: Shape = option(
        ListOf(Integer()), "The shape of the stored tensor, which is called `weight`.", None, key="shape"
    )
    reverse: bool = option(Flag(), "Whether the input is the second operand, as in `1 - x`.", False)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        message = "{x} does not fit the stored tensor's shape {other}"
        return _broadcast(need, inputs[0], self.stored or (), message, "shape")

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        (x,), stored = inputs, self.stored or ()
        grows = len(stored) > len(x) or any(n == 1 != m for n, m in zip(x[::-1], stored[::-1], strict=False))
        return None if grows else self.unmoved(x)

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return edge.broadcast(axis)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        other = weights["weight"] if self.stored else np.asarray(self.value, x.dtype)
        return np.asarray(getattr(np, self.op)(*((other, x) if self.reverse else (x, other))))

    def write(self, step: WriteStep) -> Value:
        x, other = step.input, self.write_stored(step) if self.value is None else self.value
        return step.combined(self.op, [other, x] if self.reverse else [x, other], step.shape)


class Constant(_Stored):
    """Gives a stored tensor, such as a class token. Its input is not read."""

    name = "constant"

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        return self.stored

    def operands(self, count: int) -> range:
        return range(0)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return weights["weight"]

    def write(self, step: WriteStep) -> Value:
        step.counts_on_batch = True
        return self.write_stored(step)


class Expand(Layer):
    """Repeats axes of size 1, by broadcasting its input with a shape. Shapes are matched from their last axes."""

    name = "expand"
    aliases = ("broadcast_to",)
    target: tuple[Size | None, ...] = option(
        ListOf(OrNull(IntegerOr(-1))), "The shape to broadcast with; `_`, -1 or 1 keeps a size.", key="shape"
    )

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        target = tuple(1 if size is None or size == -1 else size for size in self.target)
        return _broadcast(need, inputs[0], target, "cannot expand {x} to {other}", "shape")

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return edge.broadcast(axis)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        target = [1 if size is None or size == -1 else fixed(size) for size in self.target]
        return np.broadcast_to(inputs[0], np.broadcast_shapes(inputs[0].shape, target)).copy()

    def write(self, step: WriteStep) -> Value:
        return step.expanded(step.input, step.shape)


class Math(Pointwise):
    """Applies a mathematical function to each value."""

    name = "math"
    per_value = True
    op: str = option(Choice("abs", "sqrt", "exp", "log", "erf", "sin", "cos", "floor"), "The function.")

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return np.asarray((erf if self.op == "erf" else getattr(np, self.op))(inputs[0]))

    def write(self, step: WriteStep) -> Value:
        return step.emit(step.function(self.op, step.input.code), step.input)


class Reduce(Layer):
    """The mean, sum, largest or smallest value over some axes."""

    name = "reduce"
    op: str = option(Choice("mean", "sum", "max", "min"), "The reduction.")
    axes: tuple[Size, ...] = option(ListOf(Integer(None)), "The axes, counting the batch as 0.", aliases="axis dim")
    keepdims: bool = option(Flag(), "Whether those axes stay, with size 1.", False, "keepdim")

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        axes = self.axes_in(need, self.axes, len(x))
        return tuple(1 if axis in axes else n for axis, n in enumerate(x) if self.keepdims or axis not in axes)

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        (x,) = inputs
        over_channels = {fixed(axis) % len(x) for axis in self.axes} == {self.channel_axis % len(x)}
        return self.unmoved(x) if over_channels and self.keepdims else None

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return edge.reduced(axis, {fixed(each) % len(edge.x) for each in self.axes})

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return np.asarray(getattr(np, self.op)(inputs[0], tuple(map(fixed, self.axes)), keepdims=self.keepdims))

    def write(self, step: WriteStep) -> Value:
        return step.reduced(step.input, self.op, self.axes, self.keepdims)


class MatMul(Layer):
    """Multiplies the matrices in the last two axes of its two inputs. The other axes broadcast.

    A vector counts as one row on the left, or one column on the right, which the output then lacks.
    """

    name = "matmul"
    aliases = ("bmm",)
    arity = (2, 2)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        a, b = inputs
        message = "cannot multiply {a} by {b}: "
        need(bool(a and b), "shape-mismatch", message + "each needs an axis", option="from", a=a, b=b)
        message, rows = message + "{columns} columns meet {rows} rows", b[-2:][0]
        need(equal(a[-1], rows), "shape-mismatch", message, option="from", a=a, b=b, columns=a[-1], rows=rows)
        leading = _broadcast(need, a[:-2], b[:-2], "the leading axes {x} and {other} differ", "from")
        return (*leading, *a[-2:-1], *b[1:][-1:])

    def macs(self, output: Shape, *inputs: Shape) -> Size:
        return product(output) * inputs[0][-1]

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return np.asarray(inputs[0] @ inputs[1])

    def write(self, step: WriteStep) -> Value:
        a, b = map(step.as_written, step.inputs)
        return step.emit(step.function("matmul", a.code, b.code), a, step.shape)


def _broadcast(need: Needs, x: Shape, other: Shape, message: str, option: str) -> Shape:
    """The shape that NumPy's broadcasting gives. `message` may use `{x}` and `{other}`."""
    rank = max(len(x), len(other))
    result: list[Size] = []
    for axis, (a, b) in enumerate(zip(*((1,) * (rank - len(shape)) + shape for shape in (x, other)), strict=True)):
        own_axis = max(axis - rank + len(x), 0)
        if isinstance(b, int) and b != 1:
            fits = any_of([equal(a, b), equal(a, 1)])
            need(fits, "shape-mismatch", message, option=option, axis=own_axis, x=x, other=other)
            if a != 1:
                need.prefer_same(a, b, option)
            result.append(b)
        else:
            result.append(need.broadcast(a, b, message, axis=own_axis, x=x, other=other))
    return tuple(result)
