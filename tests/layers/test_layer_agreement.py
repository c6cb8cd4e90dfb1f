"""Every built-in layer's shape rule agrees with its forward pass, refusals included."""

from random import Random

import pytest

from convspec.testing import check_layer
from tests.support.layer_cases import CLASSES, FRAMEWORKS, family_of, options_of, random_case


def check(case, shapes, **more):
    cls = CLASSES[family_of(case.entry)]
    context = {"framework": case.framework, "channels_last": case.channels_last}
    try:
        return check_layer(cls, *shapes, options=options_of(case.entry), must_run=False, **context, **more)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{case}") from None


def cases(family, seed, count):
    random = Random(f"{family} {seed}")
    count *= 4 if len(CLASSES[family].declared) > 3 else 1
    return [random_case(random, family, FRAMEWORKS[index % 4]) for index in range(count)]


@pytest.mark.parametrize("family", CLASSES)
def test_fixed_sizes(family, count=40):
    assert sum(check(case, case.shapes).ran for case in cases(family, "fixed", count)) > 0


@pytest.mark.parametrize("family", [family for family, cls in CLASSES.items() if not cls.spatial])
def test_a_scalar(family):
    """`reduce` and `squeeze` can leave no axis at all."""
    for case in cases(family, "scalar", 4):
        check(case, [[], *case.shapes[1:]])
        check(case, [[]] * len(case.shapes))


@pytest.mark.parametrize("family", CLASSES)
def test_free_sizes(family, count=12):
    random, ran = Random(family), 0
    for case in cases(family, "free", count):
        # One axis is free in every input, with one name or, now and then, two.
        axis, names = random.randrange(len(case.shapes[0])), random.choice(["aaa", "aaa", "abb"])
        shapes = [
            [name if index == axis else n for index, n in enumerate(shape)]
            for name, shape in zip(names, case.shapes, strict=False)
        ]
        sizes = range(1, 5 if "b" in names[: len(shapes)] else 10)
        ran += check(case, shapes, sizes=sizes).ran
    assert ran > 0
