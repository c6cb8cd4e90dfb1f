"""Readers: each tells its own files by their content and lowers them to the one graph.

A reader is a package here whose `READER` is a `base.Reader`. Nothing lists them. Importing this file imports
none of them, since an answer from the cache needs none.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec import limits
from convspec.diagnostics import NetworkError, UsageError, fault
from convspec.diagnostics.source import Source
from convspec.readers.base import readers

if TYPE_CHECKING:
    from convspec.graph.network import Network

_HEAD_BYTES = 64
_LFS_POINTER = b"version https://git-lfs"


def read(path: Path, scale: str | None = None, config: Mapping[str, Any] | None = None) -> list[Network]:
    """The networks that a file stands for. `config` is the `[tool.convspec]` table."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            # The binary readers open the file again, which a pipe does not allow.
            if path.is_file() and (network := _read_binary(path, head)):
                return [network]
            data = head + file.read(4 * limits.FILE_BYTES)  # no character takes more than four bytes
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    return read_text(Source.decode(data, str(path)), scale, config)


def _read_binary(path: Path, head: bytes) -> Network | None:
    from convspec.readers.detect import Unchecked

    by_content = [reader for reader in readers() if reader.owns_binary(path, head)]
    by_name = [reader for reader in readers() if path.suffix.lower() in reader.suffixes]
    if by_name and head.startswith(_LFS_POINTER):
        message = "the file is a Git LFS pointer, not the model"
        raise Unchecked(*fault("invalid-model", message, None, "run `git lfs pull`").diagnostics)
    owners = by_content or by_name
    return owners[0].read_binary(path, head) if owners else None


def read_text(source: Source, scale: str | None = None, config: Mapping[str, Any] | None = None) -> list[Network]:
    from convspec.readers.detect import network_root

    cleaned = source
    try:
        for reader in readers():
            if network := reader.read_text(cleaned):
                return [network]
            cleaned = reader.cleaned(cleaned)
        owner, root = network_root(cleaned)
        return owner.read_yaml(cleaned, root, scale, config or {})
    except NetworkError as error:
        error.source = source
        raise
