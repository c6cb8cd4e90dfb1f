"""info: `same` pads unevenly, so a symmetric port gives other values.

When the padding that `same` needs is odd, one side gets a position more. A port
that pads both sides alike can have the right shape and still shift every
window, so that the same weights give other values. Nothing is wrong with the
network itself. In a port, pad explicitly by the amounts in the finding.

On an even size this pads 0 before and 1 after:

```yaml bad
convspec: 1
framework: keras
input: [1, 224, 224, 3]
layers:
  - {type: conv2d, filters: 8, kernel: 3, stride: 2, padding: same}
```

On an odd size, 1 on each side:

```yaml good
convspec: 1
framework: keras
input: [1, 225, 225, 3]
layers:
  - {type: conv2d, filters: 8, kernel: 3, stride: 2, padding: same}
```
"""

from __future__ import annotations

from collections.abc import Iterator

from convspec.dims import all_of, any_of, at_least, fixed, unequal
from convspec.layers import Window
from convspec.layers.spelling import option_text
from convspec.layers.window import slide
from convspec.layers.windowed import Windowed
from convspec.rules.context import Finding, Lint


def check(lint: Lint) -> Iterator[Finding]:
    for node, layer in lint.layers(Windowed):
        windows = (lint.flows.windows(node) or ()) if layer.pads_same else ()
        uneven = any_of(all_of([unequal(w.before, w.after), at_least(w.after, 0)]) for w in windows)
        if example := lint.facts.example(uneven):  # a size that holds a whole window makes the better example
            example = lint.facts.example(all_of([uneven, *(at_least(w.size, w.span) for w in windows)])) or example
        if example is None or (sample := lint.facts.completed(example)) is None:
            continue
        at = [window.at(sample) for window in windows]
        window = next(window for window in at if window.before != window.after >= 0)
        pairs = option_text([(each.before, each.after) for each in at])
        if window.transposed:
            message = f"`{layer.padding}` crops {window.before} before and {window.after} after"
            help = ["in a port, leave the result whole and crop it by those amounts"]
            yield Finding(node, message, "padding", example, help=help)
        else:
            message = f"`{layer.padding}` pads {window.before} before and {window.after} after"
            help = [f"in a port, pad explicitly by {pairs} and apply the layer unpadded: that gives the same values"]
            yield Finding(node, message, "padding", example, list(_ports(window, str(layer.padding))), help)


def _ports(window: Window, word: str) -> Iterator[str]:
    """What the nearest symmetric padding would do, at this size and at the next one where it is right."""
    size, _, kernel, stride, dilation, before, after = map(fixed, window.sizes)
    amount = max(before, after)
    if slide(size, kernel, stride, dilation, (amount, amount)).output != window.output:
        yield "no symmetric padding gives the same size"
    elif amount != before:
        yield f"on a size of {size}, a port with padding {amount} keeps the shape but shifts every window by one"
    for other in (size + 1, size - 1):
        there = slide(other, kernel, stride, dilation, word)
        if other and there.before == there.after == amount:
            yield f"on a size of {other}, padding {amount} already matches"
            return
