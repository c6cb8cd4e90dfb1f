"""The operations with which a layer writes its Keras code."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from convspec.dims import Shape, Size
from convspec.graph import Node
from convspec.layers.writing import KerasWriteStep, Order, Value, written
from convspec.writers.code.names import camel_case
from convspec.writers.code.program import Program
from convspec.writers.code.scopes import tensors_in
from convspec.writers.code.step import Amounts, CodeStep
from convspec.writers.code.syntax import (
    CallCode,
    Code,
    Keyword,
    Setting,
    block_argument,
    bracketed,
    call,
    filled,
    flat,
    laid_out,
    leaves,
    literal,
    one_or_each,
    rewritten,
    tupled,
)

POOLS = {"avg": "AveragePooling", "max": "MaxPooling"}
_MERGES = ("add", "subtract", "multiply", "maximum", "minimum")
_CALLED = re.compile(r"(?<![\w.])([a-z_]+)\(")


class NamePlaceholder(NamedTuple):
    """A generated layer's name, until all names are known."""

    placeholder: str
    suffix: str
    """Empty for the layer that stands for the node itself."""


class KerasStep(CodeStep, KerasWriteStep):
    title = "Keras"
    hook = "write_keras"
    channels_last = True
    defaults = {
        r"layers\.(\w*Conv\dD(Transpose)?|Dense)": {
            "strides": 1,
            "padding": "valid",
            "output_padding": None,
            "dilation_rate": 1,
            "groups": 1,
            "depth_multiplier": 1,
            "use_bias": True,
            "activation": None,
        },
        r"layers\.\w+Pooling\dD": {"padding": "valid", "keepdims": False},
        r"layers\.(Batch|Group|Layer)Normalization": {"axis": -1, "epsilon": 1e-3, "center": True, "scale": True},
        r"layers\.(Concatenate|Softmax)": {"axis": -1},
        "Stored": {"learned": True},
    }
    functions = {"min": "ops.minimum", "max": "ops.maximum"}

    def __init__(self, program: Program[Any], node: Node, inputs: Sequence[Value]) -> None:
        super().__init__(program, node, inputs)
        self.labels: list[NamePlaceholder] = []
        self._holder = ""

    def apply(self, layer: CallCode, x: Value, shape: Shape | None = None, suffix: str = "") -> Value:
        return self.called(layer, [x.code], x, shape, suffix)

    def called(
        self, layer: CallCode, arguments: Sequence[Code], like: Value, shape: Shape | None = None, suffix: str = ""
    ) -> Value:
        y = self._labelled(layer, arguments, like.with_shape(shape), suffix or self.trailing)
        self._holder = self.labels[-1].placeholder
        return y

    def _labelled(self, layer: CallCode, arguments: Sequence[Code], result: Value, suffix: str) -> Value:
        label = NamePlaceholder(self.program.placeholder("n"), suffix)
        self.labels.append(label)
        named = layer._replace(arguments=(*layer.arguments, Keyword("name=", label.placeholder)))
        return super().emit(call(named, *arguments), result)

    def holder(self) -> str:
        return self._holder

    def emit(self, code: Code, like: Value, shape: Shape | None = None) -> Value:
        """Code that reads sizes cannot run on symbolic tensors, so it gets a layer class of its own."""
        text = flat(code)
        if not any(name in self.program.definitions for name in _CALLED.findall(text)) and "ops.shape(" not in text:
            return super().emit(code, like, shape)
        return self._in_a_layer(code, like.with_shape(shape))

    def emit_along(self, axes: Iterable[int], code: Code, x: Value, result: Value) -> Value:
        known = all(axis > 0 and isinstance(x.real_shape[axis], int) for axis in axes)
        return self.emit(code, result) if known else self._in_a_layer(code, result)

    def _in_a_layer(self, code: Code, result: Value) -> Value:
        tensors = list(dict.fromkeys(tensors_in(code)))
        function = flat(code.callee).rpartition(".")[2] if isinstance(code, CallCode) else "slice"
        source = _layer_class(code, {tensor: self.program.shapes[tensor] for tensor in tensors}, result.real_shape)
        name = self.program.definitions.once(camel_case(function), source)
        return self._labelled(call(name), tensors, result, "" if function in self.node.type else function)

    def activation(self, word: str) -> Value:
        """Apply to the input the activation that Keras has under this name."""
        if self.trailing and self._set_activation(word):
            return self.input
        built = call("layers.ReLU") if word == "relu" else self.construct("layers.Activation", {"activation": word})
        return self.apply(built, self.input)

    def _set_activation(self, word: str) -> bool:
        """Have the layer that was applied last do it, if that was built with `activation=None`."""
        last, unset = self.statements[-1], Setting("activation", "None", "None")
        if unset not in leaves(last.code):
            return False
        code = rewritten(last.code, lambda leaf: unset._replace(text=literal(word)) if leaf == unset else leaf)
        self.statements[-1] = last._replace(code=code)
        return True

    def known(self, x: Value, axes: Sequence[int], what: str) -> Value:
        """`x`, with sizes that Keras sees as None stated where the network only runs with one value."""
        numbers = {axis % x.rank: self.fixed(x.shape[axis], what) for axis in axes}
        self.counts_on_batch |= x.order[0] in numbers
        return self._stated(x, tuple(numbers.get(axis, size) for axis, size in enumerate(x.shape)))

    def _stated(self, x: Value, shape: Shape) -> Value:
        """`x`, reshaped to itself if `shape` has a number where Keras sees None."""
        result = x._replace(shape=shape)
        pairs = list(zip(x.real_shape, result.real_shape, strict=True))
        if not any(isinstance(new, int) and not isinstance(old, int) for old, new in pairs[1:]):
            return x
        self.program.shapes[x.code] = x.real_shape
        sizes = [new if axis and isinstance(new, int) else self.length(x, axis) for axis, (_, new) in enumerate(pairs)]
        return self.emit(call("ops.reshape", x.code, sizes), result)

    def length(self, x: Value, axis: int) -> str:
        return f"ops.shape({x.code})[{axis}]"

    def function(self, name: str, *arguments: object, **keywords: object) -> Code:
        return call(f"ops.{name}", *arguments, **keywords)

    def transposed(self, code: str, axes: Order) -> Code:
        return call("ops.transpose", code, axes)

    def viewed(self, x: Value, shape: Shape) -> Value:
        sizes = self._view_sizes(x, shape)
        rest = sizes[1:]
        if sizes[:1] == [self.length(x, 0)] and all(isinstance(size, int) for size in rest):
            return self.called(self.construct("layers.Reshape", {"shape": tuple(rest)}), [x.code], written(shape))
        return self.emit(call("ops.reshape", x.code, sizes), written(shape))

    def flattened(self, x: Value, shape: Shape) -> Value:
        if len(shape) != 2:
            return self.reshaped(x, shape)
        return self.called(call("layers.Flatten"), [self._in_value_order(x).code], written(shape))

    def concatenated(self, parts: Sequence[Value], axis: int, shape: Shape) -> Value:
        first, *others = parts
        if not others:
            return first
        parts, real = [self.arranged(x, first.order) for x in parts], first.axis(axis)
        built = self.construct("layers.Concatenate", axis=-1 if real == first.rank - 1 else real)
        return self._merged(self.called(built, [bracketed(x.code for x in parts)], first, shape), parts)

    def split(self, x: Value, axis: int, evenly: bool) -> list[Value]:
        sizes = [shape[axis] for shape in self.shapes]
        cuts = list(accumulate(sizes[:-1]))
        if cuts and x.axis(axis) != 0 and all(isinstance(size, int) for size in (x.shape[axis], *sizes)):
            where = len(sizes) if evenly else block_argument("cuts", cuts)
            return self.emit_pieces(call("ops.split", x.code, where, axis=x.axis(axis)), x)
        parts = map(slice, [None, *cuts], [*cuts, None])
        pieces = [self.sliced(x, axis, part, shape) for part, shape in zip(parts, self.shapes, strict=True)]
        return [self._merged(piece, [x]) for piece in pieces]

    def clipped(self, x: Value, low: float | None, high: float | None) -> Value:
        x = x if low is None else self.combined("maximum", [x, low])
        return x if high is None else self.combined("minimum", [x, high])

    def _combined(self, operation: str, operands: Sequence[Value | float], like: Value) -> Value:
        tensors = [x for x in operands if isinstance(x, Value)]
        if operation in _MERGES and len(tensors) > 1 and like.rank and len({x.real_shape[0] for x in tensors}) == 1:
            y = self.called(call(f"layers.{operation.title()}"), [bracketed(x.code for x in tensors)], like)
        else:
            first, *others = (x.code if isinstance(x, Value) else literal(x) for x in operands)
            for other in others:
                first = self.emit(call(f"ops.{operation}", first, other), like).code
            y = like._replace(code=first)
        return self._merged(y, tensors)

    def _merged(self, y: Value, operands: Sequence[Value]) -> Value:
        """Keras forgets a size if any operand's is None, though another's may settle it."""
        sizes = zip(y.shape, *(x.shape for x in operands), strict=True)
        vaguest = tuple(next((size for size in each if not isinstance(size, int)), each[0]) for each in sizes)
        return self._stated(y._replace(shape=vaguest), y.shape)._replace(shape=y.shape)

    def padded(
        self, x: Value, amounts: Amounts | CallCode, shape: Shape, mode: str = "zeros", value: float = 0
    ) -> Value:
        if not isinstance(amounts, CallCode):
            numbers = all(isinstance(side, int) for pair in amounts for side in pair)
            if numbers and mode == "zeros" and value == 0 and x.rank <= 5:
                layer = self.construct(f"layers.ZeroPadding{x.rank - 2}D", {"padding": _as_keras_pairs(amounts)})
                return self.apply(layer, x, shape, "" if self.node.type == "pad" else "pad")
        sides = amounts if isinstance(amounts, CallCode) else block_argument("pad", [(0, 0), *amounts, (0, 0)])
        if mode in ("replicate", "circular"):
            return self.emit(call("pad_by_copying", x.code, sides, literal(mode)), x, shape)
        options = {"constant_values": float(value) or None} if mode == "zeros" else {"mode": literal(mode)}
        return self.emit(call("ops.pad", x.code, sides, **options), x, shape)

    def cropped(self, x: Value, pairs: Sequence[tuple[int, int]], suffix: str = "") -> Value:
        if not any(map(any, pairs)):
            return x
        built = self.construct(f"layers.Cropping{len(pairs)}D", {"cropping": _as_keras_pairs(pairs)})
        return self.apply(built, x, suffix=suffix)

    def pooled(self, x: Value, kind: str, kernel: Order, stride: Order, padding: str = "valid") -> Value:
        name = f"layers.{POOLS[kind]}{len(kernel)}D"
        arguments = {"pool_size": one_or_each(kernel), "strides": one_or_each(stride)}
        return self.apply(self.construct(name, arguments, padding=padding), x)

    def shuffled(self, x: Value, groups: int) -> Value:
        return self.apply(self.construct("ChannelShuffle", {"groups": groups}), x)

    def stored(self, shape: tuple[int, ...], learned: bool) -> Value:
        y = self.called(self.construct("Stored", {"shape": shape}, learned=learned), [self.input.code], written(shape))
        self.keep("weight")
        return y


def _as_keras_pairs(pairs: Sequence[tuple[object, object]]) -> object:
    """Amounts as `ZeroPadding` and `Cropping` take them: in 1-D, a lone pair is before and after."""
    if len({side for pair in pairs for side in pair}) == 1:
        return pairs[0][0]
    return tuple(pairs) if len(pairs) > 1 else pairs[0]


def _layer_class(code: Code, inputs: Mapping[str, Shape], output: Shape) -> str:
    """The source of a class called `$name`. `inputs` has the real shape of each tensor that `code` reads."""
    names = ["x", "other", *(f"other{number}" for number in range(2, len(inputs)))][: len(inputs)]
    shape_names = ["input_shape"] if len(inputs) == 1 else [f"{name}_shape" for name in names]

    def size(axis: int, wanted: Size) -> object:
        for name, shape in zip(shape_names, inputs.values(), strict=True):
            if shape[axis : axis + 1] == (wanted,):
                return f"{name}[{axis}]"
        return wanted if isinstance(wanted, int) else None

    lines = [
        *laid_out(call("call", "self", *names), 1, "def ", ":"),
        *laid_out(filled(code, dict(zip(inputs, names, strict=True))), 2, "return "),
        "",
        *laid_out(call("compute_output_shape", "self", *shape_names), 1, "def ", ":"),
        *laid_out(tupled(size(axis, wanted) for axis, wanted in enumerate(output)), 2, "return "),
    ]
    body = "\n".join(lines)
    # Keras's registry is global, and another generated file may have another class of this name.
    package = f"convspec_{zlib.crc32(body.encode()):08x}"
    return f'@keras.saving.register_keras_serializable("{package}")\nclass $name(layers.Layer):\n{body}'
