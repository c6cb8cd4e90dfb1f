"""What stops the user's code, as a finding at the line of theirs where it happened."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from convspec.diagnostics import ConvspecError, Diagnostic, Label, NetworkError, Span
from convspec.diagnostics.words import listed, shortened
from convspec.folders import is_installed
from convspec.readers.python.execution import Execution, Halted
from convspec.readers.python.source import RULE
from convspec.readers.python.standins import MissingOption
from convspec.readers.python.syntax import python_file

_NOT_DIVISIBLE = re.compile(r"(\w+)(?: \(\d+\))? must be divisible by (\w+)")
_INSTEAD = "name or declare the model's class or factory, with plain values for its arguments"


class NotRun(NetworkError):
    """The model needs a statement that is not safe to run, or an option. That is no fault in it."""

    @property
    def clause(self) -> str:
        return f"{self.diagnostics[0].message}: {self.diagnostics[0].help[0]}"


@contextmanager
def users_code(what: str, execution: Execution | None = None, directory: Path | None = None) -> Iterator[None]:
    """Turn what the user's code raises while `what` is done into a finding, which names files from `directory`."""
    try:
        yield
    except ConvspecError:
        raise
    except (Exception, SystemExit, KeyboardInterrupt, Halted) as error:
        if directory:
            os.chdir(directory)
        if execution and isinstance(error, Halted):
            execution.forget(error)
        raise _as_finding(what, error) from error


@contextmanager
def on_demand(execution: Execution) -> Iterator[None]:
    """For work that runs `forward`, which may be the first to need a statement."""
    try:
        yield
    except Halted as halt:
        execution.forget(halt)
        raise _as_finding("", halt) from halt


def _as_finding(what: str, error: BaseException) -> ConvspecError:
    spans = _spans(error)
    if isinstance(error, Halted):
        if error.why:
            message = f"the model needs {error.span.file}:{error.span.line}, which {error.why} and so is not run"
            labels = tuple(Label(span, "needed here") for span in spans[:2])
            return NotRun(Diagnostic(RULE, message, error.span, labels=labels, help=(_INSTEAD,)))
        assert error.__cause__ is not None
        if isinstance(error.__cause__, NetworkError):
            return error.__cause__
        what = "a statement that the model needs"
        spans, error = [*(_spans(error.__cause__) or [error.span]), *spans], error.__cause__
    labels = tuple(Label(span, "reached from here") for span in [*dict.fromkeys(spans)][1:3])
    if isinstance(error, MissingOption) and spans:
        message = f"the model needs the option `{error.name}` at {spans[0].file}:{spans[0].line}, and it has no default"
        return NotRun(Diagnostic(RULE, message, spans[0], labels=labels, help=(f"give `{error.name}` a default",)))
    text = shortened(" ".join(str(error).split()), 300)
    message = f"{what} raised {type(error).__name__}{': ' if text else ''}{text}"
    return NetworkError(Diagnostic(RULE, message, spans[0] if spans else None, labels=labels, help=_hints(error)))


def _hints(error: BaseException) -> tuple[str, ...]:
    if isinstance(error, ModuleNotFoundError):
        return (f"install it for {sys.executable}, which convspec runs in",)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if frames and str(frames[-1].f_globals.get("__name__")).startswith("torch.nn.modules."):
        return (*_refused_numbers(str(error), frames[-1].f_locals),)
    return ()


def _refused_numbers(message: str, given: Mapping[str, Any]) -> Iterator[str]:
    """For a layer of PyTorch's whose constructor refuses what it is `given`."""
    if match := _NOT_DIVISIBLE.match(message):
        count, divisor = given.get(match[1]), given.get(match[2])
        if isinstance(count, int) and isinstance(divisor, int) and min(count, divisor) > 0:
            multiples = listed(filter(None, (count - count % divisor, count + -count % divisor)), "or")
            yield f"`{match[1]}={count}` is no multiple of `{match[2]}={divisor}`; try {multiples}"
    elif message.startswith("padding='same' is not supported for strided"):
        axes = [*zip(*(given.get(name, ()) for name in ("kernel_size", "dilation", "stride")), strict=False)]
        spans = [(dilation * (kernel - 1) + 1, stride) for kernel, dilation, stride in axes]
        if spans and all(span % 2 or stride > 1 for span, stride in spans):
            sides = tuple((span - 1) // 2 for span, _ in spans)
            yield f"write `padding={sides if len({*sides}) > 1 else sides[0]}`, which divides the size by the stride"


def _spans(error: BaseException) -> list[Span]:
    """Innermost first."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return list(dict.fromkeys(_span(frame) for frame in frames if not is_installed(frame.filename)))


def _span(frame: traceback.FrameSummary) -> Span:
    file, line = python_file(frame.filename), frame.lineno or 1
    return file.span(line, frame.colno or 0, frame.end_lineno or line, frame.end_colno)
