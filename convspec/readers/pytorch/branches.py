"""Answers the questions that `forward` asks about free sizes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from convspec.dims import Condition, Undecided, all_of, negated
from convspec.dims.intset import POSITIVE
from convspec.layers.needs import Need
from convspec.readers.pytorch.faults import RULE

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

_MOST_TRIALS = 64  # each one traces the module again


class Branches:
    """A test has one answer if it always holds, or if the other answer makes the module raise at once.

    The second is an `assert`, and becomes a requirement. Any other test makes two networks of one module.
    """

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._trials = 0
        self.answers: dict[Condition, bool] = {}
        self.trying: Condition | None = None
        """In a trial, the condition whose answer is only supposed."""
        self.supposed = False
        """Whether a trial has got to that condition."""

    def decide(self, condition: Condition) -> bool:
        if isinstance(condition, bool):
            return condition
        self.supposed |= condition == self.trying
        if condition not in self.answers:
            self.answers[condition] = self._answer(condition)
        return self.answers[condition]

    def _answer(self, condition: Condition) -> bool:
        if self.always(condition):
            return True
        if self.always(negated(condition)):
            return False
        if self.trying is None and self._trials < _MOST_TRIALS:
            for answer in (True, False):
                if raised := self._raised_if(condition, not answer):
                    self._require(condition if answer else negated(condition), raised)
                    return answer
        return self._tracer.give_up(Undecided(f"what it does depends on whether {condition}"))

    def always(self, condition: Condition) -> bool:
        """Whether it holds at every size at which the layers so far run."""
        if isinstance(condition, bool):
            return condition
        from convspec.dims.solver import Solver

        graph = self._tracer.builder.graph
        required = (found.condition for found in graph.requirements)
        related = (found for found in required if not isinstance(found, bool) and found.names & condition.names)
        try:
            exception = all_of([*related, negated(condition)])
            return Solver().smallest(exception, dict.fromkeys(graph.sizes, POSITIVE)) is None
        except Undecided:
            return False

    def _raised_if(self, condition: Condition, answer: bool) -> str | None:
        """What the module raises straight after it gets this answer, in a trace of its own."""
        self._trials += 1
        trial = self._tracer.network.tracer()
        trial.branches.answers = self.answers | {condition: answer}
        trial.branches.trying = condition
        trial.run()
        return trial.raised if trial.branches.supposed else None

    def _require(self, needed: Condition, raised: str) -> None:
        message = "unless {needed}, `forward` raises {error}"
        need = Need(needed, RULE, message, {"needed": str(needed), "error": raised})
        self._tracer.builder.require(need, self._tracer.scopes.here)
