"""The rules for PyTorch's operators. A module of `torch.nn` arrives as the functions that it calls.

A rule states what its operator requires. It then adds built-in layers, which can also be run and converted, or gives
only the shapes, with `Tracer.result`.
"""

from convspec.readers.pytorch.operators import (  # noqa: F401
    activations,
    creation,
    indexing,
    joining,
    losses,
    norms,
    pointwise,
    products,
    queries,
    reductions,
    resampling,
    signals,
    signatures,
    views,
    windows,
)
from convspec.readers.pytorch.operators.modules import patch_modules
from convspec.readers.pytorch.operators.table import OperatorRule, TorchCall, find, has_tag

__all__ = ["OperatorRule", "TorchCall", "find", "has_tag", "patch_modules"]
