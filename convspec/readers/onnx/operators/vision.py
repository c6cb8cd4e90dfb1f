"""ONNX's operators for detection and warping."""

from __future__ import annotations

from typing import Any

from convspec.dims import all_of, any_of, at_least, equal
from convspec.readers.onnx.call import NodeCall, translates


@translates("NonMaxSuppression")
def _non_max_suppression(call: NodeCall) -> Any:
    call.require_shape(0, None, None, 4)
    batch, boxes, _ = call.x_shape
    call.require_shape(1, batch, None, boxes)
    return call.result((call.value_size(), 3))


def _require_samples(call: NodeCall) -> None:
    fits = any_of([at_least(call.x_shape[0], 1), equal(call.shape_at(1)[0], 0)])
    call.require(fits, "it takes regions from an empty batch")


@translates("RoiAlign")
def _roi_align(call: NodeCall) -> Any:
    (batch, channels, _, _), given = call.shape_at(0, 4), call.attributes
    call.require_shape(1, None, 4)
    call.require_shape(2, regions := call.shape_at(1)[0])
    _require_samples(call)
    call.require_indices(2, batch, least=0)
    return call.result((regions, channels, given.get("output_height", 1), given.get("output_width", 1)))


@translates("MaxRoiPool")
def _roi_pool(call: NodeCall) -> Any:
    channels, (height, width) = call.shape_at(0, 4)[1], call.attributes["pooled_shape"]
    call.require_shape(1, None, 5)
    call.require_filled((height, width), "`pooled_shape`")
    _require_samples(call)
    return call.result((call.shape_at(1)[0], channels, height, width))


@translates("GridSample")
def _grid_sample(call: NodeCall) -> Any:
    batch, channels, *space = call.at_least_rank(3) if call.opset >= 20 else call.shape_at(0, 4)
    call.require_shape(1, batch, *[None] * len(space), len(space))
    shape = (batch, channels, *call.shape_at(1)[1:-1])
    fits = any_of([all_of(at_least(size, 1) for size in space), *(equal(size, 0) for size in shape)])
    call.require(fits, "it samples an empty image")
    return call.result(shape)


@translates("AffineGrid")
def _grid(call: NodeCall) -> Any:
    batch, _, *space = call.required_sizes(1, "size")
    if len(space) not in (2, 3):
        raise ValueError("`size` must have 4 or 5 entries")
    call.require_shape(0, batch, len(space), len(space) + 1)
    return call.result((batch, *space, len(space)))
