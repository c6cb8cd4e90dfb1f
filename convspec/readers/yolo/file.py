"""A model file, with the repository that it is for and the modules that its rows may name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from convspec.diagnostics import Diagnostic, fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import closest, shortened
from convspec.readers.yaml.document import Table
from convspec.readers.yolo.keys import Keys, ModelScale, classes_key, package_scales, repository_scale
from convspec.readers.yolo.modules import declared, pointwise
from convspec.readers.yolo.modules.repositories import YoloRepository, recognise
from convspec.readers.yolo.modules.torch_nn import WITHOUT_A_RULE
from convspec.readers.yolo.rows import Row, read_rows
from convspec.readers.yolo.toolkit.arguments import NO_DEFAULT, Parameter
from convspec.readers.yolo.toolkit.call import Module
from convspec.readers.yolo.values import is_integer, written

if TYPE_CHECKING:
    from convspec.readers.yolo.fork.traced import ForkModels

_ACTIVATION = re.compile(r"(?P<torch>(?:torch\.)?nn\.)?(?P<name>[A-Za-z]\w*)(?P<call>\(.*\))?")
_ONE_SLOPE = re.compile(r"nn\.PReLU\(\s*((num_parameters\s*=\s*)?1\s*(,.*)?|init\s*=[^,]*)?\)")
_HELP = {"nc": "it is the number of classes, as in `nc: 80`", "anchors": "a count will do, as in `anchors: 3`"}


class Argument(NamedTuple):
    position: int
    value: Any


class ModelFile(NamedTuple):
    source: Source
    keys: Keys
    rows: tuple[Row, ...]
    repository: YoloRepository
    modules: Mapping[str, Module]
    scales: list[ModelScale]
    """Those to check."""
    channels: int
    variables: Mapping[str, Any]
    """The parser's variables that come from the top-level keys."""
    activation: str | None
    """The class of the one activation that all rows share, if the file names one."""
    may_run_code: bool
    signs: tuple[Diagnostic, ...] = ()
    """A warning for each sign of a changed parser."""
    traces: ForkModels | None = None
    """The project's own code, if that is what reads the rows."""

    def with_rows(self, changed: Iterable[Row]) -> ModelFile:
        by_number = {row.number: row for row in changed}
        return self._replace(rows=tuple(by_number.get(row.number, row) for row in self.rows))

    def with_modules(self, modules: Mapping[str, Module]) -> ModelFile:
        """A copy with rules for more modules, which may take several numbers."""
        return self._replace(modules={**self.modules, **modules}, rows=_renumbered(self.rows, modules))

    def module(self, row: Row) -> Module | None:
        if row.is_redefined:
            return None
        if not self.repository.is_package:
            return self.modules.get(row.module.removeprefix("torch."))
        renamed = (row.module, row.number) == ("Silence", 0) and row.module not in self.modules
        return self.modules.get("nn.Identity" if renamed else row.module)

    def parameters(self, row: Row) -> tuple[Parameter, ...]:
        module = self.module(row)
        return module.signature.parameters if module else ()

    def argument(self, row: Row, *names: str) -> Argument | None:
        """The value, written or default, of the first of these parameters that the module has."""
        for position, parameter in enumerate(self.parameters(row)):
            if parameter.name in names:
                return Argument(position, row.args[position] if position < len(row.args) else parameter.default)
        return None

    def with_argument(self, row: Row, position: int, value: Any) -> Row:
        """The row with one argument set, and the defaults written out for any that are missing before it."""
        missing = self.parameters(row)[len(row.args) : position + 1]
        args = [*row.args, *(None if one.default is NO_DEFAULT else one.default for one in missing)]
        args[position] = value
        return row._replace(args=args)

    def joins(self, row: Row) -> bool:
        module = self.module(row)
        return module is not None and module.joins

    def typo_in(self, row: Row) -> str | None:
        """Why a name with no rule is a typo, and not a module that a patched parser could know."""
        name = row.module
        if row.is_redefined:
            return None
        if name.startswith("torch.nn.") and self.repository.is_package:
            return f"`torch` cannot be named here; write `{shortened(name.removeprefix('torch.'))}`"
        meant = _class_meant(name, self.modules)
        return f"`torch.nn` has no such class; did you mean `{meant}`?" if meant else None

    @property
    def classifies(self) -> bool:
        return self.rows[-1].module == "Classify"

    @property
    def run_code_help(self) -> tuple[str, ...]:
        return () if self.may_run_code else ("pass `--run-code` to read it from your project's own code",)

    @property
    def activation_is_unknown(self) -> bool:
        return self.activation is not None and self.activation not in self.modules


def read_file(source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> ModelFile:
    keys, rows = Keys(root), read_rows(root)
    repository = declared.chosen_repository(config) or recognise(keys, rows)
    modules = {**repository.modules, **declared.declared_modules(config, repository)}
    for name in {row.module for row in rows} - modules.keys():
        if found := declared.from_plugin(name):
            modules[name] = found
    rows = _renumbered(rows, modules)
    classes = classes_key(keys)
    for key in (classes,) if repository.is_package else (classes, "anchors"):
        if key not in keys:
            raise fault("schema", f"the file needs the top-level key `{key}`", keys.span("backbone"), _HELP[key])
    names: dict[str, Any] = {"nc": keys.count(classes, 1)}
    if repository.is_package:
        names |= {
            "reg_max": keys.count("reg_max", 16),
            "end2end": keys.get("end2end"),
            "kpt_shape": keys.get("kpt_shape"),
        }
        scales = package_scales(keys, source.path, scale)
        channels = keys.count("channels", 3) if rows[-1].module == "Classify" else 3
    else:
        names |= {"anchors": keys.get("anchors"), "na": _anchors_per_level(keys)}
        scales = [repository_scale(keys, "channel_multiple" in repository.keys)]
        channels = keys.count("ch", 3)
    activation = _activation(keys, modules) if "activation" in repository.keys else None
    return ModelFile(
        source, keys, rows, repository, modules, scales, channels, names, activation, bool(config.get("run-code"))
    )


def _renumbered(rows: Sequence[Row], modules: Mapping[str, Module]) -> tuple[Row, ...]:
    """A row that takes several numbers becomes a chain of as many."""
    spread: list[Row] = []
    for row in rows:
        count = modules[row.module].numbers if row.module in modules else 1
        spread += [row, *[row._replace(source=-1, continues=True)] * (count - 1)]
    return tuple(row._replace(number=number) for number, row in enumerate(spread))


def _class_meant(name: str, modules: Mapping[str, Module]) -> str | None:
    """The class of `torch.nn` that a name is a typo for."""
    if not name.startswith("nn.") or name in WITHOUT_A_RULE:
        return None
    return closest(name, (known for known in (*sorted(WITHOUT_A_RULE), *modules) if known.startswith("nn.")), 0.85)


def _activation(keys: Keys, modules: Mapping[str, Module]) -> str | None:
    """A parser evaluates this key, which must give something to call. More involved Python is taken at its word."""
    value = keys.get("activation")
    if not value or not (found := _ACTIVATION.fullmatch(str(value))):
        return None
    name, in_torch = f"nn.{found['name']}", found["torch"]
    if found["call"] and not in_torch:
        return found["name"]
    exists = name in modules or name in WITHOUT_A_RULE
    if found["call"] and exists:
        # A class that may change the shape, or that has weights for some number of channels, is left unknown.
        suits_any_map = name in pointwise.MODULES or _ONE_SLOPE.fullmatch(name + found["call"])
        return name if suits_any_map or name not in modules else name + found["call"]
    example = (name if exists else _class_meant(name, modules) or "nn.SiLU") + (found["call"] or "()")
    message = f"`activation` is evaluated as Python, where `{written(value)}` gives no activation"
    help = f"call a class of `torch.nn`, as in `{shortened(example)}`"
    raise fault("schema", message, keys.root.values["activation"].span, help)


def _anchors_per_level(keys: Keys) -> int:
    def sound(value: Any) -> bool:
        return is_integer(value, 1) or (isinstance(value, list) and bool(value) and isinstance(value[0], list))

    anchors = keys.get("anchors", None, "a count, or a list of widths and heights for each level", sound)
    return anchors if isinstance(anchors, int) else len(anchors[0]) // 2
