"""Runs the code that `package.module:factory` or `path/to/file.py:factory` names."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from convspec.diagnostics import ConvspecError, UsageError, fault
from convspec.diagnostics.words import did_you_mean
from convspec.readers.pytorch import require_torch
from convspec.readers.pytorch.faults import RULE, described

_NAME = r"[^\W\d]\w*(?:\.\w+)*"
_REFERENCE = re.compile(rf"(.+\.py|{_NAME}):({_NAME})(?:\(\))?")


class Factory(NamedTuple):
    place: str
    attribute: str

    @classmethod
    def named_by(cls, text: str) -> Factory | None:
        match = _REFERENCE.fullmatch(text)
        return cls(match[1], match[2]) if match else None

    def load(self) -> ModuleType:
        """Import the Python module, as `python` would from the current directory."""
        require_torch()
        sys.path.insert(0, str(Path.cwd()))
        with _users_code(f"importing {self.place}"):
            return self._from_file(Path(self.place)) if self.place.endswith(".py") else self._by_name()

    def _by_name(self) -> ModuleType:
        try:
            return importlib.import_module(self.place)
        except ModuleNotFoundError as error:
            if f"{self.place}.".startswith(f"{error.name}."):
                raise UsageError(f"no module `{error.name}` is installed or in the current directory") from None
            raise

    def _from_file(self, path: Path) -> ModuleType:
        if not path.is_file():
            raise UsageError(f"cannot read {path}: no such file")
        # Imported from the top of its package, a file can use relative imports.
        path = path.absolute()
        root = next(folder for folder in path.parents if not (folder / "__init__.py").exists() or not folder.name)
        sys.path.insert(0, str(root))
        name = ".".join(path.with_suffix("").relative_to(root).parts).removesuffix(".__init__")
        if root != path.parent:
            return importlib.import_module(name)
        name = f"_{name}" if name in sys.modules else name
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def build(self, source: ModuleType) -> Any:
        """The `torch.nn.Module` that the attribute is, or that calling it gives."""
        import torch

        found: Any = source
        for part in self.attribute.split("."):
            if not hasattr(found, part):
                raise UsageError(f"{self.place} has no `{self.attribute}`{did_you_mean(part, dir(found))}")
            found = getattr(found, part)
        if isinstance(found, torch.nn.Module) or not callable(found):
            return found
        try:
            inspect.signature(found).bind()
        except (TypeError, ValueError) as error:
            hint = "name a function that builds the module and takes no arguments"
            raise UsageError(f"cannot call `{self.attribute}`: {error}; {hint}") from None
        with _users_code(f"`{self.attribute}()`"):
            return found()


@contextmanager
def _users_code(what: str) -> Iterator[None]:
    try:
        yield
    except ConvspecError:
        raise
    except (Exception, SystemExit) as error:
        raise fault(RULE, f"{what} raised {described(error)}") from error
