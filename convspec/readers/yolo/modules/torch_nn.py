"""Classes of `torch.nn` and `torchvision.ops`, which take their own arguments in their own order."""

from collections.abc import Callable
from typing import Any

from convspec import limits
from convspec.diagnostics.words import counted, quoted
from convspec.dims import at_least
from convspec.graph import Tensor
from convspec.layers.dialects import PYTORCH
from convspec.readers.importing import idioms
from convspec.readers.yolo.modules import pointwise
from convspec.readers.yolo.modules.convolutions import transposed
from convspec.readers.yolo.toolkit.arguments import (
    Count,
    Divisor,
    Flag,
    Integer,
    Integers,
    Kernel,
    NotNegative,
    Number,
    NumberOrNone,
    PadAmount,
    Padding,
    Pair,
    PairOrNone,
    Parameter,
    PoolStride,
    Sides,
    Signature,
    Width,
    type_of,
)
from convspec.readers.yolo.toolkit.call import Module, RowCall, args_only, channels, pair, pair_or_word
from convspec.readers.yolo.values import is_number, written

_SMOOTH_MODES = ("bilinear", "bicubic")
_MODES = ("nearest", "nearest-exact", "area", *_SMOOTH_MODES)


def upsample(
    call: RowCall,
    x: Tensor,
    size: PairOrNone = None,
    scale_factor: Any = None,
    mode: Any = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
) -> Tensor:
    message = "exactly one of `size` and `scale_factor` must be None"
    help = "to double the size, write `[None, 2, nearest]`"
    call.require_valid((size is None) != (scale_factor is None), message, "args", help)
    call.require_one_of("mode", mode, _MODES)
    message = f"`align_corners` must be None unless the mode is {quoted(_SMOOTH_MODES, 'or')}"
    call.require_valid(align_corners is None or mode in _SMOOTH_MODES, message, "align_corners")
    if size is not None:
        return call.layer("upsample", x, size=pair(size))
    factors = scale_factor if isinstance(scale_factor, tuple) else (scale_factor,) * 2
    message = f"`scale_factor` must be a number above 0, not `{written(scale_factor)}`"
    call.require_valid(len(factors) == 2 and all(is_number(f) and f > 0 for f in factors), message, "scale_factor")
    return call.layer("upsample", x, scale=[float(factor) for factor in factors])


def batch_norm(call: RowCall, x: Tensor, *_: Any) -> Tensor:
    return call.layer("batch_norm", x)


def scaled_conv2d(
    call: RowCall,
    x: Tensor,
    c2: Width,
    kernel_size: Kernel,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: Count = 1,
    bias: Any = True,
    padding_mode: Any = "zeros",
) -> Tensor:
    call.require_one_of("padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
    call.require_valid(padding is not None, "`padding` cannot be None", "padding")
    return call.layer(
        "conv2d",
        x,
        filters=c2,
        kernel=pair(kernel_size),
        stride=pair(stride),
        padding=pair_or_word(padding),
        dilation=pair(dilation),
        groups=groups,
        bias=bool(bias),
        padding_mode=padding_mode,
    )


def scaled_conv_transpose2d(
    call: RowCall,
    x: Tensor,
    c2: Width,
    kernel_size: Kernel,
    stride: Pair = 1,
    padding: PadAmount = 0,
    output_padding: PadAmount = 0,
    groups: Count = 1,
    bias: Any = True,
    dilation: Pair = 1,
    padding_mode: Any = "zeros",
) -> Tensor:
    call.require_valid(padding_mode == "zeros", "`padding_mode` must be `zeros`", "padding_mode")
    options = {"output_padding": pair(output_padding), "groups": groups, "bias": bool(bias), "dilation": pair(dilation)}
    return transposed(call, x, c2, kernel_size, stride, padding, **options)


def as_in_torch(scaled: Callable[..., Tensor]) -> Module:
    """The same class, where the parser neither supplies its input channels nor scales its output's."""

    def counts(call: RowCall, x: Tensor, in_channels: Count, out_channels: Count) -> None: ...

    def build(call: RowCall, x: Tensor, in_channels: int, out_channels: int, **rest: Any) -> Tensor:
        call.require_in_channels(x, in_channels, "in_channels")
        return scaled(call, x, out_channels, **rest)

    signature = Module(scaled).signature
    parameters = (*Module(counts).signature.parameters, *signature.parameters[1:])
    return args_only(build, own_signature=signature._replace(parameters=parameters))


def _pool(call: RowCall, kind: str, x: Tensor, kernel: Any, stride: Any, padding: Any, **options: Any) -> Tensor:
    return call.layer(kind, x, kernel=pair(kernel), stride=pair(stride or kernel), padding=pair(padding), **options)


def max_pool2d(
    call: RowCall,
    x: Tensor,
    kernel_size: Pair,
    stride: PoolStride = None,
    padding: PadAmount = 0,
    dilation: Pair = 1,
    return_indices: Any = False,
    ceil_mode: Flag = False,
) -> Tensor | list[Tensor]:
    y = _pool(call, "max_pool2d", x, kernel_size, stride, padding, dilation=pair(dilation), ceil_mode=ceil_mode)
    return [y, call.layer("identity", y)] if return_indices else y


def avg_pool2d(
    call: RowCall,
    x: Tensor,
    kernel_size: Pair,
    stride: PoolStride = None,
    padding: PadAmount = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
    divisor_override: Divisor = None,
) -> Tensor:
    return _pool(call, "avg_pool2d", x, kernel_size, stride, padding, ceil_mode=ceil_mode)


def _one_layer(kind: str, option: str, parameter: str, annotation: object) -> Module:
    """A class whose one argument, `parameter`, is an option of a built-in layer."""

    def build(call: RowCall, x: Tensor, **arguments: Any) -> Tensor:
        return call.layer(kind, x, **{option: arguments[parameter]})

    return args_only(build, own_signature=Signature((Parameter(parameter, type_of(annotation)),)))


def _padder(mode: str) -> Callable[..., Tensor]:
    def build(call: RowCall, x: Tensor, padding: Sides) -> Tensor:
        sides = [padding] * 4 if isinstance(padding, int) else padding
        pairs = list(zip(sides[::2], sides[1::2], strict=True))[::-1]  # `F.pad` lists the last axis first
        rank = len(x.shape or ())
        kept = rank - len(pairs)
        message = f"it cannot pad {counted(len(pairs), 'axis', 'axes')} of a shape that has {rank}"
        call.require(kept >= 0 if mode == "zeros" else kept in (1, 2), message, option="padding")
        if mode in ("zeros", "circular"):  # these crop first, though perhaps to nothing
            for length, amounts in zip((x.shape or ())[kept:], pairs, strict=True):
                cut = -sum(min(amount, 0) for amount in amounts)
                call.require(
                    at_least(length, cut),
                    f"it crops {cut} from a size of {length}",
                    rule="input-too-small",
                    option="padding",
                )
        y = x
        for spec in idioms.padding([(0, 0)] * kept + pairs, PYTORCH, mode, 0):
            y = call.layer(spec.type, y, **spec.options)
        return call.layer("identity", x) if y is x else y

    return build


def constant_pad2d(call: RowCall, x: Tensor, padding: Sides, value: Number) -> Tensor:
    return _padder("zeros")(call, x, padding)


def prelu(call: RowCall, x: Tensor, num_parameters: Count = 1, init: Number = 0.25) -> Tensor:
    return call.layer("prelu", x, num_parameters=num_parameters)


def group_norm(
    call: RowCall, x: Tensor, num_groups: Count, num_channels: Any, eps: Number = 1e-5, affine: Any = True
) -> Tensor:
    call.require_type("num_channels", num_channels, Count if affine else Number)
    call.require_multiple(int(num_channels), num_groups, "`num_channels`", "num_channels")
    if affine:
        call.require_in_channels(x, num_channels, "num_channels")
    return call.layer("group_norm", x, groups=num_groups, affine=bool(affine))


def _norm(kind: str, *, learns: bool, most_axes: int = limits.RANK) -> Callable[..., Tensor]:
    def build(
        call: RowCall,
        x: Tensor,
        num_features: Any,
        eps: Number = 1e-5,
        momentum: NumberOrNone = 0.1,
        affine: Any = learns,
        track_running_stats: Any = learns,
    ) -> Tensor:
        axes = len(x.shape or ())
        call.require(axes <= most_axes, f"it takes at most {most_axes} axes, but gets {axes}", option="module")
        if kind == "batch_norm":
            call.require_type("eps", eps, NotNegative)
        if affine or track_running_stats:
            call.require_type("num_features", num_features, Count)
            call.require_in_channels(x, num_features, "num_features")
        return call.layer(kind, x, affine=bool(affine))

    return build


def layer_norm(call: RowCall, x: Tensor, normalized_shape: Any, eps: Number = 1e-5, affine: Any = True) -> Tensor:
    call.require_valid(normalized_shape is not None, "`normalized_shape` cannot be None", "normalized_shape")
    return call.layer("layer_norm", x, normalized_shape=normalized_shape, affine=bool(affine))


def flatten(call: RowCall, x: Tensor, start_dim: Integer = 1, end_dim: Integer = -1) -> Tensor:
    to_the_end = end_dim in (-1, len(x.shape or ()) - 1)
    return call.layer("flatten", x, axis=start_dim) if to_the_end else call.unknown([x])


def linear(call: RowCall, x: Tensor, in_features: Count, out_features: Count, bias: Any = True) -> Tensor:
    return call.layer("dense", x, units=out_features, in_features=in_features, bias=bool(bias))


def squeeze_excitation(call: RowCall, x: Tensor, input_channels: Count, squeeze_channels: Count) -> Tensor:
    call.require_in_channels(x, input_channels, "input_channels")
    squeezed = call.conv(call.layer("global_avg_pool", x, keepdims=True), squeeze_channels)
    return call.layer("multiply", x, call.conv(squeezed, channels(x)))


def conv_norm_activation(
    call: RowCall,
    x: Tensor,
    in_channels: Count,
    out_channels: Count,
    kernel_size: Kernel = 3,
    stride: Pair = 1,
    padding: Padding = None,
    groups: Count = 1,
) -> Tensor:
    call.require_in_channels(x, in_channels, "in_channels")
    padding = [(k - 1) // 2 for k in pair(kernel_size)] if padding is None else padding
    return call.conv_bn(x, out_channels, kernel_size, stride, padding, groups)


def frozen_batch_norm(call: RowCall, x: Tensor, num_features: Count, eps: Number = 1e-5) -> Tensor:
    call.require_in_channels(x, num_features, "num_features")
    return call.layer("batch_norm", x, affine=False)


_UPSAMPLING = args_only(upsample).without("mode", "align_corners", "recompute_scale_factor")

MODULES = {
    **pointwise.MODULES,
    "nn.Upsample": args_only(upsample),
    "nn.UpsamplingNearest2d": _UPSAMPLING,
    "nn.UpsamplingBilinear2d": _UPSAMPLING,
    "nn.BatchNorm2d": Module(batch_norm),
    "nn.Conv2d": as_in_torch(scaled_conv2d),
    "nn.ConvTranspose2d": Module(scaled_conv_transpose2d),
    "nn.MaxPool2d": args_only(max_pool2d),
    "nn.AvgPool2d": args_only(avg_pool2d),
    "nn.AdaptiveAvgPool2d": _one_layer("adaptive_avg_pool2d", "size", "output_size", Any),
    "nn.AdaptiveMaxPool2d": _one_layer("adaptive_max_pool2d", "size", "output_size", Any),
    "nn.ZeroPad2d": args_only(_padder("zeros")),
    "nn.ReflectionPad2d": args_only(_padder("reflect")),
    "nn.ReplicationPad2d": args_only(_padder("replicate")),
    "nn.CircularPad2d": args_only(_padder("circular")),
    "nn.ConstantPad2d": args_only(constant_pad2d),
    "nn.PixelShuffle": _one_layer("pixel_shuffle", "factor", "factor", Count),
    "nn.PixelUnshuffle": _one_layer("pixel_unshuffle", "factor", "factor", Count),
    "nn.ChannelShuffle": _one_layer("channel_shuffle", "groups", "groups", Count),
    "nn.PReLU": args_only(prelu),
    "nn.GroupNorm": args_only(group_norm),
    "nn.InstanceNorm2d": args_only(_norm("instance_norm", learns=False)),
    "nn.SyncBatchNorm": args_only(_norm("batch_norm", learns=True)),
    "nn.BatchNorm1d": args_only(_norm("batch_norm", learns=True, most_axes=3)),
    "nn.LayerNorm": args_only(layer_norm),
    "nn.Flatten": args_only(flatten),
    "nn.Linear": args_only(linear),
    "torchvision.ops.Conv2dNormActivation": args_only(conv_norm_activation),
    "torchvision.ops.FrozenBatchNorm2d": args_only(frozen_batch_norm),
    "torchvision.ops.Permute": _one_layer("permute", "axes", "dims", Integers),
    "torchvision.ops.SqueezeExcitation": args_only(squeeze_excitation),
}

_IN_EACH_RANK = """
    AdaptiveAvgPool AdaptiveMaxPool AvgPool BatchNorm CircularPad ConstantPad Conv ConvTranspose Dropout
    FractionalMaxPool InstanceNorm LPPool LazyBatchNorm LazyConv LazyConvTranspose LazyInstanceNorm MaxPool MaxUnpool
    ReflectionPad ReplicationPad ZeroPad
"""
_OTHERS = "Bilinear Fold GLU GRU LazyLinear LocalResponseNorm RMSNorm Sequential Threshold Unflatten Unfold"
WITHOUT_A_RULE = frozenset(
    [f"nn.{name}{rank}d" for name in _IN_EACH_RANK.split() for rank in (1, 2, 3)]
    + [f"nn.{name}" for name in _OTHERS.split()]
)
"""Real classes whose names are close to those above, and so are not typos."""
