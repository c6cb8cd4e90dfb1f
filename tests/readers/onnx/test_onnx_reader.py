"""ONNX files against ONNX's own test data and onnxruntime."""

import gzip
import random
import re
from collections import OrderedDict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torchvision
from onnx import numpy_helper

import convspec
from convspec.diagnostics import NetworkError
from convspec.readers.onnx.importer import TRANSLATIONS
from tests.support import ROOT
from tests.support.commands import run
from tests.support.onnx_graphs import assert_as_runtime, export, runtime, values

pytestmark = pytest.mark.frameworks

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
DOCS = (ROOT / "docs/onnx.md").read_text()


# ONNX's own tests


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_shipped_networks_verify_and_convert(path, tmp_path):
    assert len(LIGHT) == 9
    expected = numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    assert run("convert", path, "--to", "spec", "-o", tmp_path / "net.yaml")[0] == 0
    network, spec = convspec.load(path), convspec.load(tmp_path / "net.yaml")
    assert convspec.verify(network).ok
    assert convspec.check(spec).ok
    for graph in (network.graph, spec.graph):
        assert [tensor.shape for tensor in graph.outputs.values()] == [expected.shape]
    assert spec.graph.params == network.graph.params


# What exporters write


class Idioms(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.down = torch.nn.Conv2d(3, 8, 3, stride=2)
        self.act = torch.nn.PReLU(8)
        self.norm = torch.nn.GroupNorm(2, 8)
        self.token = torch.nn.Parameter(torch.randn(1, 1, 11))
        self.mix = torch.nn.Linear(11, 4)

    def forward(self, x):
        functional = torch.nn.functional
        y = self.norm(self.act(self.down(functional.pad(x, (0, x.shape[3] % 2, 1, 0), "reflect"))))
        y = torch.cat([functional.interpolate(y, x.shape[2:], mode="bilinear"), x], 1)
        y = functional.interpolate(y[:, :, 1 : y.shape[2] // 2], scale_factor=1.5)
        tokens = torch.cat([self.token.expand(x.shape[0], -1, -1), y.flatten(2).transpose(1, 2)], 1)
        return self.mix(tokens), y.view(y.size(0), -1), y.mean((2, 3), keepdim=True).squeeze(-1)


@pytest.mark.parametrize("opset", [11, 13, 17])
def test_shape_arithmetic_holds_for_other_sizes(opset, tmp_path):
    assert_as_runtime(export(Idioms(), tmp_path / "net.onnx", opset, free=True), (2, 3, 64, 64), (1, 3, 15, 21))


@pytest.mark.parametrize(("name", "opset"), [("resnet18", 9), ("mobilenet_v3_small", 17)])
def test_torchvision_exports_give_the_runtimes_values(name, opset, tmp_path):
    path = export(torchvision.models.get_model(name), tmp_path / "net.onnx", opset, free=opset > 9)
    assert_as_runtime(path, (2, 3, 64, 64), *[(1, 3, 45, 70)] * (opset > 9))


def test_layers_are_named_after_pytorchs_modules(tmp_path):
    module = torch.nn.Sequential(OrderedDict(stage=torch.nn.Sequential(torchvision.models.resnet.BasicBlock(3, 3))))
    names = [node.path for node in convspec.load(export(module, tmp_path / "n.onnx", 13, free=False)).graph.nodes]
    assert names == [f"stage_0_{name}" for name in ("conv1", "relu", "conv2", "Add", "relu_1")]


OLD = {
    "softmax over several axes": (9, "y = Softmax<axis=2>(x)"),
    "attributes": (
        9,
        """a = Slice<starts=[1, -5], ends=[2147483647, -1], axes=[2, 3]>(x)
        b = Pad<pads=[0, 1, 2, -1, 0, 0, 1, 3], value=1.5>(a)
        c, d = Split<axis=1, split=[1, 3]>(b)
        y = Clip<min=-0.5>(d)""",
    ),
    "upsample": (7, "y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x)"),
    "linear upsample": (7, 'y = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 1.5]>(x)'),
    "resize": (10, "s = Constant<value=float[4] {1, 1, 0.5, 3}>()  y = Resize(x, s)"),
    "rounded float sizes": (
        13,
        """s = Shape(x)  f = Cast<to=1>(s)  k = Constant<value=float[4] {1, 1, 3, 2}>()  d = Div(f, k)  c = Ceil(d)
        n = Cast<to=7>(c)  y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , , n)""",
    ),
    "scalars": (13, "a = ReduceSum<keepdims=0>(x)  b = Transpose(a)  y = Squeeze(b)"),
    "cropped constant": (
        13,
        """c = Constant<value=float[4, 1, 1] {1, 2, 3, 4}>()  p = Constant<value_ints=[-1, 0, 0, 0, 0, 0]>()
        d = Pad(c, p)  y = Add(x, d)""",
    ),
    "a norm from before its time": (13, "s = Constant<value_floats=[2.0]>()  y = LayerNormalization(x, s)"),
    "unsorted": (13, "y = Relu(a)  a = Neg(x)"),
    "tile": (13, "r = Constant<value_ints=[1, 2, 1, 3]>()  y = Tile(x, r)"),
}


@pytest.mark.parametrize("name", OLD)
def test_forms_that_node_tests_lack(name, write):
    opset, nodes = OLD[name]
    assert_as_runtime(write(f"(float[N, 3, H, W] x) => (float[] y) {{ {nodes} }}", opset), (2, 3, 8, 9), (1, 3, 7, 6))


def test_a_product_and_its_bias_become_one_layer_whose_weights_count_once(write):
    nodes = "a = MatMul(x, w)  b = Add(bias, a)  c = MatMul(b, w)  y = Add(c, bias)"
    path = write(f"(float[2, 5, 4] x) => (float[] y) {{ {nodes} }}", w=(4, 4), bias=(4,))
    graph = convspec.load(path).graph
    assert ([node.type for node in graph.nodes], graph.params) == (["dense", "dense"], 20)
    assert_as_runtime(path, (2, 5, 4))


# Sizes


def test_a_literal_reshape_bounds_the_freed_sizes(write):
    nodes = "a = Conv<strides=[2, 2]>(x, w)  s = Constant<value_ints=[1, 2, 5, 5]>()  y = Reshape(a, s)"
    path = write(f"(float[1, 3, 12, 12] x) => (float[] y) {{ {nodes} }}", w=(2, 3, 3, 3))
    found = convspec.sizes(convspec.load(path).freed().with_settings({"W": 12})).sizes.values["H"]
    assert [n for n in range(1, 100) if n in found] == [11, 12]  # (n - 3) // 2 + 1 == 5


def test_a_channels_last_input_has_its_height_and_width_freed(write):
    nodes = "a = Transpose<perm=[0, 3, 1, 2]>(x)  y = Conv(a, w)"
    network = convspec.load(write(f"(float[1, 8, 9, 3] x) => (float[] y) {{ {nodes} }}", w=(2, 3, 3, 5)))
    assert convspec.check(network).diagnostics == ()
    assert {name: found.after(1) for name, found in convspec.sizes(network).sizes.values.items()} == {"H": 3, "W": 5}


@pytest.mark.parametrize(
    ("nodes", "weights"),
    [
        ("y = Conv(x, w)", {"w": (2, 4, 3, 3)}),
        ("y = Conv(x, w, b)", {"w": (2, 3, 3, 3), "b": (3,)}),
        ("y = Conv<kernel_shape=[2, 2]>(x, w)", {"w": (2, 3, 3, 3)}),
        ("y = BatchNormalization(x, w, w, w, w)", {"w": (4,)}),
        ("a = Flatten(x)  y = Gemm<transB=1>(a, w)", {"w": (10, 100)}),
        ("y = Gemm(x, w)", {"w": (8, 2)}),
        ("y = Clip(x, w)", {"w": (2,)}),
        ("y = Mul(x, w)", {"w": (3,)}),
        ("i = Constant<value_int=3>()  y = Gather<axis=1>(x, i)", {}),
        ("i = Constant<value_int=-4>()  a = Gather(w, i)  y = Add(x, a)", {"w": (3, 3, 8, 8)}),
        ("a = Flatten(x)  y = Gemm(a, w, c)", {"w": (192, 2), "c": (3, 2)}),
        ("y = LayerNormalization(x, w)", {"w": (2, 1, 1, 8)}),
        ("s = Constant<value_ints=[0, 1]>()  a = Constant<value_ints=[2, -2]>()  y = Slice(x, s, s, a)", {}),
    ],
)
def test_what_the_runtime_refuses_is_an_error(nodes, weights, write):
    path = write(f"(float[1, 3, 8, 8] x) => (float[] y) {{ {nodes} }}", **weights)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        runtime(path, values(1, 3, 8, 8))
    assert [found.rule for found in convspec.check(convspec.load(path)).diagnostics] == ["shape-mismatch"]


@pytest.mark.parametrize(
    ("opset", "nodes", "words"),
    [
        (18, "y = Relu(x, x)", "2 inputs"),
        (18, "y, z = Relu(x)", "2 outputs"),
        (18, "y = Concat(x, x)", "`axis` is missing"),
        (18, "y = ReduceMean<axes=[2]>(x)", "no attribute `axes`"),
        (18, 'y = ReduceMean<keepdims="no">(x)', "must be of the type INT"),
        (18, "y = Elu<alpha=1.0, alpha=2.0>(x)", "`alpha` twice"),
        (13, "y = HardSwish(x)", "operator set 13 does not have it"),
        (13, "s = Constant<value_floats=[1.0, 1.0, 2.0, 2.0]>()  y = Upsample(x, s)", "does not have it"),
        (18, "y, z = Split<axis=2, num_outputs=4>(x)", "`num_outputs` of 2"),
        (18, "y = MaxPool<kernel_shape=[2, 2], pads=[0, 0]>(x)", "needs 4"),
        (18, "s = Constant<value=int64[1, 2] {3, 64}>()  y = Reshape(x, s)", "a list"),
        (18, "s = Constant<value_int=-1>()  y = Reshape(x, s)", "a list"),
        (18, "a = Constant<value_int=0>()  b = Constant<value_ints=[1]>()  y = Slice(x, a, b)", "a list"),
        (9, "y = Flatten<axis=-1>(x)", "negative"),
        (18, "y = Transpose<perm=[0, 1, -1, 2]>(x)", "negative"),
        (18, "y = Reshape(x, #[-2, 3])", "no other negative size"),
        (18, "y = Resize(x, , #[1.0, 1.0, 2.0, 2.0], #[1, 3, 4, 4])", "and not both"),
        (18, "y = Resize(x, , #[1.0, 1.0, 0.0, 2.0])", "must be positive"),
        (18, 'y = Conv<auto_pad="VALID", pads=[0, 0, 0, 0]>(x, x)', "both `auto_pad` and `pads`"),
        (0, "y = Relu(x)", "count from 1"),
    ],
)
def test_a_node_that_breaks_its_definition_is_an_error(opset, nodes, words, write):
    path = write(f"(float[1, 3, 8, 8] x) => (float[] y) {{ {nodes} }}", opset)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        runtime(path, values(1, 3, 8, 8))
    status, text = run("check", path)
    assert (status, "invalid-model" in text, words in text) == (1, True, True), text


def test_an_attribute_from_a_later_operator_set_is_named_and_no_error(write):
    report = convspec.check(convspec.load(write("(float[1, 4] x) => (float[] y) { y = Relu<new=1>(x) }", 999)))
    assert (report.status, [found.rule for found in report.diagnostics]) == ("partial", ["unsupported-operator"])


@pytest.mark.parametrize("shape", ['"高", "宽"', '"a b", a_b', "?, N"])
def test_sizes_with_different_labels_stay_different(shape, write):
    assert_as_runtime(write(f"(float[{shape}] x) => (float[] y) {{ y = Transpose(x) }}"), (2, 3))


@pytest.mark.parametrize("use", ["Identity(f)", "Mul(f, tenth)", "Div(tenth, f)", "Sqrt(f)", "Mul(x, f)"])
def test_floats_made_of_fixed_and_free_sizes_are_checked_and_run(write, use):
    body = f"s = Shape(x) f = Cast<to=1>(s) y = {use}"
    path = write(f"(float[2, 3, H, 4] x) => (float[] y) <float tenth = {{0.1}}> {{ {body} }}")
    assert convspec.check(convspec.load(path)).ok
    x = values(2, 3, 5, 4)
    np.testing.assert_allclose(convspec.run(convspec.load(path), x)["y"], runtime(path, x)[0], rtol=1e-6)


def test_a_fixed_size_taken_from_among_free_ones_as_a_float_is_a_number(write):
    body = "s = Shape(x) f = Cast<to=1>(s) c = Gather(f, one) r = Sqrt(c) y = Div(x, r)"
    assert_as_runtime(write(f"(float[N, 3, H, 4] x) => (float[] y) <int64 one = {{1}}> {{ {body} }}"), (2, 3, 5, 4))


def test_a_quotient_that_floats_round_is_not_taken_for_a_fraction(write):
    body = "s = Shape(x) f = Cast<to=1>(s) d = Div(f, k) m = Mul(d, k) n = Cast<to=7>(m) y = Resize(x, , , n)"
    path = write(f"(float[1, 1, H] x) => (float[] y) <float[3] k = {{1, 1, 41}}> {{ {body} }}")
    assert convspec.check(convspec.load(path)).status == "partial"
    (y,) = runtime(path, values(1, 1, 2))
    assert convspec.load(path, settings={"H": 2}).graph.outputs["y"].shape == y.shape == (1, 1, 1)


def test_unnamed_axes_are_independent(write):
    network = convspec.load(write("(float[?, 4] a, float[?, 4] b) => (float[] y) { y = Gemm<transB=1>(a, b) }"))
    assert convspec.run(network, {"a": values(2, 4), "b": values(3, 4)})["y"].shape == (2, 3)


def test_a_pool_past_a_fixed_input_gets_a_warning(write):
    path = write("(float[1, 1, 1] x) => (float[] y) { y = MaxPool<kernel_shape=[2], strides=[2]>(x) }")
    report = convspec.check(convspec.load(path))
    assert (report.status, "runtime-disagrees" in [found.rule for found in report.diagnostics]) == ("ok", True)


def test_a_stale_output_shape_is_a_warning(write):
    report = convspec.check(convspec.load(write("(float[1, 4] x) => (float[1, 5] y) { y = Relu(x) }")))
    assert (report.status, [found.rule for found in report.diagnostics]) == ("ok", ["stale-shape"])


# Unsupported operators


@pytest.mark.parametrize(
    ("declared", "kernel", "status"),
    [("<float[N, 3, 4, 4] a>", 3, "partial"), ("<float[N, 3, 4, 4] a>", 5, "error"), ("", 5, "partial")],
)
def test_checking_goes_on_from_a_declared_shape(declared, kernel, status, write):
    graph = f'(float[N, 3, 8, 8] x) => (float[] y) {declared} {{ ["/head/Odd"] a = my.Odd(x)  y = Conv(a, w) }}'
    path = write(graph, w=(2, 3, kernel, kernel))
    report = convspec.verify(convspec.load(path))
    assert report.status == status
    assert "(node `/head/Odd`): convspec does not support `my.Odd`" in report.diagnostics[-1].message
    assert run("convert", path, "--to", "spec")[0] == 1
    assert convspec.sizes(convspec.load(path)).status == "partial"


def test_an_unsupported_operator_on_weights_is_named(write):
    path = write("(float[1, 3, 8, 8] x) => (float[] y) { k = my.Decode(w)  y = Conv(x, k) }", w=(2, 3, 3, 3))
    for command in ("check", "shapes", "sizes", "verify"):
        status, text = run(command, path)
        assert (status, "my.Decode" in text) == (0, True), text


@pytest.mark.parametrize(("operator", "severity"), [("Relu", "warning"), ("my.Recurrent", "info")])
def test_a_folded_batch_may_be_restored_after_an_unsupported_operator(write, operator, severity):
    rows = "shape = Constant <value = int64[2] {-1, 4}> () rows = Reshape(x, shape)"
    path = write(f"(float[1, 3, 4, 4] x) => (float[12, 4] y) {{ {rows} z = {operator}(rows) y = Relu(z) }}")
    found = convspec.check(convspec.load(path)).diagnostics
    assert [each.severity for each in found if each.rule == "batch-changed"] == [severity]


def test_an_output_with_only_a_shape_is_checked_and_named_by_a_run(write):
    pooled = "a () => (float[] z) { p, i = MaxPool<kernel_shape=[2]>(x)  z = Cast<to=1>(i) }"
    choice = f"y = If(c)<then_branch={pooled}, else_branch=b () => (float[] r) {{ r = Relu(x) }}>"
    network = convspec.load(write(f"(float[1, 1, 4] x) => (float[] y) <bool c = {{1}}> {{ {choice} }}"))
    assert convspec.check(network).ok
    with pytest.raises(NetworkError, match="the shape of `MaxPool`, but not its values"):
        convspec.run(network, values(1, 1, 4))


@pytest.mark.parametrize(
    ("inputs", "declared"),
    [("1, 3, H, W", "float[1, 3, 4, 4] b"), ("1, 3, 8, 8", "float[1, 3, 4, 4] a, float[1, 3, 4, 4] b")],
)
def test_a_shape_left_over_from_other_sizes_is_not_trusted(inputs, declared, write):
    graph = f"(float[{inputs}] x) => (float[] y) <{declared}> {{ a = Relu(x) b = my.Odd(a) y = Add(x, b) }}"
    report = convspec.check(convspec.load(write(graph)))
    assert (report.status, report.graph.outputs["y"].shape) == ("partial", None)


def test_the_docs_list_every_operator_outside_the_standard():
    names = [name.removeprefix("com.microsoft.") for name in TRANSLATIONS if not onnx.defs.has(name)]
    assert [name for name in names if f"`{name}`" not in DOCS] == []


# Functions


def functions(*bodies):
    """`F0`, `F1` and so on, each from `a` to `b`."""
    head = '<domain: "my", opset_import: ["": 17, "my": 1]>'
    return " ".join(f"{head} F{index} (a) => (b) {{ {body} }}" for index, body in enumerate(bodies))


def test_a_models_own_functions_are_expanded(write):
    defined = functions("c = my.F1(a) b = my.F1(c)", "b = Concat<axis=1>(a, a)")
    assert_as_runtime(write("(float[N, C] x) => (float[] y) { y = my.F0(x) }", 18, defined), (2, 3))


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        (["b = my.F1(a)", "b = my.F0(a)"], "depends on its own output"),
        ([*(f"c = my.F{n}(a) b = my.F{n}(c)" for n in range(1, 40)), "b = Relu(a)"], "limit of 100,000"),
        ([*(f"b = my.F{n}(a)" for n in range(1, 99)), "b = Relu(a)"], "nested deeper"),
    ],
)
def test_functions_that_never_end_are_refused(bodies, words, write):
    status, text = run("check", write("(float[2] x) => (float[] y) { y = my.F0(x) }", 18, functions(*bodies)))
    assert (status, words in text) == (1, True), text


def test_functions_that_would_fill_the_memory_are_refused(write):
    last = f"k = Constant<value_ints={[*range(20_000)]}>() b = Relu(a)"
    defined = functions(*(f"c = my.F{n}(a) b = my.F{n}(c)" for n in range(1, 14)), last)
    with pytest.raises(NetworkError, match="expand to more than the limit of 256 MiB"):
        convspec.load(write("(float[2] x) => (float[] y) { y = my.F0(x) }", 18, defined))


@pytest.mark.parametrize(
    ("grow", "words"),
    [
        (lambda graph: graph.node[0].input.extend(["x"] * 10_000), "10,000 inputs or outputs of one node"),
        (lambda graph: graph.node[0].attribute[0].ints.extend([0] * 10**6), "1,000,000 integers"),
        (lambda graph: graph.output.extend([graph.output[0]] * 10**5), "100,000 inputs, outputs or initializers"),
        (lambda graph: [graph.input[0].type.tensor_type.shape.dim.add() for _ in range(32)], "32 axes"),
    ],
)
def test_a_list_past_its_limit_is_refused(grow, words, write):
    path = write("(float[2] x) => (float[] y) { y = Transpose<perm=[0]>(x) }")
    grow((model := onnx.load(path)).graph)
    onnx.save(model, path)
    with pytest.raises(NetworkError, match=words):
        convspec.load(path)


# Sizes that an export has baked in


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        (
            "c = Conv(x, w) [shuffle] y = Reshape(c, #[-1, 1, 2, 22, 10])",
            "`shuffle`: H and W are declared dynamic, but the constant `k0`, [-1, 1, 2, 22, 10], pins them to the size"
            " of the export, H=24, W=12",
        ),
        (
            "c = Conv<strides=[3, 3]>(x, w) t = Reshape(c, #[0, 2, -1]) y = Add(t, table)",
            "`table`, of shape [1, 2, 16], pins them to the size of the export, probably H=12, W=12",
        ),
        (
            "[up] r = Resize<axes=[2, 3]>(x, , , #[8, 6]) y = Concat<axis=1>(x, r)",
            "`up`: H and W are declared dynamic, but the constant `k0`, [8, 6], pins them to the size of the export,"
            " H=8, W=6",
        ),
        (
            "p = GlobalMaxPool(x) y = Reshape(p, #[1, 3])",
            "N is declared dynamic, but the constant `k0`, [1, 3], pins it",
        ),
        ("y = Reshape(x, #[0, 3, -1])", None),
        ("p = MaxPool<kernel_shape=[1, 1]>(x) y = Reshape(p, #[-1, 4, 7, 7])", None),  # no input has 196 values
        ("p = GlobalMaxPool(x) f = Reshape(p, #[-1, 3]) y = Mul(x, p)", None),
        ("s = Shape(x) h = Gather(s, #2) i = Range(#0, h, #1) y = Gather<axis=2>(table, i)", None),  # only a limit
    ],
)
def test_a_constant_that_pins_a_dynamic_axis_is_named(nodes, words, write):
    path = write(f"(float[N, 3, H, W] x) => (float[] y) {{ {nodes} }}", w=(2, 3, 3, 3), table=(1, 2, 16))
    report = convspec.check(convspec.load(path))
    found = [each.message for each in report.diagnostics if each.rule == "baked-size"]
    assert report.ok
    assert [words in message for message in found] == ([True] if words else []), found
    if sizes := re.search(r"H=(\d+), W=(\d+)", words or ""):
        assert len(runtime(path, values(1, 3, *map(int, sizes.groups())))[0]) == 1


# Weights


@pytest.fixture
def external(write, tmp_path):
    model = onnx.load(write("(float[1, 3, 8, 8] x) => (float[] y) { y = Conv(x, w, b) }", w=(2, 3, 3, 3), b=(2,)))
    (tmp_path / "model").mkdir()
    onnx.save(model, tmp_path / "model/net.onnx", save_as_external_data=True, location="data", size_threshold=0)
    return tmp_path / "model/net.onnx"


def test_external_data_is_read(external):
    assert_as_runtime(external, (1, 3, 8, 8))


@pytest.mark.parametrize(
    ("location", "words"),
    [("gone", "missing"), ("short", "too short"), ("../data", "outside"), ("link", "outside"), (None, "outside")],
)
def test_checking_needs_no_data_and_running_stays_in_the_folder(location, words, external, tmp_path):
    (external.parent / "data").rename(tmp_path / "data")
    (external.parent / "link").symlink_to(tmp_path / "data")
    (external.parent / "short").write_bytes(b"1234")
    model = onnx.load(external, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location or str(tmp_path / "data")
    external.write_bytes(model.SerializeToString())
    network = convspec.load(external)
    assert convspec.verify(network).ok
    with pytest.raises(NetworkError, match=words):
        convspec.run(network, values(1, 3, 8, 8))


def test_a_huge_constant_is_checked_but_never_made(write):
    nodes = "s = Constant<value_ints=[4, 100000000000]>()  w = ConstantOfShape(s)  y = MatMul(x, w)"
    network = convspec.load(write(f"(float[1, 4] x) => (float[] y) {{ {nodes} }}"))
    assert convspec.check(network).ok
    assert [found.rule for found in convspec.verify(network).diagnostics] == ["limit-exceeded"]


def test_a_size_is_never_computed_from_a_huge_constant(write):
    nodes = "r = Range(zero, many, one)  s = Gather(r, one)  y = Expand(x, s)"
    numbers = "<int64 zero = {0}, int64 one = {1}, int64 many = {100000000}>"
    report = convspec.check(convspec.load(write(f"(float[1, 4] x) => (float[] y) {numbers} {{ {nodes} }}")))
    assert report.status == "partial"
    assert "[100000000] among sizes" in report.diagnostics[0].message


def test_quantized_weights_are_worked_out_and_count_as_parameters(write):
    nodes = "q = QuantizeLinear(w, #0.1) k = DequantizeLinear(q, #0.1) y = Conv(x, k)"
    path = write(f"(float[1, 3, H, W] x) => (float[] y) {{ {nodes} }}", w=(4, 3, 3, 3))
    assert convspec.load(path).graph.params == 108
    assert_as_runtime(path, (1, 3, 5, 6))


def test_a_sparse_weight_is_read(write):
    path = write("(float[1, 2] x) => (float[] y) { y = MatMul(x, w) }")
    model, parts = onnx.load(path), [np.float32([2, 3]), np.int64([1, 5])]
    sparse = onnx.helper.make_sparse_tensor(*(numpy_helper.from_array(part, "w") for part in parts), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    onnx.save(model, path)
    assert_as_runtime(path, (1, 2))


def test_a_weight_may_be_the_end_of_a_long_chain(write):
    chain = "  ".join(f"w{n + 1} = Neg(w{n})" for n in range(1501))
    path = write(f"(float[1, 10] x) => (float[1, 10] y) {{ {chain}  y = MatMul(x, w1501) }}", w0=(10, 10))
    (y,) = convspec.run(convspec.load(path), values(1, 10)).values()
    np.testing.assert_allclose(y, -values(1, 10) @ values(10, 10), rtol=1e-5)


# Damaged files


def test_a_damaged_file_gets_a_message(tmp_path):
    path = export(Idioms(), tmp_path / "net.onnx", 13, free=False)
    data, chance = path.read_bytes(), random.Random(0)
    for length in range(1, len(data) - 1, len(data) // 40):
        path.write_bytes(data[:length])
        status, text = run("check", path)
        assert (status, "invalid-model" in text, "cut short" in text) == (1, True, True), text
        assert length < 50 or f"it has {length:,} bytes, and lacks at least" in text
    for _ in range(100):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] = chance.choice([0, 1, 2, 7, 127, 255, chance.randrange(256)])
        path.write_bytes(damaged)
        status, text = run("check", path)
        assert status in (0, 1), text


def warnings_on(path):
    return [each.rule for each in convspec.check(convspec.load(path)).diagnostics if each.severity != "info"]


@pytest.mark.parametrize(("last", "rules"), [("Reshape(p, #[1, -1, 4])", []), ("Relu(p)", ["batch-changed"] * 2)])
def test_windows_that_are_folded_one_by_one_may_be_restored_together(last, rules, write):
    nodes = f"q = Reshape(x, #[-1, 2, 4]) k = Reshape(x, #[-1, 2, 4]) p = Mul(q, k) y = {last}"
    assert warnings_on(write(f"(float[1, 8, 4] x) => (float[] y) {{ {nodes} }}")) == rules


def test_an_input_that_is_one_number_has_no_batch_to_misplace(write):
    assert warnings_on(write("(float[1, L] x, float[1] speed) => (float[] y) { y = Div(x, speed) }")) == []


@pytest.mark.parametrize(("pads", "rules"), [("0, 0", ["unread-input"]), ("0, 3", [])])
def test_unread_positions_are_found_for_free_sizes(pads, rules, write):
    nodes = f"p = Pad(x, #[0, 0, 0, 0, {pads}]) y = Conv<strides=[4]>(p, w)"
    assert warnings_on(write(f"(float[1, 1, L] x) => (float[] y) {{ {nodes} }}", w=(1, 1, 4))) == rules


@pytest.mark.parametrize(("is_there", "status", "least"), [(True, "ok", 100), (False, "partial", 1)])
def test_indices_in_external_data_limit_the_sizes(is_there, status, least, write):
    path = write(f"(float[1, L] x) => (float[] y) {{ y = Gather<axis=1>(x, #{[*range(99, -1, -1), 0]}) }}")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=0)
    if not is_there:
        path.with_name("data").unlink()
    report = convspec.sizes(convspec.load(path))
    assert (report.status, report.sizes.values["L"].min) == (status, least)


@pytest.mark.parametrize(
    ("nodes", "status"),
    [
        ("y = Gather<axis=1>(x, #[0, 7])", "partial"),
        ("s = Shape(x) e = Expand(#7, s) y = Gather<axis=1>(x, e)", "partial"),
        ("s = Shape(x) i = Add(s, #7) y = Gather(x, i)", "partial"),
        ("y = Reshape(x, #[3, 1])", "partial"),
        ("i = Cast<to=7>(x) y = Div(i, #0)", "partial"),
        ("m = NonZero(#[True, False]) y = Add(m, m)", "partial"),
        ("y = ReverseSequence<batch_axis=0, time_axis=1>(x, #[7])", "partial"),
        ("c = Clip(x, #0.0, #6.0) d = Dropout(c, #0.5) y = Gemm(d, w)", "ok"),
        ("s = Shape(x) f = Cast<to=1>(s) y = Mul(f, #0.5)", "ok"),
        ("i = ArgMax(x) y = Gather(w, i)", "ok"),
    ],
)
def test_missing_data_is_named_if_the_verdict_needs_it(nodes, status, write):
    path = write(f"(float[N, 3] x) => (float[] y) {{ {nodes} }}", w=(3, 2))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=0)
    path.with_name("data").unlink()
    report = convspec.check(convspec.load(path))
    assert report.status == status
    assert any("which is missing" in each.message for each in report.diagnostics) == (status == "partial")


def test_a_weight_that_is_cut_short_is_an_error(write):
    path = write("(float[1, 30] x) => (float[] y) { y = MatMul(x, w) }", w=(30, 30))
    (model := onnx.load(path)).graph.initializer[0].raw_data = bytes(400)
    onnx.save(model, path)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        runtime(path, values(1, 30))
    with pytest.raises(NetworkError, match="`w` does not have the length"):
        convspec.load(path)


@pytest.mark.parametrize(
    ("nodes", "status"),
    [
        ("y = Add(a, w)", "partial"),
        ("s = Shape(a) y = Reshape(x, s)", "partial"),
        ("c = Concat<axis=1>(a, w) d = Neg(c) b = Slice(d, #[0], #[8], #[1]) y = ReduceSum(b)", "partial"),
        ("y = Neg(a)", "ok"),
    ],
)
def test_a_number_that_is_declared_for_a_free_size_may_mislead_the_runtime(nodes, status, write):
    declared = "<float[1, 8] a, float[1, 8] b>"
    path = write(f"(float[1, L] x) => (float[] y) {declared} {{ a = Relu(x) {nodes} }}", w=(1, 6))
    try:
        runs = bool(onnxruntime.InferenceSession(path).run(None, {"x": values(1, 6)}))
    except Exception:
        runs = False
    assert (convspec.check(convspec.load(path)).status, runs) == (status, status == "ok")


def test_a_declared_size_of_0_is_empty_and_one_of_minus_1_is_free(write):
    graph = convspec.load(write("(float[-1, 0] x) => (float[] y) { y = Transpose(x) }")).graph
    assert [*map(str, graph.outputs["y"].shape)] == ["0", "N"]


def test_a_broadcast_of_sizes_that_depend_on_values_is_no_size_of_the_input(write):
    path = write("(float[A] x) => (float[] y) { i = NonZero(x) j = NonZero(i) y = Add(i, j) }")
    assert list(convspec.sizes(convspec.load(path)).sizes.values) == ["A"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (gzip.compress, "gzip"),
        (lambda _: b"", "is empty"),
        (lambda _: b"\x08\x01\x12\x04\n\x02\x22\x00", "SavedModel"),
        (lambda data: b"PK\x03\x04" + data, "zip archive"),
        (lambda data: b"\x14\0\0\0ORTM" + data, "onnxruntime's own format"),
        (lambda _: b"<!DOCTYPE html>\n<html>", "web page"),
        (lambda data: str(onnx.load_model_from_string(data)).encode(), "as text"),
        (lambda data: onnx.printer.to_text(onnx.load_model_from_string(data)).encode(), "as text"),
    ],
)
def test_a_file_in_another_format_is_named(change, words, write):
    path = write("(float[2] x) => (float[2] y) { y = Relu(x) }")
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(NetworkError, match=words):
        convspec.load(path)


def test_sizes_that_take_too_long_to_decide_are_not_vouched_for(write, monkeypatch):
    path = write("(float[1, 1, H, W] x) => (float[] y) { y = SpaceToDepth<blocksize=2>(x) }")
    assert convspec.sizes(convspec.load(path)).status == "ok"
    monkeypatch.setattr("convspec.limits.ONNX_SECONDS", -1)
    assert convspec.sizes(convspec.load(path)).status == "partial"
