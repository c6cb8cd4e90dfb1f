"""A slice of `make hunt`."""

from random import Random

from convspec.layers import pool
from tests.support.branching_networks import grow
from tests.support.layer_cases import CLASSES, FRAMEWORKS, family_of
from tools.hunt import hunt


def test_verdicts_and_formulas_match_the_executor():
    tally, wrong = hunt(range(40))
    assert wrong == []
    assert min(tally["ran"], tally["refused"]) > 150
    assert tally["undecided"] <= 1


def test_the_networks_use_every_layer():
    used = set()
    for seed in range(2000):
        used |= {family_of(step.entry) for step in grow(Random(seed), FRAMEWORKS[seed % 4]).steps}
        if used == CLASSES.keys() - {"opaque"}:
            break
    assert CLASSES.keys() - used == {"opaque"}


def test_a_rule_that_forgets_ceil_mode_is_found(monkeypatch):
    slide = pool.slide
    monkeypatch.setattr(pool, "slide", lambda *arguments: slide(*arguments[:-1]))
    assert any(hunt([seed])[1] for seed in range(100))
