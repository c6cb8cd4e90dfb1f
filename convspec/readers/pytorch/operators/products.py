"""Matrix products, and the layers that are made of them: linear, attention and recurrent."""

from __future__ import annotations

from functools import partial, reduce
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import at_least, divisible, equal, maximum, minimum
from convspec.graph import strides
from convspec.layers.needs import DeclaredSize
from convspec.readers.importing.einsum import einsum_shape
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import replaced
from convspec.readers.pytorch import memory
from convspec.readers.pytorch.operators.activations import note_dropout
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.probing import probe_order
from convspec.readers.pytorch.sizes import as_number, plain
from convspec.readers.pytorch.tensor import leaves, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


@translates("linear", layout="contiguous")
def linear(t: Tracer, input: Value, weight: Value, bias: Value = None) -> Value:
    t.require_same_type(input, weight, bias)
    if weight.ndim != 2 or not input.ndim or 0 in sizes_of(weight):
        y = input @ (weight.mT if weight.ndim > 1 else weight)
        return y if bias is None else y + bias
    if bias is not None and sizes_of(bias) != sizes_of(weight)[:1]:  # PyTorch broadcasts it
        y = linear(t, input, weight)
        t.require_fit(sizes_of(bias), y.sizes, "the bias")
        return y + bias
    weights, (units, features) = {"weight": weight, "bias": bias}, weight.shape
    return t.layer("dense", input, weights=weights, units=units, in_features=features, bias=bias is not None)


@translates("matmul linalg_matmul", layout="contiguous")
def matmul(t: Tracer, input: Value, other: Value) -> Value:
    t.require_same_type(input, other)
    t.require(min(input.ndim, other.ndim) > 0, "`matmul` takes no scalar")
    if other.ndim == 1:
        return matmul(t, input, t.traced(other).unsqueeze(-1)).squeeze(-1)
    if input.ndim == 1:
        return matmul(t, t.traced(input).unsqueeze(0), other).squeeze(-2)
    return t.layer("matmul", input, other)


def _product(ranks: tuple[int, int], t: Tracer, input: Value, *other: Value, **named: Value) -> Value:
    (second,), name = (*other, *named.values()), t.calls[-1].operation
    message = f"`{name}` takes shapes of {ranks[0]} and {ranks[1]} axes, but gets {{a}} and {{b}}"
    t.require((input.ndim, second.ndim) == ranks, message, a=sizes_of(input), b=sizes_of(second))
    if ranks == (3, 3):
        a, b = sizes_of(input)[0], sizes_of(second)[0]
        t.require(equal(a, b), f"`{name}` does not broadcast, and the batches are {{a}} and {{b}}", a=a, b=b)
    return matmul(t, input, second)


def _added_product(
    ranks: tuple[int, int], t: Tracer, input: Value, a: Value, b: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    y = _product(ranks, t, a, b)
    t.require_fit(input.sizes, y.sizes, "the tensor to add")
    return y * alpha + input * beta


for _names, _added, _ranks in (
    ("mm spmm", "addmm", (2, 2)),
    ("bmm", "baddbmm", (3, 3)),
    ("mv", "addmv", (2, 1)),
    ("dot vdot", "", (1, 1)),
):
    translates(_names, layout="contiguous")(partial(_product, _ranks))
    translates(_added, layout="contiguous")(partial(_added_product, _ranks))


@translates("sparse_mm", layout="contiguous")
def sparse_product(t: Tracer, sparse: Value, dense: Value, *reduction: str) -> Value:
    return t.without_values(_product((2, 2), t, sparse, dense), "of a sparse matrix")


@translates("linalg_multi_dot")
def chained_product(t: Tracer, tensors: Value) -> Value:
    t.require(len(tensors) > 1 and all(x.ndim == 2 for x in tensors[1:-1]), "`multi_dot` takes two or more matrices")
    t.require(max(tensors[0].ndim, tensors[-1].ndim) <= 2, "`multi_dot` takes no batches")
    return reduce(torch.matmul, tensors)


@translates("linalg_vecdot")
def dot_products(t: Tracer, x: Value, y: Value, *, dim: Value = -1) -> Value:
    return x @ y if x.ndim == y.ndim == 1 else (x * y).sum(dim)


@translates("outer ger", layout="contiguous")
def outer(t: Tracer, input: Value, vec2: Value) -> Value:
    t.require(input.ndim == vec2.ndim == 1, "`outer` takes two vectors")
    return input[:, None] * vec2


@translates("einsum")
def einsum(t: Tracer, equation: Value, *operands: Value) -> Value:
    tensors = listed(*operands)
    if not isinstance(equation, str):
        raise Unsupported("with lists of axes")
    t.require_same_type(*tensors if len(tensors) > 1 else ())
    y = t.result(einsum_shape(t, equation, [sizes_of(x) for x in tensors]))
    # With more operands, `opt_einsum` picks the order of the products by their sizes. With one, it may be a view.
    if len(tensors) == 2 or (len(tensors) == 1 and memory.is_dense(tensors[0])):
        probe_order(t, [y], t.calls[-1])
    return y


@translates("tensordot", layout="contiguous")
def tensordot(t: Tracer, a: Value, b: Value, dims: Value = 2) -> Value:
    dims = plain(dims)
    if not isinstance(dims, list):
        t.require(0 <= dims <= min(a.ndim, b.ndim), f"cannot contract {dims} axes")
    pairs = dims if isinstance(dims, list) else [range(-dims, 0), range(dims)]
    axes = [[t.axis(dim, x.ndim) for dim in each] for each, x in zip(pairs, (a, b), strict=True)]
    t.require(len(axes[0]) == len(axes[1]), "`dims` must name as many axes of each")
    t.broadcast(*(tuple(sizes_of(x)[axis] for axis in each) for each, x in zip(axes, (a, b), strict=True)))
    return t.result(
        [n for each, x in zip(axes, (a, b), strict=True) for axis, n in enumerate(sizes_of(x)) if axis not in each]
    )


@translates("bilinear", layout="contiguous")
def bilinear(t: Tracer, input1: Value, input2: Value, weight: Value, bias: Value = None) -> Value:
    t.require_same(input1.sizes[:-1], sizes_of(input2)[:-1], "the inputs' leading axes")
    t.require_same((*input1.sizes[-1:], *sizes_of(input2)[-1:]), sizes_of(weight)[1:], "the features and the weight's")
    if bias is not None:
        t.require_same(sizes_of(bias), sizes_of(weight)[:1], "the bias and the weight's outputs")
    return t.result((*input1.sizes[:-1], sizes_of(weight)[0]))


@translates("cross linalg_cross", layout="probed")
def cross(t: Tracer, input: Value, other: Value, dim: Value = None) -> Value:
    a, b = input.sizes, sizes_of(other)
    t.require(len(a) == len(b) > 0, "`cross` takes as many axes of each, but gets {a} and {b}", a=a, b=b)
    if dim is None and t.calls[-1].operation == "cross":  # the first axis of 3
        dim = next((axis for axis, size in enumerate(input.shape) if size == 3), -1)
    axis = t.axis(-1 if dim is None else dim, len(a))
    t.require_same([a[axis], b[axis]], [3, 3], "the vectors' lengths and those for a cross product")
    return t.result(t.broadcast(a, b))


@translates("kron", layout="probed")
def kronecker(t: Tracer, input: Value, other: Value) -> Value:
    pairs = zip_longest(input.sizes[::-1], sizes_of(other)[::-1], fillvalue=1)
    return t.result([a * b for a, b in pairs][::-1])


@translates("linalg_solve", layout="probed")
def solve(t: Tracer, A: Value, B: Value) -> Value:
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    return (A.inverse() @ B[..., None])[..., 0] if is_vector else A.inverse() @ B


@translates("linalg_qr", layout="probed")
def qr(t: Tracer, input: Value, mode: str = "reduced") -> Value:
    t.require(input.ndim > 1, "`qr` takes matrices, but gets {shape}", shape=input.sizes)
    *batch, m, n = input.sizes
    k = m if mode == "complete" else minimum(m, n)
    return torch.return_types.linalg_qr(t.result((0,) if mode == "r" else (*batch, m, k), (*batch, k, n)))


@translates("cosine_similarity", layout="contiguous")
def cosine_similarity(t: Tracer, x1: Value, x2: Value, dim: Value = 1, eps: float = 1e-8) -> Value:
    shape = t.broadcast(x1.sizes, sizes_of(x2))
    return t.result(replaced(shape, t.axis(dim, len(shape))))


@translates("pairwise_distance")
def pairwise_distance(t: Tracer, x1: Value, x2: Value, p: float = 2, eps: float = 1e-6, keepdim: bool = False) -> Value:
    return (x1 - x2 + eps).norm(p, -1, keepdim)


@translates("scaled_dot_product_attention")
def attention(
    t: Tracer,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: Value = None,
    enable_gqa: bool = False,
) -> Value:
    t.require(min(query.ndim, key.ndim, value.ndim) > 1, "attention takes at least 2 axes")
    key, value = t.traced(key), t.traced(value)
    if enable_gqa:
        t.require(min(query.ndim, key.ndim, value.ndim) > 2, "attention in groups needs an axis of heads")
        for x in (key, value):
            message = "{heads} heads do not divide into {groups} groups"
            t.require(divisible(query.sizes[-3], x.sizes[-3]), message, heads=query.sizes[-3], groups=x.sizes[-3])
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.transpose(-2, -1)
    scores = scores * (as_number(t, maximum(query.sizes[-1], 1)) ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        t.require_fit(sizes_of(attn_mask), scores.sizes, "the mask")
        t.require(attn_mask.dtype in (torch.bool, torch.float32, query.dtype), "the mask must hold bools or floats")
    if attn_mask is not None or is_causal:
        scores = t.operator(
            "`scaled_dot_product_attention` with a mask", [scores, attn_mask], scores.sizes, pointwise=True
        )
    y = note_dropout(t, scores.softmax(-1) @ value, dropout_p)
    lengths = equal(query.sizes[-1], value.sizes[-1])
    if t.builder.assumed.possible(lengths):  # only then may the fused kernel run, which has an order of its own
        probe_order(t, [y], t.calls[-1])
        y.lay_out(y.strides, y, where=lengths)
    return y


@translates("lstm gru rnn_tanh rnn_relu")
def recurrent(t: Tracer, input: Value, state: Value, weights: Value, *options: Any) -> Value:
    """`torch.nn`'s own Python has already checked the state."""
    if not isinstance(weights[0], torch.Tensor) or (isinstance(state, torch.Tensor) and not state.is_floating_point()):
        raise Unsupported("of a packed sequence")
    *_, bidirectional, batch_first = options
    t.require_same_type(input, weights[0])
    states, time = [sizes_of(x) for x in leaves(state)], int(batch_first)
    _require_features(t, input, weights[0])
    message = "a sequence needs at least one step, but gets {shape}"
    t.require(at_least(input.sizes[time], 1), message, rule="input-too-small", axis=time, shape=input.sizes)
    y, *last = t.result((*input.sizes[:2], states[0][-1] * (1 + bidirectional)), *states)
    for x in (y, *last):
        x.lay_out(strides.dense(x.sizes, (1, 0, 2) if x is y and batch_first else None))
    return y, *last


def _require_features(t: Tracer, input: Value, weight: Value) -> None:
    about = DeclaredSize(input.sizes[-1], sizes_of(weight)[1])
    message = "`in_features` is {declared}, but {actual} features come in"
    t.require(t.builder.assumed.equal(*about), message, option="in_features", axis=input.ndim - 1, about=about)


@translates("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", layout="contiguous")
def recurrent_cell(t: Tracer, input: Value, state: Value, w_ih: Value, w_hh: Value, *biases: Value) -> Value:
    t.require_same_type(input, w_ih)
    t.require_same(input.sizes[1:], sizes_of(w_ih)[1:], "the features and `input_size`")
    shape = input.sizes[0], sizes_of(w_hh)[1]
    for x in leaves(state):
        t.require_same(sizes_of(x), shape, "the state's shape and the batch by `hidden_size`")
    return t.result(*[shape] * len([*leaves(state)]))
