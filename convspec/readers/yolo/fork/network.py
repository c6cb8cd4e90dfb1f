"""With `--run-code`: a model file whose rows mean what its project's own parser makes of them."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from convspec.diagnostics import Diagnostic
from convspec.graph import Requirement
from convspec.graph.builder import AS_WRITTEN, Builder, View
from convspec.graph.network import Settings
from convspec.readers.python.raised import users_code
from convspec.readers.python.source import shown
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fork import signs
from convspec.readers.yolo.fork.build import Construction, Fork, Unreadable, as_written
from convspec.readers.yolo.fork.parsers import ProjectParser
from convspec.readers.yolo.lower import CONSTANTS, whole_number
from convspec.readers.yolo.modules import declared
from convspec.readers.yolo.network import Yolo
from convspec.readers.yolo.rows import ModelScale
from convspec.readers.yolo.toolkit.arguments import ANYTHING, Parameter, Signature
from convspec.readers.yolo.toolkit.call import Module

if TYPE_CHECKING:
    from convspec.readers.yolo.fork.traced import HookedModel, TracedModel

_OUTPUT_CHANNELS = re.compile(r"c2|c_?out|ou[cp]|out\w*|planes")


class ForkModels:
    """Keeps the models and traces of the file's own rows. Those of a fix's rows are needed only once."""

    def __init__(self, fork: Fork) -> None:
        self.fork = fork
        self.rows: object = None
        self._built: dict[object, HookedModel] = {}
        self._traced: dict[object, TracedModel] = {}

    def built(self, file: ModelFile, scale: ModelScale, settings: Settings) -> HookedModel:
        from convspec.readers.yolo.fork.traced import HookedModel

        overrides = {name: whole_number(name, settings[name]) for name in CONSTANTS if name in settings}
        is_own, key = self.rows in (None, file.rows), (scale, *overrides.items())
        if is_own and key in self._built:
            return self._built[key]
        with users_code("building the model"):
            built = self.fork.build(file, scale, overrides)
        if not is_own:  # of a fix that fails, only the row is wanted
            return HookedModel(built._replace(model=None) if built.error else built)
        return self._built.setdefault(key, HookedModel(built))

    def model(self, file: ModelFile, scale: ModelScale, settings: Settings, view: View = AS_WRITTEN) -> TracedModel:
        from convspec.readers.yolo.fork.traced import TracedModel, with_usual_sizes

        kept, key = self._traced if file.rows == self.rows else {}, (scale, view, *sorted(settings.items()))
        if key not in kept:
            hooked = self.built(file, scale, settings)
            kept[key] = with_usual_sizes(partial(TracedModel, self, file, scale, settings, view, hooked))
        return kept[key]


class ForkYolo(Yolo):
    has_witness = allows_empty = True
    model: TracedModel

    def lower(self, builder: Builder) -> None:
        assert self.file.traces is not None
        self.model = self.file.traces.model(self.file, self.scale, self.settings, self.view)
        builder.graph = copy.copy(self.model.builder.graph)
        builder.graph.findings = [*builder.graph.findings, *self.warnings]

    def suits(self, rule: str) -> bool:
        return False

    def disagreement(self, works: Sequence[Mapping[str, int]], fails: Sequence[Mapping[str, int]]) -> Diagnostic | None:
        graph, hooked = self.graph, self.model.hooked
        if hooked.network is None or hooked.built.error:  # which is PyTorch's own word that it fails
            return None
        found = hooked.network.changed(graph=graph).disagreement(works, fails)
        return found and found._replace(span=found.span or self.file.keys.span("backbone"))

    def explain(self, failure: Requirement, example: Mapping[str, int]) -> Diagnostic | None:
        from convspec.readers.yolo.fork.explain import explained

        return explained(self, failure, example)


def with_its_code(file: ModelFile, parser: ProjectParser, *, is_its_own: bool) -> ModelFile:
    """Raises `Unreadable`. A parser that is only installed need not be the file's, unless it takes every row."""
    with users_code(f"importing {shown(str(parser.file))}"):
        traces = ForkModels(Fork(parser))
    built = traces.built(file, file.scales[0], {}).built
    if built.model is None and not is_its_own:
        refused = "it" if built.failed_at is None else as_written(file.rows)[built.failed_at]
        raise Unreadable(f"the project has none, and the installed one refuses {refused}")
    from convspec.readers.yolo.fork.traced import image_count

    file = file._replace(rows=tuple(row for row in file.rows if not row.continues)).with_modules(_numbers(file, built))
    if built.model is not None and image_count(built.model) > 1:
        file = signs.second_input(file)
    file = signs.other_arguments(file)
    unknown = {row.module for row in file.rows} - file.modules.keys()
    own = {name: _module(found) for name in unknown if inspect.isclass(found := traces.fork.find(name))}
    traces.rows = file.rows
    return file._replace(modules={**file.modules, **own}, signs=(), traces=traces)


def _numbers(file: ModelFile, built: Construction) -> dict[str, Module]:
    """The parser leaves each row's number in `i`. One that skips some has given them to the row's further outputs."""
    numbers = [getattr(layer, "i", place) for place, layer in enumerate(built.layers)]
    counts = {
        row.module: end - start for row, start, end in zip(as_written(file.rows), [-1, *numbers], numbers, strict=False)
    }
    declared_so = {row.module for row in file.rows if row.continues}
    return {name: declared.taking_numbers(count) for name, count in counts.items() if count > 1 or name in declared_so}


def _module(kind: Any) -> Module:
    """No rule, but names for a row's arguments, from which fixes are guessed. Each is tried with the fork's code."""
    found = [
        one for one in inspect.signature(kind.__init__).parameters.values() if one.kind is one.POSITIONAL_OR_KEYWORD
    ]
    parameters = [Parameter(one.name, ANYTHING, one.default) for one in found[1:] if one.name != "n"]
    if len(parameters) > 1 and _OUTPUT_CHANNELS.fullmatch(parameters[1].name):  # the parser supplies the input's
        parameters[:2] = [parameters[1]._replace(name="c2")]
    signature = Signature(tuple(parameters), counted=any(one.name == "n" for one in found))
    return Module(declared.unknown_map, given_channels=False, own_signature=signature, traced_only=True)
