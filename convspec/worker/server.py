"""The worker's other side: it reads requests, and forks for each call. It never runs the user's code itself."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import math
import multiprocessing
import os
import pickle
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

from convspec import worker
from convspec.worker import Died, Reply, Request
from convspec.worker.watching import Dependencies, watched

_CAN_FORK = hasattr(os, "fork")  # where it cannot, each call imports PyTorch for itself
_PROCESSES: Any = multiprocessing.get_context("fork" if _CAN_FORK else "spawn")
_TICK = 0.5  # seconds between looks at the calls that are running
_GRACE = 2  # seconds that a call has, past its limit, to say where it is
_KEPT_BYTES = 2**16  # of what a call prints
_READS = Dependencies()  # each call goes on from what the imports have read
_FRAME = re.compile(r'^ +File "(.+)", line (\d+) in ', re.MULTILINE)


def serve() -> NoReturn:
    """Until standard input ends, or this process is told to."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    _on_interrupt(signal.SIG_IGN)
    gc.disable()  # imports make no garbage, and looking for it is a tenth of their time
    try:
        while True:
            request: Request = pickle.load(requests)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for name in request.preload if _CAN_FORK else ():
                # A call that needs a module that fails meets the same error, and reports it.
                with suppress(Exception), watched(_READS, files=False):
                    importlib.import_module(name)
            gc.freeze()
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            with ExitStack() as stack:
                for reply in _replies(request, stack, [requests.fileno(), replies.fileno()]):
                    replies.write(pickle.dumps(reply))
                    replies.flush()
    finally:
        os._exit(0)  # taking PyTorch down in good order would only keep the user waiting


def _on_interrupt(handler: Any) -> None:
    """What `Worker.interrupt` does. Without `fork` nothing is kept warm, so it ends this process."""
    if _CAN_FORK:
        signal.signal(signal.SIGUSR1, handler)


def _replies(request: Request, stack: ExitStack, private: list[int]) -> Iterator[Reply]:
    folder, parent = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="convspec-"))), os.getppid()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pending = deque(range(len(request.calls)))
    running: list[_Running] = []
    _on_interrupt(lambda *_: [each.process.kill() for each in running])
    while pending or running:
        while pending and len(running) < cores:
            running.append(stack.enter_context(closing(_Running(request, pending.popleft(), folder, private))))
        wait([end for each in running for end in (each.answers, each.process.sentinel)], _TICK)
        if os.getppid() != parent:
            sys.exit()
        for each in running.copy():
            if reply := each.reply():
                running.remove(each)
                yield reply


class _Running:
    def __init__(self, request: Request, number: int, folder: Path, private: list[int]) -> None:
        self._number, self._seconds = number, request.seconds
        self._printed, self._stack = folder / f"{number}.printed", folder / f"{number}.stack"
        self._printed.touch()
        self._stack.touch()
        self.answers, sending = _PROCESSES.Pipe(duplex=False)
        own = request._replace(calls=[request.calls[number]])
        arguments = own, sending, self._printed, self._stack, private, len(request.calls) == 1
        self.process = _PROCESSES.Process(target=_call, args=arguments)
        self.process.start()
        self._deadline = time.monotonic() + (request.seconds or math.inf)
        sending.close()

    def reply(self) -> Reply | None:
        """None while it is still at work."""
        has_ended = not self.process.is_alive() or time.monotonic() > self._deadline + _GRACE
        answer = b""
        if self.answers.poll():
            try:
                answer = self.answers.recv_bytes()
            except (EOFError, OSError):
                self.process.join(_GRACE)
        elif not has_ended:
            if self._printed.stat().st_size > 256 * _KEPT_BYTES:
                os.truncate(self._printed, 0)
            return None
        self.close()
        with self._printed.open("rb") as file:
            file.seek(max(self._printed.stat().st_size - _KEPT_BYTES, 0))
            printed = file.read().decode(errors="replace")
        return Reply(self._number, answer or pickle.dumps((None, self._died(), None)), printed)

    def _died(self) -> Died:
        dump, code = self._stack.read_text(errors="replace"), self.process.exitcode
        # The thread that crashed, or else the main one, which comes last.
        thread = re.split(r"^(?=Current thread)" if "Current thread" in dump else "^Thread", dump, flags=re.MULTILINE)
        stack = [(file, int(line)) for file, line in _FRAME.findall(thread[-1].partition("\n\n")[0])]
        if time.monotonic() >= self._deadline or dump.startswith("Timeout"):
            return Died(f"did not finish in {self._seconds:g} s; CONVSPEC_TIMEOUT sets that limit", stack)
        if code >= 0:
            return Died(f"ended the process, with status {code}", stack)
        if code == -signal.SIGKILL:
            return Died("was killed, as happens when memory runs out", stack)
        return Died(f"crashed ({signal.strsignal(-code)})", stack)

    def close(self) -> None:
        """End it, with whatever it has started."""
        if self.answers.closed:
            return
        if _CAN_FORK:
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        self.answers.close()


def _call(
    request: Request, answers: Connection, printed: Path, stack: Path, private: list[int], is_alone: bool
) -> NoReturn:
    if _CAN_FORK:
        os.setsid()
        _on_interrupt(signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for descriptor in private:
            os.close(descriptor)
    for descriptor in (1, 2):
        os.dup2(os.open(printed, os.O_WRONLY | os.O_APPEND), descriptor)
    faulthandler.enable(dump := os.open(stack, os.O_WRONLY))
    if request.seconds:
        faulthandler.dump_traceback_later(request.seconds, file=dump, exit=True)
    if not is_alone and (torch := sys.modules.get("torch")):
        torch.set_num_threads(1)  # with a thread on every core, the calls would spin while waiting for one another
    gc.set_threshold(100_000)
    gc.enable()
    worker.is_inside = True
    try:
        os.chdir(request.directory)
        os.environ.clear()
        os.environ.update(request.environment)
        sys.path[:] = request.path
        began = time.monotonic()
        with watched(_READS, files=request.watches):
            value = pickle.loads(request.calls[0])()
        _READS.add_modules()
        _READS.seconds = time.monotonic() - began
        answer = pickle.dumps((value, None, _READS if request.watches else None))
    except SystemExit as error:
        frames = traceback.extract_tb(error.__traceback__)[::-1]
        died = Died("called `exit`", [(each.filename, each.lineno or 1) for each in frames])
        answer = pickle.dumps((None, died, None))
    except BaseException as error:
        # The class of an exception may be the user's own, which nobody else can import.
        is_known = type(error).__module__.partition(".")[0] in ("builtins", "convspec") and isinstance(error, Exception)
        passed = error if is_known else RuntimeError(f"{type(error).__name__}: {error}")
        passed.add_note("".join(traceback.format_tb(error.__traceback__)))
        answer = pickle.dumps((None, passed, None))
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    answers.send_bytes(answer)
    os._exit(0)
