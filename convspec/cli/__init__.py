"""The command line."""

from __future__ import annotations

import argparse
import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TextIO

from convspec import __version__
from convspec.cli import commands
from convspec.diagnostics import UsageError
from convspec.diagnostics.words import did_you_mean, shortened

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF, errno.EIO, errno.EAGAIN)


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # graphs are many small objects that live to the end, so sweeping them is wasted
    atexit.register(gc.freeze)  # nor need they be swept as the process ends
    # A closed stream is None. Output must then fail, as it does on a file that is open only for reading.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            return _run(*(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except UsageError as error:
        return _refuse(str(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _discard(sys.stdout)
        return 141
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _CANNOT_WRITE and error.filename is None:
            _discard(sys.stdout)
            return _refuse(f"cannot write the output: {error.strerror}")
        from convspec.project.failures import unexpected

        return _refuse(unexpected(error).message)


def _discard(stream: TextIO) -> None:
    """Drop what could not be written, or Python tries again as it exits, and complains."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _refuse(message: str) -> int:
    from convspec.render.terminal import remark

    try:
        remark(message)
    except OSError:
        _discard(sys.stderr)
    return 2


def _run(name: str = "--help", *words: str) -> int:
    if name == "help":
        return _run(*words[:1], "--help")
    if name in ("-h", "--help", "--version"):
        _overview().parse_args([name])  # prints it, and exits
    if name not in commands.NAMES:
        raise UsageError(f"there is no command `{shortened(name)}`{_instead_of(name)}")
    command = commands.load(name)
    parser = argparse.ArgumentParser(f"convspec {name}", description=commands.summary(name))
    command.add_arguments(parser)
    return int(command.run(parser.parse_intermixed_args(list(_with_plain_paths(words)))))


def _with_plain_paths(words: Sequence[str]) -> Iterator[str]:
    """A file may be named like an option, and pre-commit puts no `--` before the names."""
    options_ended = False
    for word in words:
        if word == "--" and not options_ended:
            options_ended = True
        elif word.startswith("-") and (options_ended or ("." in word and os.path.lexists(word))):
            yield f"./{word}"
        else:
            yield word


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "convspec",
        description="Check the shapes of a convolutional network, for every input size.",
        epilog="Start with `convspec check FILE`. `convspec COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"convspec {__version__}")
    listing = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in commands.NAMES:
        listing.add_parser(name, help=commands.summary(name))
    return parser


def _instead_of(word: str) -> str:
    if word.startswith("-"):
        return "; the command comes first, then its options"
    if os.path.lexists(word):
        return f"; to check it, run `convspec check {word}`"
    return did_you_mean(word, commands.NAMES) or "; `convspec --help` lists them"
