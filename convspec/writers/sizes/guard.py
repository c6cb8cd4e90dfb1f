"""A module with no imports that defines `accepts` and `fit`, as `ValidSizes` has them."""

from __future__ import annotations

from convspec import limits
from convspec.analysis.sizes import ValidSizes
from convspec.analysis.ties import Tie, ties_in
from convspec.dims import Size, cases, formula, operations
from convspec.dims.condition import Junction, Open
from convspec.dims.printing import grouped
from convspec.dims.ranges import as_ranges
from convspec.writers.code.syntax import CallCode, Keyword, bracketed, laid_out, literal

_EXTREMES = {operations.Greater: "max", operations.Lesser: "min"}

_NEXT = '''
def _next(name, size):
    """The least value from `size` up that is in one of the ranges, or None."""
    if name not in RANGES:
        raise TypeError(f"there is no free size {name!r}, only {list(RANGES)}")
    found = []
    for first, last, step in RANGES[name]:
        value = max(first, size + (first - size) % step)
        if last is None or value <= last:
            found.append(value)
    return min(found, default=None)
'''

_APART = '''
def accepts(**sizes):
    """Whether the network works at these sizes."""
    return sizes == {name: _next(name, size) for name, size in sizes.items()}


def fit(**sizes):
    """The least working sizes that are no smaller: pad the input up to these."""
    found = {name: _next(name, size) for name, size in sizes.items()}
    if None in found.values():
        raise ValueError(f"no sizes from {sizes} up work")
    return found
'''

_TIED = '''
def accepts(**sizes):
    """Whether the network works at these sizes."""
    alone = {name: _next(name, size) for name, size in sizes.items()}
    return sizes == alone and _remedies(sizes) is None


def fit(**sizes):
    """The least working sizes that are no smaller: pad the input up to these.

    Where there is a choice, they are the ones with the least product.
    """
    pending, seen = set(), set()

    def add(at_least):
        point = tuple(_next(name, size) for name, size in at_least.items())
        if None not in point and point not in seen:
            product = 1
            for size in point:
                product *= size
            seen.add(point)
            pending.add((product, point))

    add(sizes)
    while pending and len(seen) <= MOST_TRIES:
        pending.remove(best := min(pending))
        found = dict(zip(sizes, best[1]))
        if (remedies := _remedies(found)) is None:
            return found
        for name in found.keys() & remedies:
            add({**found, name: found[name] + 1})
    work = "were found to work" if pending else "work"
    raise ValueError(f"no sizes from {sizes} up {work}")


def _remedies(sizes):
    """The sizes of which one has to grow, or None if every tie holds."""
    known = {**LEAST_BATCH, **sizes}
    for names, holds, remedies in TIES:
        if sizes.keys() & names:
            if missing := [name for name in names if name not in known]:
                raise TypeError(f"these sizes depend on {missing}, so give that too")
            if not holds(known):
                return remedies
    return None
'''

_SINGLE = '''
def _single(value):
    """Rounded to a 32-bit float."""
    cell = memoryview(bytearray(4)).cast("f")
    cell[0] = value
    return cell[0]
'''


def write(found: ValidSizes) -> str:
    members = {name: found.meant(name) for name in found.values}
    ranges = (Keyword(f"{literal(name)}: ", bracketed(as_ranges(each))) for name, each in members.items())
    lines = [
        "# The values of each size, as (first, last, step). None stands for no end.",
        *laid_out(CallCode("", tuple(ranges), "{}"), 0, "RANGES = "),
    ]
    ties = [line for tie in ties_in(found.together, members) for line in _tie(tie)]
    functions = [_TIED if ties else _APART, _NEXT]
    if ties:
        batch = f"{literal(found.batch)}: {members[found.batch].min}" if found.batch else ""
        lines += [
            "# Some sizes, what they must satisfy together, and which can grow to mend that.",
            *("TIES = [", *ties, "]"),
            f"LEAST_BATCH = {{{batch}}}  # stands in for a batch that is left out",
            f"MOST_TRIES = {limits.FIT_STEPS:_}",
        ]
        functions += [_SINGLE] * any("_single(" in line for line in ties)
    return "\n\n".join(["\n".join(lines), *functions]).replace("\n\n\n\n", "\n\n\n")


def _tie(tie: Tie) -> list[str]:
    parts = literal(sorted(tie.condition.names)), f"lambda s: {_condition(tie.condition)}", literal(tie.remedies)
    return laid_out(CallCode("", parts), 1, after=",")


def _condition(condition: Open) -> str:
    if isinstance(condition, Junction):
        return "(" + (" and " if condition.every else " or ").join(map(_condition, condition.parts)) + ")"
    return str(condition._replace(value=_in_python(condition.value)))  # type: ignore[arg-type]


def _in_python(size: Size) -> Size:
    """The same sum of products, whose factors print as Python that reads the sizes from `s`."""

    def text(atom: formula.Expr) -> str:
        if not isinstance(atom, formula.Operation):
            return f"s[{literal(atom.name)}]"
        operands = [grouped(_in_python(each)) for each in atom.operands]
        first, last = operands[0], operands[-1]
        match atom:
            case formula.FloorDiv(divisor=int()):
                return f"({first} // {last})"
            case formula.FloorDiv():
                return f"({first} // {last} if {last} else 0)"
            case operations.Isqrt():
                return f"int(max({first}, 0) ** 0.5)"
            case operations.FloatProduct(bits=64):
                return f"int({first} * {atom.scale} // 1)"
            case operations.FloatProduct():
                return f"int(_single(_single({first}) * _single({atom.scale})) // 1)"
            case cases.Where(condition=condition) if not isinstance(condition, bool):
                return f"({operands[2]} if {_condition(condition)} else {last})"
            case cases.Where():
                return operands[2] if atom.condition else last
        return f"{_EXTREMES[type(atom)]}({first}, {last})"

    if isinstance(size, int):
        return size
    return size.replaced({atom: formula.symbol(text(atom)) for term in size.terms for atom in term.atoms})
