"""Lets a folder of modules be its own list, so that adding one touches nothing else."""

from __future__ import annotations

import os


def modules_in(folder: str) -> list[str]:
    """Their names, sorted. It imports none of them, nor pathlib or pkgutil, which `--help` would feel."""
    files = os.listdir(folder)  # noqa: PTH208
    return sorted(name.removesuffix(".py") for name in files if name.endswith(".py") and name[0].isalpha())
