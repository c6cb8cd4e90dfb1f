"""The top-level keys of a model file, and the scales that they give."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, NamedTuple

from convspec.diagnostics import Span, fault
from convspec.diagnostics.words import quoted, shortened
from convspec.readers.yaml.document import Node, Table
from convspec.readers.yolo.values import is_integer, is_list, is_number, value_of, written

_LETTER = re.compile(r"yolo(?:e-)?v?\d+([nslmx])")
_OTHER_NC = re.compile(r"(?:[a-mo-z]|\w+_)nc|nc(?:\d|_\w+)")


class ModelScale(NamedTuple):
    """The factors for every row's repeats and channels."""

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


def package_scales(keys: Keys, path: str, asked: str | None) -> list[ModelScale]:
    """The scales to check in a file for the ultralytics package: the one asked for or named, or else all."""
    named = _LETTER.search(PurePath(path).stem)
    letter = asked or (named[1] if named else None)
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
    """The one scale of a file for YOLOv5, YOLOv7 or YOLOv9."""
    multiple = keys.count("channel_multiple", 8) if reads_multiple and keys.get("channel_multiple") else 8
    return ModelScale(None, keys.factor("depth_multiple"), keys.factor("width_multiple"), multiple=multiple)
