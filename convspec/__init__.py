"""Check the shapes of a convolutional network, for every input size, before it runs."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convspec.analysis.report import Report
    from convspec.api import (
        check,
        load,
        loads,
        run,
        schema,
        shapes,
        sizes,
        solve_layer,
        solve_padding,
        solve_unknowns,
        verify,
    )
    from convspec.api.converting import convert, from_torch
    from convspec.api.drawing import draw, draw_layer
    from convspec.diagnostics import ConvspecError, Diagnostic, NetworkError, UsageError
    from convspec.graph.network import Network

__version__ = "0.2.0"
__all__ = [
    "ConvspecError",
    "Diagnostic",
    "Network",
    "NetworkError",
    "Report",
    "UsageError",
    "check",
    "convert",
    "draw",
    "draw_layer",
    "from_torch",
    "load",
    "loads",
    "run",
    "schema",
    "shapes",
    "sizes",
    "solve_layer",
    "solve_padding",
    "solve_unknowns",
    "verify",
]

_MODULES = ("diagnostics", "api", "api.converting", "api.drawing")


def __getattr__(name: str) -> Any:
    # Importing the package costs nothing until it is used, which the pytest plugin and `--help` rely on.
    if name not in __all__:
        raise AttributeError(f"module 'convspec' has no attribute {name!r}")
    modules = (importlib.import_module(f"convspec.{module}") for module in _MODULES)
    globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
