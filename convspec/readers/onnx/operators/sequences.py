"""ONNX's sequences and optionals, where the number of their tensors is known."""

from __future__ import annotations

from typing import Any

from convspec import limits
from convspec.dims import ceil_div, fixed
from convspec.graph import Tensor
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import pieces
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.onnx.call import NodeCall, TensorSequence, Value, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.operators.indexing import split_into
from convspec.readers.onnx.operators.rearranging import concatenated


def _items(call: NodeCall) -> list[Value]:
    if not isinstance(sequence := call.values[0], TensorSequence):
        raise ValueError("its first input must be a sequence")
    return list(sequence.items)


def _position(call: NodeCall, index: int, last: int) -> int:
    """The position that an input gives, which is `last` by default."""
    count, position = len(_items(call)), call.number(index, "position")
    position = last if position is None else fixed(position)
    call.require(-count <= position <= last, f"it takes position {position} of a sequence of {count}")
    return position


@translates("SequenceEmpty", "SequenceConstruct")
def _constructed(call: NodeCall) -> Any:
    return TensorSequence(tuple(call.every_value()))


@translates("SequenceLength")
def _length(call: NodeCall) -> Any:
    return ConstTensor.of(len(_items(call)))


@translates("SequenceAt")
def _item(call: NodeCall) -> Any:
    items = _items(call)
    return items[_position(call, 1, len(items) - 1)]


@translates("SequenceInsert")
def _inserted(call: NodeCall) -> Any:
    items = _items(call)
    items.insert(_position(call, 2, len(items)), call.value(1))
    return TensorSequence(tuple(items))


@translates("SequenceErase")
def _erased(call: NodeCall) -> Any:
    items = _items(call)
    del items[_position(call, 1, len(items) - 1)]
    return TensorSequence(tuple(items))


@translates("SplitToSequence")
def _split(call: NodeCall) -> Any:
    axis, sizes = call.axis_attribute(0), call.sizes(1, "split")
    length = call.x_shape[axis]
    if sizes is None or not call.shape_at(1):
        size = sizes[0] if sizes else 1
        if (count := fixed(call.simplified(ceil_div(length, size)))) > limits.SPLIT_PIECES:
            raise Unsupported(f"into more than {limits.SPLIT_PIECES:,} pieces")
        sizes = pieces(length, size, count) if count else []
    parts = split_into(call, axis, sizes) if sizes else []
    if not call.optional(1) and not call.attributes.get("keepdims", 1):
        parts = [_with_axis(call, part, "squeeze", axis) for part in parts]
    for part in parts:
        part.dtype = call.value().dtype
    return TensorSequence(tuple(parts))


def _with_axis(call: NodeCall, value: Value, change: str, axis: int) -> Value:
    """`value`, squeezed or unsqueezed."""
    layer = builtin(change, axes=[axis])
    if isinstance(value, Tensor):
        return call.add_intermediate(value, layer)
    return value.reshaped(*map(fixed, call.shape_after(layer, value.shape)))


@translates("ConcatFromSequence")
def _concat(call: NodeCall) -> Any:
    items, axis = _items(call), call.attributes["axis"]
    call.require(bool(items), "its sequence is empty")
    call.types[0] = items[0].dtype
    if call.attributes.get("new_axis"):
        items = [_with_axis(call, item, "unsqueeze", axis) for item in items]
    return concatenated(call, items, axis)


@translates("Optional", "OptionalGetElement", "OptionalHasElement")
def _optional(call: NodeCall) -> Any:
    """An optional that holds something is that thing itself. Loading tells whether it is then taken for a tensor."""
    call.importer.may_not_load = True
    held = next(iter(call.values), None)
    is_absent = held is None or (isinstance(held, TensorSequence) and held.is_absent)
    if call.operator == "OptionalHasElement":
        return ConstTensor.of(not is_absent)
    call.require(not is_absent or call.operator == "Optional", "its optional holds nothing")
    return TensorSequence(is_absent=True) if is_absent else held
