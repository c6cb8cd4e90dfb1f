"""ONNX operators that give values another shape, or join them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convspec import limits
from convspec.dims import Shape, Size, at_least, divisible, equal, fixed, names_in, negated, product
from convspec.dims.cases import where
from convspec.layers.needs import DeclaredSize
from convspec.readers.importing.layer_spec import LayerSpec, builtin
from convspec.readers.onnx.call import NodeCall, Value, is_integer, translates
from convspec.readers.onnx.constants import ConstTensor


@translates("Reshape")
def _reshape(call: NodeCall) -> Any:
    x, shape, target = call.value(), call.x_shape, call.required_sizes(1, "shape")
    call.require_lists()
    numbers, is_literal = [size for size in target if isinstance(size, int)], call.attributes.get("allowzero") == 1
    if min(numbers, default=0) < -1 or numbers.count(-1) + (is_literal and 0 in numbers) > 1:
        raise ValueError("`shape` may hold one -1, and no other negative size; with `allowzero`, not beside a 0")
    if is_literal and 0 in numbers:
        about = DeclaredSize(product(shape), 0)
        call.require(equal(*about), "cannot reshape {x} to the empty {target}", about=about, x=shape, target=(*target,))
        return call.result(tuple(target))
    if not is_literal:
        target = _with_zeros_copied(call, target)
    kept = {axis for axis, size in enumerate(shape) if not isinstance(size, int) and target[axis : axis + 1] == [size]}
    layer = _reshaping([None if axis in kept or size == 0 else size for axis, size in enumerate(target)], shape)
    if layer.type == "flatten":
        call.require_filled(shape[:1], "first axis, beside a -1,")
    if isinstance(x, ConstTensor) and not names_in(*target):
        return x.reshaped(*map(fixed, call.shape_after(layer, shape) if target else _scalar(call)))
    return call.add(call.x, layer if target else builtin("squeeze", axes=list(range(len(shape))) or None))


def _scalar(call: NodeCall) -> Shape:
    call.require(product(call.x_shape) == 1, "cannot reshape {x} to a scalar", x=call.x_shape)
    return ()


def _with_zeros_copied(call: NodeCall, target: list[Size]) -> list[Size]:
    """A size of 0 stands for the input's on that axis, and so does a formula wherever it comes to 0."""
    shape, assumed, value_sizes = call.x_shape, call.builder.assumed, call.builder.graph.value_sizes
    if assumed is None or not call.importer.allows_empty:
        return target
    doubtful = [
        axis
        for axis, size in enumerate(target)
        if not isinstance(size, int)
        and (size,) != shape[axis : axis + 1]
        and size.names.isdisjoint(value_sizes)
        and call.possible(equal(size, 0))
    ]
    copied = [
        where(equal(size, 0), shape[axis], size) if axis in doubtful and axis < len(shape) else size
        for axis, size in enumerate(target)
    ]
    for axis in doubtful:
        # Most often the copied size cannot fit, and then the formulas stay plain.
        if axis < len(shape):
            if_zero = assumed.given(equal(target[axis], 0))
            sizes = [
                shape[at] if at == axis or (size == 0 and at < len(shape)) else size for at, size in enumerate(copied)
            ]
            count, known = (product(if_zero.simplified(n) for n in each if n != -1) for each in (shape, sizes))
            if if_zero.satisfiable(divisible(count, known) if -1 in target else if_zero.equal(count, known)):
                continue
        message = "cannot reshape {x} to {target}, since a size of 0 stands for the input's own"
        call.require(at_least(target[axis], 1), message, x=shape, target=tuple(target))
        copied[axis] = target[axis]
    return [call.simplified(size) for size in copied]


def _reshaping(target: list[Size | None], shape: Shape) -> LayerSpec:
    return builtin("flatten") if target == [None, -1] and len(shape) > 1 else builtin("reshape", shape=target)


@translates("Flatten")
def _flatten(call: NodeCall) -> Any:
    x, shape, axis = call.value(), call.x_shape, call.attributes.get("axis", 1)
    if axis < 0 and call.opset < 11:
        raise ValueError("`axis` cannot be negative before operator set 11")
    axis = axis if axis == len(shape) else call.axis(axis, len(shape))
    if isinstance(x, ConstTensor):
        return x.reshaped(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    if 0 in shape:
        return call.result((product(shape[:axis]), product(shape[axis:])))
    if axis > 1:
        return call.add(x, builtin("reshape", shape=[-1, product(shape[axis:])]))
    return call.add(x, _reshaping([None if axis else 1, -1], shape))


@translates("Transpose")
def _transpose(call: NodeCall) -> Any:
    x, order = call.value(), call.attributes.get("perm") or list(reversed(range(len(call.x_shape))))
    if any(axis < 0 for axis in order):
        raise ValueError("`perm` holds a negative axis")
    if isinstance(x, ConstTensor):
        return ConstTensor.rearranged(lambda array: array.transpose(order), x)
    return call.add(x, builtin("permute", axes=order)) if order else call.add(x)


@translates("Squeeze")
def _squeeze(call: NodeCall) -> Any:
    x, axes = call.value(), call.axes(1, len(call.x_shape))
    if isinstance(x, ConstTensor):
        return x.reshaped(*map(fixed, call.shape_after(builtin("squeeze", axes=axes or None), x.shape)))
    for axis, size in enumerate(() if axes else call.x_shape):
        if call.possible(is_one := equal(size, 1)) and call.possible(negated(is_one)):
            call.require_one_rank(is_one, f"{call.path}.{axis}", "it drops every axis of 1")
    return call.add(x, builtin("squeeze", axes=axes or None))


@translates("Unsqueeze")
def _unsqueeze(call: NodeCall) -> Any:
    x, axes = call.value(), [fixed(axis) for axis in call.required_sizes(1, "axes")]
    if isinstance(x, ConstTensor):
        return ConstTensor.rearranged(lambda array: np.expand_dims(array, axes), x)
    return call.add(x, *([builtin("unsqueeze", axes=axes)] if axes else []))


@translates("Concat")
def _concat(call: NodeCall) -> Any:
    return concatenated(call, call.every_value(), call.attributes.get("axis", 1))


def concatenated(call: NodeCall, values: list[Value], axis: int) -> Value:
    # Older exporters write an empty list for "nothing", whatever the rank of the others.
    values = [value for value in values if not isinstance(value, ConstTensor) or value.size] or values
    constants = [value for value in values if isinstance(value, ConstTensor)]
    if len(constants) < len(values):
        x, *others = map(call.tensor, values)
        return call.add(x, builtin("concat", *others, axis=axis))
    shapes = [constant.shape for constant in constants]
    if all(len(shape) == 1 for shape in shapes) and axis in (0, -1):  # a list of sizes, which is most of them
        shape: Shape = (sum(constant.size for constant in constants),)
    else:
        shape = call.shape_after(builtin("concat", axis=axis), *shapes)
    return ConstTensor.derived(shape, lambda *arrays: np.concatenate(arrays, axis), *constants)


@translates("Expand")
def _expand(call: NodeCall) -> Any:
    x, target = call.value(), call.required_sizes(1, "shape")
    if any(isinstance(size, int) and size <= 0 for size in target):
        return call.result(call.broadcast(call.x_shape, tuple(target)))
    # A learned tensor stays as it is stored, so that its parameters count once.
    if isinstance(x, ConstTensor) and not names_in(*target) and (x.size == 1 or not x.learned or is_integer(x)):
        shape = tuple(map(fixed, call.broadcast(x.shape, tuple(target))))
        if not x.is_symbolic or math.prod(shape) <= limits.RANK:
            expanded = ConstTensor.derived(shape, lambda array: np.broadcast_to(array, shape), x)
            expanded.learned = False
            return expanded
    return call.add(call.x, *([builtin("expand", shape=target)] if target else []))


@translates("Tile")
def _tile(call: NodeCall) -> Any:
    x, shape, repeats = call.value(), call.x_shape, call.required_sizes(1, "repeats")
    call.require_shape(1, len(shape))
    pairs = list(zip(shape, repeats, strict=True))
    result = tuple(n * count for n, count in pairs)
    repeated = [axis for axis, count in enumerate(repeats) if count != 1]
    if (
        any(isinstance(size, int) and size <= 0 for size in (*result, *repeats))
        or len(shape) + len(repeated) > limits.RANK
    ):
        return call.result(result)
    if isinstance(x, ConstTensor) and not names_in(*repeats):
        return ConstTensor.derived(result, lambda array: np.tile(array, repeats), x)
    if all(1 in pair for pair in pairs):
        return call.add(call.x, *([builtin("expand", shape=repeats)] if repeats else []))
    # Each repeated axis gets a new one before it, along which it is expanded.
    return call.add(
        call.x,
        builtin("unsqueeze", axes=[axis + index for index, axis in enumerate(repeated)]),
        builtin("expand", shape=[size for count in repeats for size in ([1] if count == 1 else [count, 1])]),
        builtin("reshape", shape=result),
    )


@translates("DepthToSpace", "SpaceToDepth")
def _shuffle(call: NodeCall) -> Any:
    type = "pixel_shuffle" if call.operator == "DepthToSpace" else "pixel_unshuffle"
    order = call.choice("mode", "DCR", {"DCR": None, "CRD": "crd"})
    return call.add(call.x, builtin(type, factor=call.attributes["blocksize"], order=order))
