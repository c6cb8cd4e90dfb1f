"""Every module here is a command, with `add_arguments(parser)`, `run(args)` and a docstring that is its help.

Each imports the library inside `run`, so that its `--help` is quick.
"""

from __future__ import annotations

import importlib
from types import ModuleType

from convspec.folders import modules_in

NAMES = modules_in(__path__[0])


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def summary(name: str) -> str:
    """The first line of its docstring, read from the file so that listing the commands imports none."""
    with open(f"{__path__[0]}/{name}.py", encoding="utf-8") as file:  # noqa: PTH123 (importing pathlib is felt)
        return file.readline().strip('"\n')
