"""Imports the user's own files: always from their text, which may be one that is not saved."""

from __future__ import annotations

import ast
import builtins
import importlib
import importlib.util
import io
import linecache
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from convspec.diagnostics import UsageError
from convspec.folders import is_installed
from convspec.readers.python import source
from convspec.readers.python.dataflow import is_own
from convspec.readers.python.execution import Execution
from convspec.readers.python.script import LazyModule, Script
from convspec.readers.python.target import Target
from convspec.worker import watching


class Importer:
    """An entry of `sys.meta_path`. `whole` imports files as Python does, with every statement run."""

    def __init__(self, unsaved: Mapping[Path, str], *, whole: bool) -> None:
        self.unsaved = unsaved
        self.whole = whole
        self.execution = Execution()
        self.scripts: dict[str, Script] = {}
        self.named: tuple[str, str] = ("", "")
        """The file that the user named, and the name in it."""
        self._before = {*sys.modules}

    @contextmanager
    def installed(self) -> Iterator[None]:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)

    @contextmanager
    def afresh(self, texts: Mapping[Path, str]) -> Iterator[None]:
        """Meanwhile the user's files are imported again, with `texts` in place of some."""
        modules, lines, path, unsaved = self.forget(), linecache.cache.copy(), sys.path.copy(), self.unsaved
        self.unsaved = {**unsaved, **texts}
        try:
            yield
        finally:
            self.forget()
            sys.modules.update(modules)
            linecache.cache.update(lines)
            self.unsaved, sys.path[:] = unsaved, path

    def forget(self) -> dict[str, ModuleType]:
        """Takes the user's modules out of `sys.modules`, and gives them."""
        files = {name: vars(sys.modules[name]).get("__file__") for name in sys.modules.keys() - self._before}
        packages = {name.partition(".")[0] for name, file in files.items() if file and not is_installed(file)}
        return {name: sys.modules.pop(name) for name in files if name.partition(".")[0] in packages}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = name.rpartition(".")[2]
        for folder in (each for each in path or sys.path if isinstance(each, str) and not is_installed(each)):
            watching.depend_on(f"{folder or '.'}{os.sep}{stem}", f"{folder or '.'}{os.sep}{stem}.py")
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and not is_installed(spec.origin):
            spec.loader = _Loader(name, spec.origin, self)
        return spec

    def load(self, target: Target) -> ModuleType:
        """As `python` would, wherever the file is run from."""
        sys.path.insert(0, str(Path.cwd()))
        sys.argv = [target.place]
        if not target.is_file:
            if not is_own(target.place):
                self.execution.uses(target.place)
            return _by_name(target.place)
        path = Path(os.path.abspath(target.place))  # noqa: PTH100
        self.named = str(path), target.name.partition(".")[0]
        root = _root(path, source.parse(source.read(path, self.unsaved)))
        sys.path.insert(0, str(root))
        sys.path += map(str, _around(path))
        *packages, stem = path.with_suffix("").relative_to(root).parts
        name = ".".join([*packages, stem.replace(".", "_")]).removesuffix(".__init__")
        if packages:
            if (top := packages[0]) in sys.modules or not (root / top / "__init__.py").exists():
                # The folder may be named like a library, which must not stand in for it.
                name = f"_{name}" if top in sys.modules else name
                self._package(name.partition(".")[0], root / top)
            importlib.import_module(name if stem == "__init__" else name.rpartition(".")[0])
            if name in sys.modules:
                return sys.modules[name]
        name = f"_{name}" if name in sys.modules else name
        return self._run(importlib.util.spec_from_file_location(name, path, loader=_Loader(name, str(path), self)))

    def _package(self, name: str, folder: Path) -> None:
        file = folder / "__init__.py"
        loader = _Loader(name, str(file), self) if file.exists() else None
        spec = importlib.util.spec_from_file_location(name, file, loader=loader) if loader else ModuleSpec(name, None)
        assert spec is not None
        spec.submodule_search_locations = [str(folder)]
        self._run(spec)

    def _run(self, spec: ModuleSpec | None) -> ModuleType:
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        assert spec.loader is not None
        spec.loader.exec_module(module)
        return module


class _Loader(SourceFileLoader):
    """It neither reads nor writes bytecode, which Python takes for fresh after a quick edit of the same length."""

    def __init__(self, name: str, path: str, importer: Importer) -> None:
        super().__init__(name, path)
        self._importer = importer

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return None if self._importer.whole else LazyModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        text = source.read(self.path, self._importer.unsaved)
        lines = io.StringIO(text.text, newline=None).readlines()
        linecache.cache[self.path] = len(text.text), None, lines, self.path  # with no time, it is never read again
        tree, execution, (file, name) = source.parse(text), self._importer.execution, self._importer.named
        if not isinstance(module, LazyModule):
            if watching.is_on():
                vars(module)["__builtins__"] = vars(builtins) | {"__import__": execution.users_import}
            exec(compile(tree, self.path, "exec", dont_inherit=True), vars(module))
            return
        with execution.state(is_eager=False, is_importing=True):
            script = self._importer.scripts[module.__name__] = Script(module, text, tree, execution)
            script.start(name if file == self.path else None)


def _by_name(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"no module `{error.name}` is installed or in the current directory") from None
        raise


def _root(path: Path, tree: ast.Module) -> Path:
    """The folder above the file's package, which reaches as far up as its relative imports do."""
    depth = max((node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)), default=0)
    folders = list(path.parents)
    return next((folder for folder in folders[depth:] if not (folder / "__init__.py").exists()), folders[-1])


def _around(path: Path) -> list[Path]:
    """Where else a project's imports may start: at any folder from the file's up to the project's top, or in `src`."""
    folders = list(path.parents)
    tops = (index for index, folder in enumerate(folders) if folder == Path.cwd() or (folder / ".git").exists())
    top = next(tops, 0)
    return [*folders[: top + 1], folders[top] / "src"]
