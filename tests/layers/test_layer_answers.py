"""Single layers and small networks against the real frameworks: slices of `make compare-layers` and `make hunt`."""

from random import Random

import pytest

from tests.support.layer_cases import CLASSES, Case
from tools.compare_layers import FRAMEWORKS, answered, asked, problem
from tools.corners import corners
from tools.hunt import hunt
from tools.hunt_pytorch import in_pytorch

pytestmark = pytest.mark.frameworks


def assert_agreement(pairs, least):
    pairs = list(pairs)
    assert sum(not isinstance(answer, Exception) for _, answer in pairs) >= least
    assert [found for case, answer in pairs if (found := problem(case, answer))] == []


@pytest.mark.parametrize(("framework", "count"), [("pytorch", 8), ("keras", 3), ("onnx", 8)])
def test_random_layers(framework, count):
    assert_agreement([pair for family in CLASSES for pair in answered(framework, family, count)], 80 * count)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_corners(framework):
    assert_agreement(asked(corners(framework)), 40)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_long_resizes(framework, count=150):
    """Which pixel is nearest, and how many there are, depends on how floats round."""
    random, cases = Random(framework), []
    for _ in range(count):
        scale, size = {"scale": [1, random.randint(1, 80) / 20]}, {"size": [1, random.randint(1, 64)]}
        target = size if framework == "keras" else random.choice([scale, size])
        entry = {"type": "upsample", "mode": random.choice(["nearest", "nearest", "bilinear"]), **target}
        cases.append(Case(framework, False, [[1, 1, 1, random.randint(1, 200 if target is scale else 64)]], entry))
    assert_agreement(asked(cases), 0.9 * count)


def test_verdicts_and_formulas_match_pytorch():
    tally, wrong = hunt(range(30), ["pytorch"], in_pytorch)
    assert wrong == []
    assert min(tally["ran"], tally["refused"]) > 50
