"""A plans file as one network for each of its configurations."""

from __future__ import annotations

from convspec import limits, worker
from convspec.diagnostics import fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import quoted, shortened
from convspec.graph.network import Network
from convspec.readers.nnunet import findings, plans
from convspec.readers.nnunet.network import Configuration
from convspec.readers.yaml.document import Table


def read_plans(source: Source, root: Table, chosen: str | None, *, run_code: bool = False) -> list[Network]:
    written, data = plans.configurations(source, root), plans.dataset_beside(source.path)
    table = root.values["configurations"]
    assert isinstance(table, Table)
    if chosen in written:
        found = [Configuration(source, chosen, written, data).changed(is_chosen=True)]
    elif chosen is None or len(chosen) == 1:  # a letter is meant for the YOLO files beside it
        found = [Configuration(source, name, written, data) for name in written]
        parents = {name for each in found if each.axes for name in each.lineage[1:]}
        found = [each for each in found if not (each.variant in parents and _is_only_a_base(each))]
    else:
        message = f"there is no configuration `{shortened(chosen)}`; the file has {shortened(quoted(written), 200)}"
        raise fault("unknown-name", message, root.keys["configurations"].span)
    if sum(each.unet.depth for each in found if each.unet) > limits.PLANS_BLOCKS:
        message = f"the convolutions and residual blocks add up to more than the limit of {limits.PLANS_BLOCKS:,}"
        raise fault("limit-exceeded", message, root.keys["configurations"].span)
    for warning in findings.repeated_keys(table):
        for each in found:
            each.findings.append(warning)
    if run_code and any(each.names_a_class for each in found):
        worker.require()
        from convspec.readers.nnunet.traced import with_its_code

        return [with_its_code(each) if each.names_a_class else each for each in found]
    return [*found]


def _is_only_a_base(parent: Configuration) -> bool:
    """Whether a parent leaves needed keys to those that inherit from it, and so is never trained itself."""
    keys = parent.section.entries.keys()
    return not keys >= {"patch_size", "batch_size"} or keys.isdisjoint(("architecture", "UNet_class_name"))
