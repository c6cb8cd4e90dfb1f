"""What went wrong in the user's code, and where."""

from __future__ import annotations

from convspec.diagnostics.words import shortened
from convspec.graph import Origin
from convspec.readers.pytorch.frames import origin_of_error

RULE = "model-error"


def described(error: BaseException) -> str:
    text = shortened(" ".join(str(error).split()), 300)
    return f"{type(error).__name__}{place(origin_of_error(error))}{': ' if text else ''}{text}"


def place(origin: Origin) -> str:
    """As ` at model.py:12`, or nothing."""
    return f" at {origin.span.file}:{origin.span.line}" if origin.span else ""
