"""warning: Nothing reads a layer.

No output depends on the layer, which usually means that a `from` names the
wrong one. Only the end of an unused run is reported. It is `info` for a layer
of a block that other uses of the block do read.

The sum never reads `wide`:

```yaml bad
convspec: 1
input: [1, 3, 32, 32]
layers:
  - {name: wide, type: conv2d, filters: 8, kernel: 3, padding: 1}
  - {name: thin, type: conv2d, from: input, filters: 8, kernel: 1}
  - {type: add, from: [thin, prev]}
```

Now it reads both:

```yaml good
convspec: 1
input: [1, 3, 32, 32]
layers:
  - {name: wide, type: conv2d, filters: 8, kernel: 3, padding: 1}
  - {name: thin, type: conv2d, from: input, filters: 8, kernel: 1}
  - {type: add, from: [wide, thin]}
```
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from convspec.diagnostics.words import counted
from convspec.graph import Block, Node, upstream
from convspec.rules.context import Finding, Lint


def check(lint: Lint) -> Iterator[Finding]:
    graph = lint.graph
    used = upstream(graph.wanted)
    if not lint.complete or len(used) == len(graph.nodes):
        return
    read = {tensor.node for node in graph.nodes for tensor in node.inputs}
    wanted_elsewhere = {node.origin.span for node in used} - {None}
    counted_already = set(used)
    for layer, end in _dead_ends(graph.layers, used, read):
        if end.layer and end.layer.on_trust and not lint.network.is_spec:  # such as an RNN's state, which comes unasked
            continue
        own = set(layer.nodes()) if isinstance(layer, Block) else {end}
        reaching = upstream(end.outputs, counted_already)
        counted_already |= reaching
        feeders = len(reaching - own)
        notes = [f"{counted(feeders, 'other layer')} before it would go with it"] if feeders else []
        # The last use of a block often leaves over what the others pass on, like WaveNet's last residual.
        spare = bool(layer.origin.used_at) and end.origin.span in wanted_elsewhere and isinstance(layer, Node)
        use = "use what it gives" if lint.network.is_code else "name it in a later layer's `from` or in `outputs`"
        help = [f"{use}, or remove it"]
        message = "nothing reads it, and it is not an output"
        yield Finding(layer, message, notes=notes, help=help, severity="info" if spare else None)


def _dead_ends(
    layers: Sequence[Node | Block], used: set[Node], read: set[Node | None]
) -> Iterator[tuple[Node | Block, Node]]:
    """The last layer of each unused run, with the outermost block around it that is unused as a whole."""
    for layer in layers:
        nodes = list(layer.nodes()) if isinstance(layer, Block) else [layer]
        if not used.isdisjoint(nodes):
            yield from _dead_ends(layer.children, used, read) if isinstance(layer, Block) else ()
        elif end := next((node for node in reversed(nodes) if node not in read), None):
            yield layer, end
