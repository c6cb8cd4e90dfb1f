"""What a report keeps of its network when it leaves the worker's process or goes into the cache."""

from __future__ import annotations

import pickle
from collections.abc import Set
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from convspec.diagnostics import Span
    from convspec.graph import Graph
    from convspec.graph.network import Network, Settings


class PicklableNetwork:
    """What rendering asks of a `Network`, without the live model, so it cannot be lowered again.

    It is no subclass, since an answer from the cache must not import the layers.
    """

    path: str
    name: str | None
    variant: str | None
    variant_kind: str
    causal: Span | None
    is_spec: bool
    is_code: bool
    settings: Settings

    def __init__(self, network: Network | PicklableNetwork, *, with_graph: bool) -> None:
        vars(self).update({name: getattr(network, name) for name in PicklableNetwork.__annotations__})
        self._settable = frozenset(network.settable())
        self._graph = b""
        if with_graph and isinstance(network, PicklableNetwork):
            self._graph = network._graph
        elif with_graph and (graph := network.graph):
            from convspec.graph import upstream

            # With the nodes first, the recursion stays shallow. Those of a branch not kept are only in requirements.
            stated = upstream(x for each in (*graph.requirements, *graph.cautions) for x in each.tensors)
            self._graph = pickle.dumps((graph.nodes, sorted(stated, key=lambda node: node.index), graph))

    def settable(self) -> Set[str]:
        return self._settable

    @cached_property
    def graph(self) -> Graph | None:
        """Unpickled only if it is asked for, which takes SymPy."""
        return pickle.loads(self._graph)[-1] if self._graph else None
