"""Builds a graph layer by layer, solving each shape on the way, so that a reader can use it at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from convspec import limits
from convspec.diagnostics import ConvspecError, Diagnostic, Severity, Span, UsageError, fault
from convspec.diagnostics.words import quoted
from convspec.dims import Condition, NotFixed, Shape, Size, Undecided, equal, names_in, substitute, symbol
from convspec.dims.condition import all_of, any_of, negated
from convspec.dims.expression import Evaluator, ExpressionError, Value
from convspec.dims.intset import EVERYTHING, IntSet
from convspec.graph import Block, Declared, Graph, Node, Origin, Requirement, Tensor
from convspec.graph.checks import check_arity, check_rank, check_sizes, expectations
from convspec.graph.edits import UNEDITED, Edits, Insertion
from convspec.layers.base import axis_name
from convspec.layers.dialects import Dialect
from convspec.layers.needs import Merge, Need, Needs, NoShape
from convspec.layers.options import OptionError, sizes_in
from convspec.layers.plugin_rule import plugin_shapes
from convspec.layers.registry import LayerType, registry
from convspec.layers.shape_only import ShapeOnly, ShapeOnlyPointwise

if TYPE_CHECKING:
    from convspec.dims.assumptions import Assumptions

LETTERS = {"length": "L", "depth": "D", "height": "H", "width": "W"}
_NOWHERE = Origin()


class LoweringMode(NamedTuple):
    """How much of what a file says is taken as given."""

    claims: bool = True
    free_inputs: bool = False
    """Fixed spatial sizes of the inputs become free sizes."""
    free_expects: bool = False
    """An `expect` that repeats such a size follows it."""
    past_merges: bool = False
    """A merge whose sizes differ goes on with one of them, to find the faults that it would hide."""
    strict_merges: frozenset[str | None] = frozenset()
    """The paths of merges at which free sizes must be equal, and may not broadcast."""


AS_WRITTEN = LoweringMode()


class Builder:
    def __init__(
        self,
        dialect: Dialect,
        settings: Mapping[str, int | str],
        mode: LoweringMode = AS_WRITTEN,
        edits: Edits = UNEDITED,
        *,
        allows_empty: bool = False,
    ) -> None:
        self.graph = Graph(dialect)
        self.settings = settings
        self.edits = edits
        self.constants: Mapping[str, Callable[[], Value]] = {}
        """What a setting may name besides sizes. The reader fills it in."""
        self.assumed: Assumptions | None = None
        """A reader that sets this has each size simplified by what the layers before it require."""
        self.simplifies = True
        """If not, shapes stay as a spec of the same layers would have them."""
        self._allows_empty = allows_empty
        self._mode = mode
        self._siblings = self.graph.layers
        self._stated: set[tuple[Condition, str]] = set()
        self._entries = 0
        self._supposed: Condition = True

    # Names

    def size(self, name: str, *, _via: tuple[str, ...] = ()) -> Size:
        """The free size with this name, or what a setting puts in its place."""
        setting = self.settings.get(name, name)
        if isinstance(setting, int):
            self.graph.fixed[name] = setting
            return setting
        if setting == name:
            if name not in self.graph.sizes:
                self.graph.sizes.append(name)
            return symbol(name)
        if name in _via:
            raise UsageError(f"the settings of {quoted(_via)} depend on each other")

        def lookup(other: str) -> Value:
            is_constant = other in self.constants and other not in self.graph.freed
            return self.constants[other]() if is_constant else self.size(other, _via=(*_via, name))

        try:
            value = Evaluator(lookup, self._require_of_setting)(setting)
        except (ExpressionError, NotFixed) as error:
            raise UsageError(f"cannot set `{name}`: {error}") from None
        if isinstance(value, float | bool | list):
            raise UsageError(f"cannot set the size `{name}` to `{setting}`: it must be a whole number or another size")
        found: Size = value
        return found

    def _require_of_setting(self, condition: Condition, message: str) -> None:
        self.require(Need(condition, "not-divisible", message, {}, "input"))

    def claim(self, name: str, members: IntSet, span: Span | None = None) -> None:
        """Claim that the network works whenever `name` is one of `members`. A setting overrides the claim."""
        if name in self.graph.sizes and self._mode.claims:
            self.graph.claims[name] = Declared(members, span)

    def unknown(self, name: str, members: IntSet, span: Span | None = None) -> Size:
        self.graph.unknowns[name] = Declared(members, span)
        return symbol(name)

    def value_size(self, name: str, path: str) -> Size:
        """A size from 0 up that depends on the values that reach the layer at `path`. `name` must be a new one."""
        self.graph.value_sizes[name] = path
        self.assumed = self.assumed and self._with_value_sizes(self.assumed)
        return symbol(name)

    def _with_value_sizes(self, assumed: Assumptions) -> Assumptions:
        new = {name: EVERYTHING for name in self.graph.value_sizes if name not in assumed.domains}
        return type(assumed)({**assumed.domains, **new}, assumed.ties) if new else assumed

    # Layers

    def input(
        self,
        name: str,
        shape: Shape,
        span: Span | None = None,
        *,
        channels_last: bool | None = None,
        dtype: str | None = None,
    ) -> Tensor:
        """Add an input. `channels_last` is for one whose layout is not the dialect's."""
        if name in self.edits.input_shapes:
            shape = tuple(substitute(size, self.graph.fixed) for size in self.edits.input_shapes[name])
        if self._mode.free_inputs:
            layout = self.graph.dialect if channels_last is None else Dialect(channels_last=channels_last)
            shape = tuple(self._freed(size, axis_name(axis, shape, layout)) for axis, size in enumerate(shape))
        tensor = self.graph.inputs[name] = Tensor(name, shape, dtype=dtype)
        self.graph.input_spans[name] = span
        need = Needs()
        try:
            check_sizes(need, shape, (), range(0 if self._allows_empty else len(shape)), self.graph.dialect)
        except NoShape:
            tensor.shape = None
        for found in need.found:
            self.require(found, None, Origin(span), [tensor])
        return tensor

    def _freed(self, size: Size, axis: str) -> Size:
        """A fixed spatial size becomes a free one. Inputs that agree on it share the name."""
        name = LETTERS.get(axis)
        if name is None or not isinstance(size, int):
            return size
        if name in self.graph.freed:
            is_taken = self.graph.freed[name] != size
        else:  # a constant `W` may count channels, and a setting of one must not change the other
            is_taken = name in self.graph.sizes or (name in self.constants and self.constants[name]() != size)
        if is_taken:
            name = f"{name}{len(self.graph.inputs) + 1}"
        self.graph.freed[name] = size
        return self.size(name)

    def add(
        self,
        type: str | LayerType,
        inputs: Sequence[Tensor],
        options: Mapping[str, Any] | None,
        path: str,
        origin: Origin = _NOWHERE,
    ) -> tuple[Tensor, ...]:
        """Add a layer and give its outputs.

        The layer that a `like` option names comes last in `inputs`, and the option is True. `options`
        is None if they could not be worked out; the node then has no shape.
        """
        insertion = self.edits.at(origin.span).before or self.edits.at(path).before
        if insertion and max(insertion.reads) < len(inputs):  # a later copy of a repeated merge gets fewer
            inputs = self.insert(insertion, inputs, path, origin)
        return self._add(registry().types[type] if isinstance(type, str) else type, inputs, options, path, origin)

    def insert(self, layer: Insertion, tensors: Sequence[Tensor], path: str, origin: Origin) -> tuple[Tensor, ...]:
        """`tensors`, after one of them has gone through a layer that an edit puts beside the one at `path`."""
        kind, inputs, replaced = registry().types[layer.type], [tensors[index] for index in layer.reads], layer.reads[0]
        outputs = self._add(kind, inputs, layer.options, f"{path}.{layer.type}", origin)
        return (*tensors[:replaced], *outputs, *tensors[replaced + 1 :])

    def add_shape_only(
        self,
        operator: str,
        inputs: Sequence[Tensor],
        shapes: Sequence[Shape],
        path: str,
        origin: Origin = _NOWHERE,
        *,
        pointwise: bool = False,
    ) -> tuple[Tensor, ...]:
        """Add an operator whose shapes the reader has worked out, once it has stated what the operator requires."""
        kind = LayerType(operator, ShapeOnlyPointwise if pointwise else ShapeOnly)
        return self._add(kind, inputs, {"shapes": tuple(shapes)}, path, origin)

    def needs(self) -> Needs:
        """What a shape rule states its requirements to."""
        past_merges, empty = self._mode.past_merges, self._allows_empty
        return Needs(
            self.graph.unknowns,
            past_merges=past_merges,
            allows_empty=empty,
            assumed=self.assumed if self.simplifies else None,
        )

    def _add(
        self, kind: LayerType, inputs: Sequence[Tensor], options: Mapping[str, Any] | None, path: str, origin: Origin
    ) -> tuple[Tensor, ...]:
        node = Node(len(self.graph.nodes), path, kind.name, tuple(inputs), origin)
        self._count(origin)
        need = self.needs()
        if options is not None:
            with self.guard(path, origin):
                try:
                    self._solve(node, kind, options, need)
                finally:
                    for found in need.found:
                        self.require(found, path, origin, inputs)
        for tensor in node.outputs:
            tensor.dtype = inputs[0].dtype if inputs else None
            if self.assumed is not None and self.simplifies and tensor.shape:
                tensor.shape = tuple(map(self.assumed.simplified, tensor.shape))
        self.graph.nodes.append(node)
        self._siblings.append(node)
        return node.outputs

    def _solve(self, node: Node, kind: LayerType, options: Mapping[str, Any], need: Needs) -> None:
        shapes = node.input_shapes
        blocked = len(shapes) < len(node.inputs)
        check_arity(kind, options, len(node.inputs))
        if blocked and kind.rank is None:
            return
        first = shapes[0] if shapes else ()
        if not blocked and (kind.cls.spatial or kind.ranks):
            check_rank(need, kind, first, self.graph.dialect)
        make = partial(kind.cls, self.graph.dialect, kind.rank or max(len(first) - 2, 0))
        layer = node.layer = make(**options)
        node.shape_only = None if layer.has_forward else f"`{kind.name}`"
        layer.check_minimums(need)
        is_guarded = kind.is_plugin and not blocked and names_in(*sizes_in((*shapes, *options.values())))
        if not is_guarded:
            layer.check(need)
        if blocked:
            return
        if self._allows_empty:  # that no size of its input is negative is already required
            filled = layer.nonempty_axes(len(first))
            sizes = tuple(n if axis in filled else 0 for axis, n in enumerate(first))
            check_sizes(need, sizes, (), filled, self.graph.dialect)
        result = plugin_shapes(make, options, need, shapes) if is_guarded else layer.shape(need, *shapes)
        if isinstance(result, list) and not all(isinstance(shape, tuple) for shape in result):
            raise TypeError(f"the shape rule of `{layer.type}` must return a tuple, or a list of tuples")
        for shape in result if isinstance(result, list) else [result]:
            positive = layer.nonempty_axes(len(shape)) if self._allows_empty else range(len(shape))
            check_sizes(need, shape, first, positive, self.graph.dialect)
        if isinstance(result, list):
            node.outputs = tuple(Tensor(f"{node.path}.{index}", shape, node) for index, shape in enumerate(result))
        else:
            node.outputs[0].shape = result
        if layer.on_trust:
            self.unchecked(f"the shape of `{node.path}` is taken on trust")

    @contextmanager
    def block(self, path: str, type: str, inputs: Sequence[Tensor], origin: Origin = _NOWHERE) -> Iterator[Block]:
        """Group the layers added meanwhile. The caller sets the block's `outputs`."""
        self._count(origin)
        block, outer = Block(path, type, tuple(inputs), origin), self._siblings
        outer.append(block)
        self._siblings = block.children
        try:
            yield block
        finally:
            self._siblings = outer

    def _count(self, origin: Origin) -> None:
        self._entries += 1
        if self._entries > limits.LAYERS:
            raise too_many_layers(origin.span)

    def output(self, name: str, tensor: Tensor) -> None:
        self.graph.outputs[name] = tensor

    # Requirements and findings

    def require(
        self, need: Need, path: str | None = None, origin: Origin = _NOWHERE, tensors: Sequence[Tensor] = ()
    ) -> None:
        if need.condition is True:
            return
        if path in self._mode.strict_merges and isinstance(need.about, Merge) and need.about.operands:
            need = need._replace(condition=equal(need.about.a, need.about.b))
        if self.assumed is not None:
            reduced = self.assumed.reduced(need.condition)
            if reduced is True:
                return
            if need.severity == "error":
                self.assumed = self.assumed.given(reduced)
            # One that contradicts an earlier one stays as it is, so that the finding can name both.
            need = need if reduced is False else need._replace(condition=reduced)
        self.record(Requirement(need, path, origin, tuple(tensors), len(self.graph.nodes)))

    @contextmanager
    def supposing(self, condition: Condition) -> Iterator[None]:
        """Enter a branch: what is required meanwhile is required only where `condition` holds."""
        outer, before, start = self._supposed, self.assumed, len(self.graph.requirements)
        self._supposed = all_of([outer, condition])
        self.assumed = before and before.given(condition)
        try:
            yield
        finally:
            self._supposed = outer
            if before is not None:
                self.assumed = self._with_value_sizes(before)
                for requirement in self.graph.requirements[start:]:
                    self.assumed = self.assumed.given(requirement.condition)

    def record(self, requirement: Requirement) -> None:
        """`require`, without simplifying it or assuming it from now on."""
        need = requirement.need
        if self._supposed is not True:
            need = need._replace(condition=any_of([negated(self._supposed), need.condition]))
            requirement = requirement._replace(need=need)
            if need.condition is True:
                return
        if need.condition is not False:  # the first layer to state a condition answers for it
            key = need.condition, need.rule if need.severity != "error" else ""
            if key in self._stated:
                return
            self._stated.add(key)
        (self.graph.requirements if need.severity == "error" else self.graph.cautions).append(requirement)

    def stated(self) -> Iterator[Requirement]:
        """The requirements so far, latest first."""
        yield from reversed(self.graph.requirements)

    def fail(
        self,
        rule: str,
        message: str,
        path: str | None,
        origin: Origin,
        option: str | None = None,
        help: str | None = None,
    ) -> Tensor:
        """Record an error that holds at every size, and give a tensor without a shape."""
        self.require(Need(False, rule, message, {}, option, help=help), path, origin)
        return Tensor(path or "", None)

    def expect(self, tensor: Tensor, wanted: Sequence[Size | None], path: str, origin: Origin) -> Tensor:
        """Require a shape, with None for any size. Gives the tensor that later layers should read."""
        if (shape := tensor.shape) is None or not self.edits.expects:
            return tensor
        if self._mode.free_expects:
            letters = (LETTERS.get(axis_name(axis, wanted, self.graph.dialect), "") for axis in range(len(wanted)))
            wanted = [
                self.size(name) if self.graph.freed.get(name, 0) == size else size
                for name, size in zip(letters, wanted, strict=True)
            ]
        for need in expectations(shape, wanted):
            self.require(need, path, origin, [tensor])
            if need.condition is False:
                return Tensor(tensor.name, None, tensor.node, tensor.dtype)
        return tensor

    def note(self, diagnostic: Diagnostic) -> None:
        self.graph.findings.append(diagnostic)

    def unchecked(self, reason: str) -> None:
        """Make the result partial."""
        self.graph.unchecked.append(reason)

    @contextmanager
    def guard(self, path: str | None, origin: Origin, option: str | None = None) -> Iterator[None]:
        """Turn whatever stops a layer from being worked out into a finding, and carry on after it."""
        try:
            yield
        except NoShape:
            pass
        except OptionError as error:
            self.fail("schema", str(error), path, origin, error.option or option, *error.help)
        except ExpressionError as error:
            self.fail(error.rule, str(error), path, origin, option)
        except (NotFixed, Undecided) as error:
            names = set(error.names if isinstance(error, NotFixed) else ())
            self.graph.needs_values |= names
            where = f"`{path}` and the layers after it" if path else "the network"
            self.unchecked(f"{where} could not be worked out for free sizes")
            if names.isdisjoint(self.graph.unknowns):
                claimed = self.graph.claims.keys() & (names or self.graph.claims)
                severity: Severity = "error" if claimed else "warning"
                message, hint = f"cannot work out {where}: {error}", "fix the sizes with `--set NAME=VALUE`"
                self.note(Diagnostic("undecided", message, origin.at(option), severity, path, help=(hint,)))


def too_many_layers(span: Span | None) -> ConvspecError:
    message = f"with blocks and repeats expanded, the network has more than the limit of {limits.LAYERS:,} layers"
    return fault("limit-exceeded", message, span)
