"""What a row's requirement is about, as values for `Need.about`. `explain` picks the fixes to try by them."""

from __future__ import annotations

from typing import NamedTuple

from convspec.dims import Size


class SameSize(NamedTuple):
    """The maps that a row reads must have one size."""


class ReadableIndex(NamedTuple):
    """This place in `from` must name a row that gives a map."""

    position: int


class DeclaredChannels(NamedTuple):
    """The channels that the parser assumes must be the real ones. The two have differed since `row`."""

    row: int


class WrittenChannels(NamedTuple):
    """Input channels that are written out in `args` must be those that come in."""

    actual: Size


class PieceChannels(NamedTuple):
    """A piece of the output of `row` must have the channels of the map that it is added to."""

    row: int | None
    piece: int
    wanted: Size


class KeptChannels(NamedTuple):
    """`c2` must equal the input's channels."""


class TrialRunStride(NamedTuple):
    """The stride of `row` must suit the image on which the model is first run."""

    row: int


class Repeatable(NamedTuple):
    """A row with repeats must be able to read its own output."""


class NoExtraArguments(NamedTuple):
    """A row may have no more arguments than its module takes."""
