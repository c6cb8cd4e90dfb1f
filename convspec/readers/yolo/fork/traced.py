"""A fork's model as the PyTorch reader traces it, regrouped into the file's rows."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, TypeAlias

import torch

from convspec.diagnostics import Diagnostic
from convspec.dims import evaluate, names_in
from convspec.dims.intset import POSITIVE, IntSet
from convspec.graph import Block, Declared, Node, Origin, Requirement, Tensor
from convspec.graph.builder import AS_WRITTEN, Builder, LoweringMode
from convspec.graph.network import Settings
from convspec.layers.dialects import PYTORCH
from convspec.layers.needs import Need
from convspec.readers.base import count_setting
from convspec.readers.python.raised import users_code
from convspec.readers.pytorch import faults, frames
from convspec.readers.pytorch.inputs import GivenShape
from convspec.readers.pytorch.network import TorchNetwork
from convspec.readers.pytorch.tensor import leaves, traced_in
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fork.build import Construction, Fork, as_written
from convspec.readers.yolo.keys import ModelScale
from convspec.readers.yolo.lower import CONSTANTS, LEAST_STRIDE, LoweredModel, row_of
from convspec.readers.yolo.rows import IMAGE, Row
from convspec.readers.yolo.toolkit.call import RowOutput, channels
from convspec.readers.yolo.toolkit.levels import Level, Levels
from convspec.readers.yolo.trial_run import SIZE

Seen: TypeAlias = dict[int, list[tuple[Tensor, ...]]]
"""For each place in `Construction.layers`, the tensors on each path of the latest trace."""

_USUAL_SIZE = 640
_IN_A_ROW = re.compile(r"model\.(\d+)(?:_\d+)?(\..*)?")
_LARGE = 2**12 * 3**2 * 5 * 7  # a multiple of any stride and window


def image_count(model: Any) -> int:
    """How many images `forward` needs."""
    parameters = inspect.signature(model.forward).parameters.values()
    return max(1, sum(one.default is one.empty and one.kind is one.POSITIONAL_OR_KEYWORD for one in parameters))


class ForkModels:
    """Keeps the models and traces of the file's own rows. Those of a fix's rows are needed only once."""

    def __init__(self, fork: Fork) -> None:
        self.fork = fork
        self.rows: object = None
        self._built: dict[object, HookedModel] = {}
        self._traced: dict[object, TracedModel] = {}

    def built(self, file: ModelFile, scale: ModelScale, settings: Settings) -> HookedModel:
        overrides = {name: count_setting(name, settings[name]) for name in CONSTANTS if name in settings}
        is_own, key = self.rows in (None, file.rows), (scale, *overrides.items())
        if is_own and key in self._built:
            return self._built[key]
        with users_code("building the model"):
            built = self.fork.build(file, scale, overrides)
        if not is_own:  # of a fix that fails, only the row is wanted
            return HookedModel(built._replace(model=None) if built.error else built)
        return self._built.setdefault(key, HookedModel(built))

    def model(
        self, file: ModelFile, scale: ModelScale, settings: Settings, mode: LoweringMode = AS_WRITTEN
    ) -> TracedModel:
        kept, key = self._traced if file.rows == self.rows else {}, (scale, mode, *sorted(settings.items()))
        if key not in kept:
            hooked = self.built(file, scale, settings)
            kept[key] = _with_usual_sizes(partial(TracedModel, self, file, scale, settings, mode, hooked))
        return kept[key]


class HookedModel:
    """A built model as a network, which notes what each row is given and gives."""

    def __init__(self, built: Construction) -> None:
        self.built = built
        self.given: Seen = {}
        self.gave: Seen = {}
        self.real_paths: dict[str | None, str] = {}
        self.network: TorchNetwork | None = None
        # A model whose trial run failed has no strides, so it is read at the size and in the mode of that run.
        self.stride = SIZE
        if (model := built.model) is None:
            return
        for place, layer in enumerate(built.layers):
            layer.register_forward_pre_hook(_noting(self.given, place))
            layer.register_forward_hook(_noting(self.gave, place))
        if not built.error:
            strides = (int(torch.as_tensor(each).max()) for each in leaves(getattr(model, "stride", ())))
            self.stride = max([LEAST_STRIDE, *strides])
        inputs = [GivenShape(None, ("N", built.channels, "H", "W"))] * image_count(model)
        self.network = TorchNetwork(model, inputs, training=bool(built.error))


def _noting(seen: Seen, place: int) -> Callable[..., None]:
    """A closure, since what a `partial` holds would count as the model's state, and be put back after each path."""

    def note(*arguments: Any) -> None:
        if found := traced_in(arguments[-1]):
            seen.setdefault(place, []).append(tuple(x.tensor for x in found))

    return note


class TracedModel(LoweredModel):
    """The trace of a fork's model, with its layers and requirements under the rows that they belong to."""

    def __init__(
        self,
        traces: ForkModels,
        file: ModelFile,
        scale: ModelScale,
        settings: Settings,
        mode: LoweringMode,
        hooked: HookedModel,
        least: int = 1,
        most: int | None = None,
    ) -> None:
        self.file, self.scale, self.stride, self.hooked = file, scale, hooked.stride, hooked
        self.levels, self.outputs = Levels(), {}
        self.fork, self._traces, self._settings = traces.fork, traces, settings
        self._rows = as_written(file.rows)
        sides = IntSet.between(self.stride, None, self.stride) & IntSet.between(least, most)
        self.builder = self._traced(mode, Declared(sides))
        self._rename()
        self._regroup()
        if hooked.built.error:
            self._refuse(hooked.built)
        graph = self.builder.graph
        if mode.claims and any(one.condition is not False and "N" in one.condition.names for one in graph.requirements):  # type: ignore[union-attr]
            graph.claims["N"] = Declared(POSITIVE)  # the last batch of an epoch may have any size

    def _traced(self, mode: LoweringMode, claim: Declared) -> Builder:
        hooked = self.hooked
        hooked.given.clear()
        hooked.gave.clear()
        if hooked.network is None:
            builder = Builder(PYTORCH, self._settings, mode)
            batch, height, width = map(builder.size, "NHW")
            builder.input("input", (batch, hooked.built.channels, height, width))
            return builder
        merges = frozenset(hooked.real_paths.get(path, path) for path in mode.strict_merges)
        mode, claims = mode._replace(strict_merges=merges), {"H": claim, "W": claim}
        network = hooked.network.changed(settings=self._settings, mode=mode, claims=claims)
        network.lower(builder := network.builder())
        return builder

    # From modules to rows

    def _rename(self) -> None:
        """`model.3.cv1` becomes `3.cv1`. What happens between two rows counts as the earlier one's."""
        graph, row = self.builder.graph, self._rows[0]
        rows = [row]
        for node in graph.nodes:
            row, node.path = self._placed(node.path, row)
            node.origin = _origin(row, node.origin)
            rows.append(row)
            for y in node.outputs:
                y.name = self._placed(y.name, row)[1]
        for block in graph.blocks():
            row, block.path = self._placed(block.path, row)
            block.origin = _origin(row, block.origin)
        for stated in (graph.requirements, graph.cautions):
            for index, one in enumerate(stated):
                row, path = self._placed(one.layer or "", rows[min(one.position, len(rows) - 1)])
                stated[index] = one._replace(layer=path, origin=_origin(row, one.origin))
        graph.findings = [self._at_its_row(found) for found in graph.findings if found.rule != "parameters-differ"]
        graph.input_spans = dict.fromkeys(graph.inputs, self.file.keys.span("backbone"))
        graph.outputs = {f"output.{n}" if n else "output": y for n, y in enumerate(graph.outputs.values())}

    def _placed(self, path: str, otherwise: Row) -> tuple[Row, str]:
        found = _IN_A_ROW.fullmatch(path)
        row = self._rows[int(found[1])] if found else otherwise
        new = f"{row.number}{found[2] or ''}" if found else f"{row.number}.{path}".rstrip(".")
        self.hooked.real_paths[new] = path
        return row, new

    def _at_its_row(self, found: Diagnostic) -> Diagnostic:
        """A finding of the trace, moved to its row. One that names no module is about the row at which that ended."""
        row = self._placed(found.layer or "", self._rows[max(self.hooked.given, default=0)])[0]
        place = faults.place(Origin(found.span))
        message = f"{row}: {found.message}{'' if place in found.message else ',' + place}"
        help = ("fix the size with `--set H=640 --set W=640`",) if found.rule == "undecided" else found.help
        # The claim is convspec's own, so it is no error if it cannot be decided.
        severity = "info" if found.severity == "info" else "warning"
        return Diagnostic(found.rule, message, row.spans["module"], severity, str(row.number), help=help)  # type: ignore[arg-type]

    def _regroup(self) -> None:
        graph, hooked = self.builder.graph, self.hooked
        image = next(iter(graph.inputs.values()))
        self.outputs[IMAGE] = RowOutput((image,), channels(image))
        shown: dict[int | None, tuple[Tensor, ...]] = {IMAGE: (image,)}
        parts, graph.layers, kept = graph.layers, [], {None, *graph.nodes}

        def of_this_graph(paths: Sequence[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
            return next((each for each in paths if all(x.node in kept for x in each)), ())

        for place, row in enumerate(self._rows):
            first = self._rows[place - 1].number + 1 if place else 0
            read = tuple(x for number in self.file.rows[first].reads for x in shown.get(number, ()))
            block = Block(str(row.number), row.module, of_this_graph(hooked.given.get(place, ())) or read, _origin(row))
            block.children = [*_inside([part for part in parts if row_of(part.path) == row.number], block.path)]
            if gave := of_this_graph(hooked.gave.get(place, ())):
                block.outputs = gave[:1] if place == len(self._rows) - 1 else gave
                self._count_parameters(block, hooked.built.layers[place])
                self._keep_outputs(range(first, row.number + 1), gave)
            else:
                node = Node(len(graph.nodes), f"{row.number}.unsolved", "unsolved", block.inputs, block.origin)
                graph.nodes.append(node)
                block.children.append(node)
                block.outputs = node.outputs
            shown |= dict.fromkeys(range(first, row.number + 1), block.outputs)
            graph.layers.append(block)
        if not gave:
            graph.outputs = {"output": block.outputs[0]}

    def _keep_outputs(self, numbers: range, tensors: tuple[Tensor, ...]) -> None:
        """Note a row's outputs. One that takes several numbers gives its last maps to the last of them."""
        each = [(y,) for y in tensors] if len(numbers) > 1 else [tensors]
        for number, own in zip(numbers[::-1], each[::-1], strict=False):
            self.outputs[number] = RowOutput(own, channels(own[0]), pieces=len(own) > 1)

    def _count_parameters(self, block: Block, module: Any) -> None:
        """Add to a row the parameters that only training uses, which the trace has not met."""
        nodes = [node for node in block.nodes() if node.params is not None and not node.shares]
        if nodes and isinstance(counted := block.params, int):
            nodes[-1].extra_params = (
                (nodes[-1].extra_params or 0) + sum(x.numel() for x in module.parameters()) - counted
            )

    def _refuse(self, built: Construction) -> None:
        """Record that the model cannot be built, unless the trace has found why, which says more than the exception."""
        graph = self.builder.graph
        error, row = built.error, self._rows[-1 if built.failed_at is None else built.failed_at]
        assert error is not None
        graph.requirements = [one for one in graph.requirements if row_of(one.layer) <= row.number]
        graph.findings, graph.unchecked = [], []
        if not graph.requirements or (graph.requirements[-1].condition is not False and not self._fails_when_claimed()):
            doing = (
                "building the model" if built.failed_at is None else "its trial run" if built.model else "the parser"
            )
            need = Need(
                False, faults.RULE, "{doing} raised {error}", {"doing": doing, "error": faults.described(error)}
            )
            origin = _origin(row, frames.origin_of_error(error))
            graph.requirements.append(Requirement(need, str(row.number), origin, (), len(graph.nodes)))

    def _fails_when_claimed(self) -> bool:
        return bool(self.builder.graph.claims) and self.first_failing_row() is not None

    # Strides

    def level(self, number: int | None) -> Level | None:
        """A row's stride, from how its height grows with the image's."""
        if not self._settings.keys().isdisjoint("HW"):
            free = {name: value for name, value in self._settings.items() if name not in ("H", "W")}
            return self._traces.model(self.file, self.scale, free).level(number)
        output = None if number is None else self.outputs.get(number)
        shape = output.tensors[0].shape if output else None
        if shape is None or len(shape) != 4 or not names_in(shape[2]) <= {*"NHW"}:
            return None
        small, large = (evaluate(shape[2], {"N": 1, "H": side, "W": side}) for side in (_LARGE, 2 * _LARGE))
        return Level(Fraction(_LARGE, large - small)) if large > small else None


def _with_usual_sizes(trace: Callable[..., TracedModel]) -> TracedModel:
    """Trace the model, and narrow its claim with a warning if it works only at the usual sizes.

    Many modules need a map of some size, or have a table for at most so many positions.
    """
    whole = trace()
    graph = whole.builder.graph
    is_open = graph.claims.keys() >= {"H", "W"} and not any(one.condition is False for one in graph.requirements)
    if (
        is_open
        and whole.stride <= SIZE
        and not whole.hooked.built.error
        and (number := whole.first_failing_row()) is not None
    ):
        for most in (None, _USUAL_SIZE):
            if (narrower := trace(SIZE, most)).first_failing_row() is None:
                row, sizes = whole.file.rows[number], f"from {SIZE}" + (f" to {most}" if most else "")
                # Row 0 also stands for what cannot be decided.
                why = f"{row} fails at some sizes" if number else "not every size could be shown to work"
                message = f"{why}, so only those {sizes} are claimed"
                help = ("`convspec sizes --run-code` lists the sizes that work",)
                narrower.builder.note(
                    Diagnostic("shape-mismatch", message, row.span, "warning", str(number), help=help)
                )
                return narrower
    return whole


def _origin(row: Row, in_code: Origin | None = None) -> Origin:
    """The row, with the line of Python as the place where it is used."""
    return Origin(row.span, row.spans, (in_code.span,) if in_code and in_code.span else ())


def _inside(parts: Sequence[Node | Block], path: str) -> Iterator[Node | Block]:
    for part in parts:
        yield from part.children if isinstance(part, Block) and part.path == path else [part]
