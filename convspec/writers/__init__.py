"""Writers: each module's `write(network)` gives a file's text, or raises `NetworkError` with the reason.

Every writer gives each use of a shared layer weights of its own. That changes training, so it must be said.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import counted, listed, shortened

if TYPE_CHECKING:  # `--help` imports this module
    from convspec.graph import Graph

TARGETS = ("spec", "pytorch", "keras")
SIZES_AS_CODE = ("python", "torch-export")
_MOST_NAMED = 3


def copies_in(graph: Graph, quote: str = "`") -> str:
    """The layers that reuse an earlier one's weights, in words. Empty if there are none."""
    paths = [node.path for node in graph.nodes if node.shares and node.layer and node.layer.weights(*node.input_shapes)]
    named = [f"{quote}{shortened(path)}{quote}" for path in paths[:_MOST_NAMED]]
    if others := len(paths[_MOST_NAMED:]):
        named.append(counted(others, "other"))
    return listed(named) if named else ""


def lost_in_code(graph: Graph) -> tuple[Diagnostic, ...]:
    if not (copies := copies_in(graph)):
        return ()
    message = f"the code does not share weights: it has copies for {copies}, which training would move apart"
    return (Diagnostic("lost-in-conversion", message, severity="warning"),)
