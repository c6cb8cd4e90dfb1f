"""Sizes that depend on a tensor's values, such as how many of a mask's are true."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import Size, symbol
from convspec.graph import Tensor
from convspec.readers.pytorch.sizes import FreeFloat
from convspec.readers.pytorch.tensor import Traced, mapped

if TYPE_CHECKING:
    from convspec.readers.pytorch.operators import TorchCall


class DataDependentSizes:
    """Each gets a name. A mask that is worked out twice, as in `y[x > 0] = x[x > 0]`, is one mask."""

    def __init__(self) -> None:
        self._names: dict[tuple[int, str], Size] = {}
        self._numbers: dict[Tensor | str, int] = {}
        """Tensors with one number hold the same values. So do all the results of a call that is written alike."""

    def of(self, x: Traced, what: str) -> Size:
        return self._names.setdefault((self._number(x.tensor), what), symbol(f"count_{len(self._names) + 1}"))

    def follow(self, call: TorchCall, y: Any) -> None:
        makes_masks = isinstance(y, Traced) and (y.tensor.dtype == "bool" or call.operation == "getitem")
        if makes_masks and not call.is_random and y.tensor not in self._numbers:
            written = f"{call.name}{mapped((call.args, call.kwargs), self._text)}"
            self._numbers[y.tensor] = self._number(written)

    def _text(self, value: Any) -> Any:
        if isinstance(value, Traced):
            return f"#{self._number(value.tensor)}"
        is_opaque = isinstance(value, FreeFloat | torch.Tensor) or hasattr(value, "__array__")
        return f"?{len(self._numbers)}" if is_opaque else value

    def _number(self, key: Tensor | str) -> int:
        return self._numbers.setdefault(key, len(self._numbers))
