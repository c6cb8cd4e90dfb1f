"""A Keras model that the user's code builds, or fails to. This belongs in the worker's process."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from convspec.diagnostics import ConvspecError, Fix, Label, NetworkError, TextEdit, UsageError
from convspec.diagnostics.words import counted
from convspec.dims.ranges import Range
from convspec.graph import Declared, Tensor
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.readers.importing.names import Input
from convspec.readers.keras.live import LiveReader
from convspec.readers.keras.model import KerasModel
from convspec.readers.keras.network import KerasNetwork
from convspec.readers.keras.recording import PACKAGES, Recorder, Stopped
from convspec.readers.python.raised import users_code
from convspec.readers.python.syntax import edited_texts
from convspec.readers.pytorch import interface
from convspec.readers.pytorch.inputs import GivenShape


class NoInput(UsageError):
    """The model does not say what it takes."""


def package_of(made: Any) -> Any:
    """The Keras whose model this is, or in whose code this exception arose. Otherwise None."""
    modules = [cls.__module__ for cls in type(made).__mro__ if cls.__name__ == "Model"]
    while isinstance(made, BaseException):
        modules += [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(made.__traceback__)]
        made = made.__cause__
    return next((sys.modules[top] for module in modules if (top := module.partition(".")[0]) in PACKAGES), None)


class BuildSetup(NamedTuple):
    """The user's code that builds a model, and the input shapes to run it with."""

    keras: Any
    make: Callable[[], Any]
    shapes: Sequence[tuple[int | None, ...]] = ()
    """The shapes to call a model with, if it has no inputs of its own."""
    resized: Mapping[tuple[int | None, ...], tuple[int | None, ...]] = {}

    def network(self) -> BuiltNetwork:
        """Run the code and read its model. If the code raises, so does this, unless a wrong shape explains it."""
        recorder = Recorder(self.keras, self.resized, goes_on=False)
        try:
            made = self.run(recorder)
        except NetworkError as error:
            return self._past_failures(error)
        return BuiltNetwork(self, reader := LiveReader(recorder), made(reader))

    def run(self, recorder: Recorder) -> Callable[[LiveReader], KerasModel]:
        """Run the code, and give a function that reads its model. Layers are named as in a fresh process."""
        keras = self.keras
        keras.backend.reset_uids() if recorder.is_keras2 else keras.utils.clear_session(free_memory=False)
        with recorder.watching():
            model = self.make()
            if _has_inputs(model):
                return lambda reader: reader.whole(model)
            if not self.shapes:
                raise NoInput
            inputs = [keras.Input(shape[1:], shape[0], name=f"input{n or ''}") for n, shape in enumerate(self.shapes)]
            with users_code(f"calling `{type(model).__name__}`"):
                outputs = model(inputs if len(inputs) > 1 else inputs[0], training=False)
        return lambda reader: reader.model(model.name, inputs, outputs)

    def _past_failures(self, error: NetworkError) -> BuiltNetwork:
        """Run the code again, with a stand-in for each call that fails, to read the layers after it too."""
        recorder, whole = Recorder(self.keras, self.resized, goes_on=True), None
        with suppress(Stopped, ConvspecError):
            whole = self.run(recorder)
        if not recorder.guessed:
            raise error
        doubts = ["its code computes with the sizes at which it failed"] * recorder.has_read_sizes
        last, reader = [*recorder.guessed.values()][-1], LiveReader(recorder)
        if whole and (network := BuiltNetwork(self, reader, whole(reader), doubts)).fails:
            return network
        doubts = ["its code could not be followed to the end"]
        if (network := BuiltNetwork(self, reader, reader.model("model", (), last), doubts)).fails:
            return network
        found = error.diagnostics[0]
        if built_at := recorder.built_at.get(next(iter(recorder.failed.values())).layer):
            found = found._replace(labels=(Label(built_at[0], "this layer fails"), *found.labels))
        raise NetworkError(found) from error


def _has_inputs(model: Any) -> bool:
    """False for a subclassed model, and for a `Sequential` that does not start with an `Input`."""
    with suppress(AttributeError, ValueError):
        return bool(model.inputs) and type(model).call.__module__.partition(".")[0] in PACKAGES
    return False


class BuiltNetwork(KerasNetwork):
    """A model that was read from the user's running code, and not from a file."""

    is_code = editable = True
    claims: Mapping[str, Declared] = {}
    expects: Sequence[GivenShape] = ()
    rebuild: Callable[[Mapping[Path, str]], Any]
    """Builds the model again, from these texts in place of the files with these resolved paths."""

    def __init__(
        self, build: BuildSetup, reader: LiveReader, model: KerasModel, doubts: Sequence[str] | None = None
    ) -> None:
        """`doubts` is None if the model was built. Otherwise it says why its layers may differ at another size."""
        super().__init__("", model, reader.parser.data_format, reader if doubts is None else None)
        self._build, self._doubts, self.places = build, doubts, reader.places
        self.has_weights = doubts is None

    @property
    def fails(self) -> bool:
        return any(requirement.condition is False for requirement in self.graph.requirements)

    def names(self) -> set[str]:
        return {name for size in super().names() for name in interface.names_of(size)}

    def expecting(self, expects: Sequence[GivenShape]) -> Self:
        interface.check_names(expects, self.names())
        return self.changed(expects=expects)

    def lower(self, builder: Builder) -> None:
        super().lower(builder)
        for name, claim in self.claims.items():
            builder.claim(name, *claim)
        interface.expect(builder, self.expects)
        for doubt in self._doubts or ():
            builder.unchecked(doubt)

    @property
    def can_be_rewritten(self) -> bool:
        return True

    def rewritten(self, edits: Sequence[TextEdit]) -> Network | None:
        try:
            new = self._build._replace(make=partial(self.rebuild, edited_texts(edits))).network()
        except ConvspecError:
            return None
        kept = ("path", "source", "inputs", "claims", "expects", "settings", "mode", "rebuild")
        return new.changed(**{name: getattr(self, name) for name in kept})

    def written(self, advice: str, changed: Network, claims: Mapping[str, Sequence[Range]]) -> Fix:
        """Word a fix. One that changes the input's size is first tried on the code itself."""
        if self._doubts is not None and changed.mode.free_inputs:
            shapes = [_open(tensor.shape or ()) for tensor in changed.graph.inputs.values()]
            build = self.build_at(shapes)
            try:
                build.run(Recorder(build.keras, build.resized, goes_on=False))
            except ConvspecError:
                return Fix(f"{advice}; with only its `Input` changed, the code then fails elsewhere")
        return Fix(advice)

    def build_at(self, shapes: Sequence[tuple[int | None, ...]]) -> BuildSetup:
        if len(shapes) != len(self.inputs):
            raise UsageError(f"the model takes {counted(len(self.inputs), 'input')}, but gets {len(shapes)}")
        new = {each.input_shape()[1:]: shape[1:] for each, shape in zip(self.model.inputs, shapes, strict=True)}
        resized = {old: new.get(shape, shape) for old, shape in self._build.resized.items()} | new
        return self._build._replace(shapes=shapes, resized={} if self._build.shapes else resized)


def read_built(keras: Any, make: Callable[[], Any], made: Any, given: Sequence[GivenShape]) -> BuiltNetwork:
    """Read the model that `make` builds, with the `given` input shapes if there are any.

    `made` is what `make` gave or raised when nothing watched it.
    """
    try:
        network = BuildSetup(keras, make).network()
    except NetworkError:
        if isinstance(made, NetworkError) or not _has_inputs(made):
            raise
        network = BuildSetup(keras, lambda: made).network()  # the code cannot be run twice, so its lines stay unknown
    except NoInput:
        if not given:
            raise
        return _named(BuildSetup(keras, make, [_open(each.sizes) for each in given]).network(), given)
    if not given:
        return network
    if {each.name for each in given} == {each.name for each in network.inputs}:
        given = [next(each for each in given if each.name == own.name) for own in network.inputs]
    return _named(network.build_at([_open(each.sizes) for each in given])._replace(shapes=()).network(), given)


class _GivenInput(Input):
    """An input whose shape the user gave, so that its sizes may be expressions."""

    def add_to(self, builder: Builder) -> Tensor:
        return interface.add_input(builder, self, None)


def _named(network: BuiltNetwork, given: Sequence[GivenShape]) -> BuiltNetwork:
    inputs: list[Input] = []
    for own, each in zip(network.inputs, given, strict=False):
        if _open(own.shape)[1:] != _open(each.sizes)[1:]:
            raise UsageError(f"cannot give `{own.name}` another shape, since the code does not make that input itself")
        sizes = zip(own.shape, each.sizes, strict=True)
        inputs.append(_GivenInput(own.name, tuple(old if new is None else new for old, new in sizes)))
    return network.changed(inputs=inputs + network.inputs[len(inputs) :])


def _open(shape: Sequence[Any]) -> tuple[int | None, ...]:
    """A shape as Keras writes it, with None for each free size."""
    return tuple(size if isinstance(size, int) else None for size in shape)
