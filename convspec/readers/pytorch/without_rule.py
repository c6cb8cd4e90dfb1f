"""What PyTorch itself can say of an operator: its element types, its own Python, and its shapes at fixed sizes."""

from __future__ import annotations

import math
from functools import cache
from types import FunctionType
from typing import TYPE_CHECKING, Any

import torch

from convspec import limits
from convspec.diagnostics.words import shortened
from convspec.readers.pytorch import memory
from convspec.readers.pytorch.operators import TorchCall, has_tag
from convspec.readers.pytorch.sizes import FreeFloat, FreeInt, concrete
from convspec.readers.pytorch.tensor import Traced, dtype_name, leaves, mapped

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

_MOST_REAL_VALUES = 2**22  # beyond this it is quicker to load PyTorch's kernels for tensors without data


def probe(t: Tracer, call: TorchCall) -> Any:
    """What the call gives for tensors with one value each. It settles element types, and faults in the arguments."""

    def smallest(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return torch.ones([1] * value.ndim, dtype=value.dtype)
        return 1 if isinstance(value, FreeInt) else 1.0 if isinstance(value, FreeFloat) else value

    kwargs = {key: value for key, value in call.kwargs.items() if key not in ("out", "generator")}
    try:
        return call.function(*mapped(call.args, smallest), **mapped(kwargs, smallest))
    except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
        _refuse(t, call, error)


def _refuse(t: Tracer, call: TorchCall, error: Exception) -> None:
    t.refuse(f"PyTorch refuses this `{call.shown}`: {shortened(' '.join(str(error).split()), 200)}")


def is_python(t: Tracer, call: TorchCall) -> bool:
    """Whether the operator is written in Python, and has not just handed its call back."""
    is_echo = len(t.calls) > 1 and t.calls[-2].function is call.function
    return isinstance(call.function, FunctionType) and not is_echo


def traced_through(t: Tracer, call: TorchCall) -> Any:
    """An operator such as `multi_head_attention_forward` is read as the model is."""
    with t.mode:
        return _undispatched(call.function)(*call.args, **call.kwargs)


@cache
def _undispatched(function: FunctionType) -> FunctionType:
    """A copy that does its own work, where the function itself would hand the call straight back."""
    checks = {f"has_torch_function{kind}": lambda *_: False for kind in ("", "_unary", "_variadic")}
    names = function.__globals__ | checks
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def asked_of_pytorch(t: Tracer, call: TorchCall, form: str) -> Any:
    """The operator's result at the sizes of this path, which must be few."""
    name, assumed = call.shown, t.builder.assumed
    sizes = [size for x in call.inputs for size in x.sizes] + [n.size for n in call.arguments(FreeInt)]
    free = [size for size in sizes if not isinstance(size, int)]
    if any(assumed.values(size, limits.TRACE_PATHS) is None for size in free):
        t.unsupported(name, f"{form} on free sizes".lstrip())
    if has_tag(call.name, "dynamic_output_shape") and name not in ("index", "repeat_interleave"):
        t.unsupported(name, "where the size of its result depends on a tensor's values")
    shapes = {id(x): [t.builder.number(size) for size in x.sizes] for x in call.inputs}
    is_small = sum(map(math.prod, shapes.values())) <= _MOST_REAL_VALUES

    def run(make: Any, device: str) -> Any:
        def real(value: Any) -> Any:
            if isinstance(value, Traced):
                return make(shapes[id(value)], device=device).to(value.dtype)
            if isinstance(value, torch.Tensor):
                return value.to(device, copy=True)
            return 1.0 if isinstance(value, FreeFloat) and value.from_data else concrete(value)

        return call.function(*mapped(call.args, real), **mapped(call.kwargs, real))

    results: list[Any] = []
    errors = []
    for make, device in [(torch.zeros, "cpu"), (torch.rand, "cpu"), (torch.empty, "meta")][0 if is_small else 2 :]:
        if device == "cpu" or not results:
            try:
                results.append(run(make, device))
            except Exception as error:  # an error in the sizes is one for any values, and for none
                errors.append(error)
    if not results and not is_small and isinstance(errors[0], NotImplementedError):
        t.unsupported(name, f"{form} on tensors this large".lstrip())
    if not results:
        _refuse(t, call, errors[0])
    found = [[(y.shape, y.dtype) if isinstance(y, torch.Tensor) else y for y in leaves(each)] for each in results]
    tensors = [y for y in leaves(results[0]) if isinstance(y, torch.Tensor)]
    if found[0] != found[-1] or not tensors:
        t.unsupported(name, "where its result depends on a tensor's values")
    are_contiguous = all(map(memory.is_dense, call.inputs))  # as those of the runs were
    made = iter(leaves(t.result(*(y.shape for y in tensors))))

    def traced(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        y = t.without_values(next(made), form)
        y.tensor.dtype = dtype_name(value.dtype)
        return y.lay_out(value.stride() if is_small and are_contiguous else None, *call.inputs)

    return mapped(results[0], traced)
