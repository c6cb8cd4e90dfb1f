import shutil
import sys

import pytest

from tests.support import ROOT


@pytest.fixture
def project(tmp_path):
    """A broken spec, a broken model, and an environment whose interpreter leaves the file `ran` when it is used."""
    root = tmp_path / "my net"
    (root / ".venv/bin").mkdir(parents=True)
    (root / "pyproject.toml").touch()
    shutil.copy(ROOT / "examples/broken/mistyped_stride.yaml", root / "net.yaml")
    shutil.copy(ROOT / "examples/broken/lenet.py", root / "model.py")
    for name, words in {"python": "", "convspec": "-P -m convspec"}.items():
        (script := root / ".venv/bin" / name).write_text(
            f'#!/bin/sh\ntouch "{tmp_path}/ran"\nexec "{sys.executable}" {words} "$@"\n'
        )
        script.chmod(0o755)
    return root
