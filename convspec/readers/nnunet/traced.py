"""With `--run-code`: a network that has no rule, built as nnU-Net builds it. This belongs in the worker's process."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec.diagnostics import ConvspecError, Diagnostic, Label, NetworkError
from convspec.diagnostics.words import shortened
from convspec.graph.builder import Builder
from convspec.readers.nnunet.architecture import class_name, imported, section
from convspec.readers.nnunet.network import Configuration
from convspec.readers.nnunet.plans import JsonEntry
from convspec.readers.python.importing import Importer
from convspec.readers.python.raised import users_code
from convspec.readers.pytorch.inputs import GivenShape

if TYPE_CHECKING:
    from convspec.readers.pytorch.network import TorchNetwork

_ARCHITECTURES = "dynamic_network_architectures.architectures"


class _NotFound(ConvspecError):
    """A class cannot be imported here, though it may well be on the machine that trains."""


class TracedConfiguration(Configuration):
    has_witness = allows_empty = True
    build: Any
    """Gives the model for a number of channels and of classes."""
    _traced: TorchNetwork

    def lower(self, builder: Builder) -> None:
        from convspec.readers.pytorch.network import TorchNetwork

        # A real model needs numbers, so what nothing gives is 2, as it is when no claim is asked about.
        counts = self.unclaimed()
        channels, classes = counts.channels(builder), counts.classes(builder)
        written = zip(("N", *self.axes), (self.batch, *self.patch.value), strict=True)
        batch, *patch = (name if name in self.settings else size for name, size in written)
        assert isinstance(channels, int)
        given = GivenShape(None, (batch, channels, *patch), span=self.patch.span)
        try:
            network = TorchNetwork(self.build(channels, classes), [given], training=True)
        except NetworkError as error:  # it spares the other configurations
            builder.graph.findings += [*self.findings, *error.diagnostics]
            return
        self._traced = network.changed(settings=self.settings, mode=self.mode)
        builder.graph = self._traced.graph
        builder.graph.findings += self.findings

    def disagreement(self, works: Sequence[Mapping[str, int]], fails: Sequence[Mapping[str, int]]) -> Diagnostic | None:
        found = self._traced.disagreement(works, fails) if self.graph.nodes else None
        return found and found._replace(span=found.span or self.patch.span)


def with_its_code(configuration: Configuration) -> Configuration:
    """The configuration, to be traced from its own classes. If one cannot be found, it only gains the reason."""
    try:
        named, architecture = class_name(configuration.section), section(configuration.section, "architecture")
        entries = section(architecture, "arch_kwargs")
        arguments = {name: entry.value for name, entry in entries.entries.items()} | {"deep_supervision": True}
        for entry in map(entries.required, imported(architecture)):
            arguments[entry.name] = None if entry.value is None else _located(entry)
        build = cache(partial(_built, named, _network_class(named), arguments))
    except _NotFound as error:
        return configuration.changed(why_not_run=str(error))
    except NetworkError as error:
        return configuration.changed(unknown=None, findings=[*configuration.findings, *error.diagnostics])
    traced = TracedConfiguration.__new__(TracedConfiguration)
    vars(traced).update(vars(configuration), build=build)
    return traced


def _network_class(named: JsonEntry) -> Any:
    """Import the class. If it is not where the file says, nnU-Net looks all over its package of architectures."""
    try:
        found = _located(named)
    except _NotFound:
        if (found := _in_the_package(named.value.rpartition(".")[2])) is None:
            raise
    if not (isinstance(found, type) and hasattr(found, "forward")):
        raise named.fault("names no class of networks")
    return found


def _in_the_package(name: str) -> Any:
    with suppress(ImportError):
        for module in pkgutil.walk_packages(importlib.import_module(_ARCHITECTURES).__path__, f"{_ARCHITECTURES}."):
            if found := getattr(importlib.import_module(module.name), name, None):
                return found
    return None


def _located(entry: JsonEntry) -> Any:
    module, _, name = entry.text().rpartition(".")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with _blaming(entry, f"importing `{shortened(module)}`"), Importer({}, whole=True).installed():
        try:
            found = getattr(importlib.import_module(module), name, None) if module[:1].isidentifier() else None
        except ModuleNotFoundError as error:
            raise _NotFound(f"it needs `{error.name}`, which {sys.executable} cannot import") from None
    if found is None:
        raise _NotFound(f"`{shortened(entry.value)}` was not found")
    return found


def _built(named: JsonEntry, kind: Any, arguments: Mapping[str, Any], channels: int, classes: int) -> Any:
    with _blaming(named, f"building `{kind.__name__}`"):
        return kind(input_channels=channels, num_classes=classes, **arguments)


@contextmanager
def _blaming(entry: JsonEntry, what: str) -> Iterator[None]:
    """What the user's code raises is a finding at this entry."""
    try:
        with users_code(what):
            yield
    except NetworkError as error:
        (found,) = error.diagnostics
        labels = (Label(found.span, "raised here"),) if found.span else ()
        raise NetworkError(found._replace(span=entry.span, labels=labels)) from None
