"""Named arrays as a .npz or .safetensors file, with a label that says what they are."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from convspec.diagnostics import UsageError
from convspec.project.saving import saving

if TYPE_CHECKING:
    from convspec.layers import Array

SUFFIXES = (".npz", ".safetensors")

_NEAR_THE_START = 256  # bytes; a .safetensors file's metadata comes first in its header


def save_arrays(path: Path, arrays: Mapping[str, Array], label: str) -> None:
    write = _write_safetensors if path.suffix.lower() == ".safetensors" else _write_npz
    with saving(path) as file:
        write(file, arrays, label)


def has_label(path: Path, label: str) -> bool:
    """Whether `save_arrays` wrote this file, with this label."""
    if path.suffix.lower() == ".safetensors":
        with path.open("rb") as file:
            return f'"__metadata__":{{"label":"{label}"}}'.encode() in file.read(_NEAR_THE_START)
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == label.encode()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def _write_safetensors(file: BinaryIO, arrays: Mapping[str, Array], label: str) -> None:
    import numpy as np
    from safetensors.numpy import save

    if "__metadata__" in arrays:
        raise UsageError("a .safetensors file cannot hold an array called `__metadata__`; save it as .npz")
    file.write(save({name: np.asarray(array, order="C") for name, array in arrays.items()}, {"label": label}))


def _write_npz(file: BinaryIO, arrays: Mapping[str, Array], label: str) -> None:
    """`np.savez` takes names as keywords, so it cannot hold one called `file`."""
    import numpy as np

    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = label.encode()
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
