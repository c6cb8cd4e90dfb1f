"""One class per layer: its options, its shape rule, its weights and its forward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from convspec.diagnostics.words import counted, quoted
from convspec.dims import Condition, Shape, Size, at_least, fixed, product, total
from convspec.dims.guarded import guarded
from convspec.layers.arrays import Array, Refused, Weights, np
from convspec.layers.axes import UNKNOWN, AxisMap, Edge, Reads
from convspec.layers.dialects import GENERIC, Dialect, Refusal
from convspec.layers.needs import Needs, WindowFit
from convspec.layers.options import REQUIRED, Integer, Option, OptionError, option, sizes_in
from convspec.layers.window import Window

STATISTICS = ("running_mean", "running_var")
AXIS_NAMES = {1: ("length",), 2: ("height", "width"), 3: ("depth", "height", "width")}


class Alias(NamedTuple):
    """A framework's name for a layer, when that name also sets options or spells them differently."""

    name: str
    implies: Mapping[str, Any] = {}
    renames: Mapping[str, str] = {}
    ranks: tuple[int, ...] = ()
    """The numbers of spatial axes that the name stands for. A spatial layer's name with `{n}` stands for n."""
    under: str | None = None
    """The framework under which `implies` holds, for a name that another framework has too."""
    adapts: Callable[[dict[str, Any], int], dict[str, Any]] | None = None
    """From the options as the framework writes them, and n, to those that differ in the layer's own form.
    None removes one."""


class Layer:
    """A subclass's docstring is its documentation, in the schema and in the layer reference."""

    name: ClassVar[str]
    """The `type` in a spec. With `{n}` in it, the class stands for a 1-D, a 2-D and a 3-D type."""
    aliases: ClassVar[tuple[str | Alias, ...]] = ()
    arity: ClassVar[tuple[int, int | None]] = (1, 1)
    """The fewest and the most layers in `from`."""
    spatial: ClassVar[bool] = False
    """Whether the input must have a batch axis, a channel axis and at least one more."""
    one_of: ClassVar[tuple[str, ...]] = ()
    """Options of which exactly one must be given."""
    only_as: ClassVar[Mapping[str, object]] = {}
    """The frameworks' options that it lacks, each with the value at which it makes no difference and is accepted."""
    on_trust: ClassVar[bool] = False
    """Whether the shape is only declared, so that the network counts as partly checked."""
    stands_in: ClassVar[bool] = False
    """Whether the forward pass gives only the right shape, so that the network can be verified but not run."""
    per_sample: ClassVar[bool] = False
    """Whether it keeps the samples of a batch apart."""
    per_channel: ClassVar[bool] = False
    """Whether it keeps the channels apart, as a pool does."""
    role: ClassVar[Literal["keeps", "slides", "regroups", "looks_up"] | None] = None
    """What it shows about which axes of the network's input are spatial: an activation keeps them where they are, a
    window slides along them, a reshape may hide them, and an embedding's input has no channel axis."""
    declared: ClassVar[dict[str, Option]] = {}
    """The options, by their names in a spec."""

    def __init_subclass__(cls) -> None:
        found = {name: getattr(cls, name) for base in reversed(cls.__mro__) for name in vars(base) if name[0] != "_"}
        options = ((name, value) for name, value in found.items() if isinstance(value, Option))
        cls.declared = {value.key or name: value._replace(attribute=name) for name, value in options}

    def __init__(self, dialect: Dialect = GENERIC, rank: int = 2, /, **given: Any) -> None:
        self.dialect = dialect
        self.rank = rank
        """The number of spatial axes."""
        self.given = {name: value for name, value in given.items() if value is not None}
        """The options that were set, before defaults and before expansion to one value per axis."""
        if unknown := self.given.keys() - self.declared.keys():
            raise OptionError(f"`{self.type}` has no option {quoted(sorted(unknown))}")
        if self.one_of and sum(name in self.given for name in self.one_of) != 1:
            raise OptionError(f"`{self.type}` needs exactly one of {quoted(self.one_of, 'or')}")
        for name, declared in self.declared.items():
            value = self.given.get(name, declared.default)
            if value is REQUIRED:
                raise OptionError(f"`{self.type}` needs `{name}`")
            try:
                setattr(
                    self, declared.attribute, None if value is None else guarded(declared.kind.convert(value, rank))
                )
            except OptionError as error:
                raise OptionError(f"`{name}` {error}", name) from None
        self.prepare()

    @property
    def type(self) -> str:
        return self.name.format(n=self.rank)

    @property
    def has_forward(self) -> bool:
        """A shape rule alone is a complete layer. Only `run` and `verify` need a forward pass."""
        return type(self).forward is not Layer.forward

    def option(self, name: str) -> Any:
        """An option's value by its name in a spec, with defaults filled in and one entry per axis."""
        return getattr(self, self.declared[name].attribute)

    # What a layer defines

    def prepare(self) -> None:
        """Fill in the defaults that depend on the framework or on other options."""

    def check(self, need: Needs) -> None:
        """State what the options must satisfy whatever the input is."""

    def shape(self, need: Needs, *inputs: Shape) -> Shape | list[Shape]:
        """State what the inputs must satisfy, and give the output's shape (a list, for several outputs)."""
        raise NotImplementedError

    def nonempty_axes(self, rank: int) -> range:
        """Where the framework allows empty tensors: the axes of the input and the output that still cannot be 0."""
        return range(1, rank) if self.spatial else range(0)

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        return {}

    def forward(self, weights: Weights, *inputs: Array) -> Array | list[Array]:
        """Compute the output from real arrays. It must not use `shape` or its formulas: `verify` compares the two."""
        raise NotImplementedError

    def forward_in_place(self, weights: Weights, *inputs: Array) -> Array | list[Array]:
        """`forward`, when nothing else needs the first input: it may be overwritten, to save time and memory."""
        return self.forward(weights, *inputs)

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        """Which positions each output reads, per spatial axis; None if no sliding window says so."""
        return None

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        """What becomes of an input's axis. By default `windows` tells for a spatial axis, and the rest is unknown."""
        index = self.spatial_index(axis, len(edge.x))
        if len(edge.x) != len(edge.y):
            return UNKNOWN
        if index is None:
            return AxisMap(axis) if (self.per_sample if axis == 0 else self.per_channel) else UNKNOWN
        if not edge.windows or (len(edge.inputs) > 1 and edge.windows[index].size != edge.x[axis]):
            return UNKNOWN
        window = edge.windows[index]
        if not isinstance(window.stride, int):
            return AxisMap(axis, Reads.UNKNOWN)
        still = window.kernel == 1 == window.stride and window.before == 0 and window.size == window.output
        return AxisMap(axis, Reads.SAME if still else window)

    def normalised_axes(self, rank: int) -> tuple[int, ...]:
        """The output's axes along which each value also depends on all the others, as in a softmax."""
        return ()

    def operands(self, count: int) -> range:
        """Which of its inputs have their values read. The one that `like` names lends only its size."""
        return range(count - bool(self.given.get("like")))

    @property
    def fill(self) -> str:
        """What its windows' padding holds: `zeros`, or the way in which it copies the input."""
        return str(getattr(self, "padding_mode", "zeros"))

    def as_built_in(self) -> dict[str, tuple[str, Mapping[str, Any]]]:
        """For a type that only a reader has: the built-in layers that it applies in turn, with names and options."""
        return {}

    def macs(self, output: Shape, *inputs: Shape) -> Size | None:
        """Multiply-adds, without biases; None if they are not known."""
        return 0

    def params(self, *inputs: Shape) -> Size | None:
        """None if the number is not known."""
        weights = self.weights(*inputs).items()
        return total(
            product(shape) for name, shape in weights if self.dialect.counts_statistics or name not in STATISTICS
        )

    # For `convert`, it also defines `write(step)`, or `write_pytorch(step)` and `write_keras(step)` where the two
    # differ: see `writers.code.step`. Windows, borders, resizing and norms have their code under `writers/`.

    # What a layer can use

    @property
    def channel_axis(self) -> int:
        return self.dialect.channel_axis

    def axis_or_channels(self, axis: Size | None, rank: int) -> int:
        """`axis`, or by default the channel axis of a shape with `rank` axes."""
        if axis is not None:
            return fixed(axis)
        return self.channel_axis if rank > 1 else 0

    def channels(self, x: Shape) -> Size:
        """A vector is all channels, and a scalar has one."""
        return x[self.channel_axis] if len(x) > 1 else product(x)

    def space(self, x: Shape) -> Shape:
        """The sizes of the spatial axes."""
        return x[self.dialect.spatial]

    def space_axis(self, index: int) -> int:
        return index + (1 if self.dialect.channels_last else 2)

    def spatial_index(self, axis: int, rank: int) -> int | None:
        """Which of the spatial axes `axis` is, if any."""
        index = axis - self.space_axis(0)
        return index if 0 <= index < rank - 2 else None

    def shaped(self, batch: Size, channels: Size, space: Iterable[Size]) -> Shape:
        return (batch, *space, channels) if self.dialect.channels_last else (batch, channels, *space)

    def unmoved(self, x: Shape) -> tuple[Window, ...]:
        """The windows of a layer whose every output reads only the position that it is at."""
        return tuple(Window(n, n) for n in self.space(x))

    def to_channels_first(self, x: Array) -> Array:
        return np.moveaxis(x, -1, 1) if self.dialect.channels_last else x

    def to_layout(self, x: Array) -> Array:
        return np.moveaxis(x, 1, -1) if self.dialect.channels_last else x

    def axis_in(self, need: Needs, axis: Size, rank: int, option: str = "axis") -> int:
        """`axis` counted from 0, in a shape of `rank` axes."""
        message = f"`{option}` is {axis}, but the shape has only {counted(rank, 'axis', 'axes')}"
        need(-rank <= fixed(axis) < rank, "shape-mismatch", message, option=option)
        return fixed(axis) % rank

    def axes_in(self, need: Needs, axes: Iterable[Size], rank: int) -> list[int]:
        found = [self.axis_in(need, axis, rank, "axes") for axis in axes]
        need(len(set(found)) == len(found), "shape-mismatch", "`axes` names an axis twice", option="axes")
        return found

    def needs_room(self, need: Needs, x: Shape, index: int, fits: Condition, message: str, **values: Any) -> None:
        """Require that a spatial axis is long enough. `message` may use its `{name}` and its `{size}`."""
        if fits is not True:
            axis = self.space_axis(index)
            name = axis_name(axis, x, self.dialect)
            need(fits, "input-too-small", message, axis=axis, about=WindowFit(x[axis]), name=name, **values)

    def unless_refused(
        self, need: Needs, refusal: Refusal, condition: Condition, what: str, instead: str, option: str, **values: Any
    ) -> None:
        """Require `condition` only under a framework that has this refusal."""
        if self.dialect.refuses(refusal):
            message = f"{self.dialect.title} refuses {what}"
            need(condition, "unsupported-by-framework", message, option=option, help=instead, stops=False, **values)

    def check_minimums(self, need: Needs) -> None:
        """An option that is a formula must stay in the range that a number would have to be in."""
        for name in self.given:
            if (least := self.declared[name].kind.minimum) is not None:
                for size in sizes_in(self.option(name)):
                    if not isinstance(size, int):
                        message = f"`{name}` is {{size}}, but must be at least {least}"
                        need(at_least(size, least), "schema", message, option=name, size=size)


class Channelled(Layer):
    """A layer that may be told how many channels come in, as PyTorch's must be."""

    in_channels: Size | None = option(Integer(), "The number of input channels, checked if given.", None)

    def check_in_channels(self, need: Needs, x: Shape) -> None:
        if self.in_channels is not None:
            found = "{actual} channels come in"
            need.as_declared("in_channels", self.in_channels, self.channels(x), found, stops=False)

    def refuse_other_channels(self, x: Array) -> None:
        if x.ndim < 2 or self.in_channels not in (None, x.shape[self.channel_axis]):
            raise Refused("the input's channels are not the declared ones")


class Pointwise(Layer):
    """A layer that keeps its input's shape, and computes each position from that position alone."""

    role = "keeps"
    per_value = False
    """Whether it keeps the channels apart too, so that each output depends on one input value alone."""

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        return inputs[0]

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        return self.unmoved(inputs[0])

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        if edge.operand >= max(self.arity[0], 1):  # an optional input need not line up with the first
            return UNKNOWN
        return AxisMap(axis) if self.per_value and len(edge.x) == len(edge.y) else super().axis_map(axis, edge)


def axis_name(axis: int, shape: Sequence[object], dialect: Dialect) -> str:
    """`batch`, `channels`, `height` and so on."""
    spatial = AXIS_NAMES.get(len(shape) - 2, ())
    names = ("batch", *spatial, "channels") if dialect.channels_last else ("batch", "channels", *spatial)
    return names[axis] if spatial or axis == 0 else f"axis {axis}"
