"""The real tensors of a trace: the module's weights, and whatever it computes from those and from fixed sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch

from convspec.readers.pytorch.tensor import Traced, leaves, mixed

if TYPE_CHECKING:
    from convspec.graph import Node
    from convspec.readers.pytorch.operators import TorchCall
    from convspec.readers.pytorch.tracer import Tracer


class Write(NamedTuple):
    """A traced tensor was written into a real one, as in `out = torch.zeros(1, 8); out[:, :4] = y`."""

    memory: int
    target: Any
    """Held so that its memory is not used again."""
    result: Traced
    operator: str


class RealTensors:
    """As a context, it undoes what `forward` does to the module's own tensors, such as masking a weight."""

    def __init__(self, tracer: Tracer, root: Any) -> None:
        self._tracer = tracer
        attributes = (value for module in root.modules() for value in vars(module).values())
        own = [*root.parameters(), *root.buffers(), *(value for value in attributes if isinstance(value, torch.Tensor))]
        self._own = [(tensor, tensor.data) for tensor in own if not torch.nn.parameter.is_lazy(tensor)]
        self._protected = {_memory(tensor): tensor for tensor, _ in self._own}
        self._to_protect: dict[int, Any] = {}
        self._counters = {_memory(x) for name, x in root.named_buffers() if name.endswith("num_batches_tracked")}
        self.example = next(x for x in (*(data for _, data in self._own), torch.empty(0)) if x.is_floating_point())
        self.saved: list[tuple[Any, Any]] = []
        """Each protected tensor that was written to, with its values before."""
        self.writes: list[Write] = []
        self._written: set[int] = set()
        self.used: set[int] = set()
        """The `id` of each parameter that anything read."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restore(0)
        for tensor, data in self._own:
            if _memory(tensor) != _memory(data):
                tensor.data = data

    def protect(self, tensors: Iterable[Any]) -> None:
        """Undo writes to these too. Their memory is looked up at the first write, which few models make."""
        self._to_protect.update((id(x), x) for x in tensors)

    def has_changed(self, tensors: Iterable[Any], since: int) -> bool:
        """Whether any was written to, apart from batch norm's count, which decides no size."""
        with torch._C.DisableTorchFunction():
            written = {_memory(target) for target, _ in self.saved[since:]} - self._counters
            return bool(written) and not written.isdisjoint(map(_memory, tensors))

    def restore(self, kept: int) -> None:
        with torch._C.DisableTorchFunction():  # or the trace would see this write, and save it in turn
            while len(self.saved) > kept:
                target, values = self.saved.pop()
                target.copy_(values)

    def run(self, call: TorchCall) -> Any:
        if call.name not in ("__get__", "size", "dim"):
            self.used.update(id(x) for x in leaves(call.args) if isinstance(x, torch.nn.Parameter))
        # Norms update their statistics, and an embedding may rescale its rows.
        targets = call.arguments(torch.Tensor)[1:] if call.name.endswith(("_norm", "embedding")) else [call.target]
        for target in (x for x in targets if x is not None and not torch.nn.parameter.is_lazy(x)):
            self._protected |= {_memory(x): x for x in self._to_protect.values()}
            self._to_protect.clear()
            if _memory(target) in self._protected:
                self.saved.append((target.data, target.detach().clone()))
                self._tracer.network.writes_weights |= target is call.target
        return call.function(*call.args, **call.kwargs)

    def written(self, target: Any, result: Traced, operator: str) -> None:
        self.writes.append(Write(_memory(target), target, result, operator))
        self._written.add(_memory(target))

    def is_written(self, value: Any) -> bool:
        return bool(self._written) and self._last_write(value) is not None

    def _last_write(self, value: Any) -> Write | None:
        if not isinstance(value, torch.Tensor) or isinstance(value, Traced) or _memory(value) not in self._written:
            return None
        return next((write for write in reversed(self.writes) if write.memory == _memory(value)), None)

    def lifted(self, value: Any) -> Traced:
        """A real tensor whose memory has been written to, as the traced one that it now is."""
        write = self._last_write(value)
        assert write is not None
        if value is write.target:
            return write.result
        form = f"`{write.operator}` in place, through another view"
        x: Traced = self._tracer.operator(form, [write.result], value.shape, dtype=value.dtype)
        x.contents = mixed(write.result.contents)
        return x.lay_out(value.stride())

    def loader(self, weight: Any) -> Callable[[], Any] | None:
        self.used.update((id(weight), id(weight._base)))
        kept = weight.detach().clone() if self.saved else weight  # the module's own is about to be restored
        dtype = torch.float64 if weight.dtype == torch.float64 else torch.float32
        return None if weight.is_meta else lambda: kept.detach().to("cpu", dtype).numpy()

    def identity(self, weights: Sequence[Any]) -> Hashable:
        """A view such as `gamma.view(1, -1, 1, 1)` is a new object each time, and the same numbers."""
        whole = [w._base if w._base is not None and w._base.numel() == w.numel() else w for w in weights]
        return tuple(map(_Same, whole))

    def new_parameters(self, tensors: Iterable[Any], node: Node) -> int:
        """How many parameters an operator reads that no earlier one has."""
        found = [x for x in tensors if isinstance(x, torch.nn.Parameter)]
        self.used.update(map(id, found))
        return sum(
            x.numel() for x in found if self._tracer.context.first_uses.setdefault(self.identity([x]), node) is node
        )


class _Same:
    """A tensor as a key. It keeps the tensor alive, so that no other gets its `id`."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.tensor is other.tensor

    def __hash__(self) -> int:
        return id(self.tensor)


def _memory(tensor: Any) -> int:
    has_one = tensor.layout == torch.strided and not torch.nn.parameter.is_lazy(tensor)
    return tensor.untyped_storage()._cdata if has_one else id(tensor)
