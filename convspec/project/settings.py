"""What a user chooses for a network: its scale, and values for its sizes and constants."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import TYPE_CHECKING, TypeVar

from convspec.diagnostics import UsageError
from convspec.words import did_you_mean, quoted, shortened

if TYPE_CHECKING:
    from convspec.network import Network, Settings
    from convspec.report import Report

_MOST_LISTED = 12
_OfScale = TypeVar("_OfScale", "Network", "Report")


def only_one(scales: Sequence[_OfScale]) -> _OfScale:
    """For work that needs a single network, where a YOLO file may stand for several."""
    if len(scales) > 1:
        letters = quoted((each.variant for each in scales), "or")
        raise UsageError(f"the file stands for several networks; choose one with `--scale`: {letters}")
    return scales[0]


def settled(network: Network, settings: Settings) -> Network:
    """`network` under `settings`, all of whose names it must have."""
    require_known(settings, network.names())
    return network.with_settings(settings)


def require_known(settings: Settings, known: Set[str]) -> None:
    """A mistyped name would otherwise have a network pass at sizes that were never tried."""
    if unknown := sorted(settings.keys() - known):
        hint = did_you_mean(unknown[0], known)
        if not hint and 0 < len(known) <= _MOST_LISTED:
            hint = f"; you can set {quoted(sorted(known), 'or')}"
        raise UsageError(f"there is no size `{shortened(unknown[0])}`, nor a constant of that name{hint}")
