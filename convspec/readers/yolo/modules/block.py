"""A module that a project declares as a block, written as in a spec."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from convspec.diagnostics import NetworkError, UsageError
from convspec.diagnostics.source import Source
from convspec.graph import Origin, Tensor
from convspec.readers.spec.lower import SpecLowering
from convspec.readers.spec.model import REQUIRED, as_list
from convspec.readers.spec.network import read_spec
from convspec.readers.yaml import document
from convspec.readers.yolo.toolkit.call import RowCall

_NAME = "declared"


class Definition:
    def __init__(self, table: Mapping[str, Any], where: str) -> None:
        """The spec reader checks the block, in a spec that holds nothing else."""
        frame = {"convspec": 1, "input": [1, 1, 1, 1], "layers": [{"type": "identity"}]}
        source = Source(json.dumps(frame | {"blocks": {_NAME: table}}, default=str))
        try:
            (root,) = document.parse(source)
            assert isinstance(root, document.Table)
            self._parsed = read_spec(source, root).parsed
        except NetworkError as error:
            raise UsageError(f"{where} is not a sound block: {error.diagnostics[0].message}") from None
        block = self._parsed.blocks[_NAME]
        self.parameters = {name: default == REQUIRED for name, default in block.get("params", {}).items()}
        """Whether each is required."""
        self.inputs = len(as_list(block.get("inputs", "input")))

    def lower(self, call: RowCall, inputs: Sequence[Tensor], arguments: Mapping[str, Any]) -> Tensor:
        model = _InRow(self._parsed, call.context.importer.builder)
        return call.adding(lambda: model.use(call, inputs, arguments))[0]


class _InRow(SpecLowering):
    """Expands the block with every layer placed at the row, since the block's own text is in no YAML file."""

    def use(self, call: RowCall, inputs: Sequence[Tensor], arguments: Mapping[str, Any]) -> Sequence[Tensor]:
        self._at = call.origin
        return self._block(_NAME, arguments, tuple(inputs), call.path("block"), call.origin)

    def _origin(self, *_: object) -> Origin:
        return self._at
