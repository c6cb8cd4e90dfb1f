"""The networks in examples/ have their published parameter counts and shapes."""

import pytest

import convspec
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
PARAMETERS = {
    "alexnet": 61_100_840,
    "vgg16": 138_357_544,
    "resnet18": 11_689_512,
    "resnet50": 25_557_032,
    "mobilenet_v2": 3_504_872,
    "densenet121": 7_978_856,
    "keras_mobilenet": 4_253_864,
}


def load(name, **settings):
    return convspec.load(EXAMPLES / f"{name}.yaml", settings=settings)


@pytest.mark.parametrize(("name", "count"), PARAMETERS.items())
def test_parameter_counts(name, count):
    assert load(name).graph.params == count


@pytest.mark.parametrize("name", [*PARAMETERS, "unet_2015", "dcgan", "wavenet", "unet_3d"])
def test_each_is_sound_without_a_warning(name):
    slow_to_run = name in ("alexnet", "vgg16", "unet_2015")  # test_zoo_values.py verifies these
    report = (convspec.check if slow_to_run else convspec.verify)(load(name))
    assert report.ok and (slow_to_run or report.confirmed_at)
    assert [found.message for found in report.diagnostics if found.severity != "info"] == []


def test_the_2015_unet_makes_388_of_572():
    assert load("unet_2015", N=1, H=572, W=572).graph.outputs["mask"].shape == (1, 2, 388, 388)


def test_the_2015_unet_takes_any_size_from_188():
    heights = convspec.sizes(load("unet_2015")).sizes.values["H"]
    assert [n for n in range(1, 600) if n in heights] == list(range(188, 600))
