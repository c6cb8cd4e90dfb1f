"""Published PyTorch models, held against PyTorch's own shapes, parameter counts and values."""

import numpy as np
import pytest
import timm
import torch
import torchvision

import convspec
from convspec.api.converting import conversion, from_torch
from convspec.dims import evaluate
from convspec.graph import Block

pytestmark = pytest.mark.models

TORCHVISION = {
    **{name: {} for name in ("resnet50", "mobilenet_v2", "mobilenet_v3_large", "mobilenet_v3_small")},
    **{name: {} for name in ("efficientnet_b0", "densenet121", "shufflenet_v2_x0_5", "convnext_tiny")},
    "inception_v3": {"init_weights": False, "aux_logits": False, "transform_input": True},
    "deeplabv3_resnet50": {"weights_backbone": None, "aux_loss": True},
}


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def calibrated(module):
    """With the norms' first statistics, values fade in a deep network until any answer is close enough."""
    for part in module.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.momentum = None
    with torch.no_grad():
        module.train()(torch.randn(4, 3, 160, 160))
    return module.eval()


def entries(layers):
    for layer in layers:
        yield layer
        yield from entries(layer.children) if isinstance(layer, Block) else ()


def run_noting_shapes(module, x):
    """The outputs, and the shape that each module first gives."""
    shapes = {}

    def note(name):
        def hook(part, inputs, y):
            if isinstance(y, torch.Tensor):
                shapes.setdefault(name, tuple(y.shape))

        return hook

    hooks = [part.register_forward_hook(note(name)) for name, part in module.named_modules()]
    with torch.no_grad():
        y = module(x)
    for hook in hooks:
        hook.remove()
    return list(y.values()) if isinstance(y, dict) else [y], shapes


@pytest.mark.parametrize("name", TORCHVISION)
def test_torchvision(name):
    torch.manual_seed(0)
    module = calibrated(torchvision.models.get_model(name, **TORCHVISION[name]))
    network = from_torch(module, "Nx3xHxW")
    assert convspec.check(network).ok
    done = conversion(network, "spec")
    spec = convspec.loads(done.text)
    assert network.graph.params == spec.graph.params == count(module)
    if name != "convnext_tiny":  # its `layer_scale` is a parameter outside any layer
        assert done.weights().keys() == {key for key in module.state_dict() if not key.endswith("batches_tracked")}
    for height, width in [(224, 224), (157, 190)]:
        x = torch.randn(1, 3, height, width)
        wanted, shapes = run_noting_shapes(module, x)
        sizes = {"N": 1, "H": height, "W": width}
        solved = {e.path: tuple(evaluate(n, sizes) for n in e.outputs[0].shape) for e in entries(network.graph.layers)}
        assert {node.path for node in network.graph.nodes if node.type == "conv2d"} <= shapes.keys()
        # ConvNeXt's own norm permutes around the layer that has its name.
        common = (solved.keys() & shapes.keys()) - {n.path for n in network.graph.nodes if n.type == "layer_norm"}
        assert {path: solved[path] for path in common} == {path: shapes[path] for path in common}
        for ours, theirs in zip(convspec.run(spec, x.numpy(), done.weights()).values(), wanted, strict=True):
            np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-3 * theirs.abs().max().item())


def test_inception_with_its_auxiliary_head():
    module = torchvision.models.inception_v3(init_weights=False)
    network = from_torch(module, "1x3x299x299")
    assert network.graph.params == count(module) - count(module.AuxLogits)
    assert ["`AuxLogits`" in found.message for found in network.graph.findings] == [True]
    network = from_torch(module, "2x3x299x299", training=True)  # its batch norm refuses a batch of 1
    assert network.graph.params == count(module)
    assert {name: y.shape for name, y in network.graph.outputs.items()} == {
        "logits": (2, 1000),
        "aux_logits": (2, 1000),
    }


def test_a_pretrained_resnet_gives_pytorchs_logits():
    module = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    x = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        wanted = module(x).numpy()
    network = from_torch(module, "Nx3xHxW")
    spec = convspec.loads(conversion(network, "spec").text)
    state = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    for logits in (convspec.run(network, x.numpy()), convspec.run(spec, x.numpy(), state)):
        print(f"largest difference: {np.abs(logits['fc'] - wanted).max():.1e}")
        np.testing.assert_allclose(logits["fc"], wanted, atol=1e-3, rtol=0)
