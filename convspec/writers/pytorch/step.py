"""A step's operations in PyTorch."""

from __future__ import annotations

from collections.abc import Sequence

from convspec.dims import Shape, at_least
from convspec.layers.dialects import Refusal
from convspec.layers.writing import Order, TorchWriteStep, Value, written
from convspec.writers.code.step import Amounts, CodeStep
from convspec.writers.code.syntax import (
    CallCode,
    Code,
    block_argument,
    bracketed,
    call,
    literal,
    one_or_each,
    rewritten,
    subscript,
)

_OPERATORS = {"add": " + ", "subtract": " - ", "multiply": " * ", "divide": " / "}
_METHODS = {"squeeze": "squeeze", "mean": "mean", "sum": "sum", "max": "amax", "min": "amin", "broadcast_to": "expand"}


class TorchStep(CodeStep, TorchWriteStep):
    title = "PyTorch"
    hook = "write_pytorch"
    channels_last = False
    defaults = {
        r"nn\.Conv(Transpose)?\dd": {
            "stride": 1,
            "padding": 0,
            "output_padding": 0,
            "dilation": 1,
            "groups": 1,
            "bias": True,
            "padding_mode": "zeros",
        },
        r"nn\.(Max|Avg)Pool\dd": {"padding": 0, "dilation": 1, "ceil_mode": False, "count_include_pad": True},
        r"nn\.InstanceNorm\dd": {"eps": 1e-5, "affine": False},
        r"nn\.(BatchNorm\dd|GroupNorm|LayerNorm)": {"eps": 1e-5, "affine": True, "elementwise_affine": True},
        r"nn\.LocalResponseNorm": {"alpha": 1e-4, "beta": 0.75, "k": 1},
        r"nn\.Linear": {"bias": True},
        "Stored": {"learned": True},
    }
    functions = {"min": "min", "max": "max", "floor": "int"}
    module: tuple[str, CallCode] | None = None
    """The placeholder and the constructor of the node's module."""

    def declare(self, layer: CallCode) -> str:
        if self.module and self.module[1] != layer:
            raise TypeError("a layer can have only one module; wrap several in a class of your own")
        self.module = self.module or (self.program.placeholder("m"), layer)
        return self.module[0]

    def apply(self, layer: CallCode, x: Value, shape: Shape | None = None) -> Value:
        return self.emit(call(self.declare(layer), x.code), x, shape)

    def holder(self) -> str:
        assert self.module is not None
        return self.module[0]

    @property
    def wants_module(self) -> bool:
        """Whether even a function should be a module: a numbered layer may end up in an `nn.Sequential`."""
        return not self.trailing and self.node.path.rpartition(".")[2].isdigit()

    def activation(self, function: str, module: str, **options: object) -> Value:
        """Apply to the input an activation that PyTorch has in both forms. Options that are None are left out."""
        x = self.input
        if self.wants_module:
            return self.apply(self.construct(module, **options), x)
        y = self.mapped(x, function, **options)
        if self.trailing:
            self._nest_module_call(x)
        return y

    def _nest_module_call(self, x: Value) -> None:
        """Make one statement of the last two, if the first only calls the node's module to give `x`."""
        first, last = self.statements[-2:]
        if isinstance(first.code, CallCode) and first.code.callee == self.holder():
            nested = rewritten(last.code, lambda leaf: first.code if leaf == x.code else leaf)
            self.statements[-2:] = [last._replace(code=nested)]

    def length(self, x: Value, axis: int) -> str:
        return f"{x.code}.shape[{axis}]"

    def function(self, name: str, *arguments: object, **keywords: object) -> Code:
        x, *rest = arguments
        if name == "expand_dims":
            (axes,) = rest
            assert isinstance(axes, tuple)
            return subscript(str(x), ("None" if axis in axes else ":" for axis in range(max(axes) + 1)))
        if name in _METHODS:
            return call(f"{x}.{_METHODS[name]}", *rest, keepdim=keywords.get("keepdims"))
        return call(f"torch.{name}", *arguments, **keywords)

    def transposed(self, code: str, axes: Order) -> Code:
        return call(f"{code}.permute", *axes)

    def viewed(self, x: Value, shape: Shape) -> Value:
        sizes = self._view_sizes(x, shape)
        return self.emit(call(f"{x.code}.reshape", *(sizes or ["()"])), written(shape))

    def flattened(self, x: Value, shape: Shape) -> Value:
        if x.rank < len(shape):
            return self.reshaped(x, shape)
        x = self._in_value_order(x) if len(shape) == 2 else self.as_written(x)
        return self.emit(call("torch.flatten", x.code, len(shape) - 1), written(shape))

    def sliced(self, x: Value, axis: int, part: slice, shape: Shape) -> Value:
        if (part.step or 1) < 0:  # PyTorch has no negative step. In the flipped tensor, position i is at -1 - i.
            x = self.emit(call(f"{x.code}.flip", x.axis(axis)), x)
            start, stop = (None if end is None else -1 - end for end in (part.start, part.stop))
            part = slice(start, stop, -part.step)
        return super().sliced(x, axis, part, shape)

    def concatenated(self, parts: Sequence[Value], axis: int, shape: Shape) -> Value:
        first = parts[0]
        tensors = bracketed(self.arranged(x, first.order).code for x in parts)
        return self.emit(call("torch.cat", tensors, dim=first.axis(axis)), first, shape)

    def split(self, x: Value, axis: int, evenly: bool) -> list[Value]:
        if len(self.shapes) == 1:
            return [x]
        if evenly:
            return self.emit_pieces(call(f"{x.code}.chunk", len(self.shapes), dim=x.axis(axis)), x)
        sizes = block_argument("sizes", [self.size(shape[axis], x) for shape in self.shapes])
        return self.emit_pieces(call(f"{x.code}.split", sizes, dim=x.axis(axis)), x)

    def clipped(self, x: Value, low: float | None, high: float | None) -> Value:
        return x if low is None and high is None else self.emit(call(f"{x.code}.clamp", min=low, max=high), x)

    def _combined(self, operation: str, operands: Sequence[Value | float], like: Value) -> Value:
        texts = [x.code if isinstance(x, Value) else literal(x) for x in operands]
        if operation in _OPERATORS:
            return self.emit(_OPERATORS[operation].join(texts), like)
        if operation != "power" and (numbers := [x for x in operands if not isinstance(x, Value)]):
            (x,) = (x for x in operands if isinstance(x, Value))
            return self.clipped(x, numbers[0], None) if operation == "maximum" else self.clipped(x, None, numbers[0])
        first, *others = texts
        for other in others:
            first = self.emit(call(f"torch.{'pow' if operation == 'power' else operation}", first, other), like).code
        return like._replace(code=first)

    def _wraps_twice(self, x: Value, shape: Shape) -> bool:
        """Whether circular padding from `x` to `shape` may be more than PyTorch allows."""
        if self.program.graph.dialect.refuses(Refusal.CIRCULAR_PAST_SIZE):
            return False
        return any(self.can(at_least(new, 2 * old + 1)) for old, new in zip(x.shape, shape, strict=True))

    def padded(
        self, x: Value, amounts: Amounts | CallCode, shape: Shape, mode: str = "zeros", value: float = 0
    ) -> Value:
        sides = (
            amounts
            if isinstance(amounts, CallCode)
            else block_argument("pad", [n for pair in amounts[::-1] for n in pair])
        )
        if mode == "zeros":
            return self.emit(call("F.pad", x.code, sides, value=value or None), x, shape)
        if mode == "circular" and (x.rank > 5 or self._wraps_twice(x, shape)):
            return self.emit(call("pad_circular", x.code, sides), x, shape)
        if x.rank > 5:
            raise self.refuse(f"it has `{mode}` padding for at most three spatial axes")
        return self.emit(call("F.pad", x.code, sides, mode=literal(mode)), x, shape)

    def pooled(self, x: Value, kind: str, kernel: Order, stride: Order) -> Value:
        arguments = {"kernel_size": one_or_each(kernel), "stride": one_or_each(stride)}
        return self.apply(self.construct(f"nn.{kind.title()}Pool{len(kernel)}d", arguments), x)

    def shuffled(self, x: Value, groups: int) -> Value:
        return self.emit(call("F.channel_shuffle", x.code, block_argument("groups", groups)), x)

    def stored(self, shape: tuple[int, ...], learned: bool) -> Value:
        module = self.declare(self.construct("Stored", {"shape": shape}, learned=learned))
        self.keep("weight")
        return self.emit(call(module), written(shape))
