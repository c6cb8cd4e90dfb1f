"""The tensors that are stored in an ONNX file, or beside it."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from convspec.diagnostics import NetworkError, fault
from convspec.diagnostics.words import shortened
from convspec.layers import Array
from convspec.readers.importing.errors import MALFORMED
from convspec.readers.onnx.constants import EAGER_VALUES, ConstTensor
from convspec.worker.watching import depend_on


def dtype_name(code: int) -> str | None:
    """An element type under NumPy's name, or else ONNX's own."""
    if code == onnx.TensorProto.UNDEFINED or code not in onnx.TensorProto.DataType.values():
        return None
    name: str = onnx.TensorProto.DataType.Name(code).lower()
    return {"float": "float32", "double": "float64"}.get(name, name)


TYPE_CODES: dict[str | None, int] = {dtype_name(code): code for code in onnx.TensorProto.DataType.values()}


def cast(array: Array, dtype: str) -> Array:
    """Convert an array to an ONNX type. A type that NumPy lacks, such as bfloat16, is kept as float32."""
    result = array.astype(onnx.helper.tensor_dtype_to_np_dtype(TYPE_CODES[dtype]))
    return result if result.dtype.kind in "biuf" else result.astype(np.float32)


def sparse_constant(tensor: Any, folder: Path, *, learned: bool) -> ConstTensor:
    def dense(values: Array, indices: Array) -> Array:
        array = np.zeros(tensor.dims, values.dtype)
        array.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape)] = values
        return array

    values, indices = (stored_constant(part, folder, learned=learned) for part in (tensor.values, tensor.indices))
    constant = ConstTensor.derived(tuple(tensor.dims), dense, values, indices)
    constant.dtype = values.dtype
    return constant


def stored_constant(tensor: Any, folder: Path, *, learned: bool) -> ConstTensor:
    external = tensor.data_location == onnx.TensorProto.EXTERNAL

    def make() -> Array:
        if tensor.data_type not in onnx.helper.get_all_tensor_dtypes() or tensor.data_type == onnx.TensorProto.STRING:
            raise ValueError(f"the tensor `{shortened(text(tensor.name))}` does not hold numbers")
        array: Array = onnx.numpy_helper.to_array(_with_data(tensor, folder) if external else tensor)
        return array if array.dtype.kind in "biufc" else array.astype(np.float32)  # such as bfloat16

    constant = ConstTensor(tuple(tensor.dims), make, dtype_name(tensor.data_type), learned=learned)
    constant.is_available = not external or _is_available(tensor, folder)
    if not external and constant.dtype:
        _check_length(tensor)
    if constant.size <= EAGER_VALUES and constant.is_available and constant.dtype != "string":
        constant.array = make()
    return constant


def _bits(tensor: Any) -> int:
    """Of one value. The name of an element type has them as its first number."""
    return int(re.findall(r"\d+", f"{dtype_name(tensor.data_type)} 8")[0])


def _byte_count(tensor: Any) -> int:
    return int(math.prod(tensor.dims) * _bits(tensor) + 7) // 8


def _check_length(tensor: Any) -> None:
    if tensor.HasField("raw_data"):
        fits = len(tensor.raw_data) == _byte_count(tensor)
    else:
        field = getattr(tensor, onnx.helper.tensor_dtype_to_field(tensor.data_type))
        parts = 2 if "complex" in str(dtype_name(tensor.data_type)) else 1
        fits = len(field) == (_byte_count(tensor) if _bits(tensor) in (2, 4) else parts * math.prod(tensor.dims))
    if not fits:
        raise ValueError(f"the data of `{shortened(text(tensor.name))}` does not have the length of its shape")


def _is_available(tensor: Any, folder: Path) -> bool:
    try:
        _place(tensor, folder)
    except (NetworkError, *MALFORMED):
        return False
    return True


def _with_data(tensor: Any, folder: Path) -> Any:
    file, offset, length = _place(tensor, folder)
    try:
        with file.open("rb") as stream:
            stream.seek(offset)
            return onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=stream.read(length))
    except OSError as error:
        raise fault("weights", f"`{shortened(file.name)}` cannot be read: {error.strerror}") from None


def _place(tensor: Any, folder: Path) -> tuple[Path, int, int]:
    """The file, offset and length of external data. It must lie in the model's folder even after links are followed."""
    where = {text(entry.key): text(entry.value) for entry in tensor.external_data}
    subject = f"the data of `{shortened(text(tensor.name))}` should be in `{shortened(where['location'])}`"
    file = Path(os.path.realpath(folder / where["location"]))
    if not file.is_relative_to(folder.resolve()):
        raise fault("weights", f"{subject}, which is outside the model's folder", None, "copy it beside the model")
    depend_on(str(file))
    if not os.path.isfile(file):  # noqa: PTH113  # `Path.is_file` raises for a name that is too long
        raise fault("weights", f"{subject}, which is missing", None, "put it beside the model")
    offset = int(where.get("offset", 0))
    length = int(where.get("length", 0)) or _byte_count(tensor)
    if not 0 <= offset <= offset + length <= file.stat().st_size:
        raise fault("weights", f"{subject}, which is too short")
    return file, offset, length


def text(value: str | bytes) -> str:
    """A name as a string. Protobuf gives bytes for one that is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")
