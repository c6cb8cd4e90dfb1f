"""The reader of ONNX files."""

from __future__ import annotations

import re
from importlib.util import find_spec
from pathlib import Path

from convspec.graph.network import Network
from convspec.readers.base import Reader
from convspec.readers.detect import MissingPackage

# Its version is the first field, then comes one of the next. onnxruntime's own format is refused by name.
_START = rb'\x08[\x01-\x1f][\x12\x1a"(2:B]|...\0ORTM'


class OnnxReader(Reader):
    suffixes = (".onnx",)

    def owns_binary(self, path: Path, head: bytes) -> bool:
        return re.match(_START, head, re.DOTALL) is not None

    def read_binary(self, path: Path, head: bytes) -> Network:
        if find_spec("onnx") is None:
            raise MissingPackage("an ONNX file", "onnx")
        from convspec.readers.onnx.network import OnnxNetwork

        return OnnxNetwork(path)


READER = OnnxReader()
