"""The reader of PyTorch modules.

`forward` runs on tensors that have shapes and no data (`tensor`), and each operator becomes layers the moment it is
called (`tracer`, `dispatch`, `operators`). So a shape is always solved already, and code that asks for it gets numbers
or formulas (`sizes`, `shadows`). A tensor's order in memory and what is known of its values are followed too (`memory`,
`contents`). A branch on a formula is followed both ways (`branches`, `joins`), each from the same state (`reach`,
`holders`, `writes`), and the real module confirms the verdict (`witness`).

`inputs`, `interface` and this file can be imported without PyTorch.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from typing import Any

from convspec.diagnostics import UsageError
from convspec.graph.network import Network


def read_module(
    module: Any, input: Any, *, sizes: Mapping[str, Any] | None = None, expect: Any = None, training: bool = False
) -> Network:
    from convspec.readers.pytorch.inputs import claims_of, shapes_of

    shapes = shapes_of(input)
    require_torch()
    from convspec.readers.pytorch.network import TorchNetwork

    network = TorchNetwork(module, shapes, training=training).expecting(() if expect is None else shapes_of(expect))
    return network.changed(claims=claims_of(sizes, network.names())) if sizes else network


def require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise UsageError("reading a PyTorch module needs PyTorch: pip install torch")
