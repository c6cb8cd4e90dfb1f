"""Sizes, conditions on them, and the procedure that decides those conditions.

Importing this package does not import SymPy: only making a `symbol` does.
"""

from convspec.dims import functions, size
from convspec.dims.condition import Condition, all_of, any_of, negated
from convspec.dims.functions import symbol
from convspec.dims.guarded import for_plugins
from convspec.dims.size import NotFixed, Shape, Size, Undecided, shape_text

at_least = for_plugins(functions.at_least)
at_most = for_plugins(functions.at_most)
divisible = for_plugins(functions.divisible)
equal = for_plugins(functions.equal)
unequal = for_plugins(functions.unequal)
ceil_div = for_plugins(size.ceil_div)
evaluate = for_plugins(size.evaluate)
fixed = for_plugins(size.fixed)
maximum = for_plugins(functions.maximum)
minimum = for_plugins(functions.minimum)
names_in = for_plugins(size.names_in)
product = for_plugins(size.product)
scaled = for_plugins(functions.scaled)
simplest = for_plugins(size.simplest)
substitute = for_plugins(size.substitute)
total = for_plugins(size.total)

__all__ = [
    "Condition",
    "NotFixed",
    "Shape",
    "Size",
    "Undecided",
    "all_of",
    "any_of",
    "at_least",
    "at_most",
    "ceil_div",
    "divisible",
    "equal",
    "evaluate",
    "fixed",
    "maximum",
    "minimum",
    "names_in",
    "negated",
    "product",
    "scaled",
    "shape_text",
    "simplest",
    "substitute",
    "symbol",
    "total",
    "unequal",
]
