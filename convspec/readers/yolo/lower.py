"""Lowers the rows of one scale to a graph. Each row is a block, named by its number."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from convspec import limits
from convspec.diagnostics import fault
from convspec.diagnostics.words import shortened
from convspec.dims import Condition, NotFixed, Size, Undecided, equal, negated
from convspec.dims.intset import IntSet
from convspec.graph import Origin, Tensor
from convspec.graph.builder import Builder
from convspec.graph.network import Settings
from convspec.layers.dialects import PYTORCH
from convspec.layers.needs import NoShape
from convspec.readers.base import count_setting
from convspec.readers.importing.context import ImportContext
from convspec.readers.yolo.binding import bind
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.keys import ModelScale
from convspec.readers.yolo.rows import IMAGE, Row
from convspec.readers.yolo.toolkit.arguments import Parameter
from convspec.readers.yolo.toolkit.call import Module, RowCall, RowOutput, channels
from convspec.readers.yolo.toolkit.levels import Level, Levels
from convspec.readers.yolo.toolkit.requirements import DeclaredChannels, ReadableIndex, Repeatable

SIZES = ("N", "H", "W")
CONSTANTS = ("nc", "channels")

LEAST_STRIDE = 32
_FAMILIES = ("-world", "yoloe")
"""The words in a file's name by which ultralytics picks the model's class. The first that it finds wins."""
_NOT_IN_YOLOE = ("Classify", "Depth", "OBB", "OBB26", "Pose", "Pose26", "SemanticSegment")
_SHORT_NAMES = {"kernel": "k", "stride": "s", "padding": "p", "groups": "g", "dilation": "d", "scale": "scale_factor"}


class LoweredModel:
    """One scale's rows as a graph, with each row's output and stride. The stock rules make one, or a fork's code."""

    file: ModelFile
    scale: ModelScale
    builder: Builder
    levels: Levels
    outputs: dict[int, RowOutput]
    """By row number. A row that failed, or that reads one that did, has none."""
    stride: int
    """What training rounds the image's size up to a multiple of."""

    def first_failing_row(self) -> int | None:
        """The first row that fails at some claimed size. What cannot be decided fails at row 0."""
        graph = self.builder.graph
        domains = graph.domains
        try:
            failing = next((one for one in graph.requirements if _can_fail(one.condition, domains)), None)
        except Undecided:
            return 0
        if failing:
            return row_of(failing.layer)
        return 0 if any(found.rule == "undecided" for found in graph.findings) else None

    def level(self, number: int | None) -> Level | None:
        output = None if number is None else self.outputs.get(number)
        return self.levels.of(output.tensors[0]) if output and output.tensors else None

    def strides(self, numbers: Sequence[int | None]) -> list[int]:
        levels = map(self.level, numbers)
        return [math.ceil(level.stride) for level in levels if level and level.base is None]

    def odd_inputs(self, row: Row) -> list[int]:
        """The places in `from` whose stride is known to differ from that of the row's main input."""
        levels = [self.level(number) for number in row.reads]
        main = levels[row.main_input]
        return [
            place for place, level in enumerate(levels) if level and main and level.base == main.base and level != main
        ]


class YoloImporter(LoweredModel, ImportContext):
    """Adds the rows to the graph by the stock rules, as soon as it is made."""

    def __init__(self, file: ModelFile, scale: ModelScale, builder: Builder) -> None:
        super().__init__(builder)
        self.file, self.scale, self.levels, self.outputs = file, scale, Levels(), {}
        self.variables = self._variables(scale)
        """The parser's own, such as `nc` and `reg_max`, which `args` may name."""
        self.head_reads: Sequence[int | None] = ()
        """The rows that the last one reads, less any that it ignores."""
        self._repeated = 0.0
        self._prelu_uncounted = file.activation == "nn.PReLU"
        self._run()
        if file.activation_is_unknown:
            builder.unchecked("its activation has no rule")
        if file.signs:
            builder.unchecked("its parser may not be the stock one")
        self.stride = self._training_stride()
        if self.stride <= limits.PERIOD:
            for name in ("H", "W"):
                builder.claim(name, IntSet.between(self.stride, None, self.stride))
        else:
            builder.unchecked("its stride is too large to check every multiple of it")

    def _constant(self, name: str, default: int) -> int:
        return count_setting(name, self.builder.settings.get(name, default))

    def _variables(self, scale: ModelScale) -> dict[str, Any]:
        names = {**self.file.variables, "nc": self._constant("nc", self.file.variables["nc"])}
        if self.file.repository.is_package:
            return names | {
                "depth": scale.depth,
                "width": scale.width,
                "max_channels": scale.max_channels,
                "scale": scale.name,
            }
        return names | {"no": names["na"] * (names["nc"] + 5), "gd": scale.depth, "gw": scale.width}

    def _run(self) -> None:
        builder, count = self.builder, self._constant("channels", self.file.channels)
        batch, height, width = map(builder.size, SIZES)
        image = builder.input("input", (batch, count, height, width), self.file.keys.span("backbone"))
        if image.shape is not None:
            self.outputs[IMAGE] = RowOutput((image,), count)
            self.levels.found[image] = Level()
        shown: dict[int, tuple[Tensor, ...]] = {IMAGE: (image,)}  # unlike `outputs`, it has the rows that failed
        for row in self.file.rows:
            sources = [self.outputs[number] for number in row.reads if number in self.outputs]
            call = RowCall(self, row, _origin(row, self.file.parameters(row)), sources)
            inputs = [x for number in row.reads if number is not None for x in shown[number]]
            shown[row.number] = self._row(call, inputs)
        for index, tensor in enumerate(shown[row.number]):
            builder.output(f"output.{index}" if index else "output", tensor)
        for name, tensor in call.outputs.items():
            builder.output(name, tensor)
        self.head_reads = [number for place, number in enumerate(row.reads) if place not in call.ignored]

    def _row(self, call: RowCall, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        builder, row, module = self.builder, call.row, self.file.module(call.row)
        module = None if module and module.traced_only else module
        with builder.block(str(row.number), row.module, inputs, call.origin) as block:
            with builder.guard(block.path, call.origin):
                self._check_indices(call)
                self.outputs[row.number] = self._known_module(call, module) if module else self._unknown_module(call)
            if (output := self.outputs.get(row.number)) is None:
                block.outputs = call.unsolved("unsolved", inputs)
            elif output.tensors:
                block.outputs = tuple(Tensor(x.name, None, x.node) if call.gave_unknown else x for x in output.tensors)
        if (call.gave_unknown and not builder.graph.unchecked) or (module.opaque if module else not row.is_redefined):
            builder.unchecked(f"`{shortened(row.module)}` has no rule")
        return block.outputs

    # What holds whatever the module is

    def _check_indices(self, call: RowCall) -> None:
        row = call.row
        for position, (index, target) in enumerate(zip(row.indices, row.reads, strict=True)):
            if target is None:
                message = _out_of_reach(row, index, len(self.file.rows))
                call.refuse("unknown-name", message, f"from#{position}", about=ReadableIndex(position))

    def _require_inputs(self, call: RowCall) -> None:
        if len(call.inputs) < len(call.row.reads):
            raise NoShape
        for position, (number, source) in enumerate(zip(call.row.reads, call.inputs, strict=True)):
            message = f"row {number} only updates the text, and gives no map to read"
            call.require_valid(bool(source.tensors), message, f"from#{position}", about=ReadableIndex(position))

    def _unknown_module(self, call: RowCall) -> RowOutput:
        if problem := self.file.typo_in(call.row):
            call.refuse("unknown-name", problem, "module")
        self._require_inputs(call)
        y = call.unknown([x for source in call.inputs for x in source.tensors])
        return RowOutput((y,), channels(y), unknown=True)

    # A module with a rule

    def _known_module(self, call: RowCall, module: Module) -> RowOutput:
        self._check_form(call, module)
        arguments = bind(call, module)
        repeats = self._repeats(call, module)
        if module.signature.takes_repeats:
            arguments["n"], repeats = repeats, 1
        self._require_inputs(call)
        self._check_inputs(call, module)
        xs = [source.tensors[0] for source in call.inputs]
        try:
            result = module.build(call, xs if module.many else xs[0], **arguments)
            for _ in range(repeats - 1):
                result = module.build(call, self._input_of_next_repeat(call, module, result), **arguments)
        except NotFixed as error:
            if error.names <= {*self.builder.graph.sizes}:
                raise
            result = call.unknown(xs)  # its rule needs a number that an unknown module holds back
        if self._prelu_uncounted and isinstance(result, Tensor) and "act" in arguments:
            result, self._prelu_uncounted = call.extra_params(result, 1), False  # all rows share the one activation
        return self._output(call, result, arguments.get("c2"))

    def _check_form(self, call: RowCall, module: Module) -> None:
        row = call.row
        if module.many != isinstance(row.source, list):
            meant = row.indices if module.many else row.indices[0]
            help = f"write `{meant}`" if len(row.indices) == 1 else "join several rows with a `Concat` first"
            call.refuse("schema", f"`from` must be {'a list' if module.many else 'one row, not a list'}", "from", help)
        path = self.file.source.path
        family = next((word for word in _FAMILIES if word in PurePath(path).stem), None)
        if family == "yoloe" and self.file.repository.is_package and row.module in _NOT_IN_YOLOE:
            message = "`yoloe` in the file's name makes it a YOLOE model, which can only detect and segment"
            call.refuse("unsupported-by-framework", message, "module", "rename the file")
        if module.file_name not in (None, family) and not path.startswith("<"):
            message = f"it reads text, which a model gets only if the file's name contains `{module.file_name}`"
            message += " and not `-world`" if family == "-world" else ""
            call.refuse("unsupported-by-framework", message, "module", "rename the file")

    def _repeats(self, call: RowCall, module: Module) -> int:
        repeats = self.scale.repeats(call.row.repeats)
        self._repeated += repeats if repeats > 1 else 0
        if self._repeated > limits.YOLO_REPEATS:
            message = f"with {call.row}, the repeats add up to more than the limit of {limits.YOLO_REPEATS:,}"
            raise fault("limit-exceeded", message, call.row.spans["repeats"])
        if module.signature.takes_repeats:
            call.require_valid(isinstance(repeats, int), "`repeats` must be a whole number", "repeats")
            if repeats < 0:
                call.warn("misread-argument", "negative repeats leave it with no inner blocks", "repeats")
        elif module.many:
            message = "it takes a list, so it cannot be stacked: the second copy would get one map"
            call.require_valid(repeats <= 1, message, "repeats", about=Repeatable())
        return int(repeats)

    def _check_inputs(self, call: RowCall, module: Module) -> None:
        for position, (number, source) in enumerate(zip(call.row.reads, call.inputs, strict=True)):
            option = f"from#{position}"
            above = self.file.module(self.file.rows[number]) if number is not None and number != IMAGE else None
            if above and above.head and above.many:
                message = f"row {number} is a head, and gives no map to read"
                call.refuse("schema", message, option, about=ReadableIndex(position))
            if source.pieces and not module.reads_pieces:
                message = f"row {number} gives several pieces, not one map"
                call.refuse("schema", message, option, "pick one with `Index`")
            if module.given_channels and source.differs_since is not None:
                real, culprit = channels(source.tensors[0]), self.file.rows[source.differs_since]
                message = (
                    f"it is built for {source.declared} channels but gets {real}, "
                    "because the parser does not know how many {culprit} gives"
                )
                about = DeclaredChannels(culprit.number)
                call.require(equal(real, source.declared), message, option=option, about=about, culprit=str(culprit))

    def _input_of_next_repeat(self, call: RowCall, module: Module, y: Tensor | list[Tensor] | None) -> Tensor:
        if not isinstance(y, Tensor) or module.reads_pieces:
            message = "it cannot be stacked: the second copy could not read the first"
            call.refuse("schema", message, "repeats", about=Repeatable())
        if module.given_channels:
            declared, real = call.inputs[0].declared, channels(y)
            message = f"repeats stack copies that are all built for {declared} channels, but the second gets {real}"
            call.require(equal(real, declared), message, option="repeats", about=Repeatable())
        return y

    def _output(self, call: RowCall, result: Tensor | list[Tensor] | None, c2: Size | None) -> RowOutput:
        if not isinstance(result, Tensor):
            return RowOutput(tuple(result or ()), 0, pieces=result is not None, unknown=call.gave_unknown)
        declared = next(count for count in (call.declared, c2, call.inputs[0].declared) if count is not None)
        if declared == channels(result):
            return RowOutput((result,), declared)
        inherited = (source.differs_since for source in call.inputs if source.differs_since is not None)
        return RowOutput((result,), declared, differs_since=next(inherited, call.row.number))

    def _training_stride(self) -> int:
        module = self.file.module(self.file.rows[-1])
        if module and module.head and not module.sets_stride:
            return LEAST_STRIDE
        strides = self.strides(self.head_reads)
        if len(strides) < len(self.head_reads) or (module and not module.head):
            strides = self.strides(range(len(self.file.rows)))  # assume that the head reads the deepest
        return max([LEAST_STRIDE, *strides])


def lowered(file: ModelFile, scale: ModelScale, settings: Settings) -> LoweredModel:
    """The rows on a graph of their own."""
    if file.traces:
        return file.traces.model(file, scale, settings)
    return YoloImporter(file, scale, Builder(PYTORCH, settings))


def row_of(path: str | None) -> int:
    """The row that a layer is in. What belongs to no layer counts as row 0."""
    return int((path or "0").partition(".")[0])


def _origin(row: Row, parameters: Sequence[Parameter]) -> Origin:
    """Places each argument under its name too, and under the name that the built-in layers have for it."""
    spans = dict(row.spans)
    for position, parameter in enumerate(parameters):
        spans.setdefault(parameter.name, spans.get(f"args#{position}", spans["args"]))
    for long, short in _SHORT_NAMES.items():
        if short in spans:
            spans.setdefault(long, spans[short])
    return Origin(row.span, spans)


def _can_fail(condition: Condition, domains: Mapping[str, IntSet]) -> bool:
    """Whether it fails at some claimed size. One on an unknown module's sizes gets the benefit of the doubt."""
    if isinstance(condition, bool):
        return not condition
    from convspec.dims.solver import Solver

    return condition.names <= domains.keys() and Solver().smallest(negated(condition), domains) is not None


def _out_of_reach(row: Row, index: int, count: int) -> str:
    if row.number == 0:
        return f"it reads {index}, but row 0 can read only the image, which is -1"
    if index < 0:
        return f"{index} counts back past row 0, and only row 0 can read the image"
    if index == row.number:
        what = "itself"
    elif index < count:
        what = f"row {index}, which comes after it"
    else:
        what = f"row {index}, which does not exist"
    return f"it reads {what}; the last row before it is {row.number - 1}"
