"""What a reader reports of a model that it cannot read: a malformed file, or an operator that convspec lacks."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from convspec.diagnostics import ConvspecError, Diagnostic, NetworkError, fault
from convspec.diagnostics.words import shortened
from convspec.dims import Shape, Size
from convspec.graph import Graph, Node, Origin, Tensor
from convspec.graph.builder import Builder
from convspec.layers.shape_only import ShapeOnly

Key = TypeVar("Key")

INVALID = "invalid-model"
UNSUPPORTED = "unsupported-operator"
_NOWHERE = Origin()
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What Python raises when a file holds the wrong kind of value. Neither format has a schema that rules that out."""
AGAIN = "download or copy it again"
_NO_MODEL = {  # by how the file starts
    rb"\Z": ("empty", AGAIN),
    rb"\x1f\x8b": ("compressed with gzip", "unpack it"),
    rb"(?i)\s*<(!doctype|html)": ("a web page, not a model", "download the raw file"),
}


# Malformed files


def invalid(message: str, *help: str) -> NetworkError:
    return fault(INVALID, message, None, *help)


def mistaken(start: bytes, others: Mapping[bytes, tuple[str, str]] = {}) -> NetworkError | None:
    """What a file that cannot be read is instead, if its start tells. `others` has more patterns, words and advice."""
    for pattern, (what, advice) in {**_NO_MODEL, **others}.items():
        if re.match(pattern, start, re.DOTALL):
            return invalid(f"the file is {what}", advice)
    return None


def problem(error: Exception) -> str:
    """An exception from `MALFORMED`, as a clause for a message."""
    return f"{error} is missing" if isinstance(error, KeyError) else shortened(str(error), 200)


def in_running_order(reads: Mapping[Key, Collection[Key]], described: Callable[[Key], str]) -> list[Key]:
    """A topological order, given what each operator reads. It is the file's own, if that is one."""
    position = {key: index for index, key in enumerate(reads)}
    if all(position[other] < position[key] for key, others in reads.items() for other in others):
        return list(reads)
    import graphlib

    try:
        return list(graphlib.TopologicalSorter(reads).static_order())
    except graphlib.CycleError as error:
        raise invalid(f"{described(error.args[1][0])} depends on its own output") from None


# Unsupported operators


class Unsupported(ConvspecError):
    """Raised by a rule for a form of its operator that it lacks. The text says which: "with `mode` cubic"."""

    def __init__(self, form: str = "", shape: Shape | None = None, inputs: Sequence[Tensor] = ()) -> None:
        super().__init__(form)
        self.shape = shape
        """The output's shape, if only its values are beyond convspec."""
        self.inputs = inputs
        """What the stand-in reads, if a part of the operator has already become layers."""


def stand_in(
    builder: Builder,
    operator: str,
    path: str,
    inputs: Sequence[Tensor],
    shapes: Sequence[Shape | None] = (None,),
    *,
    form: str = "",
    params: Size | None = 0,
    node: str = "",
    origin: Origin = _NOWHERE,
) -> tuple[Tensor, ...]:
    """Name the operator in a warning, make the result partial, and give one tensor for each of `shapes`.

    Those are the shapes that the file declares for the outputs, and checking goes on from them. Pass None
    where it declares none, or where the input sizes are no longer those that it was declared for. `node` is the
    file's own name for the node, where `path` had to differ from it.
    """
    what = f"`{operator}` {form}".rstrip()
    after = (
        "the layers that read it are not checked"
        if None in shapes
        else "checking goes on from its output's shape, which is taken on trust"
    )
    known_as = f" (node `{node}`)" if node and node != path else ""
    message = f"layer `{path}`{known_as}: convspec does not support {what}"
    builder.note(Diagnostic(UNSUPPORTED, message, origin.span, "warning", path, notes=(after,)))
    if not shapes or not all(shapes):  # otherwise the builder says that its shape is taken on trust
        builder.unchecked(f"`{path}` is " + ("unsupported" if path == operator else f"the unsupported `{operator}`"))
    known = [tensor for tensor in inputs if tensor.shape is not None] or [*builder.graph.inputs.values()][:1]
    outputs: list[Tensor] = []
    for index, shape in enumerate(shapes):
        name = path if len(shapes) == 1 else f"{path}.{index}"
        options = {"shape": list(shape), "params": 0 if index or params is None else params} if shape else None
        outputs += builder.add("opaque", known if shape or not inputs else inputs, options, name, origin)
        builder.graph.nodes[-1].extra_params = None if params is None else 0
    return tuple(outputs)


def require_supported(graph: Graph) -> None:
    """Raise `NetworkError`, naming each unsupported operator, if the graph has any: for work that needs them all."""
    if found := [finding for finding in graph.findings if finding.rule == UNSUPPORTED]:
        raise NetworkError(*(finding._replace(severity="error", notes=()) for finding in found))
    if graph.beyond_layers:
        help = ("fix the sizes with `--set NAME=VALUE`",) if graph.sizes else ()
        raise NetworkError(Diagnostic("not-convertible", graph.beyond_layers[0], help=help))
    first_uses: dict[str, Node] = {}
    for node in graph.nodes:
        # A plugin's layer with no forward pass is left to the caller, since a spec or code can still name it.
        if node.shape_only and node.layer and (node.layer.has_forward or isinstance(node.layer, ShapeOnly)):
            first_uses.setdefault(node.shape_only, node)
    if first_uses:
        raise NetworkError(*(_without_values(node) for node in first_uses.values()))


def _without_values(node: Node) -> Diagnostic:
    message = f"layer `{node.path}`: convspec knows the shape of {node.shape_only}, but not its values"
    return Diagnostic(UNSUPPORTED, message, node.origin.span, layer=node.path)
