"""What a declaration says. Its shapes and claims are read as a spec's, so they have the same forms and findings."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator

from convspec.diagnostics import Diagnostic, NetworkError, Span, UsageError, fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import did_you_mean, quoted, shortened
from convspec.graph import Declared
from convspec.graph.edits import Edits
from convspec.readers.python.comments import KEYS, Comment
from convspec.readers.pytorch.inputs import DTYPES, GivenShape, dtype_named
from convspec.readers.spec import validate
from convspec.readers.spec.model import Parsed, Where, refuse
from convspec.readers.spec.network import read_spec
from convspec.readers.spec.scalars import FLAG_WORDS, typos
from convspec.readers.yaml import document
from convspec.readers.yaml.document import Items, Node, Scalar, Table

_OF_A_SPEC = ("input", "inputs", "sizes")
_SCHEMA = {
    "properties": {
        "name": {"type": ["string", "integer"]},
        "args": {"type": ["object", "array"]},
        "forward": {"type": "object"},
        "training": {"type": "boolean"},
        "dtype": {"type": ["string", "object"], "additionalProperties": {"type": "string"}},
    }
}
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class Declaration(NamedTuple):
    """How to build a model, what to give it, and what to expect."""

    name: str | None = None
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = {}
    inputs: tuple[GivenShape, ...] = ()
    claims: Mapping[str, Declared] = {}
    expects: tuple[GivenShape, ...] = ()
    forward: Mapping[str, Any] = {}
    """Plain values for the other parameters of `forward`."""
    training: bool = False
    spans: Mapping[str, Span] = {}
    """Of each key's value."""


def read(comment: Comment, source: Source) -> Declaration:
    """Raises `NetworkError` with each slip at its own line."""
    if comment.owner is None:
        hint = "put it on lines of its own, above a top-level class, function or variable"
        raise fault("schema", "this declaration belongs to no model", comment.span, hint)
    try:
        root, *more = document.parse(Source(comment.yaml)) or [Table({}, {}, comment.span)]
    except NetworkError as error:
        last = comment.yaml.count("\n") + 1  # an open bracket is noticed past the end
        end = Span(last, len(source.line(last)) + 1, last, len(source.line(last)) + 2)
        raise NetworkError(*(each._replace(span=min(each.span or end, end)) for each in error.diagnostics)) from None
    if more or not isinstance(root, Table):
        raise fault("schema", "a declaration is a mapping", root.span, "write `input: [N, 3, H, W]`, for example")
    refuse(typos(root))
    nodes = _by_key(root)
    own = Parsed({}, {}, {}, {}, {})
    own.data.update({key: _value(nodes[key], (key,), own) for key in _SCHEMA["properties"] if key in nodes})
    if isinstance(training := own.data.get("training"), str | int):
        own.data["training"] = (FLAG_WORDS | {"0": False, "1": True}).get(str(training).lower(), training)
    refuse(validate.violations(Draft202012Validator(_SCHEMA).iter_errors(own.data), own))
    args = own.data.get("args", {})
    return _with_shapes(nodes, root, own, source)._replace(
        name=str(own.data["name"]) if "name" in own.data else None,
        args=tuple(args) if isinstance(args, list) else (),
        kwargs=args if isinstance(args, dict) else {},
        forward=own.data.get("forward", {}),
        training=own.data.get("training", False),
        spans={key: node.span for key, node in nodes.items()},
    )


def claims_in(text: str) -> dict[str, Any]:
    """What `--claim` says, as plain data."""
    with suppress(NetworkError):
        match document.parse(Source(text)):
            case [Table() as root] if not list(typos(root)):
                return dict(_value(root, (), Parsed({}, {}, {}, {}, {})))
    raise UsageError(f"cannot read the claim `{shortened(text)}`; write it as in a spec: --claim 'H: {{min: 16}}'")


def _by_key(root: Table) -> dict[str, Node]:
    nodes, problems = {}, []
    for written, node in root.values.items():
        key, span = written.strip().lower(), root.keys[written].span
        if key in nodes:
            problems.append(Diagnostic("yaml-syntax", f"duplicate key `{shortened(written)}`", span))
        elif key not in KEYS:
            hint = did_you_mean(key, KEYS)
            takes = () if hint else (f"a declaration takes {quoted(KEYS)}",)
            problems.append(Diagnostic("schema", f"unknown key `{shortened(written)}`{hint}", span, help=takes))
        elif isinstance(node, Scalar) and not node.text:
            problems.append(Diagnostic("schema", f"`{key}` has no value", span))
        nodes[key] = node
    refuse(problems)
    return nodes


def _value(node: Node, where: Where, parsed: Parsed) -> Any:
    """As Python would read it, or else as YAML would. So `None`, `1e-3` and `(3, 3)` mean what they do in code."""
    parsed.spans[where] = node.span
    if isinstance(node, Items):
        return [_value(item, (*where, index), parsed) for index, item in enumerate(node.items)]
    if isinstance(node, Table):
        return {key: _value(item, (*where, key), parsed) for key, item in node.values.items()}
    if node.plain:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = _WORDS[node.text.lower()] if node.text.lower() in _WORDS else ast.literal_eval(node.text)
            if isinstance(value, int | float | None) or (isinstance(value, tuple) and len(where) > 1):
                return value
    return node.text


def _with_shapes(nodes: Mapping[str, Node], root: Table, own: Parsed, source: Source) -> Declaration:
    """They are put to the reader of specs, in a spec with one layer for each shape that is expected."""
    if not nodes.keys() & {"input", "inputs"}:
        key_spans = {written.strip().lower(): key.span for written, key in root.keys.items()}
        hint = "add `input: [N, 3, H, W]`, for example"
        needy = (key for key in ("expect", "dtype") if key in nodes)
        refuse(Diagnostic("schema", f"`{key}` needs an `input`", key_spans[key], help=(hint,)) for key in needy)
        if "sizes" not in nodes:
            return Declaration()
        names = list[Node](nodes["sizes"].keys.values()) if isinstance(nodes["sizes"], Table) else []
        stand_in = Items(names or [Scalar("N", root.span)], root.span)  # for the input that will be worked out
        return Declaration(claims=_with_shapes({**nodes, "input": stand_in}, root, own, source).claims)
    if nodes.keys() >= {"input", "inputs"}:
        raise fault("schema", "a declaration has `input` or `inputs`, but not both", nodes["inputs"].span)

    def table(**values: Node) -> Table:
        return Table(values, {key: Scalar(key, node.span) for key, node in values.items()}, root.span)

    expected = list(_expected(nodes["expect"])) if "expect" in nodes else []
    several = nodes.get("inputs")
    first = next(iter(several.keys.values()), None) if isinstance(several, Table) else None
    layer: dict[str, Node] = {"type": Scalar("identity", root.span), "from": first or Scalar("input", root.span)}
    layers: list[Node] = [table(**layer, expect=node) for _, node in expected] or [table(**layer)]
    parts = {key: nodes[key] for key in _OF_A_SPEC if key in nodes}
    spec = read_spec(source, table(convspec=Scalar("1", root.span), **parts, layers=Items(layers, root.span)))
    graph, parsed = spec.changed(edits=Edits(expects=False)).graph, spec.parsed
    failed = (each for each in graph.requirements if each.condition is False)
    refuse(Diagnostic(each.need.rule, each.need.message, each.span) for each in failed)

    def given(name: str | None, shape: Any, where: Where) -> GivenShape:
        if not isinstance(shape, list):
            raise fault("schema", "a shape is a list, such as `[N, 3, H, W]`", parsed.span(where))
        return GivenShape(name, tuple(None if size == "_" else size for size in shape), span=parsed.span(where))

    inputs = [given(name if several else None, shape, where) for name, where, shape in parsed.inputs()]
    entries = zip(expected, parsed.entries[None], strict=False)
    expects = [given(name, entry.data.get("expect"), (*entry.where, "expect")) for (name, _), entry in entries]
    return Declaration(inputs=tuple(_typed(inputs, own)), claims=graph.claims, expects=tuple(expects))


def _expected(node: Node) -> Iterator[tuple[str | None, Node]]:
    """One shape, one for each output in order, or shapes by the names of outputs."""
    if isinstance(node, Table):
        yield from node.values.items()
    elif isinstance(node, Items) and any(isinstance(item, Items) for item in node.items):
        yield from ((None, item) for item in node.items)
    else:
        yield None, node


def _typed(inputs: list[GivenShape], own: Parsed) -> Iterator[GivenShape]:
    written, names = own.data.get("dtype", {}), [each.name or "input" for each in inputs]
    by_name = dict.fromkeys(names, written) if isinstance(written, str) else written
    for name, word in by_name.items():
        if name not in names:
            message = f"there is no input `{shortened(name)}`{did_you_mean(name, names)}"
            raise fault("unknown-name", message, own.span(("dtype", name)))
        if dtype_named(word) is None:
            message = f"`{shortened(word)}` is not an element type{did_you_mean(word, DTYPES)}"
            raise fault("schema", message, own.span(("dtype", name)))
    for name, each in zip(names, inputs, strict=True):
        yield each._replace(dtype=dtype_named(by_name.get(name, "")))
