"""What is true at every size at which a network runs."""

from __future__ import annotations

from convspec import limits
from convspec.analysis.space import SizeSpace
from convspec.dims import Condition, Size, Undecided, all_of, equal, evaluate, names_in, negated


class SizeFacts:
    """Answers questions about sizes for the lint rules. Each goes over every requirement, so there is a limit."""

    def __init__(self, space: SizeSpace) -> None:
        self.space = space
        self.undecided = 0
        """How often a question has gone unanswered."""
        self._answers: dict[Condition, dict[str, int] | Undecided | None] = {}
        self._samples: dict[object, dict[str, int] | None] = {}

    def example(self, condition: Condition) -> dict[str, int] | None:
        """Sizes in `condition` at which it holds: the smallest, if that can be told. None if none are known."""
        answer = self._answer(condition)
        self.undecided += isinstance(answer, Undecided)
        return None if isinstance(answer, Undecided) else answer

    def always(self, condition: Condition) -> bool:
        """Whether `condition` is proved."""
        return self._answer(negated(condition)) is None

    def constant(self, size: Size) -> Size:
        """`size` as a number if it has only one value, and otherwise as it is."""
        if isinstance(size, int) or not self.sample or not size.names <= self.sample.keys():
            return size
        value = evaluate(size, self.sample)
        return value if self.always(equal(size, value)) else size

    def proportion(self, a: Size, b: Size) -> tuple[int, int] | None:
        """Two numbers that are to each other as `a` is to `b`, whatever the sizes are."""
        sample = (self.sample or {}) if names_in(a, b) else {}
        if not names_in(a, b) <= sample.keys():
            return None
        x, y = evaluate(a, sample), evaluate(b, sample)
        return (x, y) if self.always(equal(a * y, b * x)) else None

    @property
    def sample(self) -> dict[str, int] | None:
        """The smallest sizes at which the network runs, if any are known."""
        return self.completed({})

    def completed(self, example: dict[str, int]) -> dict[str, int] | None:
        """`example`, with the smallest values that work for the other sizes."""
        key = tuple(example.items())
        if key not in self._samples:
            try:
                self._samples[key] = self.space.complete(self.space.runs, example) if self.space.domains else {}
            except Undecided:
                self.undecided += 1
                return None
        return self._samples[key]

    def _answer(self, condition: Condition) -> dict[str, int] | Undecided | None:
        if isinstance(condition, bool):
            return {} if condition else None
        if condition not in self._answers:
            if len(self._answers) >= limits.LINT_QUESTIONS or not condition.names <= self.space.domains.keys():
                return Undecided()
            try:
                found = self.space.smallest(both := all_of([self.space.runs, condition]))
            except Undecided as error:
                if (found := self.space.some_square(both)) is None:
                    return self._answers.setdefault(condition, error)
            self._answers[condition] = found and {name: found[name] for name in found if name in condition.names}
        return self._answers[condition]
