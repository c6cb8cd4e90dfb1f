"""error: A network that claims `causal: true` has an output that depends on a later input.

Time is the input's first spatial axis, or the one that a `permute` puts there
before the first window. Output t stands at input t times the total stride, and
may depend on no later input. Only the outputs are judged, so padding both sides
and then cropping the end is causal.

These look ahead: padding after a window or none at all, `reflect` and
`circular` padding, a pool that is not padded before, a transposed convolution
that is cropped at its start, linear upsampling, and global pooling, a norm or a
softmax over time. An output that has lost its time axis stands at position 0.
A branch does not count if its channels are concatenated and then split off
again. A layer with weights across channels is taken to mix them all.

The claim is proved for every size, or refuted by an output and the later input
that it reads. Where neither can be done, as after an `opaque` layer or a
reshape that merges time with another axis, the error is `undecided`.

Each output reads three later samples:

```yaml bad
convspec: 1
causal: true
input: [N, 1, T]
layers:
  - {type: conv1d, filters: 8, kernel: 3, padding: same}
  - {type: conv1d, filters: 8, kernel: 3, dilation: 2, padding: same}
```

All the padding goes before:

```yaml good
convspec: 1
causal: true
input: [N, 1, T]
layers:
  - {type: conv1d, filters: 8, kernel: 3, padding: causal}
  - {type: conv1d, filters: 8, kernel: 3, dilation: 2, padding: causal}
```
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from convspec.diagnostics import Fix, Label, Span
from convspec.diagnostics.words import counted
from convspec.dims import NotFixed, Size, Undecided, all_of, at_least, fixed, names_in
from convspec.geometry.causality import Leak, Lookahead, dependence, leak, lookaheads, looks_ahead, to_blame
from convspec.geometry.channels import unread_operands
from convspec.geometry.flow import AxisStep, Flow
from convspec.graph import Node, Tensor
from convspec.layers import Window
from convspec.layers.axes import Reads
from convspec.layers.windowed import Windowed
from convspec.rules.context import Finding, Lint

# Long enough to show a whole field, at both parities; then what a claim with a `max` may allow.
_LENGTHS_TO_TRY = (64, 65, 2**10, 16, 3, 2, 2**15)
_MOST_LABELS = 6


def check(lint: Lint) -> Iterator[Finding]:
    if lint.network.causal is None:
        return
    if not lint.complete:
        if not lint.space.always_fails:
            yield _undecided(lint, None, "some layers could not be worked out")
        return
    try:
        yield from _without_time(lint)
    except (Undecided, NotFixed) as error:
        yield _undecided(lint, None, str(error))
    for name in lint.graph.inputs:
        try:
            yield from _unproved(lint, name)
        except (Undecided, NotFixed) as error:
            yield _undecided(lint, None, str(error))


def _without_time(lint: Lint) -> Iterator[Finding]:
    """Undecided findings for inputs whose time axis is not known. One that truly has none cannot leak."""
    inputs = lint.graph.inputs
    timeless = {name: tensor for name, tensor in inputs.items() if lint.flows.time_axis(tensor) is None}
    for name, tensor in timeless.items():
        if node := lint.flows.spatial[tensor].lost_in:
            yield _undecided(lint, node, f"it regroups the axes of `{name}`, so it is not known which one is time")
            return
    if len(timeless) == len(inputs):
        sizes = [(tensor.shape or ())[axis] for tensor in inputs.values() for axis in lint.flows.spatial[tensor].axes]
        if not sizes:
            yield _undecided(lint, None, "no input has a spatial axis")
        elif set(sizes) != {1}:
            yield _undecided(lint, None, "it speaks of the first spatial axis, which has only one position")


class _TimeAxis(NamedTuple):
    """The first spatial axis of one input. Each has a clock of its own, like audio beside its spectrogram."""

    input: str
    flow: Flow
    lookaheads: dict[Tensor, Lookahead]
    outputs: dict[str, Tensor]


def _time(lint: Lint | None, name: str) -> _TimeAxis | None:
    if lint is None or not lint.complete:
        return None
    tensor = lint.graph.inputs[name]
    if (axis := lint.flows.time_axis(tensor)) is None:
        return None
    flow, unread = lint.flows.follow({tensor: axis}), unread_operands(lint.flows)
    read = {to: [s for s in steps if (s.node, s.source) not in unread] or steps for to, steps in flow.steps.items()}
    flow = flow._replace(steps=read)
    return _TimeAxis(name, flow, lookaheads(flow, lint.facts), lint.graph.outputs)


def _unproved(lint: Lint, name: str) -> Iterator[Finding]:
    """The first output that is not proved causal in one input."""
    if (time := _time(lint, name)) is None:
        return
    for output, tensor in time.outputs.items():
        if (
            tensor in time.lookaheads
            and not time.lookaheads[tensor].proves
            and (found := _by_positions(lint, time, output))
        ):
            yield found
            return


def _by_positions(lint: Lint, time: _TimeAxis, output: str) -> Finding | None:
    """Where the bound is no proof, follow single positions at a few lengths."""
    if lint.space.smallest(lint.space.runs) is None:  # that is an error already
        return None
    only_length = _is_fixed(time.flow)
    for example in _examples(lint, time, output):
        at = lint.at(example)
        there = time if at is lint else _time(at, time.input)
        if there:
            end = there.outputs[output]
            with suppress(Undecided):
                if found := leak(there.flow, end, there.lookaheads[end].stride, thorough=only_length):
                    return _refuted(lint, there, output, found, example)
                if only_length:  # with no other length to hold for, trying every position is a proof
                    return None
    end = time.outputs[output]
    if unsure := time.lookaheads[end].unsure:
        return _undecided(lint, unsure.node, "it is not known which positions its outputs read")
    suspect = next((step.node for step in to_blame(time.lookaheads, end)), None)
    return _undecided(lint, suspect, "it may look ahead, though no position that was tried does")


def _is_fixed(flow: Flow) -> bool:
    return not names_in(*map(flow.size, flow.axes), *(size for _, window in flow.windows() for size in window.sizes))


def _examples(lint: Lint, time: _TimeAxis, output: str) -> list[dict[str, int]]:
    length = time.flow.size(lint.graph.inputs[time.input])
    if isinstance(length, int):
        return [{}]
    # Where padding or a crop follows the size, only some sizes look as far ahead as the bound says.
    furthest = [
        at_least(window.span - 1 - window.before, int(reach))
        for step in to_blame(time.lookaheads, time.outputs[output])
        if isinstance(window := step.move, Window) and names_in(window.before) and not window.transposed
        if (reach := looks_ahead(step, lint.facts)) < math.inf
    ]
    wished = (all_of([at_least(length, _LENGTHS_TO_TRY[0]), wish]) for wish in [all_of(furthest), *furthest[:3]])
    found = map(lint.facts.example, [*wished, *(at_least(length, least) for least in _LENGTHS_TO_TRY)])
    return list({tuple(example.items()): example for example in found if example is not None}.values())


def _undecided(lint: Lint, node: Node | None, reason: str) -> Finding:
    claim = lint.network.causal
    return Finding(
        node,
        f"could neither prove nor refute `causal: true`: {reason}",
        help=["claim it only of the layers around this one, in a spec of their own"] if node else [],
        labels=[Label(claim, "claimed here")] if claim and node else [],
        span=None if node else claim,
        severity="error",
        rule="undecided",
    )


def _refuted(lint: Lint, time: _TimeAxis, output: str, found: Leak, example: dict[str, int]) -> Finding:
    name, flow, seen, end = time.input, time.flow, time.lookaheads, time.outputs[output]
    stride, blamed = seen[end].stride, to_blame(seen, end)
    inputs = f"`{name}` at" if len(lint.graph.inputs) > 1 else "inputs"
    subject, notes = f"output {found.position} of `{output}`", []
    reach = f"{inputs} {found.first} to {found.last}" if found.first < found.last else f"{inputs} {found.last} alone"
    if stride == 0:
        subject, notes = f"`{output}`", ["an output without a time axis of its own stands at position 0"]
    elif stride != 1:
        notes = [f"with a total stride of {stride}, that output stands at input {int(found.position * stride)}"]
    elif relative := _around_t(flow, found):
        subject, reach = f"output t of `{output}`", f"{inputs} {relative}"
        notes = [f"for one, output {found.position} depends on input {found.last}"]
    message = f"the network is not causal: {subject} depends on {reach}"
    places: dict[Span | None, AxisStep] = {}
    for step in blamed:
        places.setdefault(step.node.origin.declared("padding"), step)
    labels = [Label(span, _how_it_looks_ahead(step)) for span, step in list(places.items())[:_MOST_LABELS] if span]
    if claim := lint.network.causal:
        labels.append(Label(claim, "claimed here"))
    nodes = [lint.named(step.node.path) or step.node for step in blamed]
    help = _fixes(lint, name, output, nodes, example)
    finding = Finding(None, message, "padding", example, notes, help, labels, causes=nodes)
    return finding._replace(layer=nodes[0]) if nodes else finding._replace(span=claim)


def _around_t(flow: Flow, found: Leak) -> str | None:
    """What an output reads as `t-3 to t+4`, if every output away from the border reads the same."""
    moves = (step.move for steps in flow.steps.values() for step in steps)
    if found.first == 0 or not all(move is Reads.SAME or getattr(move, "stride", 0) == 1 for move in moves):
        return None
    offsets = (found.first - found.position, found.last - found.position)
    return " to ".join(dict.fromkeys(f"t{offset:+}" if offset else "t" for offset in offsets))


def _how_it_looks_ahead(step: AxisStep) -> str:
    move = step.move
    if move is Reads.ALL:
        return f"`{step.node.path}` mixes all the positions"
    if isinstance(move, Window) and not move.transposed:
        if (reach := fixed(move.span - 1 - move.before)) > 0:
            return f"`{step.node.path}` reads {counted(reach, 'position')} ahead"
        return f"`{step.node.path}` fills its padding from later positions (`{step.fill}`)"
    return f"`{step.node.path}` lets a position reach outputs that stand before it"


def _fixes(lint: Lint, name: str, output: str, blamed: list[Node], example: dict[str, int]) -> Iterator[Fix | str]:
    """Pad only before: first on the layers to blame, then on every layer that looks ahead."""
    time = _time(lint, name)
    assert time is not None
    ahead = {step.node: window for step, window in time.flow.windows() if looks_ahead(step, lint.facts) > 0}
    for nodes in dict.fromkeys([tuple(node for node in blamed if node in ahead), tuple(ahead)]):
        groups: dict[str, tuple[dict[str, Any], list[Node]]] = {}
        for node in nodes:
            if isinstance(node.layer, Windowed):
                options = _causal_options(node.layer, lint.flows.windows(node) or ())
                groups.setdefault(repr(options), (options, []))[1].append(node)
        if not (tried := groups and lint.with_each([(nodes, options) for options, nodes in groups.values()])):
            continue
        text, changed = tried
        if (there := _time(changed, name)) and there.lookaheads[there.outputs[output]].proves:
            yield lint.fix(text + _field_after_fix(changed, name, output, example), changed)
            return
    yield "pad only before each window, upsample with `nearest`, and keep global pools, norms and softmax off time"


def _causal_options(layer: Windowed, windows: tuple[Window, ...]) -> dict[str, Any]:
    time, *others = windows
    first: tuple[Size, Size]
    if time.transposed:  # cropping only at the end delays the result
        extra = (layer.option("output_padding") or [0])[0]
        first = 0, time.before + time.after + extra
    else:
        first = time.span - 1, 0
    word = not others and not time.transposed
    options: dict[str, Any] = {"padding": "causal" if word else (first, *((w.before, w.after) for w in others))}
    if layer.given.get("padding_mode") in ("reflect", "circular"):
        return ({} if layer.padding == options["padding"] else options) | {"padding_mode": "zeros"}
    return options


def _field_after_fix(changed: Lint, name: str, output: str, example: dict[str, int]) -> str:
    if (time := _time(changed.at(example), name)) is None:
        return ""
    flow, end = time.flow, time.outputs[output]
    found = dependence(flow, end, fixed(flow.size(end)) - 1)
    relative = found and _around_t(flow, found)
    return f"; output t then depends on {relative}" if relative else ""
