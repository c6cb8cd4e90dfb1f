"""Formulas: SymPy polynomials over names, floor divisions and the other `operations`.

This module owns division and remainder. SymPy's `floor` leaves the integers and does not merge, and
its `Mod` can be wrong (1.14 gives 2 for `(2*(H%5))%6` at H=2), so a raw SymPy expression never
leaves this package. Every name stands for an integer from 0 up.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property, cmp_to_key
from typing import Any, NamedTuple, NoReturn, TypeAlias

import sympy

from convspec import limits
from convspec.dims.printing import formula_text, grouped
from convspec.dims.size import NotFixed, Size, Undecided, memoized, names_in, product, total

Expr: TypeAlias = Any  # SymPy ships no types
Interval: TypeAlias = tuple[float, float]
"""Both ends are exact integers, or infinite."""
_in_order = cmp_to_key(sympy.Basic.compare)


class Term(NamedTuple):
    coefficient: int
    atoms: tuple[Expr, ...]
    """Symbols and `Operation`s, each repeated as often as its power."""

    @property
    def operation(self) -> Operation | None:
        """Its only atom, if that is an operation."""
        return self.atoms[0] if len(self.atoms) == 1 and isinstance(self.atoms[0], Operation) else None

    @property
    def floor(self) -> FloorDiv | None:
        """Its only atom, if that is a floor division."""
        return self.atoms[0] if len(self.atoms) == 1 and isinstance(self.atoms[0], FloorDiv) else None

    def without(self, atom: Expr) -> tuple[Expr, ...]:
        index = self.atoms.index(atom)
        return self.atoms[:index] + self.atoms[index + 1 :]


class Formula:
    """An integer that depends on names. Arithmetic gives back an `int` once they all cancel.

    `==` compares formulas as written, as in SymPy. Anything that needs the value raises `NotFixed`.
    """

    __slots__ = ("body", "constant")

    def __init__(self, body: Expr, constant: int = 0) -> None:
        # Most layers only add a number. Keeping it apart makes that free and lets caches share the body.
        self.body = body
        self.constant = constant

    @property
    def expr(self) -> Expr:
        return self.body + self.constant

    @property
    def terms(self) -> tuple[Term, ...]:
        """Every term but the constant."""
        return _terms(self.body)

    @property
    def names(self) -> frozenset[str]:
        return _names(self.body)

    @property
    def is_linear(self) -> bool:
        """Whether no term multiplies two atoms. An operation counts as one atom."""
        return all(len(term.atoms) == 1 for term in self.terms)

    @property
    def complexity(self) -> tuple[int, int]:
        """How much is written, and how large the numbers in it are."""
        divisors = (abs(op.divisor.constant) if isinstance(op.divisor, Formula) else op.divisor for op in self.floors())
        return _weight(self.body), sum(divisors)

    def operations(self) -> Iterator[Operation]:
        """Every operation inside, once, and after those that it contains."""
        return iter(_operations(self.body))

    def floors(self) -> Iterator[FloorDiv]:
        return (operation for operation in self.operations() if isinstance(operation, FloorDiv))

    def factors(self) -> tuple[int, tuple[Formula, ...]]:
        """A number and the irreducible formulas whose product it is."""
        return _factors(self)

    def remainders(self) -> Iterator[tuple[int, FloorDiv, Size]]:
        """Each way to write it as `k*(x % d) + rest`, as k, `x // d` and the rest."""
        for term in self.terms:
            for floor in (atom for atom in term.atoms if isinstance(atom, FloorDiv)):
                times = -from_terms([Term(term.coefficient, term.without(floor))]) // floor.divisor
                if isinstance(times, int):
                    yield times, floor, self - (floor.dividend - Formula(floor) * floor.divisor) * times

    def plus(self, *others: Formula) -> Size:
        """One sum of many, which is quicker than many sums of two."""
        return _sum(self.body, *(other.body for other in others)) + sum(each.constant for each in (self, *others))

    def evaluate(self, values: Mapping[str, int]) -> int:
        """Each operation is worked out once, however many others share it."""
        done: dict[Expr, int] = {}

        def at(size: Size) -> int:
            if isinstance(size, int):
                return size
            result = size.constant
            for value, atoms in size.terms:
                for atom in atoms:
                    value *= done[atom] if isinstance(atom, Operation) else values[atom.name]
                result += value
            return result

        for operation in _operations(self.body):
            done[operation] = at(operation.apply(*map(at, operation.operands)))
        return at(self)

    def substitute(self, values: Mapping[str, Size]) -> Size:
        changes = tuple((symbol(name).body, values[name]) for name in sorted(self.names.intersection(values)))
        return _replace(self.body, changes) + self.constant if changes else self

    def replace(self, operation: Operation, size: Size) -> Size:
        return self.replaced({operation: size})

    def replaced(self, atoms: Mapping[Expr, Size]) -> Size:
        """With whole atoms replaced. Nothing is replaced inside those."""
        return _replace(self.body, tuple(atoms.items())) + self.constant if atoms else self

    def __add__(self, other: Size) -> Size:
        if isinstance(other, int):
            return Formula(self.body, self.constant + other)
        return _sum(self.body, other.body) + (self.constant + other.constant)

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int):
            return Formula(_times(self.body, other), self.constant * other) if other else 0
        return _product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floor_div(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return floor_div(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - other * (self // other)

    def __rmod__(self, other: int) -> Size:
        return other - self * (other // self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.constant == other.constant and self.body == other.body

    def __hash__(self) -> int:
        return hash((self.body, self.constant))

    def _needs_value(self, *_: object) -> NoReturn:
        raise NotFixed(self)

    __bool__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_value

    def __repr__(self) -> str:
        return formula_text(self)


class Operation(sympy.Function):  # type: ignore[misc]
    """An integer function of formulas, which SymPy carries as an opaque factor."""

    is_commutative = True
    is_integer = True
    is_infix = False
    """Whether its text needs brackets in a product."""

    @classmethod
    def apply(cls, *operands: Size) -> Size:
        """Build the operation again on other operands, simplifying as far as they allow."""
        raise NotImplementedError

    def text(self) -> str:
        raise NotImplementedError

    def bounds(self, of: Callable[[Size], Interval]) -> Interval:
        """Where it lies, given the bounds `of` its operands."""
        raise NotImplementedError

    def lines_around(self) -> list[tuple[Fraction, Fraction]]:
        """The slope and offset, in its first operand, of a line below it and of one above; or none."""
        return []

    def first_to_reach(self, target: int) -> int | None:
        """The least first operand at which it is at least `target`; None unless it is known never to fall."""
        return None

    @classmethod
    def eval(cls, *args: Expr) -> Expr:
        """SymPy calls this after `subs`."""
        return to_expr(cls.apply(*map(int, args))) if all(arg.is_Integer for arg in args) else None

    @cached_property
    def operands(self) -> tuple[Size, ...]:
        return tuple(map(from_expr, self.args))

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        return tuple(operand for operand in self.operands if isinstance(operand, Formula))

    @cached_property
    def depth(self) -> int:
        atoms = (atom for operand in self.formulas for atom in _atoms(operand.body))
        return 1 + max((atom.depth for atom in atoms if isinstance(atom, Operation)), default=0)

    @classmethod
    def of(cls, *operands: Size) -> Formula:
        """The operation as it stands, not simplified."""
        return _operation(cls, operands)  # type: ignore[arg-type]  # mypy misses that classes hash


class FloorDiv(Operation):
    is_infix = True

    @classmethod
    def apply(cls, *operands: Size) -> Size:
        return floor_div(*operands)

    @property
    def dividend(self) -> Size:
        return self.operands[0]

    @property
    def divisor(self) -> Size:
        return self.operands[1]

    def text(self) -> str:
        return f"{grouped(self.dividend)}//{grouped(self.divisor)}"

    def bounds(self, of: Callable[[Size], Interval]) -> Interval:
        def floor(x: float, divisor: float) -> float:  # a float is infinite, and the divisor is positive
            return x if isinstance(x, float) else -(x < 0) if isinstance(divisor, float) else x // divisor

        (a, b), (c, d) = map(of, self.operands)
        if c >= 1:
            return floor(a, d if a >= 0 else c), floor(b, c if b >= 0 else d)
        return (0 if a >= 0 and c >= 0 else -math.inf), math.inf

    def lines_around(self) -> list[tuple[Fraction, Fraction]]:
        d = self.divisor  # (x - d + 1) / d <= x // d <= x / d, as d > 0
        return [(Fraction(1, d), Fraction(1 - d, d)), (Fraction(1, d), Fraction(0))] if isinstance(d, int) else []

    def first_to_reach(self, target: int) -> int | None:
        return target * self.divisor if isinstance(self.divisor, int) else None


@memoized
def symbol(name: str) -> Formula:
    return Formula(sympy.Symbol(name))


def from_expr(expr: Expr) -> Size:
    """The size for an expanded SymPy polynomial with integer coefficients."""
    constant, body = expr.as_coeff_Add()
    return int(constant) if body is sympy.S.Zero else Formula(body, int(constant))


def from_terms(terms: Iterable[Term]) -> Size:
    return from_expr(sympy.Add(*(sympy.Mul(coefficient, *atoms) for coefficient, atoms in terms)))


def to_expr(size: Size) -> Expr:
    return sympy.Integer(size) if isinstance(size, int) else size.expr


def floor_div(dividend: Size, divisor: Size) -> Size:
    """`dividend // divisor` in normal form.

    Dividing by 0 gives 0. That happens only at sizes where some requirement already fails, and it
    keeps every formula defined everywhere.
    """
    if isinstance(divisor, Formula):
        return _divide_by_formula(dividend, divisor)
    if divisor == 0:
        return 0
    if isinstance(dividend, int):
        return dividend // divisor
    if divisor < 0:
        return floor_div(-dividend, -divisor)
    if divisor == 1:
        return dividend
    whole, rest = divmod(dividend.constant, divisor)
    return _divide(Formula(dividend.body, rest), divisor) + whole


@memoized
def _divide(x: Formula, d: int) -> Size:
    """`x // d` for d > 1. Each rewrite holds for all integers a, b and c."""
    whole = [Term(k // d, atoms) for k, atoms in x.terms if k % d == 0]
    if whole:  # (d*a + b) // d == a + b // d
        a = from_terms(whole)
        return a + floor_div(x - a * d, d)
    g = math.gcd(d, *(term.coefficient for term in x.terms))
    if g > 1:  # (g*a + c) // (g*e) == (a + c // g) // e
        return floor_div(from_terms(Term(k // g, atoms) for k, atoms in x.terms) + x.constant // g, d // g)
    if all(term.coefficient < 0 for term in x.terms):  # -a // d == -((a + d - 1) // d)
        return -floor_div(d - 1 - x, d)
    for term in x.terms:
        if term.coefficient == 1 and (floor := term.floor) is not None and isinstance(e := floor.divisor, int):
            # (a // e + c) // d == (a + e*c) // (e*d), as e > 0
            return floor_div(floor.dividend + (x - Formula(floor)) * e, e * d)
    return FloorDiv.of(x, d)


@memoized
def _divide_by_formula(dividend: Size, divisor: Formula) -> Size:
    """Cancel a common factor, which is sound wherever the divisor is not 0."""
    if isinstance(dividend, int):
        return FloorDiv.of(dividend, divisor) if dividend else 0
    numbers = (n for x in (dividend, divisor) for n in (x.constant, *(term.coefficient for term in x.terms)))
    if (common := math.gcd(*numbers)) > 1:
        return floor_div(dividend // common, divisor // common)
    if set(_atoms(dividend.body)).isdisjoint(_atoms(divisor.body)):  # nothing can cancel, and looking is slow
        return FloorDiv.of(dividend, divisor)
    if len(divisor.terms) == 1 and divisor.is_linear and not divisor.constant:
        scale, (factor,) = divisor.terms[0]
        whole = [term for term in dividend.terms if factor in term.atoms and term.coefficient % scale == 0]
        if whole:  # (d*a + b) // d == a + b // d
            a = from_terms(Term(term.coefficient // scale, term.without(factor)) for term in whole)
            return a + floor_div(dividend - a * divisor, divisor)
    (top, bottom), restore = _as_polynomials(dividend, divisor)
    common, top, bottom = sympy.cofactors(top, bottom)
    if common.is_Integer:
        return FloorDiv.of(dividend, divisor)
    return floor_div(from_expr(top.expand().xreplace(restore)), from_expr(bottom.expand().xreplace(restore)))


@memoized
def _factors(formula: Formula) -> tuple[int, tuple[Formula, ...]]:
    (polynomial,), restore = _as_polynomials(formula)
    number, powers = sympy.factor_list(polynomial)
    found = [from_expr(base.xreplace(restore)) for base, power in powers for _ in range(power)]
    return int(number), tuple(factor for factor in found if isinstance(factor, Formula))


def _as_polynomials(*formulas: Formula) -> tuple[list[Expr], dict[Expr, Expr]]:
    """Plain polynomials for SymPy's algorithms, and the replacements that bring the atoms back."""
    atoms = dict.fromkeys(atom for formula in formulas for atom in _atoms(formula.body))
    stand_ins = {atom: sympy.Symbol(f"x{index}") for index, atom in enumerate(atoms)}
    return [formula.expr.xreplace(stand_ins) for formula in formulas], {x: atom for atom, x in stand_ins.items()}


@memoized
def _operation(kind: type[Operation], operands: tuple[Size, ...]) -> Formula:
    atom = kind(*map(to_expr, operands), evaluate=False)
    if atom.depth > limits.FORMULA_DEPTH or _weight(atom) > limits.FORMULA_TERMS:
        raise Undecided("its formula grows too large")
    return Formula(atom)


@memoized
def _sum(*bodies: Expr) -> Size:
    return from_expr(sympy.Add(*bodies))


@memoized
def _times(body: Expr, number: int) -> Expr:
    return from_terms(Term(k * number, atoms) for k, atoms in _terms(body)).body  # type: ignore[union-attr]


@memoized
def _product(a: Formula, b: Formula) -> Size:
    if len(a.terms) * len(b.terms) > limits.FORMULA_TERMS:
        raise Undecided("its formula grows too large")
    left, right = (*a.terms, Term(a.constant, ())), (*b.terms, Term(b.constant, ()))
    terms = [Term(j * k, these + those) for j, these in left for k, those in right]
    if max(len(term.atoms) for term in terms) > limits.FORMULA_DEPTH:
        raise Undecided("its formula grows too large")
    return from_terms(terms)


@memoized
def _replace(body: Expr, changes: tuple[tuple[Expr, Size], ...]) -> Size:
    def inside(x: Formula) -> Size:
        # With only the changes that bear on it, an operand that many formulas share is rebuilt once.
        own = tuple(change for change in changes if _names(change[0]) <= x.names)
        return _replace(x.body, own) + x.constant if own else x

    def rebuilt(atom: Expr) -> Size:
        for old, new in changes:
            if atom == old:
                return new
        if not isinstance(atom, Operation):
            return Formula(atom)
        operands = tuple(x if isinstance(x, int) else inside(x) for x in atom.operands)
        return Formula(atom) if operands == atom.operands else atom.apply(*operands)

    return total(product(map(rebuilt, atoms)) * k for k, atoms in _terms(body))


@memoized
def _terms(body: Expr) -> tuple[Term, ...]:
    """In an order that does not depend on the coefficients."""
    terms = []
    summands = (summand.as_coeff_Mul() for summand in sympy.Add.make_args(body))
    for coefficient, monomial in sorted(summands, key=lambda pair: _in_order(pair[1])):
        powers = (factor.as_base_exp() for factor in sympy.Mul.make_args(monomial))
        terms.append(Term(int(coefficient), tuple(base for base, power in powers for _ in range(power))))
    return tuple(terms)


def _atoms(body: Expr) -> list[Expr]:
    return [atom for term in _terms(body) for atom in term.atoms]


@memoized
def _operations(body: Expr) -> tuple[Operation, ...]:
    outermost = (atom for atom in _atoms(body) if isinstance(atom, Operation))
    found = (each for atom in outermost for part in (*(x.operations() for x in atom.formulas), [atom]) for each in part)
    return tuple(dict.fromkeys(found))


@memoized
def _names(body: Expr) -> frozenset[str]:
    atoms = _atoms(body)
    operands = [operand for atom in atoms if isinstance(atom, Operation) for operand in atom.operands]
    return names_in(*operands).union(atom.name for atom in atoms if not isinstance(atom, Operation))


@memoized
def _weight(body: Expr) -> int:
    atoms = _atoms(body)
    return len(atoms) + sum(_weight(x.body) for atom in atoms if isinstance(atom, Operation) for x in atom.formulas)
