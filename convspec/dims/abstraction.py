"""Names that stand for products and roots of several sizes.

Much of what a model asks of its number of tokens, `H*W`, or of that number's root, is a question about one name.
"""

from __future__ import annotations

from convspec.dims.bounds import bounds
from convspec.dims.condition import Condition, Junction
from convspec.dims.formula import Expr, Formula, Operation, symbol
from convspec.dims.operations import Isqrt
from convspec.dims.size import Size, memoized, names_in, product, substitute, total

_MEANINGS: dict[str, Formula] = {}
"""Each name is its formula's text in brackets, so it never means two things."""


def meanings(names: frozenset[str]) -> dict[str, Formula]:
    return {name: _MEANINGS[name] for name in sorted(names) if name in _MEANINGS}


@memoized
def abstracted(size: Size) -> Size:
    """`size` with a name for each root, and each product, of more than one name."""
    if isinstance(size, int) or len(size.names) < 2:
        return size
    return total(_term(atoms) * coefficient for coefficient, atoms in size.terms) + size.constant


def abstracted_condition(condition: Condition) -> Condition:
    if isinstance(condition, bool):
        return condition
    if isinstance(condition, Junction):
        return condition.with_parts(map(abstracted_condition, condition.parts))
    return condition.with_value(abstracted(condition.value))


def restored(size: Size) -> Size:
    return substitute(size, meanings(names_in(size)))


def _term(atoms: tuple[Expr, ...]) -> Size:
    factors = list(map(_atom, atoms))
    is_product = len(atoms) > 1 and factors == list(map(Formula, atoms)) and len(names_in(*factors)) > 1
    return _named(product(factors)) if is_product else product(factors)


def _atom(atom: Expr) -> Size:
    if not isinstance(atom, Operation) or len(Formula(atom).names) < 2:
        return Formula(atom)
    return _named(Formula(atom)) if isinstance(atom, Isqrt) else atom.apply(*map(abstracted, atom.operands))


def _named(size: Size) -> Size:
    if isinstance(size, int) or bounds(size)[0] < 0:  # a name is never negative
        return size
    _MEANINGS[name := f"[{size}]"] = size
    return symbol(name)
