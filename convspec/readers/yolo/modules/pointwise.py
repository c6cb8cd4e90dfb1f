"""The activations and dropouts of `torch.nn` and `torchvision.ops`. Only their arguments can be wrong."""

from collections.abc import Callable
from functools import partial
from typing import Any

from convspec.graph import Tensor
from convspec.readers.yolo.arguments import Chance, Count, Free, Ratio
from convspec.readers.yolo.kit import Kit, Module
from convspec.readers.yolo.values import is_integer, written


def identity(kit: Kit, x: Tensor, *_: Any) -> Tensor:
    return kit.layer("identity", x)


def dropout(kit: Kit, x: Tensor, p: Chance = 0.5, inplace: Free = False) -> Tensor:
    return identity(kit, x)


def drop_block(kit: Kit, x: Tensor, p: Chance, block_size: Count, inplace: Free = False, eps: Free = 1e-6) -> Tensor:
    return identity(kit, x)


def stochastic_depth(kit: Kit, x: Tensor, p: Chance, mode: Free) -> Tensor:
    kit.need_one_of("mode", mode, ("batch", "row"))
    return identity(kit, x)


def gelu(kit: Kit, x: Tensor, approximate: Free = "none") -> Tensor:
    kit.need_one_of("approximate", approximate, ("none", "tanh"))
    return identity(kit, x)


def softmax(kit: Kit, x: Tensor, dim: Free = None) -> Tensor:
    rank = len(x.shape or ())
    message = f"`dim` must be None or an axis from {-rank} to {rank - 1}, not `{written(dim)}`"
    kit.need(dim is None or (is_integer(dim, -rank) and dim < rank), "schema", message, "dim")
    return identity(kit, x)


def no_arguments(kit: Kit, x: Tensor) -> Tensor:
    return identity(kit, x)


def in_place(kit: Kit, x: Tensor, inplace: Free = False) -> Tensor:
    return identity(kit, x)


def elu(kit: Kit, x: Tensor, alpha: Ratio = 1.0, inplace: Free = False) -> Tensor:
    return identity(kit, x)


def celu(kit: Kit, x: Tensor, alpha: Ratio = 1.0, inplace: Free = False) -> Tensor:
    kit.need(alpha != 0, "schema", "`alpha` must not be 0", "alpha")
    return identity(kit, x)


def shrink(kit: Kit, x: Tensor, lambd: Ratio = 0.5) -> Tensor:
    return identity(kit, x)


def leaky_relu(kit: Kit, x: Tensor, negative_slope: Ratio = 0.01, inplace: Free = False) -> Tensor:
    return identity(kit, x)


def softplus(kit: Kit, x: Tensor, beta: Ratio = 1.0, threshold: Ratio = 20.0) -> Tensor:
    return identity(kit, x)


def hardtanh(kit: Kit, x: Tensor, min_val: Ratio = -1.0, max_val: Ratio = 1.0, inplace: Free = False) -> Tensor:
    kit.need(min_val < max_val, "schema", f"`min_val` must be below `max_val`, which is {max_val}", "min_val")
    return identity(kit, x)


def rrelu(kit: Kit, x: Tensor, lower: Ratio = 1 / 8, upper: Ratio = 1 / 3, inplace: Free = False) -> Tensor:
    kit.need(lower <= upper, "schema", f"`lower` must not be above `upper`, which is {upper:g}", "lower")
    return identity(kit, x)


def _each(build: Callable[..., Tensor], names: str) -> dict[str, Module]:
    return {f"nn.{name}": _own(build) for name in names.split()}


_own = partial(Module, given_channels=False)

MODULES = {
    **_each(no_arguments, "LogSigmoid Sigmoid Softmax2d Softsign Tanh Tanhshrink"),
    **_each(in_place, "Hardsigmoid Hardswish Mish ReLU ReLU6 SELU SiLU"),
    **_each(shrink, "Hardshrink Softshrink"),
    **_each(softmax, "LogSoftmax Softmax Softmin"),
    **_each(dropout, "Dropout Dropout2d AlphaDropout FeatureAlphaDropout"),
    "nn.ELU": _own(elu),
    "nn.CELU": _own(celu),
    "nn.LeakyReLU": _own(leaky_relu),
    "nn.Hardtanh": _own(hardtanh),
    "nn.RReLU": _own(rrelu),
    "nn.Softplus": _own(softplus),
    "nn.GELU": _own(gelu),
    "nn.Identity": _own(identity),
    "torchvision.ops.DropBlock2d": _own(drop_block),
    "torchvision.ops.StochasticDepth": _own(stochastic_depth),
}
