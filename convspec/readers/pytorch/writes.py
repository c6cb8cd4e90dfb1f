"""Undoes writes to real tensors, such as masking or merging a weight. Each is copied only once it is written to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from convspec.readers.pytorch.operators import TorchCall


class _Saved(NamedTuple):
    tensor: Any
    kind: type
    """A lazy weight changes its class when it gets its data."""
    requires_grad: bool
    data: Any
    values: Any
    """None if the call leaves them alone, as `weight.data = other` does."""


class WriteLog(TorchFunctionMode):  # type: ignore[misc]
    """As a context, it sees every call. A trace has a mode of its own, and hands it the calls on real tensors."""

    def __init__(self, tensors: Iterable[Any]) -> None:
        super().__init__()
        self.saved: list[_Saved] = []
        self.changed_memory: set[int] = set()
        self._protected: dict[int, Any] = {}
        self._to_protect: dict[int, Any] = {}
        self.protect(tensors)

    def protect(self, tensors: Iterable[Any]) -> None:
        """Undo writes to these too. Their memory is looked up at the first write, which few models make."""
        self._to_protect.update((id(x), x) for x in tensors)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.run(TorchCall(function, tuple(args), kwargs or {}))

    def run(self, call: TorchCall) -> Any:
        if call.name in ("__set__", "requires_grad_"):
            self._save(call.args[0], with_values=False)
        elif call.target is not None:
            self._save(call.target)
        elif call.name.endswith(("batch_norm", "instance_norm")):  # they update their statistics
            for x in call.arguments(torch.Tensor)[1:]:
                if not isinstance(x, torch.nn.Parameter):
                    self._save(x)
        elif call.name.startswith("embedding") and call.kwargs.get("max_norm") is not None:  # it rescales its rows
            self._save(call.args[1])
        return call.function(*call.args, **call.kwargs)

    def _save(self, x: Any, *, with_values: bool = True) -> None:
        with torch._C.DisableTorchFunction():
            self._protected |= {memory_of(each): each for each in self._to_protect.values()}
            self._to_protect.clear()
            if memory_of(x) in self._protected:
                self.changed_memory.update([memory_of(x)] if with_values else ())
                self.saved.append(_Saved(x, type(x), x.requires_grad, x.data, x.data.clone() if with_values else None))

    def touches(self, tensors: Iterable[Any], since: int) -> bool:
        with torch._C.DisableTorchFunction():
            written = {memory_of(x) for each in self.saved[since:] for x in (each.tensor, each.data)}
            return bool(written) and not written.isdisjoint(map(memory_of, tensors))

    def undo(self, kept: int = 0) -> None:
        with torch._C.DisableTorchFunction():  # or a trace would see these writes, and save them in turn
            while len(self.saved) > kept:
                x, kind, requires_grad, data, values = self.saved.pop()
                x.data, x.__class__ = data, kind
                if x.is_leaf:
                    x.requires_grad = requires_grad
                if values is not None:
                    data.copy_(values)


def memory_of(tensor: Any) -> int:
    has_one = not torch.nn.parameter.is_lazy(tensor) and tensor.layout == torch.strided
    return tensor.untyped_storage()._cdata if has_one else id(tensor)
