"""With `--run-code`: a model file whose rows mean what its project's own parser makes of them."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from convspec.diagnostics import Diagnostic, Label
from convspec.diagnostics.words import assignments, did_you_mean, shortened
from convspec.graph import Requirement
from convspec.graph.builder import Builder
from convspec.layers.needs import Merge, Need
from convspec.readers.python.raised import users_code
from convspec.readers.python.source import shown
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fixes.explain import YoloExplainer
from convspec.readers.yolo.fork import detect
from convspec.readers.yolo.fork.build import Construction, Fork, Unreadable, as_written
from convspec.readers.yolo.fork.detect import ProjectParser
from convspec.readers.yolo.lower import lowered, row_of
from convspec.readers.yolo.modules import declared
from convspec.readers.yolo.network import Yolo
from convspec.readers.yolo.rows import Row
from convspec.readers.yolo.toolkit.arguments import ANYTHING, Parameter, Signature
from convspec.readers.yolo.toolkit.call import Module, args_only, channels, size
from convspec.readers.yolo.toolkit.requirements import ReadableIndex, SameSize
from convspec.readers.yolo.values import is_integer

if TYPE_CHECKING:
    from convspec.readers.yolo.fork.traced import TracedModel

_OUTPUT_CHANNELS = re.compile(r"c2|c_?out|ou[cp]|out\w*|planes")
_SIZES = "if it is meant for one size, check that with `--set H=640 --set W=640`; `convspec sizes` lists all that work"


class ForkYolo(Yolo):
    has_witness = allows_empty = True
    model: TracedModel

    def lower(self, builder: Builder) -> None:
        assert self.file.traces is not None
        self.model = self.file.traces.model(self.file, self.scale, self.settings, self.mode)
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
        """A failure in the terms of the rows. Every fix is tried with the fork's code."""
        row, need, outputs = self.file.rows[row_of(failure.layer)], failure.need, self.model.outputs
        inputs = [outputs[number].tensors[0] for number in row.reads if number in outputs]
        lengths = {length for x in inputs for length in size(x)}
        if isinstance(need.about, Merge) and len(inputs) > 1 and (need.axis or 0) > 1 and {*need.about[:2]} <= lengths:
            joined = Need(False, need.rule, need.message, {}, "from", need.axis, about=SameSize())
            return YoloExplainer(self, failure._replace(need=joined), example, joins=True).diagnostic()
        in_code = failure._replace(need=need._replace(option="args", help=None))
        return (
            self._unknown_name(row)
            or self._by_the_stock_rules(row, example)
            or _CodeExplainer(self, in_code, example).diagnostic()
        )

    def _unknown_name(self, row: Row) -> Diagnostic | None:
        fork, built = self.model.fork, self.model.hooked.built
        is_lookup = isinstance(built.error, KeyError | NameError) and row.module in str(built.error)
        if built.model is not None or not is_lookup or fork.find(row.module):
            return None
        message = f"{row}: the parser has no `{shortened(row.module)}`{did_you_mean(row.module, fork.names())}"
        help = f"import it in {fork.parser.file.relative_to(fork.parser.root)}"
        return Diagnostic("unknown-name", message, row.spans["module"], layer=str(row.number), help=(help,))

    def _by_the_stock_rules(self, row: Row, example: Mapping[str, int]) -> Diagnostic | None:
        """The stock rules' finding, which says more than an exception: if it is at this row, and its fix works."""
        stock = Yolo(self.file._replace(traces=None), self.scale, self.checker, []).with_settings(self.settings)
        for found in stock.graph.requirements:
            if found.condition is False and row_of(found.layer) == row.number:
                diagnostic = YoloExplainer(stock, found, example).diagnostic()
                return diagnostic if diagnostic.fixes or isinstance(found.need.about, ReadableIndex) else None
        return None


class _CodeExplainer(YoloExplainer):
    """Explains a failure inside a module's own code."""

    _model: TracedModel

    def diagnostic(self) -> Diagnostic:
        if inner := (self._failure.layer or "").partition(".")[2]:
            self._message = f"in `{inner}`, {self._message}"
        self._labels += [Label(span, "it fails here") for span in self._failure.origin.used_at]
        if not self._example or self._model.hooked.built.error or self._fails_at_every_size():
            return super().diagnostic()
        # The model runs at some sizes, so its arguments are not mistyped.
        message = f"{self._row}: {self._message} when {assignments(self._example)}"
        found = Diagnostic(self._failure.need.rule, message, self._span, layer=str(self._row.number))
        found = found._replace(labels=tuple(self._labels), counterexample=dict(self._example))
        self._depends_on_size = True
        return found.with_help([*self._other_image_size(), _SIZES])

    def _fails_at_every_size(self) -> bool:
        free = lowered(self._network.file, self._network.scale, self._settings)
        return any(one.condition is False for one in free.builder.graph.requirements)

    def _about_arguments(self) -> None:
        """Pick the fixes to try. Most often, channels are written out and have not kept up with the row above."""
        row, candidates = self._row, self._candidates
        first, source = self._network.file.parameters(row)[:1], self._model.outputs.get(row.reads[0] or 0)
        if row.repeats > 1:
            self._kinds.append(candidates.unstacked(row))
        if len(row.reads) > 1:
            self._kinds += [self._renumbered(), *candidates.other_inputs(row)]
        elif row.args and is_integer(row.args[0]):
            self._kinds.append(candidates.keeping_channels(row))
            if first and source and isinstance(count := channels(source.tensors[0]), int):
                self._kinds.append(candidates.with_channels(row, first[0].name, count))
        self._about_values()


def with_its_code(file: ModelFile, parser: ProjectParser, *, is_its_own: bool) -> ModelFile:
    """The file, to be read by this parser. Raises `Unreadable`, also if one that is only installed refuses a row."""
    with users_code(f"importing {shown(str(parser.file))}"):
        fork = Fork(parser)
    from convspec.readers.yolo.fork.traced import ForkModels, image_count  # only now is PyTorch known to be there

    traces = ForkModels(fork)
    built = traces.built(file, file.scales[0], {}).built
    if built.model is None and not is_its_own:
        refused = "it" if built.failed_at is None else as_written(file.rows)[built.failed_at]
        raise Unreadable(f"the project has none, and the installed one refuses {refused}")
    file = file._replace(rows=tuple(row for row in file.rows if not row.continues)).with_modules(_numbers(file, built))
    if built.model is not None and image_count(built.model) > 1:
        file = detect.second_input(file)
    file = detect.other_arguments(file)
    unknown = {row.module for row in file.rows} - file.modules.keys()
    own = {name: _module(found) for name in unknown if inspect.isclass(found := fork.find(name))}
    traces.rows = file.rows
    return file._replace(modules={**file.modules, **own}, signs=(), traces=traces)


def _numbers(file: ModelFile, built: Construction) -> dict[str, Module]:
    """Rules for the rows that take several numbers, which show as gaps in the `i` that the parser gives each module."""
    numbers = [getattr(layer, "i", place) for place, layer in enumerate(built.layers)]
    counts = {
        row.module: end - start for row, start, end in zip(as_written(file.rows), [-1, *numbers], numbers, strict=False)
    }
    declared_so = {row.module for row in file.rows if row.continues}
    return {name: declared.taking_numbers(count) for name, count in counts.items() if count > 1 or name in declared_so}


def _module(kind: Any) -> Module:
    """A fork's class as a module with no rule. It names a row's arguments, from which fixes are guessed."""
    found = [
        one for one in inspect.signature(kind.__init__).parameters.values() if one.kind is one.POSITIONAL_OR_KEYWORD
    ]
    parameters = [Parameter(one.name, ANYTHING, one.default) for one in found[1:] if one.name != "n"]
    if len(parameters) > 1 and _OUTPUT_CHANNELS.fullmatch(parameters[1].name):  # the parser supplies the input's
        parameters[:2] = [parameters[1]._replace(name="c2")]
    signature = Signature(tuple(parameters), takes_repeats=any(one.name == "n" for one in found))
    return args_only(declared.unknown_map, own_signature=signature, traced_only=True)
