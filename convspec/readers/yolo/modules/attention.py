"""Blocks with attention in them. Their projections are real layers, and the attention itself a stand-in."""

import math
from functools import partial
from typing import Any

from convspec.dims import Size, divisible, fixed
from convspec.graph import Tensor
from convspec.readers.yolo.modules import blocks
from convspec.readers.yolo.toolkit.arguments import Count, CountOrTrue, Number, Probability, Width
from convspec.readers.yolo.toolkit.call import Kit, Module, channels
from convspec.readers.yolo.toolkit.layers import ATTENTION
from convspec.readers.yolo.values import is_integer, written

TEXT_WIDTH = 512


def linear_count(inputs: Size, outputs: Size) -> Size:
    return (inputs + 1) * outputs


def _need_heads(kit: Kit, c: Size, heads: int, option: str) -> None:
    kit.need(divisible(c, heads), "not-divisible", f"{c} channels do not divide into {heads} attention heads", option)


def _psa_block(kit: Kit, x: Tensor) -> Tensor:
    """Position-sensitive attention with a head for every 64 channels, then a feed-forward network."""
    c = fixed(channels(x))
    heads = max(c // 64, 1)
    _need_heads(kit, c, heads, "c2")
    key = kit.positive_channels(c // heads // 2)
    values = kit.layer(ATTENTION, kit.conv_bn(x, c + 2 * key * heads), heads=heads, filters=c)
    x = kit.add(x, kit.conv_bn(kit.depthwise(values, 3), c))
    return kit.add(x, kit.conv_bn(kit.conv_bn(x, 2 * c), c))


def _multi_head(kit: Kit, x: Tensor, heads: int) -> Tensor:
    c = channels(x)
    return kit.conv(kit.layer(ATTENTION, kit.conv(x, 3 * c), heads=heads, filters=c), c)


def _layer_norm(kit: Kit, x: Tensor) -> Tensor:
    return kit.extra_params(x, 2 * channels(x))


def psa(kit: Kit, x: Tensor, c2: Width, e: Number = 0.5) -> Tensor:
    return c2psa(kit, x, c2, e, n=1)


def c2psa(kit: Kit, x: Tensor, c2: Width, e: Number = 0.5, *, n: int) -> Tensor:
    kit.need_channels(x, c2, "it attends over its own input")
    return blocks.c2_block(kit, x, c2, e, n, partial(_psa_block, kit))


def c2f_psa(kit: Kit, x: Tensor, c2: Width, e: Number = 0.5, *, n: int) -> Tensor:
    kit.need_channels(x, c2, "it attends over its own input")
    return blocks.c2f_block(kit, x, c2, e, n, partial(_psa_block, kit))


def c3k2(
    kit: Kit,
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
    blocks.need_groups(kit, int(c2 * e), g, n)
    narrow = blocks.same_width_bottleneck(kit, shortcut, g, e=0.5)
    if attn:
        return blocks.c2f_block(kit, x, c2, e, n, lambda y: _psa_block(kit, narrow(y)))
    deep = c3k or kit.context.scale.name in ("m", "l", "x")
    return blocks.c2f_block(kit, x, c2, e, n, blocks.c3k(kit, shortcut, g) if deep else narrow)


def a2c2f(
    kit: Kit,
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
        values = kit.layer(ATTENTION, kit.conv_bn(y, 3 * c), heads=c // 32, filters=c, areas=max(int(area), 1))
        y = kit.add(y, kit.conv_bn(kit.depthwise(values, 7), c))
        return kit.add(y, kit.conv_bn(kit.conv_bn(y, int(c * mlp_ratio)), c))

    c = int(c2 * e)
    kit.need_multiple(c, 32, "its hidden channels, `c2` times `e`,")
    if a2 and n > 0:
        kit.need_type("mlp_ratio", mlp_ratio, Number)
        sound = is_integer(area) or (isinstance(area, int | float) and -math.inf < area <= 1)
        kit.need(sound, "schema", f"`area` must be a whole number, not `{written(area)}`", "area")
    elif n > 0:
        kit.need_type("g", g, Count)
    inner = (lambda y: by_area(by_area(y))) if a2 else blocks.c3k(kit, shortcut, g)
    y = kit.conv_bn(kit.concat(*kit.every_step(kit.conv_bn(x, c), n, inner)), c2)
    if not (a2 and residual):
        return y
    kit.need_channels(x, c2, "with `residual`, which scales l and x switch on, it adds its input to its output")
    return kit.add(x, kit.extra_params(y, c2))


def c3tr(
    kit: Kit, x: Tensor, c2: Width, shortcut: Any = True, g: CountOrTrue = 1, e: Number = 0.5, *, n: int
) -> Tensor:
    def encoder(y: Tensor) -> Tensor:
        y = kit.add(y, _multi_head(kit, kit.extra_params(y, 3 * c * c), 4))
        return kit.add(y, kit.conv(kit.conv(y, c, bias=False), c, bias=False))

    c = int(c2 * e)
    blocks.need_groups(kit, c, g, n)
    if n > 0:
        _need_heads(kit, c, 4, "c2")
    return blocks.c3_block(kit, x, c2, c, 1, lambda y: kit.chain(kit.add(y, kit.conv(y, c)), n, encoder)[-1])


def aifi(
    kit: Kit,
    x: Tensor,
    cm: Count = 2048,
    heads: CountOrTrue = 8,
    dropout: Probability = 0,
    act: Any = None,
    normalize_before: Any = False,
) -> Tensor:
    kit.need(act is None, "schema", "`act` must be None: no other value in a file can be called", "act")
    _need_heads(kit, channels(x), heads, "heads")
    kit.need_multiple(channels(x), 4, "the channels that come in", "from")
    x = _layer_norm(kit, kit.add(x, _multi_head(kit, x, int(heads))))
    return _layer_norm(kit, kit.add(x, kit.conv(kit.conv(x, cm), channels(x))))


def need_text_width(kit: Kit, width: int, option: str) -> None:
    kit.need(width == TEXT_WIDTH, "shape-mismatch", f"`{option}` must be {TEXT_WIDTH}, the text's width", option)


def c2f_attn(
    kit: Kit,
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
    scale, c = kit.context.scale, int(c2 * e)
    most = scale.max_channels // 64 if scale.max_channels < math.inf else nh
    heads = int(max(min(nh, most) * scale.width, 1)) if nh > 1 else nh
    _need_heads(kit, c, heads, "nh")
    need_text_width(kit, gc, "gc")

    def guided(y: Tensor) -> Tensor:
        return kit.extra_params(kit.conv_bn(y, c, 3), linear_count(gc, c) + heads)

    return blocks.c2f_block(kit, x, c2, e, n, blocks.same_width_bottleneck(kit, shortcut, g), guided)


def image_pooling_attn(
    kit: Kit, xs: list[Tensor], ec: Count, ct: Count = TEXT_WIDTH, nh: Count = 8, k: Count = 3, scale: Any = False
) -> None:
    _need_heads(kit, ec, nh, "nh")
    need_text_width(kit, ct, "ct")
    patches = [kit.layer("adaptive_max_pool2d", kit.conv(x, ec), size=k) for x in xs]
    count = 2 * ct + linear_count(ct, ec) + 2 * (2 * ec + linear_count(ec, ec)) + linear_count(ec, ct) + bool(scale)
    kit.extra_params(kit.layer("concat", *patches, axis=2), count)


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
