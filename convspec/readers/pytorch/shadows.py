"""Python's own functions on free sizes.

`int(h / 2)`, `max(h, w)` and `math.sqrt(n)` would each need a real number. The first time that one does, versions that
give formulas are put into the globals of the Python module that called it, for as long as the trace lasts.
"""

from __future__ import annotations

import ast
import builtins
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np
import torch

from convspec.readers.pytorch import frames
from convspec.readers.pytorch.sizes import (
    FreeFloat,
    FreeInt,
    Sizes,
    Symbolic,
    applied,
    arithmetic,
    concrete,
    greatest,
    is_number,
    least,
    plain,
    square_root,
)
from convspec.readers.pytorch.tensor import Traced, leaves

_ABSENT = object()
_fresh_hashes = count(2**40)


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Traced) else value


def _to_int(value: Any = 0, *more: Any, **options: Any) -> Any:
    value = _number(value)
    if isinstance(value, FreeFloat) and value.from_data:
        return value
    return math.trunc(value) if isinstance(value, Symbolic) else int(value, *more, **options)


def _to_float(value: Any = 0) -> Any:
    return arithmetic("mul", value, 1.0) if isinstance(value := _number(value), Symbolic) else float(value)


def _type_of(*args: Any, **options: Any) -> Any:
    if len(args) != 1:
        return type(*args, **options)
    found = args[0].__class__ if isinstance(args[0], Symbolic | Sizes) else type(args[0])
    found = torch.Tensor if found is Traced else int if hasattr(args[0], "read_at") else found
    return _SHADOWS.get(id(found), found) if found in (int, float) else found


def _class_like(real: type, call: Callable[..., Any]) -> type:
    """Calling it calls `call`. As a class, it stands for `real`."""

    class Like(type):
        def __call__(cls, *args: Any, **options: Any) -> Any:
            return call(*args, **options)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

        def __subclasscheck__(cls, other: type) -> bool:
            return other is cls or issubclass(other, real)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is real

        def __hash__(cls) -> int:
            return hash(real)

    return Like(real.__name__, () if real is range else (real,), {"dtype": np.dtype(real)})


def _range(*args: Any) -> Any:
    """A loop takes a fixed number of turns, but its counter may be a formula, as in `range(0, n, n)`."""
    free = [arg for arg in map(_number, args) if isinstance(arg, FreeInt)]
    if not free or len(args) == 1:
        return range(*args)
    start, stop, step = (*map(_number, args), 1)[:3]
    turns = greatest(-((start - stop) // step), 0)
    return [start + step * turn for turn in range(concrete(turns))]


def _on_formulas(real: Callable[..., Any], symbolic: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        args = tuple(map(_number, args))
        if not any(isinstance(arg, Symbolic) for arg in args):
            return real(*args)
        return symbolic(*args) if symbolic else applied(real, *args)

    return function


def _gcd(*numbers: Any) -> int:
    """Only the remainders by the fixed numbers matter, and they are few."""
    fixed = math.gcd(*(n for n in numbers if not isinstance(n, Symbolic)))
    return math.gcd(fixed, *(concrete(n % fixed if fixed else n) for n in numbers))


def _whole_float(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: rounding(value) * 1.0


class _OldConstructor:
    """`torch.FloatTensor(h, w)` and its like, which no `__torch_function__` sees."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not any(isinstance(leaf, Symbolic | Traced) for leaf in leaves(args)):
            return self._real(*args, **options)
        is_shape = isinstance(args[0], int | torch.Size)
        return (torch.empty if is_shape else torch.tensor)(*args, dtype=self._real().dtype)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class _ModuleLike(ModuleType):
    def __init__(self, real: ModuleType, **own: Any) -> None:
        super().__init__(real.__name__)
        vars(self).update(own, __getattr__=lambda name: getattr(real, name))


_MATH = {
    "sqrt": _on_formulas(math.sqrt, square_root),
    "isqrt": _on_formulas(math.isqrt, lambda n: math.floor(square_root(n))),
    "gcd": _on_formulas(math.gcd, _gcd),
    "pow": _on_formulas(math.pow, lambda a, b: a**b * 1.0),
    "fabs": _on_formulas(math.fabs, lambda a: abs(a) * 1.0),
    **{name: _on_formulas(getattr(math, name), getattr(math, name)) for name in ("floor", "ceil", "trunc")},
    **{name: _on_formulas(getattr(math, name)) for name in ("log", "log2", "log10", "exp", "sin", "cos", "hypot")},
}
_UFUNCS: dict[str, Callable[..., Any]] = {
    "ceil": _whole_float(math.ceil),
    "floor": _whole_float(math.floor),
    "trunc": _whole_float(math.trunc),
    "rint": _whole_float(round),
    "sqrt": square_root,
    "absolute": abs,
    "negative": operator.neg,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "maximum": greatest,
    "minimum": least,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_BUILTINS = {
    "int": _class_like(int, _to_int),
    "float": _class_like(float, _to_float),
    "type": _class_like(type, _type_of),
    "len": lambda value: value.shape[0] if isinstance(value, Traced) and value.ndim else len(value),
    "range": _class_like(range, _range),
    "max": greatest,
    "min": least,
}
_CONSTRUCTORS = {name: _OldConstructor(getattr(torch, name)) for name in ("Tensor", "FloatTensor", "LongTensor")}
_SHADOWS: dict[int, Any] = {
    id(math): _ModuleLike(math, **_MATH),
    **{id(getattr(math, name)): function for name, function in _MATH.items()},
    **{id(getattr(builtins, name)): function for name, function in _BUILTINS.items()},
}
_TORCH = _ModuleLike(torch, **_CONSTRUCTORS)


class Shadows:
    def __init__(self, restart: Callable[[], NoReturn]) -> None:
        self._restart = restart
        self._hidden: dict[tuple[int, str], tuple[dict[str, Any], Any]] = {}

    def install_for_caller(self, *, for_constructor: bool = False) -> None:
        """Start the call again, if the code that needs a number names anything that could do without."""
        frame = next(iter(frames.model_frames()), None)
        if frame is not None and self._install(frame.f_globals, frame.f_code.co_names, for_constructor):
            self._restart()

    def install_ahead(self, functions: Mapping[FunctionType, frozenset[str]]) -> None:
        """`type(h) is int` asks a size nothing, and TorchScript would not know a traced tensor for one."""
        for function, names in functions.items():
            namespace = function.__globals__
            scripted = [name for name in names if type(namespace.get(name)) is torch.jit.ScriptFunction]
            asks_type = "type" in names and not names.isdisjoint(("int", "float", "Size", "Tensor"))
            self._install(namespace, [*scripted, *(["type"] if asks_type else [])])

    def _install(self, namespace: dict[str, Any], names: Iterable[str], for_constructor: bool = False) -> bool:
        before, names = len(self._hidden), set(names)
        for name in names | ({"int", "float", "type"} if names & {"int", "float", "type"} else set()):
            real = namespace.get(name, vars(builtins).get(name))
            shadow = _SHADOWS.get(id(real))
            if type(real) is torch.jit.ScriptFunction:
                shadow = getattr(real, "_torchdynamo_inline", None)  # the Python that it was compiled from
            elif real is torch and not names.isdisjoint(_CONSTRUCTORS) and for_constructor:
                shadow = _TORCH
            if shadow is not None:
                self._hidden[id(namespace), name] = namespace, namespace.get(name, _ABSENT)
                namespace[name] = shadow
        return len(self._hidden) > before

    def remove(self) -> None:
        for (_, name), (namespace, real) in self._hidden.items():
            if real is _ABSENT:
                del namespace[name]
            else:
                namespace[name] = real
        self._hidden.clear()

    def ufunc(self, function: Any, method: str, inputs: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
        """A NumPy function of symbolic numbers."""
        symbolic = _UFUNCS.get(function.__name__)
        if method == "__call__" and not options and all(map(is_number, inputs)):
            numbers = [each if isinstance(each, Symbolic) else plain(each) for each in inputs]
            return symbolic(*numbers) if symbolic else applied(function, *numbers)
        return getattr(function, method)(*map(concrete, inputs), **options)

    def hash_of(self, number: Any) -> int:
        """Looking a size up in a set or a dict is a branch for each number among the keys."""
        frame = next(iter(frames.model_frames()), None)
        node = frame and frames.expression_at(frame)
        if frame is None or node is None:
            return hash(number.concrete())
        if isinstance(node, ast.Call) and hasattr(frames.value_of(node.func, frame), "cache_info"):
            return next(_fresh_hashes)  # a memoized function, which may as well miss
        container = frames.searched_by(node)
        if isinstance(container, ast.Dict) and None not in container.keys:
            container = ast.copy_location(ast.List([key for key in container.keys if key], ast.Load()), container)
        keys = frames.value_of(container, frame) if container else frames.UNKNOWN
        if not isinstance(keys, Iterable):
            return hash(number.concrete())
        for key in leaves([*keys]):
            if is_number(key) and not isinstance(key, Symbolic) and number == key:
                return hash(key)
        return 0  # so that `==` decides between free sizes
