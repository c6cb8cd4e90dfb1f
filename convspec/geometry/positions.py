"""Exactly which positions are read, borders included, at fixed sizes. A set of positions is the bits of an integer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from convspec import limits
from convspec.dims import Undecided, fixed
from convspec.geometry.flow import AxisStep, Flow
from convspec.graph import Tensor
from convspec.layers import Window
from convspec.layers.axes import Reads, Resample

_FILLS = ("zeros", "reflect", "replicate", "circular")  # a plugin may have another


def visits(flow: Flow) -> int:
    """The number of positions that one walk visits. Raises `Undecided` if it is too many to try."""
    sizes = [fixed(flow.size(tensor)) for tensor in flow.axes]
    padded = [abs(fixed(w.before)) + abs(fixed(w.after)) + fixed(w.span + w.stride) for _, w in flow.windows()]
    if max(sizes + padded) > limits.AXIS_POSITIONS or sum(sizes + padded) > limits.FLOW_POSITIONS:
        raise Undecided("the axis is too long to follow each position")
    return sum(sizes + padded)


def everything(count: int) -> int:
    return (1 << max(count, 0)) - 1


def whole(flow: Flow, tensor: Tensor) -> int:
    return everything(fixed(flow.size(tensor)))


def members(positions: int) -> Iterator[int]:
    return (index for index, digit in enumerate(_digits(positions)) if digit == "1")


def lowest(positions: int) -> int:
    return (positions & -positions).bit_length() - 1


def highest(positions: int) -> int:
    return positions.bit_length() - 1


def needed(flow: Flow, wanted: Mapping[Tensor, int], *, surely: bool = False) -> dict[Tensor, int]:
    """The positions of each tensor that `wanted` may depend on; or, with `surely`, that it is known to."""
    found = dict(wanted)
    for target in reversed(list(flow.steps)):
        if (positions := found.get(target)) is not None:
            for step in flow.steps[target]:
                if not (surely and is_unsure(step)):
                    found[step.source] = found.get(step.source, 0) | read_by(step, positions, flow)
    return found


def reaching(flow: Flow, outputs: Iterable[Tensor]) -> dict[Tensor, int]:
    """The positions of each tensor that some position of `outputs` may depend on. Raises `Undecided`."""
    visits(flow)
    return needed(flow, {tensor: whole(flow, tensor) for tensor in outputs if tensor in flow.axes})


def is_unsure(step: AxisStep) -> bool:
    """Whether `read_by` may give more than is read."""
    if isinstance(step.move, Window):
        return step.fill not in _FILLS
    return step.move is Reads.UNKNOWN or (isinstance(step.move, Resample) and not step.move.exact)


def read_by(step: AxisStep, outputs: int, flow: Flow) -> int:
    move, size = step.move, fixed(flow.size(step.source))
    if move is Reads.SAME or not outputs:
        return outputs
    if isinstance(move, Window) and not is_unsure(step):
        return _through_window(move, outputs, step.fill)
    if isinstance(move, Resample):
        return _through_resample(move, outputs, size)
    return everything(size)


def _through_window(window: Window, outputs: int, fill: str) -> int:
    size, _, kernel, stride, dilation, before, _ = map(fixed, window.sizes)
    if window.transposed:
        starts = _shifted(with_taps(outputs, kernel, dilation), before - (kernel - 1) * dilation)
        return _number(_digits(starts)[::stride]) & everything(size)
    padded = with_taps(_number(("0" * (stride - 1)).join(_digits(outputs))), kernel, dilation)
    found = _shifted(padded, -before) & everything(size)
    if fill != "zeros":
        for place in members(padded & ~_shifted(everything(size), before)):
            found |= 1 << copied_from(place - before, size, fill)
    return found


def copied_from(place: int, size: int, fill: str) -> int:
    """The position whose value `place` holds, under a padding that copies. Inside the input it is `place` itself."""
    if fill == "circular":
        return place % size
    if fill == "reflect":
        place = size - 1 - abs(size - 1 - abs(place))
    return min(max(place, 0), size - 1)


def _through_resample(move: Resample, outputs: int, size: int) -> int:
    if outputs.bit_count() > limits.RESIZED_POSITIONS:
        raise Undecided("the axis is too long to follow each position")
    digits = bytearray(b"0" * size)
    for reads in map(move.reads, members(outputs)):
        start, last = (min(max(place, 0), size - 1) for place in (reads.start, reads.stop - 1))
        digits[start : last + 1] = b"1" * (last + 1 - start)
    return _number(digits.decode())


def with_taps(starts: int, kernel: int, dilation: int) -> int:
    """Every position that windows at `starts` cover."""
    done = 1
    while done < kernel:
        more = min(done, kernel - done)
        starts |= starts << more * dilation
        done += more
    return starts


def _shifted(positions: int, amount: int) -> int:
    return positions << amount if amount >= 0 else positions >> -amount


def _digits(positions: int) -> str:
    return f"{positions:b}"[::-1]


def _number(digits: str) -> int:
    return int(digits[::-1], 2)
