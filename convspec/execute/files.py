"""Reads arrays from disk. Nothing is ever unpickled."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

import numpy as np

from convspec import limits
from convspec.diagnostics import NetworkError, UsageError, fault
from convspec.diagnostics.words import shortened
from convspec.layers import Array

_SAFETENSORS_TYPES = {"BOOL": "?", "BF16": "<u2"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)
}
_CHECKPOINT = "save a PyTorch state dict with `safetensors.torch.save_file`"


def load_arrays(path: Path, rule: str) -> dict[str, Array] | Array:
    """The array of a `.npy` file, or the named arrays of a `.npz` or `.safetensors` file. A fault is a `rule`."""
    try:
        with path.open("rb") as file:
            _check_size(path, path.stat().st_size)
            return _safetensors(path, file, rule) if path.suffix.lower() == ".safetensors" else _numpy(path, file, rule)
    except NetworkError:
        raise
    except MemoryError:
        raise fault("limit-exceeded", f"there is not enough memory for the arrays in {path}") from None
    except Exception as error:  # each library has many ways to say that a file is damaged
        if isinstance(error, OSError) and error.filename:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        reason = "" if "pickle" in str(error) else f": {shortened(str(error), 200)}"
        raise fault(rule, f"{path} is not a .npy, .npz or .safetensors file of numbers{reason}") from None


def _numpy(path: Path, file: BinaryIO, rule: str) -> dict[str, Array] | Array:
    loaded = np.load(file, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    members = loaded.zip.infolist()
    if any(member.filename.endswith("data.pkl") for member in members):
        raise fault(rule, f"{path} is a PyTorch checkpoint, and reading one can run code", None, _CHECKPOINT)
    _check_size(path, sum(member.file_size for member in members))
    arrays = dict(loaded)
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError("it holds something other than arrays")
    return arrays


def _safetensors(path: Path, file: BinaryIO, rule: str) -> dict[str, Array]:
    """The library's own NumPy loader stops at bfloat16, which is the upper half of a float32."""
    from safetensors import deserialize

    arrays = {}
    for name, tensor in deserialize(file.read()):  # type: ignore[no-untyped-call]
        if (kind := tensor["dtype"]) not in _SAFETENSORS_TYPES:
            message = f"`{shortened(name)}` in {path} has the type {kind}, which convspec does not read"
            raise fault(rule, message, None, "save it as float32, float16 or bfloat16")
        array = np.frombuffer(tensor["data"], _SAFETENSORS_TYPES[kind])
        array = (array.astype(np.uint32) << 16).view(np.float32) if kind == "BF16" else array
        arrays[name] = array.reshape(tensor["shape"])
    return dict(sorted(arrays.items()))


def _check_size(path: Path, size: int) -> None:
    if size > limits.EXECUTOR_BYTES:
        raise fault("limit-exceeded", f"{path} holds more than the limit of {limits.EXECUTOR_BYTES // 2**30} GiB")
