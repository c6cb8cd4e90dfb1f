"""Forks to test with: a changed copy of the installed ultralytics package, and a small one in the manner of YOLOv5."""

import importlib.util
import shutil
from pathlib import Path

_MODULES = '''

class Gate(torch.nn.Module):
    """Its channels are written out."""

    def __init__(self, channels):
        super().__init__()
        self.fc = torch.nn.Conv2d(channels, channels, 1)

    def forward(self, x):
        return x * self.fc(x.mean((2, 3), keepdim=True)).sigmoid()


class Thin(torch.nn.Module):
    def __init__(self, c1, c2, k=1, s=1):
        super().__init__()
        self.conv = torch.nn.Conv2d(c1, c2, k, s, k // 2, bias=False)
        self.only_in_training = torch.nn.Linear(1, 1)

    def forward(self, x):
        return self.conv(x)


class Blend(torch.nn.Module):
    def forward(self, xs):
        return torch.cat(xs, 1)
'''
_CHANGES = {
    "depth, width, max_channels = scales[scale]": "depth, width, max_channels, _ = scales[scale]",
    "if m in base_modules:": "if m in base_modules or m in (Thin, RepConv):",
    "elif m is Concat:": "elif m in (Concat, Blend):",
}


def of_ultralytics(folder):
    installed = Path(importlib.util.find_spec("ultralytics").origin).parent
    shutil.copytree(installed, folder / "ultralytics", ignore=shutil.ignore_patterns("__pycache__", "assets"))
    tasks = folder / "ultralytics" / "nn" / "tasks.py"
    text = tasks.read_text(encoding="utf-8")
    for old, new in _CHANGES.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    tasks.write_text(text + _MODULES, encoding="utf-8")


OLDER = '''
import torch
from torch import nn


class Conv(nn.Conv2d):
    def __init__(self, c1, c2, k=1, s=1):
        super().__init__(c1, c2, k, s, k // 2)


class Concat(nn.Module):
    def __init__(self, axis):
        super().__init__()

    def forward(self, xs):
        return torch.cat(xs, 1)


class Pyramid(nn.Module):
    """A backbone that takes a row number for each of its three outputs."""

    def __init__(self, c1, c2):
        super().__init__()
        self.stages = nn.ModuleList([Conv(c1, c2, 3, 8), Conv(c2, c2, 3, 2), Conv(c2, c2, 3, 2)])

    def forward(self, x):
        return [x := stage(x) for stage in self.stages]


class Mirror(nn.Conv2d):
    """It needs a map of 3 by 3."""

    def __init__(self, c1, c2):
        super().__init__(c1, c2, 5, 1, 2, padding_mode="reflect")


class Cut(nn.Module):
    """It takes any size, but by arithmetic that no formula follows."""

    def __init__(self, c1, c2):
        super().__init__()

    def forward(self, x):
        return x[..., : 1 << x.shape[-1].bit_length()]


class Placed(nn.Module):
    """It has something to add to each of so many positions."""

    def __init__(self, c1, c2, count):
        super().__init__()
        self.table = nn.Parameter(torch.zeros(count))

    def forward(self, x):
        return (x.flatten(2) + self.table[: x.shape[2] * x.shape[3]]).view(x.shape)


class Detect(nn.Module):
    def __init__(self, nc, anchors, channels):
        super().__init__()
        self.m = nn.ModuleList(Conv(count, anchors * (nc + 5)) for count in channels)

    def forward(self, xs):
        return [conv(x) for conv, x in zip(self.m, xs)]


class Model(nn.Module):
    def __init__(self, cfg, ch=3):
        super().__init__()
        self.model = parse_model(cfg, [cfg.get("ch", ch)])
        self.stride = torch.tensor([256 / y.shape[2] for y in self(torch.zeros(1, cfg.get("ch", ch), 256, 256))])

    def forward(self, x):
        kept = []
        for m in self.model:
            if m.f != -1:
                x = kept[m.f] if isinstance(m.f, int) else [x if f == -1 else kept[f] for f in m.f]
            x = m(x)
            kept += x if isinstance(m, Pyramid) else [x]
            x = kept[-1]
        return x


def parse_model(d, ch):
    layers, counts = [], []
    for f, _, name, args in d["backbone"] + d["head"]:
        kind, known = eval(name), counts or ch
        if kind is Detect:
            layer, count = Detect(d["nc"], d["anchors"], [known[x] for x in f]), 0
        elif kind is Concat:
            layer, count = Concat(*args), sum(known[x] for x in f)
        elif kind is nn.Upsample:
            layer, count = nn.Upsample(None, args[1]), known[f]
        else:
            layer, count = kind(known[f], *args), args[0]
        counts += [count] * (3 if kind is Pyramid else 1)
        layer.f, layer.i = f, len(counts) - 1
        layers.append(layer)
    return nn.Sequential(*layers)
'''


def of_yolov5(folder, code=OLDER):
    (folder / "models").mkdir()
    (folder / "models" / "yolo.py").write_text(code)
