"""Keras's resizing, preprocessing and augmentation layers, as at inference time."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from convspec.dims import fixed
from convspec.graph import Tensor
from convspec.layers import Array, np
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.layer_spec import LayerSpec, StoredWeight, builtin
from convspec.readers.keras.call import LayerCall, translates
from convspec.readers.keras.model import leaves, nested_shape

_EPSILON = 1e-7  # the least deviation that Keras divides by
_OF_RESIZING = ("antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio")
_AUGMENTATIONS = (
    *("Brightness", "ColorDegeneration", "ColorJitter", "Contrast", "ElasticTransform", "Erasing", "Flip"),
    *("GaussianBlur", "Grayscale", "Hue", "Invert", "Perspective", "Posterization", "Rotation", "Saturation"),
    *("Sharpness", "Shear", "Translation", "Zoom", "Height", "Width"),
)


@translates("GaussianNoise", "GaussianDropout", "AlphaDropout", *(f"Random{name}" for name in _AUGMENTATIONS))
def _only_in_training(call: LayerCall) -> Tensor:
    if call.operator in ("RandomHeight", "RandomWidth") and call.kwargs.get("training") is True:
        raise Unsupported("with `training=True`")
    if call.operator.startswith("Random") and len(call.x_shape) not in (3, 4):
        raise Unsupported("of what is no image", call.x_shape)
    return call.at_inference(call.add(call.x))


@translates("Masking", "AutoContrast", "Solarization", "RandAugment", "AugMix", "MixUp", "CutMix")
def _same_shape(call: LayerCall) -> list[Tensor]:
    return call.result(call.x_shape, pointwise=True)


@translates("Rescaling")
def _rescaling(call: LayerCall) -> Tensor:
    chain = []
    for op, values, neutral in (("multiply", call.config["scale"], 1), ("add", call.config.get("offset", 0), 0)):
        shape = nested_shape(values)
        if shape and op == "multiply" and not call.dialect.channels_last:
            shape += (1,) * (3 - len(shape))
        if values != neutral:
            chain.append(call.with_values(op, values, shape=shape))
    return call.add(call.x, *chain)


@translates("Normalization")
def _normalization(call: LayerCall) -> Tensor:
    config, rank = call.config, len(call.x_shape)
    axes = sorted(call.axis(axis, rank) for axis in leaves(config.get("axis", -1)) if axis is not None)
    call.require_as_built(*axes)
    shift, stretch = ("add", "multiply") if config.get("invert") else ("subtract", "divide")

    def spread(sizes: Any) -> tuple[int, ...]:
        """A shape with `sizes` on the last of those axes."""
        given = dict(zip(axes[::-1], sizes[::-1], strict=False))
        return tuple(given.get(axis, 1) for axis in range(min(given, default=rank - 1), rank))

    if config.get("mean") is None:  # adapted to data, so they are variables; a third counts the samples
        shape = spread([fixed(call.built_size(axis) or call.x_shape[axis]) for axis in axes])
        mean = _adapted(call, shift, 0, shape, lambda mean: mean)._replace(extra_params=1)
        deviation = _adapted(call, stretch, 1, shape, lambda variance: np.maximum(np.sqrt(variance), _EPSILON))
    else:
        deviations = [max(math.sqrt(variance), _EPSILON) for variance in leaves(config["variance"])]
        mean = call.with_values(shift, config["mean"], shape=spread(nested_shape(config["mean"])))
        deviation = call.with_values(stretch, deviations, shape=spread(nested_shape(config["variance"])))
    return call.add(call.x, *((deviation, mean) if config.get("invert") else (mean, deviation)))


def _adapted(
    call: LayerCall, op: str, index: int, shape: tuple[int, ...], change: Callable[[Array], Array]
) -> LayerSpec:
    """Arithmetic with what `change` makes of one of the layer's variables."""

    def load(variable: Callable[[], Array]) -> Array:
        array = np.asarray(change(variable()))
        return array.reshape(shape) if array.size == math.prod(shape) else array

    variable = call.variable(index)
    weights = {"weight": StoredWeight(partial(load, variable) if variable else None)}
    return LayerSpec("arithmetic", {"op": op, "shape": shape}, weights, source=(call.layer.store, index))


@translates("UpSampling{n}D")
def _upsampling(call: LayerCall) -> Tensor:
    return _resized(call, call.rank, "nearest", scale=call.config.get("size", 2))


@translates("Resizing", "ops.Resize")
def _resizing(call: LayerCall) -> Tensor:
    _refuse_unbatched(call)
    return _resized(call, 2, "bilinear", size=call.config.get("size") or [call.config["height"], call.config["width"]])


def _refuse_unbatched(call: LayerCall) -> None:
    if len(call.x_shape) == 3:
        raise Unsupported("of three axes, which Keras takes for one image without a batch")


def _resized(call: LayerCall, rank: int, usual_mode: str, **target: Any) -> Tensor:
    mode = call.config.get("interpolation", usual_mode)
    chain = call.in_own_layout(rank, builtin("upsample", mode="bilinear" if mode == "bilinear" else None, **target))
    forms = [f"`{name}`" for name in _OF_RESIZING if call.config.get(name)]
    forms += [] if mode in ("nearest", "bilinear") else [f"`interpolation` {mode}"]
    y = call.add(call.x, *chain)
    return call.without_values(y, f"with {forms[0]}") if forms else y


@translates("CenterCrop", "RandomCrop")
def _crop(call: LayerCall) -> Tensor:
    """These layers crop an image, or resize one that is too small."""
    _refuse_unbatched(call)
    call.require_rank(call.x, 4)
    target, shape = call.integers("height", 1) + call.integers("width", 1), call.x_shape
    first = 2 if call.channel_axis == 1 else 1
    surplus = [size - wanted for size, wanted in zip(shape[first:], target, strict=False)]
    if call.operator == "RandomCrop" or not all(isinstance(n, int) and n >= 0 for n in surplus):
        return call.result((*shape[:first], *target, *shape[first + 2 :]))[0]
    return call.add(call.x, *call.in_own_layout(2, builtin("crop", cropping=[(n // 2, n - n // 2) for n in surplus])))
