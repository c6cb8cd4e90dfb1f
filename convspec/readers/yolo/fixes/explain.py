"""A failure in YOLO's terms: rows, modules and strides, with its checked fixes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from convspec.diagnostics import Diagnostic, Fix, Label
from convspec.diagnostics.words import assignments, listed
from convspec.graph import Requirement
from convspec.readers.yolo.fixes.candidates import Candidates, Renumbering
from convspec.readers.yolo.fixes.checker import RowFix
from convspec.readers.yolo.fixes.slips import STRIDE
from convspec.readers.yolo.lower import lowered, row_of
from convspec.readers.yolo.rows import IMAGE, Row, unused_rows, upstream
from convspec.readers.yolo.toolkit.call import channels, size
from convspec.readers.yolo.toolkit.requirements import (
    DeclaredChannels,
    KeptChannels,
    NoExtraArguments,
    PieceChannels,
    ReadableIndex,
    Repeatable,
    SameSize,
    TrialRunStride,
    WrittenChannels,
)
from convspec.readers.yolo.values import written

if TYPE_CHECKING:
    from convspec.readers.yolo.network import Yolo

_LARGEST_SIDE = 2**16


def explained(network: Yolo, failure: Requirement, example: Mapping[str, int]) -> Diagnostic:
    """The finding for a failure, or for a later one that is the likelier cause.

    A slip that changes the head's stride changes the claim too, and a sound row above it is then the first to fail.
    So if a later row fails at a size at which no row has to round, that one is explained.
    """
    if not example.keys().isdisjoint({"H", "W"}):
        rest = {name: value for name, value in network.settings.items() if name not in example}
        free = lowered(network.file, network.scale, rest)
        levels = filter(None, map(free.level, range(len(network.file.rows))))
        side = math.lcm(free.stride, *(level.stride.numerator for level in levels))
        even = {name: side if name in ("H", "W") else value for name, value in example.items()}
        other = network.with_settings(even) if side <= _LARGEST_SIDE else network
        later = next((each for each in other.graph.requirements if each.condition is False), failure)
        if row_of(later.layer) > row_of(failure.layer):
            return YoloExplainer(other, later, even).diagnostic()
    return YoloExplainer(network, failure, example).diagnostic()


class YoloExplainer:
    """Gathers what there is to say about one failure."""

    def __init__(self, network: Yolo, failure: Requirement, example: Mapping[str, int], *, joins: bool = False) -> None:
        self._network, self._failure, self._example = network, failure, example
        self._model = network.model
        self._rows = network.file.rows
        self._row = self._rows[row_of(failure.layer)]
        self._joins = joins or network.file.joins(self._row)
        self._settings = {name: value for name, value in network.settings.items() if name not in example}
        self._axis = (failure.need.axis or 2) - 2
        """0 for the height and 1 for the width, if the failure is about sizes."""
        self._candidates = Candidates(self._model, network.checker.budget)
        self._message, self._span = failure.need.message, failure.span
        self._other_row = ""
        """Ends the message with a row that an index may have meant, unless the slip is plainly elsewhere."""
        self._labels: list[Label] = []
        self._notes: list[str] = []
        self._causes: list[int] = []
        self._kinds: list[Iterable[RowFix]] = []
        """The kinds of fix to try, likeliest first."""
        self._depends_on_size = False

    def diagnostic(self) -> Diagnostic:
        need = self._failure.need
        if isinstance(need.about, SameSize) or (need.axis or 0) > 1 or need.option == "area":
            self._about_sizes()
        elif isinstance(need.about, ReadableIndex):
            self._about_an_index(need.about.position)
        else:
            self._about_arguments()
        network = self._network
        fixes = network.checker.offer(self._kinds, self._failure, network.scale, self._settings)
        edits = [fix.with_edits(network.file) for fix in fixes]
        sizes = self._other_image_size()
        help = [*edits, *sizes] if fixes and fixes[0].alone else [*sizes, *edits]
        if need.help and (not help or isinstance(need.about, NoExtraArguments)):
            help.append(need.fill(need.help))
        causes = self._causes or [fix.cause for fix in fixes[:1] if fix.cause not in (None, self._row.number)]
        when = f" when {assignments(self._example)}" if self._depends_on_size and self._example else ""
        notes = [*self._notes, *(fix.note for fix in fixes[:1] if fix.note)]
        notes += network.checker.budget.take_notes(found_a_fix=bool(fixes))
        is_elsewhere = fixes and fixes[0].alone and fixes[0].cause is not None
        return Diagnostic(
            need.rule,
            f"{self._row}: {self._message}{'' if is_elsewhere else self._other_row}{when}",
            self._span,
            layer=str(self._row.number),
            labels=tuple(self._labels),
            notes=tuple(notes),
            counterexample=dict(self._example) or None,
            causes=tuple(map(str, causes)),
        ).with_help(help)

    def _blame(self, row: Row, text: str) -> None:
        self._causes.append(row.number)
        if row is not self._row:
            self._labels.append(Label(row.span, text))

    # Indices

    def _renumbered(self, *, by_comments: bool = False) -> Iterable[RowFix]:
        def wanted(one: Renumbering) -> bool:
            explains = one.moved > 1 and one.rows[self._row.number].source != self._row.source
            return explains and (one.by_comments or not by_comments)

        return self._candidates.renumbered(wanted)

    def _slips(self) -> list[Iterable[RowFix]]:
        """The fixes for rows inserted or deleted, and for one row mistyped: first whichever there are signs of."""
        of_slips = partial(self._candidates.of_slips, self._row)
        evident = (fix for fix in of_slips() if fix.alone and not unused_rows(fix.rows))
        return [self._renumbered(by_comments=True), evident, self._renumbered(), of_slips()]

    def _about_an_index(self, position: int) -> None:
        row = self._row
        level = next(filter(None, map(self._model.level, row.reads)), None) if self._joins else None
        self._kinds += [*self._slips(), self._candidates.repointed(row, position, level)]
        if row.number <= row.indices[position] and 0 < row.number < 3:
            self._notes.append(
                "`from` counts rows, not the outputs of a backbone: give each level a row, or pick it with `Index`"
            )

    # Sizes

    def _about_sizes(self) -> None:
        row = self._row
        if self._joins and (odd := self._model.odd_inputs(row)):
            self._about_strides(odd)
            return
        self._depends_on_size = True
        self._label_inputs()
        self._kinds.append(self._candidates.of_slips(row))
        if self._joins:
            self._message = self._meeting_sizes() or self._message
        elif len(row.reads) > 1:
            self._kinds += [self._renumbered(), *self._candidates.other_inputs(row)]
        if self._failure.need.option == "area":
            self._kinds.append(self._candidates.changed(row, ["area"], lambda area: [4, 1]))
        for culprit, text in self._uneven_rows()[:1]:
            self._blame(culprit, text)
            self._kinds.append(self._candidates.repadded(culprit))
        self._kinds.append(self._candidates.repadded(row))

    def _about_strides(self, odd: list[int]) -> None:
        """Explain a join of different strides. The main input is taken to be right, and the `odd` places wrong."""
        row, main = self._row, self._row.main_input
        levels = [self._model.level(number) for number in row.reads]
        wanted = levels[main]
        assert wanted is not None

        def named(place: int) -> str:
            level = levels[place]
            return f"{_name(row.reads[place])} ({level.short if level else ''})"

        self._message = f"{named(main)} meets {listed(map(named, odd))}"
        self._span = row.spans[f"from#{odd[0]}"]
        if len(odd) == 1 and (found := self._candidates.targets(row, odd[0], wanted)):
            self._other_row = f"; row {found[0]} has {wanted.short}"
        self._label_inputs()
        self._notes += self._assumptions()
        self._kinds += self._slips()
        if len(odd) == 1:
            kinds = [self._candidates.repointed(row, odd[0], wanted), self._candidates.restrided(row, main, odd[0])]
            if cancelled := self._cancelled(row.reads[main]):
                self._notes.append(cancelled)
                kinds.reverse()
            self._kinds += kinds
        self._kinds.append(self._candidates.upsampled(row))

    def _cancelled(self, number: int | None) -> str | None:
        """Says so if a row halves the map that the row before it has just doubled."""
        if number is None or number < 2 or self._rows[number].reads != [number - 1]:
            return None
        first, second, third = map(self._model.level, (number - 2, number - 1, number))
        if first and second and first == third and second.stride < first.stride:
            return f"the stride of {self._rows[number]} undoes the upsampling of row {number - 1}"
        return None

    def _label_inputs(self) -> None:
        for number in dict.fromkeys(self._row.reads):
            if number is not None and number != IMAGE and (level := self._model.level(number)):
                self._labels.append(Label(self._rows[number].span, f"row {number}: {level}"))

    def _assumptions(self) -> Iterable[str]:
        levels = self._model.levels
        found = (levels.found.get(self._model.outputs[n].tensors[0]) for n in self._row.reads if n is not None)
        for base in sorted({level.base for level in found if level and level.base is not None}):
            if base in levels.ties:
                level, join = levels.ties[base]
                yield f"{self._rows[base]} has no rule, but row {join} needs it to have {level}"
            else:
                yield f"{self._rows[base]} has no rule, so these strides count from its output"

    def _size(self, number: int | None) -> tuple[object, ...]:
        output = None if number is None else self._model.outputs.get(number)
        return size(output.tensors[0]) if output and output.tensors else ()

    def _length(self, number: int | None) -> object:
        """A row's size along the axis at fault."""
        found = self._size(number)
        return found[self._axis] if self._axis < len(found) else "?"

    def _meeting_sizes(self) -> str | None:
        first, *others = self._row.reads
        if (other := next((n for n in others if self._size(n) != self._size(first)), None)) is None:
            return None
        side = "width" if self._axis else "height"
        return f"{_name(first)} ({side} {self._length(first)}) meets {_name(other)} ({side} {self._length(other)})"

    def _uneven_rows(self) -> list[tuple[Row, str]]:
        """The rows upstream whose size is not their input's over their stride: first those that pad wrongly."""
        padded, rounded = [], []
        for number in sorted(upstream(self._rows, self._row.number) - {self._row.number}):
            row = self._rows[number]
            source = row.reads[-1]
            level, before = self._model.level(number), self._model.level(source)
            new, old = self._length(number), self._length(source)
            if level and before and level.base == before.base and isinstance(new, int) and isinstance(old, int):
                exact = old * before.stride / level.stride
                if exact.denominator > 1 and abs(new - exact) < 1:
                    rounded.append((row, f"row {number} has {level.short}, and rounds {float(exact):g} to {new}"))
                elif new != exact:
                    padded.append((row, f"row {number} turns {old} into {new}, not {float(exact):g}"))
        return padded + rounded[::-1]

    def _other_image_size(self) -> list[Fix | str]:
        """Where the rows are sound and the image's size is what does not suit them."""
        if not self._depends_on_size:
            return []
        rest = {name: value for name, value in self._settings.items() if name not in ("H", "W")}
        free = lowered(self._network.file, self._network.scale, rest)  # it gets past the failure
        stride = free.stride
        deepest = max([stride, *free.strides(range(len(self._rows)))])
        for multiple in dict.fromkeys((stride, deepest, 2 * deepest)):
            if self._network.checker.works_at_multiples(multiple, self._network.scale, rest):
                help = f"use an image whose height and width are multiples of {multiple}"
                caveat = f"; training rounds them only to multiples of {stride}" if multiple > stride else ""
                return [Fix(help + caveat)]
        return []

    # Arguments and channels

    def _about_arguments(self) -> None:
        row, candidates, need = self._row, self._candidates, self._failure.need
        about, kinds = need.about, self._kinds
        if isinstance(about, DeclaredChannels):
            culprit = self._rows[about.row]
            output = self._model.outputs[culprit.number]
            self._blame(culprit, f"the parser takes this row to give {output.declared} channels")
            kinds.append(candidates.as_conv(culprit))
            if culprit.module == "Concat":
                kinds.append(candidates.changed(culprit, ["axis"], lambda _: [1]))
            elif culprit.module == "Index" and isinstance(real := channels(output.tensors[0]), int):
                kinds.append(candidates.changed(culprit, ["channels"], lambda _: [real]))
        elif isinstance(about, TrialRunStride):
            culprit = self._rows[about.row]
            self._blame(culprit, f"row {culprit.number}: {self._model.level(culprit.number)}")
            kinds += [candidates.of_slips(row), candidates.changed(culprit, STRIDE, lambda _: [2, 1])]
        elif isinstance(about, Repeatable):
            kinds.append(candidates.unstacked(row))
        elif isinstance(about, WrittenChannels):
            if self._network.scale.width != 1:
                self._notes.append(
                    f"the rows above are scaled by the width, but the arguments of `{row.module}` are not"
                )
            kinds += [candidates.with_channels(row, need.option or "", about.actual), candidates.as_conv(row)]
        elif isinstance(about, PieceChannels) and about.row is not None:
            culprit = self._rows[about.row]
            self._blame(culprit, "the pieces' channels are written here")
            if self._network.scale.width != 1:
                self._notes.append(f"the other rows are scaled by the width, but the list of `{culprit.module}` is not")
            kinds.append(candidates.with_piece(culprit, about.piece, about.wanted))
        elif isinstance(about, KeptChannels):
            kinds += [candidates.keeping_channels(row), candidates.as_c3_ghost(row), candidates.after_a_conv(row)]
        elif isinstance(about, NoExtraArguments):
            kinds += [candidates.of_slips(row), candidates.shortened(row)]
        else:
            self._about_values()

    def _about_values(self) -> None:
        row, candidates, option = self._row, self._candidates, self._failure.need.option
        self._kinds += [candidates.without_size(row), candidates.of_slips(row)]
        if self._joins:
            self._kinds.append(candidates.changed(row, ["axis"], lambda _: [1]))
        elif option in ("g", "groups"):
            self._kinds.append(candidates.changed(row, ["g", "groups"], lambda _: [1]))
        elif option == "c2":
            steps = (32, 64, 128, 256, 512)
            self._kinds.append(candidates.changed(row, ["c2"], lambda c: [max(round(c / n), 1) * n for n in steps]))
        elif option in ("heads", "nh"):
            self._kinds.append(candidates.changed(row, [option], lambda _: [8, 4, 2]))
        names = [one.name for one in self._network.file.parameters(row)]
        if option == "groups" or option in names[2:]:  # so far along, an argument may not be the one that was meant
            read = (f"{name}={written(value)}" for name, value in zip(names, row.args, strict=False))
            self._notes.append(f"its arguments are read as {', '.join(read)}")


def _name(number: int | None) -> str:
    return "the image" if number == IMAGE else f"row {number}"
