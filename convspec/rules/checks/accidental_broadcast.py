"""warning: Ranks differ, or an axis broadcasts only because it shrank to 1.

Shapes of different ranks are matched from their last axes, so one operand's
batch can land on the other's channels, and every sample meets every other.
Under `keras`, which matches them from the batch axis, the finding is `info`.

An axis that a window has shrunk to 1 also broadcasts, which hides a mismatch on
small inputs. An axis that is 1 on purpose, after global pooling, a reshape or a
single filter, is not reported. Nor is one from a pool as large as its input,
if that makes a gate or an average. If a free size with no claim has no value
that works without an accident, `check` reports a `shape-mismatch` instead.

The difference is [2, 2, 64, 64]:

```yaml bad
convspec: 1
inputs:
  predicted: [2, 1, 64, 64]
  target: [2, 64, 64]
layers:
  - {type: subtract, from: [predicted, target]}
```

With a channel axis, it is [2, 1, 64, 64]:

```yaml good
convspec: 1
inputs:
  predicted: [2, 1, 64, 64]
  target: [2, 64, 64]
layers:
  - {type: unsqueeze, from: target, axes: [1]}
  - {type: subtract, from: [predicted, prev]}
```
"""

from __future__ import annotations

from collections.abc import Iterator

from convspec.analysis.broadcasts import Accident, accidents, possible_accidents
from convspec.diagnostics import Fix, Label
from convspec.dims import Shape, names_in, negated, shape_text, substitute
from convspec.geometry.flow import operands
from convspec.graph import Node, Tensor
from convspec.graph.edits import Insertion
from convspec.layers.base import axis_name
from convspec.layers.merge import Elementwise
from convspec.rules.context import Finding, Lint


def check(lint: Lint) -> Iterator[Finding]:
    yield from _other_ranks(lint)
    yield from (_shrunk(lint, accident) for accident in accidents(lint.graph) if accident.is_meant is not True)
    yield from _shrunk_at_some_size(lint)


def _other_ranks(lint: Lint) -> Iterator[Finding]:
    merges = [pair for pair in lint.layers(Elementwise) if len(set(map(len, pair[0].input_shapes))) > 1]
    data = _from_inputs(lint) if merges else set()
    for node, layer in merges:
        result, longest = node.outputs[0].shape or (), max(node.inputs, key=lambda tensor: len(tensor.shape or ()))
        # A stored tensor or a scalar has no batch axis to misplace.
        short = next((t for t in node.inputs if t in data and 0 < len(t.shape or ()) < len(result)), None)
        if short is None or short.shape is None or longest.shape is None:
            continue
        first = short.shape[0]  # a free size that meets itself, as in a mask of [H, W], is no batch either
        if not isinstance(first, int) and first == longest.shape[-len(short.shape)] != longest.shape[0]:
            continue
        message = (
            f"`{longest.name}` is {shape_text(longest.shape)} and `{short.name}` is {shape_text(short.shape)}: "
            f"their ranks differ, and they broadcast to {shape_text(result)}"
        )
        notes = [f"`{short.name}` is read as {shape_text(layer.aligned(short.shape, len(result)))}"]
        if layer.dialect.broadcast_from_batch:
            notes.append(f"{layer.dialect.title} keeps the batch axes together; PyTorch and NumPy would not")
            yield Finding(node, message, "from", notes=notes, severity="info")
            continue
        if short.shape[0] == longest.shape[0]:
            notes[0] += ": its batch lands on another axis, so every sample meets every other; a batch of 1 hides this"
            notes.append("Keras aligns the same ranks from the batch axis, and does not cross the samples")
        yield Finding(node, message, "from", notes=notes, help=_new_axes(lint, node, short, longest.shape))


def _from_inputs(lint: Lint) -> set[Tensor]:
    found = set(lint.graph.inputs.values())
    for node in lint.graph.nodes:
        if node.solved and any(node.inputs[index] in found for index in operands(node)):
            found.update(node.outputs)
    return found


def _new_axes(lint: Lint, node: Node, short: Tensor, longest: Shape) -> Iterator[Fix | str]:
    """Put the missing axes where the result then has the longer operand's shape."""
    shape, last = short.shape or (), lint.graph.dialect.channels_last
    missing = len(longest) - len(shape)
    channel = len(shape) if last else 1
    space = 1 if last else 2  # a batch of vectors holds channels, and lacks the spatial axes
    for start in dict.fromkeys([space if len(shape) == 2 < len(longest) - 1 else channel, 1, len(shape), 0]):
        axes = list(range(start, start + missing))
        grown = (*shape[:start], *[1] * missing, *shape[start:])
        fits = all(size in (1, other) for size, other in zip(grown, longest, strict=True))
        unsqueeze = Insertion("unsqueeze", {"axes": axes}, (node.inputs.index(short),))
        if fits and lint.network.is_spec and (changed := lint.with_layer_before(node, unsqueeze)):
            what = "a channel axis" if axes == [channel] else "the axes that it lacks"
            source = "" if node.origin.used_at else f"from: {short.name}, "  # a block knows it by another name
            layer = f"{{type: unsqueeze, {source}axes: {axes}}}"
            message = f"give `{short.name}` {what} first, with `{layer}`, which makes it {shape_text(grown)}"
            yield lint.fix(message, changed)
            return
    yield "give both the same axes first, with `unsqueeze` or `reshape`"


def _shrunk(lint: Lint, accident: Accident) -> Finding:
    node, tensor, axis, culprit, _ = accident
    result = node.outputs[0].shape or ()
    name, before = axis_name(axis, result, lint.graph.dialect), culprit.input_shapes[0][axis]
    message = f"the {name} of `{tensor.name}` broadcasts to {result[axis]} only because it shrank to 1"
    span = culprit.origin.written
    labels = [Label(span, f"`{culprit.path}` turns {before} into 1")] if span else []
    help = ["make both branches the same size; to broadcast on purpose, use global pooling with `keepdims`"]
    return Finding(node, message, "from", help=help, labels=labels, causes=[culprit])


def _shrunk_at_some_size(lint: Lint) -> Iterator[Finding]:
    for caution in possible_accidents(lint.graph):
        sizes = caution.need.about.a, caution.need.about.b
        example = lint.facts.example(negated(caution.condition))
        if example is not None and (sample := lint.facts.completed(example)) is not None:
            example = {name: value for name, value in sample.items() if name in names_in(*sizes)}
            a, b = (substitute(size, example) for size in sizes)
            message = f"the sizes {a} and {b} broadcast only because one of them shrank to 1"
            notes = [f"they are {sizes[0]} and {sizes[1]}; where they differ and neither is 1, the network stops"]
            claim = ", with a claim under `sizes`" if lint.network.is_spec else ""
            help = [f"avoid such sizes{claim}; `convspec sizes` lists them"]
            yield Finding(lint.named(caution.layer), message, None, example, notes, help, span=caution.span)
