"""The reader of Keras 3 models: `.keras` files and config JSON. Keras is not needed, and nothing in the file is run."""

from __future__ import annotations

import re
from pathlib import Path

from convspec.diagnostics import fault
from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.readers.base import Reader

_ZIP = b"PK\x03\x04"
_FIRST_MEMBER = rb"metadata\.json|config\.json|model\.weights\.h5"
_HDF5 = b"\x89HDF"


class KerasReader(Reader):
    suffix = ".keras"

    def owns_binary(self, path: Path, head: bytes) -> bool:
        if head.startswith(_HDF5):
            return path.suffix.lower() in (".keras", ".h5", ".hdf5")
        return head.startswith(_ZIP) and re.search(_FIRST_MEMBER, head) is not None

    def read_binary(self, path: Path, head: bytes) -> Network:
        if head.startswith(_HDF5):
            hint = 'load it in Keras 3, and save it with `model.save("model.keras")`'
            raise fault("invalid-model", "the file is HDF5: Keras's old format, or weights alone", None, hint)
        from convspec.readers.keras.network import read_archive

        return read_archive(path)

    def read_text(self, source: Source) -> Network | None:
        text = source.text
        if '"class_name"' not in text or '"layers"' not in text or not text.lstrip().startswith("{"):
            return None
        from convspec.readers.keras.network import read_json

        return read_json(source)


READER = KerasReader()
