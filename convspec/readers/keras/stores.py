"""The files that hold a model's config and its variables: `.keras`, which is a zip, and `.h5`."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

from convspec import limits, worker
from convspec.diagnostics import NetworkError, fault
from convspec.diagnostics.source import Source
from convspec.layers import Array, np
from convspec.readers.detect import MissingPackage, NotANetwork, Unchecked
from convspec.readers.importing.errors import AGAIN, MALFORMED, invalid, mistaken, problem
from convspec.readers.keras.model import KerasLayer

_T = TypeVar("_T")
_ONE_AT_A_TIME = Lock()
_CONFIG = "config.json"
_WEIGHTS = "model.weights.h5"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, *MALFORMED)
_SAVE = "give a file from `model.save`, or the JSON from `model.to_json`"


class Archive:
    """A `.keras` file."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def config(self) -> tuple[str, str]:
        """The config's text, and no version of Keras: the config itself tells which wrote it."""
        return Source.decode(self._read(_CONFIG, limits.FILE_BYTES), _CONFIG).text, ""

    def variable(self, layer: KerasLayer, index: int) -> Array:
        name = f"{layer.store}/vars/{index}"
        with _reading_weights(name):
            file, size = self._weights
            return _array(file, name, size)

    @cached_property
    def _weights(self) -> tuple[Any, int]:
        if find_spec("h5py") is None:
            raise fault("weights", "reading its weights needs the `h5py` package", None, "pip install h5py")
        import h5py

        plausible = limits.FILE_BYTES + limits.KERAS_COMPRESSION * self._path.stat().st_size
        data = self._read(_WEIGHTS, min(limits.EXECUTOR_BYTES, plausible))
        return h5py.File(io.BytesIO(data)), len(data)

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
            with self._path.open("rb") as file:
                if instead := mistaken(start := file.read(64)):
                    raise instead from None
                if start.startswith(b"PK") and not zipfile.is_zipfile(file):
                    raise invalid("the file is cut short: a zip ends with an index, and it has none", AGAIN) from None
            raise invalid(f"the file is not a Keras model, or is corrupt or cut short: {problem(error)}") from None


class Hdf5:
    """An `.h5` file. Some corrupt ones crash the HDF5 library or hang it, so it is opened in another process."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def config(self) -> tuple[str, str]:
        """The config's text, and the version of Keras that wrote it."""
        with self._path.open("rb") as file:
            start = file.read(2**20)
        if not start.startswith(b"\x89HDF"):
            if instead := mistaken(start):  # it was to be a model or a data set, and nothing tells which
                raise Unchecked(*instead.diagnostics)
            raise NotANetwork(*invalid("the file is not HDF5").diagnostics)
        other = NotANetwork(*invalid("the file holds weights or other data, but no model", _SAVE).diagnostics)
        # Keras writes this attribute first, so data sets and bare weights can be passed over without h5py.
        is_model = b"model_config" in start
        if find_spec("h5py") is None:
            raise MissingPackage("an HDF5 file", "h5py") if is_model else other
        try:
            config, version = _in_worker(partial(_attributes, self._path), limits.HDF5_SECONDS)
        except _UNREADABLE as error:
            damage = self._damage(error)
            raise (damage if is_model else Unchecked(*damage.diagnostics)) from None
        if not config:
            raise other
        if len(config) > limits.FILE_BYTES:
            raise fault("limit-exceeded", f"the config is larger than the limit of {limits.FILE_BYTES // 2**20} MiB")
        return config, version

    def _damage(self, error: Exception) -> NetworkError:
        if whole := re.search(r"truncated file.*stored_eof = (\d+)", str(error)):
            size = self._path.stat().st_size
            return invalid(f"the file is cut short: it has {size:,} of its {int(whole[1]):,} bytes", AGAIN)
        return invalid(f"the HDF5 file is corrupt or cut short: {problem(error)}")

    def variable(self, layer: KerasLayer, index: int) -> Array:
        with _reading_weights(layer.name):
            return _in_worker(partial(_variable, self._path, layer.owners, index))


def _in_worker(read: Callable[[], _T], seconds: float = limits.MODEL_SECONDS) -> _T:
    if worker.is_inside:
        return read()
    with _ONE_AT_A_TIME:
        try:
            return worker.shared().call(read, preload=("h5py", __name__), seconds=seconds)
        except worker.Died:
            raise OSError("the HDF5 library crashes or hangs on it") from None


def _attributes(path: Path) -> tuple[str, str]:
    import h5py

    with h5py.File(path, locking=False) as file:
        config = _text(file.attrs.get("model_config", ""))
        return config[: limits.FILE_BYTES + 1], _text(file.attrs.get("keras_version", ""))


def _variable(path: Path, owners: tuple[str, ...], index: int) -> Array:
    """Each of the model's own layers has a group, which lists its weights and those of any layers inside it."""
    import h5py

    group, inner = f"model_weights/{owners[0]}", owners[1:]
    with h5py.File(path, locking=False) as file:
        if _text(file.attrs.get("backend", "")) == "theano":
            raise ValueError("the file was saved under Theano, which flips its kernels")
        names = map(_text, _item(file, group).attrs["weight_names"])
        own = [name for name in names if not inner or inner[-1] in name.split("/")[:-1]]
        if index >= len(own) or (inner and len({name.rpartition("/")[0] for name in own}) > 1):
            raise ValueError("the file does not list its weights by its name")
        return _array(file, f"{group}/{own[index]}", path.stat().st_size)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _item(file: Any, name: str) -> Any:
    """The item at a path. It follows no link, since HDF5's can point into other files, which Keras's never do."""
    import h5py

    item = file
    for part in name.split("/"):
        if not isinstance(item, h5py.Group) or not isinstance(item.get(part, getlink=True), h5py.HardLink):
            raise ValueError("it is missing")
        item = item[part]
    return item


def _array(file: Any, name: str, most_bytes: int) -> Array:
    item = _item(file, name)
    if item.is_virtual or item.external or item.nbytes > most_bytes:
        raise ValueError("it is not stored in the file itself")
    return np.asarray(item[()])


@contextmanager
def _reading_weights(name: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise fault("weights", f"cannot read `{name}` from the file's weights: {problem(error)}") from None
