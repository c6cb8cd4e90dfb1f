"""Finds the blocks and repeats in a list of layers.

A block is a run of layers whose paths start alike, and whose wiring occurs more than once. Its use takes the
shared start as its name, so every path, and with it every weight's name, stays as it was.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from convspec import limits
from convspec.graph import Graph
from convspec.layers.registry import registry
from convspec.readers.spec.model import REQUIRED
from convspec.writers.code.names import Namespace
from convspec.writers.spec.entries import RESERVED, LayerEntry, Listing, as_layers

_WIDTHS = ("filters", "groups", "units", "in_features")
_ROLES = (*_WIDTHS, "kernel", "stride", "output_padding", "padding_mode", "padding", "dilation")
"""The options that a parameter can be named after. Parameters are related only to others of a like role."""


class Folded(NamedTuple):
    blocks: dict[str, dict[str, Any]]
    entries: list[LayerEntry]


class _Group:
    """Neighbouring layers whose paths start with `path`."""

    def __init__(self, path: str, layers: list[LayerEntry], items: list[LayerEntry | _Group]) -> None:
        self.path = path
        self.layers = layers
        self.items = items
        self.use: LayerEntry | None = None
        """What stands for it, once it is folded."""
        inside = f"{path}."
        own = {layer.path for layer in layers}
        reads = (read for layer in layers for read in layer.reads)
        outside = [read for read in dict.fromkeys(reads) if read not in own and read.rpartition(".")[0] not in own]
        self.inputs = {read: f"x{n}" if len(outside) > 1 else "input" for n, read in enumerate(outside, start=1)}
        self.wiring = tuple(
            (
                layer.path.removeprefix(inside),
                layer.type,
                layer.like,
                tuple(self.inputs.get(read) or read.removeprefix(path) for read in layer.reads),
            )
            for layer in layers
        )

    @property
    def can_fold(self) -> bool:
        names = {name.partition(".")[0] for name, *_ in self.wiring}
        legal = names.isdisjoint(("", *RESERVED, *self.inputs.values()))
        return legal and len(self.items) > 1 and self.layers[-1].gives is not None

    def is_stage(self, types: Mapping[str, str]) -> bool:
        """A numbered row of like blocks reads better where it is used, as a list or a repeat."""
        row = [item for item in self.items if isinstance(item, _Group) and item.path.rpartition(".")[2].isdigit()]
        if len(row) < len(self.items):
            return False
        nested = any(isinstance(item, _Group) for group in row for item in group.items)
        return row[-1].wiring == row[-2].wiring or (nested and len({types.get(group.path) for group in row}) == 1)


def folded(listing: Listing, graph: Graph) -> Folded:
    items = _grouped(listing.entries, 1)
    groups = list(_groups_in(items))
    uses = Counter([*RESERVED, *graph.inputs, *(entry.path for entry in listing.entries), *(g.path for g in groups)])
    types = {block.path: block.type for block in graph.blocks()}
    alike: dict[object, list[_Group]] = defaultdict(list)
    for group in groups:
        if group.can_fold and uses[group.path] == 1 and not group.is_stage(types):
            alike[group.wiring].append(group)
    blocks: dict[str, dict[str, Any]] = {}
    for same in _worth_folding(alike.values()):
        name = Namespace(blocks).take(_block_name(same[0].path, types.get(same[0].path)))
        blocks[name] = _fold(name, same, graph.sizes)
    taken = {*RESERVED, *graph.inputs, *(entry.path for entry in listing.entries)}
    return Folded(blocks, list(_with_repeats(_entries(items), taken)))


def _grouped(entries: Sequence[LayerEntry], depth: int) -> list[LayerEntry | _Group]:
    def start(entry: LayerEntry) -> str:
        parts = entry.path.split(".", depth)
        return ".".join(parts[:depth]) if len(parts) > depth and depth < limits.BLOCK_DEPTH else ""

    items: list[LayerEntry | _Group] = []
    for path, run in groupby(entries, start):
        layers = list(run)
        # Left outside, a concatenation that starts a block does not tie it to one number of inputs.
        if path and layers[0].type == "concat":
            items.append(layers.pop(0))
        items += [_Group(path, layers, _grouped(layers, depth + 1))] if path and layers else layers
    return items


def _groups_in(items: Iterable[LayerEntry | _Group]) -> Iterator[_Group]:
    for item in items:
        if isinstance(item, _Group):
            yield item
            yield from _groups_in(item.items)


def _entries(items: Iterable[LayerEntry | _Group]) -> list[LayerEntry]:
    entries = []
    for item in items:
        if isinstance(item, LayerEntry):
            entries.append(item)
        else:
            entries += [item.use] if item.use else _entries(item.items)
    return entries


def _worth_folding(kinds: Iterable[list[_Group]]) -> list[list[_Group]]:
    """The kinds of group that would otherwise be written twice or more, inner ones first."""
    chosen = []
    unwritten: set[_Group] = set()
    for same in sorted(kinds, key=lambda same: -len(same[0].layers)):
        if sum(group not in unwritten for group in same) > 1:
            chosen.append(same)
            unwritten.update(inner for group in same[1:] for inner in _groups_in(group.items))
    return sorted(chosen, key=lambda same: len(same[0].layers))


def _block_name(path: str, type: str | None) -> str:
    """A block's name: the model's own class for it, or else the last word of its path."""
    if type in (None, "Sequential"):
        type = next((part for part in reversed(path.split(".")) if not part.isdigit()), "")
        type = type.rstrip("0123456789")
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type or "").lower())
    name = "_".join(words) or "block"
    return f"{name}_block" if registry().find(name) else name


def _fold(name: str, same: list[_Group], sizes: Sequence[str]) -> dict[str, Any]:
    """Define a block for groups with one wiring, and give each of them its use."""
    bodies = [_entries(group.items) for group in same]
    params = _Params(sizes)
    body = [versions[0]._replace(options=params.options(versions)) for versions in zip(*bodies, strict=True)]
    for index, group in enumerate(same):
        given = {param: values[index] for param, values in params.values.items()}
        options = {param: value for param, value in given.items() if value != params.defaults[param]}
        gives, channels = group.layers[-1].gives, group.layers[0].channels
        group.use = LayerEntry(group.path, name, tuple(group.inputs), gives, options, given, channels=channels)
    first = same[0]
    definition = {
        "params": params.defaults,
        "inputs": list(first.inputs.values()) if len(first.inputs) > 1 else None,
        "layers": as_layers(body, f"{first.path}.", first.inputs),
    }
    return {key: value for key, value in definition.items() if value}


class _Params:
    """A block's parameters: one for each option that differs between its uses and follows from no other."""

    def __init__(self, sizes: Sequence[str]) -> None:
        self.values: dict[str, list[Any]] = {}
        self.defaults: dict[str, Any] = {}
        self._roles: dict[str, str] = {}
        self._sizes = sizes

    def options(self, versions: Sequence[LayerEntry]) -> dict[str, Any]:
        """The options of one of the block's layers, given that layer in each use."""
        keys = dict.fromkeys(key for entry in sorted(versions, key=lambda e: -len(e.options)) for key in entry.options)
        # Padding comes last, since it tends to follow from the kernel or the dilation.
        found = {key: self._option(key, versions) for key in sorted(keys, key=lambda key: key == "padding")}
        return {key: found[key] for key in keys}

    def _option(self, key: str, versions: Sequence[LayerEntry]) -> Any:
        values = [entry.option(key) for entry in versions]
        if all(value == values[0] for value in values):
            return values[0]
        role = next((role for role in _ROLES if role in key), key)
        known = list(self._derived(role, values))
        if role in _WIDTHS and values == [entry.channels for entry in versions]:
            known.insert(0 if role == "groups" else len(known), "channels")
        if known:
            return known[0]
        owner = versions[0].path.rpartition(".")[2]
        param = f"{owner}_{role}" if role in self.values and owner.isidentifier() and owner.isascii() else role
        param = Namespace(self.values, self._sizes).take(param)
        self.values[param], self._roles[param] = values, role
        left_out = (value for value, entry in zip(values, versions, strict=True) if key not in entry.options)
        self.defaults[param] = next(left_out, REQUIRED)
        return param

    def _derived(self, role: str, values: list[Any]) -> Iterator[str]:
        """The expressions in the parameters so far that give these values."""
        for param, others in self.values.items():
            roles = role, self._roles[param]
            if values == others and (role == roles[1] or roles == ("padding", "dilation")):
                yield param
            if all(type(value) is int and value >= 0 for value in (*values, *others)):
                if roles == ("padding", "kernel") and values == [other // 2 for other in others]:
                    yield f"{param} // 2"
                factor = values[0] // max(others[0], 1)
                if role in _WIDTHS and roles[1] in _WIDTHS and values == [factor * other for other in others]:
                    yield f"{factor} * {param}" if factor > 1 else param


def _with_repeats(entries: list[LayerEntry], taken: set[str]) -> Iterator[LayerEntry]:
    """Chained entries called `name.0`, `name.1` and so on become one, if only the first has other options."""
    taken = taken | {entry.path for entry in entries}
    for path, run in groupby(entries, lambda entry: entry.path.rpartition(".")[0]):
        copies = list(run)
        repeats = path and path not in taken and _is_chain(path, copies)
        if repeats and (options := _first_and_rest(*copies[:2])) is not None:
            yield copies[0]._replace(path=path, gives=copies[-1].gives, options=options | {"repeat": len(copies)})
        else:
            yield from copies


def _is_chain(path: str, copies: Sequence[LayerEntry]) -> bool:
    first, *rest = copies
    if not rest or len(first.reads) != 1 or rest[-1].gives is None:
        return False
    numbered = all(entry.path == f"{path}.{index}" for index, entry in enumerate(copies))
    alike = all(entry.type == first.type and entry.options == rest[0].options for entry in rest)
    return numbered and alike and all(entry.reads == (before.gives,) for before, entry in pairwise(copies))


def _first_and_rest(first: LayerEntry, rest: LayerEntry) -> dict[str, Any] | None:
    """Options that serve both, or None if they differ in more than integers."""
    options = {}
    for key in {**first.options, **rest.options}:
        a, b = (entry.option(key) for entry in (first, rest))
        if a != b and not type(a) is type(b) is int:
            return None
        options[key] = a if a == b else f"{a} if i == 0 else {b}"
    return options
