"""The activations and dropouts of `torch.nn` and `torchvision.ops`. Only their arguments can be wrong."""

from typing import Any

from convspec.graph import Tensor
from convspec.readers.yolo.toolkit.arguments import (
    NO_DEFAULT,
    Count,
    NotNegative,
    Number,
    Parameter,
    Probability,
    Signature,
    type_of,
)
from convspec.readers.yolo.toolkit.call import Module, RowCall, args_only
from convspec.readers.yolo.values import is_integer, written


def identity(call: RowCall, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return call.layer("identity", x)


def stochastic_depth(call: RowCall, x: Tensor, p: Probability, mode: Any) -> Tensor:
    call.require_one_of("mode", mode, ("batch", "row"))
    return identity(call, x)


def gelu(call: RowCall, x: Tensor, approximate: Any = "none") -> Tensor:
    call.require_one_of("approximate", approximate, ("none", "tanh"))
    return identity(call, x)


def softmax(call: RowCall, x: Tensor, dim: Any = None) -> Tensor:
    rank = len(x.shape or ())
    message = f"`dim` must be None or an axis from {-rank} to {rank - 1}, not `{written(dim)}`"
    call.require_valid(dim is None or (is_integer(dim, -rank) and dim < rank), message, "dim")
    return identity(call, x)


def celu(call: RowCall, x: Tensor, alpha: Number = 1.0, inplace: Any = False) -> Tensor:
    call.require_valid(alpha != 0, "`alpha` must not be 0", "alpha")
    return identity(call, x)


def hardtanh(call: RowCall, x: Tensor, min_val: Number = -1.0, max_val: Number = 1.0, inplace: Any = False) -> Tensor:
    call.require_valid(min_val < max_val, f"`min_val` must be below `max_val`, which is {max_val}", "min_val")
    return identity(call, x)


def rrelu(call: RowCall, x: Tensor, lower: Number = 1 / 8, upper: Number = 1 / 3, inplace: Any = False) -> Tensor:
    call.require_valid(lower <= upper, f"`lower` must not be above `upper`, which is {upper:g}", "lower")
    return identity(call, x)


def taking(**arguments: tuple[object, object]) -> Module:
    """A class whose arguments need only have the right types. Each is given as its annotation and its default."""
    parameters = tuple(Parameter(name, type_of(kind), default) for name, (kind, default) in arguments.items())
    return args_only(identity, own_signature=Signature(parameters))


_INPLACE = Any, False
_IN_TORCH_NN = {
    "LogSigmoid Sigmoid Softmax2d Softsign Tanh Tanhshrink": taking(),
    "Hardsigmoid Hardswish Mish ReLU ReLU6 SELU SiLU": taking(inplace=_INPLACE),
    "Hardshrink": taking(lambd=(Number, 0.5)),
    "Softshrink": taking(lambd=(NotNegative, 0.5)),
    "Dropout Dropout2d AlphaDropout FeatureAlphaDropout": taking(p=(Probability, 0.5), inplace=_INPLACE),
    "ELU": taking(alpha=(Number, 1.0), inplace=_INPLACE),
    "LeakyReLU": taking(negative_slope=(Number, 0.01), inplace=_INPLACE),
    "Softplus": taking(beta=(Number, 1.0), threshold=(Number, 20.0)),
    "LogSoftmax Softmax Softmin": args_only(softmax),
    "CELU": args_only(celu),
    "Hardtanh": args_only(hardtanh),
    "RReLU": args_only(rrelu),
    "GELU": args_only(gelu),
    "Identity": args_only(identity),
}
MODULES = {f"nn.{name}": module for names, module in _IN_TORCH_NN.items() for name in names.split()} | {
    "torchvision.ops.DropBlock2d": taking(
        p=(Probability, NO_DEFAULT), block_size=(Count, NO_DEFAULT), inplace=_INPLACE, eps=(Any, 1e-6)
    ),
    "torchvision.ops.StochasticDepth": args_only(stochastic_depth),
}
