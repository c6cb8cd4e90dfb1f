"""An ONNX file as a network."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import ONNX
from convspec.readers.importing.names import free_sizes
from convspec.readers.onnx.importer import OnnxImporter
from convspec.readers.onnx.parsing import load

_ABOUT_OTHER_SIZES = ("undeclared-size-limit", "batch-changed", "accidental-broadcast", "unread-input")


class OnnxNetwork(Network):
    dialect = ONNX
    allows_empty = True

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self.name = path.stem
        self._model = load(path)

    def lower(self, builder: Builder) -> None:
        self._pinned = self._imported(builder).pinned

    def _imported(self, builder: Builder) -> OnnxImporter:
        importer = OnnxImporter(self._model, self.builder, builder)
        importer.run()
        return importer

    def names(self) -> set[str]:
        return free_sizes(self._model.inputs)

    def suits(self, rule: str) -> bool:
        if rule == "layout-swap":  # a channels-last input is transposed on purpose
            return not any(given.channels_last for given in self._model.inputs)
        if rule in _ABOUT_OTHER_SIZES:  # `baked-size` has named the cause
            free = set(self.graph.sizes) - self.graph.batch_sizes
            return not (free and free <= self._pinned)
        return rule != "unused-layer"  # a tensor may be there only for its shape

    def stored_weights(self) -> Mapping[str, Any] | None:
        return self._imported(self.builder()).weights or None

    def fed(self, inputs: Any) -> tuple[Self, Any]:
        """ONNX lets a run give any weight that the graph lists among its inputs."""
        network = self
        if isinstance(inputs, Mapping) and (weights := self._model.overridable.intersection(inputs)):
            network = self.changed(_model=self._model.with_values({name: inputs[name] for name in weights}))
            inputs = {name: array for name, array in inputs.items() if name not in weights}
        return network.with_settings(self._sizes_of(inputs)), inputs

    def _sizes_of(self, inputs: Any) -> dict[str, int]:
        """The free sizes as a run's arrays have them. What is computed from sizes can run only once they are fixed."""
        declared = self._model.inputs
        arrays = dict(inputs) if isinstance(inputs, Mapping) else {"input": inputs}
        sizes: dict[str, int] = {}
        for given in declared:
            array = arrays.get(given.name, arrays.get("input") if len(declared) == 1 else None)
            if not isinstance(array, np.ndarray) or array.ndim != len(given.shape) or not array.size:
                return {}
            for size, real in zip(given.shape, array.shape, strict=True):
                if (sizes.setdefault(size, real) if isinstance(size, str) else size) != real:
                    return {}
        return {name: size for name, size in sizes.items() if name not in self.settings}
