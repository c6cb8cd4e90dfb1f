"""What convolution and pooling share: a kernel, a stride, a dilation and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from convspec.dims import Condition, Shape, Size, all_of, at_least, at_most, equal, maximum
from convspec.layers.base import Layer
from convspec.layers.dialects import Refusal
from convspec.layers.needs import Needs
from convspec.layers.options import PADDING_WORDS, Amounts, Choice, Integer, Padding, PerAxis, option
from convspec.layers.sliding import Axis
from convspec.layers.window import SAME_WORDS, Window, slide

PADDING_MODES = Choice("zeros", "reflect", "replicate", "circular", constant="zeros", edge="replicate", wrap="circular")


class Windowed(Layer):
    spatial = per_sample = True
    role = "slides"
    kernel: tuple[Size, ...] = option(
        PerAxis(Integer()), "The window's size.", aliases="kernel_size kernel_shape pool_size"
    )
    stride: tuple[Size, ...] = option(PerAxis(Integer()), "The step between windows.", 1, "strides")
    padding: Padding = option(Amounts(*PADDING_WORDS), "What is added around each spatial axis.", "valid")
    dilation: tuple[Size, ...] = option(PerAxis(Integer()), "The step between taps.", 1, "dilation_rate dilations")

    @property
    def pads_same(self) -> bool:
        return self.padding in SAME_WORDS

    def per_axis(self) -> list[tuple[Any, Any, Any, Any]]:
        """The kernel, stride, dilation and padding of each axis."""
        paddings = [self.padding] * self.rank if isinstance(self.padding, str) else self.padding
        return list(zip(self.kernel, self.stride, self.dilation, paddings, strict=True))

    def windows(self, *inputs: Shape) -> tuple[Window, ...]:
        return tuple(slide(n, *axis) for n, axis in zip(self.space(inputs[0]), self.per_axis(), strict=True))

    def fitted(self, need: Needs, x: Shape) -> tuple[Window, ...]:
        """The windows over `x`, required to fit."""
        windows = self.windows(x)
        for index, window in enumerate(windows):
            if window.output == window.size or (fits := at_least(window.output, 1)) is True:
                continue
            amount = window.before + window.after
            if window.transposed:
                message = "padding crops the whole {name}: {size} would become {output}"
            else:
                padded = "" if amount == 0 else " ({padded} with padding)"
                message = "the {name} is {size}" + padded + ", smaller than the window of {span}"
            size = window.size + amount
            self.needs_room(need, x, index, fits, message, output=window.output, span=window.span, padded=size)
        return windows

    def sliding_axes(self) -> list[Axis]:
        return [Axis(*axis) for axis in self.per_axis()]


def all_one(sizes: Sequence[Size]) -> Condition:
    return all_of(equal(size, 1) for size in sizes)


def prefer_small_gaps(need: Needs, windows: Sequence[Window], most: int) -> None:
    """onnxruntime departs from ONNX once `same` windows leave more than `most` positions unread at the end."""
    message = "with a stride this far past the kernel, onnxruntime starts the first window inside the input"
    need.prefer(all_of(at_most(w.slack, most) for w in windows), "runtime-disagrees", message, option="padding")


def check_mode(layer: Layer, need: Needs, mode: str, option: str) -> None:
    offered = mode in ("zeros", "reflect")
    layer.unless_refused(
        need, Refusal.REPLICATE_AND_CIRCULAR, offered, f"`{mode}` padding", "use `zeros` or `reflect`", option
    )


def fit_mode(layer: Layer, need: Needs, x: Shape, windows: Sequence[Window], mode: str) -> None:
    """Reflecting and wrapping copy from the input, so they need enough of it."""
    if mode != "reflect" and not (mode == "circular" and layer.dialect.refuses(Refusal.CIRCULAR_PAST_SIZE)):
        return
    for index, window in enumerate(windows):
        amount = maximum(window.before, window.after)
        least = amount + (mode == "reflect")
        message = "{mode} padding of {amount} needs a {name} of at least {least}, but it is {size}"
        layer.needs_room(need, x, index, at_most(least, window.size), message, mode=mode, amount=amount, least=least)
