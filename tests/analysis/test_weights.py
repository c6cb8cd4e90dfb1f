"""A weight has one shape. The expected shapes are worked by hand."""

import copy

import pytest

import convspec
from convspec.layers import Layer
from convspec.layers.registry import registry
from tests.support.specs import spec

CLASSIFIER = ("{type: conv2d, filters: 8, kernel: 3}", "{type: flatten}", "{type: dense, units: 10}")
POOLED = ("{type: max_pool2d, kernel: 2}", "{type: flatten}", "{type: dense, units: 10}")


def network(shape, layers, top="", **settings):
    return convspec.loads(spec(*layers, top=top, head=f"convspec: 1\ninput: {shape}\n"), settings=settings)


def found(report):
    return [(each.rule, each.severity) for each in report.diagnostics if each.severity != "info"]


@pytest.mark.parametrize(
    ("shape", "layers", "framework", "first", "second"),
    [
        ("[N, 3, H, H]", CLASSIFIER, "pytorch", "[10, 288]", "[10, 392]"),
        ("[N, C, H, 4]", CLASSIFIER[1:], "pytorch", "[10, 32]", "[10, 36]"),
        ("[N, H, 4, 3]", ["{type: prelu}"], "keras", "[8, 4, 3]", "[9, 4, 3]"),
        ("[N, 3, H, 4]", ["{type: layer_norm, axes: [2, 3]}"], "pytorch", "[8, 4]", "[9, 4]"),
        (
            "[N, 3, H, 4]",
            ["{type: reshape, shape: [_, -1, 4]}", "{type: conv1d, filters: 2, kernel: 1}"],
            "pytorch",
            "[2, 24, 1]",
            "[2, 27, 1]",
        ),
        (
            "[N, 3, H, 4]",
            [CLASSIFIER[0], "{type: permute, axes: [0, 2, 1, 3]}", "{type: conv2d, filters: 2, kernel: 1}"],
            "pytorch",
            "[2, 6, 1, 1]",
            "[2, 7, 1, 1]",
        ),
    ],
)
def test_two_shapes_refute_a_claim_and_are_a_warning_without_one(shape, layers, framework, first, second):
    top = f"framework: {framework}\n"
    claimed = network(shape, layers, top + "sizes: {H: {min: 8}}")
    for report in (convspec.check(claimed), convspec.shapes(claimed)):
        assert found(report) == [("varying-weight", "error")]
        assert [claim.verdict for claim in report.claims] == ["refuted"]
        assert f"is {first} when" in report.diagnostics[0].message
        assert f"and {second} when" in report.diagnostics[0].message
    assert found(convspec.check(network(shape, layers, top))) == [("varying-weight", "warning")]
    assert found(convspec.check(network(shape, layers, top + "sizes: {H: {min: 8}}", H=8))) == []


@pytest.mark.parametrize(
    ("shape", "layers", "top"),
    [
        ("[N, C, 8, 8]", CLASSIFIER, ""),
        ("[N, C, 8, 8]", CLASSIFIER[1:], "sizes: {C: [1, 3]}"),
        ("[N, F]", CLASSIFIER[2:], ""),
        ("[N, T, F]", ["{type: permute, axes: [0, 2, 1]}", "{type: conv1d, filters: 2, kernel: 1}"], ""),
        ("[N, 3, H, H]", POOLED, "sizes: {H: [32, 33]}"),
        ("[N, 3, H, W]", ["{type: global_avg_pool}", CLASSIFIER[2]], "sizes: {H: {min: 1}, W: {min: 1}}"),
    ],
)
def test_one_shape_is_fine(shape, layers, top):
    assert found(convspec.check(network(shape, layers, top))) == []


def test_the_counterexample_is_the_first_size_with_another_shape():
    (error,) = convspec.shapes(network("[N, 3, H, H]", POOLED, "sizes: {H: {min: 32}}")).diagnostics
    assert error.counterexample == {"H": 34}


@pytest.mark.parametrize(("tie", "severity"), [("[_, _, H, H]", "error"), ("[_, _, H, W]", "warning")])
def test_a_claim_reaches_a_weight_through_a_tie(tie, severity):
    layers = [f"{{type: relu, expect: {tie}}}", "{type: dense, units: 2}"]
    report = convspec.shapes(network("[N, 3, H, W]", layers, "sizes: {H: {min: 4}}"))
    assert found(report) == [("varying-weight", severity)]


@pytest.mark.parametrize(("layers", "heights"), [(CLASSIFIER, [224]), (POOLED, [224, 225])])
def test_sizes_holds_the_weights_as_written(layers, heights):
    report = convspec.sizes(network("[N, 3, 224, 224]", layers).with_settings({"W": "H"}))
    assert (list(report.sizes.values["H"]), found(report)) == (heights, [])


def test_sizes_refuses_a_setting_that_the_written_weights_do_not_fit():
    (error,) = convspec.sizes(network("[N, 3, 8, 8]", CLASSIFIER).with_settings({"H": 9, "W": 9})).diagnostics
    assert "is [10, 288] at the input size in the file, but would have to be [10, 392]" in error.message


def test_no_claim_is_offered_that_a_weight_would_refute():
    layers = ["{type: pixel_unshuffle, factor: 2}", *CLASSIFIER[1:]]
    report = convspec.check(network("[N, 3, H, 4]", layers))
    (limit,) = [each for each in report.diagnostics if each.rule == "undeclared-size-limit"]
    assert not limit.fixes


def test_a_broken_spec_has_no_weights_to_hold():
    layers = ["{type: max_pool1d, kernel: 2}", "{type: upsample, scale: 2}", "{type: concat, from: [input, prev]}"]
    (error,) = convspec.shapes(network("[1, 2, 33]", [*layers, *CLASSIFIER[1:]])).diagnostics
    assert error.help[0] == "make the input's length 32 or 34"


@pytest.mark.parametrize("claimed", ["A", "B"])
def test_a_claim_on_either_of_two_equal_sizes_admits_two_shapes(claimed):
    head = f"convspec: 1\ninputs: {{a: [1, 2, A], b: [1, 2, B]}}\nsizes: {{{claimed}: {{min: 1}}}}\n"
    layers = ("{type: concat, from: [a, b]}", "{type: conv1d, filters: 2, kernel: 1}", *CLASSIFIER[1:])
    assert found(convspec.shapes(convspec.loads(spec(*layers, head=head)))) == [("varying-weight", "error")]


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (lambda x: x[1], []),
        (lambda x: x[2] // 2, [("varying-weight", "error")]),
        (lambda x: 2 if x[2] > 100 else 1, [("undecided", "error")]),
        (lambda x: 2 if x[2] in {100} else 1, [("undecided", "error")]),
    ],
)
def test_a_plugins_weights(length, expected, monkeypatch):
    for name, table in list(vars(registry()).items()):
        monkeypatch.setattr(registry(), name, copy.copy(table))

    class Gain(Layer):
        """Holds one vector."""

        name = "gain"

        def shape(self, need, x):
            return x

        def weights(self, x):
            return {"gain": (length(x),)}

    registry().register(Gain)
    assert found(convspec.check(network("[N, C, L]", ["{type: gain}"], "sizes: {L: {min: 2}}"))) == expected
