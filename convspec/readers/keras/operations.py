"""Functions of `keras.ops`, and Python's operators on tensors."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from convspec.graph import Tensor
from convspec.readers.importing.idioms import by_number, clipping, indexing, moving, padding, spelled_out, swapping
from convspec.readers.importing.links import link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.keras.use import Use, only_tensors, translates, with_values
from convspec.readers.keras.values import leaves

_BINARY = {f"ops.{name}": name.lower() for name in ("Add", "Subtract", "Multiply", "Divide", "Power")}
_BINARY |= {"ops.TrueDivide": "divide", "ops.Maximum": "maximum", "ops.Minimum": "minimum"}
_UNARY = {
    **{f"ops.{name}": [link("math", op=name.lower())] for name in ("Abs", "Sqrt", "Exp", "Log", "Erf", "Sin", "Cos")},
    "ops.Absolute": [link("math", op="abs")],
    "ops.Floor": [link("math", op="floor")],
    "ops.Negative": [by_number("multiply", -1)],
    "ops.Square": [by_number("power", 2)],
    "ops.Rsqrt": [by_number("power", -0.5)],
    "ops.Reciprocal": [by_number("divide", 1, reverse=True)],
}


def _listed(value: Any) -> list[Any] | None:
    return None if value is None else list(leaves(value))


@translates(*_BINARY)
def _binary(use: Use) -> Tensor:
    op, a, b = _BINARY[use.operator], use.argument(0, "x1"), use.argument(1, "x2")
    if not isinstance(b, Tensor):
        return use.add(use.x, with_values(op, b))
    if not isinstance(a, Tensor):
        return use.add(b, with_values(op, a, reverse=True))
    if op == "power":
        raise Unsupported("with an exponent computed at run time")
    # Unlike the merging layers, operators match shapes from their last axes, and broadcast the batch.
    rank = max(len(use.shape(a)), len(use.shape(b)))
    a, b = (_with_rank(use, x, rank) for x in (a, b))
    return use.add(_with_batch_of(use, a, b), link(op, _with_batch_of(use, b, a)))


def _with_rank(use: Use, x: Tensor, rank: int) -> Tensor:
    missing = list(range(rank - len(use.shape(x))))
    return use.add_intermediate(x, link("unsqueeze", axes=missing)) if missing else x


def _with_batch_of(use: Use, x: Tensor, other: Tensor) -> Tensor:
    shape, wanted = use.shape(x), use.shape(other)
    if shape[:1] != (1,) or wanted[0] == 1:
        return x
    return use.add_intermediate(x, link("expand", shape=[wanted[0], *[1] * (len(shape) - 1)]))


@translates(*_UNARY)
def _unary(use: Use) -> Tensor:
    return use.add(use.x, *_UNARY[use.operator])


@translates("ops.Clip")
def _clip(use: Use) -> Tensor:
    return use.add(use.x, clipping(use.config["x_min"], use.config["x_max"]))


@translates("ops.Cast", "ops.ConvertToTensor")
def _cast(use: Use) -> Tensor:
    if "float" not in (use.config.get("dtype") or "float"):
        raise Unsupported("to a type that is not a float", use.x_shape)
    return use.add(use.x)


@translates("ops.Mean", "ops.Sum", "ops.Max", "ops.Min", "ops.Amax", "ops.Amin")
def _reduce(use: Use) -> Tensor:
    op, config = use.operator.removeprefix("ops.").lower().removeprefix("a"), use.config
    axes = list(range(len(use.x_shape))) if config.get("axis") is None else _listed(config["axis"])
    links = [link("reduce", op=op, axes=axes, keepdims=config.get("keepdims") or None)] if axes else []
    initial = [] if config.get("initial") is None else [by_number(f"{op}imum", config["initial"])]
    return use.add(use.x, *links, *initial)


@translates("ops.Matmul")
def _matmul(use: Use) -> Tensor:
    a, b = only_tensors([use.argument(0, "x1"), use.argument(1, "x2")])
    if min(len(use.shape(a)), len(use.shape(b))) < 2:
        raise Unsupported("of a vector")
    return use.add(a, link("matmul", b))


@translates("ops.Concatenate", "ops.Stack")
def _join(use: Use) -> Tensor:
    tensors, axis = only_tensors(use.argument(0, "xs" if "xs" in use.kwargs else "x")), use.config.get("axis", 0)
    if use.operator == "ops.Stack":
        tensors = [use.add_intermediate(x, link("unsqueeze", axes=[axis])) for x in tensors]
    return use.add(tensors[0], link("concat", *tensors[1:], axis=axis))


@translates("ops.Split")
def _split(use: Use) -> list[Tensor]:
    cuts, axis = use.config["indices_or_sections"], use.axis(use.config.get("axis", 0), len(use.x_shape))
    if isinstance(cuts, int):
        return use.add_all(use.x, link("split", axis=axis, parts=cuts))
    length = use.x_shape[axis]
    edges = [0, *(cut if cut >= 0 else cut + length for cut in cuts), length]
    return use.add_all(use.x, link("split", axis=axis, sizes=[stop - start for start, stop in pairwise(edges)]))


@translates("ops.Reshape")
def _reshape(use: Use) -> Tensor:
    target = _listed(use.config["newshape"])
    if not target or not all(isinstance(size, int) for size in target):
        raise Unsupported("to a shape that is not a list of numbers")
    return use.add(use.x, link("reshape", shape=target))


@translates("ops.Transpose")
def _transpose(use: Use) -> Tensor:
    return use.add(use.x, link("permute", axes=use.config.get("axes") or list(reversed(range(len(use.x_shape))))))


@translates("ops.Swapaxes")
def _swap_axes(use: Use) -> Tensor:
    rank = len(use.x_shape)
    return use.add(use.x, swapping(rank, use.axis(use.config["axis1"], rank), use.axis(use.config["axis2"], rank)))


@translates("ops.Moveaxis")
def _move_axes(use: Use) -> Tensor:
    rank = len(use.x_shape)
    sources = [use.axis(axis, rank) for axis in leaves(use.config["source"])]
    destinations = [use.axis(axis, rank) for axis in leaves(use.config["destination"])]
    return use.add(use.x, moving(rank, sources, destinations))


@translates("ops.Squeeze", "ops.ExpandDims")
def _squeeze(use: Use) -> Tensor:
    type = "squeeze" if use.operator == "ops.Squeeze" else "unsqueeze"
    return use.add(use.x, link(type, axes=_listed(use.config.get("axis"))))


@translates("ops.Pad")
def _pad(use: Use) -> Tensor:
    mode, pairs = use.config.get("mode", "constant"), [(a, b) for a, b in use.config["pad_width"]]
    use.integers("pad_width", 0)
    if len(pairs) == 1:
        pairs *= len(use.x_shape)
    use.require_rank(use.x, len(pairs))
    if mode not in ("constant", "reflect"):
        raise Unsupported(f"with `mode` {mode}", tuple(n + a + b for n, (a, b) in zip(use.x_shape, pairs, strict=True)))
    value = use.argument(1, "constant_values") or 0
    return use.add(use.x, *padding(pairs, use.dialect, "zeros" if mode == "constant" else mode, value))


@translates("ops.DepthToSpace", "ops.SpaceToDepth")
def _shuffle(use: Use) -> Tensor:
    type = "pixel_shuffle" if use.operator == "ops.DepthToSpace" else "pixel_unshuffle"
    return use.add(use.x, *use.laid_out(2, link(type, factor=use.config["block_size"])))


@translates("ops.GetItem")
def _get_item(use: Use) -> Tensor:
    key, shape = use.argument(1, "key"), use.x_shape
    key = key if isinstance(key, list) else [key]
    if not all(item is None or item is ... or isinstance(item, int | slice) for item in key):
        raise Unsupported("with an array of indices")
    key = spelled_out(key, len(shape))
    on_axes = [item for item in key if item is not None]
    use.require(len(on_axes) <= len(shape), "it has more indices than {shape} has axes", shape=shape)
    for axis, item in enumerate(on_axes):
        if isinstance(item, int):
            use.require_position(item, axis, shape)
    return use.add(use.x, *indexing(key))
