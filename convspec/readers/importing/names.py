"""Names for a model's layers, and its inputs with a name for each free size."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from convspec.graph import Tensor
from convspec.graph.builder import LETTERS, Builder
from convspec.layers.base import axis_name
from convspec.layers.dialects import Dialect

_LONGEST = 200


def identifier(text: str) -> str:
    """`text` as a name that a spec or `--set` can use."""
    name = re.sub(r"\W+", "_", text[-_LONGEST:], flags=re.ASCII).strip("_")
    if not name[:1].isalpha():
        return f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in ("min", "max") else name


class UniqueNames:
    """Hands out each name once: `conv`, then `conv_2`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._uses[name] = 1
        return name


class Input(NamedTuple):
    """An input of a model, as its file declares it."""

    name: str
    shape: tuple[int | str, ...]
    """A string is a free size."""
    channels_last: bool = False
    dtype: str | None = None

    def add_to(self, builder: Builder) -> Tensor:
        sizes = tuple(builder.size(size) if isinstance(size, str) else size for size in self.shape)
        return builder.input(self.name, sizes, channels_last=self.channels_last, dtype=self.dtype)


def named_input(
    name: str, shape: Sequence[int | str | None], dialect: Dialect, names: UniqueNames, batch: str = "N"
) -> Input:
    """Give each unnamed free size a name: the spatial axes are `H`, `W` and so on."""

    def unnamed(axis: int) -> str:
        letter = LETTERS.get(axis_name(axis, shape, dialect))
        return batch if axis == 0 else names.claim(letter or f"{identifier(name)}_{axis}")

    sizes = tuple(unnamed(axis) if size is None else size for axis, size in enumerate(shape))
    return Input(name, sizes, dialect.channels_last)


def free_sizes(inputs: Iterable[Input]) -> set[str]:
    return {size for given in inputs for size in given.shape if isinstance(size, str)}
