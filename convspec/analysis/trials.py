"""Checks changed copies of a network, within a fixed effort. Fixes for errors and for lint rules are tried here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import Failure, certain, decide
from convspec.diagnostics import NetworkError
from convspec.graph.network import Network


class Effort:
    """How many more copies may be tried. The trials of one network's findings share one."""

    def __init__(self, copies: int) -> None:
        self._left = copies

    def spend(self) -> bool:
        """Pay for one more copy, if anything is left."""
        self._left -= 1
        return self._left >= 0

    @property
    def used_up(self) -> bool:
        return self._left <= 0


class Outcome(NamedTuple):
    space: SizeSpace
    failures: list[Failure]
    """Apart from those that are excused."""


class Trials:
    def __init__(self, network: Network, excused: Iterable[Failure], effort: Effort) -> None:
        """`excused` are the network's failures that a change need not mend."""
        self.network = network
        self.effort = effort
        self._excused = set(map(fault_of, excused))

    def outcome(self, changed: Network) -> Outcome | None:
        """None if the effort is used up, or if less can be told of `changed` than of the network."""
        if not self.effort.spend():
            return None
        try:
            space = SizeSpace(changed.graph)
            verdict = decide(changed, space)
        except NetworkError:
            return None
        if verdict.unsettled or len(changed.graph.unchecked) > len(self.network.graph.unchecked):
            return None
        return Outcome(space, self._unexcused(verdict.failures))

    def space(self, changed: Network) -> SizeSpace:
        """The sizes at which `changed` runs, once the excused failures are mended."""
        space = SizeSpace(changed.graph)
        space.always_fails = bool(self._unexcused(certain(changed)))
        return space

    def _unexcused(self, failures: list[Failure]) -> list[Failure]:
        return [failure for failure in failures if fault_of(failure) not in self._excused]


def fault_of(failure: Failure) -> object:
    """What stays the same about a failure in a changed copy."""
    requirement = failure.requirement
    return requirement.span or requirement.layer, requirement.need.rule
