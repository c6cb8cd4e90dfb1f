"""A Keras model as a network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from convspec.diagnostics import Span
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import KERAS
from convspec.readers.importing.names import UniqueNames, free_sizes, named_input
from convspec.readers.keras.importer import KerasImporter
from convspec.readers.keras.model import KerasModel, VariableStore


class KerasNetwork(Network):
    places: Mapping[str, Span] = {}
    """Where each layer is written, by its name."""
    has_weights = True
    """False if it could not be built. Its layers then take whatever channels they get."""

    def __init__(
        self, path: str, model: KerasModel, data_format: str | None, store: VariableStore | None = None
    ) -> None:
        self.path = path
        self.name = model.name
        self.dialect = KERAS._replace(channels_last=data_format != "channels_first")
        self.model = model
        self.store = store
        names = UniqueNames(["N"])
        self.inputs = [named_input(each.name, each.input_shape(), self.dialect, names) for each in model.inputs]
        self._as_declared: list[KerasImporter] = []  # shared by its copies

    def lower(self, builder: Builder) -> None:
        self.lowered(builder)

    def lowered(self, builder: Builder) -> KerasImporter:
        if self.mode.free_inputs and not self._as_declared:
            own = self.changed(mode=Network.mode, edits=Network.edits, settings={})
            self._as_declared.append(own.lowered(own.builder()))
        importer = KerasImporter(builder, self, self._as_declared[0] if self.mode.free_inputs else None)
        importer.run()
        return importer

    def names(self) -> set[str]:
        return free_sizes(self.inputs)

    def suits(self, rule: str) -> bool:
        return rule != "unused-layer"  # Keras keeps none, but a tensor may be there only as a mask or for its shape

    def stored_weights(self) -> Mapping[str, Any] | None:
        importer = self.lowered(self.builder())
        return importer.weights if importer.weights and importer.has_every_value else None
