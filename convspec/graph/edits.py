"""Changes to a network, under which it is lowered again to check a fix."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from convspec.diagnostics import Span
from convspec.dims import Shape

Place: TypeAlias = Span | str
"""Where a spec writes a layer, which stands for every use of it; in other formats, the layer's path."""


class Insertion(NamedTuple):
    """A layer to put in."""

    type: str
    options: Mapping[str, Any]
    reads: tuple[int, ...] = (0,)
    """Which of the tensors at that point it takes. Its result replaces the first."""


class Edit(NamedTuple):
    """A change to one layer."""

    options: Mapping[str, Any] = {}
    """None removes an option. Only a spec and a recorded graph take these."""
    before: Insertion | None = None
    after: Insertion | None = None
    """It comes before the layer's `expect`. Only a spec takes this."""


class Edits(NamedTuple):
    layers: Mapping[Place, Edit] = {}
    input_shapes: Mapping[str, Shape] = {}
    expects: bool = True
    """Whether each `expect` must still hold."""

    def at(self, place: Place | None) -> Edit:
        return self.layers.get(place or "", _NO_EDIT)


_NO_EDIT = Edit()
UNEDITED = Edits()
