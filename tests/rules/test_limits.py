"""A lint rule either finds what is there, or says that it met a limit."""

import pytest

import convspec
from convspec import limits
from convspec.dims import Undecided
from convspec.geometry.causality import leak, lookaheads
from convspec.geometry.flow import Flows
from convspec.graph.builder import Builder
from convspec.layers import Layer, Window
from convspec.layers.dialects import GENERIC
from convspec.layers.registry import LayerType
from tests.support.generated_networks import load
from tests.support.networks import conv, spec


def findings(network):
    return [(found.rule, found.severity) for found in convspec.check(network).diagnostics]


def test_time_is_found_however_late_the_first_window_comes(monkeypatch):
    """The input is channels last, and the convolution looks ahead in its height but not in its width."""
    late = [{"type": "permute", "axes": [0, 3, 1, 2]}, conv(3, rank=2, padding=[[1, 1], [2, 0]])]
    network = spec([{"type": "relu", "repeat": 600}, *late], [1, 16, 16, 2], causal=True)
    assert findings(network) == [("not-causal", "error")]
    monkeypatch.setattr(limits, "LAYERS_BEFORE_WINDOW", 500)
    assert ("undecided", "error") in findings(network)


def test_a_length_with_too_many_positions_is_not_proved_causal():
    """The second tap reads only padding, which nothing shows but trying every position."""

    def network(length):
        return spec([conv(2, dilation=length, padding=[[0, length]])], [1, 2, length], causal=True)

    assert findings(network(300)) == []
    assert findings(network(300_000)) == [("undecided", "error")]


@pytest.mark.parametrize(("dilation", "found"), [(2**10, ("gridding", "warning")), (2**19, ("undecided", "info"))])
def test_holes_in_a_wide_field(dilation, found):
    assert findings(spec([conv(3, dilation=dilation, padding="same")] * 2, [1, 2, 2**21])) == [found]


def test_a_late_output_that_steps_over_the_input(monkeypatch):
    """Output 5000 reads -1 and 5000, of positions 0 to 4999. Without the padding after, it is not there."""
    stepping, kept = (spec([conv(2, dilation=5001, padding=[[5001, n]])], [1, 2, 5000]) for n in (1, 0))
    assert (findings(stepping), findings(kept)) == ([("only-padding", "warning")], [])
    monkeypatch.setattr(limits, "ENUMERATION", 4096)
    assert findings(stepping) == [("undecided", "info")]


def test_an_axis_too_long_to_follow():
    cropped = spec([conv(1, padding=2), {"type": "crop", "cropping": [[2, 2]]}], [1, 2, 2**23])
    padding, unread = convspec.check(cropped).diagnostics
    assert padding.rule == "only-padding" and "too long to tell" in padding.notes[0]
    assert unread.rule == "undecided" and "`unread-input`" in unread.message


def test_the_layer_that_drops_pixels_is_found_behind_harmless_crops():
    """Four windows of 4 cover 16 of the 19 positions. Each crop takes off only what was just added."""
    harmless = [{"type": "pad", "padding": [[4, 0]]}, {"type": "crop", "cropping": [[4, 0]]}] * 12
    (found,) = convspec.check(spec([*harmless, conv(4, stride=4, name="patches")], [1, 2, 19])).diagnostics
    assert (found.rule, found.layer) == ("unread-input", "patches") and "the last 3 positions" in found.message


def test_unread_pixels_are_looked_for_at_each_layers_sizes(monkeypatch):
    """Each input is padded so that its windows lose nothing, but for the last, whose windows can lose 3 pixels."""
    names, layers = [f"x{index}" for index in range(8)], []
    for name in names:
        padding = {"type": "pad", "from": name, "padding": [[0, 0 if name == "x7" else 3]]}
        layers += [padding, conv(4, stride=4, name=f"{name}_patches")]
    inputs = {name: [1, 2, name.upper()] for name in names}
    network = load({"inputs": inputs, "layers": layers, "outputs": [f"{name}_patches" for name in names]})
    assert ("unread-input", "warning") in findings(network)
    monkeypatch.setattr(limits, "UNREAD_SIZES", 6)
    assert ("undecided", "info") in findings(network)


class Mirrored(Layer):
    """Pads by one before, with a padding that convspec does not know."""

    name = "mirrored"
    padding_mode = "symmetric"

    def shape(self, need, x):
        return (*x[:2], x[2] + 1)

    def windows(self, x):
        return (Window(x[2], x[2] + 1, before=1),)


def test_an_unknown_kind_of_padding_may_look_ahead():
    builder = Builder(GENERIC, {})
    (y,) = builder.add(LayerType("mirrored", Mirrored), [builder.input("x", (1, 2, 9))], {}, "pad")
    flows = Flows(builder.graph)
    (flow,) = flows.each
    assert not lookaheads(flow, flows.facts)[y].proves
    with pytest.raises(Undecided):
        leak(flow, y, 1, thorough=True)
