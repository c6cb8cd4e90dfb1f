"""Which files a command may write: a new one, its own earlier output, or under `--force` any that it does not read."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from convspec.diagnostics import UsageError
from convspec.render.terminal import harmless


def check_destination(
    path: Path, sources: Iterable[Path], *, force: bool, is_own: Callable[[Path], bool] | None = None
) -> None:
    """Call it before the work is done. `is_own` tells the command's earlier output, if nobody would edit that."""
    try:
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a directory")
        if not path.parent.is_dir():
            raise UsageError(f"cannot write {path}: no such directory")
        if any(_same_file(path, source) for source in sources):
            raise UsageError(f"saving to {path} would overwrite the source, or another file that is read")
        if force or not os.path.lexists(path):
            return
        if not (path.is_file() and (path.stat().st_size == 0 or (is_own and is_own(path)))):
            whose = ", and is not this command's own output" if is_own else ""
            raise UsageError(f"{path} exists{whose}; pass `--force` to overwrite it")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def saved_to(path: Path) -> str:
    return harmless(f"saved to {path}")


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
