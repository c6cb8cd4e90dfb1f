"""Modules that join rows, or that give or pick one of several pieces."""

from typing import Any

from convspec.diagnostics.words import counted, listed
from convspec.dims import equal, total
from convspec.graph import Tensor
from convspec.readers.yolo.toolkit.arguments import Count, Counts, Integer, Integers, Kernel, Padding, Pair
from convspec.readers.yolo.toolkit.call import Module, RowCall, RowOutput, args_only, channels
from convspec.readers.yolo.toolkit.requirements import PieceChannels
from convspec.readers.yolo.values import is_integer


def concat(call: RowCall, xs: list[Tensor], axis: Integer = 1) -> Tensor:
    call.declared = total(source.declared for source in call.inputs)
    return call.concat(*xs, axis=axis)


def cb_linear(
    call: RowCall, x: Tensor, sizes: Counts, k: Kernel = 1, s: Pair = 1, p: Padding = None, g: Count = 1
) -> list[Tensor]:
    return call.layers("split", call.conv(x, sum(sizes), k, s, p, g), sizes=sizes)


def _piece(call: RowCall, position: int, index: int, option: str) -> Tensor:
    source, number = call.inputs[position], call.row.reads[position]
    call.require_valid(source.pieces, f"row {number} gives one map, not pieces to pick from", "from")
    count = len(source.tensors)
    message = f"row {number} gives {counted(count, 'piece')}, so it has no piece {index}"
    call.require_valid(-count <= index < count, message, option, "pieces count from 0")
    return source.tensors[index]


def cb_fuse(call: RowCall, xs: list[Tensor], picks: Integers) -> Tensor:
    *sources, last = call.inputs
    call.require_valid(not last.pieces, "its last input must be one map, not pieces", "from")
    message = f"`picks` needs an entry for each input but the last, which makes {len(sources)}"
    call.require_valid(len(picks) >= len(sources), message, "picks")
    call.declared, target = last.declared, last.tensors[0]
    resized = []
    for position, source in enumerate(sources):
        if not source.unknown:
            piece = _piece(call, position, picks[position], "picks")
            which = f"piece {picks[position]} of row {call.row.reads[position]}"
            message = f"{which} has {channels(piece)} channels, but the last input has {channels(target)}"
            about = PieceChannels(call.row.reads[position], picks[position], channels(target))
            call.require(equal(channels(piece), channels(target)), message, option="picks", about=about)
            resized.append(call.layer("upsample", piece, target, like=True))
            call.importer.levels.found[resized[-1]] = call.importer.levels.found.get(target)
    return call.add(target, *resized) if resized else call.layer("identity", target)


def _require_declared(call: RowCall, count: object, source: RowOutput | None = None) -> int:
    pieces = enumerate(source.tensors if source and source.pieces and not source.unknown else ())
    choices = [f"`[{channels(piece)}, {index}]`" for index, piece in pieces]
    help = f"write the piece's channels, then its number: {listed(choices[:8], 'or')}" if choices else None
    message = "its arguments must start with the number of channels that it gives"
    call.require_valid(is_integer(count, 1), message, "args", help)
    assert isinstance(count, int)
    call.declared = count
    return count


def index(call: RowCall, x: Tensor, channels: Any = None, index: Integer = 0) -> Tensor:
    (source,) = call.inputs
    count = _require_declared(call, channels, source)
    return call.unknown([x], count) if source.unknown else call.layer("identity", _piece(call, 0, index, "index"))


def torch_vision(
    call: RowCall,
    x: Tensor,
    channels: Any,
    model: Any,
    weights: Any = "DEFAULT",
    unwrap: Any = True,
    truncate: Integer = 2,
    split: Any = False,
) -> Tensor | list[Tensor]:
    y = call.unknown([x], _require_declared(call, channels))
    return [y] if split and unwrap else y


MODULES = {
    "Concat": args_only(concat, many=True, joins=True),
    "CBLinear": Module(cb_linear),
    "CBFuse": args_only(cb_fuse, many=True, reads_pieces=True),
    "Index": args_only(index, reads_pieces=True),
    "TorchVision": args_only(torch_vision, opaque=True),
}
