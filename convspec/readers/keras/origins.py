"""Where a layer stands in the user's code, and what its author calls its options."""

from __future__ import annotations

import ast
import inspect
import traceback
from collections.abc import Container
from functools import cache
from itertools import islice
from types import FrameType
from typing import Any

from convspec.diagnostics import Span
from convspec.folders import is_installed
from convspec.graph import Origin
from convspec.readers.python.syntax import arguments, called, file_at, python_file

_OPTIONS = {name: name for name in ("filters", "units", "padding", "groups", "output_padding")} | {
    "kernel_size": "kernel",
    "pool_size": "kernel",
    "strides": "stride",
    "dilation_rate": "dilation",
    "size": "scale",
}
"""convspec's option for each of Keras's parameters."""
_is_installed = cache(is_installed)


def origin_of(layer: Any, built_at: tuple[Span, ...], called_at: tuple[Span, ...]) -> Origin:
    kind, spans = type(layer).__name__, called_at or built_at
    origin = Origin(next(iter(spans), None), used_at=spans[1:], declared_at=built_at[:1], name=layer.name, kind=kind)
    call = file_at(built_at[0]).expression(built_at[0]) if built_at else None
    # The user's nearest call may be that of a library's function, with other parameters. `MaxPool2D` is an alias.
    if not isinstance(call, ast.Call) or (called(call)[:3], called(call)[-2:]) != (kind[:3], kind[-2:]):
        return origin
    parameters = list(inspect.signature(type(layer).__init__).parameters)[1:]
    given = arguments(call, parameters).items()
    return origin._replace(
        options={_OPTIONS[key]: file_at(built_at[0]).span_of(each) for key, each in given if key in _OPTIONS},
        spellings={_OPTIONS[key]: key for key in parameters if key in _OPTIONS},
        kind=called(call),
    )


def users_calls(outer: Container[FrameType], constructed: Any = None) -> tuple[Span, ...]:
    """The calls that are running in the user's own files, innermost first.

    It leaves out the `outer` frames, which ran before the model's code did, and the `__init__`s of `constructed`.
    """
    spans: list[Span] = []
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        code = frame.f_code
        if frame in outer:
            break
        if not spans and constructed is None and frame.f_globals.get("__name__", "").endswith(".sequential"):
            break  # no code of the user's calls such a layer, so it stands where it was built
        is_own_init = (
            code.co_name == "__init__" and constructed is not None and frame.f_locals.get("self") is constructed
        )
        if not is_own_init and not _is_installed(code.co_filename):
            line, end_line, start, end = next(islice(code.co_positions(), frame.f_lasti // 2, None))
            if line and end_line:
                spans.append(python_file(code.co_filename).span(line, start or 0, end_line, end or 0))
    return tuple(spans)
