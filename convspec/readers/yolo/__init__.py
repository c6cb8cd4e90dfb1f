"""The reader of YOLO model files: those of the ultralytics package, and of YOLOv5, YOLOv7 and YOLOv9.

`file` reads the keys and rows, `lower` builds one scale of them from the functions in `modules`,
`first_run` adds what a repository's own trial run needs, `explain` words a failure, and `trials` checks its `fixes`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import yaml

from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.readers.base import Reader
from convspec.readers.yaml.document import Items, Node, Scalar, Table


class YoloReader(Reader):
    keys = ({"backbone", "head"},)

    def cleaned(self, source: Source) -> Source:
        """Ultralytics loads a file with stray control characters by dropping them."""
        if re.search("^backbone:", source.text, re.MULTILINE):
            return Source(yaml.reader.Reader.NON_PRINTABLE.sub("", source.text), source.path)
        return source

    def owns_yaml(self, root: Table) -> bool:
        """One of the two lists may be empty, and rows may be broken."""
        parts = [root.values.get(key) for key in ("backbone", "head")]
        filled = [part for part in parts if not _is_empty(part)]
        return bool(filled) and all(map(_has_rows, filled))

    def read_yaml(self, source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
        from convspec.readers.yolo.network import read_yolo

        return read_yolo(source, root, scale, config)


def _is_empty(node: Node | None) -> bool:
    return (isinstance(node, Items) and not node.items) or (isinstance(node, Scalar) and not node.text)


def _has_rows(node: Node | None) -> bool:
    return isinstance(node, Items) and any(isinstance(row, Items) for row in node.items)


READER = YoloReader()
