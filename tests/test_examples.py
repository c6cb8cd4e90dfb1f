"""The examples are what they say they are."""

import json

import pytest

import convspec
from tests.support import ROOT
from tests.support.commands import run

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_an_example_passes_the_strictest_check(path):
    status, text = run("check", "--strict", path)
    assert status == 0, text


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("broken/*.yaml")), ids=lambda path: path.name)
def test_a_broken_example_fails_it(path):
    assert run("check", "--strict", path)[0] == 1


def test_the_unet_is_proved_and_confirmed():
    report = convspec.verify(convspec.load(EXAMPLES / "unet.yaml"))
    assert [(claim.size, claim.verdict) for claim in report.claims] == [("H", "proved"), ("W", "proved")]
    assert len(report.confirmed_at) == 3


def test_the_unet_at_700_names_the_concat_and_its_two_sizes():
    status, text = run("check", EXAMPLES / "unet.yaml", "--set", "H=700", "--set", "W=700", "--format", "json")
    (error,) = [found for found in json.loads(text)["results"][0]["diagnostics"] if found["severity"] == "error"]
    assert (status, error["layer"], error["causes"]) == (1, "dec4.concat", ["bottom.pool"])
    assert "height 87 with height 86" in error["message"]
    assert "688 or 704" in error["help"]
