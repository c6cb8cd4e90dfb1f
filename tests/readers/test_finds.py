"""What fuzzing has found, and its seeds, so that the targets keep working."""

import pytest

from tests.support.specs import HEAD, errors_of, spec
from tools.fuzz.targets import SEEDS, TARGETS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + "layers: (1, 2)", "`layers` must be a list"),
        (spec('{type: dense, units: "2 * a[0]"}', top="constants: {a: [{b: 1}]}"), "each item of `a` must be"),
        (spec("{type: dense, units: 4, in_features: same}"), "`in_features` must be an integer"),
    ],
)
def test_a_find_now_gets_a_message(text, words):
    (found,) = errors_of(text)
    assert words in found.message


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_survives_its_seeds_cut_at_any_line(name):
    for seed in SEEDS[name][:4]:
        lines = seed.encode().splitlines(keepends=True)
        for count in range(len(lines) + 1):
            TARGETS[name](b"".join(lines[:count]))
