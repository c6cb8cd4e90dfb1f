"""The commands in the manual that run a model's code."""

import runpy

import pytest

import convspec
from tests.support import ROOT
from tests.support.manual import fenced, run_as_shown, shown_commands

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("steps", list(shown_commands(with_frameworks=True)))
def test_a_shown_command_prints_what_is_shown(steps, monkeypatch):
    monkeypatch.chdir(ROOT)
    run_as_shown(steps)


def test_the_example_of_from_torch_runs(capsys):
    names = runpy.run_path(str(ROOT / "examples/pytorch/unet.py")) | {"convspec": convspec}
    exec(fenced(ROOT / "docs/python-models.md", "python")[-1], names)
    assert "N is any size\nH is any size from 16" in capsys.readouterr().out
