"""Runs a plugin's shape rule on free sizes, so that it cannot be proved down one branch unnoticed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from convspec.dims import Shape, Undecided, names_in
from convspec.dims.condition import holds
from convspec.dims.guarded import guarded, guarding, unguarded
from convspec.layers.base import Layer
from convspec.layers.needs import Needs, NoShape
from convspec.layers.options import OptionError, sizes_in, with_sizes

_SAMPLES = (*range(1, 17), 31, 32, 223, 224)


def plugin_shapes(
    make: Callable[..., Layer], options: Mapping[str, Any], need: Needs, inputs: Sequence[Shape]
) -> Shape | list[Shape]:
    """What the rule gives. `make` builds the layer from its options."""
    with guarding():
        layer = make(**options)
        layer.check(need)
        result: Shape | list[Shape] = unguarded(layer.shape(need, *guarded(tuple(inputs))))
    # Nothing can stand between a rule and `type(size)` or `str(size)`, so it is also asked with numbers.
    names = sorted(names_in(*sizes_in((*inputs, *options.values()))))
    for n in _SAMPLES:
        sizes = {name: n + index % 2 for index, name in enumerate(names)}
        shapes, said = with_sizes(list(inputs), sizes), with_sizes(result, sizes)
        if min(sizes_in(tuple(shapes)), default=1) < 1 or min(sizes_in(tuple(said)), default=1) < 1:
            continue
        accepted = all(holds(found.condition, sizes) for found in need.found if found.severity == "error")
        with suppress(OptionError):
            if _in_numbers(make(**with_sizes(dict(options), sizes)), shapes) != (said if accepted else None):
                raise Undecided("its shape rule treats numbers and free sizes differently")
    return result


def _in_numbers(layer: Layer, inputs: Sequence[Shape]) -> Shape | list[Shape] | None:
    need = Needs()
    with suppress(NoShape):
        layer.check(need)
        result = layer.shape(need, *inputs)
        return None if any(found.severity == "error" for found in need.found) else result
    return None
