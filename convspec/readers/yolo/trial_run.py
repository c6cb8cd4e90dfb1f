"""A repository runs each new model once, on one image of 256 by 256, to find its strides.

A model that fails that run is never built, even if it would work at the sizes being checked.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from convspec.graph import Requirement
from convspec.layers.needs import Need
from convspec.readers.yolo.lower import LoweredModel, YoloImporter, lowered, row_of
from convspec.readers.yolo.rows import Row
from convspec.readers.yolo.toolkit.call import size
from convspec.readers.yolo.toolkit.layers import CONV_NORM
from convspec.readers.yolo.toolkit.requirements import SameSize, TrialRunStride

SIZE = 256
_RUN = f"the trial run at {SIZE}×{SIZE}"
_AUXILIARY_LEVELS = 4


def check(model: LoweredModel) -> None:
    """Add what would fail in that run to the graph's requirements."""
    head = model.file.module(model.file.rows[-1])
    if head and head.sets_stride and isinstance(model, YoloImporter):  # a fork's own code has made that run
        run = cache(partial(lowered, model.file, model.scale, {**model.builder.settings, "H": SIZE, "W": SIZE}))
        _check_shapes(model, run)
        if not model.file.repository.is_package:
            _check_batch_norms(model, run)
            _check_auxiliary_levels(model)


def _check_shapes(model: LoweredModel, run: Callable[[], LoweredModel]) -> None:
    """Make that run where the claim does not cover it: under a setting, or with a stride such as 48."""
    rows = model.file.rows
    uneven = next(((row.number, s) for row in rows for s in model.strides([row.number]) if SIZE % s), None)
    if not (uneven or _is_set(model)):
        return
    # Maps of different strides can meet at one size. That is likely the cause of any other failure there.
    joins = (row for row in filter(model.file.joins, rows) if _is_set(model) and row.number in model.outputs)
    odd_joins = [row.number for row in joins if len({*map(model.level, row.reads)}) > 1]
    is_sound = model.first_failing_row() is None
    requirements = run().builder.graph.requirements if is_sound or odd_joins else []
    if (failure := next((one for one in requirements if one.condition is False), None)) is None:
        return
    row = rows[row_of(failure.layer)]
    if row.number in odd_joins:
        _fail(model, row, Need(False, "shape-mismatch", f"its inputs differ in {_RUN}", {}, "from", about=SameSize()))
    elif is_sound and uneven:
        message = f"it fails in {_RUN}, which is no multiple of the stride {uneven[1]} of row {uneven[0]}"
        _fail(model, row, Need(False, "shape-mismatch", message, {}, "from", about=TrialRunStride(uneven[0])))
    elif is_sound:
        need = failure.need
        _fail(model, row, Need(False, need.rule, f"in {_RUN}, {need.message}", {}, need.option))


def _check_batch_norms(model: LoweredModel, run: Callable[[], LoweredModel]) -> None:
    """Refuse a batch norm of one value, since the older repositories make that run in training mode."""
    rows = model.file.rows
    levels = [model.level(row.number) for row in rows[:-1] if row.number in model.outputs]
    may_shrink = not all(level and level.stride < SIZE for level in levels)
    if not (may_shrink or (_is_set(model) and model.first_failing_row() is None)):
        return
    for node in run().builder.graph.nodes:
        row = rows[row_of(node.path)]
        if node.type in (CONV_NORM.name, "batch_norm") and size(node.outputs[0]) == (1, 1):
            message = f"its batch norm gets a map of 1×1 in {_RUN}, and cannot train on one value"
            _fail(model, row, Need(False, "input-too-small", message, {}))
            return


def _check_auxiliary_levels(model: YoloImporter) -> None:
    file, row = model.file, model.file.rows[-1]
    undeclared = file.module(row) is file.repository.modules.get("IAuxDetect")
    if undeclared and len(model.head_reads) != 2 * _AUXILIARY_LEVELS:
        message = f"YOLOv7 takes exactly {_AUXILIARY_LEVELS} strides from it, so it needs that many levels"
        help = 'if your copy is patched, write `IAuxDetect = "like IAuxDetect"` under `[tool.convspec.modules]`'
        _fail(model, row, Need(False, "unsupported-by-framework", message, {}, "from", help=help))


def _is_set(model: LoweredModel) -> bool:
    """Whether a setting has taken the place of the claim, which would cover that run."""
    return not model.builder.settings.keys().isdisjoint(("H", "W"))


def _fail(model: LoweredModel, row: Row, need: Need) -> None:
    """Add a failure to a row, unless it has one already."""
    graph = model.builder.graph
    block = graph.layers[row.number]
    if row.number in model.outputs and (node := block.outputs[0].node):
        graph.requirements.append(Requirement(need, block.path, block.origin, block.inputs, node.index))
