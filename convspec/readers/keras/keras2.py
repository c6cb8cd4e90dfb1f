"""What Keras 2 writes differently, put as Keras 3 would."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from convspec.readers.keras.model import TensorRef, decoded

_UNUSED_KERNEL = ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint")
_INHERITED = {  # keys that a class wrote for its base class, by the start of its name
    "DepthwiseConv": _UNUSED_KERNEL,
    "SeparableConv": _UNUSED_KERNEL,
    "SpatialDropout": ("noise_shape",),
    **{f"Conv{n}DTranspose": ("groups",) for n in (1, 2, 3)},
    "": ("batch_input_shape",),
}
_TELLING_KEYS = {  # people wrote classes of these names before Keras did, and old files do not say whose a class is
    "Attention": "use_scale",
    "AdditiveAttention": "use_scale",
    "MultiHeadAttention": "key_dim",
    "GroupNormalization": "groups",
    "LayerNormalization": "axis",
    "LayerScale": "projection_dim",
    "Normalization": "axis",
    "Resizing": "height",
}
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum", "concat": "Concatenate"}


def is_keras2(config: Any) -> bool:
    """Whether Keras 2 wrote a model's config that does not name its version."""
    layers = config if isinstance(config, list) else config["layers"]
    nodes = (node for layer in layers for node in layer.get("inbound_nodes", ()))
    return any("batch_input_shape" in layer["config"] for layer in layers) or isinstance(next(nodes, None), list)


def is_keras1(entry: Mapping[str, Any]) -> bool:
    return not {"nb_filter", "border_mode", "init"}.isdisjoint(entry["config"]) and "name" in entry["config"]


def upgraded(kind: str, config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A layer's class and config, as Keras 3 would write them."""
    if _TELLING_KEYS.get(kind, "name") not in {*config, "name"}:
        return f"custom.{kind}", config
    if kind == "InputLayer" and "batch_input_shape" in config:
        return kind, {"batch_shape": config["batch_input_shape"]}
    if kind == "Merge" and isinstance(mode := config.get("mode"), str) and mode in _MERGES:
        return _MERGES[mode], {"axis": config["concat_axis"]} if mode == "concat" else {}
    if kind == "ThresholdedReLU":
        return "ReLU", {"threshold": config.get("theta", 1.0)}
    dropped = {key for start, keys in _INHERITED.items() if kind.startswith(start) for key in keys}
    config = {key: value for key, value in config.items() if key not in dropped}
    if config.get("activation") == "hard_sigmoid":
        config["activation"] = "keras2.hard_sigmoid"
    if kind in ("GRU", "GRUCell"):
        config.setdefault("reset_after", False)
    if kind == "BatchNormalization" and isinstance(axes := config.get("axis"), list) and len(axes) == 1:
        config["axis"] = axes[0]
    return kind, config


def arguments(node: Any) -> tuple[list[Any], dict[str, Any]]:
    """A call's arguments. Each tensor of the first is `[layer, call, output]`, followed by the call's keywords."""
    kwargs: dict[str, Any] = {}

    def read(value: Any) -> Any:
        match value:
            case [str(name), int(), last, *rest]:
                kwargs.update(read(rest[0]) if rest else {})
                return last if name == "_CONSTANT_VALUE" else TensorRef.of(value[:3])
            case {"start": _, "stop": _, "step": _}:
                return slice(*(read(value[key]) for key in ("start", "stop", "step")))
            case dict():
                return {key: read(item) for key, item in value.items()}
        return list(map(read, value)) if isinstance(value, list) else value

    first = read(decoded(node))
    return [first[0] if isinstance(first, list) and len(first) == 1 else first], kwargs
