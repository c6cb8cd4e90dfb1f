"""The reader against the tests that come with the onnx package: all of them, so that lost coverage shows."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import convspec
from convspec.diagnostics import NetworkError
from convspec.dims import names_in
from convspec.readers.onnx.importer import TRANSLATIONS
from convspec.readers.onnx.tensors import dtype_name

pytestmark = pytest.mark.frameworks

BY_VALUES = ("Unique", "StringSplit", "StringNormalizer")


def test_every_standard_operator_has_a_rule_or_a_function():
    standard = (schema for schema in onnx.defs.get_all_schemas() if not schema.domain)
    by_rule = (each.name for each in standard if not each.has_function and not each.has_context_dependent_function)
    assert [name for name in by_rule if name not in TRANSLATIONS] == ["Constant"]  # which is read as an initializer


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Each test on standard operators and tensors: its name, its network, its inputs, and its outputs and their types.

    Short inputs other than the data become constants, as a real model's axes and sizes are.
    """
    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    path, found = tmp_path_factory.mktemp("nodes") / "net.onnx", []
    for case in collected:
        graph = case.model.graph
        on_tensors = all(each.type.HasField("tensor_type") for each in (*graph.input, *graph.output))
        if not on_tensors or any(node.domain for node in graph.node):
            continue
        arrays, outputs = (
            [numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else np.asarray(each) for each in side]
            for side in case.data_sets[0]
        )
        inputs = dict(zip((each.name for each in graph.input), arrays, strict=True))
        for name, array in list(inputs.items()):
            is_data = name == graph.input[0].name and (array.dtype.kind == "f" or graph.node[0].op_type in BY_VALUES)
            if not array.size or (array.ndim <= 1 and array.size <= 16 and not is_data):  # a declared 0 is a free size
                graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
        if not inputs:
            graph.input.append(onnx.helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1]))
            inputs["unused"] = np.zeros(1, "float32")
        types = [dtype_name(each.type.tensor_type.elem_type) for each in graph.output]
        for each in graph.output:
            each.ClearField("type")
        onnx.save(case.model, path)
        found.append((case.name, convspec.load(path), inputs, outputs, types))
    return found


def test_every_case_has_its_shapes_and_element_types(cases):
    def is_right(network, outputs, types):
        report = convspec.shapes(network)
        return report.ok and all(
            y.dtype == dtype
            and len(y.shape) == array.ndim
            and all(a == b or names_in(a) for a, b in zip(y.shape, array.shape, strict=True))
            for y, array, dtype in zip(report.graph.outputs.values(), outputs, types, strict=True)
        )

    assert len(cases) > 2_000
    assert [name for name, network, _, outputs, types in cases if not is_right(network, outputs, types)] == []


def test_a_case_on_floats_gives_its_values_or_names_what_it_lacks(cases):
    ran = 0
    for name, network, inputs, outputs, types in cases:
        if set(types) != {"float32"} or any(array.dtype != "float32" for array in inputs.values()):
            continue
        try:
            found = convspec.run(network, inputs)
        except NetworkError as error:
            assert error.diagnostics[0].rule == "unsupported-operator", (name, error)
            continue
        for y, expected in zip(found.values(), outputs, strict=True):
            np.testing.assert_allclose(y, expected, rtol=1e-3, atol=1e-5, strict=True, err_msg=name)
        ran += 1
    assert ran >= 600
