"""Keras's own layers."""

from __future__ import annotations

from typing import Any

from convspec.diagnostics.words import quoted
from convspec.dims import fixed, names_in, product
from convspec.graph import Tensor
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import by_number, with_channels_at
from convspec.readers.importing.layer_spec import LayerSpec, builtin
from convspec.readers.keras.activations import activated, option_for
from convspec.readers.keras.call import LayerCall, only_tensors, translates
from convspec.readers.keras.model import leaves
from convspec.readers.keras.recurrent import at_each_step

_CONVOLUTIONS = {
    "Conv{n}D": "conv{n}d",
    "Conv{n}DTranspose": "conv_transpose{n}d",
    "DepthwiseConv{n}D": "depthwise_conv{n}d",
    "SeparableConv{n}D": "separable_conv{n}d",
}


def _bias(call: LayerCall) -> str | None:
    return "bias" if call.config.get("use_bias", True) else None


def _padding(call: LayerCall, *further: str) -> str:
    """The layer's `padding`, which in Keras is only ever a word. Its convolutions take capitals too."""
    word, words = call.config.get("padding", "valid"), ("valid", "same", *further)
    word = word.lower() if isinstance(word, str) and "Conv" in call.operator else word
    if word not in words:
        hint = "" if isinstance(word, str) else "; for amounts, put a `ZeroPadding` layer before it"
        raise ValueError(f"`padding` must be {quoted(words, 'or')}{hint}")
    return str(word)


def _pooling(call: LayerCall) -> str:
    return "max" if "Max" in call.operator else "avg"


@translates(*_CONVOLUTIONS)
def _conv(call: LayerCall) -> Tensor:
    config, rank = call.config, call.rank
    if call.layer.is_keras2 and call.operator == f"Conv{rank}D" and len(call.x_shape) > rank + 2:
        return at_each_step(call, call.layer, call.x, is_last=True)  # it takes any further axes for more of the batch
    call.require_rank(call.x, rank + 2)
    type = _CONVOLUTIONS[call.operator.replace(str(rank), "{n}")].format(n=rank)
    # A softmax is over the last axis, which in the other layout would be another one.
    fused = call.in_models_layout
    options = {
        "filters": None if type.startswith("depthwise") else config["filters"],
        "kernel": config["kernel_size"],
        "stride": call.setting("strides"),
        "padding": _padding(call, "causal") if call.operator == "Conv1D" else _padding(call),
        "dilation": call.setting("dilation_rate"),
        "groups": call.setting("groups"),
        "multiplier": call.setting("depth_multiplier"),
        "output_padding": config.get("output_padding"),
        "bias": None if _bias(call) else False,
        "activation": option_for(call) if fused else None,
        "in_channels": call.checked(call.built_size(call.channel_axis), call.x_shape[call.channel_axis]),
    }
    kernels = ("depthwise.weight", "pointwise.weight") if type.startswith("separable") else ("weight",)
    conv = call.with_weights(type, options, *kernels, _bias(call))
    return activated(call, call.in_own_layout(rank, conv), fused=fused)


@translates("Dense")
def _dense(call: LayerCall) -> Tensor:
    graph, features = call.builder.graph, call.x_shape[-1:]
    if call.importer.as_declared and call.built_size(-1) is None and names_in(*features) - graph.batch_sizes:
        hint = "pool globally in place of flattening, or give the input a fixed size"
        call.require(False, "its weights need a fixed number of features, but {n} come in", n=features[0], help=hint)
    options = {
        "units": call.config["units"],
        "bias": None if _bias(call) else False,
        "activation": option_for(call),
        "in_features": call.built_size(-1),
    }
    return activated(call, [call.with_weights("dense", options, "weight", _bias(call))])


@translates("Embedding")
def _embedding(call: LayerCall) -> Tensor:
    options = {"num_embeddings": call.config["input_dim"], "embedding_dim": call.config["output_dim"]}
    y = call.add(call.x, call.with_weights("embedding", options, "weight"))
    return call.without_values(y, "with `mask_zero`") if call.config.get("mask_zero") else y


@translates("MaxPooling{n}D", "AveragePooling{n}D", "ops.MaxPool", "ops.AveragePool")
def _pool(call: LayerCall) -> Tensor:
    config = call.config
    rank = len(call.x_shape) - 2 if call.operator.startswith("ops.") else call.rank
    kernel = config.get("pool_size", 2) if call.operator.startswith("Max") else config["pool_size"]
    options = {"kernel": kernel, "stride": config.get("strides"), "padding": _padding(call)}
    return call.add(call.x, *call.in_own_layout(rank, LayerSpec(f"{_pooling(call)}_pool{rank}d", options)))


@translates("AdaptiveMaxPooling{n}D", "AdaptiveAveragePooling{n}D")
def _adaptive_pool(call: LayerCall) -> Tensor:
    pool = builtin(f"adaptive_{_pooling(call)}_pool{call.rank}d", size=call.config["output_size"])
    return call.add(call.x, *call.in_own_layout(call.rank, pool))


@translates("GlobalMaxPooling{n}D", "GlobalAveragePooling{n}D")
def _global_pool(call: LayerCall) -> Tensor:
    keepdims = call.config.get("keepdims") or None
    chain = call.in_own_layout(call.rank, builtin(f"global_{_pooling(call)}_pool", keepdims=keepdims))
    return call.add(call.x, *(chain if keepdims else chain[:2]))  # without its spatial axes, it has no layout


@translates("ZeroPadding{n}D", "Cropping{n}D")
def _border(call: LayerCall) -> Tensor:
    type, name = ("pad", "padding") if "Padding" in call.operator else ("crop", "cropping")
    given = call.config.get(name, 1) if type == "pad" else call.config[name]
    amounts = [given] if call.rank == 1 else given  # in 1-D, a pair is before and after
    return call.add(call.x, *call.in_own_layout(call.rank, LayerSpec(type, {name: amounts})))


@translates("Flatten")
def _flatten(call: LayerCall) -> Tensor:
    rank = len(call.x_shape)
    if rank < 3 or call.in_models_layout:
        return call.add(call.x, builtin("flatten"))
    channels_last = [builtin("permute", axes=[0, *range(2, rank), 1])] if call.channel_axis == 1 else []
    return call.add(call.x, *channels_last, builtin("reshape", shape=[None, -1]))


@translates("Reshape")
def _reshape(call: LayerCall) -> Tensor:
    if not isinstance(call.config["target_shape"], list):
        raise ValueError("`target_shape` must be a list")
    return call.add(call.x, builtin("reshape", shape=[None, *call.integers("target_shape", -1)]))


@translates("Permute")
def _permute(call: LayerCall) -> Tensor:
    return call.add(call.x, builtin("permute", axes=[0, *call.integers("dims", 1)]))


@translates("RepeatVector")
def _repeat_vector(call: LayerCall) -> Tensor:
    call.require_rank(call.x, 2)
    return call.add(call.x, builtin("unsqueeze", axes=[1]), builtin("expand", shape=[*call.integers("n", 1), 1]))


@translates("Add", "Subtract", "Multiply", "Maximum", "Minimum", "Average", "Concatenate")
def _merge(call: LayerCall) -> Tensor:
    x, *others = only_tensors(call.argument(0, "inputs"))
    if call.operator == "Concatenate":
        return call.add(x, builtin("concat", *others, axis=call.config.get("axis", -1)))
    if not others:
        return call.add(x)
    if call.operator == "Average":
        return call.add(x, builtin("add", *others), by_number("divide", len(others) + 1))
    return call.add(x, builtin(call.operator.lower(), *others))


@translates("Dropout", "SpatialDropout{n}D")
def _dropout(call: LayerCall) -> Tensor:
    if call.operator != "Dropout":
        call.require_rank(call.x, call.rank + 2)
    return call.at_inference(call.add(call.x, builtin("dropout", rate=call.config["rate"])))


def _norm(call: LayerCall, type: str, *statistics: str, **options: Any) -> LayerSpec:
    scale, center = call.config.get("scale", True), call.config.get("center", True)
    options |= {"eps": call.setting("epsilon"), "scale": scale and None, "center": center and None}
    return call.with_weights(type, options, "weight" if scale else None, "bias" if center else None, *statistics)


def _per_channel(call: LayerCall, norm: LayerSpec) -> Tensor:
    axis, rank = call.config.get("axis", -1), len(call.x_shape)
    call.require_as_built(axis)
    return call.add(call.x, *with_channels_at(axis, rank, call.dialect, norm))


@translates("BatchNormalization")
def _batch_norm(call: LayerCall) -> Tensor:
    if isinstance(call.config.get("axis"), list):
        raise Unsupported("over several axes", call.x_shape)
    norm = _norm(call, "batch_norm", "running_mean", "running_var")
    if call.config.get("renorm"):  # three more statistics for each channel, which only training reads
        norm = norm._replace(extra_params=3 * fixed(call.x_shape[call.config.get("axis", -1)]))
    return call.at_inference(_per_channel(call, norm))


@translates("GroupNormalization")
def _group_norm(call: LayerCall) -> Tensor:
    groups = call.setting("groups")
    groups = call.x_shape[call.config.get("axis", -1)] if groups == -1 else groups
    return _per_channel(call, _norm(call, "group_norm", groups=groups))


@translates("LayerNormalization")
def _layer_norm(call: LayerCall) -> Tensor:
    if call.config.get("rms_scaling"):
        raise Unsupported("with `rms_scaling`", call.x_shape)
    axes = list(leaves(call.config.get("axis", -1)))
    if call.config.get("scale", True) or call.config.get("center", True):
        call.require_as_built(*axes)
    return call.add(call.x, _norm(call, "layer_norm", axes=axes))


@translates("RMSNormalization", "UnitNormalization")
def _norm_without_values(call: LayerCall) -> list[Tensor]:
    shape = call.x_shape
    axes = [call.axis(axis, len(shape)) for axis in leaves(call.config.get("axis", -1))]
    if call.operator == "UnitNormalization":
        return call.result(shape, pointwise=True)
    call.require_as_built(*axes)
    scale = tuple(shape[axis] for axis in sorted(axes))  # Keras lines it up with the last axes, whichever it is for
    return call.result(call.broadcast(shape, scale), params=product(scale), pointwise=True)


@translates("SpectralNormalization")
def _spectral_norm(call: LayerCall) -> Tensor:
    """It rescales the layer's kernel in training only, with a vector as long as the kernel's last axis."""
    y = call.apply(call.inner_layer("layer"), call.x, is_last=True)
    for node in reversed(call.builder.graph.nodes):
        if node.solved and node.layer and (kernel := node.layer.weights(*node.input_shapes).get("weight")):
            node.extra_params = kernel[-1]
        if call.x in node.inputs:
            break
    return call.at_inference(y)


@translates("LayerScale")
def _layer_scale(call: LayerCall) -> Tensor:
    """From keras.applications: ConvNeXt's learned factor for each channel."""
    options = {"op": "multiply", "shape": [call.config["projection_dim"]]}
    return call.add(call.x, call.with_weights("arithmetic", options, "weight"))


@translates("CustomScaleLayer")
def _scaled_sum(call: LayerCall) -> Tensor:
    """From keras.applications: Inception-ResNet's shortcut."""
    x, branch = call.tensors
    return call.add(branch, by_number("multiply", call.config["scale"]), builtin("add", x))
