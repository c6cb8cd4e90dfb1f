"""A written spec says what its source says, and reads as if a person had written it."""

import json
import random

import numpy as np
import pytest
import yaml

import convspec
from convspec import limits
from convspec.api.converting import conversion, convert
from convspec.dims import divisible
from convspec.execute.weights import random_weight, weight_shapes
from convspec.graph.network import Network
from convspec.layers.dialects import KERAS, ONNX, PYTORCH
from convspec.layers.needs import Need
from convspec.readers.importing.errors import stand_in
from convspec.writers.spec.comparing import losses
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
ZOO = ["resnet18", "resnet50", "densenet121", "mobilenet_v2", "keras_mobilenet", "unet", "unet_2015", "wavenet"]


class Imported(Network):
    """A network that is no spec, so that the writer has only its graph to go by."""

    def __init__(self, lower, dialect=PYTORCH):
        self._lower, self.dialect = lower, dialect

    def lower(self, builder):
        self._lower(builder)

    def names(self):
        return set(self.graph.sizes)

    def stored_weights(self):
        return {name: random_weight(name, shape, 9) for name, shape in weight_shapes(self.graph).items()}


def chain(*layers, shape=(1, 4, 8, 8), dialect=PYTORCH, output=None):
    def lower(builder):
        x = builder.input("input", tuple(builder.size(n) if isinstance(n, str) else n for n in shape))
        for path, kind, options in layers:
            (x,) = builder.add(kind, [x], options, path)
        builder.output(output or x.name, x)

    return Imported(lower, dialect)


def imported(name):
    spec = convspec.load(EXAMPLES / f"{name}.yaml")
    return Imported(spec.lower, spec.dialect)


def assert_same_values(network, shape):
    done = conversion(network, "spec")
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    wanted, got = convspec.run(network, x), convspec.run(convspec.loads(done.text), x, done.weights())
    assert list(got) == list(wanted)
    for name in wanted:
        np.testing.assert_array_equal(got[name], wanted[name])
    return yaml.safe_load(done.text)


@pytest.mark.parametrize("name", ZOO)
def test_the_zoo_keeps_its_weight_names_and_claims(name):
    source = convspec.load(EXAMPLES / f"{name}.yaml")
    for network in (source, imported(name)):
        graph = convspec.loads(convert(network)).graph
        assert weight_shapes(graph) == weight_shapes(source.graph)
        assert {n: y.shape for n, y in graph.outputs.items()} == {n: y.shape for n, y in source.graph.outputs.items()}
        assert graph.claims.keys() == source.graph.claims.keys()
        assert not any(claim.members ^ source.graph.claims[n].members for n, claim in graph.claims.items())


@pytest.mark.parametrize(("name", "most"), [("resnet50", 55), ("densenet121", 160), ("unet", 40)])
def test_repeated_structure_is_folded(name, most):
    text = convert(imported(name))
    assert "blocks:" in text
    assert len(text.splitlines()) <= most


def test_defaults_and_needless_keys_are_left_out():
    conv = {"filters": 8, "kernel": [3, 3], "stride": [1, 1], "padding": [[0, 0], [0, 0]], "dilation": 1}
    network = chain(
        ("conv", "conv2d", conv | {"groups": 1, "bias": True, "in_channels": 4}),
        ("norm", "batch_norm", {"eps": 1e-5, "affine": True}),
        ("relu_2", "relu", {}),
        ("pool", "max_pool2d", {"kernel": [2, 2], "stride": [2, 2], "ceil_mode": False}),
        ("up", "conv_transpose2d", {"filters": 2, "kernel": [2, 1], "output_padding": [0, 0]}),
        ("tiny", "batch_norm", {"eps": 1e-6}),
        ("odds", "softmax", {"axis": 1}),
        shape=("N", 4, "H", 8),
    )
    assert convert(network) == (
        "convspec: 1\n"
        "framework: pytorch\n"
        "input: [N, 4, H, 8]\n"
        "layers:\n"
        "  - {name: conv, type: conv2d, filters: 8, kernel: 3}\n"
        "  - {name: norm, type: batch_norm}\n"
        "  - {type: relu}\n"
        "  - {name: pool, type: max_pool2d, kernel: 2}\n"
        "  - {name: up, type: conv_transpose2d, filters: 2, kernel: [2, 1]}\n"
        "  - {name: tiny, type: batch_norm, eps: 1.0e-06}\n"
        "  - {name: odds, type: softmax}\n"
    )


def test_what_is_a_default_depends_on_the_framework():
    pool = ("pool", "max_pool2d", {"kernel": 2, "stride": 2})
    assert "stride: 2" in convert(chain(pool, dialect=ONNX))
    up = ("up", "conv_transpose2d", {"filters": 1, "kernel": 1, "stride": 2, "output_padding": 0})
    assert "output_padding: 0" in convert(chain(up, dialect=KERAS))
    assert "layout: channels_first" in convert(chain(pool, dialect=KERAS._replace(channels_last=False)))


NAMES = [
    *("no", "On", "null", "~", "010", "1e3", "0x10", "1_000", "2024-01-01", "1:30", "1.5", ".inf", "-", "<<", "="),
    *("a: b", "a #b", "{a}", "[a], b", "*a", "&a", "!a", "'", '"', "\\", " a ", "a\nb", "\x1b[0m", "\x85", "é", "😀"),
    *("gpu_0/data", "/conv/Conv", "a..b", "."),
]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_stays_text(name):
    network = chain((name, "conv2d", {"filters": 1, "kernel": 1}))
    network.name = name
    data = assert_same_values(network, (1, 4, 8, 8))
    assert data["name"] == data["layers"][0]["name"] == name


def test_names_that_a_spec_cannot_have_are_changed_with_their_weights():
    conv = {"filters": 4, "kernel": 1}
    names = ["input", "prev", "prev_1", "out", "last"]
    data = assert_same_values(chain(*((name, "conv2d", conv) for name in names), output="out"), (1, 4, 8, 8))
    assert [layer["name"] for layer in data["layers"]] == ["input_1", "prev_2", "prev_1", "out_1", "last", "out"]


def random_units(rng):
    """Units that are wired alike and differ in their options, with reads that reach into earlier ones."""
    plan = [
        (f"stage{stage}.{index}", rng.choice([1, 3]), rng.choice([1, 2]), rng.choice([None, "relu"]), rng.random())
        for stage in range(3)
        for index in range(rng.randint(1, 3))
    ]

    def lower(builder):
        x = skip = builder.input("image", (1, 4, 8, 8))
        for path, kernel, width, activation, kind in plan:
            options = {"filters": 4 * width, "kernel": kernel, "padding": kernel // 2, "activation": activation}
            (inner,) = builder.add("conv2d", [x], options, f"{path}.body.0")
            (y,) = builder.add("batch_norm", [inner], {"eps": 1e-3 if width == 1 else None}, f"{path}.body.1")
            if kind < 0.3:
                (y,) = builder.add("concat", builder.add("split", [y], {"parts": 2}, f"{path}.cut")[::-1], {}, path)
            elif kind < 0.6:
                (y,) = builder.add("upsample", [y, skip], {"like": True}, f"{path}.up")
            (y,) = builder.add("conv2d", [y], {"filters": 4, "kernel": 1}, f"{path}.out")
            (x,), skip = builder.add("add", [y, x], {}, f"{path}.add"), inner
        builder.output("inner", skip)
        builder.output(x.name, x)

    return Imported(lower)


def test_folding_keeps_the_values():
    written = [assert_same_values(random_units(random.Random(seed)), (1, 4, 8, 8)) for seed in range(25)]
    assert all("blocks" in data for data in written)


def test_a_row_of_blocks_becomes_a_repeat():
    layers = []
    for i in range(3):
        options = {"filters": 4, "kernel": 1, "stride": 1 if i else 2}
        layers += [(f"stage.{i}.conv", "conv2d", options), (f"stage.{i}.act", "relu", {})]
    data = assert_same_values(chain(*layers, ("end", "relu", {})), (1, 4, 8, 8))
    assert data["layers"][0] == {"name": "stage", "type": "stage", "stride": "2 if i == 0 else 1", "repeat": 3}


def test_a_spec_keeps_its_own_structure_in_one_spelling():
    spec = convspec.loads("""
        convspec: 1
        constants: {width: 8, k: 3}
        sizes: {H: {multiple_of: 2}, W: {multiple_of: 2}}
        unknowns: {p: {min: 0, max: 3}}
        input: [null, 3, H, W]
        layers:
          - {name: "no", type: Conv2D, out_channels: width, kernel_size: k, strides: 1x1, padding: p, from: input}
          - {type: MaxPooling2D, from: "no", pool_size: 2, padding: VALID, expect: [_, width, H / 2, W / 2]}
    """)
    data = yaml.safe_load(convert(spec.with_settings({"p": 1, "width": 4, "W": "H"})))
    assert data == {
        "convspec": 1,
        "constants": {"width": 4, "k": 3, "p": 1, "W": "H"},
        "sizes": {"H": {"multiple_of": 2}},
        "input": ["input_0", 3, "H", "H"],
        "layers": [
            {"name": "no", "type": "conv2d", "filters": "width", "kernel": "k", "padding": "p"},
            {"type": "max_pool2d", "kernel": 2, "expect": ["_", "width", "H / 2", "W / 2"]},
        ],
    }
    with pytest.raises(convspec.NetworkError, match="open unknowns"):
        convert(spec)


def test_what_a_spec_cannot_say_is_reported():
    def lower(builder):
        x = builder.input("input", (1, 2, builder.size("H")))
        builder.require(Need(divisible(builder.size("H"), 4), "not-divisible", "", {}))
        (first,) = builder.add("conv1d", [x], {"filters": 2, "kernel": 1}, "conv")
        (second,) = builder.add("conv1d", [first], {"filters": 2, "kernel": 1}, "conv_1")
        second.node.shares = first.node
        builder.output("conv_1", second)

    done = conversion(Imported(lower), "spec")
    shared, condition = (warning.message for warning in done.warnings)
    assert "12 parameters, where the source has 6" in shared
    assert "H % 4 == 0" in condition
    assert done.text.startswith("# Note: a spec cannot share weights")


def test_a_yolo_file_keeps_its_shapes_and_parameters_and_says_what_it_lacks():
    network = convspec.loads("""
        nc: 3
        backbone: [[-1, 1, Conv, [16, 3, 2]], [-1, 2, C2f, [16, True]], [-1, 1, Conv, [32, 3, 2]]]
        head: [[[1, 2], 1, Detect, [nc]]]
    """)
    done = conversion(network, "spec")
    spec = convspec.loads(done.text)
    assert "blocks:" in done.text
    assert spec.graph.params == network.graph.params
    assert [y.shape for y in spec.graph.outputs.values()] == [y.shape for y in network.graph.outputs.values()]
    assert convspec.check(spec).status == "partial"
    assert "lacks its activations; its layers of type `box_bins` become `opaque`" in done.warnings[-1].message
    with pytest.raises(convspec.NetworkError, match="shapes but not its values"):
        convert(network, "pytorch")


def test_refusals_give_the_reason():
    def unsupported(builder):
        (y,) = stand_in(builder, "Fourier", "fft", [builder.input("input", (1, 2))], [(1, 2)])
        builder.output("fft", y)

    for network, reason in [
        (Imported(unsupported), "`fft`.*`Fourier`"),
        (chain(("conv", "conv2d", {"filters": 1, "kernel": 9})), "smaller than the window"),
        (chain(("pad", "pad", {"padding": 1, "value": -np.inf})), "cannot express layer `pad`"),
        (chain(("thin", "squeeze", {}), shape=("N", 2)), "`thin`"),
    ]:
        with pytest.raises(convspec.NetworkError, match=reason):
            convert(network)


def test_a_spec_that_reads_back_differently_is_never_given_out(monkeypatch):
    from convspec.writers import spec

    monkeypatch.setattr(spec, "spec_text", lambda data, *_: json.dumps(data).replace('"slope": 0.2', '"slope": 0.3'))
    with pytest.raises(convspec.NetworkError, match="`act`: read back, it has other options"):
        convert(chain(("act", "leaky_relu", {"slope": 0.2})))


def test_a_requirement_that_may_be_lost_is_not_passed_over(monkeypatch):
    """Only the source needs a length of at least 3."""
    source, copy = (
        convspec.loads(f"convspec: 1\ninput: [1, 1, L]\nlayers: [{{type: max_pool1d, kernel: {kernel}}}]").graph
        for kernel in (3, 1)
    )
    assert "also requires L >= 3" in losses(source, copy)[0].message
    monkeypatch.setattr(limits, "LINT_QUESTIONS", 0)
    assert "could not be decided" in losses(source, copy)[0].message
