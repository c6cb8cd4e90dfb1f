"""Questions about a tensor, whose answers are no tensors."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import all_of, equal, product
from convspec.readers.pytorch import contents, memory
from convspec.readers.pytorch.operators.table import Value, translates
from convspec.readers.pytorch.sizes import FreeFloat, as_number
from convspec.readers.pytorch.tensor import Traced, mapped, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


@translates("""is_floating_point is_complex is_signed is_conj is_neg is_inference is_pinned element_size itemsize
result_type get_device layout is_cpu is_mps is_xpu is_xla is_mkldnn is_sparse_csr is_leaf grad grad_fn names base
version has_names storage_offset retain_grad register_hook dtype device is_cuda is_meta is_sparse ndim dim""")
def of_type(t: Tracer, *args: Value) -> Value:
    """It depends only on the rank, the element type and the device."""
    blanks = mapped(args, lambda x: t.example.new_empty([1] * x.ndim, dtype=x.dtype) if isinstance(x, Traced) else x)
    return t.calls[-1].function(*blanks)


@translates("numel")
def numel(t: Tracer, input: Value) -> Value:
    return input.numel()


@translates("size shape", stores=True)
def size(t: Tracer, input: Value, dim: Value = None) -> Value:
    return input.shape if dim is None else input.size(t.axis(dim, input.ndim))


@translates("len")
def length(t: Tracer, input: Value) -> int:
    return len(input)


@translates("set")
def set_attribute(t: Tracer, input: Value, value: Value) -> None:
    if t.calls[-1].function.__self__.__name__ == "data":
        t.change(input, **t.traced(value).attributes)


@translates("stride")
def stride(t: Tracer, input: Value, dim: Value = None) -> Value:
    if not t.builder.decide(all_of([input.strides_hold, memory.is_exact(input)])):
        t.unsupported("stride", "where the order in memory is not known")
    steps = tuple(as_number(t, step) for step in input.strides)
    return steps if dim is None else steps[dim]


@translates("is_contiguous")
def is_contiguous(t: Tracer, input: Value, memory_format: Any = torch.contiguous_format) -> bool:
    if memory_format != torch.contiguous_format and input.ndim != (4 if memory_format == torch.channels_last else 5):
        return False
    wanted = memory.in_format(input.sizes, memory_format)
    if t.builder.assumed.always(input.strides_hold):
        return t.builder.decide(memory.lies_as((input.sizes, input.strides), wanted))
    if answer := t.builder.guess(on_data=False):
        t.change(input, strides=wanted, strides_hold=True, unit_strides_hold=False)
    return answer


@translates("item")
def item(t: Tracer, input: Value) -> Value:
    t.require(equal(product(input.sizes), 1), "a tensor of {shape} is not one number", shape=input.sizes)
    known = input.contents
    if known.values is not None:
        return known.values.flat[0]
    if known.bounds and known.bounds[0] == known.bounds[1] and input.dtype != torch.bool:
        return as_number(t, known.bounds[0])
    if input.dtype == torch.bool:
        return t.builder.guess(on_data=known.from_data)
    return _unknown(t, input)


def _unknown(t: Tracer, x: Traced) -> FreeFloat:
    t.builder.not_convertible("`item` makes the code depend on a tensor's values")
    compute = partial(t.builder.give_up, "it needs a number that depends on a tensor's values")
    return FreeFloat(t, None, compute, from_data=x.contents.from_data)


@translates("tolist")
def to_list(t: Tracer, input: Value) -> Value:
    if not input.ndim:
        return item(t, input)
    if input.contents.values is not None:
        return input.contents.values.tolist()
    shape = [t.builder.number(size) for size in input.sizes]
    return mapped(torch.empty(shape).tolist(), lambda _: _unknown(t, input))


def _as_python(kind: type, t: Tracer, input: Value) -> Value:
    if t.calls[-1].name == "__index__" and input.is_floating_point():  # PyTorch's parser tries it, and goes on
        raise TypeError("only integer tensors of a single element can be converted to an index")
    number = item(t, input)
    if kind is bool and isinstance(number, FreeFloat) and not number.quotient:
        return t.builder.guess(on_data=input.contents.from_data)
    return kind(number)


for _name, _kind in {"bool": bool, "int": int, "index": int, "float": float}.items():
    translates(f"__{_name}__")(partial(_as_python, _kind))
translates("is_nonzero")(partial(_as_python, bool))


@translates("equal allclose")
def are_equal(t: Tracer, input: Value, other: Value, *tolerances: Any, **options: Any) -> bool:
    if t.calls[-1].operation == "allclose":
        t.broadcast(input.sizes, sizes_of(other))
    elif input.shape != other.shape:
        return False
    return t.builder.guess(on_data=input.contents.from_data or contents.of(other).from_data)


@translates("assert assert_async")
def assertion(t: Tracer, condition: Value, message: str = "") -> None:
    assert condition, message


@translates("numpy array")
def to_numpy(t: Tracer, input: Value, *args: Any, **options: Any) -> Value:
    t.unsupported("numpy", "of a tensor, which makes the code depend on its values")
