"""Writes the fixes that are no other value for an option: a call that was left out, or one of the wrong kind.

Each gives None where the code is not of a form that it can edit. The edits have yet to be checked.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from itertools import permutations

from convspec.diagnostics import Fix, Span, TextEdit
from convspec.diagnostics.words import listed
from convspec.graph import Origin
from convspec.readers.python.arithmetic import is_literal
from convspec.readers.python.edits import as_code, line_of, one_line
from convspec.readers.python.syntax import PythonFile, arguments, called, file_at

_PRIMARY = ast.Name | ast.Attribute | ast.Subscript | ast.Call
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}


def renamed(origin: Origin, name: str) -> Fix | None:
    """Another function or class in place of this one, with the same arguments."""
    if (found := _call(origin)) is None:
        return None
    file, call = found
    end = file.span_of(call.func).end
    edit = TextEdit(end._replace(column=end.column - len(called(call))), name)
    return _fix([edit], origin) if isinstance(call.func, ast.Attribute) else None


def along_axis_1(origin: Origin) -> Fix | None:
    """Give axis 1 to a `flatten` or a `cat`, which otherwise take the batch's."""
    if origin.is_module or (found := _call(origin)) is None:
        return None
    file, call = found
    given = [*call.args[_takes_its_tensor(call) :], *(each.value for each in call.keywords)]
    if given:
        return _fix([TextEdit(file.span_of(given[0]), "1")], origin) if is_literal(given[0]) else None
    edit = file.appended(call, "1" if called(call) == "flatten" else "dim=1")
    return _fix([edit], origin)


def with_any_batch(origin: Origin) -> Fix | None:
    """Write the real batch in a `view` whose first size is a number or a constant."""
    if origin.is_module or (found := _call(origin)) is None:
        return None
    file, call = found
    tensor, sizes = _tensor_of(call), call.args[_takes_its_tensor(call) :]
    sizes = getattr(sizes[0], "elts", sizes) if sizes else []
    if len(sizes) < 2 or isinstance(sizes[0], ast.Starred):
        return None
    first, *rest = sizes
    batch = f"{tensor.id}.size(0)" if isinstance(tensor, ast.Name) else "-1"
    is_clear = batch != "-1" or batch not in map(ast.unparse, rest)
    return _fix([TextEdit(file.span_of(first), batch)], origin) if is_clear else None


def flattened_before(origin: Origin) -> Fix | None:
    return _put_before(origin, "Flatten()", "{x}.flatten(1)")


def pooled_before(origin: Origin, rank: int) -> Fix | None:
    return _put_before(origin, f"AdaptiveAvgPool{rank}d(1)", f"{{F}}.adaptive_avg_pool{rank}d({{x}}, 1)")


def reordered_before(origin: Origin, method: str) -> Fix | None:
    return _put_before(origin, None, f"{{x}}.{method}")


def _put_before(origin: Origin, module: str | None, template: str) -> Fix | None:
    """A `module` before this one in a `Sequential`, or else the `template` around the tensor that this call takes."""
    if origin.span is None:
        return None
    if (built := _call(origin)) and origin.is_module:
        file, call = built
        span = file.span_of(call)
        outer = file.expression(around) if (around := file.call_around(span)) else None
        if isinstance(outer, ast.Call) and called(outer) == "Sequential" and call in outer.args:
            prefix, lead = file.path_to("torch.nn"), file.lines[span.line - 1][: span.column - 1]
            gap = file.newline + lead if lead.isspace() else " "
            message = f"put `{prefix}.{module}` before `{one_line(file.text(span))}` on {line_of(span, origin.span)}"
            return Fix(message, (TextEdit(span.start, f"{prefix}.{module},{gap}"),)) if prefix and module else None
    file = file_at(origin.span)
    use = file.expression(origin.span)
    if not isinstance(use, ast.Call) or origin.span == next(iter(origin.declared_at), None):
        return None
    tensor = next(iter(use.args), None) if origin.is_module else _tensor_of(use)
    functional = file.path_to("torch.nn.functional")
    if tensor is None or ("{F}" in template and not functional):
        return None
    text = file.text(file.span_of(tensor))
    text = text if isinstance(tensor, _PRIMARY) or "{x}." not in template else f"({text})"
    return _fix([TextEdit(file.span_of(tensor), template.format(x=text, F=functional))], origin)


def _call(origin: Origin) -> tuple[PythonFile, ast.Call] | None:
    """The call that builds the module, or that is the operator."""
    if origin.written is None:
        return None
    call = (file := file_at(origin.written)).expression(origin.written)
    return (file, call) if isinstance(call, ast.Call) and called(call) == origin.kind else None


def _takes_its_tensor(call: ast.Call) -> bool:
    """Whether it is `torch.flatten(x)`, and not `x.flatten()`."""
    return not isinstance(call.func, ast.Attribute) or ast.unparse(call.func.value) == "torch"


def _tensor_of(call: ast.Call) -> ast.expr | None:
    return next(iter(call.args), None) if _takes_its_tensor(call) else getattr(call.func, "value", None)


def _fix(edits: Sequence[TextEdit], origin: Origin) -> Fix:
    return Fix(as_code(edits, origin), tuple(edits))


# Merges


def resized(merges: Sequence[tuple[Origin, tuple[int, int]]]) -> Fix | None:
    """At each merge, resize the first of two operands to the second."""
    found = []
    for origin, reads in {origin.span: (origin, reads) for origin, reads in merges}.values():
        if origin.span is None or origin.declared_at or (edit := _interpolated(origin.span, *reads)) is None:
            return None
        found.append(edit)
    if any(a.span.holds(b.span) for a, b in permutations(found, 2)):
        return None
    (span, text), *others = found
    also = f", and likewise on {listed(dict.fromkeys(line_of(edit.span, span) for edit in others))}" if others else ""
    return Fix(f"write `{one_line(text)}` in place of `{one_line(file_at(span).text(span))}`{also}", (*sorted(found),))


def _interpolated(span: Span, source: int, target: int) -> TextEdit | None:
    file = file_at(span)
    merge = file.operation(span)
    operands = _operands(merge)
    if max(source, target) >= len(operands):
        return None
    # The other operand is named twice, so working it out must do nothing.
    if not isinstance(operands[target], _PRIMARY) or any(
        isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(operands[target])
    ):
        return None
    operand = operands[source]
    old, like = (file.text(file.span_of(each)) for each in (operand, operands[target]))
    if isinstance(operand, ast.Call) and called(operand) == "interpolate" and "scale_factor" in arguments(operand, ()):
        factor = next(each for each in operand.keywords if each.arg == "scale_factor")
        return TextEdit(file.span_of(factor), f"size={like}.shape[2:]")
    if (functional := file.path_to("torch.nn.functional")) is None:
        return None
    new = f"{functional}.interpolate({old}, size={like}.shape[2:])"
    if isinstance(merge, ast.AugAssign) and source == 0:
        return TextEdit(span, f"{old} = {new} {sign} {like}") if (sign := _SIGNS.get(type(merge.op))) else None
    return TextEdit(file.span_of(operand), new)


def _operands(merge: ast.AST | None) -> Sequence[ast.expr]:
    found: Sequence[ast.expr] = ()
    if isinstance(merge, ast.BinOp):
        found = merge.left, merge.right
    elif isinstance(merge, ast.AugAssign):
        found = merge.target, merge.value
    elif isinstance(merge, ast.Call) and merge.args and isinstance(merge.args[0], ast.Tuple | ast.List):
        found = merge.args[0].elts
    elif isinstance(merge, ast.Call) and ast.unparse(merge.func) in ("torch.add", "torch.sub", "torch.mul"):
        found = merge.args
    return () if any(isinstance(each, ast.Starred) for each in found) else found
