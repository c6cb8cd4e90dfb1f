"""Values that do not depend on an input's contents: weights, and whatever is computed from shapes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from convspec import limits
from convspec.diagnostics import fault
from convspec.dims import Shape, fixed, shape_text
from convspec.layers import Array
from convspec.readers.importing.errors import MALFORMED, Unsupported, invalid, problem
from convspec.readers.importing.layer_spec import StoredWeight

EAGER_VALUES = 64  # a value up to this size is worked out at once


class ConstTensor:
    """A tensor whose values do not depend on an input's.

    Its array is made on first use, so that checking reads no weights.
    An array of Python objects holds formulas of the free sizes among its numbers.
    """

    def __init__(
        self, shape: tuple[int, ...], make: Callable[[], Any] | None, dtype: str | None = None, *, learned: bool = False
    ) -> None:
        if any(size < 0 for size in shape):
            raise ValueError(f"a tensor has the shape {shape_text(shape)}")
        self.shape = shape
        self.size = math.prod(shape)
        self.learned = learned
        """Whether it comes from the model's initializers, and so counts as parameters."""
        self.dtype = dtype
        """ONNX's element type. The array may have a wider one."""
        self.is_available = make is not None
        """False if its values are left out, or are external data that is missing."""
        self.largest = shape
        """The largest shape on the way to its array."""
        self._make = make
        self._sources: tuple[ConstTensor, ...] = ()
        """The constants whose arrays `make` reads."""

    @classmethod
    def of(cls, values: Any, dtype: str | None = None, *, learned: bool = False) -> ConstTensor:
        array = np.asarray(values)
        if array.dtype == object and all(isinstance(item, int | float) for item in array.flat):
            array = array.astype(np.float32 if any(isinstance(item, float) for item in array.flat) else np.int64)
        constant = cls(array.shape, lambda: array, dtype, learned=learned)
        constant.array = array
        return constant

    @classmethod
    def derived(cls, shape: Shape, function: Callable[..., Any], *sources: ConstTensor) -> ConstTensor:
        """What `function` makes of the sources' arrays. Formulas and small values are worked out at once."""
        constant = cls.deferred(shape, function, *sources)
        if any(source.is_symbolic for source in sources):
            check_short(constant.largest)
        elif constant.size > EAGER_VALUES or not all(source.is_loaded for source in sources):
            return constant
        return cls.of(constant.array, learned=constant.learned)

    @classmethod
    def deferred(cls, shape: Shape, function: Callable[..., Any], *sources: ConstTensor) -> ConstTensor:
        """`derived`, where nothing is worked out until it is needed."""

        def make() -> Any:
            with np.errstate(all="ignore"):
                return function(*(source.array for source in sources))

        has_values = all(source.has_values for source in sources)
        learned = any(source.learned for source in sources)
        constant = cls(tuple(map(fixed, shape)), make if has_values else None, learned=learned)
        constant.largest = max([constant.shape, *(source.largest for source in sources)], key=math.prod)
        constant.is_available = all(source.is_available for source in sources)
        constant._sources = sources
        return constant

    @classmethod
    def rearranged(cls, function: Callable[..., Any], *sources: ConstTensor) -> ConstTensor:
        """`derived`, for a function that only moves values about. A trial on items of no bytes gives the shape."""
        for source in sources:
            source.check_size()
        return cls.derived(np.shape(function(*(np.empty(source.shape, []) for source in sources))), function, *sources)

    def mapped(self, function: Callable[[Array], Any]) -> ConstTensor:
        return ConstTensor.derived(self.shape, function, self)

    def reshaped(self, *shape: int) -> ConstTensor:
        return self if shape == self.shape else ConstTensor.rearranged(lambda array: array.reshape(shape), self)

    @property
    def has_values(self) -> bool:
        return self._make is not None

    @property
    def is_loaded(self) -> bool:
        return "array" in vars(self)

    @property
    def is_symbolic(self) -> bool:
        return self.is_loaded and self.array.dtype == object

    @property
    def is_readable(self) -> bool:
        """Whether checking may ask for its values. Floats that are missing are taken for weights, and left alone."""
        is_weight = not self.is_available and "float" in (self.dtype or "")
        return not is_weight and math.prod(self.largest) <= limits.ONNX_INDICES

    @property
    def names(self) -> frozenset[str]:
        """The names of the sizes among its values."""
        return frozenset().union(
            *(getattr(item, "names", ()) for item in (self.array.flat if self.is_symbolic else ()))
        )

    @cached_property
    def array(self) -> Array:
        """Its values. Its sources are computed in a loop, since a chain of them may be longer than Python's stack."""
        pending = [self]
        while pending:
            last = pending[-1]
            if last._make is None:
                raise ValueError("the file has no values for one of its inputs")
            last.check_size()
            if missing := next((source for source in last._sources if not source.is_loaded), None):
                pending.append(missing)
            else:
                pending.pop().array = np.asarray(last._make())
        return self.array

    def check_size(self) -> None:
        if 4 * self.size > limits.EXECUTOR_BYTES:
            limit = f"the limit of {limits.EXECUTOR_BYTES // 2**30} GiB"
            raise fault("limit-exceeded", f"a constant of shape {shape_text(self.shape)} is larger than {limit}")

    def items(self) -> list[Any]:
        """The values of a list of sizes, axes or the like."""
        check_short(self.largest)
        return [as_written(item) for item in self.array.flat]

    def weight(self) -> StoredWeight:
        def load() -> Array:
            try:
                array = self.array
                return array if array.dtype.kind == "f" else array.astype(np.float32)
            except Unsupported as error:
                raise fault("weights", f"convspec cannot compute a weight {error}") from None
            except MALFORMED as error:
                raise invalid(f"a weight of shape {shape_text(self.shape)} is corrupt: {problem(error)}") from None

        return StoredWeight(load if self.has_values else None, self.shape)


def check_short(*shapes: tuple[int, ...]) -> None:
    """Refuse a large tensor among sizes or axes, since those are worked out while checking."""
    if math.prod(longest := max(shapes, key=math.prod)) > limits.ONNX_LIST:
        raise Unsupported(f"with a tensor of shape {shape_text(longest)} among sizes or axes")


def as_written(value: Any) -> Any:
    """A NumPy number as its author wrote it: the float32 nearest to 0.1 is 0.1."""
    if isinstance(value, np.float32):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value
