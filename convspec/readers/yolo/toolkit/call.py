"""One row's call of its module: the functions in `modules` add their layers and state their requirements through it.

"The parser" is a repository's `parse_model`. It builds each row for the channel count that it has *declared* for the
row's input, without running anything, so the declared count can differ from the real one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

from convspec import limits
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import quoted
from convspec.dims import Size, all_of, divisible, equal, names_in, symbol
from convspec.graph import Origin, Tensor
from convspec.layers.needs import Need, NoShape
from convspec.layers.registry import LayerType
from convspec.readers.importing.context import RuleContext
from convspec.readers.importing.layer_spec import LayerSpec
from convspec.readers.yolo.rows import Row
from convspec.readers.yolo.toolkit.arguments import Signature, signature_of, type_of
from convspec.readers.yolo.toolkit.layers import CONV_NORM, STAND_IN
from convspec.readers.yolo.toolkit.levels import Level
from convspec.readers.yolo.toolkit.requirements import KeptChannels, SameSize, WrittenChannels
from convspec.readers.yolo.values import is_list, written

if TYPE_CHECKING:
    from convspec.readers.yolo.lower import YoloImporter


class Module(NamedTuple):
    """The rule for one module name, and how the parser treats that module."""

    build: Callable[..., Tensor | list[Tensor] | None]
    """Takes a call, the input or inputs, and the arguments. Gives a map, several pieces, or nothing."""
    given_channels: bool = True
    """Whether the parser builds it for the channels that it has declared for its input."""
    many: bool = False
    """Whether `from` is a list."""
    reads_pieces: bool = False
    joins: bool = False
    """Whether its inputs must have one size."""
    head: bool = False
    sets_stride: bool = False
    """Whether training rounds the image to a multiple of this head's largest stride."""
    file_name: str | None = None
    """What the file's name must contain for the module to get the text that it reads."""
    opaque: bool = False
    """Whether only the channels of its output are known."""
    traced_only: bool = False
    """Whether it is a fork's own, so that the stock rules know nothing of it."""
    numbers: int = 1
    """How many row numbers it takes up. Some forks give a backbone one for each of its outputs."""
    own_signature: Signature | None = None
    """Its arguments, where they are not those of `build`."""

    @property
    def signature(self) -> Signature:
        return self.own_signature or signature_of(self.build)

    def without(self, *names: str) -> Module:
        """The same rule for a module that lacks these arguments, which keep their defaults."""
        kept = tuple(one for one in self.signature.parameters if one.name not in names)
        return self._replace(own_signature=self.signature._replace(parameters=kept))


args_only = partial(Module, given_channels=False)
"""A module to which the parser passes the row's arguments alone, without its input's channels."""


class RowOutput(NamedTuple):
    """What a row gives to the rows that read it."""

    tensors: tuple[Tensor, ...]
    declared: Size
    """The channels that the parser builds those rows for, which need not be the real ones."""
    pieces: bool = False
    """Whether it is a tuple of maps to pick from, even one of a single map."""
    unknown: bool = False
    """Whether it could be anything: one map or several."""
    differs_since: int | None = None
    """The row at which the declared channels stopped being the real ones."""


class RowCall(RuleContext):
    """Adds one row's layers. The first failure is recorded, and then raises `NoShape` out of the module's function."""

    def __init__(self, importer: YoloImporter, row: Row, origin: Origin, inputs: Sequence[RowOutput]) -> None:
        self.importer = importer
        self.builder = importer.builder
        self.row = row
        self.origin = origin
        self.inputs = inputs
        self.declared: Size | None = None
        """Set by a module whose declared channels are neither `c2` nor its input's."""
        self.gave_unknown = False
        self.ignored: range = range(0)
        """The places in `from` that a head never reads."""
        self.outputs: dict[str, Tensor] = {}
        """A head's further outputs."""
        self._added = 0

    # Layers

    def layers(self, kind: str | LayerType, *inputs: Tensor, **options: Any) -> list[Tensor]:
        path = self.path(kind if isinstance(kind, str) else kind.name)
        spec = LayerSpec(cast(str, kind), options)  # the builder also takes a type that is not registered
        return self.following(lambda: self.importer.add(spec, inputs, path, self.origin))

    def following(self, add: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
        """The outputs of `add`, which puts layers in the graph. Follows their strides, or leaves if one failed."""
        graph = self.builder.graph
        nodes, stated = len(graph.nodes), len(graph.requirements)
        outputs = add()
        if outputs[0].shape is None or any(found.condition is False for found in graph.requirements[stated:]):
            raise NoShape
        for node in graph.nodes[nodes:]:
            self.importer.levels.follow(node)
        return list(outputs)

    def layer(self, kind: str | LayerType, *inputs: Tensor, **options: Any) -> Tensor:
        return self.layers(kind, *inputs, **options)[0]

    def unsolved(self, name: str, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Add a placeholder with no shape, so that a failed or unknown row is still wired into the graph."""
        return self.builder.add(STAND_IN._replace(name=name), inputs, None, self.path(name), self.origin)

    def path(self, name: str) -> str:
        """A new path for a layer inside the row."""
        self._added += 1
        return f"{self.row.number}.{name}_{self._added - 1}"

    def conv_bn(self, x: Tensor, c: Size, k: Any = 1, s: Any = 1, p: Any = None, g: Size = 1, d: int = 1) -> Tensor:
        """A convolution and batch norm. With no `p`, an odd kernel keeps the size."""
        return self._convolution(CONV_NORM, x, c, k, s, p, g, d)

    def conv(self, x: Tensor, c: Size, k: Any = 1, s: Any = 1, p: Any = None, g: Size = 1, bias: bool = True) -> Tensor:
        """A convolution alone. With a kernel of 1 it is a linear layer on the channels."""
        return self._convolution("conv2d", x, c, k, s, p, g, 1, bias=bias)

    def depthwise(self, x: Tensor, k: Any, s: Any = 1) -> Tensor:
        return self.conv_bn(x, channels(x), k, s, g=channels(x))

    def _convolution(
        self, kind: str | LayerType, x: Tensor, c: Size, k: Any, s: Any, p: Any, g: Size, d: int, **more: Any
    ) -> Tensor:
        if p is None:
            p = [(d * (length - 1) + 1) // 2 for length in pair(k)]
        options = {"kernel": pair(k), "stride": pair(s), "padding": pair_or_word(p), "groups": g, "dilation": d}
        return self.layer(kind, x, filters=self.positive_channels(c), **options, **more)

    def max_pool(self, x: Tensor, k: int, s: int = 1, p: int | None = None) -> Tensor:
        return self.layer("max_pool2d", x, kernel=k, stride=s, padding=k // 2 if p is None else p)

    def chain(self, x: Tensor, count: int, step: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """`x`, then the result of each of `count` steps."""
        found = [x]
        for _ in range(count):
            found.append(step(found[-1]))
        return found

    def chain_to_join(
        self, x: Tensor, count: int, step: Callable[[Tensor], Tensor], option: str = "repeats"
    ) -> list[Tensor]:
        """`chain`, for results that are all concatenated. The next layer is built for `count`, so it must be from 0."""
        self.require_valid(count >= 0, f"`{option}` must be a whole number from 0", option)
        return self.chain(x, count, step)

    def extra_params(self, x: Tensor, count: Size | None, filters: Size | None = None) -> Tensor:
        """`x`, with parameters that the image does not pass through; None for a number that is not known."""
        return self.layer(STAND_IN, x, count=count, filters=filters)

    def common_groups(self, x: Tensor, c: int) -> tuple[Tensor, int]:
        """`x`, and the greatest common divisor of its channels and `c`. If that is unknown, so are the parameters."""
        have = channels(x)
        return (x, math.gcd(have, c)) if isinstance(have, int) else (self.extra_params(x, None), 1)

    # Joins

    def concat(self, *inputs: Tensor, axis: int = 1) -> Tensor:
        return self.layer("concat", *(self._comparable(inputs) if axis in (1, -3) else inputs), axis=axis)

    def add(self, *inputs: Tensor) -> Tensor:
        if not any(self._is_unknown(*(x.shape or ())) for x in inputs):
            return self.layer("add", *inputs)
        first, *others = self._comparable(inputs)
        for other in others:  # nothing can be said of broadcasting between unknown sizes
            self.require_same_size(first, other, "cannot add maps of different sizes")
            same_channels = equal(channels(first), channels(other))
            self.require(same_channels, "cannot add different channels", option="from")
        return self.layer("add", first, *(self._reshaped(other, first.shape or ()) for other in others))

    def require_same_size(self, a: Tensor, b: Tensor, message: str) -> None:
        agree = all_of(map(equal, size(a), size(b)))
        if self._is_unknown(*size(a), *size(b)) and not self.importer.levels.tie(a, b, self.row.number):
            agree = False
        self.require(agree, message, option="from", about=SameSize())

    def _comparable(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Where sizes are unknown, compare strides instead, and go on with the size that is best known."""
        unknown = [x for x in inputs if self._is_unknown(*size(x))]
        if not unknown or any(len(x.shape or ()) != 4 for x in inputs):
            return inputs
        model = next((x for x in inputs if x not in unknown), inputs[0])
        for x in unknown:
            self.require_same_size(model, x, "cannot join maps of different sizes")
        return [self._reshaped(x, (*(x.shape or ())[:2], *size(model))) if x in unknown else x for x in inputs]

    def _is_unknown(self, *sizes: Size) -> bool:
        """Whether any of them comes from a module with no rule."""
        return bool(self.builder.graph.unchecked) and not names_in(*sizes) <= {*self.builder.graph.sizes}

    def _reshaped(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """The same map, taken to have another shape."""
        other = Tensor(x.name, tuple(shape), x.node)
        self.importer.levels.found[other] = self.importer.levels.found.get(x)
        return other

    def unknown(self, inputs: Sequence[Tensor], c: Size | None = None) -> Tensor:
        """A map of any size. Its sizes get names that are not the network's, so nothing is decided about them."""
        number = self.row.number
        (unsolved,) = self.unsolved("unknown", inputs)
        image = self.builder.graph.inputs["input"].shape or (1,)
        shape = (image[0], symbol(f"c{number}") if c is None else c, symbol(f"h{number}"), symbol(f"w{number}"))
        tensor = Tensor(unsolved.name, shape, unsolved.node)
        self.importer.levels.found[tensor] = Level(base=number)
        self.gave_unknown = True
        return tensor

    # Requirements. `option` is an argument's name, or a key of the row's `spans`.

    def state(self, need: Need) -> None:
        tensors = [x for source in self.inputs for x in source.tensors]
        self.builder.require(need, str(self.row.number), self.origin, tensors)

    def require_valid(
        self, holds: bool, message: str, option: str, help: str | None = None, about: object = None
    ) -> None:
        """Require something of how the row is written, whatever the sizes."""
        self.require(holds, message, rule="schema", option=option, help=help, about=about)

    def refuse(self, rule: str, message: str, option: str, help: str | None = None, about: object = None) -> NoReturn:
        self.state(Need(False, rule, message, {}, option, help=help, about=about))
        raise NoShape

    def warn(self, rule: str, message: str, option: str, *help: str) -> None:
        span, layer = self.origin.at(option), str(self.row.number)
        self.builder.note(Diagnostic(rule, f"{self.row}: {message}", span, "warning", layer, help=help))

    def ignore(self, places: range, why: str) -> None:
        self.ignored = places
        for place in places:
            message = f"{why}, so it ignores row {self.row.reads[place]}"
            self.warn("unused-layer", message, f"from#{place}", "take it out, unless another input is missing")

    def positive_channels(self, c: Size) -> Size:
        """`c`, once it is checked to be at least 1."""
        if isinstance(c, int) and c < 1:
            self.refuse("schema", "its arguments leave a layer inside it with no channels", "args")
        return c

    def require_divisible(self, c: Size, by: int, message: str, option: str) -> None:
        self.require(divisible(c, by), message, rule="not-divisible", option=option)

    def require_multiple(self, c: Size, of: int, what: str, option: str = "c2") -> None:
        self.require_divisible(c, of, f"{what} must be a multiple of {of}, but are {c}", option)

    def require_one_of(self, option: str, value: object, choices: Sequence[str]) -> None:
        message = f"`{option}` must be {quoted(choices, 'or')}, not `{written(value)}`"
        self.require_valid(value in choices, message, option)

    def require_type(self, option: str, value: Any, annotation: object, help: str | None = None) -> None:
        """Check an argument against one of the annotations in `arguments`."""
        wanted = type_of(annotation)
        if not wanted.accepts(value):
            self.refuse("schema", f"`{option}` must be {wanted.description}, not `{written(value)}`", option, help)
        if (count := wanted.blocks(value)) > limits.YOLO_INNER_BLOCKS:
            message = f"`{option}` asks for {count:,} inner blocks, more than the limit of {limits.YOLO_INNER_BLOCKS}"
            self.refuse("limit-exceeded", message, option)

    def require_odd(self, k: int) -> None:
        self.require(k % 2 == 1, f"a kernel of {k} does not keep the size, so `k` must be odd", option="k")

    def require_same_channels(self, x: Tensor, c2: int, why: str) -> None:
        message = f"{why}, so it must keep its channels, but {channels(x)} go in and {c2} come out"
        self.require(equal(channels(x), c2), message, option="c2", about=KeptChannels())

    def require_in_channels(self, x: Tensor, count: int, option: str) -> None:
        """Require that input channels which are written out in `args` are those of `x`."""
        have = channels(x)
        message = f"`{option}` says that {count} channels come in, but {have} do"
        self.require(equal(have, count), message, option=option, about=WrittenChannels(have))


def channels(x: Tensor) -> Size:
    shape = x.shape or (1,)
    return shape[min(1, len(shape) - 1)]


def size(x: Tensor) -> tuple[Size, ...]:
    return (x.shape or ())[2:]


def pair(value: Any) -> list[int]:
    """One entry for the height and one for the width."""
    return [value[0], value[-1]] if is_list(value) else [int(value)] * 2


def pair_or_word(padding: Any) -> list[int] | str:
    return padding if isinstance(padding, str) else pair(padding)
