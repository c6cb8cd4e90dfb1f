"""The shape that an Einstein summation gives, which is the same in every framework."""

from __future__ import annotations

import re
from collections.abc import Sequence

from convspec.diagnostics.words import counted, shortened
from convspec.dims import Shape, equal
from convspec.readers.importing.context import RuleContext

_TERM = r"[a-zA-Z]*\.?[a-zA-Z]*"


def einsum_shape(context: RuleContext, equation: str, shapes: Sequence[Shape]) -> Shape:
    left, arrow, right = equation.replace(" ", "").replace("...", ".").partition("->")
    terms, shown = left.split(","), shortened(equation)
    is_whole = len(terms) == len(shapes) and all(re.fullmatch(_TERM, term) for term in terms)
    context.require(is_whole, "`{equation}` is not for " + counted(len(shapes), "operand"), equation=shown)
    sizes: dict[str, list[Shape]] = {}
    for term, shape in zip(terms, shapes, strict=True):
        rest = len(shape) - len(term.replace(".", ""))
        fits = rest >= 0 if "." in term else rest == 0
        context.require(fits, "`{term}` does not fit {shape}", term=term.replace(".", "..."), shape=shape)
        own: dict[str, Shape] = {}
        for letter in term:
            count = rest if letter == "." else 1
            part, shape = shape[:count], shape[count:]
            for a, b in zip(own.setdefault(letter, part), part, strict=True):
                message = f"the axes that are called `{letter}` must be the same, but are {{a}} and {{b}}"
                context.require(equal(a, b), message, a=a, b=b)
        for letter, part in own.items():
            sizes.setdefault(letter, []).append(part)
    right = right if arrow else "".join(sorted(letter for letter in sizes if letter == "." or left.count(letter) == 1))
    known = len({*right}) == len(right) and {*right} <= {*sizes, "."}
    context.require(known, "the output of `{equation}` must name axes of the operands, each once", equation=shown)
    whole = {letter: context.broadcast(*parts) for letter, parts in sizes.items()}
    return tuple(size for letter in right for size in whole.get(letter, ()))
