"""Has a fork's own code build a model from rows. This belongs in the worker's process."""

from __future__ import annotations

import copy
import importlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

from convspec.diagnostics import Diagnostic, NetworkError
from convspec.readers.python.importing import Importer
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fork.detect import PACKAGE, ProjectParser
from convspec.readers.yolo.keys import ModelScale, classes_key
from convspec.readers.yolo.rows import Row
from convspec.readers.yolo.values import value_of

_SWITCHES = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLOv5_AUTOINSTALL": "false"}
"""Without them, importing a parser may look for a network or run pip."""
_BY_NAME = {"-world": "WorldModel", "yoloe": "YOLOEModel"}
_STOCK_MODEL = re.compile("Base|Classification|Depth|Detection|OBB|Pose|Segmentation|World|YOLOE")
_TRAINS_WITH = re.compile(r"^from (models\.\w+) import .*\bModel\b", re.MULTILINE)


class Unreadable(NetworkError):
    """The fork's code cannot say here whether the file is sound."""

    def __init__(self, why: str) -> None:
        super().__init__(Diagnostic("changed-parser", f"the file could not be read with its own parser: {why}"))


class Construction(NamedTuple):
    model: Any
    """None if no rows were built."""
    layers: Sequence[Any]
    """A module for each row that is written, as far as the parser got."""
    channels: int
    error: BaseException | None = None
    """What the constructor raised, in the parser or in its trial run."""
    failed_at: int | None = None
    """The place of the row that did, if it was one."""


class Fork:
    """A project's parser, once it is imported."""

    def __init__(self, parser: ProjectParser) -> None:
        for name, value in _SWITCHES.items():
            os.environ.setdefault(name, value)
        self.parser = parser
        sys.path.insert(0, str(parser.root))
        try:
            with Importer({}, whole=True).installed():
                self._module: Any = importlib.import_module(_module_name(parser))
        except Exception as error:
            _raise_if_not_its_fault(error)
            raise
        if not hasattr(self._module, "parse_model"):
            raise Unreadable(f"`{self._module.__name__}` has no `parse_model`")

    def find(self, name: str) -> Any:
        """What the parser would take a module's name for, or None."""
        return getattr(self._module, name, None)

    def names(self) -> list[str]:
        return [name for name, value in vars(self._module).items() if hasattr(value, "forward")]

    def build(self, file: ModelFile, scale: ModelScale, overrides: Mapping[str, int]) -> Construction:
        """Build the model as training would. `overrides` may have `nc` and `channels`."""
        config, tried = _config(file, scale, overrides), []
        for kind in self._model_classes(config):
            tried.append(self._built(kind, copy.deepcopy(config), overrides.get("channels", file.channels), file.rows))
            if tried[-1].error is None or tried[-1].failed_at is not None:
                return tried[-1]
        return tried[0]

    def _built(self, kind: Any, config: dict[str, Any], channels: int, rows: Sequence[Row]) -> Construction:
        model, parse = kind.__new__(kind), self._module.parse_model

        def hooked(config: Any, ch: Any, *args: Any, **kwargs: Any) -> Any:
            nonlocal channels
            channels = ch[0] if isinstance(ch, list) else ch  # some take it from the file, under one key or another
            return parse(config, ch, *args, **kwargs)

        quiet = {"verbose": False} if "verbose" in inspect.signature(kind).parameters else {}
        self._module.parse_model = hooked
        try:
            model.__init__(config, channels, **quiet)
        except (Exception, SystemExit) as error:
            _raise_if_not_its_fault(error)
            return _failed(model, channels, error, parse, rows)
        finally:
            self._module.parse_model = parse
        return Construction(model, _layers(model, rows), channels)

    def _model_classes(self, config: Mapping[str, Any]) -> list[Any]:
        """The one that the file's name or its head selects; then the fork's own, which only a script can ask for."""
        names, own = ["Model"], []
        if self.parser.module == PACKAGE:
            models = [name for name in self.names() if name.endswith("Model")]
            names = [name for word, name in _BY_NAME.items() if word in PurePath(config["yaml_file"]).stem]
            names += ["RTDETRDetectionModel"] * ("RTDETR" in (config["backbone"] + config["head"])[-1][2])
            with suppress(Exception):
                task = self._module.guess_model_task(copy.deepcopy(config))  # `classify` for `ClassificationModel`
                names += [name for name in models if name.lower().startswith(task[:5])]
            own = [self.find(name) for name in models if not _STOCK_MODEL.search(name)]
        if found := next(filter(None, map(self.find, [*names, "DetectionModel"])), None):
            return [found, *(kind for kind in own if kind.__module__ == found.__module__)]
        raise Unreadable(f"`{self._module.__name__}` has neither `Model` nor `DetectionModel`")


def _module_name(parser: ProjectParser) -> str:
    """The module to import. A fork of YOLOv5 may train with a copy of `models.yolo`."""
    script = parser.root / "train.py"
    if parser.module != PACKAGE and script.is_file() and (found := _TRAINS_WITH.findall(script.read_text("latin-1"))):
        return str(found[-1])
    return parser.module


def as_written(rows: Sequence[Row]) -> list[Row]:
    """The rows of the text. One that takes several numbers has the last of them."""
    firsts = [row for row in rows if not row.continues]
    ends = [row.number - 1 for row in firsts[1:]] + [len(rows) - 1]
    return [row._replace(number=end) for row, end in zip(firsts, ends, strict=True)]


def _config(file: ModelFile, scale: ModelScale, overrides: Mapping[str, int]) -> dict[str, Any]:
    """What loading the file would give, if it had these rows."""
    config: dict[str, Any] = value_of(file.keys.root)
    rows = [copy.deepcopy(row.items) for row in as_written(file.rows)]
    end = len(config["backbone"])
    config |= {"backbone": rows[:end], "head": rows[end:], "scale": scale.name or "", "yaml_file": file.source.path}
    if "nc" in overrides:
        config[classes_key(file.keys)] = overrides["nc"]
    if "channels" in overrides:
        config |= dict.fromkeys(config.keys() & {"ch", "channels"}, overrides["channels"])
    return config


def _layers(model: Any, rows: Sequence[Row]) -> list[Any]:
    layers = getattr(model, "model", ())
    if not hasattr(layers, "__len__") or len(layers) != len(as_written(rows)):
        raise Unreadable(f"its `{type(model).__name__}` does not keep one module for each row in `model`")
    return list(layers)


def _failed(model: Any, channels: int, error: BaseException, parse: Any, rows: Sequence[Row]) -> Construction:
    """What a constructor left when it raised. The row to blame is the one that the parser or the trial run was at."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if hasattr(model, "model"):
        layers = _layers(model, rows)
        # A wrong index is met in the loop over the rows, whose variable is `m`.
        seen = [frame.f_locals.get(name) for name in ("self", "m") for frame in frames[::-1]]
        places = (place for each in seen for place, layer in enumerate(layers) if layer is each)
        return Construction(model, layers, channels, error, next(places, None))
    made = next((frame.f_locals.get("layers") for frame in frames if frame.f_code is parse.__code__), None)
    if isinstance(made, list) and len(made) < len(as_written(rows)):
        return Construction(None, made, channels, error, len(made))
    return Construction(None, (), channels, error)


def _raise_if_not_its_fault(error: BaseException) -> None:
    """Raise `Unreadable` for a missing package, file, download or GPU, which says nothing about the model."""
    if isinstance(error, ModuleNotFoundError):
        raise Unreadable(f"it needs `{error.name}`, which {sys.executable} cannot import") from None
    if isinstance(error, OSError) or re.search(r"(?i)\b(cuda|nvidia|gpu)\b|implement\w* on (the )?cpu", str(error)):
        raise Unreadable(f"it raised {type(error).__name__}: {' '.join(str(error).split())[:200]}") from None
