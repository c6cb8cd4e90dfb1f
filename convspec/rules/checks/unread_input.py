"""warning: Some input pixels reach no output.

Windows that do not reach the end of an axis, a stride longer than its kernel,
or a crop leave pixels that cannot affect any output. Every branch counts, so a
strided 1x1 shortcut beside a 3x3 convolution loses nothing. An input that no
layer reads is reported too.

The finding is `info` where no layer drops more than one border position of its
own input, as a pool does on an odd size.

27 patches cover 378 pixels, so 6 rows and 6 columns are never read:

```yaml bad
convspec: 1
input: [1, 3, 384, 384]
layers:
  - {type: conv2d, filters: 8, kernel: 14, stride: 14}
```

28 patches cover these exactly:

```yaml good
convspec: 1
input: [1, 3, 392, 392]
layers:
  - {type: conv2d, filters: 8, kernel: 14, stride: 14}
```
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from convspec.diagnostics import Fix
from convspec.diagnostics.words import counted, listed
from convspec.dims import fixed, names_in, shape_text
from convspec.dims.intset import IntSet
from convspec.dims.ranges import Range
from convspec.geometry.grids import grids
from convspec.geometry.unread import Unread, sizes_to_try, unread
from convspec.graph import Node, upstream
from convspec.rules.context import Finding, Lint

_LINES = {"height": "row", "width": "column", "depth": "slice"}


def check(lint: Lint) -> Iterator[Finding]:
    if not lint.complete:
        return
    yield from _unused_inputs(lint)
    slight: list[Finding] = []
    for dropped in (2, 1):
        for example in sizes_to_try(lint.flows, dropped):
            if slight and dropped == 1:  # that could only give another `info`
                break
            findings = _at(lint, example, serious_only=bool(slight))
            if any(finding.severity != "info" for finding in findings):
                yield from findings
                return
            slight = slight or findings
    yield from slight


def _at(lint: Lint, example: dict[str, int], *, serious_only: bool) -> list[Finding]:
    # Lowering a model again is slow, so it only confirms what the formulas show.
    sample = None if lint.network.is_spec else lint.facts.completed(example)
    if sample and not any(each.is_serious or not serious_only for each in unread(lint.flows, sample)):
        return []
    at = lint.at(example)
    by_input: dict[str, list[Unread]] = {}
    for each in unread(at.flows) if at and at.complete else ():
        by_input.setdefault(each.input.tensor.name, []).append(each)
    return [_finding(lint, name, axes, example) for name, axes in by_input.items()]


def _unused_inputs(lint: Lint) -> Iterator[Finding]:
    graph = lint.graph
    is_cut_short = lint.network.is_code and (lint.space.always_fails or graph.unchecked)
    if len(graph.inputs) > 1 and not is_cut_short:
        read = {*graph.wanted, *(tensor for node in upstream(graph.wanted) for tensor in node.inputs)}
        for name, tensor in graph.inputs.items():
            if tensor not in read:
                help = ["use it, or remove it" if lint.network.is_code else "name it in a layer's `from`, or remove it"]
                yield Finding(None, f"no output depends on the input `{name}`", span=graph.input_spans[name], help=help)


def _finding(lint: Lint, name: str, axes: list[Unread], example: dict[str, int]) -> Finding:
    worst = max(axes, key=lambda each: (each.is_serious, each.dropped.at_border))
    node, dropped = lint.named(worst.culprit.path) or worst.culprit, worst.dropped
    spatial = lint.flows.spatial[lint.graph.inputs[name]].axes
    sizes = [fixed((worst.input.tensor.shape or ())[axis]) for axis in spatial]
    share = 1 - math.prod(1 - each.input.total / each.input.size for each in axes)
    subject = f"the input `{name}`" if len(lint.graph.inputs) > 1 else "the input"
    whole = counted(math.prod(sizes), "pixel" if len(sizes) > 1 else "position")
    notes = [
        f"`{node.path}` reads {dropped.size - dropped.total:,} of the {dropped.size:,} positions "
        f"that it gets in {worst.flow.name}",
        f"that leaves {round(share * math.prod(sizes)):,} of the input's {whole} unread ({share:.1%})",
    ]
    message = f"no output depends on {listed(map(_lines, axes))} of {subject}"
    if not worst.is_serious:
        return Finding(node, message, None, example, notes, severity="info")
    return Finding(node, message, None, example, notes, _fixes(lint, node, name, axes))


def _lines(axis: Unread) -> str:
    noun, missed = _LINES.get(axis.flow.name, "position"), axis.input
    if missed.at_border < missed.total:
        return f"{missed.total:,} of the {counted(missed.size, noun)}"
    ends = [f"{end} {n:,}" if n > 1 else end for end, n in zip(("first", "last"), missed.ends, strict=True) if n]
    return f"the {listed(ends)} {noun}{'s' if missed.total > 1 else ''}"


def _fixes(lint: Lint, node: Node, name: str, axes: list[Unread]) -> Iterator[Fix | str]:
    covered = {each.flow.starts[each.input.tensor]: _covered(lint, each) for each in axes}
    free = names_in(*(lint.graph.inputs[name].shape or ())[1:])
    found = list(_claim(lint, name, covered) if free else _other_sizes(lint, node, name, covered))
    if node.layer and "ceil_mode" in node.layer.declared:
        tried = lint.with_options([node], {"ceil_mode": True})
        found += [lint.fix(*tried)] if tried and _reads_enough(tried.lint) else []
    yield from found or ["make the windows cover the whole input, or suppress this if it is meant"]


def _covered(lint: Lint, axis: Unread) -> Range:
    """The input cut down to what is read, and then grown by one window at a time."""
    grid = grids(axis.flow, lint.facts).get(axis.culprit.outputs[0])
    return Range(axis.input.size - axis.input.ends[1], None, max(int(grid.stride), 1) if grid else 1)


def _other_sizes(lint: Lint, node: Node, name: str, covered: dict[int, Range]) -> Iterator[Fix | str]:
    shape, found = lint.graph.inputs[name].shape or (), []
    for more in (0, 1):
        sizes = tuple(covered[i].min + more * covered[i].step if i in covered else n for i, n in enumerate(shape))
        for expects in (True, False) if sizes != shape else ():
            changed = lint.with_inputs({name: sizes}, expects=expects)
            if changed and changed.complete and _reads_enough(changed):
                tail = "" if expects else ", with `expect` changed"
                gives = f"`{node.path}` gives {shape_text(changed.shape_of(node))}{tail}"
                found.append((f"{shape_text(sizes)} ({gives})", changed))
                break
    if found:
        yield lint.fix(f"make the input {', or '.join(text for text, _ in found)}", found[-1][1])


def _claim(lint: Lint, name: str, covered: dict[int, Range]) -> Iterator[Fix | str]:
    """Suggest a claim of the covered sizes. An axis that the example does not show is taken to need the same."""
    from convspec.dims.ranges import as_ranges

    tensor, domains = lint.graph.inputs[name], lint.space.domains
    sizes = {axis: str((tensor.shape or ())[axis]) for axis in lint.flows.spatial[tensor].axes}
    first = next(iter(covered.values()))
    kept = {size: IntSet.covering([covered.get(axis, first)]) for axis, size in sizes.items() if size in domains}
    claims = {size: as_ranges(members & domains[size]) for size, members in kept.items()}
    if (tried := lint.with_claims(claims)) and _reads_enough(tried.lint):
        yield lint.fix(f"claim only the sizes that the windows cover: {tried.text}", tried.lint)


def _reads_enough(lint: Lint) -> bool:
    return all(finding.severity == "info" for finding in check(lint))
