"""Another network class, read from its own code."""

import json

import pytest

from tests.readers.nnunet.plans import current, text
from tests.support.commands import run

pytestmark = pytest.mark.frameworks

CODE = """
import torch
from torch import nn

class Folding(nn.Module):
    def __init__(self, input_channels, num_classes, factor, nonlin, deep_supervision):
        super().__init__()
        self.down = nn.Conv2d(input_channels, 4, factor, factor)
        self.act = nonlin()
        self.up = nn.ConvTranspose2d(4, input_channels, factor, factor)
        self.out = nn.Conv2d(2 * input_channels, num_classes, 1)

    def forward(self, x):
        return self.out(torch.cat([x, self.up(self.act(self.down(x)))], 1))
"""


def own(patch, name="nets.Folding", **more):
    arguments = {"factor": 6, "nonlin": "torch.nn.ReLU"} | more
    architecture = {"network_class_name": name, "arch_kwargs": arguments, "_kw_requires_import": ["nonlin"]}
    return current(patch) | {"architecture": architecture}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nets.py").write_text(CODE)
    configurations = {
        "sound": own((12, 18)),
        "odd": own((12, 20)),
        "misspelt": own((12, 18), facter=2),
        "elsewhere": own((12, 18), "missing.Net"),
        "no_network": own((12, 18), "os.getcwd"),
        "other_norm": current(norm_op="torch.nn.modules.batchnorm.SyncBatchNorm", nonlin="torch.nn.Hardswish"),
    }
    (tmp_path / "plans.json").write_text(text(**configurations))


def results(*words):
    return {each["variant"]: each for each in json.loads(run(*words, "plans.json", "--format", "json")[1])["results"]}


def test_nothing_runs_unless_asked():
    found = results("check")
    assert {each["status"] for each in found.values()} == {"partial"}
    assert "--run-code" in found["odd"]["diagnostics"][0]["help"]


def test_verdicts_shapes_and_fixes():
    found = results("shapes", "--run-code", "--set", "classes=3")
    statuses = [each["status"] for each in found.values()]
    assert statuses == ["ok", "error", "error", "partial", "error", "ok"]
    assert found["sound"]["params"] == (36 * 4 + 4) + (4 * 36 + 1) + (2 * 3 + 3)
    (odd,) = found["odd"]["diagnostics"]
    assert "axis 1 is 20, and can be any multiple of 6" in odd["message"]
    assert [fix["edits"][0]["text"] for fix in odd["fixes"]] == ["18", "24"]
    assert "facter" in found["misspelt"]["diagnostics"][0]["message"]
    assert "`missing`" in found["elsewhere"]["diagnostics"][0]["notes"][0]


def test_sizes():
    assert "W is any multiple of 6" in run("sizes", "plans.json", "--run-code", "--configuration", "sound")[1]
