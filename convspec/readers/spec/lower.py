"""Expands a valid spec's blocks, repeats and expressions into a graph."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from convspec import limits
from convspec.diagnostics import Span, fault
from convspec.diagnostics.words import counted, did_you_mean, quoted, shortened
from convspec.dims import Condition, Size, fixed
from convspec.dims.expression import ExpressionError, Value
from convspec.dims.intset import IntSet
from convspec.dims.ranges import Range
from convspec.graph import Origin, Tensor
from convspec.graph.builder import Builder, too_many_layers
from convspec.layers.needs import Need, NoShape
from convspec.layers.options import Flag, Integer, Kind, LayerName, ListOf, OptionError, OrNull
from convspec.readers.spec.extent import check_extent
from convspec.readers.spec.model import REQUIRED, Entry, Parsed, Where, as_list, free_sizes, unnamed_sizes
from convspec.readers.spec.refusals import Strides, refusals
from convspec.readers.spec.scalars import value_of
from convspec.readers.spec.scope import Scope
from convspec.readers.yaml.document import Scalar

Tensors = tuple[Tensor, ...]

_MOST_SUGGESTIONS = 20
_SHAPE = ListOf(Integer(None))
_EXPECTED = ListOf(OrNull(Integer()))


class _LayerList(NamedTuple):
    """One list of layers being expanded."""

    prefix: str
    scope: Scope
    local: dict[str, Tensors]
    """`prev` and the inputs. Layers are found by their full paths."""
    used_at: tuple[Span, ...]


class SpecLowering:
    """Adds one spec's layers to a graph."""

    def __init__(self, parsed: Parsed, builder: Builder, placed_at: Origin | None = None) -> None:
        """`placed_at` is the origin of every layer, for a spec whose own text is in no file."""
        self._placed_at = placed_at
        self._parsed = parsed
        self._builder = builder
        self._globals = Scope()
        self._by_path: dict[str, Tensors] = {}
        self._origins: dict[Where, Origin] = {}
        self._missing = 0
        self._strides = Strides(builder.graph)

    def run(self) -> None:
        builder, parsed = self._builder, self._parsed
        if not self._declare():
            return
        check_extent(parsed, self._globals)
        self._globals.expanded.left = limits.YAML_VALUES
        unnamed = unnamed_sizes(parsed)
        inputs = {name: self._input(name, where, shape, unnamed) for name, where, shape in parsed.inputs()}
        for name, ranges in parsed.data.get("sizes", {}).items():
            span = parsed.span(("sizes", name))
            with builder.guard(None, Origin(span)):
                builder.claim(name, self._members(name, ranges, span, lowest=1), span)
        frame = _LayerList("", self._globals, _local(inputs), ())
        outputs = {parsed.entries[None][-1].name: self._layers(None, frame)}
        if "outputs" in parsed.data:
            origin = Origin(parsed.span(("outputs",)))
            outputs = {name: self._find(name, frame, None, origin) for name in as_list(parsed.data["outputs"])}
        for name, tensors in outputs.items():
            for index, tensor in enumerate(tensors):
                builder.output(name if len(tensors) == 1 else f"{name}.{index}", tensor)

    # The top level

    def _declare(self) -> bool:
        """Bind sizes, unknowns and constants. False if one of them is at fault."""
        builder, parsed = self._builder, self._parsed
        for name in free_sizes(parsed):
            self._globals.define(name, partial(builder.size, name))
        places = {name: (key, name) for key in ("unknowns", "constants") for name in parsed.data.get(key, ())}
        for name, where in places.items():
            self._globals.define(name, partial(self._declared, name, where))
        builder.constants = {name: partial(self._globals.lookup, name) for name in places}
        for name, where in places.items():
            done = False
            with builder.guard(None, Origin(parsed.span(where))):
                self._globals.lookup(name)
                done = True
            if not done:
                return False
        return True

    def _declared(self, name: str, where: tuple[str, str]) -> Value:
        span = self._parsed.span(where)
        value = self._parsed.data[where[0]][name]
        if name in self._builder.settings:
            setting = self._builder.settings[name]
            value = value_of(Scalar(setting, span)) if isinstance(setting, str) else setting
        elif where[0] == "unknowns" and isinstance(value, dict | list):
            members = self._members(name, value, span, lowest=0)
            if not members.is_finite:
                raise OptionError(f"the unknown `{name}` needs a `max`")
            return self._builder.unknown(name, members, span)
        return self._evaluate(value, self._globals, None, Origin(span))

    def _members(self, name: str, ranges: Any, span: Span, *, lowest: int) -> IntSet:
        def number(value: Any, least: int = lowest) -> int:
            return fixed(self._convert(Integer(least), name, value, self._globals, None, Origin(span)))

        found = []
        for one in as_list(self._evaluate(ranges, self._globals, None, Origin(span))):
            if not isinstance(one, dict):
                one = {"min": one, "max": one}
            if "step" in one and "multiple_of" in one:
                raise OptionError(f"the range of `{name}` can have `step` or `multiple_of`, but not both")
            low, high = number(one.get("min", 1)), number(one["max"]) if "max" in one else None
            step = number(one.get("step", one.get("multiple_of", 1)), 1)
            low += -low % step if "multiple_of" in one else 0
            if high is not None and high < low:
                raise OptionError(f"a range of `{name}` is empty: its first value, {low}, is above its `max`")
            found.append(Range(low, high, step))
        return IntSet.covering(found)

    def _input(self, name: str, where: Where, shape: Any, unnamed: Mapping[tuple[str, int], str]) -> Tensor:
        span = self._parsed.span(where)
        with self._builder.guard(None, Origin(span)):
            written = shape
            if isinstance(shape, list):
                written = [
                    self._builder.size(unnamed[name, axis]) if (name, axis) in unnamed else size
                    for axis, size in enumerate(shape)
                ]
            sizes: tuple[Size, ...] = self._convert(_SHAPE, name, written, self._globals, None, Origin(span))
            return self._builder.input(name, sizes, span)
        return Tensor(name, None)

    # Layers

    def _layers(self, block: str | None, frame: _LayerList) -> Tensors:
        for entry in self._parsed.entries[block]:
            path = frame.prefix + entry.name
            frame.local["prev"] = self._entry(entry, frame, path)
            self._record(path, frame.local["prev"], entry)
        return frame.local["prev"]

    def _record(self, path: str, tensors: Tensors, entry: Entry) -> None:
        self._globals.expanded.spend(len(tensors))
        is_split = len(tensors) > 1 or (entry.type == "split" and "repeat" not in entry.data)
        pieces = {f"{path}.{index}": (tensor,) for index, tensor in enumerate(tensors)} if is_split else {}
        if path in self._by_path:
            raise fault("schema", f"two layers have the path `{shortened(path)}`", self._parsed.span(entry.where))
        self._by_path[path] = tensors
        for name, piece in pieces.items():
            self._by_path.setdefault(name, piece)

    def _entry(self, entry: Entry, frame: _LayerList, path: str) -> Tensors:
        origin = self._placed_at or self._origin(entry, frame)
        if len(path) > limits.EXPRESSION_CHARACTERS:
            message = f"this layer's path is longer than the limit of {limits.EXPRESSION_CHARACTERS:,} characters"
            raise fault("limit-exceeded", message, origin.at("name"))
        edit = self._builder.edits.at(origin.span)
        if edit.options:
            changed = {**entry.data, **edit.options}
            entry = entry._replace(data={key: value for key, value in changed.items() if value is not None})
        first, *others = as_list(entry.data.get("from", "prev"))
        inputs: Tensors = (self._one(first, frame, path, origin),)
        scope = self._scope(frame.scope, inputs)
        scope.expanded.span = origin.span
        scope.expanded.spend(1 + len(others))
        outputs: Tensors = (Tensor(path, None),)
        with self._builder.guard(path, origin):
            # Its other inputs may be left out with it, and its `expect` is not about what it passes on.
            if "repeat" not in entry.data and self._is_left_out(entry, scope, path, origin):
                return inputs
            inputs += tuple(self._one(name, frame, path, origin) for name in others)
            if "repeat" in entry.data:
                outputs, scope = self._repeat(entry, frame, inputs, path, origin)
            else:
                outputs = self._once(entry, frame, scope, inputs, path, origin)
            if edit.after:
                outputs = self._builder.insert(edit.after, outputs, path, origin)
            if "expect" in entry.data and outputs[0].shape is not None:
                wanted = self._convert(_EXPECTED, "expect", entry.data["expect"], scope, path, origin)
                outputs = tuple(self._builder.expect(tensor, wanted, path, origin) for tensor in outputs)
        return outputs

    def _repeat(
        self, entry: Entry, frame: _LayerList, inputs: Tensors, path: str, origin: Origin
    ) -> tuple[Tensors, Scope]:
        scope = self._scope(frame.scope, inputs, i=0)
        outside = self._scope(frame.scope, inputs)
        count = fixed(self._convert(Integer(0), "repeat", entry.data["repeat"], outside, path, origin))
        if count > limits.LAYERS:
            raise too_many_layers(origin.at("repeat"))
        with self._builder.block(path, entry.type, inputs, origin) as block:
            tensors = inputs if count else inputs[:1]
            for i in range(count):
                scope = self._scope(frame.scope, tensors, i=i)
                if self._is_left_out(entry, scope, f"{path}.{i}", origin):
                    tensors = tensors[:1]
                elif i and len(tensors) < min(len(inputs), self._fewest_inputs(entry)):
                    message = f"`{entry.type}` takes several inputs, but a copy gets only the output of the one before"
                    raise OptionError(message, "repeat", "write the copies out, each with its own `from`")
                else:
                    tensors = self._once(entry, frame, scope, tensors, f"{path}.{i}", origin)
                self._record(f"{path}.{i}", tensors, entry)
            block.outputs = tensors
        return tensors, scope

    def _is_left_out(self, entry: Entry, scope: Scope, path: str, origin: Origin) -> bool:
        return "when" in entry.data and not self._convert(Flag(), "when", entry.data["when"], scope, path, origin)

    def _fewest_inputs(self, entry: Entry) -> int:
        return entry.kind.cls.arity[0] if entry.kind else len(self._parsed.inputs_of(entry.type))

    def _once(
        self, entry: Entry, frame: _LayerList, scope: Scope, inputs: Tensors, path: str, origin: Origin
    ) -> Tensors:
        options: dict[str, Any] = {}
        written = entry.options
        for key, value in written.items():
            if isinstance(entry.kind_of(key), LayerName):
                inputs, options[key] = (*inputs, self._one(value, frame, path, origin, key)), True
                continue
            with self._builder.guard(path, origin, key):
                options[key] = self._evaluate(value, scope, path, origin, key, entry.kind_of(key))
        known = options if len(options) == len(written) else None
        if entry.kind is not None:
            outputs = self._builder.add(entry.kind, inputs, known, path, origin)
            if (node := outputs[0].node) and node.solved:
                for need in refusals(entry.kind.spelling, node, self._strides):
                    self._builder.require(need, path, origin, node.inputs)
            return outputs
        with self._builder.block(path, entry.type, inputs, origin) as block:
            if known is not None:
                block.outputs = self.use_block(entry.type, known, inputs, path, origin)
        return block.outputs

    def use_block(
        self, name: str, arguments: Mapping[str, Value], inputs: Tensors, path: str, origin: Origin
    ) -> Tensors:
        definition = self._parsed.blocks[name]
        wanted = self._parsed.inputs_of(name)
        if len(wanted) != len(inputs):
            hint = "name them in `from`" if len(wanted) > 1 else "name the block's inputs under its `inputs`"
            raise OptionError(f"`{name}` takes {counted(len(wanted), 'input')}, but gets {len(inputs)}", "from", hint)
        scope = self._scope(self._globals, inputs)
        scope.values.update(arguments)
        for param, default in definition.get("params", {}).items():
            if default != REQUIRED:
                scope.define(param, partial(self._evaluate, default, scope, path, origin))
        used_at = (origin.span, *origin.used_at) if origin.span else origin.used_at
        return self._layers(
            name, _LayerList(f"{path}.", scope, _local(dict(zip(wanted, inputs, strict=True))), used_at)
        )

    # Names and values

    def _find(self, name: str, frame: _LayerList, path: str | None, origin: Origin, key: str = "from") -> Tensors:
        if found := frame.local.get(name) or self._by_path.get(frame.prefix + name):
            return found
        if name.lower() in ("input", "prev") and name.lower() in frame.local:
            return frame.local[name.lower()]
        outer = name
        while "." in outer:
            outer = outer.rpartition(".")[0]
            if (around := self._by_path.get(frame.prefix + outer)) and around[0].shape is None:
                return around[:1]  # it failed before it had any parts
        message = f"no layer is named `{shortened(name)}`"
        self._missing += 1
        if self._missing <= _MOST_SUGGESTIONS:
            inside = (known for known in self._by_path if known.startswith(frame.prefix + outer))
            message += did_you_mean(name, [known.removeprefix(frame.prefix) for known in islice(inside, 500)])
        return (self._builder.fail("unknown-name", message, path, origin, key),)

    def _one(self, name: str, frame: _LayerList, path: str, origin: Origin, key: str = "from") -> Tensor:
        found = self._find(name, frame, path, origin, key)
        if len(found) == 1:
            return found[0]
        pieces = quoted((tensor.name.removeprefix(frame.prefix) for tensor in found[:2]), "or")
        message, hint = f"`{name}` has {len(found)} pieces", f"name one, as in {pieces}"
        return self._builder.fail("schema", message, path, origin, key, hint)

    def _scope(self, parent: Scope, inputs: Tensors, **values: Value) -> Scope:
        def channels() -> Size:
            if (shape := inputs[0].shape) is None:
                raise NoShape
            if not shape:
                raise ExpressionError("`channels` has no value here: the input is a single number", "shape-mismatch")
            return shape[self._builder.graph.dialect.channel_axis if len(shape) > 1 else 0]

        return Scope(parent, channels, **values)

    def _origin(self, entry: Entry, frame: _LayerList) -> Origin:
        parsed, where = self._parsed, entry.where
        if where not in self._origins:
            spans = {key: parsed.span((*where, key)) for key in entry.data}
            self._origins[where] = Origin(parsed.spans[where], spans, spellings=parsed.spellings.get(where, {}))
        return self._origins[where]._replace(used_at=frame.used_at) if frame.used_at else self._origins[where]

    def _evaluate(
        self,
        value: Any,
        scope: Scope,
        path: str | None,
        origin: Origin,
        key: str | None = None,
        kind: Kind | None = None,
    ) -> Value:
        def require(condition: Condition, message: str) -> None:
            self._builder.require(Need(condition, "not-divisible", message, {}, key), path, origin)
            if condition is False:
                raise NoShape

        return scope.evaluate(value, require, kind.number if kind else None)

    def _convert(self, kind: Kind, key: str, value: Any, scope: Scope, path: str | None, origin: Origin) -> Any:
        with self._builder.guard(path, origin, key):
            try:
                return kind.convert(self._evaluate(value, scope, path, origin, key, kind), 0)
            except OptionError as error:
                raise OptionError(f"`{key}` {error}", key) from None
        raise NoShape


def _local(inputs: Mapping[str, Tensor]) -> dict[str, Tensors]:
    local: dict[str, Tensors] = {name: (tensor,) for name, tensor in inputs.items()}
    return dict.fromkeys(("input", "prev"), tuple(inputs.values())) | local if len(inputs) == 1 else local
