"""The first fix gives back the file as it was before a slip."""

import random

import pytest

import convspec
from convspec.diagnostics.source import Source
from tests.support import ROOT
from tests.support.networks import spec
from tools import slips

DETECTOR = """\
nc: 3
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [48, 3, 2]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Conv, [96, 3, 2]]
  - [-1, 1, SPPF, [96, 5]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 1, nn.ConvTranspose2d, [64, 2, 2, 0]]
  - [[-1, 3], 1, Concat, [1]]
  - [-1, 1, Conv, [80, 3, 2]]
  - [[-1, 8], 1, Concat, [1]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [[-1, 6], 1, Concat, [1]]
  - [[10, 12, 14], 1, Detect, [nc]]
"""


def example(name):
    return DETECTOR if name == "detector" else (ROOT / "examples" / f"{name}.yaml").read_text()


def first_error(text):
    return convspec.check(convspec.loads(text)).diagnostics[0]


@pytest.mark.parametrize(
    ("name", "meant", "typed"),
    [
        ("unet", "kernel: 2, stride: 2", "kernel: 2, stride: 3"),
        ("resnet18", "kernel: 3, stride: s", "kernel: 4, stride: s"),
        ("lenet", "filters: 6, kernel: 5", "filters: 6, kernel: 6"),
        ("dcgan", "kernel: 4, stride: 2, padding: 1", "kernel: 2, stride: 4, padding: 1"),
        ("alexnet", "units: 1000", "units: 999"),
        ("unet", "filters: channels / 2", "filters: channels / 3"),
        ("unet", "c: 2 * channels", "c: 1 * channels"),
        ("vgg16", "max_pool2d, kernel: 2", "max_pool2d, kernel: 4"),
        ("keras_mobilenet", "filters: 1000", "filters: 1001"),
        ("unet_3d", "enc1], by: [1, 2, 2]", "enc1], by: [1, 3, 2]"),
        ("unet_3d", "filters: 3, kernel: 1", "filters: 1, kernel: 1"),
        ("resnet50", "filters: 4 * c", "filters: 2 * c"),
        ("keras_mobilenet", "512, s: 2 if i == 0 else 1", "512, s: 2 if i == 0 else 2"),
        ("detector", "SPPF, [96, 5]", "SPPF, [96, 6]"),
        ("detector", "None, 2", "None, 4"),
        ("detector", "[-1, 1, Conv, [32", "[2, 1, Conv, [32"),
        ("detector", "[-1, 1, nn.Upsample", "[1, 1, nn.Upsample"),
        ("detector", "[128, 3, 2]", "[128, 3, 3]"),
        ("detector", "[80, 3, 2]", "[80, 2, 3]"),
        ("detector", "[80, 3, 2]", "[112, 80, 3, 2]"),
        ("detector", "[80, 3, 2]", "[3, 2]"),
        ("detector", "[64, 2, 2, 0]", "[160, 64, 2, 2, 0]"),
        ("detector", "[None, 2, nearest]", "[2, nearest]"),
    ],
)
def test_the_first_fix_undoes_the_slip(name, meant, typed):
    sound = example(name)
    assert sound.count(meant) == 1
    slipped = sound.replace(meant, typed)
    fixed = Source(slipped).edited(first_error(slipped).fixes[0].edits).text
    # Channels that were left out are not known, so those of a neighbour stand in.
    assert fixed == (sound.replace("[80, ", "[64, ") if typed == "[3, 2]" else sound)


def test_input_channels_are_recognised_in_the_place_of_a_flag():
    found = first_error(DETECTOR.replace("SPPF, [96, 5]", "C2f, [128, 96, True, 1, 0.5]"))
    assert found.help[0].endswith("leave them out: write row 6 as `[-1, 1, C2f, [96, True, 1, 0.5]]`")


def test_a_row_that_fails_at_every_size_is_blamed_before_one_that_rounds():
    found = first_error(DETECTOR.replace("[-1, 1, Conv, [128", "[2, 1, Conv, [128"))
    assert (found.layer, found.help[0]) == ("14", "read `-1` in row 13")


def test_a_long_chain_of_constants_is_followed_to_its_end():
    constants = ", ".join(f"c{n + 1}: c{n}" for n in range(1500))
    layer = "{type: conv1d, filters: c1500, kernel: 1, expect: [1, 8, 4]}"
    found = first_error(f"convspec: 1\nconstants: {{c0: 9, {constants}}}\ninput: [1, 3, 4]\nlayers: [{layer}]\n")
    assert found.help[0] == "set the constant `c0` to 8"


def test_a_deeper_backbone_is_kept():
    text = example("vgg16").replace("adaptive_avg_pool2d, size: 7", "stage, c: 512, convs: 3")
    assert first_error(text).help[0].startswith("set `in_features: 4608`")


def test_a_generator_keeps_its_latent_size():
    found = first_error(example("dcgan").replace("repeat: 3", "repeat: 2"))
    assert found.help[0].startswith("set `repeat: 3`")
    assert not any("input's" in line for line in found.help)


def test_sizes_that_work_are_offered_after_the_slip():
    found = first_error(example("lenet").replace("filters: 6, kernel: 5", "filters: 6, kernel: 6"))
    assert found.help[-1] == "make the input's height and width 33"


def test_seeded_slips_are_undone_or_mended_and_damage_nothing():
    texts = {"lenet.yaml": example("lenet"), "dcgan.yaml": example("dcgan"), "detector.yaml": DETECTOR}
    texts["small.yaml"] = slips.small_network(rng := random.Random(0))
    tally = slips.measure(slips.sample(texts, 20, rng))
    assert tally["damaged"] == 0
    assert tally["undone"] > 2 * (tally["mended otherwise"] + tally["left"])


def test_a_change_that_gives_later_layers_another_rank():
    layers = [
        {"type": "conv2d", "filters": 2, "kernel": 4},
        {"type": "squeeze", "name": "few"},  # a kernel of 5 would leave it one axis
        {"type": "upsample", "scale": 2},
        {"type": "concat", "from": ["few", "prev"]},
    ]
    assert convspec.check(spec(layers, [1, 2, 5, 5])).diagnostics[0].rule == "shape-mismatch"
