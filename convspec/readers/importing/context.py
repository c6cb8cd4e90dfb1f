"""What every reader of models keeps while it adds layers, and one operator of a model file as it is read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Self, TypeVar

from convspec.diagnostics.words import counted
from convspec.dims import Condition, Shape, Size, any_of, equal, fixed, simplest
from convspec.graph import Node, Origin, Tensor
from convspec.graph.builder import Builder
from convspec.layers.base import axis_name
from convspec.layers.needs import Merge, Need, Needs, NoShape
from convspec.layers.registry import LayerType
from convspec.layers.shape_only import Opaque
from convspec.readers.importing.errors import INVALID, MALFORMED, Unsupported, problem, stand_in
from convspec.readers.importing.layer_spec import LayerSpec, StoredWeights, require_fit
from convspec.readers.importing.names import Input, UniqueNames

S = TypeVar("S", bound="OperatorCall")


class Translations(dict[str, Callable[[S], Any]], Generic[S]):
    """For each operator, the function that adds its layers and gives its result, or a list of several."""

    def register(self, *operators: str) -> Callable[[Callable[[S], Any]], Callable[[S], Any]]:
        """A decorator. `{n}` in a name stands for 1, 2 and 3."""

        def registered(translate: Callable[[S], Any]) -> Callable[[S], Any]:
            self.update({operator.format(n=n): translate for operator in operators for n in (1, 2, 3)})
            return translate

        return registered


class ImportContext:
    """The state of one import of a model: its layers' names, their weights, and which of those are shared."""

    def __init__(self, builder: Builder, inputs: Sequence[Input] = ()) -> None:
        self.builder = builder
        self.weights = StoredWeights()
        self.names = UniqueNames(["input", "prev", *(given.name for given in inputs)])
        self.first_uses: dict[Hashable, Node] = {}
        for given in inputs:
            given.add_to(builder)

    @property
    def as_declared(self) -> bool:
        """Whether the inputs still have the sizes for which the file declares its other shapes."""
        return not self.builder.graph.freed

    def layer_type(self, name: str) -> str | LayerType:
        """A reader may put a variant in a built-in layer's place."""
        return name

    def add(self, spec: LayerSpec, inputs: Sequence[Tensor], path: str, origin: Origin) -> tuple[Tensor, ...]:
        """Add a layer with its weights, which must fit it, and which count once however often they are used."""
        outputs = self.builder.add(self.layer_type(spec.type), [*inputs, *spec.others], spec.options, path, origin)
        node = self.builder.graph.nodes[-1]
        node.extra_params = spec.extra_params
        if node.solved:
            first = node if spec.source is None else self.first_uses.setdefault(spec.source, node)
            node.shares = None if first is node else first
            require_fit(self.builder, node, {name: weight.shape for name, weight in spec.weights.items()})
            self.weights.add(path, spec.weights)
        return outputs


class RuleContext(ABC):
    """What an operator's shape rule states its requirements to, in every reader."""

    builder: Builder

    @abstractmethod
    def state(self, need: Need) -> None:
        """Hand a requirement to the builder, as one of the operator that is being read."""

    def require(
        self,
        condition: Condition,
        message: str,
        *,
        rule: str = "shape-mismatch",
        option: str | None = None,
        axis: int | None = None,
        help: str | None = None,
        about: Any = None,
        **values: Any,
    ) -> None:
        """The keywords are `Need`'s. If `condition` fails at every size, this leaves the rule."""
        if condition is not True:
            self.state(Need(condition, rule, message, values, option, axis, help, about=about))
        if condition is False:
            raise NoShape

    @contextmanager
    def stating(self) -> Iterator[Needs]:
        """For a layer's own methods, which state their requirements to a `Needs`."""
        needs = self.builder.needs()
        try:
            yield needs
        finally:
            for found in needs.found:  # the layer's operands are not the operator's
                about = found.about._replace(operands=()) if isinstance(found.about, Merge) else found.about
                self.state(found._replace(about=about))

    def require_fit(self, shape: Shape, target: Shape, what: str) -> None:
        """Require that `shape` broadcasts to `target` without making that any larger."""
        message, same = f"{what} is {{shape}}, which does not fit {{target}}", self.builder.needs().equal
        self.require(len(shape) <= len(target), message, shape=shape, target=target)
        for size, whole in zip(shape[::-1], target[::-1], strict=False):
            self.require(any_of([same(size, whole), equal(size, 1)]), message, shape=shape, target=target)

    def axis(self, axis: int, rank: int) -> int:
        """`axis` counted from 0."""
        if not -rank <= axis < rank:
            self.require(False, f"it names axis {axis}, but the shape has {counted(rank, 'axis', 'axes')}")
        return axis % rank

    def same(self, a: Size, b: Size, what: str) -> Size:
        """Require that two sizes are equal. `what` names them in the plural."""
        self.require(self.builder.needs().equal(a, b), f"its {what} differ: {{a}} and {{b}}", about=Merge(a, b))
        return simplest((a, b))

    def broadcast(self, *shapes: Shape) -> Shape:
        """Require that shapes broadcast, and give the result."""
        rank = max(map(len, shapes))
        result: Shape = (1,) * rank
        with self.stating() as needs:
            for shape in shapes:
                pairs = enumerate(zip(result, (1,) * (rank - len(shape)) + shape, strict=True))
                wording = partial(self._cannot_broadcast, shapes[0], result, shape)
                result = tuple(needs.broadcast(a, b, **wording(axis)) for axis, (a, b) in pairs)
        return result

    def _cannot_broadcast(self, first: Shape, so_far: Shape, shape: Shape, axis: int) -> dict[str, Any]:
        """The message for one axis, with its values. `so_far` is what the operands before `shape` broadcast to."""
        name = axis_name(axis, so_far, self.builder.graph.dialect)
        sizes = "{a} with {b} on {name}" if name.startswith("axis") else "{name} {a} with {name} {b}"
        return {"message": f"cannot broadcast {sizes}", "axis": axis, "name": name}


class OperatorCall(RuleContext):
    """One call of a framework's operator. It becomes one or more layers, of which the last takes its name."""

    def __init__(
        self, importer: ImportContext, operator: str, path: str, inputs: Sequence[Tensor], origin: Origin
    ) -> None:
        self.importer = importer
        self.builder = importer.builder
        self.dialect = importer.builder.graph.dialect
        self.operator = operator
        self.path = path
        self.tensors = inputs
        self.origin = origin

    def attempt(
        self,
        translate: Callable[[Self], Any] | None,
        declared: Sequence[Shape | None] = (None,),
        *,
        params: Size | None = 0,
        node: str = "",
    ) -> Sequence[Any]:
        """One result for each output, whether `translate` works, meets an error or finds an unsupported form.

        The other arguments are for `stand_in`: `declared` holds the shapes that the file gives the outputs.
        """
        with self.builder.guard(self.path, self.origin):
            try:
                if translate is None:
                    raise Unsupported
                if any(tensor.shape is None for tensor in self.tensors):
                    raise NoShape
                result = translate(self)
                return result if isinstance(result, list) else [result]
            except Unsupported as error:
                if error.shape:
                    declared = [error.shape]
                elif not self.importer.as_declared:
                    declared = [None] * len(declared)
                return stand_in(
                    self.builder,
                    self.operator,
                    self.path,
                    error.inputs or self.tensors,
                    declared,
                    form=str(error),
                    params=params,
                    node=node,
                    origin=self.origin,
                )
            except MALFORMED as error:
                message = f"this `{self.operator}` is malformed: {problem(error)}"
                self.builder.fail(INVALID, message, self.path, self.origin)
        return self.builder.add(LayerType(self.operator, Opaque), self.tensors, None, self.path, self.origin)

    def shape(self, tensor: Tensor) -> Shape:
        if tensor.shape is None:
            raise NoShape
        return tensor.shape

    def state(self, need: Need) -> None:
        self.builder.require(need, self.path, self.origin, self.tensors)

    def require_rank(self, tensor: Tensor, rank: int, help: str | None = None) -> None:
        message = f"it takes a shape of {counted(rank, 'axis', 'axes')}, but gets {{shape}}"
        self.require(len(self.shape(tensor)) == rank, message, help=help, shape=tensor.shape)

    def distinct_axes(self, axes: Iterable[Size], rank: int) -> list[int]:
        """Axes counted from 0, of which none may be named twice."""
        found = [self.axis(fixed(axis), rank) for axis in axes]
        self.require(len(set(found)) == len(found), "it names an axis twice")
        return found

    def checked(self, declared: Size | None, actual: Size) -> Size | None:
        """A declared channel count, for a layer to check; None if that would say nothing."""
        return None if declared == actual else declared

    def add(self, x: Tensor, *chain: LayerSpec) -> Tensor:
        """Apply the layers that give the operator's result."""
        return self.add_all(x, *chain)[0]

    def add_all(self, x: Tensor, *chain: LayerSpec) -> list[Tensor]:
        """`add`, where the last layer has several outputs."""
        *earlier, last = chain or [LayerSpec("identity")]
        return self._apply(self.add_intermediate(x, *earlier), last, self.path)

    def add_intermediate(self, x: Tensor, *chain: LayerSpec) -> Tensor:
        """Apply layers on the way to the result."""
        for each in chain:
            x = self._apply(x, each, self.importer.names.claim(f"{self.path}_{each.type}"))[0]
        return x

    def add_shape_only(self, *shapes: Shape, form: str = "", pointwise: bool = False) -> list[Tensor]:
        """Give outputs of these shapes, with no forward pass. `form` says which form of the operator lacks one."""
        outputs = self.builder.add_shape_only(
            self.operator, self.tensors, shapes, self.path, self.origin, pointwise=pointwise
        )
        self.builder.graph.nodes[-1].shape_only = f"`{self.operator}` {form}".rstrip()
        return list(outputs)

    def without_values(self, y: Tensor, form: str = "") -> Tensor:
        """Mark an output whose layers have this operator's shape, windows and parameters, but not its values."""
        if y.node is not None:
            y.node.shape_only = f"`{self.operator}` {form}".rstrip()
        return y

    def _apply(self, x: Tensor, spec: LayerSpec, path: str) -> list[Tensor]:
        return list(self.importer.add(spec, [x], path, self.origin))
