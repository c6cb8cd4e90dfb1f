"""ONNX operators that make a tensor from sizes, or sizes from a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from convspec.dims import at_least, ceil_div, fixed, maximum, product, unequal
from convspec.graph import Tensor
from convspec.readers.importing.idioms import replaced
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.onnx.call import NodeCall, is_integer, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.folding import aligned


@translates("ConstantOfShape")
def _constant_of_shape(call: NodeCall) -> Any:
    call.shape_at(0, 1)
    given, shape = call.value(), tuple(call.required_sizes(0, "shape"))
    fill = call.attributes.get("value", ConstTensor.of(np.float32(0))).reshaped()
    if not all(isinstance(size, int) and size >= 0 for size in shape):
        if any(isinstance(size, int) and size <= 0 for size in shape):
            return call.result(shape)
        return call.add(call.tensor(fill.reshaped(1)), builtin("expand", shape=shape))
    filled = ConstTensor.derived(shape, lambda value: np.broadcast_to(value, shape), fill)
    filled.learned = (
        isinstance(given, ConstTensor) and given.learned
    )  # as ONNX's own test models leave out their weights
    return filled


@translates("Shape")
def _shape(call: NodeCall) -> Any:
    sizes = call.x_shape[call.attributes.get("start") : call.attributes.get("end")]
    return ConstTensor.of(np.array([*map(call.simplified, sizes)], object))


@translates("Size")
def _size(call: NodeCall) -> Any:
    return ConstTensor.of(np.array(product(call.x_shape), object))


@translates("Range")
def _range(call: NodeCall) -> Any:
    for index in range(3):
        call.require_shape(index, *[1] * len(call.shape_at(index, 0, 1)))
    if call.tensors and not is_integer(call.value()):
        return call.result((call.value_size(),))
    bounds = [call.stored(index) for index in range(3)]
    if constants := [*filter(None, bounds)] if all(bounds) else []:
        start, limit, step = (each.array.item() for each in constants)
        call.require(step != 0, "its `delta` is 0")
        length = max(-int((start - limit) // step if isinstance(step, int) else np.floor((start - limit) / step)), 0)
        return ConstTensor.derived((length,), lambda a, _, d: (a + d * np.arange(length)).astype(a.dtype), *constants)
    start, limit, step = (call.number(index, name) for index, name in enumerate(("start", "limit", "delta")))
    call.require(step != 0 and (isinstance(step, float) or unequal(step, 0)), "its `delta` is 0")
    end, begin, denominator = aligned(limit, start)
    span, stride, _ = aligned(end - begin, step * denominator)
    if call.possible(at_least(0, stride)):
        span, stride = -span, -fixed(stride)
    return call.result((call.simplified(maximum(ceil_div(span, stride), 0)),))


@translates("RandomNormal", "RandomUniform")
def _random(call: NodeCall) -> Any:
    return call.result(tuple(call.attributes["shape"]))


@translates("Multinomial")
def _multinomial(call: NodeCall) -> Any:
    shape, count = call.shape_at(0, 2), call.attributes.get("sample_size", 1)
    call.require_filled((*shape, count), "batch, classes and samples")
    return call.result((shape[0], count))


@translates("EyeLike")
def _eye(call: NodeCall) -> Any:
    return call.result(call.shape_at(0, 2))


@translates("OneHot")
def _one_hot(call: NodeCall) -> Any:
    call.require_within(1, (1,))
    depth = call.value(1)
    size = call.value_size() if isinstance(depth, Tensor) and not is_integer(depth) else call.number(1, "depth")
    size = int(size) if isinstance(size, float) else size
    call.require_positive(size, "depth")
    call.require_shape(2, 2)
    axis = call.axis(call.attributes.get("axis", -1), len(call.x_shape) + 1)
    return call.result((*call.x_shape[:axis], size, *call.x_shape[axis:]))


@translates("TfIdfVectorizer")
def _tf_idf(call: NodeCall) -> Any:
    shape = call.shape_at(0, 1, 2)
    return call.result(replaced(shape, len(shape) - 1, max(call.attributes["ngram_indexes"]) + 1))


@translates("StringNormalizer")
def _string_normalizer(call: NodeCall) -> Any:
    *rows, length = call.shape_at(0, 1, 2)
    return call.result((*rows, call.value_size() if call.attributes.get("stopwords") else length))


@translates("StringSplit")
def _string_split(call: NodeCall) -> Any:
    return call.result((*call.x_shape, 0 if 0 in call.x_shape else call.value_size()), call.x_shape)


@translates("ImageDecoder")
def _image_decoder(call: NodeCall) -> Any:
    call.shape_at(0, 1)
    channels = 1 if call.attributes.get("pixel_format") == "Grayscale" else 3
    return call.result((call.value_size("height"), call.value_size("width"), channels))
