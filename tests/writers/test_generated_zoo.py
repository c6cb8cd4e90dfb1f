"""The whole zoo, and more random networks, as generated code in the real frameworks."""

import pytest

from tests.support.generated_networks import load, random_network
from tests.writers.generated import WRITERS, assert_same_values, zoo, zoo_samples

pytestmark = pytest.mark.models

each_target = pytest.mark.parametrize("target", WRITERS)


@each_target
@pytest.mark.parametrize("name", zoo())
def test_zoo(name, target):
    for network, samples in zoo_samples(zoo()[name]):
        assert_same_values(network, target, samples)


@each_target
@pytest.mark.parametrize("seed", range(120, 620))
def test_random_network(seed, target):
    spec, samples = random_network(seed)
    assert_same_values(load(spec), target, samples)
