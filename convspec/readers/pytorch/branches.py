"""Follows both ways of every branch on a free size.

A module's `forward` is called again for each path through it, and the paths are joined where it returns. So the paths
of different modules add up, and only those inside one function multiply. A path that raises becomes a requirement.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from convspec import limits
from convspec.diagnostics import ConvspecError, Diagnostic
from convspec.dims import Condition, NotFixed, Size, Undecided, all_of, any_of, at_most, equal, negated
from convspec.dims.cases import selection_cases
from convspec.dims.operations import Selection
from convspec.graph import Block, Origin, Requirement, Tensor
from convspec.graph.builder import Builder
from convspec.layers.needs import Merge, Need
from convspec.readers.pytorch import faults, frames

if TYPE_CHECKING:
    from convspec.dims.assumptions import Assumptions
    from convspec.readers.pytorch.joins import Checkpoint, PathEffects

# What Python raises when code is given a formula where it needs a real number.
_NOT_A_NUMBER = (TypeError, AttributeError, StopIteration, NotFixed, Undecided)
_FEW_DIVISORS = 16
_FIX_SIZES = "give the sizes a claim with a `max`, or fix them"


class Stop(BaseException):
    """Ends a path: it has failed, or it cannot be followed. No `except Exception` in the user's code catches it."""


class Restart(BaseException):
    """Begins a module's call again, or with `everything` the whole trace, now that more is known of how to read it."""

    def __init__(self, *, everything: bool = False) -> None:
        self.everything = everything


class Unjoinable(Exception):
    """Paths end in values that no one value can stand for, such as tensors of different ranks."""


class _Unsaved(Exception):
    """A call has to be made again, but its state was not saved."""


class OperatorError(RuntimeError):
    """What PyTorch raises, for code that catches it."""

    def __init__(self, requirement: Requirement) -> None:
        super().__init__(requirement.need.message)
        self.requirement = requirement


class Decision(NamedTuple):
    condition: Condition
    """What holds from here on. For a guess at a tensor's values, which tells nothing of the sizes, it is True."""
    answer: bool
    on_data: bool = False
    """The guess is at values that come from the input, and not from its sizes."""


@dataclass(eq=False)
class CodePath:
    script: Sequence[bool]
    """The answers to its first questions. Later ones are answered True."""
    assumed: Assumptions
    decisions: list[Decision] = field(default_factory=list)
    stated: list[tuple[int, Requirement]] = field(default_factory=list)
    """Each with the number of decisions before it."""
    result: Any = None
    raised: Exception | None = None
    failed: bool = False
    lost: bool = False
    """It could not be followed to its end."""
    restart: Restart | None = None
    changes: Any = None
    """What it did to the graph and the model, once that has been taken back."""

    def condition(self, depth: int | None = None) -> Condition:
        return all_of(decision.condition for decision in self.decisions[:depth])


class Branches(Builder):
    """A builder whose requirements hold on the path that is now being followed."""

    assumed: Assumptions
    in_place = False
    """The operator that is being called writes to its first operand, which therefore cannot stretch."""
    is_joining = False
    """Paths are being joined. Each has stated its own requirements, which do not hold on the others."""
    placed: Callable[[Origin], Origin]
    """Adds where the running module was built."""

    def begin(self, assumed: Assumptions) -> None:
        self.assumed = assumed
        self.here: str | None = None
        """The module that is running."""
        self._path = CodePath((), assumed)
        self._inlined: set[type] = set()
        self._repeated: set[type | None] = {None}
        """The kinds of module that have had a call made again, and so need saving. None is the root."""
        self.graph.seconds = limits.DECISION_SECONDS
        self._deadline = time.thread_time() + limits.TRACE_SECONDS
        self._not_before = 0.0

    def finish(self) -> None:
        for _, requirement in self._path.stated:
            super().record(requirement)

    def records(self) -> list[list[Any]]:
        """The lists that a path adds to, first of all the layers."""
        return [self.graph.nodes, self._siblings]

    def drop_empty_block(self) -> None:
        if self._siblings and isinstance(last := self._siblings[-1], Block) and not last.children:
            self._siblings.pop()

    def note_branch(self, paths: Sequence[CodePath]) -> None:
        split = next(each for each in zip(*(path.decisions for path in paths), strict=False) if len(set(each)) > 1)[0]
        reason = "a tensor's values" if split.condition is True else f"whether {split.condition}"
        self.not_convertible(f"what `{self.here or 'forward'}` does depends on {reason}")

    def not_convertible(self, reason: str) -> None:
        self.graph.beyond_layers.append(reason)

    def _count(self, origin: Origin) -> None:
        self._entries = len(self.graph.nodes)  # those of other paths have been taken back
        super()._count(origin)

    # Questions

    def decide(self, condition: Condition) -> bool:
        """Its answer on this path. If the other answer is possible too, that becomes another path."""
        condition = self.assumed.reduced(condition)
        if isinstance(condition, bool):
            return condition
        if not condition.names <= self.assumed.domains.keys():  # a size that depends on values
            return self.guess(on_data=True)
        answer = self._next_answer()
        self._path.decisions.append(Decision(condition if answer else negated(condition), answer))
        self.assumed = self.assumed.given(self._path.decisions[-1].condition)
        self.check()
        return answer

    def guess(self, *, on_data: bool) -> bool:
        """Follow both answers to a question about a tensor's values."""
        answer = self._next_answer()
        self._path.decisions.append(Decision(True, answer, on_data))
        return answer

    def _next_answer(self) -> bool:
        asked = len(self._path.decisions)
        if asked >= limits.TRACE_DECISIONS:
            self.give_up(f"one call of it takes more than {limits.TRACE_DECISIONS} branches on sizes or values")
        return self._path.script[asked] if asked < len(self._path.script) else True

    def number(self, size: Size, most: int = limits.TRACE_PATHS) -> int:
        """The value of a size: one path for each, if it has few."""
        if isinstance(size := self.assumed.simplified(size), int):
            return size
        if not (values := self.assumed.values(size, most)):
            self.give_up(f"`{size}` is not a fixed number")
        while len(values) > 1:
            middle = len(values) // 2
            values = values[:middle] if self.decide(at_most(size, values[middle - 1])) else values[middle:]
        return values[0]

    def without_choices(self, size: Size) -> Size:
        """Dividing by `min(h, 8)` makes formulas that nothing can decide, so each side of the choice is a path.

        So is each value, if there are only a few.
        """
        while not isinstance(size := self.assumed.simplified(size), int):
            if self.assumed.values(size, _FEW_DIVISORS):
                return self.number(size, _FEW_DIVISORS)
            choice = next((each for each in size.operations() if isinstance(each, Selection)), None)
            if choice is None:
                break
            (when, first), (_, second) = selection_cases(choice)
            size = size.replace(choice, first if self.decide(when) else second)
        return size

    # Ends

    def check(self) -> None:
        """Leave a path that has ended, even if something caught that."""
        if self._path.restart:
            raise self._path.restart
        if time.monotonic() > self._not_before:  # the processor's time is slow to ask for, and never passes faster
            if (left := self._deadline - time.thread_time()) < 0:
                self.give_up(f"reading it takes more than the limit of {limits.TRACE_SECONDS} s")
            self._not_before = time.monotonic() + left
        self._path.failed |= self.assumed.impossible
        if self._path.failed or self._path.lost:
            raise Stop

    def restart(self, *, everything: bool = False) -> NoReturn:
        self._path.restart = Restart(everything=everything)  # PyTorch's C++ makes a TypeError of any exception
        raise self._path.restart

    def give_up(self, reason: str, origin: Origin | None = None) -> NoReturn:
        """End a path that cannot be followed, which makes the result partial."""
        if not self._path.failed and not self._path.lost:
            origin = origin or frames.origin_now()
            where = f"`{self.here}` and the layers after it" if self.here else "the network"
            self.doubt(f"{where} could not be worked out", origin, f"cannot work out {where}: {reason}")
            self._path.lost = True
        raise Stop

    def leave(self) -> NoReturn:
        """End a path at something that has been reported as unsupported."""
        self._path.lost = not self._path.failed
        raise Stop

    def doubt(self, clause: str, origin: Origin, message: str = "", help: str | None = None) -> None:
        """Make the result partial. `clause` says why, and so does the finding unless it has a longer `message`."""
        message = (message or clause) + faults.place(origin)
        hints = (help,) if help else (_FIX_SIZES,) if self.graph.sizes else ()
        found = Diagnostic("undecided", message, origin.span, "warning", self.here, help=hints)
        if clause not in self.graph.unchecked:
            self.note(found._replace(severity="error") if self.graph.claims else found)
            self.unchecked(clause)

    # Requirements

    def require(
        self, need: Need, path: str | None = None, origin: Origin | None = None, tensors: Sequence[Tensor] = ()
    ) -> None:
        if self.is_joining:
            return
        if self.in_place and isinstance(need.about, Merge) and need.about.operands == (0, 1):
            need = need._replace(condition=any_of([self.assumed.equal(*need.about[:2]), equal(need.about.b, 1)]))
        if (condition := self.assumed.reduced(need.condition)) is True:
            return
        origin = origin or Origin()
        if not isinstance(condition, bool) and not condition.names <= {*self.graph.sizes}:
            if need.severity == "error":
                clause = f"what `{path or 'forward'}` requires depends on a tensor's values"
                self.doubt(clause, origin)
        elif need.severity == "error" and frames.is_caught(RuntimeError):
            if not self.decide(condition):
                raise OperatorError(Requirement(need, path, origin, tuple(tensors), len(self.graph.nodes)))
        else:
            super().require(need, path, origin, tensors)

    def stated(self) -> Iterator[Requirement]:
        return (requirement for _, requirement in reversed(self._path.stated))

    def record(self, requirement: Requirement) -> None:
        self._path.stated.append((len(self._path.decisions), requirement))
        self._path.failed |= requirement.condition is False and requirement.need.severity == "error"

    # Calls

    def explore(
        self, kind: type | None, call: Callable[[], Any], start: Callable[[bool], Checkpoint], inputs: Sequence[Tensor]
    ) -> Any:
        """What `call` gives on all its paths. If no one value can say, they become paths of its caller instead."""
        if kind in self._inlined:
            return call()
        self.check()
        outer, before, checkpoint = self._path, self.assumed, start(kind in self._repeated)
        try:
            try:
                paths = self._paths(kind, call, checkpoint, inputs)
            finally:
                self._path = outer
            if (first := paths[0]).decisions:
                self.assumed = before
                return self._joined(paths, checkpoint)
        except Unjoinable as error:
            if kind is None:
                self.give_up(str(error) or "what it gives depends on a tensor's values")
            self._inlined.add(kind)
            self.restart()
        except _Unsaved:
            self.restart(everything=True)
        for _, requirement in first.stated:
            self.record(requirement)
        outer.failed, outer.lost = first.failed and not first.raised, first.lost
        self.check()
        if first.raised:
            raise first.raised
        return first.result

    def _paths(
        self, kind: type | None, call: Callable[[], Any], checkpoint: Checkpoint, inputs: Sequence[Tensor]
    ) -> list[CodePath]:
        before, here = self.assumed, self.here
        done: list[CodePath] = []
        scripts: list[list[bool]] = [[]]
        while scripts:
            path = self._path = CodePath(scripts.pop(), before)
            self.assumed, self.here = before, here
            try:
                self._follow(path, call, inputs, len(done))
            except Restart as restart:
                if restart.everything and kind is not None:
                    raise
                self._rewind(kind, checkpoint)
                done, scripts = [], [[]]
                continue
            path.assumed = self.assumed
            done.append(path)
            if path.lost or not path.decisions:
                break
            path.changes = self._rewind(kind, checkpoint)
            answers = [decision.answer for decision in path.decisions]
            scripts += [[*answers[:depth], False] for depth in range(len(path.script), len(answers))]
        return done

    def _rewind(self, kind: type | None, checkpoint: Checkpoint) -> PathEffects:
        self._repeated.add(kind)
        if not checkpoint.is_saved:
            raise _Unsaved
        return checkpoint.rewind()

    def _follow(self, path: CodePath, call: Callable[[], Any], inputs: Sequence[Tensor], earlier: int) -> None:
        try:
            try:
                if earlier >= limits.TRACE_PATHS:
                    self.give_up(f"there are more than {limits.TRACE_PATHS} paths through one call of it")
                path.result = call()
                self.check()
            except (Exception, SystemExit) as error:
                self.check()
                self._raised(path, error, inputs)
        except Stop:
            pass

    def _raised(self, path: CodePath, error: Exception | SystemExit, inputs: Sequence[Tensor]) -> None:
        if isinstance(error, ConvspecError) and not isinstance(error, _NOT_A_NUMBER):
            raise error
        origin = frames.origin_of_error(error)
        if isinstance(error, NotFixed | Undecided):
            self.give_up(str(error), origin)
        if self.graph.sizes and isinstance(error, _NOT_A_NUMBER):
            self.give_up(f"with free sizes, `forward` raised {type(error).__name__}: {error}", origin)
        if isinstance(error, Exception) and frames.is_caught(type(error)):
            path.raised = error
        elif isinstance(error, OperatorError):
            self.record(error.requirement._replace(need=error.requirement.need._replace(condition=False)))
        else:
            need, tensors = faults.as_need(error, inputs)
            self.record(Requirement(need, self.here, self.placed(origin), tuple(tensors), len(self.graph.nodes)))

    def _joined(self, paths: list[CodePath], checkpoint: Checkpoint) -> Any:
        lost = paths[-1].lost
        if not lost and any(path.raised for path in paths):  # a caller catches it
            raise Unjoinable
        returned = [path for path in paths if not path.failed]
        for path in sorted(paths, key=lambda path: path.failed):
            for depth, requirement in path.stated:
                self._state(requirement, path, depth, None if lost else returned)
        if lost or not returned or self.assumed.impossible:
            self._path.failed |= not lost
            self.leave()
        self.assumed = self.assumed.either([path.assumed for path in returned])
        self.is_joining = True
        try:
            return checkpoint.join(returned)
        finally:
            self.is_joining = False

    def _state(self, requirement: Requirement, path: CodePath, depth: int, returned: list[CodePath] | None) -> None:
        """Pass a path's requirement on to the caller. `returned` is None if some paths are not known."""
        need, is_error = requirement.need, requirement.need.severity == "error"

        def everywhere(condition: Condition) -> bool:
            return returned is not None and all(other.assumed.always(condition) for other in returned)

        condition = need.condition
        if not is_error or condition is False or not returned or not everywhere(condition):
            condition = any_of([negated(path.condition(depth)), condition])
        guesses = [decision for decision in path.decisions[:depth] if decision.condition is True]
        if guesses and not everywhere(condition):
            # Code that raises straight after a look at the input's values is checking those, and not the sizes.
            checks_data = need.rule == faults.RULE and need.condition is False and path.decisions[depth - 1].on_data
            if is_error and not checks_data and returned is not None:
                clause = "whether it works depends on a tensor's values"
                self.doubt(clause, requirement.origin, f"{clause}: on one path, {need.message}")
            return
        if (reduced := self.assumed.reduced(condition)) is not True:
            self.assumed = self.assumed.given(reduced) if is_error else self.assumed
            self.record(requirement._replace(need=need._replace(condition=condition if reduced is False else reduced)))
