"""Puts what is said of a module's inputs and outputs into its graph."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from convspec.diagnostics import Span, UsageError
from convspec.diagnostics.words import counted, did_you_mean, quoted
from convspec.dims import Condition, Size
from convspec.dims.expression import Evaluator, ExpressionError, names_used
from convspec.graph import Origin, Tensor
from convspec.graph.builder import Builder
from convspec.layers.needs import Need
from convspec.readers.importing.names import Input
from convspec.readers.pytorch.inputs import GivenShape


def names_of(size: str) -> list[str]:
    return [size] if size.isidentifier() else names_used(size)


def check_names(expects: Sequence[GivenShape], known: Collection[str]) -> None:
    for name in (name for each in expects for size in each.sizes if isinstance(size, str) for name in names_of(size)):
        if name not in known:
            hint = did_you_mean(name, known) or "; use `_` for any size"
            raise UsageError(f"the expected shape has `{name}`, which the input has not{hint}")


def add_input(builder: Builder, given: Input, span: Span | None) -> Tensor:
    return builder.input(given.name, tuple(_size(builder, size, "input", span) for size in given.shape), span)


def expect(builder: Builder, expects: Sequence[GivenShape]) -> None:
    """One shape for each output in order, or shapes for those that are named."""
    outputs = builder.graph.outputs
    for index, given in enumerate(expects if builder.edits.expects else ()):
        origin = Origin(given.span)
        if given.name is None and len(expects) != len(outputs):
            message = (
                f"{counted(len(expects), 'output is', 'outputs are')} expected, but the model gives {len(outputs)}"
            )
            builder.fail(
                "shape-mismatch", message, None, origin, "expect", "give a shape for each, with `_` for any size"
            )
            return
        if given.name is not None and given.name not in outputs:
            message = f"there is no output `{given.name}`, only {quoted(outputs)}"
            builder.fail("unknown-name", message, None, origin, "expect")
            continue
        y = outputs[given.name or list(outputs)[index]]
        assert y.node is not None
        wanted = [None if size is None else _size(builder, size, "expect", given.span) for size in given.sizes]
        builder.expect(y, wanted, y.node.path, origin if given.span else y.node.origin)


def _size(builder: Builder, size: int | str, option: str, span: Span | None) -> Size:
    def require(condition: Condition, message: str) -> None:
        builder.require(Need(condition, "not-divisible", message, {}, option), None, Origin(span))

    if isinstance(size, int) or size.isidentifier():
        return size if isinstance(size, int) else builder.size(size)
    try:
        value = Evaluator(builder.size, require)(size)
    except ExpressionError as error:
        raise UsageError(f"cannot read the size `{size}`: {error}") from None
    if isinstance(value, float | bool | list):
        raise UsageError(f"the size `{size}` is not a whole number")
    found: Size = value
    return found
