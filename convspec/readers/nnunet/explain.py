"""A failure in nnU-Net's terms: which axes of the patch do not suit the strides, and the nearest sizes that do."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

from convspec.diagnostics import Diagnostic, Fix, Label, TextEdit
from convspec.diagnostics.words import listed
from convspec.dims import Undecided, all_of
from convspec.dims.intset import IntSet
from convspec.dims.ranges import describe
from convspec.dims.solver import Solver
from convspec.graph import Requirement
from convspec.readers.nnunet.architecture import UNet

if TYPE_CHECKING:
    from convspec.readers.nnunet.network import Configuration


def explained(network: Configuration, failure: Requirement) -> Diagnostic:
    need, written = failure.need, dict(zip(network.axes, network.patch.value, strict=True))
    patch = [network.graph.fixed.get(name, size) for name, size in written.items()]
    cause = f"in `{failure.layer}`, {need.message}" if failure.layer else need.message
    found = Diagnostic(need.rule, f"`patch_size` {patch} does not work", network.patch.span, layer=failure.layer)
    found = found._replace(notes=(cause,))
    valid = _valid_sizes(network)
    if valid is None or not all(valid):
        return _whatever_the_patch(network, found, cause) if valid else found
    wrong = [axis for axis, size in enumerate(patch) if size not in valid[axis]]
    if not wrong:
        larger = (_with(patch, axis, valid[axis].after(patch[axis] + 1)) for axis in reversed(range(len(patch))))
        fixes = [_patch_fix(network, each) for each in larger if _works(network, each)][:1]
        if need.rule == "input-too-small":
            found = found._replace(message=f"`patch_size` {patch} is too small for the network's stages")
        return found.with_help(fixes)
    sides = {axis: _nearest(valid[axis], patch[axis]) for axis in wrong}
    clauses = (f"axis {axis} is {patch[axis]}, and can be {describe(valid[axis])}" for axis in wrong)
    notes = [f"on axis {axis}, {_neighbours(patch[axis], near)}" for axis, near in sides.items()]
    choices = dict.fromkeys(
        tuple(pick(sides.get(axis, [size])) for axis, size in enumerate(patch)) for pick in (itemgetter(0), min, max)
    )
    fixes = [_patch_fix(network, [*each]) for each in choices if _works(network, each)]
    labels: tuple[Label, ...] = ()
    if unet := network.unet:
        products = [math.prod(stage.stride[axis] for stage in unet.stages) for axis in range(len(patch))]
        labels = (Label(unet.strides.key, f"these multiply to {products}"),)
        fixes += _fewer_strides(network, unet, patch, wrong)
    return found._replace(
        message=f"`patch_size` does not suit the network: {'; '.join(clauses)}",
        span=network.patch.items()[wrong[0]].span,
        labels=labels,
        notes=(cause, *notes),
    ).with_help(fixes)


def _valid_sizes(network: Configuration) -> list[IntSet] | None:
    """For each axis, the sizes that its own conditions allow."""
    others = {name: value for name, value in network.settings.items() if name not in network.axes}
    graph = network.changed(settings=others).freed().graph
    conditions = [each.condition for each in graph.requirements]
    if False in conditions:
        return [IntSet.covering([])]
    try:
        return [
            Solver().values(name, own, graph.domains) if not isinstance(own, bool) else graph.domains[name]
            for name in network.axes
            for own in [all_of(each for each in conditions if not isinstance(each, bool) and each.names == {name})]
        ]
    except Undecided:
        return None


def _whatever_the_patch(network: Configuration, found: Diagnostic, cause: str) -> Diagnostic:
    found = found._replace(message=f"no patch size works: {cause}", notes=())
    stages = network.unet.stages if network.unet else ()
    even = next((index for index, stage in enumerate(stages) if not all(n % 2 for n in stage.kernel)), None)
    if network.unet is None or even is None:
        return found
    kernels = network.unet.kernels
    span = kernels.items()[even].span if isinstance(kernels.value, list) else kernels.span
    return found._replace(span=span, help=("use odd kernels: an even one makes each map smaller by 1",))


def _nearest(valid: IntSet, size: int) -> list[int]:
    """The valid size on each side, the nearer first. In a tie that is the smaller, which is sure to fit in memory."""
    return sorted(filter(None, (valid.before(size), valid.after(size))), key=lambda other: abs(other - size))


def _neighbours(size: int, near: Sequence[int]) -> str:
    return f"the nearest to {size} that {'work are' if near[1:] else 'works is'} {listed(sorted(near))}"


def _with(patch: Sequence[int], axis: int, size: int | None) -> list[int]:
    return [*patch[:axis], size or patch[axis], *patch[axis + 1 :]]


def _works(network: Configuration, patch: Sequence[int]) -> bool:
    graph = network.with_settings(dict(zip(network.axes, patch, strict=True))).graph
    return not graph.unchecked and all(each.condition is not False for each in graph.requirements)


def _patch_fix(network: Configuration, patch: list[int]) -> Fix:
    """The fix for this patch size. If the patch is inherited and the network is not, the parent keeps its own."""
    entry, text = network.patch, f'"patch_size": {patch}'
    if not network.settings.keys().isdisjoint(network.axes):
        return Fix(f"use a patch of {patch}")
    heir = network.unet.strides.owner if network.unet else network.section.entries["architecture"].owner
    if network.lineage.index(heir) < network.lineage.index(entry.owner):
        first = min(each.key for each in network.section.entries.values() if each.owner == heir)
        assert network.source is not None
        before = network.source.line(first.line)[: first.column - 1]
        gap = " " if before.strip() else network.source.newline + before
        return Fix(f"give `{heir}` its own `{text}`", (TextEdit(first.start, f"{text},{gap}"),))
    pairs = zip(entry.items(), patch, strict=True)
    return Fix(f"write `{text}`", tuple(TextEdit(item.span, str(size)) for item, size in pairs if item.value != size))


def _fewer_strides(network: Configuration, unet: UNet, patch: Sequence[int], wrong: Sequence[int]) -> Iterator[Fix]:
    """Keep the patch, and stop downsampling an axis earlier, as the planner does for a short one."""
    strides = [[*stage.stride] for stage in unet.stages]
    for axis in wrong:
        for stride in reversed(strides):
            if patch[axis] % math.prod(each[axis] for each in strides):
                stride[axis] = 1
    changed = [index for index, stage in enumerate(unet.stages) if stage.stride != tuple(strides[index])]
    is_own = network.lineage.index(unet.strides.owner) <= network.lineage.index(network.patch.owner)
    if not (is_own and isinstance(unet.strides.value, list) and 0 < len(changed) <= 2):
        return
    stages = tuple(stage._replace(stride=tuple(stride)) for stage, stride in zip(unet.stages, strides, strict=True))
    if _works(network.changed(unet=unet._replace(stages=stages)), patch):
        items, edits = unet.strides.items(), []
        for index in changed:
            if isinstance(items[index].value, list):
                pairs = zip(items[index].items(), strides[index], strict=True)
                edits += [TextEdit(item.span, str(step)) for item, step in pairs if item.value != step]
            else:
                edits.append(TextEdit(items[index].span, str(strides[index])))
        changes = listed(f"`{items[index].name}` {strides[index]}" for index in changed)
        yield Fix(f"keep the patch size, and make {changes}", tuple(edits))
