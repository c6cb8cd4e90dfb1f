"""What onnxruntime checks while it loads a model: ONNX's own inference, on every node, whether or not it will run.

So a branch that is never taken can keep a model from loading, and a few checks hold only for sizes that are fixed.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import onnx

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import shortened
from convspec.graph import Origin
from convspec.graph.builder import Builder
from convspec.readers.importing.errors import INVALID
from convspec.readers.onnx.call import Value
from convspec.readers.onnx.constants import EAGER_VALUES, ConstTensor
from convspec.readers.onnx.definitions import type_proto
from convspec.readers.onnx.model import OnnxGraph, OnnxModel, OnnxNode
from convspec.readers.onnx.tensors import text

_AS_IN_THE_RUNTIME = ("Split", "DFT", "Gemm", "Squeeze")  # for others, the onnx package may be the stricter of the two


def check_loading(builder: Builder, model: OnnxModel, values: Mapping[str, Value]) -> None:
    """`values` gives the element types that inference cannot find."""
    try:
        onnx.shape_inference.infer_shapes(_bare_model(builder, model, values), check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        *_, operator, why = ["", *re.split(r"\(op_type:(\w+).*?\): (?:\[\w+\] )?", str(error).splitlines()[0])]
        reason = f"its inference fails{f' at a `{operator}`' if operator else ''}: {shortened(why, 200)}"
        if operator in _AS_IN_THE_RUNTIME:
            builder.fail(INVALID, f"onnxruntime cannot load the model, since {reason}", None, Origin())
        else:
            builder.unchecked(clause := f"onnxruntime may not load the model, since {reason}")
            builder.note(Diagnostic(INVALID, clause, None, "warning"))


def _bare_model(builder: Builder, model: OnnxModel, values: Mapping[str, Value]) -> Any:
    """The standard nodes, on inputs with the sizes that the file fixes, unless those have been freed or set."""
    graph, nodes, known = onnx.GraphProto(), [], {*model.body.constants, *model.body.inputs}
    for given in model.inputs:
        pairs = zip(given.shape, builder.graph.inputs[given.name].shape or (), strict=False)
        graph.input.add(name=given.name, type=type_proto(given.dtype, [a if a == b else None for a, b in pairs]))
    for node in model.body.nodes:
        if _is_standard(node) and known.issuperset(node.reads):
            nodes.append(node)
            known.update(node.outputs)
        else:
            for name in filter(values.__contains__, node.outputs):
                graph.input.add(name=name, type=type_proto(values[name].dtype))
                known.add(name)
    # A constant that a run may replace has no values to go by.
    replaceable = {
        name: ConstTensor((own := model.body.constants[name]).shape, None, own.dtype) for name in model.overridable
    }
    _fill(graph, model.body._replace(nodes=nodes), {**model.body.constants, **replaceable})
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", each.opset) for each in nodes[:1]])


def _is_standard(node: OnnxNode) -> bool:
    inner = (each for subgraph in node.subgraphs.values() for each in subgraph.nodes)
    return node.schema is not None and node.schema.since_version <= node.opset and all(map(_is_standard, inner))


def _fill(graph: Any, body: OnnxGraph, constants: Mapping[str, ConstTensor]) -> None:
    """Copy a graph without its weights and its declared shapes, but with the short constants that it reads."""
    for name in filter(constants.__contains__, dict.fromkeys([*body.consumers, *body.outputs])):
        constant = constants[name]
        if constant.is_loaded and constant.size <= EAGER_VALUES and constant.array.dtype.name == constant.dtype:
            graph.initializer.append(onnx.numpy_helper.from_array(constant.array, name))
        else:
            graph.value_info.add(name=name, type=type_proto(constant.dtype, constant.shape))
    for node in body.nodes:
        copy = graph.node.add(op_type=node.type, name=node.name, input=node.inputs, output=node.outputs)
        for attribute in node.proto.attribute:
            if (inner := node.subgraphs.get(attribute.name)) is None:
                copy.attribute.append(attribute)
                continue
            subgraph = copy.attribute.add(name=attribute.name, type=attribute.type).g
            for ends, own in ((subgraph.input, attribute.g.input), (subgraph.output, attribute.g.output)):
                for info in own:
                    code = info.type.tensor_type.elem_type
                    ends.add(name=text(info.name), type={"tensor_type": {"elem_type": code}} if code else None)
            _fill(subgraph, inner, {**constants, **inner.constants})
