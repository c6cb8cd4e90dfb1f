"""Reports that can leave the process that made them, as the live model in them cannot."""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping, Set
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from convspec.analysis.report import Report
from convspec.diagnostics import Span

if TYPE_CHECKING:
    from convspec.graph import Graph
    from convspec.graph.network import Network


def snapshot(report: Report, *, with_graph: bool = True) -> Report:
    if report.network is None:
        return report
    return report._replace(network=cast("Network", Snapshot(report.network, with_graph=with_graph)))


class Snapshot:
    """What rendering asks of a network: its plain attributes and its graph. It cannot be lowered again."""

    def __init__(self, network: Network | Snapshot, *, with_graph: bool) -> None:
        from convspec.graph.network import Network

        attributes = {name: getattr(network, name) for name in Network.__annotations__ if hasattr(network, name)}
        plain = (str, bool, Span, Mapping, type(None))
        vars(self).update({name: value for name, value in attributes.items() if isinstance(value, plain)})
        self._settable = frozenset(network.settable())
        self._graph: bytes = (
            b"" if not with_graph else network._graph if isinstance(network, Snapshot) else _packed(network.graph)
        )

    def settable(self) -> Set[str]:
        return self._settable

    @cached_property
    def graph(self) -> Graph | None:
        """Unpacked only if it is asked for, which takes SymPy."""
        return pickle.loads(self._graph)[1] if self._graph else None


def _packed(graph: Graph) -> bytes:
    _Pickler(packed := io.BytesIO()).dump((graph.nodes, graph))  # with the nodes first, none leads far
    return packed.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A framework's own value, kept for a message, goes as the text that it would show."""
        if type(value).__module__.partition(".")[0] in ("torch", "keras") or _is_traced(value):
            return str, (str(value),)
        return NotImplemented


def _is_traced(value: Any) -> bool:
    return type(value).__module__ in ("convspec.readers.pytorch.sizes", "convspec.readers.pytorch.tensor")
