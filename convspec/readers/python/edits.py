"""Writes other options for a model's layers as Python: in words, and as edits where one place can say them."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from convspec.diagnostics import Fix, Span, TextEdit
from convspec.diagnostics.words import listed, quoted, shortened
from convspec.graph import Node, Origin, Tensor
from convspec.layers.spelling import shortest
from convspec.readers.python import arithmetic
from convspec.readers.python.syntax import PythonFile, called, file_at

Changes = Mapping[Node, Mapping[str, Any]]
"""New options for layers."""

_LONGEST_CALL = 90
_MOST_NAMED = 3


class _NoEdit(Exception):
    """The message says why, as a clause, if that is worth saying."""


class Wordings(NamedTuple):
    """Two ways to give one change."""

    as_code: Fix | None
    """Its edits have yet to be checked."""
    as_advice: str


def can_write(node: Node, options: Mapping[str, Any]) -> bool:
    """Whether the layer, as its author has it, takes these values at all."""

    def takes(key: str, value: Any) -> bool:
        if key == "padding" and node.layer and node.layer.dialect.name == "keras":
            return value in ("same", "valid")
        if isinstance(value, list):  # one number for each axis, and the same on both sides
            return node.type != "pad" and not any(isinstance(item, list | str) for item in value)
        return not isinstance(value, str) or (value == "same" and node.type in ("conv1d", "conv2d", "conv3d"))

    return all(key in node.origin.spellings and takes(key, shortest(key, value)) for key, value in options.items())


def with_options(changes: Changes, known: Collection[Node], failing: Origin) -> Wordings:
    """How to write new options. There is no edit if another layer that is `known` is built by the same code."""
    changes = {node: dict(_differences(node, options)) for node, options in changes.items()}
    advice = _advice(changes)
    try:
        _require_unshared(changes, known)
        edits: dict[TextEdit, tuple[str, Any]] = {}
        for node, options in changes.items():
            for key, value in options.items():
                for edit in _edits(node, key, value, known):
                    edits.setdefault(edit, (node.origin.spellings[key], value))
        if not edits:
            raise _NoEdit
    except _NoEdit as why:
        return Wordings(None, f"{advice}; {why}" if why.args else advice)
    message = as_code([*edits], failing)
    # A number that is given by position does not say what it is. The count at fault has been named already.
    unnamed = dict.fromkeys(
        f"{name}={arithmetic.literal(value)}"
        for name, value in edits.values()
        if f"{name}=" not in message and not name.startswith(("in_", "num_")) and not name.endswith("shape")
    )
    return Wordings(Fix(message + (f" ({quoted(unnamed)})" if unnamed else ""), (*sorted(edits),)), advice)


def with_count(origin: Origin, option: str, old: int, new: int, parts: Sequence[int]) -> Wordings:
    """`with_options`, for one count of a module that is no layer of the graph, as a recurrent one is."""
    advice = f"build `{origin.name}` with `{origin.spellings[option]}={new}`"
    try:
        edits = (*_replaced(origin.options[option], old, new, parts),) if option in origin.options else ()
    except _NoEdit as why:
        return Wordings(None, f"{advice}; {why}")
    return Wordings(Fix(as_code(edits, origin), edits) if edits else None, advice)


def _differences(node: Node, options: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        old = shortest(key, node.layer.option(key)) if node.layer else None
        new = shortest(key, 0 if value is None else value)
        if new != (0 if old in (None, "valid") else old):
            yield key, new


def _advice(changes: Changes) -> str:
    """Which layer needs what."""
    alike: dict[tuple[str, str], dict[str | None, str]] = {}
    for node, options in changes.items():
        spelt = node.origin.spellings
        needs = quoted(f"{spelt[key]}={arithmetic.literal(value)}" for key, value in options.items() if key != "shape")
        sizes = ", ".join("..." if size is None else str(size) for size in options.get("shape", ()))
        what = "build" if node.origin.is_module else "call", needs or f"the shape ({sizes})"
        if options:
            alike.setdefault(what, {}).setdefault(node.origin.name, f"`{node.path}`")
    clauses = []
    for (verb, needs), by_name in alike.items():
        names = [*by_name.values()]
        if len(names) > _MOST_NAMED + 1:
            names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more like them"]
        clauses.append(f"{verb} {listed(names)} with {needs}")
    return ", and ".join(clauses)


def _require_unshared(changes: Changes, known: Collection[Node]) -> None:
    places = {(node.origin.declared(key), key, node.type) for node, options in changes.items() for key in options}
    changed = {node.path for node in changes}
    for other in known:
        for span, key, kind in places if other.path not in changed else ():
            if span and other.type == kind and other.origin.declared(key) == span:
                raise _NoEdit(f"{line_of(span)} is for other layers too")


def _edits(node: Node, key: str, value: Any, known: Collection[Node]) -> Iterator[TextEdit]:
    span = node.origin.declared(key)
    if span is None or node.layer is None:
        raise _NoEdit
    old = shortest(key, node.layer.option(key))
    if key not in node.origin.options:
        name = node.origin.spellings[key]
        # A block's shortcut takes the block's stride, whatever that is in this use.
        variable = _as_its_neighbour(span, name) if key == "stride" else None
        yield _added(span, node, f"{name}={variable or arithmetic.literal(value)}")
    elif key == "shape":
        yield from _written(span, _reshaped(file_at(span), node, old, value))
    else:
        readers = (other for other in known if key == "units" and other.type == "reshape" and other.index > node.index)
        unflattened = next((other.layer.option("shape")[1:] for other in readers if other.layer), None)
        yield from _replaced(span, old, value, _numbers(unflattened) if unflattened else parts_of(node.inputs[0]))


def _replaced(span: Span, old: Any, new: Any, parts: Sequence[int]) -> list[TextEdit]:
    file = file_at(span)
    written = file.expression(span)
    is_exact = written is not None and file.span_of(written) == span
    return _written(span, arithmetic.replacements(written, old, new, parts) if written and is_exact else None)


def _written(span: Span, found: arithmetic.Replacements | None) -> list[TextEdit]:
    file = file_at(span)
    if found is None:
        raise _NoEdit(f"{line_of(span)} now gives it `{shortened(one_line(file.text(span)))}`")
    return [TextEdit(file.span_of(part), text) for part, text in found.items()]


def _as_its_neighbour(span: Span, name: str) -> str | None:
    """`stride`, where the same function has a parameter of that name and passes it to another layer."""
    function = file_at(span).function_around(span)
    if function is None or all(each.arg != name for each in function.args.args):
        return None
    calls = (each for each in ast.walk(function) if isinstance(each, ast.Call))
    given = (each for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords)))
    return name if any(isinstance(each, ast.Name) and each.id == name for each in given) else None


def _added(span: Span, node: Node, keyword: str) -> TextEdit:
    call = file_at(span).expression(span)
    if not isinstance(call, ast.Call) or called(call) != node.origin.kind:
        raise _NoEdit
    if any(isinstance(each, ast.Starred) or getattr(each, "arg", "") is None for each in (*call.args, *call.keywords)):
        raise _NoEdit
    return file_at(span).appended(call, keyword)


def _reshaped(file: PythonFile, node: Node, old: Sequence[Any], new: Sequence[Any]) -> arithmetic.Replacements | None:
    call = file.expression(node.origin.span) if node.origin.span else None
    sizes = [each for each in getattr(call, "args", ()) if node.origin.options["shape"].holds(file.span_of(each))]
    sizes = sizes[0].elts if len(sizes) == 1 and isinstance(sizes[0], ast.Tuple | ast.List) else sizes
    parts = _numbers(node.input_shapes[0][1:])
    return arithmetic.each_of(sizes, old, new, parts) if len(sizes) == len(old) == len(new) else None


def parts_of(tensor: Tensor) -> list[int]:
    """The sizes that were flattened, or the channels that were joined, to give a tensor."""
    while (node := tensor.node) and node.inputs:
        shapes = node.input_shapes
        if node.type == "concat":
            return _numbers(size for shape in shapes for size in shape[1:2])
        if node.type in ("flatten", "reshape"):
            return _numbers(shapes[0][len(tensor.shape or ()) - 1 :])
        if node.inputs[0].shape != tensor.shape:
            break
        tensor = node.inputs[0]
    return []


def _numbers(sizes: Iterable[Any]) -> list[int]:
    return [size for size in sizes if isinstance(size, int)]


# Edits in words


def as_code(edits: Sequence[TextEdit], failing: Origin) -> str:
    """Each call that changes, as it will read. The one that builds the `failing` layer needs no line."""
    calls: dict[Span, list[TextEdit]] = {}
    for edit in sorted(edits):
        calls.setdefault(file_at(edit.span).call_around(edit.span) or edit.span, []).append(edit)
    first = min(edits)
    if len(calls) > 1 and all(edit.text == first.text and edit.span == edit.span.start for edit in edits):
        lines = listed(dict.fromkeys(line_of(edit.span, failing.span).removeprefix("line ") for edit in sorted(edits)))
        return f"add `{first.text.lstrip(', ')}` to the {len(calls)} calls on line{'s' * (' ' in lines)} {lines}"
    clauses = []
    for span, own in calls.items():
        file = file_at(span)
        text, around = one_line(file.text(span, own)), own[0].span.to(own[-1].span)
        if is_part := len(text) > _LONGEST_CALL or "#" in text:
            was = one_line(file.text(around))
            text = one_line(file.text(around, own)).lstrip(", ") + (f"` in place of `{was}" if was else "")
        shown = failing.written
        is_shown = len(calls) == 1 and not is_part and shown and (span.file, span.line) == (shown.file, shown.line)
        clauses.append(f"`{text}`" + ("" if is_shown else f" on {line_of(around if is_part else span, failing.span)}"))
    if len(clauses) > _MOST_NAMED:
        clauses[_MOST_NAMED - 1 :] = [f"likewise in {len(clauses) - _MOST_NAMED + 1} more places"]
    return f"write {listed(clauses)}"


def line_of(span: Span, seen_from: Span | None = None) -> str:
    return f"line {span.line}" + (f" of {span.file}" if seen_from and span.file not in ("", seen_from.file) else "")


def one_line(text: str) -> str:
    return " ".join(text.split()).replace("( ", "(").replace(", )", ")").replace(" )", ")")
