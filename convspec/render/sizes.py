"""Which input sizes work, as text and as JSON data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from convspec.analysis.report import Report
from convspec.diagnostics.words import counted, listed
from convspec.dims.intset import POSITIVE
from convspec.dims.ranges import describe
from convspec.render.data import ranges_data
from convspec.render.outcomes import assumptions, title
from convspec.render.terminal import harmless

if TYPE_CHECKING:
    from convspec.analysis.sizes import ValidSizes

# Any other error, such as a mistyped name or a limit, says nothing about which sizes would work.
_OF_SHAPES = ("shape-mismatch", "input-too-small", "not-divisible", "unsupported-by-framework")
_LONGEST_TIE = 200


def sizes_text(report: Report, near: int | None = None) -> Iterator[str]:
    if report.sizes is not None:
        yield f"{title(report)}:"
        yield from assumptions(report)
        yield from (harmless(f"  {line}") for line in _lines(report, report.sizes, near))


def _lines(report: Report, found: ValidSizes, near: int | None) -> Iterator[str]:
    if any(each.severity == "error" and each.rule not in _OF_SHAPES for each in report.diagnostics):
        yield "its sizes cannot be worked out until that is mended"
        return
    if not all(found.values.values()) or report.status == "error":
        yield "no size works"
        return
    if not found.values:
        yield "it has no free size"
    verb = "may be" if found.undecided or report.unchecked else "is"
    is_meant = all(map(found.meant, found.values))
    if not is_meant:
        yield "no size works as meant. It runs only by accidental broadcasting, where"
    for name, members in found.values.items():
        if not is_meant:
            yield f"  {name} {verb} {describe(members)}"
            continue
        yield f"{name} {verb} {describe(found.meant(name))}"
        if found.accidental[name]:
            yield f"  it also runs at {describe(found.accidental[name])}, but only by accidental broadcasting"
        if near is not None and (POSITIVE - members or any(name in each.names for each in found.undecided)):
            yield f"  {_nearest(found, name, near)}"
    short = [text for tie in found.ties if len(text := str(tie)) <= _LONGEST_TIE]
    yield from (f"and together they must satisfy {text}" for text in short)
    if long := len(found.ties) - len(short):
        yield f"and together they must satisfy {counted(long, 'long condition')}, which `--format json` gives"
    if (alike := found.alike) and alike.members and any(found.meant(name) - alike.members for name in alike.names):
        verb = "may be" if report.unchecked else "is"
        yield f"where {listed(alike.names)} are equal, each {verb} {describe(alike.members)}"
    yield from (f"and, undecided: {condition}" for condition in found.undecided if len(condition.names) == 1)
    if report.unchecked:
        yield f"partial: {listed(report.unchecked)}"


def _nearest(found: ValidSizes, name: str, near: int) -> str:
    sides = [size for size in dict.fromkeys(found.near(name, near)) if size is not None]
    if sides != [near]:
        return f"nearest to {near}: {listed(sides) or 'not known'}"
    is_tied = any(name in tie.names for tie in found.ties)
    return f"{near} works if the other sizes fit it" if is_tied else f"{near} works"


def sizes_data(report: Report, near: int | None) -> dict[str, Any]:
    found = report.sizes
    if found is None:
        return {"sizes": {}}
    data: dict[str, Any] = {
        "sizes": {name: ranges_data(members) for name, members in found.values.items()},
        "words": {name: describe(members) for name, members in found.values.items()},
        "accidental": {name: ranges_data(members) for name, members in found.accidental.items() if members},
        "ties": list(map(str, found.ties)),
        "undecided": list(map(str, found.undecided)),
    }
    if found.alike:
        data["alike"] = {"names": found.alike.names, "sizes": ranges_data(found.alike.members)}
    if near is not None:
        data["near"] = {
            name: dict(zip(("below", "above"), found.near(name, near), strict=True)) for name in found.values
        }
    return data
