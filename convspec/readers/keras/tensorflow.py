"""TensorFlow's functions, which Keras 2 saves as layers. Each is read as the `keras.ops` operation that does the same.

`tf.shape` gives a tuple of sizes and no tensor, and arithmetic on those is done here.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

from convspec.graph import Tensor
from convspec.readers.importing.errors import MALFORMED, Unsupported
from convspec.readers.importing.idioms import swapping
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.keras.call import TRANSLATIONS, LayerCall, translates
from convspec.readers.keras.model import InboundNode, leaves

_FUNCTION = re.compile(r"(?:compat\.v1\.)?(?:math\.|nn\.|__operators__\.)?(?:reduce_)?(\w+)")
_KINDS = {  # where the name of a function, or of a graph's node, is not simply the operation's
    "addv2": "Add",
    "sub": "Subtract",
    "mul": "Multiply",
    "realdiv": "Divide",
    "truediv": "Divide",
    "pow": "Power",
    "neg": "Negative",
    "floordiv": "FloorDivide",
    "eq": "Equal",
    "ne": "NotEqual",
    "swish": "Silu",
    "concat": "Concatenate",
    "concatv2": "Concatenate",
    "pack": "Stack",
    "clipbyvalue": "Clip",
    "shape": "Shape",
    "l2normalize": "Normalize",
    "identity": "StopGradient",
    "reverse": "Flip",
    "variance": "Var",
    "linalg.matmul": "Matmul",
    "image.resize": "Resize",
}
_KEYS = {  # TensorFlow's keywords, and the keys of the operation's config
    **{key: key for key in ("axis", "keepdims", "approximate", "dtype", "mode", "antialias", "block_size", "size")},
    "clip_value_min": "x_min",
    "clip_value_max": "x_max",
    "paddings": "pad_width",
    "shape": "newshape",
    "multiples": "repeats",
    "repeats": "repeats",
    "perm": "axes",
    "method": "interpolation",
    "keep_dims": "keepdims",
    "num_or_size_splits": "indices_or_sections",
    "alpha": "negative_slope",
    "squeeze_dims": "axis",
    "DstT": "dtype",
}
_OPERANDS = ("x", "y", "b", "slice_spec", "constant_values")
_IDLE = ("name", "training", "out_type", "output_type", "epsilon", "shift", "N", "transpose_a", "transpose_b")
_SECOND_INPUTS = {"Transpose": "perm", "Reshape": "shape", "Pad": "paddings", "Tile": "multiples"} | dict.fromkeys(
    ("Concatenate", "ExpandDims", "Mean", "Sum", "Max", "Min", "Prod", "Any", "All"), "axis"
)
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Gelu": {"approximate": False},
    "LeakyRelu": {"negative_slope": 0.2},
    **dict.fromkeys(("Argmax", "Argmin"), {"axis": 0}),  # noqa: RUF024
}
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "FloorDivide": operator.floordiv,
    "GetItem": operator.getitem,
    "Stack": tuple,
}


@translates("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")
def _function(call: LayerCall) -> Any:
    is_node = call.operator == "TensorFlowOpLayer"
    name = str(call.config["node_def"]["op"] if is_node else call.config["function"])
    word = (found[1] if (found := _FUNCTION.fullmatch(name)) else name).replace("_", "").lower()
    kind = _KINDS.get(word) or next((key[4:] for key in TRANSLATIONS if key.lower() == f"ops.{word}"), None)
    try:
        if kind is None:
            raise Unsupported
        return _applied(call, kind, *(_of_node(call, kind) if is_node else (call.args[0], call.kwargs)))
    except Unsupported as error:
        raise Unsupported(f"of `tf.{name}` {error}".rstrip(), error.shape, error.inputs) from None
    except MALFORMED:  # TensorFlow takes more forms than the operation does
        raise Unsupported(f"of `tf.{name}` with these arguments") from None


def _of_node(call: LayerCall, kind: str) -> tuple[Any, dict[str, Any]]:
    """Up to TensorFlow 2.3, the layer holds a node of a graph, and those of its inputs that are constants."""
    inputs: list[Any] = list(leaves(call.args))
    for index, value in sorted((int(index), value) for index, value in (call.config["constants"] or {}).items()):
        inputs.insert(index, value)
    keywords = {}
    for key, attribute in call.config["node_def"].get("attr", {}).items():
        ((form, value),) = attribute.items()
        if form != "type" or key == "DstT":
            keywords[key] = list(map(int, value.get("i", ()))) or None if form == "list" else value
            keywords[key] = int(value) if form == "i" else keywords[key]
    if kind in _SECOND_INPUTS:
        keywords[_SECOND_INPUTS[kind]] = inputs.pop()
    if kind in ("Concatenate", "Stack"):
        return inputs, keywords
    return inputs[0], keywords | dict(zip(("y",)[: len(inputs) - 1], inputs[1:], strict=True))


def _applied(call: LayerCall, kind: str, first: Any, keywords: Any) -> Any:
    args = [first, *(value for key, value in keywords.items() if key in _OPERANDS)]
    config: dict[str, Any] = _DEFAULTS.get(kind, {}) | {
        _KEYS[key]: list(value) if isinstance(value, tuple) else value.lower() if isinstance(value, str) else value
        for key, value in keywords.items()
        if key in _KEYS and value is not None
    }
    unread = (value for key, value in keywords.items() if key not in (*_KEYS, *_OPERANDS, *_IDLE))
    if any(value not in (None, False, "NHWC") for value in unread):
        raise ValueError
    if kind == "Shape":
        return call.x_shape
    if not call.tensors:
        if any(isinstance(arg, tuple | list) for arg in args) and kind not in ("GetItem", "Stack"):
            raise ValueError
        return _ON_SIZES[kind](*args)
    if any(isinstance(leaf, Tensor) for leaf in leaves(config)):
        raise Unsupported("with options that are computed from values")
    if isinstance(pieces := config.get("indices_or_sections"), list):
        return _split(call, pieces, config.get("axis", 0))
    for index, key in enumerate(("transpose_a", "transpose_b")):
        if keywords.get(key):
            rank = len(call.shape(args[index]))
            args[index] = call.add_intermediate(args[index], swapping(rank, rank - 2, rank - 1))
    node = InboundNode(call.layer._replace(kind=f"ops.{kind}", config=config), 0, args, {})
    return TRANSLATIONS[node.layer.kind](LayerCall(call.importer, node, call.path, call.origin, call.declared))


def _split(call: LayerCall, pieces: list[int], axis: int) -> list[Tensor]:
    """One piece may be -1, for what the others leave."""
    axis = call.axis(axis, len(call.x_shape))
    sizes = [call.x_shape[axis] - sum(pieces) - 1 if size == -1 else size for size in pieces]
    call.refuse_empty(sizes)
    return call.add_all(call.x, builtin("split", axis=axis, sizes=sizes))
