"""Generated specs and models for the benchmark."""

import yaml


def _text(layers, shape, **top):
    return yaml.safe_dump({"convspec": 1, "input": shape, **top, "layers": layers}, default_flow_style=None)


def _conv(**options):
    return {"type": "conv2d", "filters": 8, "kernel": 3, "padding": 1, **options}


def small(index):
    """A classifier that differs from every other in its size and widths."""
    stages = [
        [_conv(filters=8 + index + stage), {"type": "relu"}, {"type": "max_pool2d", "kernel": 2}] for stage in range(3)
    ]
    head = [{"type": "flatten"}, {"type": "dense", "units": 10 + index}]
    return _text([layer for stage in stages for layer in stage] + head, [1, 3, 32 + 8 * index, 64])


def long(count, free):
    """Residual blocks, each written out with names of its own."""
    layers = [_conv(name="sum0")]
    for index in range(count // 4):
        merge = {"name": f"sum{index + 1}", "type": "add", "from": ["prev", f"sum{index}"]}
        layers += [_conv(name=f"a{index}"), {"type": "relu"}, _conv(name=f"b{index}"), merge]
    return _text(layers, ["N", 3, "H", "W"] if free else [1, 3, 64, 64])


def unet(levels):
    layers = [_conv(name="e0")]
    for level in range(levels):
        layers += [{"type": "max_pool2d", "kernel": 2}, _conv(), _conv(name=f"e{level + 1}")]
    for level in reversed(range(levels)):
        grow = {"type": "conv_transpose2d", "filters": 8, "kernel": 2, "stride": 2}
        layers += [grow, {"type": "concat", "from": [f"e{level}", "prev"]}, _conv(), _conv()]
    return _text(layers, ["N", 3, "H", "W"])


def twenty_unknowns():
    """Twenty paddings along a chain with three strides, which only the last layer constrains."""
    layers = [_conv(kernel=5, padding=f"p{index}", stride=2 if index % 7 == 3 else 1) for index in range(20)]
    layers[-1]["expect"] = [1, 8, "H // 8", "H // 8"]
    unknowns = {f"p{index}": {"min": 0, "max": 9} for index in range(20)}
    return _text(layers, [1, 3, "H", "H"], sizes={"H": {"min": 64, "multiple_of": 16}}, unknowns=unknowns)


BILLION = """\
from torch import nn


class Large(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 2048, 16, stride=16)
        self.body = nn.TransformerEncoder(nn.TransformerEncoderLayer(2048, 16, 8192, batch_first=True), 20)

    def forward(self, x):
        return self.body(self.patches(x).flatten(2).transpose(1, 2)).mean(1)
"""
