"""A model file as plain data: its rows, its scales and the keys that bear on shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from convspec.diagnostics import Diagnostic, NetworkError, Span, fault
from convspec.diagnostics.words import counted, quoted, shortened
from convspec.readers.yaml.document import Items, Node, Table
from convspec.readers.yolo.values import is_integer, is_list, is_number, value_of, written

IMAGE = -1
"""The place of the image, which comes before row 0."""

_LETTER = re.compile(r"yolo(?:e-)?v?\d+([nslmx])")
_OTHER_NC = re.compile(r"(?:[a-mo-z]|\w+_)nc|nc(?:\d|_\w+)")
_MOST_PROBLEMS = 20
_ROW = "a row is `[from, repeats, module, args]`, as in `[-1, 1, Conv, [64, 3, 2]]`"


class Row(NamedTuple):
    number: int
    source: int | list[int]
    """`from`, as written."""
    repeats: float
    module: str
    args: list[Any]
    span: Span
    spans: Mapping[str, Span]
    """Of `from`, `repeats`, `module` and `args`, and of their items: `from#0`, `args#0` and so on."""
    is_redefined: bool = False
    """Whether it is written for another module than the stock one of its name."""
    continues: bool = False
    """Whether it stands for a further number that the row above it takes."""
    reads_image: bool = False
    """Whether its `from` stands for a second image."""

    @property
    def indices(self) -> list[int]:
        return self.source if isinstance(self.source, list) else [self.source]

    @property
    def reads(self) -> list[int | None]:
        """The rows in `from` by their numbers, with None for one that cannot be read."""
        return [self.target(index) for index in self.indices]

    def target(self, index: int) -> int | None:
        """For row 0, -1 gives `IMAGE`."""
        if self.reads_image:
            return IMAGE
        target = index + self.number if index < 0 else index
        return target if 0 <= target < self.number or index == -1 else None

    def reading(self, indices: list[int]) -> Row:
        return self._replace(source=indices if isinstance(self.source, list) else indices[0])

    def __str__(self) -> str:
        return f"row {self.number} ({shortened(self.module)})"


class ModelScale(NamedTuple):
    name: str | None
    depth: float = 1.0
    width: float = 1.0
    max_channels: float = math.inf
    multiple: int = 8

    def channels(self, count: float) -> int:
        return math.ceil(min(count, self.max_channels) * self.width / self.multiple) * self.multiple

    def repeats(self, count: float) -> float:
        return max(round(count * self.depth), 1) if count > 1 else count


class Keys:
    """The top-level keys. Each is checked when it is asked for, as the repositories ignore the others."""

    def __init__(self, root: Table) -> None:
        self.root = root

    def __contains__(self, key: str) -> bool:
        return key in self.root.values

    def span(self, key: str) -> Span:
        return self.root.keys[key].span

    def get(self, key: str, default: Any = None, wanted: str = "", test: Callable[[Any], bool] | None = None) -> Any:
        if key not in self:
            return default
        node = self.root.values[key]
        value = value_of(node)
        if test and not test(value):
            text = "the text " if isinstance(value, str) else ""
            raise fault("schema", f"`{key}` must be {wanted}, not {text}`{written(value)}`", node.span)
        return value

    def count(self, key: str, default: int) -> int:
        found: int = self.get(key, default, "a whole number from 1", lambda value: is_integer(value, 1))
        return found

    def factor(self, key: str) -> float:
        found: float = self.get(key, 1.0, "a number", is_number)
        return found


def _is_source(value: object) -> bool:
    return is_integer(value) or (is_list(value) and bool(value) and all(map(is_integer, value)))


_ITEMS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "from": ("a row number or a list of them", _is_source),
    "repeats": ("a number", is_number),
    "module": ("a name", lambda value: isinstance(value, str)),
    "args": ("a list", is_list),
}


def read_rows(root: Table) -> tuple[Row, ...]:
    nodes: list[Node] = []
    for key in ("backbone", "head"):
        part = root.values[key]
        if not isinstance(part, Items):
            raise fault("schema", f"`{key}` must be a list of rows", root.keys[key].span, "an empty list is `[]`")
        nodes += part.items
    if problems := [problem for number, node in enumerate(nodes) for problem in _problems(number, node)]:
        raise NetworkError(*problems[:_MOST_PROBLEMS])
    return tuple(_row(number, node) for number, node in enumerate(nodes) if isinstance(node, Items))


def _problems(number: int, node: Node) -> Iterator[Diagnostic]:
    def problem(text: str, at: Node) -> Diagnostic:
        return Diagnostic("schema", f"row {number}{text}", at.span, layer=str(number), help=(_ROW,))

    if not isinstance(node, Items):
        yield problem(" is not a list", node)
    elif len(node.items) != 4:
        yield problem(f" has {counted(len(node.items), 'item')}, not 4", node)
    else:
        for item, (name, (wanted, accepts)) in zip(node.items, _ITEMS.items(), strict=True):
            if not accepts(value := value_of(item)):
                yield problem(f": `{name}` must be {wanted}, not `{written(value)}`", item)


def _row(number: int, node: Items) -> Row:
    spans = {}
    for name, item in zip(_ITEMS, node.items, strict=True):
        parts = item.items if isinstance(item, Items) else [item]
        spans[name] = item.span
        spans |= {f"{name}#{position}": part.span for position, part in enumerate(parts)}
    source, repeats, module, args = map(value_of, node.items)
    return Row(number, source, repeats, module, args, node.span, spans)


def _letter_in(path: str) -> str | None:
    found = _LETTER.search(PurePath(path).stem)
    return found[1] if found else None


def package_scales(keys: Keys, path: str, asked: str | None) -> list[ModelScale]:
    """The scales to check in a file for the ultralytics package: the one asked for or named, or else all."""
    letter = asked or _letter_in(path)
    if not keys.get("scales"):
        return [ModelScale(letter, keys.factor("depth_multiple"), keys.factor("width_multiple"))]
    table = keys.root.values["scales"]
    if not isinstance(table, Table):
        raise fault("schema", "`scales` must map names to `[depth, width, max_channels]`", table.span)
    if letter is not None and letter not in table.values:
        chooser = "`--scale`" if asked else "the file's name"
        message = f"{chooser} selects the scale `{shortened(letter)}`, but `scales` has only {quoted(table.values)}"
        raise fault("unknown-name", message, keys.span("scales"))
    longer = has_longer_scales(keys)
    return [_scale(name, node, longer) for name, node in table.values.items() if letter in (None, name)]


def has_longer_scales(keys: Keys) -> bool:
    """Whether every scale has the same surplus of numbers, which is then no slip."""
    scales = keys.get("scales")
    lengths = {len(each) if is_list(each) else 0 for each in scales.values()} if isinstance(scales, dict) else set()
    return len(lengths) == 1 and min(lengths) > 3


def classes_key(keys: Keys) -> str:
    """`nc`, or what a fork has in its place, such as `tnc`."""
    others = (key for key in keys.root.values if _OTHER_NC.fullmatch(key) and is_integer(keys.get(key), 1))
    return "nc" if "nc" in keys else next(others, "nc")


def _scale(name: str, node: Node, longer: bool) -> ModelScale:
    match value_of(node)[:3] if longer else value_of(node):
        case [depth, width, cap] if is_number(depth) and is_number(width) and (is_number(cap) or cap == math.inf):
            return ModelScale(name, depth, width, cap)
    message = f"the scale `{shortened(name)}` must be three numbers: `[depth, width, max_channels]`"
    raise fault("schema", message, node.span)


def repository_scale(keys: Keys, reads_multiple: bool) -> ModelScale:
    multiple = keys.count("channel_multiple", 8) if reads_multiple and keys.get("channel_multiple") else 8
    return ModelScale(None, keys.factor("depth_multiple"), keys.factor("width_multiple"), multiple=multiple)
