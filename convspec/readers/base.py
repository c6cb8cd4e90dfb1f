"""What a reader says about the files that are its own."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec.diagnostics import UsageError

if TYPE_CHECKING:
    from convspec.diagnostics.source import Source
    from convspec.graph.network import Network
    from convspec.readers.yaml.document import Table


class Reader:
    """A subclass defines the part that suits its files: binary, YAML, or other text.

    Every reader is asked about every file, so it imports the rest of its package only once a file is its own.
    """

    # Binary files

    suffixes: tuple[str, ...] = ()
    """A file named so is taken to be this reader's, if none knows it by its content."""

    def owns_binary(self, path: Path, head: bytes) -> bool:
        return False

    def read_binary(self, path: Path, head: bytes) -> Network:
        raise NotImplementedError

    # YAML, which is parsed once for all readers

    def may_own(self, text: str) -> bool:
        """A quick test of the text, False only if `owns_yaml` is sure to be, so that most files are never parsed."""
        return False

    def owns_unparsed(self, text: str, top: Mapping[str, str]) -> bool:
        """`owns_yaml` for a text that is broken or large. `top` maps each top-level key to the word after it."""
        return False

    def cleaned(self, source: Source) -> Source:
        """The text as the format's own loader would take it."""
        return source

    def owns_yaml(self, root: Table) -> bool:
        return False

    def read_yaml(self, source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
        raise NotImplementedError

    # Other text

    def read_text(self, source: Source) -> Network | None:
        """The network in a text that is no YAML. None if the text is not this reader's."""
        return None


@cache
def readers() -> list[Reader]:
    """The `READER` of each package beside this file that has one, by name."""
    names = sorted(path.parent.name for path in Path(__file__).parent.glob("*/__init__.py"))
    packages = (importlib.import_module(f"{__package__}.{name}") for name in names)
    return [package.READER for package in packages if hasattr(package, "READER")]


def count_setting(name: str, value: int | str) -> int:
    """The value that a setting gives to a number of channels or classes."""
    if not isinstance(value, int) or value < 1:
        raise UsageError(f"cannot set `{name}` to `{value}`: it must be a whole number from 1")
    return value
