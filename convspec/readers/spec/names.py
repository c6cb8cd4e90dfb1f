"""Checks every name in a spec against its scope, including in blocks and branches that never run."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from convspec import limits
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import did_you_mean, quoted, shortened
from convspec.dims.expression import ExpressionError, names_used
from convspec.layers.options import Choice, Flag, Kind, LayerName
from convspec.layers.registry import COMMON_KEYS
from convspec.readers.spec.model import REQUIRED, Entry, Parsed, Where, free_sizes, texts_in, unnamed_sizes, words

_MOST_SUGGESTED_FROM = 500
_LITERALS = ("true", "false", "null", "none")


def problems(parsed: Parsed) -> Iterator[Diagnostic]:
    everywhere = dict.fromkeys([*sorted(parsed.declared_names), *free_sizes(parsed)])
    yield from _declarations(parsed, everywhere)
    yield from _layer_list(parsed, None, [name for name, _, _ in parsed.inputs()], everywhere)
    for name, block in parsed.blocks.items():
        params, inputs = block.get("params", {}), parsed.inputs_of(name)
        yield from _reserved(parsed, params, ("blocks", name, "params"), (*COMMON_KEYS, *_LITERALS))
        if len(set(inputs)) < len(inputs) or "prev" in inputs:
            message = "a block's inputs need different names, and none can be `prev`"
            yield Diagnostic("schema", message, parsed.span(("blocks", name, "inputs")))
        scope = ChainMap(params, everywhere)
        defaults = {param: value for param, value in params.items() if value != REQUIRED}
        yield from _expressions(parsed, defaults, ("blocks", name, "params"), scope, ("channels",))
        yield from _layer_list(parsed, name, inputs, scope)
    yield from _block_nesting(parsed)


def _declarations(parsed: Parsed, everywhere: Collection[str]) -> Iterator[Diagnostic]:
    data = parsed.data
    constants = data.get("constants", {})
    for _, where, shape in parsed.inputs():
        yield from _expressions(parsed, shape, where, everywhere)
        if isinstance(shape, str) and shape.isidentifier() and shape not in constants:
            message = f"an input needs a shape, such as `[N, 3, H, W]`, not `{shortened(shape)}`"
            yield Diagnostic("schema", message, parsed.span(where))
    yield from _expressions(parsed, constants, ("constants",), everywhere)
    for key in ("sizes", "unknowns"):
        yield from _expressions(parsed, data.get(key), (key,), constants)
    for key in ("constants", "unknowns"):
        yield from _reserved(parsed, data.get(key, ()), (key,), _LITERALS)
    yield from _reserved(parsed, data.get("inputs", ()), ("inputs",), ("prev",))
    sizes = dict.fromkeys([*free_sizes(parsed), *unnamed_sizes(parsed).values()])
    for name in data.get("sizes", ()):
        if name not in sizes:
            message = f"`sizes` names `{shortened(name)}`, which is not a free size of the input{_hint(name, sizes)}"
            yield Diagnostic("unknown-name", message, parsed.key_spans["sizes", name])
    for name in data.get("unknowns", ()):
        if name in constants:
            message = f"`{shortened(name)}` is both a constant and an unknown"
            yield Diagnostic("schema", message, parsed.key_spans["unknowns", name])


def _reserved(parsed: Parsed, names: Collection[str], where: Where, taken: Collection[str]) -> Iterator[Diagnostic]:
    for name in names:
        if name.lower() in taken:
            message = f"`{name}` cannot be a name here: it has a meaning of its own"
            yield Diagnostic("schema", message, parsed.key_spans[*where, name])


def _hint(name: str, known: Collection[str], *more: str) -> str:
    return did_you_mean(name, [*islice(known, _MOST_SUGGESTED_FROM), *more])


def _expressions(
    parsed: Parsed,
    value: Any,
    where: Where,
    scope: Collection[str],
    implicit: Collection[str] = (),
    kind: Kind | None = None,
) -> Iterator[Diagnostic]:
    """The faults in a value's expressions. `implicit` holds whichever of `channels` and `i` exist here."""
    for text, place in texts_in(value, where):
        span = parsed.span(place)
        key = shortened(next(part for part in reversed(place) if isinstance(part, str)))
        try:
            used = [text] if text.isidentifier() else names_used(text)
        except ExpressionError as error:
            yield Diagnostic(error.rule, str(error) if text else f"`{key}` has no value", span)
            continue
        for name in used:
            if name in scope or name.lower() in words() or (name.lower() in implicit and name != "I"):
                continue
            if isinstance(kind, Choice | Flag) and name == text:
                yield Diagnostic("schema", f"`{key}` {kind.wrong(name)}", span)
            elif name == "i":
                message = "`i` exists only on a layer with `repeat`"
                yield Diagnostic("unknown-name", message, span, help=("pass it to a block as a parameter",))
            else:
                hint = _hint(name, scope, *implicit, *(kind.words.values() if kind else ()))
                yield Diagnostic("unknown-name", f"unknown name `{shortened(name)}`{hint}", span)


def _layer_list(parsed: Parsed, block: str | None, inputs: list[str], scope: Collection[str]) -> Iterator[Diagnostic]:
    entries = parsed.entries[block]
    later = {entry.name for entry in entries}
    earlier = dict.fromkeys([*inputs, *(["input", "prev"] if len(inputs) == 1 else [])])

    def reference(name: str, where: Where) -> Iterator[Diagnostic]:
        parts = name[: limits.EXPRESSION_CHARACTERS].split(".")
        if name in earlier or any(".".join(parts[:count]) in earlier for count in range(1, len(parts))):
            return
        if name.lower() in ("prev", "input"):
            if name.lower() in earlier:
                return
            message = f"there are several inputs, so `from` must name one: {quoted(inputs[:10], 'or')}"
        elif name in later:
            message = f"`{shortened(name)}` does not come before this layer"
        else:
            inside = "; a block sees only its own layers and inputs" if block else ""
            hint = _hint(name, earlier) or inside
            message = f"no layer is named `{shortened(name)}`{hint}"
        yield Diagnostic("unknown-name", message, parsed.span(where))

    def of_entry(entry: Entry) -> Iterator[Diagnostic]:
        for name, where in _references(entry):
            yield from reference(name, where)
        for key, value in entry.data.items():
            kind = entry.kind_of(key)
            if key not in ("type", "name", "from") and not isinstance(kind, LayerName):
                implicit = ("channels", "i") if "repeat" in entry.data and key != "repeat" else ("channels",)
                yield from _expressions(parsed, value, (*entry.where, key), scope, implicit, kind)
        if entry.name in earlier or entry.name in ("input", "prev"):
            whose = "" if "name" in entry.data else ", which this unnamed layer would get,"
            message = f"the name `{shortened(entry.name)}`{whose} is already taken"
            yield Diagnostic("schema", message, parsed.span((*entry.where, "name")))

    for entry in entries:
        yield from (diagnostic._replace(layer=entry.name) for diagnostic in of_entry(entry))
        earlier[entry.name] = earlier["prev"] = None
    if block is None:
        for name, where in texts_in(parsed.data.get("outputs"), ("outputs",)):
            yield from reference(name, where)


def _references(entry: Entry) -> Iterator[tuple[str, Where]]:
    yield from texts_in(entry.data.get("from", "prev"), (*entry.where, "from"))
    for key, value in entry.options.items():
        if isinstance(entry.kind_of(key), LayerName):
            yield value, (*entry.where, key)


def _block_nesting(parsed: Parsed) -> Iterator[Diagnostic]:
    """No block may use itself, and blocks nest only so deep. Gives the first fault, if any."""
    heights: dict[str, int] = {}

    def visit(block: str, around: list[str]) -> Diagnostic | None:
        heights[block] = 1
        for entry in (entry for entry in parsed.entries[block] if entry.kind is None):
            span = parsed.span((*entry.where, "type"))
            if entry.type in around:
                route = " -> ".join([*around[around.index(entry.type) :], entry.type])
                message = f"the block `{shortened(entry.type)}` uses itself ({shortened(route)}), so it never ends"
                return Diagnostic("limit-exceeded", message, span)
            if len(around) + heights.get(entry.type, 1) > limits.BLOCK_DEPTH:
                message = f"blocks are nested deeper than the limit of {limits.BLOCK_DEPTH}"
                return Diagnostic("limit-exceeded", message, span)
            if entry.type not in heights and (found := visit(entry.type, [*around, entry.type])):
                return found
            heights[block] = max(heights[block], heights[entry.type] + 1)
        return None

    for block in parsed.blocks:
        if block not in heights and (found := visit(block, [block])):
            yield found
            return
