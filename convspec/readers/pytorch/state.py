"""Lends a module to the tracer, and gives it back as it was."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from typing import Any

import torch

from convspec.readers.pytorch.holders import changes, copies_of, put_back
from convspec.readers.pytorch.reach import Reach


class ModuleState:
    """All that a module and the modules in it keep between calls. Their tensors are still the module's own."""

    def __init__(self, root: Any, *, training: bool) -> None:
        self._root = root
        self._training = training
        self.reach = Reach(root)
        state = self.reach.state(root, with_globals=True)
        self._holders, self._copies = state.holders, state.copies
        self.is_lazy = any(map(torch.nn.parameter.is_lazy, (*root.parameters(), *root.buffers())))

    def watch(self) -> Callable[[], bool]:
        """Gives a function that tells whether anything has changed since now."""
        copies = copies_of(self._holders)
        return lambda: bool(changes(self._holders, copies))

    @contextmanager
    def in_place(self, *, own_weights: bool = False, as_at_inference: bool = False) -> Iterator[Any]:
        """Meanwhile the modules have these attributes, and are in the mode that was asked for."""
        before = copies_of(self._holders)
        try:
            put_back(self._holders, self._copies)
            for module in self._root.modules():
                vars(module).pop("_compiled_call_impl", None)
                if "_orig_mod" in module._modules:  # the wrapper of `torch.compile`
                    vars(module)["forward"] = module._orig_mod
            # A lazy module changes its class and its weights when it is first called.
            root = copy.deepcopy(self._root) if self.is_lazy or own_weights else self._root
            if not (self._training and root.training):  # a model in training may have parts that were frozen
                _set_mode(root, self._training)
            for module in root.modules() if as_at_inference else ():
                module.training &= bool(module._modules)  # those with no parts are the norms and dropouts
            yield root
        finally:
            put_back(self._holders, before)


def _set_mode(root: Any, training: bool) -> None:
    try:
        root.train(training)
    except Exception:  # some give that name to their training loop
        for module in root.modules():
            module.training = training


@contextmanager
def quietly() -> Iterator[None]:
    """Run a module with no gradients, warnings or printing, and leave PyTorch's random numbers as they were."""
    with (
        torch.no_grad(),
        _autocast_without_data(),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(StringIO()),  # each path would print again, and not what a real run prints
    ):
        yield


@contextmanager
def _autocast_without_data() -> Iterator[None]:
    """A large model has its tensors on the meta device, for which `autocast(x.device.type)` would raise."""
    real = torch.autocast.__init__

    def as_on_cpu(self: Any, device_type: str, *args: Any, **options: Any) -> None:
        real(self, "cpu" if device_type == "meta" else device_type, *args, **options)

    torch.autocast.__init__ = as_on_cpu
    try:
        yield
    finally:
        torch.autocast.__init__ = real
