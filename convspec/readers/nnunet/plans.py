"""A plans file as plain data: its configurations, each with what it inherits, and the dataset beside it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from convspec import limits
from convspec.diagnostics import NetworkError, Span, fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import did_you_mean, shortened
from convspec.readers.yaml.document import Items, Node, Table


class JsonEntry(NamedTuple):
    """A value as nnU-Net loads it, and where it is written."""

    name: str
    value: Any
    node: Node
    key: Span
    owner: str = ""
    """The configuration that it is written in."""

    @property
    def span(self) -> Span:
        return self.node.span

    def entries(self) -> dict[str, JsonEntry]:
        self.checked(lambda value: isinstance(value, dict), "an object")
        assert isinstance(self.node, Table)
        return {
            name: JsonEntry(name, self.value[name], node, self.node.keys[name].span, self.owner)
            for name, node in self.node.values.items()
            if name in self.value  # YAML folds a line separator in a key, and JSON does not
        }

    def items(self) -> list[JsonEntry]:
        assert isinstance(self.node, Items)
        pairs = enumerate(zip(self.value, self.node.items, strict=True))
        return [JsonEntry(f"{self.name}[{i}]", value, node, node.span, self.owner) for i, (value, node) in pairs]

    def checked(self, test: Callable[[Any], bool], wanted: str) -> Any:
        """The value, if it passes `test`."""
        if not test(self.value):
            raise self.fault(f"must be {wanted}, not `{shortened(json.dumps(self.value))}`")
        return self.value

    def count(self, least: int = 1) -> int:
        found: int = self.checked(lambda value: type(value) is int and value >= least, f"a whole number from {least}")
        if found > limits.INTEGER:
            raise fault("limit-exceeded", f"this number is past the limit of {limits.INTEGER:,}", self.span)
        return found

    def text(self) -> str:
        found: str = self.checked(lambda value: isinstance(value, str), "a name")
        return found

    def fault(self, problem: str, *help: str) -> NetworkError:
        return fault("schema", f"`{shortened(self.name)}` {problem}", self.span, *help)


class Section(NamedTuple):
    """The entries of an object, which for a configuration include those that it inherits."""

    whole: JsonEntry
    entries: Mapping[str, JsonEntry]
    help: tuple[str, ...] = ()
    """For a key that is missing."""

    def required(self, name: str) -> JsonEntry:
        if name not in self.entries:
            message = f"`{shortened(self.whole.name)}` needs the key `{shortened(name)}`"
            raise fault("schema", message, self.whole.key, *self.help)
        return self.entries[name]

    def optional(self, name: str) -> JsonEntry | None:
        """The entry, unless it is missing or `null`."""
        entry = self.entries.get(name)
        return None if entry is None or entry.value is None else entry


def configurations(source: Source, root: Table) -> dict[str, JsonEntry]:
    """The configurations as written. The text is held to JSON, which is stricter than the YAML that gave the spans."""
    if source.encoding != "utf-8":  # nnU-Net opens it as plain text
        saved = "with a byte-order mark" if source.encoding == "utf-8-sig" else f"as {source.encoding.upper()}"
        help = "save it as UTF-8, without a byte-order mark"
        raise fault("yaml-syntax", f"nnU-Net cannot load a file that is saved {saved}", source.span_at(0), help)
    try:
        data = json.loads(source.text)
    except json.JSONDecodeError as error:
        help = "nnU-Net takes no comments, no comma before a closing bracket, and only `true`, `false` and `null`"
        raise fault("yaml-syntax", f"this is not valid JSON: {error.msg}", source.span_at(error.pos), help) from None
    except ValueError:
        raise fault("limit-exceeded", "a number in the file has too many digits") from None
    table = JsonEntry("the file", data, root, root.span).entries()["configurations"]
    found = table.entries()
    if not found:
        raise table.fault("is empty")
    if len(found) > limits.PLANS_CONFIGURATIONS:
        message = f"the file has more than the limit of {limits.PLANS_CONFIGURATIONS:,} configurations"
        raise fault("limit-exceeded", message, table.key)
    return {name: entry._replace(owner=name) for name, entry in found.items()}


def lineage(name: str, written: Mapping[str, JsonEntry]) -> list[str]:
    """A configuration, its parent, and so on."""
    found = [name]
    while link := written[found[-1]].entries().get("inherits_from"):
        if (parent := named_by(link, written)) in found:
            raise link.fault(f"goes round in a circle: {shortened(' -> '.join([*found, parent]), 200)}")
        found.append(parent)
    return found


def named_by(link: JsonEntry, written: Mapping[str, JsonEntry]) -> str:
    if (name := link.text()) not in written:
        message = f"there is no configuration `{shortened(name)}`{did_you_mean(name, written)}"
        raise fault("unknown-name", message, link.span)
    return name


def resolved(names: list[str], written: Mapping[str, JsonEntry]) -> Section:
    """A configuration with what it inherits, from its `lineage`. Keys are inherited whole: objects are not merged."""
    entries = {key: entry for name in reversed(names) for key, entry in written[name].entries().items()}
    return Section(written[names[0]], entries)


def stages_named(configuration: Section) -> Iterator[JsonEntry]:
    """The other configurations of its cascade."""
    for link in filter(None, map(configuration.optional, ("previous_stage", "next_stage"))):
        yield from link.items() if link.name == "next_stage" and isinstance(link.value, list) else [link]


class Dataset(NamedTuple):
    """The numbers of channels and classes, which nnU-Net keeps in `dataset.json`."""

    channels: int
    classes: int
    """One for each label or, in region-based training, for each region."""
    foreground: int
    """The labels besides the background. A cascade's second stage gets a channel for each."""


def dataset_beside(plans: str) -> Dataset | None:
    """The dataset beside a plans file, if nnU-Net could use it. It bears on shapes and parameters, not verdicts."""
    path = Path(plans).parent / "dataset.json"
    try:
        if plans.startswith("<") or not path.is_file() or path.stat().st_size > limits.FILE_BYTES:
            return None
        data = json.loads(path.read_bytes())
        channels = len(data["modality"] if "modality" in data else data["channel_names"])
        written = (value for name, value in data["labels"].items() if name != "ignore")
        regions = [list(map(int, value if isinstance(value, list) else [value])) for value in written]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        return None
    labels = {label for region in regions for label in region}
    classes = sum(map(any, regions)) if any(len(region) > 1 for region in regions) else len(labels)
    return Dataset(channels, classes, len(labels - {0})) if channels and classes else None
