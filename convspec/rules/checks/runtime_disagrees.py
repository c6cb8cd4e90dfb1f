"""warning: onnxruntime departs from the ONNX specification here.

With the `same` words, onnxruntime ignores a pool's dilation, moves the first
window when the stride is far past the kernel, and gives a shorter result for a
transposed kernel below its stride. convspec follows the specification, so a
model run there gives other shapes or values. Padding given as numbers means the
same to both.

The specification gives 32x32, and onnxruntime less:

```yaml bad
convspec: 1
framework: onnx
input: [1, 3, 32, 32]
layers:
  - {type: max_pool2d, kernel: 3, dilation: 2, padding: same}
```

Both give 32x32:

```yaml good
convspec: 1
framework: onnx
input: [1, 3, 32, 32]
layers:
  - {type: max_pool2d, kernel: 3, dilation: 2, padding: 2}
```
"""

from __future__ import annotations

from collections.abc import Iterator

from convspec.diagnostics import Fix
from convspec.dims import negated
from convspec.graph import Node
from convspec.layers.needs import ACCIDENTAL
from convspec.rules.context import Finding, Lint


def check(lint: Lint) -> Iterator[Finding]:
    """The warnings that layers' own shape rules ask for, a plugin's included."""
    for caution in lint.graph.cautions:
        need = caution.need
        if need.rule != ACCIDENTAL and (example := lint.facts.example(negated(caution.condition))) is not None:
            node = lint.named(caution.layer)
            help = _numbers(lint, node) if node and need.rule == "runtime-disagrees" else ()
            yield Finding(
                node, need.message, example=example, help=help, span=caution.span, severity="warning", rule=need.rule
            )


def _numbers(lint: Lint, node: Node) -> Iterator[Fix | str]:
    windows = lint.flows.windows(node) or ()
    pairs = tuple((lint.facts.constant(window.before), lint.facts.constant(window.after)) for window in windows)
    usable = all(isinstance(amount, int) and amount >= 0 for pair in pairs for amount in pair)
    tried = lint.with_options([node], {"padding": pairs}) if usable else None
    if tried and tried.lint.shape_of(node) == node.outputs[0].shape:
        yield lint.fix(f"{tried.text}, which is what the specification means here", tried.lint)
    else:
        yield "give the padding as numbers, on which both agree"
