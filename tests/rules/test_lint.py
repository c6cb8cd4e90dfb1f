"""The lint rules: against the executor where it can tell, and quiet on what is standard."""

import json
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import convspec
from convspec.analysis.space import SizeSpace
from convspec.diagnostics.words import listed
from convspec.dims.solver import Solver
from convspec.render.table import graph_data
from convspec.rules import catalog
from convspec.rules.catalog import checks
from tests.support import ROOT
from tests.support.commands import run
from tests.support.impulses import conv, dependence, random_layer, random_layers
from tests.support.networks import spec

ZOO = (
    *("alexnet", "dcgan", "densenet121", "keras_mobilenet", "mobilenet_v2", "resnet18", "resnet50", "vgg16"),
    *("unet", "unet_2015", "unet_3d", "wavenet"),
)
IMAGE = [1, 3, 32, 32]


def findings(rule, layers, shape=IMAGE, **top):
    return [found for found in convspec.check(spec(layers, shape, **top)).diagnostics if found.rule == rule]


def severities(rule, layers, shape=IMAGE, **top):
    return [found.severity for found in findings(rule, layers, shape, **top)]


def with_inputs(inputs, layers, **top):
    text = json.dumps({"convspec": 1, "inputs": inputs, "layers": layers, **top})
    return convspec.check(convspec.loads(text)).diagnostics


def conv2d(kernel, **options):
    return {"type": "conv2d", "filters": 3, "kernel": kernel, **options}


def pool(kernel=2, **options):
    return {"type": "max_pool2d", "kernel": kernel, **options}


def add(*sources):
    return {"type": "add", "from": list(sources)}


def test_the_zoo_passes_strictly():
    status, printed = run("check", "--strict", *(ROOT / "examples" / f"{name}.yaml" for name in ZOO))
    assert status == 0, printed


def test_fixed_sizes_import_neither_sympy_nor_numpy():
    code = "import sys, convspec; [convspec.check(convspec.loads(t)) for t in sys.argv[1:]]; print(*sys.modules)"
    pages = (catalog.rule(name).examples[0].text for name in checks())
    texts = [text for text in pages if "[N," not in text]
    texts.append(json.dumps({"convspec": 1, "causal": True, "input": [1, 1, 9], "layers": [conv(3, padding=1)]}))
    modules = subprocess.run([sys.executable, "-c", code, *texts], capture_output=True, check=True, text=True).stdout
    assert not {"sympy", "numpy"} & set(modules.split())


def test_a_block_reports_once():
    blocks = {"up": {"layers": [{"type": "conv_transpose2d", "filters": 3, "kernel": 3, "stride": 2}]}}
    (found,) = findings("checkerboard", [{"type": "up", "repeat": 3}], blocks=blocks)
    assert "likewise in 2 other uses of this layer" in found.notes
    assert found.also_in == ("up_0.1.conv_transpose2d_0", "up_0.2.conv_transpose2d_0")


def test_rules_are_quiet_after_an_error():
    layers = [conv2d(33), conv2d(1, padding=1, name="spare"), pool(5, **{"from": "conv2d_0"})]
    assert [found.rule for found in convspec.check(spec(layers, IMAGE)).diagnostics] == ["input-too-small"]


def test_a_network_can_skip_rules():
    network = spec([conv2d(1, padding=1)], IMAGE)
    assert [found.rule for found in convspec.check(network).diagnostics] == ["only-padding"]
    assert not convspec.check(network.changed(suits=lambda rule: rule != "only-padding")).diagnostics


# unread-input


def test_unread_input_agrees_with_the_executor():
    rng, seen = random.Random(6), Counter()
    for _ in range(200):
        layers, length = random_layers(rng, modes=("zeros", "zeros", "reflect", "circular")), rng.randint(4, 40)
        if (matrix := dependence(layers, length)) is None:
            continue
        missed = int((~matrix.any(axis=0)).sum())
        notes = [found.notes[1] for found in findings("unread-input", layers, [1, 1, length])]
        assert [int(note.split()[2]) for note in notes] == ([missed] if missed else []), (layers, length)
        seen[bool(missed)] += 1
    assert min(seen[True], seen[False]) > 40


def test_an_output_made_of_padding_reads_nothing():
    layers = [{"type": "pad", "padding": 4}, {"type": "slice", "axis": 2, "stop": 2}, {"type": "relu"}]
    assert severities("unread-input", [conv(1), *layers], [1, 1, 5]) == ["warning"]


def test_patches_that_drop_a_border():
    (found,) = findings("unread-input", [conv2d(14, stride=14)], [1, 3, 384, 384])
    assert "the last 6 rows and the last 6 columns" in found.message
    assert f"{384**2 - 378**2:,}" in found.notes[1]
    assert "[1, 3, 378, 378]" in found.help[0]
    assert "[1, 3, 392, 392]" in found.help[0]


@pytest.mark.parametrize(
    ("expected", "layers", "size"),
    [
        (
            [],
            [conv2d(3, stride=2, padding=1, name="a"), conv2d(1, stride=2, **{"from": "input"}), add("a", "prev")],
            32,
        ),
        ([], [{"type": "upsample", "scale": 0.25}], 32),
        ([], [conv2d(9, padding=4), pool(4)], 35),
        (["info"], [pool(), pool(), pool()], 39),
        (["info"], [conv2d(11, stride=4), pool(3, stride=2)], 224),
        (["warning"], [pool(4)], 34),
        (["warning"], [conv2d(1, stride=2)], 33),
    ],
)
def test_unread_input_severity(expected, layers, size):
    assert severities("unread-input", layers, [1, 3, size, size]) == expected


def test_unread_input_with_free_sizes():
    patches, shape = [conv2d(4, stride=4)], ["N", 3, "H", "W"]
    (found,) = findings("unread-input", patches, shape)
    assert (found.severity, found.counterexample) == ("warning", {"H": 6})
    assert "`sizes: {H: {multiple_of: 4}, W: {multiple_of: 4}}`" in found.help[0]
    assert not findings("unread-input", patches, shape, sizes={"H": {"multiple_of": 4}, "W": {"multiple_of": 4}})


def test_an_input_that_nothing_reads():
    (found,) = with_inputs({"image": IMAGE, "mask": IMAGE}, [conv2d(1, **{"from": "image"})])
    assert (found.rule, found.message) == ("unread-input", "no output depends on the input `mask`")


# checkerboard, only-padding and gridding


def test_checkerboard_agrees_with_the_executor():
    for kernel, stride, dilation in np.ndindex(6, 4, 3):
        layer = {"type": "conv_transpose1d", "filters": 1, "kernel": kernel + 1, "stride": stride + 1}
        layers = [{**layer, "dilation": dilation + 1}]
        sums = set(dependence(layers, 40).sum(axis=1)[16:32])
        found = findings("checkerboard", layers, [1, 1, 40])
        assert bool(found) == (len(sums) > 1), layers
        assert not found or f"sum {listed(sorted(sums))} taps" in found[0].message


def test_one_input_position_cannot_overlap():
    assert not findings("checkerboard", [{**conv2d(7, stride=2), "type": "conv_transpose2d"}], [1, 100, 1, 1])


def test_only_padding_agrees_with_the_executor():
    rng, seen = random.Random(7), Counter()
    while seen.total() < 200:
        layer, length = random_layer(rng), rng.randint(1, 6)
        if layer["type"] in ("conv1d", "avg_pool1d") and (matrix := dependence([layer], length)) is not None:
            blind = not matrix.any(axis=1).all()
            assert bool(findings("only-padding", [layer], [1, 1, length])) == blind, (layer, length)
            seen[blind] += 1
    assert seen[True] > 15


def test_only_padding_counts_a_pad_layer():
    assert findings("only-padding", [{"type": "pad", "padding": 3}, conv2d(3)], [1, 3, "H", "W"])
    assert not findings("only-padding", [{"type": "pad", "padding": 3}, conv2d(7)])
    assert not findings("only-padding", [{"type": "pad", "padding": 3, "mode": "reflect"}, conv2d(3)])
    assert not findings("only-padding", [{"type": "pad", "to_multiple_of": 64}, conv2d(3)])


def test_a_fix_that_breaks_the_network_is_not_offered():
    assert findings("only-padding", [conv2d(1, padding=1)])[0].help == ("set `padding: 0` on `conv2d_0`",)
    (found,) = findings("only-padding", [conv2d(1, padding=1, expect=[1, 3, 34, 34])])
    assert not any(text.startswith("set") for text in found.help)


def test_gridding_agrees_with_the_executor():
    rng, seen = random.Random(8), Counter()
    for _ in range(60):
        dilations = [rng.choice([2, 3, 4, 6]), rng.choice([2, 4, 5]), *rng.choice([[], [1], [1, 1]])]
        rng.shuffle(dilations)
        layers = [conv(rng.choice([2, 3]), dilation=dilation) for dilation in dilations]
        read = np.flatnonzero(dependence(layers, 40)[0])
        found = findings("gridding", layers, [1, 1, "T"])
        if found:
            assert f"only {len(read)} of the {read[-1] + 1} input" in found[0].message
        else:  # one dilated layer on a field that an undilated one left whole is not a stack
            whole = [np.flatnonzero(dependence(layers[:end], 40)[0]) for end in range(1, len(layers) + 1)]
            last = max((end for end, each in enumerate(whole, 1) if len(each) == each[-1] + 1), default=0)
            assert sum(dilation > 1 for dilation in dilations[last:]) < 2, layers
        seen[bool(found)] += 1
    assert min(seen[True], seen[False]) > 10


@pytest.mark.parametrize("shape", [[1, 3, 32, 32], ["N", 3, "H", "W"]])
def test_a_dilation_that_outgrows_the_stack_beneath_it(shape):
    def found(*dilations):
        return findings("gridding", [conv2d(3, dilation=d, padding=d) for d in dilations], shape)

    (holes,) = found(1, 2, 9)  # 7 positions at each of 3 taps, 9 apart
    assert "dilations 2 and 9 leave holes: an output reads only 21 of the 25" in holes.message
    assert holes.layer == "conv2d_2"
    assert not found(1, 2, 7) and not found(1, 9) and not found(1, 2, 1, 12) and not found(1, 2, 9, 1)


def test_gridding_is_judged_on_the_last_feature_map():
    stack = [conv2d(3, dilation=2, padding=2), conv2d(3, dilation=2, padding=2)]
    (found,) = findings("gridding", [*stack, {"type": "global_avg_pool"}, {"type": "dense", "units": 2}])
    assert found.help[0] == "set `dilation: 1` and `padding: 1` on `conv2d_0`"
    assert not findings("gridding", [conv2d(7, stride=2, padding=3), *stack])
    assert not findings("gridding", [*stack, {"type": "upsample", "scale": 2}, conv2d(5)])
    side_by_side = [conv2d(3, dilation=d, padding=d, name=f"d{d}", **{"from": "input"}) for d in (6, 12)]
    assert not findings("gridding", [*side_by_side, add("d6", "d12")])


# accidental-broadcast


@pytest.mark.parametrize("batch", [1, 2, "N"])
def test_ranks_that_differ(batch):
    inputs = {"a": [batch, 1, 8, 8], "b": [batch, 8, 8]}
    (found,) = with_inputs(inputs, [add("a", "b")])
    assert (found.rule, found.severity) == ("accidental-broadcast", "warning")
    assert "give `b` a channel axis" in found.help[0]
    assert [found.severity for found in with_inputs(inputs, [add("a", "b")], framework="keras")] == ["info"]


def test_a_scalar_broadcasts_on_purpose():
    mean = {"type": "reduce", "op": "mean", "axes": [0, 1, 2, 3]}
    network = spec([mean, {"type": "relu"}, add("input", "prev"), conv2d(3)], IMAGE)
    assert not convspec.check(network).diagnostics
    assert graph_data(network.graph)["layers"][-1]["sees_whole_input"] == [True, True]


def test_an_axis_that_shrank():
    layers = [pool(name="a"), conv2d(1, stride=2, **{"from": "input"}), add("a", "prev")]
    assert findings("accidental-broadcast", layers, [1, 3, 3, 3])[0].causes == ("a",)
    assert findings("accidental-broadcast", layers, [1, 3, "H", 8])[0].counterexample == {"H": 3}
    assert not findings("accidental-broadcast", layers, [1, 3, "H", 8], sizes={"H": {"multiple_of": 2}})


@pytest.mark.parametrize(
    "gate",
    [
        {"type": "global_avg_pool", "keepdims": True},
        {"type": "adaptive_avg_pool2d", "size": 1},
        {"type": "avg_pool2d", "kernel": 32},
        conv2d(1, filters=1),
        {"type": "constant", "shape": [3, 1, 1]},
    ],
)
def test_a_gate_broadcasts_on_purpose(gate):
    assert not convspec.check(spec([gate, {"type": "multiply", "from": ["input", "prev"]}], IMAGE)).diagnostics


@pytest.mark.parametrize("window", [{"kernel": 7, "stride": 1}, {"kernel": [7, 1]}])
def test_a_gate_from_a_fixed_pool_is_meant_at_the_size_of_its_kernel(window):
    network = spec([{"type": "avg_pool2d", **window}, {"type": "multiply", "from": ["input", "prev"]}], [1, 3, "H", 7])
    assert convspec.check(network).status == "ok"
    assert "H is 7\n" in f"{convspec.sizes(network)}\n"


@pytest.mark.parametrize(("kind", "count"), [("max_pool2d", 1), ("avg_pool2d", 0)])
def test_only_an_average_of_the_whole_map_is_added_on_purpose(kind, count):
    assert len(findings("accidental-broadcast", [{"type": kind, "kernel": 32}, add("input", "prev")], IMAGE)) == count


def test_a_vector_is_offered_as_channels_even_where_it_fits_the_width():
    (found,) = findings("accidental-broadcast", [{"type": "global_avg_pool"}, add("input", "prev")], [1, 8, 8, 8])
    assert found.help[0].endswith("which makes it [1, 8, 1, 1]")


# layout-swap


@pytest.mark.parametrize(
    ("shape", "top", "fix"),
    [
        ([1, 224, 224, 3], {}, "[1, 3, 224, 224]"),
        (["N", "H", "W", 3], {}, "[N, 3, H, W]"),
        ([1, 28, 28, 1], {"framework": "pytorch"}, "[1, 1, 28, 28]"),
        ([1, 3, 480, 640], {"framework": "keras"}, "[1, 480, 640, 3]"),
    ],
)
def test_a_swapped_layout_is_named_beside_the_error_it_causes(shape, top, fix):
    error, hint = convspec.check(spec([conv2d(5)], shape, **top)).diagnostics
    assert (error.rule, hint.rule) == ("input-too-small", "layout-swap")
    assert hint.help[0] == f"write the input as {fix}"


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ([1, 3, 3, 3], [conv2d(3)]),
        ([1, 512, 4, 4], [conv2d(3)]),
        ([1, 64, 100, 1], [conv2d([3, 1])]),
        ([1, 64, 3], [conv(3)]),
        ([1, 32, 32, 3], [conv2d(3, in_channels=32)]),
        ([1, 32, 32, 3], [{"type": "permute", "axes": [0, 3, 1, 2]}, conv2d(3)]),
    ],
)
def test_thin_inputs_that_are_no_swap(shape, layers):
    assert not findings("layout-swap", layers, shape)


# batch-changed, unused-layer, undeclared-size-limit, misaligned-merge


def reshape(*shape):
    return {"type": "reshape", "shape": list(shape)}


def test_batch_changed():
    assert severities("batch-changed", [reshape(-1, 1024)]) == ["warning"]
    assert severities("batch-changed", [{"type": "flatten", "axis": 0}], [2, 3, 4, 4]) == ["warning"]
    assert severities("batch-changed", [reshape(-1, 1, 32, 32), conv2d(1), reshape(1, 9, 32, 32)]) == ["info"]
    assert severities("batch-changed", [reshape(-1, 3072)], ["N", 3, 32, 32]) == []


def test_batch_changed_at_another_size():
    (found,) = findings("batch-changed", [reshape(-1, 48)], ["N", 3, "H", "W"])
    n, h, w = (found.counterexample.get(name, 1) for name in "NHW")
    assert np.zeros((n, 3, h, w)).reshape(-1, 48).shape[0] != n
    assert (n, h, w) == (1, 8, 8)  # the least square with 3*H*W a multiple of 48, other than 48 itself


def test_only_the_end_of_an_unused_run_is_reported():
    (found,) = findings("unused-layer", [conv2d(1), conv2d(1, name="end", repeat=2), conv2d(1, **{"from": "input"})])
    assert found.layer == "end"
    assert found.notes == ("1 other layer before it would go with it",)


def test_a_second_output_and_a_lent_size_are_used():
    layers = [conv2d(3, name="small"), {"type": "crop", "from": "input", "like": "small"}]
    assert not findings("unused-layer", layers)
    assert not findings(
        "unused-layer", [conv2d(1, name="a"), conv2d(1, name="b", **{"from": "input"})], outputs=["a", "b"]
    )


def test_a_size_limit_comes_with_a_claim_that_holds():
    layers = [pool(4), {"type": "upsample", "scale": 4}, {"type": "concat", "from": ["input", "prev"]}]
    (found,) = findings("undeclared-size-limit", layers, ["N", 3, "H", "W"])
    assert found.counterexample == {"H": 5}
    assert "`sizes: {H: {multiple_of: 4}, W: {multiple_of: 4}}`" in found.help[0]
    assert not findings("undeclared-size-limit", [conv2d(9)], ["N", 3, "H", "W"])


def test_tied_sides_are_spoken_of_as_squares():
    layers = [pool(4), {"type": "flatten"}, {"type": "dense", "in_features": 3 * 6 * 6, "units": 2}]
    (found,) = findings("undeclared-size-limit", layers, [1, 3, "H", "W"])
    assert "H and W, where equal, must each be 24 to 27" in found.message
    assert found.counterexample == {"H": 28, "W": 28}


def test_a_limit_that_cannot_be_solved_is_still_shown(monkeypatch):
    monkeypatch.setattr(SizeSpace, "solver", Solver(most_steps=50))  # it gives up sooner
    layers = [{"type": "max_pool3d", "kernel": [16, 32, 32], "padding": [0, 16, 16]}, reshape(-1, 16)]
    (found,) = findings("undeclared-size-limit", layers, ["N", 1, "D", "H", "W"])
    n, d, h, w = ({"N": 1, "D": 16, "H": 1, "W": 1} | found.counterexample).values()
    assert n * (d // 16) * (h // 32 + 1) * (w // 32 + 1) % 16


def test_sizes_that_work_only_together():
    layers = [{"type": "permute", "axes": [0, 1, 3, 2]}, {"type": "concat", "from": ["input", "prev"]}]
    (found,) = findings("undeclared-size-limit", layers, [1, 3, "H", "W"])
    assert found.counterexample == {"H": 1, "W": 2}
    assert not with_inputs({"a": [None, 4], "b": [None, 4]}, [add("a", "b")])


def test_misaligned_merge():
    def merge(padding):
        return [
            conv2d(3, stride=2, padding=padding, name="a"),
            conv2d(1, stride=2, **{"from": "input"}),
            add("a", "prev"),
        ]

    assert not findings("misaligned-merge", merge(1))
    assert "centred 1 input pixel apart" in findings("misaligned-merge", merge("same"))[0].message
    assert findings("misaligned-merge", merge("same"), [1, 3, "H", 33])[0].counterexample == {"H": 2}
    assert not findings("misaligned-merge", merge("same"), [1, 3, "H", 33], sizes={"H": {"step": 2}})


def test_branches_that_are_apart_on_purpose():
    phases = [{"name": f"p{start}", "type": "slice", "axis": 2, "start": start, "step": 2} for start in (0, 1)]
    layers = [*({**phase, "from": "input"} for phase in phases), {"type": "concat", "from": ["p0", "p1"]}]
    assert not findings("misaligned-merge", layers)
    residual = spec([conv(3, padding="causal"), add("input", "prev")], [1, 1, 16])
    assert [found.rule for found in convspec.check(residual).diagnostics] == ["misaligned-merge"]
    assert not convspec.check(residual.changed(is_spec=False)).diagnostics  # a model cannot say `causal: true`


def test_a_claim_on_one_of_two_tied_sizes_leaves_the_tie_undeclared():
    layers = [{"type": "permute", "axes": [0, 1, 3, 2]}, {"type": "concat", "from": ["input", "prev"]}]
    (found,) = findings("undeclared-size-limit", layers, [1, 3, "H", "W"], sizes={"H": {"min": 8}})
    assert "H == W" in found.message


def test_an_axis_that_shrank_before_a_norm():
    layers = [conv2d(3, name="shrinks"), {"type": "group_norm", "groups": 1}, add("input", "prev")]
    (found,) = findings("accidental-broadcast", layers, [1, 3, 3, 3])
    assert found.causes == ("shrinks",)


def test_a_narrower_claim_stays_within_the_old_one():
    sizes = {"H": {"min": 224, "max": 512}}
    (found,) = findings("unread-input", [conv2d(16, stride=16)], [1, 3, "H", "H"], sizes=sizes)
    assert found.help[0].endswith("`sizes: {H: {min: 224, max: 512, multiple_of: 16}}`")
