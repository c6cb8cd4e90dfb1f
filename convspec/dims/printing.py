"""Formulas as a person would write them, in the expression syntax of a spec."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from convspec.dims.size import Size, memoized

if TYPE_CHECKING:
    from convspec.dims.formula import Expr, FloorDiv, Formula, Term

_MOST_TERMS_TO_FACTOR = 32


@memoized
def formula_text(formula: Formula) -> str:
    return _as_product(formula) or _as_one_floor(formula) or _as_sum(formula)


def _as_product(formula: Formula) -> str | None:
    """A flattened size reads better as `16*(H - 2)*(W - 2)` than multiplied out."""
    if formula.is_linear or not 1 < len(formula.terms) + bool(formula.constant) < _MOST_TERMS_TO_FACTOR:
        return None
    number, found = formula.factors()
    if len(found) < 2:
        return None
    return _signed([(number, _joined(sorted(map(grouped, found), key=_factor_order)))], 0)


def _as_sum(formula: Formula) -> str:
    summands: list[tuple[int, str]] = []
    rest: Size = formula
    while not isinstance(rest, int) and (remainder := _remainder_in(rest)):
        times, floor, rest = remainder
        text = f"{grouped(floor.dividend)} % {grouped(floor.divisor)}"
        summands.append((times, text if abs(times) == 1 else f"({text})"))
    if isinstance(rest, int):
        return _signed(summands, rest)
    for coefficient, atoms in rest.terms:
        parts = sorted(
            (_atom_text(atom, bare=len(atoms) == 1 and abs(coefficient) == 1) for atom in atoms), key=_factor_order
        )
        summands.append((coefficient, _joined(parts)))
    return _signed(summands, rest.constant)


def _remainder_in(formula: Formula) -> tuple[int, FloorDiv, Size] | None:
    """Find `k*(x - d*(x // d))`, where `k*(x % d)` is shorter."""
    for times, floor, rest in formula.remainders():
        if isinstance(rest, int) or len(rest.terms) < len(formula.terms) - 1:
            return times, floor, rest
    return None


def _as_one_floor(formula: Formula) -> str | None:
    """`(f - 1)//2` is shorter than its normal form, `(f + 1)//2 - 1`."""
    floor = term.floor if (term := _only_atom(formula)) else None
    if floor is None or not isinstance(floor.divisor, int):
        return None
    inner = floor.formulas[0]
    return f"{grouped(inner + formula.constant * floor.divisor)}//{floor.divisor}" if inner.constant else None


def _only_atom(formula: Formula) -> Term | None:
    """Its term, if `formula` is one atom plus a number."""
    first, *others = formula.terms
    return first if first.coefficient == 1 and len(first.atoms) == 1 and not others else None


def _signed(summands: list[tuple[int, str]], constant: int) -> str:
    pieces = [(k < 0, text if abs(k) == 1 else f"{abs(k)}*{text}") for k, text in sorted(summands, key=_summand_order)]
    if constant:
        pieces.insert(0 if constant > 0 and pieces[0][0] else len(pieces), (constant < 0, str(abs(constant))))
    (negative, first), *others = pieces
    if negative:  # -H//2 would divide the negated H
        first = f"-({first})" if "//" in first or "%" in first else f"-{first}"
    return first + "".join(f" {'-' if minus else '+'} {text}" for minus, text in others)


def _summand_order(summand: tuple[int, str]) -> tuple[bool, bool, str]:
    coefficient, text = summand
    return coefficient < 0, abs(coefficient) != 1, text


def _factor_order(text: str) -> tuple[bool, str]:
    return not text.isidentifier(), text.lstrip("(")


def _joined(parts: list[str]) -> str:
    powers = ((text, len(list(same))) for text, same in groupby(parts))
    return "*".join(text if power == 1 else f"{text}**{power}" for text, power in powers)


def _atom_text(atom: Expr, bare: bool) -> str:
    if atom.is_Symbol:
        return str(atom.name)
    return f"({atom.text()})" if atom.is_infix and not bare else str(atom.text())


def grouped(size: Size) -> str:
    """`size`, in brackets unless it is a name, a number or one call."""
    if isinstance(size, int):
        stands_alone = size >= 0
    else:
        stands_alone = (term := _only_atom(size)) is not None and term.floor is None and not size.constant
    return str(size) if stands_alone else f"({size})"
