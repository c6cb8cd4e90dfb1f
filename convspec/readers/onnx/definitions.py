"""What the onnx package says of a standard operator: its arguments, its element types, its function and its values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner

from convspec.diagnostics import ConvspecError
from convspec.diagnostics.words import counted, listed, shortened
from convspec.dims import Shape
from convspec.layers import Array
from convspec.readers.importing.errors import Unsupported
from convspec.readers.onnx.model import OnnxNode
from convspec.readers.onnx.signatures import SIGNATURES, TYPE_VARIABLES
from convspec.readers.onnx.tensors import TYPE_CODES, dtype_name, text

NEWEST_OPSET: int = onnx.defs.onnx_opset_version()


class WrongType(ConvspecError):
    """An operator gets an element type that its definition rules out."""


@cache
def schema_of(type: str, opset: int) -> Any:
    """None if the operator set lacks this operator."""
    if type == "LayerNormalization":  # onnxruntime had it before the standard did, and its tools write it
        opset = max(opset, 17)
    try:
        schema = onnx.defs.get_schema(type, min(opset, NEWEST_OPSET))
    except onnx.defs.SchemaError:
        return None
    return None if schema.deprecated and type in ("Upsample", "Scatter") else schema


# Arguments


def schema_error_in(node: Any, opset: int) -> str:
    """What is wrong with a node of the standard domain, as a clause; or nothing."""
    type = text(node.op_type)
    if (schema := schema_of(type, opset)) is None:
        return f"operator set {opset} does not have it" if onnx.defs.has(type) else ""
    for noun, count, fewest, most in (
        ("input", len(node.input), schema.min_input, schema.max_input),
        ("output", len(node.output), schema.min_output, schema.max_output),
    ):
        if not fewest <= count <= most:
            bound = f"at least {fewest}" if count < fewest else f"at most {most}"
            return f"it has {counted(count, noun)}, but in operator set {opset} it has {bound}"
    return _attribute_error(node, _attributes(schema), opset)


@cache
def _attributes(schema: Any) -> dict[str, Any]:
    return dict(schema.attributes)  # each access copies them from C++


def _attribute_error(node: Any, defined: dict[str, Any], opset: int) -> str:
    given = Counter(text(attribute.name) for attribute in node.attribute)
    for attribute in node.attribute:
        name = text(attribute.name)
        if name in defined:
            if given[name] > 1:
                return f"it has `{name}` twice"
            if attribute.type != int(defined[name].type):
                return f"`{name}` must be of the type {defined[name].type.name}"
        # Tools keep notes under names with two underscores, and `LayerNormalization` may have any attribute.
        elif not name.startswith("__") and node.op_type != "LayerNormalization":
            return f"in operator set {opset} it has no attribute `{shortened(name)}`"
    return next((f"`{name}` is missing" for name, each in defined.items() if each.required and name not in given), "")


# Element types


def output_types(operator: OnnxNode, inputs: Sequence[str | None]) -> list[str | None]:
    """Each output's element type, or None if it is not known. Raises `WrongType` if the inputs' are ruled out."""
    types = _bound_types(operator.schema or operator.type, tuple(inputs), len(operator.outputs))
    if None not in types or operator.subgraphs or not operator.schema:
        return list(types)
    # An attribute chooses the type, as `to` does in a `Cast`.
    pairs = zip(operator.inputs, inputs, strict=True)
    given = {name: type_proto(dtype) for name, dtype in pairs if name}
    for name in operator.attributes.keys() & {"to", "dtype", "output_dtype", "output_datatype"}:
        if isinstance(code := operator.attributes[name], int) and code and not dtype_name(code):
            raise WrongType(f"its `{name}` is {code}, which is no element type")
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        found = onnx.shape_inference.infer_node_outputs(operator.schema, operator.proto, given)
        inferred = {name: dtype_name(each.tensor_type.elem_type) for name, each in found.items()}
        return [known or inferred.get(name) for known, name in zip(types, operator.outputs, strict=True)]
    return list(types)


class _Parameter(NamedTuple):
    name: str
    variable: str | None
    """Those that share one have the same type."""
    choices: list[str]


@cache
def _parameters(definition: Any) -> list[list[_Parameter]]:
    """The inputs and the outputs, from a schema or from a name in `SIGNATURES`. The last of each may repeat."""
    if isinstance(definition, str):
        words = {**TYPE_VARIABLES, "X": [*filter(None, TYPE_CODES)]}
        return [
            [_Parameter(f"input {n}", word, words.get(word, [word])) for n, word in enumerate(side.split(), start=1)]
            for side in SIGNATURES[definition].split("->")
        ]
    constraints = {each.type_param_str: each.allowed_type_strs for each in definition.type_constraints}

    def parameter(formal: Any) -> _Parameter:
        spelled = constraints.get(formal.type_str, [formal.type_str])
        codes = (onnx.TensorProto.DataType.Value(each[7:-1].upper()) for each in spelled if each.startswith("tensor("))
        choices = [name for code in codes if (name := dtype_name(code))]
        return _Parameter(f"`{formal.name}`", formal.type_str if formal.is_homogeneous else None, choices)

    return [list(map(parameter, side)) for side in (definition.inputs, definition.outputs)]


@cache
def _bound_types(definition: Any, inputs: tuple[str | None, ...], output_count: int) -> tuple[str | None, ...]:
    """Holds the inputs to the type constraints, and gives the outputs' types as far as those settle them."""
    formal, results = _parameters(definition)
    if isinstance(definition, str) and len(inputs) > len(formal):  # a later onnxruntime may take more
        raise Unsupported(f"with {len(inputs)} inputs")
    bound: dict[str | None, tuple[str, str]] = {}
    for index, dtype in enumerate(inputs):
        name, variable, choices = formal[min(index, len(formal) - 1)]
        if dtype is None:
            continue
        if dtype not in choices:
            raise WrongType(f"its {name} is {dtype}, but must be {listed(choices, 'or') or 'a sequence'}")
        first, other = bound.setdefault(variable, (dtype, name)) if variable else (dtype, name)
        if first != dtype:
            which = name if name == other else f"{other} and {name}"
            raise WrongType(f"its {which} must have one element type, but are {first} and {dtype}")

    def output(index: int) -> str | None:
        _, variable, choices = results[min(index, len(results) - 1)]
        return bound[variable][0] if variable in bound else choices[0] if len(choices) == 1 else None

    return tuple(map(output, range(output_count)))


def type_proto(dtype: str | None, shape: Sequence[Any] | None = None) -> Any:
    sizes = shape and [size if isinstance(size, int) else None for size in shape]
    return onnx.helper.make_tensor_type_proto(TYPE_CODES.get(dtype, 0), sizes)


# Functions and values


def has_function(operator: OnnxNode) -> bool:
    """Whether ONNX defines this operator by others."""
    schema = operator.schema
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


def expanded(operator: OnnxNode, inputs: Sequence[tuple[str | None, Shape | None]]) -> Any:
    """A model of the nodes that define an operator, given each input's element type and shape."""
    schema, node = operator.schema, onnx.NodeProto()
    node.CopyFrom(operator.proto)
    versions = schema.all_function_opset_versions
    version = max((each for each in versions if each <= operator.opset), default=min(versions))
    if version in schema.context_dependent_function_opset_versions:
        types = [type_proto(*each).SerializeToString() for each in inputs]
        data = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
    else:
        data = schema.get_function_with_opset_version(version)
    function = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise Unsupported("with these arguments")
    defaults = (each.default_value for name, each in _attributes(schema).items() if name not in operator.attributes)
    node.attribute.extend(default for default in defaults if default.name)
    node.domain = function.domain = "local"
    graph = onnx.GraphProto(node=[node], output=[{"name": name} for name in node.output if name])
    graph.input.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(node.input) if name)
    opsets = [*function.opset_import, onnx.helper.make_opsetid("local", 1)]
    return onnx.inliner.inline_local_functions(
        onnx.helper.make_model(graph, functions=[function], opset_imports=opsets)
    )


def evaluated(operator: OnnxNode, arrays: Sequence[Array], dtypes: Sequence[str | None]) -> list[Array]:
    """An operator's outputs for constant inputs, by ONNX's reference implementation."""
    from onnx.reference import ReferenceEvaluator  # it is slow to import, and few models need it

    names = [name for name in operator.inputs if name]
    graph = onnx.GraphProto(node=[operator.proto], output=[{"name": name} for name in operator.outputs if name])
    opset = max(operator.opset, 19) if operator.type == "DequantizeLinear" else operator.opset  # it has no earlier one
    try:
        types = (onnx.helper.tensor_dtype_to_np_dtype(TYPE_CODES[dtype]) for dtype in dtypes)
        given = {name: array.astype(type) for name, array, type in zip(names, arrays, types, strict=True)}
        results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, given)
    except Exception as error:  # it raises every kind
        raise Unsupported(f"of what a `{operator.type}` makes of constants") from error
    return [np.asarray(each if each.dtype.kind in "biuf" else each.astype(np.float32)) for each in results]
