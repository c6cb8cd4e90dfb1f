"""A layer says what it does to each axis, and of one that says nothing, nothing is claimed."""

import json
from itertools import product
from random import Random

import numpy as np
import pytest

import convspec
from convspec.execute.run import forward
from convspec.geometry.channels import unread_operands
from convspec.geometry.flow import Flows, operands
from convspec.geometry.measures import Measures
from convspec.geometry.unread import unread
from convspec.graph.builder import Builder
from convspec.layers import REDUCED, UNKNOWN, AxisMap, Layer, Window
from convspec.layers.axes import Reads
from convspec.layers.dialects import PYTORCH
from convspec.layers.registry import LayerType
from tests.support.layer_cases import CLASSES, FRAMEWORKS, random_case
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
    assert flows.axis_maps(y.node, 0, 0, 0) == [UNKNOWN]


@pytest.mark.parametrize("scale", [0.5, 0.75, 1.5, 2.5])
@pytest.mark.parametrize("half_pixel", [True, False])
def test_a_fractional_resize_reads_what_the_executor_reads(scale, half_pixel):
    network = spec([{"type": "upsample", "scale": scale, "mode": "linear", "half_pixel": half_pixel}], (12, 1, 12))
    (moved,) = convspec.run(network, np.eye(12, dtype=np.float32)[:, None]).values()
    (flow,) = Flows(convspec.shapes(network).graph).each
    ((step,),) = flow.steps.values()
    for output in range(2, moved.shape[2] - 3):
        assert list(step.move.reads(output)) == np.flatnonzero(moved[:, 0, output] > 1e-5).tolist()


def reached(move, position):
    """The outputs that may depend on one input position, by the definition of a window."""
    if move is Reads.SAME:
        return {position}
    taps = [tap * move.dilation - move.before for tap in range(move.kernel)]
    if move.transposed:
        return {position * move.stride + tap for tap in taps}
    return {output for output in range(move.output) if position - output * move.stride in taps}


def changed_by(node, weights, arrays, operand, axis, position):
    """For each output, where it changes with one slice of one input."""
    others = [array.copy() for array in arrays]
    others[operand].swapaxes(0, axis)[position] *= 3
    pairs = zip(forward(node, weights, arrays), forward(node, weights, others), strict=True)
    return [~np.isclose(old, new, equal_nan=True) for old, new in pairs]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_built_in_layer_reads_more_of_an_axis_than_it_says():
    random, values, confirmed = Random(0), np.random.default_rng(0), set()
    for family, framework in product(CLASSES, FRAMEWORKS):
        report = convspec.shapes(convspec.loads(json.dumps(random_case(random, family, framework).spec())))
        if not report.ok or family == "embedding" or (node := report.graph.nodes[-1]).layer.fill != "zeros":
            continue
        flows, shapes = Flows(report.graph), node.layer.weights(*node.input_shapes)
        weights = {name: values.uniform(1, 2, shape) for name, shape in shapes.items()}
        arrays = [values.uniform(1, 2, shape) for shape in node.input_shapes]
        for operand in operands(node):
            for axis, size in enumerate(arrays[operand].shape):
                changes = changed_by(node, weights, arrays, operand, axis, position := random.randrange(size))
                for piece, changed in enumerate(changes):
                    (to, move), *more = flows.axis_maps(node, operand, axis, piece)
                    if not more and (move is Reads.SAME or isinstance(move, Window)):
                        found = set(np.nonzero(changed)[to].tolist())
                        assert found <= reached(move, position), (report.network.source.text, operand, axis)
                        confirmed |= {family} if found else set()
    assert len(confirmed) > 0.8 * len(CLASSES)


@pytest.mark.parametrize(
    ("between", "kept", "unread"),
    [
        ([], {"stop": 2}, {"b"}),
        ([], {"start": 2}, {"a"}),
        ([], {"start": 1, "stop": 3}, set()),
        ([], {"step": 4}, {"b"}),
        ([{"type": "relu"}, {"type": "max_pool1d", "kernel": 2}, {"type": "pad", "padding": 1}], {"stop": 2}, {"b"}),
        ([{"type": "softmax"}], {"stop": 2}, set()),
        ([{"type": "channel_shuffle", "groups": 2}], {"stop": 2}, set()),
        ([{"type": "conv1d", "filters": 4, "kernel": 1}], {"stop": 2}, set()),
    ],
)
def test_a_slice_of_the_channels_leaves_part_of_a_concat_unread(between, kept, unread):
    parts = [{"name": name, "type": "conv1d", "filters": 2, "kernel": 1, "from": "input"} for name in "ab"]
    layers = [*parts, {"type": "concat", "from": ["a", "b"]}, *between, {"type": "slice", **kept}]
    graph = convspec.shapes(spec(layers, SHAPE)).graph
    assert {tensor.name for _, tensor in unread_operands(Flows(graph))} == unread
