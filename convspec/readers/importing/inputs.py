"""A model's inputs, with a name for each free size."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from convspec.graph import Tensor
from convspec.graph.builder import LETTERS, Builder
from convspec.layers.base import axis_name
from convspec.layers.dialects import Dialect
from convspec.readers.importing.names import Names, identifier


class Input(NamedTuple):
    name: str
    shape: tuple[int | str, ...]
    """A string is a free size."""
    channels_last: bool = False
    dtype: str | None = None

    def add_to(self, builder: Builder) -> Tensor:
        sizes = tuple(builder.size(size) if isinstance(size, str) else size for size in self.shape)
        return builder.input(self.name, sizes, channels_last=self.channels_last, dtype=self.dtype)


def named_input(
    name: str, shape: Sequence[int | str | None], dialect: Dialect, names: Names, batch: str = "N"
) -> Input:
    """Give each unnamed free size a name: the spatial axes are `H`, `W` and so on."""

    def unnamed(axis: int) -> str:
        letter = LETTERS.get(axis_name(axis, shape, dialect))
        return batch if axis == 0 else names.claim(letter or f"{identifier(name)}_{axis}")

    sizes = tuple(unnamed(axis) if size is None else size for axis, size in enumerate(shape))
    return Input(name, sizes, dialect.channels_last)


def free_sizes(inputs: Iterable[Input]) -> set[str]:
    return {size for given in inputs for size in given.shape if isinstance(size, str)}
