"""Attention and other products of tensors. They have a shape rule and no values."""

from __future__ import annotations

import re
from typing import Any

from convspec.dims import Shape, Size, any_of, divisible, equal, product
from convspec.graph import Tensor
from convspec.readers.importing.errors import Unsupported
from convspec.readers.keras.activations import activated
from convspec.readers.keras.call import LayerCall, only_tensors, translates
from convspec.readers.keras.model import leaves


def _with_scores(call: LayerCall, output: Shape, scores: Shape, params: Size) -> list[Tensor]:
    return call.result(output, *[scores] * bool(call.kwargs.get("return_attention_scores")), params=params)


@translates("Attention", "AdditiveAttention")
def _attention(call: LayerCall) -> list[Tensor]:
    given = only_tensors(call.argument(0, "inputs"))
    call.require(len(given) in (2, 3), "it takes a query, a value and perhaps a key, in a list")
    query, value, key = (call.shape_of_at_least(2, x) for x in (*given, given[1])[:3])
    is_additive, has_weight = call.operator == "AdditiveAttention", call.config.get("score_mode") == "concat"
    if is_additive or has_weight:
        call.broadcast(query[-1:], key[-1:])
    else:
        call.same(query[-1], key[-1], "query's and key's features")
    scores = (*call.broadcast(query[:-2], key[:-2]), query[-2], call.same(key[-2], value[-2], "key and value lengths"))
    scales: Size = int(bool(call.config.get("use_scale", is_additive)))
    if is_additive and scales:
        scaled = int(call.layer.is_keras2)  # Keras 2 makes them for the value's features, and Keras 3 for the query's
        call.require_as_built(-1, of=scaled)
        scales = (query, value)[scaled][-1]
        call.broadcast(query[-1:], key[-1:], (scales,))
    output = (*call.broadcast(scores[:-2], value[:-2]), query[-2], value[-1])
    return _with_scores(call, output, scores, scales + has_weight)


@translates("MultiHeadAttention", "GroupedQueryAttention", "GroupQueryAttention")
def _multi_head(call: LayerCall) -> list[Tensor]:
    config, mask = call.config, call.kwargs.get("attention_mask")
    given = [call.argument(index, name) for index, name in enumerate(("query", "value", "key"))]
    call.tensors = only_tensors([given[0], given[1], given[2] or given[1]])
    query, value, key = (call.shape_of_at_least(2, x) for x in call.tensors)
    if call.operator == "MultiHeadAttention":
        (heads,), (key_size,) = call.integers("num_heads", 1), call.integers("key_dim", 1)
        shared_heads, value_size = heads, config.get("value_dim") or key_size
    else:
        (heads,), (shared_heads,) = call.integers("num_query_heads", 1), call.integers("num_key_value_heads", 1)
        key_size = value_size = call.integers("head_dim", 1)[0]
        call.require(divisible(heads, shared_heads), f"{heads} query heads do not divide into {shared_heads} groups")
        call.require_rank(call.tensors[0], 3)
        call.same(query[-1], value[-1], "query's and value's features")
    for index, x in enumerate(call.tensors):
        call.require_rank(x, len(query))
        call.require_as_built(-1, of=index)
    source = [call.same(*sizes, "key's and value's sizes") for sizes in zip(key[:-1], value[:-1], strict=True)]
    inner = range(1, len(query) - 1)
    axes = inner if config.get("attention_axes") is None else list(leaves(config["attention_axes"]))
    axes = [call.axis(axis, len(query)) for axis in axes]
    if not axes or not set(axes) <= set(inner):
        raise Unsupported("along the batch or the features, or along no axis")
    outer = [
        call.same(query[axis], source[axis], "query's and value's sizes") for axis in (0, *inner) if axis not in axes
    ]
    scores = (*outer, heads, *(query[axis] for axis in axes), *(source[axis] for axis in axes))
    if isinstance(mask, Tensor):
        _require_mask(call, call.shape(mask), scores, len(axes))
        call.tensors.append(mask)

    features = tuple(call.integers("output_shape", 1)) if config.get("output_shape") else query[-1:]
    bias = bool(config.get("use_bias", True))
    projections = [
        (query[-1], heads * key_size + heads * value_size * bool(config.get("use_gate"))),
        (key[-1], shared_heads * key_size),
        (value[-1], shared_heads * value_size),
        (heads * value_size, product(features)),
    ]
    return _with_scores(call, (*query[:-1], *features), scores, sum((n + bias) * m for n, m in projections))


def _require_mask(call: LayerCall, mask: Shape, scores: Shape, count: int) -> None:
    """A mask lacks the axis of the heads, or all that come before the `count` axes of the query and the key."""
    message = "its `attention_mask` is {mask}, but its scores are {scores}"
    call.require(2 * count <= len(mask) <= len(scores), message, mask=mask, scores=scores)
    cut = len(mask) - 2 * count
    for size, wanted in zip((*mask[:cut], *[1] * (len(scores) - len(mask)), *mask[cut:]), scores, strict=True):
        call.require(any_of([equal(size, wanted), equal(size, 1)]), message, mask=mask, scores=scores)


@translates("Dot")
def _dot(call: LayerCall) -> list[Tensor]:
    call.require(len(call.tensors) == 2, "it takes a list of two tensors")
    a, b = (list(call.shape_of_at_least(2, x)) for x in call.tensors)
    given = call.config["axes"]
    i, j = (
        call.axis(axis, len(x))
        for axis, x in zip(given if isinstance(given, list) else [given] * 2, (a, b), strict=True)
    )
    call.require(0 not in (i, j), "it cannot multiply along the batch")
    call.same(a.pop(i), b.pop(j), "sizes on the axes that it multiplies")
    batch, rest = call.same(a[0], b[0], "batches"), (*a[1:], *b[1:])
    return call.result((batch, *(rest or [1])))


@translates("EinsumDense")
def _einsum_dense(call: LayerCall) -> Any:
    call.refuse_packed_weights()
    found = re.fullmatch(
        r"(\.{3})?([a-zA-Z]+)(\.{3})?,([a-zA-Z]+)->(?:\.{3})?([a-zA-Z]+)(?:\.{3})?", call.config["equation"]
    )
    if not found or found[3]:
        raise Unsupported("with this `equation`")
    dots, letters, _, kernel, result = found.groups()
    shape = call.shape_of_at_least(len(letters), call.x)
    if not dots:
        call.require_rank(call.x, len(letters))
    skipped = len(shape) - len(letters)
    if dots and not skipped and len([*leaves(call.config["output_shape"])]) == len(result):
        raise Unsupported("whose `...` stands for no axis")  # Keras then takes the batch for an axis of the weight
    sizes = dict(zip(letters, shape[skipped:], strict=True))
    call.require_as_built(*(skipped + index for index, letter in enumerate(letters) if letter in kernel))
    # `output_shape` leaves out the batch, and whatever the dots stand for.
    for letter, size in zip(result[not skipped :], leaves(call.config["output_shape"]), strict=True):
        if size is not None and (letter not in sizes or call.importer.as_declared):
            sizes[letter] = call.same(sizes.get(letter, size), size, f"input and `output_shape` on `{letter}`")
    weights = (kernel, *filter(None, [call.config.get("bias_axes")]))
    params = sum(product(sizes[letter] for letter in weight) for weight in weights)
    path, call.path = call.path, call.importer.names.claim(f"{call.path}_product")
    call.tensors = call.result((*shape[:skipped], *(sizes[letter] for letter in result)), params=params)
    call.path = path
    return activated(call, [], fused=False)
