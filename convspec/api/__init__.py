"""The functions behind the commands."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec import checking, readers
from convspec.analysis.report import Report
from convspec.diagnostics import NetworkError, UsageError, fault
from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.project.config import DEFAULT, config_for
from convspec.project.selection import selected
from convspec.project.settings import NO_SCALES, only_one, settled

if TYPE_CHECKING:
    from convspec.layers import Array
    from convspec.solve.question import Answer


def load(
    path: str | os.PathLike[str], *, settings: Mapping[str, object] | None = None, scale: str | None = None
) -> Network:
    """Read a network file. `settings` is what `--set` takes. Raises `NetworkError` if the file is malformed."""
    return _chosen(readers.read(Path(path), scale, config_for(path).table), settings, scale)


def loads(text: str, *, settings: Mapping[str, object] | None = None, scale: str | None = None) -> Network:
    """Read a network from YAML or JSON text."""
    return _chosen(readers.read_text(Source(text), scale), settings, scale)


def _chosen(networks: list[Network], settings: Mapping[str, object] | None, scale: str | None) -> Network:
    network = only_one(networks)
    if scale is not None and not network.is_chosen:
        raise UsageError(NO_SCALES)
    return with_picture(settled(network, settings or {}))


def check(network: Network) -> Report:
    """Decide the shapes for every claimed size, and apply the lint rules."""
    return _selected(checking.check(network), "check")


def verify(network: Network) -> Report:
    """`check`, then run the network in NumPy and compare every layer's real shape with the solved one."""
    return _selected(checking.verify(network), "check")


def shapes(network: Network) -> Report:
    """Solve every layer's shape. `report.graph` holds them."""
    return _selected(checking.shapes(network), "shapes")


def sizes(network: Network) -> Report:
    """Work out exactly which input sizes work, whatever is claimed. `report.sizes` holds them."""
    return _selected(checking.sizes(network), "sizes")


def _selected(report: Report, command: str) -> Report:
    """Without the findings that `[tool.convspec]` or a comment silences."""
    config = DEFAULT if report.path == Network.path else config_for(report.path)
    return with_renderers(
        selected([report], config, complete=command == "check" and report.variant is None)[0], command
    )


def run(network: Network, inputs: Any, weights: Mapping[str, Any] | None = None, *, seed: int = 0) -> dict[str, Array]:
    """The network's outputs by name, for an array or a mapping of input names to arrays.

    With no `weights`, they are the file's own if it holds any, and otherwise seeded random numbers.
    """
    from convspec.execute.values import as_inputs, fitted, outputs_of

    if seed < 0:
        raise UsageError(f"the seed must be at least 0, not {seed}")
    if network.shapes_only:
        raise fault(
            "unsupported-layer", "convspec knows this kind of file's shapes but not its values, so it cannot run"
        )
    network, inputs = network.fed(inputs)
    checking.require_solved(network.graph)
    arrays = as_inputs(network.graph, inputs) if network.graph.inputs else {}
    if arrays:
        network = fitted(network, arrays)
    checking.require_sound(checking.shapes(network))
    return outputs_of(network, arrays, weights, seed)


def solve_unknowns(network: Network, *, every: bool = False) -> Report:
    """Find a spec's unknowns. `report.solutions` holds the best solution, or with `every` all, best first."""
    from convspec.solve import unknowns

    return _selected(unknowns.solve(network, every=every), "solve")


def solve_layer(quantity: str, *, layer: str = "conv", framework: str | None = None, **given: Any) -> Answer:
    """Solve one layer for `quantity`, given any of `input`, `kernel`, `stride`, `dilation`, `padding`,
    `output` and `output_padding`. Each is an integer, a name, or one of these per axis."""
    from convspec.solve.layer import answer
    from convspec.solve.question import ask

    return answer(ask(quantity, layer, framework, **given))


def solve_padding(**given: Any) -> Answer:
    """The padding that gives `output`, which is `same` by default. See `solve_layer`."""
    return solve_layer("padding", **given)


def schema() -> dict[str, Any]:
    """The JSON Schema of a spec, plugins included."""
    from convspec.layers.registry import registry
    from convspec.readers.spec.published import full_schema

    return full_schema(registry())


# `print` and a notebook ask the object itself what to show, so networks and reports get their renderers here.


def with_picture(network: Network) -> Network:
    network.to_svg = _picture
    return network


def with_renderers(report: Report, command: str) -> Report:
    return report._replace(to_html=_table, to_text=partial(_text, command))


def _text(command: str, report: Report) -> str:
    from convspec.render import formats, outcomes, sizes, table
    from convspec.render.terminal import Style

    style = Style(width=shutil.get_terminal_size().columns)
    lines = {
        "check": outcomes.outcomes([report], style),
        "shapes": table.shapes_text(report, style),
        "sizes": sizes.sizes_text(report),
        "solve": outcomes.solutions_text(report),
    }[command]
    return formats.render("text", [[report]], formats.Output(style, text=lambda _: lines, summary=command == "check"))


def _picture(network: Network) -> str | None:
    from convspec.api.drawing import draw

    try:
        return draw(network)
    except NetworkError:
        return None  # the notebook falls back on text


def _table(report: Report) -> str:
    from convspec.render.pictures.notebook import report_html

    return report_html(report)
