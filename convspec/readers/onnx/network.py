"""An ONNX file as a network."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import ONNX
from convspec.readers.importing.inputs import free_sizes
from convspec.readers.onnx.importer import OnnxImporter
from convspec.readers.onnx.parsing import load


class OnnxNetwork(Network):
    dialect = ONNX

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self.name = path.stem
        self._model = load(path)

    def lower(self, builder: Builder) -> None:
        OnnxImporter(builder, self._model).run()

    def names(self) -> set[str]:
        return free_sizes(self._model.inputs)

    def suits(self, rule: str) -> bool:
        if rule == "layout-swap":  # a channels-last input is transposed on purpose
            return not any(given.channels_last for given in self._model.inputs)
        return rule != "unused-layer"  # a tensor may be there only for its shape

    def stored_weights(self) -> Mapping[str, Any] | None:
        return OnnxImporter(self.builder(), self._model).run() or None

    def fed(self, inputs: Any) -> tuple[Self, Any]:
        """ONNX lets a run give any weight that the graph lists among its inputs."""
        weights = self._model.overridable.intersection(inputs) if isinstance(inputs, Mapping) else ()
        if not weights:
            return self, inputs
        model = self._model.with_values({name: inputs[name] for name in weights})
        return self.changed(_model=model), {name: array for name, array in inputs.items() if name not in weights}
