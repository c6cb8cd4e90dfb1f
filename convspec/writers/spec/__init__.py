"""The writer of convspec's own format.

`entries` lists a graph's layers as a spec would, `folding` finds the blocks among them, and `text` prints the
result. A source that is a spec already keeps its own structure (`respelling`). Nothing leaves here before it has
been read back and held against its source (`comparing`).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from convspec.diagnostics import Diagnostic, NetworkError
from convspec.dims.ranges import as_ranges
from convspec.graph import Node
from convspec.graph.network import Network
from convspec.layers.dialects import DIALECTS, GENERIC
from convspec.layers.spelling import claim_data, shortest
from convspec.readers.importing.errors import require_supported
from convspec.readers.spec.model import VERSION
from convspec.readers.spec.network import Spec
from convspec.writers.spec import comparing, entries, folding, respelling
from convspec.writers.spec.substitutes import with_public_layers
from convspec.writers.spec.text import spec_text


class WrittenSpec(NamedTuple):
    text: str
    paths: Mapping[Node, str]
    """The path in the spec of each of the source's layers. Only a name that a spec cannot have is changed."""
    warnings: tuple[Diagnostic, ...]
    """What the source says and the spec cannot. The text starts with the same, as comments."""


def write(network: Network) -> str:
    return written(network).text


def written(network: Network) -> WrittenSpec:
    require_supported(network.graph)
    graph, warnings = with_public_layers(network)

    def confirmed(data: Mapping[str, Any], paths: Mapping[Node, str]) -> WrittenSpec:
        copy = comparing.read_back(spec_text(data), graph, paths)
        lost = warnings + comparing.losses(network.graph, copy)
        return WrittenSpec(spec_text(data, [warning.message for warning in lost]), paths, lost)

    if isinstance(network, Spec):
        return confirmed(respelling.data_of(network), {node: node.path for node in graph.nodes})
    listing = entries.listing(graph)
    try:
        return confirmed(_data(network, folding.folded(listing, graph)), listing.paths)
    except NetworkError:  # blocks bring limits and scopes that a plain list does not have
        return confirmed(_data(network, folding.Folded({}, listing.entries)), listing.paths)


def _data(network: Network, folded: folding.Folded) -> dict[str, Any]:
    graph, dialect = network.graph, network.graph.dialect
    usual_layout = dialect.channels_last == DIALECTS.get(dialect.name or "", GENERIC).channels_last
    layout = "channels_last" if dialect.channels_last else "channels_first"
    inputs = {name: shortest("shape", tensor.shape) for name, tensor in graph.inputs.items()}
    last = folded.entries[-1]
    data = {
        "convspec": VERSION,
        "name": network.name,
        "framework": dialect.name,
        "layout": None if usual_layout else layout,
        "causal": True if network.causal else None,
        "sizes": {name: claim_data(as_ranges(claim.members)) for name, claim in graph.claims.items()},
        **(inputs if list(inputs) == ["input"] else {"inputs": inputs}),
        "blocks": folded.blocks,
        "layers": entries.as_layers(folded.entries, "", {name: name for name in inputs}),
        "outputs": None if list(graph.outputs) == [last.path] else list(graph.outputs),
    }
    return {key: value for key, value in data.items() if value}
