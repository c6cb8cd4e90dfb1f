"""Modules that join rows, or that give or pick one of several pieces."""

from typing import Any

from convspec.diagnostics.words import counted, listed
from convspec.dims import equal, total
from convspec.graph import Tensor
from convspec.readers.yolo.toolkit.arguments import Count, Counts, Integer, Integers, Kernel, Padding, Pair
from convspec.readers.yolo.toolkit.call import Kit, Module, Output, channels
from convspec.readers.yolo.toolkit.requirements import PieceChannels
from convspec.readers.yolo.values import is_integer


def concat(kit: Kit, xs: list[Tensor], axis: Integer = 1) -> Tensor:
    kit.declared = total(source.declared for source in kit.inputs)
    return kit.concat(*xs, axis=axis)


def cb_linear(
    kit: Kit, x: Tensor, sizes: Counts, k: Kernel = 1, s: Pair = 1, p: Padding = None, g: Count = 1
) -> list[Tensor]:
    return kit.layers("split", kit.conv(x, sum(sizes), k, s, p, g), sizes=sizes)


def _piece(kit: Kit, position: int, index: int, option: str) -> Tensor:
    source, number = kit.inputs[position], kit.row.reads[position]
    kit.need(source.pieces, "schema", f"row {number} gives one map, not pieces to pick from", "from")
    count = len(source.tensors)
    message = f"row {number} gives {counted(count, 'piece')}, so it has no piece {index}"
    kit.need(-count <= index < count, "schema", message, option, "pieces count from 0")
    return source.tensors[index]


def cb_fuse(kit: Kit, xs: list[Tensor], picks: Integers) -> Tensor:
    *sources, last = kit.inputs
    kit.need(not last.pieces, "schema", "its last input must be one map, not pieces", "from")
    message = f"`picks` needs an entry for each input but the last, which makes {len(sources)}"
    kit.need(len(picks) >= len(sources), "schema", message, "picks")
    kit.declared, target = last.declared, last.tensors[0]
    resized = []
    for position, source in enumerate(sources):
        if not source.unknown:
            piece = _piece(kit, position, picks[position], "picks")
            which = f"piece {picks[position]} of row {kit.row.reads[position]}"
            message = f"{which} has {channels(piece)} channels, but the last input has {channels(target)}"
            about = PieceChannels(kit.row.reads[position], picks[position], channels(target))
            kit.need(equal(channels(piece), channels(target)), "shape-mismatch", message, "picks", about=about)
            resized.append(kit.layer("upsample", piece, target, like=True))
            kit.context.levels.found[resized[-1]] = kit.context.levels.found.get(target)
    return kit.add(target, *resized) if resized else kit.layer("identity", target)


def _need_declared(kit: Kit, count: object, source: Output | None = None) -> int:
    pieces = enumerate(source.tensors if source and source.pieces and not source.unknown else ())
    choices = [f"`[{channels(piece)}, {index}]`" for index, piece in pieces]
    help = f"write the piece's channels, then its number: {listed(choices[:8], 'or')}" if choices else None
    message = "its arguments must start with the number of channels that it gives"
    kit.need(is_integer(count, 1), "schema", message, "args", help)
    assert isinstance(count, int)
    kit.declared = count
    return count


def index(kit: Kit, x: Tensor, channels: Any = None, index: Integer = 0) -> Tensor:
    (source,) = kit.inputs
    count = _need_declared(kit, channels, source)
    return kit.unknown([x], count) if source.unknown else kit.layer("identity", _piece(kit, 0, index, "index"))


def torch_vision(
    kit: Kit,
    x: Tensor,
    channels: Any,
    model: Any,
    weights: Any = "DEFAULT",
    unwrap: Any = True,
    truncate: Integer = 2,
    split: Any = False,
) -> Tensor | list[Tensor]:
    y = kit.unknown([x], _need_declared(kit, channels))
    return [y] if split and unwrap else y


MODULES = {
    "Concat": Module(concat, given_channels=False, many=True, joins=True),
    "CBLinear": Module(cb_linear),
    "CBFuse": Module(cb_fuse, given_channels=False, many=True, reads_pieces=True),
    "Index": Module(index, given_channels=False, reads_pieces=True),
    "TorchVision": Module(torch_vision, given_channels=False, opaque=True),
}
