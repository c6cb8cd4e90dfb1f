"""The four code bases that read these files: what each has, and which one a file is for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from convspec.readers.yolo import values
from convspec.readers.yolo.keys import Keys
from convspec.readers.yolo.modules import attention, blocks, convolutions, heads, routing, torch_nn
from convspec.readers.yolo.rows import Row
from convspec.readers.yolo.toolkit.call import Module

NAMES = ("ultralytics", "yolov5", "yolov7", "yolov9")

_COMMON_KEYS = "backbone head nc depth_multiple width_multiple inplace yaml_file"


class YoloRepository(NamedTuple):
    name: str
    title: str
    modules: Mapping[str, Module]
    keys: frozenset[str]
    """The top-level keys that it reads."""
    read: Callable[[str, Mapping[str, Any]], Any] = values.arithmetic
    """What a string in `args` means."""

    @property
    def is_package(self) -> bool:
        return self.name == "ultralytics"


@cache
def repository(name: str) -> YoloRepository:
    """The older ones are imported only for a file that may be theirs."""

    def keys(more: str) -> frozenset[str]:
        return frozenset(f"{_COMMON_KEYS} {more}".split())

    if name == "ultralytics":
        families = convolutions, blocks, attention, routing, heads, torch_nn
        modules = {key: module for family in families for key, module in family.MODULES.items()}
        own_keys = keys("scales kpt_shape reg_max end2end activation text_model")
        return YoloRepository(name, "the ultralytics package", modules, own_keys, values.literal)

    from convspec.readers.yolo.modules import yolov5, yolov7, yolov9

    if name == "yolov5":
        return YoloRepository(name, "YOLOv5", yolov5.MODULES, keys("anchors ch activation channel_multiple"))
    if name == "yolov7":
        return YoloRepository(name, "YOLOv7", yolov7.MODULES, keys("anchors ch"))
    return YoloRepository(name, "YOLOv9", yolov9.MODULES, keys("anchors ch activation sem_nc"))


def recognise(keys: Keys, rows: Sequence[Row]) -> YoloRepository:
    """The first repository that has the file's modules and takes their arguments, or else the nearest."""
    package = repository("ultralytics")
    # A file that has been moved over to the package may keep its `anchors`, but the older parsers could not load it.
    suits = "scales" in keys or all(row.module in package.modules for row in rows)
    if "anchors" not in keys or (suits and "depth_multiple" not in keys and _head_fits(package, rows)):
        return package
    v5, v7, v9 = older = [repository(name) for name in NAMES[1:]]
    lacking = {one.name: len({row.module for row in rows} - one.modules.keys()) for one in older}
    complete = [one for one in older if not lacking[one.name]]
    fitting = [one for one in complete if _head_fits(one, rows)]
    if fitting:
        return min(fitting, key=lambda one: _has_code_for_number(one, rows))
    # A YOLOv9 that lacks nothing is no evidence, since YOLOv5 forks borrow its modules and keep their own head.
    for one in (v5, v7):
        if one in complete:
            return one
    return min((v5, v7, v9), key=lambda one: (not _head_fits(one, rows), lacking[one.name]))


def _head_fits(candidate: YoloRepository, rows: Sequence[Row]) -> bool:
    module = candidate.modules.get(rows[-1].module)
    return module is not None and module.signature.takes(len(rows[-1].args))


def _has_code_for_number(candidate: YoloRepository, rows: Sequence[Row]) -> bool:
    """Whether a `Conv` has an activation where this repository wants a dilation, as YOLOv7's files do."""
    if candidate.modules["Conv"].signature.position("d") is None:
        return False
    return any(row.module == "Conv" and len(row.args) == 6 and not values.is_integer(row.args[5]) for row in rows)
