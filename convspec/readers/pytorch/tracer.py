"""Runs `forward` on tensors that have shapes and no data, and adds layers for each operator that it calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch
from torch.overrides import TorchFunctionMode

from convspec.dims import Condition, Shape, Size, all_of, at_least, negated, shape_text
from convspec.dims.assumptions import Assumptions
from convspec.graph import Origin, Tensor, strides
from convspec.layers.needs import Need, NoShape
from convspec.readers.importing.context import ImportContext, RuleContext
from convspec.readers.importing.errors import Unsupported, stand_in
from convspec.readers.importing.layer_spec import LayerSpec, StoredWeight
from convspec.readers.pytorch import contents, dispatch, frames, outputs, randomness, witness
from convspec.readers.pytorch.branches import Branches, Stop
from convspec.readers.pytorch.operators import TorchCall, find, patch_modules
from convspec.readers.pytorch.real import RealTensors
from convspec.readers.pytorch.scopes import ModuleCalls
from convspec.readers.pytorch.shadows import Shadows
from convspec.readers.pytorch.sizes import FixedInt, FreeFloat, FreeInt, Symbolic, plain
from convspec.readers.pytorch.state import quietly
from convspec.readers.pytorch.tensor import (
    Traced,
    dtype_name,
    leaves,
    mapped,
    sizes_of,
    strides_of,
)
from convspec.readers.pytorch.value_sizes import DataDependentSizes

if TYPE_CHECKING:
    from convspec.readers.pytorch.network import TorchNetwork


class _Doubt(NamedTuple):
    """The result is partial, unless the sizes that the whole model allows all meet `condition`."""

    condition: Condition
    clause: str
    origin: Origin
    module: str | None
    help: str | None = None
    is_settled_by_a_run: bool = False
    """The answer does not depend on values, so one real run gives it for that run's sizes."""


class _Mode(TorchFunctionMode):  # type: ignore[misc]
    """It sees every call, also those that get no traced tensor, such as `torch.zeros(h, w)`."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._tracer.call(function, args, kwargs or {})


class Tracer(RuleContext):
    """One trace of a module. An operator's rule gets it as `t`."""

    builder: Branches
    scopes: ModuleCalls
    real: RealTensors
    example: Any
    """A real tensor with the module's type of number, on its device."""

    def __init__(self, network: TorchNetwork, builder: Branches) -> None:
        self.network = network
        self.builder = builder
        self.context = ImportContext(builder)
        self.shadows = Shadows(builder.restart)
        self.mode = _Mode(self)
        self.inputs: dict[str, Traced] = {}
        self.calls: list[TorchCall] = []
        """The operator that the model called, then those that its rule is calling."""
        self.origin = Origin()
        self.value_sizes = DataDependentSizes()
        self._doubts: list[_Doubt] = []
        self.memos: list[Any] = []
        """The model's caches that were empty when it first looked up the text of a free size in them."""
        self._edited: dict[tuple[str | None, str], dict[str, Any]] = {}
        self.overwritten: list[tuple[Traced, dict[str, Any]]] = []
        """Each change to a traced tensor, with its attributes before."""

    def run(self) -> None:
        """Trace the module. If that stops early, the layers that nothing reads yet are the outputs."""
        graph = self.builder.graph
        root = self.network.snapshot.root
        with self.network.snapshot.in_place(as_at_inference=self.network.needs_values) as log, quietly():
            self.real = RealTensors(self, root, log)
            self.example = self.real.example
            self.builder.begin(Assumptions({}))
            tensors = self.network.add_inputs(self.builder, dtype_name(self.example.dtype))
            self.builder.assumed = Assumptions(graph.domains)
            self.inputs = {name: Traced(self, x).lay_out(strides.dense(x.shape or ())) for name, x in tensors.items()}
            patch_modules(self, root)
            self.scopes = ModuleCalls(self, root)
            self.builder.placed = self.scopes.placed
            try:
                with randomness.watched(self), suppress(Stop):
                    self.shadows.install_ahead(self.network.snapshot.reach.code.functions)
                    forward = partial(self._forward, root)
                    named = frames.run_model(partial(self.builder.explore, None, forward, self.scopes.checkpoint, []))
                    self._report_doubts()
                    outputs.add(self, root, named)
            finally:
                self.shadows.remove()
        self.builder.finish()
        if not graph.outputs:
            read = {tensor for node in graph.nodes for tensor in node.inputs}
            graph.outputs.update({y.name: y for node in graph.nodes for y in node.outputs if y not in read})

    def _report_doubts(self) -> None:
        for doubt in self._doubts:
            is_settled = doubt.is_settled_by_a_run and witness.covers(self.builder.graph)
            if not is_settled and self.builder.assumed.satisfiable(negated(doubt.condition)):
                self.builder.here = doubt.module
                self.builder.doubt(doubt.clause, doubt.origin, help=doubt.help)
        self.builder.here = None

    def _forward(self, root: Any) -> list[tuple[str, Any]]:
        args, kwargs = self.network.as_arguments(self.inputs)
        with self.mode:
            result = root(*args, **kwargs)
        return outputs.named(self, result)

    # What PyTorch calls

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if torch._C._are_functorch_transforms_active():  # they wrap each tensor in one that hides its sizes
            self.builder.give_up("it runs under `vmap` or another transform of `torch.func`")
        call = TorchCall(function, tuple(args), dict(kwargs))
        if self._is_real(call):
            return self.real.run(call)
        self.builder.check()
        if not self.calls:
            operator = find(call)
            self.origin = self.scopes.origin(call, operator and operator.translate)
        target = call.target
        call = TorchCall(function, *mapped((call.args, call.kwargs), self.current))
        if self._is_real(call):  # every free size in it has turned out to be a number
            return self.real.run(call)
        self.calls.append(call)
        try:
            result = dispatch.result_of(self, call)
            if target is not None and not isinstance(target, Traced):
                self.real.written(target, result, call.name)
            return result
        except NoShape:
            self.builder.leave()
        finally:
            self.calls.pop()

    def _is_real(self, call: TorchCall) -> bool:
        values = leaves((call.args, call.kwargs))
        traced = any(isinstance(value, Traced | Symbolic) or self.real.is_written(value) for value in values)
        return not traced and not call.is_random

    def current(self, value: Any) -> Any:
        """A value as it is now, after what has been learnt of the sizes and what has been written to its memory."""
        if isinstance(value, FreeInt) and isinstance(size := value.size, int):
            return FixedInt.of(size, value.read_at) if value.read_at else size
        if isinstance(value, Traced) and value.stale:
            node = value.tensor.node  # the indices of `max` are no output of its layer, only made from it
            source = Traced(self, node.outputs[0]) if node and value.tensor not in node.outputs else value
            made = self.operator(value.stale, [source], value.sizes, dtype=value.dtype)
            self.change(value, tensor=made.tensor, stale=None)
        return self.real.lifted(value) if self.real.is_written(value) else value

    def bypassed(self, operator: str, args: Sequence[Any]) -> Any:
        if operator in ("detach", "alias"):  # as `torch.autograd.Variable` does
            return args[0].detach()
        return self.unsupported(operator, "in TorchScript or other compiled code")

    # What an operator's rule calls

    def layer(self, type: str, *inputs: Any, weights: Mapping[str, Any] = {}, **options: Any) -> Any:
        """Add a built-in layer, and give its output, or a tuple of them for a split."""
        given = {name: weight for name, weight in weights.items() if weight is not None}
        computed = [weight for weight in given.values() if isinstance(weight, Traced)]
        options = {key: plain(value) for key, value in options.items()}
        if any(isinstance(value, FreeFloat) for value in leaves(options)):
            raise Unsupported("with a number that is computed from sizes")
        tensors = [x if isinstance(x, Tensor) else self.traced(x).tensor for x in inputs]
        real = [weight for weight in given.values() if not isinstance(weight, Traced)]
        named = options["op"] if type in ("arithmetic", "math", "reduce") else type
        path = self.scopes.path_for(named, real, constant=type in ("arithmetic", "constant"))
        stored = {
            name: StoredWeight(None if computed else self.real.loader(w), sizes_of(w)) for name, w in given.items()
        }
        if changed := self._changed_options(type, path):
            options, stored = options | changed, {}
        spec = LayerSpec(type, options, stored, source=self.real.identity(real) if real and not computed else None)
        made = tuple(map(self._traced, self.context.add(spec, tensors, path, self.origin)))
        if computed:
            self.builder.graph.nodes[-1].shares = self.builder.graph.nodes[-1]  # they are no parameters
            return self.operator(f"`{type}` with weights that depend on the input", [made[0], *computed], made[0].sizes)
        if any(x.is_complex() for x in real):
            self.without_values(made[0], "on complex numbers")
        return made if type == "split" else made[0]

    def _changed_options(self, type: str, path: str) -> dict[str, Any]:
        """Those that a fix is being tried with. A module keeps them for its later calls."""
        key = self.origin.name if self.origin.is_module else path, type
        if options := self.builder.edits.at(path).options:
            self._edited[key] = dict(options)
        return self._edited.get(key, {})

    def result(self, *shapes: Sequence[Size], dtype: Any = None, pointwise: bool = False) -> Any:
        """The outputs of the operator that is being called, which has a shape rule and nothing else."""
        call = self.calls[-1]
        return self.operator(call.shown, call.arguments(torch.Tensor), *shapes, dtype=dtype, pointwise=pointwise)

    def results_like(self, probe: Any, shapes: Sequence[Sequence[Size]]) -> Any:
        """`result`, in the kind of tuple that PyTorch gives. One shape may stand for all."""
        made = leaves(self.result(*shapes if len(shapes) > 1 else [shapes[0] for _ in leaves(probe)]))
        return mapped(probe, lambda _: next(made))

    def operator(
        self, name: str, inputs: Sequence[Any], *shapes: Sequence[Size], dtype: Any = None, pointwise: bool = False
    ) -> Any:
        """Add a layer that has only shapes. `name` may also be a phrase that starts with the name in backticks."""
        tensors = [x.tensor for x in inputs if isinstance(x, Traced)]
        word = name.split("`")[1].strip("_") if "`" in name else name
        path = self.scopes.path_for(word, constant=not tensors)
        pointwise = pointwise and bool(tensors) and tensors[0].shape == tuple(shapes[0])
        made = self.builder.add_shape_only(word, tensors, [*map(tuple, shapes)], path, self.origin, pointwise=pointwise)
        node = self.builder.graph.nodes[-1]
        node.shape_only, node.extra_params = (
            name if "`" in name else f"`{name}`",
            self.real.new_parameters(inputs, node),
        )
        for tensor in made:
            tensor.dtype = dtype_name(dtype or (inputs[0].dtype if inputs else torch.get_default_dtype()))
        return self._traced(made[0]) if len(made) == 1 else tuple(map(self._traced, made))

    def without_values(self, y: Traced, form: str) -> Traced:
        """Note that the layer which gives `y` has the operator's shape, but does not compute what it does."""
        if (node := y.tensor.node) and (form or not node.shape_only):
            node.shape_only = f"`{self.calls[-1].shown}` {form}".rstrip()
        return y

    def typed(self, x: Traced, dtype: Any) -> Traced:
        """The same values with another element type."""
        y: Traced = self.alias(x)
        if x.dtype != dtype:
            keeps = dtype.is_floating_point and not x.dtype.is_complex
            y = self.layer("identity", x) if keeps else self.operator(f"`to` {dtype}", [x], x.sizes, pointwise=True)
            y.tensor.dtype = dtype_name(dtype)
        return y

    def _traced(self, tensor: Tensor) -> Traced:
        if tensor.shape is None:
            self.builder.leave()
        self.builder.check()
        return Traced(self, tensor)

    def traced(self, value: Any) -> Traced:
        """`value`, or if it is a real tensor, a layer that gives it."""
        if isinstance(value, Traced):
            return value
        if not isinstance(value, torch.Tensor):
            raise Unsupported("with these arguments")
        if value.ndim and value.numel():
            x: Traced = self.layer("constant", next(iter(self.builder.graph.inputs.values())), **self.stored(value))
        else:
            x = self.operator("`tensor` with no axes or no values", [value], value.shape)
        x.tensor.dtype, x.contents = dtype_name(value.dtype), contents.of_real(value)
        return x.lay_out(strides_of(value))

    def stored(self, value: Any) -> dict[str, Any]:
        """The options of a layer that holds this tensor."""
        learned = any(isinstance(tensor, torch.nn.Parameter) for tensor in (value, value._base))
        weight = value if value.ndim else value[None]
        return {"weights": {"weight": weight}, "shape": value.shape or 1, "learned": learned}

    def alias(self, x: Any) -> Any:
        """Another object for the same value."""
        if not isinstance(x, Traced):
            return x
        y = Traced(self, x.tensor)
        y.update(x.attributes)
        return y

    def change(self, x: Traced, **attributes: Any) -> None:
        """Change a tensor in place, in a way that can be taken back for the next path."""
        self.overwritten.append((x, {name: getattr(x, name) for name in attributes}))
        x.update(attributes)

    def never_empty(self, sizes: Iterable[Size]) -> bool:
        """Whether each is known to be at least 1, as a built-in layer's options must be."""
        return self.builder.assumed.always(all_of(at_least(size, 1) for size in sizes))

    def axis(self, axis: Any, rank: int) -> int:
        """`axis` counted from 0. A scalar takes 0 and -1."""
        number = self.builder.number(plain(axis))
        return 0 if not rank and number in (0, -1) else super().axis(number, rank)

    def _cannot_broadcast(self, first: Shape, so_far: Shape, shape: Shape, axis: int) -> dict[str, Any]:
        message = f"`{self.calls[-1].shown}` cannot broadcast {{x}} with {{y}}"
        return {"message": message, "axis": axis if len(first) == len(so_far) else None, "x": so_far, "y": shape}

    def require_same(self, a: Sequence[Size], b: Sequence[Size], what: str) -> None:
        message = f"{what} must be the same, but are {{a}} and {{b}}"
        for same in map(self.builder.assumed.equal, a, b) if len(a) == len(b) else [False]:
            self.require(same, message, a=shape_text(a), b=shape_text(b))

    def require_same_type(self, *tensors: Any) -> None:
        kinds = dict.fromkeys(dtype_name(x.dtype) for x in tensors if x is not None)
        if len(kinds) > 1 and not torch.is_autocast_enabled(self.example.device.type.replace("meta", "cpu")):
            self.refuse(f"`{self.calls[0].name}` takes one element type, but gets {' and '.join(kinds)}")

    def state(self, need: Need) -> None:
        """If it fails at every size, the path ends."""
        floats = self.calls[-1].arguments(FreeFloat) if self.calls and need.condition is False else ()
        if any(not number.quotient and number.square is None for number in floats):  # as from `item`, it may be whole
            self.builder.give_up("it needs a number that depends on a tensor's values")
        tensors = [x.tensor for x in self.calls[-1].inputs] if self.calls else []
        self.builder.require(need, self.builder.here, self.origin, tensors)
        self.builder.check()

    def doubt_unless_required(self, condition: Condition, clause: str) -> None:
        """Make the result partial, unless the rest of the model requires `condition` anyway."""
        if not self.builder.assumed.always(condition):
            self._doubts.append(_Doubt(condition, clause, self.origin, self.builder.here))

    def doubt_order_unless(self, condition: Condition, help: str) -> None:
        """The same, for an operator that needs an order in memory. The layers' values never depend on that."""
        if not self.network.needs_values and not self.builder.assumed.always(condition):
            clause = f"whether `{self.calls[-1].shown}` works depends on an order in memory that is not known"
            self._doubts.append(
                _Doubt(condition, clause, self.origin, self.builder.here, help, is_settled_by_a_run=True)
            )

    def refuse(self, message: str) -> NoReturn:
        """End the path with an error that PyTorch would raise."""
        self.state(Need(False, "unsupported-by-framework", message, {}))
        raise Stop

    def unsupported(self, operator: str, form: str = "") -> NoReturn:
        """End the path at an operator whose shapes cannot be told."""
        inputs = [x.tensor for x in self.calls[-1].inputs] if self.calls else []
        origin = self.origin if self.calls else frames.origin_now()
        stand_in(self.builder, operator, self.scopes.path_for(operator), inputs, form=form, origin=origin)
        self.builder.leave()
