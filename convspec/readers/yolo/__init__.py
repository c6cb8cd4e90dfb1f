"""The reader of YOLO model files: those of the ultralytics package, and of YOLOv5, YOLOv7 and YOLOv9.

`file` reads the `keys` and `rows`. `lower` builds one scale of them from the functions in `modules`, which are written
with `toolkit`, and `trial_run` adds what a repository's own first run needs. `findings` has the warnings, `fixes` words
and mends a failure, and `fork` is for projects that have changed the parser. `reading` puts these together.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import yaml

from convspec.diagnostics import NetworkError, fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import shortened
from convspec.graph.network import Network
from convspec.readers.base import Reader
from convspec.readers.yaml.document import Items, Node, Scalar, Table

_SECTIONS = ("backbone", "head")
# `[from, repeats, module, [`, with any quotes and line breaks.
_ROW = re.compile(r"""[\d\]]\s*+,\s*+\d++\s*+,\s*+["']?[A-Za-z][\w.]*+["']?\s*+,\s*+\[""")
_DUMPED_ROW = re.compile(r"- - -1\s++- \d++\s++- [A-Za-z]")  # as `yaml.dump` writes one


class YoloReader(Reader):
    def may_own(self, text: str) -> bool:
        return all(key in text for key in _SECTIONS) or _mentions_a_row(text)

    def owns_unparsed(self, text: str, top: Mapping[str, str]) -> bool:
        return not top.keys().isdisjoint((*_SECTIONS, "nc")) and _mentions_a_row(text)

    def cleaned(self, source: Source) -> Source:
        """The text without stray control characters, which ultralytics drops."""
        if re.search("^backbone:", source.text, re.MULTILINE):
            return Source(yaml.reader.Reader.NON_PRINTABLE.sub("", source.text), source.path)
        return source

    def owns_yaml(self, root: Table) -> bool:
        """Whether it has rows. They may be broken if both sections are there, and otherwise one must be whole."""
        if all(key in root.values for key in _SECTIONS):
            return any(_is_row(row, whole=False) for key in _SECTIONS for row in _items(root.values[key]))
        has_key = any(key.lower() in (*_SECTIONS, "nc") for key in root.values)
        return has_key and any(_is_row(row, whole=True) for part in root.values.values() for row in _items(part))

    def read_yaml(self, source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
        from convspec.readers.yolo.reading import read_yolo

        for key in _SECTIONS:
            if key not in root.values:
                raise _missing_section(key, root)
        return read_yolo(source, root, scale, config)


def _mentions_a_row(text: str) -> bool:
    return bool(_ROW.search(text) or _DUMPED_ROW.search(text))


def _items(node: Node) -> list[Node]:
    return node.items if isinstance(node, Items) else []


def _is_row(node: Node, *, whole: bool) -> bool:
    """Whether a node looks like `[from, repeats, module, args]`. Its items are matched as number, word or list."""
    kinds = "".join(
        "l" if not isinstance(item, Scalar) else "w" if item.text[:1].isalpha() else "n" for item in _items(node)
    )
    return bool(re.fullmatch("[nl]nwl" if whole else "[nl].?w.{0,5}|[nw]..l", kinds))


def _missing_section(key: str, root: Table) -> NetworkError:
    message = f"the file needs the top-level key `{key}`"
    for name, part in root.values.items():
        if name not in _SECTIONS and any(_is_row(row, whole=True) for row in _items(part)):
            hint = f"the rows under `{shortened(name)}` are never read; are they the `{key}`?"
            return fault("schema", message, root.keys[name].span, hint)
    return fault("schema", message, next(iter(root.keys.values())).span, f"with no rows it is `{key}: []`")


READER = YoloReader()
