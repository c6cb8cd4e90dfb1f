"""Small model files for the tests, and the arithmetic of their weights."""

import convspec
from convspec import readers
from convspec.diagnostics.source import Source
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "yolo_tiny.yaml"
OLDER = "depth_multiple: 1.0\nwidth_multiple: 1.0\nanchors: 2"
PYRAMID = (
    "[-1, 1, Conv, [16, 3, 8]]",
    "[-1, 1, Conv, [32, 3, 2]]",
    "[-1, 1, Conv, [64, 3, 2]]",
)
"""Rows 0, 1 and 2, with strides 8, 16 and 32."""
UP = "[-1, 1, nn.Upsample, [None, 2, nearest]]"
DETECT = "[[-1], 1, Detect, [nc]]"
ANCHORED = "[[-1], 1, Detect, [nc, anchors]]"


def join(number):
    return f"[[-1, {number}], 1, Concat, [1]]"


def text(*rows, top=""):
    *backbone, head = (f"  - {row}\n" for row in rows)
    return f"nc: 3\n{top}\nbackbone:\n{''.join(backbone)}head:\n{head}"


def networks(source, name="model.yaml", scale=None, config=None):
    return readers.read_text(Source(source, name), scale, config)


def check(*rows, top="", name="model.yaml", config=None, **settings):
    (network,) = networks(text(*rows, top=top), name, config=config)
    return convspec.check(network.with_settings(settings))


def errors(report):
    return [found for found in report.diagnostics if found.severity == "error"]


def rules(report):
    return [found.rule for found in report.diagnostics]


def unit(inputs, outputs, k=1, g=1):
    return outputs * (inputs // g) * k * k + 2 * outputs


def plain(inputs, outputs, k=1):
    return inputs * outputs * k * k + outputs


def tower(inputs, hidden, outputs):
    return unit(inputs, hidden, 3) + unit(hidden, hidden, 3) + plain(hidden, outputs)
