"""Watches the user's code while it builds a Keras model: where each layer is, and which calls fail.

Keras raises at the first call that fails, but which sizes work depends on the layers after it too. So the recorder
can put a stand-in in that call's place, and let the code go on. A stand-in's shape is a guess that no answer rests on.
"""

from __future__ import annotations

import inspect
import math
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, wraps
from typing import Any, NamedTuple
from unittest.mock import patch

from convspec.diagnostics import Span
from convspec.readers.keras.model import DeclaredShape, leaves, with_lists
from convspec.readers.keras.origins import users_calls

PACKAGES = ("keras", "tf_keras")


class Stopped(BaseException):
    """The code is about to use a size that is only a guess, or one that fits the input which failed."""


class LiveCall(NamedTuple):
    """A call of a method of one of Keras's own objects, which is `layer`."""

    layer: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class Recorder:
    """Patches Keras while `watching`, to note where layers are made and called."""

    def __init__(self, keras: Any, resized: Mapping[DeclaredShape, DeclaredShape], *, goes_on: bool) -> None:
        """`resized` replaces inputs' shapes, without their batch. `goes_on` carries on past calls that fail."""
        self.keras = keras
        self.is_keras2 = not hasattr(keras, "ops")
        self.goes_on = goes_on
        self.built_at: dict[Any, tuple[Span, ...]] = {}
        self.called_at: dict[Any, tuple[Span, ...]] = {}
        """The user's lines for each of Keras's nodes, in the order of the calls."""
        self.failed: dict[Any, LiveCall] = {}
        """Each call that failed, by the stand-in that took its place."""
        self.guessed: dict[int, Any] = {}
        """The tensors that come after a failure, by their ids."""
        self.has_read_sizes = False
        self._resized = resized
        self._areas: set[int] = set()
        self._depth = 0
        self._tensor_class = type(keras.Input((1,)))

    @contextmanager
    def watching(self) -> Iterator[None]:
        layers = self.keras.layers
        self._outer_frames = {frame for frame, _ in traceback.walk_stack(inspect.currentframe())}
        with ExitStack() as stack:

            def around(owner: type, name: str, handler: Callable[..., Any]) -> None:
                original = getattr(owner, name)
                wrapper = wraps(original)(lambda self, *args, **kwargs: handler(original, LiveCall(self, args, kwargs)))
                vars(wrapper)["__signature__"] = inspect.signature(original)  # Keras makes configs from it
                stack.enter_context(patch.object(owner, name, wrapper))

            around(layers.Layer, "__init__", self._construct)
            around(layers.InputLayer, "__init__", self._construct_input)
            around(layers.Layer, "__call__", self._call)
            if not self.is_keras2:
                around(self.keras.Operation, "symbolic_call", self._operate)
            shape = self._tensor_class.shape.fget
            stack.enter_context(patch.object(self._tensor_class, "shape", property(lambda x: self._read(shape(x)))))
            yield

    def tensors(self, value: Any) -> list[Any]:
        return [each for each in leaves(with_lists(value)) if isinstance(each, self._tensor_class)]

    def is_custom(self, layer: Any) -> bool:
        return type(layer).call.__module__.partition(".")[0] not in PACKAGES or type(layer).__name__ == "Lambda"

    def inside(self, call: LiveCall) -> Any:
        """Run a layer's own `call` on symbolic tensors, as if its code stood in the builder."""
        kwargs, parameters = dict(call.kwargs), list(inspect.signature(call.layer.call).parameters)
        if "training" in parameters[len(call.args) :]:
            kwargs.setdefault("training", False)
        depth, self._depth = self._depth, 0
        try:
            return call.layer.call(*call.args, **kwargs)
        finally:
            self._depth = depth

    # What takes the place of Keras's own methods

    def _construct(self, original: Callable[..., None], call: LiveCall) -> None:
        original(call.layer, *call.args, **call.kwargs)
        self.built_at[call.layer] = users_calls(self._outer_frames, call.layer)

    def _construct_input(self, original: Callable[..., None], call: LiveCall) -> None:
        def resized(value: Any) -> Any:
            if not (isinstance(value, tuple | list) and all(isinstance(size, int | None) for size in value)):
                return value
            shape = tuple(value)
            return (
                (shape[0], *self._resized[shape[1:]]) if shape[1:] in self._resized else self._resized.get(shape, value)
            )

        original(call.layer, *map(resized, call.args), **{key: resized(each) for key, each in call.kwargs.items()})
        with self._as_keras():
            self._areas.add(math.prod(size or 1 for size in self._space(tuple(call.layer.output.shape))))

    def _operate(self, original: Callable[..., Any], call: LiveCall) -> Any:
        if isinstance(call.layer, self.keras.layers.Layer):
            return original(call.layer, *call.args, **call.kwargs)
        return self._call(original, call)

    def _call(self, original: Callable[..., Any], call: LiveCall) -> Any:
        tensors = self.tensors([call.args, call.kwargs])
        is_guessed = any(id(x) in self.guessed for x in tensors)
        with self._as_keras():
            if is_guessed and self._follows_input(call.layer, tensors[0]):
                raise Stopped
            try:
                result = original(call.layer, *call.args, **call.kwargs)
            except Exception as error:
                if not (tensors and self.goes_on) or isinstance(error, NotImplementedError):
                    raise
                result, is_guessed = self._in_place_of(call, tensors), True
        for y in self.tensors(result) if tensors else ():
            self.called_at.setdefault(node_of(y), users_calls(self._outer_frames))
            self.guessed |= {id(y): y} if is_guessed else {}
        return result

    @contextmanager
    def _as_keras(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    # Failures

    def _in_place_of(self, call: LiveCall, tensors: list[Any]) -> Any:
        if isinstance(call.layer, self.keras.layers.Layer) and self.is_custom(call.layer):
            known = len(self.failed)
            with suppress(Exception):
                if self.tensors(result := self.inside(call)) and len(self.failed) > known:
                    return result  # the call that fails is one of its own
        shapes = self._guess(call.layer, [tuple(x.shape) for x in tensors])
        stand_in = self._stand_in_class(list(map(type(tensors[0].shape), shapes)))
        self.failed[stand_in] = call
        return stand_in(tensors)

    def _guess(self, layer: Any, shapes: list[DeclaredShape]) -> list[DeclaredShape]:
        if outputs := getattr(layer, "outputs", None):
            return [tuple(y.shape) for y in outputs]
        longest = max(shapes, key=len)
        shape, channels = list(longest), 1 if self._is_channels_first else -1
        if target := getattr(layer, "target_shape", None):
            shape[1:] = map(abs, target)
        elif type(layer).__name__ == "Concatenate":
            with suppress(IndexError, TypeError):
                shape[layer.axis] = sum(each[layer.axis] for each in shapes)
        else:
            shape[channels] = getattr(layer, "filters", None) or getattr(layer, "units", None) or shape[channels]
        return [tuple(shape)]

    @cached_property
    def _stand_in_class(self) -> Any:
        options = {"dynamic": True} if self.is_keras2 else {}

        class StandIn(self.keras.layers.Layer):  # type: ignore[name-defined, misc]
            def __init__(self, shapes: list[DeclaredShape]) -> None:
                super().__init__(**options)
                self.compute_output_shape = lambda _: shapes if len(shapes) > 1 else shapes[0]

        return StandIn

    # Sizes that the code reads

    @property
    def _is_channels_first(self) -> bool:
        return bool(self.keras.backend.image_data_format() == "channels_first")

    def _space(self, shape: Sequence[Any]) -> Sequence[Any]:
        return shape[2:] if self._is_channels_first else shape[1:-1]

    def _follows_input(self, layer: Any, x: Any) -> bool:
        """Whether it is a `Reshape` to a shape that was likely worked out from the input's own."""
        count = math.prod(getattr(layer, "target_shape", None) or [-1])
        return count > 0 and len(x.shape) > 2 and any(area > 1 and count % area == 0 for area in self._areas)

    def _read(self, shape: Any) -> Any:
        """Note if the user's code reads a height or width, since it may then build other layers at other sizes."""
        reader = inspect.currentframe().f_back.f_back  # type: ignore[union-attr]
        module, function = reader.f_globals.get("__name__", ""), reader.f_code.co_name  # type: ignore[union-attr]
        is_kerass = module.partition(".")[0] in (*PACKAGES, "tensorflow") and ".applications" not in module
        if self._depth or (is_kerass and function not in ("shape", "int_shape")):
            return shape
        if isinstance(shape, tuple):
            return _Shape(shape, self._note_read)
        self._note_read(len(shape), slice(None))
        return shape

    def _note_read(self, rank: int, key: Any) -> None:
        axes = range(rank)[key]
        if not self._depth and set(self._space(range(rank))) & set(axes if isinstance(axes, range) else [axes]):
            self.has_read_sizes = True
            if self.failed and self.goes_on:
                raise Stopped


class _Shape(tuple[Any, ...]):
    """A shape that reports which of its sizes are read."""

    _note: Callable[[int, Any], None]

    def __new__(cls, shape: tuple[Any, ...], note: Callable[[int, Any], None]) -> _Shape:
        self = super().__new__(cls, shape)
        self._note = note
        return self

    def __getitem__(self, key: Any) -> Any:
        self._note(len(self), key)
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[Any]:
        yield from self[:]

    def __eq__(self, other: object) -> bool:
        return bool(self[:] == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> Any:
        return self[:] + other

    def __hash__(self) -> int:
        return hash(self[:])

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self[:],)


def node_of(tensor: Any) -> Any:
    """Keras's record of the call that gave a tensor. These attributes are private, and the same in Keras 2 and 3."""
    layer, index, _ = tensor._keras_history
    return layer._inbound_nodes[index]
