"""Lends a module to the tracer, and gives it back as it was."""

from __future__ import annotations

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO
from typing import Any, TypeVar

import numpy as np
import torch

from convspec.readers.pytorch.first_uses import FirstUses
from convspec.readers.pytorch.holders import changes, copies_of, put_back
from convspec.readers.pytorch.reach import Reach
from convspec.readers.pytorch.writes import WriteLog

T = TypeVar("T")


class ModuleState:
    """All that a module and the modules in it keep between calls. Their tensors are still the module's own."""

    def __init__(self, root: Any, *, training: bool) -> None:
        self.root = root
        self._training = training
        self._first_uses = FirstUses()
        self._take()

    def _take(self) -> None:
        self.reach = Reach(self.root)
        self._state = self.reach.state(self.root, with_globals=True)
        self.is_lazy = any(map(torch.nn.parameter.is_lazy, self._state.tensors))

    def uninterrupted(self, trace: Callable[[], T]) -> T:
        """What `trace` gives once `forward` imports and defines nothing new."""
        while True:
            with self._first_uses.interrupting(self.reach.code.functions):
                result = trace()
            if not self._first_uses.has_interrupted:
                return result
            self._take()

    def watch(self) -> Callable[[], bool]:
        """Gives a function that tells whether anything has changed since now."""
        copies = copies_of(self._state.holders)
        return lambda: bool(changes(self._state.holders, copies))

    @contextmanager
    def in_place(self, *, as_at_inference: bool = False) -> Iterator[WriteLog]:
        """Meanwhile the modules have these attributes, and are in the mode that was asked for.

        Gives the log of writes to tensors, which are undone afterwards.
        """
        root, holders = self.root, self._state.holders
        before, log = copies_of(holders), WriteLog(self._state.tensors)
        try:
            put_back(holders, self._state.copies)
            for module in root.modules():
                vars(module).pop("_compiled_call_impl", None)
                if "_orig_mod" in module._modules:  # the wrapper of `torch.compile`
                    vars(module)["forward"] = module._orig_mod
            if not (self._training and root.training):  # a model in training may have parts that were frozen
                with log:  # a `train` of its own may freeze weights, or merge them as LoRA does
                    _set_mode(root, self._training)
            for module in root.modules() if as_at_inference else ():
                module.training &= bool(module._modules)  # those with no parts are the norms and dropouts
            yield log
        finally:
            log.undo()
            put_back(holders, before)


def _set_mode(root: Any, training: bool) -> None:
    try:
        root.train(training)
    except Exception:  # some give that name to their training loop
        for module in root.modules():
            module.training = training


@contextmanager
def quietly() -> Iterator[None]:
    """Run a module with no gradients, warnings or printing, and leave the random numbers as they were."""
    with (
        torch.no_grad(),
        _autocast_without_data(),
        torch.random.fork_rng(devices=[]),
        ExitStack() as afterwards,
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(StringIO()),  # each path would print again, and not what a real run prints
    ):
        afterwards.callback(random.setstate, random.getstate())
        afterwards.callback(np.random.set_state, np.random.get_state())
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
