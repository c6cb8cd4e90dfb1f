"""Operators whose rule is a signature, as NumPy writes one for `matmul`: mostly linear algebra.

A letter is an axis, and one size wherever it stands. `*` is any number of leading axes, which broadcast between the
operands. In a result, `k` is the lesser of `m` and `n`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import Size, minimum
from convspec.readers.pytorch.operators.table import TorchCall, Value, family
from convspec.readers.pytorch.tensor import sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def _option(call: TorchCall, position: int, name: str, default: Any) -> Any:
    return default if (given := call.argument(position, name)) is None else given


_SIGNATURES: dict[str, str | Callable[[TorchCall], str]] = {
    "inverse linalg_inv cholesky linalg_cholesky cholesky_inverse": "*nn -> *nn",
    "matrix_exp linalg_matrix_exp matrix_power linalg_matrix_power": "*nn -> *nn",
    "linalg_inv_ex linalg_cholesky_ex": "*nn -> *nn,*",
    "det linalg_det logdet": "*nn -> *",
    "slogdet linalg_slogdet": "*nn -> *,*",
    "linalg_eig linalg_eigh": "*nn -> *n,*nn",
    "linalg_eigvals linalg_eigvalsh": "*nn -> *n",
    "pinverse linalg_pinv": lambda call: "*nn -> *nn" if call.kwargs.get("hermitian") else "*mn -> *nm",
    "linalg_svdvals": "*mn -> *k",
    "linalg_svd": lambda call: "*mn -> " + ("*mm,*k,*nn" if _option(call, 1, "full_matrices", True) else "*mk,*k,*kn"),
    "svd": lambda call: (
        "*mn -> "
        + ("*mk,*k,*nk" if _option(call, 1, "some", True) and _option(call, 2, "compute_uv", True) else "*mm,*k,*nn")
    ),
    "cholesky_solve": "*nm,*nn -> *nm",
    "linalg_solve_triangular": lambda call: "*nn,*nm -> *nm" if call.kwargs.get("left", True) else "*nn,*mn -> *mn",
    "trace": "mn -> ",
    "cdist": "*md,*nd -> *mn",
}


def _by_signature(signature: str | Callable[[TorchCall], str], t: Tracer, call: TorchCall, probe: Value) -> Value:
    operands, results = (signature if isinstance(signature, str) else signature(call)).split(" -> ")
    sizes: dict[str, Size] = {}
    batches = []
    for axes, x in zip(operands.split(","), call.arguments(torch.Tensor), strict=False):
        shape, letters = sizes_of(x), axes.removeprefix("*")
        split = len(shape) - len(letters)  # `probe` has been refused if the ranks do not fit
        batches.append(shape[:split])
        for letter, size in zip(letters, shape[split:], strict=True):
            what = f"for `{call.operation}`, which takes {operands.replace('*', '...')}, the sizes of `{letter}`"
            t.require_same([sizes.setdefault(letter, size)], [size], what)
    sizes["k"] = minimum(sizes.get("m", 0), sizes["n"])
    batch = t.broadcast(*batches)
    shapes = [[*batch, *(sizes[letter] for letter in axes.removeprefix("*"))] for axes in results.split(",")]
    return t.results_like(probe, shapes)


for _names, _signature in _SIGNATURES.items():
    family(_names, layout="probed")(partial(_by_signature, _signature))
