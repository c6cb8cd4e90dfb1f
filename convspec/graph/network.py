"""A network that has been read, and that can be lowered to a graph under any settings."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any, Self, TypeAlias

from convspec.diagnostics import Diagnostic, Fix, Span, TextEdit
from convspec.diagnostics.source import Source
from convspec.dims.ranges import Range
from convspec.graph import Graph, Node, Requirement
from convspec.graph.builder import AS_WRITTEN, Builder, LoweringMode
from convspec.graph.edits import UNEDITED, Edit, Edits, Place
from convspec.layers.dialects import GENERIC, Dialect

Settings: TypeAlias = Mapping[str, int | str]
STATEFUL = "stateful-forward"
"""The one disagreement that leaves the graph standing, as that of a first call."""


class Network(ABC):
    """What a reader gives. A subclass says how to lower it; every command works on the graph."""

    path: str = "<string>"
    source: Source | None = None
    """The text that spans refer to, if the file is text."""
    name: str | None = None
    variant: str | None = None
    """Which of the file's several networks this is, such as a YOLO scale."""
    variant_kind: str = "scale"
    """The format's word for a variant, which is also the option that chooses one."""
    is_chosen: bool = False
    """It was read as a named variant. If not, asking for one did nothing."""
    dialect: Dialect = GENERIC
    causal: Span | None = None
    """Where the network claims to be causal."""
    is_spec: bool = False
    """It is in convspec's own format, so it can be lowered under any edits, and help can speak of its keys."""
    is_code: bool = False
    """It is a program's, so findings are in that program's terms, and a fix is confirmed on the program itself."""
    editable: bool = False
    """Its author can change its layers, so a fix may. Unless it is a spec, those are tried on the recorded graph."""
    shapes_only: bool = False
    """The graph has the right shapes but not the right values, so it can be neither run nor turned into code."""
    allows_empty: bool = False
    """Its framework lets a tensor have an axis of size 0."""
    has_witness: bool = False
    """Whether the framework's own model is at hand, so that `disagreement` can run it."""
    settings: Settings = {}
    mode: LoweringMode = AS_WRITTEN
    edits: Edits = UNEDITED
    to_svg: Callable[[Network], str | None] | None = None
    """Draws it for a notebook."""

    @abstractmethod
    def lower(self, builder: Builder) -> None:
        """Add the inputs, claims, layers and outputs."""

    @abstractmethod
    def names(self) -> set[str]:
        """The names that a setting may give a value."""

    def settable(self) -> Set[str]:
        """`names`, and the sizes that this mode frees."""
        return self.names() | self.graph.freed.keys() if self.mode.free_inputs else self.names()

    def suits(self, rule: str) -> bool:
        """False for a lint rule that makes no sense in this format, or that its reader reports in its own words."""
        return True

    def explain(self, failure: Requirement, example: Mapping[str, int]) -> Diagnostic | None:
        """The reader's own account of a requirement of this graph that fails, in place of the general one.

        `example` holds the sizes that were fixed to make it fail.
        """
        return None

    def written(self, advice: str, changed: Network, claims: Mapping[str, Sequence[Range]]) -> Fix:
        """A change that has passed its trial, in this format's words and as edits to its text.

        `changed.edits` and `changed.settings` say what differs. Give no edits that have not been checked as text.
        """
        return Fix(advice)

    @property
    def can_be_rewritten(self) -> bool:
        """Whether `rewritten` can build a model in code again from its edited source."""
        return False

    def rewritten(self, edits: Sequence[TextEdit]) -> Network | None:
        """The network that a spec or code gives with these edits to its text. None if it gives none."""
        return None

    def place(self, node: Node) -> Place:
        """What an edit to `node` goes by."""
        return node.origin.span if self.is_spec and node.origin.span else node.path

    def disagreement(self, works: Sequence[Mapping[str, int]], fails: Sequence[Mapping[str, int]]) -> Diagnostic | None:
        """Run the framework's own model at sizes that are said to work and to fail. A finding, if it does otherwise."""
        return None

    def for_values(self) -> Self:
        """The network as `convert` reads it: without empty tensors, which a spec cannot have."""
        return self.changed(allows_empty=False) if self.allows_empty else self

    def stored_weights(self) -> Mapping[str, Any] | None:
        """The arrays that the file itself holds, by weight name."""
        return None

    def fed(self, inputs: Any) -> tuple[Self, Any]:
        """A copy that holds those of a run's inputs that are really weights, and the other inputs."""
        return self, inputs

    @cached_property
    def graph(self) -> Graph:
        builder = self.builder()
        self.lower(builder)
        return builder.graph

    def builder(self) -> Builder:
        return Builder(self.dialect, self.settings, self.mode, self.edits, allows_empty=self.allows_empty)

    def with_settings(self, settings: Settings) -> Self:
        """A copy with sizes fixed or replaced by others, or with constants overridden."""
        return self.changed(settings={**self.settings, **settings}) if settings else self

    def with_sizes_unset(self) -> Self:
        """A copy in which the sizes that settings gave numbers are free again."""
        kept = {name: value for name, value in self.settings.items() if name not in self.graph.fixed}
        return self.changed(settings=kept) if self.graph.fixed else self

    def unclaimed(self) -> Self:
        return self.changed(mode=self.mode._replace(claims=False))

    def freed(self, *, expects: bool = False) -> Self:
        """A copy whose fixed spatial sizes are free. Its graph's `freed` has the numbers that they had."""
        return self.changed(mode=LoweringMode(claims=False, free_inputs=True, free_expects=expects))

    def edited(self, layers: Mapping[Place, Edit]) -> Self:
        return self.changed(edits=Edits(layers))

    def changed(self, **attributes: Any) -> Self:
        other = copy.copy(self)
        vars(other).pop("graph", None)
        vars(other).update(attributes)
        return other

    def _repr_svg_(self) -> str | None:
        return self.to_svg(self) if self.to_svg else None
