"""Layers that add or remove a border."""

from __future__ import annotations

from functools import partial
from typing import Any

from convspec.dims import Shape, Size, at_least, ceil_div
from convspec.layers import sliding
from convspec.layers.arrays import Array, Refused, Weights
from convspec.layers.base import Alias, Layer
from convspec.layers.needs import Needs
from convspec.layers.options import Amounts, Integer, LayerName, Number, OptionError, Pairs, PerAxis, option
from convspec.layers.window import Window, split
from convspec.layers.windowed import PADDING_MODES, check_mode, fit_mode


def _is_flat(amounts: object) -> bool:
    return isinstance(amounts, list) and not any(isinstance(amount, list) for amount in amounts)


def _from_pytorch(options: dict[str, Any], rank: int, *, every_axis: bool = True) -> dict[str, Any]:
    """PyTorch lists the amounts before and after each axis, from the last axis back."""
    sides = options.get("padding", 0)
    if isinstance(sides, str):  # held to one number, since a list with a name could not be put in order here
        return {"padding": [[sides, sides]] * rank}
    if not _is_flat(sides):
        return {}
    if len(sides) not in range(2 * rank if every_axis else 2, 2 * rank + 1, 2):
        names = ", ".join(("left, right", "top, bottom", "front, back")[:rank])
        raise OptionError(f"under PyTorch's name for this layer, `padding` is one number or `[{names}]`", "padding")
    pairs = [sides[start : start + 2] or 0 for start in range(0, 2 * rank, 2)]
    return {"padding": pairs[::-1]}


def _from_keras(key: str, options: dict[str, Any], rank: int) -> dict[str, Any]:
    """On one axis, and only there, Keras takes a lone pair for the amounts before and after."""
    amounts = options.get(key, 0)
    return {key: [amounts]} if rank == 1 and _is_flat(amounts) and len(amounts) == 2 else {}


class Pad(Layer):
    """Adds a border to the spatial axes."""

    name = "pad"
    aliases = (
        Alias("zero_padding{n}d", {"padding": 1}, adapts=partial(_from_keras, "padding")),
        Alias("zero_pad{n}d", adapts=partial(_from_pytorch, every_axis=False)),
        Alias("constant_pad{n}d", adapts=partial(_from_pytorch, every_axis=False)),
        Alias("reflection_pad{n}d", {"mode": "reflect"}, adapts=_from_pytorch),
        Alias("replication_pad{n}d", {"mode": "replicate"}, adapts=_from_pytorch),
        Alias("circular_pad{n}d", {"mode": "circular"}, adapts=_from_pytorch),
    )
    spatial = per_sample = per_channel = True
    role = "slides"
    one_of = ("padding", "to_multiple_of")
    padding: Pairs = option(Amounts(), "What is added around each spatial axis.", None)
    to_multiple_of: tuple[Size, ...] = option(
        PerAxis(Integer()), "Pad after each axis, up to a multiple of this.", None
    )
    mode: str = option(PADDING_MODES, "What the border is filled with.", "zeros", "padding_mode")
    value: float = option(Number(), "The value that `zeros` fills with.", 0)

    def check(self, need: Needs) -> None:
        check_mode(self, need, self.mode, "mode")

    def windows(self, *inputs: Shape) -> tuple[Window, ...]:
        space = self.space(inputs[0])
        pairs = self.padding or [(0, ceil_div(n, m) * m - n) for n, m in zip(space, self.to_multiple_of, strict=True)]
        return tuple(Window(n, n + a + b, before=a, after=b) for n, (a, b) in zip(space, pairs, strict=True))

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        windows = self.windows(x)
        fit_mode(self, need, x, windows, self.mode)
        return self.shaped(x[0], self.channels(x), (window.output for window in windows))

    @property
    def fill(self) -> str:
        return self.mode

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x = self.to_channels_first(inputs[0])
        pairs = self.padding or [(0, -n % m) for n, m in zip(x.shape[2:], self.to_multiple_of, strict=True)]
        amounts = [(int(before), int(after)) for before, after in pairs]
        return self.to_layout(sliding.padded(x, amounts, self.dialect, self.mode, self.value))


class Crop(Layer):
    """Removes a border from the spatial axes."""

    name = "crop"
    aliases = tuple(
        Alias(f"cropping{n}d", {"cropping": default}, ranks=(n,), adapts=partial(_from_keras, "cropping"))
        for n, default in ((1, 1), (2, 0), (3, 1))
    )
    spatial = per_sample = True
    one_of = ("cropping", "like")
    cropping: Pairs = option(Amounts(), "What is removed around each spatial axis.", None)
    like: bool = option(LayerName(), "Crop to this layer's size, centred, with the offset rounded down.", None)

    def windows(self, *inputs: Shape) -> tuple[Window, ...]:
        space = self.space(inputs[0])
        pairs = self.cropping or [split(n - target) for n, target in zip(space, self.space(inputs[1]), strict=True)]
        return tuple(Window(n, n - a - b, before=-a, after=-b) for n, (a, b) in zip(space, pairs, strict=True))

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        x = inputs[0]
        check_like(need, inputs)
        windows = self.windows(*inputs)
        for index, (size, output, *_) in enumerate(windows):
            if self.like:
                message = "cannot crop a {name} of {size} to the larger {target}"
                self.needs_room(need, x, index, at_least(size, output), message, option="like", target=output)
            else:
                message = "cropping {amount} from a {name} of {size} leaves nothing"
                self.needs_room(need, x, index, at_least(output, 1), message, option="cropping", amount=size - output)
        return self.shaped(x[0], self.channels(x), (window.output for window in windows))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x = self.to_channels_first(inputs[0])
        if self.cropping:
            return self.to_layout(sliding.trimmed(x, [(int(before), int(after)) for before, after in self.cropping]))
        targets = list(zip(x.shape[2:], self.to_channels_first(inputs[1]).shape[2:], strict=True))
        if any(length < target for length, target in targets):
            raise Refused("the target is larger than the input")
        kept = (slice((length - target) // 2, (length + target) // 2) for length, target in targets)
        return self.to_layout(sliding.last_axes(x, kept))


def check_like(need: Needs, inputs: tuple[Shape, ...]) -> None:
    message = "`like` names a layer of shape {target}, which has other axes than {shape}"
    x, like = inputs[0], inputs[-1]
    need(len(like) == len(x), "shape-mismatch", message, option="like", target=like, shape=x)
