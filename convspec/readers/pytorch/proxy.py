"""What `forward` gets in place of a tensor."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch

from convspec.dims import Size, shape_text
from convspec.graph import Tensor
from convspec.readers.pytorch.sizes import shape_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


class Unfollowed(NamedTuple):
    """An operator that gave a tensor a value which convspec cannot follow."""

    operator: str
    form: str = ""


class Traced(torch.fx.Proxy, torch.Tensor):  # type: ignore[misc]
    """It is a `torch.Tensor` too, so that code which asks `isinstance` takes the branch that it really takes."""

    is_meta = is_cuda = is_nested = is_sparse = is_quantized = requires_grad = False
    __hash__ = object.__hash__

    def __new__(cls, *_: object) -> Any:
        return torch.Tensor._make_subclass(cls, torch.empty(0, device="meta"))

    def __init__(self, tracer: Tracer, tensor: Tensor) -> None:
        self.tracer = tracer
        self.tensor = tensor
        """Its value now: an operator that works in place puts another here."""
        self.unsupported: Unfollowed | None = None
        """It is reported only once the value is read."""
        self.views: list[Traced] = [self]
        """Everything that shares its memory."""
        self.pieces: dict[object, int] = {}
        """Which piece of each split it lies in. Other pieces of the same split do not overlap it."""
        self.strided: Any = None
        """A tensor without data that lies in memory as this one does, if that is known."""

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        """Reached only by code that goes around Python, and would compute on data that is not there."""
        traced_in((args, kwargs))[0].tracer.bypassed = operator.__name__.partition(".")[0]
        raise RuntimeError("a traced tensor has no data")

    def share_memory_of(self, other: Traced) -> None:
        if self.views is not other.views:
            self.views = other.views
            self.views.append(self)
        self.pieces = other.pieces | self.pieces

    def overwrite(self, operator: str) -> None:
        for view in self.views:
            if view is not self and all(self.pieces.get(split, n) == n for split, n in view.pieces.items()):
                view.unsupported = Unfollowed(operator, "in place, through another view")

    def repeated_sizes(self) -> list[Size]:
        """The sizes of the axes that are known to take no memory, as after `expand`."""
        strides = () if self.strided is None else self.strided.stride()
        return [size for size, stride in zip(self.tensor.shape or (), strides, strict=False) if stride == 0]

    @property
    def shape(self) -> Any:
        return shape_of(self.tracer, self.tensor)

    @property
    def ndim(self) -> int:
        return len(self.tensor.shape or ())

    @property
    def dtype(self) -> Any:
        return self.tracer.example.dtype

    @property
    def device(self) -> Any:
        return self.tracer.example.device

    @property
    def data(self) -> Any:
        return self.detach()

    @property
    def T(self) -> Any:
        return self.permute(*reversed(range(self.ndim)))

    @property
    def mT(self) -> Any:
        return self.transpose(-2, -1)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> Any:
        return self.shape.numel()

    ndimension, nelement = dim, numel

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unbind(0))

    def __bool__(self) -> Any:
        return self.tracer.create_proxy("call_method", "__bool__", (self,), {})

    def __deepcopy__(self, _: object) -> Any:
        return self.clone()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"'Tensor' object has no attribute '{name}'")

    def __repr__(self) -> str:
        return f"<traced tensor {shape_text(self.tensor.shape or ())}>"

    def __format__(self, _: str) -> str:
        return repr(self)


def leaves(value: Any) -> Iterator[Any]:
    """Everything in nested arguments that is no container."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def traced_in(value: Any) -> list[Traced]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Traced)]
