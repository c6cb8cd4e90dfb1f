"""How each tensor lies in memory, which decides whether `view` works. It is followed wherever every backend agrees."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

from convspec.readers.pytorch.proxy import Traced, leaves
from convspec.readers.pytorch.witness import Call, empty, sample

_LIKE_THE_FIRST = {
    *("add", "sub", "mul", "div", "truediv", "pow", "maximum", "minimum", "neg", "abs", "sqrt", "exp", "log", "clamp"),
    *("relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "mish", "sigmoid", "tanh", "hardtanh", "hardswish"),
    "clone",
}
"""Their result has its axes in the order in which their first operand has them."""
_CONTIGUOUS = {"linear", "matmul", "bmm", "softmax", "log_softmax", "layer_norm", "mean", "sum", "repeat"}
_BY_FORMAT = {
    *(f"{name}{n}d" for name in ("conv", "conv_transpose", "max_pool", "avg_pool") for n in (1, 2, 3)),
    "cat",
}
"""Their result is contiguous, unless something that they read has its channels innermost."""


def follow(call: Call, outputs: Sequence[Traced], names: Sequence[str], *, view: bool) -> str | None:
    """Note how the outputs lie in memory, where that is certain. Gives PyTorch's complaint if a `view` cannot be."""
    sizes = sample(names)
    read = [x.strided if isinstance(x, Traced) else x for x in call.arguments(torch.Tensor)]
    known = all(layout is not None for layout in read)
    found: Sequence[Any] = [None] * len(outputs)
    try:
        if _is_contiguous(call, read if known and not view else None):
            found = [empty(y, sizes) for y in outputs]
        elif view and known:
            found = list(leaves(call.without_data(sizes, strided=True)))
        elif _is_like_the_first(call, read[0]):
            found = [
                torch.empty_like(read[0], device="meta") for y in outputs if empty(y, sizes).shape == read[0].shape
            ]
    except Exception as error:  # any other complaint is about the sample
        if call.name in ("view", "view_as") and "stride" in str(error):
            return str(error)
    for y, layout in zip(outputs, found, strict=False):
        y.strided = layout
    return None


def _is_contiguous(call: Call, read: Sequence[Any] | None) -> bool:
    """`read` is None if it tells nothing of the result."""
    if "memory_format" in call.kwargs:
        return call.name in ("contiguous", "clone") and call.kwargs["memory_format"] == torch.contiguous_format
    if call.name == "contiguous" or call.name in _CONTIGUOUS:
        return True
    return read is not None and all(_in_order(x) or (call.name in _BY_FORMAT and _channels_outside(x)) for x in read)


def _in_order(x: Any) -> bool:
    """Contiguous, or a slice of that."""
    strides = [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]
    return all(outer > inner for outer, inner in pairwise([*strides, 0]))


def _channels_outside(x: Any) -> bool:
    return any(0 < stride < x.stride(1) for stride in x.stride()[2:])


def _is_like_the_first(call: Call, first: Any) -> bool:
    plain = call.name.strip("_") in _LIKE_THE_FIRST and "memory_format" not in call.kwargs
    return plain and first is not None and 0 not in first.stride()
