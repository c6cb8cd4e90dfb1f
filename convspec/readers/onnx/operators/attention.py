"""ONNX's recurrent layers and attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from convspec.dims import Shape, Size, at_most
from convspec.readers.onnx.call import NodeCall, translates

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "com.microsoft.DynamicQuantizeLSTM": 4}


@translates(*_GATES)
def _recurrent(call: NodeCall) -> Any:
    batch_first, order = call.attributes.get("layout"), -1 if "Quantize" in call.operator else 1
    first, second, features = call.shape_at(0, 3)
    steps, batch = (second, first) if batch_first else (first, second)
    ways = call.choice("direction", "forward", {"forward": 1, "reverse": 1, "bidirectional": 2})
    hidden = call.attributes.get("hidden_size", call.shape_at(2, 3)[1:][::order][1])
    rows = _GATES[call.operator] * hidden
    state = (batch, ways, hidden) if batch_first else (ways, batch, hidden)
    weights = [(ways, *(rows, columns)[::order]) for columns in (features, hidden)]
    for index, shape in enumerate([*weights, (ways, 2 * rows), (batch,), state, state, (ways, 3 * hidden)], start=1):
        call.require_shape(index, *shape)
    call.require_indices(4, steps, least=0, length=0)
    for index in range(8, len(call.values)):  # a quantized one's scales and zero points
        call.require_shape(index, *(ways, rows)[: len(call.shape_at(index, 1, 2))])
    return call.result((batch, steps, ways, hidden) if batch_first else (steps, *state), state, state)


class Heads(NamedTuple):
    """The sizes of a query, a key or a value."""

    batch: Size
    count: Size  # type: ignore[assignment]
    length: Size
    size: Size


def heads_of(call: NodeCall, index: int, attribute: str) -> Heads:
    """An input that has an axis for its heads, or has them side by side on its last axis."""
    shape = call.shape_at(index, 3, 4)
    if len(shape) == 4:
        return Heads(*shape)
    count = call.attributes[attribute]
    return Heads(shape[0], count, shape[1], per_head(call, shape[2], count))


def per_head(call: NodeCall, width: Size, count: Size, noun: str = "features") -> Size:
    call.require_positive(count, "num_heads")
    return call.quotient(width, count, noun, "{divisor} heads")


def attention_shapes(call: NodeCall, query: Heads, key: Heads, value: Heads, past: int) -> tuple[Shape, Shape, Shape]:
    """The shapes of the keys and the values with those of the past, and of the scores. `past` is that input's place."""
    batch = call.same(query.batch, call.same(key.batch, value.batch, "batch sizes"), "batch sizes")
    size = call.same(query.size, key.size, "query's and key's head sizes")
    count = call.same(key.count, value.count, "key's and value's numbers of heads")
    length = call.same(key.length, value.length, "key's and value's lengths")
    per_head(call, query.count, count, "query heads")
    if call.optional(past) or call.optional(past + 1):
        earlier = call.shape_at(past, 4)[2]
        call.require_shape(past, batch, count, earlier, size)
        call.require_shape(past + 1, batch, count, earlier, value.size)
        length += earlier
    return (batch, count, length, size), (batch, count, length, value.size), (batch, query.count, query.length, length)


@translates("Attention")
def _attention(call: NodeCall) -> Any:
    rank = len(call.shape_at(0, 3, 4))
    for index in (1, 2):
        call.shape_at(index, rank)
    query, key, value = (heads_of(call, index, "kv_num_heads" if index else "q_num_heads") for index in range(3))
    call.require_filled((*query, *key, *value), "query, key and value")
    keys, values, scores = attention_shapes(call, query, key, value, past=4)
    if call.optional(3) and (mask := call.shape_at(3)):
        message = "its `attn_mask` covers {covered} positions, but there are only {length}"
        call.require(at_most(mask[-1], scores[-1]), message, covered=mask[-1], length=scores[-1])
        call.require_within(3, (*scores[:-1], mask[-1]))  # a shorter one is filled out
    call.require_shape(6, scores[0])
    call.require_indices(6, scores[-1], least=0, length=0)
    y = (*scores[:3], value.size) if rank == 4 else (scores[0], query.length, query.count * value.size)
    return call.result(y, keys, values, scores)


@translates("RotaryEmbedding")
def _rotary(call: NodeCall) -> Any:
    x = heads_of(call, 0, "num_heads")
    rotated = call.attributes.get("rotary_embedding_dim") or x.size
    call.require(at_most(rotated, x.size), "it rotates {rotated} of {size} features", rotated=rotated, size=x.size)
    call.require_shape(1, *([None] if call.optional(3) else (x.batch, x.length)), rotated // 2)
    call.require_shape(2, *call.shape_at(1))
    call.require_shape(3, x.batch, x.length)
    call.require_indices(3, call.shape_at(1)[0])
    return call.result(call.x_shape)
