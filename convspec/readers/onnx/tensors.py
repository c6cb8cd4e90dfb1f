"""The tensors that are stored in an ONNX file, or beside it."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from convspec.diagnostics import fault
from convspec.diagnostics.words import shortened
from convspec.layers import Array
from convspec.readers.onnx.constants import EAGER_VALUES, Constant


def stored_constant(tensor: Any, folder: Path, *, learned: bool) -> Constant:
    external = tensor.data_location == onnx.TensorProto.EXTERNAL

    def make() -> Array:
        if tensor.data_type not in onnx.helper.get_all_tensor_dtypes() or tensor.data_type == onnx.TensorProto.STRING:
            raise ValueError(f"the tensor `{shortened(text(tensor.name))}` does not hold numbers")
        array: Array = onnx.numpy_helper.to_array(_with_data(tensor, folder) if external else tensor)
        return array if array.dtype.kind in "biuf" else array.astype(np.float32)  # such as bfloat16

    constant = Constant(tuple(tensor.dims), make, learned=learned)
    eager = constant.size <= EAGER_VALUES and not external and tensor.data_type != onnx.TensorProto.STRING
    return Constant.of(make(), learned=learned) if eager else constant


def _with_data(tensor: Any, folder: Path) -> Any:
    """A tensor's external data, which must lie in the model's own folder even after links are followed."""
    where = {text(entry.key): text(entry.value) for entry in tensor.external_data}
    subject = f"the data of `{shortened(text(tensor.name))}` should be in `{shortened(where['location'])}`"
    file = (folder / where["location"]).resolve()
    if not file.is_relative_to(folder.resolve()):
        raise fault("weights", f"{subject}, which is outside the model's folder", None, "copy it beside the model")
    if not file.is_file():
        raise fault("weights", f"{subject}, which is missing", None, "put it beside the model")
    offset = int(where.get("offset", 0))
    item_bytes = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    length = int(where.get("length", 0)) or math.prod(tensor.dims) * item_bytes
    if not 0 <= offset <= offset + length <= file.stat().st_size:
        raise fault("weights", f"{subject}, which is too short")
    try:
        with file.open("rb") as stream:
            stream.seek(offset)
            return onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=stream.read(length))
    except OSError as error:
        raise fault("weights", f"{subject}, which cannot be read: {error.strerror}") from None


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")
