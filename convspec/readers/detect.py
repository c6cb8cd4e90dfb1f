"""Tells a network's YAML from all the other YAML and JSON in a repository."""

from __future__ import annotations

import json
import re

from convspec import limits
from convspec.diagnostics import NetworkError, Span, fault
from convspec.diagnostics.source import Source
from convspec.readers.base import Reader, readers
from convspec.readers.yaml import document
from convspec.readers.yaml.document import Node, Table

_LARGE = 2**16  # characters; above this, parsing a file only to skip it would be felt
_KEY = r"""["']?(\w+)["']?[ \t]*:"""
_FIRST_ENTRY = re.compile(rf"^([ \t]*+)(?:(- )|{_KEY})", re.MULTILINE)
_AFTER_BRACE = re.compile(rf"\s*+\{{\s*+{_KEY}")


class NotANetwork(NetworkError):
    """The file is something else, which a directory walk or the hook skips."""

    def explained(self) -> NetworkError:
        """For a file that is not to be skipped. It may not be parsed yet, and a failure there is the better cause."""
        source = self.source
        if source and self.diagnostics[0].rule == "schema" and source.path.lower().endswith((".yaml", ".yml", ".json")):
            try:
                document.parse(source, any_tag=True)
            except NetworkError as error:
                return error
        return self


def network_root(source: Source) -> tuple[Reader, Table]:
    """A network's reader and its top level. A broken one raises a `NetworkError` that is not `NotANetwork`."""
    if not _may_be_a_network(source.text):
        raise _not_a_network(source)
    try:
        roots = document.parse(source)
    except NetworkError as error:
        if _is_a_broken_network(source, error):
            raise
        raise NotANetwork(*error.diagnostics) from None
    found = _networks(roots)
    if not found:
        raise _not_a_network(source)
    if len(roots) > 1:
        raise fault("yaml-syntax", "a network file holds one YAML document, and this is a second", roots[1].span)
    return found[0]


def _networks(roots: list[Node]) -> list[tuple[Reader, Table]]:
    tables = [root for root in roots if isinstance(root, Table)]
    return [(reader, root) for root in tables for reader in readers() if reader.owns_yaml(root)]


def _may_be_a_network(text: str) -> bool:
    """False only where that is sure without parsing the YAML."""
    lower = text.lower()
    if not _suggest_a_network(lower):
        return False
    if len(text) <= _LARGE or _suggest_a_network(_line_keys(text)):
        return True
    if len(text) > limits.FILE_BYTES or not text.lstrip().startswith(("{", "[")):
        return _is_marked(lower)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return True
    return isinstance(data, dict) and _suggest_a_network({key.lower() for key in data})


def _is_a_broken_network(source: Source, error: NetworkError) -> bool:
    if error.diagnostics[0].rule != "limit-exceeded":
        try:
            return bool(_networks(document.parse(source, any_tag=True)))
        except NetworkError:
            pass
    return _suggest_a_network(_line_keys(source.text)) or _is_marked(source.text.lower())


def _is_marked(text: str) -> bool:
    return any(reader.mark and re.search(reader.mark, text) for reader in readers())


def _line_keys(text: str) -> set[str]:
    """The keys that start a line, at the margin or as far in as the file's first key."""
    text = text.replace("\r", "\n")
    first = _FIRST_ENTRY.search(text)
    indent = first[1] if first and not first[2] else ""
    keys = re.findall(f"^(?:[ \t]{{{len(indent)}}})?{_KEY}", text, re.MULTILINE)
    if opening := _AFTER_BRACE.match(text):
        keys.append(opening[1])
    return {key.lower() for key in keys}


def _suggest_a_network(found: str | set[str]) -> bool:
    """`found` is a file's keys, or its whole text."""
    return any(all(key in found for key in keys) for reader in readers() for keys in reader.keys)


def _not_a_network(source: Source) -> NotANetwork:
    if not source.text.strip():
        return NotANetwork(*fault("schema", "the file is empty", Span(1, 1, 1, 1)).diagnostics)
    if not "".join(source.text[:1000].split()).isprintable():
        return NotANetwork(*fault("yaml-syntax", "the file is binary, not YAML text").diagnostics)
    hint = "a spec has the keys `convspec: 1`, `input` and `layers`"
    return NotANetwork(*fault("schema", "this file is not a network", Span(1, 1, 1, 2), hint).diagnostics)
