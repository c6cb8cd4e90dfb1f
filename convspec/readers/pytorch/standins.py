"""What a model's code gets in place of a GPU, of huge or distant weights, and of the calls that train and save."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import overrides
from torch.utils import model_zoo
from torch.utils.weak import WeakIdKeyDictionary

from convspec import limits
from convspec.diagnostics import NetworkError
from convspec.folders import is_installed
from convspec.readers.python.execution import Execution, Forbidden
from convspec.readers.python.standins import replace
from convspec.readers.pytorch import first_uses

_GPU = re.compile(r"(cuda|mps|xpu)(:\d+)?")
_MAKES = {torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.Tensor.clone, torch.clone}
_DRAWS = re.compile(r"rand\w*|(multinomial|bernoulli|poisson|normal|uniform)_?")
_TO_PYTHON = {"item", "tolist", "numpy", "__int__", "__float__", "__bool__"}
_SMALL = 2**12  # values in a tensor that may hold sizes or rates, and so always has its data


class CpuMode(overrides.TorchFunctionMode):  # type: ignore[misc]
    """Everything stays on the CPU. While there is a `room`, large tensors that do not fit in it have no data."""

    def __init__(self, execution: Execution) -> None:
        super().__init__()
        self._execution = execution
        self._drawn: WeakIdKeyDictionary | None = None
        """While the model is built: the tensors of floats that come of the user's random draws."""
        self.room: int | None = None
        self.has_no_checkpoint = False
        """Whether the code was given `_NoWeights`."""
        self.needs_checkpoint = False
        """Whether it then asked for something in that."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.cuda:
            return args[0]
        if "device" in kwargs:
            kwargs["device"] = _on_cpu(kwargs["device"])
        if function is torch.Tensor.to or function is torch._C._nn._parse_to:
            args = [*map(_on_cpu, args)]
        elif self.room is not None and function in _MAKES and "out" not in kwargs:
            is_copy = bool(args) and isinstance(args[0], torch.Tensor)
            shape = args[0].shape if is_copy else torch.empty(*args or [kwargs.get("size")], device="meta").shape
            self.room -= shape.numel()
            if self.room < 0 and shape.numel() > _SMALL:
                return torch.empty(shape, dtype=args[0].dtype if is_copy else kwargs.get("dtype"), device="meta")
        elif self.room is not None and self.room < 0 and _fills_no_data(function, args, kwargs):
            return args[0] if args else kwargs["tensor"]
        result = function(*args, **kwargs)
        if self._drawn is not None:
            self._follow_draws(self._drawn, getattr(function, "__name__", ""), args, result)
        return result

    def _follow_draws(self, drawn: WeakIdKeyDictionary, name: str, args: Any, result: Any) -> None:
        """Random weights change no shape. A draw may, once it is an integer, a truth value or a number of Python's."""
        if not (_DRAWS.fullmatch(name) or (drawn and any(torch.is_tensor(x) and x in drawn for x in args))):
            return
        is_users = not is_installed(sys._getframe(2).f_code.co_filename)
        if torch.is_tensor(result) and (result.is_floating_point() or result.is_complex()):
            if is_users or not _DRAWS.fullmatch(name):
                drawn[result] = True
        elif is_users and (torch.is_tensor(result) or name in _TO_PYTHON):
            self._execution.uses(f"random.{name}")

    def built_lightly(self, make: Callable[[], Any], forget: Callable[[], object]) -> Any:
        """Build a model without the weights that it can do without. If it cannot, `forget` that, and build it whole."""
        self.room, self.has_no_checkpoint, self.needs_checkpoint = limits.WEIGHT_VALUES, False, False
        make = self._watching_draws()(make)
        try:
            made = make()
            if not (self.needs_checkpoint or isinstance(made, _NoWeights)):
                _without_data(made)
                return made
        except NetworkError as error:
            if not (self.has_no_checkpoint or (self.room < 0 and "meta" in str(error).lower())):
                raise
        finally:
            self.room = None
        forget()
        self.has_no_checkpoint = False
        return make()

    @contextmanager
    def _watching_draws(self) -> Iterator[None]:
        self._drawn = WeakIdKeyDictionary()
        try:
            yield
        finally:
            self._drawn = None


def _on_cpu(value: Any) -> Any:
    is_gpu = type(value) is int or (isinstance(value, str | torch.device) and _GPU.fullmatch(str(value)))
    return torch.device("cpu") if is_gpu and not (type(value) is int and value < 0) else value


def _fills_no_data(function: Any, args: Any, kwargs: Any) -> bool:
    """The first operator on the meta device imports PyTorch's compiler, which takes seconds."""
    tensor, name = args[0] if args else kwargs.get("tensor"), getattr(function, "__name__", "")
    return getattr(tensor, "is_meta", False) and bool(re.search("(uniform|normal|zero|fill|constant)_$", name))


def _without_data(module: Any) -> None:
    """If some of its weights have no data, then none has, so that they can be used together."""
    if isinstance(module, torch.nn.Module) and any(each.is_meta for each in (*module.parameters(), *module.buffers())):
        real = [each for each in module.parameters() if not (each.is_meta or torch.nn.parameter.is_lazy(each))]
        empty = {id(each): torch.nn.Parameter(each.to("meta"), each.requires_grad) for each in real}
        for part in module.modules():
            part._parameters.update({name: empty.get(id(each), each) for name, each in part._parameters.items()})


def install(stack: ExitStack, execution: Execution) -> CpuMode:
    """Until `stack` closes."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    stack.enter_context(mode := CpuMode(execution))
    depth = len(overrides._get_current_function_mode_stack())

    @contextmanager
    def around_step() -> Iterator[None]:
        """A statement that is first needed in the middle of a trace is no part of that trace."""
        with ExitStack() as popped:
            while len(overrides._get_current_function_mode_stack()) > depth:
                popped.enter_context(overrides._pop_mode_temporarily())
            yield

    def refusing(why: str) -> Any:
        return lambda real, *args, **kwargs: _refuse(why) if execution.is_in_step else real(*args, **kwargs)

    def downloaded(real: Any, *args: Any, **kwargs: Any) -> Any:
        return real(*args, **kwargs) if mode.room is None else _NoWeights(mode)

    def read(real: Any, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        is_absent = mode.room is not None and isinstance(f, str | os.PathLike) and not Path(f).exists()
        return _NoWeights(mode) if is_absent else real(f, "cpu", *args, **kwargs)

    execution.around_step, execution.on_new_global = around_step, first_uses.global_was_made
    replace(stack, torch.autograd, "backward", refusing("trains"))
    replace(stack, torch.utils.data.DataLoader, "__iter__", refusing("loads data"))
    replace(stack, torch, "save", _saved)
    replace(stack, torch, "load", read)
    replace(stack, torch.cuda, "set_device", lambda *_, **__: None)
    replace(stack, torch.hub, "load_state_dict_from_url", downloaded)
    replace(stack, model_zoo, "load_url", downloaded)
    replace(stack, torch.nn.Module, "load_state_dict", _loaded)
    return mode


def _refuse(why: str) -> NoReturn:
    raise Forbidden(why)


def _saved(real: Any, obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
    if hasattr(f, "write"):
        real(obj, f, *args, **kwargs)


class _NoWeights(dict[str, Any]):
    """Stands for a checkpoint that is not at hand. It can be loaded into a model, but not asked for anything."""

    def __init__(self, mode: CpuMode) -> None:
        self._mode = mode
        mode.has_no_checkpoint = True

    def __missing__(self, key: object, *_: object) -> NoReturn:
        self._mode.needs_checkpoint = True
        raise KeyError(key)

    get = pop = __contains__ = __missing__


def _loaded(real: Any, module: Any, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(state_dict, _NoWeights):
        return torch.nn.modules.module._IncompatibleKeys([], [])
    return real(module, state_dict, *args, **kwargs)
