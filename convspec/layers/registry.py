"""Every layer type by name: the built-in ones and those of installed plugins."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from functools import cache
from typing import Any, NamedTuple

from convspec.layers import activations, arithmetic, border, conv, dense, merge, norm, pool, reshape, resize, shape_only
from convspec.layers.activations import ACTIVATIONS, Activation
from convspec.layers.base import Alias, Layer
from convspec.layers.options import Kind

ENTRY_POINT_GROUP = "convspec.layers"
COMMON_KEYS = ("type", "name", "from", "expect", "repeat", "when")

FAMILIES: dict[str, tuple[type[Layer], ...]] = {
    "Convolutions": (conv.Conv, conv.DepthwiseConv, conv.SeparableConv, conv.ConvTranspose),
    "Pooling": (
        *(pool.MaxPool, pool.AvgPool, pool.AdaptiveAvgPool, pool.AdaptiveMaxPool),
        *(pool.GlobalAvgPool, pool.GlobalMaxPool),
    ),
    "Borders": (border.Pad, border.Crop),
    "Resizing": (resize.Upsample, resize.PixelShuffle, resize.PixelUnshuffle),
    "Merging and splitting": (merge.Concat, merge.Split, merge.Add, merge.Subtract, merge.Multiply),
    "Rearranging": (
        *(reshape.Flatten, reshape.Reshape, reshape.Permute, reshape.Slice),
        *(reshape.Squeeze, reshape.Unsqueeze, reshape.ChannelShuffle),
    ),
    "Dense layers and stand-ins": (dense.Dense, dense.Embedding, shape_only.Opaque),
    "Normalisation and dropout": (
        *(norm.Scale, norm.BatchNorm, norm.InstanceNorm, norm.GroupNorm),
        *(norm.LayerNorm, norm.LocalResponseNorm, norm.Dropout),
    ),
    "Activations": (*ACTIVATIONS.values(), activations.Clip, activations.PReLU, Activation),
    "Arithmetic": (
        *(arithmetic.Divide, arithmetic.Maximum, arithmetic.Minimum, arithmetic.Arithmetic, arithmetic.Constant),
        *(arithmetic.Expand, arithmetic.Math, arithmetic.Reduce, arithmetic.MatMul),
    ),
}
"""The built-in layers, as the layer reference lists them."""

_MODULE_PREFIX = re.compile(r"^((torch\.)?nn|((tf\.)?keras\.)?layers)\.")


class LayerType(NamedTuple):
    name: str
    cls: type[Layer]
    rank: int | None = None
    """The number of spatial axes, if the name fixes it."""
    implies: Mapping[str, Any] = {}
    renames: Mapping[str, str] = {}
    ranks: tuple[int, ...] = ()
    """The numbers of spatial axes that this spelling takes, if it says."""
    under: str | None = None
    adapts: Callable[[dict[str, Any], int], dict[str, Any]] | None = None
    is_plugin: bool = False
    spelling: str = ""
    """The name or alias that found it."""


class Registry:
    def __init__(self) -> None:
        self.types: dict[str, LayerType] = {}
        self.problems: list[str] = []
        """What went wrong with plugins, each as a sentence."""
        self._exact: dict[str, LayerType] = {}
        self._spellings: dict[str, LayerType] = {}
        """Without case and underscores. Of two names that differ only so, the later one stands here."""

    def find(self, name: str) -> LayerType | None:
        """The type with this name, in any letter case or under a framework's name for it."""
        return self._exact.get(name) or self._spellings.get(_spelling(name))

    def register(self, cls: type[Layer], *, is_plugin: bool = True) -> None:
        if not (isinstance(cls, type) and issubclass(cls, Layer) and isinstance(getattr(cls, "name", None), str)):
            raise TypeError("it is not a subclass of convspec.layers.Layer with a `name`")
        if reserved := [key for key in COMMON_KEYS if key in cls.declared]:
            raise ValueError(f"every layer already has the key `{reserved[0]}`")
        if odd := [key for key, option in cls.declared.items() if not isinstance(option.kind, Kind)]:
            raise TypeError(f"the option `{odd[0]}` needs a kind from convspec.layers.options, such as `Integer()`")
        spellings = [(name, found._replace(is_plugin=is_plugin, spelling=name)) for name, found in _spellings_of(cls)]
        for name, _ in spellings:
            if (owner := self._spellings.get(_spelling(name))) and owner.cls is not cls:
                raise ValueError(f"the name `{name}` is already taken by {owner.cls.__module__}.{owner.cls.__name__}")
        for name, found in spellings:
            self._spellings[_spelling(name)] = found
            self._exact.setdefault(name, found)
            if name == found.name:
                self.types.setdefault(name, found)

    def words(self) -> dict[str, str]:
        """Every word that some option takes."""
        kinds = (option.kind for found in self.types.values() for option in found.cls.declared.values())
        return {word: word for kind in kinds for word in kind.words}


def _spelling(name: str) -> str:
    return re.sub("[_ -]", "", _MODULE_PREFIX.sub("", name.lower()))


def _spellings_of(cls: type[Layer]) -> Iterator[tuple[str, LayerType]]:
    ranked = "{n}" in cls.name
    for entry in (cls.name, *vars(cls).get("aliases", ())):
        alias = Alias(entry) if isinstance(entry, str) else entry
        for n in (1, 2, 3) if ranked or "{n}" in alias.name else (0,):
            ranks = alias.ranks or ((n,) if n and cls.spatial else ())
            found = LayerType(cls.name.format(n=n), cls, n if ranked else None, *alias._replace(ranks=ranks)[1:])
            yield alias.name.format(n=n), found


@cache
def builtin_layers() -> tuple[type[Layer], ...]:
    return tuple(cls for family in FAMILIES.values() for cls in family)


def builtin_registry() -> Registry:
    found = Registry()
    for cls in builtin_layers():
        found.register(cls, is_plugin=False)
    return found


@cache
def registry() -> Registry:
    """The built-in types and every plugin's. A plugin that fails is left out, and noted in `problems`."""
    from importlib.metadata import entry_points

    found = builtin_registry()
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            with redirect_stdout(sys.stderr):  # what a plugin prints must not end up in the JSON
                found.register(entry.load())
        except (Exception, SystemExit) as error:
            found.problems.append(
                f"the plugin `{entry.name}` ({entry.value}) was left out: {type(error).__name__}: {error}"
            )
    return found
