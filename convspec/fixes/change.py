"""A change to a network that might mend a failure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from convspec.diagnostics.words import listed, quoted
from convspec.fixes.naming import as_written
from convspec.graph import Graph, Node
from convspec.graph.edits import Edit, Place
from convspec.graph.network import Network, Settings
from convspec.layers.spelling import option_text, shortest


class Change(NamedTuple):
    text: str
    edits: Mapping[Place, Edit] = {}
    settings: Settings = {}

    def apply(self, network: Network) -> Network:
        return network.with_settings(self.settings).edited(self.edits)


def set_options(graph: Graph, nodes: Sequence[Node], options: Mapping[str, Any], tail: str = "") -> Change:
    """An option that is None is removed. `tail` ends the sentence."""
    written = {key: shortest(key, value) for key, value in options.items()}
    spellings = nodes[0].origin.spellings if nodes else {}
    spelt = {spellings.get(key, key): value for key, value in written.items()}
    what = listed(f"`{key}: {option_text(value)}`" for key, value in spelt.items() if value is not None)
    if dropped := quoted(key for key, value in spelt.items() if value is None):
        what += f" in place of {dropped}"
    edits: dict[Place, Edit] = {node.origin.span: Edit(written) for node in nodes if node.origin.span}
    return Change(f"set {what} on {as_written(graph, nodes)}{tail}", edits)
