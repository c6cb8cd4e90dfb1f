"""A layer says what it does to each axis, and of one that says nothing, nothing is claimed."""

import numpy as np
import pytest

import convspec
from convspec.geometry.axis_map import axis_maps
from convspec.geometry.flow import Flows
from convspec.geometry.measures import Measures
from convspec.geometry.unread import unread
from convspec.graph.builder import Builder
from convspec.layers import REDUCED, UNKNOWN, AxisMap, Layer, Window
from convspec.layers.dialects import PYTORCH
from convspec.layers.registry import LayerType
from tests.support.networks import spec

SHAPE = (1, 2, 9)


def started(shape=SHAPE):
    builder = Builder(PYTORCH, {}, allows_empty=True)
    return builder, builder.input("x", shape)


def fields(builder):
    measures = Measures(builder.graph)
    return [field and field.size for field in measures.fields(builder.graph.nodes[-1])]


def convolved(builder, x):
    return builder.add("conv1d", [x], {"filters": 2, "kernel": 3}, f"conv{len(builder.graph.nodes)}")[0]


@pytest.mark.parametrize(("pointwise", "operand", "field"), [(True, 0, 5), (True, 1, None), (False, 0, None)])
def test_a_shape_rule_alone_keeps_only_a_pointwise_first_input(pointwise, operand, field):
    builder, x = started()
    y = convolved(builder, x)
    inputs = list(builder.add_shape_only("ones", [], [y.shape], "ones"))
    inputs.insert(operand, y)
    _, second = builder.add_shape_only("op", inputs, [y.shape, y.shape], "op", pointwise=pointwise)
    convolved(builder, second)
    assert fields(builder) == [field]


@pytest.mark.parametrize("shape", [(), (0,), (1, 2, 0), (0, 2, 7)])
@pytest.mark.parametrize("first", [True, False])
def test_scalars_and_empty_tensors_leave_nothing_unread(shape, first):
    builder, x = started(shape if first else SHAPE)
    (y,) = builder.add_shape_only("op", [x], [shape], "op")
    (y,) = builder.add("relu", [y], {}, "relu")
    builder.output("y", *builder.add("unsqueeze", [y], {"axes": [0]}, "unsqueeze"))
    assert not any(fields(builder))
    assert not list(unread(Flows(builder.graph)))


class SumOverChannels(Layer):
    name = "sum_over_channels"

    def shape(self, need, x):
        return (x[0], x[2])

    def axis_map(self, axis, edge):
        return REDUCED if axis == 1 else AxisMap(axis // 2)


class Strided(Layer):
    name = "strided"

    def shape(self, need, x):
        return (*x[:2], x[2] // 3)

    def windows(self, x):
        return (Window(x[2], x[2] // 3, 3, 3),)


def test_a_plugin_can_move_an_axis():
    builder, x = started()
    (y,) = builder.add(LayerType("sum", SumOverChannels), [convolved(builder, x)], {}, "sum")
    convolved(builder, *builder.add("unsqueeze", [y], {"axes": [1]}, "unsqueeze"))
    assert fields(builder) == [5]


def test_windows_say_nothing_of_the_batch():
    builder, x = started()
    (y,) = builder.add(LayerType("strided", Strided), [x], {}, "strided")
    assert fields(builder) == [3]
    flows = Flows(builder.graph)
    assert axis_maps(y.node, 0, 0, 0, flows.windows, flows.facts) == [UNKNOWN]


@pytest.mark.parametrize("scale", [0.5, 0.75, 1.5, 2.5])
@pytest.mark.parametrize("half_pixel", [True, False])
def test_a_fractional_resize_reads_what_the_executor_reads(scale, half_pixel):
    network = spec([{"type": "upsample", "scale": scale, "mode": "linear", "half_pixel": half_pixel}], (12, 1, 12))
    (moved,) = convspec.run(network, np.eye(12, dtype=np.float32)[:, None]).values()
    (flow,) = Flows(convspec.shapes(network).graph).each
    ((step,),) = flow.steps.values()
    for output in range(2, moved.shape[2] - 3):
        assert list(step.move.reads(output)) == np.flatnonzero(moved[:, 0, output] > 1e-5).tolist()
