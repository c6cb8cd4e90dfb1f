"""Blocks with attention in them. Their projections are real layers, and the attention itself a stand-in."""

import math
from functools import partial
from typing import Any

from convspec.dims import Size, fixed
from convspec.graph import Tensor
from convspec.readers.yolo.modules import blocks
from convspec.readers.yolo.toolkit.arguments import Count, CountOrTrue, Number, Probability, Width
from convspec.readers.yolo.toolkit.call import Module, RowCall, channels
from convspec.readers.yolo.toolkit.layers import ATTENTION
from convspec.readers.yolo.values import is_integer, written

TEXT_WIDTH = 512


def linear_count(inputs: Size, outputs: Size) -> Size:
    return (inputs + 1) * outputs


def _require_heads(call: RowCall, c: Size, heads: int, option: str) -> None:
    call.require_divisible(c, heads, f"{c} channels do not divide into {heads} attention heads", option)


def _psa_block(call: RowCall, x: Tensor) -> Tensor:
    """Position-sensitive attention with a head for every 64 channels, then a feed-forward network."""
    c = fixed(channels(x))
    heads = max(c // 64, 1)
    _require_heads(call, c, heads, "c2")
    key = call.positive_channels(c // heads // 2)
    values = call.layer(ATTENTION, call.conv_bn(x, c + 2 * key * heads), heads=heads, filters=c)
    x = call.add(x, call.conv_bn(call.depthwise(values, 3), c))
    return call.add(x, call.conv_bn(call.conv_bn(x, 2 * c), c))


def _multi_head(call: RowCall, x: Tensor, heads: int) -> Tensor:
    c = channels(x)
    return call.conv(call.layer(ATTENTION, call.conv(x, 3 * c), heads=heads, filters=c), c)


def _layer_norm(call: RowCall, x: Tensor) -> Tensor:
    return call.extra_params(x, 2 * channels(x))


def psa(call: RowCall, x: Tensor, c2: Width, e: Number = 0.5) -> Tensor:
    return c2psa(call, x, c2, e, n=1)


def c2psa(call: RowCall, x: Tensor, c2: Width, e: Number = 0.5, *, n: int) -> Tensor:
    call.require_same_channels(x, c2, "it attends over its own input")
    return blocks.c2_block(call, x, c2, e, n, partial(_psa_block, call))


def c2f_psa(call: RowCall, x: Tensor, c2: Width, e: Number = 0.5, *, n: int) -> Tensor:
    call.require_same_channels(x, c2, "it attends over its own input")
    return blocks.c2f_block(call, x, c2, e, n, partial(_psa_block, call))


def c3k2(
    call: RowCall,
    x: Tensor,
    c2: Width,
    c3k: Any = False,
    e: Number = 0.5,
    attn: Any = False,
    g: Count = 1,
    shortcut: Any = True,
    *,
    n: int,
) -> Tensor:
    blocks.require_groups(call, int(c2 * e), g, n)
    narrow = blocks.same_width_bottleneck(call, shortcut, g, e=0.5)
    if attn:
        return blocks.c2f_block(call, x, c2, e, n, lambda y: _psa_block(call, narrow(y)))
    deep = c3k or call.importer.scale.name in ("m", "l", "x")
    return blocks.c2f_block(call, x, c2, e, n, blocks.c3k(call, shortcut, g) if deep else narrow)


def a2c2f(
    call: RowCall,
    x: Tensor,
    c2: Width,
    a2: Any = True,
    area: Any = 1,
    residual: Any = False,
    mlp_ratio: Any = 2.0,
    e: Number = 0.5,
    g: Any = 1,
    shortcut: Any = True,
    *,
    n: int,
) -> Tensor:
    def by_area(y: Tensor) -> Tensor:
        values = call.layer(ATTENTION, call.conv_bn(y, 3 * c), heads=c // 32, filters=c, areas=max(int(area), 1))
        y = call.add(y, call.conv_bn(call.depthwise(values, 7), c))
        return call.add(y, call.conv_bn(call.conv_bn(y, int(c * mlp_ratio)), c))

    c = int(c2 * e)
    call.require_multiple(c, 32, "its hidden channels, `c2` times `e`,")
    if a2 and n > 0:
        call.require_type("mlp_ratio", mlp_ratio, Number)
        sound = is_integer(area) or (isinstance(area, int | float) and -math.inf < area <= 1)
        call.require_valid(sound, f"`area` must be a whole number, not `{written(area)}`", "area")
    elif n > 0:
        call.require_type("g", g, Count)
    inner = (lambda y: by_area(by_area(y))) if a2 else blocks.c3k(call, shortcut, g)
    y = call.conv_bn(call.concat(*call.chain_to_join(call.conv_bn(x, c), n, inner)), c2)
    if not (a2 and residual):
        return y
    call.require_same_channels(
        x, c2, "with `residual`, which scales l and x switch on, it adds its input to its output"
    )
    return call.add(x, call.extra_params(y, c2))


def c3tr(
    call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: CountOrTrue = 1, e: Number = 0.5, *, n: int
) -> Tensor:
    def encoder(y: Tensor) -> Tensor:
        y = call.add(y, _multi_head(call, call.extra_params(y, 3 * c * c), 4))
        return call.add(y, call.conv(call.conv(y, c, bias=False), c, bias=False))

    c = int(c2 * e)
    blocks.require_groups(call, c, g, n)
    if n > 0:
        _require_heads(call, c, 4, "c2")
    return blocks.c3_block(call, x, c2, c, 1, lambda y: call.chain(call.add(y, call.conv(y, c)), n, encoder)[-1])


def aifi(
    call: RowCall,
    x: Tensor,
    cm: Count = 2048,
    heads: CountOrTrue = 8,
    dropout: Probability = 0,
    act: Any = None,
    normalize_before: Any = False,
) -> Tensor:
    call.require_valid(act is None, "`act` must be None: no other value in a file can be called", "act")
    _require_heads(call, channels(x), heads, "heads")
    call.require_multiple(channels(x), 4, "the channels that come in", "from")
    x = _layer_norm(call, call.add(x, _multi_head(call, x, int(heads))))
    return _layer_norm(call, call.add(x, call.conv(call.conv(x, cm), channels(x))))


def require_text_width(call: RowCall, width: int, option: str) -> None:
    call.require(width == TEXT_WIDTH, f"`{option}` must be {TEXT_WIDTH}, the text's width", option=option)


def c2f_attn(
    call: RowCall,
    x: Tensor,
    c2: Width,
    ec: Number,
    nh: Count,
    gc: Count = TEXT_WIDTH,
    shortcut: Any = False,
    g: Count = 1,
    e: Number = 0.5,
    *,
    n: int,
) -> Tensor:
    scale, c = call.importer.scale, int(c2 * e)
    most = scale.max_channels // 64 if scale.max_channels < math.inf else nh
    heads = int(max(min(nh, most) * scale.width, 1)) if nh > 1 else nh
    _require_heads(call, c, heads, "nh")
    require_text_width(call, gc, "gc")

    def guided(y: Tensor) -> Tensor:
        return call.extra_params(call.conv_bn(y, c, 3), linear_count(gc, c) + heads)

    return blocks.c2f_block(call, x, c2, e, n, blocks.same_width_bottleneck(call, shortcut, g), guided)


def image_pooling_attn(
    call: RowCall, xs: list[Tensor], ec: Count, ct: Count = TEXT_WIDTH, nh: Count = 8, k: Count = 3, scale: Any = False
) -> None:
    _require_heads(call, ec, nh, "nh")
    require_text_width(call, ct, "ct")
    patches = [call.layer("adaptive_max_pool2d", call.conv(x, ec), size=k) for x in xs]
    count = 2 * ct + linear_count(ct, ec) + 2 * (2 * ec + linear_count(ec, ec)) + linear_count(ec, ct) + bool(scale)
    call.extra_params(call.layer("concat", *patches, axis=2), count)


MODULES = {
    "PSA": Module(psa),
    "C2PSA": Module(c2psa),
    "C2fPSA": Module(c2f_psa),
    "C3k2": Module(c3k2),
    "A2C2f": Module(a2c2f),
    "C3TR": Module(c3tr),
    "AIFI": Module(aifi),
    "C2fAttn": Module(c2f_attn, file_name="-world"),
    "ImagePoolingAttn": Module(image_pooling_attn, many=True, file_name="-world"),
}
