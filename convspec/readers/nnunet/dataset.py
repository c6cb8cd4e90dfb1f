"""The numbers of channels and classes, which nnU-Net keeps in the `dataset.json` beside the plans."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from convspec import limits


class Dataset(NamedTuple):
    channels: int
    classes: int
    """One for each label or, in region-based training, for each region."""
    foreground: int
    """The labels besides the background. A cascade's second stage gets a channel for each."""


def beside(plans: str) -> Dataset | None:
    """None if there is none that nnU-Net could use. It bears on no verdict, only on shapes and parameters."""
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
