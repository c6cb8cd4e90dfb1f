"""Random numbers from Python and NumPy. A trace that used one draw would speak for that draw alone."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from convspec.graph import Origin
from convspec.readers.pytorch import frames
from convspec.readers.pytorch.sizes import FreeFloat

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

# Each gives one float when it gets no more than so many arguments.
_FLOATS = {(random, "random"): 0, (random, "uniform"): 2}
_FLOATS |= {(np.random, "rand"): 0, (np.random, "random"): 0, (np.random, "uniform"): 2}
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


@contextmanager
def watched(tracer: Tracer) -> Iterator[None]:
    """A float is unknown, so a branch on it is followed both ways. Any other draw makes the result partial."""

    def draw(real: Callable[..., Any], most: int, *args: Any, **options: Any) -> Any:
        is_over = not reals  # `from random import random` may have kept this function
        if is_over or len(args) > most or options or frames.model_frames()[:1] != [sys._getframe(1)]:
            return real(*args, **options)
        tracer.builder.not_convertible("it draws a random number")
        return FreeFloat(tracer, None, partial(tracer.builder.give_up, "it needs a random number"), from_data=True)

    own = [each for each in tracer.network.snapshot.reach.objects.values() if type(each) in _GENERATORS]
    reals, before = {place: getattr(*place) for place in _FLOATS}, _states(own)
    for place, most in _FLOATS.items():
        setattr(*place, partial(draw, reals[place], most))
    try:
        yield
    finally:
        while reals:
            place, real = reals.popitem()
            setattr(*place, real)
    if _states(own) != before:
        clause = "it draws random numbers in Python, and only one draw was followed"
        tracer.builder.doubt(clause, Origin())


def _states(generators: list[Any]) -> list[bytes]:
    return [*map(pickle.dumps, (random.getstate(), np.random.get_state(), *generators))]
