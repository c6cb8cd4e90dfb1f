"""The layers of `convspec shapes`: tables of plain text, their lines in a terminal, and JSON data."""

from __future__ import annotations

import textwrap
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from convspec.analysis.report import Report
from convspec.diagnostics.words import counted
from convspec.dims import fixed, names_in, shape_text, symbol
from convspec.geometry.fields import Field
from convspec.geometry.measures import Cost, Measures
from convspec.graph import Block, Graph, Node, Tensor
from convspec.layers import Window
from convspec.layers.window import SAME_WORDS, slide
from convspec.render.amounts import count_text, memory_text
from convspec.render.data import shape_data, size_data
from convspec.render.outcomes import assumptions, outcomes, title
from convspec.render.terminal import Style, columns, harmless

_LONGEST_OFFSET = 14
_MOST_CASES = 4
_NARROWEST = 12
_WRAP_PENALTY = 10  # how much worse it is to wrap a name or a number than a shape


class LayerTable(NamedTuple):
    """A table whose cells and notes hold the file's own text, unescaped."""

    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    """The last one has the totals."""
    right: tuple[int, ...]
    """The columns that hold numbers."""
    notes: list[str]


def tables(graph: Graph, *, expand: bool = False) -> list[LayerTable]:
    """Shapes, padding and parameters; then geometry and cost."""
    measures = Measures(graph)
    shown = list(_shown(graph.layers, expand))
    return [_shapes(measures, shown), _geometry(measures, shown)]


def layer_row(measures: Measures, layer: Node | Block) -> dict[str, str]:
    """One layer's cells of both tables, by their headings, with no need of a note."""
    nodes = list(layer.nodes()) if isinstance(layer, Block) else [layer]
    paddings = {_padding_in_full(measures, node) for node in nodes}  # a repeat has its copies', if they agree
    field, stride, _ = _field_cells(measures.fields(layer))
    return {
        "layer": layer.path,
        "shape": shapes_of(layer),
        "padding": paddings.pop() if len(paddings) == 1 else "",
        "params": count_text(measures.cost(layer).params, measures.graph),
        "field": field,
        "stride": stride,
    }


def shapes_of(layer: Node | Block) -> str:
    return " ".join(map(_shape, layer.outputs))


def _shown(layers: Sequence[Node | Block], expand: bool) -> Iterator[Node | Block]:
    for layer in layers:
        yield layer
        if expand and isinstance(layer, Block):
            yield from _shown(layer.children, expand)


# Shapes


def _shapes(measures: Measures, shown: list[Node | Block]) -> LayerTable:
    graph = measures.graph

    def params(part: Node | Block | Graph) -> str:
        return count_text(measures.cost(part).params, graph)

    rows: list[tuple[str, ...]] = [(name, "input", _shape(tensor), "", "") for name, tensor in graph.inputs.items()]
    spelt_out = set()
    for layer in shown:
        word, windows = _padding_word(layer), measures.padding(layer)
        if word in SAME_WORDS and _varies(windows):
            padding = f"{word}, see below"
        else:
            padding = f"{word} {_pairs(windows)}".strip() if word or any(map(_pads, windows)) else ""
            spelt_out.add(layer)
        rows.append((layer.path, layer.type, shapes_of(layer), padding, params(layer)))
    rows.append(("total", "", "", "", params(graph)))
    notes = _padding_notes(measures, (node for node in graph.nodes if node not in spelt_out))
    return LayerTable(("layer", "type", "shape", "padding", "params"), rows, (4,), notes)


def _shape(tensor: Tensor) -> str:
    return "?" if tensor.shape is None else shape_text(tensor.shape)


def _padding_word(layer: Node | Block) -> str:
    """Its padding, if that is written as a word."""
    written = layer.layer.given.get("padding") if isinstance(layer, Node) and layer.layer and layer.solved else None
    return written if isinstance(written, str) else ""


def _pads(window: Window) -> bool:
    return (window.before, window.after) != (0, 0)


def _varies(windows: Sequence[Window]) -> bool:
    return any(names_in(window.before, window.after) for window in windows)


def _pairs(windows: Sequence[Window]) -> str:
    return _per_axis([f"({window.before}, {window.after})" for window in windows], " ")


def _per_axis(texts: Sequence[str], separator: str = ", ") -> str:
    return texts[0] if len(set(texts)) == 1 else separator.join(texts)


def _padding_notes(measures: Measures, nodes: Iterable[Node]) -> list[str]:
    """What each word resolves to in the layers whose rows do not say."""
    users: dict[str, list[Node]] = {}
    for node in nodes:
        if (word := _padding_word(node)) not in ("", "valid") and (windows := measures.padding(node)):
            users.setdefault(f"`{word}` is {_padding_amounts(windows, word)}", []).append(node)
    return [
        f"{text}: `{first.path}`" + (f" and {counted(len(others), 'other layer')}" if others else "")
        for text, (first, *others) in users.items()
    ]


def _padding_in_full(measures: Measures, node: Node) -> str:
    word, windows = _padding_word(node), measures.padding(node)
    return f"{word} {_padding_amounts(windows, word) if word in SAME_WORDS else _pairs(windows)}".strip()


def _padding_amounts(windows: Sequence[Window], word: str) -> str:
    return _per_axis(
        [_padding_by_remainder(window, word) for window in windows], "; then " if _varies(windows) else " "
    )


def _padding_by_remainder(window: Window, word: str) -> str:
    """What `word` pads one axis by, for each remainder of its size if that matters."""
    if not _varies([window]) or window.transposed or names_in(window.kernel, window.stride, window.dilation):
        return _pairs([window])
    kernel, stride, dilation = map(fixed, (window.kernel, window.stride, window.dilation))
    if stride > _MOST_CASES:
        return f"{_pairs([slide(symbol('n'), kernel, stride, dilation, word)])} for an incoming size n"
    cases = [_pairs([slide(stride + rest, kernel, stride, dilation, word)]) for rest in range(stride)]
    if stride == 2:
        return f"{cases[0]} on an even size and {cases[1]} on an odd one"
    return ", ".join(f"{pair} if n % {stride} == {rest}" for rest, pair in enumerate(cases)) + " for an incoming size n"


# Geometry and cost


def _geometry(measures: Measures, shown: list[Node | Block]) -> LayerTable:
    graph = measures.graph

    def cost(part: Node | Block | Graph) -> tuple[str, str]:
        _, macs, memory = measures.cost(part)
        return "" if macs == 0 else count_text(macs, graph), memory_text(memory, graph)

    rows, widening = [], []
    for layer in shown:
        fields = measures.fields(layer)
        rows.append((layer.path, *_field_cells(fields), *cost(layer)))
        widening += [field.widened_by for field in fields if field and field.grid and field.widened_by]
    rows.append(("total", "", "", "", *cost(graph)))
    notes = [f"* it also sees the whole input, through `{node.path}`" for node in widening[:1]]
    if any(cell.startswith("~") for row in rows for cell in row[4:]):
        notes.append("~ the leading term; `--format json` has the exact formula")
    return LayerTable(("layer", "field", "stride", "offset", "mult-adds", "memory"), rows, (1, 2, 3, 4, 5), notes)


def _field_cells(fields: list[Field | None]) -> Iterable[str]:
    return [_per_axis(texts) for texts in zip(*map(_axis_cells, fields), strict=True)] or ["", "", ""]


def _axis_cells(field: Field | None) -> tuple[str, str, str]:
    if field is None:
        return "?", "?", "?"
    if field.grid is None:
        return "all", "-", "-"
    offset = str(field.grid.offset)
    varies = not isinstance(field.grid.offset.numerator, int) and len(offset) > _LONGEST_OFFSET
    return f"{field.size}{'*' if field.widened_by else ''}", str(field.grid.stride), "varies" if varies else offset


# Fitting a terminal


def table_lines(table: LayerTable, width: int) -> list[str]:
    """Cells wrap where the table would be wider than `width`."""
    cells = [[harmless(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = _fitted([sorted(map(len, column)) for column in zip(*cells, strict=True)], width, (0, 1, *table.right))
    wrapped = [line for row in cells for line in zip_longest(*map(_wrapped, row, widths), fillvalue="")]
    notes = [line for note in table.notes for line in textwrap.wrap(harmless(note), width, subsequent_indent="  ")]
    return [*columns(wrapped, table.right), *notes]


def _fitted(lengths: list[list[int]], width: int, unbreakable: Sequence[int]) -> list[int]:
    """Take a character at a time from the column where that wraps the fewest cells. `lengths` are sorted."""
    room = width - 2 * (len(lengths) - 1)
    widths = [max(min(column[-1], room), 1) for column in lengths]

    def harm(index: int) -> float:
        wrapping = len(lengths[index]) - bisect_left(lengths[index], widths[index])
        return wrapping * (_WRAP_PENALTY if index in unbreakable else 1) / widths[index] ** 2

    while sum(widths) > room and (wide := [index for index, each in enumerate(widths) if each > _NARROWEST]):
        widths[min(wide, key=harm)] -= 1
    return widths


def _wrapped(cell: str, width: int) -> list[str]:
    """Break where a size or a name stays whole, if there is such a place."""
    lines = []
    while len(cell) > width:
        cuts = (cell.rfind(mark, 2, width + mark.endswith(" ")) + 1 for mark in (", ", ") + ", " ", ".", "*"))
        cut = next(filter(None, cuts), max(width, 2))
        lines.append(cell[:cut].rstrip())
        cell = " " + cell[cut:].lstrip()
    return [*lines, cell]


def shapes_text(report: Report, style: Style, *, expand: bool = False) -> Iterator[str]:
    if report.graph is None:
        return
    yield f"{title(report)}:"
    yield from assumptions(report)
    for table in tables(report.graph, expand=expand):
        yield from table_lines(table, style.width)
        yield ""
    if report.unchecked:
        yield from outcomes([report._replace(assumed=())], style)
        yield ""


# JSON


def graph_data(graph: Graph | None) -> dict[str, Any]:
    if graph is None:
        return {"layers": [], "outputs": {}, **dict.fromkeys(Cost._fields)}
    measures = Measures(graph)
    return {
        "inputs": {name: shape_data(tensor.shape) for name, tensor in graph.inputs.items()},
        "layers": [_layer_data(layer, measures) for layer in graph.layers],
        "outputs": {name: shape_data(tensor.shape) for name, tensor in graph.outputs.items()},
        **_cost_data(measures.cost(graph)),
    }


def _layer_data(layer: Node | Block, measures: Measures) -> dict[str, Any]:
    data: dict[str, Any] = {
        "name": layer.path,
        "type": layer.type,
        "shape": shape_data(layer.outputs[0].shape) if len(layer.outputs) == 1 else None,
        **_cost_data(measures.cost(layer)),
    }
    if len(layer.outputs) != 1:
        data["pieces"] = [shape_data(tensor.shape) for tensor in layer.outputs]
    if windows := measures.padding(layer):
        data["padding"] = [shape_data((window.before, window.after)) for window in windows]
    if fields := measures.fields(layer):
        data |= _fields_data(fields)
    return data | {
        "layers": [_layer_data(child, measures) for child in layer.children] if isinstance(layer, Block) else []
    }


def _cost_data(cost: Cost) -> dict[str, Any]:
    return {name: size_data(size) for name, size in cost._asdict().items()}


def _fields_data(fields: list[Field | None]) -> dict[str, Any]:
    grids = [field and field.grid for field in fields]
    return {
        "receptive_field": [field and size_data(field.size) for field in fields],
        "total_stride": [grid and _exact(str(grid.stride)) for grid in grids],
        "center_offset": [grid and _exact(str(grid.offset)) for grid in grids],
        "sees_whole_input": [field and field.widened_by is not None for field in fields],
    }


def _exact(text: str) -> int | str:
    """An integer, or a fraction or formula as it is written."""
    return int(text) if text.removeprefix("-").isdecimal() else text
