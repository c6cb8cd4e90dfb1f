"""Importing this checks two small files. Each check is forked from a process that has, so none pays for first use."""

from convspec import checking, readers
from convspec.diagnostics.source import Source

_SPEC = """
convspec: 1
input: [N, 3, H, W]
sizes: {H: 7}
layers: [{type: conv2d, filters: 3, kernel: 2, stride: 2}, {type: upsample, scale: 2}, {type: add, from: [input, prev]}]
"""
_YOLO = """
nc: 1
backbone: [[-1, 1, Conv, [8, 3, 2]]]
head: [[[0], 1, Detect, [nc]]]
"""

for _text in (_SPEC, _YOLO):
    for _network in readers.read_text(Source(_text)):
        checking.check(_network)
