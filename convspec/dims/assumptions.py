"""What is known of the free sizes at one point of a model, and what that makes of a size or a condition.

A reader that follows a model's own arithmetic asks thousands of small questions, so every answer here is quick
and sound, and none is complete: a condition that is not settled simply stays open.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property, reduce
from itertools import islice
from operator import or_

from convspec.dims.abstraction import abstracted, abstracted_condition, meanings, restored
from convspec.dims.bounds import bounds
from convspec.dims.cases import selection_cases
from convspec.dims.comparison import Comparison
from convspec.dims.condition import Condition, Junction, Open, affirms, all_of, comparisons_in, conjuncts, negated
from convspec.dims.domains import hulls, within
from convspec.dims.formula import Expr, FloorDiv, Formula, Operation, Term, from_terms, symbol
from convspec.dims.functions import at_least, divisible, equal
from convspec.dims.intset import NOTHING, IntSet
from convspec.dims.operations import Lesser, Selection
from convspec.dims.products import separated
from convspec.dims.size import Size, Undecided, evaluate
from convspec.dims.solver import Solver

_STEPS = 2_000  # for one question
_POINTS = 12
_WIDEST_STEP = 2**13
_ROUND = 2**10 * 3**3 * 5**2 * 7**2 * 11 * 13
"""A size that the usual strides and windows divide, at which floors lose next to nothing."""


class Assumptions:
    """Immutable: `given` makes another. Each name lies in its domain. A tie is a condition on several names."""

    def __init__(self, domains: Mapping[str, IntSet], ties: Sequence[Open] = (), solver: Solver | None = None) -> None:
        self.domains = domains
        self.ties = tuple(ties)
        self.impossible = not all(domains.values())
        self._solver = solver or Solver(_STEPS)
        self._conditions: dict[Open, Condition] = {}
        self._sizes: dict[Formula, Size] = {}
        self._abstractions: dict[frozenset[str], Assumptions] = {}

    def given(self, condition: Condition) -> Assumptions:
        """These assumptions, and `condition` too."""
        condition = self.reduced(condition)
        if condition is True or self.impossible:
            return self
        if condition is False:
            return Assumptions({"": IntSet()}, (), self._solver)
        domains, new = dict(self.domains), []
        for part in conjuncts(condition):
            members = self._members(part, domains)
            if members is None:
                new.append(part)
            else:
                domains[min(part.names)] = members
        if len(new) == len(conjuncts(condition)):
            return Assumptions(domains, (*self.ties, *new), self._solver)
        # Narrower domains may settle a tie, or leave only one name in it.
        return reduce(Assumptions.given, (*self.ties, *new), Assumptions(domains, (), self._solver))

    def either(self, cases: Sequence[Assumptions]) -> Assumptions:
        """What is known after a branch: these assumptions, and whatever holds in every one of `cases`."""
        domains = {name: reduce(or_, (case.domains[name] for case in cases)) for name in self.domains}
        shared = [tie for tie in cases[0].ties if all(case.always(tie) for case in cases[1:])]
        if domains == self.domains and set(shared) <= set(self.ties):
            return self
        return reduce(Assumptions.given, (*self.ties, *shared), Assumptions(domains, (), self._solver))

    # Conditions

    def always(self, condition: Condition) -> bool:
        return self.reduced(condition) is True

    def possible(self, condition: Condition) -> bool:
        return self.reduced(condition) is not False

    def satisfiable(self, condition: Condition) -> bool:
        """`possible`, but the solver also tries conditions that tie sizes together, which takes longer."""
        reduced = self.reduced(condition)
        if not isinstance(reduced, bool) and self._covers(reduced.names):
            with suppress(Undecided):
                return self._solver.smallest(reduced, self.domains) is not None
        return reduced is not False

    def reduced(self, condition: Condition) -> Condition:
        """The same condition wherever the assumptions hold, and True or False if they settle it."""
        if isinstance(condition, bool) or not self._covers(condition.names):
            return condition
        if condition not in self._conditions:
            self._conditions[condition] = condition
            with suppress(Undecided):
                self._conditions[condition] = self._reduced(condition)
        return self._conditions[condition]

    def _reduced(self, condition: Open) -> Condition:
        if condition in self.ties or negated(condition) in self.ties:
            return condition in self.ties
        simpler = self._by_parts(condition)
        if simpler != condition:
            return self.reduced(simpler)
        if (members := self._members(condition, self.domains)) is not None:
            if not members or not self.domains[min(condition.names)] - members:
                return bool(members)
        elif isinstance(bounded := within(condition, self._hulls), bool):
            return bounded
        elif isinstance(condition, Comparison):
            general = abstracted_condition(condition)
            if isinstance(general, bool):
                return general
            if general != condition and isinstance(answer := self._over(general.names).reduced(general), bool):
                return answer
            if condition.relation == "nonnegative" and (sign := self._sign(condition.value)) is not None:
                return sign
        # The solver is quick on junctions of conditions on one name each. It is not asked about anything harder.
        ties = [tie for tie in self.ties if tie.names & condition.names and _is_separable(tie)]
        if _is_separable(condition) and (ties or len(condition.names) > 1):
            for answer, exception in ((True, negated(condition)), (False, condition)):
                if self._solver.smallest(all_of([*ties, exception]), self.domains) is None:
                    return answer
        return condition

    def _over(self, names: frozenset[str]) -> Assumptions:
        """The same assumptions, in terms of the names that stand for products and roots."""
        names = frozenset(meant := meanings(names))
        if names and names <= self.domains.keys():  # a fresh copy would ask the same questions again, without end
            return self
        if names not in self._abstractions:
            domains = dict(self.domains)
            for name, size in meant.items():
                low, high = bounds(size, self._hulls)
                domains[name] = IntSet.between(int(low), None if high == math.inf else int(high))
            ties = [tie for tie in map(abstracted_condition, self.ties) if not isinstance(tie, bool)]
            own = (tie for tie in ties if tie.names & names and tie.names <= domains.keys())
            self._abstractions[names] = reduce(Assumptions.given, own, Assumptions(domains, (), self._solver))
        return self._abstractions[names]

    def _sign(self, value: Formula) -> bool | None:
        """True if a product is never negative, False if it always is, and None if bounds do not tell.

        Counting each atom from its least value takes the minus signs out of one like `(H - 2)*(W//2 - 1)`.
        """
        if value.is_linear:
            return None
        atoms = {atom: bounds(Formula(atom), self._hulls) for term in value.terms for atom in term.atoms}
        if any(low == -math.inf for low, _ in atoms.values()):
            return None
        shifted = value.replaced(
            {atom: symbol(f"[{n}]") + int(low) for n, (atom, (low, _)) in enumerate(atoms.items())}
        )
        low, high = bounds(shifted, {f"[{n}]": (0, high - low) for n, (low, high) in enumerate(atoms.values())})
        return True if low >= 0 else False if high < 0 else None

    def _by_parts(self, condition: Open) -> Condition:
        if isinstance(condition, Junction):
            return condition.with_parts(map(self.reduced, condition.parts))
        value = self.simplified(condition.value)
        if value != condition.value:
            return condition.with_value(value)
        first, *others = condition.value.terms
        floor = first.operation if first.coefficient == 1 and not others and condition.relation == "zero" else None
        if isinstance(floor, FloorDiv) and equal(floor.dividend % floor.divisor, 0) in self.ties:
            # The size that a reshape's -1 came to is now compared with a number. The division left no remainder.
            same = self.equal(floor.dividend, floor.divisor * -condition.value.constant)
            return same if condition.affirmed else negated(same)
        return condition

    def _members(self, condition: Open, domains: Mapping[str, IntSet]) -> IntSet | None:
        """Where a condition on one name holds; None for any other, or if that is not quickly known."""
        if len(condition.names) != 1 or not condition.names <= domains.keys():
            return None
        self._solver.restart()
        try:
            return self._solver.among(condition, domains[min(condition.names)])
        except Undecided:
            return None

    def equal(self, a: Size, b: Size) -> Condition:
        """`a == b`. Counts such as `H*W` and `49*(H//7)*(W//7)` are compared name by name, where that is exact."""
        whole = self.reduced(equal(a, b))
        if isinstance(whole, bool) or len(whole.names) < 2 or not self._covers(whole.names):
            return whole
        left, right = (separated(size) if isinstance(size, Formula) else None for size in (a, b))
        if not left or not right or left.parts.keys() != right.parts.keys():
            return whole
        pairs, rest = [], Fraction(left.number, right.number)
        for name, f in left.parts.items():
            g = right.parts[name]
            if not (ratio := _usual_ratio(f, g)) or ratio < 0:
                return whole
            pairs.append((f * ratio.denominator, g * ratio.numerator))
            rest *= ratio
        # Where one product's factors are positive and never the smaller, the two are equal only if all the factors are.
        ways = ([pair[::way] for pair in pairs] for way in (1, -1))
        one_sided = any(
            all(self.always(all_of([at_least(f, g), at_least(f, 1), at_least(g, 0)])) for f, g in way) for way in ways
        )
        return self.reduced(all_of(equal(*pair) for pair in pairs)) if rest == 1 and one_sided else whole

    # Sizes

    def simplified(self, size: Size) -> Size:
        """A size that has the same value wherever the assumptions hold."""
        if isinstance(size, int) or not self._covers(size.names):
            return size
        if size not in self._sizes:
            self._sizes[size] = size
            with suppress(Undecided):
                rules = self._selected, self._multiplied_back, self._related, self._as_one_floor, self._as_one_name
                rewrites = (rewrite(size) for rewrite in rules)
                if (simpler := next((each for each in rewrites if each != size), None)) is not None:
                    self._sizes[size] = self.simplified(simpler)
        return self._sizes[size]

    def _as_one_floor(self, size: Formula) -> Size:
        """`(H + H%2)//2`, or a choice between `H//2` and one more, is `(H + 1)//2`. It is guessed, and then proved."""
        is_simple = len(size.terms) == 1 and not any(isinstance(each, Selection) for each in size.operations())
        if is_simple or len(size.names) > 1 or self.domains[name := min(size.names)].is_finite:
            return size

        def at(n: int) -> int:
            return size.evaluate({name: n})

        def next_step(start: int) -> int:
            return start + bisect_right(range(_WIDEST_STEP), at(start), key=lambda n: at(start + n))

        first = next_step(_ROUND)
        width, height = next_step(first) - first, at(first) - at(first - 1)
        if height < 1 or not 0 < width < _WIDEST_STEP:
            return size
        guess = (symbol(name) - first) // width * height + at(first)
        early = islice(self.domains[name], _POINTS)
        if any(evaluate(guess, {name: n}) != at(n) for n in (*early, first + width - 1, 3 * first - 1)):
            return size
        return guess if self._is_proved(equal(size, guess)) else size

    def _as_one_name(self, size: Formula) -> Size:
        """Simplified with a product such as `H*W` taken for one name."""
        if not any(len(Formula(each).names) > 1 for each in size.operations()):
            return size
        general = abstracted(size)
        if isinstance(general, int) or general == size:
            return general
        simpler = self._over(general.names).simplified(general)
        return size if simpler == general else restored(simpler)

    def _is_proved(self, condition: Condition) -> bool:
        """Whether a condition on one name always holds. Unlike `always`, it does not simplify the condition."""
        if isinstance(condition, bool) or isinstance(differs := negated(condition), bool):
            return condition is True
        return self._members(differs, self.domains) == NOTHING

    def _selected(self, size: Formula) -> Size:
        """Without a maximum or another choice that always falls one way, or a quotient that is always 0."""
        for operation in size.operations():
            if isinstance(operation, FloorDiv) and isinstance(b := operation.divisor, Formula):
                for times in (0, 1):
                    rest = operation.dividend - b * times
                    if self.always(at_least(rest, 0)) and self.always(at_least(b - 1, rest)):
                        return size.replace(operation, times)
            if isinstance(operation, Lesser) and self.ties and len(Formula(operation).names) > 1:
                least, _ = bounds(Formula(operation), self._hulls)
                if least > -math.inf and self.always(at_least(int(least), Formula(operation))):
                    return size.replace(operation, int(least))
            for when, chosen in selection_cases(operation) if isinstance(operation, Selection) else ():
                if self.always(when):
                    return size.replace(operation, chosen)
        return size

    def _multiplied_back(self, size: Formula) -> Size:
        """`b*(a//b)` is `a` where a tie says that nothing is left over, as after a reshape with -1."""
        for floor in size.floors() if self.ties else ():
            if len(Formula(floor).names) < 2 or not self.always(divisible(floor.dividend, floor.divisor)):
                continue
            for outer in (None, *size.operations()):
                for part in outer.formulas if outer is not None else (size,):
                    times = from_terms(
                        Term(k, Term(k, atoms).without(floor)) for k, atoms in part.terms if floor in atoms
                    )
                    if times != 0 and times % floor.divisor == 0:
                        whole = part - times * Formula(floor) + times // floor.divisor * floor.dividend
                        operands = (
                            (whole if each == part else each for each in outer.operands) if outer is not None else ()
                        )
                        return size.replace(outer, outer.apply(*operands)) if outer is not None else whole
        return size

    def _related(self, size: Formula) -> Size:
        return size.replaced(self._replacements(size))

    def _replacements(self, size: Formula) -> dict[Expr, Size]:
        """Atoms that are constant, or that another fixes: for a multiple of 32, `H//8` is `4*(H//32)`."""
        found: dict[Expr, Size] = {}
        by_name: dict[str, list[Formula]] = {}
        for atom in dict.fromkeys(_atoms_in(size)):
            low, high = bounds(atom, self._hulls)
            if low == high or atom in self._equated:
                found[atom.body] = int(low) if low == high else self._equated[atom]
            elif len(atom.names) == 1:
                by_name.setdefault(min(atom.names), []).append(atom)
        if found:
            return found
        for name, atoms in by_name.items():
            far = self.domains[name].max or self.domains[name].after(_ROUND) or 0
            points = [{name: self.domains[name].min}, {name: far}]
            atoms.sort(key=lambda atom: (abs(atom.evaluate(points[1]) - atom.evaluate(points[0])), atom.complexity))
            for index, atom in enumerate(atoms):
                lines = (self._as_line(atom, coarser, points) for coarser in atoms[:index])
                found[atom.body] = next((line for line in lines if line is not None), atom)
        return found

    def _as_line(self, atom: Formula, base: Formula, points: Sequence[Mapping[str, int]]) -> Size | None:
        """`atom` as `a*base + b`. Two points give the only candidate, which is then proved."""
        (x0, x1), (y0, y1) = ([each.evaluate(point) for point in points] for each in (base, atom))
        if x0 == x1 or (y1 - y0) % (x1 - x0):
            return None
        line = (base - x0) * ((y1 - y0) // (x1 - x0)) + y0
        return line if self._is_proved(equal(atom, line)) else None

    @cached_property
    def _equated(self) -> dict[Formula, Size]:
        """From a tie such as `H//4 == W//4`, the atom that the other side can stand for."""
        found: dict[Formula, Size] = {}
        for tie in self.ties:
            if affirms(tie, "zero") and tie.value.is_linear:
                for coefficient, (atom,) in tie.value.terms[::-1]:
                    rest = Formula(atom) - tie.value * coefficient
                    # Names are replaced only by earlier ones, so that replacing ends.
                    if abs(coefficient) == 1 and (isinstance(rest, int) or max(rest.names) < min(Formula(atom).names)):
                        found[Formula(atom)] = rest
                        break
        return found

    def values(self, size: Formula, most: int) -> list[int] | None:
        """Numbers among which is every value of `size`, if it is known to have at most so many."""
        if not self._covers(size.names):
            return None
        if len(size.names) == 1 and (domain := self.domains[name := min(size.names)]).count() <= most * most:
            found = sorted({size.evaluate({name: n}) for n in domain})
            return found if len(found) <= most else None
        low, high = bounds(size, self._hulls)
        if self.ties and low > -math.inf and high - low >= most and self.always(at_least(int(low) + most - 1, size)):
            high = low + most - 1
        return list(range(int(low), int(high) + 1)) if high - low < most else None

    def typical(self, size: Size) -> int:
        """Its value at large, round sizes. It orders strides, and never decides whether anything works."""
        return evaluate(size, self.typical_sizes)

    @cached_property
    def typical_sizes(self) -> dict[str, int]:
        return {name: domain.max or domain.after(_ROUND) or 0 for name, domain in self.domains.items()}

    @cached_property
    def _hulls(self) -> Mapping[str, tuple[float, float]]:
        return hulls(self.domains)

    def _covers(self, names: frozenset[str]) -> bool:
        return not self.impossible and names <= self.domains.keys()


def _is_separable(condition: Open) -> bool:
    """Whether each comparison in it is about one name."""
    return all(len(comparison.names) == 1 for comparison in comparisons_in(condition))


def _atoms_in(size: Formula) -> Iterator[Formula]:
    """Its atoms, and those inside an atom that has several names or divides by a formula."""
    for term in size.terms:
        for atom in term.atoms:
            by_formula = isinstance(atom, FloorDiv) and isinstance(atom.divisor, Formula)
            if isinstance(atom, Operation) and (by_formula or len(Formula(atom).names) > 1):
                for operand in atom.formulas:
                    yield from _atoms_in(operand)
            else:
                yield Formula(atom)


def _usual_ratio(f: Formula, g: Formula) -> Fraction | None:
    """How many times faster `f` grows than `g`, as a guess that its caller proves."""
    low, high = (dict.fromkeys(f.names, _ROUND * times) for times in (1, 2))
    rise = g.evaluate(high) - g.evaluate(low)
    return Fraction(f.evaluate(high) - f.evaluate(low), rise).limit_denominator(_STEPS) if rise else None
