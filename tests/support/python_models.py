"""The sound PyTorch models in tests/data/python, with slips put in, and small models written on the spot."""

import json
import re
import textwrap
from pathlib import Path

from tests.support import ROOT
from tests.support.commands import run

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def sound(name):
    return (ROOT / "tests" / "data" / "python" / f"{name}.py").read_text("utf-8")


def slipped(name, meant, typed):
    assert sound(name).count(meant) == 1
    return sound(name).replace(meant, typed)


def net(input, layers, forward):
    """A declared class, from the bodies of its two methods."""
    bodies = (textwrap.indent(textwrap.dedent(body).strip(), " " * 8) for body in (layers, forward))
    text = "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n{}\n"
    text += "\n    def forward(self, x):\n{}\n"
    return f"{HEAD}\n\n# convspec:\n#   input: {input}\n{text.format(*bodies)}"


def findings(text, *options):
    """Of `model.py` in the working directory, with this text."""
    Path("model.py").write_bytes(text.encode())
    (result,) = json.loads(run("check", "model.py", "--format", "json", *options)[1])["results"]
    return result["diagnostics"]


def fixed(text, *options):
    Path("model.py").write_bytes(text.encode())
    run("check", "model.py", "--fix", *options)
    return Path("model.py").read_bytes().decode()


def marks(text):
    """What `check` underlines in a model, with each mark's label. The finding's own has none."""
    Path("model.py").write_bytes(text.encode())
    found, source = {}, ""
    for line in run("check", "model.py")[1].splitlines():
        if mark := re.fullmatch(r" +\| +([-^]+) ?(.*)", line):
            found[source[slice(*mark.span(1))]] = mark[2]
        else:
            source = line
    return found


def output_in_pytorch(text, shape=None):
    """The shape that the file's last class gives for `shape`, or else for its declared input."""
    import torch

    exec(text, names := {})
    model = names[re.findall(r"^class (\w+)", text, re.MULTILINE)[-1]]()
    return list(model.eval()(torch.zeros(shape or json.loads(re.search(r"input: (.*\])", text)[1]))).shape)
