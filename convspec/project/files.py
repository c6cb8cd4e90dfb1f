"""Which files a command looks at."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from convspec.project.config import Config, Configs, absolute
from convspec.project.patterns import Patterns, ignored_above, ignored_in, left_out

SUFFIXES = (".yaml", ".yml", ".json")

_NEVER_ENTERED = {
    *(".git", ".hg", ".svn", ".ipynb_checkpoints", "__pycache__", "node_modules"),
    *(".eggs", ".nox", ".tox", ".venv", "site-packages", "venv"),
}
_MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}  # of an environment or a cache, whatever it is called


class Found(NamedTuple):
    path: Path
    config: Config
    may_be_other: bool
    """Nobody said that it is a network, so it is skipped if it is not one."""


def discover(paths: Sequence[str], *, skip_other: bool = False) -> list[Found]:
    """Each file once, sorted.

    A file that is named must be a network, and counts even if it is excluded. A hook names every file that changed,
    so `skip_other` lifts both.
    """
    configs = Configs()
    found: dict[Path, Found] = {}
    for path in map(Path, paths):
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
            for file in _walk(path, configs):
                found.setdefault(absolute(file.path), file)
        elif not (skip_other and is_excluded(path, configs.of_file(path))):
            found[absolute(path)] = Found(path, configs.of_file(path), may_be_other=skip_other)
    return sorted(found.values(), key=lambda file: file.path)


def is_excluded(path: Path, config: Config) -> bool:
    return bool(_exclusions(config).verdict(absolute(path)))


def _exclusions(config: Config) -> Patterns:
    return Patterns(config.root or Path(), config.exclude)


def _walk(root: Path, configs: Configs) -> Iterator[Found]:
    top = absolute(root)

    def in_force(patterns: Iterable[Patterns]) -> list[Patterns]:
        # Whoever names an ignored directory wants to see inside it.
        return [each for each in patterns if each.lines and not each.verdict(top, directory=True)]

    pending = [(root, in_force(ignored_above(top)))]
    while pending:
        folder, ignores = pending.pop()
        place = absolute(folder)
        config = configs.of_directory(place)
        try:
            entries = list(os.scandir(folder))
        except OSError:
            yield Found(folder, config, may_be_other=False)  # reading it will say what is wrong
            continue
        if folder != root and any(entry.name in _MARKS for entry in entries):
            continue
        ignores = in_force([ignored_in(place)]) + ignores
        excludes = in_force([_exclusions(config)])
        for entry in filter(_may_lead_to_a_network, entries):
            directory = entry.is_dir(follow_symlinks=False)
            if any(left_out(place / entry.name, patterns, directory=directory) for patterns in (ignores, excludes)):
                continue
            if directory:
                pending.append((folder / entry.name, ignores))
            else:
                yield Found(folder / entry.name, config, may_be_other=True)


def _may_lead_to_a_network(entry: os.DirEntry[str]) -> bool:
    """Not a pipe, which would block, nor a link that dangles, loops or leads to a directory."""
    if entry.is_dir(follow_symlinks=False):
        return entry.name not in _NEVER_ENTERED
    return entry.name.lower().endswith(SUFFIXES) and os.path.isfile(entry)  # noqa: PTH113
