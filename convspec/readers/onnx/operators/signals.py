"""ONNX's Fourier transforms and their windows."""

from __future__ import annotations

from typing import Any

from convspec.dims import Shape, any_of, at_least, equal
from convspec.readers.importing.idioms import replaced
from convspec.readers.onnx.call import NodeCall, translates


def _require_parts(call: NodeCall, shape: Shape, *counts: int) -> None:
    """The last axis holds a real part, or that and an imaginary one."""
    message = f"its input is {{shape}}, but needs a last axis of {' or '.join(map(str, counts))}"
    call.require(any_of(equal(shape[-1], count) for count in counts), message, shape=shape)


@translates("DFT")
def _dft(call: NodeCall) -> Any:
    shape, axis = call.at_least_rank(2), call.number(2, "axis")
    axis = call.axis((1 if call.opset < 20 else -2) if axis is None else axis, len(shape))
    call.require(axis < len(shape) - 1, "`axis` is the last, which holds the real and imaginary parts")
    onesided, inverse = call.attributes.get("onesided"), call.attributes.get("inverse")
    if onesided and inverse:
        _require_parts(call, shape, 2)
    else:
        _require_parts(call, shape, 1, 2)
        call.importer.may_not_load |= bool(onesided) and shape[-1] != 1
    length = call.number(1, "dft_length")
    if length is None:
        length = 2 * (shape[axis] - 1) if onesided and inverse else shape[axis]
    else:
        call.require_positive(length, "dft_length")
    bins = length // 2 + 1 if onesided and not inverse else length
    result = (*replaced(shape, axis, bins)[:-1], 1 if onesided and inverse else 2)
    call.require(any_of([at_least(shape[axis], 1), *(equal(size, 0) for size in result)]), "its signal is empty")
    return call.result(result)


@translates("STFT")
def _stft(call: NodeCall) -> Any:
    shape = call.shape_at(0, 2, 3)  # onnxruntime takes a real signal without its last axis
    onesided, step, frame = call.attributes.get("onesided", 1), call.number(1, "step"), call.number(3, "frame_length")
    if len(shape) == 3:
        _require_parts(call, shape, 1, 2)
    call.require_shape(2, frame)
    if frame is None:
        frame = call.shape_at(2)[0]  # onnxruntime needs one of the two
    call.require_positive(step, "frame_step")
    call.require_positive(frame, "frame_length")
    message = "the signal's length is {length}, smaller than the frame of {frame}"
    call.require(at_least(shape[1], frame), message, axis=1, length=shape[1], frame=frame)
    return call.result((shape[0], (shape[1] - frame) // step + 1, frame // 2 + 1 if onesided else frame, 2))


@translates("HannWindow", "HammingWindow", "BlackmanWindow")
def _window(call: NodeCall) -> Any:
    return call.result((call.number(0, "size"),))


@translates("MelWeightMatrix")
def _mel(call: NodeCall) -> Any:
    return call.result((call.number(1, "dft_length") // 2 + 1, call.number(0, "num_mel_bins")))
