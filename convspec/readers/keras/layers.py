"""Keras's own layers."""

from __future__ import annotations

from typing import Any

from convspec.diagnostics.words import quoted
from convspec.dims import fixed
from convspec.graph import Tensor
from convspec.readers.importing.idioms import by_number, with_channels_at
from convspec.readers.importing.links import LayerSpec, link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.keras.activations import activated, option_for
from convspec.readers.keras.use import Use, only_tensors, translates
from convspec.readers.keras.values import leaves

_CONVOLUTIONS = {
    "Conv{n}D": "conv{n}d",
    "Conv{n}DTranspose": "conv_transpose{n}d",
    "DepthwiseConv{n}D": "depthwise_conv{n}d",
    "SeparableConv{n}D": "separable_conv{n}d",
}


def _bias(use: Use) -> str | None:
    return "bias" if use.config.get("use_bias", True) else None


def _padding(use: Use, *further: str) -> str:
    """Only a word: Keras takes no amounts here. Its convolutions take the word in any case."""
    word, words = use.config.get("padding", "valid"), ("valid", "same", *further)
    word = word.lower() if isinstance(word, str) and "Conv" in use.operator else word
    if word not in words:
        hint = "" if isinstance(word, str) else "; for amounts, put a `ZeroPadding` layer before it"
        raise ValueError(f"`padding` must be {quoted(words, 'or')}{hint}")
    return str(word)


def _pooling(use: Use) -> str:
    return "max" if "Max" in use.operator else "avg"


@translates(*_CONVOLUTIONS)
def _conv(use: Use) -> Tensor:
    config, rank = use.config, use.rank
    use.require_rank(use.x, rank + 2)
    type = _CONVOLUTIONS[use.operator.replace(str(rank), "{n}")].format(n=rank)
    # A softmax is over the last axis, which in the other layout would be another one.
    fused = use.in_models_layout
    options = {
        "filters": None if type.startswith("depthwise") else config["filters"],
        "kernel": config["kernel_size"],
        "stride": use.setting("strides"),
        "padding": _padding(use, "causal") if use.operator == "Conv1D" else _padding(use),
        "dilation": use.setting("dilation_rate"),
        "groups": use.setting("groups"),
        "multiplier": use.setting("depth_multiplier"),
        "output_padding": config.get("output_padding"),
        "bias": None if _bias(use) else False,
        "activation": option_for(use) if fused else None,
        "in_channels": use.checked(use.built_size(use.channel_axis), use.x_shape[use.channel_axis]),
    }
    kernels = ("depthwise.weight", "pointwise.weight") if type.startswith("separable") else ("weight",)
    return activated(use, use.laid_out(rank, use.learned(type, options, *kernels, _bias(use))), fused=fused)


@translates("Dense")
def _dense(use: Use) -> Tensor:
    options = {
        "units": use.config["units"],
        "bias": None if _bias(use) else False,
        "activation": option_for(use),
        "in_features": use.built_size(-1),
    }
    return activated(use, [use.learned("dense", options, "weight", _bias(use))])


@translates("Embedding")
def _embedding(use: Use) -> Tensor:
    if use.config.get("mask_zero"):
        raise Unsupported("with `mask_zero`", (*use.x_shape, use.config["output_dim"]))
    options = {"num_embeddings": use.config["input_dim"], "embedding_dim": use.config["output_dim"]}
    return use.add(use.x, use.learned("embedding", options, "weight"))


@translates("MaxPooling{n}D", "AveragePooling{n}D", "ops.MaxPool", "ops.AveragePool")
def _pool(use: Use) -> Tensor:
    config = use.config
    rank = len(use.x_shape) - 2 if use.operator.startswith("ops.") else use.rank
    kernel = config.get("pool_size", 2) if use.operator.startswith("Max") else config["pool_size"]
    options = {"kernel": kernel, "stride": config.get("strides"), "padding": _padding(use)}
    return use.add(use.x, *use.laid_out(rank, LayerSpec(f"{_pooling(use)}_pool{rank}d", options)))


@translates("AdaptiveMaxPooling{n}D", "AdaptiveAveragePooling{n}D")
def _adaptive_pool(use: Use) -> Tensor:
    pool = link(f"adaptive_{_pooling(use)}_pool{use.rank}d", size=use.config["output_size"])
    return use.add(use.x, *use.laid_out(use.rank, pool))


@translates("GlobalMaxPooling{n}D", "GlobalAveragePooling{n}D")
def _global_pool(use: Use) -> Tensor:
    keepdims = use.config.get("keepdims") or None
    links = use.laid_out(use.rank, link(f"global_{_pooling(use)}_pool", keepdims=keepdims))
    return use.add(use.x, *(links if keepdims else links[:2]))  # without its spatial axes, it has no layout


@translates("ZeroPadding{n}D", "Cropping{n}D")
def _border(use: Use) -> Tensor:
    type, name = ("pad", "padding") if "Padding" in use.operator else ("crop", "cropping")
    given = use.config.get(name, 1) if type == "pad" else use.config[name]
    amounts = [given] if use.rank == 1 else given  # in 1-D, a pair is before and after
    return use.add(use.x, *use.laid_out(use.rank, LayerSpec(type, {name: amounts})))


@translates("Flatten")
def _flatten(use: Use) -> Tensor:
    rank = len(use.x_shape)
    if rank < 3 or use.in_models_layout:
        return use.add(use.x, link("flatten"))
    channels_last = [link("permute", axes=[0, *range(2, rank), 1])] if use.channel_axis == 1 else []
    return use.add(use.x, *channels_last, link("reshape", shape=[None, -1]))


@translates("Reshape")
def _reshape(use: Use) -> Tensor:
    if not isinstance(use.config["target_shape"], list):
        raise ValueError("`target_shape` must be a list")
    return use.add(use.x, link("reshape", shape=[None, *use.integers("target_shape", -1)]))


@translates("Permute")
def _permute(use: Use) -> Tensor:
    return use.add(use.x, link("permute", axes=[0, *use.integers("dims", 1)]))


@translates("RepeatVector")
def _repeat_vector(use: Use) -> Tensor:
    use.require_rank(use.x, 2)
    return use.add(use.x, link("unsqueeze", axes=[1]), link("expand", shape=[*use.integers("n", 1), 1]))


@translates("Add", "Subtract", "Multiply", "Maximum", "Minimum", "Average", "Concatenate")
def _merge(use: Use) -> Tensor:
    x, *others = only_tensors(use.argument(0, "inputs"))
    if use.operator == "Concatenate":
        return use.add(x, link("concat", *others, axis=use.config.get("axis", -1)))
    if not others:
        return use.add(x)
    if use.operator == "Average":
        return use.add(x, link("add", *others), by_number("divide", len(others) + 1))
    return use.add(x, link(use.operator.lower(), *others))


@translates("Dropout", "SpatialDropout{n}D")
def _dropout(use: Use) -> Tensor:
    use.refuse_training()
    return use.add(use.x, link("dropout", rate=use.config["rate"]))


@translates("Identity", "ActivityRegularization", "ops.StopGradient")
def _identity(use: Use) -> Tensor:
    return use.add(use.x)


def _norm(use: Use, type: str, *statistics: str, **options: Any) -> LayerSpec:
    scale, center = use.config.get("scale", True), use.config.get("center", True)
    options |= {"eps": use.setting("epsilon"), "scale": scale and None, "center": center and None}
    return use.learned(type, options, "weight" if scale else None, "bias" if center else None, *statistics)


def _per_channel(use: Use, norm: LayerSpec) -> Tensor:
    axis, rank = use.config.get("axis", -1), len(use.x_shape)
    use.require_as_built(axis)
    return use.add(use.x, *with_channels_at(axis, rank, use.dialect, norm))


@translates("BatchNormalization")
def _batch_norm(use: Use) -> Tensor:
    use.refuse_training()
    norm = _norm(use, "batch_norm", "running_mean", "running_var")
    if use.config.get("renorm"):  # three more statistics for each channel, which only training reads
        norm = norm._replace(extra_params=3 * fixed(use.x_shape[use.config.get("axis", -1)]))
    return _per_channel(use, norm)


@translates("GroupNormalization")
def _group_norm(use: Use) -> Tensor:
    groups = use.setting("groups")
    groups = use.x_shape[use.config.get("axis", -1)] if groups == -1 else groups
    return _per_channel(use, _norm(use, "group_norm", groups=groups))


@translates("LayerNormalization")
def _layer_norm(use: Use) -> Tensor:
    if use.config.get("rms_scaling"):
        raise Unsupported("with `rms_scaling`", use.x_shape)
    axes = list(leaves(use.config.get("axis", -1)))
    if use.config.get("scale", True) or use.config.get("center", True):
        use.require_as_built(*axes)
    return use.add(use.x, _norm(use, "layer_norm", axes=axes))


@translates("LayerScale")
def _layer_scale(use: Use) -> Tensor:
    """From keras.applications: ConvNeXt's learned factor for each channel."""
    options = {"op": "multiply", "shape": [use.config["projection_dim"]]}
    return use.add(use.x, use.learned("arithmetic", options, "weight"))


@translates("CustomScaleLayer")
def _scaled_sum(use: Use) -> Tensor:
    """From keras.applications: Inception-ResNet's shortcut."""
    x, branch = use.tensors
    return use.add(branch, by_number("multiply", use.config["scale"]), link("add", x))
