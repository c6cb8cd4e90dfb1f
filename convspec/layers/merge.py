"""Layers that join branches, or part them."""

from __future__ import annotations

from functools import reduce
from typing import ClassVar

from convspec import limits
from convspec.dims import Shape, Size, at_least, ceil_div, divisible, equal, fixed, simplest, total
from convspec.layers.arrays import Array, Refused, Weights, np
from convspec.layers.axes import AxisMap, Edge
from convspec.layers.base import Alias, Layer, axis_name
from convspec.layers.dialects import Refusal
from convspec.layers.needs import DeclaredSize, Needs
from convspec.layers.options import Integer, ListOf, option
from convspec.layers.window import Window
from convspec.layers.writing import Value, WriteStep


class _AlongAxis(Layer):
    axis: Size | None = option(
        Integer(None), "The axis, counting the batch as 0. The default is the channel axis.", None, "dim"
    )

    def along(self, rank: int) -> int:
        return self.axis_or_channels(self.axis, rank)

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        rank = len(inputs[0])
        keeps_space = self.along(rank) % rank in (0, self.channel_axis % rank)
        return self.unmoved(inputs[0]) if keeps_space else None


class Concat(_AlongAxis):
    """Joins its inputs along one axis. Every other axis must match."""

    name = "concat"
    aliases = (
        *(Alias(name, {"axis": -1}, under="keras") for name in ("concatenate", "Concatenate")),
        Alias("cat", {"axis": 0}),
    )
    arity = (1, None)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        first = inputs[0]
        joined = self.axis_in(need, self.along(len(first)), len(first))
        for index, other in enumerate(inputs):
            message = "cannot concatenate {a} and {b}: their ranks differ"
            need(len(other) == len(first), "shape-mismatch", message, option="from", a=first, b=other)
            for axis, (a, b) in enumerate(zip(first, other, strict=True)):
                if axis != joined and a != b:
                    message = "cannot concatenate {name} {a} with {name} {b}"
                    name = axis_name(axis, first, self.dialect)
                    need.same_size(a, b, message, axis=axis, name=name, operands=[0, index])
        columns = enumerate(zip(*inputs, strict=True))
        return tuple(total(sizes) if axis == joined else simplest(sizes) for axis, sizes in columns)

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        x, y = edge.x, edge.y
        if axis != self.along(len(x)) % len(x):
            return AxisMap(axis)
        before = total(shape[axis] for shape in edge.inputs[: edge.operand])
        return AxisMap(axis, Window(x[axis], y[axis], before=before, after=y[axis] - x[axis] - before))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.along(inputs[0].ndim))

    def write(self, step: WriteStep) -> Value:
        return step.concatenated(step.inputs, self.along(step.input.rank), step.shape)


class Split(_AlongAxis):
    """Cuts its input along one axis. The pieces are called `name.0`, `name.1` and so on."""

    name = "split"
    aliases = (Alias("chunk", {"axis": 0}),)
    one_of = ("sizes", "parts", "chunks")
    sizes: tuple[Size, ...] = option(ListOf(Integer()), "The size of each piece.", None)
    parts: Size = option(Integer(), "The number of equal pieces.", None)
    chunks: Size = option(Integer(), "The number of pieces, of which the last may be smaller, as in PyTorch.", None)

    def shape(self, need: Needs, *inputs: Shape) -> list[Shape]:
        (x,) = inputs
        axis = self.axis_in(need, self.along(len(x)), len(x))
        return [(*x[:axis], size, *x[axis + 1 :]) for size in self._pieces(need, axis, x[axis])]

    def _pieces(self, need: Needs, axis: int, size: Size) -> Shape:
        if self.sizes:
            message, declared = "`sizes` add up to {declared}, but the axis has {actual}", total(self.sizes)
            fits = equal(declared, size)
            need(fits, "shape-mismatch", message, option="sizes", axis=axis, about=DeclaredSize(size, declared))
            return self.sizes
        key, parts = ("parts", self.parts) if self.parts is not None else ("chunks", self.chunks)
        if key == "parts":
            each = last = size // parts
            fits, message = divisible(size, parts), "{size} does not divide into {parts} equal parts"
        else:
            each = ceil_div(size, parts)
            last = size - (parts - 1) * each
            fits, message = at_least(last, 1), "PyTorch cuts {size} into fewer than {parts} chunks"
        need(fits, "not-divisible", message, option=key, axis=axis, size=size, parts=parts)
        message = f"`{key}` is above the limit of {limits.SPLIT_PIECES}"
        need(fixed(parts) <= limits.SPLIT_PIECES, "limit-exceeded", message, option=key)
        return (*[each] * (fixed(parts) - 1), last)

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        x, y = edge.x, edge.y
        if axis != self.along(len(x)) % len(x):
            return AxisMap(axis)
        start = total(shape[axis] for shape in edge.outputs[: edge.piece])
        return AxisMap(axis, Window(x[axis], y[axis], before=-start, after=start + y[axis] - x[axis]))

    def forward(self, weights: Weights, *inputs: Array) -> list[Array]:
        (x,) = inputs
        axis = self.along(x.ndim)
        if self.chunks is not None:
            longest = len(np.array_split(x, fixed(self.chunks), axis)[0].swapaxes(0, axis))
            return np.split(x, longest * np.arange(1, fixed(self.chunks)), axis)
        if not self.sizes:
            return np.split(x, fixed(self.parts), axis)
        *cuts, end = np.cumsum([fixed(size) for size in self.sizes])
        if end != x.shape[axis]:
            raise Refused(f"the pieces end at {end}, not at {x.shape[axis]}")
        return np.split(x, cuts, axis)

    def write(self, step: WriteStep) -> list[Value]:
        return step.split(step.input, self.along(step.input.rank), evenly=self.parts is not None)


class Elementwise(Layer):
    """Combines its inputs position by position, with the NumPy function called `ufunc`."""

    arity: ClassVar[tuple[int, int | None]] = (2, None)
    ufunc: ClassVar[str]

    def aligned(self, shape: Shape, rank: int) -> Shape:
        """`shape` with the axes of size 1 that broadcasting gives it."""
        kept = 1 if self.dialect.broadcast_from_batch else 0
        return (*shape[:kept], *[1] * (rank - len(shape)), *shape[kept:])

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        rank = max(map(len, inputs))
        shapes = [self.aligned(shape, rank) for shape in inputs]
        result = list(shapes[0])
        for index, other in enumerate(shapes[1:], start=1):
            for axis, (a, b) in enumerate(zip(result, other, strict=True)):
                if a == b:
                    continue
                source = next((i for i in range(index) if shapes[i][axis] == a), 0)
                name, operands = axis_name(axis, other, self.dialect), [source, index]
                message = f"cannot {self.type} {{name}} {{a}} and {{name}} {{b}}"
                if axis == 0 and self.dialect.refuses(Refusal.BATCH_BROADCAST):
                    need.same_size(a, b, message, axis=axis, name=name, operands=operands)
                    result[axis] = simplest((a, b))
                else:
                    result[axis] = need.broadcast(a, b, message, axis=axis, name=name, operands=operands)
        return tuple(result)

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        return self.unmoved(max(inputs, key=len))

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return edge.broadcast(axis, 0 if axis == 0 and self.dialect.broadcast_from_batch else None)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        rank = max(x.ndim for x in inputs)
        arrays = list(inputs)
        if self.dialect.broadcast_from_batch:
            arrays = [x.reshape(x.shape[:1] + (1,) * (rank - x.ndim) + x.shape[1:]) for x in inputs]
        if self.dialect.refuses(Refusal.BATCH_BROADCAST) and len({x.shape[:1] for x in arrays}) > 1:
            raise Refused("the batch sizes differ")
        return np.asarray(reduce(getattr(np, self.ufunc), arrays))

    def forward_in_place(self, weights: Weights, *inputs: Array) -> Array:
        if len(inputs) != 2 or inputs[0].shape != inputs[1].shape:
            return self.forward(weights, *inputs)
        return np.asarray(getattr(np, self.ufunc)(*inputs, out=inputs[0]))

    def write(self, step: WriteStep) -> Value:
        widest = max(step.inputs, key=lambda x: x.rank)
        operands = [step.aligned(x, widest, self.dialect.broadcast_from_batch) for x in step.inputs]
        return step.combined(self.ufunc, operands, step.shape)


class Add(Elementwise):
    """Adds its inputs, broadcasting as the framework does."""

    name = ufunc = "add"


class Subtract(Elementwise):
    """Subtracts its second input from its first, broadcasting as the framework does."""

    name = ufunc = "subtract"
    aliases = ("sub",)
    arity = (2, 2)


class Multiply(Elementwise):
    """Multiplies its inputs, broadcasting as the framework does."""

    name = ufunc = "multiply"
    aliases = ("mul",)
