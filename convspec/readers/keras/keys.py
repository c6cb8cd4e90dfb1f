"""The keys of Keras's layers. Keras refuses any other, but a later Keras may add some, so only a slip is an error."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from convspec.diagnostics.words import shortened
from convspec.readers.keras.model import KerasLayer

_OF_EVERY_LAYER = "name dtype trainable autocast activity_regularizer input_shape input_dim dynamic"
_CONVOLUTION = "kernel_size strides padding data_format dilation_rate activation use_bias bias*"
_NORM = "axis epsilon center scale beta* gamma*"
_LOW_RANK = "lora_rank lora_alpha quantization_config"
_RECURRENT = "return_sequences return_state go_backwards stateful unroll zero_output_for_mask time_major"
_CELL = "activation use_bias kernel* recurrent* bias* dropout recurrent_dropout seed implementation"
_GATES = "recurrent_activation use_cudnn"
_ATTENTION = "dropout use_bias use_gate sliding_window flash_attention kernel* bias* seed"
_RESIZING = "interpolation crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value antialias data_format"
_KEYS = {  # by a pattern for the class; `*` marks a weight, which has a key for each of `_OF_A_WEIGHT`
    r"Conv\dD": f"{_CONVOLUTION} filters groups kernel* {_LOW_RANK}",
    r"Conv\dDTranspose": f"{_CONVOLUTION} filters output_padding kernel*",
    r"DepthwiseConv\dD": f"{_CONVOLUTION} depth_multiplier depthwise*",
    r"SeparableConv\dD": f"{_CONVOLUTION} filters depth_multiplier depthwise* pointwise*",
    "Dense": f"units activation use_bias kernel* bias* {_LOW_RANK}",
    "Embedding": f"output_dim mask_zero weights sparse input_length embeddings* {_LOW_RANK}",
    r"(Max|Average)Pooling\dD": "pool_size strides padding data_format",
    r"Adaptive(Max|Average)Pooling\dD": "output_size data_format",
    r"Global(Max|Average)Pooling\dD": "keepdims data_format",
    r"ZeroPadding\dD": "padding data_format",
    "Cropping1D": "cropping",
    "Cropping[23]D": "cropping data_format",
    "UpSampling1D": "size",
    "UpSampling2D": "size data_format interpolation",
    "UpSampling3D": "size data_format",
    "Resizing": f"height width {_RESIZING}",
    "CenterCrop": "height width data_format",
    "Flatten": "data_format",
    "Reshape": "target_shape",
    "Permute": "dims",
    "RepeatVector": "n",
    "Add|Subtract|Multiply|Maximum|Minimum|Average|Identity": "",
    "Concatenate|UnitNormalization": "axis",
    "Softmax": "axis robust_masking",
    "Dropout": "rate noise_shape seed",
    "SpatialDropout1D": "rate seed",
    "SpatialDropout[23]D": "rate seed data_format",
    "BatchNormalization": f"{_NORM} momentum moving_mean_initializer moving_variance_initializer synchronized "
    "renorm renorm_clipping renorm_momentum",
    "GroupNormalization": f"{_NORM} groups",
    "LayerNormalization": f"{_NORM} rms_scaling",
    "Normalization": "axis mean variance invert",
    "Rescaling": "scale offset",
    "Activation": "activation",
    "ReLU": "max_value negative_slope threshold",
    "LeakyReLU": "negative_slope alpha",
    "ELU": "alpha",
    "PReLU": "shared_axes alpha*",
    "RNN": f"{_RECURRENT} cell",
    "SimpleRNN": f"{_RECURRENT} {_CELL} units",
    "LSTM": f"{_RECURRENT} {_CELL} {_GATES} units unit_forget_bias",
    "GRU": f"{_RECURRENT} {_CELL} {_GATES} units reset_after",
    r"ConvLSTM\dD": f"{_RECURRENT} {_CELL} {_GATES} {_CONVOLUTION} filters unit_forget_bias",
    "Bidirectional": "layer backward_layer merge_mode weights",
    "TimeDistributed": "layer",
    "Attention|AdditiveAttention": "use_scale score_mode dropout seed causal",
    "MultiHeadAttention": f"{_ATTENTION} num_heads key_dim value_dim output_shape attention_axes query_shape "
    "key_shape value_shape softmax_robust_masking",
    "GroupedQueryAttention|GroupQueryAttention": f"{_ATTENTION} head_dim num_query_heads num_key_value_heads",
    "EinsumDense": f"equation output_shape activation bias_axes kernel* bias* {_LOW_RANK} gptq_unpacked_column_size",
    "Dot": "axes normalize",
    "RMSNormalization": "axis epsilon",
    "RandomCrop": "height width seed data_format bounding_box_format",
    r"ops\.(Max|Average)Pool": "pool_size strides padding data_format",
    r"ops\.Resize": f"size {_RESIZING}",
    r"ops\.Transpose": "axes",
    r"ops\.(DepthToSpace|SpaceToDepth)": "block_size data_format",
    r"ops\.Pad": "pad_width mode",
    r"ops\.(Concatenate|Stack|Squeeze|ExpandDims|Flip|Glu|(Log)?Softmax)": "axis",
    r"ops\.(All|Any|A(rg)?m(ax|in)|Max|Min|Logsumexp|Mean|Median|Prod|Std|Sum|Var)": "axis keepdims initial",
    r"ops\.(Split|Repeat|Roll|Normalize)": "axis indices_or_sections repeats shift epsilon order",
}
_OF_A_WEIGHT = ("initializer", "regularizer", "constraint")
_SPELLINGS = {  # PyTorch's, convspec's, and those of Keras's other layers
    "filters": "out_channels units",
    "units": "out_features filters",
    "kernel_size": "kernel pool_size",
    "pool_size": "kernel kernel_size",
    "dilation_rate": "dilation dilations",
    "padding": "pad pads",
    "use_bias": "bias",
    "depth_multiplier": "multiplier",
    "size": "scale scale_factor",
    "interpolation": "mode",
    "target_shape": "shape",
    "axis": "dim",
    "rate": "p",
    "epsilon": "eps",
    "groups": "num_groups",
}
_ONLY_PYTORCHS = ("in_channels", "in_features", "num_features", "padding_mode", "ceil_mode", "affine", "inplace")


@cache
def keys_of(kind: str) -> frozenset[str]:
    """The keys that a class takes; none if they are not listed here."""
    listed = next((keys for pattern, keys in _KEYS.items() if re.fullmatch(pattern, kind)), None)
    words = [] if listed is None else f"{_OF_EVERY_LAYER} {listed}".split()
    of_weights = (f"{word[:-1]}_{suffix}" for word in words if word.endswith("*") for suffix in _OF_A_WEIGHT)
    return frozenset([*of_weights, *(word for word in words if not word.endswith("*"))])


def unknown_keys(layer: KerasLayer) -> list[str]:
    known = keys_of(layer.kind)
    return [key for key in layer.config if key not in known] if known else []


def slips(layer: KerasLayer) -> Iterator[str]:
    """A clause for each key that no Keras will take."""
    for key in unknown_keys(layer):
        if meant := [known for known in sorted(keys_of(layer.kind)) if is_slip(key, known)]:
            yield f"Keras has no key `{shortened(key)}` here; did you mean `{meant[0]}`?"
        elif key in _ONLY_PYTORCHS:
            yield f"Keras has no key `{key}`, which is PyTorch's"


def is_slip(key: str, known: str) -> bool:
    """Whether `key` is another spelling of `known`, or one letter off.

    Two letters would be too many: `beta_regularizer` and `bias_regularizer` are both real.
    """
    if key in _SPELLINGS.get(known, "").split():
        return True
    a, b = (re.sub(r"[\W_]", "", word[:100].lower()) for word in (key, known))
    return not _less_one_letter(a).isdisjoint(_less_one_letter(b))


def _less_one_letter(word: str) -> set[str]:
    return {word, *(word[:index] + word[index + 1 :] for index in range(len(word)))}
