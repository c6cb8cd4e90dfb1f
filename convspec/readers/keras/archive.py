"""A `.keras` file: a zip of the config and an HDF5 file of weights."""

from __future__ import annotations

import io
import zipfile
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

from convspec import limits
from convspec.diagnostics import NetworkError, fault
from convspec.diagnostics.source import Source
from convspec.layers import Array, np
from convspec.readers.importing.faults import MALFORMED, invalid, problem

_CONFIG = "config.json"
_WEIGHTS = "model.weights.h5"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, *MALFORMED)


class Archive:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def config(self) -> str:
        return Source.decode(self._read(_CONFIG, limits.FILE_BYTES), _CONFIG).text

    def variable(self, group: str, index: int) -> Array:
        """A layer's variable by its number. `group` is where Keras saves that layer."""
        name = f"{group}/vars/{index}"
        try:
            return np.asarray(self._dataset(name)[()])
        except _UNREADABLE as error:
            raise _bad_weights(f"`{name}` cannot be read: {problem(error)}") from None

    def _dataset(self, name: str) -> Any:
        """HDF5 can point into other files, and declare more than it holds. Keras does neither."""
        h5py, (item, size) = _h5py(), self._weights
        for part in name.split("/"):
            if not isinstance(item, h5py.Group) or not isinstance(item.get(part, getlink=True), h5py.HardLink):
                raise _bad_weights(f"`{name}` is missing")
            item = item[part]
        if not isinstance(item, h5py.Dataset) or item.is_virtual or item.external or item.nbytes > size:
            raise _bad_weights(f"`{name}` is not stored in the file itself")
        return item

    @cached_property
    def _weights(self) -> tuple[Any, int]:
        plausible = limits.FILE_BYTES + limits.KERAS_COMPRESSION * self._path.stat().st_size
        data = self._read(_WEIGHTS, min(limits.EXECUTOR_BYTES, plausible))
        return _h5py().File(io.BytesIO(data)), len(data)

    def _read(self, member: str, limit: int) -> bytes:
        try:
            with zipfile.ZipFile(self._path) as archive:
                if member not in archive.namelist():
                    raise invalid(f"the file is a zip, but has no `{member}`")
                info = archive.getinfo(member)
                if info.file_size > limit:
                    raise fault(
                        "limit-exceeded", f"`{member}` unpacks to more than the limit of {limit // 2**20:,} MiB"
                    )
                # The other methods unpack without a bound, whatever size is declared.
                if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise invalid(f"`{member}` is compressed by a method that Keras does not write")
                with archive.open(info) as stream:
                    return stream.read(info.file_size)
        except _UNREADABLE as error:
            raise invalid(f"the file is not a Keras model, or is corrupt or cut short: {problem(error)}") from None


def _h5py() -> Any:
    try:
        import h5py
    except ImportError:
        message = "reading the weights of a .keras file needs the `h5py` package"
        raise fault("weights", message, None, "pip install h5py") from None
    return h5py


def _bad_weights(clause: str) -> NetworkError:
    return fault("weights", f"in the file's `{_WEIGHTS}`, {clause}")
