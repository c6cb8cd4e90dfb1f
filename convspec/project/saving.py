"""Writes a file so that it is never seen, or left, half written."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from convspec.diagnostics import UsageError


def save(path: Path, data: bytes) -> None:
    with saving(path) as file:
        file.write(data)


def save_all(files: Mapping[Path, tuple[bytes, bytes]]) -> None:
    """Change every file from its first bytes to its second, or leave them all as they are."""
    try:
        with ExitStack() as stack:  # none replaces its file until all are written
            for path, (old, new) in files.items():
                file = stack.enter_context(saving(path))
                if path.read_bytes() != old:
                    raise UsageError(f"cannot write {path}: it has changed since it was checked")
                file.write(new)
                file.flush()
    except BaseException:
        for path, (old, new) in files.items():
            with suppress(OSError, UsageError):
                if path.read_bytes() == new:
                    save(path, old)
        raise


@contextmanager
def saving(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` once it is complete, with the same owner and mode. A link stays a link."""
    try:
        is_stream = path.exists() and not path.is_file()  # a pipe or a device, which must stay what it is
        with path.open("wb") if is_stream else _replacing(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    scratch = target.with_name(f".convspec-{os.urandom(8).hex()}")
    try:
        with scratch.open("xb") as file:
            if target.exists():
                _copy_owner(target, file)
                shutil.copymode(target, scratch)
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_owner(target: Path, file: BinaryIO) -> None:
    """Only root may give a file away, but anyone may choose among their own groups."""
    if hasattr(os, "fchown"):  # not on Windows
        old = target.stat()
        for user, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(file.fileno(), user, group)
