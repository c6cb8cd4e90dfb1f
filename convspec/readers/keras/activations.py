"""Keras's activations: as a name in a config, as layers, and as operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from convspec.graph import Tensor
from convspec.layers.activations import ACTIVATIONS
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import FUNCTIONS, by_number, clipping, softmax_over
from convspec.readers.importing.layer_spec import LayerSpec, builtin
from convspec.readers.keras.call import LayerCall, translates

_NAMED = {name: name for name in ACTIVATIONS} | {"swish": "silu", "hard_silu": "hard_swish"}
"""The activations that the `activation` option of convspec's own layers takes."""
_COMPOSED = {
    "exponential": [FUNCTIONS["exp"]],
    "log_sigmoid": [FUNCTIONS["negative"], builtin("softplus"), FUNCTIONS["negative"]],
    "approximate_gelu": [builtin("gelu", approximate="tanh")],
    "keras2.hard_sigmoid": [by_number("multiply", 0.2), by_number("add", 0.5), clipping(0, 1)],
}
_WITHOUT_VALUES = (
    *("celu", "hard_shrink", "soft_shrink", "tanh_shrink", "sparse_plus", "sparse_sigmoid", "sparsemax"),
    "squareplus",
)


def _activation_name(value: Any) -> str:
    """The name of a config's activation. That of a user's own function starts with its module."""
    if not isinstance(value, dict):
        return str(value or "linear")
    name, module = value.get("config"), str(value.get("module"))
    if value.get("class_name") != "function" or not isinstance(name, str):
        return f"<{value.get('class_name')}>"
    if module.partition(".")[0] not in ("keras", "tf_keras"):
        return f"{module}.{name}"
    return "approximate_gelu" if name == "gelu" and "ops" in module else name


def option_for(call: LayerCall) -> str | None:
    """The `activation` option of a convolution or dense layer, if that can express it."""
    return _NAMED.get(_activation_name(call.config.get("activation")))


def activated(call: LayerCall, chain: Sequence[LayerSpec], *, fused: bool = True) -> Tensor:
    """Apply `chain`, then the layer's activation, unless it is `fused` into the chain by `option_for`."""
    name, x = _activation_name(call.config.get("activation")), call.x
    if "activation" in call.layer.parts:
        return call.apply(call.inner_layer("activation"), call.add_intermediate(x, *chain), is_last=True)
    if name == "linear" or (fused and name in _NAMED):
        return call.add(x, *chain)
    if name == "leaky_relu":
        return call.add(x, *chain, builtin(name, slope=call.dialect.leaky_slope_as_activation))
    if name in _NAMED or name in _COMPOSED:
        return call.add(x, *chain, *(_COMPOSED.get(name) or [builtin(_NAMED[name])]))
    if name in _WITHOUT_VALUES:
        return call.without_values(call.add(x, *chain), f"with the activation `{name}`")
    y = call.add_intermediate(x, *chain)
    if name == "glu":
        return _gated(call, y, -1)
    raise Unsupported(f"with the activation `{name}`", call.shape(y), [y])


def _gated(call: LayerCall, x: Tensor, axis: int) -> Tensor:
    path = call.importer.names.claim(f"{call.path}_split")
    halves = call.importer.add(builtin("split", axis=axis, parts=2), [x], path, call.origin)
    return call.add(halves[-1], builtin("sigmoid"), builtin("multiply", halves[0]))


@translates("ops.Glu")
def _glu(call: LayerCall) -> Tensor:
    return _gated(call, call.x, call.config.get("axis", -1))


@translates("Activation")
def _activation(call: LayerCall) -> Tensor:
    return activated(call, [], fused=False)


def _not_negative(call: LayerCall, name: str) -> Any:
    """A value of the config, which the layers need to be 0 or more and the operations do not."""
    value = call.config.get(name)
    if value and value < 0 and not call.operator.startswith("ops."):
        raise ValueError(f"`{name}` must not be negative")
    return value


@translates("ReLU", "ops.ReLU")
def _relu(call: LayerCall) -> Tensor:
    slope, most = _not_negative(call, "negative_slope"), _not_negative(call, "max_value")
    if threshold := call.config.get("threshold"):
        return call.add(call.x, builtin("relu", threshold=threshold, negative_slope=slope or None, max_value=most))
    if slope:
        return call.add(call.x, builtin("leaky_relu", slope=slope), *([] if most is None else [clipping(None, most)]))
    return call.add(call.x, builtin("relu") if most is None else clipping(0, most))


@translates("LeakyReLU", "ops.LeakyRelu")
def _leaky_relu(call: LayerCall) -> Tensor:
    slope = _not_negative(call, "alpha" if "alpha" in call.config else "negative_slope")
    return call.add(call.x, builtin("leaky_relu", slope=slope))


@translates("ELU", "ops.Elu")
def _elu(call: LayerCall) -> Tensor:
    return call.add(call.x, builtin("elu", alpha=call.config.get("alpha")))


@translates("ops.Gelu")
def _gelu(call: LayerCall) -> Tensor:
    return call.add(call.x, builtin("gelu", approximate="tanh" if call.config.get("approximate", True) else None))


@translates("Softmax", "ops.Softmax", "ops.LogSoftmax")
def _softmax(call: LayerCall) -> Tensor:
    type, rank = "log_softmax" if "Log" in call.operator else "softmax", len(call.x_shape)
    given = call.config.get("axis", -1)
    if isinstance(given, int):
        return call.add(call.x, builtin(type, axis=given))
    axes = sorted(call.distinct_axes(range(rank) if given is None else given, rank))
    if len(axes) == 1:
        return call.add(call.x, builtin(type, axis=axes[0]))
    if axes != list(range(axes[0], rank)):
        return call.result(call.x_shape)[0]
    return call.add(call.x, *softmax_over(type, axes[0], call.x_shape))


@translates("PReLU")
def _prelu(call: LayerCall) -> Tensor:
    shared = call.config.get("shared_axes") or []
    shared = shared if isinstance(shared, list) else [shared]
    call.require_as_built(*(axis for axis in range(1, len(call.x_shape)) if axis not in shared))
    return call.add(call.x, call.with_weights("prelu", {"shared_axes": shared or None}, "weight"))
