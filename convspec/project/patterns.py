"""Patterns as in .gitignore: those of a repository, and those under `exclude`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import PathSpec


class Patterns(NamedTuple):
    base: Path
    """The directory that they start from."""
    lines: tuple[str, ...]

    def verdict(self, path: Path, *, directory: bool = False) -> bool | None:
        """True to leave `path` out, False to keep it, None if no pattern speaks of it."""
        if not self.lines or path == self.base or not path.is_relative_to(self.base):
            return None
        relative = path.relative_to(self.base).as_posix()
        return _compiled(self.lines).check_file(f"{relative}/" if directory else relative).include


def left_out(path: Path, patterns: Iterable[Patterns], *, directory: bool) -> bool:
    """The first of `patterns` that speaks of `path` decides."""
    verdicts = (each.verdict(path, directory=directory) for each in patterns)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def ignored_in(directory: Path) -> Patterns:
    lines: list[str] = []
    for file in (directory / ".git" / "info" / "exclude", directory / ".gitignore"):
        with suppress(OSError):  # at worst more files are checked
            if file.is_file():
                lines += file.read_text("utf-8-sig", "replace").splitlines()
    return Patterns(directory, tuple(lines))


def ignored_above(directory: Path) -> Iterator[Patterns]:
    """Nearest first, up to the repository's root or, outside a repository, the working directory."""
    chain = [directory, *directory.parents]
    top = next((folder for folder in chain if os.path.lexists(folder / ".git")), Path.cwd())
    if top in chain:
        yield from (ignored_in(folder) for folder in directory.parents if folder.is_relative_to(top))


@cache
def _compiled(lines: tuple[str, ...]) -> PathSpec:  # type: ignore[type-arg]
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error):
            return False  # git lets such a pattern match nothing
        return True

    return GitIgnoreSpec.from_lines(filter(is_valid, lines))
