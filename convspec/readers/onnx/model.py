"""An ONNX file as plain values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from convspec.diagnostics import fault
from convspec.dims import shape_text
from convspec.readers.importing.names import Input
from convspec.readers.onnx.constants import ConstTensor

DeclaredShape: TypeAlias = tuple[int | str | None, ...]


class OnnxNode(NamedTuple):
    """One node of the file."""

    type: str
    """With its domain, unless that is the standard one."""
    name: str
    inputs: tuple[str, ...]
    """An empty name is an optional input that is left out."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = {}
    captures: tuple[str, ...] = ()
    """What its subgraphs read from outside themselves."""
    opset: int = 0
    proto: Any = None
    schema: Any = None
    """ONNX's definition of its type, if there is one."""
    schema_error: str = ""
    """How it departs from that definition, if it does."""
    layer_name: str = ""

    @property
    def reads(self) -> list[str]:
        return [name for name in (*self.inputs, *self.captures) if name]

    @property
    def subgraphs(self) -> dict[str, OnnxGraph]:
        return {name: value for name, value in self.attributes.items() if isinstance(value, OnnxGraph)}


Consumers: TypeAlias = Mapping[str, Sequence[OnnxNode]]
"""The nodes that read each tensor."""


class OnnxGraph(NamedTuple):
    """The main graph, a subgraph or the body of a function."""

    nodes: list[OnnxNode]
    constants: Mapping[str, ConstTensor]
    inputs: list[str]
    outputs: list[str]
    consumers: Consumers

    @property
    def captures(self) -> list[str]:
        own = {*self.constants, *self.inputs, *(name for each in self.nodes for name in each.outputs)}
        return [name for name in dict.fromkeys([*self.consumers, *self.outputs]) if name not in own]


class OnnxModel(NamedTuple):
    """The main graph, and what the file declares of its tensors."""

    body: OnnxGraph
    inputs: list[Input]
    unshaped: list[str]
    """The inputs that are no tensors, or have no declared rank."""
    overridable: frozenset[str]
    """The constants that the graph also lists as inputs."""
    shapes: Mapping[str, DeclaredShape]
    """The shapes that the file declares for its tensors."""
    types: Mapping[str, str]
    """The element types that it declares."""

    def with_values(self, arrays: Mapping[str, Any]) -> OnnxModel:
        """A copy with these values in place of some constants' own."""
        own = self.body.constants
        given = {name: ConstTensor.of(array, own[name].dtype, learned=True) for name, array in arrays.items()}
        for name, constant in given.items():
            if constant.shape != (shape := own[name].shape):
                message = f"the input `{name}` is {shape_text(constant.shape)}, which does not fit {shape_text(shape)}"
                raise fault("input", message)
        return self._replace(body=self.body._replace(constants={**own, **given}))
