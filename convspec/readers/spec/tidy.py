"""From YAML as people type it to clean data: one spelling for every key, type and value."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

from convspec.diagnostics import Span, fault
from convspec.diagnostics.words import shortened
from convspec.layers.dialects import DIALECTS, GENERIC
from convspec.layers.options import Flag, Kind, LayerName, OptionError, PerAxis
from convspec.layers.registry import COMMON_KEYS, LayerType, registry
from convspec.readers.spec.model import REQUIRED, VERSION, Entry, Parsed, Where, refuse
from convspec.readers.spec.scalars import FLAG_WORDS, check_integer, layer_names, typos, value_of
from convspec.readers.yaml.document import Items, Node, Scalar, Table

Read: TypeAlias = Callable[[Node, Where], Any]

FRAMEWORKS = {"torch": "pytorch", "tensorflow": "keras", "tf": "keras"}
_DASHED = re.compile(r"([0-9]{1,18}) ?(-|:|\.\.\.?|to) ?([0-9]{1,18})")
LAYOUTS = {"nchw": "channels_first", "nhwc": "channels_last"}
# The frameworks' options that matter only in training, or only for where the weights are kept.
TRAINING_KEYS = ("inplace", "momentum", "trainable", "seed", "init", "padding_idx", "noise_shape", "device")
TRAINING_SUFFIXES = ("_momentum", "_initializer", "_regularizer", "_constraint")


def tidy(root: Table) -> Parsed:
    _check_version(root)
    refuse(typos(root))
    return _Tidier(root).parsed


def _check_version(root: Table) -> None:
    written = _field(root, "convspec")
    if written is None:
        refuse(typos(root))
        start = Span(root.span.line, root.span.column, root.span.line, root.span.column + 1)
        hint = f"add the line `convspec: {VERSION}`"
        raise fault("schema", "this looks like a spec, but it has no `convspec` key", start, hint)
    version = value_of(written) if isinstance(written, Scalar) else None
    if type(version) is not int or version != VERSION:
        shown = shortened(written.text) if isinstance(written, Scalar) else "..."
        hint = "upgrade convspec" if type(version) is int and version > VERSION else f"write `convspec: {VERSION}`"
        raise fault("schema", f"this convspec reads format version {VERSION}, not `{shown}`", written.span, hint)


def _spelling(key: str) -> str:
    return key.strip().lower().replace("-", "_")


@cache
def _option_keys(type_name: str) -> dict[str, str]:
    cls = registry().types[type_name].cls
    aliases = {alias: key for key, option in cls.declared.items() for alias in option.aliases}
    return aliases | {_spelling(key): key for key in (*cls.declared, *COMMON_KEYS)}


class _Form(NamedTuple):
    """How to read the layers that are written with one `type`."""

    name: str
    kind: LayerType | None
    readers: Mapping[str, Read]
    keys: Mapping[str, str]


class _Tidier:
    """Reads a spec's YAML into `parsed`. Whatever has the wrong form is passed on as it is, for the schema to name."""

    def __init__(self, root: Table) -> None:
        self.parsed = Parsed({}, {}, {}, {}, {})
        blocks = _field(root, "blocks")
        self._params = (
            {name: _params_of(block) for name, block in blocks.values.items()} if isinstance(blocks, Table) else {}
        )
        self._blocks_by_lower = {name.lower(): name for name in self._params}
        self._forms: dict[tuple[str, bool], _Form] = {}
        self._framework = _setting(root, "framework", FRAMEWORKS)
        channels_last = DIALECTS.get(self._framework or "", GENERIC).channels_last
        self._layout = _setting(root, "layout", LAYOUTS) or ("channels_last" if channels_last else "channels_first")
        fields: dict[str, Read] = {
            **dict.fromkeys(("name", "description", "$schema"), self._text),
            "outputs": self._names,
            "convspec": self._value,
            "framework": partial(self._word, FRAMEWORKS),
            "layout": partial(self._word, LAYOUTS),
            "causal": partial(self._option, Flag()),
            "input": self._shape,
            "inputs": partial(self._named, self._shape),
            "constants": partial(self._named, self._value),
            "sizes": partial(self._named, self._ranges),
            "unknowns": partial(self._named, self._ranges),
            "blocks": partial(self._named, self._block),
            "layers": partial(self._layers, None),
        }
        self.parsed.data.update(self._fields(fields, root, ()))

    def _value(self, node: Node, where: Where, scalar: Callable[[Scalar], Any] = value_of) -> Any:
        self.parsed.spans[where] = node.span
        if isinstance(node, Scalar):
            return scalar(node)
        read = partial(self._value, scalar=scalar)
        if isinstance(node, Items):
            return [read(item, (*where, index)) for index, item in enumerate(node.items)]
        return self._named(read, node, where)

    def _text(self, node: Node, where: Where) -> Any:
        return self._value(node, where, lambda scalar: scalar.text)

    def _names(self, node: Node, where: Where) -> Any:
        return self._value(node, where, layer_names) if isinstance(node, Scalar) else self._text(node, where)

    def _shape(self, node: Node, where: Where) -> Any:
        return self._value(node, where, partial(value_of, shape=isinstance(node, Scalar)))

    def _word(self, synonyms: Mapping[str, str], node: Node, where: Where) -> Any:
        return self._value(node, where, lambda scalar: synonyms.get(_spelling(scalar.text), _spelling(scalar.text)))

    def _option(self, kind: Kind, node: Node, where: Where) -> Any:
        if isinstance(kind, LayerName):
            return self._text(node, where)
        if not isinstance(node, Scalar):
            return self._value(node, where)
        self.parsed.spans[where] = node.span
        word = _spelling(node.text)
        if isinstance(kind, Flag) and (word in FLAG_WORDS or word in ("0", "1")):
            return FLAG_WORDS.get(word, word == "1")
        if word in kind.words and (word == "none" or "-" in node.text):
            return word
        if kind.minimum is not None:
            check_integer(node, is_window=isinstance(kind, PerAxis) and where[-1] in ("kernel", "size"))
        return value_of(node, shape=where[-1] == "shape")

    def _named(self, read: Read, node: Node, where: Where) -> Any:
        """A mapping whose keys are the user's own names."""
        if not isinstance(node, Table):
            return self._value(node, where)
        self.parsed.spans[where] = node.span
        self.parsed.key_spans.update({(*where, name): key.span for name, key in node.keys.items()})
        return {name: read(value, (*where, name)) for name, value in node.values.items()}

    def _fields(self, readers: Mapping[str, Read], node: Node, where: Where, keys: Mapping[str, str] = {}) -> Any:
        """A mapping with known keys. A key that is set to null is left out."""
        if not isinstance(node, Table):
            return self._value(node, where)
        self.parsed.spans[where] = node.span
        data: dict[str, Any] = {}
        for written, value in node.values.items():
            key = keys.get(written) or keys.get(_spelling(written), _spelling(written))
            key = written if key not in readers else key
            span = node.keys[written].span
            if (earlier := self.parsed.key_spans.get((*where, key))) is not None:
                if written in node.merged:
                    continue  # overridden under another spelling
                same = "" if written == key else f" is `{shortened(key)}`, which"
                message = f"duplicate key: `{shortened(written)}`{same} is already set on line {earlier.line}"
                raise fault("yaml-syntax", message, span)
            self.parsed.key_spans[*where, key] = span
            if key != written:
                self.parsed.spellings.setdefault(where, {})[key] = written
            read = readers.get(key, self._value)(value, (*where, key))
            is_unset = read is None or (read == "" and _may_be_empty(where))
            if key not in readers or not is_unset:
                data[key] = read
        return data

    def _ranges(self, node: Node, where: Where) -> Any:
        if isinstance(node, Items):
            self.parsed.spans[where] = node.span
            return [self._ranges(item, (*where, index)) for index, item in enumerate(node.items)]
        if isinstance(node, Scalar) and (match := _DASHED.fullmatch(node.text)) and int(match[1]) < int(match[3]):
            hint = f"write `{{min: {match[1]}, max: {match[3]}}}`"
            raise fault("schema", f"`{node.text}` is not how a range is written", node.span, hint)
        return self._fields(dict.fromkeys(("min", "max", "step", "multiple_of"), self._value), node, where)

    def _block(self, node: Node, where: Where) -> Any:
        fields: dict[str, Read] = {
            "description": self._text,
            "inputs": self._names,
            "params": partial(self._named, self._default),
            "layers": partial(self._layers, str(where[-1])),
        }
        return self._fields(fields, node, where)

    def _default(self, node: Node, where: Where) -> Any:
        value = self._value(node, where)
        return REQUIRED if isinstance(value, str) and value.lower() == REQUIRED else value

    def _layers(self, block: str | None, node: Node, where: Where) -> Any:
        if not isinstance(node, Items):
            return self._text(node, where)
        self.parsed.spans[where] = node.span
        entries = self.parsed.entries[block] = [
            self._entry(block, item, (*where, index)) for index, item in enumerate(node.items)
        ]
        return [entry.data for entry in entries]

    def _entry(self, block: str | None, node: Node, where: Where) -> Entry:
        written = _field(node, "type")
        text = written.text.strip() if isinstance(written, Scalar) else ""
        key = text, block is not None and text.lower() == block.lower()
        if key not in self._forms:
            self._forms[key] = self._form(*key)
        name, kind, readers, keys = self._forms[key]
        data = self._fields(readers, node, where, keys)
        if kind is None:  # `act: none` is a value for a block, which passes it on to mean a layer's default
            unset = (param for param in self._params.get(name, ()) if (*where, param) in self.parsed.key_spans)
            data = dict.fromkeys(unset) | data if isinstance(data, dict) else data
        if kind is not None:
            kept = {k: v for k, v in data.items() if k in readers or not self._has_no_effect(kind, k, v, (*where, k))}
            data = self._in_own_form(kind, kept, where)
        if name:
            data["type"] = name
        return Entry(where, data, kind)

    def _has_no_effect(self, kind: LayerType, key: str, value: Any, where: Where) -> bool:
        """Whether a key that the layer lacks is a framework's, and makes no difference. It is an error if it would."""
        only_as = {"data_format": self._layout, **kind.cls.only_as}
        if (key := _spelling(key)) not in only_as:
            return key in TRAINING_KEYS or key.endswith(TRAINING_SUFFIXES)
        if value is None or only_as[key] == (_spelling(value) if isinstance(value, str) else value):
            return True
        message = f"`{kind.name}` takes `{key}` only as `{str(only_as[key]).lower()}`"
        hints = ["set `layout` for the whole network"] if key == "data_format" else []
        raise fault("schema", message, self.parsed.span(where), *hints)

    def _in_own_form(self, kind: LayerType, data: dict[str, Any], where: Where) -> dict[str, Any]:
        """A layer's data, with the options that a framework's name for it implies or changes."""
        implied = kind.implies if kind.under in (None, self._framework) else {}
        if not data.keys().isdisjoint(kind.cls.one_of):
            implied = {key: value for key, value in implied.items() if key not in kind.cls.one_of}
        try:
            changes = kind.adapts(data, kind.ranks[0] if kind.ranks else 0) if kind.adapts else {}
        except OptionError as error:
            raise fault("schema", str(error), self.parsed.span((*where, error.option or "type"))) from None
        merged = {**implied, **data, **changes}
        return {key: value for key, value in merged.items() if value is not None or key not in changes}

    def _form(self, written: str, in_namesake: bool) -> _Form:
        # A block cannot use itself, so inside one called `dense` that name is free to mean the built-in.
        kind = registry().find(written) if in_namesake else None
        name, kind = (kind.name, kind) if kind else self._resolve(written)
        readers: dict[str, Read] = {"type": self._text, "name": self._text, "from": self._names}
        readers |= {"expect": self._shape, "repeat": self._value, "when": partial(self._option, Flag())}
        if kind is None:
            params = self._params.get(name, [])
            keys = {_spelling(param): param for param in params} | {param: param for param in params}
            return _Form(name, None, dict.fromkeys(params, self._value) | readers, keys)
        readers |= {key: partial(self._option, option.kind) for key, option in kind.cls.declared.items()}
        return _Form(name, kind, readers, _option_keys(kind.name) | dict(kind.renames))

    def _resolve(self, written: str) -> tuple[str, LayerType | None]:
        """A block hides a layer type of the same name, so that a new built-in cannot change a spec."""
        if written in self._params:
            return written, None
        if written not in registry().types and written.lower() in self._blocks_by_lower:
            return self._blocks_by_lower[written.lower()], None
        kind = registry().find(written)
        return (kind.name if kind else written), kind


def _may_be_empty(where: Where) -> bool:
    """Whether `key:` with nothing after it is a section not yet filled in, rather than a forgotten value."""
    return not where or (len(where) == 2 and where[0] == "blocks")


def _field(node: Node, name: str) -> Node | None:
    """The value of a key written in any letter case."""
    if not isinstance(node, Table):
        return None
    return next((value for key, value in node.values.items() if key.lower() == name), None)


def _setting(root: Table, name: str, synonyms: Mapping[str, str]) -> str | None:
    """A top-level word, which the layers need though it may be written after them."""
    node = _field(root, name)
    word = _spelling(node.text) if isinstance(node, Scalar) and value_of(node) else None
    return word and synonyms.get(word, word)


def _params_of(block: Node) -> list[str]:
    params = _field(block, "params")
    return list(params.values) if isinstance(params, Table) else []
