"""The reader of Keras models: `.keras` and `.h5` files, and config JSON. Nothing in a file is run."""

from __future__ import annotations

import re
from pathlib import Path

from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.readers.base import Reader

_ZIP = b"PK\x03\x04"
_FIRST_MEMBER = rb"metadata\.json|config\.json|model\.weights\.h5"
_HDF5 = b"\x89HDF"


class KerasReader(Reader):
    suffixes = (".keras", ".h5", ".hdf5")

    def owns_binary(self, path: Path, head: bytes) -> bool:
        return head.startswith(_HDF5) or (head.startswith(_ZIP) and re.search(_FIRST_MEMBER, head) is not None)

    def read_binary(self, path: Path, head: bytes) -> Network:
        from convspec.readers.keras.files import read_saved

        is_hdf5 = head.startswith(_HDF5) or not (head.startswith(_ZIP) or path.suffix.lower() == ".keras")
        return read_saved(path, is_hdf5=is_hdf5)

    def read_text(self, source: Source) -> Network | None:
        text = source.text
        if '"class_name' not in text or not text.lstrip().startswith(("{", '"{', "//")):
            return None
        from convspec.readers.keras.files import read_json

        return read_json(source)


READER = KerasReader()
