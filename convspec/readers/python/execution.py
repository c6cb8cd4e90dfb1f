"""What the files of one model share while their statements are run on demand, and the ways in which that stops."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

from convspec.diagnostics import Span
from convspec.folders import is_installed
from convspec.readers.python import libraries
from convspec.readers.python.dataflow import DataFlow, is_own
from convspec.readers.python.steps import ScriptStep
from convspec.worker import watching

_USES = """getattr getitem call iter len contains bool index int float str format hash eq ne lt le gt ge neg
add radd sub rsub mul rmul truediv rtruediv floordiv rfloordiv mod rmod pow rpow lshift rshift"""


# None of these is an `Exception`, which the user's code might take for a fault of what it guards.


class Halted(BaseException):
    """A statement that is needed cannot run: `why` completes "which ...", or else it raised `__cause__`."""

    def __init__(self, span: Span, why: str = "", index: float = math.inf) -> None:
        """`index` is that of the step, if it raised."""
        self.span, self.why, self.index = span, why, index


class Forbidden(BaseException):
    """A stand-in raises it in place of training or loading data. Its message completes "which ..."."""


class Deferred(BaseException):
    """A step that is being run eagerly needs one that is not pure, so it waits until something needs it."""


class Execution:
    """One run of the user's files: what is running now, and what has been assumed or left out so far."""

    def __init__(self) -> None:
        self.dataflows: dict[str, DataFlow] = {}
        self.around_step: Callable[[], AbstractContextManager[Any]] = nullcontext
        self.on_new_global: Callable[[Hashable], None] = lambda key: None
        """Called once a global that can hold state has been worked out for a function, and not for a statement."""
        self.is_importing = False
        self.is_eager = False
        """The step is being run at import, before anything has needed it."""
        self.forgives_imports = True
        """False where the user's code may be waiting for an `ImportError`, so that none may be put off."""
        self.changed: dict[int, list[tuple[Any, ScriptStep, str | None]]] = {}
        """By an object's id: the object, each step that has changed it, and the key."""
        self.assumed: dict[str, None] = {}
        self.now = math.inf
        """The index of the step that is running."""
        self.files_read_until = -1.0
        """That of the last one to read a data file of the project's."""
        self.has_drawn = False
        """Whether the user's code has turned to random numbers."""
        self._doubts: list[Halted] = []
        self._halts: list[Halted] = []
        """Those on their way up. One that stays here was caught by the user's code."""

    @property
    def is_in_step(self) -> bool:
        return self.now != math.inf

    @contextmanager
    def state(self, **values: float) -> Iterator[None]:
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    def mentions(self, word: str) -> bool:
        """Whether the word occurs in any class of the user's, so that a model may read an attribute or key so named."""
        return any(word in each.class_words for each in self.dataflows.values())

    def uses(self, name: str) -> None:
        """The user's code uses what has this full name in a library."""
        self.has_drawn |= libraries.is_random(name)
        if not libraries.is_seen(name):
            watching.depend_on_unseen()

    def users_import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        """`__import__` for the user's own files."""
        module, top = __import__(name, globals, locals, fromlist, level), name.partition(".")[0]
        if not (level or is_own(name)):
            self.uses(name)
            for part in libraries.UNSEEN_PARTS.get(top, ()):
                if hasattr(sys.modules[top], part):
                    getattr(sys.modules[top], part).__class__ = _noting(partial(self.uses, f"{top}.{part}"))
        return module

    def halt(self, halt: Halted) -> Halted:
        """Note one that is about to be raised. Whoever handles it calls `forget`."""
        self._halts.append(halt)
        return halt

    def forget(self, halt: Halted) -> None:
        self._halts = [each for each in self._halts if each is not halt]

    def assume(self, phrase: str) -> None:
        if self.is_eager:
            raise Deferred
        self.assumed[phrase] = None

    def assume_imported(self, line: int) -> None:
        """It is under `if __name__ == "__main__"`, and would change the model. One such line is enough to name."""
        start = "that the file is imported"
        if self.is_eager or not any(each.startswith(start) for each in self.assumed):
            self.assume(f"{start}, so that line {line} does not run")

    def doubt(self, halt: Halted) -> None:
        """Carry on without the statement."""
        if self.is_eager:
            raise Deferred
        self._doubts.append(halt)

    def doubts_line(self, span: Span) -> bool:
        return any(each.span == span for each in self._doubts)

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the model may not be the one that the program builds, as one clause for each line."""
        reasons: dict[str, str] = {}
        for each in (*self._doubts, *self._halts):
            why = each.why or f"raises {type(each.__cause__).__name__}"
            reasons.setdefault(f"{each.span.file}:{each.span.line}", why)
        return tuple(f"the model may depend on {line}, which {why}" for line, why in reasons.items())


def _noting(note: Callable[[], None]) -> type[ModuleType]:
    """The class for a module such as `numpy.random`, which the user's code reaches with no import of its own."""

    class Noting(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name != "seed" and not is_installed(sys._getframe(1).f_code.co_filename):
                note()
            return super().__getattribute__(name)

    return Noting


def unavailable(halt: Halted, execution: Execution) -> Any:
    """Stands for a value that could not be had. Any use of it raises `halt`."""

    def use(_: object, *more: Any, **__: Any) -> NoReturn:
        if more and isinstance(more[0], str) and more[0].startswith("__"):  # as when it is copied
            raise AttributeError(more[0])
        raise execution.halt(halt)

    return type("Unavailable", (), {f"__{name}__": use for name in _USES.split()})()
