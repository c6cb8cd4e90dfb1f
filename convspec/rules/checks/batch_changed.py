"""warning: A reshape moves data into or out of the batch axis.

A -1 in the first place takes up whatever the other sizes leave over. When the
input's size changes, the network still runs, but with parts of one sample as
separate rows of the batch, or several samples in one. Keep the batch with `_`,
and put the -1 elsewhere. The finding is `info` if a later layer restores the
batch, as when frames are folded into it on purpose, or if a model's unsupported
layer hides whether one does.

4 samples become 16 rows:

```yaml bad
convspec: 1
input: [4, 16, 10, 10]
layers:
  - {type: reshape, shape: [-1, 400]}
  - {type: dense, units: 10}
```

4 samples stay 4 rows:

```yaml good
convspec: 1
input: [4, 16, 10, 10]
layers:
  - {type: reshape, shape: [_, -1]}
  - {type: dense, units: 10}
```
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convspec.diagnostics import Fix
from convspec.dims import Size, all_of, equal, names_in, shape_text, substitute, unequal
from convspec.graph import Node, Tensor
from convspec.layers.arithmetic import Constant
from convspec.layers.reshape import Flatten, Reshape
from convspec.rules.context import Finding, Lint

_LARGEST_SIDE = 1024
_KEEP = "keep the batch as the first size, and let -1 stand for another axis"


class _Fold(NamedTuple):
    """A layer that changes the batch."""

    node: Node
    batch: Size
    example: dict[str, int]
    undone_by: Node | None
    """A later layer that restores the batch, or may."""


def check(lint: Lint) -> Iterator[Finding]:
    for node, batch, example, undone in _folds(lint):
        example = lint.facts.completed(example) or example
        if len(example.keys() - lint.graph.batch_sizes) > 1:  # the least height may go with an absurd width
            folds = all_of([lint.space.runs, unequal((node.outputs[0].shape or ())[0], batch)])
            example = lint.space.some_square(folds, stop=_LARGEST_SIDE) or example
        x, y = (tuple(substitute(n, example) for n in t.shape or ()) for t in (node.inputs[0], node.outputs[0]))
        message = f"reshaping {shape_text(x)} to {shape_text(y)} changes the batch from {x[0]} to {y[0]}"
        option = node.layer.key if isinstance(node.layer, Reshape) else "axis"
        if undone:
            note = f"`{undone.path}` restores it" if undone.solved else f"it may be restored after `{undone.path}`"
            yield Finding(node, message, option, example, [note], severity="info")
        else:
            note = "this raises no error, but from here on a row of the batch is no longer one sample"
            yield Finding(
                node, message, option, example, [note, *_where_kept(lint, node, batch)], _fixes(lint, node, batch)
            )


def _folds(lint: Lint) -> Iterator[_Fold]:
    batches: dict[Tensor, Size] = {tensor: tensor.shape[0] for tensor in lint.graph.inputs.values() if tensor.shape}
    folded: dict[Tensor, set[Node]] = {}  # those whose first axis is no longer the batch, and the layers that did it
    found: dict[Node, tuple[Size, dict[str, int]]] = {}
    undone: dict[Node, Node] = {}
    for node in lint.graph.nodes:
        source = max((tensor for tensor in node.inputs if tensor in batches), key=folded.__contains__, default=None)
        # A query, a key and a value are folded one by one, and restored together.
        folds = set[Node]().union(*(folded.get(tensor, ()) for tensor in node.inputs))
        if node.layer is None and not lint.network.is_spec:  # a model's layer that has no rule
            undone = dict.fromkeys(folds, node) | undone
        if source is None or not node.solved or isinstance(node.layer, Constant):
            continue
        batch, x, y = batches[source], source.shape, node.outputs[0].shape
        if not x or not y:  # a scalar has no batch
            continue
        if folds and y[0] != x[0] and lint.facts.always(equal(y[0], batch)):
            undone |= dict.fromkeys(folds, node)
            folds = set()
        elif not folds and isinstance(node.layer, Reshape | Flatten) and x[0] == batch:
            example = lint.facts.example(unequal(y[0], batch))
            if example is not None:
                found[node], folds = (batch, example), {node}
        batches.update(dict.fromkeys(node.outputs, batch))
        folded.update(dict.fromkeys(node.outputs, folds) if folds else {})
    return (_Fold(node, batch, example, undone.get(node)) for node, (batch, example) in found.items())


def _fixes(lint: Lint, node: Node, batch: Size) -> Iterator[Fix | str]:
    layer = node.layer
    if lint.network.is_code:
        is_fixed = not lint.space.always_fails and not names_in(*node.input_shapes[0][1:])
        yield from (is_fixed and lint.spill_fixes(node)) or [_KEEP]
        return
    options: dict[str, object]
    if isinstance(layer, Reshape) and len(layer.target) > 1 and -1 not in layer.target[2:]:
        options = {"shape": (batch if isinstance(batch, int) else "_", -1, *layer.target[2:])}
    else:
        options = {} if isinstance(layer, Reshape) else {"axis": 1}
    tried = lint.with_options([node], options) if options else None
    if tried and (shape := tried.lint.shape_of(node)) and shape[0] == batch:
        yield lint.fix(f"{tried.text}, which keeps the batch and gives {shape_text(shape)}", tried.lint)
    else:
        yield _KEEP


def _where_kept(lint: Lint, node: Node, batch: Size) -> Iterator[str]:
    if names_in(*node.input_shapes[0][1:]):
        from convspec.dims.ranges import describe

        if kept := lint.squares(all_of([lint.space.runs, equal((node.outputs[0].shape or ())[0], batch)])):
            values = describe(next(iter(kept.values())))
            yield f"it keeps the batch where {' = '.join(kept)} is {values}"
