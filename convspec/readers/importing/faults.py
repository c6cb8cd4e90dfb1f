"""How a malformed model file is reported."""

from __future__ import annotations

from convspec.diagnostics import NetworkError, fault
from convspec.diagnostics.words import shortened

INVALID = "invalid-model"
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What Python raises when a file holds the wrong kind of value. Neither format has a schema that rules that out."""


def invalid(message: str, *help: str) -> NetworkError:
    return fault(INVALID, message, None, *help)


def problem(error: Exception) -> str:
    """One of `MALFORMED`, as a clause."""
    return f"{error} is missing" if isinstance(error, KeyError) else shortened(str(error), 200)
