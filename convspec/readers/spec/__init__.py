"""The reader of convspec's own format.

`tidy` turns YAML as people type it into clean data, `validate` holds that against the JSON Schema,
`names` checks every reference, and `lower` expands it into a graph. `refusals` adds what a framework
refuses under its own name for a layer, such as `view`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.readers.base import Reader
from convspec.readers.yaml.document import Scalar, Table, walk


class SpecReader(Reader):
    def may_own(self, text: str) -> bool:
        text = text.lower()
        return "convspec" in text or ("layers" in text and "input" in text)

    def owns_yaml(self, root: Table) -> bool:
        top = {}
        for key, value in root.values.items():
            name, _, unspaced = key.lower().partition(":")  # `convspec:1` is still a spec's first line
            top[name] = unspaced or (value.text if isinstance(value, Scalar) else "")
        entries = (entry for node in walk(root) if isinstance(node, Table) for entry in node.values.items())
        types = (value.text for key, value in entries if key.lower() == "type" and isinstance(value, Scalar))
        nested = root.values.get("convspec")  # the whole spec, indented by mistake
        return _is_spec(top, types) or (isinstance(nested, Table) and "layers" in nested.values)

    def owns_unparsed(self, text: str, top: Mapping[str, str]) -> bool:
        types = re.finditer(r"""\btype["']?\s*+:\s*+["']?([\w.]+)""", text, re.IGNORECASE)
        just_begun = len(top) == 1 and re.search(r"^convspec:[ \t]*+[^\s#]", text, re.MULTILINE)
        return bool(just_begun) or _is_spec(top, (match[1] for match in types))

    def read_yaml(self, source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
        from convspec.readers.spec.network import read_spec

        return [read_spec(source, root)]


def _is_spec(top: Mapping[str, str], types: Iterable[str]) -> bool:
    """Whether these keys and layer types make a spec. One key does not: a CI job may be named `convspec`.

    A map's style, too, has `layers` with a `type`.
    """
    version = top.get("convspec")
    sections = top.keys() & {"input", "inputs", "layers"}
    if version and (re.fullmatch("[1-9]", version) or (version[0].isdigit() and sections)):
        return True
    if "layers" not in sections or (version is None and len(sections) == 1):
        return False
    from convspec.layers.registry import registry

    return (version is not None and len(sections) > 1) or any(map(registry().find, types))


READER = SpecReader()
