"""torchvision's models as PyTorch exports them to ONNX, against onnxruntime."""

import pytest
import torchvision

from tests.support.onnx_graphs import assert_as_runtime, export

pytestmark = pytest.mark.models

MODELS = {
    **{name: {} for name in ("resnet50", "mobilenet_v2", "mobilenet_v3_large", "efficientnet_b0", "densenet121")},
    **{name: {} for name in ("shufflenet_v2_x0_5", "squeezenet1_1", "convnext_tiny")},
    "googlenet": {"init_weights": False, "transform_input": True},
    "deeplabv3_mobilenet_v3_large": {"weights_backbone": None},
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("opset", "free"), [(9, False), (17, True)])
def test_export(name, opset, free, tmp_path):
    path = export(torchvision.models.get_model(name, **MODELS[name]), tmp_path / "net.onnx", opset, free)
    assert_as_runtime(path, (2, 3, 64, 64), *[(1, 3, 45, 70)] * free)
