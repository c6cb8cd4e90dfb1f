"""One configuration of a plans file as a network."""

from __future__ import annotations

from collections.abc import Mapping

from convspec.diagnostics import Diagnostic, NetworkError
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import shortened
from convspec.dims import Size
from convspec.graph import Origin, Requirement
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import PYTORCH
from convspec.readers.base import count_setting
from convspec.readers.nnunet import findings, plans
from convspec.readers.nnunet.architecture import NoRule, UNet, read_unet
from convspec.readers.nnunet.lower import UNetLowering
from convspec.readers.nnunet.plans import Dataset, JsonEntry, Section

_AXES = {1: "L", 2: "HW", 3: "DHW"}


class Configuration(Network):
    """One configuration's network, on a batch of patches. A fault in it is its own finding, and spares the others."""

    dialect = PYTORCH
    variant_kind = "configuration"
    lineage: list[str]
    section: Section
    patch: JsonEntry
    batch: int
    axes = ""
    """A letter for each axis of the patch, once that is known."""
    unet: UNet | None = None
    unknown: JsonEntry | None = None
    """The name of a class that has no rule."""
    why_not_run: str | None = None
    """Why that class could not be read, though that was asked for."""

    def __init__(self, source: Source, name: str, written: Mapping[str, JsonEntry], data: Dataset | None) -> None:
        self.source, self.path, self.variant = source, source.path, name
        self.dataset = data
        self.findings: list[Diagnostic] = []
        try:
            self._read(name, written)
        except NoRule as error:
            self.unknown = error.entry
        except NetworkError as error:
            self.findings += error.diagnostics

    def _read(self, name: str, written: Mapping[str, JsonEntry]) -> None:
        self.lineage = plans.lineage(name, written)
        self.section = plans.resolved(self.lineage, written)
        self.findings += [*findings.ignored_keys(self.section), *findings.missing_stages(self.section, written)]
        self.patch = self.section.required("patch_size")
        self.patch.checked(lambda value: isinstance(value, list) and len(value) in _AXES, "a list of 2 or 3 sizes")
        self.batch = self.section.required("batch_size").count()
        self.axes = _AXES[len([item.count() for item in self.patch.items()])]
        self.unet = read_unet(self.section, len(self.axes))
        self.findings += findings.smaller_output(self.unet)

    @property
    def names_a_class(self) -> bool:
        """Whether it has no rule, and running the class that it names would settle it."""
        return self.unknown is not None and self.unknown.name != "UNet_class_name"

    def names(self) -> set[str]:
        return {"N", "channels", "classes", *self.axes}

    def suits(self, rule: str) -> bool:
        """The others would speak of the inside of a network that the file cannot change."""
        return rule == "accidental-broadcast"

    def lower(self, builder: Builder) -> None:
        for finding in self.findings:
            builder.note(finding)
        if not self.axes:
            return
        channels = self.channels(builder)
        written = zip(("N", *self.axes), (self.batch, *self.patch.value), strict=True)
        batch, *patch = (builder.size(name) if name in builder.settings else size for name, size in written)
        x = builder.input("input", (batch, channels, *patch), self.patch.span)
        if self.unet:
            UNetLowering(self.unet, builder, Origin(self.patch.span), len(self.axes)).run(x, self.classes(builder))
        elif self.unknown:
            name = shortened(self.unknown.value.rpartition(".")[2])
            message = f"there is no rule for `{name}`, so the patch size is not checked"
            notes = (self.why_not_run,) if self.why_not_run else ()
            help = ("pass `--run-code` to read it from its own code",) if self.names_a_class and not notes else ()
            builder.note(Diagnostic("unknown-module", message, self.unknown.span, "warning", notes=notes, help=help))
            builder.unchecked(f"`{name}` has no rule")

    def channels(self, builder: Builder) -> Size:
        is_cascade = self.section.optional("previous_stage") is not None
        if self.dataset:
            return self._number(builder, "channels", self.dataset.channels + is_cascade * self.dataset.foreground)
        schemes = self.section.optional("normalization_schemes")  # one for each channel
        images = len(schemes.value) if schemes and isinstance(schemes.value, list) and schemes.value else None
        if images and is_cascade and "channels" not in builder.settings:
            return images + self.classes(builder) - 1
        return self._number(builder, "channels", images)

    def classes(self, builder: Builder) -> Size:
        return self._number(builder, "classes", self.dataset.classes if self.dataset else None)

    def _number(self, builder: Builder, name: str, known: int | None) -> Size:
        """The channels or classes. If unknown they are free, except in a question about the patch, where 2 will do."""
        value = builder.settings.get(name, known)
        if value is None:
            return builder.size(name) if self.mode.claims else 2
        return count_setting(name, value)

    def explain(self, failure: Requirement, example: Mapping[str, int]) -> Diagnostic | None:
        from convspec.readers.nnunet.explain import explained

        return explained(self, failure)
