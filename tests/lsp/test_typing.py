"""Completion and go-to-definition in a spec that is being typed. `|` is the cursor."""

import pytest
from lsprotocol import types
from pygls.workspace import PositionCodec

from convspec.diagnostics.source import Source
from convspec.lsp.completion import completions
from convspec.lsp.cursor import definition
from convspec.lsp.text import Text

SPEC = """\
convspec: 1
constants: {width: 8}
input: [N, 3, H, W]
layers:
  - {name: stem, type: Conv2D, filters: width, kernel_size: 3}
  - {name: body, type: stage, c: 4, repeat: 2}
%s
  - {name: last, type: relu}
blocks:
  stage:
    params: {c: required, k: 3}
    inputs: x
    layers:
      - {name: conv, type: conv2d, filters: c, kernel: k}
"""


def offered(text):
    before, after = text.split("|")
    source, lines = Source(before + after), before.split("\n")
    at = types.Position(len(lines) - 1, len(lines[-1]))
    return [item.text_edit.new_text for item in completions(source, Text(source, source.text, PositionCodec()), at)]


@pytest.mark.parametrize(
    ("text", "first", "absent"),
    [
        (SPEC % "  - {type: |}", ["stage", "conv1d"], "stem"),
        (SPEC % "  - {type: co|", ["stage", "conv1d"], "stem"),
        (SPEC % "  - type: |", ["stage", "conv1d"], "stem"),
        (SPEC % "  - |", ["type: "], "kernel: "),
        (SPEC % "  - {|}", ["type: "], "kernel: "),
        (SPEC % "  - {type: conv2d, |}", ["kernel: ", "filters: "], "type: "),
        (SPEC % "  - {type: nn.Conv2d, out_channels: 3, k|", ["kernel: "], "filters: "),
        (SPEC % "  - {ker|nel: 3, filters: 1, type: conv2d}", ["kernel"], "filters"),
        (SPEC % "  - {| filters: 1, type: conv2d}", ["kernel: "], "filters: "),
        (SPEC % "  - type: conv2d\n    |\n    filters: 3", ["kernel: "], "filters: "),
        (SPEC % "  - {type: stage, |}", ["c: ", "k: "], "kernel: "),
        (SPEC % "  - {type: conv2d, padding: |}", ["valid", "same"], "stem"),
        (SPEC % "  - {type: conv2d, bias: |}", ["true", "false"], "same"),
        (SPEC % "  - {type: conv2d, filters: 2 * w|}", ["N", "H", "W", "width", "channels"], "c"),
        (SPEC % "  - {type: add, from: [stem, |]}", ["body", "stem"], "last"),
        (SPEC % "  - {type: add, from: [stem, |", ["body", "stem"], "last"),
        (SPEC % "  - {type: upsample, like: |}", ["body", "stem"], "last"),
        (SPEC % "" + "      - {type: add, from: |}", ["conv"], "stem"),
        (SPEC % "" + "      - {type: |}", ["conv1d"], "stage"),
        (SPEC % "" + "outputs: [|]", ["last", "body", "stem"], "conv"),
        (SPEC % "" + "framework: |", ["pytorch"], "width"),
        (SPEC % "" + "sizes: {|}", ["N: ", "H: ", "W: "], "width: "),
        (SPEC % "" + "sizes:\n  |", ["N: ", "H: ", "W: "], "width: "),
        (SPEC % "" + "sizes: {H: {|}}", ["min: ", "max: "], "H: "),
        (SPEC % "" + "  other:\n    |", ["layers: "], "input: "),
        ("convspec: 1\nl|", ["layers: "], "convspec: "),
        ('{"convspec": 1, "input": [1], "layers": [{"type": "dense", "|"}]}', ["units"], "type"),
    ],
)
def test_completion_offers_what_can_stand_there(text, first, absent):
    words = offered(text)
    assert words[: len(first)] == first and absent not in words


@pytest.mark.parametrize("line", ["  # a |", "  - {type: relu} # |", "  - {name: |}", "  - {type: relu}|"])
def test_completion_offers_nothing_elsewhere(line):
    assert offered(SPEC % line) == []


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (SPEC % "  - {type: add, from: [st|em, prev]}", "stem, type"),
        (SPEC % "  - {type: add, from: [stem, prev|]}", "body, type"),
        (SPEC % "  - {type: relu, from: |input}", "input: [N"),
        (SPEC % "  - {type: relu, from: body.1.c|onv}", "conv, type"),
        (SPEC % "  - {type: upsample, like: |stem}", "stem, type"),
        (SPEC % "  - {type: St|age, c: 1}", "stage:\n"),
        (SPEC % "  - {type: stage, |c: 1}", "c: required"),
        (SPEC % "  - {type: dense, units: 2 * wi|dth}", "width: 8"),
        (SPEC % "" + "      - {type: dense, units: |k}", "k: 3}"),
        (SPEC % "" + "      - {type: relu, from: |x}", "inputs: x"),
        (SPEC % "" + "outputs: la|st", "last, type"),
        (SPEC % "  - {type: relu, from: la|st}", None),
        (SPEC % "  - {type: re|lu}", None),
    ],
)
def test_a_name_leads_to_its_definition(text, target):
    source = Source(text.replace("|", ""))
    span = definition(source, text.index("|"))
    assert (span and source.offsets(span)[0]) == (target and source.text.index(target))


def test_no_place_in_a_half_typed_spec_raises():
    whole = SPEC % "  - [a]\n  - b\n  - {type: [c], name: {}}" + "  odd: 1\ninputs: [a]\noutputs: {a: b}\n"
    for end in range(0, len(whole), 3):
        for text in (whole[:end], whole):
            offered(f"{text[:end]}|{text[end:]}")
            definition(Source(text), end)
