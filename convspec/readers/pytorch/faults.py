"""What went wrong in the user's code, and where."""

from __future__ import annotations

import importlib.util
import traceback
from pathlib import Path

from convspec.diagnostics.words import shortened

RULE = "model-error"


def described(error: BaseException) -> str:
    text = shortened(" ".join(str(error).split()), 300)
    return f"{type(error).__name__}{place(error)}{': ' if text else ''}{text}"


def place(error: BaseException) -> str:
    """The innermost line that is neither PyTorch's nor ours, as ` at model.py:12`; or nothing."""
    specs = map(importlib.util.find_spec, ("convspec", "torch"))
    libraries = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.suffix == ".py" and file.name != "contextlib.py" and not any(map(file.is_relative_to, libraries)):
            return f" at {file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file}:{frame.lineno}"
    return ""
