"""Reads an ONNX file's protobuf into plain values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from convspec import limits
from convspec.diagnostics import fault
from convspec.diagnostics.words import shortened
from convspec.graph.builder import too_many_layers
from convspec.readers.importing.faults import MALFORMED, in_running_order, invalid, problem
from convspec.readers.importing.names import Names, identifier
from convspec.readers.onnx.constants import written
from convspec.readers.onnx.definitions import flaw_in
from convspec.readers.onnx.inputs import inputs_and_weights
from convspec.readers.onnx.model import Body, Declared, Model, Operator
from convspec.readers.onnx.tensors import stored_constant, text

_STANDARD = ("", "ai.onnx")
_NAMELESS = ("", "?", "-1", "None")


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
    if (opset := max(opsets, default=1)) < 1:
        raise invalid(f"the model is for operator set {opset}, and they count from 1")
    try:
        return _model(proto.graph, opset, path.parent.absolute())
    except MALFORMED as error:
        raise invalid(f"the ONNX model is malformed: {problem(error)}") from None


def _model(graph: Any, opset: int, folder: Path) -> Model:
    body = _body(graph, opset, folder)
    for name in body.captures:
        raise invalid(f"the model reads `{shortened(name)}`, which is no input, initializer or output of a node")
    declared, readers = _declared_shapes(graph), body.readers
    inputs, weights = inputs_and_weights(body, declared, readers)
    body = body._replace(constants={**body.constants, **weights})
    return Model(opset, body, inputs, frozenset(body.constants).intersection(body.inputs), declared, readers)


def _declared_shapes(graph: Any) -> dict[str, Declared]:
    infos = (*graph.value_info, *graph.output, *graph.input)
    dims = {
        text(info.name): info.type.tensor_type.shape.dim for info in infos if info.type.tensor_type.HasField("shape")
    }
    inputs_first = [*(dims.get(text(info.name), ()) for info in graph.input), *dims.values()]
    names = _size_names(text(dim.dim_param) for shape in inputs_first for dim in shape)

    def size(dim: Any) -> int | str | None:
        label = text(dim.dim_param)
        if label in _NAMELESS:
            return dim.dim_value if dim.dim_value > 0 else None  # some exporters write -1 or 0 for a free size
        return int(label) if label.isdecimal() else names[label]

    return {name: tuple(map(size, shape)) for name, shape in dims.items()}


def _size_names(labels: Iterable[str]) -> dict[str, str]:
    """An identifier for each label. Different labels are different sizes, even if only in characters that are lost."""
    wanted = {label: identifier(label) for label in labels if label not in _NAMELESS}
    names = Names(label for label, name in wanted.items() if label == name)
    return {label: name if label == name else names.claim(name) for label, name in wanted.items()}


def _body(graph: Any, opset: int, folder: Path) -> Body:
    if len(graph.node) > limits.LAYERS:
        raise too_many_layers(None)
    if graph.sparse_initializer:
        raise invalid("the model has sparse initializers, which convspec does not read")
    constants = {text(tensor.name): stored_constant(tensor, folder, learned=True) for tensor in graph.initializer}
    operators = [_operator(node, opset, folder) for node in graph.node]
    inputs, outputs = ([text(info.name) for info in infos] for infos in (graph.input, graph.output))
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


def _operator(node: Any, opset: int, folder: Path) -> Operator:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, onnx.TensorProto):
            return stored_constant(value, folder, learned=False)
        if isinstance(value, onnx.GraphProto):
            return _body(value, opset, folder)
        if isinstance(value, float):
            return written(np.float32(value))
        return text(value) if isinstance(value, bytes) else value

    attributes = {text(each.name): plain(onnx.helper.get_attribute_value(each)) for each in node.attribute}
    captures = tuple(name for value in attributes.values() if isinstance(value, Body) for name in value.captures)
    inputs, outputs = (tuple(map(text, names)) for names in (node.input, node.output))
    standard = node.domain in _STANDARD
    type = text(node.op_type) if standard else f"{text(node.domain)}.{text(node.op_type)}"
    flaw = flaw_in(node, opset) if standard else ""
    return Operator(type, text(node.name), inputs, outputs, attributes, captures, flaw)
