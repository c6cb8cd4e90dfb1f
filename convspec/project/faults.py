"""What to say when convspec itself, or a plugin, is at fault."""

from __future__ import annotations

import os
import sys

from convspec import __version__


def internal_fault(error: Exception) -> str:
    if os.environ.get("CONVSPEC_TRACEBACK"):
        raise error
    versions = f"convspec {__version__}, Python {sys.version.split()[0]}"
    return (
        f"internal fault: {type(error).__name__}: {error} ({versions}); please report it, with CONVSPEC_TRACEBACK=1 set"
    )
