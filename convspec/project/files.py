"""Which files a command looks at."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from convspec.project.config import Config, Configs, absolute
from convspec.readers.python.comments import may_declare
from convspec.readers.python.target import Target, named_by

if TYPE_CHECKING:
    from pathspec import PathSpec

SUFFIXES = (".yaml", ".yml", ".json", ".onnx", ".keras", ".h5", ".hdf5")

_ENVIRONMENTS = {
    *(".git", ".hg", ".svn", ".ipynb_checkpoints", "__pycache__", "node_modules"),
    *(".eggs", ".nox", ".tox", ".venv", "site-packages", "venv"),
}
_MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}  # of an environment or a cache, whatever it is called


class ProjectFile(NamedTuple):
    """A file to work on, with the settings that apply to it."""

    path: Path
    config: Config
    may_be_other: bool
    """Nobody said that it is a network, so it is skipped if it is not one."""
    target: Target | None = None
    """For a model in Python."""


def discover(paths: Sequence[str], *, skip_other: bool = False, run_code: bool = False) -> list[ProjectFile]:
    """Each file, and each model that is named in one, once and sorted.

    A file that is named must be a network, and counts even if it is excluded. A hook names every file that changed,
    so `skip_other` lifts both, and naming Python does not ask for it to be run. `run_code` adds the Python files
    that declare models.
    """
    configs = Configs()
    found: dict[tuple[Path, str], ProjectFile] = {}
    for text in paths:
        path, target = Path(text), named_by(text)
        if target and (target.name or not skip_other):
            if run_code or not skip_other:
                path = Path(target.place)
                found[absolute(path), target.call] = ProjectFile(path, configs.of_file(path), False, target)
        elif os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
            for file in _walk(path, configs, (*SUFFIXES, ".py") if run_code else SUFFIXES):
                if not file.path.name.lower().endswith(".py") or may_declare(file.path):
                    found.setdefault((absolute(file.path), ""), with_target(file))
        elif target and not (run_code and may_declare(path)):
            continue
        elif not (skip_other and is_excluded(path, configs.of_file(path))):
            found[absolute(path), ""] = ProjectFile(path, configs.of_file(path), skip_other, target)
    return [found[key] for key in sorted(found, key=lambda key: (found[key].path, key[1]))]


def with_target(file: ProjectFile) -> ProjectFile:
    """A Python file stands for the models that it declares."""
    return file._replace(target=Target(str(file.path))) if file.path.suffix == ".py" else file


def is_excluded(path: Path, config: Config) -> bool:
    return bool(_exclusions(config).verdict(absolute(path)))


class _Patterns(NamedTuple):
    """Lines as in .gitignore, and the directory that they start from."""

    base: Path
    lines: tuple[str, ...]

    def verdict(self, path: Path, *, directory: bool = False) -> bool | None:
        """True to leave `path` out, False to keep it, None if no pattern matches."""
        if not self.lines or path == self.base or not path.is_relative_to(self.base):
            return None
        relative = path.relative_to(self.base).as_posix()
        return _compiled(self.lines).check_file(f"{relative}/" if directory else relative).include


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


def _exclusions(config: Config) -> _Patterns:
    return _Patterns(config.root or Path(), config.exclude)


class _GitListing(NamedTuple):
    """What git says about the absolute paths below a directory."""

    tracked: frozenset[Path]
    """With the directories that lead to them."""
    ignored: frozenset[Path]


def _ask_git(directory: Path, suffixes: tuple[str, ...]) -> _GitListing:
    """Where git is missing or will not answer, any file may be tracked, so none is ignored."""
    import subprocess

    # Inside a hook these name the repository relative to its root.
    unset = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}

    def names(*words: str) -> list[str]:
        command = ["git", "-c", "core.fsmonitor=", *words]  # a repository's settings must not start a program
        try:
            listing = subprocess.run(command, cwd=directory, env=environment, capture_output=True).stdout
        except OSError:
            return []
        return [name for name in os.fsdecode(listing).split("\0") if name]

    files = [Path(name) for name in names("ls-files", "-z") if name.lower().endswith(suffixes)]
    tracked = frozenset(directory / path for file in files for path in (file, *file.parents))
    # Whoever names an ignored directory wants to see inside it.
    if not os.path.lexists(directory / ".git") and names("check-ignore", "--no-index", str(directory.resolve())):
        return _GitListing(tracked, frozenset())
    ignored = names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return _GitListing(tracked, frozenset(directory / name for name in ignored))


def _walk(root: Path, configs: Configs, suffixes: tuple[str, ...]) -> Iterator[ProjectFile]:
    top = absolute(root)
    in_repository = any(os.path.lexists(folder / ".git") for folder in top.parents)
    # Outside a repository, as in an unpacked archive, there are only the .gitignore files, nearest first.
    pending: list[tuple[Path, _GitListing | None, list[_Patterns]]] = [(root, None, [])]
    while pending:
        folder, git, ignores = pending.pop()
        place = absolute(folder)
        is_untracked = folder != root and not (git and place in git.tracked)
        if is_untracked and folder.name in _ENVIRONMENTS:
            continue
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError:
            yield ProjectFile(
                folder, configs.of_directory(place), may_be_other=False
            )  # reading it will say what is wrong
            continue
        if is_untracked and not _MARKS.isdisjoint(entries):
            continue
        if ".git" in entries or (folder == root and in_repository):
            git, ignores = _ask_git(place, suffixes), []
        elif git is None and ".gitignore" in entries:
            ignores = [_gitignore(place), *ignores]
        config = configs.of_directory(place)
        excludes = _exclusions(config)
        named_anyway = excludes.verdict(top, directory=True)
        for name, entry in entries.items():
            directory, path = entry.is_dir(follow_symlinks=False), place / name
            # A pipe would block, and a link may dangle, loop or lead to a directory.
            if not directory and not (name.lower().endswith(suffixes) and os.path.isfile(entry)):  # noqa: PTH113
                continue
            verdicts = (patterns.verdict(path, directory=directory) for patterns in ignores)
            ignored = path in git.ignored if git else next((each for each in verdicts if each is not None), False)
            if ignored or (not named_anyway and excludes.verdict(path, directory=directory)):
                continue
            if directory:
                pending.append((folder / name, git, ignores))
            else:
                yield ProjectFile(folder / name, config, may_be_other=True)


def _gitignore(directory: Path) -> _Patterns:
    with suppress(OSError):  # at worst more files are checked
        if (file := directory / ".gitignore").is_file():
            return _Patterns(directory, tuple(file.read_text("utf-8-sig", "replace").splitlines()))
    return _Patterns(directory, ())
