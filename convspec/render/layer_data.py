"""The layer table as JSON data."""

from __future__ import annotations

from typing import Any

from convspec.geometry.fields import Field
from convspec.geometry.measures import Cost, Measures
from convspec.graph import Block, Graph, Node
from convspec.render.data import shape_data, size_data


def graph_data(graph: Graph | None) -> dict[str, Any]:
    if graph is None:
        return {"layers": [], "outputs": {}, **dict.fromkeys(Cost._fields)}
    measures = Measures(graph)
    return {
        "inputs": {name: shape_data(tensor.shape) for name, tensor in graph.inputs.items()},
        "layers": [_layer(layer, measures) for layer in graph.layers],
        "outputs": {name: shape_data(tensor.shape) for name, tensor in graph.outputs.items()},
        **_cost(measures.cost(graph)),
    }


def _layer(layer: Node | Block, measures: Measures) -> dict[str, Any]:
    data: dict[str, Any] = {
        "name": layer.path,
        "type": layer.type,
        "shape": shape_data(layer.outputs[0].shape) if len(layer.outputs) == 1 else None,
        **_cost(measures.cost(layer)),
    }
    if len(layer.outputs) != 1:
        data["pieces"] = [shape_data(tensor.shape) for tensor in layer.outputs]
    if windows := measures.padding(layer):
        data["padding"] = [shape_data((window.before, window.after)) for window in windows]
    if fields := measures.fields(layer):
        data |= _geometry(fields)
    return data | {"layers": [_layer(child, measures) for child in layer.children] if isinstance(layer, Block) else []}


def _cost(cost: Cost) -> dict[str, Any]:
    return {name: size_data(size) for name, size in cost._asdict().items()}


def _geometry(fields: list[Field | None]) -> dict[str, Any]:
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
