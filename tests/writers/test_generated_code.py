"""Generated code runs in the real frameworks, and computes what the executor does."""

from itertools import islice
from random import Random

import numpy as np
import pytest

import convspec
from convspec.execute.weights import weight_shapes
from convspec.layers.dialects import KERAS, PYTORCH
from convspec.writers.pytorch.classes import DICT_ATTRIBUTES, MODULE_ATTRIBUTES
from tests.support.generated_cases import (
    AWKWARD_SPECS,
    CASES,
    ODD_AND_EVEN,
    WRITABLE,
    ChannelSummary,
    Gain,
    case_text,
    code_of,
    documented_layer,
    network_of,
)
from tests.support.generated_networks import load, random_network, random_paths
from tests.support.layer_cases import FRAMEWORKS, random_case
from tests.writers.generated import WRITERS, assert_lint_clean, assert_same_values, built, zoo, zoo_samples

pytestmark = pytest.mark.frameworks

each_target = pytest.mark.parametrize("target", WRITERS)
SMALL_ZOO = ["dcgan", "keras_mobilenet", "resnet18", "wavenet"]
SEEDS = {"pytorch": range(120), "keras": range(48)}


@each_target
@pytest.mark.parametrize("name", CASES)
def test_case(name, target):
    assert_same_values(convspec.loads(case_text(name)), target, CASES[name][1])


@pytest.mark.parametrize(("target", "seed"), [(target, seed) for target, seeds in SEEDS.items() for seed in seeds])
def test_random_network(target, seed):
    spec, samples = random_network(seed)
    assert_same_values(load(spec), target, samples)


@pytest.mark.parametrize(("target", "seed"), [(target, seed) for target, seeds in SEEDS.items() for seed in seeds[::3]])
def test_random_paths(target, seed):
    assert_same_values(load(random_paths(seed)), target)


@each_target
@pytest.mark.parametrize("framework", [None, "onnx"])
def test_every_way_to_resize(framework, target):
    targets = [{"scale": [1.05, 2.1]}, {"scale": [1.05, 1]}, {"scale": 3}, {"size": [14, 5]}]
    rules = [{"nearest": rule} for rule in ("floor", "centre", "round")] + [{"align_corners": True}]
    rules += [{"mode": "bilinear", **grid} for grid in ({}, {"align_corners": True}, {"half_pixel": False})]
    layers = [{"type": "upsample", "from": "input", **size, **rule} for size in targets for rule in rules]
    spec = {"input": ["N", 2, "H", "W"], "layers": layers, "outputs": [f"upsample_{i}" for i in range(len(layers))]}
    assert_same_values(load(spec | ({"framework": framework} if framework else {})), target, ODD_AND_EVEN)


@each_target
@pytest.mark.parametrize("family", WRITABLE)
def test_each_layer_alone(family, target, count=3):
    random = Random(family)
    cases = (random_case(random, family, FRAMEWORKS[index % 4]) for index in range(100 * count))
    networks = list(islice((load(case.spec()) for case in cases if code_of(case, WRITERS[target])), count))
    assert len(networks) == count
    for network in networks:
        assert_same_values(network, target)


@each_target
@pytest.mark.parametrize("name", SMALL_ZOO)
def test_zoo(name, target):
    for network, samples in zoo_samples(zoo()[name]):
        assert_same_values(network, target, samples)


@each_target
@pytest.mark.parametrize("spec", AWKWARD_SPECS)
def test_awkward_names(spec, target):
    assert_same_values(load(spec), target, ODD_AND_EVEN[:1])


@each_target
def test_a_plugin_gives_its_own_code(target):
    assert_same_values(network_of(Gain, floor=0.9), target)


@each_target
@pytest.mark.parametrize("dialect", [PYTORCH, KERAS], ids=["first", "last"])
@pytest.mark.parametrize("cls", [documented_layer(), ChannelSummary])
def test_one_write_method_serves_both_targets(cls, dialect, target):
    assert_same_values(network_of(cls).changed(dialect=dialect), target)


def test_code_is_lint_clean(tmp_path):
    specs = [*AWKWARD_SPECS, *map(random_paths, range(40)), *(random_network(seed)[0] for seed in SEEDS["pytorch"])]
    cases = [convspec.loads(case_text(name)) for name in CASES]
    networks = [*map(load, specs), *cases, *zoo().values(), network_of(Gain)]
    assert_lint_clean([writer.write(network) for network in networks for writer in WRITERS.values()], tmp_path)


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "densenet121", "unet", "wavenet"])
def test_state_dict_has_the_specs_names_in_order(name):
    import torch

    network = zoo()[name]
    with torch.device("meta"):
        state = built(network, "pytorch").state_dict()
    found = [(key, tuple(tensor.shape)) for key, tensor in state.items() if not key.endswith("num_batches_tracked")]
    assert found == list(weight_shapes(network.graph).items())


def test_state_dict_keeps_paths_that_interleave():
    network = convspec.loads(case_text("paths that interleave"))
    keys = {key for key in built(network, "pytorch").state_dict() if not key.endswith("num_batches_tracked")}
    assert keys == weight_shapes(network.graph).keys()


def test_torchvisions_checkpoint_loads_as_it_is():
    import torch
    import torchvision

    original, model = torchvision.models.resnet18().eval(), built(zoo()["resnet18"], "pytorch")
    model.load_state_dict(original.state_dict())
    x = torch.randn(2, 3, 65, 64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(model(x), original(x))


def test_reserved_attributes_are_all_of_pytorchs():
    from torch import nn

    for module, reserved in ((nn.Module(), MODULE_ATTRIBUTES), (nn.ModuleDict(), DICT_ATTRIBUTES)):
        assert {name for name in dir(module) if not name.startswith("__")} <= reserved


@pytest.mark.parametrize("name", ["sizes read inside a block", "a class token"])
def test_keras_model_survives_saving_and_tracing(name, tmp_path):
    import keras
    import tensorflow as tf

    model = assert_same_values(convspec.loads(case_text(name)), "keras", CASES[name][1])
    model.save(tmp_path / "model.keras")
    traced = tf.function(keras.saving.load_model(tmp_path / "model.keras"), [tf.TensorSpec((None, None, None, 4))])
    x = np.random.default_rng(0).standard_normal((2, 11, 8, 4), np.float32)
    for result, wanted in zip(traced(x), model(x), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)


def test_the_comparison_notices_a_symmetric_port(monkeypatch):
    network, writer = convspec.loads(case_text("strided same")), WRITERS["pytorch"]
    wrong = writer.write(network).replace("odd_first=False", "odd_first=True")
    monkeypatch.setattr(writer, "write", lambda _: wrong)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        assert_same_values(network, "pytorch", ODD_AND_EVEN)
