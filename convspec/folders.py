"""Questions about folders of modules."""

from __future__ import annotations

import os

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (os.__file__, __file__))
_PACKAGES = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))


def modules_in(folder: str) -> list[str]:
    """Their names, sorted, so that a folder can be its own list. It imports none of them, nor pathlib or pkgutil."""
    files = os.listdir(folder)
    return sorted(name.removesuffix(".py") for name in files if name.endswith(".py") and name[0].isalpha())


def is_installed(file: str | os.PathLike[str]) -> bool:
    """Whether it is Python's, convspec's or a library's, rather than the user's own."""
    path = os.fspath(file) + os.sep
    return path.startswith(("<", *_LIBRARIES)) or is_in_site_packages(path)


def is_in_site_packages(file: str) -> bool:
    return any(name in file for name in _PACKAGES)
