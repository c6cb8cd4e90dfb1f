"""One layer's translation: the `step` that a layer's `write` is given.

Its operations work in either target. Axes are transposed only when a layer needs it, so a generated tensor's axes,
its *real* axes, may be in another order than the spec's. The operations take the spec's axes and find the real ones.
A tensor is *native* when it has the target's layout: channels first in PyTorch, and last in Keras.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

from convspec.dims import Shape, Size, fixed
from convspec.layers import Layer
from convspec.layers.activations import Activated, named_activation
from convspec.layers.registry import builtin_layers
from convspec.layers.writing import Order, Value
from convspec.writers.code.emitter import Emitter
from convspec.writers.code.syntax import CallCode, Code, call, literal, slice_text, subscript

Amounts: TypeAlias = Sequence[tuple[int | str, int | str]]
"""Before and after each spatial axis, as numbers or as code."""


class CodeStep(Emitter):
    hook: ClassVar[str]
    """The method with which a layer writes itself for this target alone."""
    trailing = ""
    """The name of the layer's `activation`, once that is being written."""
    counts_on_batch = False
    """Whether the code treats the batch axis like any other, and so may be right for one batch size only."""

    # Layers

    def translated(self, layer: Layer) -> Any:
        """Write `layer` on the inputs, and give its output, or a list of them."""
        if translate := self.program.translations.get(type(layer)):
            return translate(self, layer)
        if write := _method_of(layer, self.hook):
            return write(self)
        hint = f"a plugin can give its layer a `write` or `{self.hook}` method"
        raise self.refuse("convspec has no code for this type", hint)

    def activated(self, layer: Activated, y: Value) -> Value:
        """Apply the layer's `activation` option, if it has one, to its result `y`."""
        if layer.activation:
            self.inputs, self.trailing = [y], layer.activation
            y = self.translated(named_activation(layer.activation, layer))
        return y

    # Values

    def mapped(self, x: Value, function: str, /, *arguments: object, **keywords: object) -> Value:
        """Call a function of the target's that keeps the shape of `x`. The other arguments become literals."""
        named = {name: literal(value) for name, value in keywords.items() if value is not None}
        return self.emit(call(function, x.code, *map(literal, arguments), **named), x)

    def combined(self, operation: str, operands: Sequence[Value | float], shape: Shape | None = None) -> Value:
        """An elementwise operation, by NumPy's name. `shape` is the result's, if broadcasting makes it larger."""
        tensors = (x for x in operands if isinstance(x, Value))
        widest = max(tensors, key=lambda x: (x.rank, x.order == self.program.native_order(x.rank)))
        aligned = [self.aligned(x, widest) if isinstance(x, Value) else float(x) for x in operands]
        return self._combined(operation, aligned, widest.with_shape(shape))

    def reduced(self, x: Value, operation: str, axes: Sequence[Size], keepdims: bool = False) -> Value:
        gone = _from_zero(axes, x.rank)
        ones = tuple(1 if axis in gone else size for axis, size in enumerate(x.shape))
        code = self.function(operation, x.code, _real_axes(x, gone), keepdims=keepdims or None)
        return self.emit(code, x.with_shape(ones) if keepdims else x.without(gone))

    @abstractmethod
    def clipped(self, x: Value, low: float | None, high: float | None) -> Value: ...

    @abstractmethod
    def stored(self, shape: tuple[int, ...], learned: bool) -> Value:
        """The layer's `weight` as a tensor."""

    # Axes

    def reshaped(self, x: Value, shape: Shape) -> Value:
        return self.viewed(self._in_value_order(x), shape)

    @abstractmethod
    def flattened(self, x: Value, shape: Shape) -> Value:
        """`reshaped`, to a shape that only merges the last axes."""

    def permuted(self, x: Value, axes: Sequence[Size]) -> Value:
        order = _from_zero(axes, x.rank)
        self.counts_on_batch |= order[0] != 0
        moved = x.renumbered(order)
        return moved if moved.order == self.program.native_order(x.rank) else self.as_written(moved)

    def squeezed(self, x: Value, axes: Sequence[Size]) -> Value:
        gone = _from_zero(axes, x.rank)
        if not gone:
            return x
        self.counts_on_batch |= 0 in gone
        code = self.function("squeeze", x.code, _real_axes(x, gone))
        return self.emit_along(map(x.axis, gone), code, x, x.without(gone))

    def unsqueezed(self, x: Value, axes: Sequence[Size]) -> Value:
        """`axes` are the new axes' places in the result."""
        rank = x.rank + len(axes)
        places = sorted(set(range(rank)) - set(_from_zero(axes, rank)))
        self.counts_on_batch |= 0 not in places
        native = self.program.native_order(rank)
        fits = tuple(places.index(axis) for axis in native if axis in places) == x.order
        return self._with_new_axes(x, places, native if fits else tuple(range(rank)))

    def aligned(self, x: Value, like: Value, from_batch: bool = False) -> Value:
        """`x` with the rank and axis order of `like`. New axes of size 1 come first, or just after the batch."""
        kept = 1 if from_batch and x.rank else 0
        return self._with_new_axes(x, [*range(kept), *range(like.rank - x.rank + kept, like.rank)], like.order)

    def expanded(self, x: Value, shape: Shape) -> Value:
        """`x` broadcast to `shape`."""
        self.counts_on_batch = True
        result = x.with_shape(shape)
        x = self.aligned(x, result)
        if x.shape == shape:
            return x
        changes = enumerate(zip(x.real_shape, result.real_shape, strict=True))
        sizes = [self.length(x, axis) if old == new else self.size(new, x) for axis, (old, new) in changes]
        return self.emit(self.function("broadcast_to", x.code, sizes), result)

    def sliced(self, x: Value, axis: int, part: slice, shape: Shape) -> Value:
        """`part` of one axis, as Python takes it. Its start and stop may be formulas. `shape` is the result's."""
        start, stop = (None if end is None else self.size(end, x) for end in (part.start, part.stop))
        return self.picked(x, {x.axis(axis): slice_text(start, stop, fixed(part.step or 1))}, shape)

    @abstractmethod
    def concatenated(self, parts: Sequence[Value], axis: int, shape: Shape) -> Value: ...

    @abstractmethod
    def split(self, x: Value, axis: int, evenly: bool) -> list[Value]:
        """`x` cut into the layer's outputs."""

    # Spatial axes and channels, of a native `x`

    @abstractmethod
    def padded(
        self, x: Value, amounts: Amounts | CallCode, shape: Shape, mode: str = "zeros", value: float = 0
    ) -> Value:
        """`amounts` may be a call of the helper `same_padding`."""

    @abstractmethod
    def pooled(self, x: Value, kind: str, kernel: Order, stride: Order) -> Value:
        """`max` or `avg` pooling, with no padding."""

    @abstractmethod
    def shuffled(self, x: Value, groups: int) -> Value:
        """With the channels of its groups interleaved."""

    # Real axes: what the operations above are made of

    @abstractmethod
    def function(self, name: str, *arguments: object, **keywords: object) -> Code:
        """A call of what NumPy calls `name`."""

    @abstractmethod
    def viewed(self, x: Value, shape: Shape) -> Value:
        """The values of `x` as they really lie, in a new shape."""

    @abstractmethod
    def _combined(self, operation: str, operands: Sequence[Value | float], like: Value) -> Value:
        """`combined`, for operands whose axes already match."""

    def picked(self, x: Value, picks: Mapping[int, str], shape: Shape) -> Value:
        """`x` with a slice, as code, taken from some of its real axes."""
        picks = {axis: pick for axis, pick in picks.items() if pick != ":"}
        if not picks:
            return x
        code = subscript(x.code, (picks.get(axis, ":") for axis in range(max(picks) + 1)))
        return self.emit_along(picks, code, x, x.with_shape(shape))

    def _in_value_order(self, x: Value) -> Value:
        """`x`, ready for a reshape that reads its axes in the spec's order. Axes of size 1 need not move for that."""
        longer = [axis for axis in x.order if x.shape[axis] != 1]
        return x if longer == sorted(longer) and x.order[:1] == (0,) else self.as_written(x)

    def _with_new_axes(self, x: Value, places: Sequence[int], order: Order) -> Value:
        """Unsqueeze `x` so that its axes land at `places`, and transpose the result's real axes into `order`."""
        x = self.arranged(x, tuple(places.index(axis) for axis in order if axis in places))
        shape = tuple(x.shape[places.index(axis)] if axis in places else 1 for axis in range(len(order)))
        new = tuple(index for index, axis in enumerate(order) if axis not in places)
        return self.emit(self.function("expand_dims", x.code, new), Value("", shape, order)) if new else x

    def _view_sizes(self, x: Value, shape: Shape) -> list[int | str]:
        """Arguments for a reshape. The batch stays free, and one size that would take working out is left as -1."""
        plain: dict[int, int | str] = {axis: size for axis, size in enumerate(shape) if isinstance(size, int)}
        if shape[:1] == x.real_shape[:1]:
            plain[0] = self.length(x, 0)
        open_axes = [axis for axis in range(len(shape)) if axis not in plain]
        if open_axes and 0 not in shape:  # in an empty tensor, -1 could be any size
            plain[max(open_axes, key=lambda axis: (shape[axis] not in x.shape, len(str(shape[axis]))))] = -1
        return [plain.get(axis) or self.size(size, x) for axis, size in enumerate(shape)]


def _method_of(layer: Layer, hook: str) -> Callable[[CodeStep], Any] | None:
    """The nearest `hook` or `write`. A built-in type's is not inherited, since a subclass computes something else."""
    for cls in type(layer).__mro__:
        if cls is not type(layer) and cls in builtin_layers():
            break
        if name := next((name for name in (hook, "write") if name in vars(cls)), None):
            method: Callable[[CodeStep], Any] = getattr(layer, name)
            return method
    return None


def _from_zero(axes: Sequence[Size], rank: int) -> list[int]:
    return [fixed(axis) % rank for axis in axes]


def _real_axes(x: Value, axes: Sequence[int]) -> int | Order:
    real = tuple(sorted(map(x.axis, axes)))
    return real[0] if len(real) == 1 else real
