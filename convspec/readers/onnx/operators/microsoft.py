"""The fused operators that onnxruntime's optimizers write, in the domain `com.microsoft`."""

from __future__ import annotations

from typing import Any

from convspec.dims import Shape, Size, all_of, any_of, at_most, equal, fixed, maximum, product, total
from convspec.dims.cases import where
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.onnx.call import TRANSLATIONS, NodeCall, translates
from convspec.readers.onnx.operators.attention import Heads, attention_shapes, heads_of, per_head
from convspec.readers.onnx.operators.products import product_shape
from convspec.readers.onnx.operators.quantized import apply_rule_of
from convspec.readers.onnx.signatures import MS


@translates(MS + "FastGelu", MS + "BiasGelu", MS + "QuickGelu", MS + "BiasAdd")
def _with_bias(call: NodeCall) -> Any:
    call.require_shape(1, *call.x_shape[-1:])
    call.require_shape(2, *call.x_shape)
    return call.like_input()


@translates(MS + "BiasSplitGelu")
def _split_gelu(call: NodeCall) -> Any:
    *rows, width = call.shape_at(0, 3)
    call.require_shape(1, width)
    call.require(equal(width % 2, 0), "it halves an odd width of {width}", width=width)
    return call.result((*rows, width // 2))


@translates(MS + "GridSample", MS + "Trilu", MS + "GatherND")
def _as_standard(call: NodeCall) -> Any:
    return TRANSLATIONS[call.operator.removeprefix(MS)](call)


@translates(MS + "FusedConv", MS + "FusedGemm")
def _fused(call: NodeCall) -> Any:
    y = apply_rule_of(call, call.operator.removeprefix(MS + "Fused"), 0, 1, 2)
    call.require_shape(3, *call.shape(y))  # what is added before the activation
    return y


@translates(MS + "FusedMatMul")
def _transposed_product(call: NodeCall) -> Any:
    def operand(index: int, letter: str) -> Shape:
        shape = call.shape_at(index)
        if call.attributes.get(f"transBatch{letter}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        return (*shape[:-2], *shape[:-3:-1]) if call.attributes.get(f"trans{letter}") else shape

    return call.result(product_shape(call, operand(0, "A"), operand(1, "B")))


@translates(MS + "SkipLayerNormalization", MS + "SkipSimplifiedLayerNormalization")
def _skip_norm(call: NodeCall) -> Any:
    *rows, width = shape = call.shape_at(0, 2, 3)
    call.require_shape(1, *[None] * (len(call.shape_at(1, 2, len(shape))) - 2), *shape[-2:])
    call.require_within(1, shape)
    for index in (2, 3, 4):
        call.require_shape(index, width)
    return call.result(shape, (*rows, 1), (*rows, 1), shape)


@translates(MS + "GroupNorm")
def _group_norm(call: NodeCall) -> Any:
    channels = call.shape_at(0, 4)[-1 if call.attributes.get("channels_last", 1) else 1]
    call.shape_after(builtin("group_norm", groups=call.attributes["groups"]), (1, channels, 1))
    for index in (1, 2):
        call.require_shape(index, channels)
    return call.result(call.x_shape)


@translates(MS + "EmbedLayerNormalization")
def _embed_layer_norm(call: NodeCall) -> Any:
    (batch, length), width = call.shape_at(0, 2), fixed(call.shape_at(2, 2)[1])
    wanted = {1: (batch, length), 3: (None, width), 4: (None, width), 5: (width,), 6: (width,), 7: (batch, length)}
    for index, shape in wanted.items():
        call.require_shape(index, *shape)
    call.require_within(8, (batch, length))
    for ids, table in ((0, 2), (1, 4), (8, 3)):
        if call.optional(ids):
            call.require_indices(ids, call.shape_at(table)[0], least=0)
    if not call.optional(8) and batch != 0:
        _require_positions(call, length, call.shape_at(3)[0])
    return call.result((batch, length, width), (batch,), (batch, length, width))


def _require_positions(call: NodeCall, length: Size, most: Size) -> None:
    message = "the sequence has {length} positions, but its table has only {most}"
    call.require(at_most(length, most), message, length=length, most=most)


@translates(MS + "RotaryEmbedding")
def _rotary(call: NodeCall) -> Any:
    shape, cache = call.shape_at(0, 3, 4), call.shape_at(2, 2)
    call.require_shape(3, *cache)
    heads, rotated = call.attributes.get("num_heads", 0), call.attributes.get("rotary_embedding_dim", 0)
    if rotated and heads < 1:
        raise KeyError("num_heads")
    if len(shape) == 3 and not heads:
        call.quotient(shape[2], 2 * cache[1], "features", "heads of {divisor}")
    else:
        size = shape[3] if len(shape) == 4 else per_head(call, shape[2], heads)
        call.require(at_most(rotated, size), "it rotates {rotated} of {size} features", rotated=rotated, size=size)
        fits = any_of(equal(cache[1], each // 2) for each in (size, rotated or size))
        call.require(fits, "its tables have {width} angles for heads of {size} features", width=cache[1], size=size)
    if not (is_offset := call.shape_at(1) in ((), (1,))):
        call.require_shape(1, shape[0], shape[-2])
    call.require_indices(1, cache[0], least=0, length=shape[-2] if is_offset else None)
    _require_positions(call, shape[-2], cache[0])
    return call.result(shape)


@translates(MS + "Attention", MS + "QAttention")
def _self_attention(call: NodeCall) -> Any:
    """It has the weights of its query, key and value side by side, and its past keys and values in one tensor."""
    (batch, length, features), heads = call.shape_at(0, 3), call.attributes["num_heads"]
    mask, past = (3, 4) if call.operator == MS + "Attention" else (5, 8)
    widths = call.attributes.get("qkv_hidden_sizes") or [call.shape_at(1, 2)[1] // 3] * 3
    call.require_shape(1, features, total(widths))
    call.require_shape(2, total(widths))
    size = per_head(call, widths[2], heads)
    call.require_shape(past, 2, batch, heads, None, size)
    earlier = call.shape_at(past)[3] if call.optional(past) else 0
    if call.attributes.get("past_present_share_buffer"):
        return call.result((batch, length, widths[2]), call.shape_at(past))
    _require_mask(call, mask, batch, length, earlier + length)
    if past == 4:
        call.require_within(5, (batch, heads, length, earlier + length))
    return call.result((batch, length, widths[2]), (2, batch, heads, earlier + length, size))


def _require_mask(call: NodeCall, index: int, batch: Size, queries: Size, keys: Size) -> None:
    """A mask is each sample's length or its ends, or has a value for each key, or for each pair."""
    match call.shape_at(index, 1, 2, 3, 4) if call.optional(index) else None:
        case (size,):
            fits = any_of(equal(size, wanted) for wanted in (batch, 2 * batch, 3 * batch + 2))
            call.require(fits, "its mask has {size} entries for a batch of {batch}", size=size, batch=batch)
        case (rows, columns) if call.operator != MS + "MultiHeadAttention":  # these take one column for "no mask"
            call.require_within(index, (batch, keys))
            message = "its mask has {rows} rows for a batch of {batch}"
            call.require(any_of([equal(rows, batch), equal(columns, 1)]), message, rows=rows, batch=batch)
        case (_, _):
            call.require_shape(index, batch, keys)
        case (_, _, _):
            call.require_shape(index, batch, queries, keys)


@translates(MS + "MultiHeadAttention")
def _multi_head(call: NodeCall) -> Any:
    query, key, value = (_packed_heads(call, index) for index in range(3))
    keys, values, scores = attention_shapes(call, query, key, value, past=6)
    call.require_shape(3, query.count * (2 * query.size + value.size))
    if call.optional(8):  # the past is a buffer that has room for the new positions
        keys, values = call.shape_at(6), call.shape_at(7)
    else:
        _require_mask(call, 4, query.batch, query.length, scores[3])
        call.require_within(5, scores)
    return call.result((query.batch, query.length, query.count * value.size), keys, values, scores)


def _packed_heads(call: NodeCall, index: int) -> Heads:
    """An input that is left out is packed into the one before it, which then has five axes."""
    given = max(place for place in range(index + 1) if call.optional(place))
    if given == index and len(call.shape_at(index)) != 5:
        return heads_of(call, index, "num_heads")
    call.require_shape(given, None, None, call.attributes["num_heads"], 3 - given, None)
    batch, length, count, _, size = call.shape_at(given)
    return Heads(batch, count, length, size)


@translates(MS + "GroupQueryAttention")
def _group_query(call: NodeCall) -> Any:
    (batch, length, width), given = call.shape_at(0, 3), call.attributes
    heads, shared = given["num_heads"], given["kv_num_heads"]
    call.require_filled((batch, length), "query")
    per_head(call, heads, shared, "query heads")
    size = per_head(call, width, heads if call.optional(1) else heads + 2 * shared)
    for index in (1, 2):
        call.require_shape(index, batch, length, shared * size)
        call.require_shape(index + 2, batch, shared, None, size)
    call.same(product(call.at_least_rank(1, 5)), batch, "numbers of lengths and of samples")
    whole = call.number(6, "total_sequence_length")
    earlier: Size = 0
    if past := call.optional(3):
        earlier = call.same(call.shape_at(3)[2], call.shape_at(4)[2], "past lengths")
        call.types[1:3] = [past.dtype] * len(call.types[1:3])
    present = maximum(whole, earlier) if past else whole
    if call.importer.is_from_sizes(call.value(6)) and not given.get("sliding_window_cache"):
        # The past either grows, or is a buffer that has room for the new positions.
        fits = any_of([equal(whole, earlier + length), all_of([at_most(length, whole), at_most(whole, earlier)])])
        message = "its `total_sequence_length` is {whole}, for {length} new positions and a past of {earlier}"
        call.require(fits, message, whole=whole, length=length, earlier=earlier)
        least = where(equal(whole, length), 0, length - 1)  # only a first prompt may be padded
        call.require_indices(5, present, least=least)
    cache = (batch, shared, present, size)
    return call.result((batch, length, heads * size), cache, cache, (batch, heads, length, present))
