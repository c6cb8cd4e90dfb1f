"""The one sliding window behind convolution, pooling and their transposes: sizes only."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from convspec.dims import Size, ceil_div, evaluate, maximum, minimum
from convspec.layers.dialects import Dialect

SAME_WORDS = ("same", "same_upper", "same_lower")


class Window(NamedTuple):
    """One spatial axis of a layer. Every way to write padding ends up as `before` and `after`.

    Output o reads the inputs `o*stride + t*dilation - before`, for each tap t below `kernel`; a
    negative amount crops. If `transposed`, it is input o that writes to those outputs.
    """

    size: Size
    output: Size
    kernel: Size = 1
    stride: Size = 1
    dilation: Size = 1
    before: Size = 0
    after: Size = 0
    transposed: bool = False

    @property
    def sizes(self) -> tuple[Size, ...]:
        """Every field but `transposed`."""
        return self[:-1]

    def at(self, sizes: Mapping[str, int]) -> Window:
        """In numbers, given a value for every name in it."""
        return Window._make((*(evaluate(size, sizes) for size in self.sizes), self.transposed))

    @property
    def span(self) -> Size:
        return span_of(self.kernel, self.dilation)

    @property
    def slack(self) -> Size:
        """How much longer the input is than the stretch that the windows cover."""
        return self.size - (self.output - 1) * self.stride - self.span


def span_of(kernel: Size, dilation: Size) -> Size:
    """The effective size of a dilated kernel."""
    return dilation * (kernel - 1) + 1


def slide(
    size: Size, kernel: Size, stride: Size, dilation: Size, padding: str | tuple[Size, Size], ceil_mode: bool = False
) -> Window:
    """The window of a convolution or a pool, over an axis of `size`."""
    span = span_of(kernel, dilation)
    if padding in SAME_WORDS:
        output = ceil_div(size, stride)
        before, after = split(maximum((output - 1) * stride + span - size, 0), padding)
        return Window(size, output, kernel, stride, dilation, before, after)
    before, after = _amounts(padding, span)
    if ceil_mode:
        # Round up, but drop a last window that would start past the input.
        reach = maximum(after - span, minimum(after - span + stride, 0))
        output = ceil_div(size + before + reach, stride)
    else:
        output = (size + before + after - span) // stride + 1
    return Window(size, output, kernel, stride, dilation, before, after)


def spread(
    size: Size,
    kernel: Size,
    stride: Size,
    dilation: Size,
    padding: str | tuple[Size, Size],
    output_padding: Size | None,
    dialect: Dialect,
) -> Window:
    """A transposed window: the full result, cropped by `before` and `after`."""
    span = span_of(kernel, dilation)
    extra = 0 if output_padding is None else output_padding
    if padding in SAME_WORDS:
        keras_rule = padding == "same" and not dialect.same_is_upper and output_padding is not None
        crop = 2 * (span // 2) - extra if keras_rule else span - stride
        shared = crop if keras_rule else crop + extra
        before, _ = split(maximum(shared, 0), padding)
        after = crop - before
    else:
        before, after = _amounts(padding, span)
        if output_padding is None and dialect.transposed_fills_stride:
            extra = maximum(stride - span, 0)
        after = after - extra
    output = (size - 1) * stride + span - before - after
    return Window(size, output, kernel, stride, dilation, before, after, transposed=True)


def split(amount: Size, word: object = "same") -> tuple[Size, Size]:
    """Share `amount` between both sides, with the odd pixel where the word puts it."""
    less, more = amount // 2, amount - amount // 2
    return (more, less) if word == "same_lower" else (less, more)


def _amounts(padding: str | tuple[Size, Size], span: Size) -> tuple[Size, Size]:
    if not isinstance(padding, str):
        return padding
    return {"valid": (0, 0), "full": (span - 1, span - 1), "causal": (span - 1, 0)}[padding]
