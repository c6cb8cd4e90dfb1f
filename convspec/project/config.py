"""The `[tool.convspec]` table of pyproject.toml."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from convspec.diagnostics import UsageError
from convspec.diagnostics.words import did_you_mean, quoted, shortened

_READERS_KEYS = ("modules", "yolo-repository")  # checked by the reader that uses them
_KEYS = ("select", "ignore", "exclude", "strict", *_READERS_KEYS)


class Config(NamedTuple):
    root: Path | None = None
    """The directory of the pyproject.toml."""
    select: frozenset[str] | None = None
    """None selects every rule."""
    ignore: frozenset[str] = frozenset()
    exclude: tuple[str, ...] = ()
    strict: bool = False
    table: Mapping[str, Any] = {}
    """For the readers: the table as written, and under `root` the directory that its paths start from."""

    def enables(self, rule: str) -> bool:
        return rule not in self.ignore and (self.select is None or rule in self.select)


DEFAULT = Config()


class Configs:
    """Finds the nearest pyproject.toml that has a `[tool.convspec]` table, reading each only once."""

    def __init__(self) -> None:
        self._by_directory: dict[Path, Config] = {}

    def of_file(self, path: str | os.PathLike[str]) -> Config:
        return self.of_directory(absolute(path).parent)

    def of_directory(self, directory: Path) -> Config:
        """`directory` is absolute."""
        if directory not in self._by_directory:
            found = _read(directory / "pyproject.toml")
            if found is None:
                found = DEFAULT if directory.parent == directory else self.of_directory(directory.parent)
            self._by_directory[directory] = found
        return self._by_directory[directory]


def config_for(path: str | os.PathLike[str]) -> Config:
    """The configuration that applies to a file. Raises `UsageError` if it is malformed."""
    return Configs().of_file(path)


def absolute(path: str | os.PathLike[str]) -> Path:
    """Without `..`, but with links left as they are: a linked file belongs to the project that holds the link."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _read(path: Path) -> Config | None:
    try:
        data = path.read_bytes() if os.path.isfile(path) else b""  # noqa: PTH113 (Path.is_file can raise)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if b"convspec" not in data:  # some other project's, which may even be a template
        return None
    import tomllib

    try:
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    if not isinstance(tools, dict) or "convspec" not in tools:
        return None
    try:
        return _config(tools["convspec"], path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: [tool.convspec]: {error}") from None


def _config(table: Any, root: Path) -> Config:
    if not isinstance(table, dict):
        raise UsageError("it must be a table")
    for key in table:
        if key not in _KEYS:
            hint = did_you_mean(key, _KEYS) or f"; the keys are {quoted(_KEYS)}"
            raise UsageError(f"unknown key `{shortened(key)}`{hint}")
    if not isinstance(strict := table.get("strict", False), bool):
        raise UsageError("`strict` must be true or false, without quotes")
    select, ignore, exclude = (_strings(table, key) for key in ("select", "ignore", "exclude"))
    for key, names in (("select", select), ("ignore", ignore)):
        for name in names:
            if problem := rule_problem(name, silenced=key == "ignore"):
                raise UsageError(f"`{key}`: {problem}")
    selected = frozenset(select) if "select" in table else None
    return Config(root, selected, frozenset(ignore), exclude, strict, {**table, "root": root})


def _strings(table: Mapping[str, Any], key: str) -> tuple[str, ...]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise UsageError(f'`{key}` must be a list of strings, as in `{key} = ["..."]`')
    return tuple(value)


def rule_problem(name: str, *, silenced: bool) -> str | None:
    """Why a rule cannot be selected, or silenced, by this name."""
    from convspec.rules import catalog

    if name not in catalog.names():
        hint = did_you_mean(name, catalog.names()) or "; `convspec explain` lists the rules"
        return f"unknown rule `{shortened(name)}`{hint}"
    if silenced and catalog.rule(name).severity == "error":
        return f"`{name}` is an error, and only warnings and info can be ignored"
    return None
