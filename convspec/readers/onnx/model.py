"""An ONNX file as plain values. Only this module knows the `onnx` package."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from convspec import limits
from convspec.builder import too_many_layers
from convspec.diagnostics import fault
from convspec.dialects import ONNX
from convspec.dims import shape_text
from convspec.layers import Array
from convspec.readers.importing.faults import MALFORMED, invalid, problem
from convspec.readers.importing.inputs import Input, named_input
from convspec.readers.importing.names import Names, identifier
from convspec.readers.importing.ordering import in_running_order
from convspec.readers.onnx.constants import EAGER_VALUES, Constant, written
from convspec.words import shortened

Declared: TypeAlias = tuple[int | str | None, ...]

_STANDARD = ("", "ai.onnx")
_WITH_WEIGHTS = {
    *("Conv", "ConvTranspose", "Gemm", "PRelu"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization", "GroupNormalization"),
}
_KEEPS_LAYOUT = {"Add", "Sub", "Mul", "Div", "Cast", "Identity", "Pad", "Clip", "Concat", "Slice", "Gather"}


class Operator(NamedTuple):
    type: str
    """With its domain, unless that is the standard one."""
    name: str
    inputs: tuple[str, ...]
    """An empty name is an optional input that is left out."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    captures: tuple[str, ...]
    """What its subgraphs read from outside themselves."""

    @property
    def reads(self) -> list[str]:
        return [name for name in (*self.inputs, *self.captures) if name]


class Body(NamedTuple):
    """A graph or a subgraph."""

    operators: list[Operator]
    constants: Mapping[str, Constant]
    inputs: list[str]
    outputs: list[str]

    @property
    def captures(self) -> list[str]:
        own = {*self.constants, *self.inputs, *(name for each in self.operators for name in each.outputs)}
        read = (*(name for each in self.operators for name in each.reads), *self.outputs)
        return [name for name in dict.fromkeys(read) if name not in own]


class Model(NamedTuple):
    opset: int
    body: Body
    inputs: list[Input]
    overridable: frozenset[str]
    """The constants that the graph also lists as inputs."""
    declared: Mapping[str, Declared]
    readers: Mapping[str, Sequence[Operator]]

    def with_values(self, arrays: Mapping[str, Any]) -> Model:
        given = {name: Constant.of(array, learned=True) for name, array in arrays.items()}
        for name, constant in given.items():
            if constant.shape != (shape := self.body.constants[name].shape):
                message = f"the input `{name}` is {shape_text(constant.shape)}, which does not fit {shape_text(shape)}"
                raise fault("input", message)
        return self._replace(body=self.body._replace(constants={**self.body.constants, **given}))


def load(path: Path) -> Model:
    if path.stat().st_size >= limits.ONNX_BYTES:
        hint = "save its weights as external data"
        raise fault("limit-exceeded", "the file is larger than the limit of 2 GiB that ONNX has", None, hint)
    try:
        proto = onnx.load_model_from_string(path.read_bytes())
    except (DecodeError, UnicodeError):
        raise invalid("the file is not an ONNX model, or is corrupt or cut short") from None
    opsets = [entry.version for entry in proto.opset_import if entry.domain in _STANDARD]
    if not proto.graph.output or not (proto.opset_import or proto.ir_version < 3):
        lacks = "operator set" if proto.graph.output else "graph with outputs"
        raise invalid(f"the file is not a whole ONNX model: it has no {lacks}")
    try:
        return _model(proto.graph, max(opsets, default=1), path.parent.absolute())
    except MALFORMED as error:
        raise invalid(f"the ONNX model is malformed: {problem(error)}") from None


def _model(graph: Any, opset: int, folder: Path) -> Model:
    body = _body(graph, folder)
    for name in body.captures:
        raise invalid(f"the model reads `{shortened(name)}`, which is no input, initializer or output of a node")
    described = (info for info in (*graph.value_info, *graph.output, *graph.input))
    declared = {_text(info.name): _declared(info) for info in described if info.type.tensor_type.HasField("shape")}
    readers = defaultdict(list)
    for operator in body.operators:
        for name in operator.reads:
            readers[name].append(operator)

    names = Names(["N", *(size for name in body.inputs for size in declared.get(name, ()) if isinstance(size, str))])
    constants, inputs = dict(body.constants), []
    for name in (name for name in body.inputs if name not in constants):
        if name not in declared:
            raise invalid(f"the input `{shortened(name)}` is not a tensor with a declared shape")
        shape: Any = declared[name]
        if _is_weight(name, readers[name]) and all(isinstance(size, int) for size in shape):
            constants[name] = Constant(shape, None, learned=True)
        else:
            dialect = ONNX._replace(channels_last=_is_channels_last(name, len(shape), readers))
            inputs.append(named_input(name, shape, dialect, names))
    if not inputs:
        raise invalid("the model has no inputs")
    overridable = frozenset(constants).intersection(body.inputs)
    return Model(opset, body._replace(constants=constants), inputs, overridable, declared, dict(readers))


def _is_weight(name: str, readers: Sequence[Operator]) -> bool:
    """Whether an input is only ever a layer's weight, as in a model exported without its parameters."""
    return bool(readers) and all(each.type in _WITH_WEIGHTS and each.inputs[0] != name for each in readers)


def _is_channels_last(name: str, rank: int, readers: Mapping[str, Sequence[Operator]]) -> bool:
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


def _declared(info: Any) -> Declared:
    def size(dim: Any) -> int | str | None:
        text = _text(dim.dim_param)
        if text.isdecimal():
            return int(text)
        if text in ("?", "-1", "None") or not text:
            return dim.dim_value if dim.dim_value > 0 else None  # some exporters write -1 or 0 for a free size
        return identifier(text)

    return tuple(map(size, info.type.tensor_type.shape.dim))


def _body(graph: Any, folder: Path) -> Body:
    if len(graph.node) > limits.LAYERS:
        raise too_many_layers(None)
    if graph.sparse_initializer:
        raise invalid("the model has sparse initializers, which convspec does not read")
    constants = {_text(tensor.name): _constant(tensor, folder, learned=True) for tensor in graph.initializer}
    operators = [_operator(node, folder) for node in graph.node]
    inputs, outputs = ([_text(info.name) for info in infos] for infos in (graph.input, graph.output))
    return Body(_in_order(operators, {*constants, *inputs}), constants, inputs, outputs)


def _in_order(operators: list[Operator], given: Iterable[str]) -> list[Operator]:
    """The specification wants nodes sorted, but onnxruntime does not, so some tools do not bother."""
    for name, count in Counter([*given, *(name for each in operators for name in each.outputs if name)]).items():
        if count > 1:
            raise invalid(f"the model defines `{shortened(name)}` more than once")
    makers = {name: index for index, operator in enumerate(operators) for name in operator.outputs}
    reads = {index: [makers[name] for name in each.reads if name in makers] for index, each in enumerate(operators)}
    order = in_running_order(reads, lambda at: f"the node `{shortened(operators[at].name or operators[at].type)}`")
    return [operators[index] for index in order]


def _operator(node: Any, folder: Path) -> Operator:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, onnx.TensorProto):
            return _constant(value, folder, learned=False)
        if isinstance(value, onnx.GraphProto):
            return _body(value, folder)
        if isinstance(value, float):
            return written(np.float32(value))
        return _text(value) if isinstance(value, bytes) else value

    attributes = {_text(each.name): plain(onnx.helper.get_attribute_value(each)) for each in node.attribute}
    type = _text(node.op_type) if node.domain in _STANDARD else f"{_text(node.domain)}.{_text(node.op_type)}"
    captures = tuple(name for value in attributes.values() if isinstance(value, Body) for name in value.captures)
    inputs, outputs = (tuple(map(_text, names)) for names in (node.input, node.output))
    return Operator(type, _text(node.name), inputs, outputs, attributes, captures)


def _constant(tensor: Any, folder: Path, *, learned: bool) -> Constant:
    external = tensor.data_location == onnx.TensorProto.EXTERNAL

    def make() -> Array:
        if tensor.data_type not in onnx.helper.get_all_tensor_dtypes() or tensor.data_type == onnx.TensorProto.STRING:
            raise ValueError(f"the tensor `{shortened(_text(tensor.name))}` does not hold numbers")
        array: Array = onnx.numpy_helper.to_array(_with_data(tensor, folder) if external else tensor)
        return array if array.dtype.kind in "biuf" else array.astype(np.float32)  # such as bfloat16

    constant = Constant(tuple(tensor.dims), make, learned=learned)
    eager = constant.size <= EAGER_VALUES and not external and tensor.data_type != onnx.TensorProto.STRING
    return Constant.of(make(), learned=learned) if eager else constant


def _with_data(tensor: Any, folder: Path) -> Any:
    """A tensor's external data, which must lie in the model's own folder even after links are followed."""
    where = {_text(entry.key): _text(entry.value) for entry in tensor.external_data}
    subject = f"the data of `{shortened(_text(tensor.name))}` should be in `{shortened(where['location'])}`"
    file = (folder / where["location"]).resolve()
    if not file.is_relative_to(folder.resolve()):
        raise fault("weights", f"{subject}, which is outside the model's folder", None, "copy it beside the model")
    if not file.is_file():
        raise fault("weights", f"{subject}, which is missing", None, "put it beside the model")
    offset = int(where.get("offset", 0))
    length = int(where.get("length", 0)) or int(
        np.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    )
    if not 0 <= offset <= offset + length <= file.stat().st_size:
        raise fault("weights", f"{subject}, which is too short")
    try:
        with file.open("rb") as stream:
            stream.seek(offset)
            return onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=stream.read(length))
    except OSError as error:
        raise fault("weights", f"{subject}, which cannot be read: {error.strerror}") from None


def _text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")
