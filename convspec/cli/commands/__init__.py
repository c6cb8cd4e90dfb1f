"""Every module here is a command, with `add_arguments(parser)`, `run(args)` and a docstring that is its help.

Each imports the library inside `run`, so that its `--help` is quick.
"""

from __future__ import annotations

import importlib
from pathlib import Path
from types import ModuleType

_HERE = Path(__file__).parent

NAMES = sorted(path.stem for path in _HERE.glob("[a-z]*.py"))


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def summary(name: str) -> str:
    """The first line of its docstring, read from the file so that listing the commands imports none."""
    with (_HERE / f"{name}.py").open(encoding="utf-8") as file:
        return file.readline().strip('"\n')
