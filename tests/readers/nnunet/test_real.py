"""Verdicts, shapes and weights, held against the package that nnU-Net builds its networks with."""

import pydoc
import random

import pytest
import torch

from convspec import checking
from convspec.analysis.weights import weights_of
from tests.readers.nnunet.plans import PACKAGE, PLAIN, RESIDUAL, check, current, networks, older, text

pytestmark = pytest.mark.frameworks

CLASSES = 3


def built(configuration):
    architecture = configuration["architecture"]
    arguments = dict(architecture["arch_kwargs"])
    arguments |= {key: pydoc.locate(arguments[key]) for key in architecture["_kw_requires_import"] if arguments[key]}
    make = pydoc.locate(architecture["network_class_name"])
    return make(input_channels=1, num_classes=CLASSES, deep_supervision=True, **arguments)


def real_shapes(model, batch, patch):
    try:
        return [tuple(y.shape) for y in model(torch.zeros(batch, 1, *patch))]
    except (RuntimeError, ValueError):
        return None


def drawn(seed):
    rng = random.Random(seed)
    rank, stages, kind = rng.choice([2, 2, 3]), rng.choice([2, 3]), rng.choice([PLAIN, RESIDUAL])
    strides = [[rng.choice([1, 2, 2, 3] if s else [1, 1, 1, 2]) for _ in range(rank)] for s in range(stages)]
    changes = {
        "kernel_sizes": [[rng.choice([1, 3, 3, 5] * 8 + [2]) for _ in range(rank)] for _ in range(stages)],
        "features_per_stage": rng.choice([2, [rng.choice([2, 4]) for _ in range(stages)]]),
        "n_blocks_per_stage" if kind == RESIDUAL else "n_conv_per_stage": [rng.choice([1, 2]) for _ in range(stages)],
        "n_conv_per_stage_decoder": [rng.choice([1, 2]) for _ in range(stages - 1)],
        "conv_bias": rng.random() < 0.5,
    }
    bottleneck = {"block": f"{PACKAGE}.building_blocks.residual.BottleneckD", "bottleneck_channels": 3}
    rare = [
        {"norm_op": f"torch.nn.BatchNorm{rank}d"},
        {"norm_op": None},
        {"norm_op_kwargs": None},
        {"nonlin": "torch.nn.PReLU", "nonlin_kwargs": {}},
        {"nonlin": None},
        {"dropout_op": f"torch.nn.Dropout{rank}d", "dropout_op_kwargs": {"p": 0.1}},
        *([bottleneck, {"stem_channels": 5}] if kind == RESIDUAL else [{"nonlin_first": True}]),
    ]
    for change in rng.sample(rare, 2):
        changes |= change
    return current([36] * rank, strides, kind, **changes) | {"batch_size": rng.choice([1, 2])}, rng


@pytest.mark.parametrize("seed", range(40))
def test_a_random_unet_runs_where_it_is_said_to(seed):
    configuration, rng = drawn(seed)
    model, batch = built(configuration), configuration["batch_size"]
    for _ in range(6):
        patch = [rng.choice([1, 2, 3, 4, 6, 9, 12, 12, 12, 18]) for _ in configuration["patch_size"]]
        report = check(configuration | {"patch_size": patch}, classes=CLASSES)
        if shapes := real_shapes(model, batch, patch):
            assert report.ok, patch
            assert [y.shape for y in report.graph.outputs.values()] == shapes
            assert report.graph.params == sum(weight.numel() for weight in model.parameters())
        else:
            assert report.status == "error", patch
            for offer in (fix.message for fix in report.diagnostics[0].fixes if fix.message.startswith("write")):
                assert real_shapes(model, batch, map(int, offer.split("[")[1].split("]")[0].split(",")))


@pytest.mark.parametrize("seed", range(6))
def test_the_sizes_of_an_axis_are_those_that_run(seed):
    configuration, _ = drawn(seed)
    model, others = built(configuration), configuration["patch_size"][:-1]
    widths = checking.sizes(*networks(text(only=configuration))).sizes.values["W"]
    assert [n for n in range(1, 25) if n in widths] == [n for n in range(1, 25) if real_shapes(model, 2, [*others, n])]


@pytest.mark.parametrize("kind", [PLAIN, RESIDUAL])
def test_the_older_layout_has_the_weights_of_the_real_checkpoint(kind):
    depths = {"n_blocks_per_stage" if kind == RESIDUAL else "n_conv_per_stage": [1, 2, 1, 1]}
    lists = {"features_per_stage": [2, 4, 6, 6], "n_conv_per_stage_decoder": [1, 1, 2], **depths}
    model = built(current(kind=kind, kernel_sizes=older()["conv_kernel_sizes"], **lists))
    graph = check(older(kind=kind), classes=CLASSES).graph
    ours = {f"{weight.node.path}.{weight.name}": weight.shape for weight in weights_of(graph)}
    assert ours == {name: tuple(weight.shape) for name, weight in model.named_parameters()}
