"""A progress bar, shown on a terminal once a run has become long."""

from __future__ import annotations

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from convspec.render.terminal import harmless

if TYPE_CHECKING:
    from convspec.project.files import ProjectFile

DELAY = 1.0
_TICK = 0.2
_BAR = 20
_CLEAR = "\r\x1b[K"


class Progress:
    """Gives the files one by one. A thread draws the bar, so that it moves during one long file too."""

    def __init__(self, files: Sequence[ProjectFile]) -> None:
        self._files = files
        self._done = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> Iterator[ProjectFile]:
        if self._files and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._thread.start()
        return self._each()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def _each(self) -> Iterator[ProjectFile]:
        for done, file in enumerate(self._files):
            self._done = done
            yield file

    def _draw(self) -> None:
        start, total = time.monotonic(), len(self._files)
        if self._stop.wait(DELAY):
            return
        while True:
            bar = "#" * (_BAR * self._done // total)
            name = harmless(self._files[self._done].path.name)
            line = f"[{bar:{_BAR}}] {self._done}/{total} {time.monotonic() - start:.0f}s {name}"
            print(_CLEAR + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
            if self._stop.wait(_TICK):
                break
        print(_CLEAR, end="", file=sys.stderr, flush=True)
