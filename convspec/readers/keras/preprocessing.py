"""Keras's resizing, preprocessing and augmentation layers, as at inference time."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from convspec.dims import fixed
from convspec.graph import Tensor
from convspec.layers import Array, np
from convspec.readers.importing.links import LayerSpec, link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.importing.weights import Weight
from convspec.readers.keras.use import Use, translates, with_values
from convspec.readers.keras.values import leaves, nested_shape

_EPSILON = 1e-7  # the least deviation that Keras divides by
_AUGMENTATIONS = (
    *("Brightness", "ColorDegeneration", "ColorJitter", "Contrast", "ElasticTransform", "Erasing", "Flip"),
    *("GaussianBlur", "Grayscale", "Hue", "Invert", "Perspective", "Posterization", "Rotation", "Saturation"),
    *("Sharpness", "Shear", "Translation", "Zoom"),
)


@translates("GaussianNoise", "GaussianDropout", "AlphaDropout", *(f"Random{name}" for name in _AUGMENTATIONS))
def _only_in_training(use: Use) -> Tensor:
    use.refuse_training()
    return use.add(use.x)


@translates("Rescaling")
def _rescaling(use: Use) -> Tensor:
    links = []
    for op, values, neutral in (("multiply", use.config["scale"], 1), ("add", use.config.get("offset", 0), 0)):
        shape = nested_shape(values)
        if shape and op == "multiply" and not use.dialect.channels_last:
            shape += (1,) * (3 - len(shape))
        if values != neutral:
            links.append(with_values(op, values, shape=shape))
    return use.add(use.x, *links)


@translates("Normalization")
def _normalization(use: Use) -> Tensor:
    config, rank = use.config, len(use.x_shape)
    axes = sorted(use.axis(axis, rank) for axis in leaves(config.get("axis", -1)) if axis is not None)
    use.require_as_built(*axes)
    shift, stretch = ("add", "multiply") if config.get("invert") else ("subtract", "divide")

    def spread(sizes: Any) -> tuple[int, ...]:
        """A shape with `sizes` on the last of those axes."""
        given = dict(zip(axes[::-1], sizes[::-1], strict=False))
        return tuple(given.get(axis, 1) for axis in range(min(given, default=rank - 1), rank))

    if config.get("mean") is None:  # adapted to data, so they are variables; a third counts the samples
        shape = spread([fixed(use.built_size(axis) or use.x_shape[axis]) for axis in axes])
        mean = _adapted(use, shift, 0, shape, lambda mean: mean)._replace(extra_params=1)
        deviation = _adapted(use, stretch, 1, shape, lambda variance: np.maximum(np.sqrt(variance), _EPSILON))
    else:
        deviations = [max(math.sqrt(variance), _EPSILON) for variance in leaves(config["variance"])]
        mean = with_values(shift, config["mean"], shape=spread(nested_shape(config["mean"])))
        deviation = with_values(stretch, deviations, shape=spread(nested_shape(config["variance"])))
    return use.add(use.x, *((deviation, mean) if config.get("invert") else (mean, deviation)))


def _adapted(use: Use, op: str, index: int, shape: tuple[int, ...], change: Callable[[Array], Array]) -> LayerSpec:
    """Arithmetic with what `change` makes of one of the layer's variables."""

    def load(variable: Callable[[], Array]) -> Array:
        array = np.asarray(change(variable()))
        return array.reshape(shape) if array.size == math.prod(shape) else array

    variable = use.variable(index)
    weights = {"weight": Weight(partial(load, variable) if variable else None)}
    return LayerSpec("arithmetic", {"op": op, "shape": shape}, weights, source=(use.layer.store, index))


@translates("UpSampling{n}D")
def _upsampling(use: Use) -> Tensor:
    return _resized(use, use.rank, "nearest", scale=use.config.get("size", 2))


@translates("Resizing", "ops.Resize")
def _resizing(use: Use) -> Tensor:
    return _resized(use, 2, "bilinear", size=use.config.get("size") or [use.config["height"], use.config["width"]])


def _resized(use: Use, rank: int, usual_mode: str, **target: Any) -> Tensor:
    mode = use.config.get("interpolation", usual_mode)
    links = use.laid_out(rank, link("upsample", mode="bilinear" if mode == "bilinear" else None, **target))
    for name in ("antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio"):
        if use.config.get(name):
            use.refuse_values(f"with `{name}`", use.x, *links)
    if mode not in ("nearest", "bilinear"):
        use.refuse_values(f"with `interpolation` {mode}", use.x, *links)
    return use.add(use.x, *links)


@translates("CenterCrop")
def _centre_crop(use: Use) -> Tensor:
    use.require_rank(use.x, 4)
    target, shape = (use.config["height"], use.config["width"]), use.x_shape
    first = 2 if use.channel_axis == 1 else 1
    surplus = [fixed(size) - wanted for size, wanted in zip(shape[first:], target, strict=False)]
    if min(surplus) < 0:
        raise Unsupported("of a smaller image, which it resizes", (*shape[:first], *target, *shape[first + 2 :]))
    return use.add(use.x, *use.laid_out(2, link("crop", cropping=[(n // 2, n - n // 2) for n in surplus])))
