"""The functions behind `convert`."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from convspec.api import with_picture
from convspec.checking import check, require_sound
from convspec.diagnostics import Diagnostic, NetworkError, UsageError, fault
from convspec.diagnostics.words import did_you_mean, listed, quoted
from convspec.graph import Graph, Node
from convspec.graph.network import Network
from convspec.writers import TARGETS, lost_in_code


class Conversion(NamedTuple):
    network: Network
    text: str
    warnings: tuple[Diagnostic, ...] = ()
    paths: Mapping[Node, str] = {}
    """The layers' paths in the text, if it is a spec."""

    def weights(self) -> dict[str, Any]:
        """The source's own weights, under the names that the written spec has for them."""
        stored = self.network.stored_weights()
        names = {
            f"{path}.{name}": f"{node.path}.{name}"
            for node, path in self.paths.items()
            for name in (node.layer.weights(*node.input_shapes) if node.layer else ())
        }
        if stored is None and names:
            raise fault("weights", "the source holds no weights to save", None, "leave `--weights` out")
        stored = stored or {}
        if missing := [old for old in names.values() if old not in stored]:
            raise fault("weights", f"the source holds no values for the weight `{missing[0]}`")
        return {new: stored[old] for new, old in names.items()}


def from_torch(
    module: Any, input: Any, *, sizes: Mapping[str, Any] | None = None, expect: Any = None, training: bool = False
) -> Network:
    """A `torch.nn.Module` as a network, as it is in eval mode. The module is left as it was.

    `input` is a shape such as `(1, 3, "H", "W")` or `"1x3xHxW"`, or an example tensor. For several inputs it is a
    list of these, or a mapping from the names that `forward` has for them. `sizes` holds claims, as a spec's
    does. `expect` is the output's shape, in the forms that `input` has, with `_` for any size. With `training` it is
    read in training mode, though `run` and `convert` keep norms and dropout at inference.
    """
    from convspec.readers.pytorch import read_module

    return with_picture(read_module(module, input, sizes=sizes, expect=expect, training=training))


def convert(network: Network, to: str = "spec") -> str:
    """The text of a spec, or of `pytorch` or `keras` code, that computes what `network` does.

    Raises `NetworkError` if the network has an error, or anything in it would have to be left out.
    """
    return conversion(network, to).text


def conversion(network: Network, to: str) -> Conversion:
    if to not in TARGETS:
        raise UsageError(f"a network converts to {quoted(TARGETS, 'or')}, not `{to}`{did_you_mean(to, TARGETS)}")
    if network.shapes_only and to != "spec":
        message = "convspec knows this kind of file's shapes but not its values, so it cannot write code for it"
        raise fault("not-convertible", message, None, "`--to spec` keeps its shapes and parameter counts")
    network = network.for_values()
    require_sound(check(network))
    _require_shapes(network.graph)
    remarks = tuple(network.graph.findings)
    if to != "spec":
        text = importlib.import_module(f"convspec.writers.{to}").write(network)
        return Conversion(network, text, remarks + lost_in_code(network.graph))
    from convspec.writers.spec import written

    text, paths, warnings = written(network)
    return Conversion(network, text, remarks + warnings, paths)


def _require_shapes(graph: Graph) -> None:
    solved = all(node.solved for node in graph.nodes) and graph.outputs
    if not solved or any(tensor.shape is None for tensor in graph.outputs.values()):
        reasons = [found._replace(severity="error") for found in graph.findings if found.severity == "warning"]
        if reasons:
            raise NetworkError(*reasons)
        raise fault("not-convertible", listed(graph.unchecked))
