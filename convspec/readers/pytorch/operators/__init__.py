"""The layers that PyTorch's operators become. A module of `torch.nn` arrives as the functions that it calls."""

from convspec.readers.pytorch.operators import activations, arithmetic, norms, rearranging, windows  # noqa: F401
from convspec.readers.pytorch.operators.table import Operator, find
from convspec.readers.pytorch.operators.windows import keep_padding_mode

__all__ = ["Operator", "find", "keep_padding_mode"]
