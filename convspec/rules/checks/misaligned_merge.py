"""info: Merged branches are centred on different input pixels.

Two branches have the same size and stride, but their positions are centred on
different places of the input, so the merge joins features that are shifted
against each other. Many well-known networks do this and learn around it. It
matters most for dense outputs, such as masks and keypoints. The `offset` column
of `convspec shapes` has each layer's centre. The time axis of a `causal`
network is left out, as are a model's 1-D branches that end together, and
strided slices.

The convolution is centred on pixel 0, and the pool between 0 and 1:

```yaml bad
convspec: 1
input: [1, 3, 32, 32]
layers:
  - {name: main, type: conv2d, filters: 8, kernel: 3, stride: 2, padding: 1}
  - {name: short, type: avg_pool2d, from: input, kernel: 2, stride: 2}
  - {type: concat, from: [main, short]}
```

Both are centred on pixel 0:

```yaml good
convspec: 1
input: [1, 3, 32, 32]
layers:
  - {name: main, type: conv2d, filters: 8, kernel: 3, stride: 2, padding: 1}
  - {name: short, type: avg_pool2d, from: input, kernel: 3, stride: 2, padding: 1}
  - {type: concat, from: [main, short]}
```
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

from convspec.diagnostics import Label
from convspec.dims import evaluate, unequal
from convspec.geometry.causality import lookaheads
from convspec.geometry.flow import Flow
from convspec.geometry.grids import Offset, grids
from convspec.graph import Tensor
from convspec.layers.axes import Reads
from convspec.layers.reshape import Slice
from convspec.rules.context import Finding, Lint


def check(lint: Lint) -> Iterator[Finding]:
    if any(len(node.inputs) > 1 for node in lint.graph.nodes):
        # Along the time of a causal network, branches line up at their ends by design.
        for flow in lint.flows.each[1:] if lint.network.causal else lint.flows.each:
            yield from _along(lint, flow)


def _along(lint: Lint, flow: Flow) -> Iterator[Finding]:
    placed = grids(flow, lint.facts)
    # Only a spec can claim to be causal. In a model, take branches that end together for that.
    may_be_causal = flow.name == "length" and not lint.network.is_spec
    seen = lookaheads(flow, lint.facts) if may_be_causal else {}
    for target, steps in flow.steps.items():
        if len(steps) < 2 or target not in placed:
            continue
        grid = placed[target]
        met = [step.source for step in steps if step.move is Reads.SAME and step.source in placed]
        for other in (tensor for tensor in met[1:] if placed[tensor].input is grid.input):
            if (seen and seen[other].ahead == seen[met[0]].ahead) or _are_phases(met[0], other):
                continue
            gap = placed[other].offset.minus(grid.offset)
            example = lint.facts.example(unequal(gap.numerator, 0))
            if example is not None and (sample := lint.facts.completed(example)) is not None:
                distance = abs(_number(gap, sample))
                message = (
                    f"`{met[0].name}` and `{other.name}` are centred {_decimal(distance)} input "
                    f"{'pixel' if distance == 1 else 'pixels'} apart in {flow.name}"
                )
                centres = {tensor: _number(placed[tensor].offset, sample) for tensor in (met[0], other)}
                help = ["an even kernel, uneven padding or a crop moves a centre: `convspec shapes` lists the offsets"]
                yield Finding(steps[0].node, message, "from", example, help=help, labels=list(_labels(centres)))
                break


def _are_phases(*tensors: Tensor) -> bool:
    """Strided slices of one tensor, as in YOLO's Focus, are a pixel apart on purpose."""
    layers = (tensor.node and tensor.node.layer for tensor in tensors)
    return all(isinstance(layer, Slice) and layer.step != 1 for layer in layers)


def _labels(centres: dict[Tensor, Fraction]) -> Iterator[Label]:
    for tensor, centre in centres.items():
        if tensor.node and (span := tensor.node.origin.written):
            yield Label(span, f"the first position of `{tensor.name}` is centred on {_decimal(centre)}")


def _number(offset: Offset, sample: dict[str, int]) -> Fraction:
    return Fraction(evaluate(offset.numerator, sample), offset.denominator)


def _decimal(number: Fraction) -> str:
    return f"{float(number):.6g}"
