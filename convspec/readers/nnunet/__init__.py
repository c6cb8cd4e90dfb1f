"""The reader of nnU-Net's plans files, such as `nnUNetPlans.json`.

`plans` follows `inherits_from`, `architecture` reads either layout of a configuration, `lower` builds its U-Net as the
package dynamic-network-architectures does, and `explain` words a failure in terms of the patch size.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from convspec.diagnostics.source import Source
from convspec.graph.network import Network
from convspec.readers.base import Reader
from convspec.readers.yaml.document import Table

_CLASS_KEYS = ('"UNet_class_name"', '"network_class_name"')


class PlansReader(Reader):
    def may_own(self, text: str) -> bool:
        return '"configurations"' in text and any(key in text for key in ('"plans_name"', *_CLASS_KEYS))

    def owns_unparsed(self, text: str, top: Container[str]) -> bool:
        return "configurations" in top and self.may_own(text) and '"patch_size"' in text

    def owns_yaml(self, root: Table) -> bool:
        """Whether it is JSON with nnU-Net's `configurations`. Editors' launch files have that key too."""
        table = root.values.get("configurations")
        if not root.flow or not isinstance(table, Table):
            return False
        own = (each.values.keys() for each in table.values.values() if isinstance(each, Table))
        return "plans_name" in root.values or any(
            "patch_size" in keys and keys & {"architecture", "UNet_class_name"} for keys in own
        )

    def read_yaml(self, source: Source, root: Table, scale: str | None, config: Mapping[str, Any]) -> list[Network]:
        from convspec.readers.nnunet.reading import read_plans

        return read_plans(source, root, scale, run_code=bool(config.get("run-code")))


READER = PlansReader()
