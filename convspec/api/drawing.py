"""The functions behind `convspec draw`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec.analysis.report import Report
from convspec.checking import check
from convspec.diagnostics import NetworkError, UsageError, fault
from convspec.diagnostics.words import quoted
from convspec.graph.network import Network
from convspec.layers.options import OptionError
from convspec.layers.windowed import PADDING_MODES
from convspec.render.pictures.canvas import is_own_svg
from convspec.render.pictures.column import column_svg
from convspec.render.pictures.diagram import diagram_of
from convspec.render.pictures.mermaid import is_own_mermaid, mermaid

if TYPE_CHECKING:
    from convspec.solve.question import Question, Solution

_OPENING = 10_000  # characters, which leaves room for a long title


def draw(network: Network, format: str = "svg", *, expand: bool = False, depth: int = 0) -> str:
    """The network's picture as `svg` or `mermaid` text, with its errors marked.

    `expand` opens all its blocks, and `depth` that many levels of them.
    """
    return draw_report(check(network), format, expand=expand, depth=depth)


def draw_report(report: Report, format: str, *, expand: bool, depth: int) -> str:
    """`draw`, for a network that has been checked already."""
    writers = {"svg": column_svg, "mermaid": mermaid}
    if format not in writers:
        raise UsageError(f"a network is drawn as {quoted(writers, 'or')}, not as `{format}`")
    if depth < 0:
        raise UsageError(f"the depth counts levels of blocks from 0, so it cannot be {depth}")
    if report.network is None:
        raise NetworkError(*report.diagnostics)
    return writers[format](diagram_of(report, None if expand else depth))


def draw_layer(*, format: str = "svg", padding_mode: str = "zeros", **given: Any) -> str:
    """One layer's grids as `svg`, or as `text` only how often each pixel is read.

    It takes the keywords of `solve_layer`, in numbers. Given `output` and no `padding`, it solves for the padding.
    Raises `NetworkError` if there is no such layer.
    """
    from convspec.render.pictures.grid import grid_svg, grid_text

    writers = {"svg": grid_svg, "text": grid_text}
    if format not in writers:
        raise UsageError(f"one layer is drawn as {quoted(writers, 'or')}, not as `{format}`")
    try:
        mode = PADDING_MODES.convert(padding_mode.lower(), 0)
    except OptionError as error:
        raise UsageError(f"the padding mode {error}") from None
    question, solution = _solved({name: value for name, value in given.items() if value is not None})
    if mode != "zeros":
        _check_mode(question, solution, mode)
    return writers[format](question, solution, mode)


def _solved(given: dict[str, Any]) -> tuple[Question, Solution]:
    from convspec.solve.layer import answer
    from convspec.solve.question import ask

    if missing := [f"--{name}" for name in ("input", "kernel") if name not in given]:
        raise UsageError(f"drawing one layer needs {quoted(missing)}")
    if {"padding", "output"} <= given.keys():
        raise UsageError("`--padding` settles the output, so give it or `--output`, but not both")
    question = ask("padding" if "output" in given else "output", **given)
    if names := sorted(frozenset().union(*(axis.names for axis in question.axes))):
        raise UsageError(f"a grid is drawn from numbers, so give one in place of {quoted(names)}")
    if len(question.axes) > 2:
        raise UsageError("a grid has one axis or two; axes do not affect each other, so draw any two of the three")
    found = answer(question)
    if not found.solutions:
        raise fault("unsolvable", "; ".join(found.notes))
    return question, found.solutions[0]


def _check_mode(question: Question, solution: Solution, mode: str) -> None:
    """Padding that copies needs enough pixels to copy, and a framework that offers it."""
    from convspec.solve.confirming import refusal

    if question.layer != "conv":
        raise UsageError("only `--layer conv` has a padding mode")
    if refused := refusal(question, solution.axes, padding_mode=mode):
        raise fault(refused.rule, refused.message)


def is_picture(path: Path) -> bool:
    """Whether convspec drew this file."""
    with path.open(encoding="utf-8", errors="replace") as file:
        start = file.read(_OPENING)
    return is_own_svg(start) or is_own_mermaid(start)
