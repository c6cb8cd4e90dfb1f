"""Finds the parser that a file is for, where a project has one of its own. Nothing is run."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import NamedTuple

PACKAGE, REPOSITORY = "ultralytics.nn.tasks", "models.yolo"
LIBRARIES = {PACKAGE: ("cv2", "torchvision"), REPOSITORY: ("cv2", "torchvision", "pandas", "seaborn")}
"""What the forks of each import. That takes longer than reading a model, so it is done once for all files."""


class ProjectParser(NamedTuple):
    root: Path
    """The folder from which it is imported."""
    module: str

    @property
    def file(self) -> Path:
        return self.root / f"{self.module.replace('.', '/')}.py"


def around(path: str) -> list[ProjectParser]:
    """Those in the folders above the file, the nearest first, and then in and above the working directory."""
    starts = Path(os.path.abspath(path)).parent, Path.cwd()  # noqa: PTH100
    folders = dict.fromkeys(folder for start in starts for folder in _up_to_the_top(start))
    candidates = (ProjectParser(folder, module) for folder in folders for module in (PACKAGE, REPOSITORY))
    return [one for one in candidates if os.path.isfile(one.file) and b"parse_model" in one.file.read_bytes()]  # noqa: PTH113


def installed() -> list[ProjectParser]:
    """The ultralytics package, which people also patch where it is installed."""
    spec = importlib.util.find_spec("ultralytics")
    return [ProjectParser(Path(spec.origin).parents[1], PACKAGE)] if spec and spec.origin else []


def _up_to_the_top(start: Path) -> list[Path]:
    """No further than the top of a Git repository."""
    folders = [start, *start.parents]
    top = next((index for index, folder in enumerate(folders) if os.path.exists(folder / ".git")), len(folders))  # noqa: PTH110
    return folders[: top + 1]
