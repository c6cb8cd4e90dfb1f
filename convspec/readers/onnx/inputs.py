"""Tells what the inputs of an ONNX graph are for, which the file itself does not say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from convspec.layers.dialects import ONNX
from convspec.readers.importing.names import Input, UniqueNames, named_input
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.model import Body, Declared, Operator, Readers

_WITH_WEIGHTS = {
    *("Conv", "ConvTranspose", "Gemm", "PRelu"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization", "GroupNormalization"),
}
_KEEPS_LAYOUT = {"Add", "Sub", "Mul", "Div", "Cast", "Identity", "Pad", "Clip", "Concat", "Slice", "Gather"}
_KEEPS_LAYOUT |= {"QuantizeLinear", "DequantizeLinear"}


def inputs_and_weights(
    body: Body, declared: Mapping[str, Declared], types: Mapping[str, str]
) -> tuple[list[Input], dict[str, Constant]]:
    """Of the inputs with a shape and no initializer: the real ones, and the weights whose values are left out."""
    shapes, weights, readers = {}, {}, body.readers
    given = [name for name in body.inputs if name not in body.constants and name in declared]
    has_others = not all(_is_weight(name, readers.get(name, ())) for name in given)
    for name in given:
        numbers = tuple(size for size in declared[name] if isinstance(size, int))
        if has_others and numbers == declared[name] and _is_weight(name, readers.get(name, ())):
            weights[name] = Constant(numbers, None, types.get(name), learned=True)
        else:
            shapes[name] = declared[name]
    names = UniqueNames(size for shape in shapes.values() for size in shape if isinstance(size, str))
    inputs = []
    for name, shape in shapes.items():
        dialect = ONNX._replace(channels_last=_is_channels_last(name, len(shape), readers))
        batch = names.claim("N") if shape[:1] == (None,) else ""  # unnamed axes are independent of each other
        inputs.append(named_input(name, shape, dialect, names, batch)._replace(dtype=types.get(name)))
    return inputs, weights


def _is_weight(name: str, readers: Sequence[Operator]) -> bool:
    """Whether an input is only ever a layer's weight, as in a model exported without its parameters."""
    return bool(readers) and all(each.type in _WITH_WEIGHTS and each.inputs[0] != name for each in readers)


def _is_channels_last(name: str, rank: int, readers: Readers) -> bool:
    """Whether an input's last axis is moved to the channels' place, as in a model that came from TensorFlow."""
    pending, seen = [name], {name}
    while pending and rank > 2:
        for operator in readers.get(pending.pop(), ()):
            if operator.type == "Transpose" and operator.attributes.get("perm") == [0, rank - 1, *range(1, rank - 1)]:
                return True
            if operator.type in _KEEPS_LAYOUT:
                pending += (output for output in operator.outputs if output not in seen)
                seen.update(operator.outputs)
    return False
