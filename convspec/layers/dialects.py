"""Everything in which PyTorch, Keras and ONNX differ, as data.

The field defaults are those of a spec with no `framework`: PyTorch's numbers, and no refusals.
ONNX refuses whatever onnxruntime refuses.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import Literal, NamedTuple


class Refusal(Enum):
    """Something that makes sense, but that a framework will not run."""

    SAME_WITH_STRIDE = auto()
    SAME_WITH_DILATION = auto()
    SAME_POOLING = auto()
    SAME_TRANSPOSED = auto()
    SAME_MAX_POOL_WITH_GAPS = auto()
    SAME_POOL_DILATED_PAST_INPUT = auto()
    SAME_TRANSPOSED_EVEN_SPAN = auto()
    STRIDE_WITH_DILATION = auto()
    TRANSPOSED_GROUPS = auto()
    OUTPUT_PADDING_PAST_STRIDE = auto()
    OUTPUT_PADDING_PAST_STRIDE_AND_DILATION = auto()
    POOL_PADDING_PAST_HALF_KERNEL = auto()
    POOL_PADDING_PAST_KERNEL = auto()
    CEIL_MODE = auto()
    DILATED_MAX_POOL = auto()
    DILATED_AVG_POOL = auto()
    AVG_POOL3D_SMALLER_THAN_KERNEL = auto()
    ADAPTIVE_POOL = auto()
    ADAPTIVE_MAX_POOL_OF_ONE = auto()
    REPLICATE_AND_CIRCULAR = auto()
    CIRCULAR_PAST_SIZE = auto()
    FRACTIONAL_SCALE = auto()
    LINEAR_OUTSIDE_2D = auto()
    LINEAR_MISNAMED = auto()
    ALIGN_CORNERS = auto()
    ALIGN_CORNERS_WITH_NEAREST = auto()
    ASYMMETRIC_GRID = auto()
    SHUFFLE_OUTSIDE_2D = auto()
    SHUFFLE_BY_ONE = auto()
    NEGATIVE_STEP = auto()
    FLATTEN_OF_VECTOR = auto()
    PERMUTE_WITHOUT_BATCH = auto()
    PERMUTE_WITH_BATCH = auto()
    DENSE_OF_VECTOR = auto()
    BATCH_BROADCAST = auto()
    NORM_OF_ONE_VALUE = auto()
    NEGATIVE_BATCH_NORM_EPS = auto()
    GROUP_NORM_WITHOUT_EPS = auto()
    GROUP_FOR_EACH_CHANNEL = auto()
    LAYER_NORM_OF_INNER_AXES = auto()
    RESPONSE_NORM = auto()
    RESPONSE_NORM_EVEN_OR_OUTSIDE_2D = auto()
    RESPONSE_NORM_NOT_POSITIVE = auto()
    DROPOUT_OUTSIDE_0_TO_1 = auto()
    DROPOUT_OF_EVERYTHING = auto()
    NEGATIVE_SLOPE = auto()


class Dialect(NamedTuple):
    name: str | None = None
    title: str = "convspec"
    channels_last: bool = False
    refusals: frozenset[Refusal] = frozenset()

    # Windows
    same_is_upper: bool = False
    """`same` is another name for `same_upper`, on transposed convolutions too."""
    transposed_fills_stride: bool = False
    """With no output padding given, a kernel shorter than its stride is filled out with zeros."""
    pool_stride_is_kernel: bool = True
    count_include_pad: bool = True
    empty_max_is_finite: bool = False
    """The maximum of a window that lies wholly in the padding is the lowest float, not minus infinity."""
    has_runtime: bool = False
    """A runtime apart from the specification exists, and is worth a warning where it departs."""

    # Weights
    kernel_first: bool = False
    """Convolution weights are (*kernel, in, out), not (out, in, *kernel)."""
    dense_inputs_first: bool = False
    counts_statistics: bool = False
    """Running means and variances count as parameters."""
    prelu_per_element: bool = False

    # Resizing and rearranging
    scale_bits: int = 64
    nearest: Literal["floor", "centre", "round"] = "floor"
    resizes_kept_axes: bool = False
    """An axis whose size a fractional scale keeps is still interpolated, unless every axis is kept."""
    shuffle_order: Literal["crd", "dcr"] = "crd"
    shuffle_last_three: bool = False
    flatten_channels_last: bool = False
    reshape_zero_copies: bool = False
    reversal_clamps_start: bool = False
    """A backward slice that starts before the first position starts at it, where Python takes nothing."""
    squeeze_skips: bool = False
    """Squeezing an axis that is longer than 1 does nothing."""
    broadcast_from_batch: bool = False
    """An operand of lower rank gains axes after its batch axis, not before it."""

    # Defaults of norms and activations
    eps: float = 1e-5
    norm_groups: int | None = None
    instance_norm_affine: bool = False
    softmax_last: bool = False
    leaky_slope: float = 0.01
    leaky_slope_as_activation: float = 0.01
    hard_sigmoid_slope: float = 1 / 6

    @property
    def channel_axis(self) -> int:
        return -1 if self.channels_last else 1

    @property
    def spatial(self) -> slice:
        """Takes the spatial axes from a shape."""
        return slice(1, -1) if self.channels_last else slice(2, None)

    def refuses(self, refusal: Refusal) -> bool:
        return refusal in self.refusals


GENERIC = Dialect()

PYTORCH = Dialect(
    name="pytorch",
    title="PyTorch",
    shuffle_last_three=True,
    squeeze_skips=True,
    refusals=frozenset(
        {
            Refusal.SAME_WITH_STRIDE,
            Refusal.SAME_POOLING,
            Refusal.SAME_TRANSPOSED,
            Refusal.OUTPUT_PADDING_PAST_STRIDE_AND_DILATION,
            Refusal.POOL_PADDING_PAST_HALF_KERNEL,
            Refusal.DILATED_AVG_POOL,
            Refusal.AVG_POOL3D_SMALLER_THAN_KERNEL,
            Refusal.CIRCULAR_PAST_SIZE,
            Refusal.LINEAR_MISNAMED,
            Refusal.ALIGN_CORNERS_WITH_NEAREST,
            Refusal.ASYMMETRIC_GRID,
            Refusal.NEGATIVE_STEP,
            Refusal.FLATTEN_OF_VECTOR,
            Refusal.PERMUTE_WITHOUT_BATCH,
            Refusal.NORM_OF_ONE_VALUE,
            Refusal.NEGATIVE_BATCH_NORM_EPS,
            Refusal.GROUP_FOR_EACH_CHANNEL,
            Refusal.LAYER_NORM_OF_INNER_AXES,
            Refusal.DROPOUT_OUTSIDE_0_TO_1,
        }
    ),
)

KERAS = Dialect(
    name="keras",
    title="Keras",
    channels_last=True,
    transposed_fills_stride=True,
    count_include_pad=False,
    kernel_first=True,
    dense_inputs_first=True,
    counts_statistics=True,
    prelu_per_element=True,
    nearest="centre",
    shuffle_order="dcr",
    flatten_channels_last=True,
    broadcast_from_batch=True,
    eps=1e-3,
    norm_groups=32,
    instance_norm_affine=True,
    softmax_last=True,
    leaky_slope=0.3,
    leaky_slope_as_activation=0.2,
    refusals=frozenset(
        {
            Refusal.SAME_TRANSPOSED_EVEN_SPAN,
            Refusal.STRIDE_WITH_DILATION,
            Refusal.TRANSPOSED_GROUPS,
            Refusal.OUTPUT_PADDING_PAST_STRIDE,
            Refusal.CEIL_MODE,
            Refusal.DILATED_MAX_POOL,
            Refusal.DILATED_AVG_POOL,
            Refusal.ADAPTIVE_MAX_POOL_OF_ONE,
            Refusal.REPLICATE_AND_CIRCULAR,
            Refusal.FRACTIONAL_SCALE,
            Refusal.LINEAR_OUTSIDE_2D,
            Refusal.ALIGN_CORNERS,
            Refusal.ASYMMETRIC_GRID,
            Refusal.SHUFFLE_OUTSIDE_2D,
            Refusal.SHUFFLE_BY_ONE,
            Refusal.PERMUTE_WITH_BATCH,
            Refusal.DENSE_OF_VECTOR,
            Refusal.BATCH_BROADCAST,
            Refusal.GROUP_NORM_WITHOUT_EPS,
            Refusal.RESPONSE_NORM,
            Refusal.NEGATIVE_SLOPE,
            Refusal.DROPOUT_OUTSIDE_0_TO_1,
        }
    ),
)

ONNX = Dialect(
    name="onnx",
    title="ONNX",
    same_is_upper=True,
    pool_stride_is_kernel=False,
    count_include_pad=False,
    empty_max_is_finite=True,
    has_runtime=True,
    dense_inputs_first=True,
    counts_statistics=True,
    scale_bits=32,
    nearest="round",
    resizes_kept_axes=True,
    shuffle_order="dcr",
    reshape_zero_copies=True,
    reversal_clamps_start=True,
    instance_norm_affine=True,
    softmax_last=True,
    hard_sigmoid_slope=0.2,
    refusals=frozenset(
        {
            Refusal.SAME_WITH_DILATION,
            Refusal.SAME_MAX_POOL_WITH_GAPS,
            Refusal.SAME_POOL_DILATED_PAST_INPUT,
            Refusal.OUTPUT_PADDING_PAST_STRIDE,
            Refusal.POOL_PADDING_PAST_KERNEL,
            Refusal.ADAPTIVE_POOL,
            Refusal.SHUFFLE_OUTSIDE_2D,
            Refusal.GROUP_FOR_EACH_CHANNEL,
            Refusal.LAYER_NORM_OF_INNER_AXES,
            Refusal.RESPONSE_NORM_EVEN_OR_OUTSIDE_2D,
            Refusal.RESPONSE_NORM_NOT_POSITIVE,
            Refusal.DROPOUT_OUTSIDE_0_TO_1,
            Refusal.DROPOUT_OF_EVERYTHING,
        }
    ),
)

DIALECTS = {"pytorch": PYTORCH, "keras": KERAS, "onnx": ONNX}
