"""The reader of convspec's own format.

`tidy` turns YAML as people type it into clean data, `validate` holds that against the JSON Schema,
`names` checks every reference, and `lower` expands it into a graph.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.readers.base import Reader
from convspec.readers.yaml.document import Items, Node, Table


class SpecReader(Reader):
    keys = ({"convspec"}, {"layers", "input"}, {"layers", "inputs"})
    mark = r"""[{,]\s*+["']?convspec["']?\s*+:\s*+["']?\d"""

    def owns_yaml(self, root: Table) -> bool:
        # `convspec:1` without its space is still a spec's first line.
        values = {key.lower().partition(":")[0]: value for key, value in root.values.items()}
        layers = values.get("layers")
        typed = isinstance(layers, Items) and any(map(_has_type, layers.items))
        return "convspec" in values or (typed and ("input" in values or "inputs" in values))

    def read_yaml(self, source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
        from convspec.readers.spec.network import read_spec

        return [read_spec(source, root)]


def _has_type(node: Node) -> bool:
    return isinstance(node, Table) and any(key.lower() == "type" for key in node.values)


READER = SpecReader()
