"""warning: A transposed convolution's windows overlap unevenly.

Unless the kernel is a multiple of the stride, some outputs sum more taps than
their neighbours, which shows as a grid in generated images and as a tone in
audio. Use such a multiple, or `upsample` and then a plain convolution. That
removes the structural cause; trained weights can still make a pattern.

Neighbouring outputs sum 1, 2, 2 and 4 taps:

```yaml bad
convspec: 1
input: [1, 8, 16, 16]
layers:
  - type: conv_transpose2d
    filters: 4
    kernel: 3
    stride: 2
    padding: 1
    output_padding: 1
```

The same size, with 4 taps each:

```yaml good
convspec: 1
input: [1, 8, 16, 16]
layers:
  - type: conv_transpose2d
    filters: 4
    kernel: 4
    stride: 2
    padding: 1
```
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from convspec.diagnostics import Fix
from convspec.diagnostics.words import counted, listed
from convspec.dims import at_least, fixed, names_in
from convspec.graph import Node
from convspec.layers import Window
from convspec.layers.conv import ConvTranspose
from convspec.rules.context import Finding, Lint

_MOST_TO_LIST = 4


def check(lint: Lint) -> Iterator[Finding]:
    for node, layer in lint.layers(ConvTranspose):
        windows = lint.flows.windows(node) or ()
        if names_in(*layer.kernel, *layer.stride, *layer.dilation):
            continue
        # A single input position has no neighbour to overlap with.
        repeated = [w for w in windows if w.stride != 1 and lint.facts.example(at_least(w.size, 2)) is not None]
        if any(map(_uneven, repeated)):
            sums = sorted(math.prod(counts) for counts in product(*map(_taps, repeated)))
            shown = listed(sums if len(sums) <= _MOST_TO_LIST else sorted(set(sums)))
            message = f"its windows overlap unevenly, so neighbouring outputs sum {shown} taps"
            note = "an even overlap removes the structural cause of a checkerboard; trained weights can still make one"
            yield Finding(node, message, "kernel", notes=[note], help=_fixes(lint, node, layer, windows))


def _uneven(window: Window) -> bool:
    return len(_taps(window)) > 1


def _taps(window: Window) -> list[int]:
    """The different numbers of taps that land on an output away from the border."""
    kernel, stride, dilation = map(fixed, (window.kernel, window.stride, window.dilation))
    reached = stride // math.gcd(stride, dilation)
    return sorted({kernel // reached, -(-kernel // reached), *([0] if reached < stride else [])})


def _fixes(lint: Lint, node: Node, layer: ConvTranspose, windows: tuple[Window, ...]) -> Iterator[Fix | str]:
    for options in _even_options(layer, windows):
        if tried := lint.with_options([node], options):
            text, changed = tried
            evened = changed.flows.windows(changed.named(node.path) or node) or ()
            if changed.shape_of(node) == node.outputs[0].shape and not any(map(_uneven, evened)):
                taps = math.prod(_taps(window)[0] for window in evened)
                size = "x".join(str(window.output) for window in evened)
                kept = "the size" if names_in(*(window.output for window in evened)) else size
                message = f"{text}, which keeps {kept} with {counted(taps, 'tap')} at every interior position"
                yield lint.fix(message, changed)
                break
    yield "`upsample` followed by a plain convolution has no overlap to be uneven"


def _even_options(layer: ConvTranspose, windows: tuple[Window, ...]) -> Iterator[dict[str, Any]]:
    """Kernels that are multiples of their strides, with the padding that gives the same size."""
    from convspec.fixes.window_changes import symmetric_crops

    if names_in(*(amount for window in windows for amount in (window.before, window.after))):
        return
    undilated = {} if set(layer.dilation) == {1} else {"dilation": None}
    for rounded in (math.ceil, math.floor):
        kernels = tuple(max(rounded(fixed(w.span) / fixed(w.stride)), 1) * fixed(w.stride) for w in windows)
        if layer.pads_same:
            yield {"kernel": kernels} | undilated
            continue
        crops = [fixed(w.before + w.after + kernel - w.span) for w, kernel in zip(windows, kernels, strict=True)]
        halves, extras = symmetric_crops(crops)
        padding = {"padding": halves} if any(halves) or "padding" in layer.given else {}
        extra = {"output_padding": extras if any(extras) else None} if any(extras) or layer.output_padding else {}
        yield {"kernel": kernels} | padding | extra | undilated
