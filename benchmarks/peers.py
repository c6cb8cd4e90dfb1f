"""What people run today to get the same answers. Each function is timed as a whole process."""

import runpy
import statistics
import sys
import time
import warnings
from pathlib import Path

ROOT = Path(__file__).parent.parent


def resnet50_on_meta():
    import torch
    import torchvision

    with torch.device("meta"):
        assert torchvision.models.resnet50().eval()(torch.empty(1, 3, 224, 224)).shape == (1, 1000)


def export_unet():
    """The 2015 U-Net through `torch.export`, which finds its own conditions on the height and width."""
    import torch
    from torch import nn

    def pair(a, b):
        return nn.Sequential(nn.Conv2d(a, b, 3), nn.ReLU(), nn.Conv2d(b, b, 3), nn.ReLU())

    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.down = nn.ModuleList(map(pair, (1, 64, 128, 256, 512), (64, 128, 256, 512, 1024)))
            self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, 2) for c in (512, 256, 128, 64))
            self.up = nn.ModuleList(pair(2 * c, c) for c in (512, 256, 128, 64))
            self.mask = nn.Conv2d(64, 2, 1)

        def forward(self, x):
            skips = []
            for stage in self.down[:-1]:
                skips.append(stage(x))
                x = nn.functional.max_pool2d(skips[-1], 2)
            x = self.down[-1](x)
            for grow, stage in zip(self.grow, self.up, strict=True):
                x, skip = grow(x), skips.pop()
                for axis in (2, 3):
                    skip = skip.narrow(axis, (skip.shape[axis] - x.shape[axis]) // 2, x.shape[axis])
                x = stage(torch.cat([skip, x], 1))
            return self.mask(x)

    free = torch.export.Dim.AUTO
    with torch.device("meta"):
        torch.export.export(UNet(), (torch.empty(1, 1, 572, 572),), dynamic_shapes=({2: free, 3: free},))


def _small_unet():
    return runpy.run_path(str(ROOT / "examples/pytorch/unet.py"))["UNet"](3, 2).eval()


def export_small_unet():
    import torch

    free = torch.export.Dim.AUTO
    torch.export.export(_small_unet(), (torch.empty(2, 3, 64, 64),), dynamic_shapes=({0: free, 2: free, 3: free},))


def summarize_small_unet():
    """It answers for one size."""
    import torchinfo

    print(torchinfo.summary(_small_unet(), (1, 3, 64, 64), verbose=0))


def save_small_unet(path):
    import torch

    names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "N", 2: "H", 3: "W"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(_small_unet(), (torch.empty(2, 3, 64, 64),), path, dynamo=False, **names)


def infer_shapes(path):
    sys.modules["torch"] = None  # or onnxruntime's tools import it, which this does not need
    import onnx
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    print(SymbolicShapeInference.infer_shapes(onnx.load(path), auto_merge=True).graph.output)


def build_detectors():
    import yaml
    from ultralytics.nn.tasks import DetectionModel

    model = yaml.safe_load((ROOT / "benchmarks/detector.yaml").read_text())
    for scale in model["scales"]:
        DetectionModel({**model, "scale": scale}, verbose=False)


def forward_passes(name, rounds):
    """Prints the median seconds of convspec and of PyTorch, taking turns."""
    import numpy as np
    import torch
    import torchvision

    import convspec
    from convspec.execute.weights import random_weight, weight_shapes

    network = convspec.load(ROOT / f"examples/{name}.yaml")
    shapes = weight_shapes(network.graph)
    weights = {key: random_weight(key, shape, int(np.prod(shape[1:]))) for key, shape in shapes.items()}
    module = getattr(torchvision.models, name)().eval()
    x = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    times = [], []
    with torch.inference_mode():
        for _ in range(int(rounds)):
            runs = (lambda: convspec.run(network, x, weights), lambda: module(torch.from_numpy(x)))
            for taken, run in zip(times, runs, strict=True):
                time.sleep(0.2)  # or the other library's idle threads are still spinning
                run()
                start = time.perf_counter()
                run()
                taken.append(time.perf_counter() - start)
    print(*map(statistics.median, times))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
