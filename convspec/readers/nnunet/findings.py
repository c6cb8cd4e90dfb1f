"""Warnings about a configuration: edits that have no effect, and faults that show only after training."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from convspec.diagnostics import Diagnostic, NetworkError, Span
from convspec.diagnostics.words import closest, shortened
from convspec.readers.nnunet import plans
from convspec.readers.nnunet.architecture import ARGUMENTS, PLAIN, RESIDUAL, UNet
from convspec.readers.nnunet.plans import JsonEntry, Section
from convspec.readers.yaml.document import Table, walk

_OLDER = {
    "UNet_class_name": "network_class_name",
    "UNet_base_num_features": "features_per_stage",
    "unet_max_num_features": "features_per_stage",
    "n_conv_per_stage_encoder": "n_conv_per_stage",
    "n_conv_per_stage_decoder": "n_conv_per_stage_decoder",
    "pool_op_kernel_sizes": "strides",
    "num_pool_per_axis": "strides",
    "conv_kernel_sizes": "kernel_sizes",
}
"""The keys of the older layout, and what has taken the place of each."""
_CURRENT = {*ARGUMENTS[PLAIN], *ARGUMENTS[RESIDUAL], "arch_kwargs", "network_class_name"}
_OFTEN_EDITED = ("patch_size", "batch_size", "inherits_from", "architecture")


def _ignored(key: str, why: str, span: Span, *help: str) -> Diagnostic:
    return Diagnostic("ignored-key", f"`{shortened(key)}` has no effect: {why}", span, "warning", help=help)


def ignored_keys(configuration: Section) -> Iterator[Diagnostic]:
    """Warn of a configuration's own keys that have no effect. A trainer may read any, so only likely slips count."""
    own = configuration.whole.entries()
    for key, entry in own.items():
        if "architecture" in configuration.entries:
            if key in _OLDER or key in _CURRENT:
                copy = "" if "architecture" in own else "copy the inherited `architecture` here, and "
                help = f"{copy}change `{_OLDER.get(key, key)}` inside it"
                yield _ignored(key, "the network is built from `architecture`", entry.key, help)
        elif key not in _OLDER and (older := next((old for old, new in _OLDER.items() if new == key), None)):
            yield _ignored(key, "this configuration has the older layout", entry.key, f"write `{older}`")
        if key not in _OFTEN_EDITED and (close := closest(key, _OFTEN_EDITED, 0.88)):
            yield _ignored(key, f"nnU-Net does not read it; did you mean `{close}`?", entry.key)
    for table in walk(configuration.whole.node):
        if isinstance(table, Table):
            yield from repeated_keys(table)


def repeated_keys(table: Table) -> Iterator[Diagnostic]:
    for again in table.duplicates:
        yield _ignored(again.text, f"it is written again on line {again.span.line}", table.keys[again.text].span)


def missing_stages(configuration: Section, written: Mapping[str, JsonEntry]) -> Iterator[Diagnostic]:
    """Warn of a cascade's stages that the file lacks. One that is cut down to ship still trains and predicts."""
    for link in plans.stages_named(configuration):
        try:
            plans.named_by(link, written)
        except NetworkError as error:
            yield error.diagnostics[0]._replace(severity="warning")


def smaller_output(unet: UNet) -> Iterator[Diagnostic]:
    """Warn of a stride in the first stage. Training works, since deep supervision scales the targets to match."""
    if max(unet.stages[0].stride) > 1:
        message = "the first stage has a stride, so the segmentation is smaller than the patch"
        span = unet.strides.items()[0].span if isinstance(unet.strides.value, list) else unet.strides.span
        note, help = "the network runs, but prediction fails", "give the first stage a stride of 1 on every axis"
        yield Diagnostic("shape-mismatch", message, span, "warning", notes=(note,), help=(help,))
