"""A spec as a network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from convspec.diagnostics import Fix, NetworkError, TextEdit
from convspec.diagnostics.source import Source
from convspec.dims.ranges import Range
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import DIALECTS, GENERIC
from convspec.readers.spec import lower, names, tidy, validate
from convspec.readers.spec.model import Parsed, free_sizes, refuse, unnamed_sizes
from convspec.readers.yaml.document import Table, parse

if TYPE_CHECKING:
    from convspec.readers.spec.numbers import Numbers


class Spec(Network):
    is_spec = editable = True

    def __init__(self, source: Source, parsed: Parsed) -> None:
        data: dict[str, Any] = parsed.data
        self.source = source
        self.path = source.path
        self.parsed = parsed
        self.name = data.get("name")
        self.causal = parsed.spans["causal",] if data.get("causal") else None
        self.dialect = DIALECTS.get(data.get("framework", ""), GENERIC)
        if "layout" in data:
            self.dialect = self.dialect._replace(channels_last=data["layout"] == "channels_last")

    def lower(self, builder: Builder) -> None:
        lower.SpecLowering(self.parsed, builder).run()

    def names(self) -> set[str]:
        return {*self.parsed.declared_names, *free_sizes(self.parsed), *unnamed_sizes(self.parsed).values()}

    @cached_property
    def numbers(self) -> Numbers:
        from convspec.readers.spec.numbers import Numbers  # a sound spec needs none

        assert self.source is not None
        return Numbers(self.source, self.parsed)

    def rewritten(self, edits: Sequence[TextEdit]) -> Spec | None:
        assert self.source is not None
        try:
            changed = parse_spec(self.source.edited(edits)).changed(settings=self.settings, mode=self.mode)
            return changed if changed.graph else None
        except NetworkError:
            return None

    def written(self, advice: str, changed: Network, claims: Mapping[str, Sequence[Range]]) -> Fix:
        from convspec.readers.spec.edits import text_edits  # a sound spec needs none

        return Fix(advice, text_edits(self, self.parsed, changed, claims, parse_spec))


def parse_spec(source: Source) -> Spec:
    root, *_ = parse(source)
    assert isinstance(root, Table)
    return read_spec(source, root)


def read_spec(source: Source, root: Table) -> Spec:
    parsed = tidy.tidy(root)
    refuse(validate.problems(parsed))
    refuse(names.problems(parsed))
    return Spec(source, parsed)
