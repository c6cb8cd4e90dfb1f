"""NumPy for forward passes, imported on first use so that checking a file never pays for it."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from convspec.diagnostics import ConvspecError


class _Numpy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that inspect modules must not trigger the import
            raise AttributeError(name)
        value = getattr(importlib.import_module("numpy"), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import numpy as np
else:
    np = _Numpy()

Array: TypeAlias = "np.ndarray[Any, Any]"
Weights: TypeAlias = Mapping[str, Array]

__all__ = ["Array", "Refused", "Weights", "erf", "np", "real_axes"]


class Refused(ConvspecError):
    """A forward pass cannot run on the arrays that it was given."""


def real_axes(x: Array, axes: Iterable[Any]) -> tuple[int, ...]:
    """`axes` counted from 0. Each must be one of the array's, and named once."""
    found = tuple(range(x.ndim)[int(axis)] for axis in axes)
    if len(set(found)) < len(found):
        raise Refused("an axis is named twice")
    return found


def erf(x: Array) -> Array:
    """NumPy has none. Abramowitz and Stegun, 7.1.26: the error is below 1.5e-7."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return np.asarray(np.sign(x) * (1 - series * np.exp(-x * x)))
