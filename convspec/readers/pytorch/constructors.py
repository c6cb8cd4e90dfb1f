"""Where each module of a model was constructed."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any, Self

import torch

from convspec.readers.pytorch.frames import Position, is_model_file

_ATTRIBUTE = "_convspec_built_at"


class _Calls:
    """Kept on the module itself, so that a deep copy of a layer still knows its line."""

    def __init__(self, positions: tuple[Position, ...] = ()) -> None:
        self.positions = positions
        """The call of its class, then the calls that led there."""

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Code cannot be pickled, and a saved model must load without convspec."""
        return tuple, ()


@contextmanager
def recording() -> Iterator[None]:
    """Meanwhile, every `nn.Module` notes where it is constructed."""
    original, outside = torch.nn.Module.__init__, {*_stack()}

    @wraps(original)
    def noting(module: Any, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        positions: list[Position] = []
        for frame in _stack():
            if is_model_file(frame.f_code.co_filename) and not _initializes(frame, module):
                positions.append((frame.f_code, frame.f_lasti))
            if frame in outside:
                break
        vars(module)[_ATTRIBUTE] = _Calls(tuple(positions))

    torch.nn.Module.__init__ = noting
    try:
        yield
    finally:
        torch.nn.Module.__init__ = original


def _stack() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _initializes(frame: FrameType, module: Any) -> bool:
    code = frame.f_code
    return code.co_name == "__init__" and code.co_argcount > 0 and frame.f_locals.get(code.co_varnames[0]) is module
