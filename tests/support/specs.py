"""Small specs for the tests of the reader and of the command line."""

import json

import convspec
from tests.support.commands import run

HEAD = "convspec: 1\ninput: [1, 3, 32, 32]\n"
SOUND = HEAD + "layers:\n  - {type: conv2d, filters: 8, kernel: 3}\n"
BROKEN = HEAD + "layers:\n  - {type: conv2d, filters: 8, kernel: 33}\n"
PARTIAL = HEAD + "layers:\n  - {type: opaque, shape: [1, 10]}\n"
# Line 5 adds [1, 8] to [1, 8, 8, 8], which gets the warning `accidental-broadcast`.
WARNED = """\
convspec: 1
input: [1, 8, 8, 8]
layers:
  - {name: mean, type: global_avg_pool}
  - {name: sum, type: add, from: [input, mean]}
"""
YOLO = """\
nc: 2
scales:
  n: [0.5, 0.25, 1024]
  s: [0.5, 0.5, 1024]
backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Conv, [128, 3, 2]]
head:
  - [[1], 1, Detect, [nc]]
"""
# Its first head row is left to fill in.
YOLO_WITH_NECK = """
nc: 3
scales: {n: [0.5, 0.25, 512], s: [0.5, 0.5, 512]}
backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 2, C2f, [128, True]]
  - [-1, 1, Conv, [256, 3, 2]]
head:
  - [-1, 1, %s]
  - [[-1, 2], 1, Concat, [1]]
  - [[5, 3], 1, Detect, [nc]]
"""


def spec(*layers, top="", head=HEAD):
    return f"{head}{top}\nlayers:\n" + "".join(f"  - {layer}\n" for layer in layers)


def graph_of(text, **settings):
    report = convspec.shapes(convspec.loads(text, settings=settings))
    assert report.ok, report.diagnostics
    return report.graph


def shape_of(text, **settings):
    (output,) = graph_of(text, **settings).outputs.values()
    return [size if isinstance(size, int) else str(size) for size in output.shape]


def errors_of(text):
    try:
        diagnostics = convspec.check(convspec.loads(text)).diagnostics
    except convspec.NetworkError as error:
        diagnostics = error.diagnostics
    return [found for found in diagnostics if found.severity == "error"]


def words_of(found):
    return " ".join([found.message, *found.help])


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def results(*words):
    """The exit status, and the JSON results."""
    status, printed = run(*words, "--format", "json")
    return status, json.loads(printed)["results"]


def rules_in(result):
    return [found["rule"] for found in result["diagnostics"] if found["severity"] != "info"]
