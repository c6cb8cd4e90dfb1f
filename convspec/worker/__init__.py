"""Runs the user's code away from convspec, where its prints, exits, crashes and endless loops harm nothing.

A server process imports PyTorch once and forks for each call, so every call starts from clean modules and reads the
user's files afresh. It stays warm until this process ends. Only one thread may use it at a time.
"""

from __future__ import annotations

import atexit
import os
import pickle
import signal
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from convspec import limits
from convspec.diagnostics import ConvspecError, UsageError
from convspec.worker import watching

if TYPE_CHECKING:
    from subprocess import Popen

_T = TypeVar("_T")
_START = "import sys; sys.path.append(sys.argv[1]); from convspec.worker.server import serve; serve()"

TORCH = ("torch", "convspec.readers.pytorch.guessing", "convspec.readers.pytorch.standins")
"""What to import ahead of a PyTorch model."""

is_inside = False
"""Whether this process is a call's own, so that it may run the user's code."""


class Needed(BaseException):
    """Raised by `require`. Whoever reads a file catches it, and reads the file again in a call."""


def require(*preload: str) -> None:
    """For a reader that has been asked to run the user's code, before it does. `preload` is what that code imports."""
    if not is_inside:
        raise Needed(*preload)


class Died(ConvspecError):
    """A call's process ended without an answer. The message completes "the code ..."."""

    def __init__(self, how: str, stack: Sequence[tuple[str, int]] = ()) -> None:
        super().__init__(how)
        self.stack = stack
        """The files and lines that were running, innermost first, if that is known."""


class Request(NamedTuple):
    """What the server is sent."""

    calls: list[bytes]
    """Pickled functions that take no arguments."""
    preload: Sequence[str]
    seconds: float | None
    directory: str
    environment: dict[str, str]
    path: list[str]
    watches: bool


class Reply(NamedTuple):
    """What the server sends back for each call."""

    number: int
    answer: bytes
    """Pickled: what the function gave, what it raised, and what it read."""
    printed: str


class PendingCall(Generic[_T]):
    printed = ""
    """The end of what it wrote to standard output and error."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.answer: bytes | None = None

    def result(self) -> _T:
        """Waits for it. Raises what the function raised, or `Died`."""
        while self.answer is None:
            self._worker.receive()
        value, error, reads = pickle.loads(self.answer)
        watching.absorb(reads)
        if error is not None:
            raise error
        found: _T = value
        return found


class Worker:
    """Starts the server when it is first needed, and sends it calls."""

    def __init__(self) -> None:
        self._server: Popen[bytes] | None = None
        self._waiting: dict[int, PendingCall[Any]] = {}
        self.watches = False
        """Whether calls note what they read, for the work that `watching` watches when their results are taken."""

    @watching.paused()
    def start(
        self,
        functions: Sequence[Callable[[], _T]],
        *,
        preload: Sequence[str] = TORCH,
        patient: bool = False,
        seconds: float = limits.MODEL_SECONDS,
    ) -> deque[PendingCall[_T]]:
        """Begin to call each function in a process of its own, as many at once as there are cores.

        The functions and their results are pickled. A call has this process's directory, environment and `sys.path`
        as they are now. Unless `patient`, it is stopped after `seconds`.
        """
        while self._waiting:
            self.receive()
        if not functions:
            return deque()
        calls = [pickle.dumps(function) for function in functions]
        request = Request(
            calls,
            preload,
            _seconds(None if patient else seconds),
            os.getcwd(),  # noqa: PTH109
            dict(os.environ),
            sys.path,
            self.watches,
        )
        if self._server is None or self._server.poll() is not None:
            self.close()
            self._server = _started()
        assert self._server.stdin is not None
        with suppress(OSError):  # `receive` finds out that it has gone
            self._server.stdin.write(pickle.dumps(request))
            self._server.stdin.flush()
        self._waiting = {number: PendingCall(self) for number in range(len(calls))}
        return deque(self._waiting.values())

    def call(self, function: Callable[[], _T], *, preload: Sequence[str], seconds: float = limits.MODEL_SECONDS) -> _T:
        """`start` one function, and wait for its result."""
        return self.start([function], preload=preload, seconds=seconds)[0].result()

    def receive(self) -> None:
        """Wait until one more call has ended."""
        assert self._server is not None and self._server.stdout is not None
        try:
            reply: Reply = pickle.load(self._server.stdout)
        except (EOFError, pickle.UnpicklingError):
            self.close()
        except BaseException:  # an interrupt, which may have left half a reply unread
            self.close()
            raise
        else:
            call = self._waiting.pop(reply.number)
            call.answer, call.printed = reply.answer, reply.printed

    def interrupt(self) -> None:
        """From any thread: end the calls that are running just now, and keep what the server has imported."""
        if server := self._server:
            server.send_signal(signal.SIGUSR1 if hasattr(os, "fork") else signal.SIGTERM)

    def close(self) -> None:
        """Stop the server and its calls. The next call starts another."""
        for call in self._waiting.values():
            died = Died("could not be run, since the process that imports PyTorch ended")
            call.answer = pickle.dumps((None, died, None))
        server, self._server, self._waiting = self._server, None, {}
        if server is not None:
            with suppress(OSError), server:
                server.terminate()


@cache
def shared() -> Worker:
    """This process's worker."""
    atexit.register((worker := Worker()).close)
    return worker


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=shared.cache_clear)


def _started() -> Popen[bytes]:
    from pathlib import Path
    from subprocess import DEVNULL, PIPE, Popen

    # `-P` keeps a file such as the user's `signal.py` from standing in for Python's own.
    command = [sys.executable, "-P", "-c", _START, str(Path(__file__).parents[2])]
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)


def _seconds(default: float | None) -> float | None:
    if not (text := os.environ.get("CONVSPEC_TIMEOUT", "")):
        return default
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < 1e6:
            return seconds or None
    raise UsageError(f"CONVSPEC_TIMEOUT must be a number of seconds, or 0 for no limit, not `{text}`")
