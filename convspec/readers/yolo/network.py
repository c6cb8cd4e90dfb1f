"""One scale of a model file as a network."""

from __future__ import annotations

from collections.abc import Mapping

from convspec.diagnostics import Diagnostic
from convspec.graph import Requirement
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import PYTORCH
from convspec.readers.yolo import trial_run
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fixes.checker import RowChecker
from convspec.readers.yolo.keys import ModelScale
from convspec.readers.yolo.lower import CONSTANTS, SIZES, LoweredModel, YoloImporter


class Yolo(Network):
    dialect = PYTORCH
    shapes_only = True
    model: LoweredModel

    def __init__(self, file: ModelFile, scale: ModelScale, checker: RowChecker, warnings: list[Diagnostic]) -> None:
        self.source = file.source
        self.path = file.source.path
        self.variant = scale.name if file.keys.get("scales") else None
        self.is_chosen = scale.name is not None
        self.file = file
        self.scale = scale
        self.checker = checker
        self.warnings = warnings

    def lower(self, builder: Builder) -> None:
        self.model = YoloImporter(self.file, self.scale, builder)
        trial_run.check(self.model)
        for warning in self.warnings:
            builder.note(warning)

    def names(self) -> set[str]:
        return {*SIZES, *CONSTANTS}

    def suits(self, rule: str) -> bool:
        """The others would speak of the inside of modules, which a row cannot change. Unused rows are found as rows."""
        return rule == "accidental-broadcast"

    def explain(self, failure: Requirement, example: Mapping[str, int]) -> Diagnostic | None:
        from convspec.readers.yolo.fixes.explain import explained

        return None if failure.layer is None else explained(self, failure, example)
