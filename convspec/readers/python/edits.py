"""Writes changes to a model's layers as Python: in words, and as edits where one place in the code can say them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from convspec.diagnostics import Fix, Span, TextEdit
from convspec.diagnostics.words import listed, quoted, shortened
from convspec.graph import Node, Origin
from convspec.layers.spelling import shortest
from convspec.readers.python import arithmetic
from convspec.readers.python.syntax import PythonFile, called, file_at

Changes = Mapping[Node, Mapping[str, Any]]
"""New options for layers."""

_LONGEST_CALL = 90
_MOST_NAMED = 3
_FUNCTIONAL = "torch.nn.functional"


class _NoEdit(Exception):
    """The message says why, as a clause, if that is worth saying."""


class Wordings(NamedTuple):
    """Two ways to give one change."""

    as_code: Fix | None
    """Its edits have yet to be checked."""
    as_advice: str


def can_write(node: Node, options: Mapping[str, Any]) -> bool:
    """Whether the layer, as its author has it, takes these values at all."""

    def takes(value: Any) -> bool:
        if isinstance(value, list):  # one number for each axis, and the same on both sides
            return node.type != "pad" and not any(isinstance(item, list | str) for item in value)
        return not isinstance(value, str) or (value == "same" and node.type in ("conv1d", "conv2d", "conv3d"))

    return all(key in node.origin.spellings and takes(shortest(key, value)) for key, value in options.items())


def with_options(changes: Changes, others: Iterable[Node], failing: Origin) -> Wordings:
    """`others` are the layers that are known, of which some may be built by the same code."""
    changes = {
        node: {key: shortest(key, 0 if value is None else value) for key, value in options.items()}
        for node, options in changes.items()
    }
    advice = _advice(changes)
    try:
        _require_unshared(changes, others)
        edits: dict[TextEdit, str] = {}
        for node, options in changes.items():
            for key, value in options.items():
                told = "" if key.startswith("in_") or key == "shape" else _keyword(node, key, value)
                edits = {**dict.fromkeys(_edits(node, key, value), told), **edits}
        if not edits:
            raise _NoEdit
    except _NoEdit as why:
        return Wordings(None, f"{advice}; {why}" if why.args else advice)
    message = _as_code([*edits], failing)
    unseen = dict.fromkeys(told for told in edits.values() if told and told.partition("=")[0] + "=" not in message)
    return Wordings(Fix(message + (f", for {quoted(unseen)}" if unseen else ""), tuple(sorted(edits))), advice)


def _keyword(node: Node, key: str, value: Any) -> str:
    return f"{node.origin.spellings[key]}={arithmetic.literal(value)}"


def _advice(changes: Changes) -> str:
    """Which layer needs what."""
    alike: dict[tuple[str, str], dict[str | None, str]] = {}
    for node, options in changes.items():
        verb = "call" if node.origin.name == node.origin.kind else "build"
        needs = quoted(_keyword(node, key, value) for key, value in options.items() if key != "shape")
        sizes = ", ".join("..." if size is None else str(size) for size in options.get("shape", ()))
        alike.setdefault((verb, needs or f"the shape ({sizes})"), {}).setdefault(node.origin.name, f"`{node.path}`")
    clauses = []
    for (verb, needs), by_name in alike.items():
        names = [*by_name.values()]
        if len(names) > _MOST_NAMED + 1:
            names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more like them"]
        clauses.append(f"{verb} {listed(names)} with {needs}")
    return ", and ".join(clauses)


def _require_unshared(changes: Changes, others: Iterable[Node]) -> None:
    places = {(node.origin.declared(key), key) for node, options in changes.items() for key in options}
    changed = {node.path for node in changes}
    for other in others:
        for span, key in places if other.path not in changed else ():
            if span and key in other.origin.spellings and other.origin.declared(key) == span:
                raise _NoEdit(f"{_line(span)} is for other layers too")


def _edits(node: Node, key: str, value: Any) -> Iterator[TextEdit]:
    span = node.origin.declared(key)
    if span is None or node.layer is None:
        raise _NoEdit
    file = file_at(span)
    if key not in node.origin.options:
        yield _added(file, span, node, _keyword(node, key, value))
        return
    old, parts = shortest(key, node.layer.option(key)), _parts(node)
    if key == "shape":
        found = _reshaped(file, node, old, value)
    else:
        written = file.expression(span)
        found = (
            arithmetic.replacements(written, old, value, parts) if written and file.span_of(written) == span else None
        )
    if found is None:
        raise _NoEdit(f"that comes from `{shortened(_one_line(file.text(span)))}` on {_line(span)}")
    yield from (TextEdit(file.span_of(part), text) for part, text in found.items())


def _added(file: PythonFile, span: Span, node: Node, keyword: str) -> TextEdit:
    call = file.expression(span)
    if not isinstance(call, ast.Call) or called(call) != node.origin.kind:
        raise _NoEdit
    given = [*call.args, *call.keywords]
    if not given or any(isinstance(each, ast.Starred) or getattr(each, "arg", "") is None for each in given):
        raise _NoEdit
    last = max(map(file.span_of, given))
    closing = file.text(last.end.to(span))
    if closing.count(")") > 1:  # the last argument is in brackets of its own
        last = span._replace(end_column=span.end_column - 1)
    return TextEdit(last.end, f", {keyword}")


def _reshaped(file: PythonFile, node: Node, old: Sequence[Any], new: Sequence[Any]) -> arithmetic.Replacements | None:
    call = file.expression(node.origin.span) if node.origin.span else None
    sizes = [each for each in getattr(call, "args", ()) if node.origin.options["shape"].holds(file.span_of(each))]
    sizes = sizes[0].elts if len(sizes) == 1 and isinstance(sizes[0], ast.Tuple | ast.List) else sizes
    return arithmetic.each_of(sizes, old, new, _parts(node)) if len(sizes) == len(old) == len(new) else None


def _parts(node: Node) -> list[int]:
    """The sizes that were flattened, or the channels that were joined, to give a layer's input."""
    source: Node | None = node
    while source and source.inputs and source.type not in ("flatten", "reshape", "concat"):
        before = source.inputs[0]
        source = before.node if source is node or before.shape == source.outputs[0].shape else None
    shapes = source.input_shapes if source else []
    sizes = [size for shape in shapes for size in (shape[1:2] if len(shapes) > 1 else shape[1:])]
    return [size for size in sizes if isinstance(size, int)]


def resized(merges: Sequence[tuple[Origin, tuple[int, int]]], advice: str) -> Wordings:
    """At each merge, resize the first of two operands to the second."""
    edits = []
    for origin, reads in {origin.span: (origin, reads) for origin, reads in merges}.values():
        if origin.span is None or origin.declared_at or (edit := _interpolated(origin.span, *reads)) is None:
            return Wordings(None, advice)
        edits.append(edit)
    (span, text), *others = edits
    if any(a.span.holds(b.span) for a, b in permutations(edits, 2)):
        return Wordings(None, advice)
    also = f", and likewise on {listed(dict.fromkeys(_line(edit.span, span) for edit in others))}" if others else ""
    return Wordings(
        Fix(f"write `{_one_line(text)}` for `{_one_line(file_at(span).text(span))}`{also}", tuple(sorted(edits))),
        advice,
    )


def _interpolated(span: Span, source: int, target: int) -> TextEdit | None:
    file = file_at(span)
    statement = file.statement(span)
    merge = (
        statement if isinstance(statement, ast.AugAssign) and file.span_of(statement) == span else file.expression(span)
    )
    operands = _operands(merge)
    functional = _functional(file)
    if max(source, target) >= len(operands) or functional is None:
        return None
    # The other operand is named twice, so working it out must do nothing.
    if not isinstance(operands[target], ast.Name | ast.Attribute | ast.Subscript) or any(
        isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(operands[target])
    ):
        return None
    old, like = (file.text(file.span_of(operands[index])) for index in (source, target))
    new = f"{functional}.interpolate({old}, size={like}.shape[2:])"
    if isinstance(merge, ast.AugAssign) and source == 0:
        sign = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}.get(type(merge.op))
        return TextEdit(span, f"{old} = {new} {sign} {like}") if sign else None
    return TextEdit(file.span_of(operands[source]), new)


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


def _functional(file: PythonFile) -> str | None:
    """The shortest way in which the file's own imports reach `torch.nn.functional`."""
    names: dict[str, str] = {}
    for node in (node for node in file.nodes if isinstance(node, ast.Import | ast.ImportFrom) and not node.col_offset):
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                names[alias.asname or alias.name] = f"{node.module}.{alias.name}"
            else:
                top = alias.name.partition(".")[0]
                names[alias.asname or top] = alias.name if alias.asname else top
    ways = (
        name + _FUNCTIONAL.removeprefix(full)
        for name, full in names.items()
        if f"{_FUNCTIONAL}.".startswith(f"{full}.")
    )
    return min(ways, key=len, default=None)


def as_reshape(origin: Origin) -> Fix | None:
    """A `view` that is made a `reshape`, which copies if it must."""
    call = file_at(origin.span).expression(origin.span) if origin.span and not origin.declared_at else None
    if origin.span is None or not isinstance(call, ast.Call) or not called(call).startswith("view"):
        return None
    end = file_at(origin.span).span_of(call.func).end
    edit = TextEdit(end._replace(column=end.column - len(called(call))), called(call).replace("view", "reshape"))
    return Fix(f"{_as_code([edit], origin)}, which copies if it must", (edit,))


def _as_code(edits: Sequence[TextEdit], failing: Origin) -> str:
    """Each call that changes, as it will read."""
    calls: dict[Span, list[TextEdit]] = {}
    for edit in sorted(edits):
        calls.setdefault(file_at(edit.span).call_around(edit.span) or edit.span, []).append(edit)
    clauses = []
    for span, own in calls.items():
        file = file_at(span)
        text = _one_line(file.text(span, own))
        if len(text) > _LONGEST_CALL or "#" in text:
            around = own[0].span.to(own[-1].span)
            was = _one_line(file.text(around))
            text = _one_line(file.text(around, own)).lstrip(", ") + (f"` for `{was}" if was else "")
        is_shown = (
            len(calls) == 1
            and span.line == getattr(failing.written, "line", 0)
            and span.file == getattr(failing.written, "file", "")
        )
        clauses.append(f"`{text}`" + ("" if is_shown else f" on {_line(span, failing.span)}"))
    if len(clauses) > _MOST_NAMED:
        clauses[_MOST_NAMED - 1 :] = [f"likewise in {len(clauses) - _MOST_NAMED + 1} more places"]
    return f"write {listed(clauses)}"


def _line(span: Span, seen_from: Span | None = None) -> str:
    return f"line {span.line}" + (f" of {span.file}" if seen_from and seen_from.file != span.file else "")


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("( ", "(").replace(", )", ")").replace(" )", ")")
