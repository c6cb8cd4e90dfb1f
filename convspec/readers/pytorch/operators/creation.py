"""Tensors made from sizes. At fixed sizes most are simply real."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import all_of, at_least, ceil_div
from convspec.graph import strides
from convspec.readers.pytorch import contents, memory
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.sizes import Symbolic, plain
from convspec.readers.pytorch.tensor import RANDOM, Contents, Traced, leaves, mapped, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


_FILLS = {"zeros": 0, "ones": 1, "empty": 0, "full": None, "rand": None, "randn": None, "randint": None}
_MOST_REAL_VALUES = 2**20


def _made(t: Tracer, shape: Sequence[Any], dtype: Any, known: Contents) -> Traced:
    if any(isinstance(size, float) for size in shape):
        t.refuse("a shape holds only whole numbers")
    t.require(all_of(at_least(size, 0) for size in shape), "cannot make a tensor of {shape}", shape=tuple(shape))
    y: Traced = t.result(shape, dtype=dtype or torch.get_default_dtype())
    y.contents = known
    return y


def _filled(name: str, t: Tracer, shape: Sequence[Any], value: Value, dtype: Any) -> Value:
    value = _FILLS[name] if value is None else value
    if t.calls[-1].is_random:
        return _made(t, shape, dtype, RANDOM)
    is_fixed = all(isinstance(size, int) and size >= 0 for size in shape) and not isinstance(value, Symbolic | Traced)
    if is_fixed and math.prod(shape) <= _MOST_REAL_VALUES:
        return torch.full(shape, value, dtype=dtype or torch.get_default_dtype(), device=t.example.device)
    return _made(t, shape, dtype, contents.of(value)._replace(values=None))


def _type_of(value: Value) -> Any:
    if isinstance(value, torch.Tensor):
        return value.dtype
    return (
        torch.bool if isinstance(value, bool) else torch.int64 if isinstance(value, int) else torch.get_default_dtype()
    )


def _of_size(name: str, t: Tracer, *args: Value, size: Value = None, dtype: Any = None, **options: Any) -> Value:
    if name == "randint":
        *ends, shape = args if size is None else (*args, size)
        return _made(t, plain(shape), dtype or torch.int64, _drawn(t, ends, options))
    value = [*args, options.get("fill_value")][int(size is None)] if name == "full" else None
    shape = size if size is not None else args[0] if name == "full" else listed(*args)
    return _filled(name, t, plain(shape), value, dtype or (_type_of(value) if name == "full" else None))


def _drawn(t: Tracer, ends: Sequence[Value], options: Mapping[str, Value]) -> Contents:
    """What `randint` draws."""
    low, high = plain([options.get("low", 0), *ends, *(options[key] for key in options.keys() & {"high"})][-2:])
    if isinstance(low, float) or isinstance(high, float):  # as a value of the input is
        return RANDOM
    t.require(at_least(high, low + 1), "there is no number from {low} to below {high}", low=low, high=high)
    return RANDOM._replace(bounds=(low, high - 1))


def _new(name: str, t: Tracer, input: Value, *args: Value, dtype: Any = None, **options: Any) -> Value:
    return _of_size(name, t, *args, dtype=dtype or input.dtype, **options)


def _like(name: str, t: Tracer, input: Value, *args: Value, dtype: Any = None, **options: Any) -> Value:
    value = [*args, options.get("fill_value")][0] if name == "full" else None
    y = _filled(name, t, input.sizes, value, dtype or input.dtype)
    if name == "randint" and not any(isinstance(end, torch.Tensor) for end in args):
        y.contents = _drawn(t, args, options)
    memory_format = options.get("memory_format") or torch.preserve_format
    if memory_format != torch.preserve_format:
        return y.contiguous(memory_format=memory_format)
    if isinstance(y, Traced):
        return memory.follow(t, y, "like the first", [input])
    like = memory.follow(t, t.alias(input), "like the first", [input]).strides
    return y.as_strided(y.shape, like) if like else y


for _name in _FILLS:
    translates(_name, layout="contiguous", reads=0)(partial(_of_size, _name))
    translates(f"new_{_name}", layout="contiguous", reads=0, stores=True)(partial(_new, _name))
    translates(f"{_name}_like", reads=0)(partial(_like, _name))


@translates("new", layout="contiguous", reads=0, stores=True)
def new(t: Tracer, input: Value, *args: Value) -> Value:
    if args and not isinstance(args[0], int | torch.Size):
        return tensor(t, args[0], input.dtype)
    return _of_size("empty", t, *args or (0,), dtype=input.dtype)


@translates("normal", layout="contiguous", stores=True)
def normal(t: Tracer, *args: Value, size: Value = None, dtype: Any = None, **options: Any) -> Value:
    given = [x for x in (*args, *options.values()) if isinstance(x, torch.Tensor)]
    shape = t.broadcast(*map(sizes_of, given)) if given else plain(args[-1] if size is None else size)
    return _made(t, shape, given[0].dtype if given else dtype, RANDOM)


@translates("multinomial", layout="contiguous", reads=0)
def multinomial(t: Tracer, input: Value, num_samples: Value, replacement: bool = False, **options: Any) -> Value:
    t.require(input.ndim in (1, 2), "`multinomial` takes 1 or 2 axes, but gets {shape}", shape=input.sizes)
    count, size = plain(num_samples), input.sizes[-1]
    fits = all_of([at_least(count, 1), at_least(size, 1 if replacement else count)])
    t.require(fits, "cannot draw {count} of {size}", rule="input-too-small", count=count, size=size)
    t.require(at_least(2**24, size), "`multinomial` takes at most 2**24 categories, but gets {size}", size=size)
    return _made(t, (*input.sizes[:-1], count), torch.int64, RANDOM._replace(bounds=(0, size - 1)))


@translates("arange", layout="contiguous", reads=0, stores=True)
def arange(t: Tracer, *args: Value, dtype: Any = None, **options: Any) -> Value:
    names = ["end"] if len(args) == 1 and "end" not in options else ["start", "end", "step"]
    given = {"start": 0, "step": 1} | dict(zip(names, args, strict=False)) | options
    start, end, step = (
        x.item() if isinstance(x := given[name], torch.Tensor) else x for name in ("start", "end", "step")
    )
    is_whole = all(isinstance(x, int) for x in (start, end, step))
    if step == 0 or (end < start if step > 0 else end > start):
        t.refuse(f"`arange` cannot go from {start} to {end} in steps of {step}")
    count = (
        ceil_div(*plain([end - start, step] if step > 0 else [start - end, -step]))
        if is_whole
        else plain(math.ceil((end - start) / step))
    )
    known = Contents()
    if is_whole:
        ends = plain(start), plain(start) + plain(step) * (count - 1)
        known = Contents(bounds=ends if step > 0 else ends[::-1], tight=True)
    return _made(t, [count], dtype or (torch.int64 if is_whole else None), known)


def _line(position: int, keyword: str, t: Tracer, *args: Value, dtype: Any = None, **options: Any) -> Value:
    length, name = plain(t.calls[-1].argument(position, keyword)), t.calls[-1].operation
    if name == "randperm":
        return _made(t, [length], dtype or torch.int64, RANDOM._replace(bounds=(0, length - 1), tight=True))
    return _made(t, [length // 2 + 1 if name == "fft_rfftfreq" else length], dtype, Contents())


_LINE: dict[str, Any] = {"layout": "contiguous", "reads": 0, "stores": True}
translates("linspace logspace", **_LINE)(partial(_line, 2, "steps"))
translates("randperm fft_fftfreq fft_rfftfreq", **_LINE)(partial(_line, 0, "n"))
translates("hann_window hamming_window blackman_window bartlett_window kaiser_window", **_LINE)(
    partial(_line, 0, "window_length")
)


@translates("eye", layout="contiguous", reads=0)
def eye(t: Tracer, n: Value, m: Value = None, *, dtype: Any = None, **placement: Any) -> Value:
    return _made(t, plain([n, n if m is None else m]), dtype, Contents(bounds=(0, 1)))


@translates("tensor as_tensor scalar_tensor asarray", reads=0, stores=True)
def tensor(t: Tracer, data: Value, dtype: Any = None, *device: Any, **placement: Any) -> Value:
    if isinstance(data, torch.Tensor):
        return t.traced(data).to(dtype or data.dtype)
    numbers = mapped(data, lambda x: x.item() if isinstance(x, torch.Tensor) else x)
    dtype = dtype or reduce(torch.promote_types, map(_type_of, leaves(data)), torch.bool)
    if not any(isinstance(number, Symbolic) for number in leaves(numbers)):
        return torch.tensor(numbers, dtype=dtype, device=t.example.device)
    numbers = mapped(numbers, partial(contents.as_element, dtype))
    y = _made(t, contents.shape_of(numbers), dtype, contents.of_numbers(numbers))
    return y.lay_out(strides.dense(y.sizes))


@translates("new_tensor", reads=0, stores=True)
def new_tensor(t: Tracer, input: Value, data: Value, dtype: Any = None, **placement: Any) -> Value:
    if not any(isinstance(leaf, Symbolic | Traced) for leaf in leaves(data)):
        return torch.tensor(data, dtype=dtype or input.dtype, device=input.device)
    return tensor(t, data, dtype or input.dtype)
