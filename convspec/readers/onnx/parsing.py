"""Reads an ONNX file's protobuf into plain values, names its nodes, and tells its inputs from its weights."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from convspec import limits
from convspec.diagnostics import NetworkError, fault
from convspec.diagnostics.words import shortened
from convspec.graph.builder import too_many_layers
from convspec.layers.dialects import ONNX
from convspec.readers.importing.errors import AGAIN, MALFORMED, in_running_order, invalid, mistaken, problem
from convspec.readers.importing.names import Input, UniqueNames, identifier, named_input
from convspec.readers.onnx.constants import ConstTensor, as_written
from convspec.readers.onnx.definitions import schema_error_in, schema_of
from convspec.readers.onnx.model import Consumers, DeclaredShape, OnnxGraph, OnnxModel, OnnxNode
from convspec.readers.onnx.signatures import ATTRIBUTE_VALUES
from convspec.readers.onnx.tensors import dtype_name, sparse_constant, stored_constant, text

_STANDARD = ("", "ai.onnx")
_ELEMENT_TYPES = {"INT": "int64", "FLOAT": "float32", "STRING": "string"}  # by an attribute's type
_NAMELESS = ("", "?", "-1", "None")
_OTHER_FORMATS = {
    rb"....ORTM": ("in onnxruntime's own format", "check the `.onnx` file that it was made from"),
    rb"PK\x03\x04": ("a zip archive, as a PyTorch checkpoint is", "unpack it, or export it with `torch.onnx.export`"),
    rb"\x08\x01\x12.{0,5}\n": ("a TensorFlow SavedModel", "convert it with tf2onnx, or save it as `.keras`"),
    rb'[\s<{"]*ir_version': ("a model written out as text", "convert it with `onnx.load` and `onnx.save`"),
}
_WITH_WEIGHTS = {
    *("Conv", "ConvTranspose", "Gemm", "PRelu"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization", "GroupNormalization"),
}
_KEEPS_LAYOUT = {"Add", "Sub", "Mul", "Div", "Cast", "Identity", "Pad", "Clip", "Concat", "Slice", "Gather"}
_KEEPS_LAYOUT |= {"QuantizeLinear", "DequantizeLinear"}


# The file


def load(path: Path) -> OnnxModel:
    if path.stat().st_size >= limits.ONNX_BYTES:
        hint = "save its weights as external data"
        raise fault("limit-exceeded", "the file is larger than the limit of 2 GiB that ONNX has", None, hint)
    data = path.read_bytes()
    try:
        proto = onnx.load_model_from_string(data)
    except (DecodeError, UnicodeError):
        raise mistaken(data, _OTHER_FORMATS) or _damage(data) from None
    if not proto.graph.output or not (proto.opset_import or proto.ir_version < 3):
        lacks = "operator set" if proto.graph.output else "graph with outputs"
        message = f"the file is not a whole ONNX model, and may be cut short: it has no {lacks}"
        raise mistaken(data, _OTHER_FORMATS) or invalid(message)
    if (opset := _opset(proto)) < 1:
        raise invalid(f"the model is for operator set {opset}, and they count from 1")
    try:
        return _model(_inlined(proto) if proto.functions else proto, path.parent.absolute())
    except MALFORMED as error:
        raise invalid(f"the ONNX model is malformed: {problem(error)}") from None


def _damage(data: bytes) -> NetworkError:
    if missing := _missing_bytes(data):
        return invalid(f"the file is cut short: it has {len(data):,} bytes, and lacks at least {missing:,} more", AGAIN)
    return invalid("the file is not an ONNX model, or is corrupt or cut short")


def _missing_bytes(data: bytes) -> int:
    """How far the last of the model's fields runs past the end of the file."""
    stream = io.BytesIO(data)

    def varint() -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = ord(stream.read(1) or b"\0")
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    for _ in range(limits.LAYERS):
        wire_type, value = varint() & 7, varint()  # a model's own fields are numbers (0), or have a length (2)
        if stream.tell() >= len(data) or wire_type not in (0, 2) or (wire_type and value >= limits.ONNX_BYTES):
            break
        if wire_type and stream.seek(value, io.SEEK_CUR) > len(data):
            return stream.tell() - len(data)
    return 0


def _opset(proto: Any) -> int:
    return max((entry.version for entry in proto.opset_import if entry.domain in _STANDARD), default=1)


def _inlined(proto: Any) -> Any:
    """The model with each call of its own functions replaced by their nodes, if that stays within the limits."""

    def calls(nodes: Iterable[Any]) -> Iterator[tuple[str, str]]:
        for node in nodes:
            yield node.domain, node.op_type
            for attribute in node.attribute:
                yield from calls(attribute.g.node)

    bodies: dict[tuple[str, str], list[tuple[str, str]]] = {}
    sizes = Counter[tuple[str, str]]()
    for function in proto.functions:
        sizes[function.domain, function.name] += function.ByteSize()
        bodies.setdefault((function.domain, function.name), []).extend(calls(function.node))
    reads = {key: bodies.keys() & body for key, body in bodies.items()}
    counts: dict[tuple[str, str], int] = {}
    depths: dict[tuple[str, str], int] = {}
    for key in in_running_order(reads, lambda key: f"the function `{shortened(key[1])}`"):
        counts[key] = sum(1 + counts.get(call, 0) for call in bodies[key])
        sizes[key] += sum(sizes[call] for call in bodies[key])
        depths[key] = 1 + max((depths[call] for call in reads[key]), default=0)
        if depths[key] > limits.BLOCK_DEPTH:
            raise fault("limit-exceeded", f"its functions are nested deeper than the limit of {limits.BLOCK_DEPTH}")
    if sum(counts.get(call, 1) for call in calls(proto.graph.node)) > limits.LAYERS:
        raise too_many_layers(None)
    if sum(sizes[call] for call in calls(proto.graph.node)) > limits.ONNX_FUNCTION_BYTES:
        limit = f"the limit of {limits.ONNX_FUNCTION_BYTES // 2**20} MiB"
        raise fault("limit-exceeded", f"its functions expand to more than {limit}")
    # onnxruntime reads a function's nodes by the model's own operator sets, whichever the function names.
    versions = {entry.domain: entry.version for entry in proto.opset_import}
    for entry in (entry for function in proto.functions for entry in function.opset_import):
        entry.version = versions.get(entry.domain, entry.version)
    try:
        return onnx.inliner.inline_local_functions(proto)
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise ValueError(f"its functions cannot be expanded: {error}") from None


# Graphs and nodes


def _model(proto: Any, folder: Path) -> OnnxModel:
    graph, body = proto.graph, body_of(proto, folder)
    for info in graph.input:
        _limit("axes in an input", limits.RANK, info.type.tensor_type.shape.dim)
    for name in body.captures:
        raise invalid(f"the model reads `{shortened(name)}`, which is no input, initializer or output of a node")
    infos = (*graph.value_info, *graph.output, *graph.input)
    types = {text(info.name): dtype for info in infos if (dtype := dtype_name(info.type.tensor_type.elem_type))}
    shapes = _declared_shapes(graph)
    inputs, weights = _inputs_and_weights(body, shapes, types)
    unshaped = [name for name in body.inputs if name not in shapes and name not in body.constants]
    if not inputs and not unshaped:
        raise invalid("the model has no inputs")
    body = body._replace(constants={**body.constants, **weights})
    return OnnxModel(body, inputs, unshaped, frozenset(body.constants).intersection(body.inputs), shapes, types)


def body_of(proto: Any, folder: Path = Path()) -> OnnxGraph:
    return _body(proto.graph, _opset(proto), folder)


def _declared_shapes(graph: Any) -> dict[str, DeclaredShape]:
    infos = (*graph.value_info, *graph.output, *graph.input)
    dims = {
        text(info.name): info.type.tensor_type.shape.dim for info in infos if info.type.tensor_type.HasField("shape")
    }
    inputs_first = [*(dims.get(text(info.name), ()) for info in graph.input), *dims.values()]
    names = _size_names(text(dim.dim_param) for shape in inputs_first for dim in shape)

    def size(dim: Any) -> int | str | None:
        label = text(dim.dim_param)
        if label in _NAMELESS:
            return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None  # some tools write -1
        return int(label) if label.isdecimal() else names[label]

    return {name: tuple(map(size, shape)) for name, shape in dims.items()}


def _size_names(labels: Iterable[str]) -> dict[str, str]:
    """An identifier for each label. Different labels are different sizes, even if only in characters that are lost."""
    wanted = {label: identifier(label) for label in labels if label not in _NAMELESS}
    names = UniqueNames(label for label, name in wanted.items() if label == name)
    return {label: name if label == name else names.claim(name) for label, name in wanted.items()}


def _body(graph: Any, opset: int, folder: Path) -> OnnxGraph:
    if len(graph.node) > limits.LAYERS:
        raise too_many_layers(None)
    _limit("inputs, outputs or initializers", limits.LAYERS, graph.input, graph.output, graph.initializer)
    constants = {text(tensor.name): stored_constant(tensor, folder, learned=True) for tensor in graph.initializer}
    for tensor in graph.sparse_initializer:
        constants[text(tensor.values.name)] = sparse_constant(tensor, folder, learned=True)
    inputs, outputs = ([text(info.name) for info in infos] for infos in (graph.input, graph.output))
    nodes = _in_order([_operator(node, opset, folder) for node in graph.node], [*inputs, *constants.keys() - inputs])
    operators: list[OnnxNode] = []
    consumers: dict[str, list[OnnxNode]] = {}
    for node, layer_name in zip(nodes, _layer_names(nodes), strict=True):
        if node.type == "Constant" and not node.schema_error:
            constants[node.outputs[0]] = node.attributes["value"]
            continue
        operators.append(node._replace(layer_name=layer_name))
        for name in node.reads:
            consumers.setdefault(name, []).append(node)
    return OnnxGraph(operators, constants, inputs, outputs, consumers)


def _limit(what: str, most: int, *lists: Sized) -> None:
    if max(map(len, lists)) > most:
        raise fault("limit-exceeded", f"the model has more than the limit of {most:,} {what}")


def _in_order(operators: list[OnnxNode], given: Iterable[str]) -> list[OnnxNode]:
    """Sort the nodes. The specification wants them sorted, but onnxruntime does not, so some tools do not bother."""
    for name, count in Counter([*given, *(name for each in operators for name in each.outputs if name)]).items():
        if count > 1:
            raise invalid(f"the model defines `{shortened(name)}` more than once")
    producers = {name: index for index, operator in enumerate(operators) for name in operator.outputs}
    reads = {
        index: [producers[name] for name in each.reads if name in producers] for index, each in enumerate(operators)
    }
    order = in_running_order(reads, lambda at: f"the node `{shortened(operators[at].name or operators[at].type)}`")
    return [operators[index] for index in order]


def _operator(node: Any, opset: int, folder: Path) -> OnnxNode:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, onnx.TensorProto):
            return stored_constant(value, folder, learned=False)
        if isinstance(value, onnx.SparseTensorProto):
            return sparse_constant(value, folder, learned=False)
        if isinstance(value, onnx.GraphProto):
            return _body(value, opset, folder)
        if isinstance(value, float):
            return as_written(np.float32(value))
        return text(value) if isinstance(value, bytes) else value

    standard = node.domain in _STANDARD
    _limit("inputs or outputs of one node", limits.ONNX_LIST, node.input, node.output)
    for each in node.attribute if standard else ():  # those of `ai.onnx.ml` hold whole forests
        _limit("integers in one attribute", limits.ONNX_ATTRIBUTE, each.ints)
    attributes = {text(each.name): plain(onnx.helper.get_attribute_value(each)) for each in node.attribute}
    captures = tuple(name for value in attributes.values() if isinstance(value, OnnxGraph) for name in value.captures)
    inputs, outputs = (tuple(map(text, names)) for names in (node.input, node.output))
    type = text(node.op_type) if standard else f"{text(node.domain)}.{text(node.op_type)}"
    if type == "Constant":
        return _constant(OnnxNode(type, text(node.name), (), outputs, attributes, proto=node))
    schema, error = (schema_of(type, opset), schema_error_in(node, opset)) if standard else (None, "")
    operator = OnnxNode(type, text(node.name), inputs, outputs, attributes, captures, opset, node, schema)
    return operator._replace(schema_error=error or next(_other_errors(operator), ""))


def _constant(node: OnnxNode) -> OnnxNode:
    """onnxruntime takes the first attribute by its type, under any name and in any operator set."""
    if not node.attributes or len(node.outputs) != 1:
        return node._replace(schema_error="it needs a value and one output")
    first, value = node.proto.attribute[0], next(iter(node.attributes.values()))
    if dtype := _ELEMENT_TYPES.get(first.AttributeType.Name(first.type).removesuffix("S")):
        is_text = dtype == "string"
        value = ConstTensor(np.shape(value), None, dtype) if is_text else ConstTensor.of(np.array(value, dtype), dtype)
    error = "" if isinstance(value, ConstTensor) else "its value must be a tensor, numbers or strings"
    return node._replace(attributes={"value": value}, schema_error=error)


def _other_errors(node: OnnxNode) -> Iterator[str]:
    """What is wrong with a node besides its schema. A subgraph must be sound even if it never runs."""
    for name, allowed in ATTRIBUTE_VALUES.get(node.type, {}).items():
        if isinstance(value := node.attributes.get(name), int) and value not in allowed:
            yield f"`{name}` cannot be {value}"
    for name, body in node.subgraphs.items():
        later = {output for each in body.nodes for output in each.outputs}
        in_file = next(each.g.node for each in node.proto.attribute if text(each.name) == name)
        for each in in_file:
            yield from (f"its `{name}` reads `{early}` too early" for early in each.input if early and early in later)
            later.difference_update(each.output)
        for outer in sorted({*body.outputs} & {*body.captures}):
            yield f"its `{name}` gives `{outer}` from outside itself, which takes an `Identity`"
        yield from (
            f"in a `{each.type}` of its `{name}`, {each.schema_error}" for each in body.nodes if each.schema_error
        )


# Names of layers


def _layer_names(operators: Sequence[OnnxNode]) -> list[str]:
    """Each node's own name, or else its output's, or else its type and number."""
    paths = (operator.name.split("/")[: limits.NESTING] for operator in operators if operator.type != "Constant")
    nodes_inside = Counter("/".join(path[:depth]) for path in paths for depth in range(len(path)))
    names = []
    for index, operator in enumerate(operators):
        name = operator.name or next(iter(operator.outputs), "")
        if name.startswith("/"):
            name = _after_module(name, operator.type, nodes_inside)
        names.append(identifier(name if any(map(str.isalpha, name)) else f"{operator.type.lower()}_{index}"))
    return names


def _after_module(name: str, type: str, nodes_inside: Counter[str]) -> str:
    """PyTorch's `/layer1/layer1.0/conv1/Conv` is `/layer1.0/conv1`, if that module has no other node."""
    scope, _, last = name.rpartition("/")
    is_whole_module = scope and nodes_inside[scope] == 1 and last == type
    parts = (scope if is_whole_module else name).split("/")
    return "/".join(part for part, inner in pairwise([*parts, ""]) if not inner.startswith(f"{part}."))


# Inputs. The file does not say what they are for.


def _inputs_and_weights(
    body: OnnxGraph, declared: Mapping[str, DeclaredShape], types: Mapping[str, str]
) -> tuple[list[Input], dict[str, ConstTensor]]:
    """Of the inputs with a shape and no initializer: the real ones, and the weights whose values are left out."""
    shapes, weights, consumers = {}, {}, body.consumers
    given = [name for name in body.inputs if name not in body.constants and name in declared]
    has_others = not all(_is_weight(name, consumers.get(name, ())) for name in given)
    for name in given:
        numbers = tuple(size for size in declared[name] if isinstance(size, int))
        if has_others and numbers == declared[name] and _is_weight(name, consumers.get(name, ())):
            weights[name] = ConstTensor(numbers, None, types.get(name), learned=True)
        else:
            shapes[name] = declared[name]
    names = UniqueNames(size for shape in shapes.values() for size in shape if isinstance(size, str))
    inputs = []
    for name, shape in shapes.items():
        dialect = ONNX._replace(channels_last=_is_channels_last(name, len(shape), consumers))
        batch = names.claim("N") if shape[:1] == (None,) else ""  # unnamed axes are independent of each other
        inputs.append(named_input(name, shape, dialect, names, batch)._replace(dtype=types.get(name)))
    return inputs, weights


def _is_weight(name: str, consumers: Sequence[OnnxNode]) -> bool:
    """Whether an input is only ever a layer's weight, as in a model exported without its parameters."""
    return bool(consumers) and all(each.type in _WITH_WEIGHTS and each.inputs[0] != name for each in consumers)


def _is_channels_last(name: str, rank: int, consumers: Consumers) -> bool:
    """Whether an input's last axis is moved to the channels' place, as in a model that came from TensorFlow."""
    pending, seen = [name], {name}
    while pending and rank > 2:
        for operator in consumers.get(pending.pop(), ()):
            if operator.type == "Transpose" and operator.attributes.get("perm") == [0, rank - 1, *range(1, rank - 1)]:
                return True
            if operator.type in _KEEPS_LAYOUT:
                pending += (output for output in operator.outputs if output not in seen)
                seen.update(operator.outputs)
    return False
