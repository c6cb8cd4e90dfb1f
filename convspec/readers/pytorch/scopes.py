"""Watches each module's call. Layers are named after the modules, so a state_dict's keys are the weights' names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import nullcontext
from functools import partial, wraps
from itertools import chain
from operator import length_hint
from typing import TYPE_CHECKING, Any

from convspec.graph import Origin
from convspec.readers.pytorch.frames import is_model_file, is_users_file, origin_now
from convspec.readers.pytorch.joins import Checkpoint
from convspec.readers.pytorch.origins import Origins, shown_name
from convspec.readers.pytorch.tensor import traced_in

if TYPE_CHECKING:
    from convspec.readers.pytorch.operators import TorchCall
    from convspec.readers.pytorch.tracer import Tracer

_CHEAP_TO_SAVE = 500_000
"""Objects and their items. Past it, the trace starts again for each kind of module that branches."""


class _ModuleCall:
    """One call of a module."""

    def __init__(self, module: Any, name: str, path: str) -> None:
        self.module = module
        self.name = name
        """Its name in the model."""
        self.path = path
        """The same, unless this is not the first call."""
        stored = {*module._parameters, *module._buffers, *vars(module), *module._modules.get("parametrizations", ())}
        self.has_weight = not stored.isdisjoint(("weight", "running_mean"))
        code = getattr(type(module).forward, "__code__", None)
        self.is_pytorchs_own = not module._modules and code is not None and not is_model_file(code.co_filename)
        self.is_layer = self.has_weight or self.is_pytorchs_own


class _Paths:
    """Hands out each path once: `conv`, then `conv_1`. A number never makes the name of a module or a weight."""

    def __init__(self, reserved: Container[str], taken: Iterable[str] = ()) -> None:
        self.taken = dict.fromkeys(taken)
        self._reserved = reserved
        self._last: dict[str, int] = defaultdict(int)

    def claim(self, wanted: str, *, is_its_own: bool = True) -> str:
        """Only the module or weight that has a name gets it bare."""
        path, number = wanted, self._last[wanted]
        while number and f"{wanted}_{number}" not in self.taken:  # a path was taken back
            number -= 1
        while path in self.taken or (path in self._reserved and not (is_its_own and path == wanted)):
            path = f"{wanted}_{(number := number + 1)}"
        self.taken[path], self._last[wanted] = None, number
        return path


def _called(name: str) -> Origin:
    """Of a module with others in it. Findings point at those, so it has only the calls that lead to it."""
    here = origin_now()
    return Origin(used_at=(here.span, *here.used_at) if here.span else (), name=shown_name(name))


class ModuleCalls:
    def __init__(self, tracer: Tracer, root: Any) -> None:
        self._tracer = tracer
        self._stack = [_ModuleCall(root, "", "")]
        self._names: dict[Any, list[str]] = defaultdict(list)
        for name, module in root.named_modules(remove_duplicate=False):
            self._names[module].append(name)
        self._stored = {id(tensor): name for name, tensor in chain(root.named_buffers(), root.named_parameters())}
        """The name of each parameter and buffer."""
        reserved = {*chain(*self._names.values()), *self._stored.values(), "input", "prev"}
        self._calls = _Paths(reserved)
        self._layers = _Paths(reserved, tracer.builder.graph.inputs)
        self._origins = Origins(root)
        self.called = {root}
        self._objects_saved = 0
        for module in self._names.keys() - {root}:
            vars(module)["forward"] = self._watched(module, module.forward)

    def records(self) -> list[dict[str, None]]:
        return [self._calls.taken, self._layers.taken]

    def origin(self, call: TorchCall, rule: Any) -> Origin:
        scope = self._stack[-1]
        return self._origins.of_call(call, rule, scope.module, scope.name, is_layer=scope.is_layer)

    def placed(self, origin: Origin) -> Origin:
        """For what the running module does as a whole, such as raising an exception."""
        scope = self._stack[-1]
        found = self._origins.of_module(origin, scope.module, scope.name)
        return found if scope.name or not origin.span or not is_users_file(origin.span.file) else origin

    def checkpoint(self, is_needed: bool, arguments: Any = ()) -> Checkpoint:
        """Every call may reach the same large table, or the whole model. So few are saved just in case."""
        scope, reach, state = self._stack[-1], self._tracer.network.snapshot.reach, None
        if is_needed or self._objects_saved < _CHEAP_TO_SAVE:
            state = reach.state(scope.module, arguments, with_globals=not scope.is_pytorchs_own or not scope.path)
            self._objects_saved += len(state.objects) + sum(map(length_hint, state.copies))
        return Checkpoint(self._tracer, state, arguments)

    def _watched(self, module: Any, forward: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(forward)
        def watched(*args: Any, **kwargs: Any) -> Any:
            builder, scope = self._tracer.builder, _ModuleCall(module, *self._place(module))
            inputs, outer = [x.tensor for x in traced_in((args, kwargs))], builder.here
            self.called.add(module)
            self._stack.append(scope)
            builder.here = scope.path
            if not scope.is_layer:
                self._layers.taken[scope.path] = None
            try:
                with (
                    nullcontext()
                    if scope.is_layer
                    else builder.block(scope.path, type(module).__name__, inputs, _called(scope.name)) as block
                ):
                    start = partial(self.checkpoint, arguments=(args, kwargs))
                    result = builder.explore(type(module), partial(forward, *args, **kwargs), start, inputs)
            finally:
                self._stack.pop()
                builder.here = outer
                builder.drop_empty_block()
            if block and (outputs := traced_in(result)):
                block.outputs = tuple(y.tensor for y in outputs)
            return result

        return watched

    def _place(self, module: Any) -> tuple[str, str]:
        """A module may have several names. The best is one inside its caller that has not been used yet."""
        outer, names = self._stack[-1], self._names[module]
        inside = {name: outer.path + name[len(outer.name) :] for name in names if name.startswith(f"{outer.name}.")}
        paths = inside or {name: name for name in names}
        name = min(paths, key=lambda name: paths[name] in self._calls.taken)
        return name, self._calls.claim(paths[name])

    def path_for(self, operator: str, weights: Iterable[Any] = (), *, constant: bool = False) -> str:
        """The path of the next layer. A `constant` is a tensor that is no module's `weight` by its role."""
        scope = self._stack[-1]
        stored = [self._stored.get(id(weight if weight._base is None else weight._base)) for weight in weights]
        if scope.path and scope.is_layer and bool(stored) == scope.has_weight and not constant:
            is_first = scope.path not in self._layers.taken
            return self._layers.claim(scope.path if is_first else f"{scope.path}.{operator}")
        if stored and (name := stored[0]) and name != "weight":
            if name.startswith(f"{scope.name}."):
                name = scope.path + name.removeprefix(scope.name)
            return self._layers.claim(name.removesuffix(".weight"))
        return self._layers.claim(f"{scope.path}.{operator}".removeprefix("."), is_its_own=False)
