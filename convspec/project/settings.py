"""What a user chooses for a network: its scale, and values for its sizes and constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, TypeVar

from convspec.diagnostics import UsageError
from convspec.diagnostics.words import did_you_mean, quoted, shortened

if TYPE_CHECKING:
    from convspec.analysis.report import Report
    from convspec.graph.network import Network, Settings

NO_SCALES = "`--scale` and `--configuration` are for YOLO files and nnU-Net plans; no network here has any so named"

_MOST_LISTED = 12
_LONGEST_INTEGER = 18  # digits; more are left to the expression parser, which has the limit
_OfScale = TypeVar("_OfScale", "Network", "Report")


def only_one(scales: Sequence[_OfScale]) -> _OfScale:
    """For work that needs a single network, where a YOLO file may stand for several."""
    if len(scales) > 1:
        letters = quoted((each.variant for each in scales), "or")
        raise UsageError(
            f"the file stands for several networks; choose one with `--{scales[0].variant_kind}`: {letters}"
        )
    return scales[0]


def settled(network: Network, settings: Mapping[str, object]) -> Network:
    """`network` under `settings`, all of whose names it must have."""
    require_known(settings, network.names())
    if unset := [name for name, value in settings.items() if value is None]:
        raise UsageError(f"cannot set {quoted(unset)} to None; leave a name out to keep it as it is")
    return applied(network, {name: as_setting(value) for name, value in settings.items()})


def applied(network: Network, settings: Settings, *, skip_unknown: bool = False) -> Network:
    """A size set to a mistyped name would only be renamed, and lose its claim. That is refused, or else skipped."""
    kept = dict(settings)
    for name, value in settings.items():
        is_name = isinstance(value, str) and value.isidentifier()
        if is_name and value not in (known := network.settable()) and name in network.graph.sizes:
            if not skip_unknown:
                message = f"cannot set `{name}` to `{shortened(str(value))}`: there is no size or constant of that name"
                raise UsageError(message + did_you_mean(str(value), known))
            del kept[name]
    return network.with_settings(kept)


def as_setting(value: object) -> int | str:
    """An integer, or else the value as a spec would have it, so that Python and `--set` mean the same."""
    from convspec.layers.spelling import option_text

    text = option_text(value)
    return int(text) if text.isdecimal() and len(text) <= _LONGEST_INTEGER else text


def require_known(settings: Mapping[str, object], known: Set[str]) -> None:
    """A mistyped name would otherwise have a network pass at sizes that were never tried."""
    if unknown := sorted(settings.keys() - known):
        hint = did_you_mean(unknown[0], known)
        if not hint and 0 < len(known) <= _MOST_LISTED:
            hint = f"; you can set {quoted(sorted(known), 'or')}"
        raise UsageError(f"there is no size `{shortened(unknown[0])}`, nor a constant of that name{hint}")
