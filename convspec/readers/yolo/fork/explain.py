"""A failure in a fork's own code, in the terms of the rows. Every fix is tried with that code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from convspec.diagnostics import Diagnostic, Label
from convspec.diagnostics.words import assignments, did_you_mean, shortened
from convspec.graph import Requirement
from convspec.layers.needs import Merge, Need
from convspec.readers.yolo.fixes.explain import YoloExplainer
from convspec.readers.yolo.lower import lowered, row_of
from convspec.readers.yolo.network import Yolo
from convspec.readers.yolo.toolkit.call import channels, size
from convspec.readers.yolo.toolkit.requirements import ReadableIndex, SameSize
from convspec.readers.yolo.values import is_integer

if TYPE_CHECKING:
    from convspec.readers.yolo.fork.network import ForkYolo
    from convspec.readers.yolo.fork.traced import TracedModel


_SIZES = "if it is meant for one size, check that with `--set H=640 --set W=640`; `convspec sizes` lists all that work"


def explained(network: ForkYolo, failure: Requirement, example: Mapping[str, int]) -> Diagnostic:
    row, need = network.file.rows[row_of(failure.layer)], failure.need
    outputs = [network.model.outputs[number] for number in row.reads if number in network.model.outputs]
    lengths = {length for output in outputs for length in size(output.tensors[0])}
    if isinstance(need.about, Merge) and len(outputs) > 1 and (need.axis or 0) > 1 and {*need.about[:2]} <= lengths:
        joined = Need(False, need.rule, "{message}", {"message": need.message}, "from", need.axis, about=SameSize())
        return YoloExplainer(network, failure._replace(need=joined), example, joins=True).diagnostic()
    return (
        _unknown_name(network, failure)
        or _by_the_stock_rules(network, failure, example)
        or _InCode(network, failure._replace(need=need._replace(option="args", help=None)), example).diagnostic()
    )


def _unknown_name(network: ForkYolo, failure: Requirement) -> Diagnostic | None:
    row, traces = network.file.rows[row_of(failure.layer)], network.file.traces
    built = network.model.hooked.built
    is_lookup = built.model is None and isinstance(built.error, KeyError | NameError) and row.module in str(built.error)
    if traces is None or not is_lookup or traces.fork.find(row.module):
        return None
    message = f"{row}: the parser has no `{shortened(row.module)}`{did_you_mean(row.module, traces.fork.names())}"
    help = f"import it in {traces.fork.parser.file.relative_to(traces.fork.parser.root)}"
    return Diagnostic("unknown-name", message, row.spans["module"], layer=str(row.number), help=(help,))


def _by_the_stock_rules(network: ForkYolo, failure: Requirement, example: Mapping[str, int]) -> Diagnostic | None:
    """They say more than an exception does. They are believed if they fail at the same row, and their fix works."""
    stock = Yolo(network.file._replace(traces=None), network.scale, network.checker, [])
    stock = stock.with_settings(network.settings)
    for found in stock.graph.requirements:
        if found.condition is False and row_of(found.layer) == row_of(failure.layer):
            diagnostic = YoloExplainer(stock, found, example).diagnostic()
            return diagnostic if diagnostic.fixes or isinstance(found.need.about, ReadableIndex) else None
    return None


class _InCode(YoloExplainer):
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
        """Most often, channels are written out and have not kept up with the row above."""
        row, make = self._row, self._make
        first, source = self._network.file.parameters(row)[:1], self._model.outputs.get(row.reads[0] or 0)
        if row.repeats > 1:
            self._kinds.append(make.unstacked(row))
        if len(row.reads) > 1:
            self._kinds.append(self._renumbered())
            self._kinds += [make.repointed(row, place, None) for place in range(len(row.reads))]
        elif row.args and is_integer(row.args[0]):
            self._kinds.append(make.keeping_channels(row))
            if first and source and isinstance(count := channels(source.tensors[0]), int):
                self._kinds.append(make.with_channels(row, first[0].name, count))
        self._about_values()
