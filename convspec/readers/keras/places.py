"""Where each layer stands in a config's text."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter

from convspec.diagnostics import Span
from convspec.diagnostics.source import LINE_BREAK, Source

_NAME = re.compile(r'"name"\s*:\s*("([^"\\\n]*)")')


def places_of(layer_names: Counter[str], source: Source) -> dict[str, Span]:
    """The first `"name": ...` of each layer whose name no other layer has."""
    starts = [0, *(found.end() for found in LINE_BREAK.finditer(source.text))]
    places: dict[str, Span] = {}
    for found in _NAME.finditer(source.text):
        if layer_names[found[2]] == 1:
            line = bisect_right(starts, found.start(1))
            column = found.start(1) - starts[line - 1] + 1
            places.setdefault(found[2], Span(line, column, line, column + len(found[1])))
    return places
