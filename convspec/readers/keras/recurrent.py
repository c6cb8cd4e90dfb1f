"""Layers that work along time, which is axis 1. The recurrent ones have a shape rule and no values."""

from __future__ import annotations

import math
from typing import NamedTuple

from convspec.diagnostics.words import counted
from convspec.dims import Shape, Size
from convspec.graph import Tensor
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.keras.call import LayerCall, translates
from convspec.readers.keras.keys import slips
from convspec.readers.keras.model import DeclaredShape, KerasLayer

_GATES = {"SimpleRNN": 1, "GRU": 3, "LSTM": 4, "CuDNNGRU": 3, "CuDNNLSTM": 4}
_OF_A_CONVOLUTION = ("kernel_size", "strides", "padding", "data_format", "dilation_rate", "use_bias")


class _Direction(NamedTuple):
    """What one run over a sequence gives."""

    output: Shape
    states: list[Shape]
    params: Size
    reads: Tensor


@translates("TimeDistributed")
def _time_distributed(call: LayerCall) -> Tensor:
    layer, declared = call.inner_layer("layer"), call.declared[0]
    call.shape_of_at_least(3, call.x)
    if layer.kind == "Dense":  # it works on the last axis, whatever comes before
        return call.apply(layer, call.x, is_last=True)
    return at_each_step(call, layer, call.x, declared and (None, *declared[2:]), is_last=True)


def at_each_step(
    call: LayerCall, layer: KerasLayer, x: Tensor, declared: DeclaredShape = (), *, is_last: bool
) -> Tensor:
    """Apply `layer` to each step, by folding time into the batch and taking it out again."""
    batch, steps, *rest = call.shape(x)
    y = call.apply(layer, call.add_intermediate(x, builtin("reshape", shape=[batch * steps, *rest])), declared=declared)
    unfold = builtin("reshape", shape=[batch, steps, *call.shape(y)[1:]])
    return call.add(y, unfold) if is_last else call.add_intermediate(y, unfold)


@translates(*_GATES, "RNN", "ConvLSTM{n}D")
def _recurrent(call: LayerCall) -> list[Tensor]:
    run = _direction(call, call.layer)
    return _results(call, call.layer, [run.output], [run])


@translates("Bidirectional")
def _bidirectional(call: LayerCall) -> list[Tensor]:
    first = call.inner_layer("layer")
    second = call.inner_layer("backward_layer") if "backward_layer" in call.layer.parts else None
    layers = (first, second or first._replace(store=f"{call.layer.store}/backward_layer"))
    if slip := next((slip for layer in layers for slip in slips(layer)), None):
        raise ValueError(slip)
    for key in ("return_sequences", "return_state"):
        if bool(layers[0].config.get(key)) != bool(layers[1].config.get(key)):
            raise ValueError(f"its two layers must have the same `{key}`")
    runs = [_direction(call, layer) for layer in layers]
    a, b = (run.output for run in runs)
    match call.config.get("merge_mode", "concat"):
        case None:
            return _results(call, first, [a, b], runs)
        case "concat":
            last = a[-1] + b[-1]
        case "sum" | "mul" | "ave":
            last = call.same(a[-1], b[-1], "two directions' units")
        case _:
            raise ValueError("`merge_mode` must be `concat`, `sum`, `mul`, `ave` or null")
    rest = (call.same(*sizes, "two directions' sizes") for sizes in zip(a[:-1], b[:-1], strict=True))
    return _results(call, first, [(*rest, last)], runs)


def _results(call: LayerCall, layer: KerasLayer, outputs: list[Shape], runs: list[_Direction]) -> list[Tensor]:
    states, (x, *given) = [state for run in runs for state in run.states], call.tensors
    message = f"it has {counted(len(states), 'state')}, but gets {counted(len(given), 'initial state')}"
    call.require(len(given) in (0, len(states)), message)
    for state, initial in zip(states, given, strict=False):
        call.require_rank(initial, len(state))
        for sizes in zip(state, call.shape(initial), strict=True):
            call.same(*sizes, "state and its initial state")
    for mask in call.masks[:1]:
        for sizes in zip(call.shape(x)[:2], mask.shape or (), strict=False):
            call.same(*sizes, "input and its mask")
    call.tensors = [*dict.fromkeys(run.reads for run in runs), *given]
    shapes = [*outputs, *states] if layer.config.get("return_state") else outputs
    results = call.result(*shapes, params=sum(run.params for run in runs))
    if not layer.config.get("return_sequences"):
        call.importer.last_steps.add(results[0].node)
    return results


def _direction(call: LayerCall, layer: KerasLayer) -> _Direction:
    x, config = call.tensors[0], layer.config
    if layer.kind.startswith("ConvLSTM"):
        return _convolutional(call, layer, x)
    call.require_rank(x, 3)
    call.require_as_built(-1)
    *outer, features = call.shape(x)
    batch = outer[bool(config.get("time_major"))]
    states: list[Shape] = []
    params: Size = 0
    for cell in _cells(layer):
        kind, units = cell.kind.removesuffix("Cell"), _count(cell, "units")
        has_two_biases = kind.startswith("CuDNN") or (kind == "GRU" and cell.config.get("reset_after", True))
        biases = (1 + bool(has_two_biases)) * bool(cell.config.get("use_bias", True))
        params += _GATES[kind] * units * (features + units + biases)
        states += [(batch, units)] * (1 + ("LSTM" in kind))
        features = units
    return _Direction((*outer, features) if config.get("return_sequences") else (batch, features), states, params, x)


def _cells(layer: KerasLayer) -> list[KerasLayer]:
    cells = layer.parts.get("cell", [layer])
    cells = cells[0].parts.get("cells", cells) if cells[0].kind == "StackedRNNCells" else cells
    if other := next((cell for cell in cells if cell.kind.removesuffix("Cell") not in _GATES), None):
        raise Unsupported(f"of a `{other.kind}`")
    return cells


def _count(layer: KerasLayer, key: str) -> int:
    if type(count := layer.config[key]) is not int or count < 1:
        raise ValueError(f"`{key}` must be an integer from 1")
    return count


def _convolutional(call: LayerCall, layer: KerasLayer, x: Tensor) -> _Direction:
    """A `ConvLSTM`. One convolution of the input feeds all four gates, and that of the state keeps its size."""
    rank, filters = int(layer.kind[-2]), _count(layer, "filters")
    call.require_rank(x, rank + 3)
    config = {key: layer.config[key] for key in _OF_A_CONVOLUTION if key in layer.config} | {"filters": 4 * filters}
    conv = KerasLayer("gates", f"Conv{rank}D", config, store=f"{layer.store}/cell")
    gates = at_each_step(call, conv, x, is_last=False)
    batch, steps, *rest = call.shape(gates)
    rest[0 if config.get("data_format") == "channels_first" else -1] = filters
    kernel = config["kernel_size"] if isinstance(config["kernel_size"], list) else [config["kernel_size"]] * rank
    output = (batch, steps, *rest) if layer.config.get("return_sequences") else (batch, *rest)
    return _Direction(output, [(batch, *rest)] * 2, math.prod(kernel) * filters * 4 * filters, gates)
