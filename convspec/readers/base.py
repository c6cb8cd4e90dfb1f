"""What a reader says about the files that are its own."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.readers.yaml.document import Table


class Reader:
    """A subclass defines the part that suits its files: binary, YAML, or other text.

    Every reader is asked about every file, so it imports the rest of its package only once a file is its own.
    """

    # Binary files

    suffix: str | None = None
    """A file named so is taken to be this reader's, if none knows it by its content."""

    def owns_binary(self, path: Path, head: bytes) -> bool:
        return False

    def read_binary(self, path: Path, head: bytes) -> Network:
        raise NotImplementedError

    # YAML, which is parsed once for all readers

    keys: tuple[set[str], ...] = ()
    """A file with all the top-level keys of one of these sets may be this reader's, even if it does not parse."""
    mark: str | None = None
    """A pattern that shows the same anywhere in a text whose top level cannot be told, such as one line of JSON."""

    def cleaned(self, source: Source) -> Source:
        """The text as the format's own loader would take it."""
        return source

    def owns_yaml(self, root: Table) -> bool:
        return False

    def read_yaml(self, source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
        raise NotImplementedError

    # Other text

    def read_text(self, source: Source) -> Network | None:
        """None if the text is not this reader's."""
        return None


@cache
def readers() -> list[Reader]:
    """The `READER` of each package beside this file that has one, by name."""
    names = sorted(path.parent.name for path in Path(__file__).parent.glob("*/__init__.py"))
    packages = (importlib.import_module(f"{__package__}.{name}") for name in names)
    return [package.READER for package in packages if hasattr(package, "READER")]
