"""Losses, which must fit their targets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import Shape, all_of, any_of, at_most, equal, product
from convspec.layers.needs import Need
from convspec.readers.importing.idioms import replaced
from convspec.readers.pytorch import contents
from convspec.readers.pytorch.operators.indexing import doubt_index_unless
from convspec.readers.pytorch.operators.table import Value, translates
from convspec.readers.pytorch.sizes import plain
from convspec.readers.pytorch.tensor import sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def _reduced(t: Tracer, shape: Shape, options: dict[str, Any]) -> Value:
    """`reduce` is the older way to say `reduction`."""
    each = options.get("reduce") is False or (options.get("reduce") is None and options.get("reduction") == "none")
    t.require(options.get("reduction", "mean") in ("none", "mean", "sum", "batchmean"), "it has no such `reduction`")
    return t.result(shape if each else ())


@translates("F.mse_loss F.l1_loss F.smooth_l1_loss F.huber_loss F.kl_div F.poisson_nll_loss F.hinge_embedding_loss")
def broadcasting(t: Tracer, input: Value, target: Value, **options: Any) -> Value:
    t.require(options.get("delta", 1) > 0, "`delta` must be positive")
    a, b = input.sizes, sizes_of(target)
    shape = t.broadcast(a, b)
    # Axes of size 1 in front pair no value with another's.
    padded = [(1,) * (len(shape) - len(each)) + each for each in (a, b)]
    same = all_of(map(t.builder.assumed.equal, *padded))
    message = "the target is {b} and the prediction {a}, so the loss is over {shape}"
    t.state(Need(same, "loss-broadcasts", message, {"a": a, "b": b, "shape": shape}, severity="warning"))
    return _reduced(t, shape, options)


@translates("F.margin_ranking_loss")
def ranking(t: Tracer, input1: Value, input2: Value, target: Value, **options: Any) -> Value:
    t.require(input1.ndim == input2.ndim == target.ndim, "the inputs and the target must have as many axes")
    return _reduced(t, t.broadcast(*map(sizes_of, (input1, input2, target))), options)


@translates("F.triplet_margin_loss")
def triplet(t: Tracer, anchor: Value, positive: Value, negative: Value, **options: Any) -> Value:
    t.require(anchor.ndim == positive.ndim == negative.ndim, "the three inputs must have as many axes")
    t.require(options.get("margin", 1) > 0, "`margin` must be greater than 0")
    ends = [(anchor, positive), (anchor, negative), *[(positive, negative)] * bool(options.get("swap"))]
    return _reduced(t, t.broadcast(*(t.broadcast(*map(sizes_of, pair))[:-1] for pair in ends)), options)


@translates("F.cosine_embedding_loss")
def cosine(t: Tracer, input1: Value, input2: Value, target: Value, **options: Any) -> Value:
    t.require(input1.ndim == input2.ndim == target.ndim + 1 < 3, "it takes two matrices and a vector of targets")
    return _reduced(t, t.broadcast(t.broadcast(input1.sizes, sizes_of(input2))[:-1], sizes_of(target)), options)


@translates("F.ctc_loss")
def transcription(t: Tracer, log_probs: Value, targets: Value, *lengths: Value, **options: Any) -> Value:
    t.require(log_probs.ndim in (2, 3), "`ctc_loss` takes 2 or 3 axes, but gets {shape}", shape=log_probs.sizes)
    batch = log_probs.sizes[1:-1]
    counts = [product(sizes_of(x)) if isinstance(x, torch.Tensor) else len(x) for x in lengths[:2]]
    for count in (*counts, *sizes_of(targets)[:-1]):
        t.require_same([count], [product(batch)], "the number of targets or lengths and the batch")
    if (known := contents.of(lengths[0])).bounds and known.tight:  # else it is up to their values
        message = "an input length of {length} is more than the {steps} steps"
        length, steps = known.bounds[1], log_probs.sizes[0]
        t.require(at_most(length, steps), message, rule="input-too-small", axis=0, length=length, steps=steps)
    return _reduced(t, batch, options)


@translates("F.binary_cross_entropy F.binary_cross_entropy_with_logits")
def binary(t: Tracer, input: Value, target: Value, **options: Any) -> Value:
    a, b = input.sizes, sizes_of(target)
    message = "the prediction is {a}, but the target is {b}"
    t.require(len(a) == len(b), message, a=a, b=b)
    for axis, sizes in enumerate(zip(a, b, strict=True)):
        t.require(t.builder.assumed.equal(*sizes), message, axis=axis, a=a, b=b)
    t.require(target.is_floating_point(), "the target must hold floats")
    for name in ("weight", "pos_weight"):
        if options.get(name) is not None:
            t.require_fit(sizes_of(options[name]), a, f"`{name}`")
    return _reduced(t, a, options)


@translates("F.cross_entropy F.nll_loss")
def over_classes(t: Tracer, input: Value, target: Value, **options: Any) -> Value:
    t.require(input.ndim > 0, "it needs an axis of classes")
    axis = min(input.ndim - 1, 1)
    shape, given = replaced(input.sizes, axis), sizes_of(target)
    if options.get("weight") is not None:
        t.require_same(sizes_of(options["weight"]), input.sizes[axis : axis + 1], "`weight` and the classes")
    are_shares = t.calls[-1].operation == "cross_entropy" and len(given) == input.ndim
    if are_shares and t.builder.decide(all_of(map(t.builder.assumed.equal, given, input.sizes))):
        t.require(target.is_floating_point(), "a target with the prediction's shape must hold floats")
        return _reduced(t, shape, options)
    t.require_same(
        given if shape or given != (1,) else (), shape, "the target's shape and the prediction's without its classes"
    )
    if target.is_floating_point():
        t.network.retype(t, target)
    t.require(target.dtype in (torch.int64, torch.uint8), "the target must hold the numbers of classes, as int64")
    if (known := contents.of(target)).bounds:  # as with `arange` for the labels of a contrastive loss
        label, classes = known.bounds[1], input.sizes[axis]
        is_unused = any_of([equal(label, plain(options.get("ignore_index", -100))), equal(product(given), 0)])
        fits = any_of([is_unused, at_most(label, classes - 1)])
        if known.tight:
            message = "the target has the class {label}, but there are {classes} classes"
            t.require(fits, message, label=label, classes=classes)
        else:
            doubt_index_unless(t, fits, known)
    return _reduced(t, shape, options)
