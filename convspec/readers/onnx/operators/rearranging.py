"""ONNX operators that give values another shape, or join them."""

from __future__ import annotations

import math

import numpy as np

from convspec import limits
from convspec.dims import Size, fixed, product
from convspec.readers.importing.links import LayerSpec, link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import Constant


@translates("Reshape")
def _reshape(call: NodeCall) -> Value:
    x, shape, target = call.value(), call.x_shape, call.needed(1, "shape")
    call.require_lists()
    if call.attributes.get("allowzero") and 0 in target:
        raise Unsupported("to a shape with a size of 0")
    if isinstance(x, Constant) and all(isinstance(size, int) for size in target):
        return x.reshaped(*(x.shape[axis] if size == 0 else size for axis, size in enumerate(target)))
    if not target:
        return call.add(call.x, link("squeeze", axes=list(range(len(shape))) or None))
    kept = {axis for axis, size in enumerate(shape) if not isinstance(size, int) and target[axis : axis + 1] == [size]}
    return call.add(call.x, _reshaping([None if axis in kept or n == 0 else n for axis, n in enumerate(target)], shape))


def _reshaping(target: list[Size | None], shape: tuple[Size, ...]) -> LayerSpec:
    return link("flatten") if target == [None, -1] and len(shape) > 1 else link("reshape", shape=target)


@translates("Flatten")
def _flatten(call: NodeCall) -> Value:
    x, shape, axis = call.value(), call.x_shape, call.attributes.get("axis", 1)
    if axis < 0 and call.opset < 11:
        raise ValueError("`axis` cannot be negative before operator set 11")
    axis = axis if axis == len(shape) else call.axis(axis, len(shape))
    if isinstance(x, Constant):
        return x.reshaped(math.prod(x.shape[:axis]), -1)
    if axis > 1:
        return call.add(x, link("reshape", shape=[-1, product(shape[axis:])]))
    return call.add(x, _reshaping([None if axis else 1, -1], shape))


@translates("Transpose")
def _transpose(call: NodeCall) -> Value:
    x, order = call.value(), call.attributes.get("perm") or list(reversed(range(len(call.x_shape))))
    if isinstance(x, Constant):
        return Constant.rearranged(lambda array: array.transpose(order), x)
    if any(axis < 0 for axis in order):
        raise ValueError("`perm` holds a negative axis")
    return call.add(x, link("permute", axes=order)) if order else call.add(x)


@translates("Squeeze")
def _squeeze(call: NodeCall) -> Value:
    x, axes = call.value(), call.axes(1, len(call.x_shape))
    if isinstance(x, Constant):
        return Constant.rearranged(lambda array: array.squeeze(tuple(axes) if axes else None), x)
    return call.add(x, link("squeeze", axes=axes))


@translates("Unsqueeze")
def _unsqueeze(call: NodeCall) -> Value:
    x, axes = call.value(), call.needed(1, "axes")
    if isinstance(x, Constant):
        return Constant.rearranged(lambda array: np.expand_dims(array, axes), x)
    return call.add(x, link("unsqueeze", axes=axes))


@translates("Concat")
def _concat(call: NodeCall) -> Value:
    values, axis = call.every_value(), call.attributes.get("axis", 1)
    if not call.tensors:
        constants = (value for value in values if isinstance(value, Constant))
        return Constant.rearranged(lambda *arrays: np.concatenate(arrays, axis), *constants)
    x, *others = (call.tensor(value) for value in values if not isinstance(value, Constant) or value.size)
    return call.add(x, link("concat", *others, axis=axis))


@translates("Expand")
def _expand(call: NodeCall) -> Value:
    x, target = call.value(), call.needed(1, "shape")
    # A learned tensor stays as it is stored, so that its parameters count once.
    if isinstance(x, Constant) and all(isinstance(n, int) for n in target) and (x.size == 1 or not x.learned):
        shape = np.broadcast_shapes(x.shape, tuple(target))
        expanded = Constant.derived(shape, lambda array: np.broadcast_to(array, shape), x)
        expanded.learned = False
        return expanded
    return call.add(call.x, *([link("expand", shape=target)] if target else []))


@translates("Tile")
def _tile(call: NodeCall) -> Value:
    x, shape, repeats = call.value(), call.x_shape, call.needed(1, "repeats")
    pairs = list(zip(shape, repeats, strict=True))
    if isinstance(x, Constant) and all(isinstance(count, int) for count in repeats):
        return Constant.derived(tuple(fixed(n * count) for n, count in pairs), lambda array: np.tile(array, repeats), x)
    if all(1 in pair for pair in pairs):
        return call.add(call.x, link("expand", shape=repeats))
    # Each repeated axis gets a new one before it, along which it is expanded.
    repeated = [axis for axis, count in enumerate(repeats) if count != 1]
    if len(shape) + len(repeated) > limits.RANK:
        raise Unsupported("on so many axes")
    return call.add(
        call.x,
        link("unsqueeze", axes=[axis + index for index, axis in enumerate(repeated)]),
        link("expand", shape=[size for count in repeats for size in ([1] if count == 1 else [count, 1])]),
        link("reshape", shape=[n * count for n, count in pairs]),
    )
