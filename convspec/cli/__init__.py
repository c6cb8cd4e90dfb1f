"""The command line."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from convspec import __version__
from convspec.cli import commands
from convspec.diagnostics import UsageError
from convspec.diagnostics.words import did_you_mean, shortened


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # graphs are many small objects that live to the end, so sweeping them is wasted
    atexit.register(gc.freeze)  # nor need they be swept as the process ends
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _run(*(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except UsageError as error:
        return _refuse(str(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return 141
    except Exception as error:
        from convspec.project.faults import internal_fault

        return _refuse(internal_fault(error))
    return status


def _refuse(message: str) -> int:
    from convspec.render.terminal import remark

    remark(message)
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
    return int(command.run(parser.parse_intermixed_args(words)))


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
