"""Bottlenecks, and the cross-stage blocks built around a run of them: C2, C2f, C3, ELAN and their kin."""

from collections.abc import Callable
from functools import partial
from typing import Any

from convspec.dims import Size, divisible, fixed
from convspec.graph import Tensor
from convspec.readers.yolo.modules.convolutions import ghost_conv, rep_branches
from convspec.readers.yolo.toolkit.arguments import Act, Count, CountOrTrue, Kernel, Kernels, Number, Pair, Times, Width
from convspec.readers.yolo.toolkit.call import Module, RowCall, args_only, channels, pair

Inner = Callable[[Tensor], Tensor]


def bottleneck(
    call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: Count = 1, k: Kernels = (3, 3), e: Number = 0.5
) -> Tensor:
    y = call.conv_bn(call.conv_bn(x, int(c2 * e), k[0]), c2, k[1], g=g)
    return call.add(x, y) if shortcut and channels(x) == c2 else y


def same_width_bottleneck(call: RowCall, shortcut: object, g: int, k: Any = (3, 3), e: float = 1.0) -> Inner:
    return lambda x: bottleneck(call, x, fixed(channels(x)), shortcut, g, k, e)


def ghost_bottleneck(call: RowCall, x: Tensor, c2: Width, k: Any = 3, s: Any = 1) -> Tensor:
    call.require_multiple(c2, 4, "the channels of a ghost bottleneck")
    y = ghost_conv(call, x, c2 // 2)
    if s == 2:  # otherwise `k` is not used
        call.require_type("k", k, Kernel)
        call.require_type("s", s, Count)
        return call.add(ghost_conv(call, call.depthwise(y, k, 2), c2), call.conv_bn(call.depthwise(x, k, 2), c2))
    call.require_same_channels(x, c2, "unless its stride is 2 it adds its input to its output")
    return call.add(x, ghost_conv(call, y, c2))


def c2f_block(call: RowCall, x: Tensor, c2: int, e: float, n: int, inner: Inner, last: Inner | None = None) -> Tensor:
    """Halve the channels, run `inner` on one half `n` times, and join every step's result."""
    kept, first = call.layers("split", call.conv_bn(x, 2 * int(c2 * e)), parts=2)
    steps = call.chain_to_join(first, n, inner)
    return call.conv_bn(call.concat(kept, *steps, *([last(steps[-1])] if last else [])), c2)


def c2_block(call: RowCall, x: Tensor, c2: int, e: float, n: int, inner: Inner) -> Tensor:
    """As `c2f_block`, but only the last step's result is joined."""
    kept, first = call.layers("split", call.conv_bn(x, 2 * int(c2 * e)), parts=2)
    return call.conv_bn(call.concat(kept, call.chain(first, n, inner)[-1]), c2)


def c3_block(call: RowCall, x: Tensor, c2: Size, hidden: Size, n: int, inner: Inner) -> Tensor:
    """Two 1x1 convolutions of the input, of which one goes through `inner` `n` times, joined and mixed."""
    return call.conv_bn(call.concat(call.chain(call.conv_bn(x, hidden), n, inner)[-1], call.conv_bn(x, hidden)), c2)


def require_groups(call: RowCall, c: int, g: int, n: int = 1) -> None:
    """Require that `g` suits the plain bottlenecks which some modules first build, only to replace them."""
    call.require(
        n <= 0 or divisible(c, g),
        f"{c} hidden channels do not divide into {g} groups",
        rule="not-divisible",
        option="g",
    )


def c3k(call: RowCall, shortcut: object, g: int) -> Inner:
    return lambda x: c3_block(call, x, channels(x), channels(x) // 2, 2, same_width_bottleneck(call, shortcut, g))


def c1(call: RowCall, x: Tensor, c2: Width, *, n: int) -> Tensor:
    steps = call.chain(call.conv_bn(x, c2), n, lambda y: call.conv_bn(y, c2, 3))
    return call.add(steps[0], steps[-1])


def c2_(call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: Count = 1, e: Number = 0.5, *, n: int) -> Tensor:
    return c2_block(call, x, c2, e, n, same_width_bottleneck(call, shortcut, g))


def c2f(call: RowCall, x: Tensor, c2: Width, shortcut: Any = False, g: Count = 1, e: Number = 0.5, *, n: int) -> Tensor:
    return c2f_block(call, x, c2, e, n, same_width_bottleneck(call, shortcut, g))


def c3(call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: Count = 1, e: Number = 0.5, *, n: int) -> Tensor:
    return c3_block(call, x, c2, int(c2 * e), n, same_width_bottleneck(call, shortcut, g, (1, 3)))


def c3x(call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: Count = 1, e: Number = 0.5, *, n: int) -> Tensor:
    return c3_block(call, x, c2, int(c2 * e), n, same_width_bottleneck(call, shortcut, g, ((1, 3), (3, 1))))


def c3_ghost(
    call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: CountOrTrue = 1, e: Number = 0.5, *, n: int
) -> Tensor:
    c = int(c2 * e)
    require_groups(call, c, g, n)
    return c3_block(call, x, c2, c, n, partial(ghost_bottleneck, call, c2=c))


def bottleneck_csp(
    call: RowCall, x: Tensor, c2: Width, shortcut: Any = True, g: Count = 1, e: Number = 0.5, *, n: int
) -> Tensor:
    return csp_block(call, x, c2, int(c2 * e), n, same_width_bottleneck(call, shortcut, g))


def csp_block(call: RowCall, x: Tensor, c2: int, c: int, n: int, inner: Inner) -> Tensor:
    deep = call.conv(call.chain(call.conv_bn(x, c), n, inner)[-1], c, bias=False)
    return call.conv_bn(call.layer("batch_norm", call.concat(deep, call.conv(x, c, bias=False))), c2)


def rep_c3(call: RowCall, x: Tensor, c2: Width, e: Number = 1.0, *, n: int) -> Tensor:
    c = int(c2 * e)
    y = call.add(call.chain(call.conv_bn(x, c), n, partial(rep_branches, call, c=c))[-1], call.conv_bn(x, c))
    return y if c == c2 else call.conv_bn(y, c2)


def c2f_cib(
    call: RowCall,
    x: Tensor,
    c2: Width,
    shortcut: Any = False,
    lk: Any = False,
    g: CountOrTrue = 1,
    e: Number = 0.5,
    *,
    n: int,
) -> Tensor:
    def inverted(y: Tensor) -> Tensor:
        wide = call.conv_bn(call.depthwise(y, 3), 2 * channels(y))
        mixed = call.add(call.depthwise(wide, 7), call.depthwise(wide, 3)) if lk else call.depthwise(wide, 3)
        z = call.depthwise(call.conv_bn(mixed, channels(y)), 3)
        return call.add(y, z) if shortcut else z

    require_groups(call, int(c2 * e), g, n)
    return c2f_block(call, x, c2, e, n, inverted)


def _elan(call: RowCall, x: Tensor, c2: int, c3: int, inner: Inner) -> Tensor:
    kept, first = call.layers("split", call.conv_bn(x, c3), sizes=[c3 - c3 // 2, call.positive_channels(c3 // 2)])
    return call.conv_bn(call.concat(kept, *call.chain(first, 2, inner)), c2)


def rep_ncspelan4(call: RowCall, x: Tensor, c2: Width, c3: Count, c4: Count, n: Times = 1) -> Tensor:
    def inner(y: Tensor) -> Tensor:
        return call.add(y, call.conv_bn(rep_branches(call, y, c4 // 2), c4 // 2, 3))

    return _elan(call, x, c2, c3, lambda y: call.conv_bn(c3_block(call, y, c4, c4 // 2, n, inner), c4, 3))


def elan1(call: RowCall, x: Tensor, c2: Width, c3: Count, c4: Count) -> Tensor:
    return _elan(call, x, c2, c3, lambda y: call.conv_bn(y, c4, 3))


def hg_block(
    call: RowCall,
    x: Tensor,
    cm: Count,
    c2: Count,
    k: Kernel = 3,
    lightconv: Any = False,
    shortcut: Any = False,
    act: Act = True,
    *,
    n: int,
) -> Tensor:
    if len(call.row.args) == 2:  # the repeats go in the slot after `k`, or else in its own
        k, n = n, 6
        call.warn("misread-argument", "without `k`, the repeats become the kernel", "args", "write `k`, such as 3")
        call.require_valid(k > 0, f"the kernel is {k}", "repeats")
    for length in pair(k) if n > 0 else ():
        call.require_odd(length)
    steps = call.chain_to_join(
        x, n, lambda y: call.depthwise(call.conv_bn(y, cm), k) if lightconv else call.conv_bn(y, cm, k)
    )
    y = call.conv_bn(call.conv_bn(call.concat(*steps), c2 // 2), c2)
    return call.add(x, y) if shortcut and channels(x) == c2 else y


def resnet_layer(
    call: RowCall, x: Tensor, c1: Count, c: Count, s: Any, is_first: Any, n: Any = 1, e: Any = 4
) -> Tensor:
    def block(y: Tensor, stride: int = 1) -> Tensor:
        deep = call.conv_bn(call.conv_bn(call.conv_bn(y, c), c, 3, stride), e * c)
        return call.add(
            deep, y if stride == 1 and (c1 if y is x else e * c) == e * c else call.conv_bn(y, e * c, 1, stride)
        )

    call.require_in_channels(x, c1, "c1")
    call.declared = c if is_first else 4 * c
    if is_first:
        return call.max_pool(call.conv_bn(x, c, 7, 2), 3, 2)
    for name, value, annotation in (("s", s, Pair), ("n", n, Times), ("e", e, CountOrTrue)):
        call.require_type(name, value, annotation)
    return call.chain(block(x, s), n - 1, block)[-1]


MODULES = {
    "Bottleneck": Module(bottleneck),
    "GhostBottleneck": Module(ghost_bottleneck),
    "BottleneckCSP": Module(bottleneck_csp),
    "C1": Module(c1),
    "C2": Module(c2_),
    "C2f": Module(c2f),
    "C2fCIB": Module(c2f_cib),
    "C3": Module(c3),
    "C3x": Module(c3x),
    "C3Ghost": Module(c3_ghost),
    "RepC3": Module(rep_c3),
    "RepNCSPELAN4": Module(rep_ncspelan4),
    "ELAN1": Module(elan1),
    "HGBlock": Module(hg_block),
    "ResNetLayer": args_only(resnet_layer),
}
