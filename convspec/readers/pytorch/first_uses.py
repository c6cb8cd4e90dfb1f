"""Takes out of the trace what happens only once: an import in `forward`, or a global that is first worked out there.

What that makes is not yet among the state that is put back, and what it registers must not be put back. A new module
must not keep a traced tensor either, or the stream that swallows a trace's printing. So the trace starts again.
"""

from __future__ import annotations

import builtins
import dis
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from convspec.readers.python.standins import replace
from convspec.readers.pytorch.code import imported, nested
from convspec.readers.pytorch.frames import model_frames


class _Interrupt(BaseException):
    """Ends a trace. One that catches it runs on, and is thrown away all the same."""


class FirstUses:
    def __init__(self) -> None:
        self.has_interrupted = False
        self._code: set[CodeType] = set()
        self._met: set[Hashable] = set()
        self._afterwards: Callable[[], object] = tuple

    @contextmanager
    def interrupting(self, functions: Iterable[FunctionType]) -> Iterator[None]:
        """Leave the block at the first. Only the imports of these functions count, and not PyTorch's own."""
        self._code = {each for function in functions for each in nested(function.__code__)}
        self.has_interrupted = False
        with ExitStack() as stack, suppress(_Interrupt):
            stack.callback(_watching.reset, _watching.set(self))
            replace(stack, builtins, "__import__", self._import)
            yield
        if self.has_interrupted:
            with suppress(Exception, SystemExit):  # `forward` meets it again
                self._afterwards()

    def meet(self, use: Hashable, afterwards: Callable[[], object] = tuple) -> None:
        if use not in self._met:
            if not self.has_interrupted:
                self._met.add(use)
                self.has_interrupted, self._afterwards = True, afterwards
            raise _Interrupt

    def _import(
        self, real: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        make = partial(real, name, globals, locals, fromlist, level)
        module = imported("." * level + name, globals or {})
        if module is None or not all(each in getattr(module, "__dict__", ()) for each in fromlist or ()):
            for frame in model_frames()[:1]:
                code, offset = frame.f_code, frame.f_lasti
                # Compiled code imports too, and cannot be left at any moment.
                if code in self._code and dis.opname[code.co_code[offset]] == "IMPORT_NAME":
                    self.meet((code, offset), make)
        return make()


_watching: ContextVar[FirstUses] = ContextVar("first uses")


def global_was_made(key: Hashable) -> None:
    """A script's global has just been worked out, perhaps for a `forward` that is being traced."""
    if (watcher := _watching.get(None)) and model_frames():
        watcher.meet(key)
