"""Layers that rearrange values without changing them. Axes count the batch."""

from __future__ import annotations

from typing import Any

from convspec.dims import (
    Shape,
    Size,
    Undecided,
    at_least,
    at_most,
    ceil_div,
    divisible,
    equal,
    fixed,
    maximum,
    minimum,
    product,
    unequal,
)
from convspec.layers.arrays import Array, Weights, np, real_axes
from convspec.layers.axes import REDUCED, UNKNOWN, AxisMap, Edge
from convspec.layers.base import Alias, Layer, Pointwise
from convspec.layers.dialects import Refusal
from convspec.layers.needs import DeclaredSize, Divisor, Needs
from convspec.layers.options import Flag, Integer, ListOf, OptionError, OrNull, option
from convspec.layers.window import Window
from convspec.layers.writing import Value, WriteStep

_AXIS = Integer(None)


class _Reshaping(Layer):
    """Keeps the values in their order."""

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        """An axis survives if one of the same size has as many values before it."""
        x, y = edge.x, edge.y
        if x[axis] == 1 and (len(x) != len(y) or y[axis] != 1):
            return REDUCED
        before = product(x[:axis])
        kept = [to for to, size in enumerate(y) if size == x[axis] and product(y[:to]) == before]
        return AxisMap(axis if axis in kept else kept[0]) if kept else UNKNOWN


class Flatten(_Reshaping):
    """Merges every axis after the batch into one."""

    name = "flatten"
    aliases = ("Flatten",)
    role = "regroups"
    axis: Size = option(_AXIS, "The first axis to merge.", 1, "start_dim")
    only_as = {"end_dim": -1}

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        if len(x) == 1 and self.axis == 1:
            self.unless_refused(
                need, Refusal.FLATTEN_OF_VECTOR, False, "to flatten a shape with one axis", "use `unsqueeze`", "axis"
            )
            return (x[0], 1)
        axis = self.axis_in(need, self.axis, len(x))
        need.implied.append(product(x[axis:]))
        return (*x[:axis], product(x[axis:]))

    def reading_order(self, rank: int) -> tuple[int, ...]:
        """Keras moves the channels to the end first, whatever the layout."""
        moves = self.dialect.flatten_channels_last and not self.dialect.channels_last and self.axis == 1 and rank > 1
        return (0, *range(2, rank), 1) if moves else tuple(range(rank))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        x = x.transpose(self.reading_order(x.ndim))
        if x.ndim == 1 == self.axis:
            return x[:, None]
        return x.reshape(*x.shape[: real_axes(x, [self.axis])[0]], -1)

    def write(self, step: WriteStep) -> Value:
        return step.flattened(step.input.renumbered(self.reading_order(step.input.rank)), step.shape)


class Reshape(_Reshaping):
    """Gives the same values a new shape."""

    name = "reshape"
    role = "regroups"
    aliases = ("view",)
    one_of = ("shape", "target_shape")
    target: tuple[Size | None, ...] = option(
        ListOf(OrNull(_AXIS)),
        "The new shape, batch included. One entry may be -1, and `_` keeps the size at that position.",
        None,
        key="shape",
    )
    target_shape: tuple[Size, ...] | None = option(
        ListOf(_AXIS), "The new shape of each sample, without the batch, as in Keras. One entry may be -1.", None
    )

    @property
    def key(self) -> str:
        """The option that holds the new shape."""
        return "target_shape" if self.target_shape else "shape"

    def prepare(self) -> None:
        if self.target_shape:
            self.target = (None, *self.target_shape)
        elif self.dialect.reshape_zero_copies:
            self.target = tuple(None if size == 0 else size for size in self.target)

    def check(self, need: Needs) -> None:
        numbers = [size for size in self.target if isinstance(size, int)]
        if numbers.count(-1) > 1 or any(size < -1 or (size == 0 and not need.allows_empty) for size in numbers):
            raise OptionError(f"`{self.key}` must hold positive sizes and at most one -1", self.key)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        target = filled_in(need, self.target, x)
        count, known = product(x), product(size for size in target if size != -1)
        context: dict[str, Any] = {"option": self.key, "x": x, "target": target}
        if -1 not in target:
            message = "cannot reshape {x} ({actual} values) to {target} ({declared} values)"
            need(need.equal(count, known), "shape-mismatch", message, about=DeclaredSize(count, known), **context)
            return target
        message = "cannot reshape {x} to {target}: {count} values do not divide by {divisor}"
        need(divisible(count, known), "not-divisible", message, about=Divisor(count, known), **context)
        need.implied.append(count // known)
        return tuple(count // known if size == -1 else size for size in target)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        return x.reshape([x.shape[axis] if size is None else fixed(size) for axis, size in enumerate(self.target)])

    def write(self, step: WriteStep) -> Value:
        return step.reshaped(step.input, step.shape)


def filled_in(need: Needs, sizes: tuple[Size | None, ...], x: Shape) -> Shape:
    """A `shape` option, with the size of `x` wherever it has `_`."""
    need(None not in sizes[len(x) :], "shape-mismatch", "`shape` keeps an axis that {x} lacks", option="shape", x=x)
    return tuple(x[axis] if size is None else size for axis, size in enumerate(sizes))


def _from_transpose(options: dict[str, Any], rank: int) -> dict[str, Any]:
    """NumPy's `axes` and ONNX's `perm` list every axis, but PyTorch's `transpose` swaps two."""
    pair = [options.get(key) for key in ("dim0", "dim1")]
    if pair == [None, None]:
        return {"swap": True} if "dims" in options else {}
    if None in pair or "dims" in options:
        raise OptionError("`transpose` takes both `dim0` and `dim1`, or else `dims`")
    return {"dims": pair, "swap": True, "dim0": None, "dim1": None}


class Permute(Layer):
    """Reorders the axes."""

    name = "permute"
    aliases = (Alias("transpose", adapts=_from_transpose),)
    one_of = ("axes", "dims")
    axes: tuple[Size, ...] = option(
        ListOf(_AXIS), "The input axis that each output axis takes, batch included.", None, "perm"
    )
    dims: tuple[Size, ...] | None = option(
        ListOf(_AXIS), "The same, but it may leave out a batch axis that stays, as in Keras.", None
    )
    swap: bool = option(Flag(), "Whether two `dims` are a pair of axes to swap, as in PyTorch's `transpose`.", False)

    def prepare(self) -> None:
        self._pair = self.dims if self.swap and self.dims and len(self.dims) == 2 else ()
        if self.dims and not self._pair:
            as_in_keras = set(self.dims) == set(range(1, len(self.dims) + 1))
            self.axes = (0, *self.dims) if as_in_keras else self.dims

    def check(self, need: Needs) -> None:
        if self.dims and not self.swap:
            has_batch = self.axes == self.dims
            what, instead = "`dims` without the batch axis", "put 0 first, or use `transpose` to swap two axes"
            self.unless_refused(need, Refusal.PERMUTE_WITHOUT_BATCH, has_batch, what, instead, "dims")
            what, instead = "`dims` that are not the axes from 1 up", "leave the batch out, or write `axes`"
            self.unless_refused(need, Refusal.PERMUTE_WITH_BATCH, not has_batch, what, instead, "dims")

    def order(self, rank: int) -> list[int]:
        if not self._pair:
            return [fixed(axis) % rank for axis in self.axes]
        a, b = (fixed(axis) % rank for axis in self._pair)
        return [{a: b, b: a}.get(axis, axis) for axis in range(rank)]

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        key = "dims" if self.dims else "axes"
        for axis in self._pair or self.axes:
            self.axis_in(need, axis, len(x), key)
        order = self.order(len(x))
        message = f"`{key}` must name each axis of {{x}} once, with the batch as 0"
        hint = f"to swap two axes, write `type: transpose, dims: {order}`" if len(order) == 2 else None
        need(sorted(order) == list(range(len(x))), "shape-mismatch", message, option=key, help=hint, x=x)
        return tuple(x[axis] for axis in order)

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return AxisMap(self.order(len(edge.x)).index(axis))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        return x.swapaxes(*map(fixed, self._pair)) if self._pair else x.transpose([fixed(axis) for axis in self.axes])

    def write(self, step: WriteStep) -> Value:
        return step.permuted(step.input, self.order(step.input.rank))


class Slice(Layer):
    """Takes `start:stop:step` of one axis, as Python does."""

    name = "slice"
    axis: Size | None = option(_AXIS, "The axis. The default is the channel axis.", None, "dim")
    start: Size | None = option(_AXIS, "The first position; a negative one counts from the end.", None)
    stop: Size | None = option(_AXIS, "The position after the last.", None, "end")
    step: Size = option(_AXIS, "The step between positions.", 1)

    def prepare(self) -> None:
        if self.step == 0:
            raise OptionError("`step` must not be 0", "step")

    def along(self, rank: int) -> int:
        return self.axis_or_channels(self.axis, rank)

    def check(self, need: Needs) -> None:
        self.unless_refused(
            need, Refusal.NEGATIVE_STEP, fixed(self.step) > 0, "a negative step", "use a positive one", "step"
        )

    def _ends(self, need: Needs, n: Size) -> tuple[Size, Size]:
        """The start and stop, counted from 0 and clamped wherever that changes what is taken."""
        low, high = (0, n) if self.step > 0 else (-1, n - 1)
        first, last = (low, high) if self.step > 0 else (high, low)

        def position(index: Size) -> Size:
            if not need.possible(at_least(index, 0)):
                return index + n
            return index + n * minimum(maximum(-index, 0), 1) if need.possible(at_most(index, -1)) else index

        start = first if self.start is None else position(self.start)
        stop = last if self.stop is None else position(self.stop)
        if self.step > 0:
            return maximum(start, low), minimum(stop, high)
        return minimum(maximum(start, 0) if self.dialect.reversal_clamps_start else start, high), maximum(stop, low)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        axis = self.axis_in(need, self.along(len(x)), len(x))
        start, stop = self._ends(need, x[axis])
        count = ceil_div(stop - start, self.step) if self.step > 0 else ceil_div(start - stop, -self.step)
        if need.allows_empty and need.possible(at_most(count, 0)):
            return (*x[:axis], maximum(count, 0), *x[axis + 1 :])
        message = "the slice takes nothing from a size of {size}"
        need(at_least(count, 1), "input-too-small", message, axis=axis, size=x[axis])
        return (*x[:axis], count if need.possible(at_least(count, 2)) else 1, *x[axis + 1 :])

    def _window(self, size: Size) -> Window:
        """For a step above 0."""
        start, stop = self._ends(Needs(), size)
        return Window(size, ceil_div(stop - start, self.step), stride=self.step, before=-start, after=stop - size)

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        (x,) = inputs
        found = list(self.unmoved(x))
        if (index := self.spatial_index(self.along(len(x)) % len(x), len(x))) is not None:
            if self.step < 0:
                return None
            found[index] = self._window(found[index].size)
        return tuple(found)

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        rank = len(edge.x)
        if axis != self.along(rank) % rank:
            return AxisMap(axis)
        if axis == self.channel_axis % rank > 0 and self.step > 0:
            return AxisMap(axis, self._window(edge.x[axis]))
        return super().axis_map(axis, edge)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        axis = self.along(inputs[0].ndim)
        x, start = np.moveaxis(inputs[0], axis, 0), self.start
        if start is not None and self.dialect.reversal_clamps_start:
            start = max(fixed(start), -len(x))
        return np.moveaxis(x[start : self.stop : self.step], 0, axis)

    def write(self, step: WriteStep) -> Value:
        x, start, stride = step.input, self.start, fixed(self.step)
        axis = self.along(x.rank)
        clamps = self.dialect.reversal_clamps_start and stride < 0
        if clamps and start is not None and step.can(at_most(start, -x.shape[axis] - 1)):
            start = maximum(start, -x.shape[axis])
        return step.sliced(x, axis, slice(start, self.stop, stride), step.shape)


class Squeeze(_Reshaping):
    """Removes axes of size 1."""

    name = "squeeze"
    axes: tuple[Size, ...] | None = option(
        ListOf(_AXIS), "The axes. The default is every axis of size 1.", None, "axis dim"
    )

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        axes = self.axes_in(need, self.axes or range(len(x)), len(x))
        if self.axes and not self.dialect.squeeze_skips:
            for axis in axes:
                message = "cannot squeeze an axis of size {size}"
                need(equal(x[axis], 1), "shape-mismatch", message, option="axes", axis=axis, size=x[axis])
            return tuple(n for axis, n in enumerate(x) if axis not in axes)
        for n in (x[axis] for axis in axes):
            if need.possible(equal(n, 1)) and need.possible(unequal(n, 1)):
                raise Undecided(f"its rank depends on whether {n} is 1")
        return tuple(n for axis, n in enumerate(x) if axis not in axes or need.possible(unequal(n, 1)))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        axes = real_axes(x, self.axes or range(x.ndim))
        skips = self.dialect.squeeze_skips or not self.axes
        return x.squeeze(tuple(axis for axis in axes if not skips or x.shape[axis] == 1))

    def write(self, step: WriteStep) -> Value:
        x = step.input
        axes = self.axes or range(x.rank)
        if len(axes) != x.rank - len(step.shape):  # those that are longer than 1 stay
            axes = tuple(axis for axis in axes if step.is_always(x.shape[fixed(axis)], 1))
        return step.squeezed(x, axes)


class Unsqueeze(_Reshaping):
    """Inserts axes of size 1."""

    name = "unsqueeze"
    aliases = ("expand_dims",)
    axes: tuple[Size, ...] = option(ListOf(_AXIS), "The new axes' places in the output.", aliases="axis dim")

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        rank = len(inputs[0]) + len(self.axes)
        axes = self.axes_in(need, self.axes, rank)
        old = iter(inputs[0])
        return tuple(1 if axis in axes else next(old) for axis in range(rank))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return np.expand_dims(inputs[0], [fixed(axis) for axis in self.axes])

    def write(self, step: WriteStep) -> Value:
        return step.unsqueezed(step.input, self.axes)


class ChannelShuffle(Pointwise):
    """Interleaves the channels of several groups."""

    name = "channel_shuffle"
    spatial = per_sample = True
    groups: Size = option(Integer(), "The number of groups.")

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        need.in_groups(self.channels(inputs[0]), "channels", self.groups)
        return inputs[0]

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        order = np.arange(x.shape[self.channel_axis]).reshape(fixed(self.groups), -1).T
        return x.take(order.ravel(), self.channel_axis)

    def write(self, step: WriteStep) -> Value:
        return step.shuffled(step.native(step.input), step.fixed(self.groups, "`groups`"))
