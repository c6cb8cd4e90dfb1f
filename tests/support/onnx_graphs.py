"""Writes small ONNX files, and holds the reader against onnxruntime."""

import ast
import itertools
import re
import warnings

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import convspec
from convspec.dims import evaluate
from convspec.dims.condition import holds

onnxruntime.set_default_logger_severity(4)
_LITERAL = r"#(\[[^\]]*\]|-?[\d.]+|True|False)"


def values(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def saved(path, graph, opset=18, functions="", **weights):
    """Saves a graph in ONNX's text syntax, in which `#2` or `#[0.5, 1]` is a constant.

    Each further argument is the shape of a weight. An output that is declared as `float[]` gets no type either.
    """
    literals = {}

    def named(found):
        array = np.array(ast.literal_eval(found[1]))
        literals[name := f"k{len(literals)}"] = array.astype("float32") if array.dtype.kind == "f" else array
        return name

    opsets = f'"": {opset}, "my": 1, "com.microsoft": 1'
    text = f"<ir_version: 10, opset_import: [{opsets}]> net {re.sub(_LITERAL, named, graph)} {functions}"
    model = onnx.parser.parse_model(text)
    arrays = literals | {name: values(*shape) for name, shape in weights.items()}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    for output in model.graph.output:
        if not output.type.tensor_type.HasField("shape"):
            output.ClearField("type")
    onnx.save(model, path)
    return path


def session(path):
    options = onnxruntime.SessionOptions()
    # One of its rewrites turns a `Gather` into a `Slice`, which hides an index that is out of range.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def runtime(path, x):
    opened = session(path)
    return opened.run(None, {opened.get_inputs()[0].name: x})


def assert_as_runtime(path, *shapes):
    network = convspec.load(path)
    assert convspec.verify(network).ok
    for x in (values(*shape) for shape in shapes):
        wanted = runtime(path, x)
        for y, expected in zip(convspec.run(network, x).values(), wanted, strict=True):
            np.testing.assert_allclose(y, expected, atol=1e-4 * abs(expected).max(), strict=True)
        declared = next(iter(network.graph.inputs.values())).shape
        sizes = {str(size): n for size, n in zip(declared, x.shape, strict=True) if not isinstance(size, int)}
        solved = [[evaluate(n, sizes) for n in tensor.shape] for tensor in network.graph.outputs.values()]
        assert solved == [list(y.shape) for y in wanted]


def export(module, path, opset, free):
    import torch

    axes = {"x": {0: "batch", 2: "height", 3: "width"}} if free else None
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(2, 3, 64, 64),)
        torch.onnx.export(
            module.eval(), example, path, input_names=["x"], opset_version=opset, dynamic_axes=axes, dynamo=False
        )
    return path


def outcome(graph, sizes):
    """The outputs' shapes and types at `sizes`, or None if a requirement fails there."""
    if all(holds(requirement.condition, sizes) for requirement in graph.requirements):
        return [(tuple(evaluate(size, sizes) for size in y.shape), y.dtype) for y in graph.outputs.values()]
    return None


def run_on_zeros(opened, graph, sizes, fill=np.zeros):
    """As `outcome` has them: a sequence counts as its tensors."""
    feeds = {name: fill([evaluate(n, sizes) for n in x.shape], x.dtype) for name, x in graph.inputs.items()}
    outputs = (each if isinstance(each, list) else [each] for each in opened.run(None, feeds))
    return [(y.shape, y.dtype.name.replace("object", "string")) for y in itertools.chain(*outputs)]


def real_outcome(opened, graph, sizes, fill=np.zeros):
    try:
        return run_on_zeros(opened, graph, sizes, fill)
    except Exception as error:
        assert "ONNXRuntimeError" in str(error)
        return None


def model(write, inputs, nodes, opset=18):
    """Saves a case of `onnx_cases`. `write` is `saved`, with its path."""
    outputs = ", ".join(f"float[] {name}" for name in sorted(set(re.findall(r"\by\d?\b", nodes))))
    return write(f"({inputs}) => ({outputs}) {{ {nodes} }}", opset, filters=(2, 2, 3))
