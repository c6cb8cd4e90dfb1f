"""Branches, and sizes that depend on values."""

from convspec.dims import at_least, divisible
from convspec.dims.assumptions import Assumptions
from convspec.dims.condition import holds
from convspec.graph.builder import Builder
from convspec.layers.dialects import ONNX
from convspec.layers.needs import Need


def started():
    builder = Builder(ONNX, {})
    size = builder.size("L")
    builder.assumed = Assumptions(builder.graph.domains)
    return builder, size


def working(builder):
    return [n for n in range(1, 9) if all(holds(each.condition, {"L": n}) for each in builder.graph.requirements)]


def test_a_branchs_requirement_binds_only_where_it_is_taken_and_can_be_stated_again():
    builder, size = started()
    even = Need(divisible(size, 2), "not-divisible", "odd", {})
    with builder.supposing(at_least(size, 5)):
        builder.require(even)
    assert working(builder) == [1, 2, 3, 4, 6, 8]
    builder.require(even)
    assert working(builder) == [2, 4, 6, 8]


def test_a_branch_that_always_fails_must_not_be_taken():
    builder, size = started()
    with builder.supposing(at_least(size, 5)):
        builder.require(Need(False, "shape-mismatch", "never", {}))
    assert working(builder) == [1, 2, 3, 4]
    assert not builder.assumed.possible(at_least(size, 5))


def test_a_size_from_values_may_be_0_and_is_no_size_of_the_input():
    builder, _ = started()
    count = builder.value_size("found", "nonzero")
    assert not builder.assumed.always(at_least(count, 1))
    assert list(builder.graph.domains) == ["L"]
