"""Each operator's rule against onnxruntime, at every small size: whether it runs, and the outputs' shapes and types."""

import itertools
import subprocess
import sys

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import convspec
from convspec import limits
from convspec.dims import evaluate, names_in
from convspec.readers.onnx.importer import TRANSLATIONS
from convspec.readers.onnx.signatures import SIGNATURES, TYPE_VARIABLES
from convspec.readers.onnx.tensors import dtype_name
from tests.support.onnx_cases import BY_VALUES, CASES, EDGES, GROUPED, MS, OPEN, STEP, U8, A
from tests.support.onnx_graphs import model, outcome, real_outcome, run_on_zeros, session

pytestmark = pytest.mark.frameworks

NOT_TAKEN = "y = If(#False)<else_branch=e () => (float[] q) { q = Relu(x) }, then_branch=t () =>"


@pytest.mark.parametrize("name", CASES | EDGES)
def test_formulas_and_fixed_sizes_agree_with_the_runtime(name, write):
    path = model(write, *(CASES | EDGES)[name])
    network, opened = convspec.load(path), session(path)
    graph, ran = network.graph, 0
    report = convspec.shapes(network)
    assert report.ok, report.diagnostics
    for point in itertools.product(range(1, {1: 13, 2: 6, 3: 5}[len(graph.sizes)]), repeat=len(graph.sizes)):
        sizes = dict(zip(graph.sizes, point, strict=True))
        real = real_outcome(opened, graph, sizes)
        assert outcome(graph, sizes) == real, sizes
        assert outcome(network.with_settings(sizes).graph, {}) == real, sizes
        ran += real is not None
    assert ran


@pytest.mark.parametrize("name", BY_VALUES)
def test_a_size_that_depends_on_values_has_a_name_and_is_no_size_of_the_input(name, write):
    *case, wanted = BY_VALUES[name]
    path = model(write, *case)
    report = convspec.sizes(convspec.load(path))
    shape = report.graph.outputs["y"].shape
    assert [*map(str, shape)] == [*map(str, wanted)]
    assert (report.status, list(report.sizes.values)) == ("ok", ["A"])
    if name != "scales":  # a scale of 0 is refused
        ((real, _),) = real_outcome(session(path), report.graph, {"A": 3})
        assert all(evaluate(n, {"A": 3}) == m for n, m in zip(shape, real, strict=True) if names_in(n) <= {"A"})


@pytest.mark.parametrize("name", OPEN)
def test_what_formulas_cannot_settle_is_partial(name, write):
    assert convspec.check(convspec.load(model(write, *OPEN[name]))).status == "partial"


@pytest.mark.parametrize(
    ("inputs", "nodes", "words"),
    [
        ("float[2] x, int64[2] w", "y = Add(x, w)", "float32 and int64"),
        ("float[2] x", "h = Cast<to=10>(x) y = Concat<axis=0>(x, h)", "float32 and float16"),
        ("float[2] x", "y = Gather(x, #0.0)", "must be int32 or int64"),
        ("float[2] x", "y = Where(x, x, x)", "must be bool"),
        ("int64[1, 2, 4] x", "y = Conv(x, filters)", "`X` is int64"),
        ("float[2] x", "s = Shape(x) y = Mul(x, s)", "float32 and int64"),
    ],
)
def test_a_wrong_element_type_is_an_error(inputs, nodes, words, write):
    path = model(write, inputs, nodes)
    with pytest.raises(Exception, match="Type"):
        session(path)
    (found,) = convspec.check(convspec.load(path)).diagnostics
    assert (found.rule, words in found.message) == ("type-mismatch", True), found.message


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = ReduceProd(x, #0)", "a number where it takes a list"),
        ("y = Squeeze(x, #0)", "a number where it takes a list"),
        (f"{U8} y = {MS}QGemm<transB=1>(q, #1.0, o, v, #1.0, v)", "input 6 is [1, 1]"),
        (f"{U8} y = {MS}QLinearConcat<axis=0>(#1.0, o, q, #1.0, x, v, #1.0, o)", "float32, but must be int8 or uint8"),
        (f"{U8} y = {MS}QLinearAdd(q, #1, o, v, #1.0, o, #1.0, o)", "int64, but must be float32"),
        (f"n = Cast<to=6>(#1) e = Cast<to=6>(#0) {GROUPED}(u, k, k, , , e, n)", "needs at least 1"),
        ("y, y2 = Split<axis=2>(k)", "cannot load"),
        ("t = Reshape(k, #[1, 4, 2]) y = DFT<onesided=1>(t)", "requires real input"),
        ("y = ReverseSequence(x, #[-1])", "none below 0"),
        ("y = Cast<to=0>(x)", "`to` cannot be 0"),
        ("y = Mod(x, w)", "must be 1 for floats"),
        (f"i = Cast<to=7>(x) y = {MS}FusedMatMul(i, i)", "input 1 is int64"),
        (f"{U8} r = Reshape(q, #[1]) y = {MS}QLinearGlobalAveragePool<channels_last=1>(r, #1.0, o, #1.0, o)", "3 axes"),
        ("y = Resize(x, , w)", "numbers of scales and of axes"),
        (f"{NOT_TAKEN} (float[] p) {{ p = Squeeze(k, #[2]) }}>", "fails at a `Squeeze`"),
        (f"{NOT_TAKEN} (float[] p) {{ p = Relu(x, x) }}>", "in a `Relu` of its `then_branch`"),
        (f"{NOT_TAKEN} (float[] p) {{ p = Relu(r) r = Relu(x) }}>", "reads `r` too early"),
        (f"{NOT_TAKEN} (float[] x) {{ p = Relu(x) }}>", "takes an `Identity`"),
        ("y = Constant()", "needs a value"),
        (f"i = Cast<to=7>(x) y = Div(i, #{[*range(99, -1, -1)]})", "divides by 0"),
    ],
)
def test_an_argument_that_the_runtime_refuses_is_an_error(nodes, words, write):
    path = model(write, "float[1, 1] x, float[1, 1] w, float[1, 1, 16] u, float[1, 1, 8] k", nodes)
    report = convspec.check(convspec.load(path))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_on_zeros(session(path), report.graph, {})
    (message,) = (found.message for found in report.diagnostics if found.severity == "error")
    assert words in message


@pytest.mark.parametrize("frame", [0, 1])
def test_a_fourier_frame_cannot_be_empty(frame, write):
    path = model(write, "float[1, 2, 1] x", f"y = STFT(x, #1, , #{frame})")
    run = "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1]).run(None, {'x': [[[0.0], [0.0]]]})"
    real = subprocess.run([sys.executable, "-c", run, path], cwd=path.parent)  # apart, since it divides by 0
    rules = [found.rule for found in convspec.check(convspec.load(path)).diagnostics]
    assert (real.returncode == 0, rules) == ((True, []) if frame else (False, ["shape-mismatch"]))


def test_what_the_runtime_refuses_on_loading_fails_at_every_setting(write):
    path = model(write, "float[1, A, 2] x", "y = DFT<onesided=1>(x)")
    with pytest.raises(Exception, match="requires real input"):
        session(path)
    assert convspec.check(convspec.load(path, settings={"A": 4})).status == "error"


def test_a_branch_that_is_never_taken_may_keep_the_model_from_loading(write):
    path = model(write, "float[A] x", f"{NOT_TAKEN} (float[] p) {{ p = Concat<axis=1>(x, x) }}>")
    with pytest.raises(Exception, match="Concat"):
        session(path)
    assert convspec.check(convspec.load(path)).status == "partial"


def test_the_signatures_allow_what_the_runtimes_own_definitions_do():
    theirs = {f"{each.domain}.{each.name}".lstrip("."): each for each in get_all_operator_schema()}
    assert SIGNATURES.keys() == {name for name in TRANSLATIONS if not onnx.defs.has(name)} & theirs.keys()
    for name, signature in SIGNATURES.items():
        words, constraints = signature.split("->")[0].split(), theirs[name].type_constraints
        allowed = {each.type_param_str: each.allowed_type_strs for each in constraints}
        assert len(words) >= len(theirs[name].inputs), name
        for word, formal in zip(words, theirs[name].inputs, strict=False):
            spelled = allowed.get(formal.typeStr, [formal.typeStr])
            types = {dtype_name(onnx.TensorProto.DataType.Value(each[7:-1].upper())) for each in spelled}
            is_narrower = name.removeprefix(MS) in ("QLinearConcat", "FusedGemm", "GridSample")  # as its kernels are
            assert word == "X" or is_narrower or types <= {*TYPE_VARIABLES.get(word, [word])}, (name, formal.name)


@pytest.mark.parametrize("indices", ["i = Identity(k)", "s = Shape(x) i = Slice(k, #[0], s)"])
def test_indices_past_the_limit_are_never_ok(indices, write):
    many = f"k = Expand(#[7], #[{limits.ONNX_INDICES + 1}])"
    path = model(write, "float[A] x, float[3] w", f"{many} {indices} y = Gather(w, i)")
    report = convspec.check(convspec.load(path))
    assert (report.status, real_outcome(session(path), report.graph, {"A": 2})) == ("partial", None)


@pytest.mark.parametrize(("steps", "status"), [(limits.NESTING - 1, "error"), (1000, "partial")])
def test_a_long_chain_of_arithmetic_on_values_is_never_ok(steps, status, write):
    chain = " ".join(f"m{step + 1} = Add(m{step}, #[1])" for step in range(steps))
    ends = f"p = ConstantOfShape(m0) q = ConstantOfShape(m{steps}) y = MatMul(p, q)"
    path = model(write, "int64[A] x", f"k = ReduceMax(x) m0 = Add(k, #[1]) {chain} {ends}")
    report = convspec.check(convspec.load(path))
    assert (report.status, real_outcome(session(path), report.graph, {"A": 2})) == (status, None)


@pytest.mark.parametrize(("rounds", "status"), [("#0", "partial"), ("m", "partial"), ("a", "error")])
def test_a_loop_whose_body_cannot_run_is_never_ok(rounds, status, write):
    body = f"b {STEP} {{ d = Identity(c) g = Concat<axis=1>(h, h) e = Relu(h) }}"
    path = model(write, "float[A] x", f"{A} m = Sub(a, #2) y, y2 = Loop({rounds}, #True, x)<body={body}>")
    assert convspec.check(convspec.load(path)).status == status


@pytest.mark.parametrize(("axis", "rules"), [(1, []), (2, ["shape-mismatch"])])
def test_an_old_broadcast_starts_at_its_axis(axis, rules, write):
    """onnxruntime has no `Add` before operator set 7. The shapes are those of the standard's example."""
    path = model(write, "float[2, 3, 4, 5] x, float[3, 4] w", f"y = Add<broadcast=1, axis={axis}>(x, w)", 6)
    assert [found.rule for found in convspec.check(convspec.load(path)).diagnostics] == rules


def test_an_output_must_have_its_declared_type(write):
    path = write("(float[2] x) => (float[2] y) { y = Less(x, x) }")
    with pytest.raises(Exception, match="Type"):
        session(path)
    assert [found.rule for found in convspec.check(convspec.load(path)).diagnostics] == ["type-mismatch"]


def test_an_optional_that_is_taken_for_a_tensor_is_not_ok(write):
    path = model(write, "float[A] x", "o = Optional(x) y = Relu(o)")
    with pytest.raises(Exception, match="Type Error"):
        session(path)
    assert convspec.check(convspec.load(path)).status == "partial"
