"""What the builder requires of every layer besides its own shape rule: its inputs, ranks, sizes and `expect`."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from convspec import limits
from convspec.diagnostics.words import counted
from convspec.dims import Shape, Size, at_least, equal
from convspec.layers.base import axis_name
from convspec.layers.dialects import Dialect
from convspec.layers.needs import ExpectedShape, Need, Needs
from convspec.layers.options import LayerName, OptionError
from convspec.layers.registry import LayerType


def check_sizes(need: Needs, shape: Shape, known: Shape, positive: Container[int], dialect: Dialect) -> None:
    """No size is negative, and none on the axes in `positive` is 0. Those in `known` have been checked."""
    need(len(shape) <= limits.RANK, "limit-exceeded", f"a shape may have at most {limits.RANK} axes")
    for axis, size in enumerate(shape):
        unchecked = size not in known and size not in need.implied
        if unchecked and (enough := at_least(size, int(axis in positive))) is not True:
            name = axis_name(axis, shape, dialect)
            need(enough, "input-too-small", "the {name} would be {size}", axis=axis, name=name, size=size)
        if isinstance(size, int) and size > limits.INTEGER:
            need(False, "limit-exceeded", f"a size grows past the limit of {limits.INTEGER:,}")


def expectations(shape: Shape, wanted: Sequence[Size | None]) -> Iterator[Need]:
    message = "expected the shape {wanted}, but it is {shape}"
    about = ExpectedShape(shape, tuple("_" if size is None else size for size in wanted))
    if len(shape) != len(wanted):
        hint = "shapes include the batch axis" if len(wanted) == len(shape) - 1 else None
        yield Need(False, "shape-mismatch", message, {}, "expect", help=hint, about=about)
        return
    for axis, (actual, declared) in enumerate(zip(shape, wanted, strict=True)):
        if declared is not None:
            yield Need(equal(actual, declared), "shape-mismatch", message, {}, "expect", axis, about=about)


def check_arity(kind: LayerType, options: Mapping[str, Any], count: int) -> None:
    fewest, most = kind.cls.arity
    declared = kind.cls.declared
    count -= sum(
        value is not None and name in declared and isinstance(declared[name].kind, LayerName)
        for name, value in options.items()
    )
    if count < fewest or (most is not None and count > most):
        too_few = count < fewest and most != fewest
        wanted = f"at least {counted(fewest, 'input')}" if too_few else counted(most or fewest, "input")
        raise OptionError(f"`{kind.name}` takes {wanted}, but gets {count}", "from", "name its inputs in `from`")


def check_rank(need: Needs, kind: LayerType, shape: Shape, dialect: Dialect) -> None:
    ranks = kind.ranks or ((kind.rank,) if kind.rank else ())
    if len(shape) - 2 in ranks if ranks else len(shape) > 2:
        return
    axes = range(max(ranks, default=1) + 2)
    names = ", ".join(axis_name(axis, axes, dialect) for axis in axes) + ("" if ranks else ", ...")
    hint = "a shape includes the batch axis: put `1` or `N` first" if len(shape) == len(axes) - 1 else None
    need(False, "shape-mismatch", f"`{kind.name}` takes [{names}], but gets {{shape}}", help=hint, shape=shape)
