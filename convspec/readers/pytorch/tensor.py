"""What `forward` gets in place of a tensor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch

from convspec.dims import Condition, Shape, Size, all_of, shape_text
from convspec.graph import Tensor
from convspec.readers.pytorch.sizes import FixedInt, FreeInt, TensorAxis, as_shape

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


Bounds = tuple[Size, Size]


class Contents(NamedTuple):
    """What is known of a tensor's values. It matters where they become a size, a branch or an index."""

    from_data: bool = False
    """They depend on the input's values or on random numbers, and not only on its sizes."""
    values: Any = None
    """All of them, as a NumPy array of numbers and symbolic numbers, if there are only a few."""
    bounds: Bounds | None = None
    """They are whole numbers, and none lies outside these."""
    tight: bool = False
    """Both bounds are reached."""
    from_input: bool = False
    """They come from the input's values, which are taken to be valid. Random numbers and positions are not."""


INPUT = Contents(from_data=True, from_input=True)
RANDOM = Contents(from_data=True)


def mixed(*sources: Contents) -> Contents:
    """Of values that are worked out from these in a way that is not followed."""
    return Contents(any(each.from_data for each in sources), from_input=any(each.from_input for each in sources))


class Traced(torch.Tensor):  # type: ignore[misc]
    """It is a `torch.Tensor`, so that code which asks `isinstance` takes the branch that it really takes."""

    is_meta = is_cuda = is_nested = is_sparse = is_quantized = requires_grad = False
    __hash__ = object.__hash__

    def __new__(cls, tracer: Tracer, tensor: Tensor) -> Any:
        return torch.Tensor._make_subclass(cls, _blank(is_scalar=not tensor.shape))

    def __init__(self, tracer: Tracer, tensor: Tensor) -> None:
        self.tracer = tracer
        self.tensor = tensor
        """Its value now: an operator that works in place puts another here."""
        self.strides: Shape | None = None
        """On the CPU. None where they are not followed."""
        self.strides_hold: Condition = False
        """The sizes at which `strides` are right. At others, such as a batch of 1, PyTorch may choose another order.

        A result inherits its operands' conjuncts as they are. Nested in new ones, they would double at each skip.
        """
        self.unit_strides_hold: Condition = False
        """Among those, the sizes at which the strides of axes of size 1 are right too.

        They address nothing, but PyTorch reads them when it chooses a result's order.
        """
        self.is_in_a_format = False
        """At any size it is either contiguous or channels last, as the result of a convolution is."""
        self.contents = INPUT
        self.stale: str | None = None
        """An operator without values that is added once it is read, such as a write through another view."""
        self.views: list[Traced] = [self]
        """Everything that shares its memory."""
        self.pieces: dict[object, int] = {}
        """Which piece of each split it lies in. Other pieces of the same split do not overlap it."""

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return traced_in((args, kwargs))[0].tracer.call(function, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Reached only by code that goes around Python, and would compute on data that is not there."""
        return traced_in((args, kwargs))[0].tracer.bypassed(operator.__name__.partition(".")[0], args)

    def update(self, attributes: Mapping[str, Any]) -> None:
        for name, value in attributes.items():
            setattr(self, name, value)

    def lay_out(self, strides: Shape | None, *sources: Any, where: Condition = True, units: Condition = True) -> Self:
        """Give it strides that were worked out from those of `sources`, and are right `where` those are."""
        traced = [x for x in sources if isinstance(x, Traced)]
        holds = strides is not None and all_of([where, *(x.strides_hold for x in traced if x.strides is not None)])
        self.unit_strides_hold = strides is not None and all_of([units, *(x.unit_strides_hold for x in traced)])
        self.strides, self.strides_hold, self.is_in_a_format = strides, holds, False
        return self

    @property
    def attributes(self) -> dict[str, Any]:
        """What another tensor must take over in order to become this one."""
        names = ("tensor", "strides", "strides_hold", "unit_strides_hold", "is_in_a_format", "contents")
        return {name: getattr(self, name) for name in names}

    def share_memory_of(self, other: Traced) -> None:
        if self.views is not other.views:
            self.views = other.views
            self.views.append(self)
        self.pieces = other.pieces | self.pieces

    def overlapping(self) -> list[Traced]:
        others = (view for view in self.views if view is not self)
        return [view for view in others if all(self.pieces.get(split, n) == n for split, n in view.pieces.items())]

    @property
    def sizes(self) -> Shape:
        return tuple(map(self.tracer.builder.assumed.simplified, self.tensor.shape or ()))

    @property
    def shape(self) -> Any:
        if not self.tracer.calls:  # it is the model that asks, and not an operator's rule
            self.tracer.builder.graph.measured.add(self.tensor.name)
        read = ((size, TensorAxis(self.tensor, axis)) for axis, size in enumerate(self.sizes))
        return as_shape([FixedInt.of(n, at) if isinstance(n, int) else FreeInt(self.tracer, n, at) for n, at in read])

    @property
    def ndim(self) -> int:
        return len(self.tensor.shape or ())

    @property
    def dtype(self) -> Any:
        return getattr(torch, self.tensor.dtype or "float32")

    @property
    def device(self) -> Any:
        return self.tracer.example.device

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> Any:
        return self.shape.numel()

    ndimension, nelement = dim, numel

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d tensor")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return iter([*self.unbind(0)])

    def __deepcopy__(self, _: object) -> Any:
        return self.clone()

    def __repr__(self) -> str:
        return f"<traced tensor {shape_text(self.sizes)}>"

    def __format__(self, _: str) -> str:
        return repr(self)


@cache
def _blank(*, is_scalar: bool) -> Any:
    """PyTorch's argument parser looks at the real tensor, and takes a whole scalar where it wants a size."""
    with torch._C.DisableTorchFunction(), torch.inference_mode(False):
        return torch.empty((), dtype=torch.int64, device="meta") if is_scalar else torch.empty(0, device="meta")


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def sizes_of(x: Any) -> Shape:
    """Of a traced tensor or a real one."""
    return x.sizes if isinstance(x, Traced) else tuple(x.shape)


def strides_of(x: Any) -> Shape | None:
    return x.strides if isinstance(x, Traced) else x.stride() if x.layout == torch.strided else None


def leaves(value: Any) -> Iterator[Any]:
    """Everything in nested arguments that is no container."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, slice):
        yield from (value.start, value.stop, value.step)
    else:
        yield value


def mapped(value: Any, change: Any) -> Any:
    """Nested arguments, with each leaf changed."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*map(change, (value.start, value.stop, value.step)))
    if isinstance(value, list | tuple):
        items = [mapped(item, change) for item in value]
        if isinstance(value, torch.Size) and all(isinstance(item, int) for item in items):
            return as_shape(items)  # `x.new` takes it for a shape, and a tuple for values
        is_named = hasattr(type(value), "n_fields")  # such as `torch.return_types.max`
        return items if isinstance(value, list) else type(value)(items) if is_named else tuple(items)
    return change(value)


def traced_in(value: Any) -> list[Traced]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Traced)]
