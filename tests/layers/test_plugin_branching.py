"""A plugin's shape rule that asks for the value of a free size gets no proof of one branch."""

import pytest

import convspec
from convspec.dims import maximum
from convspec.layers import Layer
from convspec.layers.registry import registry
from tests.support.networks import spec


def swallowing(x):
    try:
        return x[-1] > 1000
    except Exception:
        return False


@pytest.fixture
def branching(monkeypatch):
    for table in ("types", "_spellings", "_exact"):
        monkeypatch.setattr(registry(), table, dict(getattr(registry(), table)))

    def network(test):
        class Branch(Layer):
            """Adds a position if `test` holds."""

            name = "branch"

            def shape(self, need, x):
                return (*x[:-1], x[-1] + 1) if test(x) else x

        registry().register(Branch)
        return spec([{"type": "branch"}, {"type": "concat", "from": ["input", "prev"]}], shape=["N", 2, "H"])

    return network


@pytest.mark.parametrize(
    "test",
    [
        lambda x: x[-1] % 2 == 1,
        lambda x: x[-1] != 4,
        lambda x: x[1] == x[-1],
        lambda x: x[0] == x[-1],
        lambda x: x[-1] in (3, 5),
        lambda x: x[1:] == (2, 3),
        lambda x: x[-1] == 3.0,
        lambda x: x[-1] in {1000, 3000},
        lambda x: {1000: True}.get(x[-1]),
        lambda x: isinstance(x[-1], int) and x[-1] > 1000,
        lambda x: maximum(x[-1], 3) in {1000},
        lambda x: type(x[-1]) is int,
        lambda x: str(x[-1]).isdigit(),
        swallowing,
    ],
)
def test_an_answer_that_depends_on_the_sizes_leaves_the_network_partial(branching, test):
    assert convspec.check(branching(test)).status == "partial"


@pytest.mark.parametrize(
    "test",
    [
        lambda x: x[-1] != x[-1] + 0,
        lambda x: x[-1] == x[-1] + 1,
        lambda x: 2 * x[-1] == 1,
        lambda x: x[-1] in ("same", None),
    ],
)
def test_an_answer_that_is_the_same_at_every_size_is_given(branching, test):
    assert convspec.check(branching(test)).status == "ok"


def test_outside_a_rule_formulas_compare_as_written(branching):
    batch, _, length = branching(lambda x: x[-1] == 3).graph.inputs["input"].shape
    assert length != 3
    assert length != batch
