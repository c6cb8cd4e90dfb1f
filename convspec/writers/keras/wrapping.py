"""A Keras layer class around one expression, for code that cannot run on symbolic tensors."""

from __future__ import annotations

import zlib
from collections.abc import Mapping

from convspec.dims import Shape, Size
from convspec.writers.code.syntax import Code, call, filled, laid_out, tupled


def layer_class(code: Code, inputs: Mapping[str, Shape], output: Shape) -> str:
    """The source of a class called `$name`. `inputs` has the real shape of each tensor that `code` reads."""
    names = ["x", "other", *(f"other{number}" for number in range(2, len(inputs)))][: len(inputs)]
    shape_names = ["input_shape"] if len(inputs) == 1 else [f"{name}_shape" for name in names]

    def size(axis: int, wanted: Size) -> object:
        for name, shape in zip(shape_names, inputs.values(), strict=True):
            if shape[axis : axis + 1] == (wanted,):
                return f"{name}[{axis}]"
        return wanted if isinstance(wanted, int) else None

    lines = [
        *laid_out(call("call", "self", *names), 1, "def ", ":"),
        *laid_out(filled(code, dict(zip(inputs, names, strict=True))), 2, "return "),
        "",
        *laid_out(call("compute_output_shape", "self", *shape_names), 1, "def ", ":"),
        *laid_out(tupled(size(axis, wanted) for axis, wanted in enumerate(output)), 2, "return "),
    ]
    body = "\n".join(lines)
    # Keras's registry is global, and another generated file may have another class of this name.
    package = f"convspec_{zlib.crc32(body.encode()):08x}"
    return f'@keras.saving.register_keras_serializable("{package}")\nclass $name(layers.Layer):\n{body}'
