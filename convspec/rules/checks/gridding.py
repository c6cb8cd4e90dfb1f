"""warning: Stacked dilations leave holes in the receptive field.

Dilations with a common factor only ever read the same lattice, so neighbouring
outputs are computed from different pixels altogether. The rule follows the
exact positions through every branch, and reports holes that a stack of two or
more dilated layers leaves, as 1, 2, 9 does, and that no other layer fills. Start
from a dilation of 1, and let each be at most the field so far.

Each output reads only every second row and column:

```yaml bad
convspec: 1
input: [1, 3, 32, 32]
layers:
  - {type: conv2d, filters: 8, kernel: 3, dilation: 2, padding: same}
  - {type: conv2d, filters: 8, kernel: 3, dilation: 2, padding: same}
  - {type: conv2d, filters: 8, kernel: 3, dilation: 2, padding: same}
```

These read every pixel of a wider field:

```yaml good
convspec: 1
input: [1, 3, 32, 32]
layers:
  - {type: conv2d, filters: 8, kernel: 3, dilation: 1, padding: same}
  - {type: conv2d, filters: 8, kernel: 3, dilation: 2, padding: same}
  - {type: conv2d, filters: 8, kernel: 3, dilation: 4, padding: same}
```
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convspec import limits
from convspec.diagnostics import Fix, Label
from convspec.diagnostics.words import listed
from convspec.dims import Undecided, fixed, names_in
from convspec.geometry.flow import AxisStep, Flow
from convspec.geometry.positions import with_taps
from convspec.graph import Node, Tensor
from convspec.layers import Window
from convspec.layers.axes import Reads, Resample
from convspec.layers.windowed import Windowed
from convspec.rules.context import Finding, Lint

_MOST_NAMED = 6


class _ReadPositions(NamedTuple):
    """The input positions that one output reads, as bits counted from `start`."""

    bits: int = 1
    start: int = 0
    stride: int | None = 1
    """None after upsampling, when the next window of any width would fill holes in ways that are not followed."""
    dilated: tuple[tuple[Node, int], ...] = ()
    """The first few dilated layers since the field was last whole, with their dilations."""
    beneath: tuple[int, ...] = ()
    """The last few dilations of the unbroken run of dilated layers that made that whole field."""

    @property
    def has_holes(self) -> bool:
        return bool(self.bits & (self.bits + 1))


def check(lint: Lint) -> Iterator[Finding]:
    for flow, field in _gridded(lint):
        nodes = [node for node, _ in field.dilated]
        read, width = field.bits.bit_count(), field.bits.bit_length()
        dilations = (*field.beneath, *(dilation for _, dilation in field.dilated))
        message = (
            f"the stacked dilations {listed(dilations)} leave holes: "
            f"an output reads only {read:,} of the {width:,} input positions that its field spans in {flow.name}"
        )
        spans = {
            node.origin.declared("dilation"): node for node in nodes if node.origin.written != nodes[0].origin.written
        }
        labels = [Label(span, f"`{node.path}` does not fill them") for span, node in spans.items() if span]
        yield Finding(nodes[0], message, "dilation", help=_fixes(lint, nodes), labels=labels, causes=nodes)


def _gridded(lint: Lint) -> Iterator[tuple[Flow, _ReadPositions]]:
    if sum(set(layer.dilation) != {1} for _, layer in lint.layers(Windowed)) < 2 or not lint.complete:
        return
    for flow in lint.flows.each:
        fields = dict.fromkeys(flow.starts, _ReadPositions())
        for target, steps in flow.steps.items():
            local = [step for step in steps if step.move is not Reads.ALL]
            if local and (field := _joined([_through(lint, fields.get(step.source), step) for step in local])):
                fields[target] = field
        found = (fields[tensor] for tensor in _last_maps(lint, flow) if tensor in fields)
        yield from ((flow, field) for field in found if field.dilated and len(field.beneath + field.dilated) > 1)


def _last_maps(lint: Lint, flow: Flow) -> list[Tensor]:
    """The outputs, or what they were pooled or flattened from. Holes before these may yet be filled."""
    ends = {tensor: None for tensor in lint.graph.outputs.values() if tensor in flow.axes}
    for target in reversed(list(flow.steps)):
        if target in ends and flow.size(target) == 1:
            ends |= dict.fromkeys(step.source for step in flow.steps[target])
    return list(ends)


def _through(lint: Lint, field: _ReadPositions | None, step: AxisStep) -> _ReadPositions | None:
    move = step.move
    if field is None or move is Reads.SAME:
        return field
    if isinstance(move, Resample):
        return field._replace(stride=None) if move.low == move.high else None
    if not isinstance(move, Window) or names_in(move.kernel, move.dilation):
        return None
    kernel, stride, dilation = map(fixed, (move.kernel, move.stride, move.dilation))
    if move.transposed or field.stride is None:
        return field._replace(stride=None) if fixed(move.span) <= (stride if move.transposed else 1) else None
    # Padding that follows the size moves the whole field, and its holes with it.
    before = lint.facts.constant(move.before)
    before = before if isinstance(before, int) else (fixed(move.span) - 1) // 2
    _check_width(field.bits.bit_length() + max(fixed(move.span), stride) * field.stride)
    beneath = () if dilation == 1 < kernel and not field.has_holes else field.beneath
    if dilation == 1 or kernel == 1:  # what a stride skips is not this rule's business
        bits, dilated = with_taps(field.bits, max(kernel, stride), field.stride), field.dilated
    else:
        bits = with_taps(field.bits, kernel, dilation * field.stride)
        dilated = (*field.dilated, (step.node, dilation))[:_MOST_NAMED]
    return _restarted_if_whole(
        _ReadPositions(bits, field.start - before * field.stride, field.stride * stride, dilated, beneath)
    )


def _joined(fields: list[_ReadPositions | None]) -> _ReadPositions | None:
    known = [field for field in fields if field]
    if len(known) < len(fields) or len({field.stride for field in known}) > 1:
        return None
    start, bits = min(field.start for field in known), 0
    for field in known:
        _check_width(field.start - start)
        bits |= field.bits << field.start - start
    deepest = max(known, key=lambda field: (len(field.dilated), len(field.beneath)))
    return _restarted_if_whole(deepest._replace(bits=bits, start=start))


def _check_width(width: int) -> None:
    if width > limits.GRIDDING_WIDTH:
        raise Undecided("the receptive field is too wide to follow each position")


def _restarted_if_whole(field: _ReadPositions) -> _ReadPositions:
    if field.has_holes:
        return field
    run = (*field.beneath, *(dilation for _, dilation in field.dilated))
    return field._replace(dilated=(), beneath=run[-_MOST_NAMED:])


def _fixes(lint: Lint, nodes: list[Node]) -> Iterator[Fix | str]:
    first, layer = nodes[0], nodes[0].layer
    assert isinstance(layer, Windowed)
    if all(node.origin.written != first.origin.written for node in nodes[1:2]):
        padded = not isinstance(layer.padding, str) and any(amount != 0 for pair in layer.padding for amount in pair)
        options: dict[str, object] = {"dilation": 1}
        options |= {"padding": tuple(k // 2 for k in layer.kernel)} if padded else {}
        if (tried := lint.with_options([first], options)) and not any(_gridded(tried.lint)):
            yield lint.fix(*tried)
    yield "start from a dilation of 1, and let each be at most the field so far, as in 1, 2, 4"
