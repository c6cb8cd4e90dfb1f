"""What a model's code gets in place of a command line, and of writing to the project. It is no sandbox."""

from __future__ import annotations

import argparse
import builtins
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

from convspec.readers.python.execution import Execution
from convspec.readers.python.source import shown

_ALTERING = {
    os: ("mkdir", "remove", "unlink", "rmdir", "rename", "replace", "truncate"),
    shutil: ("rmtree", "copystat", "copymode"),
}


def replace(stack: ExitStack, owner: Any, name: str, standin: Callable[..., Any]) -> None:
    """Until `stack` closes. `standin` is given the real function first."""
    real = getattr(owner, name)
    setattr(owner, name, wraps(real)(lambda *args, **kwargs: standin(real, *args, **kwargs)))
    stack.callback(setattr, owner, name, real)


class MissingOption(AttributeError):
    """The script requires it, and has no default for it."""


def for_command_line(stack: ExitStack, execution: Execution) -> None:
    """Options have their defaults. One that is required is left out, so that only a model that reads it fails."""

    required: set[str] = set()

    def missing(_: object, name: str) -> NoReturn:
        raise (MissingOption if name in required else AttributeError)(f"there is no option `{name}`", name=name)

    def parse(real: Any, parser: argparse.ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
        if args is None:
            execution.assumed["the defaults of the script's options"] = None
            for action in (each for each in parser._actions if each.required):
                action.required = False
                if action.default is None:
                    action.default = argparse.SUPPRESS
                    required.add(action.dest)
            for group in parser._mutually_exclusive_groups:
                group.required = False
        return real(parser, args, namespace)

    replace(stack, argparse.ArgumentParser, "parse_known_args", parse)
    argparse.Namespace.__getattr__ = missing  # type: ignore[method-assign]
    stack.callback(delattr, argparse.Namespace, "__getattr__")


def for_writing(stack: ExitStack, folders: Sequence[Path], execution: Execution) -> None:
    """What Python's own functions would write or delete in `folders` goes nowhere. Hidden folders hold caches."""
    scratch, spared = Path(tempfile.gettempdir()), set[Path]()

    def is_kept(path: Any) -> bool:
        whole = Path(os.fsdecode(path)).absolute() if isinstance(path, str | bytes | os.PathLike) else None
        if whole is None or (whole.is_relative_to(scratch) and any(map(scratch.is_relative_to, folders))):
            return False
        inside = [whole.relative_to(each).parts for each in folders if whole.is_relative_to(each)]
        return any(all(part == ".." or not part.startswith((".", "__pycache__")) for part in each) for each in inside)

    def opened(real: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        path = Path(os.fsdecode(file)).absolute() if is_kept(file) else None
        if path and "r" in mode and path.suffix != ".py" and path.is_file():
            execution.files_read_until = max(execution.files_read_until, execution.now)
            if path in spared:
                execution.assumed[f"that {shown(path)} already holds what the script writes to it"] = None
        if path and not {*mode}.isdisjoint("wax+"):
            spared.add(path)
            # What is opened to be read and changed is a copy.
            file = shutil.copy(file, stack.enter_context(tempfile.TemporaryDirectory())) if "r" in mode else os.devnull
            mode = mode.replace("x", "w")
        return real(file, mode, *args, **kwargs)

    def altered(real: Any, *args: Any, **kwargs: Any) -> Any:
        is_relative_to_descriptor = any(kwargs.get(key) is not None for key in ("dir_fd", "src_dir_fd"))
        is_spared = not is_relative_to_descriptor and any(map(is_kept, (*args[:2], *kwargs.values())))
        return None if is_spared else real(*args, **kwargs)

    for owner in (builtins, io):
        replace(stack, owner, "open", opened)
    for owner, names in _ALTERING.items():
        for name in names:
            replace(stack, owner, name, altered)
