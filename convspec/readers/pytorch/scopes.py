"""Names layers after the modules that make them, so that a state_dict's keys are the weights' names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack
from functools import wraps
from itertools import chain, count
from typing import Any

from convspec.graph import Block, Tensor
from convspec.graph.builder import Builder
from convspec.readers.pytorch.proxy import traced_in


class _Scope:
    """One call of a module."""

    def __init__(self, module: Any, name: str, path: str, inputs: list[Tensor]) -> None:
        self.module = module
        self.name = name
        """Its name in the model."""
        self.path = path
        """The same, unless this is not the first call."""
        self.inputs = inputs
        self.block: Block | None = None
        self.closing = ExitStack()
        stored = {*module._parameters, *module._buffers, *vars(module), *module._modules.get("parametrizations", ())}
        self.has_weight = not stored.isdisjoint(("weight", "running_mean"))
        self.is_layer = self.has_weight or (not module._modules and _is_built_in(module))


def _is_built_in(module: Any) -> bool:
    return str(type(module).forward.__module__).startswith("torch.nn.")


class _Paths:
    """Hands out each path once: `conv`, then `conv_1`. A number never makes the name of a module or a weight."""

    def __init__(self, reserved: Container[str], taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._reserved = reserved
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def claim(self, wanted: str, *, is_its_own: bool = True) -> str:
        """Only the module or weight that has a name gets it bare."""
        path = wanted
        while path in self.taken or (path in self._reserved and not (is_its_own and path == wanted)):
            path = f"{wanted}_{next(self._numbers[wanted])}"
        self.taken.add(path)
        return path


class Scopes:
    """Watches every module's `forward`, to know whose call each layer is made in."""

    def __init__(self, root: Any, builder: Builder) -> None:
        self._builder = builder
        self._stack = [_Scope(root, "", "", [])]
        self._names: dict[Any, list[str]] = defaultdict(list)
        for name, module in root.named_modules(remove_duplicate=False):
            self._names[module].append(name)
        self._stored = {id(tensor): name for name, tensor in chain(root.named_buffers(), root.named_parameters())}
        """The name of each parameter and buffer."""
        reserved = {*chain(*self._names.values()), *self._stored.values(), "input", "prev"}
        self._calls = _Paths(reserved)
        self._layers = _Paths(reserved, builder.graph.inputs)
        self.called = {root}
        self.failed_in: str | None = None
        """The innermost module that an exception has left."""
        for module in self._names.keys() - {root}:
            vars(module)["forward"] = self._watched(module, module.forward)

    @property
    def here(self) -> str | None:
        return self._stack[-1].path or None

    def _watched(self, module: Any, forward: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(forward)
        def watched(*args: Any, **kwargs: Any) -> Any:
            self.called.add(module)
            scope = _Scope(module, *self._place(module), [x.tensor for x in traced_in((args, kwargs))])
            self._stack.append(scope)
            self.failed_in = None
            try:
                with scope.closing:
                    result = forward(*args, **kwargs)
            except Exception:
                self.failed_in = self.failed_in or scope.path
                raise
            finally:
                self._stack.pop()
            if scope.block and (outputs := traced_in(result)):
                scope.block.outputs = tuple(y.tensor for y in outputs)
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
        self._open_blocks()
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

    def _open_blocks(self) -> None:
        """A module becomes a block with its first layer, so that none is empty."""
        for scope in self._stack[1:]:
            if scope.block is None and not scope.is_layer:
                block = self._builder.block(scope.path, type(scope.module).__name__, scope.inputs)
                scope.block = scope.closing.enter_context(block)
                self._layers.taken.add(scope.path)
