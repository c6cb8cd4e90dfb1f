"""One layer's translation: the `step` that a layer's `write` is given.

Its operations work in either target. Axes are transposed only when a layer needs it, so a generated tensor's axes,
its *real* axes, may be in another order than the spec's. The operations take the spec's axes and find the real ones.
A tensor is *native* when it has the target's layout: channels first in PyTorch, and last in Keras.
"""

from __future__ import annotations

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from convspec.analysis.space import SizeSpace
from convspec.diagnostics import NetworkError
from convspec.diagnostics.words import shortened
from convspec.dims import (
    Condition,
    Shape,
    Size,
    Undecided,
    all_of,
    evaluate,
    fixed,
    names_in,
    substitute,
    symbol,
    unequal,
)
from convspec.graph import Node
from convspec.layers import Layer
from convspec.layers.activations import Activated, named_activation
from convspec.layers.registry import builtin_layers
from convspec.layers.writing import Order, Value
from convspec.writers.code.syntax import CallCode, Code, Keyword, Setting, call, literal, slice_text, subscript

if TYPE_CHECKING:
    from convspec.writers.code.program import Program

Amounts: TypeAlias = Sequence[tuple[int | str, int | str]]
"""Before and after each spatial axis, as numbers or as code."""


class Statement(NamedTuple):
    """An assignment of `code` to the placeholders of tensors."""

    targets: tuple[str, ...]
    code: Code
    name: str = ""
    """What to call the result, if not after its layer."""


class WeightLayout(NamedTuple):
    """How one of a layer's weights becomes the target's: transposed by `axes`, then reshaped to `shape`."""

    name: str
    holder: str
    """The placeholder of the generated layer that holds it."""
    axes: Order | None = None
    shape: tuple[int, ...] | None = None


class CodeStep(ABC):
    """Records one layer's statements and weights. Each target framework has a subclass."""

    title: ClassVar[str]
    channels_last: ClassVar[bool]
    defaults: ClassVar[Mapping[str, Mapping[str, object]]]
    """The values at which keyword arguments are left out, for the classes that each pattern matches."""
    functions: ClassVar[Mapping[str, str]]
    """Code for the functions that formulas use."""
    hook: ClassVar[str]
    """The method with which a layer writes itself for this target alone."""
    trailing = ""
    """The name of the layer's `activation`, once that is being written."""
    counts_on_batch = False
    """Whether the code treats the batch axis like any other, and so may be right for one batch size only."""

    def __init__(self, program: Program[Any], node: Node, inputs: Sequence[Value]) -> None:
        self.program = program
        self.node = node
        self.inputs = inputs
        self.statements: list[Statement] = []
        self.weights: list[WeightLayout] = []

    @property
    def input(self) -> Value:
        return self.inputs[0]

    @property
    def shape(self) -> Shape:
        """The output's, in the spec's order."""
        return self.shapes[0]

    @property
    def shapes(self) -> list[Shape]:
        """Those of all the outputs."""
        return [tensor.shape or () for tensor in self.node.outputs]

    def refuse(self, reason: str, *help: str) -> NetworkError:
        message = f"cannot write `{shortened(self.node.path)}` ({self.node.type}) in {self.title}: {reason}"
        return self.node.fault("not-convertible", message, *help)

    # Statements and weights

    def emit(self, code: Code, like: Value, shape: Shape | None = None) -> Value:
        """Compute `code`. The result has its axes in the order of `like`, and its shape unless one is given."""
        like = like.with_shape(shape)
        result = self.program.value(like.shape, like.order)
        self.statements.append(Statement((result.code,), code))
        return result

    def emit_along(self, axes: Iterable[int], code: Code, x: Value, result: Value) -> Value:
        """`emit`, for code whose result depends on the sizes of these real axes of `x`."""
        return self.emit(code, result)

    def emit_pieces(self, code: Code, like: Value) -> list[Value]:
        """Compute `code`, which gives all of the node's outputs."""
        pieces = [self.program.value(shape, like.order) for shape in self.shapes]
        self.statements.append(Statement(tuple(piece.code for piece in pieces), code))
        return pieces

    def name_result(self, name: str) -> None:
        """Call the last statement's result this, and not after its layer."""
        self.statements[-1] = self.statements[-1]._replace(name=name)

    def define(self, source: str) -> None:
        """Put a class or function at the top of the file, once."""
        self.program.definitions.add(source)

    def construct(self, kind: str, arguments: Mapping[str, object] = {}, /, **options: object) -> CallCode:
        """A layer's constructor. `arguments` are passed by position; their names are for a block's parameters."""
        defaults = next((found for pattern, found in self.defaults.items() if re.fullmatch(pattern, kind)), {})
        positional = (Setting(name, literal(value)) for name, value in arguments.items())
        keywords = (
            Keyword(f"{name}=", Setting(name, literal(value), literal(defaults[name]) if name in defaults else None))
            for name, value in options.items()
            if value is not None or defaults.get(name, 0) is None
        )
        return CallCode(kind, (*positional, *keywords))

    @abstractmethod
    def apply(self, layer: CallCode, x: Value, shape: Shape | None = None) -> Value:
        """Build `layer` under the node's name, and call it on `x`."""

    @abstractmethod
    def holder(self) -> str:
        """The placeholder of the layer that was applied last."""

    def keep(self, *names: str, axes: Order | None = None, shape: tuple[int, ...] | None = None) -> None:
        """Say that the layer applied last holds these weights, in this order. Those that the node lacks are skipped."""
        assert self.node.layer is not None
        present = self.node.layer.weights(*self.node.input_shapes)
        self.weights += [WeightLayout(name, self.holder(), axes, shape) for name in names if name in present]

    # Layout

    def native(self, x: Value) -> Value:
        """`x` with its channels where the target's layers want them."""
        return self.arranged(x, self.program.native_order(x.rank))

    def as_written(self, x: Value) -> Value:
        """`x` with its axes in the spec's order."""
        return self.arranged(x, tuple(range(x.rank)))

    def arranged(self, x: Value, order: Order) -> Value:
        if order == x.order:
            return x
        return self.emit(self.transposed(x.code, tuple(map(x.axis, order))), x._replace(order=order))

    @abstractmethod
    def transposed(self, code: str, axes: Order) -> Code: ...

    def space_axes(self, x: Value) -> range:
        """The real spatial axes of a native `x`."""
        return range(1, x.rank - 1) if self.channels_last else range(2, x.rank)

    # Sizes: each is written as a number, or read from a tensor at run time

    def fixed(self, size: Size, what: str) -> int:
        """`size` as a number, for what cannot change once the model is built."""
        value = _only_value(size, self.program.space)
        if value is None:
            hint = how_to_fix(names_in(size))
            raise self.refuse(f"{what} would be `{shortened(str(size))}`, but must be known when it is built", hint)
        return value

    def each_fixed(self, values: Sequence[Size], what: str) -> tuple[int, ...]:
        return tuple(self.fixed(size, what) for size in values)

    def is_always(self, size: Size, value: int) -> bool:
        return _only_value(size, self.program.space) == value

    def can(self, condition: Condition) -> bool:
        """Whether `condition` may hold at a size at which the network runs."""
        try:
            return condition is not False and self.program.space.satisfiable([self.program.space.runs, condition])
        except Undecided:
            return True

    def size(self, size: Size, *near: Value) -> int | str:
        """`size` as a number, or as code that reads it from `near` or from the model's inputs."""
        if isinstance(size, int):
            return size
        values = (*near, *self.program.inputs.values())
        axes = [(n, self.length(x, axis)) for x in values for axis, n in enumerate(x.real_shape)]
        if same := [text for n, text in axes if n == size]:
            return same[0]
        return _size_code(size, axes, self._function) or self.fixed(size, "a size that no input reveals")

    def _function(self, name: str) -> str:
        if name not in self.functions:
            raise self.refuse("one of its sizes depends on a fractional scale", "fix the sizes with `--set NAME=VALUE`")
        return self.functions[name]

    @abstractmethod
    def length(self, x: Value, axis: int) -> str:
        """Code for the size of a real axis."""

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


def how_to_fix(names: Iterable[str]) -> str:
    return f"give the size with `{' '.join(f'--set {name}=VALUE' for name in sorted(names))}`"


def _only_value(size: Size, space: SizeSpace) -> int | None:
    """The value of `size`, if it is the same at all sizes at which the network runs."""
    if isinstance(size, int):
        return size
    try:
        example = space.complete(space.runs, {})
        if example is None:
            return None
        value = evaluate(size, example)
        return value if space.smallest(all_of([space.runs, unequal(size, value)])) is None else None
    except Undecided:
        return None


def _size_code(size: Size, axes: Iterable[tuple[Size, str]], function: Callable[[str], str]) -> str | None:
    """`size` as code, from code for some axes and for `min`, `max` and `floor`. None if the axes do not settle it."""
    solved: dict[str, Size] = {}
    code: dict[str, str] = {}
    for length, text in axes:
        if len(names := names_in(length)) != 1 or not names <= names_in(size) - solved.keys():
            continue
        (name,) = names
        offset = evaluate(length, {name: 0})
        factor = evaluate(length, {name: 1}) - offset
        if factor > 0 and length == symbol(name) * factor + offset:
            stand_in = f"axis{len(code)}_"
            solved[name], code[stand_in] = (symbol(stand_in) - offset) // factor, text
    if solved.keys() != names_in(size):
        return None
    tree = ast.parse(str(substitute(size, solved)), mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = code.get(node.id) or function(node.id)
    return ast.unparse(tree)
