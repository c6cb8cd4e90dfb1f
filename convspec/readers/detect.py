"""Tells a network's YAML from all the other YAML and JSON in a repository."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from convspec import limits
from convspec.diagnostics import NetworkError, Span, UsageError, fault
from convspec.diagnostics.source import Source
from convspec.readers.base import Reader, readers
from convspec.readers.yaml import document
from convspec.readers.yaml.document import Node, Table

_LARGE = 2**16  # characters; above this, parsing a file only to skip it would be felt
_KEY = r"""["']?(\w++)["']?[ \t]*+:(?=[ \t]*+["']?([\w.]*))"""  # and the word after it
_FIRST_ENTRY = re.compile(rf"^([ \t]*+)(?:(- )|{_KEY})", re.MULTILINE)
_OPENS_WITH_BRACE = re.compile(r"(?:\s|(?:#|//).*+)*+(?=\{)")
_FLOW_TOKEN = re.compile(rf'\{{|\}}|(?<!\w){_KEY}|"(?:[^"\\\n]|\\.)*+"')
_PLACEHOLDER = re.compile(r"\{%|\{\{[^{}:]*\}\}")  # of Jinja and of Go's templates


class NotANetwork(NetworkError):
    """The file is something else, which a directory walk or the hook skips."""

    def explained(self) -> NetworkError:
        """The error to show for a file that is not to be skipped: that of parsing it, if that fails."""
        source = self.source
        if source and self.diagnostics[0].rule == "schema" and source.path.lower().endswith((".yaml", ".yml", ".json")):
            try:
                document.parse(source, any_tag=True)
            except NetworkError as error:
                return error
        return self


class Unchecked(NetworkError):
    """The file may be a sound model, but cannot be checked. A walk or the hook says so, and goes on."""


class MissingPackage(UsageError):
    """A reader lacks a package that it needs. A walk or the hook treats this as `Unchecked`."""

    def __init__(self, what: str, package: str) -> None:
        super().__init__(what, package)

    def __str__(self) -> str:
        return "reading {0} needs the `{1}` package: pip install {1}".format(*self.args)


def network_root(source: Source) -> tuple[Reader, Table]:
    """A network's reader and its top level. A broken one raises a `NetworkError` that is not `NotANetwork`."""
    text = source.text
    if not any(reader.may_own(text) for reader in readers()) or (len(text) > _LARGE and not _reads_like_one(text)):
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


def _is_a_broken_network(source: Source, error: NetworkError) -> bool:
    cause = error.diagnostics[0]
    if cause.rule != "limit-exceeded":
        if cause.span and _PLACEHOLDER.search(source.line(cause.span.line).partition("#")[0]):
            return False  # a template, which is no YAML until it is filled in
        with suppress(NetworkError):
            return bool(_networks(document.parse(source, any_tag=True)))
    return _reads_like_one(source.text)


def _reads_like_one(text: str) -> bool:
    text = text[: limits.FILE_BYTES].replace("\r", "\n")
    top = {key.lower(): word for key, word in (*_line_keys(text), *_flow_keys(text))}
    return any(reader.owns_unparsed(text, top) for reader in readers())


def _line_keys(text: str) -> list[tuple[str, str]]:
    """The keys that start a line, at the margin or as far in as the file's first key."""
    first = _FIRST_ENTRY.search(text)
    indent = first[1] if first and not first[2] else ""
    return re.findall(f"^(?:[ \t]{{{len(indent)}}})?{_KEY}", text, re.MULTILINE)


def _flow_keys(text: str) -> Iterator[tuple[str, str]]:
    """The keys inside the outermost braces, if the text starts with one, as JSON does."""
    if opening := _OPENS_WITH_BRACE.match(text):
        depth = 0
        for token in _FLOW_TOKEN.finditer(text, opening.end()):
            depth += (token[0] == "{") - (token[0] == "}")
            if depth == 0:
                return
            if depth == 1 and token[1]:
                yield token[1], token[2]


def _not_a_network(source: Source) -> NotANetwork:
    if not source.text.strip():
        return NotANetwork(*fault("schema", "the file is empty", Span(1, 1, 1, 1)).diagnostics)
    if not "".join(source.text[:1000].split()).isprintable():
        return NotANetwork(*fault("yaml-syntax", "the file is binary, not YAML text").diagnostics)
    hint = "a spec has the keys `convspec: 1`, `input` and `layers`"
    return NotANetwork(*fault("schema", "this file is not a network", Span(1, 1, 1, 2), hint).diagnostics)
