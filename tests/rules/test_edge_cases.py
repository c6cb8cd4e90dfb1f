"""What the lint rules must keep quiet about, and what they must cope with."""

import pytest

import convspec
from convspec import limits
from convspec.graph import Origin
from convspec.graph.network import Network
from tests.support.networks import conv, spec


def rules(network):
    return [found.rule for found in convspec.check(network).diagnostics]


def test_padding_up_to_a_multiple_is_meant():
    pad = {"type": "pad", "padding": [[0, "(-L) % 16"]]}
    assert rules(spec([pad, conv(3, padding=1)], [1, 3, "L"])) == []
    assert rules(spec([pad | {"padding": [[0, 15]]}, conv(3, padding=1)], [1, 3, "L"])) == ["only-padding"]


@pytest.mark.parametrize(
    ("size", "options", "cropping", "warns"),
    [
        # Outputs 8 to 15 of 24 step over the input.
        (8, {"kernel": 2, "dilation": 16, "padding": 16}, [0, 16], False),
        (8, {"kernel": 2, "dilation": 16, "padding": 16}, [0, 15], True),
        ("L", {"kernel": 1, "padding": 2}, [2, 2], False),
        ("L", {"kernel": 1, "padding": 2}, [2, 1], True),
        (8, {"type": "conv_transpose1d", "kernel": 2, "stride": 2, "output_padding": 1}, [0, 1], False),
        (8, {"type": "conv_transpose1d", "kernel": 2, "stride": 2, "output_padding": 1}, [1, 0], True),
    ],
)
def test_outputs_of_padding_matter_only_if_they_are_kept(size, options, cropping, warns):
    layers = [conv(1) | options, {"type": "relu"}, {"type": "crop", "cropping": [cropping]}]
    assert ("only-padding" in rules(spec(layers, [1, 3, size]))) == warns


@pytest.mark.parametrize(
    ("shape", "layer", "warns"),
    [
        ([1, 8, 1], conv(5), False),
        ([1, 512, 1], conv(3, padding=1), False),
        (["N", "C", 1], conv(3, padding="same"), False),
        ([1, 64, 64, 1], conv([3, 1], rank=2), False),
        ([1, 1000, 1], conv(3), True),
        ([1, 16000, 1], conv(3, padding=1), True),
    ],
)
def test_one_frame_is_no_layout_swap(shape, layer, warns):
    assert ("layout-swap" in rules(spec([layer], shape))) == warns


@pytest.mark.parametrize(
    ("ending", "leaks"),
    [
        ([{"name": "s", "type": "split", "parts": 2}, {"type": "relu", "from": "s.0"}], False),
        ([{"name": "s", "type": "split", "parts": 2}, {"type": "relu", "from": "s.1"}], True),
        ([{"type": "relu"}, {"type": "slice", "stop": 2}], False),
        ([{"type": "relu"}, {"type": "slice", "stop": 3, "step": 2}], True),
        ([{"type": "softmax", "axis": 1}, {"type": "slice", "stop": 2}], True),
        ([conv(1) | {"filters": 4}, {"type": "slice", "stop": 2}], True),
    ],
)
def test_a_branch_that_looks_ahead_matters_only_if_its_channels_are_kept(ending, leaks):
    layers = [conv(3, padding="same") | {"filters": 2}, {"type": "concat", "from": ["input", "prev"]}, *ending]
    report = convspec.check(spec(layers, [1, 2, "T"], causal=True))
    assert [found.rule for found in report.diagnostics if found.severity == "error"] == ["not-causal"] * leaks


def test_a_rule_that_cannot_decide_says_so(monkeypatch):
    network = spec([conv(2, stride=2, padding="same")], [1, 2, "L"])
    assert "asymmetric-same" in rules(network)
    monkeypatch.setattr(limits, "LINT_QUESTIONS", 0)
    (found,) = convspec.check(network).diagnostics
    assert (found.rule, found.severity) == ("undecided", "info")
    assert "`asymmetric-same`" in found.message


class Odd(Network):
    """An operator with no inputs meets the input, and the result goes through one more layer."""

    allows_empty = True

    def __init__(self, shape, made, last, options):
        self.parts = shape, made, last, options

    def names(self):
        return {"L"}

    def lower(self, builder):
        shape, made, last, options = self.parts
        x = builder.input("x", tuple(builder.size(n) if n == "L" else n for n in shape))
        (zeros,) = builder.add_shape_only("zeros", [], [made], "zeros", Origin())
        (y,) = builder.add("add", [zeros, x], {}, "sum")
        (y,) = builder.add_shape_only("roll", [y], [y.shape], "roll") if y.shape is not None else (y,)
        builder.output("y", builder.add(last, [y, x] if last == "concat" else [y], options, "last")[0])


@pytest.mark.parametrize("shape", [(), (0,), (0, 2, 8), (1, 0, 8), (1, 2, 0), (1, 2, "L")])
@pytest.mark.parametrize("made", [(), (1, 1, 1), (1, 2, 3), (0, 2, 1)])
def test_odd_nodes_and_shapes(shape, made):
    for last, options in [
        ("relu", {}),
        ("concat", {"axis": 0}),
        ("reshape", {"shape": [-1, 3]}),
        ("dense", {"units": 2, "in_features": 5}),
        ("conv1d", {"filters": 2, "kernel": 2, "stride": 3, "padding": 2, "groups": 2}),
    ]:
        network = Odd(shape, made, last, options)
        report = convspec.check(network)
        if "L" not in shape:
            assert (report.status == "error") == any(each.condition is False for each in network.graph.requirements)
