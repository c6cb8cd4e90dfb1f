"""warning: The input looks like the other layout.

Shapes are channels first, except under `framework: keras` or
`layout: channels_last`. The rule looks for 1, 3 or 4 where the other layout has
its channels, beside sizes that could be a picture's. Such an input may even
run, as many channels of a very thin image. If that is what you mean, say so
with `in_channels` on the first convolution. One frame of several channels is
not reported.

This is read as 224 channels of 224x3:

```yaml bad
convspec: 1
input: [1, 224, 224, 3]
layers:
  - {type: conv2d, filters: 8, kernel: 3, padding: 1}
```

With the layout stated:

```yaml good
convspec: 1
layout: channels_last
input: [1, 224, 224, 3]
layers:
  - {type: conv2d, filters: 8, kernel: 3, padding: 1}
```
"""

from __future__ import annotations

from collections.abc import Iterator

from convspec.diagnostics import Fix
from convspec.diagnostics.words import counted
from convspec.dims import Shape, Size, at_least, shape_text
from convspec.geometry.flow import operands
from convspec.graph import Node, Tensor
from convspec.layers.conv import ConvTranspose
from convspec.layers.windowed import Windowed
from convspec.rules.context import Finding, Lint

_COLOURS = (1, 3, 4)
_SMALLEST_PICTURE = 8
_FEW_CHANNELS = 64
_MOST_CHANNELS = 4096


def check(lint: Lint) -> Iterator[Finding]:
    last = lint.graph.dialect.channels_last
    for name, tensor in lint.graph.inputs.items():
        shape = tensor.shape or ()
        # The axis that would hold the channels in the other layout, then those that would be spatial.
        colours, *sides = (shape[1:] if last else shape[:0:-1]) or (0,)
        if not sides or colours not in _COLOURS or not all(map(_could_be_a_side, sides)):
            continue
        reader = _first_window(lint, tensor)
        if reader is None or not _looks_swapped(reader, colours, sides):
            continue
        layout, other = ("channels_last", "channels_first") if last else ("channels_first", "channels_last")
        channels = counted(sides[-1], "channel") if isinstance(sides[-1], int) else f"{sides[-1]} channels"
        space = "x".join(map(str, shape[lint.graph.dialect.spatial]))
        message = f"the input {shape_text(shape)} looks {other}, but is read as {layout}: {channels} of {space}"
        yield Finding(None, message, span=lint.graph.input_spans[name], help=_fixes(lint, name, shape, other))


def _could_be_a_side(size: Size) -> bool:
    return not isinstance(size, int) or size >= _SMALLEST_PICTURE


def _first_window(lint: Lint, tensor: Tensor) -> Windowed | None:
    """The first layer to slide over the input as it stands, whether or not that fails."""
    unmoved: set[Tensor | Node | None] = {tensor}
    for node in lint.graph.nodes:
        if node.layer and operands(node) and (node.inputs[0] in unmoved or node.inputs[0].node in unmoved):
            if isinstance(node.layer, Windowed):
                return None if isinstance(node.layer, ConvTranspose) else node.layer
            if node.layer.role in ("keeps", "slides"):
                unmoved.add(node)
    return None


def _looks_swapped(layer: Windowed, colours: Size, sides: list[Size]) -> bool:
    if (declared := layer.given.get("in_channels")) is not None:
        return bool(declared == colours)
    kernel = layer.kernel[0 if layer.dialect.channels_last else -1]
    overhangs = isinstance(kernel, int) and isinstance(colours, int) and kernel > colours
    if len(sides) == 1:  # many channels of a short sequence are common enough
        return overhangs and not (colours == 1 and _is_one_frame(layer, sides[0]))
    if colours == 1 == kernel and set(layer.kernel) != {1}:  # a kernel shaped for one frame
        return False
    square = len({side for side in sides if isinstance(side, int)}) <= 1
    return overhangs or colours == 3 or (square and (colours == 1 or kernel != 1))


def _is_one_frame(layer: Windowed, channels: Size) -> bool:
    """Whether there are too few channels for a signal, or the padding lets the window fit one frame."""
    if isinstance(channels, int) and not _FEW_CHANNELS < channels <= _MOST_CHANNELS:
        return channels <= _FEW_CHANNELS
    (window,) = layer.windows(layer.shaped(1, channels, [1])) or ()
    return at_least(window.before + 1 + window.after, window.span) is not False


def _fixes(lint: Lint, name: str, shape: Shape, other: str) -> Iterator[Fix | str]:
    network, last = lint.network, lint.graph.dialect.channels_last
    moved = (shape[0], *shape[2:], shape[1]) if last else (shape[0], shape[-1], *shape[1:-1])
    found: list[Fix | str] = []
    if (changed := lint.with_inputs({name: moved})) and changed.complete:
        found.append(lint.fix(f"write the input as {shape_text(moved)}", changed))
    flipped = network.changed(dialect=network.dialect._replace(channels_last=not last))
    if lint.network.is_spec and (changed := lint.passed(flipped)) and changed.complete:
        found.append(lint.fix(f"set `layout: {other}` at the top of the file", changed))
    yield from found or [f"the channels come {'last' if last else 'right after the batch'} in this network's shapes"]
