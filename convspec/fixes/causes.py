"""Follows a wrong size upstream to the layers that made it wrong, and tells which failures share a cause."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from convspec import limits
from convspec.analysis.verdict import SIZE_RULES, Failure, certain_failures, one_per_cause
from convspec.diagnostics import Label
from convspec.diagnostics.words import listed
from convspec.dims import Size, divisible, product, shape_text
from convspec.graph import Block, Graph, Node, Requirement, Tensor, upstream
from convspec.graph.network import Network
from convspec.layers import Window
from convspec.layers.base import axis_name
from convspec.layers.needs import Divisor
from convspec.layers.windowed import Windowed

_MOST_LABELS = 4
_MOST_STEPS = 10


class SizeStep(NamedTuple):
    """What one layer does to one axis."""

    node: Node
    before: Size
    after: Size
    window: Window | None

    @property
    def exact(self) -> Fraction | None:
        """The size that the stride alone would give."""
        if self.window is None or not isinstance(self.before, int) or not isinstance(stride := self.window.stride, int):
            return None
        return Fraction(self.before * stride) if self.window.transposed else Fraction(self.before, stride)

    @property
    def rounds(self) -> bool:
        return self.exact is not None and self.exact.denominator != 1

    @property
    def remark(self) -> str | None:
        """What the layer does beyond scaling by its stride, if anything."""
        before, exact, after = self.before, self.exact, self.after
        if exact is None or self.window is None or not isinstance(after, int):
            return f"turns {before} into {after}" if before != after else None
        stride, transposed = self.window.stride, self.window.transposed
        if exact == after:
            return None
        if self.rounds and abs(after - exact) < 1:
            return f"rounds {before} / {stride} {'down' if after < exact else 'up'} to {after}"
        if stride == 1:
            return f"{'adds' if after > exact else 'takes off'} {abs(after - exact)}: {before} becomes {after}"
        return f"gives {after}, where {before} {'*' if transposed else '/'} {stride} is {round(float(exact), 2):.15g}"


class Branch(NamedTuple):
    """The layers that one axis went through on its way from `start`."""

    start: Tensor
    steps: tuple[SizeStep, ...]
    """Latest first."""


def branches(tensors: tuple[Tensor, ...], axis: int) -> list[Branch]:
    """Where each tensor's size on `axis` comes from: since the two parted, or else since the input."""
    chains = [sources(tensor, axis) for tensor in tensors]
    if len(chains) == 2:
        second = set(chains[1])
        if fork := next((tensor for tensor in chains[0] if tensor in second), None):
            chains = [chain[: chain.index(fork) + 1] for chain in chains]
    return [Branch(chain[-1], tuple(_step(new, old, axis) for new, old in pairwise(chain))) for chain in chains]


def sources(tensor: Tensor, axis: int) -> list[Tensor]:
    """`tensor` and the tensors that its size on `axis` comes from, latest first."""
    found = [tensor]
    while (node := tensor.node) is not None and (shape := tensor.shape) is not None:
        inputs = [source for source in node.inputs if source.shape and (axis == 0 or len(source.shape) == len(shape))]
        if not inputs or not 0 <= axis < len(shape):
            break
        same = [source for source in inputs if (source.shape or ())[axis] == shape[axis]]
        tensor = min(same, key=lambda source: source.node.index if source.node else -1) if same else inputs[0]
        found.append(tensor)
    return found


def _step(new: Tensor, old: Tensor, axis: int) -> SizeStep:
    node = new.node
    assert node is not None and node.layer is not None and new.shape is not None and old.shape is not None
    windows = (node.layer.windows(*node.input_shapes) if old is node.inputs[0] else None) or ()
    index = axis - node.layer.space_axis(0)
    return SizeStep(node, old.shape[axis], new.shape[axis], windows[index] if 0 <= index < len(windows) else None)


def upsamples(node: Node) -> bool:
    return node.type in ("upsample", "pixel_shuffle") or bool(node.layer and "output_padding" in node.layer.declared)


class Cause(NamedTuple):
    """Why a size is wrong: the layers to blame, and what to say of them."""

    labels: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    blamed: tuple[Node, ...] = ()
    steps: tuple[SizeStep, ...] = ()
    """Every step between the point where the size was still right and the failure, latest first."""
    axis: str = ""
    """The name of the axis at fault."""


def cause_of(requirement: Requirement, graph: Graph) -> Cause:
    """Follow the axis at fault upstream, and blame the layers that did more than scale it by their strides."""
    need, tensors = requirement.need, _tensors_at_fault(requirement)
    if not tensors:
        return Cause()
    if len({len(tensor.shape or ()) for tensor in tensors}) > 1:
        return Cause(notes=tuple(f"`{tensor_name(graph, t)}` is {shape_text(t.shape or ())}" for t in tensors))
    axis, notes = need.axis, []
    if need.option == "in_features" and (flatten := flatten_before(tensors[0])):
        tensors, axis = flatten.inputs, _suspect_axis(flatten, need.about.declared, graph)
        notes.append(_flattening(flatten, need.about.actual))
    shape = tensors[0].shape or ()
    of_output = isinstance(need.about, Divisor) and need.about.of_output
    if axis is None and need.option in ("groups", "in_channels", "factor") and not of_output:
        axis = len(shape) - 1 if graph.dialect.channels_last else 1
    is_code = requirement.origin.kind or need.rule == "model-error"
    if is_code and (indirect := _indirect(requirement, tensors, axis, graph)):
        return indirect._replace(notes=(*notes, *indirect.notes))
    if axis is None or not 0 <= axis < len(shape):
        return Cause()

    name, found = axis_name(axis, shape, graph.dialect), branches(tensors, axis)
    steps = tuple(sorted((step for branch in found for step in branch.steps), key=lambda step: -step.node.index))
    if name == "channels" or any(step.node.type == "dense" and step.remark for step in steps):
        return _of_channels(found, steps)
    # Every layer that shrinks the input shares the blame for its being too small, so none is marked.
    suspects = [] if need.rule == "input-too-small" and len(found) == 1 else [step for step in steps if step.remark]
    blamed = sorted(suspects, key=lambda step: not step.rounds)[:_MOST_LABELS]
    notes += _traces(graph, name, found, axis) if any(step.before != step.after for step in steps) else []
    notes += dict.fromkeys(note for step in blamed for note in _parities(step, requirement))
    labels = tuple(label for step in blamed for label in _labels(step, name))
    return Cause(labels, tuple(notes), tuple(step.node for step in blamed), steps, name)


def _indirect(requirement: Requirement, tensors: tuple[Tensor, ...], axis: int | None, graph: Graph) -> Cause | None:
    """How an image's sizes came about, for a failure that is about none of its axes, such as an `assert`."""
    need = requirement.need
    x, image = next(((x, image) for x in tensors if (image := _image_before(x))), (tensors[0], None))
    if image is None or need.option in ("groups", "in_channels"):
        return None
    shape = image.shape or ()
    axes = [*range(len(shape))[graph.dialect.spatial]]
    is_flattened = need.option == "in_features" and tensors != requirement.tensors[:1]
    if axis is not None and not is_flattened:
        is_as_it_was = len(x.shape or ()) == len(shape) and image in sources(x, axis)
        own = (step for branch in branches(tensors, axis) for step in branch.steps)
        is_a_layers = any(step.node.type == "dense" and step.remark for step in own)
        if is_as_it_was and need.rule == "model-error" and axis in axes:
            axes = [axis]
        elif is_as_it_was or is_a_layers or (axis == 0 and need.option):
            return None
    found = {each: _whole_branch(image, each) for each in axes}
    trails: dict[str, list[str]] = {}
    for each, branch in found.items():
        if any(step.before != step.after for step in branch.steps):
            trails.setdefault(_trail(graph, branch, each), []).append(axis_name(each, shape, graph.dialect))
    steps = tuple(sorted((step for branch in found.values() for step in branch.steps), key=lambda s: -s.node.index))
    # Unpadded windows take off a border by design, so only a stride that does not come out even is marked.
    uneven = {step.node: step for step in steps if step.remark and step.exact not in (None, step.before)}
    blamed = sorted(uneven.values(), key=lambda step: not step.rounds)[:_MOST_LABELS]
    # A count of channels too may be behind a size that is made of several.
    name = axis_name(axis, shape, graph.dialect) if axis is not None and [axis] == axes else ""
    notes = [f"{listed(names)}: {trail}" for trail, names in trails.items()]
    labels = tuple(label for step in blamed for label in _labels(step, name))
    return Cause(labels, tuple(notes), tuple(step.node for step in blamed), steps, name)


def _whole_branch(image: Tensor, axis: int) -> Branch:
    """The branch back to the input, even across reshapes that take the image apart, as window attention does."""
    start, steps = branches((image,), axis)[0]
    shape = start.shape or ()
    while start.node and start.node.inputs and (before := _image_before(start.node.inputs[0])):
        if len(before.shape or ()) != len(shape):
            break
        gap = SizeStep(start.node, (before.shape or ())[axis], (start.shape or ())[axis], None)
        start, earlier = branches((before,), axis)[0]
        steps = (*steps, gap, *earlier)
    return Branch(start, steps)


def _image_before(tensor: Tensor) -> Tensor | None:
    """The latest tensor on the way to this one whose axes still mean what an input's do."""
    reached = [tensor]
    while reached:
        reached.sort(key=lambda each: each.node.index if each.node else -1)
        node = (tensor := reached.pop()).node
        if node and not (node.layer and node.layer.spatial):
            reached += [source for source in node.inputs if source not in reached]
        elif len(tensor.shape or ()) > 2:
            return tensor
    return None


def _tensors_at_fault(requirement: Requirement) -> tuple[Tensor, ...]:
    tensors = requirement.tensors
    if not tensors or tensors[0].shape is None:
        return ()
    if requirement.operands:
        return tuple(tensors[index] for index in requirement.operands)
    return tensors if requirement.need.option == "like" else tensors[:1]


def _of_channels(found: list[Branch], steps: tuple[SizeStep, ...]) -> Cause:
    """The cause of a wrong channel count: on each branch, the last layer to set it."""
    blamed = [step for branch in found for step in [step for step in branch.steps if step.remark][:1]]
    labels = []
    for node, _, count, _ in blamed:
        option, noun = ("units", "features") if node.type == "dense" else ("filters", "channels")
        if span := node.origin.declared(option):
            labels.append(Label(span, f"`{node.path}` gives {count} {noun}"))
    return Cause(tuple(labels), (), tuple(step.node for step in blamed), steps, "channels")


def flatten_before(tensor: Tensor) -> Node | None:
    """The flatten or reshape that gave `tensor` its shape, if one did."""
    first = sources(tensor, len(tensor.shape or ()) - 1)[-1]
    flattens = first.node is not None and first.node.type in ("flatten", "reshape") and first.shape == tensor.shape
    return first.node if flattens and first.node and len(first.node.inputs) == 1 else None


def _suspect_axis(flatten: Node, declared: Size, graph: Graph) -> int:
    """The first spatial axis whose size is no factor of the declared count, or else the first."""
    (shape,) = flatten.input_shapes
    spatial = range(len(shape))[graph.dialect.spatial]
    no_factors = [axis for axis in spatial if divisible(declared, shape[axis]) is False]
    return (no_factors or spatial or [1])[0]


def _flattening(flatten: Node, count: Size) -> str:
    (shape,) = flatten.input_shapes
    factors = "*".join(str(size) if str(size).isalnum() else f"({size})" for size in shape[1:])
    working = f"{factors} = " if product(shape[1:]) == count else ""
    return f"`{flatten.path}` flattens {shape_text(shape)} to {working}{count}"


def _labels(step: SizeStep, axis: str) -> Iterator[Label]:
    origin = step.node.origin
    remark = f"changes the batch from {step.before} to {step.after}" if axis == "batch" else step.remark
    if origin.written:
        yield Label(origin.written, f"`{step.node.path}` {remark}")
    yield from (Label(span, "in the block used here") for span in origin.used_at[-1:] if not origin.kind)


def _traces(graph: Graph, name: str, found: list[Branch], axis: int) -> Iterator[str]:
    leads = [name] if len(found) == 1 else [f"{name} on one branch", f"{name} on the other"]
    for lead, branch in zip(leads, found, strict=False):
        yield f"{lead}: {_trail(graph, branch, axis)}"


def _trail(graph: Graph, branch: Branch, axis: int) -> str:
    start, steps = branch
    is_unnamed = start.name == "input" and any(step.node.origin.kind for step in steps)
    sizes = [f"{(start.shape or ())[axis]} ({'input' if is_unnamed else f'`{tensor_name(graph, start)}`'})"]
    sizes += [f"{step.after} (`{step.node.path}`)" for step in reversed(steps) if step.before != step.after]
    if len(sizes) > _MOST_STEPS:
        sizes[_MOST_STEPS // 2 : 1 - _MOST_STEPS // 2] = ["..."]
    return " -> ".join(sizes) + (", unchanged" if len(sizes) == 1 else "")


def _parities(step: SizeStep, requirement: Requirement) -> Iterator[str]:
    """Notes for where no symmetric padding or crop can work, so that trying other numbers is no use."""
    window, merge = step.window, requirement.need.about
    if window is None or window.before != window.after:
        return
    if isinstance(step.node.layer, Windowed) and isinstance(excess := window.span - window.stride, int):
        if excess > 0 and excess % 2 and window.transposed:
            yield f"kernel minus stride is odd ({excess}), so symmetric padding alone is always off by one"
        elif excess % 2 and window.stride == 1:
            yield "with an even kernel, no symmetric padding keeps the size"
    elif step.node.type == "crop" and requirement.operands and (merge.a - merge.b) % 2 == 1:
        other = merge.b if merge.a == step.after else merge.a
        yield f"{step.before} and {other} differ by an odd number, so no symmetric crop makes them match"


def tensor_name(graph: Graph, tensor: Tensor) -> str:
    """The outermost block whose output it is, such as `enc4` for `enc4.convs.conv.1`."""
    layers: Sequence[Node | Block] = graph.layers
    while block := next((b for b in layers if isinstance(b, Block) and tensor.name.startswith(f"{b.path}.")), None):
        if block.outputs == (tensor,):
            return block.path
        layers = block.children
    return tensor.name


def without_consequences(failures: Sequence[Failure]) -> list[Failure]:
    """Without the failures that only follow from another, as those after a layer that no size gets through do."""
    impassable = [failure for failure in failures if failure.conflict]
    kept = [later for later in failures if not any(_follows_from(later, earlier) for earlier in impassable)]
    return [each for each in kept if not any(_divides_as_declared(each, other) for other in kept)]


def _divides_as_declared(groups: Failure, channels: Failure) -> bool:
    """Whether a layer's groups fail only because it gets other channels than it declares."""
    about, need = groups.requirement.need.about, channels.requirement.need
    if groups.requirement.layer != channels.requirement.layer or need.option != "in_channels" or not need.mismatch:
        return False
    return (
        isinstance(about, Divisor) and not about.of_output and divisible(need.mismatch.declared, about.divisor) is True
    )


def _follows_from(later: Failure, earlier: Failure) -> bool:
    requirement = later.requirement
    if requirement.need.rule not in SIZE_RULES or requirement.position <= earlier.requirement.position:
        return False
    follows = any(node.path == earlier.requirement.layer for node in upstream(requirement.tensors))
    return follows and not has_own_cause(later, earlier)


def hidden_failures(network: Network, failures: Sequence[Failure]) -> list[Failure]:
    """Faults that a failed merge keeps from being reached, but that it did not cause."""
    merges = [failure for failure in failures if failure.requirement.operands]
    if not merges or any(failure.network is not network for failure in merges):
        return []
    known = {(failure.requirement.layer, failure.requirement.need.rule) for failure in failures}
    found: list[Failure] = []
    past_merges = network.changed(mode=network.mode._replace(past_merges=True))
    for later in one_per_cause(certain_failures(past_merges))[: limits.ERRORS]:
        position = later.requirement.position
        earlier = [failure for failure in (*merges, *found) if failure.requirement.position < position]
        is_new = (later.requirement.layer, later.requirement.need.rule) not in known
        if is_new and all(has_own_cause(later, failure) for failure in earlier):
            found.append(later)
    return found


def has_own_cause(later: Failure, earlier: Failure) -> bool:
    """Whether `later` would fail however `earlier` were mended."""
    if later.requirement.need.rule not in SIZE_RULES:
        return later.requirement.need.rule == "unsupported-by-framework"
    cause, first = (cause_of(failure.requirement, failure.network.graph) for failure in (later, earlier))
    after = bool(cause.blamed) and all(node.index > earlier.requirement.position for node in cause.blamed)
    if cause.axis == "channels":
        return after or first.axis not in ("channels", "")
    # Two branches that part after the fault, and differ without any rounding, differ at every size.
    return after and bool(later.requirement.operands) and not any(step.rounds for step in cause.steps)
