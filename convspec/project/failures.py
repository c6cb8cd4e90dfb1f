"""Whatever stops the work on a file, as a report on it."""

from __future__ import annotations

import os
import sys

from convspec import __version__
from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic, NetworkError, UsageError


def failure(path: str, error: Exception) -> Report:
    if isinstance(error, NetworkError):
        return Report(path, error.diagnostics, source=error.source)
    return Report(path, (Diagnostic("unreadable", str(error)) if isinstance(error, UsageError) else unexpected(error),))


def unexpected(error: Exception) -> Diagnostic:
    """Short of memory running out, convspec itself or a plugin is at fault."""
    if isinstance(error, MemoryError):
        return Diagnostic("limit-exceeded", "there is not enough memory for this")
    if os.environ.get("CONVSPEC_TRACEBACK"):
        raise error
    what = f"{type(error).__name__}: {error} (convspec {__version__}, Python {sys.version.split()[0]})"
    return Diagnostic("internal-fault", f"internal fault: {what}; please report it, with CONVSPEC_TRACEBACK=1 set")
