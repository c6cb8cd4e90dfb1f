"""What the searches for one network's fixes may cost."""

from __future__ import annotations

from convspec import limits


class Budget:
    """Counts the layers that are built to check fixes."""

    def __init__(self) -> None:
        self._left = limits.FIX_LAYERS
        self.cut_short = False
        """Whether the search under way has been refused a copy."""

    def spend(self, layers: int) -> bool:
        """Pay for a changed copy of a network. False if too little is left."""
        if layers > self._left:
            self.cut_short = True
            return False
        self._left -= layers
        return True

    def take_notes(self) -> tuple[str, ...]:
        """For a finding whose search is over: a note, if it was cut short."""
        refused, self.cut_short = self.cut_short, False
        return ("the search for fixes stopped at its limit, so there may be others",) if refused else ()
