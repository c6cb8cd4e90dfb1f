"""One class is all that a new layer takes: here, the one in docs/plugins.md."""

import jsonschema
import numpy as np
import pytest
import yaml

import convspec
from convspec.layers.registry import registry
from convspec.testing import check_layer
from tests.support.generated_cases import documented_layer

SPEC = """
convspec: 1
sizes: {L: {min: 3}}
input: [N, 2, L]
layers: [{name: thin, type: decimate, every: 3}]
"""


@pytest.fixture
def network(monkeypatch):
    for table in ("types", "_spellings"):
        monkeypatch.setattr(registry(), table, dict(getattr(registry(), table)))
    registry().register(documented_layer())
    return convspec.loads(SPEC)


def test_its_rule_agrees_with_its_forward_pass():
    assert check_layer(documented_layer(), [1, 3, "L"], options={"every": 3}) == (10, 2)


def test_it_is_checked_verified_and_run(network):
    assert convspec.check(network).ok
    assert convspec.verify(network).confirmed_at
    assert convspec.check(network.with_settings({"L": 2})).diagnostics[0].rule == "input-too-small"
    assert convspec.run(network, np.arange(14.0).reshape(1, 2, 7))["thin"].tolist() == [[[0, 3, 6], [7, 10, 13]]]


def test_its_options_join_the_schema(network):
    validator = jsonschema.Draft202012Validator(convspec.schema())
    assert validator.is_valid(yaml.safe_load(SPEC))
    assert not validator.is_valid(yaml.safe_load(SPEC.replace("every: 3", "every: 0")))


@pytest.mark.parametrize(
    ("target", "words"), [("spec", "type: decimate, every: 3"), ("pytorch", "x[:, :, ::3]"), ("keras", "x[:, ::3]")]
)
def test_it_is_converted(network, target, words):
    assert words in convspec.convert(network, target)
