"""The few modules of `torch.nn` that are read as a whole, and not as the functions that they call."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from convspec.readers.pytorch import memory
from convspec.readers.pytorch.operators.table import Value
from convspec.readers.pytorch.tensor import Traced

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


_CONVOLUTIONS = {torch.nn.Conv1d: 1, torch.nn.Conv2d: 2, torch.nn.Conv3d: 3}
_FUSED = (torch.nn.MultiheadAttention.forward, torch.nn.TransformerEncoderLayer.forward)


def patch_modules(t: Tracer, root: Any) -> None:
    for module in root.modules():
        for kind, n in _CONVOLUTIONS.items():
            if getattr(type(module), "_conv_forward", None) is kind._conv_forward and module.padding_mode != "zeros":
                vars(module)["_conv_forward"] = partial(_padded_convolution, t, module, n)
        if type(module).forward in _FUSED and not module.training and getattr(module, "self_attn", module).batch_first:
            vars(module)["forward"] = partial(_maybe_fused, module.forward)
        if isinstance(module, torch.nn.RNNBase):
            vars(module)["check_input"] = partial(_check_input, module)
        if isinstance(module, torch.nn.LazyLinear) and module.has_uninitialized_params() and t.builder.graph.sizes:
            del module._forward_pre_hooks[module._initialize_hook.id]
            vars(module)["forward"] = partial(_lazy_linear, t, module)


def _padded_convolution(t: Tracer, module: Any, n: int, input: Value, weight: Value, bias: Value) -> Value:
    """A convolution with a `padding_mode` is one layer, although PyTorch makes two calls of it."""
    if not isinstance(input, Traced):
        return type(module)._conv_forward(module, input, weight, bias)
    options = module.stride, module.padding, module.dilation, module.groups, module.padding_mode
    return torch.overrides.handle_torch_function(getattr(torch, f"conv{n}d"), (input,), input, weight, bias, *options)


def _maybe_fused(forward: Any, *args: Any, **kwargs: Any) -> Value:
    """Without gradients, self-attention may run as one kernel, whose result is contiguous. With them it is not."""
    result = forward(*args, **kwargs)
    inputs = [*args[:3], *(kwargs[name] for name in ("query", "key", "value") if name in kwargs)]
    y = result[0] if isinstance(result, tuple) else result
    is_self_attention = y is result or all(x is inputs[0] for x in inputs)
    if isinstance(y, Traced) and y.ndim == 3 and is_self_attention and not memory.is_dense(y):
        y.lay_out(None)
    return result


def _check_input(module: Any, input: Value, batch_sizes: Value) -> None:
    """The recurrent operator's own rule says more of a wrong count of features than this exception would."""
    if not isinstance(input, Traced) or batch_sizes is not None:
        type(module).check_input(module, input, batch_sizes)


def _lazy_linear(t: Tracer, module: Any, input: Value) -> Value:
    """Its weight takes the shape of whatever comes first, so any number of features works."""
    weight = input.new_empty(module.out_features, input.shape[-1])
    return torch.nn.functional.linear(
        input, weight, None if module.bias is None else input.new_empty(module.out_features)
    )
