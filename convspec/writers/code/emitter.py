"""Records one layer's statements and weights. A size is written as a number, or read from a tensor at run time."""

from __future__ import annotations

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from convspec.analysis.space import SizeSpace
from convspec.diagnostics import NetworkError
from convspec.diagnostics.words import shortened
from convspec.dims import Condition, Shape, Size, Undecided, all_of, evaluate, names_in, substitute, symbol, unequal
from convspec.graph import Node
from convspec.layers.writing import Order, Value
from convspec.writers.code.syntax import CallCode, Code, Constant, Keyword, literal

if TYPE_CHECKING:
    from convspec.writers.code.program import Program


class Statement(NamedTuple):
    targets: tuple[str, ...]
    code: Code
    name: str = ""
    """What to call the result, if not after its layer."""


class Weight(NamedTuple):
    """How one of a layer's weights becomes the target's: transposed by `axes`, then reshaped to `shape`."""

    name: str
    holder: str
    """The placeholder of the generated layer that holds it."""
    axes: Order | None = None
    shape: tuple[int, ...] | None = None


class Emitter(ABC):
    title: ClassVar[str]
    channels_last: ClassVar[bool]
    defaults: ClassVar[Mapping[str, Mapping[str, object]]]
    """The values at which keyword arguments are left out, for the classes that each pattern matches."""
    functions: ClassVar[Mapping[str, str]]
    """Code for the functions that formulas use."""

    def __init__(self, program: Program[Any], node: Node, inputs: Sequence[Value]) -> None:
        self.program = program
        self.node = node
        self.inputs = inputs
        self.statements: list[Statement] = []
        self.weights: list[Weight] = []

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

    # Statements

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
        positional = (Constant(name, literal(value)) for name, value in arguments.items())
        keywords = (
            Keyword(f"{name}=", Constant(name, literal(value), literal(defaults[name]) if name in defaults else None))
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
        self.weights += [Weight(name, self.holder(), axes, shape) for name in names if name in present]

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

    # Sizes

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
