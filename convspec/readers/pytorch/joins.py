"""Takes back what one path through a module did, and joins what all its paths gave."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Sequence
from contextlib import suppress
from copy import copy
from enum import Enum
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from convspec.dims import Condition, Size, Undecided, all_of, any_of, equal, names_in, negated
from convspec.dims.cases import piecewise
from convspec.dims.comparison import Comparison
from convspec.dims.condition import conjuncts
from convspec.graph import strides
from convspec.readers.pytorch import contents, holders
from convspec.readers.pytorch.branches import CodePath, Unjoinable
from convspec.readers.pytorch.reach import State
from convspec.readers.pytorch.sizes import FreeFloat, Sizes, Symbolic, as_number, as_shape, plain
from convspec.readers.pytorch.tensor import INPUT, Traced, mixed, sizes_of, strides_of, traced_in

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

_DEPTH = 6  # of the values that are joined; with deeper ones, the paths become the caller's


class PathEffects(NamedTuple):
    added: list[Any]
    """The end of each record that the path made longer."""
    state: dict[int, Any]
    """A copy of each of the model's holders that it changed, by its position."""
    overwritten: list[tuple[Traced, dict[str, Any]]]


class Checkpoint:
    """The state at the start of a module's call. Without the model's `state`, it cannot be gone back to."""

    def __init__(self, tracer: Tracer, state: State | None, arguments: Any) -> None:
        self._tracer = tracer
        self._inputs = traced_in(arguments)
        self._records: list[Any] = [
            *tracer.builder.records(),
            *tracer.scopes.records(),
            tracer.context.first_uses,
            tracer.real.writes,
        ]
        self._lengths = [len(record) for record in self._records]
        self.is_saved = state is not None
        self._state, self._wrote_a_tensor = state or State(), False
        tracer.real.log.protect(self._state.tensors)
        self._overwritten, self._saved = len(tracer.overwritten), len(tracer.real.log.saved)
        self._is_root = tracer.builder.here is None

    def rewind(self) -> PathEffects:
        """Take back everything since the checkpoint was made, and give it. Raises `Unjoinable`."""
        if self._state.irreversible:
            raise Unjoinable(f"it can reach {self._state.irreversible}, which cannot be put back between its branches")
        added = [_cut(record, length) for record, length in zip(self._records, self._lengths, strict=True)]
        state = holders.put_back(self._state.holders, self._state.copies)
        self._wrote_a_tensor |= self._tracer.real.has_changed(self._state.tensors, since=self._saved)
        self._tracer.real.log.undo(self._saved)
        overwritten = []
        for x, before in _cut(self._tracer.overwritten, self._overwritten)[::-1]:
            overwritten.append((x, {name: getattr(x, name) for name in before}))
            x.update(before)
        return PathEffects(added, state, overwritten[::-1])

    def join(self, paths: Sequence[CodePath]) -> Any:
        """Leave one state that stands for all these paths, and give their one result. Raises `Unjoinable`.

        The graph keeps the layers of the longest path, which is the one that pads or resizes.
        """
        if not self._is_root and (self._wrote_a_tensor or (len(paths) > 1 and any(map(self._alters_an_input, paths)))):
            raise Unjoinable
        paths = sorted(paths, key=lambda path: -len(path.changes.added[0]))
        main: PathEffects = paths[0].changes
        for record, added in zip(self._records, main.added, strict=True):
            record.extend(added) if isinstance(record, list) else record.update(added)
        for x, attributes in main.overwritten:
            self._tracer.change(x, **attributes)
        if len(paths) > 1:
            self._tracer.builder.note_branch(paths)
        if self._is_root:
            return self._outputs(paths)
        joiner = _Joiner(self._tracer, paths, self._inputs, older=self._state.objects)
        for index in sorted({index for path in paths for index in path.changes.state}):
            ends = [path.changes.state.get(index, copy(self._state.copies[index])) for path in paths]
            holders.write(self._state.holders[index], joiner.value(ends))
        return joiner.value([path.result for path in paths])

    def _alters_an_input(self, path: CodePath) -> bool:
        """Whether it changes an input in place, other than in values that nothing is known of anyway."""
        written = ((x, new) for x, new in path.changes.overwritten if any(x is given for given in self._inputs))
        return any("strides" in new or not x.contents.from_input for x, new in written)

    def _outputs(self, paths: Sequence[CodePath]) -> list[tuple[str, Any]]:
        """Where the number or the ranks of the outputs depend on the sizes, each case has outputs of its own."""
        cases: dict[object, list[CodePath]] = {}
        for path in paths:
            cases.setdefault(tuple((name, getattr(y, "ndim", None)) for name, y in path.result), []).append(path)
        found: list[tuple[str, Any]] = []
        for alike in cases.values():
            if len(cases) > 1 and any(step.condition is True for path in paths for step in path.decisions):
                raise Unjoinable
            joiner = _Joiner(self._tracer, alike, self._inputs or [*self._tracer.inputs.values()], is_main=not found)
            when = f" if {joiner.condition()}" if len(cases) > 1 else ""
            for index, (name, y) in enumerate(alike[0].result):
                if isinstance(y, torch.Tensor):
                    found.append(
                        ((name or "output") + when if when else name, joiner.value([p.result[index][1] for p in alike]))
                    )
        return found


def _cut(record: Any, length: int) -> Any:
    if isinstance(record, dict):
        return dict([record.popitem() for _ in range(len(record) - length)][::-1])
    end = record[length:]
    del record[length:]
    return end


class _Joiner:
    """Makes one value of those that several paths have in the same place. The first path's layers are in the graph."""

    def __init__(
        self,
        tracer: Tracer,
        paths: Sequence[CodePath],
        inputs: Sequence[Traced],
        *,
        older: Container[int] = (),
        is_main: bool = True,
    ) -> None:
        self._tracer = tracer
        self._paths = paths
        self._older = older
        """The `id` of each object that was there before the paths. Others refer to it, so it stands only for itself."""
        self._is_main = is_main
        self._known = [size for x in inputs for size in x.sizes]
        self._done: dict[tuple[int, ...], Any] = {}

    def condition(self) -> Any:
        return self._tracer.builder.assumed.reduced(any_of(path.condition() for path in self._paths))

    def value(self, values: Sequence[Any], depth: int = _DEPTH) -> Any:
        first = values[0]
        if self._is_main and all(value is first for value in values):
            return first
        key = tuple(map(id, values))
        if key not in self._done:  # the values are kept, so that no others get their `id`
            self._done[key] = self._joined(values, depth), values
        return self._done[key][0]

    def _joined(self, values: Sequence[Any], depth: int) -> Any:
        first = values[0]
        if all(isinstance(value, torch.Tensor) for value in values):
            return self._tensor(values)
        if all(isinstance(value, int) and not isinstance(value, bool | Enum) for value in values):
            return as_number(self._tracer, self._size(plain(values)))
        if any(isinstance(value, Symbolic) for value in values):
            if all(
                isinstance(value, FreeFloat) and value.quotient and value.quotient == first.quotient for value in values
            ):
                return first
            raise Unjoinable
        if all(isinstance(value, torch.Size) for value in values) and len({*map(len, values)}) == 1:
            return as_shape([self.value(column) for column in zip(*values, strict=True)])
        if not depth or len({*map(type, values)}) > 1 or isinstance(first, Sizes):
            raise Unjoinable
        if isinstance(first, list | deque | tuple | dict):
            return self._container(values, depth)
        if hasattr(first, "__dict__") and not callable(first) and not isinstance(first, Enum | ModuleType):
            self._container([vars(value) for value in values], depth)
            return first
        with suppress(ValueError):  # an array
            if all(value == first for value in values):
                return first
        raise Unjoinable

    def _container(self, values: Sequence[Any], depth: int) -> Any:
        first = values[0]
        is_shared = not isinstance(first, tuple) and any(id(value) in self._older for value in values)
        if is_shared or len({*map(len, values)}) > 1:
            raise Unjoinable
        if isinstance(first, dict):
            if not all(
                a is b or (type(a) in (str, int) and type(a) is type(b) and a == b)
                for other in values
                for a, b in zip(first, other, strict=True)
            ):
                raise Unjoinable
            for key, column in zip([*first], zip(*([*value.values()] for value in values), strict=True), strict=True):
                if (item := self.value(column, depth - 1)) is not column[0]:
                    first[key] = item
            return first
        items = [self.value(column, depth - 1) for column in zip(*values, strict=True)]
        if isinstance(first, list | deque):
            first.clear()
            first.extend(items)
            return first
        return first._make(items) if hasattr(first, "_make") else type(first)(items)

    def _tensor(self, values: Sequence[Any]) -> Any:
        first, t = values[0], self._tracer
        if len({(value.ndim, value.dtype) for value in values}) > 1:
            raise Unjoinable
        is_real = not any(isinstance(value, Traced) or t.real.is_written(value) for value in values)
        if is_real and all(not value.is_meta and torch.equal(value, first) for value in values):
            return first
        shapes = [value.tensor.shape if isinstance(value, Traced) else sizes_of(value) for value in values]
        shape = tuple(map(self._size, zip(*shapes, strict=True)))
        if self._is_main and isinstance(first, Traced) and shape == first.tensor.shape:
            y: Traced = t.alias(first)
            y.share_memory_of(first)
        else:
            y = t.operator(
                "`branch` on a size", [first] if self._is_main else [], shape, dtype=first.dtype, pointwise=True
            )
        steps = list(map(strides_of, values))
        is_dense = all(each == strides.dense(own) for each, own in zip(steps, shapes, strict=True))
        holds = self._on_each_path([getattr(x, "strides_hold", True) for x in values])
        units = all_of(getattr(x, "unit_strides_hold", True) for x in values)
        y.lay_out(strides.dense(shape) if is_dense else self._strides(steps), where=holds, units=units)
        y.contents = mixed(*(INPUT if t.real.is_written(value) else contents.of(value) for value in values))
        return y

    def _on_each_path(self, conditions: Sequence[Condition]) -> Condition:
        """That each holds where its path is taken. A conjunct that several have is stated once."""
        wanted: dict[Condition, list[CodePath]] = defaultdict(list)
        for path, condition in zip(self._paths, conditions, strict=True):
            for part in (condition,) if isinstance(condition, bool) else conjuncts(condition):
                wanted[part].append(path)
        return all_of(
            any_of([part, len(paths) < len(self._paths) and all_of(negated(path.condition()) for path in paths)])
            for part, paths in wanted.items()
        )

    def _strides(self, steps: Sequence[Any]) -> Any:
        """They may differ between the paths in size, but a pointwise operator can follow only one order of axes."""
        if None not in steps:
            typical = ([*map(path.assumed.typical, own)] for path, own in zip(self._paths, steps, strict=True))
            orders = {tuple(sorted(range(len(own)), key=own.__getitem__)) for own in typical}
            with suppress(Unjoinable):
                return tuple(map(self._size, zip(*steps, strict=True))) if len(orders) == 1 else None
        return None

    def _size(self, sizes: Sequence[Size]) -> Size:
        if len(set(sizes)) == 1:
            return sizes[0]
        try:
            return self._piecewise(list(zip(self._paths, sizes, strict=True)), 0)
        except Undecided:
            raise Unjoinable from None

    def _piecewise(self, ends: Sequence[tuple[CodePath, Size]], depth: int) -> Size:
        """One formula if there is one for all these paths, as "pad if needed" has. If not, one for each side."""
        for candidate in dict.fromkeys([*(size for _, size in ends[:8]), *self._known]):
            if all(path.assumed.always(equal(candidate, size)) for path, size in ends):
                return candidate
        while len({path.decisions[depth].answer for path, _ in ends}) == 1:
            depth += 1
        if_so, if_not = ([end for end in ends if end[0].decisions[depth].answer is side] for side in (True, False))
        condition = if_so[0][0].decisions[depth].condition
        a, b = self._piecewise(if_so, depth + 1), self._piecewise(if_not, depth + 1)
        if condition is True and a != b:  # it depends on values
            raise Unjoinable
        if isinstance(condition, Comparison) and condition.relation == "multiple":
            # As in "pad unless it is a multiple": the two differ by as much at every multiple.
            at, off = (a, b) if condition.affirmed else (b, a)
            x, m = condition.value, condition.modulus
            gap = self._tracer.builder.assumed.given(condition._replace(affirmed=True)).simplified(off - at)
            if names_in(gap).isdisjoint(x.names):
                return self._tracer.builder.assumed.simplified(off - gap * (x // m - (x - 1) // m))
        return self._tracer.builder.assumed.simplified(piecewise(condition, a, b))
