"""How a shape rule states what it requires."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from convspec.diagnostics import Severity
from convspec.dims import (
    Condition,
    Shape,
    Size,
    all_of,
    any_of,
    divisible,
    equal,
    maximum,
    names_in,
    shape_text,
    simplest,
    unequal,
)
from convspec.dims.guarded import for_plugins
from convspec.layers.options import sizes_in

if TYPE_CHECKING:
    from convspec.dims.assumptions import Assumptions

ACCIDENTAL = "accidental-broadcast"


class Merge(NamedTuple):
    """Two sizes must be equal, or must broadcast."""

    a: Size
    b: Size
    operands: tuple[int, ...] = ()
    """Which two of the layer's inputs have them; none if one is a stored tensor's."""


class DeclaredSize(NamedTuple):
    """An option only describes a size, as `in_features` does, so it must be right."""

    actual: Any
    declared: Any
    """Each is a size, or a shape for an option that describes several."""


class ExpectedShape(NamedTuple):
    """An `expect` must hold. `wanted` has `_` for any size."""

    shape: Shape
    wanted: tuple[Size | str, ...]


class Divisor(NamedTuple):
    """`count` must be a multiple of `divisor`."""

    count: Size  # type: ignore[assignment]
    divisor: Size
    of_output: bool = False
    """Whether the count is the layer's own number of filters, and not its input's channels."""


class WindowFit(NamedTuple):
    """A spatial axis must be long enough for a window or a border."""

    size: Size


class IndexRange(NamedTuple):
    """Indices from `low` to `high` must be positions of an axis of `size`."""

    low: Size
    high: Size
    size: Size


class Need(NamedTuple):
    """A condition, and what to say when it fails. `{name}` in the texts is a field of `about`, or in `values`."""

    condition: Condition
    rule: str
    template: str
    values: Mapping[str, Any]
    """For the wording alone. Whatever looks for a cause or a fix reads `about`."""
    option: str | None = None
    """The option at fault."""
    axis: int | None = None
    """The axis of the first input at fault."""
    help: str | None = None
    severity: Severity = "error"
    about: Any = None
    """What kind of requirement it is, as a named tuple: one of those above, or a reader's own."""

    @property
    def message(self) -> str:
        return self.fill(self.template)

    @property
    def names(self) -> frozenset[str]:
        """The names in the sizes that it speaks of, even when the condition is plainly false."""
        return names_in(*sizes_in(tuple(self._fields_in_texts().values())))

    @property
    def mismatch(self) -> DeclaredSize | None:
        """The real size and the stated one, if an option or an `expect` states one."""
        if isinstance(self.about, ExpectedShape) and self.axis is not None:
            return DeclaredSize(self.about.shape[self.axis], self.about.wanted[self.axis])
        return self.about if isinstance(self.about, DeclaredSize) else None

    def fill(self, template: str) -> str:
        fields = self._fields_in_texts().items()
        shown = {name: shape_text(value) if isinstance(value, tuple) else value for name, value in fields}
        return template.format_map(shown) if shown else template

    def _fields_in_texts(self) -> Mapping[str, Any]:
        return self.values if self.about is None else {**self.about._asdict(), **self.values}


class NoShape(Exception):
    """Leaves a shape rule once a requirement has failed at every size."""


class Needs:
    """Collects requirements. A rule calls it, and may then go on as if the condition held."""

    def __init__(
        self,
        unknowns: Collection[str] = (),
        *,
        past_merges: bool = False,
        allows_empty: bool = False,
        assumed: Assumptions | None = None,
    ) -> None:
        self.found: list[Need] = []
        self.implied: list[Size] = []
        """Sizes of the output that are positive whenever the rule's requirements hold."""
        self.allows_empty = allows_empty
        """Whether a size may be 0, as in a PyTorch or ONNX model. In a spec none may."""
        self._unknowns = unknowns
        """The names that a spec leaves for `solve` to find."""
        self._past_merges = past_merges
        """Whether a merge of two inputs goes on past sizes that differ."""
        self._assumed = assumed
        """What the earlier layers require of the free sizes, if the reader keeps track of that."""

    @for_plugins
    def __call__(
        self,
        condition: Condition,
        rule: str,
        message: str,
        *,
        option: str | None = None,
        axis: int | None = None,
        help: str | None = None,
        stops: bool = True,
        about: Any = None,
        **values: Any,
    ) -> None:
        """Require `condition`. Pass `stops=False` if the output's shape is clear even when it fails."""
        if condition is not True:
            self.found.append(Need(condition, rule, message, values, option, axis, help, about=about))
            goes_on = self._past_merges and isinstance(about, Merge) and about.operands
            if condition is False and stops and not goes_on:
                raise NoShape

    @for_plugins
    def as_declared(self, option: str, declared: Size, actual: Size, found: str, **more: Any) -> None:
        """Require that an option which only describes a size is right. `found` says what `{actual}` is."""
        message, about = f"`{option}` is {{declared}}, but {found}", DeclaredSize(actual, declared)
        self(equal(actual, declared), "shape-mismatch", message, option=option, about=about, **more)

    @for_plugins
    def same_size(
        self, a: Size, b: Size, message: str, *, axis: int, operands: Sequence[int] = (), **values: Any
    ) -> None:
        """Require that two inputs agree on an axis. `message` may use `{a}` and `{b}`."""
        about = Merge(a, b, tuple(operands))
        self(self.equal(a, b), "shape-mismatch", message, option="from", axis=axis, about=about, **values)

    @for_plugins
    def in_groups(self, count: Size, noun: str, groups: Size, *, of_output: bool = False) -> None:
        message, about = f"{{count}} {noun} do not divide into {{divisor}} groups", Divisor(count, groups, of_output)
        self(divisible(count, groups), "not-divisible", message, option="groups", stops=False, about=about)

    @for_plugins
    def prefer(
        self, condition: Condition, rule: str, message: str, *, option: str | None = None, **values: Any
    ) -> None:
        """Warn if `condition` fails at a size at which the network runs."""
        if condition is not True:
            self.found.append(Need(condition, rule, message, values, option, severity="warning"))

    def prefer_same(self, a: Size, b: Size, option: str) -> None:
        """Warn if two sizes broadcast without being equal."""
        if (same := self.equal(a, b)) is not True:
            message = "{a} and {b} broadcast only because one of them shrank to 1"
            self.found.append(Need(same, ACCIDENTAL, message, {}, option, severity="warning", about=Merge(a, b)))

    @for_plugins
    def equal(self, a: Size, b: Size) -> Condition:
        """`dims.equal`, made as simple as what is assumed allows."""
        return equal(a, b) if self._assumed is None else self._assumed.equal(a, b)

    def possible(self, condition: Condition) -> bool:
        """False only if `condition` fails at every size, or at every size that is still assumed to work."""
        if isinstance(condition, bool):
            return condition
        if self._assumed is not None:
            return self._assumed.possible(condition)
        from convspec.dims.single import possible

        return not condition.names.isdisjoint(self._unknowns) or possible(condition)

    @for_plugins
    def broadcast(
        self, a: Size, b: Size, message: str, *, axis: int, operands: Sequence[int] = (), **values: Any
    ) -> Size:
        """Require that two sizes broadcast, and give the result. `message` may use `{a}` and `{b}`."""
        if b in (a, 1):
            return a
        if a == 1:
            return b
        if self.equal(a, b) is True:
            return simplest((a, b))
        if self._unknowns:  # they are never solved by way of an accidental broadcast
            self.same_size(a, b, message, axis=axis, operands=operands, **values)
            return simplest((a, b))
        fits, about = any_of([self.equal(a, b), equal(a, 1), equal(b, 1)]), Merge(a, b, tuple(operands))
        self(fits, "shape-mismatch", message, option="from", axis=axis, about=about, **values)
        self.prefer_same(a, b, "from")
        whole = [size for size, other in ((a, b), (b, a)) if not self._may_stretch(size, other)]
        if whole:
            return simplest(whole)
        if self.allows_empty and self.possible(any_of([equal(a, 0), equal(b, 0)])):  # 1 stretches to 0 too
            from convspec.dims.cases import where

            return where(equal(a, 1), b, a)
        return _running_maximum(a, b)

    def _may_stretch(self, size: Size, other: Size) -> bool:
        is_one, is_wider = equal(size, 1), all_of([unequal(other, 1), self.allows_empty or unequal(other, 0)])
        if not self.possible(all_of([is_one, is_wider])):
            return False
        # Where one is a quotient of the other, as `W // H` is, only the ties tell that both are 1 together.
        is_tied = self._assumed is not None and len(names_in(other)) > 1 and names_in(size) <= names_in(other)
        return self._assumed.given(is_one).possible(is_wider) if self._assumed and is_tied else True


def _running_maximum(so_far: Size, size: Size) -> Size:
    """`maximum`, kept as a balanced tree, so that broadcasting n inputs nests only log n deep."""
    from convspec.dims.operations import Greater

    if not isinstance(so_far, int) and isinstance(so_far.expr, Greater) and len(so_far.names) > 2:
        few, many = sorted(so_far.expr.operands, key=lambda side: len(names_in(side)))
        if len(names_in(few)) < len(names_in(many)):
            return maximum(many, _running_maximum(few, size))
    return maximum(so_far, size)
