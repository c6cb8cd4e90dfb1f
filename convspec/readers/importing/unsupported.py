"""How an importer reports an operator that convspec has no layer for."""

from __future__ import annotations

from collections.abc import Sequence

from convspec.diagnostics import ConvspecError, Diagnostic, NetworkError
from convspec.dims import Shape, Size
from convspec.graph import Graph, Node, Origin, Tensor
from convspec.graph.builder import Builder
from convspec.layers.shape_only import ShapeOnly

RULE = "unsupported-operator"
_NOWHERE = Origin()


class Unsupported(ConvspecError):
    """Leaves the translation of one operator. The text, if any, says which form of it: "with `mode` cubic"."""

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
    builder.note(Diagnostic(RULE, message, origin.span, "warning", path, notes=(after,)))
    if not shapes or not all(shapes):  # otherwise the builder says that its shape is taken on trust
        builder.unchecked(f"`{path}` is the unsupported `{operator}`")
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
    if found := [finding for finding in graph.findings if finding.rule == RULE]:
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
    return Diagnostic(RULE, message, node.origin.span, layer=node.path)
