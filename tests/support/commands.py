"""Runs the command line in this process."""

import contextlib
import io

from convspec.cli import main


def run(*words):
    """The exit status, and everything printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = main([str(word) for word in words])
    return status, printed.getvalue()
