"""Asks PyTorch itself, on tensors that have shapes and no data."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import torch

from convspec.dims import Shape, Size, evaluate
from convspec.readers.pytorch.proxy import Traced, leaves
from convspec.readers.pytorch.sizes import Free

T = TypeVar("T")
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


class Call(NamedTuple):
    target: Callable[..., Any] | str
    """A function, or the name of a tensor's method."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        return self.target if isinstance(self.target, str) else str(self.target.__name__)

    @property
    def inputs(self) -> list[Traced]:
        return self.arguments(Traced)

    def arguments(self, kind: type[T]) -> list[T]:
        """Those of one type, however deeply they are nested."""
        return [leaf for leaf in leaves((self.args, self.kwargs)) if isinstance(leaf, kind)]

    def without_data(self, sizes: Mapping[str, int], *, strided: bool = False) -> Any:
        def blank(value: Any) -> Any:
            if isinstance(value, Traced):
                return value.strided.detach() if strided else empty(value, sizes)
            if isinstance(value, Free):
                return evaluate(value.ratio.numerator, sizes) // value.ratio.denominator
            if isinstance(value, slice):
                return slice(blank(value.start), blank(value.stop), blank(value.step))
            if isinstance(value, list | tuple):
                return (list if isinstance(value, list) else tuple)(map(blank, value))
            return value.to("meta") if isinstance(value, torch.Tensor) else value

        args, kwargs = blank(self.args), {key: blank(value) for key, value in self.kwargs.items()}
        with warnings.catch_warnings(action="ignore"):
            if isinstance(self.target, str):
                return getattr(args[0], self.target)(*args[1:], **kwargs)
            if self.name in _RECURRENT and isinstance(args[-1], bool):
                return _recurrent(self.target, *args, **kwargs)
            return self.target(*args, **kwargs)


def _recurrent(function: Callable[..., Any], x: Any, *others: Any, **kwargs: Any) -> tuple[Any, ...]:
    """PyTorch takes every step even without data, which takes minutes for audio. One tells the shapes."""
    batch_first = others[-1]
    y, *states = function(x[:, :1] if batch_first else x[:1], *others, **kwargs)
    return y.expand(*x.shape[:2], -1), *states


def empty(x: Traced, sizes: Mapping[str, int]) -> Any:
    return torch.empty([evaluate(size, sizes) for size in x.tensor.shape or ()], device="meta")


def sample(names: Sequence[str], index: int = 0) -> dict[str, int]:
    """Sizes that most networks accept, or for `index` 1, others that have nothing in common with them."""
    return {name: 1009 + 30 * n if index else 960 * (n + 1) for n, name in enumerate(names)}


def result_of(call: Call, names: Sequence[str]) -> tuple[Any, list[Shape]] | None:
    """What PyTorch gives for a call, and the shape of each tensor in that; None if it cannot say.

    With free sizes it runs twice, and each size must be constant, or follow a size that went in.
    """
    samples = [sample(names, index) for index in range(2 if names else 1)]
    known: list[Size] = [size for x in call.inputs for size in x.tensor.shape or ()]
    known += [size.ratio.numerator for size in call.arguments(Free) if not size.is_float]
    formulas = {tuple(evaluate(size, sizes) for sizes in samples): size for size in known}
    try:
        results = [call.without_data(sizes) for sizes in samples]
        found = [[y.shape for y in leaves(result) if isinstance(y, torch.Tensor)] for result in results]
        shapes = [
            tuple(sizes[0] if len(set(sizes)) == 1 else formulas[sizes] for sizes in zip(*versions, strict=True))
            for versions in zip(*found, strict=True)
        ]
    except Exception:  # it needs data, or the samples do not suit it
        return None
    return (results[0], shapes) if shapes and all(shapes) else None
