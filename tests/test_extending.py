"""A new reader or lint rule is one new file, and nothing else changes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import convspec
from tests.support.specs import write

READER = '''\
from convspec.graph.network import Network
from convspec.readers.base import Reader


class Stack(Network):
    """Unpadded convolutions on a signal of length 8."""

    def __init__(self, source, kernels):
        self.path, self.source, self.kernels = source.path, source, kernels

    def names(self):
        return set()

    def lower(self, builder):
        x = builder.input("input", (1, 1, 8))
        for index, kernel in enumerate(self.kernels):
            (x,) = builder.add("conv1d", [x], {"filters": 1, "kernel": kernel}, f"conv{index}")
        builder.output("output", x)


class StackReader(Reader):
    def may_own(self, text):
        return "kernels" in text

    def owns_yaml(self, root):
        return "kernels" in root.values

    def read_yaml(self, source, root, scale, config):
        return [Stack(source, [int(item.text) for item in root.values["kernels"].items])]


READER = StackReader()
'''
RULE = '''\
"""warning: A kernel has an even size.

It has no centre.
"""

from convspec.layers.conv import Conv
from convspec.rules.context import Finding


def check(lint):
    return [Finding(node, "its kernel is even") for node, conv in lint.layers(Conv) if conv.kernel[0] % 2 == 0]
'''


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Runs a copy of the package that has the two new files."""
    root = tmp_path_factory.mktemp("extended")
    shutil.copytree(Path(convspec.__file__).parent, root / "convspec")
    write(root / "convspec", {"readers/stack/__init__.py": READER, "rules/checks/even_kernel.py": RULE})
    write(root, {"nets/short.yaml": "kernels: [5, 5]", "nets/even.yaml": "kernels: [3, 2]"})

    def run(*words):
        # `-OO` drops docstrings, and a rule's page must outlive that.
        return subprocess.run([sys.executable, "-OO", "-m", "convspec", *words], cwd=root, capture_output=True).stdout

    return run


def test_a_new_reader_and_a_new_rule_are_used(extended):
    results = json.loads(extended("check", "nets", "--format", "json"))["results"]
    found = [(Path(each["path"]).name, d["rule"], d["layer"]) for each in results for d in each["diagnostics"]]
    assert found == [("even.yaml", "even-kernel", "conv1"), ("short.yaml", "input-too-small", "conv1")]


def test_a_new_rule_is_in_the_manual(extended):
    assert b"It has no centre." in extended("explain", "even-kernel")
