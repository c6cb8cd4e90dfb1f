"""The reader of PyTorch modules.

`forward` runs on torch.fx proxies, and each operator becomes a layer the moment it is called (`tracer`,
`operators`). So a proxy's shape is always solved already, and code that asks for it gets an answer (`sizes`).
Only `factory`, `inputs` and this file can be imported without PyTorch.
"""

from __future__ import annotations

import importlib.util
from typing import Any

from convspec.diagnostics import UsageError
from convspec.graph.network import Network


def read_module(module: Any, input: Any, *, training: bool = False) -> Network:
    from convspec.readers.pytorch.inputs import shapes_of

    shapes = shapes_of(input)
    require_torch()
    from convspec.readers.pytorch.network import TorchNetwork

    return TorchNetwork(module, shapes, training=training)


def require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise UsageError("reading a PyTorch module needs PyTorch: pip install torch")
