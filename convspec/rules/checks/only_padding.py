"""warning: Some outputs see nothing but padding.

A window that lies wholly in the padding gives the same value for every input:
the bias, or minus infinity in a max pool. The rule counts a `pad` layer right
before the window, a dilation that steps over a whole fixed size, and
`output_padding` past the last window. Padding that copies the input is not
reported, nor are outputs that a later layer crops away.

The padding of a 3x3 kernel, left on a 1x1:

```yaml bad
convspec: 1
input: [1, 3, 32, 32]
layers:
  - {type: conv2d, filters: 8, kernel: 1, padding: 1}
```

Without it:

```yaml good
convspec: 1
input: [1, 3, 32, 32]
layers:
  - {type: conv2d, filters: 8, kernel: 1}
```
"""

from __future__ import annotations

from collections.abc import Iterator

from convspec import limits
from convspec.diagnostics import Fix
from convspec.diagnostics.words import listed
from convspec.dims import Condition, Size, Undecided, all_of, any_of, at_least, at_most, fixed, names_in
from convspec.geometry import positions
from convspec.graph import Node
from convspec.layers import Window
from convspec.layers.base import axis_name
from convspec.layers.border import Pad
from convspec.layers.options import sizes_in
from convspec.layers.windowed import Windowed
from convspec.rules.context import Finding, Lint

_LONG = 256


def check(lint: Lint) -> Iterator[Finding]:
    for node, layer in lint.layers(Windowed):
        if layer.fill != "zeros":
            continue
        pad = _pad_before(node)
        for index, window in enumerate(_with_pad(lint, node, pad)):
            example, notes = _example(lint, node, index, window)
            if example is None or (sample := lint.facts.completed(example)) is None:
                continue
            at = window.at(sample)
            name = axis_name(layer.space_axis(index), node.input_shapes[0], layer.dialect)
            if at.transposed:
                message = f"no window reaches {_end('last', fixed(-at.after))} of its {at.output} outputs in {name}"
                help = ["`output_padding` gives back only what `padding` cropped; past that, outputs hold the bias"]
                yield Finding(node, message, "output_padding", example, notes, help)
            else:
                which = listed(_end(*each) for each in _at_the_ends(at).items()) or "some"
                message = f"{which} of its {at.output} outputs in {name} would see nothing but padding"
                notes += [f"`{pad.path}` adds the padding"] if pad else []
                option = "padding" if "padding" in layer.given else None
                yield Finding(node, message, option, example, notes, _fixes(lint, node, at, pad))
            break


def _example(lint: Lint, node: Node, index: int, window: Window) -> tuple[dict[str, int] | None, list[str]]:
    """Sizes at which an output sees only padding and is not cropped away, and a note if the latter is not known.

    Cropping may hide it on short inputs only, so long ones of both parities are tried after the smallest.
    """
    misses = _misses_input(window)
    for least in (0, _LONG, _LONG + 1):
        example = lint.facts.example(all_of([misses, at_least(window.size, least)]))
        try:
            if example is None or _is_read(lint, node, index, window, example):
                return example, []
        except Undecided:
            return example, ["the axis is too long to tell whether a later layer crops those outputs away"]
    return None, []


def _is_read(lint: Lint, node: Node, index: int, window: Window, example: dict[str, int]) -> bool:
    """Whether an output of the network may depend on one of those that see only padding. Raises `Undecided`."""
    at, sample = lint.at(example), lint.facts.completed(example)
    there = at and at.complete and at.named(node.path)
    if not at or not there or not there.layer or sample is None:
        return True
    tensor, axis = there.outputs[0], there.layer.space_axis(index)
    flow = next((flow for flow in at.flows.each if flow.axes.get(tensor) == axis), None)
    if flow is None:
        return True
    needed = positions.reaching(flow, at.graph.outputs.values())
    size, count, kernel, stride, dilation, before, after = map(fixed, window.at(sample).sizes)

    def sees_only_padding(output: int) -> bool:
        if window.transposed:
            return output >= count + after
        start = output * stride - before
        first_tap = max(-(start // dilation), 0)  # the first at or past position 0
        return first_tap >= kernel or start + first_tap * dilation >= size

    return tensor not in needed or any(map(sees_only_padding, positions.members(needed[tensor])))


def _pad_before(node: Node) -> Node | None:
    """A border of constants, of a width that was written down, right before the layer."""
    source = node.inputs[0].node
    if source is None or not isinstance(pad := source.layer, Pad) or not pad.padding or pad.mode != "zeros":
        return None
    return None if names_in(*sizes_in(pad.padding)) else source  # as when it pads up to a multiple


def _with_pad(lint: Lint, node: Node, pad: Node | None) -> tuple[Window, ...]:
    windows = lint.flows.windows(node) or ()
    if pad is None or any(window.transposed for window in windows):
        return windows
    return tuple(
        window._replace(size=border.size, before=window.before + border.before, after=window.after + border.after)
        for window, border in zip(windows, lint.flows.windows(pad) or (), strict=True)
    )


def _misses_input(window: Window) -> Condition:
    if window.transposed:  # a kernel shorter than its stride leaves gaps everywhere, which is a checkerboard
        return all_of([at_most(window.after, -1), at_least(window.span, window.stride)])
    if window.before == 0 == window.after:
        return False
    last_start = (window.output - 1) * window.stride - window.before
    past_the_end = at_least(window.after, window.span) is not False and at_least(last_start, window.size)
    return any_of([at_least(window.before, window.span), past_the_end, _straddles(window)])


def _straddles(window: Window) -> bool:
    """Whether some output's taps step over the whole input. Free sizes are spared: some always are that small."""
    if names_in(*window.sizes):
        return False
    size, count, _, stride, dilation, before, _ = map(fixed, window.sizes)
    if dilation <= size:
        return False
    # The place of the first tap at or past 0 runs through a cycle, in which at most `size` places are in the input.
    tries = min(count, size + 1)
    if any((o * stride - before) % dilation >= size for o in range(min(tries, limits.ENUMERATION))):
        return True
    if tries > limits.ENUMERATION:
        raise Undecided("there are too many outputs to try each")
    return False


def _at_the_ends(window: Window) -> dict[str, int]:
    """How many outputs lie wholly in the padding, for each end that has some."""
    size, count, _, stride, _, before, _ = map(fixed, window.sizes)
    first = min(max((before - fixed(window.span)) // stride + 1, 0), count)
    last = max(count + (-(size + before) // stride), 0)
    return {end: n for end, n in (("first", first), ("last", last)) if n}


def _end(end: str, count: int) -> str:
    return f"the {end}" if count == 1 else f"the {end} {count}"


def _fixes(lint: Lint, node: Node, window: Window, pad: Node | None) -> Iterator[Fix | str]:
    if not _at_the_ends(window):
        yield f"a dilation of {window.dilation} steps over the whole size of {window.size}: lower it"
        return
    spans: list[Size] = [each.span for each in lint.flows.windows(node) or ()]
    if not pad and (tried := lint.with_options([node], {"padding": tuple((span - 1) // 2 for span in spans)})):
        yield lint.fix(*tried)
    else:
        yield f"for a window of {window.span}, pad each side by at most {window.span - 1}"
