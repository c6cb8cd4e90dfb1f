"""Runs `forward` on proxies, and adds a layer for each operator that it calls."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from convspec.diagnostics import NetworkError
from convspec.dims import Condition, NotFixed, Shape, Undecided, equal
from convspec.graph import Node, Origin, Tensor
from convspec.graph.builder import Builder
from convspec.layers.needs import Need
from convspec.readers.importing.links import LayerSpec
from convspec.readers.importing.unsupported import Unsupported, stand_in
from convspec.readers.importing.weights import require_fit
from convspec.readers.pytorch import faults, layouts, outputs, witness
from convspec.readers.pytorch.branches import Branches
from convspec.readers.pytorch.operators import Operator, find, keep_padding_mode
from convspec.readers.pytorch.proxy import Traced, traced_in
from convspec.readers.pytorch.scopes import Scopes
from convspec.readers.pytorch.sizes import Free, plain
from convspec.readers.pytorch.witness import Call

if TYPE_CHECKING:
    from convspec.readers.pytorch.network import TorchNetwork

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_READS_VALUES = ("bool", "item", "int", "float", "index", "tolist", "numpy", "array")
# What Python raises when code is given a formula where it needs a real number.
_NOT_A_NUMBER = (TypeError, AttributeError, StopIteration, NotFixed, Undecided)


class Stop(BaseException):
    """Leaves `forward` where a shape is not known. No `except Exception` in the user's code catches it."""


class _GiveUp(Stop):
    """It is reported only where it arrives: PyTorch tries a size as an integer, and goes on if that raises."""

    def __init__(self, error: NotFixed | Undecided, path: str | None) -> None:
        self.error = error
        self.path = path


class Tracer(torch.fx.proxy.TracerBase):  # type: ignore[misc]
    scopes: Scopes

    def __init__(self, network: TorchNetwork, builder: Builder) -> None:
        self.network = network
        self.builder = builder
        self.graph = torch.fx.Graph()  # stays empty, but fx's proxies ask it for names
        self.branches = Branches(self)
        self.weights: dict[str, Any] = {}
        self.raised: str | None = None
        """What the user's code raised, if it did."""
        self.bypassed: str | None = None
        """An operator that compiled code ran on a proxy, out of the tracer's sight."""
        self._users: dict[int, Node] = {}
        """The first layer to use each weight."""
        tensors = [*network.snapshot.root.parameters(), *network.snapshot.root.buffers(), torch.empty(0)]
        self.example = next(tensor for tensor in tensors if tensor.is_floating_point())
        """A tensor with the module's type of number, on its device."""

    def run(self) -> None:
        """Trace the module. If that stops early, the layers that nothing reads yet are the outputs."""
        root, graph = self.network.snapshot.root, self.builder.graph
        args, kwargs = self.network.arguments(self.builder, self._input)
        with self.network.snapshot.in_place(), torch.no_grad(), torch.random.fork_rng(devices=[]), suppress(Stop):
            self.scopes = Scopes(root, self.builder)
            keep_padding_mode(self, root)
            seed = torch.get_rng_state()
            result = self._forward(partial(root, *args, **kwargs))
            if self.branches.trying is None:
                outputs.add(self, result)
                if not seed.equal(torch.get_rng_state()):
                    stand_in(self.builder, "torch.rand", self.scopes.path_for("random"), [], [], form="and its like")
                outputs.compare_parameters(self)
            return
        read = {tensor for node in graph.nodes for tensor in node.inputs}
        graph.outputs.update({y.name: y for node in graph.nodes for y in node.outputs if y not in read})

    def _input(self, tensor: Tensor) -> Traced:
        x = Traced(self, tensor)
        with suppress(RuntimeError):  # too large even to describe
            x.strided = witness.empty(x, witness.sample(self.builder.graph.sizes))
        return x

    def _forward(self, call: Callable[[], Any]) -> Any:
        """What `call` gives. If it raises, that becomes a finding, and the trace stops."""
        if any(tensor.shape is None for tensor in self.builder.graph.inputs.values()):
            raise Stop
        try:
            return call()
        except NetworkError:
            raise
        except _GiveUp as stop:
            stop.error.args = (f"{stop.error}{faults.place(stop)}",)
            self._undecided(stop.error, stop.path)
        except (Exception, SystemExit) as error:
            path, what = self.scopes.failed_in, faults.described(error)
            if self.bypassed:
                where = self.scopes.path_for("compiled")
                stand_in(self.builder, self.bypassed, where, [], form="in TorchScript or other compiled code")
            elif self.builder.graph.sizes and isinstance(error, _NOT_A_NUMBER):
                self._undecided(Undecided(f"with free sizes, `forward` raised {what}"), path)
            else:
                self.raised = what
                self.builder.fail(faults.RULE, f"`forward` raised {what}", path, Origin())
        raise Stop

    def _undecided(self, error: NotFixed | Undecided, path: str | None) -> None:
        with self.builder.guard(path, Origin()):
            raise error

    def give_up(self, error: NotFixed | Undecided) -> NoReturn:
        """End the trace as undecided."""
        raise _GiveUp(error, self.scopes.here)

    # What torch.fx calls

    def create_proxy(self, kind: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any], **_: Any) -> Any:
        call = Call(target, args, kwargs)
        if self.branches.supposed:  # a trial only asks whether the module raises before its next operator
            raise Stop
        for x in call.inputs:
            self.read(x)
        operator, in_place = find(call)
        try:
            result = self._translated(call, operator, in_place=in_place)
        except Unsupported as error:
            result = self._stand_in(call, str(error), in_place=in_place)
        except (NotFixed, Undecided) as error:
            self.give_up(error)
        view = operator is not None and operator.view
        made = [y for y in traced_in(result) if not any(y is x for x in call.inputs)]
        if complaint := layouts.follow(call, made, self.builder.graph.sizes, view=view):
            self.refuse(f"PyTorch refuses this `{call.name}`: {complaint}")
        if view and args and isinstance(args[0], Traced):
            for y in made:
                y.share_memory_of(args[0])
        if not in_place:
            return result
        return self._overwritten(args[0], result, call.name, view=view)

    def _translated(self, call: Call, operator: Operator | None, *, in_place: bool) -> Any:
        if in_place and not isinstance(call.args[0], Traced):
            raise Unsupported("in place, on a tensor that does not come from the input")
        if operator is None:
            raise Unsupported
        keywords = {_NUMPY_KEYWORDS.get(key, key): value for key, value in call.kwargs.items() if key != "inplace"}
        try:
            inspect.signature(operator.translate).bind(self, *call.args, **keywords)
        except TypeError:
            raise Unsupported("with these arguments") from None
        return operator.translate(self, *call.args, **keywords)

    def _overwritten(self, x: Traced, result: Traced, operator: str, *, view: bool) -> Traced:
        if view:
            x.strided = result.strided
        else:
            x.overwrite(operator)
            for size in x.repeated_sizes():
                message = f"`{operator}` works in place, but `expand` has made {{size}} positions share each value"
                self.require(equal(size, 1), message, size=size)
            fits = len(x.shape) == len(result.shape) and all(a == b for a, b in zip(x.shape, result.shape, strict=True))
            if not fits:
                self.refuse(f"`{operator}` works in place, so its result cannot be larger than its first operand")
        x.tensor = result.tensor
        return x

    def _stand_in(self, call: Call, form: str, *, in_place: bool) -> Any:
        """Report an operator. Tracing goes on if PyTorch can tell the shapes that it gives."""
        name = call.name.strip("_")
        first = call.args[0] if call.args else None
        if in_place:
            found = (first, [first.tensor.shape or ()]) if isinstance(first, Traced) else None
        else:
            found = witness.result_of(call, self.builder.graph.sizes)
        if found is None and name in _READS_VALUES:
            form = "of a tensor, which makes the code depend on its values"
        shapes: Sequence[Shape | None] = found[1] if found else [None]
        inputs, path = [x.tensor for x in call.inputs], self.scopes.path_for(name)
        params = sum(tensor.numel() for tensor in call.arguments(torch.nn.Parameter))
        tensors = iter(stand_in(self.builder, name, path, inputs, shapes, form=form, params=params))
        if found is None:
            raise Stop

        def like(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)([like(item) for item in value])
            return self._traced(next(tensors)) if isinstance(value, torch.Tensor) else value

        return like(found[0])

    # What an operator's translation calls

    def read(self, x: Traced) -> None:
        """Note that the value of `x` matters."""
        if x.unsupported:
            operator, form = x.unsupported
            path = self.scopes.path_for(operator.strip("_"))
            (x.tensor,) = stand_in(self.builder, operator, path, [x.tensor], [x.tensor.shape], form=form)
            x.unsupported = None

    def layer(self, type: str, *inputs: Any, weights: Mapping[str, Any] = {}, **options: Any) -> Any:
        """Add a layer, and give its output, or a tuple of them for a split."""
        stored = {name: self._real(weight) for name, weight in weights.items() if weight is not None}
        tensors = [x if isinstance(x, Tensor) else self.traced(x).tensor for x in inputs]
        named = options["op"] if type in ("arithmetic", "math", "reduce") else type
        path = self.scopes.path_for(named, stored.values(), constant=type in ("arithmetic", "constant"))
        made = self.builder.add(type, tensors, {key: plain(value) for key, value in options.items()}, path)
        node = self.builder.graph.nodes[-1]
        self.weights.update({f"{path}.{name}": weight for name, weight in stored.items()})
        require_fit(self.builder, node, {name: tuple(weight.shape) for name, weight in stored.items()})
        self._note_use(node, stored.values())
        return tuple(map(self._traced, made)) if type == "split" else self._traced(made[0])

    def _note_use(self, node: Node, weights: Iterable[Any]) -> None:
        """A layer shares an earlier one's weights if none of its own is new."""
        # A view such as `gamma.view(1, -1, 1, 1)` is a new object each time, and the same numbers.
        keys = [id(w._base if w._base is not None and w._base.numel() == w.numel() else w) for w in weights]
        if keys and all(key in self._users for key in keys):
            node.shares = self._users[keys[0]]
        for key in keys:
            self._users.setdefault(key, node)

    def chain(self, x: Any, *links: LayerSpec) -> Any:
        """Add layers without weights, one after the other. With none, give another object for the same value."""
        y = self.alias(x)
        for link in links:
            y = self.layer(link.type, y, **link.options)
        return y

    def _traced(self, tensor: Tensor) -> Traced:
        if tensor.shape is None:
            raise Stop
        return Traced(self, tensor)

    def _real(self, weight: Any) -> Any:
        if isinstance(weight, Traced):
            raise Unsupported("with weights that depend on the input")
        if weight.is_complex() or weight.is_quantized:
            raise Unsupported(f"with weights of type {weight.dtype}")
        return weight

    def traced(self, value: Any) -> Traced:
        """`value`, or if it is a real tensor, a layer that gives it."""
        if isinstance(value, Traced):
            return value
        if not isinstance(value, torch.Tensor) or not value.ndim or not value.numel():
            raise Unsupported("with these arguments")
        first = next(iter(self.builder.graph.inputs.values()))
        found: Traced = self.layer("constant", first, **self.stored(value))
        return found

    def stored(self, value: Any) -> dict[str, Any]:
        """The options of a layer that holds this tensor."""
        learned = any(isinstance(tensor, torch.nn.Parameter) for tensor in (value, value._base))
        return {
            "weights": {"weight": value if value.ndim else value[None]},
            "shape": value.shape or 1,
            "learned": learned,
        }

    def alias(self, x: Any) -> Any:
        """Another object for the same value."""
        return Traced(self, x.tensor) if isinstance(x, Traced) else x

    def require(self, condition: Condition, message: str, **values: Any) -> None:
        shown = {name: plain(value) if isinstance(value, Free) else value for name, value in values.items()}
        self.builder.require(Need(condition, "shape-mismatch", message, shown), self.scopes.here)
        if condition is False:
            raise Stop

    def refuse(self, message: str) -> NoReturn:
        """End the trace with an error that PyTorch would raise."""
        self.builder.fail("unsupported-by-framework", message, self.scopes.here, Origin())
        raise Stop
