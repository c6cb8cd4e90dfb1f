"""`sizes --emit`, and `accepts` and `fit`, against brute force and against torch.export."""

import ast
import itertools
import json
import math
import random
import sys
import types

import pytest

import convspec
from convspec.analysis.sizes import ValidSizes
from convspec.dims import any_of, at_least, divisible, equal, maximum, minimum, operations, scaled, symbol
from convspec.dims.cases import where
from convspec.dims.condition import holds
from convspec.dims.intset import IntSet
from convspec.writers.sizes import emit, guard
from tests.support import ROOT, specs
from tests.support.commands import run
from tests.support.networks import length_after, random_branching, spec

H, W = symbol("H"), symbol("W")
POOL = {"type": "max_pool2d", "kernel": 2}
LENET = ROOT / "examples/lenet.yaml"


def module(text):
    names = {}
    exec(compile(text.encode(), "emitted.py", "exec"), names)
    return types.SimpleNamespace(**names)


def guards(network):
    report = convspec.sizes(network)
    return report.sizes, module(emit(report, "python").text)


def fitted(guard, **sizes):
    try:
        return guard.fit(**sizes)
    except ValueError:
        return None


def two_inputs(*layers):
    inputs = {"a": ["N", 1, "H", 4], "b": ["N", 1, "W", 4]}
    return convspec.loads(json.dumps({"convspec": 1, "inputs": inputs, "layers": layers}))


@pytest.fixture(scope="module")
def branching():
    """Random networks, each with its report and the sizes below 400 at which it works without an accident."""
    rng, found = random.Random(0), []
    for layers in (random_branching(rng) for _ in range(16)):
        report = convspec.sizes(spec(layers))
        works = [n for n in range(1, 400) if length_after(layers, n) and n not in report.sizes.accidental["H"]]
        found += [(layers, report, works)] * bool(works)
    assert len(found) > 5
    return found


def test_a_guard_on_one_size_matches_brute_force(branching):
    for layers, report, works in branching:
        for each in (report.sizes, module(emit(report, "python").text)):
            assert [n for n in range(-2, 400) if each.accepts(H=n)] == works, layers
            for n in range(0, works[-1], 3):
                assert each.fit(H=n) == {"H": next(m for m in works if m >= n)}, layers


@pytest.mark.parametrize(
    "tie",
    [
        equal((H // 4 - 1) * (W // 4 - 1), 6),
        equal(H, 2 * W + 1),
        equal((H + 1) // 2, W // 3),
        at_least(100, H * W),
        divisible(H * W + 1, 7),
        equal(H // (W - H), 2),
        any_of([equal(H, W), divisible(H + W, 9)]),
        equal(maximum(H, W) - minimum(H, W), 3),
        equal(where(divisible(H, 2), W, 2 * W), H + 1),
        equal(operations.isqrt(H * W - 9), 7),
        *(equal(scaled(H, 1.4, bits), W) for bits in (32, 64)),
    ],
    ids=str,
)
def test_tied_sizes_are_fitted_with_the_least_product(tie):
    members = {"H": IntSet.between(1, 46), "W": IntSet.between(3, 64)}
    found = ValidSizes(members, dict.fromkeys(members, IntSet()), (), (), tie)
    grid = [{"H": h, "W": w} for h in members["H"] for w in members["W"]]
    works = [sizes for sizes in grid if holds(tie, sizes)]
    written = module(guard.write(found))
    assert [sizes for sizes in grid if written.accepts(**sizes)] == works != []
    for each, (h, w) in itertools.product((found, written), [(1, 1), (9, 2), (5, 30), (45, 45)]):
        above = [sizes for sizes in works if sizes["H"] >= h and sizes["W"] >= w]
        assert fitted(each, H=h, W=w) == min(above, key=lambda sizes: math.prod(sizes.values()), default=None)


def test_sizes_that_must_be_equal_meet_at_the_larger_and_never_broadcast():
    for each in guards(two_inputs({"type": "add", "from": ["a", "b"]})):
        assert each.fit(H=3, W=4000) == {"H": 4000, "W": 4000}
        assert each.accepts(H=5, W=5) and not each.accepts(H=1, W=5)


def test_a_batch_that_is_left_out_is_the_least_one():
    network = spec([{"type": "reshape", "shape": [-1, 6]}], shape=["N", 1, "H", "W"])
    for each in guards(network):
        assert each.fit(H=5, W=5) == {"H": 5, "W": 6}
        assert each.accepts(N=6, H=5, W=5) and not each.accepts(H=5, W=5)


def test_a_wrong_or_missing_name_is_refused():
    for each, error in zip(guards(convspec.load(LENET)), (convspec.UsageError, TypeError), strict=True):
        for sizes, words in (({"h": 32}, "no free size"), ({"H": 32}, "depend on")):
            for ask in (each.accepts, each.fit):
                with pytest.raises(error, match=words):
                    ask(**sizes)


def test_a_broken_network_accepts_nothing_and_gets_no_code(tmp_path):
    (tmp_path / "a.yaml").write_text(
        specs.spec("{type: dense, units: 2, in_features: 5}", head=specs.HEAD.replace("3, 32, 32", "4"))
    )
    assert not convspec.sizes(convspec.load(tmp_path / "a.yaml")).sizes.accepts()
    status, printed = run("sizes", tmp_path / "a.yaml", "--emit", "python")
    assert (status, "shape-mismatch" in printed, "def " in printed) == (1, True, False)


def test_a_partial_result_says_so_in_the_code(tmp_path):
    (tmp_path / "a.yaml").write_text(specs.PARTIAL)
    status, (result,) = specs.results("sizes", tmp_path / "a.yaml", "--emit", "python")
    assert status == 0 and "only partly checked" in " ".join(result["text"].replace("#", "").split())
    assert specs.results("sizes", tmp_path / "a.yaml", "--emit", "python", "--strict")[1][0]["text"] is None


@pytest.fixture
def dims(monkeypatch):
    """A `Dim` is the set of values that it stands for, up to 300 steps."""

    class Dim(tuple):
        def __new__(cls, name, min, max=300):
            return tuple.__new__(cls, range(min, max + 1))

        def __rmul__(self, factor):
            return tuple.__new__(Dim, (factor * n for n in self))

        def __add__(self, offset):
            return tuple.__new__(Dim, (n + offset for n in self))

        def __sub__(self, offset):
            return self + -offset

    monkeypatch.setitem(sys.modules, "torch.export", types.SimpleNamespace(Dim=Dim))


def test_every_size_of_a_dimension_works(branching, dims):
    for layers, report, works in branching:
        text, left_out = emit(report, "torch-export")
        written = module(text)
        kept = written.dynamic_shapes[0].get(2, [written.example_shapes[0][2]])
        assert all(length_after(layers, n) for n in kept), layers
        assert bool(left_out) == any(n < 300 and n not in kept for n in works), layers


def test_tied_dimensions_are_the_largest_range_around_the_files_size_or_share_a_root(dims):
    text, left_out = emit(convspec.sizes(convspec.load(LENET)), "torch-export")
    assert [module(text).dynamic_shapes[0][axis] for axis in (2, 3)] == [(32, 33, 34, 35)] * 2
    assert "H and W can be 32 to 35, out of 16 to 19," in left_out[0]
    halved = two_inputs({**POOL, "kernel": [2, 1], "from": "a"}, {"type": "concat", "from": ["prev", "b"]})
    a, b = module(emit(convspec.sizes(halved), "torch-export").text).dynamic_shapes
    assert [h // 2 for h in a[2]] == list(b[2]) == list(range(2, 301))


def test_pools_that_round_up_get_the_multiples_of_their_stride(dims):
    text, left_out = emit(convspec.sizes(EXPORTED["ceil_mode"]()), "torch-export")
    assert (module(text).dynamic_shapes[0][2][:3], "ceil_mode" in left_out[0]) == ((16, 24, 32), True)


@pytest.mark.parametrize("form", ["python", "torch-export"])
def test_names_stay_text(form, dims):
    odd = 'x"]);\nraise SystemExit # coding: utf-16 \\'
    report = convspec.sizes(convspec.load(LENET))
    renamed = {"H": symbol(odd), "W": symbol("Dim")}
    network = report.network.changed(graph=report.graph)
    network.graph.inputs["input"].shape = (1, 1, *renamed.values())
    members = dict.fromkeys([odd, "Dim"], IntSet.between(2, 9))
    found = ValidSizes(members, dict.fromkeys(members, IntSet()), (), (), equal(*renamed.values()))
    text = emit(report._replace(path=odd, network=network, sizes=found, unchecked=(odd,)), form).text
    assert not [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name) and node.id == "SystemExit"]
    if form == "python":
        assert module(text).fit(**{odd: 3, "Dim": 5}) == {odd: 5, "Dim": 5}
        assert "import" not in text
    else:
        assert module(text).dynamic_shapes == ({2: tuple(range(2, 10)), 3: tuple(range(2, 10))},)


VALID = {"type": "conv2d", "filters": 1, "kernel": 3, "name": "conv"}
UP = {"type": "upsample", "scale": 2}
EXPORTED = {
    "multiples": lambda: spec(
        [POOL, POOL, UP, UP, {"type": "concat", "from": ["input", "prev"]}], shape=["N", 1, "H", "W"]
    ),
    "an offset": lambda: spec(
        [VALID, {**POOL, "kernel": 4}, {**UP, "scale": 4}, {"type": "concat", "from": ["conv", "prev"]}],
        shape=["N", 1, "H", "W"],
    ),
    "strides": lambda: spec([{**VALID, "stride": 2, "padding": 1}, POOL, {"type": "relu"}], shape=["N", 1, "H", "W"]),
    "ceil_mode": lambda: spec(
        [{**VALID, "stride": 2}, {**POOL, "kernel": 3, "stride": 2, "ceil_mode": True}, {**POOL, "ceil_mode": True}],
        shape=["N", 1, "H", "W"],
    ),
    "a classifier": lambda: convspec.load(LENET),
    "two inputs": lambda: two_inputs(
        {**POOL, "kernel": [2, 1], "from": "a"}, {"type": "concat", "from": ["prev", "b"]}
    ),
}


@pytest.mark.frameworks
@pytest.mark.parametrize("name", EXPORTED)
def test_torch_export_takes_the_dimensions_and_runs_at_their_ends(name):
    import torch

    network = EXPORTED[name]()
    written = module(emit(convspec.sizes(network), "torch-export").text)
    classes = [each for each in vars(module(convspec.convert(network, "pytorch"))).values() if isinstance(each, type)]
    model = classes[-1]().eval()
    example = tuple(map(torch.rand, written.example_shapes))
    exported = torch.export.export(model, example, dynamic_shapes=written.dynamic_shapes).module()
    for more in (0, 1, 3):

        def size(dim, more=more):
            return dim.fn(size(dim.root)) if hasattr(dim, "root") else dim.min + more

        pairs = zip(written.example_shapes, written.dynamic_shapes, strict=True)
        inputs = [torch.rand([size(axes[i]) if i in axes else n for i, n in enumerate(x)]) for x, axes in pairs]
        torch.testing.assert_close(exported(*inputs), model(*inputs))
