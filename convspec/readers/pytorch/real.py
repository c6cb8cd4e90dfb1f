"""The real tensors of a trace: the module's weights, and whatever it computes from those and from fixed sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from convspec.readers.pytorch.tensor import Traced, leaves, mixed
from convspec.readers.pytorch.writes import WriteLog, memory_of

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
    def __init__(self, tracer: Tracer, root: Any, log: WriteLog) -> None:
        self._tracer = tracer
        self.log = log
        attributes = (value for module in root.modules() for value in vars(module).values())
        own = (x for x in chain(root.parameters(), root.buffers(), attributes) if isinstance(x, torch.Tensor))
        floats = (x.data for x in own if not torch.nn.parameter.is_lazy(x) and x.is_floating_point())
        self.example = next(floats, torch.empty(0))
        self._counters = {id(x) for name, x in root.named_buffers() if name.endswith("num_batches_tracked")}
        self.writes: list[Write] = []
        self._written: set[int] = set()
        self.used: set[int] = set()
        """The `id` of each parameter that anything read."""

    def has_changed(self, tensors: Iterable[Any], since: int) -> bool:
        """Whether any was written to, apart from batch norm's count, which decides no size."""
        return self.log.touches((x for x in tensors if id(x) not in self._counters), since)

    def run(self, call: TorchCall) -> Any:
        if call.name not in ("__get__", "size", "dim"):
            self.used.update(id(x) for x in leaves(call.args) if isinstance(x, torch.nn.Parameter))
        before = len(self.log.saved)
        result = self.log.run(call)
        self._tracer.network.writes_weights |= any(id(x) not in self._counters for x, *_ in self.log.saved[before:])
        return result

    def written(self, target: Any, result: Traced, operator: str) -> None:
        self.writes.append(Write(memory_of(target), target, result, operator))
        self._written.add(memory_of(target))

    def is_written(self, value: Any) -> bool:
        return bool(self._written) and self._last_write(value) is not None

    def _last_write(self, value: Any) -> Write | None:
        if not isinstance(value, torch.Tensor) or isinstance(value, Traced) or memory_of(value) not in self._written:
            return None
        return next((write for write in reversed(self.writes) if write.memory == memory_of(value)), None)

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
        if weight.is_meta:
            return None
        kept, dtype = weight.detach(), torch.float64 if weight.dtype == torch.float64 else torch.float32
        if memory_of(weight) in self.log.changed_memory:  # that is about to be undone
            kept = kept.clone()
        return lambda: kept.to("cpu", dtype).numpy()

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
